"""One direction of one recurrent layer. Two directions are two steps, and so are two layers."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array, Meaning

# The order of the blocks of rows in the weights. A GRU has an update gate, a reset gate and a
# candidate; an LSTM has an input gate, a forget gate, a candidate and an output gate.
GATES = {"rnn": "h", "gru": "zrh", "lstm": "ifco"}

SIGMOID, TANH = Pointwise("sigmoid"), Pointwise("tanh")
IDENTITY = Pointwise("affine", (1.0, 0.0))
USUAL_ACTIVATIONS = {"rnn": (TANH,), "gru": (SIGMOID, TANH), "lstm": (SIGMOID, TANH, TANH)}

# The operands that a layer may have after its states, in their order.
EXTRAS = (
    "lengths",  # (batch): how many of the first steps each sequence has
    "mask",  # (steps, batch): which steps each sequence has
    "reset_bias",  # (hidden): added to the state's product before a GRU's reset gate scales it
    "peepholes",  # (3*hidden): the cell's weights in the input, forget and output gates
    "norm_scales",  # (4*hidden): each gate is normalised and scaled before it gets its bias
    "projection",  # (out, hidden)
    "projection_bias",  # (out)
)


class Recurrent(Meaning):
    """A plain RNN, a GRU or an LSTM over a whole sequence.

    Operands: data (steps, batch, width), the input kernel (gates*hidden, width), the state kernel
    (gates*hidden, out), the bias (gates*hidden), the first state (batch, out), an LSTM's first cell
    (batch, hidden), and the `extras`.

    Results: the state after each step (steps, batch, out), in the data's order whatever the
    direction; the last state; and an LSTM's last cell.
    """

    function: str  # a key of GATES
    # The activations of the gates, of the candidate, and of an LSTM's cell before the output gate.
    # A plain RNN has only one.
    activations: Sequence[Pointwise]
    reverse: bool = False
    clip: float = 0.0  # a bound on the input of each gate's and the candidate's activation; 0: none
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    coupled: str = ""  # "i" or "f": that gate is 1 minus the other, and its weights are unused
    extras: Sequence[str] = ()
    repeats_when_masked: bool = False  # a masked step repeats the last result; otherwise it gives 0
    shows_gates: bool = False  # more results: each step's gates, and then an LSTM's cell
    unknown_variant: str = ""  # names a setting that we cannot compute; the step then has no values

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        data, kernel, state_kernel, bias, state = operands[:5]
        steps, batch, width = scope.shape(data, 3)
        rows, columns = scope.shape(kernel, 2, "kernel")
        scope.equal(width, columns, what="width", operand=1, axis=1)
        state_rows, out = scope.shape(state_kernel, 2, "state's kernel")
        rows = scope.equal(rows, state_rows, what="gates*hidden", operand=2, axis=0)
        rows = scope.equal(rows, scope.shape(bias, 1, "bias")[0], what="gates*hidden", operand=3)
        hidden = scope.divide(rows, len(GATES[self.function]), what="gates*hidden")
        if "projection" not in self.extras:
            out = hidden = scope.equal(hidden, out, what="hidden", operand=2, axis=1)
        batch, out = scope.same_shape((batch, out), scope.shape(state, 2, "state"), "state")
        shapes: list[tuple[Dim, ...]] = [(steps, batch, out), (batch, out)]
        if self.function == "lstm":
            cell = scope.shape(operands[5], 2, "cell")
            shapes.append(scope.same_shape((batch, hidden), cell, "cell"))
        if self.shows_gates:
            count = len(GATES[self.function]) + (self.function == "lstm")
            shapes += [(steps, batch, hidden)] * count
        return [Fact(data.dtype, shape) for shape in shapes]

    @property
    def has_values(self) -> bool:
        return not self.unknown_variant and all(one.has_values for one in self.activations)

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        from tracer.meanings.kernels.recurrence import Cell, run_over_time

        count = len(operands) - len(self.extras)
        data, kernel, state_kernel, bias, *states = operands[:count]
        extras = dict(zip(self.extras, operands[count:]))
        clips = self.clip, self.cell_clip, self.projection_clip
        cell = Cell(state_kernel, bias, extras, self.activations, *clips, self.coupled)
        history, last, gates = run_over_time(
            getattr(cell, self.function),
            data @ kernel.T,
            states,
            extras,
            self.reverse,
            self.repeats_when_masked,
            self.shows_gates,
        )
        return [history, *last, *gates]

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        extras = dict(zip(self.extras[::-1], operands[::-1]))
        weights = [*operands[1:3], *filter(None, [extras.get("projection")])]
        each = sum([dims.product(one.shape or ()) for one in weights])
        return dims.product((result.shape or ())[:2]) * each


def reversed_sequences(batch_axis: int, step_axis: int, data: Array, lengths: Array) -> Array:
    """ReverseSequence: reverses the first `length` steps of each sequence."""
    import numpy as np

    result = data.copy()
    for row, length in zip(np.moveaxis(result, (batch_axis, step_axis), (0, 1)), lengths):
        row[: int(length)] = row[: int(length)][::-1]
    return result
