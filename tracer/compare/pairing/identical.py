"""Hashable forms of meanings and constants, so that equal ones in the two models can meet."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Mapping
from ctypes import c_float
from dataclasses import is_dataclass
from typing import Any

from tracer import dims
from tracer.compare.steps.constants import is_leaf
from tracer.compare.steps.flow import Flow
from tracer.dims import Kind
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph
from tracer.meanings.control import Choose, Control
from tracer.meanings.creation import Sizes
from tracer.meanings.lookup import FillTable, Table
from tracer.meanings.meaning import Meaning
from tracer.meanings.shape_only import Opaque, Stated
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.graph import in_order
from tracer.steps.passes.angles import RotaryByTable
from tracer.steps.passes.attention import PlainAttention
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

    def whole(self, flow: Flow, op: Step) -> Hashable:
        """All that decides an op's results, other than its data."""
        constants = [self.constant(flow, ref) for ref in op.operands if ref not in flow.data]
        return meaning_key(flow.trace, op), len(op.results), *constants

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
            else:
                stored = ref.constant
                quantization = ref.value.quantization if ref.value else None
                key = plain(stored or (ref.fact.dtype, ref.fact.shape, ref.fact.contents))
                key = key, plain(quantization)
            known[ref] = self._numbers.setdefault(key, len(self._numbers))
        return known[goal]


def meaning_key(trace: Trace, op: Step) -> Hashable:
    """All that decides an op's results, other than its operands."""
    meaning, node = op.meaning, op.site.node
    if isinstance(meaning, PlainAttention | RotaryByTable):
        return plain(meaning.essence()), unread(op)
    if not isinstance(meaning, STATED):
        return plain(meaning), unread(op)
    shapes = tuple([(ref.fact.dtype, plain(ref.fact.shape)) for ref in op.results])
    # No probe of a counter is sure to tell two limits apart.
    runs = plain([body.runs for body in op.site.bodies])
    if isinstance(meaning, Choose):
        return stated_kind(meaning), shapes, tuple(meaning.picks), unread(op)
    if isinstance(meaning, _BY_OPERANDS) or stated_kind(meaning) == "frozen variable":
        return stated_kind(meaning), shapes, runs, unread(op)
    functions = trace.model.functions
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


def unread(op: Step) -> Hashable:
    """The attributes of an op that may matter, and that no step reflects."""
    visit = op.site
    return visit.unread and plain({name: visit.node.attributes[name] for name in visit.unread})


def plain(value: Any) -> Hashable:
    kind = type(value)
    if kind in _ATOMS:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return c_float(value).value if value == value else "nan"  # formats store either width
    if kind in (tuple, list, range):
        return tuple([one if type(one) is int else plain(one) for one in value])
    if kind is Constant:
        payload = value.load()
        if isinstance(payload, bytes | memoryview):
            payload = hashlib.sha1(payload, usedforsecurity=False).digest()
        return value.dtype, value.shape, plain(payload), value.high_first, plain(value.coding)
    if isinstance(value, dims.Expr):
        # The inputs' symbols are shared. What any other stands for is among the op's operands.
        own = dict.fromkeys(one for one in dims.symbols(value) if one.cause.kind is not Kind.INPUT)
        renamed = {str(name): dims.symbol(f"_{at}", name.cause, 0) for at, name in enumerate(own)}
        return dims.substitute(value, renamed)
    if isinstance(value, Mapping):
        return tuple(sorted([(str(k), plain(one)) for k, one in value.items()], key=lambda x: x[0]))
    if kind is Sizes:
        return plain(value.fact), tuple([source[1:] for source in value.sources])
    if kind is Graph or callable(value):
        return None
    if is_dataclass(value):
        return kind.__name__, *[plain(getattr(value, name)) for name in kind.__dataclass_fields__]
    return bytes(value) if kind is memoryview else repr(value)
