"""Checks on sizes that a model makes itself. Each becomes a requirement, or an error."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim, Expr
from tracer.dims.expr import FloorDiv
from tracer.dims.logic import positive_factors
from tracer.facts.details import ModelAssertion
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

_MOST_SEARCHED = 500  # tensors behind one condition; size arithmetic takes far fewer
_FIELD = re.compile(r"\{(\d{1,3})\}")
_FOOTER = re.compile(r"[,. ]*Please see https?://\S+ for more details\.?$")


def require(op: Lowering, condition: Ref, message: str, values: Sequence[Ref] = ()) -> None:
    """Requires `condition` to hold. `message` may quote `values`, as {0}, {1} and so on."""
    holds, scope = _first_element(op, condition), op.scope
    if holds is None or holds == 1:
        return
    message = " ".join([_formatted(op, message, values), *_shape_sentences(op, condition)])
    assertion = ModelAssertion(message=message, is_final=True)
    if holds == 0:
        scope.report("assertion", "error", assertion)
        return
    sides = _equal_sides(op, condition)
    if sides is None:
        for test in positive_factors(holds):
            scope.at_most(1, test.args[0], "assertion", context=assertion)
        if not positive_factors(holds):
            scope.equal(holds, 1, "assertion", context=assertion)
    elif division := _remainder(sides[0] - sides[1]):
        scope.divide(*division, "assertion", context=assertion)
    else:
        scope.equal(*sides, "assertion", context=assertion)


def _first_element(op: Lowering, ref: Ref) -> Dim | None:
    contents = op.fact(ref).contents
    return contents[0] if contents and isinstance(contents[0], int | Expr) else None


def _equal_sides(op: Lowering, condition: Ref) -> tuple[Dim, Dim] | None:
    """The two sides, if the condition is that they are equal."""
    step = condition.step
    if step is None or not isinstance(step.meaning, Pointwise) or step.meaning.function != "equal":
        return None
    left, right = (_first_element(op, ref) for ref in step.operands)
    return None if left is None or right is None else (left, right)


def _remainder(gap: Dim) -> tuple[Dim, Dim] | None:
    """The dividend and the divisor, if `gap` is the remainder of a division, or its negative."""
    for atom in gap.atoms() if isinstance(gap, Expr) else ():
        if type(atom) is FloorDiv and atom.args[0] % atom.args[1] in (gap, -gap):
            return atom.args[0], atom.args[1]
    return None


def _shape_sentences(op: Lowering, condition: Ref) -> Iterator[str]:
    """A sentence on each tensor whose sizes the condition is computed from."""
    pending, seen = [condition], {condition}
    while pending and len(seen) < _MOST_SEARCHED:
        step = pending.pop().step
        for ref in step.operands if step else ():
            if step and ref not in seen:
                seen.add(ref)
                if not isinstance(step.meaning, ShapeOf):
                    pending.append(ref)
                elif ref.value and (shape := op.fact(ref).shape):
                    yield f"The shape of {ref.value.id} is ({', '.join(map(str, shape))})."


def _formatted(op: Lowering, message: str, values: Sequence[Ref]) -> str:
    def quoted(field: re.Match[str]) -> str:
        index = int(field[1])
        value = _first_element(op, values[index]) if index < len(values) else None
        return "?" if value is None or dims.unknown_cause(value) else str(value)

    return _FIELD.sub(quoted, _FOOTER.sub(".", message))
