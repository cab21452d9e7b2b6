"""Turns the NodeDefs of a graph or a function body into linked nodes.

It also links the pushes and pops of a TF1 loop's gradient, which no edge joins.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from typing import Any

from msgspec import Struct, field

from tracer.formats.limits import MOST_RESULTS, ResultCount
from tracer.formats.tensorflow.debug_info import DebugInfo
from tracer.formats.tensorflow.nodedef import AttributeReader
from tracer.formats.tensorflow.outputs import Args, result_positions
from tracer.ir.constant import Constant
from tracer.ir.dtypes import FLOATS
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order

# TensorFlow's name for these stacks. Of others, nothing says that the pushes come first.
_FORWARD_ACCUMULATOR = re.compile(r"(.*/)?f_acc(_\d+)?")
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "_Arg"})
_CONSTANTS = frozenset({"Const", "HostConst"})
_BACK_EDGES = frozenset({"NextIteration", "RefNextIteration"})
# These handles are scalars, but TensorFlow stores the shape (2,) of its older string handles.
_WRONGLY_STORED_SHAPES = frozenset(
    {"StackV2", "TensorArrayV3", "TensorArrayGradV3", "TensorArrayGradWithShape"}
)
_NAME = re.compile(r"[A-Za-z0-9.][\w.\-/>]*", re.ASCII)
_NAME_BYTES = b"._-/>\0" + bytes(filter(lambda code: chr(code).isalnum(), range(128)))
_GATES = frozenset({"Switch", "RefSwitch", "_SwitchN", "Merge", "RefMerge"})


def link_stacks(nodes: Sequence[Node]) -> None:
    """Gives each pop in the gradient of a TF1 loop the attribute `_pushed`.

    It pops what the forward loop pushed, but no edge joins the two. The attribute is the pushed
    Value.
    """
    stacks: dict[Value | None, Node] = {}
    pushed: dict[Node, list[Value | None]] = {}
    pops = []
    for node in nodes:
        stack = stacks.get(node.inputs[0]) if node.inputs else None
        if node.op in ("Stack", "StackV2") and _FORWARD_ACCUMULATOR.fullmatch(node.name):
            stacks[node.outputs[0]] = node
        elif stack and node.op.endswith(("Enter", "Switch")):
            stacks.update(dict.fromkeys(node.outputs, stack))
        elif stack and node.op.startswith("StackPush"):
            pushed.setdefault(stack, []).extend(node.inputs[1:])
        elif stack and node.op.startswith("StackPop"):
            pops.append((node, stack))
    for node, stack in pops:
        if len(pushed.get(stack, ())) == 1:
            node.attributes = {**node.attributes, "_pushed": pushed[stack][0]}


class FileContext(Struct, frozen=True):
    """What all the graphs of one file share."""

    attributes: AttributeReader
    output_args: Mapping[str, Args]
    producer: int
    debug: DebugInfo
    weights: Mapping[str, Constant] = field(default_factory=dict)  # by Const node, if kept apart
    is_imported: bool = True  # by TensorFlow, which is stricter than TFJS
    results: ResultCount = field(default_factory=ResultCount)


class NodesByName:
    """The nodes of one graph, by name. `function` is empty for the top-level graph."""

    def __init__(
        self,
        context: FileContext,
        node_defs: Iterable[Any],
        function: str = "",
        arguments: Mapping[str, Value] | None = None,
    ) -> None:
        self._context, self._function = context, function
        self._arguments, self._has_stacks = arguments or {}, bool(context.debug)
        self.nodes: dict[str, Node] = {}
        self._results: dict[str, list[Value]] = {}
        self._starts: dict[str, dict[str, int]] = {}  # for ops whose args are known
        self._guessed: dict[str, dict[tuple[str, int], int]] = {}
        self._in_order = True
        # The first result of each node that has its inputs, by the name that later nodes use.
        self._linked: dict[str, Value | None] = {}
        pending = [(self._add(node_def), node_def.input[:]) for node_def in node_defs]
        for node, references in pending:
            self._link(node, references)
            is_read_by_name = node.outputs and node.name not in self._arguments
            self._linked[node.name] = node.outputs[0] if is_read_by_name else None
        for name in _forbidden_names(self.nodes):
            self._report_invalid(
                self.nodes[name], "TensorFlow forbids its name", "use A-Z a-z 0-9 . _ - /"
            )

    def graph(
        self, name: str, inputs: list[Value], outputs: list[Value], nodes: list[Node]
    ) -> Graph:
        back_edges = frozenset(
            self._results[node.name][0] for node in nodes if node.op in _BACK_EDGES
        )
        ordered = nodes if self._in_order else running_order(nodes, back_edges)
        if back_edges:
            link_stacks(ordered)
        is_gated = any(node.op in _GATES for node in nodes)
        return Graph(name, inputs, outputs, ordered, back_edges=back_edges, is_gated=is_gated)

    def producer(self, reference: str) -> Node | None:
        """The node that a reference such as `node:1` names, if there is one."""
        name = reference.partition(":")[0]
        # The TFJS converter puts the function's name before its constants, but not in its `ret`.
        return self.nodes.get(name) or self.nodes.get(f"{self._function}/{name}")

    def value(self, reference: str, reader: str) -> Value:
        """The tensor `node`, `node:1` or, in a function, `argument` or `node:arg:0`."""
        name, _, port = reference.partition(":")
        if name in self._arguments and port in ("", "0"):
            return self._arguments[name]
        node = self.nodes.get(name) or self.producer(name)
        if node is None:
            raise InputError(f"{self._place(reader)} reads {reference}, but no node has that name")
        if node.name not in self._linked:
            self._in_order = False
        results = self._results[node.name]
        index = self._index(node, port) if port else 0
        if index and len(results) <= index < MOST_RESULTS and node.name not in self._starts:
            self._context.results.add(index + 1 - len(results))
            results += [Value(f"{name}:{i}") for i in range(len(results), index + 1)]
        if index is None or index >= len(results):
            raise InputError(
                f"{self._place(reader)} reads {reference}, but that {node.op} has no such output"
            )
        return results[index]

    def _index(self, node: Node, port: str) -> int | None:
        """The index of the result that `port` names: "1", "arg" or "arg:1". None if invalid."""
        arg, _, digits = port.rpartition(":")
        if not digits.isdecimal():
            arg, digits = port, "0"
        if len(digits) > 9:
            return None
        if not arg:
            return int(digits)
        if node.name in self._starts:
            start = self._starts[node.name].get(arg)
            return None if start is None else start + int(digits)
        # An op with one output, or a custom one. The order of a custom op's args is unknown.
        slots = self._guessed.setdefault(node.name, {})
        if (arg, int(digits)) not in slots:
            is_first_arg = all(other == arg for other, _ in slots)
            slots[arg, int(digits)] = int(digits) if is_first_arg else max(slots.values()) + 1
            if not is_first_arg:
                for value in self._results[node.name]:
                    value.declared = None
        return slots[arg, int(digits)]

    def _add(self, node_def: Any) -> Node:
        context, name, op = self._context, node_def.name, node_def.op
        if name in self.nodes:
            raise InputError(f"{self._place(f'the name {name!r}')} is given to two nodes")
        if not op:
            raise InputError(f"{self._place(f'node {name!r}')} names no op")
        attributes, types, inline = context.attributes.of_node(node_def.attr[:], op in _CONSTANTS)
        if (args := context.output_args.get(op)) is None:
            count = len(types) or 1
        else:
            self._starts[name], count = result_positions(name, args, attributes)
            context.results.add(count)
        results = self._results[name] = [Value(f"{name}:0", None, None, name)] if count else []
        if count > 1:
            results += [Value(f"{name}:{index}") for index in range(1, count)]
        if op in _CONSTANTS and results:
            results[0].constant = self._constant(name, inline, attributes.get("dtype"))
        elif (
            len(types) == count
            and op not in _WRONGLY_STORED_SHAPES
            and attributes.get("T") != "resource"
        ):
            for value, declared in zip(results, types):
                value.declared = declared
        node = Node(name, "tensorflow", op, (), results, attributes, context.producer)
        if self._has_stacks or node_def.HasField("experimental_debug_info"):
            argument = next(iter(self._arguments), "")
            node.stated_origin = partial(context.debug.origin, node_def, self._function, argument)
        self.nodes[name] = node
        return node

    def _constant(self, name: str, inline: Any, dtype: Any) -> Constant:
        weights = self._context.weights
        apart = weights.get(f"{self._function}/{name}") or weights.get(name)
        if apart is not None:
            return _retyped(apart, dtype)
        if not isinstance(inline, Constant):
            raise InputError(f"{self._place(f'the constant {name}')} has no value")
        self._context.attributes.check_length(name, inline)
        return inline

    def _link(self, node: Node, references: Iterable[str]) -> None:
        inputs = []
        after: list[Node] = []
        for reference in references:
            if not reference.startswith("^"):
                inputs.append(self._linked.get(reference) or self.value(reference, node.name))
                if after:
                    self._report_invalid(
                        node, "it lists a control input before a tensor", "list it last"
                    )
            elif before := self.producer(reference[1:]):
                after.append(before)
                if before.name not in self._linked:
                    self._in_order = False
            else:  # pruning tools leave these
                self._report_invalid(
                    node, f"it waits for {reference}, which is no node", "remove that input"
                )
        node.inputs, node.after = inputs, after or ()

    def _report_invalid(self, node: Node, message: str, advice: str) -> None:
        """Reports what TensorFlow would refuse when it imports the top-level graph."""
        if self._context.is_imported and not self._function:
            self._context.attributes.faults.add("invalid-graph", message, advice, node)

    def _place(self, what: str) -> str:
        return f"{what} in function {self._function}" if self._function else what


def _forbidden_names(names: Collection[str]) -> Iterable[str]:
    """The names that TensorFlow forbids. All are first checked as one string, which is quick."""
    joined = "\0".join(["", *names]).encode(errors="replace")
    is_odd = joined.translate(None, _NAME_BYTES) or re.search(rb"\0[_/>\0-]", joined)
    return filterfalse(_NAME.fullmatch, names) if is_odd else ()


def _retyped(stored: Constant, dtype: Any) -> Constant:
    """The constant with the graph's type. TFJS stores int64 as int32, and all floats as float32."""
    if not isinstance(dtype, str) or dtype == stored.dtype or "string" in (dtype, stored.dtype):
        return stored
    if stored.dtype in FLOATS and dtype not in FLOATS:
        return stored
    if not callable(stored.payload):
        return Constant(dtype, stored.shape, stored.payload)
    return Constant(dtype, stored.shape, lambda: stored.elements() or b"")
