"""The walk: takes the nodes in running order, lowers each to steps, and records its results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tracer.dialects.control import Arm, LoopBody, LoopTest
from tracer.dialects.lowering import Lowering, Rewrite
from tracer.dialects.registry import Rule, rule_for
from tracer.dims import Cause, CauseKind, Dim
from tracer.engine import limits, refining
from tracer.engine.element_types import TypeChecks
from tracer.engine.given import GivenFacts
from tracer.engine.naming import value_name
from tracer.engine.node_checks import NodeChecks
from tracer.engine.record import Options, Trace
from tracer.engine.sharing import StepSharing
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Node, Value
from tracer.ir.types import Declared
from tracer.meanings.elementwise import Copy
from tracer.steps.applying import apply, constant_ref, is_unread_weight
from tracer.steps.finding import (
    Finding,
    MissingFunction,
    RuleCrash,
    TypeClash,
    TypeFinding,
    UnmadeInput,
)
from tracer.steps.record import Ref, TracedBody, Visit, visits_of
from tracer.steps.scope import TraceScope

MOST_DEPTH = 48  # of bodies within bodies
_COPY = Copy()


class Walker:
    """One trace in progress. Rules trace calls, branches and loops through it."""

    def __init__(self, model: Model, options: Options) -> None:
        self.model = model
        self.options = options
        self.scope = TraceScope()
        self.given = GivenFacts(model, options, self.scope)
        self.refs: dict[Value, Ref] = {}
        self.adopted: set[Ref] = set()
        self.changed: set[Ref] = set()
        self.expansion = limits.InlinedOps(model)
        # A loader refuses these even if the op never runs, so they stay errors inside a branch.
        self.load_faults: dict[Visit, list[Finding]] = {}
        self.hidden_faults: dict[Node, Finding] = {}  # in a body of it that is not shown
        self._types, self._retyping = TypeChecks(model, options), options.retyping
        self.checks = NodeChecks(model)
        self._sharing = StepSharing(self.checks, self.scope, self._types)
        self._constants: dict[object, Ref] = {}  # the first of each kind, whose fact is shared
        self._running: list[Graph] = []
        self._sources = set(self.given.inputs)  # the inputs of every graph that was entered
        self.set_rewrites({})
        self.rules = None
        if options.rules:
            from tracer.engine.user_rules import UserRules

            self.rules = UserRules(model, options.rules)

    def set_rewrites(self, rewrites: Mapping[Node, Rewrite]) -> None:
        """Has the steps of some nodes changed as they are made."""
        self._rewrites = rewrites
        if self.options.variables:
            from tracer.engine.variables import sized_reads

            self._rewrites = {**rewrites, **sized_reads(self.options, self.given)}
        self._edited = {*self._rewrites, *(self._retyping.edited if self._retyping else ())}

    def main(self) -> TracedBody:
        return self._body(self.model.graph, self._inputs())

    def _inputs(self) -> list[Ref]:
        for value, fact in self.given.inputs.items():
            limits.check_source(value, fact)
            if value not in self.given.constants:
                ref = self.refs[value] = Ref(
                    fact, None, Cause(CauseKind.DATA, value_name(value), value)
                )
                ref.value = value
                if self._retyping:
                    ref = self.refs[value] = self._retyping.retyped(self.scope, ref)
                refining.add_symbols(self.scope, ref)
                if value in self.given.changed:
                    self.changed.add(ref)
        return [self.ref(value) for value in self.given.inputs]

    def _body(self, graph: Graph, inputs: Sequence[Ref]) -> TracedBody:
        parent = self.scope.site
        body = TracedBody(graph, inputs, [])
        if parent:
            parent.bodies = (*parent.bodies, body)
        self._sources.update(graph.inputs)
        self._running.append(graph)
        try:
            body.visits = self._walk_graph(graph, parent)
        finally:
            self._running.pop()
            self.scope.site = parent
        body.outputs = [self.ref(value) for value in graph.outputs]
        return body

    def _walk_graph(self, graph: Graph, parent: Visit | None, start: int = 0) -> list[Visit]:
        if not graph.is_gated:
            return self.walk(graph.nodes[start:], parent)
        from tracer.engine.control.flat_graphs import walk_flat_graph

        return walk_flat_graph(self, graph, parent)

    def walk(self, nodes: Iterable[Node], parent: Visit | None) -> list[Visit]:
        """Traces some nodes of one graph. A large trace spends most of its time in this loop."""
        sources, refs, scope = self._sources, self.refs, self.scope
        pattern_for, changed, edited = self._sharing.pattern_for, self.changed, self._edited or None
        given_shapes = self.given.shapes.keys() or None
        visits = []
        for node in nodes:
            inputs: list[Ref | None] = []
            visit = scope.site = Visit(node, parent, inputs)
            visits.append(visit)
            outputs = node.outputs
            first = outputs[0] if outputs else None
            if first is not None and (first.constant is not None or first in sources):
                visit.outputs = (source := self.ref(first),)
                source.visit, visit.is_constant = source.visit or visit, first.constant is not None
                continue
            for value in node.inputs:
                ref = refs.get(value)  # type: ignore[arg-type]
                inputs.append(self.ref(value) if ref is None and value is not None else ref)
            if (
                first is None
                or (edited is not None and node in edited)
                or (given_shapes is not None and not given_shapes.isdisjoint(outputs))
                or (pattern := pattern_for(node, inputs)) is None
            ):
                self.lower(visit)
                continue
            pattern.follow(visit, refs)
            if changed and not changed.isdisjoint(inputs):
                changed.update(filter(None, visit.outputs))
        return visits

    def ref(self, value: Value) -> Ref:
        """The tensor that a value is at the current call site."""
        if (ref := self.refs.get(value)) is not None:
            return ref
        if (constant := self.given.constants.get(value, value.constant)) is not None:
            constant = self.options.guessed.get(constant, constant)
            kind: object = constant
            if is_unread_weight(constant, value):
                kind = constant.dtype, constant.shape, constant.coding is None
            if (like := self._constants.get(kind)) is not None:
                ref = Ref(like.fact, None, None, constant, value, None, like.likeness)
            else:
                ref = constant_ref(constant, value)
                ref.value = value
                limits.check_source(value, ref.fact)
                if ref.origin:
                    refining.add_symbols(self.scope, ref)
                else:
                    self._constants[kind] = ref
            if value in self.given.changed:
                self.changed.add(ref)
            if self._retyping:
                ref = self._retyping.retyped(self.scope, ref)
            if value.declared and value.declared.dtype != constant.dtype and self.scope.site:
                self._refuse(self.scope.site, self._types.check_constant(self.scope.site, ref))
        else:
            self.scope.report("unmade-input", "error", UnmadeInput(value=value))
            cause = self.scope.cause(CauseKind.ERROR)
            ref = Ref(Fact(None, None, None, cause), None, cause, None, value)
        self.refs[value] = ref
        return ref

    def lower(self, visit: Visit) -> None:
        """Runs the rule of a visit whose inputs are set, and binds its results."""
        node, scope = visit.node, self.scope
        if retyping := self._retyping:
            node = retyping.nodes.get(node, node)
            retyping.cast_operands(scope, visit)
        if faults := self.checks.faults(node):
            self._refuse(visit, [replace(one, site=visit) for one in faults])
            if any(one.skips_rule for one in faults):
                self.bind(visit, (), scope.cause(CauseKind.ERROR))
                return
        rule, irrelevant = rule_for(node)
        op = Lowering(node, visit.inputs, scope, self, irrelevant)
        op.rewrite = self._rewrites.get(node)
        results: Sequence[Ref | None] = ()
        cause: Cause | None
        reported = len(scope.findings)
        if rule is None:
            cause = scope.cause(CauseKind.UNKNOWN_OP, node.op)
            if any(value and value not in self.given.shapes for value in node.outputs):
                scope.report("unknown-op", "warning")
        else:
            results, cause = self._run(rule, op, visit)
            visit.unread = op.unread() if node.attributes else ()
        visit.steps = op.steps
        if self.rules and (rule := self.rules.rule_for(visit, cause)):
            news = scope.findings[reported:]
            scope.findings[reported:] = [one for one in news if one.code != "unknown-op"]
            op.steps.clear()
            results, cause = self._run(rule, op, visit)
        self.bind(visit, results, cause)
        if misfits := self._types.check(visit, node):
            self._refuse(visit, misfits)
        if visit.bodies or self._types.has_regions:
            for graph in self._types.untraced(visit):
                self._check_body(visit, graph)
        if retyping:
            self.refs.update(retyping.cast_results(scope, visit))

    def _check_body(self, visit: Visit, graph: Graph) -> None:
        """Checks the types in a body that the trace does not enter.

        The body's ops are not in the log, so a fault in it is reported at the op that holds it.
        """
        shown, cause = visit.bodies, self.scope.cause(CauseKind.DATA)
        with suppress(Unknowable, InputError), self.scope.attempt():
            self.call(
                graph, [Ref(self.declared(one.declared), None, cause) for one in graph.inputs]
            )
        inner = [one for body in visit.bodies[len(shown) :] for one in visits_of(body)]
        visit.bodies = shown
        faults = [fault for one in inner for fault in self.load_faults.get(one, ())]
        faults += filter(None, [self.hidden_faults.get(one.node) for one in inner])
        if first := next((one for one in faults if isinstance(one, TypeFinding)), None):
            first = first.details.within or first
            details = TypeClash(found=first.details.found, within=first)
            self.hidden_faults[visit.node] = TypeFinding(first.code, first.severity, None, details)

    def _refuse(self, visit: Visit, faults: Sequence[Finding]) -> None:
        """Records faults for which the format's loader refuses the model."""
        if faults:
            self.load_faults.setdefault(visit, []).extend(faults)

    def _run(
        self, rule: Rule, op: Lowering, visit: Visit
    ) -> tuple[Sequence[Ref | None], Cause | None]:
        """A rule's results, or why there are none."""
        scope = self.scope
        try:
            made = rule(op)
            return (made,) if isinstance(made, Ref) else made or (), None
        except Unknowable as lost:
            return (), lost.cause
        except InputError:
            raise
        except Exception as error:
            if os.environ.get("TRACE_DEBUG"):
                raise
            scope.site = visit
            scope.report("rule-failed", "warning", RuleCrash(error=repr(error)))
            return (), scope.cause(CauseKind.UNTRACKED, "its rule failed")
        finally:
            scope.step = None

    def bind(self, visit: Visit, results: Sequence[Ref | None], cause: Cause | None) -> None:
        """Makes `results` the values of a visit's node. Those left out are unknown, for `cause`."""
        scope, changed = self.scope, self.changed
        is_changed = False
        if changed:
            is_changed = bool(visit.bodies) or not changed.isdisjoint((*visit.inputs, *results))
        outputs: list[Ref | None] = []
        for index, value in enumerate(visit.node.outputs):
            ref = results[index] if index < len(results) else None
            if value is not None:
                if ref is None:
                    cause = cause or scope.cause(
                        CauseKind.UNTRACKED, "its rule gives no such result"
                    )
                    ref = Ref(Fact(None, None, None, cause), None, cause)
                elif ref.value is not None:
                    step = apply(scope, _COPY, (ref,))
                    visit.steps = [*visit.steps, step]
                    ref = step.results[0]
                ref.value, ref.visit = value, visit
                self._refine(ref, value, is_changed)
                self.refs[value] = ref
            outputs.append(ref if value else None)
        visit.outputs = outputs

    def _refine(self, ref: Ref, value: Value, is_changed: bool) -> None:
        """Improves a result with the file's declared type and the user's `--shape`."""
        fact, scope, declared = ref.fact, self.scope, value.declared
        if fact.dtype is None and declared and declared.dtype:
            ref.fact = Fact(declared.dtype, fact.shape, None, fact.cause, fact.held)
        if not refining.is_refined(ref):
            refining.refine(scope, ref)
        if declared and not is_changed and not self.options.ignore_declared:
            claimed = refining.with_claims(scope, self.given, ref.fact, declared)
            if claimed is not ref.fact:
                ref.fact = claimed
                self.adopted.add(ref)
        if value in self.given.shapes:
            ref.fact, is_changed = Fact(ref.fact.dtype, self.given.result_shape(value)), True
            ref.origin = ref.origin or scope.cause(CauseKind.DATA)
        refining.add_symbols(scope, ref)
        if ref.fact is not fact:
            ref.likeness = None
        if is_changed:
            self.changed.add(ref)

    def function(self, body: Graph | str) -> Graph:
        graph = self.model.functions.get(body) if isinstance(body, str) else body
        if graph is None:
            self.scope.report("missing-function", "warning", MissingFunction(name=str(body)))
            raise Unknowable(
                self.scope.cause(CauseKind.UNSTATED, f"the function {body} is missing")
            )
        return graph

    def call(self, body: Graph | str, arguments: Sequence[Ref]) -> list[Ref]:
        graph, scope = self.function(body), self.scope
        if graph in self._running or len(self._running) > MOST_DEPTH:
            raise Unknowable(scope.cause(CauseKind.UNTRACKED, "its calls nest without end"))
        if len(arguments) != len(graph.inputs):
            what = f"{graph.name} takes {len(graph.inputs)} inputs and is given {len(arguments)}"
            scope.fail_invalid(what)
        self.expansion.add(len(graph.nodes) + 1, scope)
        self.refs.update(zip(graph.inputs, arguments))
        if self.changed and not self.changed.isdisjoint(scope.visit.inputs):
            self.changed.update(arguments)
        return list(self._body(graph, arguments).outputs)

    def branch(self, condition: Ref, then: Arm, otherwise: Arm) -> list[Ref]:
        from tracer.engine.control.branches import branch

        return branch(self.scope, self._chooser(condition), then, otherwise)

    def switch(self, index: Ref, arms: Sequence[Arm]) -> list[Ref]:
        from tracer.engine.control.branches import switch

        return switch(self.scope, self._chooser(index), arms)

    def _chooser(self, ref: Ref) -> Ref:
        """The condition or index of a branch. Its value is hidden if every arm is to be traced."""
        if not self.options.every_arm:
            return ref
        return Ref(Fact(ref.fact.dtype, ref.fact.shape), None, self.scope.cause(CauseKind.DATA))

    def loop(
        self,
        entry: Sequence[Ref],
        body: LoopBody,
        *,
        limit: Dim | None = None,
        test: LoopTest | None = None,
    ) -> list[Ref]:
        from tracer.engine.control.loops import Loop

        return Loop(self.scope, entry, body, limit, test).results()

    def declared(self, declared: Declared | None) -> Fact:
        return refining.from_declared(self.scope, declared, self.scope.cause(CauseKind.UNSTATED))


def trace_once(model: Model, options: Options) -> Trace:
    """One walk over the model. Constants whose bytes are absent stay unknown."""
    return walked(Walker(model, options))


def walked(walker: Walker) -> Trace:
    """Runs the walker over the main graph, and gathers what it found."""
    model, options, main, scope = walker.model, walker.options, walker.main(), walker.scope
    notices = walker.checks.findings(main)
    # Some faults are from passes over a loop that are not shown.
    hidden_faults = dict(walker.hidden_faults)
    for visit in visits_of(main) if walker.load_faults else ():
        notices += walker.load_faults.get(visit, ())
        if hidden := hidden_faults.pop(visit.node, None):
            notices.append(replace(hidden, site=visit))
    findings, needs = notices + scope.findings, list(scope.requirements.values())
    marks = walker.adopted, walker.changed
    return Trace(model, options, main, findings, needs, scope.knowledge, *marks, walker.rules)
