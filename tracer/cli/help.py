"""`trace help`, and a bare `trace`: a short guide."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser
from tracer.cli.main import COMMANDS

_GUIDE = {
    "what is this model?": {
        "summary MODEL": "how to feed it, its outline and its cost",
        "browse MODEL": "explore it in the terminal",
        "MODEL --fold": "each op's shapes; repeated blocks only once",
    },
    "why does it fail?": {
        "MODEL --input 1,3,224,224": "its shapes at one size; errors with a fix",
        "why MODEL TENSOR": "where a tensor's dims come from",
        "explain MODEL LOG": "what a converter's error log means",
        "check MODEL...": "only errors and warnings, for CI",
        "check MODEL --target NAME": "will it run there, and which ops will not",
    },
    "did the conversion keep it?": {
        "diff BEFORE AFTER": "the same, or where the two differ",
        "diff A B --run --data DIR": "its accuracy, and which layers lose it",
    },
}
_FORMATS = """\
MODEL is a file or a folder: ONNX, TensorFlow, TFLite, TFJS, OpenVINO, Core ML,
Keras, PyTorch (.pt2), ExecuTorch, StableHLO, ncnn, safetensors or GGUF."""


def main(words: Sequence[str]) -> int:
    parser = CommandParser("help", "Print a short guide, or a command's flags.", has_json=False)
    parser.add_argument("command", nargs="?", choices=["log", *COMMANDS], metavar="COMMAND")
    if command := parser.parse_args(words).command:
        import_module(f"tracer.cli.{command}").main(["--help"])
    style, lines = (
        terminal.style(),
        ["trace shows the shapes and the structure of a neural network."],
    )
    for question, calls in _GUIDE.items():
        lines += ["", style("strong", question)]
        lines += [f"  trace {call:25}  {text}" for call, text in calls.items()]
    shown = {"help", *[call.split()[0] for calls in _GUIDE.values() for call in calls]}
    others = ", ".join([name for name in COMMANDS if name not in shown])
    more = "For flags, see `trace help COMMAND`. For those of `trace MODEL`, see `trace -h`."
    terminal.write([*lines, "", _FORMATS, f"Also: {others}.", more])
    return 0
