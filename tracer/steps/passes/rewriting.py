"""Runs a table of rewrites over a graph.

Each row has a kind of step, and a rule for rewriting it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from math import isclose
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tracer.dims import Expr
from tracer.facts.fact import Element, Fact, Shape
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.applying import apply
from tracer.steps.evaluator import Evaluator
from tracer.steps.graph import Removal, Rounding, State, StepGraph, in_order, is_on_data
from tracer.steps.passes.thresholds import FLOAT_ROUNDING, HALF_ROUNDING
from tracer.steps.record import Ref, Step, Visit
from tracer.steps.scope import TraceScope

# Gives the tensors that replace a step's results, or None if the rule does not apply.
Rule: TypeAlias = Callable[["Rewriter", Step], Ref | Sequence[Ref] | None]
Row: TypeAlias = tuple[type[Meaning], Rule]
_Found = TypeVar("_Found")

_UNKNOWN: Any = object()
_SMALL_CONSTANT = 1 << 16  # the work that a rule may spend on looking at one


class Pass(Struct, frozen=True):
    """A table of rewrites.

    The first row that applies is taken, and its new steps are rewritten too.
    """

    name: str
    rows: Sequence[Row]

    def __call__(self, graph: StepGraph) -> StepGraph:
        kinds = tuple([kind for kind, _ in self.rows])
        if not any(isinstance(step.meaning, kinds) for step in graph.steps):
            return graph
        return Rewriter(graph, self).rewritten()


class Rewriter:
    """One run of a pass.

    Rules use it to inspect the graph as rewritten so far, and to emit steps.
    """

    def __init__(self, graph: StepGraph, table: Pass) -> None:
        self.data = {*graph.data}
        self._graph, self._table, self._scope = graph, table, TraceScope()
        self._maker = dict(graph.maker)
        self._folded = dict(graph.folded or {})
        self._replaced: dict[Ref, Ref] = {}
        self._now_fixed: set[Ref] = set()  # what was data, until a rewrite left it on constants
        self._roundings: list[tuple[Ref, Rounding]] = []
        self._uses = defaultdict(int, graph.use_counts)
        self._depths: dict[Ref, int] = {}
        self._shapes: dict[Ref, Shape | None] = {}
        self._rows: dict[type[Meaning], list[Rule]] = {}
        self._remembered: dict[Hashable, Any] = {}
        self._is_fixed = cache(graph.fixes)
        self._is_sized = cache(lambda shape: 0 not in shape and all(map(graph.fixes, shape)))
        self._rounding = FLOAT_ROUNDING

    def maker(self, ref: Ref) -> Step | None:
        """The step that makes a tensor, unless that is folded."""
        return self._maker.get(ref)

    def step_of(self, ref: Ref) -> Step | None:
        """The step that makes a tensor, be it folded or not."""
        return self._maker.get(ref) or self._folded.get(ref)

    def depth(self, ref: Ref) -> int:
        """The longest path from an input to a tensor, not counting reshapes and transposes."""
        if ref in (depths := self._depths):
            return depths[ref]
        for step in in_order([ref], lambda one: None if one in depths else self._maker.get(one)):
            deepest = max([depths.get(one, 0) for one in step.operands], default=0)
            depths.update(dict.fromkeys(step.results, deepest + (not step.is_move)))
        return depths.get(ref, 0)

    def is_formula(self, element: Element) -> bool:
        """Whether an element is an integer that the sizes of the inputs fix."""
        return type(element) is int or (type(element) is Expr and self._is_fixed(element))

    def formulas(self, ref: Ref) -> Shape | None:
        """A small tensor's elements, if each is such an integer."""
        contents: Any = ref.fact.contents
        return contents if contents is not None and all(map(self.is_formula, contents)) else None

    def shape(self, ref: Ref) -> Shape | None:
        """A tensor's shape, if the sizes of the inputs fix it and it is not empty."""
        if ref not in self._shapes:
            shape = ref.fact.shape
            self._shapes[ref] = shape if shape is not None and self._is_sized(shape) else None
        return self._shapes[ref]

    def is_input(self, ref: Ref) -> bool:
        return ref in self.data and ref not in self._maker

    def has_one_user(self, ref: Ref) -> bool:
        """Whether only one step reads a tensor, and it is no output."""
        return self._uses[ref] == 1

    def array(self, ref: Ref, budget: int = _SMALL_CONSTANT) -> Array | None:
        """The value of a small constant."""
        if ref in self.data:
            return None
        value: Array | None = Evaluator(None, self.step_of, budget=budget).value(ref)
        return value

    def remembered(self, work: Callable[..., _Found], *arguments: Hashable) -> _Found:
        """Caches `work(self, *arguments)`, such as work on a constant that every layer reads."""
        return self.once(work, self, *arguments)

    def once(self, work: Callable[..., _Found], *arguments: Hashable) -> _Found:
        """Caches `work(*arguments)`.

        Similar layers need the same arithmetic on sizes again and again.
        """
        found: _Found = self._remembered.get(key := (work, arguments), _UNKNOWN)
        if found is _UNKNOWN:
            found = self._remembered[key] = work(*arguments)
        return found

    def number(self, ref: Ref) -> float | None:
        """The value of a constant that has one element."""
        fact = ref.fact
        if fact.size != 1 or ref in self.data:
            return None
        number = fact.contents[0] if fact.contents else None
        if not isinstance(number, int | float) and (array := self.array(ref)) is not None:
            number = array.item()
        return number if isinstance(number, int | float) else None

    def is_near(self, number: float | None, wanted: float) -> bool:
        """Whether two numbers are equal but for a few roundings in the current step's type."""
        return number is not None and isclose(number, wanted, rel_tol=self._rounding)

    def emit(
        self, meaning: Meaning, *operands: Ref, fact: Fact | None = None, site: Visit | None = None
    ) -> Ref:
        """Adds a step, and gives its result.

        It belongs to the native op being rewritten, or to `site`. Without a `fact`, its shape rule
        gives one. The rule must then need no new symbol.
        """
        if fact is None:
            step = apply(self._scope, meaning, operands)
        else:
            step = Step(meaning, operands, site or self._scope.visit)
            origin = next((ref.origin for ref in operands if ref.origin), None)
            step.results = [Ref(Fact(fact.dtype, fact.shape), step, origin)]
        for ref in operands:
            self._uses[ref] += 1
        self._add(step, is_on_data(step, self.data))
        return self._current(step.results[0])

    def note(self, ref: Ref, rounding: Rounding) -> None:
        """Records a cast or a quantisation that the current rule removes from a tensor."""
        self._roundings.append((ref, rounding))

    def rewritten(self) -> StepGraph:
        graph, successors = self._graph, {}
        is_untouched, is_unfolded = self._replaced.keys().isdisjoint, self._now_fixed.isdisjoint
        for old in graph.steps:
            step, is_as_it_was = old, is_untouched(old.operands) and is_unfolded(old.operands)
            if is_as_it_was and not self._rules(type(old.meaning)):
                successors[old] = old
                continue
            self._scope.site, dtype = old.site, old.results[0].fact.dtype if old.results else None
            self._rounding = HALF_ROUNDING if dtype == "float16" else FLOAT_ROUNDING
            if not is_as_it_was:
                step = Step(old.meaning, [*map(self._current, old.operands)], old.site, old.results)
            is_varying = is_as_it_was and bool(old.results) and old.results[0] in self.data
            if self._add(step, is_varying or is_on_data(step, self.data)):
                successors[old] = step
        if not self._replaced and not self._roundings:
            return graph
        roundings: dict[Ref, list[Rounding]] = {}
        earlier = [(ref, one) for ref, some in graph.roundings.items() for one in some]
        for ref, rounding in (*earlier, *self._roundings):
            roundings.setdefault(self._current(ref), []).append(rounding)
        draft = replace(
            graph,
            outputs=[*map(self._current, graph.outputs)],
            state=[*map(self._current_state, graph.state)],
            effects=[successors[step] for step in graph.effects],
            folded=None if graph.folded is None else self._folded,
            replaced={**graph.replaced, **self._replaced},
            roundings=roundings,
        )
        made = swept(graph, draft, self._maker.get, self._table.name, successors)
        made.data = self.data.intersection([*made.inputs, *made.maker])
        return made

    def _rules(self, kind: type[Meaning]) -> list[Rule]:
        if kind not in self._rows:
            self._rows[kind] = [rule for row, rule in self._table.rows if issubclass(kind, row)]
        return self._rows[kind]

    def _add(self, step: Step, is_varying: bool) -> bool:
        """Keeps a step, folds it or replaces it. True if it is kept."""
        if not is_varying:
            self._now_fixed.update(self.data.intersection(step.results))
            self.data.difference_update(step.results)
        if not is_varying and self._graph.folded is not None:
            for ref in step.results:
                self._folded[ref] = step
                self._maker.pop(ref, None)
            return False
        for rule in self._rules(type(step.meaning)) if is_varying else ():
            if (made := rule(self, step)) is not None:
                for old, new in zip(step.results, [made] if isinstance(made, Ref) else made):
                    self._replaced[old] = new
                    self._uses[new] += self._uses.pop(old, 0)
                    self._maker.pop(old, None)
                self._release(step)
                return False
        for ref in step.results:
            self._maker[ref] = step
        self.data.update(step.results if is_varying else ())
        return True

    def _release(self, replaced: Step) -> None:
        """Stops counting a replaced step as a user of its operands, and likewise steps that only it
        used.
        """
        kept = {self._replaced.get(ref) for ref in replaced.results}
        pending = [replaced]
        for step in pending:
            for ref in step.operands:
                self._uses[ref] -= 1
            for maker in dict.fromkeys(map(self._maker.get, step.operands)):
                if maker and not any(self._uses[ref] or ref in kept for ref in maker.results):
                    pending.append(maker)

    def _current(self, ref: Ref) -> Ref:
        while ref in self._replaced:
            ref = self._replaced[ref]
        return ref

    def _current_state(self, state: State) -> State:
        ends = state.initial, state.read, state.written
        initial, read, written = (ref and self._current(ref) for ref in ends)
        return state._replace(initial=initial, read=read, written=written)


def swept(
    old: StepGraph,
    draft: StepGraph,
    maker: Callable[[Ref], Step | None],
    name: str,
    successors: Mapping[Step, Step] | None = None,
) -> StepGraph:
    """Finishes a pass: drops the steps of `draft` that no end needs, and records what was removed.

    `successors` maps each old step that a rewriting pass kept to the same step with its new
    operands.
    """
    initial = [one.initial for one in draft.state if one.initial]
    steps = in_order([*draft.outputs, *draft.effects, *initial], maker)
    kept, removals = {*steps}, [*old.removals]
    heirs: dict[Step, Step | None] = {}  # the step that does an old one's work now
    merged: dict[Step, dict[Visit, None]] = {}
    for step in reversed(old.steps):
        heir = step if successors is None else successors.get(step)
        if heir not in kept:
            first = step.results[0] if step.results else None
            stand_in = draft.current(first) if first in draft.replaced and first else None
            removals.append(Removal(name, step, stand_in))
            users = old.users(first) if first and successors is not None else ()
            heir = _first_of([maker(stand_in) if stand_in else None, *map(heirs.get, users)], kept)
        heirs[step] = heir
        if heir and (heir.site is not step.site or step in old.merged):
            merged.setdefault(heir, {heir.site: None}).update(dict.fromkeys(old.nodes(step)))
    nodes = {step: tuple(visits) for step, visits in merged.items()}
    return replace(draft, steps=steps, merged=nodes, removals=removals)


def _first_of(steps: Iterable[Step | None], kept: set[Step]) -> Step | None:
    return next((step for step in steps if step in kept), None)
