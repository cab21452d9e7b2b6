"""Shortens the conditions that relate several input sizes, without changing what they allow."""

from __future__ import annotations

from collections.abc import Iterable

from tracer import dims
from tracer.dims import Dim, Expr
from tracer.dims.expr import Broadcast, Max, Min
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement

_MOST_COMPARED = 32  # requirements that are compared in pairs; nobody reads more than this


def shortened_requirements(
    needs: Iterable[Requirement],
) -> tuple[list[Requirement], list[list[Dim]]]:
    """The requirements without repeats, and with those for broadcasts as groups of sizes.

    In each group, the sizes must be equal or 1.
    """
    kept: dict[object, Requirement] = {}
    groups: list[list[Dim]] = []
    needs = list(needs)
    broadcasts = {
        dims.broadcast(one.left, one.right) for one in needs if one.relation is Relation.BROADCASTS
    }
    equal = {
        one.left: one.right for one in map(without_common_factors, needs) if _equates_extremum(one)
    }
    for one in map(without_common_factors, needs):
        if one.relation is Relation.BROADCASTS:
            sides = [dims.substitute(side, _by_atom(equal)) for side in (one.left, one.right)]
            group = list(
                dict.fromkeys(n for side in sides for n in _broadcast_sizes(side, broadcasts))
            )
            groups += [group] if len(group) > 1 else []
        else:
            kept.setdefault((one.relation, one.left, one.right), _as_bound(one))
    distinct: dict[frozenset[Dim], list[Dim]] = {}
    for group in groups:
        distinct.setdefault(frozenset(group), group)
    widest = [group for one, group in distinct.items() if not any(map(one.__lt__, distinct))]
    unique = list({(r.relation, r.left, r.right): r for r in kept.values()}.values())
    return (_without_implied(unique) if len(unique) <= _MOST_COMPARED else unique), widest


def _without_implied(needs: list[Requirement]) -> list[Requirement]:
    """Drops each requirement that another implies. Of two equivalent ones, the first stays."""
    kept: list[Requirement] = []
    for one in needs:
        if not any(_implies(other, one) for other in kept):
            kept = [*[other for other in kept if not _implies(one, other)], one]
    return kept


def _implies(one: Requirement, other: Requirement) -> bool:
    if one.relation is not other.relation:
        return False
    if one.relation is Relation.DIVIDES:
        is_comparable = one.left == other.left and one.right != 0
        return is_comparable and dims.exact_div(other.right, one.right) is not None
    name = one.right.atom if isinstance(one.right, Expr) else None
    if one.relation is not Relation.EQUAL or not isinstance(name, dims.Symbol):
        return False
    left, right = (dims.substitute(side, {name: one.left}) for side in (other.left, other.right))
    return left == right


def _broadcast_sizes(size: Dim, broadcasts: set[Dim]) -> tuple[Dim, ...]:
    """The sizes that were broadcast to give this one."""
    atom = size.atom if isinstance(size, Expr) else None
    return atom.args if atom and type(atom) in (Max, Broadcast) and size in broadcasts else (size,)


def without_common_factors(one: Requirement) -> Requirement:
    """An equation or a divisibility, without the positive factors that both sides share."""
    left, right = one.left, one.right
    if one.relation in (Relation.EQUAL, Relation.DIVIDES):
        for factor in dims.factored(left):
            smaller = dims.exact_div(left, factor), dims.exact_div(right, factor)
            if dims.least(factor) >= 1 and smaller[0] is not None and smaller[1] is not None:
                left, right = smaller[0], smaller[1]
    if one.relation is Relation.EQUAL and _is_extremum_of(right, left):
        left, right = right, left
    return Requirement(one.relation, left, right, one.code, one.site)


def _is_extremum_of(size: Dim, arg: Dim) -> bool:
    atom = size.atom if isinstance(size, Expr) else None
    return (
        atom is not None and type(atom) in (Min, Max) and len(atom.args) == 2 and arg in atom.args
    )


def _equates_extremum(one: Requirement) -> bool:
    """Whether a requirement is min(a, b) == a, or the same with max."""
    return one.relation is Relation.EQUAL and _is_extremum_of(one.left, one.right)


def _by_atom(values: dict[Dim, Dim]) -> dict[str, Dim]:
    return {key.atom: value for key, value in values.items() if isinstance(key, Expr) and key.atom}


def _as_bound(one: Requirement) -> Requirement:
    """Rewrites min(a, b) == a as a <= b, and likewise for max."""
    atom = one.left.atom if isinstance(one.left, Expr) else None
    if atom is None or not _equates_extremum(one):
        return one
    other = atom.args[atom.args[0] == one.right]
    small, large = (one.right, other) if type(atom) is Min else (other, one.right)
    return Requirement(Relation.AT_MOST, small, large, one.code, one.site)
