"""Where a dim comes from.

A trace stores nothing for this. The rule of the op that makes the dim is replayed on fresh symbols,
which gives the op's formula. The symbols in that formula are the dim's parents.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from msgspec import Struct, field

from tracer import dims
from tracer.analyses.formulas import (
    FRESH,
    REPLAYS,
    Formula,
    Formulas,
    ReplayMode,
    is_constant,
    number_in,
)
from tracer.dims import Dim, Expr
from tracer.dims.expr import Max
from tracer.engine.record import Trace
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Visit

_Parent = TypeVar("_Parent")
_Fitted: TypeAlias = tuple[Dim, dict[str, int]]  # a formula, and each parent's index
_SAME = dims.symbol("x", FRESH)


class SizePlace(NamedTuple):
    """One axis of a tensor, or one element of a small one."""

    ref: Ref
    index: int  # type: ignore[assignment]
    in_contents: bool = False

    @property
    def dim(self) -> Dim | None:
        return number_in(self.ref.fact, self.index, self.in_contents)


class SizeLink(Struct):
    """How one size is computed from its parents. It has no formula at a source or an opaque op."""

    formula: Dim | None = None
    parents: dict[str, SizePlace] = field(default_factory=dict)  # by their names in the formula

    @property
    def is_copy(self) -> bool:
        return self.formula is _SAME


class Provenance:
    """Follows the sizes of one trace back towards the inputs, one op at a time."""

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
        """The place, and then each place that it is copied from. The last one makes the number."""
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
            for mode in REPLAYS:
                if link := self._replayed(place, dim, visit, mode):
                    return link
        equals = (
            one for operand in ref.step.operands for one in _places(operand) if one.dim == dim
        )
        is_passed_on = isinstance(dim, Expr) or visit is None or visit.bodies
        equal = next(equals, None) if is_passed_on else None
        return _copy(equal) if equal else self._from_inputs(dim)

    def _from_inputs(self, dim: Dim) -> SizeLink:
        """Links a dim to the inputs by its symbols, where no op leads there, as in a list."""
        places = [one for ref in reversed(self._trace.main.inputs) for one in _places(ref)]
        sources = {str(one.dim): one for one in places if not one.in_contents}
        is_by_inputs = all(one in sources for one in dims.symbols(dim))
        renamed = is_by_inputs and _renamed(dim, sources)
        return SizeLink(*renamed) if renamed else SizeLink()

    def _replayed(
        self, place: SizePlace, dim: Dim, visit: Visit, mode: ReplayMode
    ) -> SizeLink | None:
        slot = visit.outputs.index(place.ref), place.index, place.in_contents
        formula = self._formulas.replay(visit, mode).formula(slot)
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
        """The formula with the constants filled in; None unless it gives `dim`.

        `numbers` has the value of each parent, and whether that comes from a constant.
        """
        used = {name: number for number, name in enumerate(formula.slots)}
        values = {name: one for name, (one, _) in zip(used, numbers) if one is not None}
        gap = self._trace.knowledge.resolve(dims.substitute(formula.dim, values) - dim)
        if dims.least(gap) or dims.greatest(gap):
            return None
        # A constant, such as a kernel's size, is shown as a number, unless all parents are such.
        variables = {
            name: number for name, number in used.items() if not numbers[number][1]
        } or used
        left = dims.substitute(formula.dim, {n: v for n, v in values.items() if n not in variables})
        equal = next((number for number in variables.values() if numbers[number][0] == dim), None)
        is_met = isinstance(left, Expr) and type(left.atom) is Max
        if equal is not None and len(variables) > 1 and (dim != 1 or is_met):
            return _SAME, {"x": equal}  # sizes that broadcast, or were required to agree
        return _renamed(left, variables)


def _places(ref: Ref) -> Iterator[SizePlace]:
    yield from (SizePlace(ref, axis) for axis in range(len(ref.fact.shape or ())))
    yield from (SizePlace(ref, index, True) for index in range(len(ref.fact.contents or ())))


def _copy(parent: SizePlace) -> SizeLink:
    return SizeLink(_SAME, {"x": parent})


def _renamed(formula: Dim, parents: Mapping[str, _Parent]) -> tuple[Dim, dict[str, _Parent]] | None:
    """The formula and its parents with short names: x, or a, b, c. None if it has no symbol."""
    used = list(dict.fromkeys(dims.symbols(formula)))
    letters = ["x"] if len(used) == 1 else [*"abcdefgh", *[f"x{n}" for n in range(len(used))]]
    renames = {str(old): dims.symbol(new, FRESH, old.low) for old, new in zip(used, letters)}
    named = {new: parents[old] for old, new in zip(used, letters)}
    renamed = dims.substitute(formula, renames)
    return (_SAME if renamed == _SAME else renamed, named) if used else None
