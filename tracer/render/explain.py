"""An error log set beside the model, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.explain.blame import Blame
from tracer.analyses.explain.pairing import Pairing
from tracer.analyses.layout import other_layout
from tracer.analyses.report import Report
from tracer.render.causes import condition_texts
from tracer.render.conditions import conditions_line
from tracer.render.document import SCHEMA, Json, diagnostics, shape_json
from tracer.render.findings.telling import finding_lines
from tracer.render.ink import Ink, elided, safe
from tracer.render.names import Names
from tracer.render.quoting import input_flags, shell_word
from tracer.render.words import claim_text, fact_text, joined, plural, some
from tracer.steps.finding import Finding

_MOST_SHOWN, _MOST_NEEDS, _LONGEST_QUOTE = 10, 4, 200
_UNCONVERTED = "neither a custom op nor a flex op"
_DELEGATE = "Delegate) failed"  # LiteRT numbers a delegate's node after all of the file's ops


def explain_lines(report: Report, blames: Sequence[Blame], log: str, ink: Ink) -> Iterator[str]:
    names = Names(report.trace)
    if not blames:
        yield from (part for line in _no_op_lines(report, log) for part in ink.wrapped(line))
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
            "log": blame.complaint.line,
            "valid": _is_valid(report, blame),
            "conditions": condition_texts(blame.needs),
            "repeats": [visit.node.name for visit in blame.repeats],
            "tensors": [_pairing_json(blame, pairing) for pairing in blame.pairings],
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


def _no_op_lines(report: Report, log: str) -> Iterator[str]:
    if not log.strip():
        yield "the log is empty: most tools write their errors to standard error (2>&1)."
    elif _DELEGATE in log:
        yield "a delegate failed, and the log does not say at which of its ops."
        if not report.trace.changed:
            yield "If the input was resized, trace at the new size, with --input."
    elif "loc(" in log and _lacks_locations(report):
        yield "the log names its op by a source location, and this module has none."
        yield "Print the module with debug info, or match the op by its type and shapes."
    else:
        yield "the log names no op of this model. Is this the file that the failing tool was given?"
    if line := conditions_line(report.conditions):
        yield f"The model {line}."
    yield f"The trace of this file finds {'this:' if _relevant(report, ()) else 'no shape error.'}"


def _lacks_locations(report: Report) -> bool:
    trace = report.trace
    return trace.model.format == "stablehlo" and not any(v.node.origin for v in trace.visits())


def _blame_lines(report: Report, blame: Blame, names: Names, ink: Ink) -> Iterator[str]:
    is_valid = _is_valid(report, blame)
    needs = condition_texts(blame.needs) if is_valid else []
    name = names.op(blame.visit) if blame.kind == "input" else names.in_full(blame.visit)
    heading = "\n".join(ink.wrapped(_heading(blame, name, is_valid, bool(needs))))
    yield heading.replace(name, ink("strong", name), 1) if blame.kind != "input" else heading
    shown = [pairing for pairing in blame.pairings if pairing.ref.fact.shape != ()]
    here = _flow(shown, [fact_text(pairing.ref.fact) for pairing in shown])
    lines = [f"here      {here}"] if here else []
    quote = elided(safe(blame.complaint.gist), _LONGEST_QUOTE)
    if any(pairing.logged for pairing in shown):
        logged = [claim_text(pairing.logged) if pairing.logged else "..." for pairing in shown]
        lines.append(f"your log  {_flow(shown, logged)}")
        lines += [] if shown[0].logged else [f"it says   {quote}"]
    else:
        lines.append(f"your log  {quote}")
    lines += dict.fromkeys(filter(None, [_remark(blame, pairing) for pairing in shown]))
    if needs:
        lines.append(f"it needs  {joined(needs[:_MOST_NEEDS])}")
    if is_valid and (step := _next_step(report, blame, is_by_size=bool(needs))):
        lines.append(step)
    if blame.repeats:
        others = some([names.op(visit) for visit in blame.repeats], 2)
        lines.append(f"the log says the same of {plural(len(blame.repeats), 'more op')}: {others}")
    yield from (part for line in lines for part in ink.wrapped(f"  {line}"))


def _heading(blame: Blame, name: str, is_valid: bool, is_by_size: bool) -> str:
    if blame.kind == "input":
        return f"the runtime refused the input {name}, which must have the shape in the file:"
    subject = "the log ends at" if blame.kind == "last" else "the log's failing op is"
    if not is_valid:
        return f"{subject} {name}. It fails in this file too:"
    if any(one.role == "input" and one.ref.fact.shape is None for one in blame.pairings):
        return f"{subject} {name}. In this file its shapes are not all known:"
    sizes = " at some input sizes only" if is_by_size else ""
    return f"{subject} {name}. In this file its shapes are valid{sizes}:"


def _next_step(report: Report, blame: Blame, *, is_by_size: bool) -> str | None:
    """How to trace the run that failed, where the file's own shapes do not fail."""
    relations = {one.relation for one in blame.pairings}
    if blame.kind == "input":
        return _input_step(blame) if relations == {"different"} else None
    if relations & {"permuted", "lost"}:  # the remark on it is the cause
        return None
    if _UNCONVERTED in blame.complaint.line:
        return "the converter has no builtin op for it: try fixed input sizes, or SELECT_TF_OPS"
    if sizes := blame.sizes:
        flag = shell_word(",".join(f"{name}={size}" for name, size in sizes.items()))
        return f"the log is of one run: trace at that run's sizes, with --dim {flag}"
    if is_by_size or any(map(_has_more_sizes, blame.pairings)):
        return "the log is of one run: trace at that run's input sizes, with --input"
    if line := conditions_line(report.conditions):
        return f"the fault may lie before it: the model {line}"
    if blame.kind == "failing" and not report.trace.changed:
        return "if the failing run had other input sizes, trace at those, with --input"
    return None


def _input_step(blame: Blame) -> str:
    given = blame.pairings[0].logged or ()
    sizes = [size for size in given if size is not None]
    flags = input_flags({blame.visit.node.name: sizes}) if len(sizes) == len(given) else "--input"
    return f"to see whether the ops would take that shape, trace with {flags}"


def _has_more_sizes(pairing: Pairing) -> bool:
    """Whether the log has a number where the trace has none."""
    shape, logged = pairing.ref.fact.shape, pairing.logged or ()
    if shape is None:
        return bool(logged)
    return any(one is not None and not isinstance(size, int) for size, one in zip(shape, logged))


def _flow(pairings: Sequence[Pairing], texts: Sequence[str]) -> str:
    """Inputs, an arrow and outputs. One "..." stands for several in a row."""
    sides = []
    for role in ("input", "output"):
        own = [text for pairing, text in zip(pairings, texts) if pairing.role == role]
        while own[-2:] == ["...", "..."]:
            own.pop()
        sides.append(", ".join(own))
    return " -> ".join(sides).strip() if sides[1] else sides[0]


def _remark(blame: Blame, pairing: Pairing) -> str | None:
    subject = "what it was given" if blame.kind == "input" else f"its {pairing.role}"
    if pairing.relation == "permuted":
        order = list(pairing.order)
        usual = (
            (other_layout(4, True), ": NHWC to NCHW"),
            (other_layout(4, False), ": NCHW to NHWC"),
        )
        name = next((text for one, text in usual if one == order), "")
        return f"{subject} was permuted by {order}{name}"
    if pairing.relation == "lost":
        return f"the tool lost dims of {subject} that are known here"
    if pairing.relation == "different" and pairing.role == "input" and blame.kind != "input":
        return "the log has another input shape: other input sizes, or a fault further up"
    return None


def _pairing_json(blame: Blame, pairing: Pairing) -> Json:
    return {
        "role": pairing.role,
        "id": pairing.ref.value.id if pairing.ref.value else None,
        "shape": shape_json(pairing.ref.fact.shape),
        "logged": pairing.logged and list(pairing.logged),
        "relation": pairing.relation if pairing.logged else None,
        "permutation": list(pairing.order) or None,
        "message": _remark(blame, pairing),
    }
