"""`trace diff BEFORE AFTER`: did a conversion keep the model, and where did it not?"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, choices_from
from tracer.cli.browse import browse_pair
from tracer.cli.comparing import RUN_FLAGS, ModelPair, add_comparing, pair_from, run_request_from
from tracer.cli.progress import ProgressMeter
from tracer.cli.running import add_running

if TYPE_CHECKING:
    from tracer.compare.measured import Measurement
    from tracer.compare.record import Comparison

STATUSES = {"same": 0, "different": 1, "undecided": 3}
_EXAMPLES = """
--input and --dim set the input sizes of BEFORE. AFTER gets the same sizes, in its own layout.

examples:
  trace diff model.onnx model.tflite
  trace diff saved_model model.onnx --input 1,224,224,3 --side-by-side
  trace diff model.onnx model_int8.tflite --run --data samples.npz
  trace diff model.onnx int8.onnx --run --data photos/ --mean 0.5 --std 0.5
  trace diff model.safetensors model.onnx
  trace diff old.onnx new.onnx --map ids=input_0 --map mask=input_1

exit status: 0 same, 1 different, 2 bad file or bad arguments, 3 undecided"""


def main(words: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(words)
    if not arguments.run:
        parser.refuse(arguments, RUN_FLAGS, "needs --run")
    if arguments.interactive:
        parser.refuse(arguments, "--json --rewrites", "does not go with --interactive")
        return browse_pair(arguments)
    if arguments.json:
        parser.refuse(arguments, "--side-by-side", "does not go with --json")
    meter = ProgressMeter()
    request = run_request_from(arguments, partial(meter.track, "running"))
    needs_graphs = arguments.run or arguments.side_by_side
    pair = pair_from(arguments, choices_from(arguments, takes_tensors=not needs_graphs))
    if not (pair.before.has_graph and pair.after.has_graph):
        return _diff_tensors(pair, arguments.json)
    with meter:
        may_shrink = not arguments.side_by_side  # the two logs must show the true shapes
        comparison, measurement = pair.compare(request, meter.show, may_shrink=may_shrink)
    from tracer.render.diff.result import DiffResult

    result = DiffResult(comparison, measurement)
    if arguments.json:
        terminal.write_json(result.to_json())
    else:
        terminal.write(_lines(arguments, comparison, measurement))
    return STATUSES[result.verdict]


def _diff_tensors(pair: ModelPair, is_json: bool) -> int:
    from tracer.compare.tensors.outcomes import compare_tensors
    from tracer.render.diff.tensors import TensorDiffResult, tensor_diff_lines

    fates = compare_tensors(*pair)
    if is_json:
        terminal.write_json(TensorDiffResult(fates).to_json())
    else:
        terminal.write(tensor_diff_lines(fates, terminal.style()))
    return STATUSES[fates.verdict]


def _lines(
    arguments: argparse.Namespace, comparison: Comparison, measurement: Measurement | None
) -> Iterator[str]:
    from tracer.render.diff.result import result_lines

    style = terminal.style()
    if arguments.side_by_side:
        from tracer.render.diff.columns import column_lines

        yield from (*column_lines(comparison, style), "")
    yield from result_lines(comparison, measurement, style, arguments.rewrites)


def _parser() -> CommandParser:
    description = "Say whether two models compute the same, and where they differ."
    parser = CommandParser("diff", description, _EXAMPLES)
    parser.add_argument("before", metavar="BEFORE", help="the source model, in any format")
    parser.add_argument("after", metavar="AFTER", help="its conversion, or its next version")
    add_comparing(parser)
    parser.add_tracing()
    add_running(parser, is_optional=True)
    group = parser.add_argument_group("what to show")
    group.add_argument("--side-by-side", action="store_true", help="both logs, aligned op by op")
    group.add_argument(
        "--rewrites", action="store_true", help="list where ops were fused, folded or moved"
    )
    group.add_argument("-i", "--interactive", action="store_true", help="open the browser")
    return parser
