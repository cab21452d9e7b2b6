"""The sentences for the warnings and notes of a plain trace: a headline, then further lines."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.dims import CauseKind
from tracer.engine.naming import value_name
from tracer.facts.details import RuntimeShape
from tracer.ir.graph import Value
from tracer.ir.types import DeclaredDim, Interval
from tracer.render.causes import cause_text
from tracer.render.names import DisplayNames
from tracer.render.quoting import input_flags, shell_word
from tracer.render.style import safe
from tracer.render.words import claim_text, fact_text, first_few, plural, shape_text, tuple_text
from tracer.steps.finding import (
    Finding,
    InputRange,
    LostShape,
    MissingFunction,
    MixedLayout,
    PinnedDim,
    RuleCrash,
    StaleShape,
    UnknownShapes,
    UnmadeInput,
)


def notice_lines(finding: Finding, names: DisplayNames) -> Iterator[str]:
    """The headline of a finding that is not a failed check, and then its other lines."""
    op = names.in_full(finding.site) if finding.site else ""
    lead = f"{op}: " if op else ""
    match details := finding.details:
        case "" if finding.code == "unknown-op":
            yield from _unknown_op(finding, names)
        case str():
            yield lead + safe(details or finding.code)
        case UnmadeInput():
            yield lead + safe(f"an output, {value_name(details.value)}, is made by no op")
        case UnknownShapes():
            yield from _unknown_shapes(details, names)
        case StaleShape():
            yield from _stale_shape(details, op)
        case LostShape():
            yield from _lost_shape(details, op, names)
        case PinnedDim():
            culprit = names.op(finding.site) if finding.site else "the model"
            yield f"{details.name} is declared free but {culprit} pins it to {details.size}"
        case InputRange():
            yield from _input_range(details)
        case MixedLayout():
            yield from _mixed_layout(details, op)
        case RuntimeShape():
            yield from _runtime_shape(details, op)
        case RuleCrash():
            yield f"the rule for {op} failed, so its results are unknown"
            yield f"the op is malformed, or this is a bug in trace: {safe(details.error)}"
        case MissingFunction():
            yield f"{op} calls {safe(details.name)}, which the file lacks"
        case _:
            from tracer.render.findings.lints import lint_lines

            yield from list(lint_lines(finding, names)) or [lead + finding.code]


def _unknown_op(finding: Finding, names: DisplayNames) -> Iterator[str]:
    from tracer.engine.user_rules import usual_name

    node = finding.visit.node
    op = f"{safe(node.op)} ({safe(node.dialect)})"
    yield f"there is no rule for {op}, at {names.op(finding.visit)}"
    value = next(value for value in node.outputs if value)
    yield f"to trace on from it, give its result: --shape {shell_word(f'{value.id}=DIMS')}"
    rule = shell_word(f"{usual_name(node)}=INPUTS -> RESULTS")
    yield f"or the shapes of all such ops: --rule {rule}"


def _unknown_shapes(details: UnknownShapes, names: DisplayNames) -> Iterator[str]:
    cause, count = details.cause, details.tensors
    subject = f"{plural(count, 'shape')} {'is' if count == 1 else 'are'} not wholly known"
    yield f"{subject}, because {cause_text(cause, names)}"
    if cause.kind is CauseKind.ABSENT:
        yield "supply the file, or give the value with --const NAME=VALUE"
    elif cause.kind is CauseKind.UNSTATED and isinstance(cause.site, Value):
        yield f"give its shape with --input {shell_word(f'{cause.detail}=DIMS')}"
    elif cause.kind is CauseKind.UNTRACKED:
        yield "at given input sizes (--input) it may be known"


def _stale_shape(details: StaleShape, op: str) -> Iterator[str]:
    yield f"the file stores a wrong shape for {op}"
    yield _both_shapes(details)
    if details.others:
        yield f"it is wrong about {plural(details.others, 'later shape')} too"
    yield "likely cause: an input or an op was edited after the shapes were stored"


def _both_shapes(details: StaleShape | LostShape) -> str:
    stored, traced = details.stored, details.tensor.fact
    return f"the file says {claim_text(stored)}; it is {fact_text(traced)}"


def _lost_shape(details: LostShape, op: str, names: DisplayNames) -> Iterator[str]:
    yield f"the file lacks {plural(details.dims, 'known dim')} at {op}"
    yield _both_shapes(details)
    effect = f"effect: converters see {plural(details.tensors, 'tensor')} with dims missing"
    if ops := details.unconverted:
        listed = first_few([f"{names.in_log(visit.node)} ({safe(visit.node.op)})" for visit in ops])
        effect += f", and left {listed} unconverted"
    elif details.at_risk:
        effect += (
            f", and may refuse {first_few([names.op(visit) for visit in details.at_risk])} for that"
        )
    yield effect
    if details.fixed_inputs:
        flags = input_flags(details.fixed_inputs)
        yield f"fix: export with a fixed batch. With {flags} every shape is constant"
    else:
        yield "an export at fixed input sizes usually keeps them"


def _input_range(details: InputRange) -> Iterator[str]:
    given = f"{safe(value_name(details.value))} is given as {shape_text(details.shape)}"
    accepted = [tuple_text(list(map(_range_text, shape))) for shape in details.accepted]
    yield f"{given}, outside what the model states for it: {first_few(accepted, 6)}"
    yield "the shapes shown are those of its graph, but its runtime may refuse this input"


def _range_text(dim: DeclaredDim) -> str:
    if isinstance(dim, Interval):
        return f"{dim.low}..{dim.high or ''}"
    return "any" if dim is None else str(dim)


def _mixed_layout(details: MixedLayout, op: str) -> Iterator[str]:
    data, result = shape_text(details.shape), shape_text(details.result)
    data = f"{details.layout} {data}"
    if details.order:
        yield f"{op} reshapes {data} to {result}, which mixes channels with pixels"
        yield f"the counts agree; if the other layout was meant, transpose by {details.order} first"
    else:
        yield f"{op} reduces {data} over {details.axes}: the channels and part of the space"
        yield "those axes would be the whole space in the other layout (NCHW or NHWC)"


def _runtime_shape(details: RuntimeShape, op: str) -> Iterator[str]:
    runtime, shape = details.runtime, shape_text(details.shape)
    other = f"the specification gives {shape_text(details.specified)}"
    yield f"{op} is {shape} in {runtime}, which is shown; {other}"
    if details.reason:
        yield safe(details.reason)
