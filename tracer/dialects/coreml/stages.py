"""Whole models as ops: pipeline stages, and model kinds of which we read only the types."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.coreml.table import dialect
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.results import as_declared
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph, Value
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref


@dialect.op("model interface")
def interface(op: Lowering) -> list[Ref]:
    return as_declared(op)


@dialect.op("model classes")
def classes(op: Lowering) -> list[Ref]:
    """A classifier's best label, and each label's score unless a layer already gives those."""
    facts = [op.declared(index) for index in range(len(op.node.outputs))]
    has_scores = any(fact.dtype == "map" for fact in facts)
    return op.emit_all(Stated("classify", facts, shows_operands=has_scores), *op.inputs())


@dialect.op("model suppression")
def suppression(op: Lowering) -> list[Ref]:
    """The results have a row for each box that is kept, unless their shapes are fixed."""
    named = {value.id: ref for value, ref in zip(op.node.inputs, op.operands) if value and ref}
    scores = named.get(op.attr("confidenceInputFeatureName", ""))
    shape = scores.fact.shape if scores else None
    kept = op.scope.data_size("kept")
    widths = {op.attr("coordinatesOutputFeatureName", ""): (4,)}
    classes = shape[1:] if shape and len(shape) == 2 else None
    facts = []
    for index, value in enumerate(op.node.outputs):
        fact = op.declared(index)
        if fact.shape is None or (len(fact.shape) == 2 and not isinstance(fact.shape[0], int)):
            width = widths.get(value.id if value else "") or classes or (fact.shape or ())[1:]
            fact = Fact(fact.dtype, (kept, *width)) if width else fact
        facts.append(fact)
    return op.stated(*facts)


@dialect.op("model call")
def call(op: Lowering) -> list[Ref]:
    body: Graph = op.attr("model")
    arguments = [
        _stage_argument(op, ref, value)
        if ref
        else op.stated(op.control.declared(value.declared))[0]
        for ref, value in zip(op.operands, body.inputs)
    ]
    results = op.control.call(body, arguments)
    return [_stage_result(op, ref, value) for ref, value in zip(results, op.node.outputs)]


def _rank(value: Value | None) -> int | None:
    shape = value.declared.shape if value and value.declared else None
    return None if shape is None else len(shape)


def _stage_argument(op: Lowering, ref: Ref, parameter: Value) -> Ref:
    """Casts an argument of a stage, and expands it to rank 5 if its network needs that."""
    shape = ref.fact.shape
    if parameter.declared and parameter.declared.dtype and shape is not None:
        ref = cast(op, ref, parameter.declared.dtype)
    if shape is None or _rank(parameter) != 5 or len(shape) >= 5:
        return ref
    return op.emit(InsertAxes([0, 1, 3, 4] if len(shape) == 1 else range(5 - len(shape))), ref)


def _stage_result(op: Lowering, ref: Ref, feature: Value | None) -> Ref:
    """Reduces a rank-5 result to the rank that the stage's description declares."""
    shape, rank = ref.fact.shape, _rank(feature)
    if not op.attr("_rank5") or shape is None or len(shape) != 5 or not rank or rank >= 5:
        return ref
    if rank == 1:
        return op.emit(Flatten(0, -1), ref) if dims.product(shape[:2]) == 1 else ref
    ones = [axis for axis, size in enumerate(shape) if size == 1][: 5 - rank]
    return op.emit(DropAxes(ones), ref) if len(ones) == 5 - rank else ref
