"""Splits a packed layer into the layers that it stands for, such as queries, keys and values."""

from __future__ import annotations

from collections import Counter

from tracer.facts.fact import Fact
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.slicing import Slice
from tracer.meanings.views import Piece, of_pieces, reshaping
from tracer.steps.graph import StepGraph
from tracer.steps.passes.affines import ADD, with_constant
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.passes.views import VIEW_ROWS, integers, source_of, viewed
from tracer.steps.record import Ref, Step


class PartOfLayer(Slice):
    """Cuts the weights of a layer that this pass took apart."""


def _unpacked(graph: Rewriter, step: Step) -> Ref | None:
    """(x @ w.T + b)[:, part] = x @ w[part].T + b[part], also where the outputs are several axes"""
    meaning, shape = step.meaning, graph.shape(step.results[0])
    assert isinstance(meaning, Slice)
    source, view = source_of(graph, step.operands[0])
    biased = with_constant(graph, graph.maker(source), "add")
    layer = graph.maker(biased[0] if biased else source)
    if not (shape and layer and layer.meaning == MatMul(transpose_right=True)):
        return None
    (data, weights), own = layer.operands, graph.shape(source) or ()
    is_plain = weights not in graph.data and len(own) == len(graph.shape(weights) or ()) == 2
    if not is_plain or len(meaning.axes) != 1 or (biased and biased[1].fact.shape != own[1:]):
        return None
    pieces = view.pieces(own) or []
    along = [piece for piece in pieces if piece.result_axis == meaning.axes[0]]
    length = shape[meaning.axes[0]]
    if len(along) != 1 or along[0].source_axis != 1 or not step.operands[1].fact.is_concrete:
        return None
    if not isinstance(length, int):
        return None
    outputs = sorted([piece for piece in pieces if piece.source_axis], key=lambda one: one.place)
    cut = PartOfLayer((outputs.index(along[0]),), meaning.steps)
    count = own[1] // along[0].size * length

    def part(constant: Ref) -> Ref:
        rest = constant.fact.sizes[1:]
        split = viewed(graph, constant, reshaping([*[piece.size for piece in outputs], *rest]))
        bounds = [integers(graph.formulas(ref) or ()) for ref in step.operands[1:]]
        return viewed(graph, graph.emit(cut, split, *bounds), reshaping([count, *rest]))

    fact = Fact(source.fact.dtype, (own[0], count))
    made = graph.emit(layer.meaning, data, part(weights), fact=fact, site=layer.site)
    made = graph.emit(ADD, made, part(biased[1]), fact=fact, site=layer.site) if biased else made
    kept = [Piece(length, *piece[1:]) if piece is along[0] else piece for piece in pieces]
    return viewed(graph, made, of_pieces(kept, shape))


def is_part(graph: StepGraph, weights: Ref) -> bool:
    """Whether some weights are only a part of a layer in the file, which this pass has split."""
    while (step := graph.step_of(weights)) and step.operands:
        if type(step.meaning) is PartOfLayer:
            return True
        weights = step.operands[0]
    return False


def layer_sizes(graph: StepGraph) -> Counter[int | None]:
    """Counts the dense layers of each size.

    If two models agree in this, neither needs splitting.
    """
    products = [step for step in graph.steps if isinstance(step.meaning, MatMul | Einsum)]
    return Counter([x.fact.size for step in products for x in step.operands if x not in graph.data])


packing = Pass("packing", [(Slice, _unpacked), *VIEW_ROWS[-1:]])
