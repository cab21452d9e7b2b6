"""Layouts, such as "NHWC" or "OIHW": strings with one letter per axis.

Data has N (batch) and C (channels). A kernel has O (output channels) and I (input channels); I may
be left out if each group has one. If it also has G (groups), O and I count within a group. Every
other character is a spatial axis. These are taken in sorted order: D, H, W, or digits.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple


@cache
def spatial_axes(layout: str) -> tuple[int, ...]:
    return tuple([layout.index(letter) for letter in sorted(layout) if letter not in "NCOIG"])


def spatial_letters(count: int) -> str:
    return "DHW"[3 - count :] if count <= 3 else "0123456789"[:count]


def channels_first(spatial: int) -> str:
    return f"NC{spatial_letters(spatial)}"


def channels_last(spatial: int) -> str:
    return f"N{spatial_letters(spatial)}C"


def channels_last_order(layout: str) -> list[int]:
    """The permutation from this layout to (N, *space, C). N or C may be missing."""
    ends = [[layout.index(letter)] if letter in layout else [] for letter in "NC"]
    return [*ends[0], *spatial_axes(layout), *ends[1]]


class Slide(NamedTuple):
    """How a window slides along one axis, in plain numbers. `taps` is the kernel's size."""

    taps: int
    stride: int
    dilation: int
    pads: tuple[int, int]
    size: int  # the data's size on this axis
    places: int  # the result's size: how many positions the window takes

    @property
    def reach(self) -> int:
        """How many elements the dilated kernel spans."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def tail(self) -> int:
        """How much padding after the data is really read. It is negative if data is left over."""
        return (self.places - 1) * self.stride + self.reach - self.size - self.pads[0]
