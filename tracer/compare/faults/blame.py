"""From two tensors that should be equal and are not, to the few ops that are at fault.

A suspect is tried by repairing it: after's tensor is given before's value. The earliest repair
that makes the two agree is the fault. It stays in place, so that its consequences do not show.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from tracer.compare.arrays.arrangements import as_is, closest, transposing
from tracer.compare.arrays.quantization import fake_levels, is_dynamic
from tracer.compare.faults.diagnosis import diagnosed
from tracer.compare.faults.settings import changed_setting, label
from tracer.compare.probing.equality import Answer, Link, Question
from tracer.compare.probing.evaluator import Cone
from tracer.compare.probing.matching import Matcher
from tracer.compare.record import Arrangement, Reason
from tracer.compare.regions.ledger import Piece, has_absent
from tracer.compare.steps.flow import Flow, Op
from tracer.compare.steps.op_kinds import is_affine
from tracer.meanings.elementwise import Pointwise, Quantize
from tracer.meanings.meaning import Ref

_MOST_WORK = 1 << 28  # elements that the repairs for one fault may compute
_LEAST_WORK = 1 << 14  # what an op costs however small it is
# Faults that show with any weights, and so also with the stand-ins for absent ones.
_STRUCTURAL = frozenset({"activation", "padding", "resize", "epsilon", "window"})


class Blame:
    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.judge, self.ledger = matcher, matcher.judge, matcher.ledger
        self.spoiled: dict[Ref, Piece] = {}  # after's tensors that a fault reaches unrepaired
        # Layers that read a scaled or shifted tensor. If nothing after one makes up for that,
        # the fault is ahead of it.
        self.excused: dict[Ref, tuple[Question, Answer, Sequence[Op]]] = {}

    def settle(self, question: Question, answer: Answer, readers: Sequence[Op] = ()) -> Piece:
        """The piece for what a question's tensors are made of. `readers` are the ops that ask."""
        while answer.status == "different" and self._mended(question):
            answer = self.judge.answer(question)
        if answer.status == "same":
            return self.matcher.claim(question.before, question.after)
        cones = self._cones(question.before, question.after)
        reached = [*cones[1].leaves, *[ref for op in cones[1].ops for ref in op.results]]
        if answer.status == "undecided":
            piece = self.matcher.claim(question.before, question.after)
            piece.doubts.append(self._unknown(cones))
            return piece
        if any(ref in self.spoiled for ref in reached):
            piece = self.ledger.claim(cones[0].ops, cones[1].ops)
            piece.doubts.append(Reason("follows"))
        elif self._repaired(question, cones, readers):
            return self.matcher.claim(question.before, question.after)
        else:
            piece = self.fault(question, answer, readers)
        self.spoiled.update({ref: piece for op in cones[1].ops for ref in op.results})
        return piece

    def fault(self, question: Question, answer: Answer, readers: Sequence[Op]) -> Piece:
        cones, flows = self._cones(question.before, question.after), self.ledger.flows
        works = [[op for op in cone.ops if not op.is_move] for cone in cones]
        is_affine_only = all(is_affine(f, op) for f, ops in zip(flows, works) for op in ops)
        piece = self.matcher.claim(question.before, question.after)
        owed = next((ref for ref in cones[1].leaves if ref in self.excused), None)
        if owed and is_affine_only:
            self.ledger.join(piece, self.fault(*self.excused.pop(owed)))
            return piece
        reason = diagnosed(self.matcher, question, answer, cones, readers)
        self.record(piece, reason, cones)
        is_lacking = len(works[1]) < len(works[0]) and reason.kind not in ("padding", "window")
        for leaf in cones[1].leaves:
            # What after lacks would have been fused into the op before it.
            is_fusable = len(cones[1].leaves) == 1 or leaf in self.judge.after.sources
            if is_fusable and (is_lacking or (is_affine_only and works[1])):
                self._join_maker(piece, leaf)
        if reason.kind in ("values", "wiring", "bias", "constant") and len(cones[1].leaves) <= 3:
            # Two layers that exchanged their weights are paired crosswise, and part only here.
            for leaf in self.judge.after.sources.intersection(cones[1].leaves):
                self._join_maker(piece, leaf)
        self._join_turned(piece, cones[1])
        if reason.kind in ("layout", "flatten-order", "axis"):
            self._join_moves(piece, cones[1])
        for op in cones[1].ops:
            if op.visit is reason.after or not piece.after:
                self.ledger.join(piece, self.ledger.owner.get(op))
        return piece

    def _join_turned(self, piece: Piece, cone: Cone) -> None:
        """A tensor that matched only when transposed, in the same shape, may be wrong already."""
        side, pending = self.judge.after, list(cone.leaves)
        for ref in pending:
            match = self.matcher.matches.get(ref)
            way = match and match.arrangement
            is_turned = way and way.split == way.shape and not way.keeps_order
            if (
                is_turned
                and len(pending) < 8
                and ref not in side.sources
                and ref in side.flow.maker
            ):
                self._join_maker(piece, ref)
                pending += side.cone(ref, (side.cuts - {ref}).__contains__).leaves

    def record(self, piece: Piece, reason: Reason, cones: Sequence[Cone]) -> None:
        is_absent = any(map(has_absent, self.ledger.flows, [cone.ops for cone in cones]))
        if is_absent and reason.kind not in _STRUCTURAL:
            piece.doubts.append(Reason("absent", {"differs": True}))
        elif _is_rounded_by_hand(self.ledger.flows, cones):
            piece.doubts.append(Reason("rounding"))
        else:
            piece.faults.append(reason)

    def _cones(self, before: Ref, after: Ref) -> tuple[Cone, Cone]:
        return self.judge.before.cone(before), self.judge.after.cone(after)

    def _join_maker(self, piece: Piece, ref: Ref) -> None:
        if maker := self.judge.after.flow.maker.get(ref):
            self.ledger.join(piece, self.ledger.owner.get(maker))

    def _join_moves(self, piece: Piece, cone: Cone) -> None:
        """A wrong move shows only where order matters, which may be several ops later."""
        flow, owner = self.judge.after.flow, self.ledger.owner
        for ref in cone.leaves:
            passed: list[Op] = []
            found: list[Op] = []
            while len(passed) < 6 and (op := flow.maker.get(ref)) and _ignores_order(flow, op):
                passed.append(op)
                found = list(passed) if op.is_move else found
                ref = next(one for one in op.operands if one in flow.data)
            for op in found:
                self.ledger.join(piece, owner.get(op))

    def _unknown(self, cones: tuple[Cone, Cone]) -> Reason:
        culprits = []
        for side, cone in zip((self.judge.before, self.judge.after), cones):
            failed = (op for op in cone.ops if side.value(op.results[0]) is None)
            culprits.append(next(failed, None))
        if any(has_absent(f, [op]) for f, op in zip(self.ledger.flows, culprits) if op):
            return Reason("absent")
        return Reason("not-modelled", {}, None, *[op.visit if op else None for op in culprits])

    def _mended(self, question: Question) -> bool:
        """Repairs one op that reads what before's does, and has another setting."""
        judge, matches = self.judge, self.matcher.matches
        cones, roots = self._cones(question.before, question.after), self.ledger.flows
        for ours, theirs in product(*[cone.ops[:64] for cone in cones]):
            match = matches.get(roots[1].root(theirs.operands[0])) if theirs.operands else None
            if not (match and ours.operands) or type(ours.meaning) is not type(theirs.meaning):
                continue
            before, after = ours.results[0], theirs.results[0]
            is_fed_alike = match.before is roots[0].root(ours.operands[0])
            reason = changed_setting(ours, theirs) if is_fed_alike else None
            if not reason or reason.kind not in ("epsilon", "resize"):
                continue
            for way in self._ways(before, after)[:1]:
                inner = Question(before, after, way.apply)
                if (answer := judge.answer(inner)).status == "different":
                    self.fault(inner, answer, ())
                    self.matcher.tie(after, Link(before, way.apply), way)
                    self.matcher.resume(cones[1].ops)
                    return True
        return False

    def _repaired(
        self, question: Question, cones: tuple[Cone, Cone], readers: Sequence[Op]
    ) -> bool:
        judge = self.judge
        ops = [*cones[0].ops, *cones[1].ops]
        work = sum(max(op.results[0].fact.size or 0, _LEAST_WORK) for op in ops)
        for count, (before, after, way) in enumerate(self._suspects(cones)):
            if count * work > _MOST_WORK and count > 8:
                break
            old, was_cut = judge.links.get(after), before in judge.before.cuts
            judge.link(after, Link(before, way.apply))
            judge.after.forget(cones[1].ops)
            is_cure = judge.answer(question).status == "same"
            judge.unlink(after, old, was_cut)
            judge.after.forget(cones[1].ops)
            if is_cure:
                self._repair(before, after, way, question, cones, readers)
                return True
        return False

    def _repair(
        self,
        before: Ref,
        after: Ref,
        way: Arrangement,
        question: Question,
        cones: tuple[Cone, Cone],
        readers: Sequence[Op],
    ) -> None:
        judge, inner = self.judge, Question(before, after, way.apply)
        leaves = self._cones(before, after)[0].leaves
        old, is_leaf = judge.links.get(after), after in cones[1].leaves
        piece = self.fault(inner, judge.answer(inner), ())
        was_cut = before in judge.before.cuts
        self.matcher.tie(after, Link(before, way.apply), None if is_leaf else way)
        kinds = {reason.kind for reason in piece.faults}
        if not is_leaf and kinds.isdisjoint(("removed", "slice", "wiring")):
            self.matcher.resume(cones[1].ops)
            return
        # After has no op of its own here, so the one that reads the tensor is named.
        flow = judge.after.flow
        users = [
            op for op in cones[1].ops if not op.is_move and after in map(flow.root, op.operands)
        ]
        if not users:
            self.ledger.join(piece, self.matcher.claim(question.before, question.after))
        reading = [*[[op] for op in readers], [], []][:2] if not users else [[], users[:1]]
        self.ledger.join(piece, self.ledger.claim(*reading))
        is_sole_way = before not in leaves and all(
            len(judge.before.flow.users[r]) == 1 for r in leaves
        )
        self.matcher.resume(cones[1].ops)
        if is_leaf and not is_sole_way:
            judge.unlink(after, old, was_cut)

    def _suspects(self, cones: tuple[Cone, Cone]) -> Iterator[tuple[Ref, Ref, Arrangement]]:
        judge, support = self.judge, self.matcher.support
        ours, theirs = (
            [(0, ref) for ref in cone.leaves]
            + [
                (depth, ref)
                for depth, op in enumerate([op for op in cone.ops if not op.is_move], 1)
                for ref in op.results
            ]
            for cone in cones
        )
        pairs = [
            # An op that was changed is a likelier story than one that is missing.
            (support.get(b) != support.get(a) and i + j > 0, (i or 1.5) + (j or 1.5), b, a)
            for i, b in ours[:200]
            for j, a in theirs[:200]
            if b.fact.size == a.fact.size and not (a in judge.links and judge.links[a].before is b)
        ]
        for *_, before, after in sorted(pairs, key=lambda pair: pair[:2]):
            yield from ((before, after, way) for way in self._ways(before, after))

    def _ways(self, before: Ref, after: Ref) -> list[Arrangement]:
        """How two tensors that differ may be arranged in each other, the likeliest first."""
        left, right = self.judge.before.value(before), self.judge.after.value(after)
        if left is None or right is None or left.size != right.size:
            return []
        near = [way for gap, way in closest(left, right, 2) if gap < 0.5]
        plain = transposing(left.shape, right.shape)[:4] or [as_is(left.shape, right.shape)]
        return list(dict.fromkeys([*near, *plain]))


def _is_rounded_by_hand(flows: Sequence[Flow], cones: Sequence[Cone]) -> bool:
    """Whether a quantisation, which does not round on probes, stands against a real rounding."""
    for ours, theirs in ((0, 1), (1, 0)):
        refs = [*cones[ours].leaves, *[ref for op in cones[ours].ops for ref in op.results]]
        meanings = [op.meaning for op in cones[ours].ops]
        meanings += [step.meaning for ref in refs for step in flows[ours].skipped.get(ref, ())]
        # With a scale that is chosen at run time, the rounding may lie outside the cone.
        others = flows[theirs].ops if any(map(is_dynamic, meanings)) else cones[theirs].ops
        is_quantized = any(is_dynamic(m) or fake_levels(m) or type(m) is Quantize for m in meanings)
        if is_quantized and _rounds(others) and not _rounds(cones[ours].ops):
            return True
    return False


def _rounds(ops: Sequence[Op]) -> bool:
    return any(label(op).startswith("round") for op in ops)


def _ignores_order(flow: Flow, op: Op) -> bool:
    others = [ref for ref in op.operands if ref in flow.data or ref.fact.size != 1]
    return op.is_move or (isinstance(op.meaning, Pointwise) and len(others) == 1)
