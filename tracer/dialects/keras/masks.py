"""Masks, which say which steps of a sequence are real and which are padding.

Keras attaches a mask to a tensor and passes it from layer to layer, without that showing in the
file. So a layer's mask is found by walking back to the Masking or Embedding layer that made it.
"""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, cast
from tracer.dialects.keras.table import arguments, dialect, float_input, tensors_in
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref, Visit

_PASS_MASK_ON = (
    "Activation BatchNormalization Dense Dropout LayerNormalization ReLU SpatialDropout1D"
)
# Keras 2's recurrent layers also pass a mask on. In Keras 3.16 they do not, though the code intends
# it.
_PASS_MASK_ON_IN_KERAS_2 = f"{_PASS_MASK_ON} Bidirectional GRU LSTM RNN SimpleRNN"
# Layers that use a mask, but whose rules here do not look for one.
_USE_MASK = (
    "Add AdditiveAttention Attention Average Concatenate "
    "GroupedQueryAttention Maximum Minimum MultiHeadAttention Multiply Subtract"
)
_MOST_LAYERS = 100  # how many layers are walked back, to bound the time on long chains


def account_for_mask(op: Lowering, attribute: str) -> None:
    """Marks the attribute that makes a mask as read, unless a layer in _USE_MASK may use it."""
    if {*_USE_MASK.split()}.isdisjoint(op.node.attributes.get("_beside_masks", ())):
        op.ignore(attribute)


@dialect.op("Masking")
def masking(op: Lowering) -> Ref:
    data = float_input(op)
    account_for_mask(op, "mask_value")
    present = _present(op, data, op.node.attributes.get("mask_value", 0.0), keeps_axis=True)
    return op.emit(Pointwise("mul"), data, cast(op, present, data.fact.dtype))


def _present(op: Lowering, data: Ref, filler: float, keeps_axis: bool = False) -> Ref:
    return op.emit(Reduce("any", [-1], keeps_axis), applied(op, "not_equal", data, filler))


def mask_of(op: Lowering) -> Ref | bool:
    """The mask of the layer's input. False if it has none; True if it may have an unknown one."""
    attributes = op.node.attributes
    if "_mask" in attributes:  # passed in by the layer that wraps this one
        given: Ref | bool = attributes["_mask"]
        return given
    if mask := next(tensors_in(arguments(op, "sequences", "initial_state", "mask")[2]), None):
        return mask
    is_stated = op.node.version >= 3 and "mask" in attributes["kwargs"]
    return (
        not is_stated and "_beside_masks" in attributes and _inherited_mask(op, op.input(0).visit)
    )


def without_values(op: Lowering, result: Ref) -> Ref:
    """A result with the shape of `result` and no values, for a mask that we cannot follow.

    The step reads the op's inputs. If it read `result`, the diff would take it for an extra op.
    """
    first, *rest = op.inputs()
    if first is None or result.fact.shape is None:
        return op.shaped("masked", "... -> ...", result, first, *rest)[0]
    operands, sizes = [cast(op, first, result.fact.dtype), *rest], {"result": op.shape(result)}
    return op.shaped("masked", "* -> *result", *operands, sizes=sizes)[0]


def _inherited_mask(op: Lowering, visit: Visit | None) -> Ref | bool:
    """Walks back from a visit to the layer that made its mask. The result is as for `mask_of`."""
    carriers = (_PASS_MASK_ON if op.node.version >= 3 else _PASS_MASK_ON_IN_KERAS_2).split()
    for _ in range(_MOST_LAYERS):
        if visit is None or visit.node.dialect != "keras":
            break
        name, config, source = visit.node.op, visit.node.attributes, next(iter(visit.inputs), None)
        if name == "InputLayer":
            return visit.parent is not None
        if source is None or config["kwargs"].get("mask"):
            break
        if name == "Embedding":
            return bool(config.get("mask_zero")) and applied(op, "not_equal", source, 0)
        if name == "Masking":
            return _present(op, source, config.get("mask_value", 0.0))
        if name not in carriers or op.rank(source) != 3:
            break
        if visit.outputs[0] and op.rank(visit.outputs[0]) != 3:
            break
        visit = source.visit
    return True
