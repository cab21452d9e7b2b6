"""Work that must not be slow or large, each with its limit. The status is 1 if one is passed.

To add rows, write a function that yields them, and name it in `GROUPS`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from commands import commands
from loaders import loaders
from rows import TRACE, Models, Row, measured
from speed import ONNX, made


def inference(models: Models) -> Iterator[Row]:
    path = made(models.folder, "deep", "20000", "--varied")
    rival = [sys.executable, "-c", ONNX, path]
    yield Row("20,000 varied nodes", [TRACE, path], 0.7, 0.5, "onnx inference", rival, runs=15)


def absent_constants(models: Models) -> Iterator[Row]:
    paths = {"400 nodes": models.made("absent", 400)}
    if models.kokoro:
        paths["Kokoro"] = models.made("bare", models.kokoro)
    for name, path in paths.items():
        unaided = [TRACE, path, "--no-assume"]
        yield Row(f"{name}, all constants absent", [TRACE, path], 3, 1.5, "`--no-assume`", unaided)


def causes(models: Models) -> Iterator[Row]:
    sound, broken = models.made("convs", 20_000), models.made("errors", 20_000)
    plain = "a plain trace", [TRACE, sound]
    yield Row("`why`, 20,000 nodes", [TRACE, "why", sound, "y0"], 3, 1.5, *plain)
    yield Row("five errors after 20,000 nodes", [TRACE, broken], 3, 1.5, *plain, status=1)


def many_symbols(models: Models) -> Iterator[Row]:
    for kind, how, size in (
        ("broadcasts", "broadcast", 25),
        ("broadcasts", "broadcast", 100),
        ("symbols", "joined", 100),
    ):
        small, large = ([TRACE, models.made(kind, count)] for count in (size, 10 * size))
        yield Row(f"{10 * size:,} inputs, {how}", large, 12, 10, f"{size} inputs", small)


def writing(models: Models) -> Iterator[Row]:
    written = models.folder / "written.onnx"
    for megabytes in (1_000, 2_500):
        path, size = models.made("weights", megabytes), f"{megabytes / 1000:g} GB"
        one_op = ["--around", "/MatMul_0", "--depth", "0"]
        for work, command in (
            (f"`extract` of one op, {size}", [TRACE, "extract", path, *one_op]),
            (f"`annotate`, {size}", [TRACE, "annotate", path]),
        ):
            yield Row(work, [*command, "-o", written, "--force"], 200, 100)
        path.unlink()


GROUPS = {
    group.__name__: group
    for group in (absent_constants, causes, many_symbols, writing, inference, loaders, commands)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, action="append", help="one group of rows")
    parser.add_argument("--kokoro", type=Path, help="Kokoro-82M in ONNX, for one more row")
    arguments = parser.parse_args()
    print("| work | trace | against | measured | limit | aim |")
    print("| --- | --- | --- | --: | --: | --: |")
    all_hold = True
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or GROUPS:
            for row in GROUPS[name](Models(Path(folder), arguments.kokoro)):
                line, holds = measured(row)
                print(line, flush=True)
                all_hold &= holds
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
