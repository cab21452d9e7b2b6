"""The dialect's table, and a layer call's arguments, settings and inner layers.

A layer's op name is its class. A function's is ops.Class or tf.function.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.dims import CauseKind
from tracer.facts.scope import Unknowable
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Node
from tracer.meanings.layout import channels_first, channels_last
from tracer.steps.record import Ref

_WEIGHTS = "kernel bias depthwise pointwise recurrent embeddings alpha beta gamma activity"
_TRAINING = (
    "trainable seed rate noise_shape stddev dropout recurrent_dropout momentum renorm "
    "renorm_clipping renorm_momentum synchronized unit_forget_bias moving_mean_initializer "
    "moving_variance_initializer l1 l2 power_iterations"
)
_BOOKKEEPING = (
    "name dtype args weights function build_config batch_input_shape input_length "
    "implementation unroll use_cudnn flash_attention query_shape key_shape value_shape sparse"
)

dialect = Dialect(
    [
        *[
            f"{weight}_{kind}"
            for weight in _WEIGHTS.split()
            for kind in ("initializer", "regularizer", "constraint")
        ],
        *_TRAINING.split(),
        *_BOOKKEEPING.split(),
    ]
)


def give_up_as_custom(op: Lowering, name: str = "") -> NoReturn:
    """Gives up on the op, or on the layer `name` inside it, as custom code that has no rule."""
    op.scope.report("unknown-op", "warning")
    raise Unknowable(op.scope.cause(CauseKind.UNKNOWN_OP, name or op.node.op))


def setting(op: Lowering, name: str) -> Any:
    """A config entry that the built-in layer always has. Without it, the layer is custom.

    Keras 2 does not mark custom classes, and many are called Attention or LayerNormalization.
    """
    return op.attr(name) if name in op.node.attributes else give_up_as_custom(op)


def resolved(op: Lowering, item: Any) -> Any:
    """An argument with each tensor in it replaced by its Ref."""
    if isinstance(item, list):
        return [resolved(op, member) for member in item]
    if not isinstance(item, dict):
        return item
    if type(item.get("input")) is int:
        return op.input(item["input"])
    return {key: resolved(op, member) for key, member in item.items()}


def tensors_in(item: Any) -> Iterator[Ref]:
    if isinstance(item, Ref):
        yield item
    elif isinstance(item, list | dict):
        for member in item.values() if isinstance(item, dict) else item:
            yield from tensors_in(member)


def arguments(op: Lowering, *names: str) -> list[Any]:
    """The call's arguments for the parameters `names`, with None for one that is not given."""
    args, kwargs = op.node.attributes["args"], op.node.attributes["kwargs"]
    unread = [item for key, item in kwargs.items() if key not in names]
    if all(one in (None, False) or (isinstance(one, list) and not any(one)) for one in unread):
        op.ignore("kwargs")
    return [
        resolved(op, args[place] if place < len(args) else kwargs.get(name))
        for place, name in enumerate(names)
    ]


def carries_mask(data: Ref) -> bool:
    """Whether an earlier layer may have attached a mask to the tensor. Files need not say so."""
    visit = data.visit
    while visit and visit.node.op != "Masking" and not visit.node.attributes.get("mask_zero"):
        visit = next((ref.visit for ref in visit.inputs if ref), None)
    return visit is not None


def inputs_of(op: Lowering) -> list[Ref]:
    """The tensors in the first argument. Floats are cast to the layer's compute type."""
    found = list(tensors_in(arguments(op, "inputs"))) or op.inputs(1)
    return [in_compute_dtype(op, one) if one.fact.dtype in FLOATS else one for one in found]


def float_input(op: Lowering) -> Ref:
    """The first input in the layer's compute type, even if it is an integer."""
    return in_compute_dtype(op, inputs_of(op)[0])


def in_compute_dtype(op: Lowering, data: Ref) -> Ref:
    return cast(op, data, compute_dtype(op))


def compute_dtype(op: Lowering) -> str:
    """The compute type in the layer's dtype policy, such as mixed_float16 or int8_from_float32."""
    policy = op.node.attributes.get("dtype")
    if isinstance(policy, dict):
        config = policy.get("config") or {}
        policy = config.get("source_name") or config.get("name") or config.get("default_policy")
    name = str(policy).rpartition("_")[2]
    # Keras 2 gives a first layer the type of the model's input, which may be an integer.
    return name if name in FLOATS else "float32"


def layout_of(data_format: str | None, spatial: int) -> str:
    return (channels_first if data_format == "channels_first" else channels_last)(spatial)


def layout(op: Lowering) -> str:
    """The layer's layout, such as "NHWC"."""
    return layout_of(op.attr("data_format", None), spatial_count(op))


def spatial_count(op: Lowering) -> int:
    """The digit in a class name such as Conv3D, and 2 if there is none."""
    return next((int(letter) for letter in op.node.op if letter.isdigit()), 2)


def per_axis(op: Lowering, value: Any, count: int) -> list[int]:
    """An integer for each of `count` axes. A single integer applies to all."""
    values = list(value) if isinstance(value, list) else [value]
    values *= count if len(values) == 1 else 1
    if len(values) != count or not all(type(one) is int for one in values):
        op.invalid(f"{value} is neither one integer nor {count}")
    return values


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value]


def apply_layer(
    op: Lowering,
    layer: Mapping[str, Any],
    inputs: Sequence[Ref],
    weights: Mapping[str, int] | None = None,
    **changes: Any,
) -> list[Ref]:
    """Lowers an inner layer from its config.

    `weights` has indices into the outer node's operands.
    """
    name, weights = str(layer["class_name"]), weights or {}
    rule = dialect.rule(name, op.node.version) or give_up_as_custom(op, name)
    attributes = {
        **layer["config"],
        **changes,
        "args": [[{"input": place} for place in range(len(inputs))]],
        "kwargs": {},
        "weights": {role: place for place, role in enumerate(weights, len(inputs))},
    }
    node = Node(op.node.name, "keras", name, (), op.node.outputs, attributes, op.node.version)
    inner = op.inner(node, [*inputs, *map(op.input, weights.values())])
    made = rule(inner)
    if inner.unread():  # Then the outer attribute that holds this config counts as unread too.
        op.read = tuple(key for key in op.read if not key.endswith(("layer", "layers", "cell")))
    return list(tensors_in(made if isinstance(made, Ref) else list(made or ())))
