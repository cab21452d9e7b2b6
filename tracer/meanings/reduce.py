"""Meanings that work along whole axes: reductions, cumulative sums, softmax and norms."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.facts.fact import Element, Fact
from tracer.facts.scope import Scope
from tracer.ir.dtypes import FLOATS
from tracer.meanings import arithmetic
from tracer.meanings.elementwise import aligned_to_axis, broadcast_contents, match_channels
from tracer.meanings.meaning import Array, Meaning, comparing_without

# For each reduction: the pointwise function that it repeats, and its result on no elements.
_FOLDS = {
    "sum": ("add", 0),
    "prod": ("mul", 1),
    "min": ("min", None),
    "max": ("max", None),
    "all": ("and", 1),
    "any": ("or", 0),
}


class Reduce(Meaning):
    """Reduces `axes` with a function such as "sum". With `keep`, they stay with size 1."""

    function: str  # it has values only if tracer.meanings.kernels.reductions knows it
    axes: Sequence[int] | None  # None: all axes. An empty sequence reduces nothing.
    keep: bool = False
    dtype: str | None = None  # the result's type, if it is not the operand's

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape, dtype = data.shape, self.dtype or data.dtype
        if shape is None:
            is_scalar = self.axes is None and not self.keep
            return Fact(dtype, ()) if is_scalar else Fact(dtype, None, None, scope.lost(data))
        axes = range(len(shape)) if self.axes is None else scope.axes(self.axes, len(shape))
        kept = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
        left = kept if self.keep else tuple([n for i, n in enumerate(shape) if i not in axes])
        result = Fact(dtype, left)
        is_followed = data.contents is not None and dtype == data.dtype and dtype not in FLOATS
        if is_followed and self.function in _FOLDS and result.is_small:
            # Broadcasting the result's indices back tells where each element goes.
            indices = tuple(range(result.size or 0))
            groups: dict[Element, list[Element]] = {index: [] for index in indices}
            for index, one in zip(
                broadcast_contents(Fact(None, kept, indices), shape), data.contents or ()
            ):
                groups[index].append(one)
            function, empty = _FOLDS[self.function]
            result.contents = tuple(
                [
                    arithmetic.apply(scope, function, g, dtype) if g else empty
                    for g in groups.values()
                ]
            )
        return result

    @property
    def has_values(self) -> bool:
        from tracer.meanings.kernels.reductions import reduction

        return reduction(self.function) is not None

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.meanings.kernels.reductions import reduction

        (data,) = operands
        axes = range(data.ndim) if self.axes is None else self.axes if data.ndim else ()
        reduce = reduction(self.function)
        assert reduce
        reduced: Array = reduce(data, tuple({a % data.ndim for a in axes}))
        return reduced.reshape(result.sizes)


def _same_shape(scope: Scope, data: Fact, axes: Sequence[int]) -> Fact:
    """The fact of a result with the data's shape, after checking that the axes exist."""
    shape = scope.shape(data)
    scope.axes(axes, len(shape) or 1)
    return Fact(data.dtype, shape)


class Cumulative(Meaning):
    """A running sum, product or the like along one axis."""

    function: str  # "sum", "prod", ...
    axis: int
    exclusive: bool = False
    reverse: bool = False

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        result = _same_shape(scope, data, [self.axis])
        if data.contents and len(data.shape or ()) == 1 and self.function in ("sum", "prod"):
            function, empty = _FOLDS[self.function]
            totals: list[Element] = [arithmetic.cast(scope, empty, "int64", data.dtype)]
            for one in data.contents[:: -1 if self.reverse else 1]:
                totals.append(arithmetic.apply(scope, function, (totals[-1], one), data.dtype))
            totals = totals[:-1] if self.exclusive else totals[1:]
            result.contents = tuple(totals[:: -1 if self.reverse else 1])
        return result

    @property
    def has_values(self) -> bool:
        from tracer.meanings.kernels.reductions import SCANS

        return self.function in SCANS

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.meanings.kernels.reductions import scanned

        return scanned(self.function, operands[0], self.axis, self.exclusive, self.reverse)


class Softmax(Meaning):
    """The softmax over all of `axes` together, or its logarithm."""

    axes: Sequence[int]
    log: bool = False
    # A row that is all -inf gives zeros, not NaN. `==` ignores this field, since it changes nothing
    # on finite inputs.
    zeroes_masked: bool = False

    __eq__, __ne__ = comparing_without("zeroes_masked")

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return _same_shape(scope, operands[0], self.axes)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        axes = tuple(self.axes) if operands[0].ndim else None
        shifted = operands[0] - operands[0].max(axes, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        total = powers.sum(axes, keepdims=True)
        made = np.asarray(shifted - np.log(total) if self.log else powers / total)
        if self.zeroes_masked:
            return np.where(np.isneginf(operands[0]).all(axes, keepdims=True), 0, made)
        return made


class Norm(Meaning):
    """Divides by a statistic of `axes`. A scale and a bias are steps of their own.

    "standard" is (x - mean)/sqrt(var + epsilon), as in layer, instance and group norm; "rms" is
    x/sqrt(mean(x*x) + epsilon); "l2" is x/sqrt(max(sum(x*x), epsilon)); "l1" is
    x/max(sum(abs(x)), epsilon).
    """

    function: str
    axes: Sequence[int]
    epsilon: float
    groups: int = 1  # for group norm: `channel_axis`, one of `axes`, is first cut into groups
    channel_axis: int = 1

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        result = _same_shape(scope, operands[0], self.axes)
        if self.groups != 1 and result.shape:
            axis = scope.axis(self.channel_axis, len(result.shape))
            scope.divide(result.shape[axis], self.groups, what="group count", axis=axis)
        return result

    @property
    def has_values(self) -> bool:
        return self.function in ("standard", "rms", "l1", "l2")

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        (whole,) = operands
        if not whole.size:
            return whole
        data, axes = whole, tuple([axis % whole.ndim for axis in self.axes])
        if self.groups != 1:
            cut = self.channel_axis % whole.ndim
            data = whole.reshape(*whole.shape[:cut], self.groups, -1, *whole.shape[cut + 1 :])
            axes = tuple([axis + (axis >= cut) for axis in axes])
        if self.function == "standard":
            data = data - data.mean(axes, keepdims=True)
        if self.function == "l1":
            length = np.maximum(abs(data).sum(axes, keepdims=True), self.epsilon)
        elif self.function == "l2":
            length = np.sqrt(np.maximum((data * data).sum(axes, keepdims=True), self.epsilon))
        else:
            length = np.sqrt((data * data).mean(axes, keepdims=True) + self.epsilon)
        normed: Array = data / length
        return normed.reshape(whole.shape)


class BatchNorm(Meaning):
    """Batch norm for inference. Operands: data, scale, bias, mean and variance."""

    axis: int
    epsilon: float

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, *vectors = operands
        named = dict(zip(("scale", "bias", "mean", "variance"), vectors))
        return Fact(data.dtype, match_channels(scope, data, self.axis, named))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, *vectors = operands
        scale, bias, mean, variance = (aligned_to_axis(one, self.axis, data) for one in vectors)
        normed: Array = (data - mean) / (variance + self.epsilon) ** 0.5 * scale + bias
        return normed
