"""Writes a list of layers to keep in float as the option that after's quantiser takes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tracer.compare.measured import Exclusion
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.quantization import DynamicQuantize, FakeQuantize, Rescaling
from tracer.running.accuracy.kinds import function_of
from tracer.running.accuracy.layers import PairedLayer, PairedLayers
from tracer.steps.record import Visit

_ROUNDING = Cast | Copy | Rescaling | FakeQuantize | DynamicQuantize
_ORT_SUFFIX = re.compile(r"_(quant|Q\d)$")  # of an op that onnxruntime has replaced


def exclusion(layers: PairedLayers, kept: Sequence[PairedLayer]) -> Exclusion | None:
    """The option, or None if no quantiser is known for the format or an op has no name."""
    before, after = (side.trace.model.format for side in layers.sides)
    # What a quantiser adds only rounds, and was not in the model that it was given.
    working = [op for layer in kept for op in layer.ops(1) if not _only_rounds(op)]
    if after == "onnx":
        is_half = not any(name.startswith("int") for name in layers.sides[1].precisions.values())
        if before == "onnx":
            working = [op for layer in kept for op in _listed(layer, is_half)]
        # An op that only rearranges is quantised only along with its operand.
        if not all(_has_name(op) or all(step.is_move for step in op.steps) for op in working):
            return None
        names = [op.node.name for op in working if _has_name(op)]
        if before != "onnx":
            names = [_ORT_SUFFIX.sub("", name) for name in names]
        # Its dynamic quantiser first turns a Gemm into a MatMul, under another name.
        made = {_ORT_SUFFIX.sub("", op.node.name) for layer in kept for op in layer.ops(1)}
        names = [f"{name}_MatMul" if f"{name}_MatMul" in made else name for name in names]
        found = Exclusion(
            "onnxruntime", "node_block_list" if is_half else "nodes_to_exclude", names
        )
    elif after == "openvino":
        given = {op.node.name for op in layers.sides[0].trace.visits()}
        working = [op for op in working if "nncf_smooth_quant" not in op.node.name]
        # OpenVINO numbers the ops that it adds, and numbers them otherwise each time it converts.
        numbered = [op for op in working if _is_numbered(op) and op.node.name not in given]
        if any(map(_reads_levels, numbered)):
            return None
        names = [op.node.name for op in working if op not in numbered]
        found = Exclusion("NNCF", "ignored_scope", names)
    elif after == "tflite":  # its quantiser knows an op by the name of its result
        results = [value for op in working for value in op.node.outputs[:1] if value]
        found = Exclusion("TFLite", "denylisted_nodes", [one.name or one.id for one in results])
    elif after == "coreml":
        found = Exclusion("coremltools", "op_name_configs", [op.node.name for op in working])
    else:
        return None
    return found._replace(names=list(dict.fromkeys(found.names)))


def _has_name(op: Visit) -> bool:
    """Whether the file names the op. The ONNX reader gives a nameless op its result's name."""
    return not any(value and value.id == op.node.name for value in op.node.outputs[:1])


def _is_numbered(op: Visit) -> bool:
    return op.node.name.removeprefix(f"{op.node.op}_").isdigit()


def _reads_levels(op: Visit) -> bool:
    """Whether an op is quantised itself. One that only rearranges passes the levels on."""
    steps = [ref.step for ref in op.inputs if ref and ref.step]
    is_fed = any(isinstance(step.meaning, FakeQuantize) for step in steps)
    return is_fed and not all(step.is_move for step in op.steps)


def _only_rounds(op: Visit) -> bool:
    return all(isinstance(step.meaning, _ROUNDING) for step in op.steps)


def _listed(layer: PairedLayer, is_half: bool) -> Iterator[Visit]:
    """Before's ops in a layer. A later ReLU is left out: onnxruntime follows the op before it."""
    for at, op in enumerate(layer.ops(0)):
        if is_half or not at or any(function_of(step) != "relu" for step in op.steps):
            yield op
