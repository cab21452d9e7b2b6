"""The step graph: a whole model as steps, with its calls inlined and its edges indexed.

`tracer.steps.building` makes one from a trace, and each pass makes a new one from an old one. A
tensor keeps its Ref until a pass replaces it, so it still knows its native value.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec import Struct, field

from tracer import dims
from tracer.ir.graph import Value
from tracer.ir.order import operands
from tracer.meanings.control import Choose, LoopEnd, LoopStart
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Step, TracedBody, Visit, visits_of

_User = TypeVar("_User")


class State(NamedTuple):
    """A variable. Its value before a run is like an input, and its last value like an output."""

    name: str
    initial: Ref | None  # its value before the first run, if the model states one
    read: Ref | None  # its value when a run begins, if anything reads that
    written: Ref | None  # its value when the run ends, if the run sets one that is followed
    is_followed: bool = True  # if not, a branch, a loop or an op without values may change it
    is_argument: bool = False  # an input that is changed in place, and that the caller owns
    # As they were before any pass: the steps that give `read`, and the one that stores `written`.
    readers: Sequence[Step] = ()
    writer: Step | None = None


class Removal(NamedTuple):
    """A step that a pass took away."""

    by: str  # the pass
    step: Step
    stand_in: Ref | None  # the tensor that has replaced its first result, if any


class Rounding(NamedTuple):
    """A cast or a quantisation that a pass has removed from a tensor."""

    dtype: str | None
    site: Visit
    limits: tuple[float, float] | None = None  # of the real numbers that its codes can hold
    resolution: float = 0  # from one code to the next


class StepGraph(Struct, eq=False, dict=True):
    """A model's steps in running order. Its *ends* are its inputs, outputs, state and effects."""

    main: TracedBody
    inputs: Sequence[Ref]
    outputs: Sequence[Ref]
    state: Sequence[State]
    effects: Sequence[Step]  # those of `steps` that may change state, in running order
    steps: Sequence[Step]  # each after the steps that make its operands
    # After the constants pass, steps on constants are here and not in `steps`. None is run yet.
    folded: Mapping[Ref, Step] | None = None
    replaced: Mapping[Ref, Ref] = field(default_factory=dict)
    merged: Mapping[Step, Sequence[Visit]] = field(default_factory=dict)
    removals: Sequence[Removal] = ()
    roundings: Mapping[Ref, Sequence[Rounding]] = field(default_factory=dict)

    __repr__ = object.__repr__

    @cached_property
    def maker(self) -> dict[Ref, Step]:
        return {ref: step for step in self.steps for ref in step.results}

    @cached_property
    def place(self) -> dict[Step, int]:
        return {step: place for place, step in enumerate(self.steps)}

    @cached_property
    def data(self) -> set[Ref]:
        """The tensors that constants alone do not fix."""
        data = {ref for ref in self.inputs if ref.constant is None}
        for step in self.steps:
            if is_on_data(step, data):
                data.update(step.results)
        return data

    @cached_property
    def use_counts(self) -> Counter[Ref]:
        """How often each tensor is an operand or an output."""
        return Counter([*[ref for step in self.steps for ref in step.operands], *self.outputs])

    @cached_property
    def symbols(self) -> dict[str, tuple[Ref, int]]:
        """Each symbol that is a size of an input, with the first input and axis that have it."""
        found: dict[str, tuple[Ref, int]] = {}
        for ref in self.inputs:
            for axis, size in enumerate(ref.fact.shape or ()):
                if isinstance(size, dims.Expr) and isinstance(size.atom, dims.Symbol):
                    found.setdefault(size.atom, (ref, axis))
        return found

    @cached_property
    def calls(self) -> set[Visit]:
        """The native ops that do nothing but run one body once."""
        working = {step.site for step in self.steps if type(step.meaning) is not Copy}
        having = (visit for visit in visits_of(self.main) if len(visit.bodies) == 1)
        return {visit for visit in having if visit.bodies[0].runs == 1} - working

    def inlined(self) -> list[Visit]:
        """The native ops with each call's in its place. Branches and loops keep their bodies."""
        reached: dict[Visit | None, None] = {None: None}
        for visit in visits_of(self.main):
            if visit.parent in reached and (visit.parent is None or visit.parent in self.calls):
                reached[visit] = None
        return [visit for visit in reached if visit and visit not in self.calls]

    def fixes(self, size: dims.Dim) -> bool:
        """Whether a dim depends only on the sizes of the inputs."""
        return all(symbol in self.symbols for symbol in dims.symbols(size))

    def step_of(self, ref: Ref) -> Step | None:
        """The step that makes a tensor, be it folded or not."""
        return self.maker.get(ref) or (self.folded.get(ref) if self.folded else None)

    def users(self, ref: Ref) -> Sequence[Step]:
        """The steps that read a tensor, in running order and once for each time."""
        return self._users.get(ref, ())

    def sources(self, ref: Ref) -> Sequence[Ref]:
        """The operands that a tensor is made from.

        For a branch or a loop, those that it may be a copy of.
        """
        step = self.step_of(ref)
        if step is None or not isinstance(step.meaning, Choose | LoopStart | LoopEnd):
            return step.operands if step else ()
        place = step.results.index(ref)
        if isinstance(step.meaning, Choose):
            return step.operands[1 + place :: len(step.results)]
        if isinstance(step.meaning, LoopEnd):
            start = self.maker[step.operands[-3]]
            return [step.operands[place], *start.operands[place : place + 1]]
        number = step.results[0]
        ends = [one for one in self.users(number) if isinstance(one.meaning, LoopEnd)]
        turns = [one for one in ends if one.operands[-3] is number]
        return [one.operands[place - 1] for one in (step, *turns) if place and one.operands]

    def producer(self, ref: Ref) -> Visit | None:
        """The native op that makes a tensor of the trace."""
        return next(iter(self._producers.get(ref, ())), None)

    def readers(self, ref: Ref) -> Sequence[Visit]:
        """The native ops that read a tensor of the trace, or whose bodies give it."""
        return self._readers.get(ref, ())

    def captures(self, visit: Visit) -> Mapping[Value, Ref]:
        """The outer tensors that an op's inline bodies read by name, even in an arm that is not
        taken.
        """
        return self._captures.get(visit, {})

    def capturers(self, ref: Ref) -> Sequence[Visit]:
        """The ops whose inline bodies read a tensor by name."""
        return self._capturers.get(ref, ())

    def followers(self, ref: Ref) -> list[Ref]:
        """The tensors that are computed from one directly."""
        return [result for step in self.users(ref) for result in step.results]

    def nodes(self, step: Step) -> Sequence[Visit]:
        """The native ops whose work a step does: its own, and those that passes merged into it."""
        return self.merged.get(step) or (step.site,)

    def current(self, ref: Ref) -> Ref:
        """What the passes have replaced a tensor by, or else the tensor itself."""
        while ref in self.replaced:
            ref = self.replaced[ref]
        return ref

    def root(self, ref: Ref) -> Ref:
        """The tensor that this one is only a reshape or a transpose of."""
        while (step := self.maker.get(ref)) and step.is_move and step.operands[0] in self.data:
            ref = step.operands[0]
        return ref

    @cached_property
    def _users(self) -> dict[Ref, list[Step]]:
        return _index((step, step.operands) for step in self.steps)

    @cached_property
    def _producers(self) -> dict[Ref, list[Visit]]:
        # A constant's own `visit` may be from a pass over a loop that was then made again.
        return _index((visit, filter(None, visit.outputs)) for visit in visits_of(self.main))

    @cached_property
    def _readers(self) -> dict[Ref, list[Visit]]:
        return _index((visit, dict.fromkeys(all_read(visit))) for visit in visits_of(self.main))

    @cached_property
    def _captures(self) -> dict[Visit, dict[Value, Ref]]:
        bodies = [self.main, *[body for visit in visits_of(self.main) for body in visit.bodies]]
        return dict(pair for body in bodies for pair in _captured_in(body, body is self.main))

    @cached_property
    def _capturers(self) -> dict[Ref, list[Visit]]:
        return _index((visit, named.values()) for visit, named in self._captures.items())


def _captured_in(body: TracedBody, is_main: bool) -> Iterator[tuple[Visit, dict[Value, Ref]]]:
    inputs = [ref.native for ref in body.inputs] if is_main else body.graph.inputs
    scope: dict[Value | None, Ref | None] = dict(zip(inputs, body.inputs))
    for visit in body.visits:
        scope.update(zip(visit.node.inputs, visit.inputs))
        scope.update(zip(visit.node.outputs, visit.outputs))
    for visit in body.visits:
        graphs = list(visit.node.bodies())
        named = [one for graph in graphs for node in graph.nodes for one in operands(node)]
        if named := named + [one for graph in graphs for one in graph.outputs]:
            yield visit, {value: ref for value in named if (ref := scope.get(value))}


def _index(readings: Iterable[tuple[_User, Iterable[Ref]]]) -> dict[Ref, list[_User]]:
    index: defaultdict[Ref, list[_User]] = defaultdict(list)
    for user, refs in readings:
        for ref in refs:
            index[ref].append(user)
    return index


def all_read(visit: Visit) -> list[Ref]:
    return [*filter(None, visit.inputs), *[ref for body in visit.bodies for ref in body.outputs]]


def is_on_data(step: Step, data: set[Ref]) -> bool:
    """Whether a step's results can differ from run to run, given the tensors that can."""
    results = step.results
    if results and results[0].origin is None and all(ref.origin is None for ref in results):
        return False
    if step.meaning.varies or not step.results or not data.isdisjoint(step.operands):
        return True
    return any(ref.origin and not (ref.step or ref.constant) for ref in step.operands)  # a formula


def in_order(goals: Iterable[Ref | Step], step_of: Callable[[Ref], Step | None]) -> list[Step]:
    """The steps that some tensors or steps need, each after the steps that make its operands.

    The order follows from that of the goals and the operands, and not from that of the file's
    nodes.
    """
    ordered: list[Step] = []
    entered: set[Step] = set()
    for goal in goals:
        first = goal if isinstance(goal, Step) else step_of(goal)
        if first is None or first in entered:
            continue
        entered.add(first)
        stack = [(first, iter(first.operands))]
        while stack:
            for ref in stack[-1][1]:
                if (step := step_of(ref)) is not None and step not in entered:
                    entered.add(step)
                    stack.append((step, iter(step.operands)))
                    break
            else:
                ordered.append(stack.pop()[0])
    return ordered
