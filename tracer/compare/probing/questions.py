"""The records of a test: which two tensors are compared and how, and the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from tracer.compare.record import RareInput, Status, Witness
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

Reader: TypeAlias = Callable[[Array], Array]


def unchanged(array: Array) -> Array:
    return array


class TensorLink(Struct):
    """How a tensor of after follows from one of before."""

    before: Ref
    make: Reader = unchanged
    blur: Reader | None = None  # from BEFORE's value, how far off `make` may be


class Question(Struct):
    """Asks whether two tensors are equal, after each has gone through its `read` function."""

    before: Ref
    after: Ref
    read_before: Reader = unchanged
    read_after: Reader = unchanged
    is_inner: bool = False  # more ops follow, and may magnify a small difference


class EqualityResult(Struct):
    """The answer to a Question."""

    status: Status
    witness: Witness | None = None
    rare: RareInput | None = None  # if the first probe does not tell the two apart
    arrays: tuple[Array, Array] | None = None  # as they were read
