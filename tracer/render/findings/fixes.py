"""The lines under an error: where its numbers come from, its cause, and its fix."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from tracer.analyses.diagnose.record import Diagnosis, Edit, Fix, Resizing, Source
from tracer.dims import Dim, spell
from tracer.engine.naming import title
from tracer.engine.record import Visit
from tracer.facts.finding import Finding
from tracer.render.ink import safe
from tracer.render.names import Names
from tracer.render.words import dim_text, joined, list_text, plural, shape_text

_CAUSES = {
    "baked-batch": "a batch size is baked into the target",
    "baked-size": "the target has the sizes of the input that the model was exported with",
    "baked-weight": "the weight was made for another input size",
    "odd-size": "a skip connection at an odd size: halving rounds, and doubling does not undo that",
    "inputs-differ": "two of the inputs' sizes must agree",
    "fixed-batch": "the batch size that the model was exported with is baked into it",
    "fixed-size": "the input size that the model was exported with is baked into it",
    "too-small": "the input is too small for the model",
    "too-large": "the input is larger than the most that the model was built for",
    "input-channels": "the input has another number of channels than the model was built for",
    "input-no-batch": "the input lacks its batch axis",
    "input-no-channel": "the input lacks its channel axis",
    "input-extra-batch": "the input has a batch axis, and the model takes none",
    "squeeze": "a squeeze without axes drops every axis of size 1, a batch of 1 too",
    "groups": "the kernel is for a depthwise or grouped convolution, and the op has one group",
    "rounding": "two branches of a skip connection round differently, and agree only at odd sizes",
    "padding": "a convolution without padding shrinks one of the two branches",
    "input-swapped": "two axes of the input are swapped",
    "size": "the model does not take this input size",
    "target": "the target does not describe this tensor",
    "operand": "the last two axes of an operand are swapped",
    "vector-layout": "a per-channel vector does not lie along the channels (NCHW or NHWC)",
}


def source_lines(diagnosis: Diagnosis, names: Names) -> Iterator[str]:
    sizes = diagnosis.resizing.sizes if diagnosis.resizing else {}
    if diagnosis.sources:
        texts = [_source_text(source, sizes, names) for source in diagnosis.sources]
        yield ";  ".join(dict.fromkeys(texts))


def _source_text(source: Source, sizes: Mapping[str, int], names: Names) -> str:
    place, size = source.made_at, dim_text(source.size)
    ref, name = place.ref, names.tensor(place.ref)
    if ref.constant or ref.step is None:
        part = "element" if place.in_contents else "axis"
        return f"{size} is {part} {place.index} of {name}"
    formula = source.formula
    if formula is None or not sizes or dim_text(formula) in sizes:
        return f"{size} comes from {name}"
    numerals = re.sub(r"\w+", lambda word: str(sizes.get(word[0], word[0])), spell(formula))
    return f"{size} = {numerals}, from {name}"


def cause_line(error: Finding, diagnosis: Diagnosis, names: Names) -> str | None:
    cause, fix = diagnosis.cause, diagnosis.fix
    if cause is None or fix is None or cause in _CAUSES:
        return cause and _CAUSES[cause]
    details = fix.details
    if cause == "axis":
        site = fix.edits[0].site
        op = "this op" if site is None or site is error.site else names.op(site)
        if details["field"] == "order":
            return f"{op} has the wrong permutation"
        return f"{op} has the wrong axis{_layouts_of_axes(details['old'], details['new'], site)}"
    tensor = fix.edits[0].details["tensor"]
    name = names.tensor(tensor)
    if cause == "weight":
        if "stored" not in details:
            return f"the weight {name} is transposed"
        return f"the weight {name} is transposed: it is {details['stored']}, not {details['taken']}"
    first, last = {3: ("NCW", "NWC"), 5: ("NCDHW", "NDHWC")}.get(
        len(tensor.fact.shape), ("NCHW", "NHWC")
    )
    first, last = ("CHW", "HWC") if details.get("is_single") else (first, last)
    has, wanted = (last, first) if details["is_last"] else (first, last)
    if cause == "target-layout":
        return f"the target was written for {wanted}, and {name} is {has}"
    if cause == "amounts-layout":
        return f"the pads or sizes for {name} are listed as {has}, and it is {wanted}"
    taker = "the model" if cause == "input-layout" else "this op"
    return f"{name} is {has}, and {taker} takes {wanted}"


def _layouts_of_axes(old: int | Sequence[int], new: int | Sequence[int], site: Visit | None) -> str:
    """A clause, where the two are an image's channels or its space in the two layouts."""
    data = next(filter(None, site.inputs), None) if site else None
    if data is None or len(data.fact.shape or ()) != 4:
        return ""
    axes = [sorted(axis % 4 for axis in ([n] if isinstance(n, int) else n)) for n in (old, new)]
    for what, first, last in (("channels", [1], [3]), ("height and width", [2, 3], [1, 2])):
        if axes in ([first, last], [last, first]):
            meant, has = ("NCHW", "NHWC") if axes[0] == first else ("NHWC", "NCHW")
            return f": it takes the {what} of {meant}, where those of {has} would fit"
    return ""


def fix_line(error: Finding, fix: Fix, names: Names) -> str:
    """The fix, with what the trial of it showed."""
    edits = [_edit_text(edit, error, names) for edit in fix.edits[:3]]
    edits += [f"likewise at {plural(len(fix.edits) - 3, 'more op')}"] * (len(fix.edits) > 3)
    left = f"{plural(fix.errors_left, 'other error')} left" if fix.errors_left else "no errors"
    return f"(traced again, {left}): {', then '.join(edits)}"


def caution_line(fix: Fix) -> str | None:
    if fix.easy_target is not None:
        change = f"changing only the target, to {list_text(fix.easy_target)},"
        return f"{change} fits the count but mixes channels with pixels"
    if fix.scrambles:
        return "that fits the count but cuts across the input's axes, which may scramble the data"
    if fix.cause == "weight":
        return "reshaping the weight would fit as well, but would scramble it"
    return None


def _edit_text(edit: Edit, error: Finding, names: Names) -> str:
    details = edit.details
    op = (
        "" if edit.site in (None, error.site) else f" at {names.op(edit.site)}" if edit.site else ""
    )
    if edit.kind == "input":
        flags = _flags({title(details["tensor"].value): details["shape"]})
        return f"give the input as {shape_text(details['shape'])} ({flags})"
    if edit.kind == "transpose":
        return f"transpose {names.tensor(details['tensor'])} by {details['order']}"
    if edit.kind == "align":
        return f"reshape {names.tensor(details['tensor'])} to {list_text(details['shape'])}"
    if edit.kind == "target":
        return f"reshape to {list_text(details['target'])}{op}"
    if edit.kind == "reorder":
        return f"put the sizes{op} in the order {details['order']}"
    if details["field"] == "window":
        return f'set the padding{op} to "same"'
    field = "permutation" if details["field"] == "order" else details["field"]
    if details["old"] is None:
        return f"set the {field}{op} to {details['new']}"
    old = list(details["old"]) if isinstance(details["old"], Sequence) else details["old"]
    return f"change the {field}{op} from {old} to {details['new']}"


def resizing_line(resizing: Resizing) -> str:
    options = [_sizes_text(one) for one in resizing.options]
    flags = _flags(resizing.inputs[-1])
    return f"the nearest sizes that work are {joined(options, 'or')} ({flags})"


def _sizes_text(sizes: Mapping[str, int]) -> str:
    if len(set(sizes.values())) == 1:
        return " = ".join([*sizes, str(max(sizes.values()))])
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _flags(inputs: Mapping[str, Sequence[Dim]]) -> str:
    from shlex import quote

    words = (f"{name}={','.join(map(dim_text, shape))}" for name, shape in inputs.items())
    return safe(" ".join(f"--input {quote(word.replace(' ', ''))}" for word in words))
