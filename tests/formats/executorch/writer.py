"""Writes small .pte files. A table is a list of its slots; a scalar is (type, value)."""

import struct
from itertools import accumulate

import flatbuffers
import numpy as np

from tracer.formats.executorch.schema import DTYPES, INSTRUCTION_KINDS, VALUE_KINDS
from tracer.formats.executorch.xnnpack import schema

_CODES = {name: code for code, name in DTYPES.items()}


def built(builder, item):
    if isinstance(item, str):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    if isinstance(item, dict):  # a vector of tables
        offsets = [built(builder, one) for one in item["each"]]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    slots = [
        one if one is None or isinstance(one, tuple) else ("UOffsetTRelative", built(builder, one))
        for one in item
    ]
    builder.StartObject(len(slots))
    for slot, field in enumerate(slots):
        if field:
            getattr(builder, f"Prepend{field[0]}Slot")(slot, field[1], 0)
    return builder.EndObject()


def _ints(items):
    return np.array(items, np.int32)


def _bytes(data):
    return np.frombuffer(data, np.uint8)


def value(kind, *fields):
    return [("Uint8", VALUE_KINDS.index(kind) + 1), list(fields)]


def integer(number):
    return value("Int", ("Int64", number))


def tensor(sizes, at=None, stored=0, dtype="float32", order=None, dynamic=False):
    """`at` is its offset in planned memory, and `stored` its place among the constants."""
    memory = None if at is None else [("Uint32", 1), ("Uint32", at)]
    axes = np.array(order or range(len(sizes)), np.uint8)
    head = ("Int8", _CODES[dtype]), None, _ints(sizes), axes, None
    return value("Tensor", *head, ("Uint32", stored), memory, None, ("Int8", int(dynamic)))


def program(
    values,
    inputs,
    outputs,
    calls,
    constants=(),
    compiled=b"",
    setting=b"",
    key=None,
    backend="Backend",
    named=(),
):
    """A call is an operator's or an instruction's name, and then indices.

    `compiled` and `setting` are the delegate's. With `key`, the constants are named data too.
    `named` has the key and the size of more named data, whose bytes the caller appends.
    """
    operators, instructions = [], []
    for name, *indices in calls:
        kind, fields = name, [("Int32", index) for index in indices]
        if name == "DelegateCall":
            fields = [None, _ints(indices)]
        elif "::" in name:
            kind, fields = "KernelCall", [("Int32", len(operators)), _ints(indices)]
            operators.append(name.split("."))
        instructions.append([("Uint8", INSTRUCTION_KINDS.index(kind) + 1), fields])
    chains = {"each": [[None, None, {"each": instructions}]]}
    plan = ["forward", None, {"each": values}, _ints(inputs), _ints(outputs), chains]
    plan += [{"each": operators}, {"each": [[backend, [], {"each": [["s", _bytes(setting)]]}]]}]
    data = b"".join(array.tobytes() for array in constants)
    offsets = np.cumsum([0, 0, *[array.nbytes for array in constants]])[:-1].astype(np.uint64)
    sizes = [len(data), *[size for _, size in named]]
    starts = accumulate(sizes, initial=0)
    segments = {"each": [[("Uint64", at), ("Uint64", size)] for at, size in zip(starts, sizes)]}
    keys = [[name, ("Uint32", at)] for at, (name, _) in enumerate([(key, 0), *named]) if name]
    builder = flatbuffers.Builder()
    listing = [None, offsets]  # of the constants, and of the first values of buffers
    head = [None, {"each": [plan]}, None, {"each": [[_bytes(compiled)]]}, segments]
    root = built(builder, [*head, listing, {"each": [listing]}, {"each": keys}])
    builder.Finish(root, b"ET12")
    flat = bytes(builder.Output())
    # The second header goes in after the first eight bytes, which moves the root.
    start, size = struct.unpack_from("<I", flat)[0] + 32, len(flat) + 32
    header = struct.pack("<I4s4sIQQQ", start, b"ET12", b"eh00", 32, size, size, len(data))
    return header + flat[8:] + data


def xnn_tensor(number, sizes=(), constant=0, place=None, flags=0, code=1, scales=None):
    """`code` is an XNNDatatype, and `scales` a kind of quantisation and then its fields."""
    head = ("Int16", code), ("Uint32", len(sizes)), _ints(sizes), ("Uint32", constant)
    place = schema.NO_ID if place is None else place
    plain = [*head, ("Uint32", place), ("Uint32", flags), ("Uint32", number)]
    if scales is None:
        return [("Uint8", 1), plain]
    kind = "Uint8", schema.QUANTIZATIONS.index(scales[0]) + 1
    return [("Uint8", 2), [plain, kind, list(scales[1:])]]


def xnn_node(op, bounds=None, more=(), **fields):
    def field(name):
        if name in schema.VECTOR_FIELDS:
            return _ints(fields.get(name, []))
        return "Float32" if name in schema.FLOAT_FIELDS else "Uint32", fields.get(name, 0)

    table = [*map(field, schema.FIELDS[op]), *more]
    return [
        ("Uint8", schema.OPS.index(op) + 1),
        table,
        None,
        bounds and [("Float32", one) for one in bounds],
    ]


def xnn_program(given, made, tensors, nodes, weights=(), named=()):
    """One call of XNNPACK, from one `tensor` to another. The arrays come before the named data."""
    starts = accumulate([one.nbytes for one in weights], initial=0)
    entries = [[], *[[("Uint64", at), ("Uint64", one.nbytes)] for at, one in zip(starts, weights)]]
    entries += [[None, ("Uint64", size), key] for key, size in named]
    builder = flatbuffers.Builder()
    root = ["0", {"each": nodes}, {"each": tensors}, *[None] * 5, {"each": entries}]
    builder.Finish(built(builder, root), b"XN01")
    graph, data = bytes(builder.Output()), b"".join(one.tobytes() for one in weights)
    header = struct.pack("<4x4sHIIIQ2x", b"XH00", 30, 32, len(graph), 32 + len(graph), len(data))
    call, compiled = ("DelegateCall", 0, 1), header + graph + data
    return program(
        [given, made], [0], [1], [call], compiled=compiled, backend="XnnpackBackend", named=named
    )
