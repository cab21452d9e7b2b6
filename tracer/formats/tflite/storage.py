"""Finds a tensor's bytes: inside the flatbuffer, after it, or in a file beside the model."""

from __future__ import annotations

import struct
from itertools import pairwise

from tracer.formats.faults import Faults
from tracer.formats.source import Bytes, Source
from tracer.formats.tflite.schema import SLOT, UNREAD_FIELDS
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice, Value
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns


class BufferStorage:
    """The weights of one model. It also collects what is missing or damaged in the file."""

    def __init__(self, source: Source, buffer: FlatBuffer, model: FlatTable) -> None:
        self._source = source
        self._buffer, self._model, self._data = buffer, model, buffer.data
        self._buffers = FlatColumns.of(model, SLOT["Model.buffers"])
        groups = model.tables(SLOT["Model.external_buffer_groups"])
        self._groups = [group.text(SLOT["ExternalBufferGroup.name"]) for group in groups]
        external = model.tables(SLOT["Model.external_buffers"])
        self._external = {table.scalar(SLOT["ExternalBuffer.id"], "I"): table for table in external}
        self._needed = 0  # the length that the file should have
        self.files: dict[str, Bytes | str] = {}  # each weight file, or why it cannot be used
        self.stripped: dict[Value, None] = {}  # the constants that have no bytes anywhere
        self.damage = Faults()
        self.tables_read: list[tuple[str, FlatColumns]] = []  # each with its name in the schema

    def payloads(self, tensors: FlatColumns) -> list[memoryview | Absent | None]:
        """Each tensor's bytes, or None if it is no constant."""
        found: list[memoryview | Absent | None] = [None] * len(tensors)
        indices = tensors.scalars(SLOT["Tensor.buffer"], "I")
        # Buffer 0 is empty by convention, and some files leave it out.
        if rows := [row for row, index in enumerate(indices) if index]:
            buffers = self._buffers.select([indices[row] for row in rows], "buffer")
            offsets = buffers.scalars(SLOT["Buffer.offset"], "Q")
            sizes = buffers.scalars(SLOT["Buffer.size"], "Q")
            stored = zip(rows, buffers.blobs(SLOT["Buffer.data"]), offsets, sizes)
            for row, data, offset, size in stored:
                found[row] = self.appended(offset, size) if size and not data else data
        for row in tensors.rows_with(slot := SLOT["Tensor.external_buffer"]):
            if identity := tensors.row(row).scalar(slot, "I"):
                found[row] = self._outside(identity)
        return found

    def appended(self, offset: int, size: int) -> memoryview | Absent | None:
        """Bytes past the flatbuffer's end, which is how a model outgrows 2 GB."""
        if offset <= 1 or not size:  # a writer reserves the field with a 1
            return None
        self._needed = max(self._needed, offset + size)
        if offset + size > len(self._data):
            return Absent("the end of the file")
        return self._data[offset : offset + size]

    def _outside(self, identity: int) -> memoryview | Absent:
        table = self._external.get(identity)
        if table is None:
            raise InputError(f"this TFLite model is damaged: it has no external buffer {identity}")
        name = checked_item(
            self._groups, table.scalar(SLOT["ExternalBuffer.group"], "I"), "external file"
        )
        if name not in self.files:
            self.files[name] = self._source.beside(name)
        data, start = self.files[name], table.scalar(SLOT["ExternalBuffer.offset"], "Q")
        end = start + table.scalar(SLOT["ExternalBuffer.length"], "Q")
        if not isinstance(data, str) and end > len(data):
            data = self.files[name] = "is cut short"
        return Absent(name) if isinstance(data, str) else memoryview(data)[start:end]

    def notices(self) -> list[Notice]:
        faults = [f"{name} {why}" for name, why in self.files.items() if isinstance(why, str)]
        if self._needed > len(self._data):
            faults.append(
                f"the file is cut short: it has {len(self._data):,} bytes, "
                f"and its weights run to {self._needed:,}"
            )
        if self.stripped:
            first = next(iter(self.stripped))
            faults.append(
                f"the file holds no data for {len(self.stripped)} of its constants, and no op "
                f"makes them; the first is {first.name or first.id!r}"
            )
        missing = [Notice("missing-weights", "warning", fault) for fault in faults]
        if flaw := self._flaw():
            message = f"the file is damaged: {flaw}, so LiteRT's verifier refuses it"
            self.damage.add("invalid-graph", message, "fetch or convert the model again")
        return missing + self.damage.notices()

    def _flaw(self) -> str | None:
        """What LiteRT's verifier would refuse, in the parts that were read and in the rest."""
        model = self._model
        try:
            model.text(SLOT["Model.description"])
            for entry in model.tables(SLOT["Model.metadata"]):
                entry.text(SLOT["Metadata.name"])
            for code in model.tables(SLOT["Model.operator_codes"]):
                code.text(SLOT["OperatorCode.custom_code"])
            for table, columns in [("Buffer", self._buffers), *self.tables_read]:
                for field, kind in UNREAD_FIELDS[table].items():
                    columns.check(SLOT[f"{table}.{field}"], kind)
            for signature in model.tables(SLOT["Model.signature_defs"]):
                if not signature.has(SLOT["SignatureDef.signature_key"]):
                    return "a signature has no name"
                for side in (SLOT["SignatureDef.inputs"], SLOT["SignatureDef.outputs"]):
                    for pair in signature.tables(side):
                        pair.text(SLOT["TensorMap.name"])
        except FlatBufferError as error:
            return str(error)
        place = self._buffer.flaw
        return f"at byte {place:,} a field is misaligned or out of bounds" if place else None


def strings(data: memoryview) -> list[bytes]:
    """Decodes a string tensor: a count, each string's offset, the end's offset, and the bytes."""
    count = int.from_bytes(data[:4], "little")
    if 4 * (count + 2) > len(data):
        raise InputError("this TFLite model is damaged: a string constant is cut short")
    offsets = struct.unpack_from(f"<{count + 1}I", data, 4)
    if any(start > end for start, end in pairwise(offsets)):
        raise InputError("this TFLite model is damaged: a constant's strings overlap")
    return [bytes(data[start:end]) for start, end in pairwise(offsets)]
