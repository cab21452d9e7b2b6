"""Symbolic integers. A dim is an `int` or an `Expr`; + - * // % work on both."""

from collections.abc import Iterable

from tracer.dims.bounds import at_most, greatest, least, symbol
from tracer.dims.cause import Cause, CauseKind
from tracer.dims.division import ceil_div, floor_div
from tracer.dims.expr import Dim, Expr, Symbol, add_up, exact_div, formula_length
from tracer.dims.extrema import (
    broadcast,
    clamp,
    folded,
    is_never_one,
    is_never_zero,
    maximum,
    minimum,
)
from tracer.dims.logic import (
    absolute,
    conjunction,
    disjunction,
    is_equal,
    is_less,
    negation,
    select,
    sign,
    trunc_div,
)
from tracer.dims.printing import factored, spell
from tracer.dims.substitution import evaluate, positive, substitute, symbols, unknown_cause

__all__ = [
    "Cause",
    "CauseKind",
    "Dim",
    "Expr",
    "Symbol",
    "absolute",
    "add_up",
    "at_most",
    "broadcast",
    "ceil_div",
    "clamp",
    "conjunction",
    "disjunction",
    "evaluate",
    "exact_div",
    "factored",
    "folded",
    "formula_length",
    "greatest",
    "is_equal",
    "is_less",
    "is_never_one",
    "is_never_zero",
    "least",
    "maximum",
    "minimum",
    "negation",
    "positive",
    "product",
    "select",
    "sign",
    "spell",
    "substitute",
    "symbol",
    "symbols",
    "trunc_div",
    "unknown_cause",
]

Expr.floor_div, Expr.spell = floor_div, spell


def product(dims: Iterable[Dim]) -> Dim:
    """The element count of a shape."""
    number = 1
    total: Dim = 1
    for dim in dims:
        if isinstance(dim, int):
            number *= dim
        else:
            total *= dim
    return total * number
