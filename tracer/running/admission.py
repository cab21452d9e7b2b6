"""Refuses to run a model whose ops could touch files, the network, processes or Python.

This is the first check, and needs no framework. TensorFlow, onnxruntime, XLA, PyTorch and
ExecuTorch have registries of their ops, so `tracer.frameworks.guards` checks again in the worker.
The other runtimes have none. They may run the standard ops of their format, which have no effects,
and those custom ops that have a shape rule.
"""

from __future__ import annotations

from tracer.dialects.registry import rule_for
from tracer.effects import known
from tracer.effects.refusal import refusal
from tracer.engine.record import Trace
from tracer.frameworks.runtimes import Runtime
from tracer.ir.graph import Model, Node
from tracer.running import process

_CHECKED_IN_WORKER = ("executorch", "onnx", "ort", "stablehlo", "tensorflow", "tfjs")


def allowed_runtime(trace: Trace) -> Runtime:
    """The runtime for a model. Raises InputError if there is none, or if the model is not safe."""
    model = trace.model
    for node in known.all_nodes(model):
        if effect := known.effect_of(node) or _possible_effect(node, model):
            raise refusal(known.display_name(node), node.name, effect)
    return process.runtime_of(trace)


def _possible_effect(node: Node, model: Model) -> str | None:
    if model.format in _CHECKED_IN_WORKER:
        return None
    name = known.name_of(node)
    if node.dialect == "tensorflow" and name in known.PATH_OPERANDS:  # a Flex op: no guard
        return known.path_effect(name)
    is_custom = node.extension or (node.dialect == "openvino" and not (node.version or node.rule))
    is_source = not node.inputs and node.dialect == "openvino"
    if name == "XlaCallModule" or (is_custom and not is_source and not rule_for(node)[0]):
        return known.UNKNOWN
    return None
