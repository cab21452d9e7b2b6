"""Lookups in a table that is listed in attributes, or that a handle refers to."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind
from tracer.facts.fact import Fact
from tracer.ir.constant import Constant
from tracer.meanings.lookup import Lookup, ReadTable
from tracer.steps.record import Ref


def constant_vector(op: Lowering, items: Sequence[object], dtype: str) -> Ref:
    return op.constant(Constant(dtype, (len(items),), list(items)))


def lookup_by_handle(op: Lowering, handle: Ref, keys: Ref, default: Ref, dtype: str | None) -> Ref:
    """Looks keys up in the table that a handle refers to. `dtype` is that of its values."""
    cause = op.scope.cause(CauseKind.DATA)
    columns = [
        op.emit(ReadTable(place, Fact(held, None, None, cause)), handle)
        for place, held in enumerate((keys.fact.dtype, dtype))
    ]
    return op.emit(Lookup(), keys, *columns, default)
