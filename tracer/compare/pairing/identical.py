"""Pairs the ops that are the very same on the very same operands. It needs no numbers."""

from __future__ import annotations

import hashlib
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from dataclasses import is_dataclass
from typing import Any

from tracer import dims
from tracer.compare.steps.constants import is_leaf
from tracer.compare.steps.flow import Flow
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Graph
from tracer.meanings.control import Choose, Control
from tracer.meanings.creation import Sizes
from tracer.meanings.lookup import FillTable, Table
from tracer.meanings.meaning import Meaning
from tracer.meanings.shape_only import Opaque, Stated
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step

_ATOMS = frozenset({int, str, bool, bytes, type(None)})
# Meanings that hold facts and no settings. For state and control flow, the operands say the rest.
_BY_OPERANDS = Control | Variable | ReadState | WriteState | Initialize | Table | FillTable
STATED = Stated | Opaque | _BY_OPERANDS


def stated_kind(meaning: Meaning) -> str:
    return meaning.name if isinstance(meaning, Stated) else type(meaning).__name__


class Keys:
    """Hashable forms of ops and constants. Equal ones, in either model, have equal keys."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._constants: dict[Ref, int] = {}
        self.absent: set[Ref] = set()  # constants that rest on missing bytes

    def whole(self, flow: Flow, op: Step) -> Hashable:
        """All that decides an op's results, other than its data."""
        constants = [self.constant(flow, ref) for ref in op.operands if ref not in flow.data]
        return self.meaning(flow, op), len(op.results), *constants

    def meaning(self, flow: Flow, op: Step) -> Hashable:
        """All that decides an op's results, other than its operands."""
        meaning, node = op.meaning, op.site.node
        if not isinstance(meaning, STATED):
            return plain(meaning), unread(op)
        shapes = tuple([(ref.fact.dtype, plain(ref.fact.shape)) for ref in op.results])
        # No probe of a counter is sure to tell two limits apart.
        runs = plain([body.runs for body in op.site.bodies])
        if isinstance(meaning, _BY_OPERANDS) or stated_kind(meaning) == "frozen variable":
            picks = tuple(meaning.picks) if isinstance(meaning, Choose) else ()
            return stated_kind(meaning), shapes, picks, runs, unread(op)
        functions = flow.trace.model.functions
        attributes = {}
        for name, value in node.attributes.items():
            listed = value if isinstance(value, list) else [value]
            bodies = [functions.get(one) if isinstance(one, str) else one for one in listed]
            if any(isinstance(body, Graph) for body in bodies):
                # A body that was traced is compared through the operands.
                attributes[name] = None if op.site.bodies else [id(body) for body in bodies]
            elif name[:1] != "_":
                attributes[name] = value
        return node.dialect, node.rule or node.op, plain(attributes), shapes, runs

    def constant(self, flow: Flow, goal: Ref) -> int:
        known = self._constants

        def step_of(ref: Ref) -> Step | None:
            step = flow.graph.step_of(ref)
            return None if ref in known or is_leaf(ref, step) else step

        steps = in_order([goal], step_of)
        for ref in (*[one for step in steps for one in step.operands], goal):
            if ref in known:
                continue
            step = step_of(ref)
            if step:
                operands = tuple([known[one] for one in step.operands])
                key: Hashable = plain(step.meaning), operands, step.results.index(ref)
                is_absent = not self.absent.isdisjoint(step.operands)
            else:
                stored = ref.constant
                quantization = ref.value.quantization if ref.value else None
                key = plain(stored or (ref.fact.dtype, ref.fact.shape, ref.fact.contents))
                key = key, plain(quantization)
                whole = ref.value and ref.value.constant
                is_absent = stored is not None and isinstance((whole or stored).payload, Absent)
            known[ref] = self._numbers.setdefault(key, len(self._numbers))
            if is_absent:
                self.absent.add(ref)
        return known[goal]


def unread(op: Step) -> Hashable:
    """The attributes of an op that may matter, and that no step reflects."""
    visit = op.site
    return visit.unread and plain({name: visit.node.attributes[name] for name in visit.unread})


def plain(value: Any) -> Hashable:
    kind = type(value)
    if kind in _ATOMS:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return float(value) if value == value else "nan"
    if kind in (tuple, list, range):
        return tuple([one if type(one) is int else plain(one) for one in value])
    if kind is Constant:
        payload = value.load()
        if isinstance(payload, bytes | memoryview):
            payload = hashlib.sha1(payload, usedforsecurity=False).digest()
        return value.dtype, value.shape, plain(payload), value.high_first, plain(value.coding)
    if isinstance(value, dims.Expr):
        # Symbols have names from the file. What they stand for is among the op's operands.
        names = list(dict.fromkeys(map(str, dims.symbols(value))))
        return "dim", plain(dims.substitute(value, dict.fromkeys(names, 1009)))
    if isinstance(value, Mapping):
        return tuple(sorted([(str(k), plain(one)) for k, one in value.items()], key=lambda x: x[0]))
    if kind is Sizes:
        return plain(value.fact), tuple([source[1:] for source in value.sources])
    if kind is Graph or callable(value):
        return None
    if is_dataclass(value):
        return kind.__name__, *[plain(getattr(value, name)) for name in kind.__dataclass_fields__]
    return bytes(value) if kind is memoryview else repr(value)


def identical_ops(before: Flow, after: Flow, twins: dict[Ref, Ref], keys: Keys) -> dict[Step, Step]:
    """Before's op for each of after's that has one. `twins` starts as the inputs, and grows."""
    waiting: defaultdict[Hashable, list[Step]] = defaultdict(list)
    for op in before.ops:
        waiting[tuple([ref if ref in before.data else None for ref in op.operands])].append(op)
    keyed: defaultdict[Hashable, deque[Step]] = defaultdict(deque)
    pairs = {}
    for op in after.ops:
        if any(ref in after.data and ref not in twins for ref in op.operands):
            continue
        operands = tuple(map(twins.get, op.operands))
        # Keys hash weights, so only the ops that can be reached get one.
        for other in waiting.pop(operands, ()):
            keyed[operands, keys.whole(before, other)].append(other)
        if others := keyed.get((operands, keys.whole(after, op))):
            pairs[op] = others.popleft()
            twins.update(zip(op.results, pairs[op].results))
    return pairs
