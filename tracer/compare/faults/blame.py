"""From two tensors that should be equal and are not, to the few ops that are at fault.

A suspect is tried by repairing it: after's tensor is given before's value. The earliest repair
that makes the two agree is the fault. It stays in place, so that its consequences do not show.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from tracer.compare.conditions import SlightFactor
from tracer.compare.faults.by_hand import is_rounded_by_hand
from tracer.compare.faults.discarded import DiscardCheck
from tracer.compare.faults.extent import is_affine_cone, widen
from tracer.compare.faults.scaling import is_line_apart, is_slight_shift, slight_factor
from tracer.compare.faults.settings import changed_setting
from tracer.compare.faults.suspects import Suspect, is_linked_to, likely_ways, suspects
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.compare.probing.side import Cone
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import LedgerEntry, has_absent
from tracer.compare.thresholds import MOST_SHIFT
from tracer.steps.record import Ref, Step

_MOST_WORK = 1 << 28  # elements that the repairs for one fault may compute
_LEAST_TRIALS = 8
_LEAST_WORK = 1 << 15  # what an operand costs however small it is


class Excuse(NamedTuple):
    """Two layers read data that differs, and give results that are a factor and a shift apart."""

    question: Question
    answer: EqualityResult
    readers: Sequence[Step]
    link: TensorLink  # of their results, had the data been right
    has_equal_weights: bool


class FaultFinder:
    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.judge, self.ledger = matcher, matcher.judge, matcher.ledger
        self.spoiled: dict[Ref, LedgerEntry] = {}  # after's tensors that a fault reaches unrepaired
        # Layers that read a scaled or shifted tensor. If nothing after one makes up for that,
        # the fault is ahead of it.
        self.excused: dict[Ref, Excuse] = {}
        self.discards = DiscardCheck(self.judge)
        self._in_vain: tuple[Cone, Cone] | None = None  # no repair of these has just helped

    def settle(
        self, question: Question, answer: EqualityResult, readers: Sequence[Step] = ()
    ) -> LedgerEntry:
        """The piece for what a question's tensors are made of. `readers` are the ops that ask."""
        in_vain, self._in_vain = self._in_vain, None
        if answer.status == "different" and self.discards.hides(question, answer, readers):
            piece = self.matcher.claim(question.before, question.after)
            piece.doubts.append(Reason("discarded"))
            return piece
        while answer.status == "different" and (self._mended(question) or self._repaid(question)):
            answer = self.judge.answer(question)
        if answer.status == "same":
            return self.matcher.claim(question.before, question.after)
        cones = self._cones(question.before, question.after)
        reached = [*cones[1].leaves, *[ref for op in cones[1].ops for ref in op.results]]
        if answer.status == "undecided":
            piece = self.matcher.claim(question.before, question.after)
            unreached = answer.rare and Reason("unreached", rare=answer.rare)
            piece.doubts.append(unreached or self._unknown(cones))
            return piece
        if any(ref in self.spoiled for ref in reached):
            piece = self.ledger.claim(cones[0].ops, cones[1].ops)
            piece.doubts.append(Reason("follows"))
        elif (answer.rare or cones != in_vain) and self._repaired(question, answer, cones, readers):
            return self.matcher.claim(question.before, question.after)
        else:
            piece = self.fault(question, answer, readers)
        self.spoiled.update({ref: piece for op in cones[1].ops for ref in op.results})
        return piece

    def fault(
        self, question: Question, answer: EqualityResult, readers: Sequence[Step]
    ) -> LedgerEntry:
        from tracer.compare.faults.diagnosis import diagnosed

        cones, flows = self._cones(question.before, question.after), self.ledger.flows
        piece = self.matcher.claim(question.before, question.after)
        excused = (ref for ref in cones[1].leaves if ref in self.excused)
        owed = next((ref for ref in excused if self.excused[ref].has_equal_weights), None)
        is_owed = owed and all(map(is_affine_cone, flows, cones))
        is_open = not is_owed or flows[1].ranges  # a quantiser may have shifted the bias too
        reason = diagnosed(self.matcher, question, answer, cones, readers) if is_open else None
        if is_owed and reason and not is_slight_shift(reason, MOST_SHIFT):
            reason = None
        if owed and (reason is None or reason.kind == "values"):
            self.ledger.join(piece, self.fault(*self.excused.pop(owed)[:3]))
            return piece
        assert reason is not None
        self.record(piece, reason, cones)
        widen(self.matcher, piece, reason, cones)
        return piece

    def record(self, piece: LedgerEntry, reason: Reason, cones: Sequence[Cone]) -> None:
        if is_rounded_by_hand(self.ledger.flows, cones):
            piece.doubts.append(Reason("rounding"))
        elif factor := slight_factor(cones, reason):
            self.ledger.conditions.append(SlightFactor(factor))
        else:
            piece.faults.append(reason)

    def _cones(self, before: Ref, after: Ref) -> tuple[Cone, Cone]:
        return self.judge.before.cone(before), self.judge.after.cone(after)

    def _unknown(self, cones: tuple[Cone, Cone]) -> Reason:
        culprits = []
        for side, cone in zip((self.judge.before, self.judge.after), cones):
            failed = (op for op in cone.ops if side.value(op.results[0]) is None)
            culprits.append(next(failed, None))
        if any(has_absent(f, [op]) for f, op in zip(self.ledger.flows, culprits) if op):
            return Reason("absent")
        return Reason.between("not-modelled", culprits[0], culprits[1])

    def _mended(self, question: Question) -> bool:
        """Repairs one op that reads what before's does, and has another setting."""
        judge, matches = self.judge, self.matcher.matches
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
            for way in likely_ways(judge, before, after)[:1]:
                inner = Question(before, after, way.apply)
                if (answer := judge.answer(inner)).status == "different":
                    self.fault(inner, answer, ())
                    self.matcher.tie(after, TensorLink(before, way.apply), way)
                    self.matcher.resume(cones[1].ops)
                    return True
        return False

    def _repaid(self, question: Question) -> bool:
        """Repairs the data of excused layers, all at once: queries, keys and values share it."""
        judge, cones = self.judge, self._cones(question.before, question.after)
        root = judge.after.flow.root
        first = next((self.excused[ref] for ref in cones[1].leaves if ref in self.excused), None)
        if first is None or all(map(is_affine_cone, self.ledger.flows, cones)):
            return False
        data = root(first.question.after)
        owed = {ref: one for ref, one in self.excused.items() if root(one.question.after) is data}
        olds = {ref: judge.links[ref] for ref in owed}
        self._relink({ref: one.link for ref, one in owed.items()}, cones[1])
        if judge.answer(question).status != "same":
            self._relink(olds, cones[1])
            return False
        piece = self.fault(*first[:3])
        for ref in owed:
            del self.excused[ref]
            self.ledger.join(piece, self.matcher.unsettled.pop(ref, None))
        self.matcher.resume(cones[1].ops)
        return True

    def _relink(self, links: Mapping[Ref, TensorLink], cone: Cone) -> None:
        for ref, link in links.items():
            self.judge.link(ref, link)
        self.judge.after.forget(cone.ops)

    def repair_ahead(self, question: Question) -> bool:
        """Repairs a fault ahead of a layer whose weights took in a scale or a shift of its data.

        No such repair makes the two layers read the same. It leaves them that line apart.
        """
        cones = self._cones(question.before, question.after)
        last, found = self.judge.after.flow.root(question.after), None
        for suspect, answer in self._trials(question, cones):
            if suspect.after is last and answer.status == "same":
                break
            if answer.status == "same":
                return False  # `settle` will find this one
            if found is None and suspect.after is not last and is_line_apart(answer):
                found = suspect
        else:
            self._in_vain = None if found else cones
        if found:
            self._repair(found, question, cones, ())
        return found is not None

    def _repaired(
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
        judge, ops = self.judge, [*cones[0].ops, *cones[1].ops]
        work = sum(max(op.results[0].fact.size or 0, _LEAST_WORK * len(op.operands)) for op in ops)
        for count, suspect in enumerate(suspects(self.matcher, cones, is_rare)):
            if count * work > _MOST_WORK and count > _LEAST_TRIALS:
                return
            before, after, way = suspect
            old, was_cut = judge.links.get(after), before in judge.before.cuts
            judge.link(after, TensorLink(before, way.apply))
            judge.after.forget(cones[1].ops)
            answer = judge.answer(question)
            judge.unlink(after, old, was_cut)
            judge.after.forget(cones[1].ops)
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
        judge, inner = self.judge, Question(before, after, way.apply, is_inner=True)
        leaves = self._cones(before, after)[0].leaves
        old = judge.links.get(after)
        is_leaf = after in cones[1].leaves and not is_linked_to(self.matcher, before, after)
        answer = judge.answer(inner)
        if outer and outer.rare and not answer.rare:  # it matters only on that input
            answer.rare, answer.witness = outer.rare, outer.witness
        piece = self.fault(inner, answer, ())
        was_cut = before in judge.before.cuts
        self.matcher.tie(after, TensorLink(before, way.apply), None if is_leaf else way)
        kinds = {reason.kind for reason in piece.faults}
        if not is_leaf and kinds.isdisjoint(("removed", "slice", "wiring")):
            self.matcher.resume(cones[1].ops)
            return
        # After has no op of its own here, so the one that reads the tensor is named.
        flow = judge.after.flow
        users = [
            op for op in cones[1].ops if not op.is_move and after in map(flow.root, op.operands)
        ]
        if users:
            self.ledger.join(piece, self.ledger.claim((), users[:1]))
        else:
            self.ledger.join(piece, self.matcher.claim(question.before, question.after))
            self.ledger.join(piece, self.ledger.claim(readers[:1], readers[1:]))
        is_sole_way = before not in leaves and all(
            len(judge.before.flow.users(r)) == 1 for r in leaves
        )
        self.matcher.resume(cones[1].ops)
        if is_leaf and not is_sole_way:
            judge.unlink(after, old, was_cut)
