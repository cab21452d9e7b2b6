"""Fixes for a Reshape whose element counts differ. A wrong layout is tried before a wrong size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, permutations

from tracer.analyses.diagnose.edits import NewTarget, TransposedOperand
from tracer.analyses.diagnose.record import Fix, layout_mismatch
from tracer.analyses.layout import Roles, groups, other_layout
from tracer.dims import Dim, exact_div, product
from tracer.facts.details import ReshapeSizes
from tracer.facts.fact import Shape
from tracer.facts.scope import Unknowable
from tracer.meanings.meaning import Meaning
from tracer.meanings.reshaping import Reshape
from tracer.steps.record import Ref, Step
from tracer.steps.scope import TraceScope

_LONGEST_TARGET = 8
_MOST_TARGETS = 4  # that are tried


def layout_fixes(step: Step, sizes: ReshapeSizes, roles: Roles | None) -> Iterator[Fix]:
    """The target was written for the other layout: its sizes are read from the wrong places."""
    shape, target = sizes.shape, sizes.target
    rank = len(shape)
    if rank < 3:
        return
    for is_last in (True, False):
        channel = rank - 1 if is_last else 1
        if roles and "C" in roles and roles.index("C") != channel:
            continue
        order = other_layout(rank, is_last)
        swapped = tuple([shape[axis] for axis in order])
        # The target holds the sizes found where the other layout has its space, or their product.
        places = slice(2, None) if is_last else slice(1, -1)
        misread, meant = shape[places], swapped[places]
        merged = _replaced(target, (product(misread),), (product(meant),))
        for fitted in (*_replaced(target, misread, meant), *(merged if roles else ())):
            whole = (shape[0], *fitted[1:]) if fitted[0] == -1 else fitted
            fits = -1 not in whole and product(whole) == product(shape)
            if fits and _keeps_axes(swapped, whole) and not _keeps_axes(shape, whole):
                data = step.operands[0]
                transpose = TransposedOperand(step.site, step.meaning, 0, data, order)
                edits = [transpose, _target_edit(step, fitted)]
                yield Fix(
                    "target-layout", edits, layout_mismatch(data, is_last), easy_target=fitted
                )


def _replaced(target: Shape, old: Shape, new: Shape) -> Iterator[Shape]:
    for start in range(len(target) - len(old), 0, -1):
        if target[start : start + len(old)] == old:
            yield (*target[:start], *new, *target[start + len(old) :])


def target_fixes(step: Step, sizes: ReshapeSizes, *, is_sound: bool) -> Iterator[Fix]:
    """Targets that differ in one or two entries, with those that keep the input's axes first.

    `is_sound` says that the model runs at other input sizes. A target is then left out if it moves
    the excess into the batch, or scrambles the data.
    """
    shape, target = sizes.shape, sizes.target
    found = _fitting_targets(shape, target)
    if is_sound:
        found = [one for one in found if _is_orderly(shape, target, one)]
    if is_sound and shape and target and target[0] in (-1, shape[0]):
        found = [one for one in found if _resolved(shape, one)[0] == shape[0]]
    for fitted in found[:_MOST_TARGETS]:
        edit = _target_edit(step, _with_free_batch(fitted, target))
        yield Fix("target", [edit], scrambles=not _is_orderly(shape, target, fitted))


def batch_fixes(upstream: Sequence[Step]) -> Iterator[Fix]:
    """A target such as [1, -1] takes any batch, and folds it into another axis."""
    for step in upstream:
        if isinstance(step.meaning, Reshape):
            shape, target = (step.operands[0].fact.shape, step.operands[1].fact.contents)
            sizes = tuple([size for size in target or () if isinstance(size, int) and size])
            if shape and sizes == target and -1 in sizes[1:] and sizes[0] != shape[0]:
                yield Fix("target", [_target_edit(step, (-1, *_resolved(shape[1:], sizes[1:])))])


def similar_target_edit(
    scope: TraceScope, meaning: Meaning, operands: Sequence[Ref]
) -> NewTarget | None:
    """A new target for a later Reshape that fails once the first is fixed, if it keeps the axes."""
    alone = TraceScope()
    with suppress(Unknowable):
        meaning.infer(alone, *[scope.knowledge.refresh(ref.fact) for ref in operands])
    sizes = alone.findings[0].reshape if alone.findings else None
    if sizes is None:
        return None
    shape, target = sizes.shape, sizes.target
    fitted = next(iter(_fitting_targets(shape, target)), None)
    if fitted is None or not _is_orderly(shape, target, fitted):
        return None
    return NewTarget(scope.visit, meaning, _with_free_batch(fitted, target))


def _fitting_targets(shape: Shape, target: Shape) -> list[Shape]:
    """The targets that fit once one or two entries are changed, the best first."""
    if len(target) > _LONGEST_TARGET:
        return []
    fixed = [axis for axis, size in enumerate(target) if size != -1]
    count, found = product(shape), []
    for axes in [*combinations(fixed, 1), *combinations(fixed, 2)]:
        rest = product([n for axis, n in enumerate(target) if axis not in axes and n != -1])
        missing = exact_div(count, rest)
        if missing is None:
            continue
        choices: set[tuple[Dim, ...]] = set(permutations(shape, len(axes)))
        choices |= {(missing,)} if len(axes) == 1 else set()
        for sizes in sorted(choices, key=repr):
            left = exact_div(missing, product(sizes))
            if left == 1 or (-1 in target and left is not None):
                new = dict(zip(axes, sizes))
                found.append(tuple([new.get(axis, n) for axis, n in enumerate(target)]))

    def badness(fitted: Shape) -> tuple[int, int, int]:
        whole = _resolved(shape, fitted)
        changed = sum(new != old for new, old in zip(fitted, target))
        kept = sum(len(old) == 1 == len(new) for old, new in groups(shape, whole))
        return not _is_orderly(shape, target, fitted), changed, -kept

    return sorted(dict.fromkeys(found), key=badness)


def _resolved(shape: Shape, target: Shape) -> Shape:
    """The target with its -1 worked out."""
    rest = product(shape) // product([size for size in target if size != -1])
    return tuple([rest if size == -1 else size for size in target])


def _is_orderly(shape: Shape, target: Shape, fitted: Shape) -> bool:
    """Whether a new target keeps the axes whole, or differs from the old one only in the batch."""
    is_per_sample = len(shape) > 1 and fitted == (shape[0], *target[1:])
    return is_per_sample or _keeps_axes(shape, fitted)


def _keeps_axes(shape: Shape, target: Shape) -> bool:
    """Whether each group of axes is only split or only merged by a reshape, and never both."""
    target = _resolved(shape, target)
    return all(
        sum(shape[axis] != 1 for axis in old) <= 1 or sum(target[axis] != 1 for axis in new) <= 1
        for old, new in groups(shape, target)
    )


def _with_free_batch(fitted: Shape, target: Shape) -> Shape:
    """The new target, with -1 for the batch if only that changed, so that it is not fixed again."""
    return (-1, *fitted[1:]) if fitted[1:] == target[1:] and -1 not in target else fitted


def _target_edit(step: Step, target: Shape) -> NewTarget:
    return NewTarget(step.site, step.meaning, target)
