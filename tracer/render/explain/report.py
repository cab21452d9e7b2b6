"""An error log set beside the model, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.explain.blame import BlamedOp, Explanation
from tracer.analyses.explain.pairing import Pairing
from tracer.analyses.report import Report
from tracer.render.causes import condition_texts
from tracer.render.document import SCHEMA, Json, diagnostics, shape_json
from tracer.render.explain.account import account_of, is_valid
from tracer.render.explain.outlook import Outlook
from tracer.render.explain.shapes import remark
from tracer.render.findings.telling import finding_lines
from tracer.render.ink import Ink
from tracer.render.names import DisplayNames
from tracer.render.origins import origin_json


def explain_lines(
    report: Report, explanation: Explanation, outlook: Outlook | None, ink: Ink
) -> Iterator[str]:
    account = account_of(report, explanation, outlook)
    headline = account.headline + (":" if account.quote else ".")
    yield from (ink("strong", part) for part in ink.wrapped(headline))
    yield from ink.wrapped(f"  {account.quote}") if account.quote else ()
    yield from [""] if account.lines else []
    yield from (part for line in account.lines for part in ink.wrapped(line))
    if account.advice:
        yield ""
        yield from (ink("fix", part) for part in ink.wrapped(f"what to do: {account.advice}"))
    if account.findings:
        yield ""
        yield from finding_lines(report, account.findings, DisplayNames(report.trace), ink)


def explain_json(report: Report, explanation: Explanation, outlook: Outlook | None) -> Json:
    account, failure = account_of(report, explanation, outlook), explanation.failure
    told: Json = {
        "kind": explanation.kind.value if failure.complaint else None,
        "tool": failure.tool or None,
        "log": failure.complaint and failure.complaint.line,
        "message": "\n".join([account.headline, *account.lines]),
        "advice": account.advice,
        "target": outlook and str(outlook.release),
        "refused": [
            {
                "op": one.visit and one.visit.node.name,
                "reason": one.reason,
                "cured_in": one.cured_in,
            }
            for one in (outlook.problems if outlook else ())
        ],
    }
    return {
        "schema": SCHEMA,
        "failure": told,
        "ops": [_blame_json(report, blame) for blame in explanation.blames],
        "diagnostics": diagnostics(report, account.findings),
    }


def _blame_json(report: Report, blame: BlamedOp) -> Json:
    node = blame.visit.node
    return {
        "op": node.name,
        "type": node.op,
        "label": node.label,
        **origin_json(node.origin),
        "found": blame.found,
        "log": blame.complaint.line,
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
