"""What `trace extract` and `trace annotate` print."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tracer.analyses.report import Report
from tracer.render.document import SCHEMA, Json, diagnostics, end_json
from tracer.render.findings.text import finding_lines
from tracer.render.name_folding import group_shape_text, grouped_ends
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, safe
from tracer.render.words import first_few, plural, si_text
from tracer.running.editing.annotate import Annotation
from tracer.running.editing.extract import Extract


def _op_count(report: Report) -> int:
    return sum(bool(visit.inputs or visit.steps) for visit in report.trace.main.visits)


def extract_lines(extract: Extract, path: str, is_random: bool, style: TextStyle) -> Iterator[str]:
    report = extract.report
    main, weights = report.trace.main, "random weights" if is_random else "the model's own weights"
    contents = f"{plural(_op_count(report), 'op')}, {si_text(len(extract.data), 'B')}, {weights}"
    yield f"wrote {style('strong', safe(path))}  {report.trace.model.description}, {contents}"
    for word, refs in (("input ", main.inputs), ("output", main.outputs)):
        for name, like in grouped_ends([(ref.native, ref) for ref in refs]):
            yield f"{word} {name}  {like[0][1].fact.dtype or '?'} {group_shape_text(like)}"
    if extract.blanked:
        blanked = first_few([safe(one) for one in extract.blanked])
        yield f"{style('note', 'note:')} blanked, as they may hold weights: {blanked}"
    yield from finding_lines(report, report.errors[:1], DisplayNames(), style)


def extract_json(extract: Extract, path: str) -> Json:
    report = extract.report
    main = report.trace.main
    return {
        "schema": SCHEMA,
        "path": path,
        "format": report.trace.model.format,
        "inputs": [end_json(report, ref.native, ref) for ref in main.inputs],
        "outputs": [end_json(report, *end) for end in zip(main.graph.outputs, main.outputs)],
        "blanked": list(extract.blanked),
        "diagnostics": diagnostics(report, report.errors),
    }


def annotate_lines(
    result: Annotation, report: Report, path: str, style: TextStyle
) -> Iterator[str]:
    counts = f"{plural(result.written, 'shape')}, of which {result.replaced:,} replace wrong ones"
    unknown = f"; {result.unknown:,} unknown" if result.unknown else ""
    yield f"wrote {style('strong', safe(path))}  {counts}{unknown}"
    model = report.trace.model
    folder = os.path.dirname(path)
    files = [safe(n) for n in model.weight_files if not os.path.exists(os.path.join(folder, n))]
    if files:
        yield f"{style('note', 'note:')} to run, it needs {first_few(files)} beside it"
    yield from finding_lines(report, report.errors, DisplayNames(), style)


def annotate_json(result: Annotation, report: Report, path: str) -> Json:
    counts = {"written": result.written, "replaced": result.replaced, "unknown": result.unknown}
    return {
        "schema": SCHEMA,
        "path": path,
        **counts,
        "diagnostics": diagnostics(report, report.errors),
    }
