"""The lines under an error: where its numbers come from, its cause, and its fix."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from tracer.analyses.diagnose import edits
from tracer.analyses.diagnose.record import Diagnosis, Fix, NumberSource, Resizing
from tracer.dims import spell
from tracer.engine.naming import value_name
from tracer.render.names import DisplayNames
from tracer.render.quoting import input_flags
from tracer.render.words import dim_text, first_few, joined, list_text, plural, shape_text
from tracer.steps.finding import Finding

_MOST_EDITS = 3

# {op} is the op that the fix edits. {name} is a tensor that is in the layout {has}, not {wanted}.
_CAUSES = {
    "amounts-layout": "the pads or sizes for {name} are listed as {has}, and it is {wanted}",
    "baked-batch": "a batch size is baked into the target",
    "baked-size": "the target has the sizes of the input that the model was exported with",
    "baked-weight": "the weight was made for another input size",
    "dropped-axes": "{op} drops the axes that it reduces, and what follows needs them",
    "fixed-batch": "the batch size that the model was exported with is baked into it",
    "fixed-size": "the input size that the model was exported with is baked into it",
    "groups": "the kernel is for a depthwise or grouped convolution, and the op has one group",
    "indivisible": "the model cuts the input into equal blocks, and this size leaves a remainder",
    "input-channels": "the input has another number of channels than the model was built for",
    "input-extra-batch": "the input has a batch axis, and the model takes none",
    "input-features": "the input has another number of features than the weights were made for",
    "input-layout": "{name} is {has}, and the model takes {wanted}",
    "input-no-batch": "the input lacks its batch axis",
    "input-no-channel": "the input lacks its channel axis",
    "input-not-flat": "the model takes each sample flattened into one row",
    "input-swapped": "two axes of the input are swapped",
    "inputs-differ": "two of the inputs' sizes must agree",
    "layout": "{name} is {has}, and this op takes {wanted}",
    "not-flat": "a flatten is missing before this op",
    "odd-size": "a skip connection at an odd size: halving rounds, and doubling does not undo that",
    "operand": "the last two axes of an operand are swapped",
    "output-padding": "{op} has no output padding, so it does not undo a stride at an even size",
    "padding": "a convolution with too little padding shrinks one of the two branches",
    "pool-rounding": "{op} rounds an odd size down, and the other branch needs it rounded up",
    "rounding": "two branches of a skip connection round differently, and agree only at odd sizes",
    "size": "the model does not take this input size",
    "squeeze": "a squeeze without axes drops every axis of size 1, a batch of 1 too",
    "stride": "one of the two branches has a stride, and {op} on the other has none",
    "target": "the target does not describe this tensor",
    "target-layout": "the target was written for {wanted}, and {name} is {has}",
    "too-large": "the input is larger than the most that the model was built for",
    "too-small": "the input is too small for the model",
    "vector-layout": "a per-channel vector does not lie along the channels (NCHW or NHWC)",
    "weights-differ": "two weights disagree, as after a layer is pruned or replaced",
}


def source_lines(diagnosis: Diagnosis, names: DisplayNames) -> Iterator[str]:
    sizes = diagnosis.resizing.sizes if diagnosis.resizing else {}
    if diagnosis.sources:
        texts = [_source_text(source, sizes, names) for source in diagnosis.sources]
        yield ";  ".join(dict.fromkeys(texts))


def _source_text(source: NumberSource, sizes: Mapping[str, int], names: DisplayNames) -> str:
    place, size = source.made_at, dim_text(source.size)
    ref, name = place.ref, names.tensor(place.ref)
    if ref.constant or ref.step is None:
        part = "element" if place.in_contents else "axis"
        taker = f", a size for {names.op(source.set_at)}" if source.set_at else ""
        return f"{size} is {part} {place.index} of {name}{taker}"
    formula = source.formula
    if formula is None or not sizes or dim_text(formula) in sizes:
        return f"{size} comes from {name}"
    numerals = re.sub(r"\w+", lambda word: str(sizes.get(word[0], word[0])), spell(formula))
    return f"{size} = {numerals}, from {name}"


def cause_line(error: Finding, diagnosis: Diagnosis, names: DisplayNames) -> str | None:
    cause, fix = diagnosis.cause, diagnosis.fix
    if cause is None or fix is None:
        return cause and _CAUSES[cause]
    edit, layouts = fix.edits[0], fix.layout_mismatch
    site = edit.site if isinstance(edit, edits.StepEdit) else error.visit
    op = "this op" if site is error.site else names.op(site)
    if cause == "axis" and isinstance(edit, edits.NewField):
        what = "permutation" if edit.field == "order" else f"axis{_layouts_of_axes(edit)}"
        return f"{op} has the wrong {what}"
    if cause == "weight" and isinstance(edit, edits.TransposedOperand):
        which = f": it is {layouts.has}, not {layouts.wanted}" if layouts else ""
        return f"the weight {names.tensor(edit.tensor)} is transposed{which}"
    if layouts:
        name = names.tensor(layouts.tensor)
        return _CAUSES[cause].format(name=name, has=layouts.has, wanted=layouts.wanted)
    return _CAUSES[cause].format(op=op)


def _layouts_of_axes(edit: edits.NewField) -> str:
    """A clause, where the old and new axes are an image's channels or space in the two layouts."""
    data = next(filter(None, edit.site.inputs), None)
    if data is None or len(data.fact.shape or ()) != 4:
        return ""
    lists = [[one] if isinstance(one, int) else one for one in (edit.old, edit.value)]
    axes = [sorted(axis % 4 for axis in one) for one in lists]
    for what, first, last in (("channels", [1], [3]), ("height and width", [2, 3], [1, 2])):
        if axes in ([first, last], [last, first]):
            meant, has = ("NCHW", "NHWC") if axes[0] == first else ("NHWC", "NCHW")
            return f": it takes the {what} of {meant}, where those of {has} would fit"
    return ""


def fix_text(error: Finding, fix: Fix, names: DisplayNames) -> str:
    first, *rest = fix.edits
    text = _edit_text(first, error, names)
    if rest and fix.cause in ("target-layout", "layout"):  # a transpose, and what must follow it
        return f"{text}, then {_edit_text(rest[0], error, names)}"
    targets = [edit for edit in fix.edits if isinstance(edit, edits.NewTarget)]
    if rest and all(edit.target == targets[0].target for edit in targets):
        return f"{text}, and do the same at {first_few([names.op(e.site) for e in targets[1:]], 2)}"
    texts = [text, *[_edit_text(edit, error, names) for edit in rest[: _MOST_EDITS - 1]]]
    if len(fix.edits) > _MOST_EDITS:
        texts.append(f"likewise at {plural(len(fix.edits) - _MOST_EDITS, 'more op')}")
    return "; ".join(texts)


def trial_text(errors_left: int) -> str:
    """Says how many errors the trace with a fix still had."""
    left = f"{plural(errors_left, 'other error')} left" if errors_left else "no errors"
    return f"traced again, {left}"


def caution_line(fix: Fix) -> str | None:
    if fix.easy_target is not None:
        change = f"changing only the target, to {list_text(fix.easy_target)},"
        return f"{change} fits the count but mixes channels with pixels"
    if fix.scrambles:
        return "that fits the count but cuts across the input's axes, which may scramble the data"
    if fix.cause == "weight":
        return "reshaping the weight would fit as well, but would scramble it"
    return None


def _edit_text(edit: edits.Edit, error: Finding, names: DisplayNames) -> str:
    if isinstance(edit, edits.NewInput):
        flags = input_flags({value_name(edit.tensor.native): edit.shape})
        return f"give the input as {shape_text(edit.shape)} ({flags})"
    at = "" if edit.site is error.site else f" at {names.op(edit.site)}"
    match edit:
        case edits.TransposedOperand():
            return f"transpose {names.tensor(edit.tensor)} by {edit.order}"
        case edits.ReshapedOperand():
            return f"reshape {names.tensor(edit.tensor)} to {list_text(edit.shape)}"
        case edits.NewTarget():
            return f"reshape to {list_text(edit.target)}{at}"
        case edits.ReorderedAmounts():
            return f"put the sizes{at} in the order {edit.order}"
        case edits.NewWindow():
            value = f'"{edit.value}"' if isinstance(edit.value, str) else edit.value
            return f"set the {edit.field}{at} to {value}"
    assert isinstance(edit, edits.NewField)
    return _field_text(edit, at)


def _field_text(edit: edits.NewField, at: str) -> str:
    if edit.field == "keep":
        return f"keep the reduced axes{at} (keepdims)"
    field = "permutation" if edit.field == "order" else edit.field.replace("_", " ")
    old = list(edit.old) if isinstance(edit.old, Sequence) else edit.old
    if old in (None, []):
        return f"set the {field}{at} to {edit.value}"
    return f"change the {field}{at} from {old} to {edit.value}"


def resizing_line(resizing: Resizing) -> str:
    flags = input_flags(resizing.inputs[-1])
    if resizing.has_known_names:
        sizes = joined([_sizes_text(one) for one in resizing.options], "or")
        return f"the nearest sizes that work are {sizes} ({flags})"
    shapes = [" with ".join(map(shape_text, one.values())) for one in resizing.inputs]
    return f"the nearest input that works is {joined(shapes, 'or')} ({flags})"


def _sizes_text(sizes: Mapping[str, int]) -> str:
    if len(set(sizes.values())) == 1:
        return " = ".join([*sizes, str(max(sizes.values()))])
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
