"""`trace draw MODEL [AFTER] -o FILE`: the graph as DOT, SVG, PNG or PDF, or a page to share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Collection, Mapping, Sequence

from tracer import saving
from tracer.analyses.browsing.wiring import Wiring
from tracer.analyses.report import Report, examine
from tracer.cli.arguments import CommandParser, choices_from, options_from, read_model
from tracer.cli.comparing import add_one_or_two_models, pair_from
from tracer.compare.record import Comparison
from tracer.ir.errors import InputError
from tracer.render.drawing.boxes import Boxes
from tracer.render.drawing.dot import DotWriter, DrawingStyle, model_drawing, title_lines
from tracer.render.drawing.layout import INSTALL, SMALLER, has_graphviz, laid_out
from tracer.render.drawing.marks import BoxMark, finding_marks
from tracer.steps.record import Visit

_FORMS = {".dot": "dot", ".gv": "dot", ".svg": "svg", ".png": "png", ".pdf": "pdf"}
_FORMS |= {".html": "html", ".htm": "html"}
MOST_LAID_OUT = 3000  # boxes


def main(words: Sequence[str]) -> int:
    parser = CommandParser("draw", "Draw a model, or how two models compare.", has_json=False)
    add_one_or_two_models(parser)
    group = parser.add_argument_group("what to draw")
    forms = "a .dot, .svg, .png, .pdf or .html file"
    group.add_argument("-o", "--output", metavar="FILE", required=True, help=forms)
    group.add_argument("--force", action="store_true", help="replace FILE if it exists")
    group.add_argument("--unfold", action="store_true", help="draw every op instead of blocks")
    group.add_argument("--around", metavar="OP", help="only the ops near this op or tensor")
    group.add_argument("--depth", metavar="N", type=int, help="how near, in edges (default 3)")
    arguments = parser.parse_intermixed_args(words)
    if arguments.depth is not None and (arguments.around is None or arguments.depth < 0):
        parser.error("--depth goes with --around, and is at least 0")
    arguments.depth = 3 if arguments.depth is None else arguments.depth
    if arguments.map and not arguments.after:
        parser.error("--map is for two models")
    path = arguments.output
    if (form := _FORMS.get(os.path.splitext(path)[1].lower())) is None:
        parser.error(f"-o takes {forms}, not {path!r}")
    if form == "html" and (arguments.unfold or arguments.around is not None):
        parser.error("a page has the whole model, in blocks that open: drop --around and --unfold")
    saving.check_target(path, force=arguments.force)
    if form not in ("dot", "html") and not has_graphviz():
        raise InputError(f"{form.upper()} needs {INSTALL}. A .dot file can be written without it")
    choices = choices_from(arguments)
    if arguments.after:
        comparison, _ = pair_from(arguments, choices).compare()
        subject: Report | Comparison = comparison
        traces = [comparison.before, comparison.after]
    else:
        options = options_from(arguments)
        subject = report = examine(read_model(arguments.before, choices), options)
        traces = [report.trace]
    inputs = [file for trace in traces for file in saving.files_of(trace.model)]
    if form == "html":
        data = _page(subject).encode()
    else:
        if isinstance(subject, Report):
            source = _model_source(subject, arguments, form)
        else:
            source = _pair_source(subject, arguments, form)
        data = source.encode() if form == "dot" else laid_out(source, form)
    saving.save(path, data, force=arguments.force, inputs=inputs)
    return 0


def _page(subject: Report | Comparison) -> str:
    from tracer.render.page.report import page

    text, why_undrawn = page(subject)
    if why_undrawn:
        print(f"note: {why_undrawn} The page has all the rest.", file=sys.stderr)
    return text


def _model_source(report: Report, arguments: argparse.Namespace, form: str) -> str:
    wiring = Wiring(report.trace)
    centres = [] if arguments.around is None else [wiring.named(arguments.around)]
    writer = _writer(wiring, finding_marks(report), centres, "n", arguments)
    _check_size(writer.size, form)
    return model_drawing(writer, *title_lines(report.trace))


def _pair_source(comparison: Comparison, arguments: argparse.Namespace, form: str) -> str:
    from tracer.render.drawing.pair import pair_centres, pair_drawing, pair_marks

    wirings, name = [Wiring(comparison.before), Wiring(comparison.after)], arguments.around
    centres = set() if name is None else pair_centres(comparison, wirings, name)
    writers = [
        _writer(wiring, marks, centres & wiring.places.keys(), prefix, arguments)
        for wiring, marks, prefix in zip(wirings, pair_marks(comparison), "ba")
    ]
    _check_size(sum([writer.size for writer in writers]), form)
    return pair_drawing(
        comparison, writers, f"{comparison.verdict}; ops with one [number] correspond"
    )


def _writer(
    wiring: Wiring,
    marks: Mapping[Visit, BoxMark],
    centres: Collection[Visit],
    prefix: str,
    arguments: argparse.Namespace,
) -> DotWriter:
    part = None if arguments.around is None else wiring.around(centres, arguments.depth)
    boxes = Boxes(wiring, marks, prefix, folds=part is None and not arguments.unfold)
    return DotWriter(boxes, boxes.root, DrawingStyle(by_mark=bool(arguments.after)), part, centres)


def _check_size(boxes: int, form: str) -> None:
    if form != "dot" and boxes > MOST_LAID_OUT:
        limit = f"{boxes:,} ops are too many to lay out (the most is {MOST_LAID_OUT:,})"
        raise InputError(f"{limit}; {SMALLER}")
