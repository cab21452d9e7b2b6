"""Writes the table of TensorFlow.js from its packages. `make tables` runs it."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.targets import rows
from tests.targets.runtimes import FOLDER

_VERSION = "4.22.0"
_PACKAGES = [f"@tensorflow/tfjs-{one}" for one in ("core", "converter", "layers", "backend-cpu")]


def modules():
    folder = FOLDER / f"tfjs=={_VERSION}"
    if not folder.exists():
        wanted = [f"{one}@{_VERSION}" for one in _PACKAGES]
        subprocess.run(
            ["npm", "install", "--ignore-scripts", "--prefix", folder, *wanted], check=True
        )
    return folder / "node_modules"


def ask_node(*models):
    command = ["node", Path(__file__).with_name("tfjs_worker.js"), *models]
    settings = os.environ | {"NODE_PATH": str(modules())}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def graph_ops():
    """An op needs an entry in a list, and a case in the executor of that entry's category."""
    folder = modules() / "@tensorflow/tfjs-converter/dist/operations"
    for listing in folder.glob("op_list/*.js"):
        entries = r"'tfOpName': '(\w+)',\s*'category': '(\w+)'"
        for op, category in re.findall(entries, listing.read_text("utf-8")):
            if f"case '{op}'" in (folder / f"executors/{category}_executor.js").read_text("utf-8"):
                yield op


def main():
    classes, script = ask_node(), "tests/targets/make_tfjs.py"
    layers = [f"keras:{name}" for name, is_layer in classes if is_layer and ">" not in name]
    rows.write("tfjs", script, sorted({*graph_ops(), *layers}))
    rows.write("tfjs_classes", script, sorted(name for name, _ in classes if ">" not in name))


if __name__ == "__main__":
    main()
