"""Convolution and pooling. Layouts such as "NHWC" are explained in tracer.meanings.layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracer import dims
from tracer.dims import CauseKind, Dim, ceil_div, product
from tracer.facts.details import GroupSizes, WindowSizes
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.layout import Slide, channels_last_order, spatial_axes
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.products import with_wide_integers


class Window(Struct):
    """How a window slides. Each sequence has an entry per spatial axis, or is empty for all 1s."""

    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()
    # "valid", "same", "same_lower", or (before, after) for each axis. If the total is odd, "same"
    # puts the extra element after the data, and "same_lower" puts it before.
    padding: str | Sequence[tuple[Dim, Dim]] = "valid"
    # How the result's size is rounded: "floor", "ceil" or "ceil_inside". The last is "ceil" without
    # a last window that would start in the padding.
    rounding: str = "floor"
    may_be_empty: bool = False  # the runtime allows a result of size 0
    input_dilations: Sequence[int] = ()
    clamps: bool = False  # a window that does not fit gives size 0, as in XLA

    def check(self, scope: Scope, count: int) -> None:
        pads = () if isinstance(self.padding, str) else self.padding
        for what, given in (("strides", self.strides), ("dilations", self.dilations)):
            if given and (len(given) != count or min(given) < 1):
                scope.fail_invalid(f"its {what} {list(given)} are not valid for {count} axes")
        if pads and len(pads) != count:
            scope.fail_invalid(f"it has pads for {len(pads)} of {count} spatial axes")

    def stride(self, index: int) -> int:
        return self.strides[index] if self.strides else 1

    def reach(self, index: int, kernel: Dim) -> Dim:
        """How many elements the dilated kernel spans along one spatial axis."""
        return (kernel - 1) * self.dilations[index] + 1 if self.dilations else kernel

    def span(self, index: int, count: Dim, kernel: Dim) -> Dim:
        """How many elements `count` windows cover: a transposed convolution's uncropped size."""
        return (count - 1) * self.stride(index) + self.reach(index, kernel)

    def pads(self, index: int, size: Dim, kernel: Dim) -> tuple[Dim, Dim]:
        """The padding before and after one axis, with "same" worked out."""
        if not isinstance(self.padding, str):
            return self.padding[index] if self.padding else (0, 0)
        if self.padding == "valid":
            return 0, 0
        stride = self.stride(index)
        needed = (ceil_div(size, stride) - 1) * stride + self.reach(index, kernel) - size
        return halves(dims.maximum(needed, 0), self.padding == "same")

    def positions(self, scope: Scope, index: int, size: Dim, kernel: Dim, axis: int) -> Dim:
        """How many positions the window takes along one spatial axis: the result's size."""
        stride = self.stride(index)
        if self.input_dilations and self.input_dilations[index] != 1:
            size = dims.maximum((size - 1) * self.input_dilations[index] + 1, 0)
        if self.padding in ("same", "same_lower"):
            return ceil_div(size, stride)
        before, after = self.pads(index, size, kernel)
        reach, padded = self.reach(index, kernel), size + (before + after)
        # How far the last window may stick out past the padded data.
        overhang = 0 if self.rounding == "floor" else stride - 1
        count = (padded + (stride - reach + overhang)) // stride
        if self.rounding == "ceil_inside":
            count = dims.clamp(ceil_div(size + before, stride), count - 1, count)
        if self.clamps:
            return dims.maximum(count, 0)
        fewest = 0 if self.may_be_empty else 1
        if dims.least(count) >= fewest:
            return count
        window = WindowSizes(size=size, padded=padded, reach=reach)
        if scope.at_most(fewest, count, "window", axis=axis, context=window):
            return scope.knowledge.resolve(count)
        return scope.unknown(scope.cause(CauseKind.ERROR))

    def slides(
        self, sizes: Sequence[Any], taps: Sequence[Any], places: Sequence[Any], backward: bool
    ) -> list[Slide]:
        """A Slide for each spatial axis, from the sizes of the data, the kernel and the result."""
        found = []
        for index, (size, tap, count) in enumerate(zip(sizes, taps, places)):
            size = (size - 1) * self.input_dilations[index] + 1 if self.input_dilations else size
            pads: Any = self.pads(index, count if backward else size, tap)
            dilation = self.dilations[index] if self.dilations and tap > 1 else 1
            found.append(Slide(tap, self.stride(index), dilation, tuple(pads), size, count))
        return found

    def slides_over(self, sizes: Sequence[int], taps: Sequence[int]) -> list[Slide]:
        """As `slides`, but works out the result's sizes itself."""
        pairs = enumerate(zip(sizes, taps))
        places = [self.positions(Scope(), index, size, tap, index) for index, (size, tap) in pairs]
        if not all(isinstance(count, int) for count in places):
            raise ValueError("the window does not fit")
        return self.slides(sizes, taps, places, False)

    def spread(self, data: Array, first: int, value: float = 0) -> Array:
        """Applies the input dilations, with `value` in the gaps. Spatial axes start at `first`."""
        from tracer.meanings.kernels.windows import spread_out

        gaps = [*[1] * first, *self.input_dilations]
        return spread_out(data, [*gaps, *[1] * (data.ndim - len(gaps))], value)


def _space(shape: Shape | None, layout: str) -> list[Dim]:
    return [(shape or ())[axis] for axis in spatial_axes(layout)]


def _with_channels_last(data: Array, layout: str) -> Array:
    return data.transpose(channels_last_order(layout))


def _in_layout(data: Array, layout: str) -> Array:
    order = channels_last_order(layout)
    return data.transpose([order.index(axis) for axis in range(len(order))])


def halves(total: Dim, odd_after: bool) -> tuple[Dim, Dim]:
    """Splits padding between the two ends of an axis."""
    small, large = total // 2, total - total // 2
    return (small, large) if odd_after else (large, small)


def _channels(weights: Shape, layout: str) -> tuple[Dim, Dim, Dim | None]:
    """The sizes of a kernel's I, O and G axes."""
    inputs = weights[layout.index("I")] if "I" in layout else 1
    return inputs, weights[layout.index("O")], weights[layout.index("G")] if "G" in layout else None


class Conv(Meaning):
    """Convolution. Operands: data and kernel. The kernel's I is the input channels per group."""

    window: Window
    data: str
    kernel: str
    groups: Dim | None = 1  # None: the data's channels divided by the kernel's I
    result: str | None = None  # the result's layout, where it is not the data's
    batch_groups: int = 1
    dtype: str | None = None  # the result's type, if it is not the data's

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, kernel = operands
        shape = scope.shape(data, len(self.data))
        weights = scope.shape(kernel, len(self.kernel), "kernel")
        space = spatial_axes(self.data)
        self.window.check(scope, len(space))
        axis = self.data.index("C")
        inputs, outputs, groups = _channels(weights, self.kernel)
        if groups is not None:
            outputs *= groups
        elif (groups := self.groups) is None:
            groups = scope.divide(shape[axis], inputs, "channels", what="kernel", axis=axis)
        if self.groups is not None or "G" in self.kernel:
            scope.equal(shape[axis], inputs * groups, "channels", what="kernel", axis=axis)
        if groups != 1 and isinstance(groups, int):
            grouping = GroupSizes(channels=shape[axis], per_group=inputs)
            scope.divide(outputs, groups, "channels", what="kernel", axis=axis, context=grouping)
        batch = shape[self.data.index("N")]
        if self.batch_groups != 1:
            batch = scope.divide(batch, self.batch_groups, what="batch groups")
        layout = self.result_layout
        result = [batch if letter == "N" else outputs for letter in layout]
        places = zip(space, spatial_axes(self.kernel), spatial_axes(layout))
        for index, (source, tap, target) in enumerate(places):
            result[target] = self.window.positions(
                scope, index, shape[source], weights[tap], source
            )
        return Fact(self.dtype or data.dtype, tuple(result))

    @property
    def result_layout(self) -> str:
        return self.result or self.data

    def slides(self, result: Shape | None, data: Shape, kernel: Shape) -> list[Slide]:
        sizes, taps = _space(data, self.data), _space(kernel, self.kernel)
        return self.window.slides(sizes, taps, _space(result, self.result_layout), False)

    def grouped(self, kernel: Array, channels: int) -> Array:
        """The kernel as (groups, outputs, *taps, inputs)."""
        from tracer.meanings.kernels.windows import grouped

        return grouped(kernel, self.kernel, channels)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        from tracer.meanings.kernels.windows import convolved

        data, kernel = with_wide_integers(operands)
        slides = self.slides(result.sizes, data.shape, kernel.shape)
        data = self.window.spread(_with_channels_last(data, self.data), 1)
        kernel = self.grouped(kernel, data.shape[-1])
        # each part of the batch uses its own part of the output channels
        if self.batch_groups != 1:
            data = np.concatenate(np.split(data, self.batch_groups), -1)
            kernel = kernel.reshape(self.batch_groups, -1, *kernel.shape[2:])
        return _in_layout(convolved(data, kernel, slides), self.result_layout)

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        weights = zip(operands[1].shape or (), self.kernel)
        return product([*(result.shape or ()), *[n for n, letter in weights if letter not in "OG"]])


class ConvTranspose(Meaning):
    """Transposed convolution. Operands: data, kernel and optionally the result's spatial sizes.

    The kernel's I matches the data's channels. Without a G, its O counts within a group.
    """

    window: Window
    data: str
    kernel: str
    groups: Dim = 1
    output_padding: Sequence[Dim] = ()
    checked: bool = True  # convolving the stated sizes must give the data's sizes
    trims_to_size: bool = False  # "same" padding crops the full result down to the stated sizes

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, kernel, *stated = operands
        shape = list(scope.shape(data, len(self.data)))
        weights = scope.shape(kernel, len(self.kernel), "kernel")
        space, window = spatial_axes(self.data), self.window
        window.check(scope, len(space))
        channel = self.data.index("C")
        inputs, outputs, groups = _channels(weights, self.kernel)
        wanted = inputs if groups is None else inputs * groups
        scope.equal(shape[channel], wanted, "channels", what="kernel", axis=channel)
        shape[channel] = outputs * (self.groups if groups is None else groups)
        sizes = scope.sizes(stated[0], len(space)) if stated else ()
        for index, (axis, tap) in enumerate(zip(space, spatial_axes(self.kernel))):
            size = scope.count(
                sizes[index] if stated else self.grown(index, shape[axis], weights[tap])
            )
            if stated and self.checked:
                back = window.positions(scope, index, size, weights[tap], axis)
                scope.equal(
                    shape[axis], back, what="input and what the stated size needs", axis=axis
                )
            shape[axis] = size
        return Fact(data.dtype, tuple(shape))

    def grown(self, index: int, size: Dim, kernel: Dim) -> Dim:
        """The result's size on one spatial axis, if the op does not state it."""
        window = self.window
        extra = self.output_padding[index] if self.output_padding else 0
        if window.padding in ("same", "same_lower"):
            return size * window.stride(index) + extra
        before, after = window.pads(index, size, kernel)
        return window.span(index, size, kernel) - before - after + extra

    @property
    def result_layout(self) -> str:
        return self.data

    def slides(self, result: Shape | None, data: Shape, kernel: Shape) -> list[Slide]:
        sizes, taps = _space(data, self.data), _space(kernel, self.kernel)
        window, places = self.window, _space(result, self.data)
        if self.trims_to_size:
            uncut = replace(self, window=replace(window, padding="valid"))
            spare = [uncut.grown(i, sizes[i], taps[i]) - places[i] for i in range(len(sizes))]
            pads = [halves(dims.maximum(total, 0), window.padding == "same") for total in spare]
            window = replace(window, padding=pads)
        return window.slides(sizes, taps, places, True)

    def grouped(self, kernel: Array, channels: int) -> Array:
        """The kernel as (groups, outputs, *taps, inputs)."""
        from tracer.meanings.kernels.windows import grouped

        return grouped(kernel, self.kernel, channels, dims.evaluate(self.groups, {}))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.meanings.kernels.windows import deconvolved

        data, kernel = operands[:2]
        slides = self.slides(result.sizes, data.shape, kernel.shape)
        data = _with_channels_last(data, self.data)
        return _in_layout(
            deconvolved(data, self.grouped(kernel, data.shape[-1]), slides), self.data
        )

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        weights = zip(operands[1].shape or (), self.kernel)
        shape = operands[0].shape or ()
        return product([*shape, *[n for n, letter in weights if letter not in "IG"]])


class Pool(Meaning):
    """Reduces each window of the spatial axes. A layout of digits alone pools every axis."""

    function: str  # as for Reduce: "max", "mean", "sum", "l2", ...
    size: Sequence[Dim]
    window: Window
    data: str
    counts_pads: bool = False  # a mean counts the padding
    counts_overhang: bool = False  # with padding, a mean also counts what a "ceil" window overhangs

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = list(scope.shape(data, len(self.data)))
        space = spatial_axes(self.data)
        if len(self.size) != len(space):
            scope.fail_invalid(f"its window {list(self.size)} is not for {len(space)} axes")
        self.window.check(scope, len(space))
        for index, (axis, size) in enumerate(zip(space, self.size)):
            shape[axis] = self.window.positions(scope, index, shape[axis], size, axis)
        return Fact(data.dtype, tuple(shape))

    @property
    def has_values(self) -> bool:
        from tracer.meanings.kernels.reductions import norm_order

        is_known = self.function in ("max", "min", "sum", "prod", "mean")
        is_known |= norm_order(self.function) is not None
        return is_known and (self.function != "mean" or {*self.window.input_dilations} <= {1})

    def slides(self, result: Shape | None, data: Shape) -> list[Slide]:
        sizes, places = _space(data, self.data), _space(result, self.data)
        return self.window.slides(sizes, self.size, places, False)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        from tracer.ir.arrays import finite_range
        from tracer.meanings.kernels.windows import neutral_of, pooled

        slides = self.slides(result.sizes, operands[0].shape)
        data, first = _with_channels_last(operands[0], self.data), int("N" in self.data)
        if max(self.window.input_dilations, default=1) > 1:
            data = self.window.spread(data.astype(float), first, neutral_of(self.function))
        if self.counts_overhang and any(any(slide.pads) for slide in slides):
            slides = [slide._replace(pads=(slide.pads[0], slide.tail)) for slide in slides]
        made = pooled(data, slides, first, self.function, self.counts_pads)
        if self.function == "max" and self.window.rounding == "ceil":
            # A last window may miss the data, and these runtimes start from the least float.
            made = made.clip(finite_range(result.dtype)[0], None)
        return _in_layout(made, self.data)
