"""An op's shapes in the file and in the log, one under the other, and how to trace the run."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.explain.blame import BlamedOp
from tracer.analyses.explain.pairing import Pairing
from tracer.analyses.layout import other_layout
from tracer.analyses.report import Report
from tracer.render.conditions import conditions_line
from tracer.render.quoting import shell_word
from tracer.render.words import claim_text, fact_text


def comparison(blame: BlamedOp, *, with_types: bool = False) -> list[str]:
    """The op's shapes here and in the log, on two lines, and remarks on how they differ."""
    shown = [one for one in blame.pairings if one.ref.fact.shape != () or with_types]
    texts = [fact_text(one.ref.fact) for one in shown]
    if with_types:
        texts = [f"{one.ref.fact.dtype or '?'} {text}" for one, text in zip(shown, texts)]
    lines = [f"here      {here}"] if (here := _signature_text(shown, texts)) else []
    if any(pairing.logged for pairing in shown):
        logged = [claim_text(pairing.logged) if pairing.logged else "..." for pairing in shown]
        lines.append(f"your log  {_signature_text(shown, logged)}")
    return lines + list(dict.fromkeys(filter(None, [remark(blame, one) for one in shown])))


def next_step(report: Report, blame: BlamedOp, *, is_by_size: bool) -> str | None:
    """How to trace the run that failed, where the file's own shapes do not fail."""
    if any(one.relation in ("permuted", "lost") for one in blame.pairings):
        return None  # the remark on it is the cause
    if sizes := blame.sizes:
        flag = shell_word(",".join(f"{name}={size}" for name, size in sizes.items()))
        return f"the log is of one run: trace at that run's sizes, with --dim {flag}"
    if is_by_size or any(map(_has_more_sizes, blame.pairings)):
        return "the log is of one run: trace at that run's input sizes, with --input"
    if line := conditions_line(report.conditions):
        return f"the fault may lie before it: the model {line}"
    trace = report.trace
    # onnxruntime turns away other sizes at the input, so no op fails for them.
    is_fixed = trace.model.format == "onnx" and all(
        type(ref.fact.size) is int for ref in trace.main.inputs
    )
    if blame.found != "last" and not trace.changed and not is_fixed:
        return "if the failing run had other input sizes, trace at those, with --input"
    return None


def remark(blame: BlamedOp, pairing: Pairing) -> str | None:
    """A sentence on how a logged shape differs from the traced one, if that matters."""
    is_input = blame.found == "input"
    subject = "what it was given" if is_input else f"its {pairing.role}"
    if pairing.relation == "permuted":
        order = list(pairing.order)
        usual = (
            (other_layout(4, True), ": NHWC to NCHW"),
            (other_layout(4, False), ": NCHW to NHWC"),
        )
        name = next((text for one, text in usual if one == order), "")
        return f"{subject} was permuted by {order}{name}"
    if pairing.relation == "lost" and not is_input:
        return f"the tool lost dims of {subject} that are known here"
    if pairing.relation == "different" and pairing.role == "input" and not is_input:
        return "the log has another input shape: other input sizes, or a fault further up"
    return None


def _has_more_sizes(pairing: Pairing) -> bool:
    """Whether the log has a number where the trace has none."""
    shape, logged = pairing.ref.fact.shape, pairing.logged or ()
    if shape is None:
        return bool(logged)
    return any(one is not None and not isinstance(size, int) for size, one in zip(shape, logged))


def _signature_text(pairings: Sequence[Pairing], texts: Sequence[str]) -> str:
    """Such as "a, b -> c". Several "..." at the end of a side become one."""
    sides = []
    for role in ("input", "output"):
        own = [text for pairing, text in zip(pairings, texts) if pairing.role == role]
        while own[-2:] == ["...", "..."]:
            own.pop()
        sides.append(", ".join(own))
    return " -> ".join(sides).strip() if sides[1] else sides[0]
