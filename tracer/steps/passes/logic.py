"""Rewrites that give one spelling to comparisons, and to arithmetic on booleans and integers."""

from __future__ import annotations

from tracer.ir.dtypes import WIDE_INTEGERS
from tracer.meanings.elementwise import Pointwise
from tracer.steps.passes.rewriting import Rewriter, Row
from tracer.steps.record import Ref, Step

_ON_BOOLEANS = {"bit_and": "and", "bit_or": "or", "bit_xor": "xor", "bit_not": "not"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_NEGATED = {"less": "less_equal", "less_equal": "less"}  # with the operands exchanged
_NEUTRAL = {"add": 0, "mul": 1, "and": 1, "or": 0}


def _renamed(graph: Rewriter, step: Step) -> Ref | None:
    """x > y = y < x, and x & y = x and y for booleans"""
    function, fact = step.function, step.results[0].fact
    if function in _MIRRORED:
        return graph.emit(Pointwise(_MIRRORED[function]), *step.operands[::-1], fact=fact)
    if function in _ON_BOOLEANS and fact.dtype == "bool":
        return graph.emit(Pointwise(_ON_BOOLEANS[function]), *step.operands, fact=fact)
    return None


def _negated(graph: Rewriter, step: Step) -> Ref | None:
    """not not x = x, not x == y = x != y, and not x < y = y <= x where neither can be NaN"""
    inner = graph.maker(step.operands[0]) if step.meaning == Pointwise("not") else None
    if inner is None or type(inner.meaning) is not Pointwise:
        return None
    function, fact = inner.meaning.function, step.results[0].fact
    if function == "not" and inner.operands[0].fact.dtype == "bool":
        return inner.operands[0]
    if function == "equal":
        return graph.emit(Pointwise("not_equal"), *inner.operands, fact=fact)
    if function in _NEGATED and all(_is_integer(ref) for ref in inner.operands):
        return graph.emit(Pointwise(_NEGATED[function]), *inner.operands[::-1], fact=fact)
    return None


def _idle(graph: Rewriter, step: Step) -> Ref | None:
    """i + 0 = i*1 = i, and b and true = b or false = b"""
    function, (result,) = step.function, step.results
    is_exact = result.fact.dtype == "bool" or _is_integer(result)
    if function not in _NEUTRAL or len(step.operands) != 2 or not is_exact:
        return None
    for data, other in (step.operands, step.operands[::-1]):
        is_whole = (data.fact.dtype, data.fact.shape) == (result.fact.dtype, result.fact.shape)
        if is_whole and data.fact.shape is not None and graph.number(other) == _NEUTRAL[function]:
            return data
    return None


def _is_integer(ref: Ref) -> bool:
    """Whether it is int32 or int64. Narrower integers may be codes that stand for real numbers."""
    return ref.fact.dtype in WIDE_INTEGERS


LOGIC_ROWS: list[Row] = [(Pointwise, _renamed), (Pointwise, _negated), (Pointwise, _idle)]
