"""The last step of a walk: pairs the outputs, and checks each pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from tracer.compare.arrays.arrangements import closest, transposing, usual
from tracer.compare.checks.walk import Walk
from tracer.compare.pairing import ports
from tracer.compare.pairing.codings import Coding, conversions
from tracer.compare.probing.equality import Answer, Question, Reader, unchanged
from tracer.compare.record import Arrangement, Port, Reason
from tracer.compare.steps.layers import sizes
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref


def checked_outputs(walk: Walk, mapping: Mapping[str, str], may_move: bool) -> list[Port]:
    """`may_move` says that the layout may have changed even where the shapes are equal."""
    before, after = walk.ledger.flows
    matcher, judge = walk.matcher, walk.judge
    for ref in before.outputs:
        matcher.advance(ref, None)
    for ref in after.outputs:
        matcher.advance(None, ref)

    def is_proved(i: int, j: int) -> bool:
        return walk.proved.match(before.outputs[i], after.outputs[j]) is not None

    def is_equal(i: int, j: int) -> bool:
        ours, theirs = judge.before.value(before.outputs[i]), judge.after.value(after.outputs[j])
        if ours is None or theirs is None or ours.size != theirs.size:
            link = judge.links.get(after.outputs[j])
            return link is not None and link.before is before.outputs[i]
        return closest(ours, theirs)[0][0] < 0.01

    def is_inner(j: int) -> bool:
        link = judge.links.get(after.root(after.outputs[j]))
        is_whole = all(op in walk.ledger.owner or op.is_move for op in before.ops)
        return bool(link and not is_whole and link.before not in map(before.root, before.outputs))

    def fits(i: int, j: int) -> bool:
        return ports.fits(before.outputs[i].fact, after.outputs[j].fact) and not is_inner(j)

    def is_fed_alike(i: int, j: int) -> bool:
        support = matcher.support
        return support.get(before.outputs[i]) == support.get(after.outputs[j]) and fits(i, j)

    olds, news = (flow.trace.main.graph.outputs for flow in (before, after))
    rungs = [("use", is_proved), ("use", is_equal), ("use", is_fed_alike), ("shape", fits)]
    found = []
    for i, j, basis in ports.paired(
        olds, news, mapping, rungs, lambda i, j: len(olds) == len(news)
    ):
        refs = [
            None if at is None else f.trace.main.outputs[at]
            for at, f in zip((i, j), (before, after))
        ]
        found.append(Port(refs[0], refs[1], None, basis, (i, j)))
    for port in found:
        i, j = port.positions
        if i is not None and j is not None:
            ends = before.outputs[i], after.outputs[j]
            port.arrangement = _check(walk, *ends, may_move, conversions((before, after), port))
    for port in found:
        _check_lone(walk, port)
    return found


def _check(
    walk: Walk, ours: Ref, theirs: Ref, may_move: bool, coded: Sequence[Coding | None]
) -> Arrangement | None:
    judge, match = walk.judge, walk.proved.match(ours, theirs)
    if ours.fact.size is None or theirs.fact.size is None:
        question = Question(ours, theirs)
        answer = Answer("same") if match else judge.answer(question)
        walk.unequal.settle(question, answer).is_proved = match is not None
        return None
    shapes = sizes(ours), sizes(theirs)
    ways = usual(*shapes) or list(transposing(*shapes))
    ways = ways[:1] if shapes[0] == shapes[1] and not may_move else ways
    for way in ways if match else ():
        if match and way.is_like(match.arrangement or way):
            walk.matcher.claim(ours, theirs).is_proved = True
            return way
    left, right = (coding.reals if coding else unchanged for coding in coded)
    questions = [Question(ours, theirs, partial(_read, left, way), right) for way in ways]
    questions = questions or [Question(ours, theirs)]
    answers: list[Answer] = []
    for question, way in zip(questions, ways):
        answers.append(judge.answer(question))
        if answers[-1].status == "same":
            walk.unequal.settle(question, answers[-1])
            return way
    if (answers and answers[0].rare) or not _is_cut_off(walk, ours, theirs):
        piece = walk.unequal.settle(questions[0], answers[0] if ways else Answer("different"))
        for reason in () if ways else piece.faults:
            reason.details = {"results": shapes, **reason.details}
            reason.kind = "output-shape" if reason.kind == "values" else reason.kind
        if not ways and not walk.ledger.faults:
            piece.faults.append(Reason("output-shape", {"results": shapes}))
    return ways[0] if ways else None


def _read(reader: Reader, way: Arrangement, array: Array) -> Array:
    return way.apply(reader(array))


def _is_cut_off(walk: Walk, ours: Ref, theirs: Ref) -> bool:
    """Reports an output of after that is a tensor from which before goes on to its own."""
    judge, ledger = walk.judge, walk.ledger
    after = ledger.flows[1]
    root = after.root(theirs)
    link, cone = judge.links.get(root), judge.before.cone(ours)
    rest = [op for op in cone.ops if not op.is_move]
    is_exact = root in walk.matcher.matches
    if not (link and is_exact and link.before in cone.leaves and rest):
        return False
    moves = judge.after.cone(theirs).ops
    piece = ledger.claim(cone.ops, moves)
    ledger.join(piece, ledger.owner_of(root))
    details = {"at": link.before, "ops": list(dict.fromkeys(op.site for op in rest))}
    piece.faults.append(Reason("head-cut", details, None, rest[0].site))
    return True


def _check_lone(walk: Walk, port: Port) -> None:
    (i, j), (before, after) = port.positions, walk.ledger.flows
    if i is not None and j is None:
        cone = walk.judge.before.cone(before.outputs[i])
        ends = [
            link.before for ref in after.outputs if (link := walk.judge.links.get(after.root(ref)))
        ]
        piece = walk.ledger.claim(cone.ops)
        if at := next((ref for ref in cone.leaves if ref in ends and cone.ops), None):
            visits = list(dict.fromkeys(op.site for op in cone.ops if not op.is_move))
            piece.faults.append(Reason("head-cut", {"at": at, "ops": visits}))
        else:
            piece.faults.append(Reason("output-removed", {"port": port.before}))
    elif j is not None and i is None:
        piece = walk.ledger.claim((), walk.judge.after.cone(after.outputs[j]).ops)
        link = walk.judge.links.get(after.root(after.outputs[j]))
        heads = [reason for reason in walk.ledger.faults if reason.kind == "head-cut"]
        is_inner = link and any(reason.details["at"] is link.before for reason in heads)
        if not is_inner:
            piece.faults.append(Reason("output-added", {"port": port.after}))
