"""The base class of all meanings: a pure shape rule, and optionally values and a cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import Field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"

_SETTINGS: dict[type, list[str]] = {}  # a cache of each meaning's field names


class Meaning:
    """One format-free operation. Its fields are its settings, such as an axis.

    Subclasses are dataclasses with `eq=False, repr=False`, and inherit both methods from here.
    Generating them for each meaning would take a tenth of a small model's whole trace.
    """

    __slots__ = ()

    # True if the single result has the first operand's dtype. The dtype then stays known even when
    # an operand's rank is not.
    keeps_dtype: ClassVar[bool] = False
    # How many leading operands (-1: all) have their elements only copied, never computed with. For
    # these, `compute` also works on object arrays of symbolic sizes.
    moves: ClassVar[int] = 0
    # True if the result holds each element of the first operand once, as a reshape or a transpose.
    rearranges: ClassVar[bool] = False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Meaning) or type(other) is not type(self):
            return NotImplemented
        return self is other or (is_dataclass(self) and self._settings() == other._settings())

    def __repr__(self) -> str:
        settings = [f"{name}={value!r}" for name, value in self._settings().items()]
        return f"{type(self).__name__}({', '.join(settings)})"

    def _settings(self) -> dict[str, object]:
        if (names := _SETTINGS.get(type(self))) is None:
            own: Sequence[Field[object]] = fields(self) if is_dataclass(self) else ()
            names = _SETTINGS[type(self)] = [one.name for one in own if one.compare]
        return {name: getattr(self, name) for name in names}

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
