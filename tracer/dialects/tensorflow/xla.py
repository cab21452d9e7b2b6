"""XLA's ops as jax2tf and the quantiser write them. Most are StableHLO's under another name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tracer.dialects import stablehlo
from tracer.dialects.idioms.operands import nonnegative_sizes
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, emit_results, fact_without_steps, shaped
from tracer.facts.fact import Fact
from tracer.ir.graph import Node
from tracer.meanings.elementwise import Cast
from tracer.meanings.layout import spatial_letters
from tracer.meanings.movement import Pad
from tracer.meanings.reduce import Reduce
from tracer.meanings.slicing import Crop
from tracer.meanings.window import Conv, Pool, Window
from tracer.steps.record import Ref
from tracer.wire.protobuf import Document, WireError
from tracer.wire.protobuf_schema import ProtoSchema

# The fields of Dot and Gather have StableHLO's names.
_SCHEMA = ProtoSchema("""
Dot: 1 int64* lhs_contracting_dimensions, 2 int64* rhs_contracting_dimensions,
    3 int64* lhs_batching_dimensions, 4 int64* rhs_batching_dimensions
Gather: 1 int64* offset_dims, 2 int64* collapsed_slice_dims, 3 int64* start_index_map,
    4 int64 index_vector_dim, 5 int64* operand_batching_dims, 6 int64* start_indices_batching_dims
Conv: 7 int64 data_n, 8 int64 data_c, 11 int64* data, 3 int64 kernel_i, 4 int64 kernel_o,
    6 int64* kernel, 9 int64 result_n, 10 int64 result_c, 12 int64* result
UniformConv: 1 int64 data_n, 2 int64 data_c, 3 int64* data, 4 int64 kernel_i, 5 int64 kernel_o,
    6 int64* kernel, 7 int64 result_n, 8 int64 result_c, 9 int64* result
""")

shaped(
    "XlaSort XlaReducePrecision XlaDynamicUpdateSlice XlaScatter XlaSelectAndScatter", "*s -> *s"
)
shaped("XlaKeyValueSort", "*s; *s -> *s; *s", 0, 1)
shaped("XlaReplicaId", "-> ()", "int32", random=True)


def _dimension_numbers(op: Lowering, message: str) -> Any:
    raw = op.attr("dimension_numbers", "").encode(errors="surrogateescape")
    try:
        return Document(_SCHEMA, raw).parse(message)
    except WireError:
        op.invalid("its dimension numbers cannot be read")


def _as_stablehlo(op: Lowering, name: str, message: str, operands: Sequence[Ref]) -> Any:
    attributes: Mapping[str, Any] = {
        field.name: value if isinstance(value, int) else list(value)
        for field, value in _dimension_numbers(op, message).ListFields()
    }
    node = Node(op.node.name, "stablehlo", name, (), (None,), attributes)
    rule = stablehlo.dialect.rule(name, 0)
    return rule and rule(op.inner(node, operands))


def _widened(op: Lowering) -> list[Ref]:
    """The two factors, cast to the type in which their products are summed."""
    op.ignore("precision_config", "LhsT", "RhsT")
    dtype = op.attr("preferred_element_type", None)
    return [r if dtype in (None, r.fact.dtype) else op.emit(Cast(dtype), r) for r in op.inputs(2)]


@dialect.op("XlaDot", "XlaDotV2")
def dot(op: Lowering) -> Any:
    return _as_stablehlo(op, "dot_general", "Dot", _widened(op))


@dialect.op("XlaGather")
def gather(op: Lowering) -> Any:
    op.ignore("indices_are_sorted")
    return _as_stablehlo(op, "dynamic_gather", "Gather", op.inputs(3))


def _layouts(op: Lowering, numbers: Any) -> list[str]:
    """The layouts of the data, the kernel and the result."""
    layouts = []
    for tensor, roles in (("data", "NC"), ("kernel", "IO"), ("result", "NC")):
        space = list(getattr(numbers, tensor))
        axes = [getattr(numbers, f"{tensor}_{role.lower()}") for role in roles] + space
        if sorted(axes) != list(range(len(numbers.data) + 2)):
            op.invalid(f"the axes {axes} of its {tensor} are not a permutation")
        letters = zip(axes, roles + spatial_letters(len(space)))
        layouts.append("".join([letter for _, letter in sorted(letters)]))
    return layouts


def _window(op: Lowering, strides: Ref, pairs: Ref, spreads: Ref, dilations: Ref) -> Window:
    amounts, spread = op.sizes(pairs), op.ints(spreads)
    padding = list(zip(amounts[0::2], amounts[1::2]))
    return Window(
        op.ints(strides), op.ints(dilations), padding, input_dilations=spread, clamps=True
    )


@dialect.op("XlaConv", "XlaConvV2")
def conv(op: Lowering) -> Ref:
    data, kernel, made = _layouts(op, _dimension_numbers(op, "Conv"))
    window, groups = _window(op, *op.inputs(6)[2:]), op.integer(op.input(6))
    batch_groups = op.attr("batch_group_count", 1)
    meaning = Conv(window, data, kernel, groups, None if made == data else made, batch_groups)
    return op.emit(meaning, *_widened(op))


@dialect.op("UniformQuantizedConvolution", "UniformQuantizedConvolutionHybrid")
def uniform_conv(op: Lowering) -> list[Ref]:
    letters = spatial_letters(op.rank(op.input(0)) - 2)
    data, kernel, made = f"NC{letters}", f"OI{letters}", f"NC{letters}"
    if op.attr("dimension_numbers", ""):
        data, kernel, made = _layouts(op, _dimension_numbers(op, "UniformConv"))
    amounts = op.attr("explicit_padding", ())
    padding = "same" if op.attr("padding") == "SAME" else list(zip(amounts[0::2], amounts[1::2]))
    window = Window(
        op.attr("window_strides", ()), op.attr("rhs_dilation", ()), padding, clamps=True
    )
    window.input_dilations = op.attr("lhs_dilation", ())
    groups, batch_groups = (op.attr(f"{kind}_group_count", 1) for kind in ("feature", "batch"))
    summed = op.emit(Conv(window, data, kernel, groups, made, batch_groups), *op.inputs(2))
    return emit_results(op, fact_without_steps(op, summed, op.attr("Tout")))


@dialect.op("XlaReduceWindow")
def reduce_window(op: Lowering) -> list[Ref]:
    data, _, sizes, strides, spreads, dilations, pairs = op.inputs(7)
    size, window = nonnegative_sizes(op, sizes), _window(op, strides, pairs, spreads, dilations)
    pool = Pool("sum", size, window, "0123456789"[: len(size)])
    return emit_results(op, fact_without_steps(op, op.emit(pool, data)))


@dialect.op("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2")
def reduce(op: Lowering) -> list[Ref]:
    meaning, operands = Reduce("sum", op.attr("dimensions_to_reduce")), op.inputs()
    tensors = operands[: len(operands) // 2]
    return emit_results(op, *[fact_without_steps(op, op.emit(meaning, one)) for one in tensors])


@dialect.op("XlaVariadicSort")
def sort(op: Lowering) -> list[Ref]:
    return emit_results(op, *[Fact(one.fact.dtype, op.shape(one)) for one in op.inputs()[:-1]])


@dialect.op("XlaPad")
def pad(op: Lowering) -> Ref:
    data, value, before, after, between = op.inputs(5)
    return op.emit(
        Pad(interior=nonnegative_sizes(op, between, before.fact.size)), data, before, after, value
    )


@dialect.op("XlaDynamicSlice")
def dynamic_slice(op: Lowering) -> Ref:
    return op.emit(Crop(shifts=True), *op.inputs(3))
