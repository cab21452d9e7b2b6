"""Hashable keys for steps and constants. Equal ones have equal keys, in either model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from ctypes import c_float
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from tracer import dims
from tracer.compare.steps.constants import is_leaf
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.loops import WholeLoop
from tracer.dims import Cause, CauseKind
from tracer.engine.record import Trace
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Graph, Model, Node, Value
from tracer.meanings.control import Choose, Control
from tracer.meanings.creation import Sizes
from tracer.meanings.lookup import FillTable, Table
from tracer.meanings.meaning import Meaning
from tracer.meanings.shape_only import Opaque, ShapeOnly, Stated
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.graph import in_order
from tracer.steps.passes.angles import RotaryByTable
from tracer.steps.passes.attention import PlainAttention
from tracer.steps.record import Ref, Step, Visit

_ATOMS = frozenset({int, str, bool, bytes, type(None)})
# State and control flow: these meanings have no settings, so their operands decide the results.
_BY_OPERANDS = Control | Variable | ReadState | WriteState | Initialize | Table | FillTable
# Readers add these attributes to name operands. Others that start with `_` affect no value.
_OPERAND_NAMES = frozenset({"_operands", "_parameters", "_weights", "_outs"})
_WITH_NOTES = PlainAttention | RotaryByTable  # some of their fields do not change their values
STATED = Stated | Opaque | _BY_OPERANDS


def stated_kind(meaning: Meaning) -> str:
    return meaning.name if isinstance(meaning, Stated) else type(meaning).__name__


class StepKeys:
    """Makes keys for steps together with their constants. Use one instance for both models."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._constants: dict[Ref, int] = {}

    def whole(self, flow: DataFlow, op: Step) -> Hashable:
        """Everything that decides a step's results, except its operands that are data."""
        constants = [self.constant(flow, ref) for ref in op.operands if ref not in flow.data]
        return meaning_key(flow.trace, op), len(op.results), *constants

    def constant(self, flow: DataFlow, goal: Ref) -> int:
        """A number that is the same for constants which equal steps make from equal bytes."""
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
                key: Hashable = hashable(step.meaning), operands, step.results.index(ref)
            else:
                stored = ref.constant
                quantization = ref.value.quantization if ref.value else None
                key = hashable(stored or (ref.fact.dtype, ref.fact.shape, ref.fact.contents))
                key = key, hashable(quantization)
            known[ref] = self._numbers.setdefault(key, len(self._numbers))
        return known[goal]


def meaning_key(trace: Trace, op: Step) -> Hashable:
    """Everything that decides a step's results, except its operands."""
    meaning, visit, node = op.meaning, op.site, op.site.node
    if isinstance(meaning, _WITH_NOTES):
        return hashable(meaning.without_notes()), unread_key(visit)
    if isinstance(meaning, ShapeOnly):
        meaning = replace(meaning, attributes=without_bodies(trace.model, meaning.attributes))
        return hashable(meaning), unread_key(visit), _untraced(trace, visit), _payload(node)
    if not isinstance(meaning, STATED):
        return hashable(meaning), unread_key(visit)
    shapes = tuple([(ref.fact.dtype, hashable(ref.fact.shape)) for ref in op.results])
    # The trip count is part of the key, since a probe may not tell two counts apart.
    runs = hashable([body.runs for body in visit.bodies])
    if isinstance(meaning, Choose):
        return stated_kind(meaning), shapes, tuple(meaning.picks), unread_key(visit)
    if isinstance(meaning, _BY_OPERANDS) or stated_kind(meaning) == "frozen variable":
        return stated_kind(meaning), shapes, runs, unread_key(visit), _payload(node)
    # Where no rule read the op, nothing says that two of its versions mean the same.
    version = node.version if isinstance(meaning, Opaque) else None
    # A program that we cannot see works on codes, so their scales are among its settings.
    is_hidden = isinstance(meaning, Opaque) or (isinstance(meaning, Stated) and meaning.hides_work)
    ends = (*node.inputs, *node.outputs) if is_hidden else ()
    scales = hashable([value.quantization for value in ends if value and value.quantization])
    own = _node_key(trace.model, node), _untraced(trace, visit), version, scales
    return stated_kind(meaning), shapes, runs, own


def without_bodies(model: Model, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes with their subgraphs and function names left out. Bodies are compared apart."""
    return {name: None if _bodies_in(model, one) else one for name, one in attributes.items()}


def _node_key(model: Model, node: Node) -> Hashable:
    """A native op as the file states it, without its operands and its bodies."""
    stated = without_bodies(model, node.attributes)
    attributes = {k: one for k, one in stated.items() if k[:1] != "_" or k in _OPERAND_NAMES}
    left_out = [
        [at for at, one in enumerate(ends) if not one and any(ends[at:])]
        for ends in (node.inputs, node.outputs)
    ]
    return (
        node.dialect,
        node.rule or node.op,
        hashable(attributes),
        hashable(left_out),
        _payload(node),
    )


def _payload(node: Node) -> Hashable:
    return node.payload and node.payload.digest


def _bodies_in(model: Model, attribute: Any) -> list[Graph]:
    listed = attribute if isinstance(attribute, list) else [attribute]
    named = [model.functions.get(one) if isinstance(one, str) else one for one in listed]
    return [one for one in named if isinstance(one, Graph)]


def _untraced(trace: Trace, visit: Visit) -> Hashable:
    """A key for the bodies that the trace did not enter. The other bodies have become steps."""
    model, entered = trace.model, {body.graph for body in visit.bodies}
    listed = [_bodies_in(model, value) for _, value in sorted(visit.node.attributes.items())]
    graphs = [graph for some in listed for graph in some if graph not in entered]
    numbers = {graph: place for place, graph in enumerate(graphs)}
    places: dict[Value, int] = {}

    def place(value: Value | None) -> Hashable:
        if value is None or value in places:
            return value and places[value]
        if value.constant and not isinstance(value.constant.payload, Absent):
            return hashable(value.constant), hashable(value.quantization)
        return value  # from outside the body, or missing: it equals nothing in the other model

    keys: list[Hashable] = []
    for graph in graphs:  # it grows by the bodies within bodies
        places |= {value: len(places) + at for at, value in enumerate(graph.inputs)}
        for node in graph.nodes:
            made = [value for value in node.outputs if value and not value.constant]
            keys += _node_key(model, node), node.version, tuple(map(place, node.inputs))
            places |= {value: len(places) + at for at, value in enumerate(made)}
            for _, value in sorted(node.attributes.items()):
                for inner in _bodies_in(model, value):
                    graphs += [] if inner in numbers else [inner]
                    keys.append(numbers.setdefault(inner, len(numbers)))
        keys.append((len(graph.inputs), *map(place, graph.outputs)))
    return tuple(keys)


def unread_key(visit: Visit) -> Hashable:
    """A key for the attributes of an op that no rule has read, and that may affect its values."""
    return visit.unread and hashable({name: visit.node.attributes[name] for name in visit.unread})


def hashable(value: Any) -> Hashable:
    """A hashable copy of a meaning, a constant or any of their fields. Floats become float32."""
    kind = type(value)
    if kind in _ATOMS:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return c_float(value).value if value == value else "nan"  # formats store either width
    if kind in (tuple, list, range):
        return tuple([one if type(one) in _ATOMS else hashable(one) for one in value])
    if kind is Constant:
        payload = value.load()
        if isinstance(payload, bytes | memoryview):
            if value.size and not payload:
                return value  # type: ignore[no-any-return]  # its reader could not decode it
            import hashlib  # slow to load, and seldom needed

            payload = hashlib.sha1(payload, usedforsecurity=False).digest()
        return value.dtype, value.shape, hashable(payload), value.high_first, hashable(value.coding)
    if isinstance(value, dims.Expr):
        # Both models share the inputs' symbols. Any other symbol is decided by the operands.
        own = dict.fromkeys(
            one for one in dims.symbols(value) if one.cause.kind is not CauseKind.INPUT
        )
        if not own:
            return value
        renamed = {str(name): dims.symbol(f"_{at}", name.cause, 0) for at, name in enumerate(own)}
        return dims.substitute(value, renamed)
    if kind is Sizes:
        return hashable(value.fact), tuple([source[1:] for source in value.sources])
    if kind is Cause:  # its site leads to the whole trace
        return value.kind.name  # type: ignore[no-any-return]
    if kind is Graph or callable(value):
        return None
    if isinstance(value, WholeLoop):  # its fields lead to the whole graph
        return kind.__name__
    if isinstance(value, Struct):
        return kind.__name__, hashable(astuple(value))
    if isinstance(value, Mapping):
        return tuple(
            sorted([(str(k), hashable(one)) for k, one in value.items()], key=lambda x: x[0])
        )
    return bytes(value) if kind is memoryview else repr(value)
