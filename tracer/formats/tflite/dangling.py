"""Finds the activations that an op reads and no op makes.

The file stores such a tensor as it stores a weight whose bytes a tool has stripped. LiteRT can run
neither. But a stripped model is still worth tracing, so in doubt the tensor is taken for a weight.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.ir.graph import Node, Value
from tracer.ir.types import Declared

# Ops whose first operand is an activation in all but contrived models.
_ON_ACTIVATIONS = """
    AVERAGE_POOL_2D CONV_2D CONV_3D DEPTHWISE_CONV_2D ELU GELU HARD_SWISH L2_POOL_2D LEAKY_RELU
    LOGISTIC LOG_SOFTMAX MAX_POOL_2D PRELU RELU RELU6 RELU_N1_TO_1 SOFTMAX TANH
"""
# Ops without a kernel. A tool that strips only the largest weight would not take one of theirs.
_WITHOUT_KERNELS = """
    ADD CAST CONCATENATION DIV EXPAND_DIMS MAXIMUM MEAN MINIMUM MUL PACK PAD REDUCE_MAX RESHAPE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SHAPE SLICE SPLIT SQUEEZE STRIDED_SLICE SUB SUM
    TRANSPOSE
"""
_INDEX_TYPES = ("int32", "int64")  # stripping leaves these, since shapes depend on them


def dangling(nodes: Sequence[Node], dataless: Mapping[Value, Declared | None]) -> list[Value]:
    """Those of `dataless` that are activations. It has the tensors without a maker or bytes."""
    on_activations, without_kernels = _ON_ACTIVATIONS.split(), _WITHOUT_KERNELS.split()
    is_only_one = len(dataless) == 1 and _keeps_weights(nodes)
    found: dict[Value, None] = {}
    for node in nodes:
        for place, value in enumerate(node.inputs):
            # LiteRT lets a RESHAPE's target go without data, and takes the op's options instead.
            if value is None or value not in dataless or (node.op, place) == ("RESHAPE", 1):
                continue
            stated = dataless[value] or Declared(None, None)
            is_no_kernel = node.op in without_kernels or (node.op, place) == ("FULLY_CONNECTED", 0)
            if (
                None in (stated.shape or ())
                or (place == 0 and node.op in on_activations)
                or (is_only_one and is_no_kernel)
            ):
                found[value] = None
    return list(found)


def _keeps_weights(nodes: Sequence[Node]) -> bool:
    """Whether any weight still has its bytes."""
    constants = (value.constant for node in nodes for value in node.inputs if value)
    return any(
        one
        and one.size > 1
        and one.dtype not in _INDEX_TYPES
        and isinstance(one.payload, memoryview)
        for one in constants
    )
