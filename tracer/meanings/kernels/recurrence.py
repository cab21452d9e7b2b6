"""The arithmetic of tracer.meanings.recurrent: one step of each cell, and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from tracer.meanings.elementwise import Pointwise
from tracer.meanings.functions import FUNCTIONS
from tracer.meanings.meaning import Array

# The result of one time step: the new states, and the values of the gates.
StepResult: TypeAlias = tuple[list[Array], list[Array]]

_NORM_EPSILON = 1e-8  # TFLite's value; no other runtime normalises gates


class Cell(Struct):
    """The weights of a cell, with a method for one time step of each kind.

    Each method takes `fed`, the step's data times the input kernel, and then the states.
    """

    kernel: Array
    bias: Array
    extras: Mapping[str, Array]
    activations: Sequence[Pointwise]
    clip: float
    cell_clip: float
    projection_clip: float
    coupled: str

    def rnn(self, fed: Array, state: Array) -> StepResult:
        new = self._activated(0, fed + state @ self.kernel.T + self.bias)
        return [new], [new]

    def gru(self, fed: Array, state: Array) -> StepResult:
        fed, cut = fed + self.bias, 2 * state.shape[1]
        gates = self._activated(0, fed[:, :cut] + state @ self.kernel[:cut].T)
        update, reset = np.split(gates, 2, 1)
        if "reset_bias" in self.extras:
            carried = reset * (state @ self.kernel[cut:].T + self.extras["reset_bias"])
        else:
            carried = (reset * state) @ self.kernel[cut:].T
        candidate = self._activated(1, fed[:, cut:] + carried)
        return [update * state + (1 - update) * candidate], [update, reset, candidate]

    def lstm(self, fed: Array, state: Array, cell: Array) -> StepResult:
        sums = np.split(fed + state @ self.kernel.T, 4, 1)
        input_gate, forget_gate, candidate = (
            self._gate(place, sums[place], cell) for place in range(3)
        )
        input_gate = 1 - forget_gate if self.coupled == "i" else input_gate
        forget_gate = 1 - input_gate if self.coupled == "f" else forget_gate
        cell = _clipped(forget_gate * cell + input_gate * candidate, self.cell_clip)
        output_gate = self._gate(3, sums[3], cell)
        state = output_gate * _applied(self.activations[2], cell)
        if "projection" in self.extras:
            state = state @ self.extras["projection"].T + self.extras.get("projection_bias", 0)
            state = _clipped(state, self.projection_clip)
        return [state, cell], [input_gate, forget_gate, candidate, output_gate, cell]

    def _gate(self, place: int, total: Array, cell: Array) -> Array:
        is_candidate, hidden = place == 2, total.shape[1]
        if "peepholes" in self.extras and not is_candidate:
            total = total + cell * self.extras["peepholes"].reshape(3, hidden)[min(place, 2)]
        if "norm_scales" in self.extras:
            total = total - total.mean(1, keepdims=True)
            total = total / np.sqrt((total * total).mean(1, keepdims=True) + _NORM_EPSILON)
            total = total * self.extras["norm_scales"].reshape(4, hidden)[place]
        return self._activated(is_candidate, total + self.bias.reshape(4, hidden)[place])

    def _activated(self, place: int, total: Array) -> Array:
        return _applied(self.activations[place], _clipped(total, self.clip))


def _applied(activation: Pointwise, data: Array) -> Array:
    return np.asarray(FUNCTIONS[activation.function](data, *activation.params))


def _clipped(data: Array, limit: float) -> Array:
    return data.clip(-limit, limit) if limit else data


def run_over_time(
    step: Callable[..., StepResult],
    fed: Array,
    states: list[Array],
    extras: Mapping[str, Array],
    reverse: bool,
    repeats_when_masked: bool,
    shows_gates: bool,
) -> tuple[Array, list[Array], list[Array]]:
    """Runs a cell over all time steps.

    It gives the output of each step, the final states, and if asked for, the gates of each step.
    """
    steps, batch, _ = fed.shape
    live = extras.get("mask", np.ones((steps, batch))).astype(bool)
    if (lengths := extras.get("lengths")) is not None:
        if lengths.min(initial=0) < 0 or lengths.max(initial=0) > steps:
            raise ValueError("a sequence is longer than the data")
        live = np.arange(steps)[:, None] < lengths
    history = np.zeros((steps, *states[0].shape), fed.dtype)
    shown, gates, direction = np.zeros_like(states[0]), [], -1 if reverse else 1
    for time in range(steps)[::direction]:
        made, step_gates = step(fed[time], *states)
        is_live = live[time, :, None]
        states = [np.where(is_live, new, old) for new, old in zip(made, states)]
        history[time] = shown = np.where(is_live, made[0], shown if repeats_when_masked else 0)
        if shows_gates:
            gates.append(np.where(is_live, step_gates, 0))
    return history, states, list(np.stack(gates[::direction], 1)) if gates else []
