"""Gives a resize one form, where the differences between runtimes cannot affect its values."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.meanings.kernels.resampling import keeps_equal_size
from tracer.meanings.resize import Resize
from tracer.steps.passes.rewriting import Rewriter
from tracer.steps.passes.views import integers
from tracer.steps.record import Ref, Step

_FACTORS = (2, 4, 8, 16, 32)  # with these, every place is exact in float32
_PERIODIC = ("half_pixel", "asymmetric", "tf_half_pixel_for_nn")


def plain_resize(graph: Rewriter, step: Step) -> Ref | None:
    """Rewrites a resize so that it names only the axes that change, and their new sizes."""
    meaning, (data, given), (result,) = step.meaning, step.operands, step.results
    assert isinstance(meaning, Resize)
    source, shape, options = graph.shape(data), graph.shape(result), dict(meaning.options)
    if not (source and shape and meaning.has_values and result.fact.dtype in FLOATS):
        return None
    if "roi" in options or not keeps_equal_size(meaning.mode, meaning.coordinates):
        return None
    named = [axis % len(source) for axis in meaning.axes or range(len(source))]
    factors = [
        next((k for k in (1, *_FACTORS) if source[axis] * k == shape[axis]), None) for axis in named
    ]
    stated = options.pop("scales", None)
    scales = given.fact.contents or () if meaning.by_scale else stated
    axes = tuple(sorted([axis for axis in named if source[axis] != shape[axis]]))
    if not axes or (scales is not None and [*scales] != factors):
        return None
    plain = replace(meaning, axes=axes, by_scale=False, options=tuple(options.items()), data=None)
    plain.dtype, plain.may_be_empty, plain.maps_by_sizes = None, False, False
    plain.copies_equal_sizes = plain.copies_equal_axes = False
    if None not in factors and plain.coordinates == "pytorch_half_pixel":
        plain.coordinates = "half_pixel"  # they part only on a result of one element
    if plain.mode != "nearest":
        plain.nearest, plain.arithmetic, plain.tie_margin = "floor", "exact", 0
    elif all(factor and _repeats(plain, factor) for factor in factors):
        plain = Resize(axes, "nearest", "asymmetric")
    if plain == meaning:
        return None
    return graph.emit(plain, data, integers([shape[axis] for axis in axes]), fact=result.fact)


def _repeats(meaning: Resize, factor: int) -> bool:
    """Whether a resize repeats each element `factor` times.

    If it does at one size, it does at all.
    """
    if meaning.coordinates not in _PERIODIC:
        return False
    data = np.arange(3, dtype=np.float32)
    made = replace(meaning, axes=(0,)).compute(Fact(None, (3 * factor,)), data, data[:0])
    return np.array_equal(made, data.repeat(factor))
