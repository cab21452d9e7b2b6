"""Builds the step graph of a trace. Every tensor but an input or a constant gets a step.

A call needs no work here, since its body was traced on the caller's own tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer import dims
from tracer.dims import Expr
from tracer.facts.fact import Fact, Items
from tracer.meanings.control import LoopStart
from tracer.meanings.creation import Sizes
from tracer.meanings.shape_only import Opaque, ShapeOnly, Stated
from tracer.steps.graph import StepGraph, all_read, in_order
from tracer.steps.record import Ref, Step, TracedBody, Visit
from tracer.steps.state import with_state_linked
from tracer.steps.tables import table_reads

_OPAQUE = Opaque()


def step_graph(main: TracedBody) -> StepGraph:
    """All of the trace's steps in running order, the unused ones too."""
    builder = _StepGraphBuilder(main)
    steps = in_order(builder.goals(main), builder.step_of)
    if formulas := builder.formula_steps(steps):
        steps = in_order([*steps, *formulas], builder.step_of)
    if reads := builder.table_steps(steps):
        steps = in_order([reads.get(step, step) for step in steps], builder.step_of)
    steps, state, effects = with_state_linked(steps, main)
    return StepGraph(main, main.inputs, main.outputs, state, effects, steps)


class _StepGraphBuilder:
    """Supplies the steps that a trace lacks: for ops without a rule, and for formulas in sizes."""

    def __init__(self, main: TracedBody) -> None:
        self._inputs = dict.fromkeys(main.inputs)
        self._made: dict[Ref, Step] = {}  # where that is not the step that the trace has
        self._formulas: list[Ref] = []  # results whose elements a rule gave directly, with no step

    def step_of(self, ref: Ref) -> Step | None:
        return self._made.get(ref) or ref.step

    def goals(self, body: TracedBody) -> Iterator[Ref | Step]:
        """Every step and result in a body, in running order.

        An op without a rule gets an opaque step.
        """
        for visit in body.visits:
            for inner in visit.bodies:
                yield from self.goals(inner)
            if visit.is_constant:
                continue
            for step in visit.steps:
                yield self._with_bodies(step) if visit.bodies else step
            made = [ref for ref in visit.outputs if ref]
            lost = [ref for ref in made if self._lacks_step(ref) and not _is_formula(ref, visit)]
            if lost or (visit.inputs and not (made or visit.steps or visit.bodies)):
                yield self._note(Step(_OPAQUE, all_read(visit), visit, lost))
            self._formulas += [ref for ref in made if self._lacks_step(ref)]
            yield from made

    def _lacks_step(self, ref: Ref) -> bool:
        """Whether a tensor depends on the inputs, and has no step yet."""
        return bool(ref.origin) and not (self.step_of(ref) or ref.constant or ref in self._inputs)

    def _note(self, step: Step) -> Step:
        self._made.update(dict.fromkeys(step.results, step))
        return step

    def _with_bodies(self, step: Step) -> Step:
        """Adds the results of an op's bodies to its operands: a sort needs its comparator."""
        if not isinstance(step.meaning, ShapeOnly | Stated) or step.meaning.has_values:
            return step
        given = [ref for body in step.site.bodies for ref in body.outputs]
        if step in in_order(given, lambda ref: _step_within(ref, step.site)):
            return step  # it feeds the body
        return self._note(Step(step.meaning, [*step.operands, *given], step.site, step.results))

    def table_steps(self, steps: list[Step]) -> dict[Step, Step]:
        return {old: self._note(new) for old, new in table_reads(steps).items()}

    def formula_steps(self, steps: list[Step]) -> list[Step]:
        """A step for each formula that a rule gave directly.

        It reads the tensors that have its symbols.
        """
        sources: dict[str, tuple[Ref, int, bool]] = {}
        for ref in self._inputs:
            _add_sources(ref, sources)
        for step in steps:  # a loop's symbols may be used before anything else leads to its start
            for ref in step.results if type(step.meaning) is LoopStart else ():
                _add_sources(ref, sources, step.operands)
        linked, scanned = [], 0
        uses = [
            (place, ref, step.site) for place, step in enumerate(steps) for ref in step.operands
        ]
        for place, ref, site in [*uses, *[(len(steps), r, r.made_by) for r in self._formulas]]:
            if ref.step or not self._lacks_step(ref) or not ref.fact.contents:
                continue
            for earlier in steps[scanned:place]:
                for one in (*[r for r in earlier.operands if r.constant], *earlier.results):
                    _add_sources(one, sources)
            scanned = place
            linked.append(self._note(_formula_step(ref, ref.visit or site, sources)))
        return linked


def _step_within(ref: Ref, outer: Visit) -> Step | None:
    site = ref.step.site if ref.step else None
    while site and site is not outer:
        site = site.parent
    return ref.step if site else None


def _is_formula(ref: Ref, visit: Visit) -> bool:
    """Whether a result holds only sizes that were known before its op."""
    symbols = [one for dim in _held_dims(ref.fact) for one in dims.symbols(dim)]
    return bool(symbols) and all(one.cause.site is not visit for one in symbols)


def _held_dims(fact: Fact) -> Iterator[dims.Dim]:
    return Fact(None, None, fact.contents).dims()


def _add_sources(
    ref: Ref, sources: dict[str, tuple[Ref, int, bool]], earlier: Sequence[Ref] = ()
) -> None:
    """Notes each symbol that is a whole dim or element of a tensor, and of no earlier one."""
    fact = ref.fact
    shape = (fact.held.length,) if isinstance(fact.held, Items) else fact.shape or ()
    for is_held, sizes in enumerate((shape, fact.contents or ())):
        for place, size in enumerate(sizes):
            name = size.atom if isinstance(size, Expr) else None
            if not isinstance(name, dims.Symbol) or name in sources:
                continue
            if not any(name in dims.symbols(dim) for one in earlier for dim in one.fact.dims()):
                sources[name] = ref, place, bool(is_held)


def _formula_step(ref: Ref, site: Visit, sources: dict[str, tuple[Ref, int, bool]]) -> Step:
    names = list(dict.fromkeys(one for dim in _held_dims(ref.fact) for one in dims.symbols(dim)))
    if not names or not all(name in sources for name in names):
        return Step(_OPAQUE, [one for one in site.inputs if one and one is not ref], site, [ref])
    places = [(str(name), *sources[name][1:]) for name in names]
    return Step(Sizes(ref.fact, places), [sources[name][0] for name in names], site, [ref])
