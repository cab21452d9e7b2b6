"""What a model costs: in all, by op type and by name scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from textwrap import wrap

from tracer import dims
from tracer.analyses.cost import (
    PROBE_SIZE,
    Share,
    grouped,
    is_opaque,
    op_shares,
    peak_memory,
    summed,
)
from tracer.analyses.report import Report
from tracer.engine.naming import title
from tracer.render.cost import amount_text
from tracer.render.document import SCHEMA, Json, diagnostics, end_json
from tracer.render.findings.telling import finding_lines
from tracer.render.ink import Ink, elided, safe
from tracer.render.log import heading
from tracer.render.names import Names
from tracer.render.words import fact_text, large, plural, some, stated
from tracer.steps.record import Body, Visit

_MOST_ROWS = 20
_LABEL_WIDTH = 13
_NARROWEST_FORMULA = 12


def summary_json(report: Report, depth: int) -> Json:
    trace, main = report.trace, report.trace.main
    peak = peak_memory(trace)
    shares = op_shares(trace)
    by_op, by_scope = grouped(shares, _op_type), grouped(shares, _scoper(Names(trace), depth))
    return {
        "schema": SCHEMA,
        "format": trace.model.format,
        "inputs": [end_json(report, ref.native, ref) for ref in main.inputs],
        "outputs": [end_json(report, *end) for end in zip(main.graph.outputs, main.outputs)],
        "total": _share_json(summed(by_op.values())),
        "uncounted": [
            {
                "op": visit.node.name,
                "type": visit.node.op,
                "reason": "opaque" if is_opaque(visit) else "unknown-size",
            }
            for visit, share in shares.items()
            if share.uncounted
        ],
        "peak_activation_bytes": stated(peak.byte_count) if peak else None,
        "peak_op": peak.at.node.name if peak else None,
        "by_op": {name: _share_json(share) for name, share in by_op.items()},
        "by_scope": {name: _share_json(share) for name, share in by_scope.items()},
        "diagnostics": diagnostics(report, report.findings),
    }


def summary_lines(report: Report, depth: int, ink: Ink) -> Iterator[str]:
    trace, names = report.trace, Names(report.trace)
    shares = op_shares(trace)
    by_op = grouped(shares, _op_type)
    total = summed(by_op.values())
    yield heading(trace, ink)
    yield from _end_lines(trace.main)
    yield ""
    size, (weights_left_out, macs_left_out) = large(total.parameter_bytes, "B"), _left_out(shares)
    yield from _figure("parameters", f"{total.parameters:,} ({size}){weights_left_out}", ink)
    yield from _figure("MACs", f"{amount_text(total.macs)}{macs_left_out}", ink)
    if peak := peak_memory(trace):
        sizes = some([f"{name} = {size}" for name, size in peak.probe.items()], 4)
        probe = f" (the peak at {sizes})" if sizes else ""
        place = f"at {names.op(peak.at)}{probe}"
        yield from _figure("activations", f"{amount_text(peak.byte_count, 'B')} {place}", ink)
    yield from _table("op", by_op, ink)
    if len(scopes := grouped(shares, _scoper(names, depth))) > 1:
        yield from _table("scope", scopes, ink)
    if not isinstance(total.macs, int):
        yield from ("", ink("faint", "--input or --dim turns the formulas into numbers"))
    if found := [finding for finding in report.findings if finding.severity != "note"]:
        yield from ("", *finding_lines(report, found, names, ink))


def _left_out(shares: Mapping[Visit, Share]) -> tuple[str, str]:
    """What the total of parameters lacks, and what that of MACs does."""
    uncounted = [visit for visit, share in shares.items() if share.uncounted]
    opaque = list(filter(is_opaque, uncounted))
    kinds = some(list(dict.fromkeys(elided(safe(visit.node.op), 48) for visit in opaque)), 3)
    parts = [f"{plural(len(opaque), 'op')} whose work is not known ({kinds})"] if opaque else []
    if unsized := len(uncounted) - len(opaque):
        parts.append(f"{plural(unsized, 'op')} of unknown size")
    weights = f", without any that are inside {kinds}" if opaque else ""
    return weights, f", without {' and '.join(parts)}" if parts else ""


def _figure(label: str, text: str, ink: Ink) -> Iterator[str]:
    """A label and its figure, which goes on below itself where the terminal is too narrow."""
    room = ink.width and max(ink.width - _LABEL_WIDTH, _NARROWEST_FORMULA)
    for line in wrap(text, room, break_on_hyphens=False) if room else [text]:
        yield f"{label:{_LABEL_WIDTH}}{line}"
        label = ""


def _end_lines(main: Body) -> Iterator[str]:
    ends = [("input ", ref.native, ref) for ref in main.inputs]
    ends += [("output", value, ref) for value, ref in zip(main.graph.outputs, main.outputs)]
    for word, value, ref in ends:
        yield f"{word} {safe(title(value))}  {safe(ref.fact.dtype or '?')} {fact_text(ref.fact)}"


def _table(word: str, groups: dict[str, Share], ink: Ink) -> Iterator[str]:
    def order(item: tuple[str, Share]) -> tuple[int, ...]:
        macs = item[1].macs
        probed = dims.substitute(macs, dict.fromkeys(dims.symbols(macs), PROBE_SIZE))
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
        room = max(ink.width - len(start), _NARROWEST_FORMULA) if ink.width else len(macs)
        lines.append((start + (macs if len(macs) <= room else f"{macs[: room - 3]}...")).rstrip())
    yield from ("", ink("strong", lines[0]), *lines[1:])
    if len(ranked) > _MOST_ROWS:
        yield f"and {len(ranked) - _MOST_ROWS:,} more; --json lists all"


def _op_type(visit: Visit) -> str:
    return visit.node.op


def _scoper(names: Names, depth: int) -> Callable[[Visit], str]:
    def scope(visit: Visit) -> str:
        node = visit.node
        name = node.location if node.location and "/" not in node.name else node.name
        parts = name.partition(";")[0].removeprefix(names.prefix).strip("/").split("/")
        return "/".join(parts[:-1][:depth]) or "(top)"

    return scope


def _share_json(share: Share) -> Json:
    return {
        "ops": share.ops,
        "parameters": share.parameters,
        "parameter_bytes": share.parameter_bytes,
        "macs": stated(share.macs),
        "uncounted_ops": share.uncounted,
    }
