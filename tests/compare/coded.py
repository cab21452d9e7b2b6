"""A dense layer with float weights, and with codes that a test may tamper with."""

from dataclasses import dataclass

import numpy as np

import tracer
from tests.models import save

ROWS, COLUMNS = 48, 128
WEIGHTS = np.random.default_rng(0).normal(0, 0.05, (ROWS, COLUMNS)).astype("float32")
HEAD = "g (float[2,{1}] x) => (float[2,{0}] y)"


def floating(path, weights=WEIGHTS):
    return save(path, HEAD.format(*weights.shape) + "{ y = Gemm<transB=1>(x, w) }", w=weights)


@dataclass
class Coded:
    """Each part is (rows, blocks, 1 or the block's size)."""

    codes: np.ndarray
    scale: np.ndarray
    zero: np.ndarray

    def save(self, path):
        """In NNCF's spelling."""
        shape = np.array([len(self.codes), self.codes[0].size])
        body = """{ c = Cast<to=1>(codes) z = Cast<to=1>(zero) d = Sub(c, z) r = Mul(d, scale)
            w = Reshape(r, shape) y = Gemm<transB=1>(x, w) }"""
        parts = {"codes": self.codes.astype("uint8"), "zero": self.zero.astype("uint8")}
        scale = self.scale.astype("float32")
        return save(path, HEAD.format(*shape) + body, scale=scale, shape=shape, **parts)


def coded(steps, block=COLUMNS, weights=WEIGHTS, noise=0):
    """The largest weight of each block lies `steps` from 0. `noise` is added ahead of rounding."""
    blocks = weights.reshape(len(weights), -1, block)
    scale = abs(blocks).max(-1, keepdims=True) / steps
    codes = np.rint(blocks / scale + noise) + 128
    return Coded(codes, scale, np.full(scale.shape, 128))


def diff(folder, before, after):
    """Each side is weights or codes."""
    paths = [
        one.save(folder / name) if isinstance(one, Coded) else floating(folder / name, one)
        for one, name in ((before, "before.onnx"), (after, "after.onnx"))
    ]
    return tracer.diff(*paths).to_json()
