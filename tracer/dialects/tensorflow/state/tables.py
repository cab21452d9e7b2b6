"""Lookup tables. A table's handle holds the facts of one key and one value."""

from __future__ import annotations

from tracer.dialects.idioms.tables import lookup_by_handle
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state.handles import (
    members,
    new_handle,
    only_changes_state,
    template,
    unknown_member,
)
from tracer.dialects.tensorflow.state.items import stacked
from tracer.dialects.tensorflow.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.lookup import FillTable, Table
from tracer.steps.record import Ref

_TABLES = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
_WRITES = ("InitializeTableFromTextFile", "LookupTableInsert")

dialect.op(*_WRITES, *[f"{name}V2" for name in _WRITES])(only_changes_state)
dialect.op("LookupTableRemoveV2", "InitializeTableFromDataset")(only_changes_state)
dialect.shaped("LookupTableSize LookupTableSizeV2", "* -> ()", "int64", random=True)


@dialect.op(*[name for one in _TABLES for name in (one, f"{one}V2", f"Anonymous{one}")])
def table(op: Lowering) -> list[Ref]:
    empty_key = op.optional(0)  # only a dense table has one, and only its keys may be vectors
    key = Fact(op.attr("key_dtype"), op.shape(empty_key) if empty_key else ())
    value = template(op, op.attr("value_dtype"), op.attr("value_shape", ()))
    # A dense table exports its buckets, not its entries. A third member marks it as dense.
    held = (key, value, key) if empty_key else (key, value)
    handle, entries = new_handle(op, held, op.name not in _TABLES), op.attr("_entries", ())
    if "Mutable" in op.name and not entries:
        return op.stated(handle)
    name = op.attr("shared_name", "") or op.node.name
    return op.emit_all(Table(str(name), handle), *map(op.constant, entries))


@dialect.op("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
def fill(op: Lowering) -> None:
    op.ignore(*op.node.attributes)
    op.emit_all(FillTable(), *op.inputs(3))


@dialect.op("LookupTableFind", "LookupTableFindV2")
def find(op: Lowering) -> list[Ref]:
    handle, keys, default = op.inputs(3)
    dtype = op.attr("Tout", default.fact.dtype)
    op.ignore("Tin")
    held, wanted = members(op, handle), op.fact(keys)
    if not held and default.fact.shape == ():
        held = (Fact(None, ()), default.fact)
    if not held or held[0].shape is None or held[1].shape is None:
        return op.stated(unknown_member(op, handle, dtype))
    if held[0].shape == held[1].shape == ():
        return [lookup_by_handle(op, handle, keys, default, dtype)]
    if wanted.shape is None:
        return op.stated(Fact(dtype, None, None, wanted.cause))
    batch = wanted.shape[: max(len(wanted.shape) - len(held[0].shape), 0)]
    op.scope.same_shape(held[0].shape, wanted.shape[len(batch) :], "keys")
    return op.stated(Fact(dtype, batch + held[1].shape))


@dialect.op("LookupTableExport", "LookupTableExportV2")
def export(op: Lowering) -> list[Ref]:
    handle, dtypes = op.input(0), (op.attr("Tkeys"), op.attr("Tvalues"))
    held, count = members(op, handle), op.scope.data_size("entries")
    if not held:
        return op.stated(*[unknown_member(op, handle, dtype) for dtype in dtypes])
    if len(held) > 2:
        held = tuple([Fact(one.dtype, one.shape or (1,)) for one in held[:2]])
    return op.stated(*[stacked(count, one) for one in held])
