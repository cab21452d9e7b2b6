"""Layouts are strings with a letter per axis.

Data has N (batch) and C (channels). A kernel has O (output channels) and, unless there is just
one per group, I (input channels); with a G (groups), both count within a group. Every other
character is a spatial axis, and these go in sorted order: D, H, W, or digits.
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
    """The order of axes that makes (N, *space, C), of those that the layout has."""
    ends = [[layout.index(letter)] if letter in layout else [] for letter in "NC"]
    return [*ends[0], *spatial_axes(layout), *ends[1]]


class Slide(NamedTuple):
    """A window's way along one axis, with its padding worked out."""

    taps: int
    stride: int
    dilation: int
    pads: tuple[int, int]
    size: int  # of the data
    places: int  # of the result

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def tail(self) -> int:
        """The padding after the data that is really read; negative if some data is not."""
        return (self.places - 1) * self.stride + self.reach - self.size - self.pads[0]
