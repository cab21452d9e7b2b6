"""Rewrites that give each kind of layer one layout, with views around it.

Convolutions and pools work on channels-last data, and a kernel is (groups, outputs, *taps, inputs).
A product with weights is (rows, inputs) by (outputs, inputs). A product of two data tensors has one
batch axis, and no transposed operand.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tracer.dims import Dim, product
from tracer.facts.fact import Fact, Shape
from tracer.meanings.layout import Slide, channels_last, channels_last_order, spatial_axes
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Reduce
from tracer.meanings.views import Digits, digits, of_pieces, transposing
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.passes.rewriting import Rewriter, Row
from tracer.steps.passes.views import source_of, viewed
from tracer.steps.record import Ref, Step


def plain_convolution(graph: Rewriter, step: Step) -> Ref | None:
    meaning, (data, kernel, *_), (result,) = step.meaning, step.operands, step.results
    assert isinstance(meaning, Conv | ConvTranspose)
    source, weights, shape = graph.shape(data), graph.shape(kernel), graph.shape(result)
    if not (source and weights and shape) or kernel.fact.size is None:
        return None
    channels, is_forward = source[meaning.data.index("C")], isinstance(meaning, Conv)
    is_rare = {*meaning.window.input_dilations} - {1} or getattr(meaning, "batch_groups", 1) != 1
    if is_rare or not isinstance(channels, int):
        return None
    ways = meaning.slides(shape, source, weights)
    kept = [at for at, way in enumerate(ways) if not _is_idle(way)] or [0]
    window = _window([ways[at] for at in kept], meaning.window.padding, is_forward)
    if window is None:
        return None
    layout = channels_last(len(kept))
    plain = type(meaning)(window, layout, f"GO{layout[1:-1]}I")
    if plain == meaning and len(step.operands) == 2:
        return None
    if (grouping := _grouped(meaning, kernel.fact.sizes, channels, kept)) is None:
        return None
    inward = graph.once(_channels_last_view, source, meaning.data, tuple(kept))
    outward = graph.once(_channels_last_view, shape, meaning.result_layout, tuple(kept))
    operands = viewed(graph, data, inward), viewed(graph, kernel, grouping)
    made = graph.emit(plain, *operands, fact=Fact(result.fact.dtype, outward.shape))
    return viewed(graph, made, outward.inverse(shape))


def _is_idle(way: Slide) -> bool:
    """Whether it is an axis that only makes a one-dimensional layer look two-dimensional."""
    return (way.taps, way.size, way.places, way.pads[0]) == (1, 1, 1, 0)


def _channels_last_view(shape: Shape, layout: str, kept: Sequence[int]) -> Digits:
    """The view with the channels last, and only some of the spatial axes."""
    view = transposing(shape, channels_last_order(layout))
    batch, *space, channels = view.shape
    return view._replace(shape=(batch, *[space[at] for at in kept], channels))


def _window(ways: Sequence[Slide], padding: Any, is_forward: bool) -> Window | None:
    """The window with every setting explicit, and no more padding at the end than is read."""
    pads: Any = []
    for way in ways:
        before, after = way.pads
        if not is_forward:
            after = (way.size - 1) * way.stride + way.reach - before - way.places
        elif isinstance(way.tail, int):
            after = max(way.tail, 0)
        pads.append((before, after))
    if all(isinstance(amount, int) for pair in pads for amount in pair):
        padding = tuple(pads)
    elif not (is_forward and isinstance(padding, str)):
        return None
    strides, dilations = zip(*[(way.stride, way.dilation) for way in ways])
    return Window(strides, dilations, padding)


def _grouped(
    meaning: Conv | ConvTranspose, sizes: tuple[int, ...], channels: int, kept: Sequence[int]
) -> Digits | None:
    """The view of a kernel as (groups, outputs, *taps, inputs)."""
    layout = meaning.kernel + "".join([one for one in "OI" if one not in meaning.kernel])
    split = [*sizes, 1, 1][: len(layout)]
    if "G" not in layout:
        is_forward = isinstance(meaning, Conv)
        at = layout.index("O" if is_forward else "I")
        groups = channels // split[layout.index("I")] if is_forward else meaning.groups
        if not isinstance(groups, int) or groups < 1 or split[at] % groups:
            return None
        layout = f"{layout[:at]}G{layout[at:]}"
        split[at : at + 1] = groups, split[at] // groups
    head, space = [*map(layout.index, "GO")], spatial_axes(layout)
    shape = [split[axis] for axis in (*head, *[space[at] for at in kept], layout.index("I"))]
    return digits(split, [*head, *space, layout.index("I")], shape)


def _pool(graph: Rewriter, step: Step) -> Ref | None:
    meaning, (data,), (result,) = step.meaning, step.operands, step.results
    assert isinstance(meaning, Pool)
    source, shape = graph.shape(data), graph.shape(result)
    if not (source and shape and meaning.has_values and {*"NC"} <= {*meaning.data}):
        return None
    if not all(isinstance(size, int) for size in meaning.size):
        return None
    ways = meaning.slides(shape, source)
    is_whole = all(way.taps == way.size and way.places == 1 and way.pads == (0, 0) for way in ways)
    if is_whole and meaning.function in ("mean", "max", "sum"):
        whole = Reduce(meaning.function, spatial_axes(meaning.data), keep=True)
        return graph.emit(whole, data, fact=result.fact)
    # Where a mean counts the padding, the amount of it affects the values.
    is_counted = meaning.counts_pads and meaning.function == "mean"
    window = _window(ways, meaning.window.padding, True)
    if window is None or (
        meaning.window.rounding != "floor" and (is_counted or not result.fact.size)
    ):
        return None
    is_counted &= window.padding != ((0, 0),) * len(ways)
    layout, kept = channels_last(len(ways)), range(len(ways))
    plain = replace(
        meaning, size=tuple(meaning.size), window=window, data=layout, counts_pads=is_counted
    )
    if plain == meaning:
        return None
    inner, outward = (
        viewed(graph, data, _channels_last_view(source, meaning.data, kept)),
        _channels_last_view(shape, meaning.data, kept),
    )
    made = graph.emit(plain, inner, fact=Fact(result.fact.dtype, outward.shape))
    return viewed(graph, made, outward.inverse(shape))


def _product(graph: Rewriter, step: Step) -> Ref | None:
    meaning, (result,) = step.meaning, step.results
    assert isinstance(meaning, MatMul | Einsum)
    shapes = [shape for ref in (*step.operands, result) if (shape := graph.shape(ref))]
    if len(shapes) != 3 or len(step.operands) != 2:
        return None
    terms, sizes = [*meaning.letters(*map(len, shapes))], dict[str, Dim]()
    for term, shape in zip(terms, shapes):
        for letter, size in zip(term, shape):
            if term.count(letter) > 1 or (size != 1 and sizes.setdefault(letter, size) != size):
                return None
    # An axis of size 1 is as good as none.
    tensors = [{c: at for at, c in enumerate(t) if s[at] != 1} for t, s in zip(terms, shapes)]
    operands = [*step.operands]
    if operands[0] not in graph.data:
        operands.reverse()
        tensors[:2], shapes[:2] = tensors[1::-1], shapes[1::-1]
    left, right, made = tensors
    if not all(sum(letter in one for one in tensors) > 1 for letter in sizes):
        return None
    batch = [c for c in left if c in right and c in made]
    rows = _as_stored(graph, operands[0], left, [c for c in left if c not in right])
    summed, columns = [c for c in left if c not in made], [c for c in made if c not in left]
    is_layer = operands[1] not in graph.data and not batch
    lead = [] if is_layer else [batch]
    groups = [
        [*lead, rows, summed],
        [*lead, columns, summed] if is_layer else [*lead, summed, columns],
        [*lead, rows, columns],
    ]
    views = [_gathered(graph, *one) for one in zip(shapes, tensors, groups)]
    plain = MatMul(transpose_right=is_layer)
    is_done = all(view.keeps_order and view.shape == own for view, own in zip(views, shapes))
    if is_done and meaning == plain and operands[0] is step.operands[0]:
        return None
    operands = [viewed(graph, ref, view) for ref, view in zip(operands, views)]
    inner = graph.emit(plain, *operands, fact=Fact(result.fact.dtype, views[2].shape))
    return viewed(graph, inner, views[2].inverse(shapes[2]))


def _flattened(graph: Rewriter, step: Step) -> Ref | None:
    """dense(reordered(x), w) = dense(x, w with its columns put back), for a flattened x"""
    data, weights = step.operands
    shape, (source, view) = graph.shape(data), source_of(graph, data)
    if step.meaning != MatMul(transpose_right=True) or weights in graph.data or view.keeps_order:
        return None
    if not shape or len(shape) != 2 or len(weights.fact.shape or ()) != 2 or not weights.fact.size:
        return None
    pieces = view.pieces((product(shape),)) or []
    rows, columns = ([one for one in pieces if one.result_axis == axis] for axis in (0, 1))
    stored = sorted(columns, key=lambda one: one.place)
    if stored == columns:
        return None
    outputs = weights.fact.sizes[0]
    order = [0, *[1 + columns.index(one) for one in stored]]
    back = digits([outputs, *[one.size for one in columns]], order, weights.fact.sizes)
    data = viewed(graph, source, of_pieces([*rows, *stored], shape))
    return graph.emit(step.meaning, data, viewed(graph, weights, back), fact=step.results[0].fact)


def _as_stored(graph: Rewriter, ref: Ref, axes: dict[str, int], letters: list[str]) -> list[str]:
    """Sorts letters by the order of their axes in the tensor that this one is a view of."""
    source, view = source_of(graph, ref)
    pieces = graph.once(Digits.pieces, view, source.fact.shape or ()) or ()
    places = {piece.result_axis: piece.place for piece in pieces}
    return sorted(letters, key=lambda letter: places.get(axes[letter], ()))


def _gathered(
    graph: Rewriter, shape: Shape, axes: dict[str, int], groups: Sequence[Sequence[str]]
) -> Digits:
    """The view that has one axis for each group of letters."""
    return graph.once(_merged, shape, *[tuple([axes[c] for c in group]) for group in groups])


def _merged(shape: Shape, *groups: Sequence[int]) -> Digits:
    merged = [product([shape[axis] for axis in group]) for group in groups]
    return digits(shape, [axis for group in groups for axis in group], merged)


LAYER_ROWS: list[Row] = [
    (Conv, plain_convolution),
    (ConvTranspose, plain_convolution),
    (Pool, _pool),
    (MatMul, _product),
    (MatMul, _flattened),
    (Einsum, _product),
]
