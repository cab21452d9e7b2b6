"""What `trace explain` prints, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.explain.blame import BlamedOp, Explanation
from tracer.analyses.explain.pairing import Pairing
from tracer.analyses.report import Report
from tracer.render.attributes import origin_json
from tracer.render.causes import condition_texts
from tracer.render.document import SCHEMA, Json, diagnostics, shape_json
from tracer.render.explain.refusals import TargetRefusals
from tracer.render.explain.shapes import remark
from tracer.render.explain.text import explanation_text, is_valid
from tracer.render.findings.text import finding_lines
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle


def explain_lines(
    report: Report, explanation: Explanation, refusals: TargetRefusals | None, style: TextStyle
) -> Iterator[str]:
    text = explanation_text(report, explanation, refusals)
    headline = text.headline + (":" if text.quote else ".")
    yield from (style("strong", part) for part in style.wrapped(headline))
    yield from style.wrapped(f"  {text.quote}") if text.quote else ()
    yield from [""] if text.lines else []
    yield from (part for line in text.lines for part in style.wrapped(line))
    if text.advice:
        yield ""
        yield from (style("fix", part) for part in style.wrapped(f"what to do: {text.advice}"))
    if text.findings:
        yield ""
        yield from finding_lines(report, text.findings, DisplayNames(report.trace), style)


def explain_json(report: Report, explanation: Explanation, refusals: TargetRefusals | None) -> Json:
    text, failure = explanation_text(report, explanation, refusals), explanation.failure
    summary: Json = {
        "kind": explanation.kind.value if failure.log_error else None,
        "tool": failure.tool or None,
        "log": failure.log_error and failure.log_error.line,
        "message": "\n".join([text.headline, *text.lines]),
        "advice": text.advice,
        "target": refusals and str(refusals.release),
        "refused": [
            {
                "op": one.visit and one.visit.node.name,
                "reason": one.reason,
                "cured_in": one.cured_in,
            }
            for one in (refusals.problems if refusals else ())
        ],
    }
    return {
        "schema": SCHEMA,
        "failure": summary,
        "ops": [_blame_json(report, blame) for blame in explanation.blames],
        "diagnostics": diagnostics(report, text.findings),
    }


def _blame_json(report: Report, blame: BlamedOp) -> Json:
    node = blame.visit.node
    return {
        "op": node.name,
        "type": node.op,
        "label": node.label,
        **origin_json(node.origin),
        "found": blame.found,
        "log": blame.log_error.line,
        "valid": is_valid(report, blame),
        "conditions": condition_texts(blame.needs),
        "repeats": [visit.node.name for visit in blame.repeats],
        "alike": [visit.node.name for visit in blame.alike],
        "tensors": [_pairing_json(blame, pairing) for pairing in blame.pairings],
    }


def _pairing_json(blame: BlamedOp, pairing: Pairing) -> Json:
    return {
        "role": pairing.role,
        "id": pairing.ref.value.id if pairing.ref.value else None,
        "dtype": pairing.ref.fact.dtype,
        "shape": shape_json(pairing.ref.fact.shape),
        "logged": pairing.logged and list(pairing.logged),
        "relation": pairing.relation if pairing.logged else None,
        "permutation": list(pairing.order) or None,
        "message": remark(blame, pairing),
    }
