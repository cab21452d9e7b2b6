"""A user's rule that is a Python function, from the shapes of an op's inputs to its results'."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind
from tracer.dims.parsing import is_name
from tracer.engine.signature_rule import checked_dtype
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.ir.errors import InputError
from tracer.public.shapes import Dim, Shape, Undecided, formula_of
from tracer.public.values import attributes_of


class _RuleDim(Dim):
    """A Dim as a user's rule gets it, on which `==` compares values and not formulas.

    If `size == 3` is true for some sizes only, False would be a guess, so it raises Undecided.
    """

    __slots__ = ()
    __hash__ = Dim.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Dim):
            return NotImplemented
        gap = dims.absolute(formula_of(self) - formula_of(other))
        return not self._is_positive(gap, f"{self} == {other}")


class FunctionRule:
    """Calls the user's function with an op's input shapes and the attributes that it names."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self._function = function
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise InputError(
                f"the rule for {name} must be a signature or a function, not {function!r}"
            ) from None
        kinds = [one.kind.name for one in parameters]
        placed = sum(kind.startswith("POSITIONAL") for kind in kinds)
        self._count = None if "VAR_POSITIONAL" in kinds else placed
        self._keywords = [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]
        self._takes_all = "VAR_KEYWORD" in kinds

    def __call__(self, op: Lowering) -> Sequence[Fact]:
        shapes = [ref and _given(op.shape(ref)) for ref in op.operands[: self._count]]
        attributes = attributes_of(op.node) if self._keywords or self._takes_all else {}
        wanted = {k: v for k, v in attributes.items() if self._takes_all or k in self._keywords}
        try:
            made = self._function(*shapes, **wanted)
        except Undecided as error:
            raise Unknowable(op.scope.cause(CauseKind.UNTRACKED, f"in its rule, {error}")) from None
        except (AssertionError, ValueError) as error:
            op.invalid(f"its rule refuses these inputs{f' ({error})' * bool(str(error))}")
        except Exception as error:
            raise InputError(f"it raises {error!r}") from error
        named: dict[str, dims.Dim] = {}
        results = made if _is_list(made) and made and all(map(_is_list, made)) else [made]
        try:
            return [_fact(op, one, named) for one in results]
        except (TypeError, ValueError) as error:
            raise InputError(f"it returns {made!r}, but {error}") from None


def _given(shape: Sequence[dims.Dim]) -> Shape:
    return Shape([size if isinstance(size, int) else _RuleDim(size) for size in shape])


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def _fact(op: Lowering, result: object, named: dict[str, dims.Dim]) -> Fact:
    """The fact for one result of the function, which is a shape or a pair (shape, dtype)."""

    def size(given: Any) -> dims.Dim:
        if given is None:
            return op.scope.unknown(op.scope.cause(CauseKind.UNTRACKED, "its rule gives no size"))
        if isinstance(given, str) and is_name(given):
            if given not in named:
                named[given] = op.scope.data_size(given)
            return named[given]
        return op.scope.count(formula_of(given))

    dtype = None
    if _is_list(result) and len(result) == 2 and _is_list(result[0]):
        result, dtype = result[0], checked_dtype(result[1])
    if not _is_list(result):
        raise TypeError("a shape is a tuple or a list")
    return Fact(dtype, tuple(map(size, result)))
