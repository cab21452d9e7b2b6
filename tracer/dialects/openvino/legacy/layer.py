"""Registers the rules of legacy layers, and finds a layer's inputs and weights."""

from __future__ import annotations

from collections.abc import Callable

from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.table import dialect
from tracer.dialects.registry import Rule
from tracer.dims import CauseKind, Dim
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.steps.record import Ref


def layer(*names: str) -> Callable[[Rule], Rule]:
    return dialect.op(*[f"legacy.{name}" for name in names])


def port_inputs(op: Lowering) -> list[Ref]:
    """The operands that edges bring. The layer's own blobs come after them."""
    operands = op.inputs()
    return operands[: len(operands) - len(op.attr("blobs", ()))] or op.invalid("it has no input")


def blob(op: Lowering, name: str, port: int) -> Ref | None:
    """The layer's weights of this name, or else the input at `port`, which a quantiser feeds."""
    names, given = op.attr("blobs", []), port_inputs(op)
    if name in names:
        return op.input(len(given) + names.index(name))
    return given[port] if port < len(given) else None


def per_channel(op: Lowering, function: str, data: Ref, name: str, port: int) -> Ref:
    """Applies a function to the data and a blob with a number for each channel, if there is one."""
    vector = blob(op, name, port)
    if vector is None or vector.fact.size == 0:
        return data
    if vector.fact.size == 1 or (op.rank(data) > 1 and op.shape(data)[1] == vector.fact.size):
        meaning = PerChannel(function, 1, name)
        return op.emit(meaning if vector.fact.size != 1 else Pointwise(function), data, vector)
    return op.shaped(function, "... -> ...", data, vector)[0]  # Kaldi models scale every element


def size_from_port(op: Lowering) -> Dim:
    """A size that the legacy runtime takes from the layer's output port."""
    return op.scope.unknown(op.scope.cause(CauseKind.UNSTATED, "only its output port has the size"))
