"""Writes ONNX models on which a diff could grow faster than its job.

    python benchmarks/make_pairs.py chain 2000 FOLDER

FOLDER gets plain.onnx; twin.onnx, which computes the same with other ops and names; and
fault.onnx, which is the twin with one activation changed half-way.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnx
from make_load import IR_VERSION, OPSET, Builder
from onnx import TensorProto, helper


class Variant(Builder):
    def __init__(self, name: str, faulty_relu: int) -> None:
        super().__init__(onnx.GraphProto(name=name))
        self.scope, self._relus_left = name, faulty_relu

    def input(self, *shape: int | str) -> str:
        name = f"{self.scope}{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def number(self, value: float) -> str:
        return self.op("Constant", value_float=value)

    def relu(self, x: str) -> str:
        self._relus_left -= 1
        if self.scope == "fault" and self._relus_left == 0:
            return self.op("Tanh", x)
        return self.op("Relu", x) if self.scope == "plain" else self.op("Max", x, self.number(0.0))

    def conv(self, x: str, inputs: int, outputs: int, taps: int = 3) -> str:
        kernel = self.weight(outputs, inputs, taps, taps)
        return self.op("Conv", x, kernel, self.weight(outputs), pads=[taps // 2] * 4)

    def dense(self, x: str) -> str:
        return self.relu(self.op("MatMul", x, self.weight(8, 4)))


def chain(model: Variant, size: int) -> list[str]:
    """Pointwise ops, with no layer among them."""
    x = model.input("N", 64)
    for factor in np.linspace(0.01, 0.02, size // 4):
        step = model.op("Mul", model.op("Sin", x), model.number(float(factor)))
        x = model.op("Add", x, model.relu(step))
    return [x]


def fanout(model: Variant, size: int) -> list[str]:
    """Slices of one tensor, joined again."""
    x, axis = model.input("N", size), model.ints([1])
    parts = [model.op("Slice", x, model.ints([n]), model.ints([n + 1]), axis) for n in range(size)]
    return [model.op("Concat", *map(model.relu, parts), axis=1)]


def convs(model: Variant, size: int) -> list[str]:
    """Convolutions of varied widths."""
    x, channels, random = model.input("N", 3, "H", "W"), 3, np.random.default_rng(0)
    for width, taps in zip(random.integers(2, 13, size // 2), random.choice([1, 1, 3], size // 2)):
        x, channels = model.relu(model.conv(x, channels, int(width), int(taps))), int(width)
    return [x]


def inputs(model: Variant, size: int) -> list[str]:
    """Inputs of one shape."""
    return [model.op("Concat", *[model.dense(model.input("N", 8)) for _ in range(size)], axis=1)]


def outputs(model: Variant, size: int) -> list[str]:
    """Outputs of one shape."""
    x = model.input("N", 8)
    return [model.dense(x) for _ in range(size)]


def image(model: Variant, size: int) -> list[str]:
    """A residual upscaler of 20 ops, for an image of a fixed size."""
    x = model.relu(model.conv(model.input(1, 3, size, size), 3, 32))
    for _ in range(4):
        x = model.op("Add", x, model.conv(model.relu(model.conv(x, 32, 32)), 32, 32))
    return [model.op("DepthToSpace", model.conv(x, 32, 12), blocksize=2)]


KINDS = {kind.__name__: kind for kind in (chain, fanout, convs, inputs, outputs, image)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("size", type=int)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    middle = 3 if arguments.kind == "image" else arguments.size // 8
    for name in ("plain", "twin", "fault"):
        model = Variant(name, middle)
        for end in KINDS[arguments.kind](model, arguments.size):
            model.graph.output.append(helper.make_tensor_value_info(end, TensorProto.FLOAT, None))
        opsets = [helper.make_opsetid("", OPSET)]
        whole = helper.make_model(model.graph, ir_version=IR_VERSION, opset_imports=opsets)
        onnx.save(whole, arguments.folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
