"""The sentences for why a region of a diff is different or undecided."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracer.compare.record import Reason, Region
from tracer.engine.naming import title
from tracer.ir.constant import Absent
from tracer.render.diff.attention import attention_told
from tracer.render.diff.control import (
    SUPPRESSION_SETTINGS,
    branch_told,
    flag_text,
    padded_told,
    recurrence_told,
    selection_told,
    spectrum_told,
)
from tracer.render.diff.errors import error_told
from tracer.render.diff.inputs import input_text
from tracer.render.diff.narrow import cast_told, overflow_told, range_told, underflow_told
from tracer.render.diff.rules import rule_told
from tracer.render.diff.sizes import edge_told, limit_told, parting_text, pinned_told, too_long_text
from tracer.render.diff.state import STATE_FAULTS, state_doubt
from tracer.render.diff.storage import tuned_text
from tracer.render.diff.usage import metadata_doubt, usage_told
from tracer.render.diff.weights import (
    line_text,
    preprocessing_told,
    weight_order_told,
    weight_shape_told,
    weights_told,
)
from tracer.render.diff.words import Details, Told, number_text, op_text
from tracer.render.ink import safe
from tracer.render.names import DisplayNames
from tracer.render.words import joined, list_text, shape_text, some

_SETTINGS = {
    "counts_pads": "whether a mean counts the padding",
    "counts_overhang": "whether a mean counts what its last window reads past the padding",
    "coordinates": "coordinate mode",
    "nearest": "rounding",
    "params": "parameter",
    "blocks_first": "channel order (blocks first)",
    **SUPPRESSION_SETTINGS,
}
# For a page to share, on which no weight and no label may be quoted.
_WITHHELD = {
    "attribute": "an attribute is another",
    "bias": "the bias differs",
    "labels": "the labels differ",
    "recurrence": "a recurrent layer's weights differ",
    "scale": "the result has another scale",
    "state-initial": "a variable starts from another value",
    "weights": "the weights differ",
}


def explained(reason: Reason, region: Region) -> Told:
    if region.status == "undecided":
        return _doubt(reason), None
    if "withheld" in reason.details:
        what = _WITHHELD.get(reason.kind, "a constant is another")
        return f"{what}; the values are left out here, and trace diff gives them", None
    tell = rule_told if "rule" in reason.details else _FAULTS.get(reason.kind, _values)
    tell = edge_told if "edges" in reason.details or reason.kind == "length" else tell
    message, fix = tell(reason, reason.details)
    if stored := reason.details.get("variable"):
        message += f", in what is stored in {safe(stored)}"
    if flag := reason.details.get("flag"):
        message = f"{'only ' * reason.details['agrees']}where {flag_text(flag)}: {message}"
    if results := reason.details.get("results"):
        message += (
            f"; the result is {shape_text(results[0])} before and {shape_text(results[1])} after"
        )
    if (rare := reason.details.get("rare")) and rare.kind != "scale":
        message += f"; they part {input_text(rare)}"
    return message + parting_text(reason.details), fix


def witness_text(reason: Reason) -> str | None:
    witness = reason.witness
    if witness is None:
        return None
    numbers = f"{number_text(witness.before)} before, {number_text(witness.after)} after"
    if reason.kind in ("weights", "weight-order") or {"gains", "how"} & {*reason.details}:
        factor = reason.details.get("factor")
        rest = f"; the rest of that channel is times {factor:.4g}" if factor else ""
        return f"weight {witness.index[1]} of output channel {witness.index[0]} is {numbers}{rest}"
    rare = reason.details.get("rare")
    where = (
        "on the same values" if not rare else input_text(rare) if rare.kind == "scale" else "there"
    )
    return f"{where}, one element is {numbers}"


def _setting(reason: Reason, details: Details) -> Told:
    what = _SETTINGS.get(details["what"], safe(details["what"]))
    if reason.kind == "epsilon":
        what = "epsilon"
    elif reason.kind in ("constant", "activation") and what != "parameter":
        what = f"the constant of {what}"
    before, after = number_text(details["before"]), number_text(details["after"])
    fix = f"make it {before} in {op_text(reason.after)}"
    if what == "pads":
        fix = f"pad by {before} in or ahead of {op_text(reason.after)}, and by nothing else"
    return f"{what}: {before} before, {after} after", fix


def _activation(reason: Reason, details: Details) -> Told:
    if "what" in details:
        return _setting(reason, details)
    before, after = joined(details["before"]), joined(details["after"])
    if not after:
        return f"before applies {before}; after does not", f"add {before}"
    if not before:
        return (
            f"after applies {after}; before does not",
            f"remove {after} from {op_text(reason.after)}",
        )
    return (
        f"before applies {before}; after applies {after}",
        f"use {before} in {op_text(reason.after)}",
    )


def _ops(reason: Reason, details: Details) -> Told:
    before, after = some(details["before"]), some(details["after"])
    if before and after:
        return f"before has {before} where after has {after}", None
    side, visit = ("before", reason.before) if before else ("after", reason.after)
    return f"only {side} has {before or after} here, from {op_text(visit)}", None


def _layout(reason: Reason, details: Details) -> Told:
    op = op_text(reason.after)
    if "fix" not in details:
        return "the same numbers arrive in another order", None
    old, new, order = (
        shape_text(details["from"]),
        shape_text(details["to"]),
        list_text(details["order"]),
    )
    if details["fix"] == "reshape":
        return f"{op} transposes {old} to {new} where a reshape was meant", "replace it with one"
    if details["transposes"]:
        return f"{op} transposes {old} by the wrong permutation", f"transpose by {order}"
    if details["fix"] == "instead":
        message = f"{op} reshapes {old} to {new} where a transpose was meant"
        return message, f"replace it with a transpose by {order}"
    moved = shape_text([details["from"][axis] for axis in details["order"]])
    message = f"before reshapes the elements in the order {moved}, and after in the order {old}"
    if reason.kind == "flatten-order":
        message = f"before flattens {moved} and after {old}, but the weights were not reordered"
    return message, f"transpose by {order} ahead of {op}"


def _axes(axes: Sequence[int]) -> str:
    return f"{'axis' if len(axes) == 1 else 'axes'} {joined([*map(str, axes)])}"


def _axis(reason: Reason, details: Details) -> Told:
    before, after = (
        f"{_axes(axes)} of {shape_text(shape)}"
        for axes, shape in zip((details["before"], details["after"]), details["shapes"])
    )
    wanted = details.get("wanted")
    fix = f"use {_axes(wanted)} in {op_text(reason.after)}" if wanted else None
    return f"before works along {before}; after along {after}", fix


def _slice(reason: Reason, details: Details) -> Told:
    if details.get("lost"):
        return f"before slices here, from {op_text(reason.before)}; after does not", None
    shapes = [some([*map(shape_text, details[side])]) for side in ("before", "after")]
    sizes = "" if shapes[0] == shapes[1] else f": {shapes[0]} before, {shapes[1]} after"
    return f"{op_text(reason.after)} takes other elements{sizes}", None


def _affine(reason: Reason, details: Details) -> Told:
    if "what" in details:
        return _setting(reason, details)
    if "factors" not in details:
        ops = f"{op_text(reason.before)} and {op_text(reason.after)}"
        return f"{ops} apply other constants, and no one factor or shift relates them", None
    shifts = details["shifts"]
    if reason.kind == "bias" and 0 < (count := sum(map(bool, shifts))) <= len(shifts) // 4:
        first = next(at for at, shift in enumerate(shifts) if shift)
        return (
            f"{count} of {len(shifts)} biases differ, number {first} by {shifts[first]:.4g}",
            None,
        )
    return f"after's result is before's {line_text(details)}", None


def _wiring(reason: Reason, details: Details) -> Told:
    wanted, read = (
        some([DisplayNames().tensor(ref) for ref in details[key]]) for key in ("wanted", "read")
    )
    if wanted and read:
        return (
            f"after reads {read} where before reads what is {wanted} in after",
            f"connect {wanted}",
        )
    return (f"after does not read {wanted}" if wanted else f"only after reads {read}"), None


def _head(reason: Reason, details: Details) -> Told:
    end = DisplayNames().tensor(details["at"])
    ops = some([safe(visit.node.op) for visit in details["ops"]])
    return (
        f"the head is cut off: after ends at {end}, and before goes on with {ops}",
        None,
    )


def _values(reason: Reason, details: Details) -> Told:
    if details.get("loop"):
        return "run on the same operands, the loop gives other values", None
    return "the two compute different values from the same operands", None


def _port(details: Details) -> str:
    return safe(title(details["port"].value)) if details["port"].value else "a constant"


_FAULTS: dict[str, Callable[[Reason, Details], Told]] = {
    **dict.fromkeys(("padding", "window", "resize", "epsilon", "attribute"), _setting),
    **dict.fromkeys(("op", "removed", "added"), _ops),
    **dict.fromkeys(("layout", "flatten-order"), _layout),
    **dict.fromkeys(("scale", "bias", "constant"), _affine),
    **STATE_FAULTS,
    **dict.fromkeys(("feeding", "labels", "reading"), usage_told),
    "activation": _activation,
    "weights": weights_told,
    "weight-order": weight_order_told,
    "axis": _axis,
    "slice": _slice,
    "preprocessing": preprocessing_told,
    "range": range_told,
    "overflow": overflow_told,
    "underflow": underflow_told,
    "cast": cast_told,
    "wiring": _wiring,
    "branch": branch_told,
    "padded": padded_told,
    "selection": selection_told,
    "spectrum": spectrum_told,
    "recurrence": recurrence_told,
    "head-cut": _head,
    "attention": attention_told,
    "shape-error": error_told,
    "pinned-dim": pinned_told,
    "size-limit": limit_told,
    "operands": lambda reason, details: (
        "operands {} and {} of {} are swapped".format(*details["places"], op_text(reason.after)),
        "swap them back",
    ),
    "input-shape": lambda _, details: (
        "an input is {} before and {} after".format(*map(shape_text, details["port"].shapes)),
        None,
    ),
    "weight-shape": weight_shape_told,
    "list": lambda _, details: (f"item {details['at']} of a constant list is another", None),
    "output-shape": lambda *_: ("an output has another shape", None),
    "output-removed": lambda _, details: (f"after lacks the output {_port(details)}", None),
    "output-added": lambda _, details: (f"only after has the output {_port(details)}", None),
}


def _doubt(reason: Reason) -> str:
    ops = joined(list(dict.fromkeys(safe(v.node.op) for v in (reason.before, reason.after) if v)))
    match reason.kind:
        case "absent" if reason.details.get("differs"):
            return "the structure differs here, and the missing weights could make up for it"
        case "absent":
            return "weights are missing, so only the structure was compared"
        case "not-modelled" if reason.details.get("differs"):
            return f"the operands of {ops} differ, and trace does not model what it makes of them"
        case "too-long":
            return too_long_text(reason)
        case "follows" if reason.details.get("is_repeat"):
            return "these ops repeat some that were tested at these sizes, and were left out"
        case "state":
            return state_doubt(reason.details)
        case "selection" if "turn" in reason.details:
            turn = reason.details["turn"]
            return f"one model tests if a selection has {turn:,} elements; no test had that many"
        case "selection":
            return f"{selection_told(reason, reason.details)[0]}; no test was that long"
        case "in-loop":
            number = f"{reason.details['number']:g}"
            return f"in a loop, {ops} turns at {number}; no op of the other model is seen to"
        case "arm":
            return f"no probe took one of the arms of {ops}, and no like branch stands against it"
        case "not-modelled" if any(v and v.node.payload for v in (reason.before, reason.after)):
            return _unread_text(reason)
        case "outside":
            return f"{ops} {safe(reason.details['what'])}"
        case "metadata":
            return metadata_doubt(reason.details)
        case "unchecked":
            return "no check reached these ops"
        case "follows":
            return "an earlier difference reaches these ops, so they were not checked"
        case "attribute":
            return f"trace does not know what {safe(joined(reason.details['names']))} of {ops} does"
        case "shape-error":
            return error_told(reason, reason.details)[0]
        case "range":
            return range_told(reason, reason.details)[0]
        case "rounding" if reason.details.get("biases"):
            return "the biases are shifted a little, as a quantiser does to offset its rounding"
        case "rounding" if "tuned" in reason.details:
            return tuned_text(reason.details["tuned"])
        case "rounding":
            return "one side quantises with arithmetic of its own, whose rounding is not modelled"
        case "rotary-table":
            return "one model's RoPE table strays from the angles that the other works out"
        case "unreached" if reason.details["rare"].kind == "untried":
            return "the two test or clamp their data at more unlike numbers than trace tries"
        case "unreached":
            where = input_text(reason.details["rare"])
            return f"a number differs, and they part {where}; trace cannot tell if that can happen"
        case "no-effect":
            return "these ops differ, but the outputs did not on any probe"
    if not ops:
        return "the probes gave no values to compare"
    return f"trace does not model the values of {ops}, and found no identical op to match"


def _unread_text(reason: Reason) -> str:
    nodes = [v.node for v in (reason.before, reason.after) if v and v.node.payload]
    ops = joined(list(dict.fromkeys(safe(node.op) for node in nodes)))
    for node in nodes:
        if node.payload and isinstance(lost := node.payload.digest, Absent):
            return f"{ops} needs {safe(lost.where)}, which trace does not have"
    other = "the two hold other bytes" if nodes[1:] else "the other model has no copy of it"
    return f"{ops} holds a program or data that trace cannot read, and {other}"
