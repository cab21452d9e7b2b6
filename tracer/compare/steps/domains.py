"""Infers which integers are valid for an input, from what the model does with them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import COMPARISONS, PRODUCTS
from tracer.compare.thresholds import MASKED_SCORE
from tracer.engine.naming import value_name
from tracer.ir.dtypes import FLOATS, integer_range
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.functions import FUNCTIONS
from tracer.meanings.indexing import Gather, GatherElements, OneHot, TopK
from tracer.meanings.reduce import Cumulative, Reduce
from tracer.steps.record import Ref, Step

_MOST_FOLLOWED = 64  # tensors that arithmetic makes of the integers
_WIDE = frozenset({"clip", "min", "max", "div", "floordiv", "mod", "rem", "abs", "sign"})


class Domain(NamedTuple):
    """The valid integers for a tensor, and what they are used for.

    An "id" picks a row of a table. A "count" is any other index, a length or a size.
    """

    role: Literal["mask", "id", "position", "count", "number"]
    low: int
    high: int


class _IndexUse(NamedTuple):
    op: Step
    ref: Ref
    offset: int | None  # what has been added to the integers; None after other arithmetic


def domain_of(flow: DataFlow, ref: Ref, dtype: str) -> Domain:
    """The valid integers for a tensor of an integer or boolean type."""
    if dtype == "bool":
        return Domain("mask", 0, 1)
    low, high = integer_range(dtype)
    # Converters narrow int64 to int32 as a matter of course.
    low, high = max(low, 1 - 2**31), min(high, 2**31 - 1)
    name = value_name(ref.value).lower() if ref.value and ref in flow.inputs else ""
    uses = [*_uses(flow, ref)]
    if tables := [(rows, use.offset or 0) for use in uses if (rows := _table_rows(use))]:
        first = max(0, *[-offset for _, offset in tables])
        last = min(high, *[rows - 1 - offset for rows, offset in tables])
        return Domain("position" if "pos" in name else "id", first, max(first, last))
    if "pos" in name or any(_is_angle(use) for use in uses):
        return Domain("position", 0, high)
    votes = {_suits_mask(flow, use) for use in uses if use.offset == 0}
    if "mask" in name or (True in votes and False not in votes and high > 255):
        return Domain("mask", 0, 1)
    is_count = "len" in name or "ids" in name or ref not in flow.inputs
    if high > 255 and (is_count or any(_is_count(flow, use) for use in uses)):
        return Domain("count", 0, high)
    return Domain("number", low, high)


def domain_in_floats(flow: DataFlow, ref: Ref) -> Domain | None:
    """The domain of a float input that holds token ids or an attention mask; None for any other."""
    if rows_indexed(flow, ref):
        return domain_of(flow, ref, "int32")
    if not ref.value or "mask" not in value_name(ref.value).lower():
        return None
    for use in _uses(flow, ref):
        if use.op.function == "mul" and abs(_number(flow, use.op) or 0) >= -MASKED_SCORE:
            return Domain("mask", 0, 1)
    return None


def rows_indexed(flow: DataFlow, ref: Ref) -> int | None:
    """The row count of the smallest table that a tensor indexes directly."""
    uses = _uses(flow, ref, 0)
    return min(filter(None, [_table_rows(use) for use in uses if use.offset == 0]), default=None)


def _uses(flow: DataFlow, ref: Ref, most: int = _MOST_FOLLOWED) -> Iterator[_IndexUse]:
    """The ops that read a tensor, directly or through moves and up to `most` arithmetic ops."""
    offsets: dict[Ref, int | None] = {ref: 0}
    pending = [ref]
    for one in pending:
        for op in flow.users(one):
            yield (use := _IndexUse(op, one, offsets[one]))
            if not op.results or (result := op.results[0]) in offsets:
                continue
            offset = _offset_past(flow, use)
            is_arithmetic = isinstance(op.meaning, Pointwise | Cast | Reduce | Cumulative)
            is_followed = is_arithmetic or _moves(use) or isinstance(op.meaning, PRODUCTS)
            is_flag = result.fact.dtype == "bool" and one.fact.dtype != "bool"
            if offset is not None or (is_followed and not is_flag and (most := most - 1) >= 0):
                offsets[result] = offset
                pending.append(result)


def _moves(use: _IndexUse) -> bool:
    op, moved = use.op, use.op.meaning.moves
    return op.is_move or moved < 0 or use.ref in op.operands[:moved]


def _offset_past(flow: DataFlow, use: _IndexUse) -> int | None:
    op, function = use.op, use.op.function
    if _moves(use) or (type(op.meaning) is Cast and op.meaning.dtype != "bool"):
        return use.offset
    is_shift = function == "add" or (function == "sub" and op.operands[0] is use.ref)
    if use.offset is None or not is_shift or (number := _number(flow, op)) is None or number % 1:
        return None
    return use.offset + int(number if function == "add" else -number)


def _number(flow: DataFlow, op: Step) -> float | None:
    """An op's one constant, if that is a single real number."""
    refs = [ref for ref in op.operands if ref not in flow.data]
    array = flow.constants[refs[0]].array if len(refs) == 1 and refs[0].fact.size == 1 else None
    return None if array is None else float(array.item().real)


def _table_rows(use: _IndexUse) -> int | None:
    op, meaning = use.op, use.op.meaning
    if use.offset is None:
        return None
    rows: object = None
    if isinstance(meaning, Gather | GatherElements) and op.operands[0] is not use.ref:
        rows = (shape := op.operands[0].fact.shape) and shape[meaning.axis]
    elif isinstance(meaning, OneHot) and op.operands[0] is use.ref:
        rows = (op.operands[1].fact.contents or [None])[0]
    return rows if isinstance(rows, int) else None


def _is_angle(use: _IndexUse) -> bool:
    return use.op.function in ("sin", "cos")


def _suits_mask(flow: DataFlow, use: _IndexUse) -> bool | None:
    """True if an op is typical for a mask, False if it is pointless on 0 and 1, and else None."""
    op, function, number = use.op, use.op.function, _number(flow, use.op)
    is_real = use.ref.fact.dtype in FLOATS
    if isinstance(op.meaning, Cast):
        return op.meaning.dtype == "bool" or None
    if isinstance(op.meaning, Attention):
        return (use.ref, "mask") in zip(op.operands[3:], op.meaning.extras) or None
    if isinstance(op.meaning, Reduce | Cumulative):
        return function in ("sum", "any", "all") or None
    if number is None:
        is_product = function == "mul" or isinstance(op.meaning, PRODUCTS)
        weighs = is_real and is_product and flow.data.issuperset(op.operands)
        return weighs or function in ("not", "and", "or") or (False if function in _WIDE else None)
    is_first = op.operands[0] is use.ref
    if function in COMPARISONS:
        pairs = [(bit, number) if is_first else (number, bit) for bit in (0, 1)]
        return bool(FUNCTIONS[function](*pairs[0]) != FUNCTIONS[function](*pairs[1]))
    if function in ("add", "sub") and abs(number) == 1:
        return is_real or (function == "sub" and not is_first) or None
    if function == "mul" and is_real:
        return number == -1 or abs(number) >= -MASKED_SCORE or None
    return False if function in _WIDE else None


def _is_count(flow: DataFlow, use: _IndexUse) -> bool:
    """Whether an op uses the integers as indices or sizes, or compares them with a range of
    positions.
    """
    op = use.op
    if use.ref.fact.dtype in FLOATS or _moves(use):
        return False
    if op.function in COMPARISONS:
        return any(ref not in flow.data and ref.fact.size != 1 for ref in op.operands)
    if isinstance(op.meaning, TopK):
        return op.operands[0] is not use.ref
    return not isinstance(op.meaning, Pointwise | PerChannel | Cast | Reduce | Cumulative)
