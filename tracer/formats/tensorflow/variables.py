"""Gives each variable its value from the checkpoint, whose data stays unread until it is used.

A variable's node gets the attributes `_value`, a Constant, and `_written`: whether it may change.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

from tracer.formats.faults import Faults
from tracer.formats.limits import check_rank
from tracer.formats.source import Bytes, Source
from tracer.formats.tensorflow.schema import DTYPES, SCHEMA
from tracer.formats.tensorflow.slices import asked_box, assembled_block, overlap, stored_piece
from tracer.formats.tensorflow.tensors import split_strings
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Notice, Value
from tracer.wire.checkpoint import read_table
from tracer.wire.protobuf import Document, WireError

Key: TypeAlias = tuple[bytes, bytes]  # a tensor's name in the checkpoint, and which block of it

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
_WRITERS = re.compile(
    r"Assign|.*Apply|(Resource)?(Scatter(?!Nd$)|CountUpTo|StridedSliceAssign)|Rng"
)
_STRING_CHECKSUM = 4  # bytes between a string tensor's lengths and its text


class Checkpoint:
    """The tensors under one prefix, such as `variables/variables`."""

    def __init__(self, source: Source, prefix: str) -> None:
        self._source, self._prefix = source, prefix
        self._document = Document(SCHEMA, b"")
        self.index = f"{prefix}.index"
        self.files = [self.index]
        self.faults: dict[str, str] = {}  # each unusable file, and why
        self._shards: dict[str, Bytes | str] = {}
        self._entries: dict[bytes, Any] = {}
        self._shard_count = 1
        self._damage = Faults()
        data = source.beside(self.index)
        try:
            if isinstance(data, str):
                raise WireError(data)
            self._load(read_table(data))
        except WireError as error:
            self.faults[self.index] = str(error)

    def _load(self, table: dict[bytes, bytes]) -> None:
        decode = self._document.decode
        header = decode("BundleHeaderProto", table.pop(b"", b""))
        if header.endianness:
            raise WireError("is big-endian")
        self._shard_count = header.num_shards
        self._entries = {key: decode("BundleEntryProto", entry) for key, entry in table.items()}

    def tensor(self, key: bytes, spec: bytes = b"") -> Constant | None:
        """The stored tensor, or the block of it that `spec` asks for (see `asked_box`)."""
        entry = self._entries.get(key)
        if entry is None or entry.dtype not in DTYPES:
            return None
        if not entry.slices and not spec:
            return self._stored(key, entry)
        shape = _shape(entry)
        if (asked := asked_box(spec, shape)) is None:
            return None
        places = [stored_piece(key, one, shape) for one in entry.slices]
        pieces = []
        for name, box in places or [(key, asked_box(b"", shape))]:
            piece = self._entries.get(name)
            if box is None or piece is None or not all(overlap(box, asked)):
                continue
            if piece.dtype == entry.dtype and _shape(piece) == tuple(map(len, box)):
                pieces.append((box, self._stored(key, piece)))
        return assembled_block(DTYPES[entry.dtype], asked, pieces)

    def _stored(self, key: bytes, entry: Any) -> Constant:
        name = f"{self._prefix}.data-{entry.shard_id:05}-of-{self._shard_count:05}"
        if name not in self._shards:
            self._shards[name] = self._source.beside(name)
            self.files.append(name)
        data, end = self._shards[name], entry.offset + entry.size
        constant = Constant(DTYPES[entry.dtype], _shape(entry), Absent(name))
        if isinstance(data, str) or end > len(data):
            self.faults[name] = data if isinstance(data, str) else "is truncated"
        elif constant.dtype == "string":
            constant.payload = partial(
                _strings, memoryview(data)[entry.offset : end], constant.size
            )
        elif entry.size != constant.byte_count and (bit_width(constant.dtype) or 0) >= 8:
            said = key.decode(errors="replace")
            self._damage.wrong_length(said, constant, entry.size, constant.byte_count, "bytes")
        else:
            constant.payload = memoryview(data)[entry.offset : end]
        return constant

    def notices(self) -> list[Notice]:
        return self._damage.notices() + [
            Notice("missing-weights", "warning", f"{name} {fault}: the variables have no values")
            for name, fault in self.faults.items()
        ]


def _shape(entry: Any) -> tuple[int, ...]:
    shape = tuple(max(dim.size, 0) for dim in entry.shape.dim)
    check_rank(shape)
    return shape


def _strings(content: memoryview, count: int) -> Payload:
    try:
        return split_strings(content, count, _STRING_CHECKSUM)
    except WireError:
        raise InputError("a string variable in the checkpoint is damaged") from None


def checkpoint_keys(nodes: Iterable[Node], functions: Mapping[str, Graph]) -> dict[Value, Key]:
    """Each variable's key in the checkpoint, from the saver's ops. Its name may differ."""
    nodes = list(nodes)
    keys = dict(_restored(nodes))
    for node in nodes:
        callee = node.attributes.get("f")
        if isinstance(callee, str) and callee in functions:
            passed = dict(zip(functions[callee].inputs, node.inputs))
            for argument, key in _restored(functions[callee].nodes):
                if variable := passed.get(argument):
                    keys[variable] = key
    return keys


def _restored(nodes: Sequence[Node]) -> Iterator[tuple[Value, Key]]:
    """Each variable that these nodes assign a restored tensor to, with that tensor's key."""
    keys: dict[Value | None, Key] = {}
    for node in nodes:
        if node.op == "RestoreV2" and len(node.inputs) == 3:
            names, specs = [_texts(one, len(node.outputs)) for one in node.inputs[1:]]
            keys.update(zip(node.outputs, zip(names, specs or repeat(b""))))
    for node in nodes:
        if node.op == "Identity" and node.inputs and node.inputs[0] in keys:
            keys[node.outputs[0]] = keys[node.inputs[0]]
    for node in nodes:
        if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
            variable, value = node.inputs
            if variable and value in keys:
                yield variable, keys[value]


def _texts(value: Value | None, count: int) -> Sequence[bytes]:
    held = value.constant if value else None
    return (held.elements() or ()) if held and (held.dtype, held.size) == ("string", count) else ()


def restore(
    graph: Graph,
    functions: Mapping[str, Graph],
    checkpoint: Checkpoint,
    keys: Mapping[Value, Key],
    initialized: Mapping[Value | None, Constant],
) -> None:
    """Gives each variable's node its value: from `initialized`, or else from the checkpoint."""
    bodies = [graph, *functions.values()]
    is_written = any(map(_WRITERS.match, {node.op for body in bodies for node in body.nodes}))
    for node in graph.nodes:
        if node.op in VARIABLES and (variable := node.outputs[0]):
            key = keys.get(variable, (node.name.encode(), b""))
            value = initialized.get(variable) or checkpoint.tensor(*key)
            dtype, shape = node.attributes.get("dtype"), node.attributes.get("shape")
            is_static = isinstance(dtype, str) and type(shape) is tuple and None not in shape
            if is_static and checkpoint.index in checkpoint.faults:
                value = Constant(str(dtype), tuple(shape or ()), Absent(checkpoint.index))
            if value is not None:
                node.attributes = {**node.attributes, "_value": value, "_written": is_written}
