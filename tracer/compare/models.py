"""Compares two models from end to end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.checks.outputs import checked_outputs
from tracer.compare.checks.ranges import check_ranges
from tracer.compare.checks.walk import Walk
from tracer.compare.checks.whole_run import agree_end_to_end
from tracer.compare.pairing import ports
from tracer.compare.pairing.anchors import Anchors, paired
from tracer.compare.pairing.identical import Keys, identical_ops
from tracer.compare.pairing.sizing import Plan, Sized, Sizing
from tracer.compare.record import Arrangement, Comparison, Match, Port, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import Flow, Op
from tracer.compare.steps.layers import sizes
from tracer.compare.steps.loops import has_loops
from tracer.engine.record import Options
from tracer.engine.run import collector_paused
from tracer.ir.graph import Model
from tracer.meanings.meaning import Ref

Progress: TypeAlias = Callable[[str], None]  # is told what is being done


def compare(
    before: Model,
    after: Model,
    options: Options,
    mapping: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """`options` sizes before's inputs. `mapping` pairs inputs or outputs, by before's names."""
    mapping, progress = mapping or {}, progress or (lambda *_: None)
    ports.check_mapping(before, after, mapping)
    with collector_paused(), np.errstate(all="ignore"):
        progress("tracing")
        sizing = Sizing(before, after, options)
        tried: list[Comparison] = []
        for plan in sizing.plans(mapping):
            tried.append(_Run(sizing, plan, mapping, progress).at_both_parities())
            if tried[-1].verdict == "same" or tried[0].verdict != "different":
                return tried[-1]
    # Where the inputs could be paired in several ways, the one with the fewest faults is meant.
    return min(tried, key=lambda one: len(one.having("different")) or len(one.regions))


class _Run:
    def __init__(
        self, sizing: Sizing, plan: Plan, mapping: Mapping[str, str], progress: Progress
    ) -> None:
        self.sizing, self.plan, self.mapping, self.progress = sizing, plan, mapping, progress
        self.is_identical = False

    def at_both_parities(self) -> Comparison:
        sized = self.sizing.sized(self.plan)
        found = self._at(sized)
        is_settled = found.verdict != "same" or self.is_identical
        if is_settled or not (other := self.sizing.other_parity(self.plan, sized)):
            return found
        second = self._at(other)
        found.sizes = [*found.sizes, other.sizes]
        return found if second.verdict == "same" else second

    def _at(self, sized: Sized) -> Comparison:
        """Loops of one format are compared op by op, which places a fault inside them.

        Across formats their bodies seldom correspond, and it is better to run them.
        """
        is_across = sized.before.model.format != sized.after.model.format
        if not has_loops(sized.before) and not has_loops(sized.after):
            return self._compared(sized, runs_loops=False)
        first = self._compared(sized, runs_loops=is_across)
        if first.verdict != "undecided":
            return first
        second = self._compared(sized, runs_loops=not is_across)
        return first if second.verdict == "undecided" else second

    def _compared(self, sized: Sized, runs_loops: bool) -> Comparison:
        before, after, keys = Flow(sized.before, runs_loops), Flow(sized.after, runs_loops), Keys()
        inputs = [self._input(sized, *pair) for pair in self.plan.pairs]
        linked = {port.after: port.before for port in inputs if port.before and port.after}
        twins = {p.after: p.before for p in inputs if p.before and p.after and _is_unchanged(p)}
        self.progress("matching ops")
        identical = identical_ops(before, after, twins, keys)
        is_whole = len(identical) == len(before.ops) == len(after.ops)
        outputs = is_whole and self._identical_outputs(before, after, twins, keys)
        if outputs:
            self.is_identical = True
            ledger, matches = _identical(before, after, identical, twins, keys)
        else:
            anchors = Anchors(before), Anchors(after)
            walk = Walk(*anchors, paired(*anchors, identical, linked, keys), keys)
            walk.feed(inputs)
            walk.run(self.progress)
            may_move = any(p.arrangement and not p.arrangement.keeps_order for p in inputs)
            outputs = checked_outputs(walk, self.mapping, may_move)
            ledger, matches = walk.ledger, list(walk.matcher.matches.values())
            _leftovers(ledger)
            if ledger.is_uncertain() and agree_end_to_end(before, after, inputs, outputs):
                ledger.soften()
        check_ranges(ledger, matches)
        self._interface(ledger, inputs, outputs)
        sizes = [sized.sizes] if sized.sizes else []
        return Comparison(
            sized.before, sized.after, inputs, outputs, ledger.regions(), matches, sizes
        )

    def _input(self, sized: Sized, i: int | None, j: int | None, basis: str) -> Port:
        traces, facts = (sized.before, sized.after), self.sizing.facts
        ours, theirs = (None if at is None else t.main.inputs[at] for at, t in zip((i, j), traces))
        shapes = [None if at is None else side[at].shape for at, side in zip((i, j), facts)]
        port = Port(ours, theirs, None, basis, (i, j), (shapes[0], shapes[1]))
        if not (ours and theirs) or ours.fact.size is None or ours.fact.size != theirs.fact.size:
            return port
        split, axes = sizes(ours), self.plan.axes.get(i)  # type: ignore[arg-type]
        port.arrangement = as_is(split, sizes(theirs))
        if axes is not None:
            kept = [axis for axis in axes if axis is not None]
            order = (*[axis for axis in range(len(split)) if axis not in kept], *kept)
            port.arrangement = Arrangement(split, order, sizes(theirs))
            fixed = dict(zip(axes, shapes[1] or ()))
            dynamic = [
                axis for axis, size in enumerate(shapes[0] or ()) if not isinstance(size, int)
            ]
            port.frozen = [axis for axis in dynamic if isinstance(fixed.get(axis), int)]
        return port

    def _identical_outputs(
        self, before: Flow, after: Flow, twins: Mapping[Ref, Ref], keys: Keys
    ) -> list[Port]:
        """The outputs' ports, if every output is the very same on both sides."""

        def is_same(i: int, j: int) -> bool:
            ours, theirs = before.outputs[i], after.outputs[j]
            if ours in before.data or theirs in after.data:
                return twins.get(theirs) is ours
            return keys.constant(ours) == keys.constant(theirs)

        found, (ours, theirs) = [], (flow.trace.main for flow in (before, after))
        rungs = [("use", is_same)]
        for i, j, basis in ports.paired(
            ours.graph.outputs, theirs.graph.outputs, self.mapping, rungs, is_same
        ):
            if i is None or j is None or not is_same(i, j):
                return []
            found.append(
                Port(ours.outputs[i], theirs.outputs[j], _as_is(ours.outputs[i]), basis, (i, j))
            )
        return found

    def _interface(self, ledger: Ledger, inputs: list[Port], outputs: list[Port]) -> None:
        """Adds what is wrong with the inputs themselves, or with a model as a whole."""
        for port in outputs:
            ours, theirs = (
                None if at is None else facts[at].shape
                for at, facts in zip(port.positions, self.sizing.output_facts)
            )
            port.shapes = ours, theirs
        for port in inputs:
            i, j = port.positions
            if i is not None and j is not None and self.sizing.misfits(self.plan, i, j):
                ledger.claim().faults.append(Reason("input-shape", {"port": port}))
        if self.sizing.is_user_sized:  # after's symbols would stand beside the user's numbers
            for port in (*inputs, *outputs):
                if port.after and not all(isinstance(n, int) for n in port.shapes[1] or ()):
                    port.shapes = port.shapes[0], port.after.fact.shape
        errors = [flow.trace.errors for flow in ledger.flows]
        if any(errors) and not self.is_identical:
            side = int(not errors[0])
            site = errors[side][0].site
            ops = [op for op in ledger.flows[side].ops if op.visit is site]
            piece = (
                next((ledger.owner[op] for op in ops if op in ledger.owner), None) or ledger.claim()
            )
            details = {"side": side}
            reason = Reason("shape-error", details, None, *((None, site) if side else (site, None)))
            (piece.faults if side else piece.doubts).append(reason)


def _is_unchanged(port: Port) -> bool:
    ours, theirs = port.before, port.after
    assert ours is not None and theirs is not None
    forms = [
        (ref.fact.dtype, ref.value.quantization, ref.fact.size and ref.fact.shape)
        for ref in (ours, theirs)
    ]
    is_moved = port.arrangement is not None and not port.arrangement.keeps_order
    return forms[0] == forms[1] and not is_moved


def _as_is(ref: Ref) -> Arrangement | None:
    return None if ref.fact.size is None else as_is(sizes(ref), sizes(ref))


def _identical(
    before: Flow, after: Flow, pairs: Mapping[Op, Op], twins: Mapping[Ref, Ref], keys: Keys
) -> tuple[Ledger, list[Match]]:
    ledger = Ledger(before, after)
    for theirs, ours in pairs.items():
        piece = ledger.claim([ours], [theirs])
        piece.is_identical = True
        if keys.absent and not keys.absent.isdisjoint((*ours.operands, *theirs.operands)):
            piece.doubts.append(Reason("absent"))
    return ledger, [Match(ours, theirs, _as_is(ours)) for theirs, ours in twins.items()]


def _leftovers(ledger: Ledger) -> None:
    """Ops that no check reached: those that only change state, and what feeds them."""
    effects = [[op for op in flow.effects if op not in ledger.owner] for flow in ledger.flows]
    if any(effects):
        visits = [ops[0].visit if ops else None for ops in effects]
        ledger.claim(*effects).doubts.append(Reason("not-modelled", {}, None, *visits))
