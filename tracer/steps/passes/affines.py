"""Merges each run of sums and products with constants into `x*a + b`, and folds `a` into a layer.

It expects the forms that the spelling pass leaves. The new constants are lazy steps, so nothing is
computed here.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.products import MatMul
from tracer.meanings.views import reshaping
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.applying import literal
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.thresholds import MOST_MERGED
from tracer.steps.passes.views import viewed
from tracer.steps.record import Ref, Step, Visit

ADD, MUL = Pointwise("add"), Pointwise("mul")


def scalar(number: float) -> Ref:
    return literal(Fact("float32", (), (float(number),)))


def with_constant(graph: Rewriter, step: Step | None, function: str) -> tuple[Ref, Ref] | None:
    """The data and the constant of a float sum or product, if the result has the data's shape."""
    if step is None or step.function != function:
        return None
    if type(step.meaning) is not Pointwise or len(step.operands) != 2:
        return None
    constant, data = sorted(step.operands, key=graph.data.__contains__)
    result = step.results[0]
    is_plain = constant not in graph.data and constant.fact.size and result.fact.dtype in FLOATS
    is_whole = data.fact.shape is not None and data.fact.shape == result.fact.shape
    return (data, constant) if is_plain and is_whole else None


def _mergeable(graph: Rewriter, ref: Ref, function: str) -> tuple[Ref, Ref] | None:
    found = with_constant(graph, graph.maker(ref), function) if graph.has_one_user(ref) else None
    return found if found and _is_moderate(graph, found[1]) else None


def _site(graph: Rewriter, ref: Ref) -> Visit | None:
    return step.site if (step := graph.maker(ref)) else None


def _is_moderate(graph: Rewriter, constant: Ref) -> bool:
    """Whether a constant is small enough to merge.

    A huge one is a mask, or is meant to lose digits.
    """
    number = graph.number(constant)
    return number is None or abs(number) <= MOST_MERGED


def _is_all(graph: Rewriter, constant: Ref, number: int) -> bool:
    if constant.fact.size == 1:
        return graph.is_near(graph.number(constant), number)
    while (step := graph.step_of(constant)) and step.is_move:
        constant = step.operands[0]
    is_coded = constant.value and constant.value.quantization
    if constant.fact.contents and constant.fact.is_concrete and not is_coded:
        return all(element == number for element in constant.fact.contents)
    array = graph.array(constant)
    return array is not None and bool((array == number).all())


def _merged_sum(graph: Rewriter, step: Step) -> Ref | None:
    """x + 0 = x, and (x + a) + b = x + (a + b)"""
    if not (found := with_constant(graph, step, "add")):
        return None
    data, shift = found
    if _is_all(graph, shift, 0):
        return data
    if (inner := _mergeable(graph, data, "add")) and _is_moderate(graph, shift):
        total = graph.emit(ADD, inner[1], shift)
        return graph.emit(ADD, inner[0], total, fact=data.fact, site=_site(graph, data))
    return None


def _merged_product(graph: Rewriter, step: Step) -> Ref | None:
    """x*1 = x, (x*a)*b = x*(a*b), (x + a)*b = x*b + a*b, and layer(x, w)*a = layer(x, w*a)"""
    if not (found := with_constant(graph, step, "mul")) or not _is_moderate(graph, found[1]):
        return None
    return found[0] if _is_all(graph, found[1], 1) else _absorbed_factor(graph, *found)


def _absorbed_factor(graph: Rewriter, data: Ref, factor: Ref) -> Ref | None:
    """The product, if the step that makes the data can absorb the factor."""
    site = _site(graph, data)

    def times(inner: Ref, by: Ref) -> Ref:
        return _absorbed_factor(graph, inner, by) or graph.emit(
            MUL, inner, by, fact=data.fact, site=site
        )

    if found := _mergeable(graph, data, "mul"):
        return times(found[0], graph.emit(MUL, found[1], factor))
    if found := _mergeable(graph, data, "add"):
        shift = graph.emit(MUL, found[1], factor)
        return graph.emit(ADD, times(found[0], factor), shift, fact=data.fact, site=site)
    layer = graph.maker(data) if graph.has_one_user(data) else None
    if layer and (spread := _over_weights(graph, layer, factor)):
        source, weights, *others = layer.operands
        scaled = graph.emit(MUL, weights, spread, fact=weights.fact)
        return graph.emit(layer.meaning, source, scaled, *others, fact=data.fact, site=site)
    return None


def _over_weights(graph: Rewriter, layer: Step, factor: Ref) -> Ref | None:
    """A factor on a layer's output channels, shaped to broadcast against its weights."""
    meaning, rank = layer.meaning, len(layer.results[0].fact.shape or ())
    if not isinstance(meaning, Conv | ConvTranspose | MatMul):
        return None
    weights = layer.operands[1]
    if weights in graph.data or not weights.fact.size or weights.fact.dtype not in FLOATS:
        return None
    if factor.fact.size == 1:
        return viewed(graph, factor, reshaping(()))
    sizes = weights.fact.sizes
    if isinstance(meaning, MatMul):
        axis, letters = rank - 1, "OI" if meaning.transpose_right else "IO"
    else:
        axis, letters = meaning.result_layout.index("C"), meaning.kernel
    shape = [size if letter in "GO" else 1 for size, letter in zip(sizes, letters)]
    given = (1,) * rank + factor.fact.sizes
    is_per_channel = given[axis - rank] == factor.fact.size == Fact(None, tuple(shape)).size
    if len(sizes) != len(letters) or not is_per_channel or letters.find("G") > letters.find("O"):
        return None
    return viewed(graph, factor, reshaping(shape))


def _as_bias(graph: Rewriter, step: Step) -> Ref | None:
    """Counts a per-channel sum as part of the layer that it follows."""
    found = with_constant(graph, step, "add")
    layer = graph.maker(found[0]) if found and graph.has_one_user(found[0]) else None
    if not found or not layer or layer.site is step.site:
        return None
    if not _over_weights(graph, layer, found[1]):
        return None
    return graph.emit(ADD, *found, fact=found[0].fact, site=layer.site)


biases = Pass("biases", [(Pointwise, _merged_sum), (Pointwise, _as_bias)])
scales = Pass("scales", [(Pointwise, _merged_product), *biases.rows])
