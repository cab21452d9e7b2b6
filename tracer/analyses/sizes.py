"""Finds the input sizes at which a model runs.

Requirements are not solved, but evaluated at many sizes. That is enough for one with a single
symbol, because it repeats with the period of its divisors.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf, lcm

from msgspec import Struct, field

from tracer import dims
from tracer.analyses.relations import shortened_requirements
from tracer.dims import CauseKind, Dim, Expr, Symbol, greatest, least
from tracer.dims.expr import FloorDiv
from tracer.engine.record import Trace
from tracer.facts.fact import Limit
from tracer.facts.scope import Relation
from tracer.steps.finding import Finding, PinnedDim, Requirement

_LONGEST_PERIOD = 2048
_SCANNED = 4096  # sizes that are tried one by one, where no period describes them
_MOST_RELATIONS = 500
_FAR = 1 << 24  # a size beyond every threshold that a model has


class AllowedSizes(Struct):
    """The sizes that one input symbol can have: from `low` to `high`, with size % period in
    `residues`.
    """

    name: str
    low: int
    high: int | None = None
    period: int = 1
    residues: Sequence[int] = (0,)
    only: Sequence[int] | None = None  # a list of the sizes, where they follow no such pattern
    also: Sequence[int] = ()  # sizes below `low` that work too, as when every map shrinks to 1


class Conditions(Struct):
    """All that a model requires of its input sizes."""

    allowed: list[AllowedSizes] = field(default_factory=list)
    relations: list[Requirement] = field(default_factory=list)  # those that `allowed` cannot say
    broadcasts: list[list[Dim]] = field(default_factory=list)  # in each, sizes are equal or 1
    # True if nothing else restricts the sizes: no op is unknown, and no branch has requirements.
    are_complete: bool = True
    limits: list[Limit] = field(default_factory=list)  # of the formulas, and not of the model


def input_symbols(*sizes: Dim) -> list[Symbol] | None:
    """The symbols in some dims; None if one is not an input's."""
    found = list(dict.fromkeys(one for size in sizes for one in dims.symbols(size)))
    return found if all(one.cause.kind is CauseKind.INPUT for one in found) else None


def conditions(trace: Trace) -> Conditions:
    result = Conditions(are_complete=all(f.code != "unknown-op" for f in trace.findings))
    # What was learned about whole expressions is left out, or a requirement would prove itself.
    learned = {name: dim for name, dim in trace.knowledge.learned.items() if name[0] != "~"}
    resolve = partial(dims.substitute, values=learned)
    by_symbol: defaultdict[str, list[Requirement]] = defaultdict(list)
    seen = set()
    for old in trace.requirements:
        one = Requirement(old.relation, resolve(old.left), resolve(old.right), old.code, old.site)
        if (key := (one.relation, one.left, one.right)) in seen or _is_proved(one):
            continue
        names = input_symbols(one.left, one.right)
        if old.conditional or not names:
            is_by_data = not (dims.unknown_cause(one.left) or dims.unknown_cause(one.right))
            result.are_complete &= is_by_data and not names
            continue
        seen.add(key)
        (by_symbol[names[0]] if len(names) == 1 else result.relations).append(one)
    result.are_complete &= len(result.relations) < _MOST_RELATIONS
    for symbol in trace.knowledge.made():
        if symbol.cause.kind is CauseKind.INPUT:
            _add_symbol(result, trace, symbol, by_symbol[symbol])
    result.relations, result.broadcasts = shortened_requirements(result.relations[:_MOST_RELATIONS])
    return result


def conditions_of(needs: Sequence[Requirement]) -> Conditions:
    """What some requirements alone ask of the input sizes."""
    result = Conditions(are_complete=False)
    by_symbol: defaultdict[str, list[Requirement]] = defaultdict(list)
    for one in needs:
        if names := input_symbols(one.left, one.right):
            (by_symbol[names[0]] if len(names) == 1 else result.relations).append(one)
    for name, own in by_symbol.items():
        if allowed := _allowed(str(name), 1, inf, own):
            result.allowed.append(allowed)
        else:
            result.relations += own
    result.relations, result.broadcasts = shortened_requirements(result.relations)
    return result


def _add_symbol(result: Conditions, trace: Trace, symbol: Symbol, needs: list[Requirement]) -> None:
    made = trace.knowledge.symbols[symbol]
    now = trace.knowledge.resolve(made)
    if isinstance(now, Expr) and now != made:
        result.relations.insert(0, Requirement(Relation.EQUAL, made, now, "size-mismatch", None))
        return
    low, high = int(least(now)), greatest(now)
    allowed = _allowed(str(symbol), low, high, needs)
    if allowed is None:
        result.relations += needs
        allowed = AllowedSizes(str(symbol), low, None if high == inf else int(high))
    is_bounded = allowed.high is not None and allowed.high < symbol.high
    if allowed.only is not None or allowed.period > 1 or allowed.low > symbol.low or is_bounded:
        result.allowed.append(allowed)


def _is_proved(one: Requirement) -> bool:
    if one.relation is Relation.DIVIDES:
        return one.left == 0 or one.right % one.left == 0
    if one.relation is Relation.AT_MOST:
        return dims.at_most(one.left, one.right)
    is_one = one.relation is Relation.BROADCASTS and 1 in (one.left, one.right)
    return is_one or least(one.left - one.right) == 0 == greatest(one.left - one.right)


def _allowed(name: str, low: int, high: float, needs: Sequence[Requirement]) -> AllowedSizes | None:
    """The sizes of one symbol that meet `needs`; None if they follow no simple pattern."""
    top = None if high == inf else int(high)
    if not needs:
        return AllowedSizes(name, low, top)
    period = period_of(needs)
    if period > _LONGEST_PERIOD:
        return None

    def works(size: int) -> bool:
        return all(one.holds_at({name: size}) for one in needs)

    far = _FAR * period
    residues = [r for r in range(period) if works(far + r)] if top is None else []
    span = max(3 * period, 64) if residues else _SCANNED
    end = low + span if top is None else min(low + span, top)
    near = [size for size in range(low, end + 1) if works(size)]
    if residues:
        period = next(p for p in range(1, period + 1) if _repeats(residues, period, p))
        residues = [residue for residue in residues if residue < period]
        expected = {size for size in range(low, end + 1) if size % period in residues}
        last_odd = max(expected.symmetric_difference(near), default=low - 1)
        regular = [size for size in near if size > last_odd]
        also = near[: len(near) - len(regular)]
        is_brief = len(also) <= 4 or also[-1] - also[0] == len(also) - 1
        if not regular or (also and (last_odd > low + span // 3 or not is_brief)):
            return None
        return AllowedSizes(name, regular[0], None, period, residues, also=also)
    if len(near) > 2 and near == list(range(near[0], near[-1] + 1)):
        last = near[-1] if near[-1] < end or end == top else _last_working(works, end, top or far)
        return AllowedSizes(name, near[0], last)
    if len(near) <= 8 and (end == top or not near or near[-1] < end // 2):
        return AllowedSizes(name, low, only=near) if near or end == top else None
    if end == top or (near and near[-1] < end - 2 * period):
        residues = sorted({size % period for size in near})
        if near == [n for n in range(near[0], near[-1] + 1) if n % period in residues]:
            period = next(p for p in range(1, period + 1) if _repeats(residues, period, p))
            return AllowedSizes(
                name, near[0], near[-1], period, [r for r in residues if r < period]
            )
    return None


def _repeats(residues: Sequence[int], period: int, shorter: int) -> bool:
    """Whether the residues also repeat with a shorter period."""
    return period % shorter == 0 and {(r + shorter) % period for r in residues} == set(residues)


def _last_working(works: Callable[[int], bool], good: int, limit: int) -> int:
    return good + bisect_left(range(good + 1, limit + 1), True, key=lambda size: not works(size))


def period_of(needs: Sequence[Requirement]) -> int:
    """The period with which some requirements repeat as a size grows."""
    return lcm(*[part for one in needs for part in _periods(one)])


def _periods(one: Requirement) -> Iterator[int]:
    scale = abs(one.left) if one.relation is Relation.DIVIDES and isinstance(one.left, int) else 1
    yield from (scale * dim_period(side) for side in (one.left, one.right))


def dim_period(dim: Dim) -> int:
    """The period with which the remainders of a dim's divisions repeat."""
    period = 1
    for atom in dim.atoms() if isinstance(dim, Expr) else ():
        divisor = atom.args[1] if type(atom) is FloorDiv else 1
        inner = lcm(*map(dim_period, atom.args))
        period = lcm(period, inner * (divisor if isinstance(divisor, int) else 1))
    return period


def pinned_dims(trace: Trace, found: Conditions) -> Iterator[Finding]:
    """A warning for each dim that the file declares free, and that only one size fits."""
    if any(notice.code == "unstated-input" for notice in trace.model.notices):
        return  # the reader supplied those dims, and the file declares nothing
    if trace.model.format == "executorch":
        return  # a dynamic input has bounds, and does not say which of its axes are free
    for allowed in found.allowed:
        sizes = allowed.only or ([allowed.low] if allowed.low == allowed.high else [])
        if len(sizes) == 1:
            near = ({allowed.name: sizes[0] + step} for step in (1, -1, 2))
            sites = (one for size in near for one in trace.requirements if _breaks(one, size))
            site = next((one.site for one in sites), None)
            yield Finding(
                "pinned-dim", "warning", site, PinnedDim(name=allowed.name, size=sizes[0])
            )


def _breaks(one: Requirement, sizes: dict[str, int]) -> bool:
    """Whether a requirement fails at these sizes, with its other symbols at 2."""
    names = {*dims.symbols(one.left), *dims.symbols(one.right)}
    others: dict[str, int] = dict.fromkeys(names, 2)
    return not one.conditional and sizes.keys() <= names and not one.holds_at(others | sizes)
