"""TFJS has fused ops that TensorFlow lacks, or has for some activations only."""

from __future__ import annotations

from typing import Any

_CORES = {
    "_FusedConv2D": ("Conv2D", "strides padding dilations data_format explicit_paddings"),
    "FusedDepthwiseConv2dNative": (
        "DepthwiseConv2dNative",
        "strides padding dilations data_format explicit_paddings",
    ),
    "_FusedMatMul": ("MatMul", "transpose_a transpose_b"),
}
# In a function a tensor is named by its op's output argument.
_RESULTS = {"MatMul": "product", "Neg": "y", "Sigmoid": "y", "Tanh": "y"}
_RESULTS |= dict.fromkeys(("AddV2", "Sub", "Mul"), "z")
_RESULTS |= dict.fromkeys(("Relu", "Relu6", "Elu", "LeakyRelu"), "activations")
_FLOAT = 1


class _Chain:
    """Collects the plain nodes that replace one fused node of TFJS."""

    def __init__(self, fused: Any, in_function: bool) -> None:
        self._fused, self._in_function = fused, in_function
        self.nodes: list[Any] = []

    def add(self, op: str, *inputs: str, kept: str = "") -> str:
        fused = self._fused
        node = type(fused)(name=f"{fused.name}/unfused_{len(self.nodes)}", op=op, input=inputs)
        node.attr["T"].type = (fused.attr["T"].type if "T" in fused.attr else 0) or _FLOAT
        for key in kept.split():
            if key in fused.attr:
                node.attr[key].CopyFrom(fused.attr[key])
        self.nodes.append(node)
        return f"{node.name}:{_RESULTS.get(op, 'output')}:0" if self._in_function else node.name

    def prelu(self, x: str, slope: str) -> str:
        below = self.add("Mul", self.add("Relu", self.add("Neg", x)), slope)
        return self.add("Sub", self.add("Relu", x), below)


def unfused(node: Any, *, in_function: bool) -> list[Any]:
    """Returns plain nodes that do a fused node's work, and makes it an Identity of their result.

    TensorFlow lacks some fused ops of TFJS, and has others for a few activations only.
    """
    if node.op != "Prelu" and node.op not in _CORES:
        return []
    chain = _Chain(node, in_function)
    first, second, *extras = [one for one in node.input if not one.startswith("^")]
    if node.op == "Prelu":
        result = chain.prelu(first, second)
    else:
        op, kept = _CORES[node.op]
        result = chain.add(op, first, second, kept=kept)
        for step in (name.decode() for name in node.attr["fused_ops"].list.s):
            if step == "BiasAdd" and op == "MatMul":  # TFJS fuses any addend that broadcasts
                result = chain.add("AddV2", result, extras.pop(0))
            elif step == "BiasAdd":
                result = chain.add(step, result, extras.pop(0), kept="data_format")
            elif step == "Prelu":
                result = chain.prelu(result, extras.pop(0))
            elif step != "NoOp":
                result = chain.add(step, result)
            if step == "LeakyRelu" and "leakyrelu_alpha" in node.attr:
                chain.nodes[-1].attr["alpha"].CopyFrom(node.attr["leakyrelu_alpha"])
    node.op = "Identity"
    node.input[:] = [result, *[one for one in node.input if one.startswith("^")]]
    node.ClearField("attr")
    node.attr["T"].CopyFrom(chain.nodes[0].attr["T"])
    return chain.nodes
