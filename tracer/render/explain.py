"""An error log set beside the model, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.explain import Blame, Pairing
from tracer.analyses.layout import other_layout
from tracer.analyses.log_reading import gist
from tracer.analyses.report import Report
from tracer.facts.finding import Finding
from tracer.render.causes import condition_texts, conditions_line
from tracer.render.document import SCHEMA, Json, diagnostics, shape_json
from tracer.render.findings.telling import finding_lines
from tracer.render.ink import Ink, elided, safe
from tracer.render.names import Names
from tracer.render.words import claim_text, fact_text, joined, plural, some

_NONE_FOUND = "the log names no op of this model"
_MOST_SHOWN = 10
_UNCONVERTED = "neither a custom op nor a flex op"
_RESIZED = "failed to prepare"  # LiteRT's words when an op refuses its shapes


def explain_lines(report: Report, blames: Sequence[Blame], ink: Ink) -> Iterator[str]:
    names = Names(report.trace)
    if not blames:
        yield f"{_NONE_FOUND}. Is this the file that the failing tool was given?"
        yield "The trace of this file finds " + (
            "this:" if _relevant(report, blames) else "no shape error."
        )
        if line := conditions_line(report.conditions):
            yield f"It {line}."
    for blame in blames[:_MOST_SHOWN]:
        yield from _blame_lines(report, blame, names, ink)
        yield ""
    if len(blames) > _MOST_SHOWN:
        yield f"and {plural(len(blames) - _MOST_SHOWN, 'more op')}; --json lists all"
    yield from finding_lines(report, _relevant(report, blames), names, ink)


def explain_json(report: Report, blames: Sequence[Blame]) -> Json:
    ops = [
        {
            "op": blame.visit.node.name,
            "type": blame.visit.node.op,
            "label": blame.visit.node.label,
            "log": blame.line,
            "valid": _is_valid(report, blame),
            "conditions": condition_texts(blame.needs),
            "repeats": [visit.node.name for visit in blame.repeats],
            "tensors": [_pairing_json(pairing) for pairing in blame.pairings],
        }
        for blame in blames
    ]
    found = diagnostics(report, _relevant(report, blames))
    return {"schema": SCHEMA, "ops": ops, "diagnostics": found}


def _relevant(report: Report, blames: Sequence[Blame]) -> list[Finding]:
    """The trace's errors and warnings; and where shapes were lost, if the log lacks some."""
    lacks = any(pairing.relation == "lost" for blame in blames for pairing in blame.pairings)
    return [
        f for f in report.findings if f.severity != "note" or (lacks and f.code == "lost-shape")
    ]


def _is_valid(report: Report, blame: Blame) -> bool:
    return all(error.site is not blame.visit for error in report.trace.errors)


def _blame_lines(report: Report, blame: Blame, names: Names, ink: Ink) -> Iterator[str]:
    subject = "the log ends at" if blame.is_last_logged else "the log's failing op is"
    is_valid = _is_valid(report, blame)
    verdict = "In this file its shapes are valid" if is_valid else "It fails in this file too"
    needs = condition_texts(blame.needs) if is_valid else []
    verdict += " at some input sizes only" * bool(needs)
    yield f"{subject} {ink('strong', names.in_full(blame.visit))}. {verdict}:"
    shown = [pairing for pairing in blame.pairings if pairing.ref.fact.shape != ()]
    here = _flow(shown, [fact_text(pairing.ref.fact) for pairing in shown])
    yield f"  here      {here}"
    if any(pairing.logged for pairing in shown):
        logged = [claim_text(pairing.logged) if pairing.logged else "..." for pairing in shown]
        yield f"  your log  {_flow(shown, logged)}"
    else:
        yield ink("faint", f"  your log  {elided(safe(gist(blame.line)), 160)}")
    yield from (f"  {text}" for text in dict.fromkeys(filter(None, map(_remark, shown))))
    if needs:
        yield f"  it needs  {joined(needs[:4])}"
    if is_valid and all(pairing.relation == "same" for pairing in shown):
        yield from _next_step(report, blame, is_by_size=bool(needs))
    if blame.repeats:
        others = some([names.op(visit) for visit in blame.repeats], 2)
        yield f"  the log says the same of {plural(len(blame.repeats), 'more op')}: {others}"


def _next_step(report: Report, blame: Blame, *, is_by_size: bool) -> Iterator[str]:
    """How to trace the run that failed, where the file's own shapes do not fail."""
    shapes = [one for one in blame.pairings if one.logged]
    pairs = (pair for one in shapes for pair in zip(one.ref.fact.shape or (), one.logged or ()))
    is_sized = any(logged is not None and not isinstance(size, int) for size, logged in pairs)
    if _UNCONVERTED in blame.line:
        yield "  the converter has no builtin op for it: try fixed input sizes, or SELECT_TF_OPS"
    elif sizes := blame.sizes:
        flag = ",".join(f"{name}={size}" for name, size in sizes.items())
        yield f"  the log is of one run: trace at that run's sizes, with --dim {safe(flag)}"
    elif is_by_size or is_sized:
        yield "  the log is of one run: trace at that run's input sizes, with --input"
    elif line := conditions_line(report.conditions):
        yield f"  the fault may lie before it: the model {line}"
    elif not shapes and not report.trace.changed and _RESIZED in blame.line:
        yield "  if the input was resized, trace at the new size, with --input"


def _flow(pairings: Sequence[Pairing], texts: Sequence[str]) -> str:
    sides = [
        ", ".join(text for pairing, text in zip(pairings, texts) if pairing.role == role)
        for role in ("input", "output")
    ]
    return " -> ".join(sides).strip()


def _remark(pairing: Pairing) -> str | None:
    if pairing.relation == "permuted":
        order, rank = list(pairing.order), len(pairing.order)
        usual = {True: ": NHWC to NCHW", False: ": NCHW to NHWC"} if rank == 4 else {}
        name = next((text for key, text in usual.items() if other_layout(rank, key) == order), "")
        return f"its {pairing.role} was permuted by {order}{name}"
    if pairing.relation == "lost":
        return f"the tool lost dims of its {pairing.role} that are known here"
    if pairing.relation == "different" and pairing.role == "input":
        return "the log has another input shape: other input sizes, or a fault further up"
    return None


def _pairing_json(pairing: Pairing) -> Json:
    return {
        "role": pairing.role,
        "id": pairing.ref.value.id if pairing.ref.value else None,
        "shape": shape_json(pairing.ref.fact.shape),
        "logged": pairing.logged and list(pairing.logged),
        "relation": pairing.relation if pairing.logged else None,
        "permutation": list(pairing.order) or None,
        "message": _remark(pairing),
    }
