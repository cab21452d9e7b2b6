"""Layers that make a blob of a given shape.

A "Like" layer takes an input's shape, a "Static" one a field, and a "Dynamic" one an input's
elements.
"""

from __future__ import annotations

from tracer.dialects.coreml.table import FLOAT, LayerInputs, rule
from tracer.dialects.lowering import Lowering
from tracer.meanings.creation import Fill, Range, ShapeOf
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import Reshape
from tracer.steps.record import Ref

_FORMS = ("Like", "Static", "Dynamic")
_DRAWS = [f"random{kind}{form}" for kind in ("Normal", "Uniform", "Bernoulli") for form in _FORMS]


def _target(op: Lowering, layer: LayerInputs, index: int, field: str) -> Ref:
    if op.name.endswith("Like"):
        return op.emit(ShapeOf(), op.input(index))
    return layer.indices(index) if op.name.endswith("Dynamic") else op.literal(op.attr(field))


@rule("loadConstant", "loadConstantND")
def load_constant(op: Lowering, layer: LayerInputs) -> Ref:
    """Only quantised or damaged data gets here: the reader makes plain constants of the rest."""
    return layer.weight("data")


@rule("getShape")
def shape(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(ShapeOf(), op.input(0))


@rule(*[f"fill{form}" for form in _FORMS])
def fill(op: Lowering, layer: LayerInputs) -> Ref:
    value = op.literal(op.attr("value", 0.0), FLOAT)
    return op.emit(Fill(), _target(op, layer, 0, "targetShape"), value)


@rule(*[f"broadcastTo{form}" for form in _FORMS])
def broadcast(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(BroadcastTo(both_ways=True), layer[0], _target(op, layer, 1, "targetShape"))


@rule("rangeStatic", "rangeDynamic")
def evenly_spaced(op: Lowering, layer: LayerInputs) -> Ref:
    stated = [op.attr(name, 0.0) for name in ("endValue", "startValue", "stepSizeValue")]
    end, start, step = (
        op.emit(Reshape(), layer[index], op.literal([]))
        if index < layer.count
        else op.literal(number, FLOAT)
        for index, number in enumerate(stated)
    )
    return op.emit(Range(), start, end, step)


@rule(*_DRAWS)
def draw(op: Lowering, layer: LayerInputs) -> list[Ref]:
    kind = next(kind for kind in ("normal", "uniform", "bernoulli") if kind in op.name.lower())
    sizes = _target(op, layer, 0, "outputShape")
    return op.shaped(f"random_{kind}", "[*shape] -> *shape", sizes, dtypes=[FLOAT], random=True)


@rule("categoricalDistribution")
def categorical(op: Lowering, layer: LayerInputs) -> list[Ref]:
    sizes = {"draws": op.attr("numSamples", 0)}
    return op.shaped("multinomial", "..., _ -> ..., draws", layer[0], sizes=sizes, random=True)
