"""One model as a list of steps on data: calls inlined, constants folded, dead steps dropped.

Copies and changes of precision are no ops here. The order comes from the outputs and from the
order of operands, so it does not depend on the order of the file's nodes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tracer.compare.arrays.quantization import fake_levels, is_dynamic
from tracer.compare.steps.constants import NARROW, Constants
from tracer.compare.steps.loops import whole_loop
from tracer.engine.record import Trace
from tracer.ir.dtypes import FLOATS, integer_range
from tracer.meanings.elementwise import Cast, Copy, Dequantize, Quantize
from tracer.meanings.meaning import Meaning
from tracer.meanings.reshaping import Regrouping, Transpose
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.steps.record import Ref, Step, Visit

Range: TypeAlias = tuple[float, float]


@dataclass(slots=True, eq=False)
class Op:
    """A step on data, or with no meaning a native op that has no steps to show for itself."""

    meaning: Meaning | None
    operands: list[Ref]
    results: Sequence[Ref]
    visit: Visit
    index: int = 0
    hidden: int = 0  # this many last operands are not the meaning's, and only may matter

    @property
    def is_move(self) -> bool:
        return isinstance(self.meaning, Regrouping | Transpose)


class Flow:
    def __init__(self, trace: Trace, runs_loops: bool = False) -> None:
        """With `runs_loops`, a loop that can be run is one op, and its body's ops are none."""
        self.trace, self._runs_loops = trace, runs_loops
        self.constants = Constants({one.constant for one in trace.assumptions})
        # A runtime that goes on past a misfit, and drops elements, has still broken the model.
        self.errors = [
            one
            for one in trace.findings
            if one.severity == "error" or one.code == "dropped-elements"
        ]
        self.broken = {finding.site for finding in self.errors}
        self.inputs = list(trace.main.inputs)
        self.ops: list[Op] = []
        self.maker: dict[Ref, Op] = {}
        self.users: defaultdict[Ref, list[Op]] = defaultdict(list)
        self.data: set[Ref] = {ref for ref in self.inputs if ref.constant is None}
        self.same: dict[Ref, Ref] = {}  # every ref that was met, and the one that stands for it
        self.skipped: defaultdict[Ref, list[Step]] = defaultdict(list)  # copies and casts of it
        self.ranges: dict[Ref, Range] = {}  # what its quantisation can hold
        self.resolutions: dict[Ref, float] = {}  # and the step from one code to the next
        self.same.update({ref: ref for ref in self.inputs})
        self.outputs = [self._reach(ref) for ref in trace.main.outputs]
        self.effects = self._effects() if any(type(op.meaning) is Stated for op in self.ops) else []

    def root(self, ref: Ref) -> Ref:
        """The tensor that this one is only a rearrangement of."""
        while (op := self.maker.get(ref)) and op.is_move and op.operands[0] in self.data:
            ref = op.operands[0]
        return ref

    def readers(self, ref: Ref) -> list[Op]:
        """A tensor's users, less the quantising ones that were undone and so feed nothing."""
        return [
            op
            for op in self.users[ref]
            if type(op.meaning) is not Quantize
            or self.users[op.results[0]]
            or op.results[0] in self.outputs
        ]

    def range_of(self, ref: Ref) -> Range | None:
        """What quantisation lets through of a tensor, there or after the moves that follow."""
        found = self.ranges.get(ref)
        while self.ranges and len(users := self.readers(ref)) == 1 and users[0].is_move:
            if ref in self.outputs:
                break
            ref = users[0].results[0]
            if later := self.ranges.get(ref):
                found = _overlap(found or later, later)
        return found

    def _reach(self, goal: Ref) -> Ref:
        same = self.same
        pending: list[tuple[Ref, Op | None]] = [(goal, None)]
        entered: set[Ref] = set()
        while pending:
            ref, op = pending.pop()
            if ref in same:
                continue
            if op is not None:
                self._add(op, ref)
            elif ref.origin is None or ref in entered or (op := self._op_of(ref)) is None:
                same[ref] = ref
            else:
                entered.add(ref)
                pending.append((ref, op))
                pending += [(one, None) for one in reversed(op.operands) if one not in same]
        return same[goal]

    def _op_of(self, ref: Ref) -> Op | None:
        if self._runs_loops and (whole := whole_loop(ref)):
            return Op(whole, list(whole.operands), [ref], whole.loop.end.site)
        return _op_of(ref)

    def _add(self, op: Op, ref: Ref) -> None:
        meaning, step = op.meaning, ref.step
        op.operands = [self.same[one] for one in op.operands]
        is_data = meaning is None or meaning.varies or not self.data.isdisjoint(op.operands)
        if is_data and step and (source := self._passed_on(op, step)):
            self.same.update({result: result for result in op.results} | {op.results[0]: source})
            self.skipped[source].append(step)
            return
        self.same.update({result: result for result in op.results})
        if is_data:
            self._keep(op)

    def _keep(self, op: Op) -> None:
        op.index = len(self.ops)
        self.ops.append(op)
        for result in op.results:
            self.maker[result] = op
            self.data.add(result)
        for operand in op.operands:
            if operand in self.data:
                self.users[operand].append(op)

    def _passed_on(self, op: Op, step: Step) -> Ref | None:
        """The operand, if the step gives it back but for rounding."""
        meaning, first = op.meaning, op.operands[0] if op.operands else None
        if type(meaning) is Copy or is_dynamic(meaning):
            return first
        if type(meaning) is Cast:
            old = step.operands[0].fact.dtype
            return first if old == meaning.dtype or {old, meaning.dtype} <= FLOATS else None
        if first is None:
            return None
        if levels := fake_levels(meaning):
            limits = self._numbers(op)
            if not limits or limits[2:] not in ([], limits[:2]):
                return None
            self._limit(first, (limits[0], limits[1]), (limits[1] - limits[0]) / (levels - 1))
            return first
        if not isinstance(meaning, Quantize | Dequantize):
            return None
        if len(op.operands) > 1:
            return self._unquantized(op)
        coded = step.results[0] if type(meaning) is Quantize else step.operands[0]
        if (stated := coded.value and coded.value.quantization) and stated.axis is None:
            self._note_range(first, coded, stated.scale[0], (stated.zero_point or [0])[0])
        return first

    def _unquantized(self, op: Op) -> Ref | None:
        """For a step with its scale as an operand, the reals that it gives back, if it does."""
        first, coding = op.operands[0], self._coding(op)
        if coding is None:
            return None
        if type(op.meaning) is Quantize:
            self._note_range(first, op.results[0], *coding)
            return None
        inverse = self.maker.get(first)
        if inverse and type(inverse.meaning) is Quantize and self._coding(inverse) == coding:
            self.skipped[inverse.operands[0]] += filter(None, [first.step])
            return inverse.operands[0]
        # A scale that is chosen at run time is taken as 1, which leaves the reals as they were.
        return first if coding == (1, 0) and first.fact.dtype in FLOATS else None

    def _coding(self, op: Op) -> tuple[float, float] | None:
        """The scale and the zero point, if the whole tensor has one of each."""
        numbers = [*self._numbers(op), 0]
        return (numbers[0], numbers[1]) if len(numbers) > 1 else None

    def _numbers(self, op: Op) -> list[float]:
        """The operands after the first, if each is one number."""
        arrays = [None if r in self.data else self.constants[r].array for r in op.operands[1:]]
        numbers = [array.item() for array in arrays if array is not None and array.size == 1]
        return numbers if len(numbers) == len(arrays) else []

    def _note_range(self, ref: Ref, coded: Ref, scale: float, zero: float) -> None:
        if (dtype := coded.fact.dtype) and dtype in NARROW:
            low, high = integer_range(dtype)
            self._limit(ref, ((low - zero) * scale, (high - zero) * scale), scale)

    def _limit(self, ref: Ref, limits: Range, resolution: float) -> None:
        self.resolutions[ref] = max(self.resolutions.get(ref, 0), resolution)
        self.ranges[ref] = _overlap(self.ranges.get(ref, limits), limits)

    def _effects(self) -> list[Op]:
        """Adds the ops that no output needs, but that may change state or steer a loop."""

        def is_effect(visit: Visit) -> bool:
            is_seen = any(ref in self.same for ref in visit.outputs if ref)
            touches = any(map(self._is_state, filter(None, visit.inputs)))
            return touches and not is_seen and not visit.bodies

        def place(visit: Visit) -> tuple[str, list[tuple[int, str]]]:
            """An order that the file's does not sway."""
            given = [self.same.get(ref, ref) for ref in visit.inputs if ref]
            return visit.node.op, [
                (op.index, "")
                if (op := self.maker.get(ref))
                else (-1, ref.visit.node.op if ref.visit else "")
                for ref in given
            ]

        effects = []
        for visit in sorted(filter(is_effect, self.trace.visits()), key=place):
            given = [ref for ref in visit.inputs if ref]
            op = Op(None, [self._reach(ref) for ref in given], (), visit)
            self._keep(op)
            effects.append(op)
        return effects

    def _is_state(self, ref: Ref) -> bool:
        while ref.step and type(ref.step.meaning) is Copy:
            ref = ref.step.operands[0]
        meaning = ref.step.meaning if ref.step else None
        return isinstance(meaning, Stated) and meaning.name == "variable" and ref in self.same


def _overlap(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def _op_of(ref: Ref) -> Op | None:
    """What makes a tensor, with its operands as the trace has them; None for a constant."""
    step, visit = ref.step, ref.visit
    if step is None:
        if ref.constant or visit is None:
            return None
        results = [one for one in visit.outputs if one and not one.step]
        return Op(None, _all_read(visit), results, visit)
    op = Op(step.meaning, list(step.operands), step.results, step.site)
    if type(step.meaning) is Stated:
        # A loop's test and its limit are no operands of the step that ends it.
        more = _all_read(step.site) if step.meaning.name in ("loop", "branch") else []
    elif step.site.bodies and type(step.meaning) is ShapeOnly:
        more = [ref for body in step.site.bodies for ref in body.outputs]  # such as a comparator
    else:
        # Sizes that a rule read from data come back as a literal, which has lost its source.
        is_cut_off = any(r.origin and not (r.step or r.value or r.constant) for r in step.operands)
        more = [one for one in step.site.inputs if one] if is_cut_off else []
    more = [one for one in more if one not in step.results]
    op.operands += more
    op.hidden = len(more)
    return op


def _all_read(visit: Visit) -> list[Ref]:
    return [*filter(None, visit.inputs), *[ref for body in visit.bodies for ref in body.outputs]]
