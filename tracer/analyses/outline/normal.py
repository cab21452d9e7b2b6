"""Uses the diff's passes to find what a few ops compute, such as GELU or a causal mask."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from tracer.analyses.outline.block import NO_TRAITS, Traits
from tracer.analyses.outline.flow import OpFlow
from tracer.steps.graph import StepGraph, in_order
from tracer.steps.record import Ref, Step, Visit

_MOST_SPELLINGS = 200  # each takes some milliseconds; further ones go without these traits


class Recogniser:
    """Runs the passes once for each way in which a layer is written, and caches the result."""

    def __init__(self, flow: OpFlow) -> None:
        self._flow = flow
        self._found: dict[Hashable, Traits] = {}
        self._meanings: dict[int, int] = {}
        self._signatures: dict[Ref, int] = {}
        self.early: set[Visit] = set()  # ops that make a mask or positions of an input of floats

    def traits(
        self,
        key: Hashable,
        ops: Sequence[Visit],
        read: Callable[[StepGraph], Traits],
        with_masks: bool = True,
    ) -> Traits:
        """What `read` finds in the normal form of some ops. Ops with an equal `key` share it."""
        if key not in self._found and len(self._found) < _MOST_SPELLINGS:
            self._found[key] = read(self._normal_form(ops, with_masks))
        return self._found.get(key, NO_TRAITS)

    def spelling(self, step: Step) -> Hashable:
        """A step's meaning, and the single numbers among its operands."""
        meaning = step.meaning
        if id(meaning) not in self._meanings:
            self._meanings[id(meaning)] = self._flow.signatures[repr(meaning)]
        numbers = [ref.fact.size == 1 and self.signature(ref) for ref in step.operands]
        return self._meanings[id(meaning)], *numbers

    def signature(self, goal: Ref) -> int:
        """A number that is equal for tensors computed alike from the inputs and equal constants."""
        signatures, numbers = self._signatures, self._flow.signatures

        def step_of(ref: Ref) -> Step | None:
            is_open = ref not in signatures and ref.fact.contents is None and ref.step
            return ref.step if is_open and ref.step and self._is_aside(ref.step) else None

        def signature_of(ref: Ref) -> int:
            if ref not in signatures:
                array = ref.constant.read() if ref.constant and not ref.fact.contents else None
                held = ref.fact.contents if array is None else hash(array.tobytes())
                signatures[ref] = numbers[
                    ref.fact.dtype, self._flow.shape_signature(ref.fact), held
                ]
            return signatures[ref]

        for step in in_order([goal], step_of):
            whole = repr(step.meaning), *map(signature_of, step.operands)
            signatures.update({ref: numbers[whole, at] for at, ref in enumerate(step.results)})
        return signature_of(goal)

    def _is_aside(self, step: Step) -> bool:
        return not step.meaning.varies and (
            step.site in self._flow.auxiliary or step.site in self.early
        )

    @cached_property
    def _faulty(self) -> set[Visit | None]:
        return {finding.site for finding in self._flow.trace.errors}

    def _normal_form(self, ops: Iterable[Visit], with_masks: bool) -> StepGraph:
        """The normal form of some ops, and of those that make their constants and sizes.

        `with_masks` adds the ops that make their masks and tables. A failing op is left out.
        """
        from tracer.steps.passes.normal_form import run_early_passes, run_late_passes

        main, inside = self._flow.trace.main, dict.fromkeys(ops)

        def step_of(ref: Ref) -> Step | None:
            step = ref.step
            if step is None or step.meaning.varies or step.site in self._faulty:
                return None
            is_fixed = ref.origin is None or ref.fact.contents is not None or ref.fact.size == 1
            if not (with_masks or is_fixed or step.site in inside):
                return None
            is_whole = all(one.fact.shape is not None for one in (*step.operands, *step.results))
            return step if is_whole and (step.site in inside or self._is_aside(step)) else None

        read = {ref for op in inside for ref in op.inputs}
        ends = [ref for op in inside for ref in op.outputs if ref and ref not in read]
        steps = in_order(ends, step_of)
        given = [ref for step in steps for ref in step.operands if not step_of(ref)]
        given = [ref for ref in given if ref.origin and not ref.constant and not ref.fact.contents]
        inputs = [*dict.fromkeys([*main.inputs, *given])]
        graph = StepGraph(main, inputs, [*filter(step_of, ends)], (), (), steps)
        return run_late_passes(run_early_passes(graph), unpacks=False)
