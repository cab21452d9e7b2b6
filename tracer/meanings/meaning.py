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
    # The result has each element of the first operand once: a reshape or a transpose.
    rearranges: ClassVar[bool] = False

    @property
    def varies(self) -> bool:
        """Whether the result's values can differ on the same operands: randomness or state."""
        return False

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact | Sequence[Fact]:
        raise NotImplementedError

    @property
    def has_values(self) -> bool:
        """Whether `compute` may be called. A meaning with a table of functions looks there."""
        return type(self).compute is not Meaning.compute

    def compute(self, result: Fact, /, *operands: Array) -> Array | Sequence[Array]:
        """The result's values, or a list of each result's. `result` is the first one's fact.

        Floats arrive as float32 or wider, and the evaluator rounds each result to its type. A
        list, an optional or a tuple is a Python tuple. Operands that the runtime would refuse
        raise ValueError, IndexError or ArithmeticError.
        """
        raise NotImplementedError

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array | Sequence[Array]:
        """As `compute`, if real numbers were never rounded to a narrow type or to codes."""
        return self.compute(result, *operands)

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        """The multiply-accumulates. It is asked only when every shape has a rank."""
        return 0
