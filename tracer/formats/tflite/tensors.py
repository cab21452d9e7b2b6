"""Turns a subgraph's tensors into values: each with its stated type, bytes and quantisation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import repeat

from msgspec.structs import replace

from tracer.formats.limits import check_rank
from tracer.formats.tflite.enums import DTYPES
from tracer.formats.tflite.quantization import QuantizationReader
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage, strings
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.types import Declared
from tracer.wire.flatbuffer import FlatTable
from tracer.wire.flatcolumns import FlatColumns

_SHAPE, _TYPE = SLOT["Tensor.shape"], SLOT["Tensor.type"]  # a VariantSubType's are the same
_HANDLES = ("resource", "variant")
_CONVERT_AGAIN = "convert the model again"
_REMEMBERED = 1 << 14  # types; tensors of one type share one object


class SubgraphTensors:
    """All the tensors of one subgraph. LiteRT checks them all, even those that no op uses."""

    def __init__(self, subgraph: FlatTable, storage: BufferStorage) -> None:
        self._tables = tables = FlatColumns.of(subgraph, SLOT["SubGraph.tensors"])
        self._storage = storage
        self._shapes = shapes = tables.numbers(_SHAPE, "i")
        signatures = tables.numbers(SLOT["Tensor.shape_signature"], "i")
        have_ranks = tables.scalars(SLOT["Tensor.has_rank"], "?", False)
        # Early writers store [] both for a scalar and for an unknown rank, and 1 for a dynamic dim.
        self._states_ranks = any(have_ranks)
        self.states_dynamic_dims = self._states_ranks or bool(
            tables.rows_with(SLOT["Tensor.shape_signature"])
        )
        codes = tables.scalars(_TYPE, "B")
        self.types = list(map(_declared, codes, shapes, signatures, have_ranks))
        for index in tables.rows_with(slot := SLOT["Tensor.variant_tensors"]):
            if (dtype := self.types[index].dtype) in _HANDLES:
                held = tuple(map(_held, tables.row(index).tables(slot)))
                self.types[index] = Declared(dtype, None, held)
        names = [name or None for name in tables.texts(SLOT["Tensor.name"])]
        ids, scales = map(str, range(len(names))), QuantizationReader(tables, shapes)
        self.values = list(
            map(Value, ids, self.types, repeat(None), names, repeat(()), scales.quantizations())
        )
        storage.tables_read.append(("QuantizationParameters", scales.tables))
        self._are_variables = tables.scalars(SLOT["Tensor.is_variable"], "?", False)
        self._add_constants()
        self._check_start_shapes(signatures)
        self._check_scales(scales)
        self._codings = {index: scales.coding(index, self.values) for index in scales.blockwise()}
        for index, coding in self._codings.items():
            if constant := self.values[index].constant:
                constant.coding = coding

    def _add_constants(self) -> None:
        sparse = set(self._tables.rows_with(SLOT["Tensor.sparsity"]))
        for index, data in enumerate(self._storage.payloads(self._tables)):
            if data is None or (dtype := self.types[index].dtype) is None or dtype in _HANDLES:
                continue
            value, shape = self.values[index], self._shapes[index]
            if (stored := _stored_type(dtype, shape)) is None:
                fault = f"constant {index} has the shape {shape}"
                raise InputError(f"this TFLite model is damaged: {fault}")
            value.declared, size = stored
            self.types[index] = value.declared
            value.constant = constant = Constant(dtype, shape, data)
            if self._are_variables[index]:
                message = f"{self._named(index)} is a variable, and has stored data"
                self._storage.damage.add("invalid-graph", message, _CONVERT_AGAIN, constant)
            if isinstance(data, Absent):
                continue
            if dtype == "string":
                constant.payload = partial(strings, data)
            elif index in sparse and (
                how := self._tables.row(index).table(SLOT["Tensor.sparsity"])
            ):
                constant.payload = partial(_densified, how, data, dtype, shape)
            elif len(data) > size:  # LiteRT lets a buffer be padded
                constant.payload = data[:size]
            elif len(data) < size:  # as with LiteRT Micro's palettes, and cut-out weights
                name = value.name or value.id
                self._storage.damage.wrong_length(name, constant, len(data), size, "bytes")

    def _check_start_shapes(self, signatures: list[tuple[int, ...]]) -> None:
        """Beside a signature, a tensor's shape is the one that LiteRT allocates at first."""
        negative = {shape for shape in set(self._shapes) if min(shape, default=0) < 0}
        for index, shape in enumerate(self._shapes) if negative else ():
            if shape in negative and signatures[index]:
                message = f"{self._named(index)} is to start with the shape {list(shape)}"
                self._storage.damage.add("invalid-graph", message, "store 1 for a dynamic dim")

    def _check_scales(self, scales: QuantizationReader) -> None:
        for index, fault in scales.faults():
            advice, severity = _CONVERT_AGAIN, "error"
            if "along axis" in fault and len(self._shapes[index]) == 1:  # as TOCO wrote a bias
                advice, severity = f"{advice}; as it is, only LiteRT Micro loads it", "warning"
            message, constant = f"{self._named(index)} {fault}", self.values[index].constant
            self._storage.damage.add("invalid-graph", message, advice, constant, severity)

    def _named(self, index: int) -> str:
        return f"the tensor {self.values[index].name or index!r}"

    def input_type(self, index: int) -> Declared:
        """An input's type as the interpreter takes it.

        The signature only says which sizes may change. The others are those of the shape.
        """
        declared, sizes = self.types[index], self._shapes[index]
        if declared.shape is None:
            return declared if self._states_ranks else replace(declared, shape=())
        if len(declared.shape) != len(sizes):
            return replace(declared, shape=_dims(sizes))
        each = zip(declared.shape, _dims(sizes))
        return replace(declared, shape=tuple([None if one is None else size for one, size in each]))

    def unwritten(self, index: int) -> Constant:
        """What a tensor holds that has no bytes, is no input, and is read before it is written."""
        value, dtype = self.values[index], self.types[index].dtype or "unknown"
        shape = tuple(max(size, 0) for size in self._shapes[index])
        payload: Payload | Absent
        if 0 in shape:
            payload = b""
        elif self._are_variables[index]:
            # It is a recurrent op's state, which starts at a real 0.
            payload = [value.quantization.zero_point[0] if value.quantization else 0]
        else:
            self._storage.stripped[value] = None
            payload = Absent("the stripped weights")
        return Constant(dtype, shape, payload, coding=self._codings.get(index))


@lru_cache(_REMEMBERED)
def _declared(
    code: int, shape: tuple[int, ...], signature: tuple[int, ...], has_rank: bool
) -> Declared:
    dtype, sizes = _dtype(code), signature or shape
    return Declared(dtype, _dims(sizes) if (sizes or has_rank) and dtype not in _HANDLES else None)


@lru_cache(_REMEMBERED)
def _stored_type(dtype: str, shape: tuple[int, ...]) -> tuple[Declared, int] | None:
    """A constant's type and how many bytes it needs. None if a size is negative."""
    check_rank(shape)
    if min(shape, default=0) < 0:
        return None
    return Declared(dtype, shape), Constant(dtype, shape, b"").byte_count


def _held(kind: FlatTable) -> Declared:
    has_rank = kind.scalar(SLOT["VariantSubType.has_rank"], "?")
    shape = _dims(kind.numbers(_SHAPE, "i")) if has_rank else None
    return Declared(_dtype(kind.scalar(_TYPE, "B")), shape)


def _dtype(code: int) -> str | None:
    return DTYPES[code] if code < len(DTYPES) else None


def _dims(sizes: Sequence[int]) -> tuple[int | None, ...]:
    return tuple([size if size >= 0 else None for size in sizes])


def _densified(
    sparsity: FlatTable, data: memoryview, dtype: str, shape: tuple[int, ...]
) -> Payload:
    from tracer.formats.tflite.sparse import densified

    return densified(sparsity, data, dtype, shape)
