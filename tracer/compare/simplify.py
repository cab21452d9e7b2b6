"""One model's ops without those that the diff sees through, and how many each pass took."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracer.compare.steps.flow import Flow
from tracer.compare.steps.layers import sizes
from tracer.compare.steps.op_kinds import is_affine
from tracer.engine.record import Trace
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Graph
from tracer.meanings.contract import MatMul
from tracer.meanings.control import Control
from tracer.meanings.elementwise import Copy, PerChannel
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Pad
from tracer.meanings.reduce import BatchNorm
from tracer.meanings.reshaping import Transpose
from tracer.meanings.shape_only import Stated
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.record import Body, Ref, Step, Visit

PASSES = (
    "calls",
    "unused",
    "constants",
    "sizes",
    "identities",
    "transposes",
    "pads",
    "biases",
    "scales",
)


@dataclass(slots=True)
class Simplified:
    trace: Trace  # its main body has the ops that are left
    counts: dict[str, int]  # of the ops that each pass removed; constants are no ops


def simplified(trace: Trace) -> Simplified:
    visits, calls = _inlined(trace.main.visits)
    passes = _Passes(trace, visits)
    counts = dict.fromkeys(PASSES, 0) | {"calls": calls}
    for name in passes.removed.values():
        counts[name] += 1
    kept = [passes.rewired(visit) for visit in visits if visit not in passes.removed]
    read = {ref for visit in kept for inner in _with_bodies(visit) for ref in inner.inputs}
    read.update(trace.main.outputs)
    kept = [visit for visit in kept if not visit.is_constant or visit.outputs[0] in read]
    values, old = {ref.value for ref in read if ref}, trace.main.graph
    constants = [value for value in old.constants if value in values]
    graph = Graph(old.name, old.inputs, old.outputs, [visit.node for visit in kept], constants)
    main = Body(graph, trace.main.inputs, kept, trace.main.outputs)
    return Simplified(replace(trace, main=main), counts)


def _inlined(visits: Sequence[Visit]) -> tuple[list[Visit], int]:
    flat, calls, pending = [], 0, list(reversed(visits))
    while pending:
        visit = pending.pop()
        makers = [ref.step for ref in visit.outputs if ref and ref.step]
        joins = any(
            isinstance(step.meaning, Stated | Control) and step.site is visit for step in makers
        )
        works = any(type(step.meaning) is not Copy for step in visit.steps)
        if len(visit.bodies) == 1 and visit.bodies[0].runs == 1 and not joins and not works:
            calls += 1
            pending += reversed(visit.bodies[0].visits)
        else:
            flat.append(visit)
    return flat, calls


def _with_bodies(visit: Visit) -> Iterator[Visit]:
    found = [visit]
    for one in found:
        found += [inner for body in one.bodies for inner in body.visits]
    return iter(found)


class _Passes:
    def __init__(self, trace: Trace, visits: Sequence[Visit]) -> None:
        self.flow = flow = Flow(trace)
        self.removed: dict[Visit, str] = {}
        self._instead: dict[Ref, Ref] = {}  # a removed op's result, and what is read for it
        self._constants: dict[Ref, Ref] = {}
        self._ops: dict[Visit, list[Step]] = {}
        self._marked = {finding.site for finding in trace.findings}
        for op in flow.ops:
            self._ops.setdefault(op.site, []).append(op)
        live = self._live()
        for visit in visits:
            is_source = visit.is_constant or any(ref in flow.inputs for ref in visit.outputs)
            if not is_source and visit not in self._marked:
                name = self._idle(visit) if visit in live else "unused"
                self.removed |= {visit: name} if name else {}
        self._flat = {*visits}
        for op in flow.ops:
            self._fuse(op)

    def _live(self) -> set[Visit]:
        """The ops that an output depends on, those on constants too."""
        live: set[Visit] = set()
        pending = [*self.flow.trace.main.outputs, *[r for op in self.flow.ops for r in op.results]]
        pending += [ref for op in self.flow.effects for ref in op.operands]
        seen = set()
        while pending:
            if (ref := pending.pop()) in seen:
                continue
            seen.add(ref)
            pending += ref.step.operands if ref.step else ()
            if ref.visit and ref.visit not in live:
                live.add(ref.visit)
                pending += filter(None, ref.visit.inputs)
        return live | self._ops.keys()

    def _idle(self, visit: Visit) -> str | None:
        """The pass that removes a live op for doing nothing to the data."""
        flow, results = self.flow, [ref for ref in visit.outputs if ref]
        if visit.bodies:
            return None
        if visit in self._ops:
            is_sizes = all(
                ref.origin and not ref.origin.named and ref.fact.contents for ref in results
            )
            return "sizes" if results and is_sizes else None
        sources = [flow.graph.current(ref) for ref in results]
        if not any(ref in flow.data for ref in sources):
            return "constants"
        self._instead.update({ref: source for ref, source in zip(results, sources) if source})
        return "identities"

    def _fuse(self, op: Step) -> None:
        meaning, flow = op.meaning, self.flow
        first = self._feeder(op) if isinstance(meaning, Transpose) else None
        if first and _cancel(first.meaning, meaning):
            self._remove("transposes", first, op)
        if (
            isinstance(meaning, Conv)
            and (pad := self._feeder(op))
            and _is_spatial_pad(pad, meaning)
        ):
            self._remove("pads", pad)
        is_layer = isinstance(meaning, Conv | ConvTranspose | MatMul)
        if not is_layer or op.operands[1] in flow.data or not (shape := op.results[0].fact.shape):
            return
        layout = getattr(meaning, "result", None) or getattr(meaning, "data", None)
        axis, chain = layout.index("C") if layout else len(shape) - 1, [op]
        while (user := self._sole_user(chain[-1].results[0])) and _is_per_channel(flow, user, axis):
            chain.append(user)
        own = [one for one in chain[1:] if one.site is not op.site]
        is_bias = all(getattr(one.meaning, "function", "") in ("add", "sub") for one in own)
        self._remove("biases" if is_bias else "scales", *own)

    def _sole_user(self, ref: Ref) -> Step | None:
        users = self.flow.users(ref)
        return users[0] if len(users) == 1 and ref not in self.flow.outputs else None

    def _feeder(self, op: Step) -> Step | None:
        """The op that makes another's data for it alone."""
        return self.flow.maker.get(op.operands[0]) if self._sole_user(op.operands[0]) else None

    def _remove(self, name: str, *ops: Step) -> None:
        """Removes native ops, if these steps are all that they do."""
        visits = {op.site for op in ops}
        is_free = visits <= self._flat and visits.isdisjoint(
            (*self.removed.keys() & visits, *self._marked)
        )
        if is_free and all(one in ops for visit in visits for one in self._ops[visit]):
            self.removed.update(dict.fromkeys(visits, name))
            for op in ops:
                source = next(ref for ref in op.operands if ref in self.flow.data)
                self._instead.update(dict.fromkeys(op.results, source))

    def _folded(self, ref: Ref) -> Ref:
        """The result of a folded op as the constant that it has become. Its bytes are not made."""
        if (
            ref.visit
            and self.removed.get(ref.visit) == "constants"
            and ref.fact.dtype
            and ref.fact.size
        ):
            constant = Constant(ref.fact.dtype, sizes(ref), Absent("a folded op"))
            return self._constants.setdefault(ref, replace(ref, constant=constant))
        return ref

    def rewired(self, visit: Visit) -> Visit:
        """The visit, reading what is left of its operands."""
        inputs = []
        for ref in visit.inputs:
            while (
                ref and (source := self._instead.get(ref, self.flow.graph.current(ref))) is not ref
            ):
                ref = source
            inputs.append(ref)
        inputs = [new if new and new.value else old for new, old in zip(inputs, visit.inputs)]
        inputs = [self._folded(ref) if ref else None for ref in inputs]
        if (inputs == [*visit.inputs] and not visit.parent) or visit in self._marked:
            return visit
        node = replace(visit.node, inputs=[ref.value if ref else None for ref in inputs])
        return replace(visit, node=node, inputs=inputs, parent=None)


def _cancel(first: object, second: object) -> bool:
    if not isinstance(first, Transpose) or not isinstance(second, Transpose):
        return False
    if first.order is None or second.order is None:
        return first.order is second.order
    return [first.order[axis] % len(first.order) for axis in second.order] == [
        *range(len(first.order))
    ]


def _is_spatial_pad(op: Step, conv: Conv) -> bool:
    if not isinstance(op.meaning, Pad) or op.meaning.mode != "constant" or any(op.meaning.interior):
        return False
    if not all(ref.fact.is_concrete for ref in op.operands[1:]):
        return False
    before, after, *value = (ref.fact.contents or () for ref in op.operands[1:])
    padded = {axis for axis, pair in enumerate(zip(before, after)) if any(pair)}
    return padded <= {*spatial_axes(conv.data)} and not any(map(any, value))


def _is_per_channel(flow: Flow, op: Step, axis: int) -> bool:
    rank = len(op.results[0].fact.shape or ())
    if not is_affine(flow, op) or not rank:
        return False
    if isinstance(op.meaning, PerChannel | BatchNorm):
        return op.meaning.axis % rank == axis
    facts = [ref.fact for ref in op.operands if ref not in flow.data]
    return all(
        fact.size == 1
        or (
            fact.shape
            and rank - axis <= len(fact.shape) <= rank
            and fact.shape[axis - rank] == fact.size
        )
        for fact in facts
    )
