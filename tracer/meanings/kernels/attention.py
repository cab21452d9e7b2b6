"""The values of Attention, computed for a block of queries at a time to keep memory linear."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

import numpy as np

from tracer.facts.fact import Fact
from tracer.meanings.meaning import Array

_BLOCK_SCORES = 1 << 21  # 8 MB of float32
_LOWEST = {"float16": -65504.0, "float64": float(np.finfo(np.float64).min)}
_LOWEST_FLOAT32 = float(np.finfo(np.float32).min)


class AttentionOperands:
    """The operands of one Attention step. That class explains them and the settings."""

    def __init__(
        self, result: Fact, query: Array, key: Array, value: Array, extras: Mapping[str, Array]
    ) -> None:
        self.shape, self.extras = result.sizes, extras
        self.lowest = _LOWEST.get(result.dtype or "", _LOWEST_FLOAT32)
        self.query = np.broadcast_to(query, (*self.shape[:-1], query.shape[-1]))
        self.key, self.value = self._for_each_head(key), self._for_each_head(value)

    def _for_each_head(self, shared: Array) -> Array:
        if shared.ndim < 3 or shared.shape[-3] in (1, self.shape[-3]):
            return shared
        return shared.repeat(self.shape[-3] // shared.shape[-3], -3)

    def attended(
        self,
        scale: float,
        softcap: float,
        window: tuple[int | None, int | None],
        unattended: str,
        stage: str | None,
    ) -> list[Array]:
        """The result, and the scores at `stage` if there is one."""
        keys, dtype = self.key.shape[-2], self.query.dtype
        mixed = np.empty(self.shape, dtype)
        shown = np.empty((*self.shape[:-1], keys if stage else 0), dtype)
        step = max(1, _BLOCK_SCORES // max(1, prod(self.shape[:-2]) * keys))
        for first in range(0, self.shape[-2], step):
            rows = slice(first, min(first + step, self.shape[-2]))
            scaled = self.query[..., rows, :] @ self.key.swapaxes(-1, -2) * scale
            capped = np.tanh(scaled / softcap) * softcap if softcap else scaled
            visible = self._visible(rows, *window)
            bias = self._bias(rows, visible, self.lowest if unattended == "even" else -np.inf)
            masked = capped + bias
            if unattended != "even" and not visible.all():
                # A hidden key is not read, even if it is NaN.
                np.copyto(masked, -np.inf, where=~visible)
            weights = _softmax(masked, self._extra("sinks", rows))
            if unattended.startswith("zero"):
                floor = self.lowest if unattended == "zero_at_lowest" else -np.inf
                is_empty = bias.max(-1, keepdims=True, initial=-np.inf) <= floor
                np.copyto(weights, 0, where=is_empty)
            mixed[..., rows, :] = weights @ self.value
            if stage == "visible":
                shown[..., rows, :] = np.where(visible, masked, 0)
            elif stage:
                stages = {"scaled": scaled, "capped": capped, "masked": masked, "weights": weights}
                shown[..., rows, :] = stages[stage]
        return [mixed, shown] if stage else [mixed]

    def _extra(self, name: str, rows: slice) -> Array | None:
        """The rows of the mask or of the sinks that belong to these queries."""
        given = self.extras.get(name)
        is_shared = given is None or given.ndim < 2 or given.shape[-2] == 1
        return given if given is None or is_shared else given[..., rows, :]

    def _per_batch(self, name: str, default: int) -> Array:
        given = self.extras.get(name, np.array(default))
        return given.reshape(-1, *[1] * (len(self.shape) - 1))

    def _visible(self, rows: slice, behind: int | None, ahead: int | None) -> Array:
        places = np.arange(self.key.shape[-2])
        own = np.arange(rows.start, rows.stop)[:, None] + self._per_batch("start", 0)
        visible: Array = places < self._per_batch("lengths", len(places))
        if behind is not None:
            visible = visible & (own - places <= behind)
        if ahead is not None:
            visible = visible & (places - own <= ahead)
        return visible

    def _bias(self, rows: slice, visible: Array, hidden: float) -> Array:
        """What is added to the scores: the mask, and `hidden` where a key is not visible."""
        mask, number = self._extra("mask", rows), self.query.dtype.type
        if mask is not None and mask.dtype == bool:
            mask, visible = None, visible & mask
        bias: Array = np.where(visible, number(0), number(hidden))
        return bias if mask is None else bias + mask


def _softmax(scores: Array, sinks: Array | None) -> Array:
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    top = top if sinks is None else np.maximum(top, sinks)
    powers: Array = np.exp(scores - top)
    powers /= powers.sum(-1, keepdims=True) + (0 if sinks is None else np.exp(sinks - top))
    return powers
