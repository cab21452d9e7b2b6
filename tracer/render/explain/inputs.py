"""What a caller fed wrongly, or asked for wrongly, beside what the model has."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tracer.analyses.explain.blame import BlamedOp, Explanation
from tracer.analyses.explain.failure import LoggedFailure
from tracer.analyses.explain.messages import MessageKind
from tracer.analyses.explain.refused_input import called, listed
from tracer.analyses.report import Report
from tracer.engine.naming import value_name
from tracer.ir.dtypes import FLOATS, bit_width
from tracer.render.conditions import conditions_line
from tracer.render.explain.shapes import comparison
from tracer.render.quoting import input_flags
from tracer.render.style import safe
from tracer.render.words import fact_text, first_few, joined
from tracer.steps.record import Ref

_MOST_LISTED = 12
_OTHER_FILE = "check that this is the file that the runtime was given"

Lines = tuple[list[str], str | None]  # and the advice


def input_lines(report: Report, explanation: Explanation) -> Lines:
    failure, inputs = explanation.failure, report.trace.main.inputs
    refs = [blame.pairings[0].ref for blame in explanation.blames]
    if explanation.kind is MessageKind.OUTPUT:
        outputs = listing("the model's outputs are:", report.trace.main.outputs)
        return outputs, "ask for these names, and give each buffer its output's type and shape"
    if explanation.kind is MessageKind.INPUT_NAME:
        return _wrong_names(failure, inputs)
    if not refs:
        return listing("no input of this file fits the log. It has:", inputs), _OTHER_FILE
    if explanation.kind is MessageKind.INPUT_TYPE:
        return _wrong_type(failure, refs)
    if len(refs) > 1:
        lines = listing("the log does not say which input. The model has:", refs)
        return lines + _conditions(report), "feed these shapes"
    return _wrong_shape(report, failure, explanation.blames[0])


def listing(heading: str, refs: Sequence[Ref]) -> list[str]:
    shown = refs[:_MOST_LISTED]
    width = max((len(_name(ref)) for ref in shown), default=0)
    lines = [f"  {_name(r):{width}}  {r.fact.dtype or '?':7}  {fact_text(r.fact)}" for r in shown]
    rest = [f"  and {len(refs) - len(shown):,} more"] if refs[len(shown) :] else []
    return [heading, *lines, *rest]


def _spellings(ref: Ref) -> list[str]:
    """A tensor's name, and its key in a signature if that differs."""
    name = value_name(ref.value) if ref.value else "?"
    aliases = ref.value.aliases if ref.value else ()
    keys = [one for one in aliases if one.removesuffix(":0") != name.removesuffix(":0")]
    keys = [one for one in keys if not one.isdecimal()]
    return [safe(one) for one in (f"tensor {name}" if name.isdecimal() else name, *keys[:1])]


def _name(ref: Ref) -> str:
    name, *keys = _spellings(ref)
    return f"{name} ({keys[0]})" if keys else name


def _conditions(report: Report) -> list[str]:
    return [f"the model {line}"] if (line := conditions_line(report.conditions)) else []


def _wrong_names(failure: LoggedFailure, inputs: Sequence[Ref]) -> Lines:
    extra = [safe(name) for name in listed(failure, "extra") if not called(inputs, name)]
    names = [safe(name) for name in listed(failure, "missing") if called(inputs, name)]
    lines = [f"not fed: {first_few(names, 6)}"] if names else []
    lines += [f"fed, and no input of the model: {first_few(extra, 6)}"] if extra else []
    lines += listing("the model's inputs are:", inputs)
    if len(extra) == 1 and (len(names) == 1 or len(inputs) == 1):
        return lines, f"call it {(names or _spellings(inputs[0]))[-1]}, and not {extra[0]}"
    if names and not extra:
        return lines, f"feed {first_few(names, 6)} as well"
    if extra and not names:
        return lines, f"leave {first_few(extra)} out, or use the model's name for it"
    is_other_file = not names and (listed(failure, "missing") or listed(failure, "extra"))
    return lines, _OTHER_FILE if is_other_file else "feed each of these, and no other"


def _wrong_type(failure: LoggedFailure, refs: list[Ref]) -> Lines:
    given, wanted = failure.dtype("given"), refs[0].fact.dtype
    fed = f"was fed as {given}" if given else "was fed in another type"
    heading = f"this input {fed}:" if len(refs) == 1 else f"one or more of these inputs {fed}:"
    lines, names = listing(heading, refs), first_few([_spellings(ref)[-1] for ref in refs], 4)
    if failure.dtype("wanted") not in (None, wanted):
        return lines, _OTHER_FILE
    codes = refs[0].native.quantization
    if codes and len(codes.scale) == 1 and given in FLOATS and wanted not in FLOATS:
        zero = next(iter(codes.zero_point), 0)
        formula = f"round(x / {codes.scale[0]:.6g}) {'-' if zero < 0 else '+'} {abs(zero)}"
        return lines, f"{names} is quantised: feed {formula}, clipped to {wanted}"
    if given == "uint8" and wanted in FLOATS:
        return lines, f"convert {names} to {wanted}, and scale it as the model was trained"
    return lines, f"convert {names} to {wanted} before you feed {'them' if refs[1:] else 'it'}"


def _wrong_shape(report: Report, failure: LoggedFailure, blame: BlamedOp) -> Lines:
    (pairing,), fields = blame.pairings, failure.fields
    ref, given = pairing.ref, pairing.logged
    lines = [f"the runtime refused the input {_name(ref)}, which must have the shape in the file:"]
    lines += [f"  {line}" for line in comparison(blame)]
    shape = ref.fact.shape or ()
    rank = int(fields["rank"]) if "rank" in fields else len(shape if given is None else given)
    if "bytes" in fields:
        return lines + _byte_lines(
            ref, int(fields["bytes"])
        ), "fill the buffer with that shape and type"
    if rank != len(shape):
        lines.append(f"  it was given rank {rank}, and has rank {len(shape)}")
        is_batchless = rank + 1 == len(shape) and (shape[0] == 1 or not isinstance(shape[0], int))
        return lines, "add the batch axis, as x[None] does" if is_batchless else "feed that shape"
    if pairing.relation == "permuted":
        back = sorted(range(rank), key=list(pairing.order).__getitem__)
        return lines, f"transpose it by {back} before you feed it"
    if failure.topic == "profile":
        return lines, "build the engine with a profile whose least and greatest shapes cover it"
    if given is None or pairing.relation != "different":
        if failure.tool == "LiteRT" and given:
            return lines, "that axis is free: call resize_tensor_input, and then allocate_tensors"
        return lines + _conditions(report), "feed that shape, or export with those dims free"
    if rank == 4 and given[2:] == (None, None) and given[1] == shape[3]:
        return lines, "that looks like NCHW: if so, transpose it by [0, 2, 3, 1]"
    sizes = [size for size in given if size is not None]
    flags = input_flags({blame.visit.node.name: sizes}) if len(sizes) == rank else "--input"
    return lines, f"feed that shape. To see whether the ops would take yours, trace with {flags}"


def _byte_lines(ref: Ref, given: int) -> list[str]:
    """Compares the length of the given buffer with the input's, taking each free dim as 1."""
    count = prod(size for size in ref.fact.shape or () if isinstance(size, int))
    width = (bit_width(ref.fact.dtype) or 0) // 8
    line = f"  as {ref.fact.dtype} that is {count * width:,} bytes, and the buffer has {given:,}"
    types = {1: ["uint8", "int8"], 2: ["float16"], 4: ["float32", "int32"], 8: ["int64"]}
    others = types.get(given // count) if count and given % count == 0 else None
    return [line + (f", as it would in {joined(others, 'or')}" if others else "")]
