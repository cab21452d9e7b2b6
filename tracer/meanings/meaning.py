"""What every meaning has: one pure shape rule, and where useful its numbers and its cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"


class Meaning:
    __slots__ = ()

    # With an operand of unknown rank, the one result still has the first operand's dtype.
    keeps_dtype: ClassVar[bool] = False
    # This many leading operands (-1: all) are only moved about, so `compute` can carry their
    # symbolic contents in object arrays.
    moves: ClassVar[int] = 0

    @property
    def varies(self) -> bool:
        """Whether the result's values can differ on the same operands: randomness or state."""
        return False

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact | Sequence[Fact]:
        raise NotImplementedError

    def compute(self, result: Fact, /, *operands: Array) -> Array | Sequence[Array] | None:
        """The results' values, given the first result's fact; None if they are not worked out."""
        return None

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        """The multiply-accumulates. It is asked only when every shape has a rank."""
        return 0
