"""Masks, which say what steps a sequence has. Keras may hand them on unseen by the file."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, cast
from tracer.dialects.keras.calls import arguments, floating, tensors_in
from tracer.dialects.keras.table import dialect
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref, Visit

_HAND_ON = "Activation BatchNormalization Dense Dropout LayerNormalization ReLU SpatialDropout1D"
# Keras 2's recurrent layers hand a mask on too. Keras 3.16's do not, though they are written to.
_HAND_ON_IN_KERAS_2 = f"{_HAND_ON} Bidirectional GRU LSTM RNN SimpleRNN"
# Layers that heed a mask, and whose rules do not look for it.
_HEED = (
    "Add AdditiveAttention Attention Average Concatenate "
    "GroupedQueryAttention Maximum Minimum MultiHeadAttention Multiply Subtract"
)
_FARTHEST = 100  # layers between a mask and its user, so that a long chain is not walked each time


def account_for_mask(op: Lowering, attribute: str) -> None:
    """Leaves the attribute that makes a mask unread, if that may act where it is not followed."""
    if {*_HEED.split()}.isdisjoint(op.node.attributes.get("_beside_masks", ())):
        op.ignore(attribute)


@dialect.op("Masking")
def masking(op: Lowering) -> Ref:
    data = floating(op)
    account_for_mask(op, "mask_value")
    present = _present(op, data, op.node.attributes.get("mask_value", 0.0), keeps_axis=True)
    return op.emit(Pointwise("mul"), data, cast(op, present, data.fact.dtype))


def _present(op: Lowering, data: Ref, filler: float, keeps_axis: bool = False) -> Ref:
    return op.emit(Reduce("any", [-1], keeps_axis), applied(op, "not_equal", data, filler))


def mask_of(op: Lowering) -> Ref | bool:
    """The mask of a layer's input; or whether it may have one that cannot be worked out."""
    attributes = op.node.attributes
    if "_mask" in attributes:  # from the layer around this one
        given: Ref | bool = attributes["_mask"]
        return given
    if mask := next(tensors_in(arguments(op, "sequences", "initial_state", "mask")[2]), None):
        return mask
    is_stated = op.node.version >= 3 and "mask" in attributes["kwargs"]
    return not is_stated and "_beside_masks" in attributes and _handed_on(op, op.input(0).visit)


def shape_only(op: Lowering, result: Ref) -> Ref:
    """A result without values, as under a mask that is not followed.

    It does not read `result`, or the diff would take it for a further op after that.
    """
    first, *rest = op.inputs()
    if first is None or result.fact.shape is None:
        return op.shaped("masked", "... -> ...", result, first, *rest)[0]
    operands, sizes = [cast(op, first, result.fact.dtype), *rest], {"result": op.shape(result)}
    return op.shaped("masked", "* -> *result", *operands, sizes=sizes)[0]


def _handed_on(op: Lowering, visit: Visit | None) -> Ref | bool:
    carriers = (_HAND_ON if op.node.version >= 3 else _HAND_ON_IN_KERAS_2).split()
    for _ in range(_FARTHEST):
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
