"""Provokes real failures, and stores their models and logs: python -m tests.logs.provoke [TOOL...]

A log is named MODEL.CASE.log. Old runtimes are installed under .runtimes. The tools `onnx2tf`,
`tf2onnx` and `executorch` must be installed by hand, and `tfjs` needs node.
"""

import os
import re
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

STORED = Path(__file__).with_name("stored")
TOOLS = {
    "onnx": "onnxruntime checker openvino",
    "lite": "litert micro ncnn tfjs",
    "tensorflow": "tensorflow converter jax tf2onnx onnx2tf",
    "torch": "torch coremltools training executorch pnnx",
}
_FOLDERS = [
    (r"(?<![\w.])/[^\s\"':(]*/(?=node_modules/)", "./"),
    (r"(?<![\w.])/[^\s\"':(]*/(?:site-packages|\.?runtimes/[^/]+|python3\.\d+)/", "lib/"),
    (re.escape(f"{STORED}/"), ""),
    (re.escape(f"{STORED.parents[2]}/"), ""),
    (rf"{re.escape(tempfile.gettempdir())}/[^\s\"':(]*/", "lib/"),
]


def without_folders(text):
    for pattern, replacement in _FOLDERS:
        text = re.sub(pattern, replacement, text)
    return text


@contextmanager
def failing(name):
    """Stores all that the block prints, and the traceback with which it ends."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = [os.dup(1), os.dup(2)]
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            yield
            ending = "no exception"
        except (Exception, SystemExit) as error:
            traceback.print_exc(limit=-3)
            ending = type(error).__name__
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, stream in enumerate(streams, 1):
                os.dup2(stream, number)
                os.close(stream)
        log.seek(0)
        (STORED / f"{name}.log").write_text(without_folders(log.read()))
    print(name, ending, flush=True)


def in_release(name, packages, code):
    """The same, for code that needs other releases than this environment has."""
    from tests.targets.runtimes import installed

    path = os.pathsep.join(str(installed(one)) for one in packages.split())
    with failing(name):
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    sys.modules["openvino_telemetry"] = None  # importing openvino would send a usage event
    sys.path.insert(0, str(STORED.parents[2]))
    os.chdir(STORED)
    for family, tools in TOOLS.items():
        for tool in tools.split():
            if tool in sys.argv[1:] or not sys.argv[1:]:
                getattr(import_module(f"tests.logs.of_{family}"), f"in_{tool}")()
