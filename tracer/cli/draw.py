"""`trace draw MODEL [AFTER] -o FILE`: the graph as DOT, SVG, PNG or PDF."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
from collections.abc import Collection, Sequence

from tracer import saving
from tracer.analyses.browsing.wiring import Wiring
from tracer.analyses.report import examine
from tracer.cli.arguments import Parser, model_from, options_from
from tracer.cli.comparing import add_subject, comparison_from
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.render.dot import model_drawing
from tracer.steps.record import Visit

_FORMS = {".dot": "dot", ".gv": "dot", ".svg": "svg", ".png": "png", ".pdf": "pdf"}
MOST_LAID_OUT = 3000  # ops
MOST_SECONDS = 60
_SMALLER = "draw a part with --around OP --depth N, write a .dot file, or use trace browse"
_INSTALL = (
    "needs Graphviz's dot program: apt install graphviz, brew install graphviz or "
    "conda install -c conda-forge graphviz. A .dot file can be written without it"
)


def main(words: Sequence[str]) -> int:
    parser = Parser("draw", "Draw a model, or how two models compare.", has_json=False)
    add_subject(parser)
    parser.set_defaults(run=False)
    group = parser.add_argument_group("what to draw")
    forms = "a .dot, .svg, .png or .pdf file"
    group.add_argument("-o", "--output", metavar="FILE", required=True, help=forms)
    group.add_argument("--force", action="store_true", help="replace FILE if it exists")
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
    saving.check_target(path, force=arguments.force)
    if form != "dot" and not shutil.which("dot"):
        raise InputError(f"{form.upper()} {_INSTALL}")
    source, models = (_pair if arguments.after else _one)(arguments, form)
    inputs = [file for model in models for file in saving.files_of(model)]
    data = source.encode() if form == "dot" else _laid_out(source, form)
    saving.save(path, data, force=arguments.force, inputs=inputs)
    return 0


def _one(arguments: argparse.Namespace, form: str) -> tuple[str, list[Model]]:
    options = options_from(arguments)
    report = examine(model_from(arguments, arguments.before), options)
    report.diagnoses = {}  # only the headlines are drawn
    wiring = Wiring(report.trace)
    part: Collection[Visit] = wiring.places
    if arguments.around is not None:
        part = wiring.around([wiring.named(arguments.around)], arguments.depth)
    _check_size(len(part), form)
    return model_drawing(report, wiring, part).source, [report.trace.model]


def _pair(arguments: argparse.Namespace, form: str) -> tuple[str, list[Model]]:
    from tracer.render.diff.dot import pair_drawing, pair_parts

    comparison = comparison_from(arguments)
    wirings = [Wiring(comparison.before), Wiring(comparison.after)]
    parts: Sequence[Collection[Visit]] = [wiring.places for wiring in wirings]
    if arguments.around is not None:
        parts = pair_parts(comparison, wirings, arguments.around, arguments.depth)
    _check_size(sum(map(len, parts)), form)
    return pair_drawing(comparison, wirings, parts).source, [one.trace.model for one in wirings]


def _check_size(ops: int, form: str) -> None:
    if form != "dot" and ops > MOST_LAID_OUT:
        limit = f"{ops:,} ops are too many to lay out (the most is {MOST_LAID_OUT:,})"
        raise InputError(f"{limit}; {_SMALLER}")


def _laid_out(source: str, form: str) -> bytes:
    # The graphviz package runs the program too, but cannot give up on it.
    try:
        done = subprocess.run(
            ["dot", f"-T{form}"], input=source.encode(), capture_output=True, timeout=MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Graphviz found no layout in {MOST_SECONDS} s; {_SMALLER}") from None
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode or not done.stdout:
        raise InputError(f"Graphviz failed ({said[-200:] or done.returncode}); {_SMALLER}")
    if "too large for cairo" in said:
        raise InputError(f"the drawing is too large for a legible PNG; write an .svg, {_SMALLER}")
    return done.stdout
