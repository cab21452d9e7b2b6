"""Meanings that move blocks of space into the channels or the batch, and back."""

from __future__ import annotations

from tracer.dims import product
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.layout import spatial_axes
from tracer.meanings.meaning import Array, Meaning


class DepthToSpace(Meaning):
    """Moves groups of channels into square blocks of pixels (a pixel shuffle), or back."""

    block: int
    data: str  # a layout, such as "NHWC"
    blocks_first: bool = True  # the channel index is (block, channel), as in TensorFlow
    inverse: bool = False  # space to depth

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = list(scope.shape(data, len(self.data)))
        space, channel = spatial_axes(self.data), self.data.index("C")
        factors = {channel: self.block ** len(space)} | dict.fromkeys(space, self.block)
        for axis, factor in factors.items():
            if (axis == channel) == self.inverse:
                shape[axis] *= factor
            else:
                shape[axis] = scope.divide(shape[axis], factor, what="block size", axis=axis)
        return Fact(data.dtype, tuple(shape))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        order = [self.data.index("N"), self.data.index("C"), *spatial_axes(self.data)]
        data = operands[0].transpose(order)
        batch, _, *space = data.shape
        count = len(space)
        coarse = [size // self.block for size in space] if self.inverse else space
        # The fine tensor has the axes (N, C, s0, b0, s1, b1, ...); `deep` orders them for depth.
        offsets = list(range(3, 2 * count + 2, 2))
        deep = [0, *([*offsets, 1] if self.blocks_first else [1, *offsets])]
        deep += range(2, 2 * count + 2, 2)
        fine = [batch, -1, *[n for size in coarse for n in (size, self.block)]]
        if self.inverse:
            moved = data.reshape(fine).transpose(deep).reshape(batch, -1, *coarse)
        else:
            moved = data.reshape([fine[axis] for axis in deep]).transpose(np.argsort(deep))
            moved = moved.reshape(batch, -1, *[size * self.block for size in space])
        return moved.transpose(np.argsort(order))


class SpaceToBatch(Meaning):
    """Moves blocks of pixels into the batch axis, or back.

    Operands: data, and then for axes 1, 2, ... the block sizes, the amounts before and the amounts
    after. The amounts are pads; for the inverse, batch to space, they are crops.
    """

    inverse: bool = False

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, blocks = operands[0], scope.sizes(operands[1])
        before, after = (scope.sizes(one, len(blocks), "amounts") for one in operands[2:])
        shape = list(scope.shape(data))
        scope.axis(len(blocks), len(shape))
        for axis, (block, first, last) in enumerate(zip(blocks, before, after), 1):
            scope.at_most(1, block, "negative-size", what="block size")
            if self.inverse:
                shape[axis] = scope.count(shape[axis] * block - first - last, "cropped size")
            else:
                padded = scope.count(shape[axis] + first + last, "padded size")
                shape[axis] = scope.divide(padded, block, what="block size", axis=axis)
        if self.inverse:
            shape[0] = scope.divide(shape[0], product(blocks), what="block count", axis=0)
        else:
            shape[0] *= product(blocks)
        return Fact(data.dtype, tuple(map(scope.knowledge.resolve, shape)))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.windows import pad_or_crop

        data, *given = operands
        blocks, before, after = (one.ravel().tolist() for one in given)
        count, sign = len(blocks), -1 if self.inverse else 1
        rest = data.shape[count + 1 :]
        amounts = [
            (0, 0),
            *[(sign * a, sign * b) for a, b in zip(before, after)],
            *[(0, 0) for _ in rest],
        ]
        # From (N, s0, b0, s1, b1, ..., rest) to (b0, b1, ..., N, s0, s1, ..., rest).
        order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]
        if self.inverse:
            counts = data.shape[1 : count + 1]
            fine = data.reshape(*blocks, -1, *counts, int(np.prod(rest))).transpose(
                np.argsort(order)
            )
            sizes = [size * block for size, block in zip(counts, blocks)]
            return pad_or_crop(fine.reshape(-1, *sizes, *rest), amounts)
        data = pad_or_crop(data, amounts)
        counts = tuple([size // block for size, block in zip(data.shape[1:], blocks)])
        fine = data.reshape(len(data), *[n for pair in zip(counts, blocks) for n in pair], -1)
        return fine.transpose(order).reshape(-1, *counts, *rest)
