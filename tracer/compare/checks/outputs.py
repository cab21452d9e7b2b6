"""Compares each pair of outputs, and what each run leaves in its variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest

from tracer.compare.arrays.arrangements import transposing, usual_arrangements
from tracer.compare.arrays.tolerance import excess_of
from tracer.compare.checks.output_pairs import OutputPairs
from tracer.compare.checks.walk import PairWalk
from tracer.compare.details import (
    CrossedState,
    HeadCut,
    ListItem,
    LoneOutput,
    StateOf,
    UncarriedState,
)
from tracer.compare.pairing.codings import PortCoding, conversions
from tracer.compare.probing.questions import EqualityResult, Question, Reader, unchanged
from tracer.compare.record import Arrangement, PortPair, Reason
from tracer.compare.steps.branches import Branch
from tracer.compare.steps.layers import fixed_shape
from tracer.compare.thresholds import HALF_TOLERANCE, TOLERANCE
from tracer.meanings.control import Choose
from tracer.meanings.meaning import Array
from tracer.steps.evaluator import Evaluator
from tracer.steps.record import Ref


def checked_outputs(
    walk: PairWalk, mapping: Mapping[str, str], inputs: Sequence[PortPair]
) -> list[PortPair]:
    before, after = walk.ledger.flows
    for ref in before.outputs:
        walk.matcher.advance(ref, None)
    for ref in after.outputs:
        walk.matcher.advance(None, ref)
    # If an input changed its layout, an output may have too, even where the shapes are equal.
    may_move = any(port.arrangement and not port.arrangement.keeps_order for port in inputs)
    pairs = OutputPairs(walk, inputs)
    found = pairs.ports(mapping)
    for port in found:
        i, j = port.positions
        if i is None or j is None:
            continue
        if read := pairs.read_of(port):
            _check_store(walk, pairs, port, read)
        else:
            coded = conversions((before, after), port)
            port.arrangement = check_pair(
                walk, before.outputs[i], after.outputs[j], may_move, coded
            )
    for port in found:
        if not any(port.is_state):
            _check_lone(walk, port)
        elif None in port.positions:
            side = int(port.is_state[1])
            name, read, (old, new) = pairs.name(port), pairs.read_of(port), pairs.writers(port)
            entry = walk.ledger.claim()
            if walk.ledger.flows[1 - side].hidden_state():
                entry.doubts.append(Reason("state", StateOf(name, side), old, new))
            else:
                given = read and (read.after, read.before)[side]
                assert given
                entry.faults.append(
                    Reason("state-output", UncarriedState(name, side, given), old, new)
                )
    return found


def _check_store(walk: PairWalk, pairs: OutputPairs, port: PortPair, read: PortPair) -> None:
    """What the next run will read at `read` must be equal, in the layout that it is read in."""
    ledger, (i, j) = walk.ledger, port.positions
    assert i is not None and j is not None
    ours, theirs = ledger.flows[0].outputs[i], ledger.flows[1].outputs[j]
    sites, name = pairs.writers(port), pairs.name(port)
    coded = conversions(ledger.flows, port)
    stale = [
        flow.root(ref) is start
        for flow, ref, start in zip(ledger.flows, (ours, theirs), (read.before, read.after))
    ]
    if stale[0] != stale[1] and not pairs.is_equal(i, j):
        cones = walk.tester.before.cone(ours), walk.tester.after.cone(theirs)
        reason = Reason("state-write", StateOf(name, int(stale[1])), *sites)
        ledger.claim(cones[0].ops, cones[1].ops).faults.append(reason)
    elif (other := pairs.stored_instead(i, j)) is not None:
        check_pair(walk, ledger.flows[0].outputs[other[0]], theirs, False, coded, read.arrangement)
        reason = Reason("state-crossed", CrossedState(name, other[1]), *sites)
        ledger.claim().faults.append(reason)
    else:
        count = len(ledger.entries)
        port.arrangement = check_pair(walk, ours, theirs, False, coded, read.arrangement)
        for entry in ledger.entries[count:]:
            for reason in entry.faults:
                reason.variable = name
                reason.after = reason.after or sites[1]


def _like(way: Arrangement | None, shapes: Sequence[tuple[int, ...]]) -> list[Arrangement]:
    """The same order of axes, for tensors that may have grown."""
    if way is None or (len(way.split), len(way.shape)) != (len(shapes[0]), len(shapes[1])):
        return []
    moved = [shapes[0][axis] for axis in way.order if shapes[0][axis] != 1]
    is_fitting = moved == [size for size in shapes[1] if size != 1]
    return [Arrangement(shapes[0], way.order, shapes[1])] if is_fitting else []


def check_pair(
    walk: PairWalk,
    ours: Ref,
    theirs: Ref,
    may_move: bool,
    coded: Sequence[PortCoding | None] = (None, None),
    layout: Arrangement | None = None,
) -> Arrangement | None:
    """Compares two outputs, and returns how BEFORE's is arranged in AFTER's.

    If they are stored in a variable, `layout` is the arrangement of that variable.
    """
    tester, match = walk.tester, walk.proved.match(ours, theirs)
    if ours.fact.size is None or theirs.fact.size is None:
        if ours not in tester.before.flow.data and theirs not in tester.after.flow.data:
            _check_constant_lists(walk, ours, theirs)
            return None
        question = Question(ours, theirs)
        answer = EqualityResult("same") if match else tester.answer(question)
        walk.unequal.account_for(question, answer).is_proved = match is not None
        return None
    shapes = fixed_shape(ours), fixed_shape(theirs)
    ways = _like(layout, shapes) or usual_arrangements(*shapes) or list(transposing(*shapes))
    ways = ways[:1] if shapes[0] == shapes[1] and not may_move else ways
    for way in ways if match else ():
        if match and way.is_like(match.arrangement or way):
            walk.matcher.claim(ours, theirs).is_proved = True
            return way
    left, right = (coding.reals if coding else unchanged for coding in coded)
    questions = [Question(ours, theirs, partial(_read, left, way), right) for way in ways]
    questions = questions or [Question(ours, theirs)]
    answers: list[EqualityResult] = []
    for question, way in zip(questions, ways):
        answers.append(tester.answer(question))
        if answers[-1].status == "same":
            walk.unequal.account_for(question, answers[-1])
            return way
    if (answers and answers[0].rare) or not _is_cut_off(walk, ours, theirs):
        entry = walk.unequal.account_for(
            questions[0], answers[0] if ways else EqualityResult("different")
        )
        for reason in () if ways else entry.faults:
            reason.results = reason.results or shapes
            if reason.kind == "values":
                reason.kind, reason.detail = "output-shape", None
        if not ways and not walk.ledger.faults:
            entry.faults.append(Reason("output-shape", results=shapes))
    return ways[0] if ways else None


def _check_constant_lists(walk: PairWalk, ours: Ref, theirs: Ref) -> None:
    """No probe holds a list, so its items are compared as constants."""
    flows, entry = walk.ledger.flows, walk.ledger.claim()
    if walk.keys.constant(flows[0], ours) == walk.keys.constant(flows[1], theirs):
        return
    olds, news = (Evaluator().value(ref) for ref in (ours, theirs))
    if not (isinstance(olds, tuple) and isinstance(news, tuple)):
        entry.doubts.append(Reason("not-modelled", None, ours.visit, theirs.visit))
    elif (at := _first_unequal(olds, news)) is not None:
        entry.faults.append(Reason("list", ListItem(at), ours.visit, theirs.visit))


def _first_unequal(olds: Sequence[Array], news: Sequence[Array]) -> int | None:
    for at, (old, new) in enumerate(zip_longest(olds, news)):
        if old is None or new is None or old.shape != new.shape:
            return at
        is_half = "float16" in (old.dtype.name, new.dtype.name)
        if excess_of(old, new, HALF_TOLERANCE if is_half else TOLERANCE) is not None:
            return at
    return None


def _read(reader: Reader, way: Arrangement, array: Array) -> Array:
    return way.apply(reader(array))


def _is_cut_off(walk: PairWalk, ours: Ref, theirs: Ref) -> bool:
    """Reports an output of AFTER that is only an inner tensor of BEFORE."""
    tester, ledger = walk.tester, walk.ledger
    after = ledger.flows[1]
    root = after.root(theirs)
    link, cone = tester.links.get(root), tester.before.cone(ours)
    rest = [op for op in cone.ops if not op.is_move]
    is_exact = root in walk.matcher.matches
    if any(isinstance(op.meaning, Branch | Choose) for op in rest):
        return False  # AFTER may have kept one arm
    if not (link and is_exact and link.before in cone.leaves and rest):
        return False
    moves = tester.after.cone(theirs).ops
    entry = ledger.claim(cone.ops, moves)
    ledger.join(entry, ledger.owner_of(root))
    cut = HeadCut(link.before, list(dict.fromkeys(op.site for op in rest)))
    entry.faults.append(Reason("head-cut", cut, rest[0].site))
    return True


def _check_lone(walk: PairWalk, port: PortPair) -> None:
    """Reports an output that only one model has."""
    (i, j), (before, after) = port.positions, walk.ledger.flows
    if i is not None and j is None:
        cone = walk.tester.before.cone(before.outputs[i])
        ends = [
            link.before for ref in after.outputs if (link := walk.tester.links.get(after.root(ref)))
        ]
        entry = walk.ledger.claim(cone.ops)
        if at := next((ref for ref in cone.leaves if ref in ends and cone.ops), None):
            visits = list(dict.fromkeys(op.site for op in cone.ops if not op.is_move))
            entry.faults.append(Reason("head-cut", HeadCut(at, visits)))
        else:
            entry.faults.append(Reason("output-removed", LoneOutput(0, port.before)))
    elif j is not None and i is None:
        entry = walk.ledger.claim((), walk.tester.after.cone(after.outputs[j]).ops)
        link = walk.tester.links.get(after.root(after.outputs[j]))
        cuts = [one.detail.at for one in walk.ledger.faults if isinstance(one.detail, HeadCut)]
        if not (link and link.before in cuts):
            entry.faults.append(Reason("output-added", LoneOutput(1, port.after)))
