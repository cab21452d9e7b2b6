"""The findings that several formats have in common. None has a site yet."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator

from tracer.ir.constant import Constant
from tracer.ir.graph import Graph
from tracer.steps.finding import Finding

EXPORT_AGAIN = "export the model again; if it was edited or optimised since, that step is at fault"
_KINDS: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float,),
    "bool": (bool,),
    "string": (str,),
    "func": (str,),
    "type": (str, type(None)),  # None is a type that is newer than our table
    "shape": (tuple, type(None)),
    "tensor": (Constant,),
    "sparse_tensor": (Constant,),
    "graph": (Graph,),
}


def fault(
    code: str, what: str, advice: str, severity: str = "error", stops: bool = True
) -> Finding:
    """A loader's complaint. With `stops`, the op's rule is skipped: it would misread the node."""
    is_error = severity == "error"
    return Finding(
        code,
        severity,
        None,
        what,
        advice=advice,
        is_refusal=is_error,
        skips_rule=stops and is_error,
    )


def invalid(what: str, advice: str = EXPORT_AGAIN, stops: bool = True) -> Finding:
    return fault("invalid-op", what, advice, stops=stops)


def miscount(count: int, least: int, most: int, things: str) -> str | None:
    """What is wrong with a count of `things` ("input" or "output"), if anything."""
    if least <= count <= most:
        return None
    bound = "" if least == most else "at least " if count < least else "at most "
    limit = least if count < least else most
    return f"it takes {bound}{limit} {things}{'s' * (limit != 1)} and has {count}"


def count_faults(count: int, allowed: tuple[int, int], things: str) -> Iterator[Finding]:
    if what := miscount(count, *allowed, things):
        yield invalid(what)


def kind_faults(name: str, value: object, kind: str) -> Iterator[Finding]:
    """`kind` is as a schema has it, such as "ints"."""
    if (types := _KINDS.get(kind.removesuffix("s"))) is None:
        return
    if isinstance(value, list):
        fits = kind.endswith("s") and all(type(item) in types for item in value)
    else:
        fits = not kind.endswith("s") and type(value) in types
    if not fits:
        wanted = f"a list of {kind}" if kind.endswith("s") else f"one {kind}"
        yield invalid(f"its attribute {name} is {_shown(value)}, and must be {wanted}")


def choice_fault(name: str, value: object, allowed: Iterable[str]) -> Finding:
    what = f"its attribute {name} is {_shown(value)}"
    return invalid(what, f"make it one of {', '.join(allowed)}")


def nearest(name: str, names: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, names, n=1, cutoff=0.75)), None)


def span(first: int, last: int) -> str:
    """Some opsets, of which the last may be open."""
    if last == sys.maxsize:
        return f"opset {first} and later"
    return f"opset {first}" if first == last else f"opsets {first} to {last}"


def _shown(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    is_plain = all(isinstance(item, int | float | str | tuple) for item in items)
    return f"{value!r:.60}" if is_plain else "of another kind"
