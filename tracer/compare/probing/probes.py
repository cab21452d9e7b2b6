"""Random values for the inputs and for the results of anchors. They are the same on every run."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from tracer.compare.steps.flow import Flow
from tracer.compare.steps.layers import Layer, sizes
from tracer.compare.steps.unrounded import is_workable
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS, integer_range
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_POOL = 1 << 18


class Probes:
    def __init__(self) -> None:
        self._pool = np.random.default_rng(0).standard_normal(_POOL + 1, np.float32)

    def normal(self, shape: Sequence[int], seed: int) -> Array:
        """Drawing numbers costs more than most ops do, so this is a window on a pool."""
        size = prod(shape)
        if size + _POOL > len(self._pool):
            more = np.random.default_rng(len(self._pool)).standard_normal(size, np.float32)
            self._pool = np.concatenate([self._pool, more])
        start = seed * 40_503 % _POOL
        return self._pool[start : start + size].reshape(shape)

    def of_layer(self, layer: Layer, seed: int) -> Array:
        """Each channel as large as its weights would make it on unit data."""
        made = self.normal((*layer.places, layer.rows), seed)
        if (array := layer.glimpse.array) is not None and array.dtype.kind == "f":
            power = layer.power() / (layer.columns if layer.kind == "table" else 1)
            made = made * np.sqrt(np.nan_to_num(power, nan=1, posinf=1))
        elif array is not None:
            made = (made * 8).astype(array.dtype)
        return layer.native(made)

    def of_tensor(self, flow: Flow, ref: Ref, dtype: str | None, seed: int) -> Array | None:
        if not is_workable(ref.fact):
            return None
        if dtype in FLOATS:
            return self.normal(sizes(ref), seed)
        if dtype != "bool" and dtype not in INTEGERS:
            return None
        low, high = _integers(flow, ref, dtype)
        drawn = np.random.default_rng(seed).integers(low, high + 1, sizes(ref))
        if (low, high) == (0, 1) and drawn.ndim > 1 and drawn.shape[-1] > 2:
            # A mask keeps a prefix. What attention makes of a row that keeps nothing is arbitrary.
            drawn[..., 0], drawn[..., -1] = 1, 0
            drawn = np.sort(drawn)[..., ::-1]
        return np.asarray(drawn).astype(numpy_dtype(dtype))


def _integers(flow: Flow, ref: Ref, dtype: str) -> tuple[int, int]:
    if dtype != "bool" and integer_range(dtype)[1] < 256:
        return integer_range(dtype)
    users, moved = [], [ref]
    for one in moved:
        for op in flow.users(one):
            is_passed = op.is_move or (type(op.meaning) is Cast and op.meaning.dtype in INTEGERS)
            moved += op.results if is_passed else ()
            users += [] if is_passed else [op]
    tables = [
        sizes(op.operands[0])[op.meaning.axis]
        for op in users
        if isinstance(op.meaning, Gather)
        and op.operands[0].fact.size
        and op.operands[0] not in moved
    ]
    if tables:
        return 0, min(tables) - 1
    is_mask = dtype == "bool" or all(type(op.meaning) is Cast for op in users)
    return (0, 1) if is_mask else (0, 9)
