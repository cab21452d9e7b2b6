"""Finds the ops that an error log names, and sets its shapes beside the traced ones."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tracer.analyses.browsing.wiring import stand_in
from tracer.analyses.explain.log_text import Complaint, LoggedShape, complaints, lines_of, shapes_in
from tracer.analyses.explain.op_index import OpIndex
from tracer.analyses.explain.pairing import Pairing, compared, paired
from tracer.analyses.explain.refused_input import refused_input
from tracer.analyses.sizes import Conditions, conditions_of, input_symbols
from tracer.engine.record import Trace
from tracer.steps.record import Visit

_AROUND = 6  # lines on each side of an error in which its shapes are looked for
_PARTICULAR = re.compile(r"\"[^\"]*\"|'[^']*'|\S*[/\d]\S*")  # the names and numbers in a message
_ENDING = 200  # characters of a message by which it is told from others


@dataclass(slots=True)
class Blame:
    visit: Visit
    complaint: Complaint
    pairings: list[Pairing]
    needs: Conditions  # what the op asks of the input sizes
    # "failing"; "input" if the runtime refused one; "last" if the log only ends at this op.
    kind: str = "failing"
    repeats: list[Visit] = field(default_factory=list)

    @property
    def sizes(self) -> dict[str, int]:
        """The input sizes of the log's run, if the op's operands show each that they depend on."""
        operands = [one for one in self.pairings if one.role == "input"]
        found = {
            str(size): logged
            for one in operands
            if one.relation == "same"
            for size, logged in zip(one.ref.fact.shape or (), one.logged or ())
            if logged is not None and input_symbols(size) == [str(size)]
        }
        needed = input_symbols(*[size for one in operands for size in one.ref.fact.shape or ()])
        return found if set(needed or ()) == found.keys() else {}


def explain(trace: Trace, log: str) -> list[Blame]:
    lines = lines_of(log)
    index, said = OpIndex(trace), list(complaints(lines))
    return (
        _refused_inputs(trace, said)
        or _failing_ops(trace, index, said, lines)
        or _last_logged(trace, index, lines)
    )


def _refused_inputs(trace: Trace, said: list[Complaint]) -> list[Blame]:
    blames = {}
    for complaint in said:
        if refused := refused_input(trace, complaint):
            ref, given = refused
            pairing = compared(ref, "input", given) if given else Pairing(ref, "input")
            visit = stand_in("input", ref.native, ref)
            blames[ref] = Blame(visit, complaint, [pairing], Conditions(), "input")
    return list(blames.values())


def _failing_ops(
    trace: Trace, index: OpIndex, said: list[Complaint], lines: list[str]
) -> list[Blame]:
    """One blame for each kind of message about one type of op."""
    blames: dict[tuple[str, str], Blame] = {}
    seen: set[Visit] = set()
    found = [(one, *index.find(one)) for one in said]
    is_any_sure = any(visit and is_sure for _, visit, is_sure in found)
    for complaint, visit, is_sure in found:
        if visit is None or visit in seen or (is_any_sure and not is_sure):
            continue
        seen.add(visit)
        kind = visit.node.op, _PARTICULAR.sub("", complaint.line[-10 * _ENDING :])[-_ENDING:]
        if kind in blames:
            blames[kind].repeats.append(visit)
        else:
            pairings = paired(visit, _shapes_for(visit, complaint, lines))
            blames[kind] = Blame(visit, complaint, pairings, _needs(trace, visit))
    return list(blames.values())


def _last_logged(trace: Trace, index: OpIndex, lines: list[str]) -> list[Blame]:
    for line in reversed(lines):
        complaint = Complaint(line, line)
        visit, is_sure = index.find(complaint)
        if visit and is_sure:
            pairings = paired(visit, shapes_in(line))
            return [Blame(visit, complaint, pairings, _needs(trace, visit), "last")]
    return []


def _needs(trace: Trace, visit: Visit) -> Conditions:
    return conditions_of([one for one in trace.requirements if one.site is visit])


def _shapes_for(visit: Visit, complaint: Complaint, lines: list[str]) -> list[LoggedShape]:
    if shapes := shapes_in(complaint.text):
        return shapes
    # The TFLite converter lists the types of the ops that it refused at the end, without names.
    own = {ref.fact.shape for ref in visit.inputs if ref and ref.fact.size}
    op = visit.node.rule or visit.node.op
    listed = (shapes_in(line) for line in lines if f".{op}(tensor<" in line)
    if shapes := next((shapes for shapes in listed if own & set(shapes)), []):
        return shapes
    at = lines.index(complaint.line)
    return shapes_in("\n".join(lines[max(at - _AROUND, 0) : at + _AROUND]))
