"""The sentences for ops that differ: in a setting, an axis, a constant or what they read."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from tracer.compare.details import (
    ChangedClamp,
    ChangedComparison,
    ChangedElement,
    ChangedRule,
    ChangedSetting,
    HeadCut,
    LoneEpsilon,
    LoneOps,
    LoneOutput,
    WrongAxes,
    WrongMove,
    WrongSlice,
    WrongWiring,
)
from tracer.compare.record import Reason
from tracer.engine.naming import value_name
from tracer.render.diff.words import SIDES, Explanation, number_text, op_text
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import first_few, joined, list_text, shape_text

_SETTINGS = {
    "counts_pads": "whether a mean counts the padding",
    "counts_overhang": "whether a mean counts what its last window reads past the padding",
    "coordinates": "coordinate mode",
    "nearest": "rounding",
    "params": "parameter",
    "blocks_first": "channel order (blocks first)",
    "nms most": "the most boxes to keep of each class",
    "nms overlap": "the IoU threshold",
    "nms score": "the score threshold",
    "nms sigma": "the sigma of soft suppression",
    "nms order": "whether the boxes of all classes are sorted by score",
    "nms soft": "whether soft suppression keeps the IoU threshold",
    "nms apart": "whether an IoU threshold of 0 drops boxes that do not meet",
}
_SIGNS = {
    "equal": "==",
    "not_equal": "!=",
    "greater": ">",
    "greater_equal": ">=",
    "less": "<",
    "less_equal": "<=",
}


def setting_text(reason: Reason, setting: ChangedSetting) -> Explanation:
    what, op = _SETTINGS.get(setting.what, safe(setting.what)), op_text(reason.after)
    if reason.kind == "epsilon":
        what = "epsilon"
    elif reason.kind in ("constant", "activation") and what != "parameter":
        what = f"the constant of {what}"
    before, after = number_text(setting.before), number_text(setting.after)
    fix = f"make it {before} in {op}"
    if what == "pads":
        fix = f"pad by {before} in or ahead of {op}, and by nothing else"
    return f"{what}: {before} before, {after} after", fix


def lone_ops_text(reason: Reason, lone: LoneOps) -> Explanation | str:
    if reason.kind == "activation":
        return _activation_text(op_text(reason.after), joined(lone.before), joined(lone.after))
    before, after = first_few(lone.before), first_few(lone.after)
    if before and after:
        return f"before has {before} where after has {after}"
    side, visit = ("before", reason.before) if before else ("after", reason.after)
    return f"only {side} has {before or after} here, from {op_text(visit)}"


def _activation_text(op: str, before: str, after: str) -> Explanation:
    if not after:
        return f"before applies {before}; after does not", f"add {before}"
    if not before:
        return f"after applies {after}; before does not", f"remove {after} from {op}"
    return f"before applies {before}; after applies {after}", f"use {before} in {op}"


def move_text(reason: Reason, move: WrongMove) -> Explanation:
    op, order = op_text(reason.after), list_text(move.order)
    old, new = shape_text(move.source), shape_text(move.result)
    if move.fix == "reshape":
        return f"{op} transposes {old} to {new} where a reshape was meant", "replace it with one"
    if move.is_transpose:
        return f"{op} transposes {old} by the wrong permutation", f"transpose by {order}"
    if move.fix == "instead":
        message = f"{op} reshapes {old} to {new} where a transpose was meant"
        return message, f"replace it with a transpose by {order}"
    moved = shape_text([move.source[axis] for axis in move.order])
    message = f"before reshapes the elements in the order {moved}, and after in the order {old}"
    if reason.kind == "flatten-order":
        message = f"before flattens {moved} and after {old}, but the weights were not reordered"
    return message, f"transpose by {order} ahead of {op}"


def axes_text(op: str, wrong: WrongAxes) -> Explanation:
    before, after = (
        f"{_axes(axes)} of {shape_text(shape)}"
        for axes, shape in zip((wrong.before, wrong.after), wrong.shapes)
    )
    fix = f"use {_axes(wrong.wanted)} in {op}" if wrong.wanted else None
    return f"before works along {before}; after along {after}", fix


def _axes(axes: Sequence[int]) -> str:
    return f"{'axis' if len(axes) == 1 else 'axes'} {joined([*map(str, axes)])}"


def slice_text(op: str, wrong: WrongSlice) -> str:
    before, after = (first_few([*map(shape_text, shapes)]) for shapes in wrong)
    sizes = "" if before == after else f": {before} before, {after} after"
    return f"{op} takes other elements{sizes}"


def wiring_text(wrong: WrongWiring) -> Explanation | str:
    wanted, read = (first_few([DisplayNames().tensor(ref) for ref in refs]) for refs in wrong)
    if wanted and read:
        message = f"after reads {read} where before reads what is {wanted} in after"
        return message, f"connect {wanted}"
    return f"after does not read {wanted}" if wanted else f"only after reads {read}"


def comparison_text(op: str, changed: ChangedComparison) -> Explanation:
    old, new = (
        f"x {_SIGNS[function]} {'y' if number is None else number_text(number)}"
        for function, number in changed
    )
    return f"before tests {old}; after tests {new}", f"test {old} in {op}"


def rule_text(op: str, changed: ChangedRule) -> Explanation:
    what, old, new = changed
    if what == "rounding":
        return f"before rounds {old}; after rounds {new}", f"round {old} in place of {op}"
    message = f"of equal elements, before takes the {old}; after takes the {new}"
    return message, f"take the {old} in {op}"


def clamp_text(op: str, changed: ChangedClamp) -> Explanation:
    old, new = (_limits_text(*limits) for limits in changed)
    before, after = (f"clamps to {text}" if text else "does not clamp" for text in (old, new))
    fix = f"clamp to {old}" + f" in {op}" * bool(new) if old else f"remove the clamp in {op}"
    return f"before {before}; after {after}", fix


def _limits_text(low: float, high: float) -> str:
    if low == -inf:
        return "" if high == inf else f"at most {number_text(high)}"
    return f"at least {number_text(low)}" if high == inf else number_text([low, high])


def epsilon_text(op: str, lone: LoneEpsilon) -> Explanation:
    message = f"{SIDES[lone.side]} adds an epsilon of {number_text(lone.number)}"
    fix = f"remove {op}" if lone.side else "restore it"
    return f"{message}; {SIDES[1 - lone.side]} adds none", fix


def element_text(op: str, element: ChangedElement) -> Explanation | str:
    old, new = number_text(element.before), number_text(element.after)
    place = f"element {[*element.at]} of " if element.total > 1 else ""
    message = f"{place}the constant of {op} is {old} before, {new} after"
    if element.changed > 1:
        return f"{message}; {element.changed:,} of its {element.total:,} elements differ"
    return message, f"make it {old}"


def head_text(cut: HeadCut) -> str:
    end, ops = DisplayNames().tensor(cut.at), first_few([safe(visit.node.op) for visit in cut.ops])
    return f"the head is cut off: after ends at {end}, and before goes on with {ops}"


def lone_output_text(lone: LoneOutput) -> str:
    name = safe(value_name(lone.ref.value)) if lone.ref and lone.ref.value else "a constant"
    return f"only after has the output {name}" if lone.side else f"after lacks the output {name}"
