"""A node against what its loader was seen to take, in the formats that publish no schemas.

`python -m tests.invalid.make` writes the tables. A line has an op, a range of versions, the counts
of inputs and of outputs that the loader lets pass, and the words that some attributes may be. An
attribute without words is required.

    Pad 1-11 3-4 * pad_mode=constant,edge,reflect,symmetric
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from tracer.engine.validity.faults import choice_fault, count_faults, fault, invalid, nearest, span
from tracer.ir.dtypes import bit_width
from tracer.ir.graph import Node
from tracer.steps.finding import Finding

FOLDER = os.path.join(os.path.dirname(__file__), "tables")
_AGAIN = "convert the model again"
_MOST_VERSIONS = 255  # of a TFLite op; the busiest gains about two a year
_UNSIZED_TYPES = ("boolean", "dynamic", "string", "undefined", "unspecified")


class ProbedOp(NamedTuple):
    versions: tuple[int, int]
    inputs: tuple[int, int]
    outputs: tuple[int, int]
    choices: dict[str, list[str]]


def tflite_faults(node: Node) -> Iterator[Finding]:
    """A version past the last is only newer than the table."""
    if node.version > _MOST_VERSIONS:
        yield fault("wrong-opset", f"no op has the version {node.version:,}", _AGAIN, stops=False)
    for row in _rows("tflite", node.op) if not node.extension else ():
        if node.version < (first := row.versions[0]):
            what = f"it has version {node.version}, and {node.op} starts at {first}"
            yield fault("wrong-opset", what, _AGAIN, stops=False)
        elif node.version <= row.versions[1]:
            yield from _row_faults(node, row, node.attributes)
            yield from _option_faults(node)


def _option_faults(node: Node) -> Iterator[Finding]:
    """What options say of the counts, and the codes that no type will ever have."""
    options = node.attributes
    if not options and node.op in ("MIRROR_PAD", "SHAPE"):
        yield invalid("its options are missing")
    if count := options.get("values_count"):
        yield from count_faults(len(node.inputs), (count, count), "input")
    if "kernel_type" in options and node.op == "LSTM":
        inputs, outputs = ((5, 5), 4) if options["kernel_type"] == "BASIC" else ((20, 24), 1)
        yield from count_faults(len(node.inputs), inputs, "input")
        yield from count_faults(len(node.outputs), (outputs, outputs), "output")
    if node.op.startswith("BIDIRECTIONAL") or options.get("weights_format") == "DEFAULT":
        count = 1 if options.get("merge_outputs") or "weights_format" in options else 2
        yield from count_faults(len(node.outputs), (count, count), "output")
    for name, value in options.items():
        if name.endswith("_type") and type(value) is str and value.startswith("code -"):
            yield invalid(f"its attribute {name} is {value}, which is no type")


def openvino_faults(node: Node) -> Iterator[Finding]:
    """Legacy layers and extensions have no opset, and the last opset may still grow."""
    if not node.version or node.rule:
        return
    rows = _rows("openvino", node.op)
    if row := next((r for r in rows if r.versions[0] <= node.version <= r.versions[1]), None):
        stated = row.choices.keys() & node.attributes.keys()
        yield from _row_faults(node, row, {k: str(node.attributes[k]).lower() for k in stated})
        return
    if node.version >= _last_opset():
        return
    what = f"opset {node.version} has no {node.op}"
    if rows:
        first, last = rows[0].versions[0], rows[-1].versions[1]
        what += f"; it is in {span(first, sys.maxsize if last >= _last_opset() - 1 else last)}"
    elif near := nearest(node.op.lower(), _lines("openvino")):
        what += f"; the nearest is {_lines('openvino')[near][0].split()[0]}"
    yield fault("wrong-opset", what, "correct the layer, or convert the model again", stops=False)


def stablehlo_faults(node: Node) -> Iterator[Finding]:
    if node.op.startswith("stablehlo."):
        for row in _rows("stablehlo", node.op.partition(".")[2]):
            yield from _row_faults(node, row, node.attributes)


def _row_faults(node: Node, row: ProbedOp, attributes: Mapping[str, object]) -> Iterator[Finding]:
    yield from count_faults(len(node.inputs), row.inputs, "input")
    yield from count_faults(len(node.outputs), row.outputs, "output")
    for name, allowed in row.choices.items():
        if not allowed and name not in attributes:
            yield invalid(f"its attribute {name} is missing")
        value = attributes.get(name) if allowed else None
        for word in value if isinstance(value, list) else [value]:
            if allowed == ["type"]:
                if word and not bit_width(str(word)) and word not in _UNSIZED_TYPES:
                    yield choice_fault(name, word, ["i32", "i64", "f32", "or another type"])
            elif word and word not in allowed:
                yield choice_fault(name, word, allowed)


@cache
def _lines(table: str) -> dict[str, list[str]]:
    """By the op's name in lower case, since OpenVINO takes any."""
    lines: dict[str, list[str]] = {}
    with open(os.path.join(FOLDER, f"{table}.txt"), encoding="utf-8") as file:
        for line in file.readlines()[1:]:
            lines.setdefault(line.partition(" ")[0].lower(), []).append(line)
    return lines


@lru_cache(maxsize=1024)
def _rows(table: str, op: str) -> list[ProbedOp]:
    rows = []
    for line in _lines(table).get(op.lower(), ()):
        _, versions, inputs, outputs, *choices = line.split()
        words = {name: listed for name, *listed in (re.split("[=,]", one) for one in choices)}
        rows.append(ProbedOp(_range(versions), _range(inputs), _range(outputs), words))
    return rows


def _range(text: str) -> tuple[int, int]:
    """From "2", "2-4", "2-" or "*"."""
    low, dash, high = text.replace("*", "0-").partition("-")
    return int(low), int(high or sys.maxsize) if dash else int(low)


def _last_opset() -> int:
    return _rows("openvino", "Parameter")[-1].versions[1]
