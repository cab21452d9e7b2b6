"""Generate ONNX models of the kinds on which time or memory once grew badly.

python benchmarks/make_corners.py convs 20000 -o convs.onnx
"""

from __future__ import annotations

import argparse
import mmap
from pathlib import Path

import numpy as np
import onnx
from make_load import IR_VERSION, OPSET, Builder
from onnx import TensorProto, helper, numpy_helper

from tracer.wire.protobuf_splice import ByteRange, Splicer

WIDE = 8_000  # a square weight of this width has 256 MB


def fed(b: Builder, *shape: int | str | None) -> str:
    name = f"x{len(b.graph.input)}"
    b.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    return name


def stored(b: Builder, values: list[int], dtype: str = "int64") -> str:
    name = f"sizes_{len(b.graph.initializer)}"
    b.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
    return name


def conv_chain(b: Builder, x: str, nodes: int) -> tuple[str, int]:
    """Convolutions of random widths and kernels. Gives the result and its channels."""
    rng, channels = np.random.default_rng(0), 3
    for _ in range(nodes // 2):
        width, kernel = int(rng.integers(2, 13)), int(rng.choice([1, 1, 3]))
        weights = b.weight(width, channels, kernel, kernel), b.weight(width)
        x, channels = b.op("Relu", b.op("Conv", x, *weights, pads=[kernel // 2] * 4)), width
    return x, channels


def absent(b: Builder, size: int) -> list[str]:
    """SIZE nodes that pad, halve and double an image, with their constants in a missing file."""
    x = fed(b, 1, 3, "H", "W")
    for _ in range(size // 5):
        x = b.op("Pad", x, stored(b, [0, 0, 0, 0, 0, 0, 1, 1]))
        x = b.op("Relu", b.op("Conv", x, b.weight(3, 3, 3, 3), strides=[2, 2]))
        x = b.op("Relu", b.op("Resize", x, "", stored(b, [1, 1, 2, 2], "float32")))
    return [x]


def convs(b: Builder, size: int) -> list[str]:
    """SIZE nodes of varied convolutions."""
    return [conv_chain(b, fed(b, "N", 3, "H", "W"), size)[0]]


def errors(b: Builder, size: int) -> list[str]:
    """SIZE nodes of varied convolutions, and then five shape errors."""
    x, channels = conv_chain(b, fed(b, 1, 3, 40, 40), size)
    wrong = [b.op("Reshape", x, stored(b, [1, rows, 11])) for rows in (7, 9, 11)]
    wrong.append(b.op("Conv", x, b.weight(4, channels + 1, 1, 1)))
    return [*wrong, b.op("Add", x, b.weight(7))]


def broadcasts(b: Builder, size: int) -> list[str]:
    """The sum of SIZE inputs, each with a batch of its own."""
    x = fed(b, None, 4)
    for _ in range(1, size):
        x = b.op("Relu", b.op("Add", x, fed(b, None, 4)))
    return [x]


def symbols(b: Builder, size: int) -> list[str]:
    """SIZE inputs, each with a length of its own, joined one by one."""
    x = fed(b, "N", "T0", 4)
    for index in range(1, size):
        x = b.op("Relu", b.op("Concat", x, fed(b, "N", f"T{index}", 4), axis=1))
    return [x]


def weights(b: Builder, size: int) -> list[str]:
    """SIZE MB of weights in the model's own file, even past 2 GB. The first op is /MatMul_0."""
    x = fed(b, "N", WIDE)
    for index in range(round(size * 1e6 / (4 * WIDE**2))):
        b.graph.initializer.add(name=f"w{index}", data_type=TensorProto.FLOAT, dims=[WIDE] * 2)
        x = b.op("MatMul", x, f"w{index}")
    return [x]


KINDS = {kind.__name__: kind for kind in (absent, convs, errors, broadcasts, symbols, weights)}


def save_without_constants(model: onnx.ModelProto, path: Path) -> None:
    gone = path.with_suffix(".gone")
    every = {"size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path, save_as_external_data=True, location=gone.name, **every)
    gone.unlink()


def save(kind: str, size: int, path: Path) -> None:
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="make_corners")
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = kind
    b = Builder(model.graph)
    for index, result in enumerate(KINDS[kind](b, size)):
        output = helper.make_tensor_value_info(f"y{index}", TensorProto.FLOAT, None)
        model.graph.node.append(helper.make_node("Identity", [result], [output.name]))
        model.graph.output.append(output)
    if kind == "absent":
        save_without_constants(model, path)
        return
    splicer, zeros = Splicer({"onnx.TensorProto.raw_data"}), mmap.mmap(-1, 4 * WIDE**2)
    for weight in model.graph.initializer if kind == "weights" else ():
        weight.raw_data = splicer.token(ByteRange(zeros, 0, len(zeros)))
    with path.open("wb") as file:
        file.writelines(splicer.serialized(model))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:12}{kind.__doc__}" for name, kind in KINDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("kind", choices=[*KINDS, "bare"], help="bare: a model without constants")
    parser.add_argument("size", help="for bare, the path of the model")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    if arguments.kind == "bare":
        save_without_constants(onnx.load(arguments.size), arguments.output)
    else:
        save(arguments.kind, int(arguments.size), arguments.output)


if __name__ == "__main__":
    main()
