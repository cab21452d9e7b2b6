"""Local response normalisation (LRN)."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.layout import Slide
from tracer.meanings.meaning import Array, Meaning


class ResponseNorm(Meaning):
    """x / (bias + alpha * s)**beta, where s sums the squares within `reach` before and after x."""

    axes: Sequence[int]
    reach: tuple[int, int]
    bias: float
    alpha: float
    beta: float

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        return Fact(data.dtype, data.shape, None, data.cause)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.windows import pooled

        (data,) = operands
        sums = data * data
        for axis in self.axes:
            size = data.shape[axis]
            before, after = (min(side, size) for side in self.reach)
            slide = Slide(before + after + 1, 1, 1, (before, after), size, size)
            sums = pooled(sums, [slide], axis % data.ndim, "sum", False)
        return np.asarray(data / (self.bias + self.alpha * sums) ** self.beta)
