"""Traces every module under a folder of MLIR files, and compares with the declared types.

    python benchmarks/stablehlo_testdata.py path/to/stablehlo/stablehlo/testdata

The folder is that of https://github.com/openxla/stablehlo. Declared result types are ignored while
tracing. The exit status is 1 if a file is not read, gets an error or a warning, or has a type that
differs from the inferred one.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tracer.dims import CauseKind, symbols, unknown_cause
from tracer.engine.record import Options, Trace
from tracer.engine.walk import trace_once
from tracer.facts.fact import Fact
from tracer.formats.source import Choices, Source
from tracer.formats.stablehlo import read
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.ir.types import Declared

SEPARATOR = re.compile(rb"^// -----.*", re.M)  # between the modules of one test file


def results(trace: Trace) -> Iterator[tuple[Value, Fact]]:
    """Every op's results, those in bodies included."""
    for visit in trace.visits():
        for value, ref in zip(visit.node.outputs, visit.outputs):
            if value and ref and not value.constant:
                yield value, trace.knowledge.refresh(ref.fact)


def verdict(declared: Declared, fact: Fact) -> str:
    if declared.dtype != fact.dtype:
        return "wrong"
    if declared.shape is None:
        return "exact"
    if fact.shape is None:
        return "vague"
    if len(declared.shape) != len(fact.shape):
        return "wrong"
    found = "exact"
    for stated, size in zip(declared.shape, fact.shape):
        if isinstance(stated, int) and isinstance(size, int) and stated != size:
            return "wrong"
        if unknown_cause(size) or (isinstance(stated, int) and stated != size):
            return "vague"
        if any(one.cause.kind is not CauseKind.INPUT for one in symbols(size)):
            found = "by an input's value"
    return found


def check(text: bytes, counts: Counter[str]) -> Iterator[str]:
    """Counts the verdicts on one module, and yields what is amiss."""
    try:
        model = read(Source(text), Choices())
    except InputError as error:
        yield f"not read: {error}"
        return
    trace = trace_once(model, Options(ignore_declared=True))
    for finding in trace.findings:
        if finding.severity != "note":
            yield f"{finding.severity} {finding.code} at {finding.site.node.name} {finding.details}"
    for value, fact in results(trace):
        if value.declared:
            counts[found := verdict(value.declared, fact)] += 1
            if found == "wrong":
                yield f"{value.id} is {value.declared}, traced {fact.dtype} {fact.shape}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.rglob("*.mlir"))
    if not paths:
        parser.error("there is no .mlir file in this folder")
    counts: Counter[str] = Counter()
    failed = 0
    for path in paths:
        modules = [part for part in SEPARATOR.split(path.read_bytes()) if b"func" in part]
        faults = [fault for module in modules for fault in check(module, counts)]
        failed += bool(faults)
        for fault in faults[:2]:
            print(f"{path.name}: {fault}")
    print(f"{len(paths) - failed} of {len(paths)} files agree; {counts.total():,} results:")
    print(", ".join(f"{count:,} {name}" for name, count in counts.most_common()))
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
