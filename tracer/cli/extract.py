"""`trace extract MODEL --around OP -o FILE`: a part of a model that stands alone."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, report_from
from tracer.running.editing.extract import Extractor
from tracer.running.editing.text import extract_json, extract_lines
from tracer.saving import check_target, files_of, save
from tracer.wire.paging import windows

_DESCRIPTION = """\
Cut out a part as a model of its own: ONNX from ONNX, a GraphDef from TensorFlow or TFJS, and
text from StableHLO. This hands the file to onnx or TensorFlow, which a plain trace never does."""


def main(words: Sequence[str]) -> int:
    arguments = _arguments(words)
    trace = report_from(arguments).trace
    extractor = Extractor(trace, random_weights=arguments.random_weights, module=arguments.module)
    path, inputs = arguments.output, files_of(trace.model)
    check_target(path, force=arguments.force, inputs=inputs)
    if arguments.error:
        extract = extractor.first_error()
    elif arguments.around is not None:
        depth = 1 if arguments.depth is None else arguments.depth
        extract = extractor.around(arguments.around, depth)
    else:
        extract = extractor.between(arguments.firsts, arguments.lasts)
    save(path, windows(extract.data), force=arguments.force, inputs=inputs)
    if arguments.json:
        terminal.write_json(extract_json(extract, path))
    else:
        terminal.write(extract_lines(extract, path, arguments.random_weights, terminal.style()))
    return 0


def _arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = CommandParser("extract", _DESCRIPTION, "exit status: 0 written, 2 not written")
    parser.add_model()
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the new model")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    parser.add_argument(
        "--random-weights", action="store_true", help="replace the weights with random numbers"
    )
    group = parser.add_argument_group("what to cut out")
    group.add_argument("--around", metavar="OP", help="an op, with its neighbours")
    group.add_argument("--depth", type=int, metavar="N", help="how many ops each way; by default 1")
    for flag, name, text in (
        ("--from", "firsts", "the first op to keep; may be repeated"),
        ("--to", "lasts", "the last op to keep; may be repeated"),
    ):
        group.add_argument(flag, dest=name, action="append", default=[], metavar="OP", help=text)
    group.add_argument(
        "--error", action="store_true", help="the smallest part that shows the first error"
    )
    arguments = parser.parse_args(words)
    ways = (
        arguments.around is not None,
        bool(arguments.firsts or arguments.lasts),
        arguments.error,
    )
    if sum(ways) != 1:
        parser.error("give one of --around, --from and --to, or --error")
    if arguments.depth is not None and (arguments.depth < 0 or arguments.around is None):
        parser.error("--depth goes with --around, and is at least 0")
    return arguments
