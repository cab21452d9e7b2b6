"""Checks whether AFTER runs at fewer sizes than BEFORE.

A proof does not see this, since it holds only where both models run. Each size is changed in turn,
starting from sizes at which both run, to see where each model stops.
"""

from __future__ import annotations

from collections.abc import Iterator

from tracer import dims
from tracer.compare.checks.interface import entry_at
from tracer.compare.conditions import LinkedSize
from tracer.compare.details import PinnedSize, ShorterLimit, TiedAxes
from tracer.compare.pairing.sizing import Sizing, TracePair, same_op
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.sizes.links import is_sum
from tracer.compare.sizes.requirements import names_in, statement
from tracer.compare.sizes.space import SizeSpace, SymbolSizes
from tracer.compare.thresholds import PINNED_SPAN
from tracer.dims import Dim
from tracer.dims.expr import as_expr
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement

_NEIGHBOURS = 64  # on either side of a size, which are tried for a remainder or a least size


def check_size_limits(ledger: Ledger, sizing: Sizing, sized: TracePair, needs_links: bool) -> None:
    """`needs_links` says that the verdict holds only for the sizes as they were linked."""
    ledger.conditions += _links(sizing, needs_links)
    if tie := next(_tied_axes(sizing, sized), None):
        entry_at(ledger, 1, tie.after).faults.append(tie)
    known = {*map(statement, sizing.needs[0])}
    extra = [need for need in sizing.needs[1] if statement(need) not in known]
    if not extra or not sized.both_run:
        return
    ours, theirs, ops = (
        SizeSpace(sizing.names, sizing.unpinned, needs)
        for needs in (sizing.needs[0], extra, [need for need in extra if need.site])
    )
    sizes = {name: sized.sizes[name] for name in ours.free}
    if not (ours.allows(sizes) and theirs.allows(sizes)):
        return
    # Where a format has no input sizes, its reader supplies them, and the file declares nothing.
    is_declared = all(notice.code != "unstated-input" for notice in sized.after.model.notices)
    blamed = set()
    for name in ours.free:
        fault = _fault(ours, ops, sizes, name) if is_declared else None
        if fault is None:
            ledger.conditions += _refused(ours, theirs, sizes, name)
        elif fault.after and fault.after.node not in blamed:
            blamed.add(fault.after.node)
            fault.after = same_op(sized.after, fault.after)
            entry_at(ledger, 1, fault.after).faults.append(fault)


def _links(sizing: Sizing, needs_links: bool) -> Iterator[LinkedSize]:
    """The sizes that AFTER fixes, and equations between sizes that BEFORE does not need."""
    yield from (LinkedSize(*one) for one in sizing.fixed.items())
    ours, theirs = ({*map(statement, needs)} for needs in sizing.needs)
    for name, size in sizing.unpinned.items():
        source = sizing.links.sources[name]
        is_ours, is_equation = statement(source) in ours, source.relation is Relation.EQUAL
        is_added = not is_ours and statement(source) in theirs
        if (needs_links or is_added) and not (is_ours and is_equation):
            yield LinkedSize(name, size)


def _tied_axes(sizing: Sizing, sized: TracePair) -> Iterator[Reason]:
    """Reports an op of AFTER that needs two axes of one input to be equal, though both are declared
    free.
    """
    ours = {*map(statement, sizing.needs[0])}
    for name, size in sizing.unpinned.items():
        need = sizing.links.sources[name]
        if need.site is None or statement(need) in ours:
            continue
        if sizing.are_declared_apart(name, size) and (op := same_op(sized.after, need.site)):
            yield Reason("pinned-dim", TiedAxes(name, size), after=op)


def _fault(ours: SizeSpace, theirs: SizeSpace, sizes: SymbolSizes, name: str) -> Reason | None:
    """The fault if AFTER's ops pin a size, or stop short of BEFORE's limit."""
    most = theirs.limit(sizes, name)
    if most is None or not _runs_past(ours, sizes, name, most):
        return None
    need, wanted = theirs.refusal(sizes, name, most + 1), ours.limit(sizes, name)
    if need is None:
        return None
    size = _bounded(need, name)
    after, before = (
        None if end is None else dims.evaluate(size, sizes | {name: end}) for end in (most, wanted)
    )
    least = theirs.next_size(sizes, name, 2) or 1  # a size of 1 broadcasts to any
    is_bound = need.relation is Relation.AT_MOST and len(names_in(need.left, need.right)) > 1
    if most < PINNED_SPAN * least and not is_bound:
        others = {one: sizes[one] for one in names_in(need.left, need.right) if one != name}
        return Reason("pinned-dim", PinnedSize(name, least, most, others), after=need.site)
    if before is None:
        return None
    return Reason("size-limit", ShorterLimit(size, before, after), after=need.site)


def _runs_past(space: SizeSpace, sizes: SymbolSizes, name: str, most: int) -> bool:
    """Whether a model runs at some size over `most`. Its limit is the quicker test."""
    limit = space.limit(sizes, name)
    return (limit is None or limit > most) and space.next_size(sizes, name, most + 1) is not None


def _refused(
    ours: SizeSpace, theirs: SizeSpace, sizes: SymbolSizes, name: str
) -> Iterator[Requirement]:
    """AFTER's needs that rule out a size at which BEFORE runs."""
    if not theirs.requirements_on(name):
        return
    most, size = theirs.limit(sizes, name), sizes[name]
    if (
        most
        and _runs_past(ours, sizes, name, most)
        and (need := theirs.refusal(sizes, name, most + 1))
    ):
        bounded = _bounded(need, name)
        end = dims.evaluate(bounded, sizes | {name: most})
        yield Requirement(Relation.AT_MOST, bounded, end, need.code, need.site)
    end = size + _NEIGHBOURS if most is None else min(size + _NEIGHBOURS, most)
    near = {*range(1, min(_NEIGHBOURS, size)), *range(max(size - _NEIGHBOURS, 1), end + 1)}
    runs = [sizes | {name: one} for one in sorted(near) if not ours.refusal(sizes, name, one)]
    for need in theirs.requirements_on(name):
        yield from [] if all(map(need.holds_at, runs)) else [need]


def _bounded(need: Requirement, name: str) -> Dim:
    """The size to state a limit for: a sum that the symbol is part of, or else the symbol."""
    sums = [side for side in (need.left, need.right) if is_sum(side) and name in names_in(side)]
    symbols = (one for side in (need.left, need.right) for one in dims.symbols(side))
    return sums[0] if sums else next(as_expr(one) for one in symbols if one == name)
