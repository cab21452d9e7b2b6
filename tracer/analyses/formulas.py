"""Finds the formula for an op's result sizes in terms of its operands' sizes.

The op's rule is run again ("replayed") with a fresh symbol for each number in its operands. A
replay sees only a template of each operand, so ops with equal templates share one replay.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from tracer import dims
from tracer.dims import Cause, CauseKind, Dim, Expr
from tracer.engine.record import Trace
from tracer.engine.replay import Replayer
from tracer.facts.fact import Element, Fact
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Node, Value
from tracer.steps.record import Ref, Visit

FRESH = Cause(CauseKind.INPUT)
_MOST_CONSTANTS = 64  # tensors that make one constant
_OPEN_END = 2**31 - 2  # a slice's end from here on means "to the end", and is no size

# A number in an op's operands or results: which tensor, which index, and whether it is an element.
Slot: TypeAlias = tuple[int, int, bool]


class ReplayMode(NamedTuple):
    """Which of an op's numbers stay numbers in a replay. The others become symbols."""

    ones: bool = True  # a size of 1 broadcasts, and a fresh symbol would not
    lists: bool = True  # the contents of integer constants
    float_shapes: bool = True  # of short float tensors, which may be scales or a small bias
    float_values: bool = True


# The replays to try, in order. The first leaves out the values of floats: they differ from layer to
# layer, which would stop the layers from sharing a replay, and few rules read them.
REPLAYS = (
    ReplayMode(float_values=False),
    ReplayMode(),
    ReplayMode(float_shapes=False, float_values=False),
    ReplayMode(ones=False),
    ReplayMode(lists=False),
)


class Formula(Struct, eq=False):
    """One size of a result, in terms of fresh symbols."""

    dim: Expr
    slots: dict[str, Slot]  # what each of its symbols stands for
    is_symbol: bool


class Replay:
    """The results of an op's rule on fresh symbols."""

    def __init__(self, results: Sequence[Fact | None], slots: dict[str, Slot]) -> None:
        self._results, self._slots = results, slots
        self._formulas: dict[Slot, Formula | None] = {}

    def formula(self, result: Slot) -> Formula | None:
        """The formula for one number of the results; None unless the operands alone decide it."""
        if result not in self._formulas:
            place, index, in_contents = result
            fact = self._results[place] if self._results else None
            dim, found = fact and number_in(fact, index, in_contents), None
            if isinstance(dim, Expr) and all(one in self._slots for one in dims.symbols(dim)):
                slots = {str(one): self._slots[one] for one in dims.symbols(dim)}
                found = Formula(dim, slots, dim.atom in slots)
            self._formulas[result] = found
        return self._formulas[result]


def number_in(fact: Fact, index: int, in_contents: bool) -> Dim | None:
    row = (fact.contents if in_contents else fact.shape) or ()
    found = row[index] if index < len(row) else None
    return found if isinstance(found, (int, Expr)) else None


class _Free(NamedTuple):
    """In an operand's template, a number that becomes a symbol."""

    low: float


_SIZE = _Free(1)
_Numbers: TypeAlias = tuple[Element | _Free, ...]
# An operand's type, shape and contents, and whether it stays as it is.
_Template: TypeAlias = tuple[str | None, _Numbers | None, _Numbers | None, bool]


class Formulas:
    """Replays the ops of one trace, and caches the replays."""

    def __init__(self, trace: Trace) -> None:
        self._replayer = Replayer(trace)
        self._replays: dict[Hashable, Replay] = {}
        self._by_visit: dict[tuple[Visit, ReplayMode], Replay] = {}
        self._attributes: dict[int, Hashable] = {}

    def replay(self, visit: Visit, mode: ReplayMode) -> Replay:
        """The replay of an op. Its slots number the operands without the omitted optional ones."""
        if (replay := self._by_visit.get((visit, mode))) is None:
            inputs = visit.inputs
            templates = [_template(ref, mode) for ref in inputs if ref]
            parts: list[Hashable] = [self._node_key(visit.node), *templates]
            first: dict[Ref | None, int] = {}
            for place, ref in enumerate(inputs):  # operands that repeat, or have no template
                is_plain = ref and ref.fact.held is None and ref.fact.shape is not None
                parts.append(first.setdefault(ref, place) if is_plain else ref)
            if (replay := self._replays.get(key := tuple(parts))) is None:
                replay = self._replays[key] = self._replayed(visit, templates)
            self._by_visit[visit, mode] = replay
        return replay

    def _node_key(self, node: Node) -> Hashable:
        """A key that is equal for nodes which have the same rule and attributes."""
        if (attributes := self._attributes.get(id(node.attributes))) is None:
            attributes = self._attributes[id(node.attributes)] = _attributes_key(node)
        # In some formats a result's stated type is an argument of the op.
        stated = [value and (value.declared,) for value in node.outputs]
        return node.dialect, node.op, node.rule, node.version, attributes, *stated

    def _replayed(self, visit: Visit, templates: list[_Template]) -> Replay:
        slots: dict[str, Slot] = {}
        knowledge = self._replayer.knowledge

        def symbols(numbers: _Numbers, operand: int, in_contents: bool) -> tuple[Element, ...]:
            made: list[Element] = []
            for index, number in enumerate(numbers):
                if isinstance(number, _Free):
                    # Symbols sort as text, and the first operand's should come first.
                    name = f"_fresh{len(knowledge.symbols):09}"
                    number = knowledge.new(name, FRESH, number.low)
                    slots[str(number)] = operand, index, in_contents
                made.append(number)
            return tuple(made)

        stand_ins: dict[Ref, Ref] = {}
        for operand, (ref, template) in enumerate(zip(filter(None, visit.inputs), templates)):
            if ref in stand_ins:
                continue
            dtype, shape, contents, stays = template
            if stays:
                stand_ins[ref] = ref
            elif contents is not None:
                fact = Fact(dtype, ref.fact.shape, symbols(contents, operand, True))
                stand_ins[ref] = Ref(fact, None, Cause(CauseKind.UNTRACKED))
            else:
                sizes = symbols(shape or (), operand, False)
                shape = tuple([size for size in sizes if isinstance(size, int | Expr)])
                fact = Fact(dtype, shape, None, None, ref.fact.held)
                stand_ins[ref] = Ref(fact, None, Cause(CauseKind.DATA))
        again = self._replayer.replay(visit, [ref and stand_ins[ref] for ref in visit.inputs])
        results = again.outputs if again else ()
        return Replay([ref.fact if ref else None for ref in results], slots)


def is_constant(ref: Ref) -> bool:
    """Whether constants alone make a tensor, with no input's shape involved."""
    if ref.constant:
        return True
    if ref.origin and ref.origin.kind is CauseKind.DATA and isinstance(ref.origin.site, Value):
        return False  # it has an input's data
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


def _attributes_key(node: Node) -> Hashable:
    """A key that is equal for equal attributes; the node itself if they cannot be hashed."""
    try:
        hash(key := _frozen(dict(node.attributes)))
    except (TypeError, RecursionError):
        return node
    return key


def _frozen(value: object) -> object:
    """With tuples in the place of lists and dicts."""
    if isinstance(value, dict):
        return dict, *[(name, _frozen(one)) for name, one in value.items()]
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _template(ref: Ref, mode: ReplayMode) -> _Template:
    fact = ref.fact
    if fact.shape is None:
        return fact.dtype, None, None, True
    is_float = fact.dtype in FLOATS
    if fact.contents is None or (is_float and not mode.float_shapes) or _holds_data(ref):
        return fact.dtype, _freed(fact.shape, mode), None, False
    if not (mode.lists and is_constant(ref)):
        return fact.dtype, fact.shape, _freed(fact.contents, mode), False
    if is_float and not mode.float_values:
        return fact.dtype, fact.shape, None, False
    return fact.dtype, fact.shape, fact.contents, True


def _freed(numbers: tuple[Element, ...], mode: ReplayMode) -> _Numbers:
    """The numbers, with a `_Free` in the place of each that becomes a symbol."""
    freed: list[Element | _Free] = []
    for one in numbers:
        if type(one) is Expr:
            freed.append(_SIZE if (low := dims.least(one)) >= 1 else _Free(low))
        else:
            is_size = isinstance(one, int) and mode.ones < one < _OPEN_END
            freed.append(_SIZE if is_size else one)
    return tuple(freed)


def _holds_data(ref: Ref) -> bool:
    """Whether a tensor's contents are symbols for data, such as a few token ids, and not sizes."""
    if ref.origin is None or ref.origin.kind is not CauseKind.DATA:
        return False
    return all(isinstance(one, Expr) and dims.least(one) < 0 for one in ref.fact.contents or ())
