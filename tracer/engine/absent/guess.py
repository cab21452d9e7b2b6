"""A proposal for the absent constants that one op needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from tracer.dims import CauseKind, Dim, Expr, exact_div, symbols
from tracer.dims.expr import linear_in
from tracer.engine.record import Trace
from tracer.facts.fact import Element, Fact
from tracer.ir.graph import Value
from tracer.steps.record import Ref


class Guess(Struct, frozen=True):
    """Values for the absent constants of one op. `convention` names the habit behind them."""

    values: dict[Value, Sequence[float]]  # each constant's elements
    convention: str
    is_exhaustive: bool = False  # the op's guesses are all the values that it could have
    is_usual: bool = True  # if not, it is taken only where no other guess fits


def lacks_bytes(fact: Fact) -> bool:
    """Whether a rank or a size is unknown for want of a constant."""
    if fact.shape is None:
        return fact.cause is not None and fact.cause.kind is CauseKind.ABSENT
    return any(one.cause.kind is CauseKind.ABSENT for dim in fact.shape for one in symbols(dim))


def solving(
    trace: Trace, elements: Iterable[tuple[Element, Dim]], refs: Mapping[Value, Ref]
) -> dict[Value, Sequence[float]] | None:
    """Solves for the absent constants, so that each element has its wanted value.

    None unless that fixes them wholly. In `refs`, an absent constant's contents are symbols.
    """
    solved: dict[str, int] = {}
    sources: list[Value] = []
    for element, wanted in elements:
        if not isinstance(element, int | Expr):
            return None
        free = {one for one in symbols(element) if one.cause.kind is CauseKind.ABSENT}
        if not free:
            continue
        one = free.pop()
        parts = linear_in(element, one) if isinstance(element, Expr) and not free else None
        number = None if parts is None else exact_div(wanted - parts[1], parts[0])
        if not isinstance(number, int) or solved.setdefault(one, number) != number:
            return None
        sources += [one.cause.site] if isinstance(one.cause.site, Value) else []
    values: dict[Value, Sequence[float]] = {}
    for source in sources:
        contents = refs[source].fact.contents if source in refs else None
        own = [one for one in contents or () if isinstance(one, Expr)]
        numbers = [solved.get(one.atom or "", trace.knowledge.resolve(one)) for one in own]
        values[source] = [number for number in numbers if isinstance(number, int)]
        if not own or len(values[source]) < len(own):
            return None
    return values or None
