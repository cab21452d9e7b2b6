"""Where a dim comes from. Nothing is stored for this: an op's rule is replayed on fresh symbols,
the result is the op's formula, and the symbols in it are the dim's parents.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

from tracer import dims
from tracer.analyses.formulas import FRESH, REPLAYS, Formula, Formulas, Kept, is_constant, number_in
from tracer.dims import Dim, Expr
from tracer.dims.expr import Max
from tracer.engine.record import Trace
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Visit

_Parent = TypeVar("_Parent")
_Fitted: TypeAlias = tuple[Dim, dict[str, int]]  # a link, whose parents are told by their order
_SAME = dims.symbol("x", FRESH)


class SizePlace(NamedTuple):
    """One axis of a tensor, or one element of a small one."""

    ref: Ref
    index: int  # type: ignore[assignment]
    in_contents: bool = False

    @property
    def dim(self) -> Dim | None:
        return number_in(self.ref.fact, self.index, self.in_contents)


@dataclass(slots=True)
class SizeLink:
    """How one place gets its value. With no formula it is a source, or the op is a closed box."""

    formula: Dim | None = None
    parents: dict[str, SizePlace] = field(default_factory=dict)  # by their names in the formula

    @property
    def is_copy(self) -> bool:
        return self.formula is _SAME


class Provenance:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._formulas = Formulas(trace)
        self._links: dict[SizePlace, SizeLink] = {}
        self._fitted: dict[Hashable, _Fitted | None] = {}

    def link(self, place: SizePlace) -> SizeLink:
        if (link := self._links.get(place)) is None:
            link = self._links[place] = self._link(place)
        return link

    def simplified(self, place: SizePlace) -> SizeLink:
        """The link with one name for parents that are copies of one number, so that they cancel."""
        link = self.link(place)
        if link.formula is None or len(link.parents) < 2:
            return link
        first: dict[SizePlace, str] = {}
        renames = {}
        for symbol in dims.symbols(link.formula):
            *_, source = self.past_copies(link.parents[symbol])
            renames[str(symbol)] = dims.symbol(first.setdefault(source, symbol), FRESH, symbol.low)
        if len(first) == len(link.parents):
            return link
        renamed = _renamed(dims.substitute(link.formula, renames), link.parents)
        return SizeLink(*renamed) if renamed else link

    def past_copies(self, place: SizePlace) -> Iterator[SizePlace]:
        """The place, and each that it is a plain copy of. The last is where the number is made."""
        yield place
        while (link := self.link(place)).is_copy:
            (place,) = link.parents.values()
            yield place

    def _link(self, place: SizePlace) -> SizeLink:
        ref, dim = place.ref, place.dim
        visit: Visit | None = ref.visit
        if dim is None or ref.step is None or ref in self._trace.adopted:
            return SizeLink()
        if isinstance(ref.step.meaning, Copy) and not place.in_contents:
            return _copy(SizePlace(ref.step.operands[0], place.index))
        if visit is not None and not visit.bodies:
            for kept in REPLAYS:
                if link := self._replayed(place, dim, visit, kept):
                    return link
        twins = (one for operand in ref.step.operands for one in _places(operand) if one.dim == dim)
        is_passed_on = isinstance(dim, Expr) or visit is None or visit.bodies
        twin = next(twins, None) if is_passed_on else None
        return _copy(twin) if twin else self._from_inputs(dim)

    def _from_inputs(self, dim: Dim) -> SizeLink:
        """Where the way is lost, as through a list, a dim's own symbols still name its sources."""
        places = [one for ref in reversed(self._trace.main.inputs) for one in _places(ref)]
        sources = {str(one.dim): one for one in places if not one.in_contents}
        is_by_inputs = all(one in sources for one in dims.symbols(dim))
        renamed = is_by_inputs and _renamed(dim, sources)
        return SizeLink(*renamed) if renamed else SizeLink()

    def _replayed(self, place: SizePlace, dim: Dim, visit: Visit, kept: Kept) -> SizeLink | None:
        slot = visit.outputs.index(place.ref), place.index, place.in_contents
        formula = self._formulas.replay(visit, kept).formula(slot)
        if formula is None:
            return None
        operands = [ref for ref in visit.inputs if ref]
        parents = [
            SizePlace(operands[n], index, inside) for n, index, inside in formula.slots.values()
        ]
        if formula.is_symbol and parents[0].dim is dim:
            return _copy(parents[0])
        numbers = tuple([(one.dim, is_constant(one.ref)) for one in parents])
        if (key := (formula, dim, numbers)) not in self._fitted:
            self._fitted[key] = self._fit(formula, dim, numbers)
        if (fitted := self._fitted[key]) is None:
            return None
        return SizeLink(fitted[0], {name: parents[number] for name, number in fitted[1].items()})

    def _fit(
        self, formula: Formula, dim: Dim, numbers: Sequence[tuple[Dim | None, bool]]
    ) -> _Fitted | None:
        """The link, if the formula gives `dim` for these numbers, of which some are constants'."""
        used = {name: number for number, name in enumerate(formula.slots)}
        values = {name: one for name, (one, _) in zip(used, numbers) if one is not None}
        gap = self._trace.knowledge.resolve(dims.substitute(formula.dim, values) - dim)
        if dims.least(gap) or dims.greatest(gap):
            return None
        # A kernel's size is a number in the formula, unless nothing else is in it.
        flowing = {name: number for name, number in used.items() if not numbers[number][1]} or used
        left = dims.substitute(formula.dim, {n: v for n, v in values.items() if n not in flowing})
        twin = next((number for number in flowing.values() if numbers[number][0] == dim), None)
        is_met = isinstance(left, Expr) and type(left.atom) is Max
        if twin is not None and len(flowing) > 1 and (dim != 1 or is_met):
            return _SAME, {"x": twin}  # sizes that broadcast, or were required to agree
        return _renamed(left, flowing)


def _places(ref: Ref) -> Iterator[SizePlace]:
    yield from (SizePlace(ref, axis) for axis in range(len(ref.fact.shape or ())))
    yield from (SizePlace(ref, index, True) for index in range(len(ref.fact.contents or ())))


def _copy(parent: SizePlace) -> SizeLink:
    return SizeLink(_SAME, {"x": parent})


def _renamed(formula: Dim, parents: Mapping[str, _Parent]) -> tuple[Dim, dict[str, _Parent]] | None:
    used = list(dict.fromkeys(dims.symbols(formula)))
    letters = ["x"] if len(used) == 1 else [*"abcdefgh", *[f"x{n}" for n in range(len(used))]]
    renames = {str(old): dims.symbol(new, FRESH, old.low) for old, new in zip(used, letters)}
    named = {new: parents[old] for old, new in zip(used, letters)}
    renamed = dims.substitute(formula, renames)
    return (_SAME if renamed == _SAME else renamed, named) if used else None
