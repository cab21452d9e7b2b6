"""An op's attributes and a tensor's quantisation, as short texts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracer.ir.constant import Constant, Quantization
from tracer.ir.graph import Graph
from tracer.ir.types import Declared
from tracer.render.style import elided, safe
from tracer.render.words import claim_text, plural, shape_text

_MOST_ITEMS, _DEEPEST, _LONGEST = 16, 3, 240


def attribute_text(value: Any, depth: int = 0) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, Constant):
        return f"{safe(value.dtype)} {shape_text(value.shape)}"
    if isinstance(value, Graph):
        return f"a graph of {plural(len(value.nodes), 'op')}"
    if isinstance(value, Declared):
        shape = "" if value.shape is None else f" {claim_text(value.shape)}"
        return safe(value.dtype or "?") + shape
    if isinstance(value, bytes | memoryview):
        return plural(len(value), "byte")
    if not isinstance(value, list | tuple | Mapping):
        return safe(elided(str(value), _LONGEST))
    if depth == _DEEPEST:
        return "..."
    rest = [f"... {len(value):,} in all"] if len(value) > _MOST_ITEMS else []
    if isinstance(value, Mapping):
        pairs = list(value.items())[:_MOST_ITEMS]
        parts = [f"{safe(str(key))}: {attribute_text(one, depth + 1)}" for key, one in pairs]
        return f"{{{', '.join(parts + rest)}}}"
    parts = [attribute_text(one, depth + 1) for one in value[:_MOST_ITEMS]]
    return f"[{', '.join(parts + rest)}]"


def quantization_text(quantization: Quantization) -> str:
    scales, zeros = quantization.scale, quantization.zero_point
    if not len(scales):
        return "quantised"
    text = f"scale {_range_text(min(scales), max(scales))}"
    text += f", zero point {_range_text(min(zeros), max(zeros))}" if len(zeros) else ""
    return text if len(scales) == 1 else f"{text}, along axis {quantization.axis}"


def _range_text(low: float, high: float) -> str:
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
