"""Sentences on why a size is unknown or a constant is assumed, and conditions as Python."""

from __future__ import annotations

import json
from collections.abc import Sequence
from math import inf

from tracer.analyses.sizes import AllowedSizes, Conditions
from tracer.dims import Cause, CauseKind, Dim, Symbol
from tracer.engine.record import Assumption
from tracer.facts.scope import Relation
from tracer.ir.graph import Value
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import dim_text, joined
from tracer.steps.finding import Requirement
from tracer.steps.record import Visit

_CONVENTIONS = {
    "padding": "the usual padding for the window after {op}",
    "fit": "it gives {op} the size that the ops around it need",
    "scale": "the usual scale for {op}",
    "axis": "the usual axis for {op}",
    "order": "the usual permutation for {op}",
    "index": "the part of a shape that {op} usually takes",
}


def cause_text(cause: Cause, names: DisplayNames) -> str:
    """The words that follow "unknown because"."""
    op = names.op(cause.site) if isinstance(cause.site, Visit) else None
    detail = safe(cause.detail)
    if cause.kind is CauseKind.UNKNOWN_OP:
        return f"there is no rule for {detail}" + (f", at {op}" if op else "")
    if cause.kind is CauseKind.ABSENT:
        constant = (cause.site.name or cause.site.id) if isinstance(cause.site, Value) else None
        subject = f"the constant {names.text(constant)}" if constant else "a constant"
        return f"{subject} is in {detail}, and its bytes are absent"
    if cause.kind is CauseKind.ERROR:
        return f"of the error at {op or 'an input'}"
    if cause.kind is CauseKind.UNSTATED and op is None:
        return f"the file gives the input {detail} no rank"
    reasons = {
        CauseKind.UNSTATED: "the file does not state it",
        CauseKind.UNTRACKED: "it takes a size from a calculation that is not followed",
        CauseKind.KERNEL: "each device's kernel shapes it its own way",
        CauseKind.JOIN: "it differs between branches or iterations",
        CauseKind.DATA: "it depends on the data",
    }
    reason = detail if detail and not cause.named else reasons.get(cause.kind, "it is an input's")
    return f"at {op}, {reason}" if op else reason


def symbol_text(symbol: Symbol, names: DisplayNames, longest: float = inf) -> str:
    """Describes a symbol that is not an input's. A bound longer than `longest` is left out."""
    site = symbol.cause.site
    where = f" at {names.op(site)}" if isinstance(site, Visit) else ""
    is_join = symbol.cause.kind is CauseKind.JOIN
    text = "differs between branches or iterations" if is_join else "depends on the data"
    bounds = [f"at least {int(symbol.low)}"] if symbol.low > 0 else []
    if (
        symbol.limit is not None
        and (limit := dim_text(symbol.limit)) != "?"
        and len(limit) <= longest
    ):
        bounds.append(f"at most {limit}")
    elif symbol.high != inf:
        bounds.append(f"at most {int(symbol.high):,}")
    return ", ".join([text + where, *bounds])


def assumption_text(assumption: Assumption, names: DisplayNames) -> str:
    reader = names.op(assumption.reader)
    witness = assumption.witness and names.node(assumption.witness)
    if assumption.deduced:
        return f"deduced: with any other value, {witness or reader} or a later op fails"
    usual = _CONVENTIONS[assumption.convention].format(op=reader)
    return f"assumed: {usual}" + (f"; it makes {witness} fit" if witness else "")


def value_text(assumption: Assumption) -> str:
    return json.dumps(assumption.value)


def condition_texts(conditions: Conditions) -> list[str]:
    """Each condition on the input sizes, as a Python expression."""
    texts = [text for allowed in conditions.allowed for text in _allowed_texts(allowed)]
    groups = map(_broadcast_text, conditions.broadcasts)
    return list(dict.fromkeys([*texts, *map(_relation_text, conditions.relations), *groups]))


def limit_texts(conditions: Conditions, number: str = "{}") -> list[str]:
    """Each bound on the sizes for which the formulas hold."""
    return [f"{dim_text(size)} <= {number.format(most)}" for size, most in conditions.limits]


def limits_line(conditions: Conditions) -> str | None:
    if not conditions.limits:
        return None
    held = joined(limit_texts(conditions, "{:,}"))
    return f"shapes hold for {held}; past that the model's arithmetic rounds or overflows"


def _broadcast_text(sizes: Sequence[Dim]) -> str:
    numbers = [size for size in sizes if isinstance(size, int)]
    others = [dim_text(size) for size in sizes if not isinstance(size, int)]
    if len(numbers) == len(others) == 1:
        return f"{others[0]} in [1, {numbers[0]}]"
    return f"{{{', '.join(map(dim_text, sizes))}}} are equal or 1"


def _allowed_texts(allowed: AllowedSizes) -> list[str]:
    name, low, high, period = allowed.name, allowed.low, allowed.high, allowed.period
    if allowed.only is not None or low == high:
        sizes = [low] if allowed.only is None else list(allowed.only)
        return [f"{name} == {sizes[0]}" if len(sizes) == 1 else f"{name} in {sizes}"]
    residues = list(allowed.residues)
    first = min(residue or period for residue in residues)
    texts = [] if period == 1 else [_residues_text(name, period, residues)]
    if high is not None:
        return [*texts, f"{low} <= {name} <= {high}" if low > first else f"{name} <= {high}"]
    texts += [f"{name} >= {low}"] * (low > first)
    return [f"{' and '.join(texts)} or {name} in {[*allowed.also]}"] if allowed.also else texts


def _residues_text(name: str, period: int, residues: list[int]) -> str:
    count, rest = len(residues), f"{name} % {period}"
    missing = sorted(set(range(period)) - set(residues))
    if count == 1 or len(missing) == 1:
        return f"{rest} == {residues[0]}" if count == 1 else f"{rest} != {missing[0]}"
    if residues == list(range(count)):
        return f"{rest} < {count}"
    if missing == list(range(1, period - count + 1)):
        return f"-{rest} < {count}"  # 0, or the last few
    if residues == list(range(residues[0], residues[0] + count)):
        return f"{residues[0]} <= {rest} <= {residues[-1]}"
    return f"{rest} in {residues}" if count <= len(missing) else f"{rest} not in {missing}"


def _relation_text(one: Requirement) -> str:
    left, right = dim_text(one.left), dim_text(one.right)
    if one.relation is Relation.DIVIDES:
        top, bottom = (t if t.isidentifier() or t.isdecimal() else f"({t})" for t in (right, left))
        return f"{top} % {bottom} == 0"
    return f"{left} {one.relation.value} {right}"
