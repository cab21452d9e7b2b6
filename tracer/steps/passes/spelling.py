"""Gives one spelling to single steps that can be written in several ways."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

from msgspec.structs import replace

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.joining import VARIES
from tracer.ir.dtypes import FLOATS
from tracer.meanings.creation import Fill
from tracer.meanings.elementwise import Copy, PerChannel, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import BroadcastTo, Concat, Reverse, Split, with_size
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import BatchNorm, Norm, Reduce, Softmax
from tracer.meanings.reshaping import Regrouping
from tracer.meanings.resize import Resize
from tracer.meanings.slicing import Crop, Slice
from tracer.meanings.views import reshaping
from tracer.steps.applying import literal
from tracer.steps.passes.affines import ADD, MUL, scalar
from tracer.steps.passes.logic import LOGIC_ROWS
from tracer.steps.passes.resizes import plain_resize
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import integers, viewed
from tracer.steps.record import Ref, Step

_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_NAMED_CLAMPS: dict[tuple[float, float], str] = {(0, inf): "relu", (0, 6): "relu6"}


def _without_broadcast(graph: Rewriter, step: Step) -> Ref | None:
    """f(broadcast_to(x, y.shape), y) = f(x, y)"""
    meaning, (result,) = step.meaning, step.results
    assert isinstance(meaning, Pointwise)
    operands = [*step.operands]
    for place, ref in enumerate(operands):
        if (maker := graph.step_of(ref)) and type(maker.meaning) is BroadcastTo:
            others = [one.fact.shape for at, one in enumerate(operands) if at != place]
            operands[place] = maker.operands[0] if result.fact.shape in others else ref
    if operands == [*step.operands] or graph.shape(result) is None:
        return None
    return graph.emit(replace(meaning, broadcasts=True), *operands, fact=result.fact)


def _shared_weights(graph: Rewriter, step: Step) -> Ref | None:
    """x @ broadcast_to(w, batch) = x @ w, as PyTorch decomposes a layer on data with gaps"""
    data, weights, *others = step.operands
    broadcast, shape = graph.step_of(weights), graph.shape(weights)
    while broadcast and isinstance(broadcast.meaning, Copy | Regrouping):
        is_idle = broadcast.operands[0].fact.shape == shape
        broadcast = graph.step_of(broadcast.operands[0]) if is_idle else None
    if not (broadcast and shape and type(broadcast.meaning) is BroadcastTo) or len(shape) < 3:
        return None
    matrix = broadcast.operands[0]
    if matrix.fact.shape != shape[-2:] or (data.fact.shape or ())[:-2] != shape[:-2]:
        return None
    return graph.emit(step.meaning, data, matrix, *others, fact=step.results[0].fact)


def _filled(graph: Rewriter, step: Step) -> Ref | None:
    """fill(shape, x) = broadcast_to(x, shape)"""
    shape, value = graph.shape(step.results[0]), step.operands[1]
    if shape is None or value.fact.size != 1:
        return None
    is_stored = value.fact.is_concrete and value.step is None and value.value is None
    if is_stored:  # as a literal, so that a proof can see which fills are equal
        value = literal(Fact(value.fact.dtype, (), value.fact.contents))
    value = viewed(graph, value, reshaping(()))
    return graph.emit(BroadcastTo(), value, integers(shape), fact=step.results[0].fact)


def _as_add_or_mul(graph: Rewriter, step: Step) -> Ref | None:
    """x - a = x + (-a), a - x = x*(-1) + a, -x = x*(-1), and x/a = x*(1/a)"""
    meaning, (first, *others), fact = step.meaning, step.operands, step.results[0].fact
    assert isinstance(meaning, Pointwise)
    if meaning.function not in ("neg", "sub", "div") or fact.dtype not in FLOATS:
        return None
    if fact.shape is None:
        return None
    match meaning.function, [ref in graph.data or not ref.fact.size for ref in step.operands]:
        case "neg", _:
            return graph.emit(MUL, first, scalar(-1), fact=fact)
        case "sub", [True, False]:
            return graph.emit(ADD, first, graph.emit(Pointwise("neg"), *others), fact=fact)
        case "sub", [False, True]:
            negated = graph.emit(MUL, *others, scalar(-1), fact=others[0].fact)
            return graph.emit(ADD, negated, first, fact=fact)
        case "div", [True, False]:
            return graph.emit(MUL, first, graph.emit(Pointwise("reciprocal"), *others), fact=fact)
    return None


def _along_axis(graph: Rewriter, vector: Ref, axis: int, rank: int) -> Ref:
    ones = [1] * (rank - 1 - axis % rank)
    return viewed(graph, vector, graph.once(reshaping, (vector.fact.size or 0, *ones)))


def _per_channel(graph: Rewriter, step: Step) -> Ref | None:
    """Rewrites an op with a vector along one axis as a pointwise op that broadcasts."""
    meaning, (data, vector), fact = step.meaning, step.operands, step.results[0].fact
    assert isinstance(meaning, PerChannel)
    if not fact.shape or not vector.fact.size:
        return None
    vector = _along_axis(graph, vector, meaning.axis, len(fact.shape))
    return graph.emit(Pointwise(meaning.function), data, vector, fact=fact)


def _batch_norm(graph: Rewriter, step: Step) -> Ref | None:
    """(x - mean)/sqrt(var + epsilon)*scale + bias = x*a + (bias - mean*a)"""
    meaning, (data, *given), fact = step.meaning, step.operands, step.results[0].fact
    assert isinstance(meaning, BatchNorm)
    if not fact.shape or any(ref in graph.data or not ref.fact.size for ref in given):
        return None
    rank = len(fact.shape)
    scale, bias, mean, variance = (_along_axis(graph, one, meaning.axis, rank) for one in given)
    spread = graph.emit(Pointwise("rsqrt"), graph.emit(ADD, variance, scalar(meaning.epsilon)))
    factor = graph.emit(MUL, scale, spread)
    shift = graph.emit(Pointwise("sub"), bias, graph.emit(MUL, mean, factor))
    return graph.emit(ADD, graph.emit(MUL, data, factor, fact=fact), shift, fact=fact)


def _power(graph: Rewriter, step: Step) -> Ref | None:
    """x**2 = x*x = square(x), x**0.5 = sqrt(x), and so on; (x - y)**2 is two steps"""
    meaning, fact = step.meaning, step.results[0].fact
    assert isinstance(meaning, Pointwise)
    match meaning.function, step.operands:
        case "pow", [base, exponent] if fact.dtype in FLOATS and base.fact.shape == fact.shape:
            function = _POWERS.get(graph.number(exponent) or 0)
            return graph.emit(Pointwise(function), base, fact=fact) if function else None
        case "mul", [left, right] if left is right:
            return graph.emit(Pointwise("square"), left, fact=fact)
        case "squared_difference", _:
            difference = graph.emit(Pointwise("sub"), *step.operands, fact=fact)
            return graph.emit(Pointwise("square"), difference, fact=fact)
    return None


def _clamp_of(graph: Rewriter, step: Step | None) -> tuple[Ref, float, float] | None:
    """The data and the limits of a step that only clamps floats."""
    meaning = step.meaning if step else None
    if not (step and isinstance(meaning, Pointwise) and step.results[0].fact.dtype in FLOATS):
        return None
    if meaning.function not in ("relu", "relu6", "max", "min", "clip"):
        return None
    operands = step.operands
    if meaning.function != "clip":
        operands = sorted(operands, key=lambda ref: ref not in graph.data)
    data, numbers = operands[0], [*map(graph.number, operands[1:]), *meaning.params]
    if None in numbers or data.fact.shape != step.results[0].fact.shape:
        return None
    limits: Any = {
        ("relu", 0): (0, inf),
        ("relu6", 0): (0, 6),
        ("max", 1): (*numbers, inf),
        ("min", 1): (-inf, *numbers),
        ("clip", 2): numbers,
    }.get((meaning.function, len(numbers)))
    return (data, limits[0], limits[1]) if limits and limits[0] <= limits[1] else None


def _clamp(graph: Rewriter, step: Step) -> Ref | None:
    """max(x, 0) = relu(x), min(relu(x), 6) = relu6(x), and any other clamp is a clip"""
    if not (found := _clamp_of(graph, step)):
        return None
    data, low, high = found
    if (inner := _clamp_of(graph, graph.maker(data))) and max(low, inner[1]) <= min(high, inner[2]):
        data, low, high = inner[0], max(low, inner[1]), min(high, inner[2])
    name = _NAMED_CLAMPS.get((low, high))
    plain = Pointwise(name) if name else Pointwise("clip", (float(low), float(high)))
    is_done = plain == step.meaning and data is found[0]
    return None if is_done else graph.emit(plain, data, fact=step.results[0].fact)


def _axes(graph: Rewriter, step: Step) -> Ref | None:
    """Makes axes non-negative and sorted, and makes a reduction keep them."""
    meaning: Any = step.meaning
    (data,), (result,) = step.operands, step.results
    source, shape = graph.shape(data), graph.shape(result)
    if not source or shape is None:
        return None
    given = range(len(source)) if meaning.axes is None else meaning.axes
    axes = tuple(sorted({axis % len(source) for axis in given}))
    plain, kept = replace(meaning, axes=axes), source
    if isinstance(plain, Reduce):
        plain.keep, kept = True, tuple([1 if at in axes else n for at, n in enumerate(source)])
        plain.dtype = None if {plain.dtype, data.fact.dtype} <= FLOATS else plain.dtype
    if plain == meaning:
        return None
    made = graph.emit(plain, data, fact=Fact(result.fact.dtype, kept))
    return viewed(graph, made, reshaping(shape))


def _concat(graph: Rewriter, step: Step) -> Ref | None:
    """Makes the axis non-negative, and drops a Concat of one part."""
    meaning, fact = step.meaning, step.results[0].fact
    assert isinstance(meaning, Concat)
    if len(step.operands) == 1:
        return step.operands[0]
    if meaning.axis >= 0 or not fact.shape:
        return None
    return graph.emit(Concat(meaning.axis % len(fact.shape)), *step.operands, fact=fact)


def _broadcast(graph: Rewriter, step: Step) -> Ref | None:
    """Makes the target the result's whole shape.

    A broadcast that repeats nothing becomes a reshape.
    """
    (data, target), (result,) = step.operands, step.results
    source, shape = graph.shape(data), graph.shape(result)
    if source is None or shape is None:
        return None
    if dims.product(source) == dims.product(shape):
        return viewed(graph, data, reshaping(shape))
    is_done = step.meaning == BroadcastTo() and target.fact.contents == shape
    return None if is_done else graph.emit(BroadcastTo(), data, integers(shape), fact=result.fact)


def _cut(
    graph: Rewriter, step: Step, starts: Mapping[int, Dim], steps: Mapping[int, int], fact: Fact
) -> Ref:
    """Emits a slice of a step's data in normal form. The starts must not be negative."""
    data = step.operands[0]
    source, shape = data.fact.shape or (), fact.shape or ()
    axes = tuple([axis for axis in sorted(starts) if shape[axis] != source[axis]])
    if not axes:
        return data
    gaps = tuple([1 if shape[axis] == 1 else steps.get(axis, 1) for axis in axes])
    firsts = tuple([starts[axis] for axis in axes])
    ends = tuple([starts[axis] + (shape[axis] - 1) * gap + 1 for axis, gap in zip(axes, gaps)])
    plain = Slice(axes, gaps)
    if plain == step.meaning and [firsts, ends] == [ref.fact.contents for ref in step.operands[1:]]:
        return step.results[0]
    return graph.emit(plain, data, integers(firsts), integers(ends), fact=fact)


def _slice(graph: Rewriter, step: Step) -> Ref | None:
    """Makes a forward slice or a crop end just past its last element, and name only axes that it
    cuts.
    """
    meaning, (data, given, _), (result,) = step.meaning, step.operands, step.results
    assert isinstance(meaning, Slice | Crop)
    source, firsts = graph.shape(data), graph.formulas(given)
    if not source or firsts is None or not graph.shape(result):
        return None
    axes = range(len(source)) if meaning.axes is None else meaning.axes
    axes = [axis % len(source) for axis in axes]
    steps = dict(zip(axes, meaning.steps)) if isinstance(meaning, Slice) else {}
    if getattr(meaning, "shifts", False) or min(steps.values(), default=1) < 1:
        return None
    starts = {
        axis: dims.maximum(first + source[axis], 0) if dims.greatest(first) < 0 else first
        for axis, first in zip(axes, firsts)
    }
    if any(dims.least(start) < 0 for start in starts.values()):
        return None
    made = _cut(graph, step, starts, steps, result.fact)
    return None if made is result else made


def _whole(graph: Rewriter, step: Step) -> Ref | None:
    """Drops a forward slice or a reshape that keeps a shape in which data decides a size."""
    data, shape = step.operands[0], step.results[0].fact.shape
    if shape is None or graph.shape(data) or VARIES in shape:
        return None
    is_forward = min(getattr(step.meaning, "steps", ()), default=1) > 0
    return data if is_forward and data.fact.shape == shape else None


def _cut_axes(graph: Rewriter, step: Step) -> Ref | None:
    """Makes a slice name only the axes that it cuts, where data decides a size."""
    meaning, (data, *bounds), fact = step.meaning, step.operands, step.results[0].fact
    assert isinstance(meaning, Slice)
    source, shape, (starts, ends) = data.fact.shape, fact.shape, map(graph.formulas, bounds)
    if graph.shape(data) or not (source and shape and starts and ends) or VARIES in shape:
        return None
    rows = [*zip(meaning.axes, meaning.steps, starts, ends)]
    kept = [row for row in rows if row[1] < 0 or source[row[0]] != shape[row[0]]]
    if not kept or (kept == rows and isinstance(meaning.axes, tuple)):
        return None
    axes, steps, starts, ends = zip(*kept)
    cut = replace(meaning, axes=axes, steps=steps)
    return graph.emit(cut, data, integers(starts), integers(ends), fact=fact)


def _flip(graph: Rewriter, step: Step) -> Ref | None:
    """x[::-1] = reverse(x)"""
    meaning, data, fact = step.meaning, step.operands[0], step.results[0].fact
    assert isinstance(meaning, Slice)
    is_flip = {*meaning.steps} == {-1} and graph.shape(data) and data.fact.shape == fact.shape
    return graph.emit(Reverse(meaning.axes), data, fact=fact) if is_flip else None


def _split(graph: Rewriter, step: Step) -> list[Ref] | None:
    """Rewrites a Split as one slice for each part."""
    meaning, data = step.meaning, step.operands[0]
    assert isinstance(meaning, Split)
    if not all(map(graph.shape, (data, *step.results))):
        return None
    axis, parts = meaning.axis % len(data.fact.shape or ()), []
    start: Dim = 0
    for ref in step.results:
        parts.append(_cut(graph, step, {axis: start}, {}, ref.fact))
        start += (ref.fact.shape or ())[axis]
    return parts


def _pick(graph: Rewriter, step: Step) -> Ref | None:
    """Rewrites x[:, i] as a slice, where i is one constant."""
    meaning, (data, index), (result,) = step.meaning, step.operands, step.results
    assert isinstance(meaning, Gather)
    source, shape, at = graph.shape(data), graph.shape(result), graph.number(index)
    if not source or shape is None or not isinstance(at, int) or meaning.batch_dims:
        return None
    axis = meaning.axis % len(source)
    start = source[axis] + at if at < 0 else at
    if not meaning.checked and not (at >= 0 and at < dims.least(source[axis])):
        return None
    part = _cut(graph, step, {axis: start}, {}, Fact(data.fact.dtype, with_size(source, axis, 1)))
    return viewed(graph, part, reshaping(shape))


arithmetic = Pass(
    "arithmetic",
    [(PerChannel, _per_channel), (BatchNorm, _batch_norm), (Pointwise, _as_add_or_mul)],
)
spelling = Pass(
    "spelling",
    [
        (Pointwise, _without_broadcast),
        *arithmetic.rows,
        (Resize, plain_resize),
        *LOGIC_ROWS,
        (Pointwise, _power),
        (Pointwise, _clamp),
        *[(kind, _axes) for kind in (Reduce, Softmax, Norm, Reverse)],
        (BroadcastTo, _broadcast),
        (Concat, _concat),
        *[(kind, _whole) for kind in (Slice, Regrouping)],
        (Slice, _cut_axes),
        (Slice, _slice),
        (Slice, _flip),
        (Crop, _slice),
        (Split, _split),
        (Gather, _pick),
        (MatMul, _shared_weights),
        (Fill, _filled),
    ],
)
