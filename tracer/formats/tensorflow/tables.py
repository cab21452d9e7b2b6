"""Gives each lookup table the entries that it is filled with when the model is loaded.

No signature needs the ops that do this, so they are followed here, as far as they only pass on
constants, files of the model and tensors of its checkpoint. The table's node gets the attribute
`_entries`: a Constant of keys and one of values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from tracer.formats.faults import UNREADABLE
from tracer.formats.source import Bytes, Source
from tracer.formats.tensorflow.graphdef import Library
from tracer.formats.tensorflow.variables import Checkpoint
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.graph import Model, Node, Notice, Value
from tracer.ir.unread import Part, Unread

_TABLES = ("HashTable", "HashTableV2", "MutableHashTable", "MutableHashTableV2")
_FILLERS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
_WRITERS = ("LookupTableInsert", "LookupTableRemove", "LookupTableImport")
_WHOLE_LINE, _LINE_NUMBER = -2, -1  # in the place of a column's index

# A tensor's contents, the node of the table or variable that it is a handle of, or a file's name.
_Held = Constant | Node | str | None


def has_tables(model: Model) -> bool:
    return any(node.op in _TABLES for node in model.graph.nodes)


class Tables:
    """Follows the ops that fill tables. `assets` has the file name for each asset tensor."""

    def __init__(
        self,
        source: Source,
        library: Library,
        checkpoint: Checkpoint | None = None,
        assets: Mapping[Value, str] | None = None,
    ) -> None:
        self._source, self._library, self._checkpoint = source, library, checkpoint
        self._held: dict[Value | None, _Held] = dict((assets or {}).items())
        self._variables: dict[Node, _Held] = {}
        self._entries: defaultdict[Node, list[list[Constant]]] = defaultdict(list)
        self._files: dict[str, Bytes | str] = {}

    def fill(self, model: Model, nodes: Iterable[Node]) -> None:
        """Gives the model's tables their entries. `nodes` are all the file's top-level nodes."""
        pending, entered = [iter(nodes)], set()
        while pending:
            if (node := next(pending[-1], None)) is None:
                pending.pop()
                continue
            given = [self._held.get(one, one.constant if one else None) for one in node.inputs]
            made = zip(node.outputs, self._results(node, given))
            self._held.update([(value, held) for value, held in made if value])
            tables = tuple([one for one in given if isinstance(one, Node) and one.op in _TABLES])
            name = node.attributes.get("f")
            if tables and isinstance(name, str) and (name, tables) not in entered:
                entered.add((name, tables))
                if callee := self._library.function(name):
                    self._held.update(zip(callee.inputs, given))
                    pending.append(iter(callee.nodes))
        self._give_entries(model)

    def _results(self, node: Node, given: Sequence[_Held]) -> Sequence[_Held]:
        """What is known of a node's results. Also records what the node writes."""
        match node.op, given:
            case op, _ if op in (*_TABLES, "VarHandleOp"):
                return [node]
            case "Identity", _:
                return given
            case "AssignVariableOp", [Node() as variable, value]:
                self._variables[variable] = value
            case "ReadVariableOp", [Node() as variable]:
                return [self._variables.get(variable)]
            case "RestoreV2", [_, Constant(dtype="string") as keys, *_] if self._checkpoint:
                return [*map(self._checkpoint.tensor, keys.elements() or ())]
            case op, [Node() as table, Constant() as keys, Constant() as values] if op in _FILLERS:
                self._entries[table].append([keys, values])
            case op, [Node() as table, name] if op.startswith("InitializeTableFromTextFile"):
                self._entries[table] += self._from_text(node, table, name)
        return ()

    def _from_text(self, node: Node, table: Node, name: _Held) -> Iterator[list[Constant]]:
        """The keys and the values that an op reads from a text file, if they can be known."""
        is_asset = isinstance(name, str)
        if isinstance(name, Constant) and (name.dtype, name.size) == ("string", 1):
            name = b"".join(name.elements() or ()).decode(errors="replace")
        if not isinstance(name, str):
            return
        data, stated = self._source.beside(name), node.attributes
        if is_asset or not isinstance(data, str):
            self._files[name] = data
        dtypes = [str(table.attributes.get(key)) for key in ("key_dtype", "value_dtype")]
        limit, offset = stated.get("vocab_size", -1), stated.get("offset", 0)
        indices = [stated.get(key, "") for key in ("key_index", "value_index")]
        if isinstance(data, str):
            if is_asset:
                yield [Constant(dtype, (1,), Absent(name)) for dtype in dtypes]
        elif all(isinstance(number, int) for number in (limit, offset, *indices)):
            count = data[:].count(b"\n") + (data[-1:] not in (b"", b"\n"))
            count = count if limit < 0 else min(count, limit)
            how = data, count, str(stated.get("delimiter", "\t")).encode(), offset
            yield [
                Constant(dtype, (count,), partial(_column, *how, index, dtype))
                for dtype, index in zip(dtypes, indices)
            ]

    def _give_entries(self, model: Model) -> None:
        graphs = (model.graph, *model.functions.values())
        is_written = any(node.op.startswith(_WRITERS) for one in graphs for node in one.nodes)
        for table, entries in self._entries.items():
            if len(entries) == 1 and not (is_written and "Mutable" in table.op):
                table.attributes = {**table.attributes, "_entries": entries[0]}
            else:
                table.payload = Unread(partial(_entry_bytes, entries))
        faults = {name: why for name, why in self._files.items() if isinstance(why, str)}
        model.weight_files = [*model.weight_files, *self._files]
        # They are no `missing_files`: whether the model runs with them is for its runtime to say.
        messages = [f"{name} {why}: its table is unknown" for name, why in faults.items()]
        model.notices = [
            *model.notices,
            *[Notice("missing-weights", "warning", m) for m in messages],
        ]


def _entry_bytes(entries: list[list[Constant]]) -> Iterator[Part]:
    """A table's first entries as bytes, for the diff to compare where look-ups have no values."""
    for column in (column for pair in entries for column in pair):
        elements = column.elements()
        yield Absent("its first entries") if elements is None else repr(elements).encode()


def _column(
    data: Bytes, count: int, delimiter: bytes, offset: int, index: int, dtype: str
) -> Payload:
    if index == _LINE_NUMBER:
        return list(range(offset, offset + count))
    lines = data[:].replace(b"\r", b"").split(b"\n")[:count]
    try:
        texts = lines if index == _WHOLE_LINE else [one.split(delimiter)[index] for one in lines]
        if dtype == "string":
            return texts
        return list(map(float if "float" in dtype else int, texts))
    except (IndexError, ValueError):
        return UNREADABLE
