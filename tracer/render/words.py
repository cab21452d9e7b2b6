"""Numbers, shapes and lists as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from tracer.dims import Dim, Expr, spell, symbols, unknown_cause
from tracer.facts.fact import Element, Fact, Items, Ratio
from tracer.ir.dtypes import FLOATS
from tracer.ir.types import DeclaredDim, DeclaredFormula
from tracer.render.style import safe

_MOST_CONTENTS = 12


@lru_cache(maxsize=4096)
def _spelled(dim: Expr) -> str | None:
    # Unknown symbols are named "?...", so equal expressions have equal texts in every trace.
    return None if unknown_cause(dim) else spell(dim)


def dim_json(dim: Dim) -> int | str | None:
    """A dim as JSON has it: a number, a Python expression, or None if it is unknown."""
    return _spelled(dim) if isinstance(dim, Expr) else dim if isinstance(dim, int) else None


def dim_text(dim: Dim) -> str:
    return _spelled(dim) or "?" if isinstance(dim, Expr) else safe(str(dim))


def count_text(dim: Dim) -> str:
    return f"{dim:,}" if isinstance(dim, int) else dim_text(dim)


def tuple_text(parts: Sequence[str]) -> str:
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"


def shape_text(shape: Sequence[Dim] | None) -> str:
    return "(rank ?)" if shape is None else tuple_text([dim_text(dim) for dim in shape])


def list_text(sizes: Iterable[Dim]) -> str:
    return f"[{', '.join(map(dim_text, sizes))}]"


def claim_text(claim: Sequence[DeclaredDim]) -> str:
    """A shape as the file declares it."""
    texts = [size.text if isinstance(size, DeclaredFormula) else size for size in claim]
    return tuple_text([safe(str(one)) if isinstance(one, int | str) else "?" for one in texts])


def fact_text(fact: Fact) -> str:
    """The shape; for a container, what it holds."""
    held = fact.held
    if isinstance(held, Items):
        items = f" of {fact_text(held.element)}" if held.element else ""
        return f"list[{dim_text(held.length)}]{items}"
    if held is not None:
        return f"{fact.dtype} of {', '.join(map(fact_text, held)) or 'nothing'}"
    if fact.shape is None and fact.cause is None:
        return fact.dtype or "?"
    return shape_text(fact.shape)


def shown_contents(fact: Fact) -> list[str] | None:
    """The elements of a small tensor as texts, or None if they say nothing about sizes."""
    contents = fact.contents
    if not contents or len(contents) > _MOST_CONTENTS or len(fact.shape or ()) > 2:
        return None
    texts = [_element_text(one, fact.dtype) for one in contents]
    is_weight = fact.dtype in FLOATS and fact.shape and Ratio not in map(type, contents)
    return None if set(texts) == {"?"} or is_weight else texts


def contents_text(fact: Fact) -> str | None:
    texts = shown_contents(fact)
    if texts is None or not fact.shape:
        return texts[0] if texts else None
    width = fact.shape[-1]
    assert isinstance(width, int)
    rows = [f"[{', '.join(texts[start : start + width])}]" for start in range(0, len(texts), width)]
    return rows[0] if len(fact.shape) == 1 else f"[{', '.join(rows)}]"


def _element_text(element: Element, dtype: str | None) -> str:
    if element is None:
        return "?"
    if isinstance(element, float):
        return f"{element:g}"
    if isinstance(element, Ratio):
        top, bottom = (dim_text(part) for part in (element.top, element.bottom))
        top, bottom = (t if t.isalnum() or bottom == "1" else f"({t})" for t in (top, bottom))
        return "?" if "?" in top + bottom else top if bottom == "1" else f"{top}/{bottom}"
    if dtype == "bool":
        return "?" if isinstance(element, Expr) else str(bool(element))
    # The values of an index tensor that depend on data have symbols, which tell the reader nothing.
    return "?" if any(one.low < 0 for one in symbols(element)) else dim_text(element)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def first_few(parts: Sequence[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    rest = [f"{len(parts) - most:,} more"] if len(parts) > most else []
    return joined([*parts[:most], *rest])


def si_text(count: float, unit: str = "") -> str:
    """A number with an SI prefix, such as "61.5 M" or "1.2 GB"."""
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3 if unit else 1e4)):
        if count >= scale:
            return f"{count / (1e3 if prefix == 'k' else scale):.1f} {prefix}{unit}"
    return f"{count:,.0f} {unit}".rstrip()
