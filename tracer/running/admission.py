"""Refuses a model with effects, as far as that can be told without its framework.

TensorFlow, onnxruntime, XLA, PyTorch and ExecuTorch have registries, and
`tracer.frameworks.guards` asks them again in the worker. The other runtimes have none: there the
format's own ops, which have no effects, may run, and those additions to it that have a rule.
"""

from __future__ import annotations

from tracer.dialects.registry import rule_for
from tracer.effects import known
from tracer.effects.refusal import refusal
from tracer.engine.record import Trace
from tracer.frameworks.runtimes import Runtime
from tracer.ir.graph import Model, Node
from tracer.running import process

_JUDGED_IN_WORKER = ("executorch", "onnx", "ort", "stablehlo", "tensorflow", "tfjs")


def admitted(trace: Trace) -> Runtime:
    """The runtime that may have a model. Raises InputError if there is none."""
    model = trace.model
    for node in known.all_nodes(model):
        if effect := known.effect_of(node) or _doubt(node, model):
            raise refusal(known.spelled(node), node.name, effect)
    return process.runtime_of(trace)


def _doubt(node: Node, model: Model) -> str | None:
    if model.format in _JUDGED_IN_WORKER:
        return None
    name = known.name_of(node)
    if node.dialect == "tensorflow" and name in known.PATH_OPERANDS:  # a Flex op has no gate
        return known.path_effect(name)
    is_added = node.extension or (node.dialect == "openvino" and not (node.version or node.rule))
    is_source = not node.inputs and node.dialect == "openvino"
    if name == "XlaCallModule" or (is_added and not is_source and not rule_for(node)[0]):
        return known.UNKNOWN
    return None
