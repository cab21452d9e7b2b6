"""The role of one native op, and its traits, as its steps show them.

A role is a kind of block, or one of these. A "move" only rearranges, selects or converts. A
"product" multiplies two tensors of data. An "affine" op scales or shifts by constants. "arithmetic"
is any other elementwise op. An "op" is anything else that has a rule.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeAlias

from tracer.analyses.outline.block import NO_TRAITS, Traits
from tracer.dims import Dim, product
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Meaning
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.recurrent import Recurrent
from tracer.meanings.reduce import BatchNorm, Norm, Reduce, Softmax
from tracer.meanings.resize import Resize
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.views import quotient
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.record import Ref, Step

FoundTraits: TypeAlias = dict[str, "bool | int | str | tuple[int, ...]"]

ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "general_relu", "prelu", "thresholded_relu", "elu", "celu"),
    *("selu", "gelu", "gelu_tanh", "swish", "hard_swish", "mish", "sigmoid", "hard_sigmoid"),
    *("log_sigmoid", "tanh", "scaled_tanh", "softplus", "softsign", "clip"),
}
LINEAR = {"add", "sub", "mul", "div", "neg", "affine"}

# By the meaning's class, so that no module is loaded for a model that has none of its ops.
_ROLES = {
    name: role
    for role, names in {
        "attention": "Attention LinearAttention",
        "recurrent": "Recurrent",
        "experts": "Experts GroupedMatMul",
        "conv": "Conv ConvTranspose",
        "softmax": "Softmax",
        "norm": "Norm BatchNorm ResponseNorm",
        "pool": "Pool",
        "resize": "Resize",
        "reduce": "Reduce",
        "concat": "Concat",
        "arithmetic": "Rotary WriteCache Paste ScatterND ScatterElements ScatterSlabs",
        "move": "Copy Cast Bitcast Reshape Flatten InsertAxes DropAxes Transpose View Slice Crop "
        "Split Unstack Pad Tile BroadcastTo Reverse SpaceToBatch Quantize Dequantize FakeQuantize "
        "DynamicQuantize Variable ReadState WriteState AsComplex AsPairs ShapeOf Sizes Fill Range",
    }.items()
    for name in names.split()
}
_GATHERS = {"Gather", "GatherND", "GatherElements", "GatherSlabs"}
# The words in the names of steps that have shapes alone. The first that fits counts.
_BY_NAME = (
    *(("attention_mask", "op"), ("attention_projections", "dense"), ("lstm", "recurrent")),
    *(("gru", "recurrent"), ("attention", "attention"), ("encoder_layer", "attention")),
    *(("rotary", "arithmetic"), ("dropout", "move"), ("batch_norm", "norm"), ("cache", "move")),
)
# An op with steps of several roles has the first of these.
_RANKS = {
    role: rank
    for rank, role in enumerate(
        (
            *("attention", "recurrent", "experts", "conv", "dense", "product", "lookup", "softmax"),
            *("norm", "pool", "resize", "op", "reduce", "concat", "add", "arithmetic"),
            *("activation", "affine", "move"),
        )
    )
}


def role_of(steps: Sequence[Step], fixed: Collection[Ref]) -> tuple[str, Step | None]:
    """An op's role, and the step that gives it. `fixed` are weights that other ops worked out."""
    if len(steps) == 1:
        return _role(steps[0], fixed), steps[0]
    found, made = [], {ref for step in steps for ref in step.operands if is_fixed(ref, fixed)}
    for step in steps:
        if step.operands and made.issuperset(step.operands) and type(step.meaning) is not Attention:
            made.update(step.results)
        else:
            found.append((_role(step, made), step))
    roles = [role for role, _ in found]
    if "softmax" in roles and roles.count("product") > 1 and "attention" not in roles:
        return "attention", found[roles.index("softmax")][1]
    if not found:
        return ("move", steps[0]) if steps else ("unknown", None)
    return min(found, key=lambda pair: _RANKS[pair[0]])


def is_fixed(ref: Ref, fixed: Collection[Ref]) -> bool:
    """Whether a tensor is a weight: a constant, made from constants, or one of `fixed`."""
    return ref.origin is None or ref.constant is not None or ref in fixed


def _role(step: Step, fixed: Collection[Ref]) -> str:
    meaning, name = step.meaning, type(step.meaning).__name__
    if role := _ROLES.get(name):
        return role
    free = [ref for ref in step.operands if not is_fixed(ref, fixed)]
    if type(meaning) is Pointwise or type(meaning) is PerChannel:
        function = meaning.function
        if len(free) > 1:
            return "add" if function == "add" else "arithmetic"
        if function in ACTIVATIONS or (function == "max" and len(step.operands) == 2):
            return "activation"
        return "affine" if function in LINEAR else "arithmetic"
    if type(meaning) is MatMul or type(meaning) is Einsum:
        return "move" if len(step.operands) < 2 else "product" if len(free) > 1 else "dense"
    if name in _GATHERS:
        table = step.operands[0]
        is_table = table not in free and len(table.fact.shape or ()) > 1
        return "lookup" if is_table and table.fact.dtype not in ("int32", "int64") else "move"
    if type(meaning) is ShapeOnly:
        return next((role for word, role in _BY_NAME if word in meaning.name.lower()), "op")
    return "op"


def traits_of(role: str, main: Step, steps: Sequence[Step], fixed: Collection[Ref]) -> Traits:
    """The traits that an op's steps state directly, such as a kernel or a fused activation."""
    if role not in _WITH_TRAITS:
        return NO_TRAITS
    found = _settings(main, fixed)
    if role == "recurrent":
        found["directions"] = len({getattr(one.meaning, "reverse", False) for one in steps})
    elif role != "lookup":
        for step in steps[steps.index(main) :]:
            meaning = step.meaning
            if isinstance(meaning, Pointwise | PerChannel) and meaning.function in ACTIVATIONS:
                found["activation"] = meaning.function
            elif isinstance(meaning, BatchNorm | Norm):
                found["norm"] = norm_name(step, steps)
    return found


_WITH_TRAITS = {
    "conv",
    "dense",
    "lookup",
    "recurrent",
    "norm",
    "activation",
    "pool",
    "resize",
    "reduce",
}
_WITH_TRAITS |= {"add", "softmax"}


def _settings(step: Step, fixed: Collection[Ref]) -> FoundTraits:
    meaning, operands = step.meaning, step.operands
    found: dict[str, object] = {}
    if isinstance(meaning, Conv | ConvTranspose):
        shape = operands[1].fact.shape or ()
        sizes = dict(zip(meaning.kernel, shape))
        found["kernel"] = tuple([n for letter, n in sizes.items() if letter not in "OIG"])
        layout = getattr(meaning, "result", None) or meaning.data
        found["channels"] = dict(zip(layout, _result_shape(step))).get("C")
        found["stride"] = _above_one(meaning.window.strides)
        found["dilation"] = _above_one(meaning.window.dilations)
        found["transposed"] = isinstance(meaning, ConvTranspose)
        channels = dict(zip(meaning.data, operands[0].fact.shape or ())).get("C")
        groups, each = sizes.get("G", meaning.groups), sizes.get("I")
        if groups is None and isinstance(channels, int) and isinstance(each, int) and each:
            groups = channels // each
        if groups not in (1, None):
            found["depthwise" if groups == channels else "groups"] = groups == channels or groups
    elif isinstance(meaning, MatMul | Einsum):
        weights = next((ref for ref in reversed(operands) if is_fixed(ref, fixed)), operands[-1])
        size, summed = weights.fact.size, contracted(step)
        if type(meaning) is MatMul and weights is operands[1] and len(weights.fact.shape or ()) > 1:
            found["width"] = (weights.fact.shape or ())[-1 - meaning.transpose_right]
        elif size and isinstance(summed, int) and summed:
            found["width"] = quotient(size, summed)
    elif isinstance(meaning, Pool):
        found = {"function": meaning.function, "kernel": tuple(meaning.size)}
        found["stride"] = _above_one(meaning.window.strides)
    elif isinstance(meaning, Resize):
        found["function"] = meaning.mode
    elif isinstance(meaning, Reduce):
        found["function"] = meaning.function
    elif isinstance(meaning, Recurrent):
        found["function"] = meaning.function
        found["width"] = (operands[2].fact.shape or (None,))[-1]
    elif isinstance(meaning, Gather):
        found["table"] = operands[0].fact.shape
    elif isinstance(meaning, Softmax):
        found["log"] = meaning.log
    return known(found)


def known(traits: dict[str, object]) -> FoundTraits:
    """The traits without those that are false, unknown or symbolic."""
    return {
        name: value
        for name, value in traits.items()
        if isinstance(value, int | str | tuple) and value
        if not isinstance(value, tuple) or all(isinstance(one, int) for one in value)
    }


def contracted(step: Step) -> Dim | None:
    """How many products are summed for each element of a result."""
    facts = [ref.fact for ref in (*step.results[:1], *step.operands)]
    if type(step.meaning) is MatMul:
        left, right = (fact.shape or () for fact in facts[-2:])
        sizes = list(left[-2:][:1] if step.meaning.transpose_left else left[-1:])
        sizes += right[-1:] if step.meaning.transpose_right else right[-2:][:1]
        return next((size for size in sizes if isinstance(size, int)), sizes[0] if sizes else None)
    if type(step.meaning).macs is Meaning.macs or any(not fact.shape for fact in facts):
        return None
    size = product(facts[0].shape or ())
    return quotient(step.meaning.macs(*facts), size) if size != 0 else None


def norm_name(step: Step, steps: Sequence[Step] = ()) -> str:
    """Such as "batch", "layer" or "rms". Empty if it may be a layer or an instance norm."""
    meaning, shape = step.meaning, step.operands[0].fact.shape or ()
    if not isinstance(meaning, Norm):
        return "batch"
    if meaning.function != "standard" or meaning.groups > 1:
        return "group" if meaning.function == "standard" else meaning.function
    if len(meaning.axes) != 1 or not shape or not isinstance(shape[meaning.axes[0]], int):
        return ""
    scaled = {one.meaning.axis for one in steps if type(one.meaning) is PerChannel}
    return "" if any((axis - meaning.axes[0]) % len(shape) for axis in scaled) else "layer"


def _result_shape(step: Step) -> Sequence[Dim]:
    return (step.results[0].fact.shape if step.results else None) or ()


def _above_one(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sizes) if any(size != 1 for size in sizes) else ()
