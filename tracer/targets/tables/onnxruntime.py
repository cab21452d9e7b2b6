"""ONNX Runtime's CPU provider. The rows are its registry; the rules are checks inside kernels."""

from __future__ import annotations

from tracer.ir.graph import Node
from tracer.targets.kernels import generated
from tracer.targets.limits import Limit, attribute, because, either, every, rank, same, when
from tracer.targets.measures import dim
from tracer.targets.target import FileLimit, Kind, Target, rule


def _key(node: Node) -> str | None:
    if node.rule == "local function" or (node.dialect, node.op) == ("onnx", "Constant"):
        return None
    return node.op if node.dialect == "onnx" else f"{node.dialect}:{node.op}"


def _keeps(length: int, *axes: int) -> Limit:
    """A resize of this rank that leaves these axes alone."""
    return every(rank(length, 0, length), *[same(dim(0, axis), dim("out0", axis)) for axis in axes])


_RULES = [
    rule(
        "Resize Upsample",
        when(
            attribute("mode", "linear", default="nearest"),
            because(
                "a linear resize must have rank 2 or 3, or scale only 2 or 3 spatial axes",
                either(rank(3, 0, 2), _keeps(4, 0, 1), _keeps(4, 0, 3), _keeps(5, 0, 1)),
            ),
        ),
        when(
            attribute("mode", "cubic", default="nearest"),
            because(
                "a cubic resize must have rank 2, or scale only the height and width of an image",
                either(_keeps(2), _keeps(4, 0, 1), _keeps(4, 0, 3)),
            ),
        ),
    ),
]

TARGET = Target(
    name="onnxruntime",
    formats=["onnx"],
    releases=[f"1.{minor}" for minor in range(16, 33)],
    source="the kernel registry of each release's CPU provider, and probes of its kernels",
    rows=generated("onnxruntime"),
    rules=_RULES,
    file_limits=[
        FileLimit(number, int(most), releases)
        for line in generated("onnxruntime_files").splitlines()[1:]
        for number, most, releases in [line.split("\t")]
    ],
    key=_key,
    at_load=(Kind.OP, Kind.CUSTOM, Kind.VERSION, Kind.TYPE),
    casts={"float16": "float32"},
    version_word="opset",
)
