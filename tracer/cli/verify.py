"""`trace verify MODEL`: the traced shapes, against those in the model's own runtime."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.report import examine
from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, choices_from, options_from, read_model
from tracer.cli.running import IMAGE_FLAGS, add_running, images_from, settings_from
from tracer.engine.run import run
from tracer.running.data.reading import SampleStream, read_data
from tracer.running.verify import verify
from tracer.running.verify_text import verify_json, verify_lines

_STATUSES = {"verified": 0, "mismatch": 1, "broken": 1, "unverified": 3}
_EPILOG = """\
exit status: 0 verified, 1 a mismatch, or a shape error that the runtime confirms,
2 bad file, bad arguments or no runtime, 3 the runtime gave no result"""


def main(words: Sequence[str]) -> int:
    description = "Run a model in its own runtime, and check every traced shape and dtype."
    parser = CommandParser("verify", description, _EPILOG)
    parser.add_model()
    add_running(parser)
    arguments = parser.parse_args(words)
    if arguments.data is None:
        parser.refuse(arguments, IMAGE_FLAGS, "needs --data")
    options, settings = options_from(arguments), settings_from(arguments)
    model = read_model(arguments.model, choices_from(arguments))
    data = SampleStream()
    if arguments.data is not None:
        data = read_data(arguments.data, run(model, options), images_from(arguments), splits=False)
    result = verify(examine(model, data.sizing(options, model)), data.first.arrays, settings)
    if arguments.json:
        terminal.write_json(verify_json(result))
    else:
        terminal.write(verify_lines(result, terminal.style()))
    return _STATUSES[result.verdict]
