"""Turns a subgraph's tensors into values: what each claims to be, its bytes, its quantisation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer.formats.limits import check_rank
from tracer.formats.tflite.enums import DTYPES
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage, strings
from tracer.ir.constant import Absent, Constant, Payload, Quantization
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.types import Declared
from tracer.wire.flatbuffer import FlatTable

_SHAPE, _TYPE = SLOT["Tensor.shape"], SLOT["Tensor.type"]  # a VariantSubType's are the same
_SIGNATURE, _HAS_RANK = SLOT["Tensor.shape_signature"], SLOT["Tensor.has_rank"]
_HANDLES = ("resource", "variant")
_TOO_SHORT = Absent("a buffer that is compressed or too short")


def states_ranks(tensors: Sequence[FlatTable]) -> bool:
    """Whether the writer tells a scalar from an unknown rank. Early ones store [] for both."""
    return any(tensor.scalar(_HAS_RANK, "?") for tensor in tensors)


def states_dynamic_dims(tensors: Sequence[FlatTable]) -> bool:
    """Whether the writer has a way to mark a dim as dynamic, other than storing a 1."""
    return states_ranks(tensors) or any(tensor.has(_SIGNATURE) for tensor in tensors)


def read_tensor(index: int, tensor: FlatTable, storage: BufferStorage) -> Value:
    dtype = _dtype(tensor)
    name = tensor.text(SLOT["Tensor.name"]) or None
    value = Value(str(index), name=name, quantization=_quantization(tensor))
    payload = storage.payload(tensor)
    if tensor.has(_SIGNATURE):  # only one of the two is needed, and both must be sound
        tensor.blob(_SIGNATURE)
        if min(shape := tensor.numbers(_SHAPE, "i"), default=0) < 0:
            message = f"the tensor {name or index!r} is to start with the shape {list(shape)}"
            storage.damage.add("invalid-graph", message, "store 1 for a dynamic dim")
    if payload is None or dtype is None or dtype in _HANDLES:
        value.declared = _declared(tensor, dtype)
    else:
        value.constant = _constant(index, tensor, dtype, payload)
        value.declared = Declared(dtype, value.constant.shape)
        if value.constant.payload is _TOO_SHORT and isinstance(payload, memoryview):
            lengths = len(payload), value.constant.byte_count
            storage.damage.wrong_length(value.name or value.id, value.constant, *lengths, "bytes")
    if value.quantization and (what := _quantization_fault(tensor)):
        message, advice = f"the tensor {name or index!r} {what}", "convert the model again"
        # TOCO wrote this, and LiteRT Micro takes it.
        is_old = "along axis" in what and len(tensor.numbers(_SHAPE, "i")) == 1
        advice += "; as it is, only LiteRT Micro loads it" * is_old
        severity = "warning" if is_old else "error"
        storage.damage.add("invalid-graph", message, advice, value.constant, severity)
    return value


def _quantization_fault(tensor: FlatTable) -> str | None:
    table, shape = tensor.table(SLOT["Tensor.quantization"]), tensor.numbers(_SHAPE, "i")
    if table is None or table.scalar(SLOT["QuantizationParameters.details_type"], "B"):
        return None
    scales = len(table.view(SLOT["QuantizationParameters.scale"], "f"))
    zero_points = len(table.view(SLOT["QuantizationParameters.zero_point"], "q"))
    axis = table.scalar(SLOT["QuantizationParameters.quantized_dimension"], "i")
    if scales != zero_points:
        return f"has {scales} scales and {zero_points} zero points"
    if axis < 0:
        return f"has the quantised axis {axis}"
    if shape and axis >= len(shape):
        return f"is quantised along axis {axis}, and has the shape {list(shape)}"
    if shape and scales not in (1, shape[axis]):
        return f"has {scales} scales for the {shape[axis]} channels of axis {axis}"
    return None


def unwritten(tensor: FlatTable, value: Value, storage: BufferStorage) -> Constant:
    """What a tensor holds that has no bytes, is no input, and is read before any op writes it."""
    shape = tuple(max(size, 0) for size in tensor.numbers(_SHAPE, "i"))
    dtype = _dtype(tensor) or "unknown"
    if 0 in shape:
        return Constant(dtype, shape, b"")
    if tensor.scalar(
        SLOT["Tensor.is_variable"], "?"
    ):  # a recurrent op's state, which starts at a real 0
        quantization = value.quantization
        return Constant(dtype, shape, [quantization.zero_point[0] if quantization else 0])
    storage.stripped[value] = None
    return Constant(dtype, shape, Absent("the stripped weights"))


def _dtype(tensor: FlatTable) -> str | None:
    code: int = tensor.scalar(_TYPE, "B")
    return DTYPES[code] if code < len(DTYPES) else None


def _dims(sizes: Sequence[int]) -> tuple[int | None, ...]:
    return tuple([size if size >= 0 else None for size in sizes])


def _declared(tensor: FlatTable, dtype: str | None) -> Declared:
    sizes = tensor.numbers(_SIGNATURE, "i") or tensor.numbers(_SHAPE, "i")
    shape = _dims(sizes) if sizes or tensor.scalar(_HAS_RANK, "?") else None
    if dtype not in _HANDLES:
        return Declared(dtype, shape)
    return Declared(dtype, None, tuple(map(_held, tensor.tables(SLOT["Tensor.variant_tensors"]))))


def _held(kind: FlatTable) -> Declared:
    has_rank = kind.scalar(SLOT["VariantSubType.has_rank"], "?")
    return Declared(_dtype(kind), _dims(kind.numbers(_SHAPE, "i")) if has_rank else None)


def _constant(index: int, tensor: FlatTable, dtype: str, data: memoryview | Absent) -> Constant:
    shape = tensor.numbers(_SHAPE, "i")
    check_rank(shape)
    if shape and min(shape) < 0:
        raise InputError(f"this TFLite model is damaged: constant {index} has the shape {shape}")
    constant = Constant(dtype, shape, data)
    if isinstance(data, Absent):
        return constant
    if dtype == "string":
        constant.payload = partial(strings, data)
    elif (sparsity := tensor.table(SLOT["Tensor.sparsity"])) is not None:
        constant.payload = partial(_densified, sparsity, data, dtype, shape)
    elif len(data) >= constant.byte_count:  # LiteRT lets a buffer be padded
        constant.payload = data[: constant.byte_count]
    else:  # LiteRT Micro's palettes are stored so, as are weights that a tool cut out
        constant.payload = _TOO_SHORT
    return constant


def _densified(
    sparsity: FlatTable, data: memoryview, dtype: str, shape: tuple[int, ...]
) -> Payload:
    from tracer.formats.tflite.sparse import densified

    return densified(sparsity, data, dtype, shape)


def _quantization(tensor: FlatTable) -> Quantization | None:
    table = tensor.table(SLOT["Tensor.quantization"])
    if table is None or not (scale := table.view(SLOT["QuantizationParameters.scale"], "f")):
        return None
    zero_point = table.view(SLOT["QuantizationParameters.zero_point"], "q") or (0,)
    if len(scale) == 1:
        return Quantization(scale, zero_point[:1])
    if len(zero_point) != len(scale):  # writers store one zero point where all are equal
        zero_point = (zero_point[0],) * len(scale)
    # TOCO gives a depthwise conv's bias the axis of its kernel.
    is_vector = len(tensor.numbers(_SHAPE, "i")) == 1
    axis = 0 if is_vector else table.scalar(SLOT["QuantizationParameters.quantized_dimension"], "i")
    return Quantization(scale, zero_point, axis)
