"""Writes the seeds that are binary or HDF5: python -m tests.fuzz.make_seeds

They are committed, since `make fuzz` runs without the packages that write them.
"""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.dialects.tflite.building import new_model, schema
from tests.formats.executorch.test_xnnpack import quantised
from tests.formats.executorch.writer import integer, program, tensor, value
from tests.formats.hdf5_writer import keras_1, write_h5
from tests.formats.ort import models
from tests.fuzz.target import SEEDS
from tests.tensor_files import gguf_file


def options():
    """A FlexBuffer with every kind of value."""
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.Key("mixed")
        with builder.Vector():
            for item in (None, True, -1, 0.5, "text", b"blob"):
                builder.Add(item)
            builder.IndirectInt(7)
            builder.FixedTypedVectorFromElements([1, 2, 3])
            builder.TypedVectorFromElements([1.0, 2.0])
            builder.TypedVectorFromElements([True, False])
    return builder.Finish()


def tflite():
    net = new_model()
    x = net.input(2, 2, shapeSignature=[-1, 2])
    rows = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT([0, 1, 2]), 3, schema.Uint8VectorT([0, 0])
    )
    levels = [schema.DimensionMetadataT(0, 2), rows, schema.DimensionMetadataT(0, 2)]
    sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    net.op("DENSIFY", net.stored(schema.BufferT([0] * 16), (2, 2), sparsity=sparsity))
    net.op("DEQUANTIZE", net.constant(np.ones(20, np.int8), scale=[0.5] * 20))
    words = net.stored(schema.BufferT([*struct.pack("<3i", 1, 12, 14), *b"ab"]), (1,), "string")
    net.op("Mapped", words, net.state(2), custom=options())
    definition = "\x12\x03Abs\x2a\x07\x0a\x01T\x12\x02\x30\x01"
    y = net.op("FlexAbs", x, custom=flexbuffers.Dumps(["Abs", definition]))
    y = net.op("STABLEHLO_TRANSPOSE", y, permutation=[1, 0])
    handle = net.op("VAR_HANDLE", out="resource", shared_name="v")
    net.op("ASSIGN_VARIABLE", handle, y, out=[])
    y = net.op("READ_VARIABLE", handle)
    arm = net.subgraph("arm")
    arm.op("NEG", arm.input(2, 2))
    y = net.op("IF", net.input(dtype="bool"), y, then_subgraph_index=1, else_subgraph_index=1)
    net.signature("serve", {"x": x}, {"y": y})
    return net.file()


def executorch():
    """A branch, a loop that stacks rows, and a delegate."""
    values = [tensor([3, 4], 0), integer(0), integer(3), integer(0), integer(1), value("Bool")]
    values += [tensor([4], 64), tensor([3, 4], 128, dynamic=True), tensor([], 256, dtype="bool")]
    values += [tensor([3, 4], 320), value("Bool"), tensor([5], 384)]
    calls = [
        ("aten::select_copy.int_out", 0, 1, 3, 6, 6),
        ("executorch_prim::et_copy_index.tensor", 7, 6, 3),
        ("executorch_prim::add.Scalar", 3, 4, 3),
        ("executorch_prim::eq.Scalar", 3, 2, 5),
        ("JumpFalseCall", 5, 0),
        ("JumpFalseCall", 8, 8),
        ("MoveCall", 7, 9),
        ("JumpFalseCall", 10, 9),
        ("MoveCall", 0, 9),
        ("DelegateCall", 9, 11),
        ("FreeCall", 9),
    ]
    return program(values, [0, 8], [11], calls)


def keras_archive(path):
    import keras

    inner = keras.Sequential([keras.Input((2, 2)), keras.layers.GRU(1)])
    keras.Sequential([keras.Input((2, 2)), inner]).save(path)


if __name__ == "__main__":
    (SEEDS / "rarities.tflite").write_bytes(tflite())
    (SEEDS / "jumps.pte").write_bytes(executorch())
    write_h5(SEEDS / "keras1.h5", *keras_1(), keras_version="1.2.2")
    keras_archive(SEEDS / "nested.keras")
    gguf_file(SEEDS / "blocks.gguf", {"w": np.ones((2, 32), "float32")}, "Q4_0", ["a"] * 257)
    (SEEDS / "quantised.pte").write_bytes(quantised())
    models.converted(models.branching(), SEEDS / "branching.ort", "none")
    models.converted(models.rarities(), SEEDS / "rarities.ort", "none")
