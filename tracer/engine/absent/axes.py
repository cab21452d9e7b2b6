"""Guesses absent axes, permutations and indices. They are few, so each is tried on its op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from math import prod
from typing import TypeAlias

from tracer.engine.absent.guess import Guess, lacks_bytes
from tracer.engine.absent.sizes import SizeGuesser
from tracer.engine.replay import Replayer
from tracer.ir.constant import Constant
from tracer.ir.dtypes import INTEGERS
from tracer.ir.graph import Value
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Meaning
from tracer.meanings.movement import Concat, Reverse, Split
from tracer.meanings.reduce import Cumulative, Norm, Reduce, Softmax
from tracer.meanings.reshaping import DropAxes, InsertAxes, Transpose
from tracer.meanings.slicing import Crop, Slice
from tracer.steps.applying import constant_ref
from tracer.steps.record import Ref, Step, Visit

# What kind of choice a step is, and a key that sorts the usual first. A usual one starts with 0.
_Convention: TypeAlias = tuple[str, tuple[int, ...]]

_MOST_TRIALS = 250
_TAKE_AXES = (Concat, Cumulative, DropAxes, Gather, InsertAxes, Norm, Reduce, Reverse, Softmax)


def takes_axes(visit: Visit) -> bool:
    """Whether all that an op lacks is a few integers."""
    is_lost = any(lacks_bytes(ref.fact) for ref in visit.inputs if ref)
    return not is_lost and not visit.bodies and bool(_absent_integers(visit))


def axis_guesses(around: SizeGuesser, visit: Visit) -> list[Guess]:
    """One guess for each result that the op could have, the most usual first."""
    absent = _absent_integers(visit)
    rank = max([len(ref.fact.shape or ()) for ref in visit.inputs if ref], default=0)
    candidates = [list(_candidates(constant.size, rank)) for constant in absent.values()]
    if not takes_axes(visit) or prod(map(len, candidates)) > _MOST_TRIALS:
        return []
    replayer = Replayer(around.trace)
    # Where a file stores shapes, they must single a value out; a convention is no evidence then.
    is_stated = any(v and v.declared and v.declared.shape is not None for v in visit.node.outputs)
    # -1 and 2 are one axis here, and may be two for another reader of the same constant.
    is_shared = len(absent) == 1 and any(one in around.shared for one in absent.values())
    usual_cut = around.usual_cut(visit)
    ranked: list[tuple[tuple[int, ...], str, Guess]] = []
    for choice in product(*candidates):
        again = _replayed(replayer, visit, absent, choice)
        convention = again and _visit_convention(again, usual_cut)
        if again and convention:
            kind, oddness = convention
            values: dict[Value, Sequence[float]] = {r.native: one for r, one in zip(absent, choice)}
            is_usual = kind != "order" and not is_stated and not oddness[0]
            results = [(ref.fact.shape, ref.fact.contents) for ref in again.outputs if ref]
            outcome = repr(choice if is_shared else results)
            guess = Guess(values, kind, is_exhaustive=kind != "index", is_usual=is_usual)
            ranked.append(((*oddness, *_spare_bounds(again)), outcome, guess))
    distinct: dict[str, Guess] = {}
    for _, outcome, guess in sorted(ranked, key=lambda entry: entry[0]):
        distinct.setdefault(outcome, guess)
    return list(distinct.values())


def _absent_integers(visit: Visit) -> dict[Ref, Constant]:
    """The first of several operands is the data, unless it is a scalar, as some axes come first."""
    absent: dict[Ref, Constant] = {}
    for place, ref in enumerate(visit.inputs):
        constant = ref.constant if ref and ref.origin else None
        if ref and constant and constant.dtype in INTEGERS:
            is_data = place == 0 and len(visit.inputs) > 1 and constant.shape != ()
            absent |= {} if is_data else {ref: constant}
    return absent


def _replayed(
    replayer: Replayer, visit: Visit, absent: dict[Ref, Constant], choice: Sequence[list[int]]
) -> Visit | None:
    """The op on these values, if they give it results that are known and not empty."""
    refs = {
        ref: constant_ref(Constant(constant.dtype, constant.shape, elements))
        for (ref, constant), elements in zip(absent.items(), choice)
    }
    again = replayer.replay(visit, [ref and refs.get(ref, ref) for ref in visit.inputs])
    results = [ref.fact for ref in again.outputs if ref] if again else []
    is_useless = any(fact.shape is None or fact.size == 0 or lacks_bytes(fact) for fact in results)
    return None if is_useless else again


def _visit_convention(visit: Visit, usual_cut: slice | None) -> _Convention | None:
    cuts = [step for step in visit.steps if isinstance(step.meaning, Slice | Crop)]
    return next(
        filter(None, (_step_convention(step, usual_cut) for step in cuts or visit.steps)), None
    )


def _spare_bounds(visit: Visit) -> tuple[bool, ...]:
    """A sort key for bounds that do not affect this op: start, start + 1, 1 is the usual set.

    They matter because other ops may read the same constants.
    """
    match [ref.fact.contents for ref in visit.inputs[1:] if ref]:
        case [(int(start),), (end,), (step,)]:
            return end != start + 1, step != 1
    return ()


def _candidates(size: int, rank: int) -> Iterator[list[int]]:
    """Every value worth trying for a constant of `size` integers."""
    if size == 1:
        yield from ([number] for number in (*range(max(rank + 1, 5)), -1))
    elif size == rank <= 5:
        yield from map(list, permutations(range(rank)))
    elif size <= 6:
        yield from map(list, combinations(range(rank + size), size))


def _step_convention(step: Step, usual_cut: slice | None) -> _Convention | None:
    """The kind of choice that a step makes, and how unusual it is. None if it is not guessed."""
    meaning: Meaning = step.meaning
    data = step.operands[0].fact if step.operands else None
    if data is None or data.shape is None:
        return None
    rank = len(data.shape)
    if isinstance(meaning, Slice | Crop):
        # Only a shape is cut by so few numbers.
        taken = step.results[0].fact.contents
        is_strided = isinstance(meaning, Slice) and list(meaning.steps) != [1]
        if not data.contents or not taken or is_strided:
            return None
        return "index", (usual_cut is None or taken != data.contents[usual_cut],)
    if isinstance(meaning, Transpose):
        return "order", (True,)
    if isinstance(meaning, Gather) and step.operands[1].value is None:
        return None  # its indices were absent too
    if not isinstance(meaning, (*_TAKE_AXES, Split)):
        return None
    axes = getattr(meaning, "axes", None) or [getattr(meaning, "axis", 0)]
    if isinstance(meaning, InsertAxes | DropAxes):
        return "axis", (True, *axes)
    places = [axis % (rank or 1) for axis in axes]
    if isinstance(meaning, Gather):
        return "axis", (places != [0], *places)
    # One axis is usually the last, and several are the space of a channels-last image.
    usual = [rank - 1] if len(places) == 1 else list(range(1, rank - 1))
    return "axis", (places != usual, *[-place for place in places])
