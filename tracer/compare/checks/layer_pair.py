"""Checks one pair of layers: that they read the same data, and have the same weights."""

from __future__ import annotations

from tracer.compare.arrays.arrangements import closest
from tracer.compare.checks.layer_link import LayerLink, layer_rewrites
from tracer.compare.checks.layer_run import link_by_running
from tracer.compare.checks.storage import rounding
from tracer.compare.checks.unequal_sizes import UnequalSizes
from tracer.compare.details import (
    ChangedSetting,
    ChangedWeights,
    Preprocessing,
    TunedWeights,
    WeightOrder,
)
from tracer.compare.faults.blame import DeferredFault
from tracer.compare.faults.scaling import is_line_apart
from tracer.compare.faults.settings import changed_window
from tracer.compare.faults.weights import weight_fault
from tracer.compare.pairing.weights import WeightRelation, start_alike, weight_relation
from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.probing.questions import EqualityResult, TensorLink
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import LedgerEntry
from tracer.compare.steps.layers import Layer, fixed_shape
from tracer.compare.steps.op_kinds import is_affine
from tracer.compare.thresholds import LEAST_LIKENESS
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref


class LayerCheck:
    def __init__(self, unequal: UnequalSizes, ours: Layer, theirs: Layer, is_proved: bool) -> None:
        """`is_proved` means that they give equal results if they read the same data."""
        self.unequal, self.finder, self.ours, self.theirs = unequal, unequal.finder, ours, theirs
        self.matcher = self.finder.matcher
        self.tester, self.ledger = self.matcher.tester, self.matcher.ledger
        self.readers = [ours.op, theirs.op]
        left, right = ours.first_weights, theirs.first_weights
        self.is_known = left.array is not None and right.array is not None
        # Weights that are in the file, but in a form that we cannot read.
        self.is_opaque = not (self.is_known or left.is_absent or right.is_absent)
        is_open = self.is_known and not (is_proved and start_alike(ours, theirs))
        self.weights = weight_relation(ours, theirs) if is_open else WeightRelation(True)
        self.link = LayerLink(ours, theirs, self.weights)
        self.is_shaped = ours.geometry == theirs.geometry

    def run(self) -> None:
        ours, theirs = self.ours, self.theirs
        answer = self._answer()
        may_be_ahead = self.is_shaped and _is_plain_difference(answer) and not is_line_apart(answer)
        if may_be_ahead and self.finder.repair_ahead(self.link.question()):
            answer = self._answer()
        fed = self.unequal.account_for(self.link.question(), answer, self.readers)
        entry = self.ledger.claim([ours.op], [theirs.op])
        if answer.status != "undecided":  # else the layer's own verdict would be lost
            self.ledger.join(fed, entry)
        if not self.is_shaped:
            if not fed.faults:
                entry.faults.append(self._window_fault())
        elif not self.link.relation.holds and (close := self.weights.closeness).may_be_tuned:
            assert close.coarsest
            tuned = TunedWeights(close.coarsest, close.error)
            entry.doubts.append(Reason.between("rounding", ours.op, theirs.op, tuned))
        elif not self.link.relation.holds and self._is_discarded():
            entry.doubts.append(Reason.between("discarded", ours.op, theirs.op))
        elif not self.link.relation.holds:
            reason = self._weight_fault()
            # Data that could not be checked may be in the very order that these weights need.
            likeness = reason.detail.likeness if type(reason.detail) is ChangedWeights else None
            is_unlike = likeness is not None and likeness < LEAST_LIKENESS
            if (is_unlike or reason.kind == "weight-order") and answer.status == "undecided":
                entry.doubts += fed.doubts
            else:
                entry.faults.append(reason)
        elif self.is_opaque:
            entry.doubts.append(Reason.between("not-modelled", ours.op, theirs.op))
        else:
            entry.rewrites += layer_rewrites(self.link, self.weights)
            if self.weights.holds and self.weights.closeness.is_rounded:
                self.ledger.conditions.append(rounding(self.weights.closeness))
        self._tie(entry)

    def _answer(self) -> EqualityResult:
        """Whether both read the same data, or data whose difference the weights make up for."""
        tester, ours, theirs, link = self.tester, self.ours, self.theirs, self.link
        self.matcher.advance(ours.data, theirs.data)
        answer = tester.answer(link.question())
        if _is_plain_difference(answer) and not ours.taps:
            left, right = tester.before.value(ours.data), tester.after.value(theirs.data)
            assert left is not None and right is not None
            if link.find_places(ours.read(left), theirs.read(right)):
                answer = tester.answer(link.question())
        is_equal = self.is_shaped and self.weights.holds
        is_open = not self.is_shaped or _is_plain_difference(answer)
        if is_open and is_equal:
            # Equal weights can make up only for a scale or a shift. Other faults are not fitted.
            is_open = _is_linear(tester.before, ours.data) and _is_linear(tester.after, theirs.data)
        known = self.weights if is_equal else None
        if not (
            is_open and self.is_known and (found := link_by_running(tester, ours, theirs, known))
        ):
            return answer
        if not found.is_plain and (is_equal or _is_plain_difference(answer)):
            plain = link if is_equal else LayerLink(ours, theirs, places=found.places)
            deferred = DeferredFault(
                link.question(), answer, self.readers, plain.as_link(), is_equal
            )
            self.finder.deferred[theirs.result] = deferred
        self.link, self.is_shaped, found.is_fitted = found, True, True
        return EqualityResult("same")

    def _is_discarded(self) -> bool:
        """Whether the weights differ only in output channels that no output depends on."""
        rows = self.weights.wrong_rows
        is_in_place = bool(rows) and self.weights.rows is None
        return is_in_place and self.finder.discards.hides_channels(self.ours, rows)

    def _window_fault(self) -> Reason:
        ours, theirs = self.ours, self.theirs
        cones = self.tester.before.cone(ours.data), self.tester.after.cone(theirs.data)
        if reason := changed_window(cones[0].ops, cones[1].ops, self.readers):
            return reason
        if ours.groups == theirs.groups:
            return Reason.between("values", ours.op, theirs.op)
        groups = ChangedSetting("groups", ours.groups, theirs.groups)
        return Reason.between("window", ours.op, theirs.op, groups)

    def _weight_fault(self) -> Reason:
        theirs, side = self.theirs, self.tester.after
        reason = weight_fault(self.ours, theirs, self.weights)
        found = reason.detail
        is_reversed = isinstance(found, WeightOrder) and found.how == "inputs-reversed"
        gains = found.gains if isinstance(found, ChangedWeights) else ()
        if (gains or is_reversed) and theirs.data_channels:
            leaves = side.cone(theirs.data, side.sources.__contains__).leaves
            if fixed_shape(theirs.data)[theirs.data_order[-1]] <= 4 and {*leaves} <= {
                *side.flow.inputs
            }:
                reason.kind = "preprocessing"
                reason.detail = Preprocessing(True, is_reversed, gains=gains)
        return reason

    def _tie(self, entry: LedgerEntry) -> None:
        """Makes AFTER's result from the probe that stands for BEFORE's."""
        link, result = self.link, self.theirs.result
        is_sound = link.relation.holds
        if not is_sound:
            link.relation = WeightRelation(True)
        self.tester.after.sources.add(result)
        way = link.arrangement if link.is_plain else None
        self.matcher.tie(result, link.as_link(), way)
        if not is_sound or self.is_opaque:
            self._skip_affines(entry)
        elif link.is_plain:
            self.matcher.take_clamp(result)
        else:
            self.matcher.off_by_factor[result] = entry

    def _skip_affines(self, entry: LedgerEntry) -> None:
        """Wrong weights come with other biases and batch norms. Those are no second fault."""
        (ours, left), (theirs, right) = (
            _past_affines(self.tester.before, self.ours.result),
            _past_affines(self.tester.after, self.theirs.result),
        )
        if (ours.ops or theirs.ops) and left is not None and right is not None:
            self.ledger.join(entry, self.ledger.claim(ours.ops, theirs.ops))
            ((_, way),) = closest(left, right)
            self.matcher.advance(ours.top, None)
            self.matcher.tie(theirs.top, TensorLink(ours.top, way.apply), way)


def _is_plain_difference(answer: EqualityResult) -> bool:
    return answer.status == "different" and answer.rare is None


def _is_linear(side: ProbedModel, ref: Ref) -> bool:
    for op in side.cone(ref).ops:
        is_sum = getattr(op.meaning, "function", "add") in ("add", "sum", "mean")
        if isinstance(op.meaning, Softmax) or not (is_sum or is_affine(side.flow, op)):
            return False
    return True


def _past_affines(side: ProbedModel, start: Ref) -> tuple[Cone, Array | None]:
    """The scales and shifts that follow a tensor, and its value as their moves arrange it."""
    flow, ref, end = side.flow, start, start
    array = kept = side.value(start)
    while len(users := flow.users(ref)) == 1 and ref not in flow.outputs:
        (op,) = users
        if op.is_move:
            array = side.replay(Cone(op.results[0], [op], [ref]), {ref: array})
        elif is_affine(flow, op) and op.results[0].fact.shape == ref.fact.shape:
            end, kept = op.results[0], array
        else:
            break
        ref = op.results[0]
    return side.cone(end), kept
