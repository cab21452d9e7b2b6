"""ONNX Runtime's CPU provider."""

from __future__ import annotations

from tracer.ir.graph import Node
from tracer.targets.kernels import read_table, read_table_fields
from tracer.targets.limits import attribute
from tracer.targets.tables import (
    _onnxruntime_images,
    _onnxruntime_indexing,
    _onnxruntime_kernels,
    _onnxruntime_quantized,
)
from tracer.targets.target import FileLimit, ProblemKind, Target, rule


def _key(node: Node) -> str | None:
    if node.rule == "local function" or (node.dialect, node.op) == ("onnx", "Constant"):
        return None
    return node.op if node.dialect == "onnx" else f"{node.dialect}:{node.op}"


TARGET = Target(
    name="onnxruntime",
    formats=["onnx", "ort"],
    releases=[f"1.{minor}" for minor in range(16, 33)],
    source="the kernel registry of each release's CPU provider, and probes of its kernels",
    rows=read_table("onnxruntime"),
    rules=[
        *_onnxruntime_kernels.RULES,
        *_onnxruntime_quantized.RULES,
        *_onnxruntime_images.RULES,
        *_onnxruntime_indexing.RULES,
    ],
    file_limits=[
        FileLimit(number, int(most), releases)
        for number, most, releases in read_table_fields("onnxruntime_files")
    ],
    key=_key,
    at_load=(ProblemKind.OP, ProblemKind.CUSTOM, ProblemKind.VERSION, ProblemKind.TYPE),
    # These releases do not check that a reflected pad fits, and read past the end of the data.
    unchecked=[rule("Pad", attribute("mode", "reflect", default="constant"), releases="-1.24")],
    casts={"float16": "float32"},
    version_word="opset",
)
