"""Attention that keeps one matrix for each head, in place of all keys and values."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class LinearAttention(Meaning):
    """Each token adds its key times its value to a state, which its query then reads.

    Operands: query, key and value as (batch, heads, length, size), where one head may serve a run
    of others, and then those that `extras` names, in this order:

        state  (batch, value heads, key size, value size), by default zeros
        decay  (batch, length, value heads*n): the log of what each token leaves of the state
        rate   (batch, length, value heads or 1): the delta rule adds this share of what the state
               does not yet give for the key

    Results: the values that were read, the last state and, if asked for, each token's state.
    """

    scale: float | None = None  # None: 1/sqrt(size), used when the size is symbolic
    extras: Sequence[str] = ()
    gives_states: bool = False

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        query, key, value = (scope.shape(one, 4) for one in operands[:3])
        batch, heads, length, size = query
        scope.same_shape((batch, length, size), (key[0], *key[2:]), "query and key")
        scope.same_shape((batch, length), value[::2], "query and value")
        state, dtype = (batch, value[1], size, value[3]), operands[0].dtype
        held = dtype
        for name, fact in zip(self.extras, operands[3:]):
            if name == "state":
                state_shape, held = scope.shape(fact, 4), fact.dtype
                scope.same_shape(state, state_shape, "state")
            else:
                scope.same_shape((batch, length), scope.shape(fact, 3)[:2], f"query and {name}")
        read = Fact(dtype, (batch, dims.maximum(heads, value[1]), length, value[3]))
        states = Fact(held, (batch, length, *state[1:]))
        return [read, Fact(held, state), states][: 2 + self.gives_states]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        import numpy as np

        query, key, value, *rest = operands
        given = dict(zip(self.extras, rest))
        (batch, heads, length, width), size = value.shape, key.shape[-1]
        readers = result.sizes[1]
        query = query.repeat(readers // query.shape[1], 1)
        query = query.reshape(batch, heads, readers // heads, length, size)
        key = key.repeat(heads // key.shape[1], 1)
        state = given.get("state", np.zeros((batch, heads, size, width), value.dtype))
        read = np.empty((*query.shape[:-1], width), value.dtype)
        states = np.empty((batch, length * self.gives_states, *state.shape[1:]), state.dtype)
        for token in range(length):
            own, added = key[:, :, token, None], value[:, :, token, None]
            if "decay" in given:
                state = state * np.exp(given["decay"][:, token]).reshape(batch, heads, -1, 1)
            if "rate" in given:
                added = given["rate"][:, token, :, None, None] * (added - own @ state)
            state = state + own.swapaxes(-1, -2) * added
            read[..., token, :] = query[..., token, :] @ state
            if self.gives_states:
                states[:, token] = state
        read *= size**-0.5 if self.scale is None else self.scale
        return [read.reshape(result.sizes), state, states][: 2 + self.gives_states]

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        writes = dims.product(operands[2].shape or ()) * (1 + ("rate" in self.extras))
        return (dims.product(result.shape or ()) + writes) * (operands[0].shape or (0,))[-1]
