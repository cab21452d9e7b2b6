"""The base class of all meanings: a pure shape rule, and optionally values and a cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"


class Meaning(Struct):
    """A format-free operation. A subclass lists its settings as fields, which `==` compares."""

    # True if the single result has the first operand's dtype. The dtype then stays known even when
    # an operand's rank is not.
    keeps_dtype: ClassVar[bool] = False
    # How many leading operands (-1: all) have their elements only copied, never computed with. For
    # these, `compute` also works on object arrays of symbolic sizes.
    moves: ClassVar[int] = 0
    # True if the result holds each element of the first operand once, as a reshape or a transpose.
    rearranges: ClassVar[bool] = False

    @property
    def varies(self) -> bool:
        """Whether the result's values can differ on the same operands: randomness or state."""
        return False

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact | Sequence[Fact]:
        """The shape rule: gives the results' facts, and tells `scope` what it requires."""
        raise NotImplementedError

    @property
    def has_values(self) -> bool:
        """Whether `compute` may be called. A meaning overrides this if its settings decide it."""
        return type(self).compute is not Meaning.compute

    def compute(self, result: Fact, /, *operands: Array) -> Array | Sequence[Array]:
        """The result's values, or a list of each result's. `result` is the first one's fact.

        Floats arrive as float32 or wider, and the evaluator rounds each result to its type. A
        list, an optional or a tuple is a Python tuple. Operands that the runtime would refuse
        raise ValueError, IndexError or ArithmeticError.
        """
        raise NotImplementedError

    def compute_unrounded(self, result: Fact, /, *operands: Array) -> Array | Sequence[Array]:
        """As `compute`, but without rounding to a narrow float type or to quantised codes."""
        return self.compute(result, *operands)

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        """The number of multiply-accumulates. It is called only when every rank is known."""
        return 0


def comparing_without(field: str) -> tuple[Any, Any]:
    """`__eq__` and `__ne__` for a record in which one field is only a hint."""

    def is_equal(self: Struct, other: Struct) -> bool:
        blank = {field: None}
        return type(other) is type(self) and asdict(self) | blank == asdict(other) | blank

    return is_equal, lambda self, other: not is_equal(self, other)
