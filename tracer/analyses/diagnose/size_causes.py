"""Names the cause of an error that other input sizes would avoid."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracer.analyses.diagnose.record import NumberSource, Resizing
from tracer.analyses.formulas import is_constant
from tracer.analyses.layout import Roles
from tracer.dims import Expr, symbols
from tracer.dims.expr import FloorDiv, Min
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.facts.scope import Relation
from tracer.steps.finding import Finding
from tracer.steps.record import Ref

_BATCH = re.compile(r"bs?\d*|.*batch.*", re.I)
_NO_BATCH = re.compile(r"[TSLHC]\d*|.*(?i:seq|time|len|token|frame|height).*")


def size_cause(
    trace: Trace,
    error: Finding,
    sources: Sequence[NumberSource],
    resizing: Resizing,
    roles: dict[Ref, Roles],
) -> str:
    """The cause, as a key of the sentences in render/findings/fixes.py."""
    relation, change = error.clash and error.clash.relation, resizing.options[0]
    grows = all(size > resizing.sizes[name] for name, size in change.items())
    if grows and (error.code == "window" or relation is Relation.AT_MOST or _is_emptied(error)):
        return "too-small"
    if relation is Relation.AT_MOST or (not grows and _has_atom(sources, Min)):
        return "too-large"
    if error.reshape:
        return _target_cause(trace, error, error.reshape.target, resizing)
    if error.code == "channels" or any(_is_input_channel(one, roles) for one in sources):
        return "input-channels"
    if relation is Relation.DIVIDES and resizing.recurs:
        return "indivisible"
    if len(sources) == 2 and all(map(names_in, sources)) and error.clash:
        return _join_cause(sources, resizing)
    if relation is not Relation.EQUAL:
        return "size"
    if is_batch(trace, resizing):
        return "fixed-batch"
    if any(map(is_computed, sources)):
        return "baked-weight" if error.code == "contraction" else "fixed-size"
    return "input-features" if _meets_weight(error, sources) else "fixed-size"


def _target_cause(trace: Trace, error: Finding, target: Shape, resizing: Resizing) -> str:
    if is_batch(trace, resizing):
        return "baked-batch"
    # A constant target with a -1 takes many sizes too, but was still written for one of them.
    cuts_one_axis = len(resizing.options[0]) == 1 and -1 in target[1:]
    is_general = cuts_one_axis or not is_constant(error.failed_step.operands[-1])
    return "indivisible" if resizing.recurs and is_general else "baked-size"


def _join_cause(sources: Sequence[NumberSource], resizing: Resizing) -> str:
    """The cause where both of the clashing sizes are computed from the inputs' sizes."""
    if not names_in(sources[0]) & names_in(sources[1]):
        return "inputs-differ"
    if not _has_atom(sources, FloorDiv):
        return "size"
    needs_odd = all(size % 2 for option in resizing.options for size in option.values())
    return "rounding" if needs_odd else "odd-size"


def is_batch(trace: Trace, resizing: Resizing) -> bool:
    """Whether a change of the batch size alone would avoid the error."""
    names = resizing.options[0]
    if any(map(_NO_BATCH.fullmatch, names)):
        return False
    given = {value_name(ref.native): ref.fact.shape or () for ref in trace.main.inputs}
    changed = resizing.inputs[0].items()
    is_leading = all(len(shape) > 1 and given[name][1:] == shape[1:] for name, shape in changed)
    return is_leading or all(map(_BATCH.fullmatch, names))


def names_in(source: NumberSource) -> set[str]:
    """The input sizes that a number depends on."""
    return set() if source.formula is None else set(map(str, symbols(source.formula)))


def is_computed(source: NumberSource) -> bool:
    """Whether a number follows from the input's sizes, and is not just one of them."""
    formula = source.formula
    return isinstance(formula, Expr) and (formula.atom is None or bool(formula.atom.args))


def _is_input_channel(source: NumberSource, roles: dict[Ref, Roles]) -> bool:
    place = source.made_at
    is_input = source.formula is not None and place.ref.step is None and not place.in_contents
    return is_input and roles.get(place.ref, ())[place.index : place.index + 1] == ("C",)


def _meets_weight(error: Finding, sources: Sequence[NumberSource]) -> bool:
    """Whether an input's own size clashes with a layer's weights, and not with a baked table."""
    ranks = [len(one.made_at.ref.fact.shape or ()) for one in sources if is_weight(one)]
    is_vector = 1 in ranks  # a bias or a scale
    return (
        error.code == "contraction" or is_vector or (error.code == "size-mismatch" and any(ranks))
    )


def is_weight(source: NumberSource) -> bool:
    """Whether a number is the length of a stored tensor's axis."""
    return source.made_at.ref.constant is not None and not source.made_at.in_contents


def _has_atom(sources: Sequence[NumberSource], kind: type) -> bool:
    formulas = [one.formula for one in sources if isinstance(one.formula, Expr)]
    return any(type(atom) is kind for formula in formulas for atom in formula.atoms())


def _is_emptied(error: Finding) -> bool:
    """Whether an earlier op has shrunk an operand to no elements."""
    return any(0 in (ref.fact.shape or ()) for ref in error.visit.inputs if ref and ref.step)
