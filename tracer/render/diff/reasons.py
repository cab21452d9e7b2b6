"""Chooses the sentence for why a region of a diff is different or undecided."""

from __future__ import annotations

from tracer.compare import details
from tracer.compare.record import Reason, Region
from tracer.ir.constant import Absent
from tracer.render.diff import (
    attention,
    control,
    narrow,
    ops,
    sizes,
    state,
    storage,
    usage,
    weights,
)
from tracer.render.diff.words import SIDES, Explanation, input_text, number_text, op_text
from tracer.render.findings.errors import failure_text
from tracer.render.findings.notices import notice_lines
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import joined, shape_text

# For a page to share, on which no weight and no label may be quoted.
_WITHHELD = {
    "attribute": "an attribute differs",
    "bias": "the bias differs",
    "labels": "the labels differ",
    "recurrence": "a recurrent layer's weights differ",
    "scale": "the result has another scale",
    "state-initial": "a variable starts from another value",
    "weights": "the weights differ",
}
# The kinds of reason whose sentence is always the same, if they have no detail.
_FIXED = {
    "layout": "the same numbers arrive in another order",
    "length": "the two compute different values from the same positions",
    "output-shape": "an output has another shape",
    "values": "the two compute different values from the same operands",
    "absent": "weights are missing, so only the structure was compared",
    "unchecked": "no check reached these ops",
    "follows": "an earlier difference reaches these ops, so they were not checked",
    "rounding": "one side quantises with arithmetic of its own, whose rounding is not modelled",
    "rotary-table": "one model's RoPE table does not hold the angles that the other computes",
    "discarded": "these ops differ, but only in elements that later ops slice off or mask",
    "no-effect": "these ops differ, but the outputs were the same on every test input",
}


def explained(reason: Reason, region: Region) -> Explanation:
    is_doubt = region.status == "undecided"
    found = _by_detail(reason, is_doubt)
    message, fix = (found, None) if isinstance(found, str) else found
    if is_doubt or reason.detail == "withheld":
        return message, None
    if reason.variable:
        message += f", in what is stored in {safe(reason.variable)}"
    if flag := reason.flag:
        message = f"{'only ' * flag.is_only}where {control.flag_text(flag)}: {message}"
    if reason.results:
        message += "; the result is {} before and {} after".format(*map(shape_text, reason.results))
    if reason.rare and reason.rare.kind != "scale":
        message += f"; they differ {input_text(reason.rare)}"
    return message + sizes.onset_text(reason.sizes), fix


def witness_text(reason: Reason) -> str | None:
    witness, detail, rare = reason.witness, reason.detail, reason.rare
    if witness is None:
        return None
    numbers = f"{number_text(witness.before)} before, {number_text(witness.after)} after"
    is_in_weights = isinstance(detail, details.Preprocessing) and not detail.line
    if reason.kind in ("weights", "weight-order") or is_in_weights:
        factor = detail.factor if isinstance(detail, details.ChangedWeights) else None
        rest = f"; the rest of that channel is times {factor:.4g}" if factor else ""
        return f"weight {witness.index[1]} of output channel {witness.index[0]} is {numbers}{rest}"
    where = (
        "on the same values" if not rare else input_text(rare) if rare.kind == "scale" else "there"
    )
    return f"{where}, one element is {numbers}"


def _by_detail(reason: Reason, is_doubt: bool) -> Explanation | str:
    """A bare message has no fix."""
    op = op_text(reason.after)
    match detail := reason.detail:
        case None:
            return _FIXED.get(reason.kind) or _by_kind(reason)
        case str():
            return _remark_text(reason, detail)
        case details.ChangedSetting():
            return ops.setting_text(reason, detail)
        case details.LoneOps():
            return ops.lone_ops_text(reason, detail)
        case details.WrongMove():
            return ops.move_text(reason, detail)
        case details.WrongAxes():
            return ops.axes_text(op, detail)
        case details.WrongSlice():
            return ops.slice_text(op, detail)
        case details.WrongWiring():
            return ops.wiring_text(detail)
        case details.SwappedOperands(first, second):
            return f"operands {first} and {second} of {op} are swapped", "swap them back"
        case details.ChangedComparison():
            return ops.comparison_text(op, detail)
        case details.ChangedRule():
            return ops.rule_text(op, detail)
        case details.ChangedClamp():
            return ops.clamp_text(op, detail)
        case details.LoneEpsilon():
            return ops.epsilon_text(op, detail)
        case details.ChangedElement():
            return ops.element_text(op, detail)
        case details.ScaleShift():
            return weights.scale_shift_text(reason, detail)
        case details.Preprocessing():
            return weights.preprocessing_text(detail), "feed each model the input that it expects"
        case details.ChangedWeights():
            return weights.changed_weights_text(detail)
        case details.WeightOrder():
            return weights.weight_order_text(op, detail)
        case details.WeightShapes():
            return weights.weight_shapes_text(detail)
        case details.CoarseCodes() | details.WrongZeroPoint() | details.WrongScale():
            return storage.codes_text(detail)
        case details.TunedWeights():
            return storage.tuned_text(detail)
        case details.BadRange():
            return narrow.range_text(op, detail)
        case details.FloatOverflow():
            return narrow.overflow_text(op, detail)
        case details.LostConstant():
            return narrow.lost_constant_text(op, detail)
        case details.LostEpsilon():
            return narrow.lost_epsilon_text(op, detail)
        case details.LostFractions(dtype):
            message = f"{op} casts real numbers to {dtype}, which drops their fractions"
            return f"{message}; before keeps them", f"remove {op}"
        case details.LostWholeNumber():
            return narrow.lost_number_text(reason, detail)
        case details.ChangedAttention():
            return attention.attention_text(detail)
        case details.RecurrentMistake():
            return control.recurrence_text(reason, detail)
        case details.RecurrentWeights():
            return control.recurrent_weights_text(detail)
        case details.SpectrumRelation(name):
            return f"after's result is the {name} of before's"
        case details.WindowSample():
            return control.window_text(detail)
        case details.PaddedBoxes(side):
            return control.padded_text(reason, side)
        case details.TiedAxes() | details.PinnedSize():
            return sizes.pinned_text(op, detail)
        case details.ShorterLimit():
            return sizes.limit_text(op, detail)
        case details.ChangedThreshold():
            return sizes.threshold_text(reason, detail)
        case details.UntestedThreshold():
            return sizes.too_long_text(reason, detail)
        case details.SelectionCuts():
            return sizes.selection_text(detail) + "; no test was that long" * is_doubt
        case details.UntestedNumber(number) if reason.kind == "selection":
            return f"one model tests if a selection has {number:,} elements; no test had that many"
        case details.UntestedNumber(number):
            turning = f"{_op_types(reason)} has a threshold at {number:g}"
            return f"in a loop, {turning}; no such threshold was found in the other model"
        case details.InputShapes(shapes):
            return "an input is {} before and {} after".format(*map(shape_text, shapes))
        case details.LoneOutput():
            return ops.lone_output_text(detail)
        case details.HeadCut():
            return ops.head_text(detail)
        case details.ListItem(at):
            return f"item {at} of a constant list differs"
        case details.StatedUsage():
            return usage.metadata_text(detail) if is_doubt else usage.usage_text(detail)
        case details.StateOf():
            return state.state_text(reason, detail)
        case details.CrossedState():
            return state.crossed_text(detail)
        case details.InitialState():
            return state.initial_text(detail), "give it before's initial value"
        case details.UncarriedState():
            return state.uncarried_text(detail)
        case details.ModelError():
            return _error_text(detail)
        case details.UnreadAttributes(names):
            return f"trace does not know what {safe(joined(names))} of {_op_types(reason)} does"
        case details.UncomparedEffect(what):
            return f"{_op_types(reason)} {safe(what)}"


def _remark_text(reason: Reason, remark: details.Remark) -> Explanation | str:
    op = op_text(reason.after)
    match remark:
        case "guard" if reason.before:
            message = f"before catches NaN or Inf, from {op_text(reason.before)}; after does not"
            return message, "restore the guard"
        case "guard":
            return f"after catches NaN or Inf, from {op}; before does not"
        case "loop":
            return "run on the same operands, the loop gives other values"
        case "scale-axis":
            return "the weights' scales lie along the wrong axis", f"use the other axis for {op}"
        case "differs" if reason.kind == "absent":
            return "the structure differs here, and the missing weights could make up for it"
        case "differs":
            types = _op_types(reason)
            return f"the operands of {types} differ, and trace does not model how that affects it"
        case "repeat":
            return "these ops repeat some that were tested at these sizes, and were left out"
        case "biases":
            return "the biases are shifted a little, as a quantiser does to offset its rounding"
        case "withheld":
            what = _WITHHELD.get(reason.kind, "a constant differs")
            return f"{what}; the values are left out here, and trace diff gives them"


def _by_kind(reason: Reason) -> str:
    """For a reason that has no detail, and whose sentence names its ops or its input."""
    old, new, types = op_text(reason.before), op_text(reason.after), _op_types(reason)
    match reason.kind:
        case "slice":
            return f"before slices here, from {old}; after does not"
        case "constant":
            return f"{old} and {new} apply different constants, and no factor or shift relates them"
        case "branch":
            side = int(not reason.before)
            only = f"{SIDES[side]} branches at {(old, new)[side]}, and {SIDES[1 - side]} does not"
            return f"{only}: they differ in one of the branches"
        case "arm":
            return (
                f"no test took one of the branches of {types}, and no op of the other model matches"
            )
        case "unreached" if reason.rare and reason.rare.kind != "untried":
            where = input_text(reason.rare)
            return (
                f"a number differs, which would show {where}; trace cannot tell if that can happen"
            )
        case "unreached":
            return "the two compare or clamp their data with too many different numbers to test"
    if any(visit and visit.node.payload for visit in (reason.before, reason.after)):
        return _unread_text(reason)
    if not types:
        return "the tests gave no values to compare"
    return f"trace does not model the values of {types}, and found no identical op to match"


def _op_types(reason: Reason) -> str:
    return joined(list(dict.fromkeys(safe(v.node.op) for v in (reason.before, reason.after) if v)))


def _error_text(found: details.ModelError) -> str:
    error = found.error
    failure = failure_text(error) if error.site and error.severity == "error" else None
    what = (
        f"{op_text(error.site)} {failure}" if failure else next(notice_lines(error, DisplayNames()))
    )
    also = "; after has an error too" if found.is_in_both else ""
    return f"{SIDES[found.side]} has an error: {what}{also}"


def _unread_text(reason: Reason) -> str:
    nodes = [v.node for v in (reason.before, reason.after) if v and v.node.payload]
    types = joined(list(dict.fromkeys(safe(node.op) for node in nodes)))
    for node in nodes:
        if node.payload and isinstance(lost := node.payload.digest, Absent):
            return f"{types} needs {safe(lost.where)}, which trace does not have"
    other = (
        "its bytes differ between the models" if nodes[1:] else "the other model has no copy of it"
    )
    return f"{types} holds a program or data that trace cannot read, and {other}"
