"""An array as a table with a row for each channel. Only the cells in view are read."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from tracer.ir.constant import Quantization
from tracer.ir.errors import InputError
from tracer.render.browser.spans import Line, Span, shortened
from tracer.render.style import safe

if TYPE_CHECKING:
    from tracer.meanings.meaning import Array

_REAL, _TEXT = 11, 24  # cells for one element, with the gap
_WIDTH_FOR_DEVIATION = 110  # cells; from this width on, a channel's deviation is shown too


class ColumnTable:
    """The table for one array. Its rows are the indices along `axis`."""

    def __init__(self, array: Array, axis: int, coding: Quantization | None = None) -> None:
        """`coding` adds each channel's scale, if the scales lie along this axis."""
        import numpy as np

        self.array, self.axis = array, axis % max(array.ndim, 1)
        self._channels = np.moveaxis(np.atleast_1d(array), self.axis, 0)
        self.count, self._rest = len(self._channels), self._channels.shape[1:]
        self.length = prod(self._rest)  # of one channel
        self.first = 0  # the column at the left edge
        is_along = coding and len(coding.scale) == self.count > 1
        is_along = is_along and coding and (array.ndim == 1 or coding.axis == self.axis)
        self._scales = coding.scale if coding and is_along else ()
        self._is_numeric = array.dtype.kind in "biuf"
        digits = {1: 5, 2: 7}.get(array.itemsize, 12) if array.dtype.kind in "biu" else _REAL
        digits = digits if self._is_numeric else _TEXT
        self._cell = max(digits, len(self._index_text(self.length - 1)) + 1)
        self._label = max(len(str(self.count)), len("axis 0")) + 1

    def columns(self, width: int) -> int:
        """How many elements of a channel are in view."""
        lead = self._label + _REAL * len(self._figures(width)) + 2
        return max((width - lead) // self._cell, 1)

    def shift(self, columns: int, width: int) -> None:
        self.first = max(min(self.first + columns, self.length - self.columns(width)), 0)

    def find(self, text: str) -> int:
        """Brings the element with this index to the left edge, and gives its row."""
        import numpy as np

        shape = self.array.shape or (1,)
        try:
            index = [int(word) for word in text.strip("[]() ").replace(",", " ").split()]
            if len(index) == 1:  # a channel
                return range(self.count)[index[0]]
            index = [range(size)[at] for size, at in zip(shape, index, strict=True)]
        except (ValueError, IndexError):
            last = ",".join([str(size - 1) for size in shape])
            raise InputError(f"give a channel, or an element's index up to {last}") from None
        row = index.pop(self.axis)
        self.first = int(np.ravel_multi_index(index, self._rest))
        return row

    def heads(self, width: int) -> Line:
        figures = "".join([name.rjust(_REAL) for name in self._figures(width)])
        places = "".join([self._index_text(at).rjust(self._cell) for at in self._in_view(width)])
        label = f"axis {self.axis}".rjust(self._label)
        return [Span(label + figures, "heading"), Span(" │", "guide"), Span(places, "faint")]

    def row(self, index: int, width: int) -> Line:
        channel, places = self._channels[index : index + 1], self._in_view(width)
        figures = [self._figure(name, index, channel) for name in self._figures(width)]
        line = [Span(str(index).rjust(self._label), "faint")]
        line += [Span("".join([text.rjust(_REAL) for text in figures]), "op"), Span(" │", "guide")]
        for element in channel.flat[places.start : places.stop].tolist():
            text = f"{element:.4g}" if isinstance(element, float | complex) else safe(str(element))
            role = "error" if self._is_numeric and text.endswith(("nan", "inf")) else ""
            text = shortened(text, max(self._cell - 1, 20)).rjust(self._cell - 1)
            line.append(Span(f" {text}", role if element else "faint"))
        return line

    def _in_view(self, width: int) -> range:
        return range(self.first, min(self.first + self.columns(width), self.length))

    def _figures(self, width: int) -> list[str]:
        names = ["scale"] if len(self._scales) else []
        if self._is_numeric and self.length > 1:
            names += (
                ["min", "max", "mean", "std"] if width >= _WIDTH_FOR_DEVIATION else ["min", "max"]
            )
        return names

    def _figure(self, name: str, index: int, channel: Array) -> str:
        import numpy as np

        if name == "scale":
            return f"{self._scales[index]:.4g}"
        with np.errstate(all="ignore"):
            wide = {"dtype": np.float64} if name in ("mean", "std") else {}
            return f"{float(getattr(channel, name)(**wide)):.4g}"

    def _index_text(self, place: int) -> str:
        """An element's index, with a colon for the channel."""
        parts: list[str] = []
        for size in reversed(self._rest):
            place, at = divmod(place, max(size, 1))
            parts.insert(0, str(at))
        parts.insert(self.axis, ":")
        return ",".join(parts) if self._rest else "value"
