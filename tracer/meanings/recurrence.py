"""The values of recurrent layers with the usual activations.

Formats differ in the order of axes and of gates, so each dialect arranges its operands for this.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tracer.meanings.meaning import Array


@dataclass(frozen=True, slots=True)
class Recurrence:
    # In the order of the weights' blocks: "h" for a plain RNN, "zrh" in any order for a GRU, and
    # "ifco" in any order for an LSTM.
    gates: str
    direction: str = "forward"  # or "reverse" or "bidirectional"
    resets_product: bool = False  # a GRU's reset gate scales the state's product, not the state

    def run(
        self,
        data: Array,  # (steps, batch, width)
        kernels: tuple[Array, Array],  # the data's and the state's: (directions, gates*hidden, _)
        biases: tuple[Array, Array] | None,  # likewise: (directions, gates*hidden)
        states: list[Array | None],  # hidden, then cell: (directions, batch, hidden)
        lengths: Array | None = None,
    ) -> list[Array]:
        """The history, (steps, directions, batch, hidden), and then the last of each state."""
        import numpy as np

        (steps, batch, _), (directions, rows, hidden) = data.shape, kernels[1].shape
        history = np.zeros((steps, directions, batch, hidden), data.dtype)
        zeros = np.zeros(history.shape[1:], data.dtype)
        last = [zeros.copy() if state is None else zeros + state for state in states]
        for way in range(directions):
            own, carried = (
                one[way] for one in biases or np.zeros((2, directions, rows), data.dtype)
            )
            fed = data @ kernels[0][way].T + own
            for step in range(steps)[:: -1 if way or self.direction == "reverse" else 1]:
                old = [state[way] for state in last]
                live = slice(None) if lengths is None else step < lengths
                for state, new in zip(old, self._step(fed[step], kernels[1][way], carried, *old)):
                    state[live] = new[live]
                history[step, way, live] = old[0][live]
        return [history, *last]

    def _step(self, fed: Array, kernel: Array, bias: Array, hidden: Array, *cell: Array) -> Any:
        import numpy as np

        def by_gate(array: Array) -> dict[str, Array]:
            return dict(zip(self.gates, np.split(array, len(self.gates), -1)))

        def opened(gate: str) -> Any:
            return (1 + np.tanh((x[gate] + h[gate]) / 2)) / 2

        x, h = by_gate(fed), by_gate(hidden @ kernel.T + bias)
        if cell:
            kept = opened("f") * cell[0] + opened("i") * np.tanh(x["c"] + h["c"])
            return opened("o") * np.tanh(kept), kept
        if self.gates == "h":
            return [np.tanh(x["h"] + h["h"])]
        if self.resets_product:
            reset = opened("r") * h["h"]
        else:
            reset = by_gate((opened("r") * hidden) @ kernel.T + bias)["h"]
        return [opened("z") * hidden + (1 - opened("z")) * np.tanh(x["h"] + reset)]


def reversed_sequences(batch_axis: int, step_axis: int, data: Array, lengths: Array) -> Array:
    """Reverses the first steps of each sequence, as the backward half of a layer needs them."""
    import numpy as np

    result = data.copy()
    for row, length in zip(np.moveaxis(result, (batch_axis, step_axis), (0, 1)), lengths):
        row[: int(length)] = row[: int(length)][::-1]
    return result
