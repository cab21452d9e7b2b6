"""Custom calls. Known targets have rules, and the results of others have their stated types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import integers, pairs, result_types, shape_operand
from tracer.dialects.stablehlo.assertions import require
from tracer.dialects.stablehlo.elementwise import UNARY, pointwise
from tracer.dialects.stablehlo.reductions import pooled
from tracer.dialects.stablehlo.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.indexing import TopK
from tracer.meanings.movement import with_size
from tracer.meanings.window import Window
from tracer.steps.record import Ref


@dialect.op("custom_call")
def custom_call(op: Lowering) -> Sequence[Ref]:
    target = str(op.attr("call_target_name"))
    op.ignore("api_version", "has_side_effect", "operand_layouts", "result_layouts")
    if target in _TARGETS:
        return _TARGETS[target](op)
    if target.startswith("mhlo.") and target[5:] in UNARY:
        return [pointwise(op, UNARY[target[5:]], op.inputs(1), False)]
    return _opaque(op, target)


def _opaque(op: Lowering, target: str) -> Sequence[Ref]:
    facts = result_types(op, target)
    _copy_aliased_shapes(op, facts)
    # A shape-polymorphic export passes each result's shape as one more operand.
    for index, place in enumerate(integers(op, "indices_of_shape_operands")[: len(facts)]):
        facts[index] = Fact(facts[index].dtype, op.sizes(shape_operand(op, op.input(place))))
    return op.hidden(*facts, name=target)


def _copy_aliased_shapes(op: Lowering, facts: list[Fact]) -> None:
    """A result that reuses an operand's buffer has its shape."""
    for alias in op.attr("output_operand_aliases", []):
        if isinstance(alias, dict) and not alias.get("operand_tuple_indices"):
            index, *deeper = alias.get("output_tuple_indices") or [0]
            shape = op.fact(op.input(alias.get("operand_index", 0))).shape
            if not deeper and index < len(facts) and facts[index].size is None and shape:
                facts[index] = replace(facts[index], shape=facts[index].shape and shape)


def _shape_assertion(op: Lowering) -> Sequence[Ref]:
    condition, *values = op.inputs()
    require(op, condition, str(op.attr("error_message", "A shape assertion fails.")), values)
    return ()


def _wrapped_attributes(op: Lowering) -> dict[str, Any]:
    """The attributes of the op that a custom call stands for."""
    for name in ("mhlo.attributes", "mhlo.backend_config", "backend_config"):
        if isinstance(found := op.attr(name, None), dict):
            return found
    return {}


def _top_k(op: Lowering) -> Sequence[Ref]:
    settings = _wrapped_attributes(op)
    count = op.optional(1) or op.literal(settings.get("k", 0))
    meaning = TopK(-1, settings.get("largest", True), "int32", orders_bits=True)
    return op.emit_all(meaning, op.input(0), count)


def _dynamic_approx_top_k(op: Lowering) -> Sequence[Ref]:
    settings = _wrapped_attributes(op)
    # Without aggregation, the hardware decides how many candidates are kept.
    if op.attr("indices_of_shape_operands", None) or not settings.get("aggregate_to_topk", True):
        return _opaque(op, "approx_top_k")
    shape, count = op.shape(op.input(0)), op.input(2 * len(op.node.outputs))
    axis = op.scope.axis(settings.get("reduction_dim", -1), len(shape))
    shape = with_size(shape, axis, op.scope.count(op.sizes(count, 1)[0], "k"))
    return op.stated(*[Fact(result_dtype(op, n), shape) for n in range(len(op.node.outputs))])


def _dynamic_rng_bit_generator(op: Lowering) -> Sequence[Ref]:
    state, sizes = op.inputs(2)
    bits = Fact(result_dtype(op, 1), op.sizes(shape_operand(op, sizes)))
    return op.stated(Fact(state.fact.dtype, op.fact(state).shape), bits)


def _dynamic_reduce_window(op: Lowering) -> Sequence[Ref]:
    op.inputs(7)
    *given, sizes, strides, spreads, dilations, padding = op.inputs()
    bodies = op.attr("called_computations") or op.invalid("it names no reducer")
    box = op.sizes(sizes)
    steps = [op.ints(ref) for ref in (strides, dilations, spreads)]
    if any(len(step) != len(box) for step in steps):
        op.invalid(f"it needs a stride and dilations for each of {len(box)} axes")
    pads = pairs(op.sizes(padding, 2 * len(box)))
    window = Window(steps[0], steps[1], pads, input_dilations=steps[2], clamps=True)
    return pooled(op, given, op.control.function(bodies[0]), box, window)


_TARGETS: dict[str, Callable[[Lowering], Sequence[Ref]]] = {
    "mhlo.topk": _top_k,
    "shape_assertion": _shape_assertion,
    "stablehlo.dynamic_approx_top_k": _dynamic_approx_top_k,
    "stablehlo.dynamic_reduce_window": _dynamic_reduce_window,
    "stablehlo.dynamic_rng_bit_generator": _dynamic_rng_bit_generator,
    "stablehlo.dynamic_top_k": _top_k,
}
