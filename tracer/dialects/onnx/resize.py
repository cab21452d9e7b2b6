"""Resize, and the Upsample that it replaced."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.deferred import deferred
from tracer.dialects.onnx.table import dialect, warn_if_spec_differs
from tracer.meanings.resize import Resize, float_rounding
from tracer.meanings.rounding import rounded
from tracer.steps.record import Ref

_CUBIC_OPTIONS = {"cubic_coeff_a": -0.75, "exclude_outside": 0}
_TIE_MARGIN = 1e-6


def runtime_resize(axes: Sequence[int] | None, mode: str, coordinates: str, nearest: str) -> Resize:
    """A Resize that computes source positions as onnxruntime does."""
    meaning = Resize(axes, mode, coordinates, copies_equal_sizes=True)
    meaning.arithmetic = "float32_quotient"
    if mode == "nearest":
        meaning.nearest, meaning.tie_margin = nearest, _TIE_MARGIN * nearest.startswith("round")
    return meaning


@dialect.op("Upsample", "Resize")
def upsample(op: Lowering) -> Ref:
    scales = op.optional(1)
    if scales is None:
        listed = op.attr("scales", None) or [1, 1, op.attr("height_scale"), op.attr("width_scale")]
        scales = op.literal(listed, "float32")
    mode = op.attr("mode", "nearest").lower().removeprefix("bi")
    factors = op.fact(scales).contents or [None]
    only_grows = op.name == "Upsample" or all(isinstance(n, float) and n >= 1 for n in factors)
    meaning = runtime_resize(None, mode, "asymmetric", "floor" if only_grows else "simple")
    return _by_scales(op, meaning, scales)


@dialect.op("Resize", since=11)
def resize(op: Lowering) -> Ref:
    data, mode = op.input(0), op.attr("mode", "nearest")
    # In opset 11 these operands are required, and an unused one is empty.
    scales, sizes = (
        ref if ref and ref.fact.size != 0 else None for ref in map(op.optional, (2, 3))
    )
    coordinates = op.attr("coordinate_transformation_mode", "half_pixel")
    nearest = op.attr("nearest_mode", "round_prefer_floor")
    meaning = runtime_resize(op.attr("axes", None) or None, mode, coordinates, nearest)
    meaning.options = _options(op, mode, coordinates)
    meaning.copies_equal_axes = "antialias" in dict(meaning.options)
    policy = op.attr("keep_aspect_ratio_policy", "stretch")
    if scales and sizes and scales.fact.size and sizes.fact.size:
        op.invalid("it has both scales and sizes")
    if scales and (scales.fact.size or not sizes):
        result = _by_scales(op, meaning, scales)
    elif sizes is None:
        op.invalid("it has neither scales nor sizes")
    elif policy == "stretch":
        result = op.emit(meaning, data, sizes)
    else:
        result = op.emit(meaning, data, _keeping_aspect(op, meaning, sizes, policy))
    is_open = any(name.startswith("unknown") for name, _ in meaning.options)
    return deferred(op, result.fact) if is_open else result


def _options(op: Lowering, mode: str, coordinates: str) -> tuple[tuple[str, object], ...]:
    """The attributes that affect this mode's values and are not at their defaults."""
    op.ignore(*_CUBIC_OPTIONS)
    defaults = {"antialias": 0} | (_CUBIC_OPTIONS if mode == "cubic" else {})
    if op.attr("antialias", 0):
        defaults["exclude_outside"] = 0
    options = [(name, op.attr(name)) for name, one in defaults.items() if op.attr(name, one) != one]
    outside = op.attr("extrapolation_value", 0.0)
    if coordinates == "tf_crop_and_resize" and (roi := op.optional(1)):
        name = "roi" if op.is_known(roi) else "unknown_roi"
        options += [(name, op.fact(roi).contents), ("extrapolation_value", outside)]
    return tuple(options)


def _by_scales(op: Lowering, meaning: Resize, scales: Ref) -> Ref:
    data, factors = op.input(0), op.fact(scales).contents or ()
    if any(isinstance(factor, float) and not 0 < factor < math.inf for factor in factors):
        op.invalid(f"its scales {list(factors)} are not all positive")
    meaning.by_scale = meaning.may_be_empty = True
    result = op.emit(meaning, data, scales)
    if data.fact.shape is None:
        return result
    before, specified = op.shape(data), {}
    roi = dict(meaning.options).get("roi") or ()
    for index, (axis, factor) in enumerate(zip(meaning.axes or range(len(before)), factors)):
        if isinstance(size := before[axis], int) and isinstance(factor, float):
            ends = [end for end in roi[index :: len(factors)] if isinstance(end, float)]
            extent = ends[1] - ends[0] if len(ends) == 2 and math.isfinite(sum(ends)) else 1
            specified[axis] = math.floor(size * extent * factor)
    why = "does not scale by the roi" if roi else "multiplies in float32"
    warn_if_spec_differs(op, result, specified, f"the runtime {why}")
    return result


def _keeping_aspect(op: Lowering, meaning: Resize, box: Ref, policy: str) -> Ref:
    """The input's sizes after one scale for all axes, so that they fit in the box or cover it.

    The same scale decides the source positions, so it is stored in `meaning`.
    """
    shape = op.shape(op.input(0))
    old = [shape[axis] for axis in op.scope.axes(meaning.axes or range(len(shape)), len(shape))]
    pairs = [
        (wanted, size)
        for wanted, size in zip(op.sizes(box, len(old)), old)
        if isinstance(wanted, int) and isinstance(size, int) and size
    ]
    if len(pairs) < len(old):
        cause = float_rounding(op.scope)
        meaning.options += (("unknown_scales", None),)
        return op.literal(op.scope.unknown_shape(len(old), cause))
    pick = min if policy == "not_larger" else max
    scale = pick([rounded(wanted / size, "float32") or 0.0 for wanted, size in pairs], default=1.0)
    meaning.options += (("scales", (scale,) * len(old)),)
    return op.literal([int((rounded(scale * size, "float32") or 0) + 0.5) for _, size in pairs])
