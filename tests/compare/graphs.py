"""Pairs of small ONNX models, with onnxruntime's word on whether they compute the same."""

import numpy as np
import onnxruntime

from tests.models import save
from tracer import load
from tracer.compare.models import compare
from tracer.engine.record import Options
from tracer.render.diff.result import DiffResult


def weights(seed=0, **shapes):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=shape).astype("float32") for name, shape in shapes.items()}


def ints(*values):
    return np.array(values, "int64")


def floats(*values):
    return np.array(values, "float32").squeeze()


def outputs(path, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {one.name: feed for one, feed in zip(session.get_inputs(), feeds)})


class Pair:
    def __init__(self, folder, before, after, shared=None, **changed):
        """`shared` are both models' weights, and `changed` those that after has instead."""
        shared = shared or {}
        self.paths = [
            save(folder / f"{name}.onnx", text, **{k: v for k, v in given.items() if k in text})
            for name, text, given in (
                ("before", before, shared),
                ("after", after, shared | changed),
            )
        ]

    def diff(self, mapping=None, **options):
        return DiffResult(compare(*map(load, self.paths), Options(**options), mapping))

    def agrees(self, *shapes, move=None, back=None, tolerance=1e-4):
        """On the runtime. `move` lays an input out for after, and `back` its output for before."""
        random = np.random.default_rng(1)
        for scale in (0.01, 1, 10):
            feeds = [(scale * random.normal(size=shape)).astype("float32") for shape in shapes]
            theirs = outputs(self.paths[1], [x.transpose(move) if move else x for x in feeds])
            for left, right in zip(outputs(self.paths[0], feeds), theirs):
                right = right.transpose(back) if back else right
                gap = abs(left - right).max() if left.shape == right.shape else np.inf
                if gap > tolerance * abs(left).max():
                    return False
        return True
