"""Converts arguments to tensors of one type. Python numbers take the type of the tensors."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import stacked
from tracer.dialects.keras.table import give_up_as_custom, tensors_in
from tracer.dialects.lowering import Lowering
from tracer.ir.constant import Constant
from tracer.ir.dtypes import FLOATS, INTEGERS, bit_width
from tracer.steps.record import Ref


def tensor(op: Lowering, value: Any, dtype: str | None = None) -> Ref:
    """Gives a tensor unchanged, or makes one from a number or from nested lists."""
    if isinstance(value, Ref):
        return value
    if first := next(tensors_in(value), None):
        return stacked(op, [tensor(op, member, first.fact.dtype) for member in value], 0)
    shape, level = [], [value]
    while level and all(isinstance(member, list) for member in level):
        shape.append(len(level[0]))
        level = [inner for member in level for inner in member]
    if len(level) != prod(shape) or not all(isinstance(one, int | float) for one in level):
        give_up_as_custom(op)
    if dtype not in FLOATS and float in map(type, level):
        dtype = "float32"
    elif dtype not in FLOATS | INTEGERS:
        dtype = "bool" if level and type(level[0]) is bool else "int32"
    return op.constant(Constant(dtype, tuple(shape), level))


def promoted(op: Lowering, values: Sequence[Any], floats: str | None = None) -> list[Ref]:
    """The values as tensors of their common type.

    Integers and booleans become `floats`, if given.
    """
    dtype = common_dtype([ref.fact.dtype for ref in tensors_in(list(values))])
    parts = [tensor(op, value, dtype) for value in values]
    dtype = common_dtype([part.fact.dtype for part in parts])
    if floats and (dtype in INTEGERS or dtype == "bool"):
        dtype = floats
    return [cast(op, part, dtype) for part in parts]


def common_dtype(dtypes: Sequence[str | None]) -> str | None:
    """The promoted type: floats over integers over booleans. None where back ends disagree."""
    kinds = {*dtypes}
    if len(kinds) == 1:
        return dtypes[0]
    if not kinds <= {*FLOATS, *INTEGERS, "bool"}:
        return None
    best = sorted(FLOATS & kinds or INTEGERS & kinds, key=lambda name: bit_width(name) or 0)
    if len(best) < 2:
        return best[0] if best else None
    is_plain = bit_width(best[-1]) == 32 and best[-1] != "uint32" and "uint32" not in best
    return best[-1] if is_plain else None
