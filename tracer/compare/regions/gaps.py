"""Finds what the results depend on and no step shows: missing bytes, unread attributes, files.

A gap is followed along the native ops, so it is found even where a pass removed its op. It becomes
a doubt in the first region that it reaches.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from tracer.compare.details import UncomparedEffect, UnreadAttributes
from tracer.compare.pairing.keys import STATED, unread_key
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.flow import DataFlow
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Node
from tracer.meanings.lookup import FillTable, ReadTable
from tracer.meanings.shape_only import ShapeOnly
from tracer.steps.graph import all_read
from tracer.steps.record import Ref, TracedBody, Visit


class Gap(NamedTuple):
    kind: ReasonKind  # of the doubt
    detail: Hashable = None  # unread attributes, or what is missing, or what an op does


Found: TypeAlias = Mapping[Gap, Visit | None]  # each with the op that has it
_WEIGHTS = Gap("absent")
_UNMODELLED = STATED | ShapeOnly


class Gaps:
    """The gaps of one model. `placed` are the native ops that are in a region."""

    def __init__(self, flow: DataFlow, placed: Container[Visit]) -> None:
        self._placed, self._assumed = placed, {one.constant for one in flow.trace.assumptions}
        self._own: dict[Visit, dict[Gap, Visit | None]] = {}
        self._carried: dict[Ref, Found] = {}
        self._reached: dict[Visit, Found] = {}
        for visit, gap in _own_gaps(flow):
            self._own.setdefault(visit, {})[gap] = visit
        is_lacking = any(one.code == "missing-weights" for one in flow.trace.model.notices)
        # What reaches an output or a variable past every region, and files that no op needs.
        self.rest: dict[Gap, Visit | None] = {_WEIGHTS: None} if is_lacking else {}
        if self._own or is_lacking or flow.lacks_bytes:
            self._follow(flow.trace.main)
            written = [one.written for one in flow.trace.graph.state if one.written]
            self.rest |= self._behind([*flow.trace.main.outputs, *written])

    def of(self, visits: Iterable[Visit]) -> Found:
        reached = self._reached
        return {gap: at for visit in visits for gap, at in reached.get(visit, {}).items()}

    def _follow(self, body: TracedBody) -> None:
        for visit in body.visits:
            for inner in visit.bodies:
                self._follow(inner)
            is_call = len(visit.bodies) == 1 and visit.bodies[0].runs == 1
            read = visit.bodies[0].outputs if is_call else all_read(visit)
            found = self._behind(read) | self._own.get(visit, {})
            if found and visit in self._placed:
                self._reached[visit] = found
            elif found:
                self._carried.update(dict.fromkeys(filter(None, visit.outputs), found))

    def _behind(self, refs: Iterable[Ref]) -> dict[Gap, Visit | None]:
        found: dict[Gap, Visit | None] = {}
        for ref in refs:
            found |= self._carried.get(ref, {})
            if _is_absent(ref.constant) or ref.value in self._assumed:
                found[_WEIGHTS] = None
        return found


def _own_gaps(flow: DataFlow) -> Iterator[tuple[Visit, Gap]]:
    for visit in flow.trace.visits():
        if visit.unread:
            yield visit, Gap("attribute", unread_key(visit))
        if (payload := visit.node.payload) and isinstance(payload.digest, Absent):
            yield visit, Gap("outside", f"needs {payload.digest.where}, which trace does not have")
    is_filled = FillTable in flow.trace.kinds()
    for step in flow.trace.graph.steps:
        visit, kind = step.site, type(step.meaning)
        if flow.lacks_bytes and any(_is_absent(ref.constant) for ref in step.operands):
            yield visit, _WEIGHTS  # also a constant that an attribute holds
        if kind is ReadTable and not is_filled:
            yield visit, Gap("outside", "reads a table whose entries trace does not know")
        elif isinstance(step.meaning, _UNMODELLED):
            if effect := _reach_outside(visit.node):
                yield visit, Gap("outside", f"{effect}, which trace does not look into")
            if any(
                type(one) is Constant and _is_absent(one) for one in visit.node.attributes.values()
            ):
                yield visit, _WEIGHTS
    for state in flow.trace.graph.state:
        # A graph that was not frozen has its weights in a checkpoint, whatever they start as.
        site = state.read.step.site if state.read and state.read.step else None
        is_weight = (
            state.is_followed and not state.written and (not state.initial or state.initial.origin)
        )
        if site and is_weight and site.node.dialect == "tensorflow":
            yield site, _WEIGHTS


def _is_absent(constant: Constant | None) -> bool:
    return constant is not None and isinstance(constant.payload, Absent)


def _reach_outside(node: Node) -> str | None:
    """How an op reads data from outside the model, if it does. Equal ops may then differ."""
    from tracer.effects import known

    name = known.name_of(node)
    if node.dialect == "tensorflow" and name in known.PATH_OPERANDS:
        effect: str | None = known.path_effect(name)
    else:
        effect = known.effect_of(node)
    return effect if effect in (known.READS, known.PYTHON) else None


def doubts_of(ours: Found, theirs: Found) -> list[Reason]:
    """The doubts for the gaps of both sides. Unread attributes that both have alike are none."""
    if not (ours or theirs):
        return []
    doubts = []
    before, after = (
        next((at for gap, at in own.items() if gap.kind == "attribute" and gap not in other), None)
        for own, other in ((ours, theirs), (theirs, ours))
    )
    if names := sorted({name for visit in (before, after) if visit for name in visit.unread}):
        doubts.append(Reason("attribute", UnreadAttributes(names), before, after))
    for gap in dict.fromkeys((*ours, *theirs)):
        if gap.kind != "attribute":
            effect = UncomparedEffect(gap.detail) if isinstance(gap.detail, str) else None
            doubts.append(Reason(gap.kind, effect, ours.get(gap), theirs.get(gap)))
    return doubts
