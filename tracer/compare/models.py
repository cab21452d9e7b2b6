"""Compares two models: pairs their inputs, proves what it can, and tests the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tracer.compare.checks import interface
from tracer.compare.checks.attention import check_attention
from tracer.compare.checks.cancelling import check_cancelling
from tracer.compare.checks.control import check_arms, check_given_sizes, check_run_loops
from tracer.compare.checks.empty_cache import holds_for_empty_cache
from tracer.compare.checks.errors import check_errors
from tracer.compare.checks.flags import at_each_setting, lone_flag
from tracer.compare.checks.missing_weights import withdraw_unproven_faults
from tracer.compare.checks.narrow_floats import check_narrow_floats
from tracer.compare.checks.narrow_integers import NarrowIntegers
from tracer.compare.checks.outputs import checked_outputs
from tracer.compare.checks.ranges import allow_bias_correction, check_ranges
from tracer.compare.checks.readings import Readings
from tracer.compare.checks.runtime_quirks import check_runtime_quirks
from tracer.compare.checks.size_limits import check_size_limits
from tracer.compare.checks.state import check_state
from tracer.compare.checks.storage import check_codings, check_storage
from tracer.compare.checks.usage import check_entry_points, check_usage
from tracer.compare.checks.walk import PairWalk
from tracer.compare.pairing.plans import Interfaces, PairingPlan
from tracer.compare.pairing.ports import check_mapping
from tracer.compare.pairing.sizing import Sizing, TracePair
from tracer.compare.proof.proving import Proof
from tracer.compare.proof.shrinking import smaller_sides, stands_for
from tracer.compare.proof.sized_proof import SizedProof
from tracer.compare.record import Comparison, PortPair
from tracer.compare.regions.grouping import regions
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.reading import ControlReading
from tracer.dims import Dim
from tracer.engine.record import Options, Trace
from tracer.engine.run import collector_paused
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.steps.record import Step

Progress: TypeAlias = Callable[[str], None]  # gets a word on what is being done


def compare(
    before: Model,
    after: Model,
    options: Options,
    mapping: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    may_shrink: bool = False,
) -> Comparison:
    """`options` sets the sizes of BEFORE's inputs. `mapping` pairs inputs or outputs by name.

    With `may_shrink`, the tests may use a smaller image than the models take, and the result's
    traces are then of that size.
    """
    mapping, progress = mapping or {}, progress or (lambda _: None)
    require_graphs(before, after)
    check_mapping(before, after, mapping)
    with collector_paused(), np.errstate(all="ignore"):
        progress("tracing")
        interfaces = Interfaces(before, after, options)
        tried: list[Comparison] = []
        for plan in interfaces.plans(mapping, partial(_at_numbers, interfaces)):
            if flag := lone_flag(interfaces, plan):
                again = partial(compare, before, after, mapping=mapping, progress=progress)
                return at_each_setting(flag, options, again)
            attempt = _PairingAttempt(interfaces, plan, mapping, progress)
            tried.append((attempt.smallest() if may_shrink else attempt).at_all_sizes())
            if tried[-1].verdict == "same" or tried[0].verdict != "different":
                return tried[-1]
    # Where the inputs could be paired in several ways, take the way with the fewest faults.
    return min(tried, key=_fault_count)


def require_graphs(*models: Model) -> None:
    for model in models:
        if not model.has_graph:
            raise InputError(f"{model.name} holds weights and no graph: only a plain diff takes it")


def _at_numbers(interfaces: Interfaces, plan: PairingPlan) -> tuple[Trace, Trace]:
    sized = Sizing(interfaces, plan).first()
    return sized.before, sized.after


def _fault_count(found: Comparison) -> int:
    """Crossed writes do not count, since variables are identified by how they are read."""
    kinds = [region.reasons[0].kind for region in found.having("different")]
    return len(kinds) - kinds.count("state-crossed") if kinds else len(found.regions)


class _PairingAttempt:
    """The comparison under one pairing of the inputs."""

    def __init__(
        self,
        interfaces: Interfaces,
        plan: PairingPlan,
        mapping: Mapping[str, str],
        progress: Progress,
        shrunk: Mapping[Dim, int] | None = None,
    ) -> None:
        self.interfaces, self.plan = interfaces, plan
        self.mapping, self.progress = mapping, progress
        self.sizing = Sizing(interfaces, plan, shrunk)
        progress("proving")
        self.symbolic, self.proof = self._proved()
        self.integers = NarrowIntegers(self.symbolic)

    def _proved(self) -> tuple[TracePair, Proof]:
        """Tries the proof first without linking any sizes.

        That works for models with the same steps, and their verdict then needs no condition on
        sizes.
        """
        loose = self.sizing.unlinked
        if self.sizing.links.values and len(loose.before.steps()) == len(loose.after.steps()):
            proof = Proof(loose, self.plan, rewrites=False)
            if not any(proof.unproved):
                return loose, proof
        linked = self.sizing.symbolic()
        return linked, Proof(linked, self.plan)

    def smallest(self) -> _PairingAttempt:
        """This attempt on a small image, if that tests as much and the user gave no sizes."""
        for shrunk in () if self.interfaces.is_user_sized else smaller_sides(self.proof):
            small = _PairingAttempt(self.interfaces, self.plan, self.mapping, self.progress, shrunk)
            if stands_for(small.proof, self.proof):
                return small
        return self

    def at_all_sizes(self) -> Comparison:
        """Compares at the first sizes, and then at others if some steps were not proved."""
        sized = self.sizing.first()
        found = self._at(sized, {})
        if found.verdict == "same" and not holds_for_empty_cache(self.sizing, self.symbolic):
            found.conditions = [*found.conditions, "empty-cache"]
        is_open = self.sizing.sizes and self.proof.rounds and any(self.proof.unproved)
        if not (is_open and sized.both_run):
            return found
        from tracer.compare.checks.other_sizes import OtherSizes
        from tracer.compare.proof.unproved_parts import UnprovedParts

        return OtherSizes(self.sizing, UnprovedParts(self.proof), self._at).checked(found)

    def _at(self, sized: TracePair, skipped: Mapping[Step, bool]) -> Comparison:
        is_proved = not any(self.proof.unproved)
        return Readings(sized, is_proved, partial(self._compared, skipped)).decided()

    def _compared(
        self, skipped: Mapping[Step, bool], sized: TracePair, reading: ControlReading
    ) -> Comparison | None:
        """One comparison at fixed sizes. None if only one model has a size that was given."""
        inputs = interface.input_ports(self.interfaces, self.plan, sized)
        ours, theirs = self.plan.lone
        flows = DataFlow(sized.before, reading, ours), DataFlow(sized.after, reading, theirs)
        walk = self._walked(flows, inputs, sized, skipped)
        if not check_given_sizes(walk):
            return None
        # The three stages run in this order, since each works on the faults of those before it.
        outputs = self._finish_values(walk, inputs)
        self._check_beyond_values(walk, sized, inputs, outputs)
        _revise_faults(walk, inputs, outputs)
        ledger, matches = walk.ledger, list(walk.matcher.matches.values())
        found = Comparison(sized.before, sized.after, inputs, outputs, regions(ledger), matches)
        found.conditions, found.shrunk = ledger.conditions, self.sizing.shrunk
        if sized.sizes and not all(region.is_proved for region in found.regions):
            found.sizes = [self.sizing.reported(sized.sizes)]
        return found

    def _finish_values(self, walk: PairWalk, inputs: list[PortPair]) -> list[PortPair]:
        """Stage 1: compares the values that the walk over the layers left, and pairs the outputs.

        Every fault so far comes from a test of values. Two checks weigh those faults together, so
        they must come before any fault of another kind is added.
        """
        outputs = checked_outputs(walk, self.mapping, inputs)
        interface.check_effects(walk.ledger)
        check_arms(walk)
        check_run_loops(walk)
        check_cancelling(walk.ledger, inputs, outputs)  # a single run says nothing of state
        check_state(walk, inputs, outputs)
        allow_bias_correction(walk.ledger)
        return outputs

    def _check_beyond_values(
        self, walk: PairWalk, sized: TracePair, inputs: list[PortPair], outputs: list[PortPair]
    ) -> None:
        """Stage 2: adds what equal real numbers do not show, such as types and limits on sizes.

        A check may give a fault of stage 1 a better name. Their order is that of the conditions in
        the verdict, and the checks of narrow types come last since they replace vaguer faults.
        """
        ledger, matches = walk.ledger, list(walk.matcher.matches.values())
        interface.check_places(ledger, inputs, outputs)
        check_storage(ledger, self.proof)
        check_codings(ledger, inputs, outputs)
        check_attention(ledger, self.proof)
        check_size_limits(ledger, self.sizing, sized, self.symbolic is not self.sizing.unlinked)
        interface.check_interface(ledger, self.interfaces, self.plan, inputs, outputs)
        check_runtime_quirks(ledger)
        check_ranges(ledger, matches)
        check_narrow_floats(ledger, matches)
        self.integers.check(ledger)

    def _walked(
        self,
        flows: Sequence[DataFlow],
        inputs: list[PortPair],
        sized: TracePair,
        skipped: Mapping[Step, bool],
    ) -> PairWalk:
        while True:
            walk = PairWalk(
                flows, inputs, SizedProof(self.proof, flows, sized.sizes, skipped), self.proof.form
            )
            walk.run(self.progress)
            if not walk.is_proof_invalid:
                return walk
            # The proof assumed that some layers read the same, and a test showed otherwise.
            self.proof = Proof(self.symbolic, self.plan, crosses_layers=False)


def _revise_faults(walk: PairWalk, inputs: list[PortPair], outputs: list[PortPair]) -> None:
    """Stage 3: the checks that need all the faults, since they may withdraw some.

    What the files say of their inputs may make up for a fault. An error in BEFORE leaves nothing
    to differ from. Missing weights come last, as they can be the cause of an error too.
    """
    walk.mark_skipped()
    check_usage(walk.ledger, inputs, outputs)
    check_entry_points(walk.ledger)
    check_errors(walk.ledger)
    withdraw_unproven_faults(walk.ledger)
