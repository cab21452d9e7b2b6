"""What the tests of a diff ask about two tensors, and what they answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tracer.compare.record import RareInput, Status, Witness
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

Reader: TypeAlias = Callable[[Array], Array]


def unchanged(array: Array) -> Array:
    return array


@dataclass(slots=True)
class TensorLink:
    """How a tensor of after follows from one of before."""

    before: Ref
    make: Reader = unchanged
    blur: Reader | None = None  # from before's value, how far off `make` may be


@dataclass(slots=True)
class Question:
    """Are these equal, once each is read in its own way?"""

    before: Ref
    after: Ref
    read_before: Reader = unchanged
    read_after: Reader = unchanged
    is_inner: bool = False  # later ops may blow up a difference that is too small to matter here


@dataclass(slots=True)
class EqualityResult:
    status: Status
    witness: Witness | None = None
    rare: RareInput | None = None  # if the first probe does not tell the two apart
    arrays: tuple[Array, Array] | None = None  # as they were read
