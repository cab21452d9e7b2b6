"""Where a dim comes from. Nothing is stored for this: an op's rule is replayed on fresh symbols,
the result is the op's formula, and the symbols in it are the dim's parents.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tracer import dims
from tracer.dims import Cause, Dim, Expr, Kind
from tracer.dims.expr import Max
from tracer.engine.record import Trace
from tracer.engine.replay import Replayer
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Visit

_FRESH = Cause(Kind.INPUT)
_MOST_CONSTANTS = 64  # tensors that make one constant
_OPEN_END = 2**31 - 2  # a slice's end from here on means "to the end", and is no size


class _Replay(NamedTuple):
    """Which of an op's numbers stay as they are, while the others become symbols."""

    keeps_ones: bool  # a fresh symbol could not be told to broadcast
    keeps_lists: bool  # the contents of integer constants
    keeps_floats: bool  # their contents, and so their shapes: scales, but also a short bias


_REPLAYS = (
    _Replay(keeps_ones=True, keeps_lists=True, keeps_floats=True),
    _Replay(keeps_ones=True, keeps_lists=True, keeps_floats=False),
    _Replay(keeps_ones=False, keeps_lists=True, keeps_floats=True),
    _Replay(keeps_ones=True, keeps_lists=False, keeps_floats=True),
)


@dataclass(frozen=True, slots=True)
class Place:
    """One axis of a tensor, or one element of a small one."""

    ref: Ref
    index: int
    in_contents: bool = False

    @property
    def dim(self) -> Dim | None:
        fact = self.ref.fact
        row = (fact.contents if self.in_contents else fact.shape) or ()
        found = row[self.index] if self.index < len(row) else None
        return found if isinstance(found, int | Expr) else None


@dataclass(slots=True)
class Link:
    """How one place gets its value. With no formula it is a source, or the op is a closed box."""

    formula: Dim | None = None
    parents: dict[str, Place] = field(default_factory=dict)  # by their names in the formula

    @property
    def is_copy(self) -> bool:
        return isinstance(self.formula, Expr) and self.formula.atom in self.parents


def is_constant(ref: Ref) -> bool:
    """Whether constants alone make a tensor, with no input's shape involved."""
    seen, pending = {ref}, [ref]
    while pending and len(seen) < _MOST_CONSTANTS:
        current = pending.pop()
        if current.constant is None:
            if current.visit is None or not current.visit.inputs:
                return False
            operands = {one for one in current.visit.inputs if one} - seen
            seen |= operands
            pending += operands
    return not pending


class Provenance:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._replayer = Replayer(trace)
        self._links: dict[Place, Link] = {}

    def link(self, place: Place) -> Link:
        if place not in self._links:
            self._links[place] = self._link(place)
        return self._links[place]

    def simplified(self, place: Place) -> Link:
        """The link with one name for parents that are copies of one number, so that they cancel."""
        link = self.link(place)
        if link.formula is None or len(link.parents) < 2:
            return link
        first: dict[Place, str] = {}
        renames = {}
        for symbol in dims.symbols(link.formula):
            *_, source = self.past_copies(link.parents[symbol])
            renames[str(symbol)] = dims.symbol(first.setdefault(source, symbol), _FRESH, symbol.low)
        if len(first) == len(link.parents):
            return link
        return _renamed(dims.substitute(link.formula, renames), link.parents) or link

    def past_copies(self, place: Place) -> Iterator[Place]:
        """The place, and each that it is a plain copy of. The last is where the number is made."""
        yield place
        while (link := self.link(place)).is_copy:
            (place,) = link.parents.values()
            yield place

    def _link(self, place: Place) -> Link:
        ref, dim = place.ref, place.dim
        visit: Visit | None = ref.visit
        if dim is None or ref.step is None or ref in self._trace.adopted:
            return Link()
        if isinstance(ref.step.meaning, Copy) and not place.in_contents:
            return _copy(Place(ref.step.operands[0], place.index))
        if visit is not None and not visit.bodies:
            for replay in _REPLAYS:
                if link := self._replayed(place, visit, replay):
                    return link
        twins = (one for operand in ref.step.operands for one in _places(operand) if one.dim == dim)
        is_passed_on = isinstance(dim, Expr) or visit is None or visit.bodies
        twin = next(twins, None) if is_passed_on else None
        return _copy(twin) if twin else self._from_inputs(dim)

    def _from_inputs(self, dim: Dim) -> Link:
        """Where the way is lost, as through a list, a dim's own symbols still name its sources."""
        places = [one for ref in reversed(self._trace.main.inputs) for one in _places(ref)]
        sources = {str(one.dim): one for one in places if not one.in_contents}
        is_by_inputs = all(one in sources for one in dims.symbols(dim))
        return (is_by_inputs and _renamed(dim, sources)) or Link()

    def _replayed(self, place: Place, visit: Visit, replay: _Replay) -> Link | None:
        places: dict[str, Place] = {}
        stand_ins = {ref: self._stand_in(ref, places, replay) for ref in visit.inputs if ref}
        again = self._replayer.replay(visit, [ref and stand_ins[ref] for ref in visit.inputs])
        result = again.outputs[visit.outputs.index(place.ref)] if again else None
        formula = Place(result, place.index, place.in_contents).dim if result else None
        if not isinstance(formula, Expr) or any(one not in places for one in dims.symbols(formula)):
            return None
        used = {str(one): places[one] for one in dims.symbols(formula)}
        values = {name: one.dim for name, one in used.items() if one.dim is not None}
        resolve = self._trace.knowledge.resolve
        assert place.dim is not None
        gap = resolve(dims.substitute(formula, values) - place.dim)
        if dims.least(gap) or dims.greatest(gap):
            return None
        # A kernel's size is a number in the formula, unless nothing else is in it.
        flowing = {name: one for name, one in used.items() if not is_constant(one.ref)} or used
        formula = dims.substitute(formula, {n: v for n, v in values.items() if n not in flowing})
        twin = next((one for one in flowing.values() if one.dim == place.dim), None)
        is_met = isinstance(formula, Expr) and type(formula.atom) is Max
        if twin and len(flowing) > 1 and (place.dim != 1 or is_met):
            return _copy(twin)  # sizes that broadcast, or were required to agree
        return _renamed(formula, flowing)

    def _stand_in(self, ref: Ref, places: dict[str, Place], replay: _Replay) -> Ref:
        """The tensor with symbols for its numbers, whose places are added to `places`."""
        fact = ref.fact

        def fresh(index: int, in_contents: bool) -> Dim:
            place = Place(ref, index, in_contents)
            dim = place.dim
            assert dim is not None
            if isinstance(dim, int) and (
                dim < 1 or dim >= _OPEN_END or (dim == 1 and replay.keeps_ones)
            ):
                return dim
            low = min(dims.least(dim), 1)
            made = self._replayer.knowledge.new("_fresh", _FRESH, low)
            places[str(made)] = place
            return made

        is_weight = fact.dtype in FLOATS and not replay.keeps_floats
        if fact.contents is not None and not is_weight and not _is_raw(ref):
            if replay.keeps_lists and is_constant(ref):
                return ref
            contents = [
                fresh(index, True) if isinstance(one, int | Expr) else one
                for index, one in enumerate(fact.contents)
            ]
            return Ref(Fact(fact.dtype, fact.shape, tuple(contents)), None, Cause(Kind.UNTRACKED))
        if fact.shape is None:
            return ref
        shape = tuple([fresh(axis, False) for axis in range(len(fact.shape))])
        return Ref(Fact(fact.dtype, shape, None, None, fact.held), None, Cause(Kind.DATA))


def _is_raw(ref: Ref) -> bool:
    """Whether a tensor's contents are only names for data, such as a few token ids."""
    is_data = ref.origin is not None and ref.origin.kind is Kind.DATA
    contents = ref.fact.contents or ()
    return is_data and all(isinstance(one, Expr) and dims.least(one) < 0 for one in contents)


def _places(ref: Ref) -> Iterator[Place]:
    yield from (Place(ref, axis) for axis in range(len(ref.fact.shape or ())))
    yield from (Place(ref, index, True) for index in range(len(ref.fact.contents or ())))


def _copy(parent: Place) -> Link:
    return Link(dims.symbol("x", _FRESH), {"x": parent})


def _renamed(formula: Dim, parents: dict[str, Place]) -> Link | None:
    used = list(dict.fromkeys(dims.symbols(formula)))
    letters = ["x"] if len(used) == 1 else [*"abcdefgh", *[f"x{n}" for n in range(len(used))]]
    renames = {str(old): dims.symbol(new, _FRESH, old.low) for old, new in zip(used, letters)}
    named = {new: parents[old] for old, new in zip(used, letters)}
    return Link(dims.substitute(formula, renames), named) if used else None
