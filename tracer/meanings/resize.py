"""Resizing, with every variant that the runtimes have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tracer.dims import Cause, CauseKind, Dim
from tracer.facts.fact import Element, Fact
from tracer.facts.scope import Scope
from tracer.meanings import floats
from tracer.meanings.elementwise import aligned_to_axis
from tracer.meanings.meaning import Array, Meaning, comparing_without


class Resize(Meaning):
    """Resamples `axes` to other sizes.

    Operands: data, and a size for each of `axes`; with `by_scale`, a float32 scale for each.
    """

    axes: Sequence[int] | None  # None: all
    mode: str  # "nearest", "linear", "cubic", or a rarer filter of kernels.resampling
    # As ONNX names them: "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", ...
    coordinates: str = "half_pixel"
    nearest: str = "floor"  # or "ceil", "round_prefer_floor", "round_prefer_ceil"; or "simple",
    # which is "ceil" on an axis that shrinks and "floor" on any other
    by_scale: bool = False
    options: tuple[tuple[str, Any], ...] = ()  # what else affects values, such as antialias
    data: str | None = None  # the layout, where the op has a fixed one
    dtype: str | None = None  # the result's type, if it is not the data's
    may_be_empty: bool = False
    # How a source position is computed, which decides the nearest element at a tie: "exact",
    # "float32_quotient" (x / scale) or "float32_product" (x * (1 / scale)).
    arithmetic: str = "exact"
    tie_margin: float = 0  # a position this close to a half is rounded as a half
    copies_equal_sizes: bool = False  # if no size changes, the data is copied whatever the scales
    maps_by_sizes: bool = False  # positions come from the ratio of the sizes, not from the scales
    # an axis whose size does not change is copied whatever its scale
    copies_equal_axes: bool = False
    # If set, positions are rounded to this many steps per pixel. `==` ignores it, since it only
    # loses precision.
    table_steps: int = 0

    __eq__, __ne__ = comparing_without("table_steps")

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, given = operands
        rank = len(self.data) if self.data else given.size if self.axes is None else None
        if data.shape is None and rank is None:
            return Fact(self.dtype or data.dtype, None, None, scope.lost(data))
        shape = list(scope.shape(data, rank))
        axes = range(len(shape)) if self.axes is None else scope.axes(self.axes, len(shape))
        if self.by_scale:
            scales = given.contents or [None] * len(axes)
            if len(scales) != len(axes):
                scope.fail_invalid(f"it needs {len(axes)} scales and has {len(scales)}")
            sizes = [
                scope.unknown() if scale is None else scaled_size(scope, shape[axis], scale)
                for axis, scale in zip(axes, scales)
            ]
        else:
            sizes = list(scope.sizes(given, len(axes)))
        for axis, size in zip(axes, sizes):
            fewest = 0 if self.may_be_empty or size == shape[axis] else 1
            if scope.at_most(fewest, size, "negative-size", what="resized size"):
                shape[axis] = scope.knowledge.resolve(size)
            else:
                shape[axis] = scope.unknown(scope.cause(CauseKind.ERROR))
        return Fact(self.dtype or data.dtype, tuple(shape))

    @property
    def has_values(self) -> bool:
        from tracer.meanings.kernels.resampling import is_known

        return is_known(self.mode, self.coordinates, self.nearest, dict(self.options))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels import resampling

        (data, given), options = operands, dict(self.options)
        if not result.size or (self.copies_equal_sizes and data.shape == result.sizes):
            return data if result.size else np.zeros(result.sizes)
        axes = range(data.ndim) if self.axes is None else self.axes
        stated = given.ravel().tolist() if self.by_scale else options.get("scales")
        stated, roi = None if self.maps_by_sizes else stated, options.get("roi")
        outside: Any = False
        for index, axis in enumerate(axes):
            old, new = data.shape[axis], result.sizes[axis]
            mapping = resampling.AxisMapping(
                old, new, stated[index] if stated else None, self.arithmetic
            )
            if roi:
                mapping = mapping._replace(region=roi[index :: len(axes)])
            is_equal = old == new and (mapping.scale == 1 or self.copies_equal_axes)
            if is_equal and resampling.keeps_equal_size(self.mode, self.coordinates):
                continue
            places, scale = resampling.source_places(self.coordinates, mapping), mapping.scale
            if self.table_steps:
                places = np.rint(places * self.table_steps) / self.table_steps
            if roi:
                outside = outside | aligned_to_axis((places < 0) | (places > old - 1), axis, data)
            if self.mode == "nearest":
                data = resampling.nearest(data, axis, places, scale, self.nearest, self.tie_margin)
            else:
                data = resampling.interpolated(data, axis, places, scale, self.mode, options)
        return np.where(outside, options.get("extrapolation_value", 0), data) if roi else data

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array:
        return replace(self, table_steps=0).compute(result, *operands)


def scaled_size(scope: Scope, size: Dim, scale: Element, dtype: str = "float32") -> Dim:
    """floor(size * scale), or an unknown size where rounding to `dtype` could change that."""
    result = floats.scaled(scope, size, scale, dtype)
    return scope.unknown(float_rounding(scope)) if result is None else result


def float_rounding(scope: Scope) -> Cause:
    """The cause for a size that is unknown because float rounding could change it."""
    return scope.cause(CauseKind.UNTRACKED, "it depends on how a float rounds")
