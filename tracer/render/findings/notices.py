"""The sentences for the warnings and notes of a plain trace: a headline, then further lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tracer.dims import CauseKind
from tracer.engine.naming import title
from tracer.ir.graph import Value
from tracer.ir.types import DeclaredDim, Interval
from tracer.render.causes import cause_text
from tracer.render.ink import safe
from tracer.render.names import DisplayNames
from tracer.render.quoting import input_flags, shell_word
from tracer.render.words import claim_text, fact_text, plural, shape_text, some, tuple_text
from tracer.steps.finding import Finding


def notice_lines(finding: Finding, names: DisplayNames) -> Iterator[str]:
    if "lint" in finding.details:
        from tracer.render.findings.lints import lint_lines

        return lint_lines(finding, names)
    teller = _plain if "message" in finding.details else _TELLERS.get(finding.code, _plain)
    return teller(finding, names)


def _plain(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details = finding.details
    if "value" in details:
        text = f"an output, {title(details['value'])}, is made by no op"
    else:
        text = details.get("message") or details.get("what") or finding.code
    yield f"{names.in_full(finding.site)}: {safe(text)}" if finding.site else safe(text)


def _unknown_op(finding: Finding, names: DisplayNames) -> Iterator[str]:
    from tracer.engine.user_rules import usual_name

    node = finding.visit.node
    op = f"{safe(node.op)} ({safe(node.dialect)})"
    yield f"there is no rule for {op}, at {names.op(finding.visit)}"
    value = next(value for value in node.outputs if value)
    yield f"to trace on from it, give its result: --shape {shell_word(f'{value.id}=DIMS')}"
    rule = shell_word(f"{usual_name(node)}=INPUTS -> RESULTS")
    yield f"or the shapes of all such ops: --rule {rule}"


def _unknown_shape(finding: Finding, names: DisplayNames) -> Iterator[str]:
    cause, count = finding.details["cause"], finding.details["tensors"]
    subject = f"{plural(count, 'shape')} {'is' if count == 1 else 'are'} not wholly known"
    yield f"{subject}, because {cause_text(cause, names)}"
    if cause.kind is CauseKind.ABSENT:
        yield "supply the file, or give the value with --const NAME=VALUE"
    elif cause.kind is CauseKind.UNSTATED and isinstance(cause.site, Value):
        yield f"give its shape with --input {shell_word(f'{cause.detail}=DIMS')}"
    elif cause.kind is CauseKind.UNTRACKED:
        yield "at given input sizes (--input) it may be known"


def _stale(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details = finding.details
    yield f"the file stores a wrong shape for {names.in_full(finding.visit)}"
    yield _both_shapes(finding)
    if details["others"]:
        yield f"it is wrong about {plural(details['others'], 'later shape')} too"
    yield "likely cause: an input or an op was edited after the shapes were stored"


def _both_shapes(finding: Finding) -> str:
    stored, traced = finding.details["stored"], finding.details["tensor"].fact
    return f"the file says {claim_text(stored)}; it is {fact_text(traced)}"


def _lost(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details = finding.details
    yield f"the file lacks {plural(details['dims'], 'known dim')} at {names.in_full(finding.visit)}"
    yield _both_shapes(finding)
    effect = f"effect: converters see {plural(details['tensors'], 'tensor')} with dims missing"
    if ops := details.get("ops"):
        listed = some([f"{names.in_log(visit.node)} ({safe(visit.node.op)})" for visit in ops])
        effect += f", and left {listed} unconverted"
    elif needy := details.get("needy"):
        effect += f", and may refuse {some([names.op(visit) for visit in needy])} for that"
    yield effect
    if cure := details.get("cure"):
        yield f"fix: export with a fixed batch. With {input_flags(cure)} every shape is constant"
    else:
        yield "an export at fixed input sizes usually keeps them"


def _pinned(finding: Finding, names: DisplayNames) -> Iterator[str]:
    op = names.op(finding.site) if finding.site else "the model"
    name, size = finding.details["name"], finding.details["size"]
    yield f"{name} is declared free but {op} pins it to {size}"


def _input_range(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details = finding.details
    given = f"{safe(title(details['value']))} is given as {shape_text(details['shape'])}"
    accepted = [tuple_text(list(map(_range_text, shape))) for shape in details["accepted"]]
    yield f"{given}, outside what the model states for it: {some(accepted, 6)}"
    yield "the shapes shown are those of its graph, but its runtime may refuse this input"


def _range_text(dim: DeclaredDim) -> str:
    if isinstance(dim, Interval):
        return f"{dim.low}..{dim.high or ''}"
    return "any" if dim is None else str(dim)


def _mixed(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details, op = finding.details, names.in_full(finding.visit)
    data, result = shape_text(details["shape"]), shape_text(details["result"])
    data = f"{details['layout']} {data}"
    if order := details.get("order"):
        yield f"{op} reshapes {data} to {result}, which mixes channels with pixels"
        yield f"the counts agree; if the other layout was meant, transpose by {order} first"
    else:
        yield f"{op} reduces {data} over {details['axes']}: the channels and part of the space"
        yield "those axes would be the whole space in the other layout (NCHW or NHWC)"


def _differs(finding: Finding, names: DisplayNames) -> Iterator[str]:
    details = finding.details
    runtime, shape = details["runtime"], shape_text(details["shape"])
    other = f"the specification gives {shape_text(details['specified'])}"
    yield f"{names.in_full(finding.visit)} is {shape} in {runtime}, which is shown; {other}"
    if details.get("what"):
        yield safe(details["what"])


def _rule_failed(finding: Finding, names: DisplayNames) -> Iterator[str]:
    yield f"the rule for {names.in_full(finding.visit)} failed, so its results are unknown"
    yield f"the op is malformed, or this is a bug in trace: {safe(finding.details['error'])}"


def _missing_function(finding: Finding, names: DisplayNames) -> Iterator[str]:
    name = safe(finding.details["name"])
    yield f"{names.in_full(finding.visit)} calls {name}, which the file lacks"


_TELLERS: dict[str, Callable[[Finding, DisplayNames], Iterator[str]]] = {
    "unknown-op": _unknown_op,
    "unknown-shape": _unknown_shape,
    "stale-shape": _stale,
    "lost-shape": _lost,
    "pinned-dim": _pinned,
    "input-range": _input_range,
    "layout-mixed": _mixed,
    "runtime-differs": _differs,
    "rule-failed": _rule_failed,
    "missing-function": _missing_function,
}
