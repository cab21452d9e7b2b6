"""All that is known of one op, or of a group of ops, for the browser's detail pane."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from math import prod

from tracer.analyses.browsing.tree import Group
from tracer.analyses.browsing.weights import Weight, statistics, weights_of
from tracer.analyses.browsing.what_if import WhatIfSetting
from tracer.analyses.browsing.wiring import Edge
from tracer.analyses.cost import total_cost
from tracer.analyses.layout import Roles, spelled
from tracer.analyses.why import dim_origins
from tracer.engine.naming import value_name
from tracer.ir.constant import Absent
from tracer.ir.origin import Origin
from tracer.render.browser.attributes import attribute_text, quantization_text
from tracer.render.browser.labels import NAMES, share_text
from tracer.render.browser.listing import group_words
from tracer.render.browser.model_rows import ModelRows
from tracer.render.browser.review import MARK
from tracer.render.browser.spans import Line, Span, wrapped
from tracer.render.cost import amount_text, cost_text
from tracer.render.overview import OverviewRow
from tracer.render.style import TextStyle, elided, safe
from tracer.render.why import why_lines
from tracer.render.words import contents_text, dim_text, fact_text, plural, shape_text, si_text
from tracer.steps.record import Ref, Visit

_MOST_LISTED = 64  # operands, results or attributes of one op
_MOST_COUNTED = 2000  # ops of a group
_MOST_NAMES = 4  # of the ops that were fused into one
_MOST_WHY_LINES = 400
_MOST_FINDINGS = 40
_ASIDE = ("made by", "metadata")  # labels of the overview
_SHOWN_FIRST = ("  fix", "  careful")
_BARS = " ▁▂▃▄▅▆▇█"
_BAR_ROWS = 3


def section(heading: str, lines: Iterable[Line]) -> list[Line]:
    indented = [[Span("  "), *line] for line in lines]
    return [[Span(heading, "heading")], *indented] if indented else []


def op_lines(sheet: ModelRows, visit: Visit) -> list[Line]:
    lines = [op_title(visit)]
    node = visit.node
    origin = [node.dialect and f"{node.dialect} {node.version or ''}".strip(), node.label]
    origin.append(cost_text(visit, sheet.trace) if node.dialect else "")
    lines += [[Span(text)]] if (text := sheet.labels.text(visit)) else []
    lines += origin_lines(node.origin)
    if any(origin):
        lines.append([Span(safe(" · ".join(filter(None, origin))), "faint")])
    if visit in sheet.old_results:
        lines.append([Span(f"Δ before the edits: {sheet.old_results[visit]}", "changed")])
    lines += [sheet.finding_lines(finding)[0] for finding in sheet.findings_at.get(visit, ())[:3]]
    if target_mark := sheet.review.marks.get(node):
        lines.append([Span(f"{MARK} ", target_mark[0]), Span(target_mark[1])])
    results = [Edge(ref, None) for ref in visit.outputs if ref]
    for heading, edges in (("Inputs", sheet.wiring.producers(visit)), ("Outputs", results)):
        tensors = [
            line
            for ref, end in edges[:_MOST_LISTED]
            for line in tensor_lines(ref, sheet.report.roles, end, _basis(sheet, ref))
        ]
        lines += section(heading, tensors + _rest(len(edges)))
    return lines + section("Attributes", attribute_lines(visit))


def op_title(visit: Visit) -> Line:
    return [Span(safe(visit.node.op), "op"), Span(" "), Span(NAMES.node(visit.node), "strong")]


def origin_lines(origin: Origin) -> list[Line]:
    """The module that an op was in, the line that wrote it, and its names before conversion."""
    kind = origin.modules[-1].kind if origin.modules else ""
    place = {"in": f"{origin.module} ({kind})" if kind else origin.module, "at": origin.source}
    place["was"] = "; ".join(origin.names[:_MOST_NAMES])
    return [[Span(f"{word} ", "faint"), Span(safe(text))] for word, text in place.items() if text]


def tensor_lines(
    ref: Ref, roles: Mapping[Ref, Roles], link: Visit | None = None, basis: str = ""
) -> Iterator[Line]:
    fact, value = ref.fact, ref.value
    layout = spelled(roles.get(ref))
    notes = [safe(fact.dtype or "?"), layout if 2 * layout.count("?") < len(layout) else "", basis]
    if ref.constant:
        notes.append("missing" if isinstance(ref.constant.payload, Absent) else "constant")
    name = Span(safe(value_name(value)) if value else "", "link" if link else "", link)
    yield [Span(fact_text(fact)), Span(f" {' '.join(filter(None, notes))}  ", "faint"), name]
    if contents := contents_text(fact):
        yield [Span(f"  = {contents}")]
    if value and value.quantization:
        yield [Span(f"  {quantization_text(value.quantization)}", "faint")]


def attribute_lines(visit: Visit) -> list[Line]:
    attributes = visit.node.attributes
    pairs = [(safe(key), value) for key, value in islice(attributes.items(), _MOST_LISTED)]
    wide = min(max([len(key) for key, _ in pairs], default=0), 20)
    lines = [[Span(f"{key:{wide}}  ", "faint"), Span(attribute_text(one))] for key, one in pairs]
    return lines + _rest(len(attributes))


def _rest(count: int) -> list[Line]:
    return [[Span(f"and {count - _MOST_LISTED:,} more", "faint")]] if count > _MOST_LISTED else []


def _basis(sheet: ModelRows, ref: Ref) -> str:
    if ref in sheet.trace.assumed:
        return "~assumed"
    return "*as stored" if ref in sheet.trace.adopted else ""


def model_lines(sheet: ModelRows, width: int) -> Iterator[Line]:
    """How to feed the model and what it costs, with its inputs and outputs first."""
    sections: list[list[OverviewRow]] = []
    for row in sheet.overview:
        sections += [[]] if row.label or not sections else []
        sections[-1].append(row)
    sections.sort(key=lambda rows: (rows[0].label in _ASIDE) + (rows[0].label == "metadata"))
    wide = max([len(row.label) for row in sheet.overview], default=0) + 1
    for label, text in chain.from_iterable(sections):
        for number, part in enumerate(wrapped([Span(text)], width - wide)):
            yield [Span(("" if number else label).ljust(wide), "heading"), *part]


def group_lines(sheet: ModelRows, group: Group) -> list[Line]:
    ops, outline, blocks = sheet.tree.ops_in(group), sheet.outline, sheet.labels.blocks(group)
    name, text = group_words(group)
    name = safe(block.path) if (block := group.block) and block.name and block.repeat == 1 else name
    lines = [[Span(f"{name}  ", "strong"), Span(text)]]
    if not outline or not blocks:
        return lines + [[_linked(op), Span("  "), *sheet.labels.results(op)] for op in ops[:500]]
    lines += origin_lines(_shared_origin(ops[:_MOST_COUNTED]))
    parameters, fraction = sheet.labels.cost(group)
    costs = [plural(len(ops), "op"), f"{si_text(parameters)} weights" * bool(parameters)]
    if fraction:
        sizes = ", ".join([f"{symbol} = {size}" for symbol, size in outline.probe.items()])
        costs.append(f"{share_text(fraction)} of the MACs{f' at {safe(sizes)}' * bool(sizes)}")
    lines.append([Span(" · ".join(filter(None, costs)), "faint")])
    if fraction and len(ops) <= _MOST_COUNTED:
        macs = total_cost(map(outline.share, blocks)).macs
        lines.append([Span(f"{amount_text(macs)} MACs", "faint")])
    if (copies := prod([one.repeat for one in blocks[0].ancestors()])) > 1 and group.block:
        lines.append([Span(f"these figures are for one of {copies:,} copies", "faint")])
    ends = {"Inputs": outline.entering(blocks[0]), "Outputs": outline.leaving(blocks[-1])}
    for heading, refs in ends.items():
        tensors = [
            line
            for ref in refs[:_MOST_LISTED]
            for line in tensor_lines(ref, sheet.report.roles, ref.visit, _basis(sheet, ref))
        ]
        lines += section(heading, tensors + _rest(len(refs)))
    counts = Counter([visit.node.op for visit in ops])
    kinds = ", ".join([f"{count:,} {safe(op)}" for op, count in counts.most_common(30)])
    return lines + section("Ops", [[Span(kinds, "op")]])


def _linked(visit: Visit) -> Span:
    return Span(NAMES.node(visit.node), "link", visit)


def _shared_origin(ops: Sequence[Visit]) -> Origin:
    """The modules that most of some ops were in, and the line that wrote the first of those."""
    origins = [visit.node.origin for visit in ops]
    modules = Counter([module for origin in origins for module in origin.modules])
    shared = tuple([module for module, count in modules.items() if 4 * count >= 3 * len(ops)])
    sources = (one.source for one in origins if one.modules == shared and one.source)
    return Origin(shared, next(sources, ""))


def findings_from(sheet: ModelRows, current: int, width: int, height: int) -> list[Line]:
    """The findings pane: one finding in full, the headlines of the others, and the legend."""
    findings = [*sheet.findings[current:], *sheet.findings[:current]][:_MOST_FINDINGS]
    lines = sheet.finding_lines(findings[0]) if findings else [[Span("✓ no findings", "fix")]]
    if sum([len([*wrapped(line, width)]) for line in lines]) > height:
        # What to do comes first where not all fits, and keeps the warning that goes with it.
        lines[1:] = sorted(lines[1:], key=lambda line: not line[0].text.startswith(_SHOWN_FIRST))
    if review := [[Span(text)] for text in sheet.review.lines]:
        review[0].insert(0, Span(f"{MARK} ", sheet.review.verdict.role))
        is_graver = findings and findings[0].severity == "error"
        lines = [*lines, *review] if is_graver or current else [*review, *lines * bool(findings)]
    lines += section("Also", [sheet.finding_lines(finding)[0] for finding in findings[1:]])
    return lines + [[Span(text, "faint")] for text in sheet.legend]


def setting_line(setting: WhatIfSetting) -> str:
    ref = setting.ref
    if ref is None:
        now = "in no input; only costs take it" if setting.size is None else f"= {setting.size}"
    elif setting.kind == "dim":
        now = f"of {elided(safe(value_name(ref.native)), 24)} {fact_text(ref.fact)}"
    else:
        now = (setting.kind != "input" and contents_text(ref.fact)) or fact_text(ref.fact)
    return f"{setting.kind:9} {elided(safe(setting.name), 36)}  {now}"


def setting_text(setting: WhatIfSetting) -> str:
    """The present value, as the user would type it."""
    if setting.kind == "dim" or setting.ref is None:
        return "" if setting.size is None else str(setting.size)
    fact = setting.ref.fact
    if setting.kind == "input":
        return ",".join(map(dim_text, fact.shape or ()))
    return (contents_text(fact) or "").lower() if fact.is_concrete else ""


def why_section(sheet: ModelRows, refs: Sequence[Ref]) -> list[Line]:
    """Where the dims of some results come from. It may walk the whole model."""
    trace, lines = sheet.trace, []
    for ref in [ref for ref in refs if ref.value][:4]:
        texts = list(filter(None, why_lines(trace, dim_origins(trace, ref), TextStyle())))
        lines += [[Span(text, "" if text[0] == " " else "strong")] for text in texts]
    if len(lines) > _MOST_WHY_LINES:
        lines[_MOST_WHY_LINES:] = [[Span("trace why prints the rest", "faint")]]
    return section("Why", lines or [[Span("it has no results")]])


def weight_section(ops: Iterable[Visit], width: int) -> list[Line]:
    """Each constant's statistics and histogram. It reads all of their bytes."""
    bins = max(min(width - 4, 48), 8)
    weights = [*{one.constant: one for visit in ops for one in weights_of(visit)}.values()]
    lines = [line for weight in weights[:_MOST_LISTED] for line in _weight_lines(weight, bins)]
    lines += _rest(len(weights))
    return section("Weights", lines or [[Span("no constants")]])


def _weight_lines(weight: Weight, bins: int) -> Iterator[Line]:
    constant = weight.constant
    kind = (
        f"{shape_text(constant.shape)} {safe(constant.dtype)}, {si_text(constant.byte_count, 'B')}"
    )
    yield [Span(safe(weight.name), "strong"), Span(f"  {kind}", "faint")]
    if isinstance(constant.payload, Absent):
        yield [Span(f"its bytes are missing: {safe(constant.payload.where)}", "assumed")]
        return
    if (found := statistics(constant, bins)) is None:
        yield [Span("its elements cannot be read as real numbers", "faint")]
        return
    if weight.quantization:
        yield [Span(f"as stored; {quantization_text(weight.quantization)}", "faint")]
    if found.not_finite:
        yield [Span(f"! {found.not_finite:,} of {found.size:,} are NaN or infinite", "warning")]
    if not found.histogram:
        return
    low, high = f"{found.low:.4g}", f"{found.high:.4g}"
    if found.low == found.high:
        yield [Span(f"all {low}")]
        return
    spread = f"mean {found.mean:.4g}  std {found.deviation:.4g}"
    yield [Span(f"min {low}  max {high}  {spread}  zeros {found.zeros / found.size:.1%}")]
    if found.size > 8:
        yield from _bars(found.histogram)
        yield [Span(low + high.rjust(bins - len(low)), "faint")]


def _bars(counts: Sequence[int]) -> Iterator[Line]:
    # Rounded up, so that a lone outlier shows.
    heights = [-(-count * 8 * _BAR_ROWS // max(counts)) for count in counts]
    for row in reversed(range(_BAR_ROWS)):
        yield [Span("".join([_BARS[min(max(one - 8 * row, 0), 8)] for one in heights]), "op")]
