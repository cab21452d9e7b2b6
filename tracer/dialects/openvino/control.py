"""State, branches and loops. Port maps are as tracer.formats.openvino.port_maps writes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, TypeAlias

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import element_type
from tracer.dialects.openvino.table import dialect
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import MOST_CONTENTS, Fact
from tracer.ir.graph import Graph
from tracer.ir.types import Interval
from tracer.meanings.creation import Fill
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Reverse, with_size
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes, Transpose
from tracer.meanings.shape_only import Stated
from tracer.meanings.state import ReadState, Variable, WriteState
from tracer.steps.record import Ref

Entry: TypeAlias = Mapping[str, Any]


def _variable(op: Lowering, *first: Ref) -> Ref:
    return op.emit(Variable(str(op.attr("variable_id", "")), Fact("resource", ())), *first)


@dialect.op("ReadValue")
def read_value(op: Lowering) -> Ref:
    held, first = _variable_type(op), op.optional(0)
    if first is None and held.size is not None:
        first = op.emit(Fill(), op.literal(held.sizes), op.literal(0, held.dtype))
    return op.emit(ReadState(held, at_start=True), _variable(op, *filter(None, [first])))


def _variable_type(op: Lowering) -> Fact:
    """The type of what ReadValue reads.

    Its operand is only the initial value. An earlier run may have left any value that the
    variable's stated type allows.
    """
    first, variable = op.optional(0), op.attr("variable_shape", None)
    start = op.fact(first) if first else op.declared()
    dtype = element_type(op, "variable_type", start.dtype)
    if variable is None:
        return Fact(dtype, start.shape, None, start.cause)
    if variable.shape is None:
        return Fact(dtype, None, None, op.scope.cause(CauseKind.DATA))
    shape = [
        dim
        if isinstance(dim, int)
        else op.scope.data_size("state", (isinstance(dim, Interval) and dim.high) or inf)
        for dim in variable.shape
    ]
    return Fact(dtype, tuple(shape))


@dialect.op("Assign")
def assign(op: Lowering) -> Ref:
    op.ignore("variable_shape", "variable_type")
    op.emit_all(WriteState(), _variable(op), op.input(0))
    return op.emit(Copy(), op.input(0))


def _call(op: Lowering, body: Graph, given: Mapping[int, Ref]) -> list[Ref]:
    """Traces a body on the inputs `given` by position. Any other input has its declared type."""
    arguments = [
        given.get(index) or op.stated(op.control.declared(value.declared))[0]
        for index, value in enumerate(body.inputs)
    ]
    return op.control.call(body, arguments)


def _connected(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that have an outer port, in the order of those ports."""
    return sorted([entry for entry in entries if entry["outer"] is not None], key=_outer_port)


def _outer_port(entry: Entry) -> int:
    return int(entry["outer"])


@dialect.op("If")
def branch(op: Lowering) -> list[Ref]:
    def arm(side: str) -> list[Ref]:
        ports = op.attr(f"{side}_port_map")
        given = {entry["inner"]: op.input(entry["outer"]) for entry in _connected(ports["inputs"])}
        made = _call(op, op.attr(f"{side}_body"), given)
        return [made[entry["inner"]] for entry in _connected(ports["outputs"])]

    op.ignore("then_body", "then_port_map", "else_body", "else_port_map")
    return op.control.branch(op.input(0), lambda: arm("then"), lambda: arm("else"))


@dialect.op("Loop")
def loop(op: Lowering) -> list[Ref]:
    (count,) = op.sizes(op.input(0), 1)
    return _LoopLowering(op).results(
        count if dims.least(count) >= 0 else None, op.input(1)
    )  # -1: any


@dialect.op("TensorIterator")
def tensor_iterator(op: Lowering) -> list[Ref]:
    ports = op.attr("port_map")
    counts = [_slice_count(op, entry) for entry in _connected(ports["inputs"]) if "axis" in entry]
    if not counts:
        is_joined = any("axis" in entry for entry in ports["outputs"])
        counts = [op.scope.unknown(op.scope.cause(CauseKind.UNSTATED)) if is_joined else 1]
    for other in counts[1:]:
        op.scope.equal(counts[0], other, what="lengths of the sliced inputs")
    return _LoopLowering(op).results(counts[0], None)


def _slice_count(op: Lowering, entry: Entry) -> Dim:
    """How many slices an input is cut into. An end of -1 is the place after the last element."""
    data = op.fact(op.input(entry["outer"]))
    if data.shape is None:
        return op.scope.unknown(op.scope.lost(data))
    axis = op.scope.axis(entry["axis"], len(data.shape))
    size, stride = data.shape[axis], entry["stride"] or op.invalid("its stride is 0")
    start, end = (at + size + 1 if at < 0 else at for at in (entry["start"], entry["end"]))
    low, high = (start, end) if stride > 0 else (end, start)
    op.scope.at_most(high, size, "out-of-range", what="end", axis=axis)
    return op.scope.divide(op.scope.count(high - low), abs(stride), what="stride", axis=axis)


class _LoopLowering:
    """Turns the body and the port map of a Loop or TensorIterator into a call of `control.loop`."""

    def __init__(self, op: Lowering) -> None:
        ports = op.attr("port_map")
        self.op, self.body = op, op.attr("body")
        self.inputs, self.outputs = _connected(ports["inputs"]), _connected(ports["outputs"])
        entries = ports["inputs"] + ports["outputs"]
        self.by_purpose = {entry.get("purpose"): entry["inner"] for entry in entries}
        self.given = {entry["inner"]: op.input(entry["outer"]) for entry in self.inputs}
        self.edges = [edge for edge in op.attr("back_edges") if edge[1] in self.given]
        self.carried = [result for result, _ in self.edges]
        self.stacked = [e for e in self.outputs if "axis" in e or e["inner"] not in self.carried]

    def results(self, limit: Dim | None, condition: Ref | None) -> list[Ref]:
        entry = [self.given[parameter] for _, parameter in self.edges]
        if condition is None:
            made = self.op.control.loop(entry, self._step, limit=limit)
        else:
            flag = self._scalar(condition)  # first, as in ONNX, so that such loops pair op by op
            made = self.op.control.loop(
                [flag, *entry], self._step, limit=limit, test=lambda now: now[0]
            )[1:]
        if any(_may_be_empty(stack) for stack in made[len(entry) :]):
            message = (
                "The shapes of its results are for one iteration or more. If none runs, OpenVINO"
                " gives size 0 to the dynamic axes of each result that is not carried."
            )
            self.op.scope.report("no-iteration", "note", message)
        stacks = iter(made[len(entry) :])
        return [
            self._unstacked(next(stacks), output)
            if output in self.stacked
            else made[self.carried.index(output["inner"])]
            for output in self.outputs
        ]

    def _scalar(self, flag: Ref) -> Ref:
        return self.op.emit(DropAxes(None), flag) if flag.fact.shape else flag

    def _step(self, counter: Ref, carried: list[Ref]) -> list[Ref]:
        given = self.given | {
            e["inner"]: self._slice(e, counter) for e in self.inputs if "axis" in e
        }
        flags = carried[: len(carried) - len(self.edges)]
        given |= {edge[1]: ref for edge, ref in zip(self.edges, carried[len(flags) :])}
        place = self.by_purpose.get("current_iteration")
        if place is not None:
            given[place] = self._counter(counter, place)
        made = _call(self.op, self.body, given)
        if flags and "execution_condition" in self.by_purpose:
            flags = [self._scalar(made[self.by_purpose["execution_condition"]])]
        nexts = [made[result] for result in self.carried]
        return [*flags, *nexts, *[made[entry["inner"]] for entry in self.stacked]]

    def _counter(self, counter: Ref, place: int) -> Ref:
        wanted = self.op.control.declared(self.body.inputs[place].declared)
        counter = self.op.emit(Cast(wanted.dtype or "int64"), counter)
        return self.op.emit(InsertAxes([0]), counter) if wanted.shape else counter

    def _slice(self, entry: Entry, counter: Ref) -> Ref:
        op, whole = self.op, self.given[entry["inner"]]
        fact, part, stride = op.fact(whole), entry["part_size"], entry["stride"]
        shape = fact.shape
        if shape is not None:
            axis = op.scope.axis(entry["axis"], len(shape))
            if _parts_fill_axis(entry, shape[axis]) and part <= MOST_CONTENTS:
                first = op.emit(Pointwise("mul"), counter, op.literal(stride, "int64"))
                offsets = op.literal([min(stride, 0) + at for at in range(part)], "int64")
                places = op.emit(Pointwise("add"), first, offsets)
                return op.emit(Gather(axis, checked=False), whole, places)
            shape = with_size(shape, axis, part)
        return op.emit(Stated("slice", [Fact(fact.dtype, shape, None, fact.cause)]), whole)

    def _unstacked(self, stack: Ref, entry: Entry) -> Ref:
        """The iterations' results joined along an axis, or else the last of them."""
        op, fact = self.op, stack.fact
        if fact.shape is None:
            return stack
        trips, shape = fact.shape[0], fact.shape[1:] or (1,)
        if trips == 0:
            cause = op.scope.cause(CauseKind.UNSTATED, "no iteration makes it")
            return op.emit(Stated("unstack", [Fact(fact.dtype, None, None, cause)]), stack)
        if "axis" not in entry:
            return op.emit(Gather(0, checked=False), stack, op.literal(-1, "int64"))
        axis = op.scope.axis(entry["axis"], len(shape))
        size = shape[axis] * trips
        if not _parts_fill_axis(entry, size) or shape[axis] != entry["part_size"]:
            joined = Fact(fact.dtype, with_size(shape, axis, size))
            return op.emit(Stated("unstack", [joined]), stack)
        stack = op.emit(Reverse([0]), stack) if entry["stride"] < 0 else stack
        if axis:
            order = [*range(1, axis + 1), 0, *range(axis + 1, len(fact.shape))]
            stack = op.emit(Transpose(order), stack)
        return op.emit(Flatten(axis, axis + 1), stack) if fact.shape[1:] else stack


def _may_be_empty(stack: Ref) -> bool:
    """Whether the sizes leave it open if any iteration adds to a stack of results."""
    trips = (stack.fact.shape or (0,))[0]
    return trips != 0 and dims.least(trips) <= 0


def _parts_fill_axis(entry: Entry, size: Dim) -> bool:
    """Whether the iterations' parts fill an axis from end to end, with no gap or overlap.

    Only then do the steps have values. Otherwise the runtime departs from the specification.
    """
    stride, part = entry["stride"], entry["part_size"]
    low, high = (entry["start"], entry["end"])[:: 1 if stride > 0 else -1]
    is_even = part == abs(stride) > 0 and (part == 1 or size % part == 0)
    return bool(is_even and low == 0 and high in (-1, size))
