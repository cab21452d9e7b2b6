"""Finds the few ops that are at fault where two tensors should be equal and are not.

A suspect is tried by repairing it: AFTER's tensor gets BEFORE's value. The earliest repair that
makes the two agree is the fault. The repair stays in place, so that later ops show no fault of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from tracer.compare.conditions import SlightFactor
from tracer.compare.faults.discarded import DiscardCheck
from tracer.compare.faults.manual_rounding import ManualRounding
from tracer.compare.faults.scaling import is_line_apart, is_slight_shift, slight_factor
from tracer.compare.faults.settings import changed_setting
from tracer.compare.faults.suspects import Suspect, is_linked_to, likely_ways, suspects
from tracer.compare.faults.widening import is_affine_cone, widen
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probed_model import Cone
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import LedgerEntry, has_absent
from tracer.compare.thresholds import MOST_SHIFT
from tracer.steps.record import Ref, Step

_MOST_WORK = 1 << 28  # elements that the repairs for one fault may compute
_LEAST_TRIALS = 8
_LEAST_WORK = 1 << 15  # what an operand costs however small it is


class DeferredFault(NamedTuple):
    """Two layers read different data, and their results are only a factor and a shift apart.

    A later op may make up for that. If none does, the fault lies ahead of the layers.
    """

    question: Question
    answer: EqualityResult
    readers: Sequence[Step]
    link: TensorLink  # of their results, had the data been right
    has_equal_weights: bool


class FaultFinder:
    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.tester, self.ledger = matcher, matcher.tester, matcher.ledger
        self.unrepaired: dict[Ref, LedgerEntry] = {}  # AFTER's tensors that a fault changes
        self.deferred: dict[Ref, DeferredFault] = {}  # by the result of AFTER's layer
        self.discards = DiscardCheck(self.tester)
        self._manual_rounding = ManualRounding(self.ledger.flows)
        self._blamed_readers: list[Step] = []  # sound ops of AFTER, named for an op that it lacks
        self._failed_cones: tuple[Cone, Cone] | None = None  # where repairs have just failed

    def account_for(
        self, question: Question, answer: EqualityResult, readers: Sequence[Step] = ()
    ) -> LedgerEntry:
        """Makes the ledger's entry for the ops behind two tensors, with their fault or doubt.

        `readers` are the ops that read the two tensors.
        """
        failed_cones, self._failed_cones = self._failed_cones, None
        if answer.status == "different" and self.discards.hides(question, answer, readers):
            entry = self.matcher.claim(question.before, question.after)
            entry.doubts.append(Reason("discarded"))
            return entry
        while answer.status == "different" and (
            self._repair_setting(question) or self._repair_deferred(question)
        ):
            answer = self.tester.answer(question)
        if answer.status == "same":
            return self._claim(question)
        cones = self._cones(question.before, question.after)
        reached = [*cones[1].leaves, *[ref for op in cones[1].ops for ref in op.results]]
        if answer.status == "undecided":
            entry = self.matcher.claim(question.before, question.after)
            unreached = answer.rare and Reason("unreached", rare=answer.rare)
            entry.doubts.append(unreached or self._unknown(cones))
            return entry
        if any(ref in self.unrepaired for ref in reached):
            entry = self.ledger.claim(cones[0].ops, cones[1].ops)
            entry.doubts.append(Reason("follows"))
        elif (answer.rare or cones != failed_cones) and self._repair_suspect(
            question, answer, cones, readers
        ):
            return self._claim(question)
        else:
            entry = self.fault(question, answer, readers)
        self.unrepaired.update({ref: entry for op in cones[1].ops for ref in op.results})
        return entry

    def _claim(self, question: Question) -> LedgerEntry:
        """The entry for two tensors that agree, if only after a repair."""
        entry = self.matcher.claim(question.before, question.after)
        self.matcher.cut_at(self._blamed_readers)
        self._blamed_readers.clear()
        return entry

    def fault(
        self, question: Question, answer: EqualityResult, readers: Sequence[Step]
    ) -> LedgerEntry:
        """Names the fault between two tensors that differ, and adds it to the ledger."""
        from tracer.compare.faults.diagnosis import diagnosis

        cones, flows = self._cones(question.before, question.after), self.ledger.flows
        entry = self.matcher.claim(question.before, question.after)
        deferred = (ref for ref in cones[1].leaves if ref in self.deferred)
        waiting = next((ref for ref in deferred if self.deferred[ref].has_equal_weights), None)
        is_deferred = waiting and all(map(is_affine_cone, flows, cones))
        is_open = not is_deferred or flows[1].ranges  # a quantiser may have shifted the bias too
        reason = diagnosis(self.matcher, question, answer, cones, readers) if is_open else None
        if is_deferred and reason and not is_slight_shift(reason, MOST_SHIFT):
            reason = None
        if waiting and (reason is None or reason.kind == "values"):
            self.ledger.join(entry, self.fault(*self.deferred.pop(waiting)[:3]))
            return entry
        assert reason is not None
        self.record(entry, reason, cones)
        widen(self.matcher, entry, reason, cones)
        return entry

    def record(self, entry: LedgerEntry, reason: Reason, cones: Sequence[Cone]) -> None:
        """Adds a fault to an entry, unless rounding may explain it."""
        if self._manual_rounding.explains(cones):
            entry.doubts.append(Reason("rounding"))
        elif factor := slight_factor(cones, reason):
            self.ledger.conditions.append(SlightFactor(factor))
        else:
            entry.faults.append(reason)

    def _cones(self, before: Ref, after: Ref) -> tuple[Cone, Cone]:
        return self.tester.before.cone(before), self.tester.after.cone(after)

    def _unknown(self, cones: tuple[Cone, Cone]) -> Reason:
        culprits = []
        for side, cone in zip((self.tester.before, self.tester.after), cones):
            failed = (op for op in cone.ops if side.value(op.results[0]) is None)
            culprits.append(next(failed, None))
        if any(has_absent(f, [op]) for f, op in zip(self.ledger.flows, culprits) if op):
            return Reason("absent")
        return Reason.between("not-modelled", culprits[0], culprits[1])

    def _repair_setting(self, question: Question) -> bool:
        """Repairs one op that reads what BEFORE's does, and has another setting."""
        tester, matches = self.tester, self.matcher.matches
        cones, flows = self._cones(question.before, question.after), self.ledger.flows
        for ours, theirs in product(*[cone.ops[:64] for cone in cones]):
            match = matches.get(flows[1].root(theirs.operands[0])) if theirs.operands else None
            if not (match and ours.operands) or type(ours.meaning) is not type(theirs.meaning):
                continue
            before, after = ours.results[0], theirs.results[0]
            is_fed_alike = match.before is flows[0].root(ours.operands[0])
            reason = changed_setting(ours, theirs) if is_fed_alike else None
            if not reason or reason.kind not in ("epsilon", "resize"):
                continue
            for way in likely_ways(tester, before, after)[:1]:
                inner = Question(before, after, way.apply)
                if (answer := tester.answer(inner)).status == "different":
                    self.fault(inner, answer, ())
                    self.matcher.tie(after, TensorLink(before, way.apply), way)
                    self.matcher.resume(cones[1].ops)
                    return True
        return False

    def _repair_deferred(self, question: Question) -> bool:
        """Repairs deferred layers' data all at once: queries, keys and values share it."""
        tester, cones = self.tester, self._cones(question.before, question.after)
        root = tester.after.flow.root
        first = next((self.deferred[ref] for ref in cones[1].leaves if ref in self.deferred), None)
        if first is None or all(map(is_affine_cone, self.ledger.flows, cones)):
            return False
        data = root(first.question.after)
        waiting = {
            ref: one for ref, one in self.deferred.items() if root(one.question.after) is data
        }
        olds = {ref: tester.links[ref] for ref in waiting}
        self._relink({ref: one.link for ref, one in waiting.items()}, cones[1])
        if tester.answer(question).status != "same":
            self._relink(olds, cones[1])
            return False
        entry = self.fault(*first[:3])
        for ref in waiting:
            del self.deferred[ref]
            self.ledger.join(entry, self.matcher.off_by_factor.pop(ref, None))
        self.matcher.resume(cones[1].ops)
        return True

    def _relink(self, links: Mapping[Ref, TensorLink], cone: Cone) -> None:
        for ref, link in links.items():
            self.tester.link(ref, link)
        self.tester.after.forget(cone.ops)

    def repair_ahead(self, question: Question) -> bool:
        """Repairs a fault ahead of a layer into which a converter folded a scale or a shift.

        No repair makes such layers read the same data. The right one leaves only a factor and a
        shift between them.
        """
        cones = self._cones(question.before, question.after)
        last, found = self.tester.after.flow.root(question.after), None
        for suspect, answer in self._trials(question, cones):
            if suspect.after is last and answer.status == "same":
                break
            if answer.status == "same":
                return False  # `account_for` will find this one
            if found is None and suspect.after is not last and is_line_apart(answer):
                found = suspect
        else:
            self._failed_cones = None if found else cones
        if found:
            self._repair(found, question, cones, ())
        return found is not None

    def _repair_suspect(
        self,
        question: Question,
        found: EqualityResult,
        cones: tuple[Cone, Cone],
        readers: Sequence[Step],
    ) -> bool:
        for suspect, answer in self._trials(question, cones, found.rare is not None):
            if answer.status == "same":
                self._repair(suspect, question, cones, readers, found)
                return True
        return False

    def _trials(
        self, question: Question, cones: tuple[Cone, Cone], is_rare: bool = False
    ) -> Iterator[tuple[Suspect, EqualityResult]]:
        """Each suspect that the budget allows, with the answer while it is repaired."""
        tester, ops = self.tester, [*cones[0].ops, *cones[1].ops]
        work = sum(max(op.results[0].fact.size or 0, _LEAST_WORK * len(op.operands)) for op in ops)
        for count, suspect in enumerate(suspects(self.matcher, cones, is_rare)):
            if count * work > _MOST_WORK and count > _LEAST_TRIALS:
                return
            before, after, way = suspect
            old, was_cut = tester.links.get(after), before in tester.before.cuts
            tester.link(after, TensorLink(before, way.apply))
            tester.after.forget(cones[1].ops)
            answer = tester.answer(question)
            tester.unlink(after, old, was_cut)
            tester.after.forget(cones[1].ops)
            yield suspect, answer

    def _repair(
        self,
        suspect: Suspect,
        question: Question,
        cones: tuple[Cone, Cone],
        readers: Sequence[Step],
        outer: EqualityResult | None = None,
    ) -> None:
        before, after, way = suspect
        tester, inner = self.tester, Question(before, after, way.apply, is_inner=True)
        leaves = self._cones(before, after)[0].leaves
        old = tester.links.get(after)
        is_leaf = after in cones[1].leaves and not is_linked_to(self.matcher, before, after)
        answer = tester.answer(inner)
        if outer and outer.rare and not answer.rare:  # it matters only on that input
            answer.rare, answer.witness = outer.rare, outer.witness
        entry = self.fault(inner, answer, ())
        self.matcher.tie(after, TensorLink(before, way.apply), None if is_leaf else way)
        kinds = {reason.kind for reason in entry.faults}
        if not is_leaf and kinds.isdisjoint(("removed", "slice", "wiring")):
            self.matcher.resume(cones[1].ops)
            return
        # AFTER has no op of its own here, so the one that reads the tensor is named.
        flow = tester.after.flow
        users = [
            op for op in cones[1].ops if not op.is_move and after in map(flow.root, op.operands)
        ]
        if users:
            self.ledger.join(entry, self.ledger.claim((), users[:1]))
        else:
            self.ledger.join(entry, self.matcher.claim(question.before, question.after))
            self.ledger.join(entry, self.ledger.claim(readers[:1], readers[1:]))
        is_sole_way = before not in leaves and all(
            len(tester.before.flow.users(r)) == 1 for r in leaves
        )
        self.matcher.resume(cones[1].ops)
        if is_leaf and not is_sole_way:
            # BEFORE's ops up to here are accounted for, so later cones need not take them in.
            tester.unlink(after, old, was_cut=True)
        else:
            self._blamed_readers += users[:1]
