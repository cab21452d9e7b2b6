"""The first facts about a model: who made it, how to feed it, and what it costs.

The summary, the browser's first screen and the HTML page all show these rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tracer import dims
from tracer.analyses.caches import caches
from tracer.analyses.cost import (
    OpCost,
    PeakMemory,
    at_typical_sizes,
    is_opaque,
    op_costs,
    peak_memory,
    total_cost,
)
from tracer.analyses.feeding import feeds
from tracer.analyses.report import Report
from tracer.analyses.storage import (
    DuplicateWeight,
    bytes_by_type,
    constant_names,
    duplicate_weights,
)
from tracer.analyses.unknowns import shown_symbols
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.ir.graph import About
from tracer.meanings.attention import Attention
from tracer.meanings.reduce import Softmax
from tracer.render import causes
from tracer.render.conditions import conditions_line
from tracer.render.cost import amount_text, given_json, given_text, is_short
from tracer.render.document import Json, end_json
from tracer.render.feeding import cache_json, cache_texts, feed_json, feed_texts
from tracer.render.legend import basis_mark
from tracer.render.name_folding import ends_of, group_shape_text, grouped_ends
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import first_few, joined, plural, si_text
from tracer.steps.record import Visit

LABEL_WIDTH, _NARROWEST = 13, 12
_MOST_METADATA, _WIDEST_METADATA, _MOST_COPIES, _MOST_SYMBOLS, _MOST_CLAUSES = 5, 66, 3, 3, 4
# The folders of a path on the author's machine. Those of an address follow a colon or a name.
_FOLDERS = re.compile(r"""(?<![\w:/.\\])(?:[A-Za-z]:|~)?(?:[/\\]+[^\s/\\'",;]+)+[/\\]+""")


class OverviewRow(NamedTuple):
    label: str  # empty where it goes on with the row above
    text: str


def overview(
    report: Report, *, costs: bool = True, shares: Mapping[Visit, OpCost] | None = None
) -> list[OverviewRow]:
    """The rows. Without `costs` no step graph is built. Pass `shares` if they are at hand."""
    trace, names = report.trace, DisplayNames(report.trace)
    rows = [*_about_rows(trace.model.about()), *_end_rows(trace)]
    if costs:
        unit = "token" if trace.kinds() & {Attention, Softmax} else "step"
        for cache in caches(trace):
            rows += _rows("cache" if cache.is_appended else "state", cache_texts(cache, unit))
    rows += _rows("sizes", _size_texts(report, names))
    if costs:
        rows += _cost_rows(trace, op_costs(trace) if shares is None else shares, names)
    return rows


def overview_lines(
    report: Report, style: TextStyle, shares: Mapping[Visit, OpCost] | None = None
) -> Iterator[str]:
    for label, text in overview(report, shares=shares):
        yield from labelled(label, text, style)


def labelled(label: str, text: str, style: TextStyle) -> Iterator[str]:
    """A label and its text. In a narrow terminal, the text wraps within its column."""
    narrow = TextStyle(width=style.width and max(style.width - LABEL_WIDTH, _NARROWEST))
    for line in narrow.wrapped(text):
        yield style("faint", label) + " " * (LABEL_WIDTH - len(label)) + line
        label = ""


def overview_json(report: Report) -> Json:
    trace = report.trace
    about, known, names = trace.model.about(), feeds(trace), constant_names(trace)
    ends = {
        f"{side}s": [
            end_json(report, value, ref) | dict(feed_json(known[value]) if value in known else ())
            for value, ref in some_ends
        ]
        for side, some_ends in ends_of(trace).items()
    }
    return {
        "producer": about.producer or None,
        "versions": dict(about.versions),
        "metadata": dict(about.metadata),
        **ends,
        **given_json(trace),
        "caches": [*map(cache_json, caches(trace))],
        "bytes_by_type": bytes_by_type(trace),
        "stored_twice": [
            {
                "first": names.get(one.first),
                "copy": names.get(one.copy),
                "bytes": one.copy.byte_count,
                "transposed": one.is_transposed,
            }
            for one in (duplicate_weights(trace) if trace.model.has_graph else ())
            if one.is_compared
        ],
    }


def _rows(label: str, texts: Iterable[str]) -> list[OverviewRow]:
    return [OverviewRow("" if at else label, text) for at, text in enumerate(texts)]


def _about_rows(about: About) -> Iterator[OverviewRow]:
    versions = ", ".join([_brief(f"{key} {text}") for key, text in about.versions.items()][:8])
    if made := "; ".join(filter(None, [_brief(about.producer), versions])):
        yield OverviewRow("made by" if about.producer else "versions", made)
    entries = [_brief(f"{key}: {text}") for key, text in about.metadata.items()]
    if len(entries) > _MOST_METADATA:
        left = len(entries) - _MOST_METADATA + 1
        entries[-left:] = [f"and {left:,} more; --json lists all"]
    yield from _rows("metadata", entries)


def _brief(text: str) -> str:
    text = safe(" ".join(_FOLDERS.sub("", text[: 8 * _WIDEST_METADATA]).split()))
    return text if len(text) <= _WIDEST_METADATA else f"{text[: _WIDEST_METADATA - 3]}..."


def _end_rows(trace: Trace) -> Iterator[OverviewRow]:
    known = feeds(trace)
    for side, ends in ends_of(trace).items():
        notes = {v: feed_texts(known[v], ref.fact.dtype) for v, ref in ends if v in known}
        marks = {value: basis_mark(trace, ref) for value, ref in ends}
        for name, like in grouped_ends(ends, {one: (marks[one], notes.get(one)) for one in marks}):
            value, ref = like[0]
            dtype, shape = safe(ref.fact.dtype or "?"), marks[value] + group_shape_text(like)
            yield OverviewRow(side, f"{name}  {dtype}" + f" {shape}" * (shape != dtype))
            yield from (OverviewRow("", f"  {text}") for text in notes.get(value, ()))


def _size_texts(report: Report, names: DisplayNames) -> Iterator[str]:
    """The conditions on the input sizes, and the meaning of the outputs' other symbols."""
    yield from filter(None, [conditions_line(report.conditions, _MOST_CLAUSES)])
    if count := len(report.trace.assumptions):
        yield f"~ rests on {plural(count, 'constant')} whose bytes are absent; see the log"
    if not report.trace.adopted.isdisjoint(report.trace.main.outputs):
        yield "* is the shape that the file stores, where none can be inferred"
    sizes = [size for ref in report.trace.main.outputs for size in ref.fact.shape or ()]
    used = {one for size in sizes for one in dims.symbols(size)}
    shown = [one for one in shown_symbols(report.trace) if one in used] if used else []
    yield from (f"{one} {causes.symbol_text(one, names, 40)}" for one in shown[:_MOST_SYMBOLS])


def _cost_rows(
    trace: Trace, shares: Mapping[Visit, OpCost], names: DisplayNames
) -> Iterator[OverviewRow]:
    total = total_cost(shares.values())
    weights_left_out, macs_left_out = _left_out(shares)
    size, types = si_text(total.parameter_bytes, "B"), bytes_by_type(trace)
    split = [f"{si_text(count, 'B')} {safe(dtype)}" for dtype, count in types.items()]
    stored = f"{size}: {first_few(split, 4)}" if split[1:] else "".join(split) or size
    yield OverviewRow("parameters", f"{total.parameters:,} ({stored}){weights_left_out}")
    if not trace.model.has_graph:  # a listing reads no weight
        return
    yield from _rows("stored twice", _twice_texts(trace, duplicate_weights(trace), names))
    yield from _rows("given", filter(None, [given_text(trace)]))
    usual = at_typical_sizes(trace, total.macs)
    yield from _rows("MACs", _macs_texts(total.macs, usual, macs_left_out))
    if peak := peak_memory(trace):
        yield OverviewRow("activations", _peak_text(trace, peak, usual[1] if usual else {}, names))


def _macs_texts(macs: Dim, usual: tuple[int, dict[str, int]] | None, rest: str) -> Iterator[str]:
    if usual:
        yield f"{si_text(usual[0])} if {_sizes_text(usual[1])}{rest}"
        yield from [f"= {amount_text(macs)}"] if is_short(macs) else ()
    else:
        yield f"{amount_text(macs)}{rest}"
    free = [*dict.fromkeys(dims.symbols(macs))]
    if asked := [one for one in free if not usual or one.cause.kind is not dims.CauseKind.INPUT]:
        flag = ",".join([f"{one}=SIZE" for one in asked[:3]]) + ",..." * bool(asked[3:])
        yield f"--dim {flag} " + ("sets what depends on the data" if usual else "makes it a number")


def _peak_text(trace: Trace, peak: PeakMemory, said: dict[str, int], names: DisplayNames) -> str:
    """The peak memory and where it occurs. `said` has the sizes that the row above names."""
    place = f"at {elided(names.op(peak.at), 60)}"
    if usual := at_typical_sizes(trace, peak.byte_count):
        sizes = (
            "with those sizes" if usual[1].keys() <= said.keys() else f"if {_sizes_text(usual[1])}"
        )
        return f"{si_text(usual[0], 'B')} {place}, {sizes}"
    probe = f" (the peak at {_sizes_text(peak.probe)})" if peak.probe else ""
    return f"{amount_text(peak.byte_count, 'B')} {place}{probe}"


def _sizes_text(sizes: Mapping[str, int]) -> str:
    return first_few([f"{name} = {size:,}" for name, size in sizes.items()], 4)


def _left_out(shares: Mapping[Visit, OpCost]) -> tuple[str, str]:
    """The words for what is missing from the total of parameters, and from the total of MACs."""
    uncounted = [visit for visit, share in shares.items() if share.uncounted]
    opaque = list(filter(is_opaque, uncounted))
    kinds = first_few(list(dict.fromkeys(elided(safe(visit.node.op), 48) for visit in opaque)), 3)
    parts = [f"{plural(len(opaque), 'op')} whose work is not known ({kinds})"] if opaque else []
    if unsized := len(uncounted) - len(opaque):
        parts.append(f"{plural(unsized, 'op')} of unknown size")
    weights = f", without any that are inside {kinds}" if opaque else ""
    return weights, f", without {joined(parts)}" if parts else ""


def _twice_texts(
    trace: Trace, found: Sequence[DuplicateWeight], names: DisplayNames
) -> Iterator[str]:
    titles = constant_names(trace) if found else {}
    sure = [one for one in found if one.is_compared]
    for one in sure[:_MOST_COPIES]:
        copy, first = (
            elided(names.text(titles.get(c, "a weight")), 60) for c in (one.copy, one.first)
        )
        size = si_text(one.copy.byte_count, "B")
        yield f"{size}: {copy} is {first}{' transposed' * one.is_transposed}"
    if rest := sure[_MOST_COPIES:]:
        yield f"{_bytes_text(rest)} in {plural(len(rest), 'more weight')}"
    if unsure := [one for one in found if not one.is_compared]:
        count = plural(len(unsure), "weight")
        yield f"perhaps {_bytes_text(unsure)} in {count}, of which only samples were compared"


def _bytes_text(found: Sequence[DuplicateWeight]) -> str:
    return si_text(sum([one.copy.byte_count for one in found]), "B")
