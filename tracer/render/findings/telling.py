"""A finding as a headline and the lines under it. Text, JSON and the browser all use these."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tracer.analyses.report import Report
from tracer.dims import Kind
from tracer.engine.naming import title
from tracer.facts.finding import Finding
from tracer.meanings.meaning import Ref
from tracer.render.causes import cause_text
from tracer.render.findings.errors import failure_text
from tracer.render.ink import Ink, safe
from tracer.render.names import Names
from tracer.render.words import claim_text, contents_text, fact_text, plural, shape_text, some

if TYPE_CHECKING:
    from tracer.analyses.diagnose.record import Diagnosis

_ORDER = {"note": 0, "warning": 1, "error": 2}


@dataclass(slots=True)
class Told:
    headline: str
    lines: list[str] = field(default_factory=list)
    cause: str | None = None
    fix: str | None = None

    @property
    def message(self) -> str:
        return "\n".join([self.headline, *self.lines])


Teller = Callable[[Finding, Names], Iterator[str]]


def tell(report: Report, finding: Finding, names: Names) -> Told:
    failure = failure_text(finding) if finding.site else None
    if finding.site and failure:
        told = Told(f"{names.in_full(finding.site)} {failure}")
        if finding.details.get("in_branch"):
            told.lines.append("this is in a branch or a loop body that need not run")
        _add_diagnosis(told, report, finding, names)
    else:
        headline, *lines = _TELLERS.get(
            finding.code, _linted if "lint" in finding.details else _plain
        )(finding, names)
        told = Told(headline, lines)
    if repeats := finding.details.get("repeats"):
        others = list(dict.fromkeys(names.op(visit) for visit in repeats))
        told.lines.append(f"likewise at {some(others)}")
    return told


def finding_lines(report: Report, findings: list[Finding], names: Names, ink: Ink) -> Iterator[str]:
    """The findings with errors last, where a terminal leaves them in view."""
    for finding in sorted(findings, key=lambda one: _ORDER[one.severity]):
        told = tell(report, finding, names)
        label, code = f"{finding.severity}:", f"[{finding.code}]"
        headline = "\n".join(ink.wrapped(f"{label} {told.headline}  {code}"))
        middle = headline.removeprefix(label).removesuffix(code)
        yield f"{ink(finding.severity, label)}{middle}{ink('faint', code)}"
        for line in told.lines:
            parts = ink.wrapped(f"  {line}")
            yield from ([ink("fix", part) for part in parts] if line.startswith("fix") else parts)


def _add_diagnosis(told: Told, report: Report, error: Finding, names: Names) -> None:
    if error.code in ("cycle", "unmade-input"):  # the fault is in the wiring, and not in a shape
        return
    operands = [ref for ref in error.site.inputs if ref][:6]
    if error.code == "assertion":  # its operands are only the verdict on the model's inputs
        operands = list(report.trace.main.inputs[:6])
    if sources := [f"{_operand_text(ref)} from {names.tensor(ref)}" for ref in operands]:
        told.lines.append(f"it gets {'; '.join(sources)}")
    if any(ref in report.trace.assumed for ref in operands):
        told.lines.append("these shapes rest on assumed constants")
    diagnosis: Diagnosis | None = report.diagnoses.get(error)
    if diagnosis is None:
        return
    from tracer.render.findings import fixes

    told.lines += fixes.source_lines(diagnosis, names)
    told.cause = fixes.cause_line(error, diagnosis, names)
    told.lines += [f"likely cause: {told.cause}"] if told.cause else []
    if diagnosis.fix:
        line = fixes.fix_line(error, diagnosis.fix, names)
        told.fix = line.partition("): ")[2]
        caution = fixes.caution_line(diagnosis.fix)
        told.lines += [f"fix {line}", *[f"careful: {caution}"] * bool(caution)]
    if diagnosis.resizing:
        line = fixes.resizing_line(diagnosis.resizing)
        told.lines.append(f"or: {line}" if told.fix else f"fix (traced again, no errors): {line}")
        told.fix = told.fix or line


def _operand_text(ref: Ref) -> str:
    contents = contents_text(ref.fact)
    return contents or fact_text(ref.fact)


def _plain(finding: Finding, names: Names) -> Iterator[str]:
    details = finding.details
    text = details.get("message") or details.get("what") or finding.code
    text = f"an output, {title(details['value'])}, is made by no op" if "value" in details else text
    yield f"{names.in_full(finding.site)}: {safe(text)}" if finding.site else safe(text)


def _unknown_op(finding: Finding, names: Names) -> Iterator[str]:
    node = finding.site.node
    op = f"{safe(node.op)} ({safe(node.dialect)})"
    yield f"there is no rule for {op}, at {names.op(finding.site)}"
    value = next(value for value in node.outputs if value)
    yield f"to trace on from it, give its result: --shape '{safe(value.id)}=DIMS'"


def _unknown_shape(finding: Finding, names: Names) -> Iterator[str]:
    cause, count = finding.details["cause"], finding.details["tensors"]
    subject = f"{plural(count, 'shape')} {'is' if count == 1 else 'are'} not wholly known"
    yield f"{subject}, because {cause_text(cause, names)}"
    if cause.kind is Kind.ABSENT:
        yield "supply the file, or give the value with --const NAME=VALUE"
    elif cause.kind is Kind.UNSTATED and cause.site is not None and hasattr(cause.site, "id"):
        yield f"give its shape with --input '{safe(cause.detail)}=DIMS'"
    elif cause.kind is Kind.UNTRACKED:
        yield "at given input sizes (--input) it may be known"


def _stale(finding: Finding, names: Names) -> Iterator[str]:
    details = finding.details
    yield f"the file stores a wrong shape for {names.in_full(finding.site)}"
    yield _both_shapes(finding)
    if details["others"]:
        yield f"it is wrong about {plural(details['others'], 'later shape')} too"
    yield "likely cause: an input or an op was edited after the shapes were stored"


def _both_shapes(finding: Finding) -> str:
    stored, traced = finding.details["stored"], finding.details["tensor"].fact
    return f"the file says {claim_text(stored)}; it is {fact_text(traced)}"


def _lost(finding: Finding, names: Names) -> Iterator[str]:
    details = finding.details
    yield f"the file lacks {plural(details['dims'], 'known dim')} at {names.in_full(finding.site)}"
    yield _both_shapes(finding)
    effect = f"effect: converters see {plural(details['tensors'], 'tensor')} with dims missing"
    if ops := details.get("ops"):
        listed = some([f"{names.in_log(visit.node)} ({safe(visit.node.op)})" for visit in ops])
        effect += f", and left {listed} unconverted"
    elif needy := details.get("needy"):
        effect += f", and may refuse {some([names.op(visit) for visit in needy])} for that"
    yield effect
    if cure := details.get("cure"):
        flags = " ".join(f"--input {name}={','.join(map(str, s))}" for name, s in cure.items())
        yield f"fix: export with a fixed batch. With {safe(flags)} every shape is constant"
    else:
        yield "an export at fixed input sizes usually keeps them"


def _pinned(finding: Finding, names: Names) -> Iterator[str]:
    op = names.op(finding.site) if finding.site else "the model"
    name, size = finding.details["name"], finding.details["size"]
    yield f"{name} is declared free but {op} pins it to {size}"


def _mixed(finding: Finding, names: Names) -> Iterator[str]:
    details, op = finding.details, names.in_full(finding.site)
    data, result = shape_text(details["shape"]), shape_text(details["result"])
    data = f"{details['layout']} {data}"
    if order := details.get("order"):
        yield f"{op} reshapes {data} to {result}, which mixes channels with pixels"
        yield f"the counts agree; if the other layout was meant, transpose by {order} first"
    else:
        yield f"{op} reduces {data} over {details['axes']}: the channels and part of the space"
        yield "those axes would be the whole space in the other layout (NCHW or NHWC)"


def _differs(finding: Finding, names: Names) -> Iterator[str]:
    details = finding.details
    runtime, shape = details["runtime"], shape_text(details["shape"])
    other = f"the specification gives {shape_text(details['specified'])}"
    yield f"{names.in_full(finding.site)} is {shape} in {runtime}, which is shown; {other}"
    yield from [safe(details["what"])] if details.get("what") else []


def _rule_failed(finding: Finding, names: Names) -> Iterator[str]:
    yield f"the rule for {names.in_full(finding.site)} failed, so its results are unknown"
    yield f"the op is malformed, or this is a bug in trace: {safe(finding.details['error'])}"


def _missing_function(finding: Finding, names: Names) -> Iterator[str]:
    name = safe(finding.details["name"])
    yield f"{names.in_full(finding.site)} calls {name}, which the file lacks"


def _linted(finding: Finding, names: Names) -> Iterator[str]:
    from tracer.render.findings.lints import lint_lines

    return lint_lines(finding, names)


_TELLERS: dict[str, Teller] = {
    "unknown-op": _unknown_op,
    "unknown-shape": _unknown_shape,
    "stale-shape": _stale,
    "lost-shape": _lost,
    "pinned-dim": _pinned,
    "layout-mixed": _mixed,
    "runtime-differs": _differs,
    "rule-failed": _rule_failed,
    "missing-function": _missing_function,
}
