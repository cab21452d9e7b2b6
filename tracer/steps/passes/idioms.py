"""Puts together the functions that exporters take apart: activations, norms and softmax."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import pi, sqrt

from tracer.dims import product
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Norm, Reduce, Softmax
from tracer.steps.passes.affines import MUL, scalar, with_constant
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import source_of
from tracer.steps.record import Ref, Step

_CUBIC = 0.044715  # in the tanh form of Gelu


def operands_of(graph: Rewriter, ref: Ref | None, function: str) -> Sequence[Ref]:
    """The operands of a pointwise `function`, if that is what makes a tensor. Else empty."""
    step = graph.maker(ref) if ref else None
    is_it = step and type(step.meaning) is Pointwise and step.meaning.function == function
    return step.operands if step and is_it else ()


def argument_of(graph: Rewriter, ref: Ref | None, function: str) -> Ref | None:
    return next(iter(operands_of(graph, ref, function)), None)


def _number(graph: Rewriter, ref: Ref, function: str) -> tuple[Ref, float] | None:
    found = with_constant(graph, graph.maker(ref), function)
    number = graph.number(found[1]) if found else None
    return None if found is None or number is None else (found[0], number)


def unscaled(graph: Rewriter, ref: Ref) -> tuple[Ref, float]:
    """Takes the constant factors off a tensor: gives x and a, for x*a."""
    factor = 1.0
    while found := _number(graph, ref, "mul"):
        ref, factor = found[0], factor * found[1]
    return ref, factor


def _line(graph: Rewriter, ref: Ref) -> tuple[Ref, float, float]:
    """Gives x, a and b, for x*a + b."""
    ref, outer = unscaled(graph, ref)
    ref, shift = _number(graph, ref, "add") or (ref, 0)
    ref, inner = unscaled(graph, ref)
    return ref, inner * outer, shift * outer


def _factors(step: Step) -> Iterator[Sequence[Ref]]:
    """The two operands of a product, in both orders."""
    if step.function == "mul" and len(step.operands) == 2:
        yield from (step.operands, step.operands[::-1])


def _activation(graph: Rewriter, step: Step) -> Ref | None:
    """x*sigmoid(x) = swish(x), x*hard_sigmoid(x) = hard_swish(x), and Gelu's two forms"""
    fact = step.results[0].fact
    for linear, other in _factors(step):
        data, factor = unscaled(graph, linear)
        if found := _gate(graph, data, other):
            function, inner, outer = found
            scaled = graph.emit(MUL, data, scalar(inner), fact=fact)
            made = graph.emit(Pointwise(function), scaled, fact=fact)
            return graph.emit(MUL, made, scalar(factor * outer / inner), fact=fact)
    return None


def _gate(graph: Rewriter, data: Ref, gate: Ref) -> tuple[str, float, float] | None:
    """Gives f, a and b such that data*gate = f(data*a)*b/a."""
    curve, slope, shift = _line(graph, gate)
    step = graph.maker(curve)
    if step is None or type(step.meaning) is not Pointwise or len(step.operands) != 1:
        return None
    function, params = step.meaning.function, step.meaning.params
    base, inner, offset = _line(graph, step.operands[0])
    if unscaled(graph, step.operands[0])[0] is data:
        base, inner, offset = *unscaled(graph, step.operands[0]), 0
    is_halved = graph.is_near(shift, slope)
    if function == "tanh" and is_halved and not offset and _is_cubic(graph, base, data):
        return ("gelu_tanh", 1, 2 * slope) if graph.is_near(inner, sqrt(2 / pi)) else None
    if base is not data or not inner:
        return None
    if function == "erf" and is_halved and not offset:
        return "gelu", inner * sqrt(2), 2 * slope
    if function == "sigmoid" and not shift and not offset:
        return "swish", inner, slope
    if function == "relu6" and not shift and graph.is_near(offset, 3):
        return "hard_swish", inner, 6 * slope
    if function == "hard_sigmoid" and not shift and not offset and graph.is_near(params[1], 0.5):
        return ("hard_swish", 6 * params[0] * inner, slope) if params[0] else None
    return None


def _is_cubic(graph: Rewriter, ref: Ref, data: Ref) -> bool:
    """Whether a tensor is x + 0.044715*x**3."""
    terms = operands_of(graph, ref, "add")
    if len(terms) != 2 or data not in terms:
        return False
    cube, factor = unscaled(graph, terms[terms[0] is data])
    powers, parts = operands_of(graph, cube, "pow"), operands_of(graph, cube, "mul")
    is_power = bool(powers) and powers[0] is data and graph.number(powers[1]) == 3
    is_product = len(parts) == 2 and data in parts
    is_cube = is_power or (
        is_product and argument_of(graph, parts[parts[0] is data], "square") is data
    )
    return is_cube and graph.is_near(factor, _CUBIC)


def _root(graph: Rewriter, step: Step) -> Ref | None:
    """1/sqrt(y) = rsqrt(y), and x/sqrt(y) = x*rsqrt(y)"""
    *top, bottom = step.operands
    function, square = step.function, argument_of(graph, bottom, "sqrt")
    if square is None or function not in ("div", "reciprocal"):
        return None
    root = graph.emit(Pointwise("rsqrt"), square, fact=bottom.fact)
    is_one = all(graph.number(ref) == 1 for ref in top)
    if not top or (is_one and bottom.fact.shape == step.results[0].fact.shape):
        return root
    return graph.emit(MUL, *top, root, fact=step.results[0].fact)


def _reduced(graph: Rewriter, ref: Ref, function: str) -> tuple[Ref, Sequence[int]] | None:
    """The data and the axes of a reduction. A mean may be a sum over the count."""
    ref, factor = unscaled(graph, ref)
    step = graph.maker(ref)
    if not (step and isinstance(meaning := step.meaning, Reduce) and meaning.keep and meaning.axes):
        return None
    (data,), found = step.operands, meaning.function
    if (found, function) == ("sum", "mean") and (shape := data.fact.shape):
        count = product([shape[axis] for axis in meaning.axes])
        found, factor = "mean", factor * count if isinstance(count, int) else 0
    return (data, meaning.axes) if found == function and graph.is_near(factor, 1) else None


def _aligned(graph: Rewriter, ref: Ref) -> Ref:
    """Skips a view that only drops leading axes of size 1, since that changes no broadcast."""
    source, view = source_of(graph, ref)
    shape = source.fact.shape or ()
    return (
        source if view.keeps_order and shape[len(shape) - len(view.shape) :] == view.shape else ref
    )


def _is_square(graph: Rewriter, ref: Ref, data: Ref) -> bool:
    """Whether a tensor is the square of the data.

    The layout pass may have put it ahead of a view.
    """
    (squares, view), (source, own) = source_of(graph, ref), source_of(graph, data)
    is_moved = argument_of(graph, squares, "square") is source and view == own
    return is_moved or argument_of(graph, ref, "square") is data


def _rms_norm(graph: Rewriter, step: Step) -> Ref | None:
    """x*rsqrt(mean(square(x)) + epsilon) = rms_norm(x)"""
    for data, other in _factors(step):
        power = argument_of(graph, _aligned(graph, other), "rsqrt")
        shifted = _number(graph, power, "add") if power else None
        mean = _reduced(graph, shifted[0], "mean") if shifted else None
        if shifted and mean and _is_square(graph, mean[0], data):
            return graph.emit(Norm("rms", mean[1], shifted[1]), data, fact=step.results[0].fact)
    return None


def _before_subtracting(
    graph: Rewriter, ref: Ref, function: str, axes: Sequence[int]
) -> Ref | None:
    """Gives x, for x - reduce(x, axes)."""
    parts = operands_of(graph, ref, "sub")
    return parts[0] if parts and _reduced(graph, parts[1], function) == (parts[0], axes) else None


def _standard_norm(graph: Rewriter, step: Step) -> Ref | None:
    """rms_norm(x - mean(x)) = standard_norm(x)"""
    meaning = step.meaning
    assert isinstance(meaning, Norm)
    is_rms = meaning.function == "rms" and meaning.groups == 1
    data = _before_subtracting(graph, step.operands[0], "mean", meaning.axes) if is_rms else None
    whole = Norm("standard", meaning.axes, meaning.epsilon)
    return data and graph.emit(whole, data, fact=step.results[0].fact)


def _softmax(graph: Rewriter, step: Step) -> Ref | None:
    """exp(y)/sum(exp(y)) = softmax(x), where y = x - max(x). Without that shift, exp overflows."""
    if step.function != "div":
        return None
    top, bottom = step.operands
    shifted, total = argument_of(graph, top, "exp"), _reduced(graph, bottom, "sum")
    if shifted is None or total is None or total[0] is not top:
        return None
    data = _before_subtracting(graph, shifted, "max", total[1])
    return data and graph.emit(Softmax(total[1]), data, fact=step.results[0].fact)


idioms = Pass(
    "idioms",
    [
        (Pointwise, _activation),
        (Pointwise, _root),
        (Pointwise, _rms_norm),
        (Pointwise, _softmax),
        (Norm, _standard_norm),
    ],
)
