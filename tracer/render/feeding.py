"""How to feed a model, as text and as JSON: the scales and labels of its ends, and its caches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracer.analyses.caches import Cache
from tracer.analyses.feeding import Feed
from tracer.ir.constant import Absent, Quantization
from tracer.ir.dtypes import INTEGERS, WIDE_INTEGERS, integer_range
from tracer.render.attributes import quantization_json, value_json
from tracer.render.cost import amount_text
from tracer.render.name_folding import one_name
from tracer.render.style import elided, safe
from tracer.render.words import dim_json, plural, si_text

_MOST_LISTED, _WIDEST = 4, 30  # of a list's items


def feed_texts(feed: Feed, dtype: str | None) -> tuple[str, ...]:
    """A line for the scale, one for the short settings, and one for each list such as labels."""
    lines = [_scale_text(feed.quantization, dtype)] if feed.quantization else []
    settings = []
    for key, value in feed.usage.items():
        if isinstance(value, Absent):
            lines.append(f"{safe(key)} in {_item_text(value.where)}, which is missing")
        elif isinstance(value, tuple) and value and isinstance(value[0], str):
            lines.append(f"{safe(key)} ({len(value):,}): {_items_text(value)}")
        elif isinstance(value, tuple) and len(value) != 1:
            settings.append(f"{safe(key)} ({_items_text(value)})")
        else:
            only = value[0] if isinstance(value, tuple) else value
            settings.append(f"{safe(key)} {_item_text(only)}")
    return tuple([", ".join(settings)] * bool(settings) + lines)


def _scale_text(held: Quantization, dtype: str | None) -> str:
    if len(held.scale) != 1:
        return f"{plural(len(held.scale), 'scale')}, along axis {held.axis}"
    scale, zero = held.scale[0], held.zero_point[0] if held.zero_point else 0
    text = f"scale {scale:.6g}, zero point {zero}"
    if dtype not in INTEGERS or dtype in WIDE_INTEGERS:
        return text
    low, high = (scale * (code - zero) for code in integer_range(dtype))
    return f"{text}: stands for {low:.4g} to {high:.4g}"


def _items_text(items: tuple[object, ...]) -> str:
    return ", ".join(
        [*map(_item_text, items[:_MOST_LISTED]), *["..."] * bool(items[_MOST_LISTED:])]
    )


def _item_text(item: object) -> str:
    if isinstance(item, bool):
        return "yes" if item else "no"
    return f"{item:.6g}" if isinstance(item, float) else elided(safe(str(item)), _WIDEST)


def feed_json(feed: Feed) -> Iterator[tuple[str, Any]]:
    if feed.quantization:
        yield "quantization", quantization_json(feed.quantization, True)
    if feed.usage:
        known = {key: None if isinstance(one, Absent) else one for key, one in feed.usage.items()}
        yield "usage", value_json(known)


def cache_texts(cache: Cache, unit: str) -> Iterator[str]:
    """The lines for a cache. `unit` is the word for one position in it, such as "token"."""
    names = [one.name for one in cache.tensors]
    sizes = [] if cache.byte_count is None else [si_text(cache.byte_count, "B")]
    if cache.token_bytes is not None:
        sizes.insert(0, f"{amount_text(cache.token_bytes, 'B')} per {unit}")
    count = plural(len(names), "tensor" if cache.is_explicit else "variable")
    amounts = ", ".join(sizes) + " in all" * (len(sizes) == 2)
    yield f"{amounts}, in {count}" if amounts else count
    if cache.is_explicit:
        outputs = [one.output or "" for one in cache.tensors]
        pairing = "" if _order(names) == _order(outputs) else "; --json says which into which"
        yield f"feed {one_name(outputs)} back into {one_name(names)}{pairing}"
    else:
        yield f"the model keeps {one_name(names)} between runs"


def _order(names: list[str]) -> list[int]:
    """The order in which a reader expects some names: by their numbers, and else as listed."""
    numbers = [[(len(one), one) for one in re.findall(r"\d+", name)] for name in names]
    return sorted(range(len(names)), key=numbers.__getitem__)


def cache_json(cache: Cache) -> dict[str, Any]:
    return {
        "kept_by": "caller" if cache.is_explicit else "model",
        "update": "appended" if cache.is_appended else "replaced",
        "tensors": [{"name": one.name, "output": one.output} for one in cache.tensors],
        "bytes_per_token": None if cache.token_bytes is None else dim_json(cache.token_bytes),
        "bytes": cache.byte_count,
    }
