"""A model on one screen: how to feed it, its outline, and what its ops cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tracer import dims
from tracer.analyses.cost import OpCost, costs_by, is_opaque, peak_memory, total_cost, typical_sizes
from tracer.analyses.outline.building import outline_of
from tracer.analyses.report import Report
from tracer.render.cost import amount_text
from tracer.render.document import SCHEMA, Json, diagnostics
from tracer.render.findings.text import finding_lines
from tracer.render.log import heading
from tracer.render.names import DisplayNames
from tracer.render.outline.document import blocks_json
from tracer.render.outline.text import outline_lines
from tracer.render.overview import LABEL_WIDTH, labelled, overview_json, overview_lines
from tracer.render.style import TextStyle, elided, safe
from tracer.render.tensors import grouped_tensors, tensor_lines, tensors_json
from tracer.render.words import dim_json, first_few
from tracer.steps.record import Visit

_MOST_TYPES, _MOST_ROWS = 8, 20
_NARROWEST_FORMULA = 12


def summary_json(report: Report, depth: int) -> Json:
    trace, outline = report.trace, outline_of(report.trace)
    peak, shares = peak_memory(trace), outline.shares
    by_op, by_scope = (
        costs_by(shares, _op_type),
        costs_by(shares, _scoper(DisplayNames(trace), depth)),
    )
    return {
        "schema": SCHEMA,
        "format": trace.model.format,
        **overview_json(report),
        **({} if trace.model.has_graph else {"tensors": tensors_json(report)}),
        "blocks": blocks_json(outline) if trace.model.has_graph else [],
        "total": _share_json(total_cost(by_op.values())),
        "uncounted": [
            {
                "op": visit.node.name,
                "type": visit.node.op,
                "reason": "opaque" if is_opaque(visit) else "unknown-size",
            }
            for visit, share in shares.items()
            if share.uncounted
        ],
        "peak_activation_bytes": dim_json(peak.byte_count) if peak else None,
        "peak_op": peak.at.node.name if peak else None,
        "by_op": {name: _share_json(share) for name, share in by_op.items()},
        "by_scope": {name: _share_json(share) for name, share in by_scope.items()},
        "diagnostics": diagnostics(report, report.findings),
    }


def summary_lines(report: Report, depth: int | None, style: TextStyle) -> Iterator[str]:
    """The summary. With a `depth`, it adds tables of the costs by op type and by name scope."""
    trace = report.trace
    yield heading(trace, style)
    if not trace.model.has_graph:
        yield from (*overview_lines(report, style), "")
        yield from tensor_lines(report, grouped_tensors(trace.main.visits), style)
        return
    names, outline = DisplayNames(trace), outline_of(trace)
    yield from overview_lines(report, style, outline.shares)
    by_op = costs_by(outline.shares, _op_type)
    yield from (
        labelled("ops", _ops_text(by_op, (style.width or 120) - LABEL_WIDTH), style)
        if by_op
        else ()
    )
    yield from ("", *outline_lines(outline, style))
    if depth:
        probe = typical_sizes(trace)
        yield from _table("op", by_op, probe, style)
        yield from _table("scope", costs_by(outline.shares, _scoper(names, depth)), probe, style)
    if found := [finding for finding in report.findings if finding.severity != "note"]:
        yield from ("", *finding_lines(report, found, names, style))


def _ops_text(by_op: dict[str, OpCost], room: int) -> str:
    """Counts of as many op types as fit: first those with MACs, then the commonest."""
    ranked = sorted(by_op.items(), key=lambda item: (item[1].macs == 0, -item[1].ops))
    counts = [f"{share.ops:,} {elided(safe(name), 40)}" for name, share in ranked]
    texts = [first_few(counts, most) for most in range(_MOST_TYPES, 0, -1)]
    return next((text for text in texts if len(text) <= room), texts[-1])


def _table(
    word: str, groups: dict[str, OpCost], probe: dict[str, int], style: TextStyle
) -> Iterator[str]:
    def order(item: tuple[str, OpCost]) -> tuple[int, ...]:
        probed = dims.substitute(item[1].macs, probe)
        return -probed if isinstance(probed, int) else 0, -item[1].parameters, -item[1].ops

    ranked = sorted(groups.items(), key=order)
    rows = [(word, "ops", "parameters", "MACs")]
    for name, share in ranked[:_MOST_ROWS]:
        counts = [f"{count:,}" if count else "" for count in (share.ops, share.parameters)]
        macs = "" if share.macs == 0 else amount_text(share.macs)
        if share.uncounted:
            macs = f"{macs} + ?" if macs else "?"
        rows.append((elided(safe(name), 48), counts[0], counts[1], macs))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lines = []
    for name, ops, parameters, macs in rows:
        start = f"{name:{widths[0]}}  {ops:>{widths[1]}}  {parameters:>{widths[2]}}  "
        room = max(style.width - len(start), _NARROWEST_FORMULA) if style.width else len(macs)
        lines.append((start + (macs if len(macs) <= room else f"{macs[: room - 3]}...")).rstrip())
    yield from ("", style("strong", lines[0]), *lines[1:])
    if len(ranked) > _MOST_ROWS:
        yield f"and {len(ranked) - _MOST_ROWS:,} more; --json lists all"


def _op_type(visit: Visit) -> str:
    return visit.node.op


def _scoper(names: DisplayNames, depth: int) -> Callable[[Visit], str]:
    def scope(visit: Visit) -> str:
        node = visit.node
        name = node.name if "/" in node.name else node.origin.path or node.name
        parts = name.partition(";")[0].removeprefix(names.prefix).strip("/").split("/")
        return "/".join(parts[:-1][:depth]) or "(top)"

    return scope


def _share_json(share: OpCost) -> Json:
    return {
        "ops": share.ops,
        "parameters": share.parameters,
        "parameter_bytes": share.parameter_bytes,
        "macs": dim_json(share.macs),
        "uncounted_ops": share.uncounted,
    }
