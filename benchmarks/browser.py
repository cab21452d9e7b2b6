"""How quickly the browser answers on a large graph: python benchmarks/browser.py [OPS]

It runs in a pseudo-terminal of 160x50, so the figures include making and writing the escape codes.
A key's cost is all the CPU time that the process uses from that key to the next. Unix only.
"""

from __future__ import annotations

import asyncio
import fcntl
import json
import os
import pty
import random
import struct
import sys
import tempfile
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import median

from textual.events import Key
from textual.pilot import Pilot
from tracer.tui.app import Browser

from tracer.analyses import report
from tracer.engine.record import Options
from tracer.ir.graph import Graph, Model, Node, Value
from tracer.ir.types import Declared
from tracer.tui import subjects

PAUSE = 0.08  # seconds between keys: several frames, so that each is painted
KEYS = {
    "down": "j" * 100,
    "up": "k" * 30,
    "page down": ["pagedown"] * 30,
    "consumer": "c" * 30,
    "back": ["backspace"] * 20,
    "fold": "hl" * 10,
    "typing a search": ["slash", *"layer.77", "enter"],
    "next match": "n" * 20,
    "graph pane": ["escape", "2", *"j" * 20, *"J" * 19, "1"],
    "sort or narrow": [*"ooo", "less_than_sign", "escape"],
}


def model_of(ops: int) -> Model:
    """A chain in scopes of 20 ops, of random types, so that little of it folds as a repeat."""
    rng = random.Random(0)
    first = last = Value("x", Declared("float32", ("N", 64, "H", "W")))
    nodes = []
    for number in range(ops):
        op = rng.choice(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Add", "Mul", "Softmax"])
        name = f"/encoder/layer.{number // 20}/part.{number % 20 // 5}/{op}_{number}"
        inputs, last = [last] * (1 + (op in ("Add", "Mul"))), Value(f"{name}_output")
        nodes.append(Node(name, "onnx", op, inputs, [last], {}, 18))
    return Model("onnx", "ONNX model", Graph("main", [first], [last], nodes), name="chain.onnx")


async def press(app: Browser, keys: Iterable[str]) -> list[float]:
    costs = []
    for key in keys:
        start = time.process_time()
        app.post_message(Key(key, key if len(key) == 1 else None))
        await asyncio.sleep(PAUSE)
        await painted(app)
        costs.append(1000 * (time.process_time() - start))
    return costs


async def painted(app: Browser) -> None:
    done = asyncio.Event()
    app.screen.call_after_refresh(done.set)
    await done.wait()


def measure(ops: int, path: Path) -> None:
    model, traced = model_of(ops), []

    def examined(model: Model, options: Options) -> report.Report:
        result = report.examine(model, options)
        traced[:] = time.perf_counter(), time.process_time()
        return result

    async def drive(pilot: Pilot[object]) -> None:
        while not (app.view and app.view.rows.room.height and app.view.details.lines):
            await asyncio.sleep(0.02)
        await painted(app)
        paint = time.perf_counter() - traced[0], time.process_time() - traced[1]
        while not app.view.sheet.outline:
            await asyncio.sleep(0.1)
        paint += (time.process_time() - traced[1],)
        await press(app, ["plus"])
        costs = {name: await press(app, keys) for name, keys in KEYS.items()}
        path.write_text(json.dumps([paint, costs]))
        app.exit()

    vars(subjects)["examined"] = examined
    app = Browser(subjects.OneModel(lambda: model, Options()))
    app.run(auto_pilot=drive)


def main() -> None:
    ops = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "figures.json")
        child, terminal = pty.fork()
        if child == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            os.environ.update(TERM="xterm-256color", COLORTERM="truecolor")
            measure(ops, path)
            os._exit(0)
        with suppress(OSError):
            while os.read(terminal, 1 << 16):
                pass
        os.waitpid(child, 0)
        (wall, cpu, blocks), costs = json.loads(path.read_text())
    print(f"{ops:,} ops: first paint {wall:.2f} s after the trace's end ({cpu:.2f} s of CPU)")
    print(f"the blocks and their costs are there after {blocks:.1f} s of CPU")
    costs["all keys"] = [cost for group in costs.values() for cost in group]
    for name, group in costs.items():
        print(f"{name:16} median {median(group):5.1f} ms of CPU, worst {max(group):6.1f}")


if __name__ == "__main__":
    main()
