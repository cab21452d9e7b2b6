"""Limits: the tests on an op in which the rules of a table are written.

A limit is a function of the op. It returns None if the op passes, and otherwise a violation. The
violation is uncertain if the trace lacks a fact that the test needs. A limit on an optional tensor
passes if the op leaves that tensor out.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from math import inf
from typing import NamedTuple, TypeAlias

from tracer import dims
from tracer.dims import Expr
from tracer.targets import measures
from tracer.targets.measures import Measure
from tracer.targets.ops import OPERANDS, Place, TargetOp, TargetTensor


class Violation(NamedTuple):
    """Why an op does not pass a limit."""

    reason: str
    is_certain: bool = True


Limit: TypeAlias = Callable[[TargetOp], Violation | None]


def worst_violation(violations: Iterable[Violation | None]) -> Violation | None:
    """The first violation that is certain. If none is, the first uncertain one."""
    uncertain = None
    for violation in violations:
        if violation and violation.is_certain:
            return violation
        uncertain = uncertain or violation
    return uncertain


def alternatives(values: Iterable[object]) -> str:
    """The values as text: "1, 2 or 3"."""
    *others, last = map(_text, values)
    return f"{', '.join(others)} or {last}" if others else last


# Limits on a measure.


def one_of(measure: Measure, *allowed: object) -> Limit:
    return _each(measure, lambda value: _is_among(value, allowed), lambda: alternatives(allowed))


def none_of(measure: Measure, *barred: object) -> Limit:
    def test(value: object) -> bool | None:
        found = _is_among(value, barred)
        return None if found is None else not found

    return _each(measure, test, lambda: "any other")


def within(measure: Measure, least: float = -inf, most: float = inf) -> Limit:
    def test(value: object) -> bool | None:
        if isinstance(value, (int, float)):
            return least <= value <= most
        if not isinstance(value, Expr):
            return False
        low, high = dims.least(value), dims.greatest(value)
        is_outside = high < least or low > most
        return True if least <= low and high <= most else False if is_outside else None

    def wanted() -> str:
        if least == -inf or most == inf:
            return f"at most {_text(most)}" if least == -inf else f"at least {_text(least)}"
        return _text(least) if least == most else f"{_text(least)} to {_text(most)}"

    return _each(measure, test, wanted)


def multiple_of(measure: Measure, factor: int) -> Limit:
    def test(value: object) -> bool | None:
        return _is_among(value % factor, (0,)) if isinstance(value, int | Expr) else False

    return _each(measure, test, lambda: f"a multiple of {factor}")


def same(*compared: Measure) -> Limit:
    """All the readings of these measures are equal."""

    def limit(op: TargetOp) -> Violation | None:
        readings = [reading for measure in compared for reading in measure(op)]
        return worst_violation(_difference(*readings[0], *other) for other in readings[1:])

    return limit


def rank(most: float = inf, of: Place = OPERANDS, least: float = -inf) -> Limit:
    with_reason = within(measures.rank(of), least, most)

    def limit(op: TargetOp) -> Violation | None:
        for tensor in op.tensors(of):  # a fast path that builds no text, since most ops get here
            if (length := tensor.rank) is None or not least <= length <= most:
                return with_reason(op)
        return None

    return limit


def types(place: Place, names: str) -> Limit:
    return one_of(measures.dtype(place), *names.split())


def attribute(name: str, *allowed: object, default: object = None) -> Limit:
    return one_of(measures.attribute(name, default), *allowed)


def broadcast(*forms: str) -> Limit:
    """The first two inputs broadcast in one of these ways; see `measures.broadcast_form`."""
    return one_of(measures.broadcast_form(), *forms)


# Limits on where a tensor comes from.


def constant(place: Place) -> Limit:
    """The file stores the tensor."""
    return _tensors(place, lambda one: one.is_constant, "is not constant")


def precomputed(place: Place) -> Limit:
    """The file stores the tensor, or the target computes it before the first run."""
    return _tensors(place, lambda one: one.is_precomputed, "is not constant")


def foldable(place: Place) -> Limit:
    """The tensor depends only on constants and fixed sizes, so a converter can compute it."""

    def test(tensor: TargetTensor) -> bool:
        return tensor.is_constant or tensor.ref.origin is None or tensor.ref.fact.is_concrete

    return _tensors(place, test, "is not constant")


def computed(place: Place) -> Limit:
    return _tensors(place, lambda one: not one.is_constant, "is constant")


def dense(place: Place) -> Limit:
    def test(tensor: TargetTensor) -> bool:
        return tensor.value.constant is None or tensor.value.id not in tensor.context.demands.sparse

    return _tensors(place, test, "is sparse")


def static(place: Place = OPERANDS) -> Limit:
    """Every dim is a number."""

    def test(tensor: TargetTensor) -> bool | None:
        shape = tensor.shape
        if shape is None or any(map(dims.unknown_cause, shape)):
            return None
        return all(isinstance(one, int) for one in shape)

    return _tensors(place, test, "has no fixed shape")


def given(place: Place) -> Limit:
    return lambda op: None if op.tensors(place) else Violation(f"it lacks input {place}")


def left_out(place: Place) -> Limit:
    return _tensors(place, lambda one: False, "is not supported")


# Limits made of others.


def every(*limits: Limit) -> Limit:
    return (
        limits[0] if len(limits) == 1 else lambda op: worst_violation(limit(op) for limit in limits)
    )


def either(*limits: Limit) -> Limit:
    """At least one of these limits passes. If none does, the last one gives the reason."""

    def limit(op: TargetOp) -> Violation | None:
        violations = []
        for one in limits:
            if (violation := one(op)) is None:
                return None
            violations.append(violation)
        return next((one for one in violations if not one.is_certain), violations[-1])

    return limit


def when(condition: Limit, *limits: Limit) -> Limit:
    """If the op passes `condition`, it must pass the other limits too."""

    def limit(op: TargetOp) -> Violation | None:
        outside = condition(op)
        if outside and outside.is_certain:
            return None
        violation = worst_violation(one(op) for one in limits)
        return outside if violation and outside else violation

    return limit


def because(reason: str, *limits: Limit) -> Limit:
    """The op passes all these limits. If it does not, `reason` replaces their own reasons."""

    def limit(op: TargetOp) -> Violation | None:
        violation = worst_violation(one(op) for one in limits)
        return Violation(reason) if violation and violation.is_certain else violation

    return limit


def if_known(*limits: Limit) -> Limit:
    """The op passes all these limits, or the trace lacks the facts to decide them.

    It is for checks that only a malformed op or bad input data can fail.
    """

    def limit(op: TargetOp) -> Violation | None:
        violation = worst_violation(one(op) for one in limits)
        return violation if violation and violation.is_certain else None

    return limit


def never(reason: str) -> Limit:
    return lambda op: Violation(reason)


def such_that(test: Callable[[TargetOp], bool | None], fault: str) -> Limit:
    """A limit from a function, which returns None if it cannot tell. `fault` is the reason."""

    def limit(op: TargetOp) -> Violation | None:
        if (result := test(op)) is None:
            return Violation(f"it is not known whether {fault}", is_certain=False)
        return None if result else Violation(fault)

    return limit


def undecided(reason: str) -> Limit:
    """A limit that makes the verdict unknown, for a case that the table cannot decide."""
    return lambda op: Violation(reason, is_certain=False)


def _each(
    measure: Measure, test: Callable[[object], bool | None], wanted: Callable[[], str]
) -> Limit:
    def limit(op: TargetOp) -> Violation | None:
        uncertain = None
        for label, value in measure(op):
            if not (result := None if value is None else test(value)):
                reason = f"{label} is {_text(value)}; it takes {wanted()}"
                if result is not None:
                    return Violation(reason)
                uncertain = uncertain or Violation(reason, is_certain=False)
        return uncertain

    return limit


def _tensors(place: Place, test: Callable[[TargetTensor], bool | None], fault: str) -> Limit:
    def violation(tensor: TargetTensor) -> Violation:
        if test(tensor) is None:
            return Violation(f"it is not known whether {tensor.label} {fault}", is_certain=False)
        return Violation(f"{tensor.label} {fault}")

    return lambda op: worst_violation(
        [violation(one) for one in op.tensors(place) if not test(one)]
    )


def _difference(label: str, value: object, other_label: str, other: object) -> Violation | None:
    if result := _is_equal(value, other):
        return None
    both = f"{label} is {_text(value)} and {other_label} is {_text(other)}"
    return Violation(f"{both}; they must be equal", result is not None)


def _is_among(value: object, others: Collection[object]) -> bool | None:
    if isinstance(value, (str, int, float)):
        return value in others
    results = {_is_equal(value, other) for other in others}
    return True if True in results else None if None in results else False


def _is_equal(left: object, right: object) -> bool | None:
    if left is None or right is None:
        return None
    if left == right:
        return True
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
        return False if False in map(_is_equal, left, right) else None
    if Expr in (type(left), type(right)):
        are_dims = isinstance(left, int | Expr) and isinstance(right, int | Expr)
        result = dims.is_equal(left, right) if are_dims else None  # type: ignore[arg-type]
        return bool(result) if isinstance(result, int) else None
    return False


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, Expr) and not dims.unknown_cause(value):
        return dims.spell(value)
    if value is None or isinstance(value, Expr):
        return "not known"
    return f"{value:g}" if isinstance(value, float) else str(value)
