"""Reads a model's metadata, and the files in the zip archive that may follow the model.

TFLITE_METADATA describes inputs and outputs. The Task Library and MediaPipe apply it: they
normalise images, look up labels, and so on.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracer.formats.archive import Archive
from tracer.formats.source import Bytes
from tracer.formats.tflite.schema import SLOT as MODEL_SLOT
from tracer.formats.usage import about_of, text_or_size
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Graph, Usage, Value
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable, checked_item, slots

# The parts of metadata_schema.fbs that are read.
SLOT = slots(
    {
        "Model": "name description version subgraphs author license",
        "SubGraph": "name description inputs outputs files input_units output_units",
        "Tensor": "name description dimension_names content units stats files",
        "Content": "type properties",
        "Unit": "type options",
        "File": "name description type locale",
    }
)
_IMAGE, _BOXES, _AUDIO = 2, 3, 4  # kinds of content
_NORMALIZATION, _CALIBRATION, _THRESHOLD, _BERT, _SENTENCE_PIECE, _REGEX = range(1, 7)  # of unit
_FILES = {2: "labels", 3: "labels", 4: "score calibration", 5: "vocabulary", 6: "index"}
_OF_MODEL = ("name", "description", "version", "author", "license")
_NORMALIZING = ("mean", "standard deviation")
_LARGEST_FILE = 1 << 26


def entries_of(model: FlatTable, data: Bytes) -> dict[str, memoryview]:
    """The bytes of each entry, by its name. Those that are damaged are left out."""
    found = {}
    with suppress(FlatBufferError):
        entries = model.tables(MODEL_SLOT["Model.metadata"])
        buffers = model.tables(MODEL_SLOT["Model.buffers"]) if entries else []
        for entry in entries:
            buffer = checked_item(
                buffers, entry.scalar(MODEL_SLOT["Metadata.buffer"], "I"), "buffer"
            )
            start = buffer.scalar(MODEL_SLOT["Buffer.offset"], "Q")
            end = start + buffer.scalar(MODEL_SLOT["Buffer.size"], "Q")
            stored = buffer.blob(MODEL_SLOT["Buffer.data"]) or memoryview(data)[start:end]
            found[entry.text(MODEL_SLOT["Metadata.name"])] = stored
    return found


def usage(graph: Graph, index: int, data: Bytes, model: FlatTable) -> dict[Value, Usage]:
    """How to feed and read the subgraph at `index`. Damaged metadata is ignored."""
    with suppress(FlatBufferError, KeyError):
        root = FlatBuffer(entries_of(model, data)["TFLITE_METADATA"]).root()
        subgraph = checked_item(root.tables(SLOT["Model.subgraphs"]), index, "subgraph")
        return dict(_MetadataReader(data).ports(graph, subgraph))
    return {}


def about(data: Bytes, model: FlatTable) -> About:
    entries, converter = entries_of(model, data), ""
    runtime = bytes(entries.pop("min_runtime_version", b"")).rstrip(b"\0")
    stated: dict[str, object] = {}
    with suppress(FlatBufferError):
        stated["description"] = model.text(MODEL_SLOT["Model.description"])
    with suppress(FlatBufferError, KeyError):
        # The first field of conversion_metadata.fbs is the environment, whose first is this.
        environment = FlatBuffer(entries.pop("CONVERSION_METADATA")).root().table(0)
        converter = environment.text(0) if environment else ""
    with suppress(FlatBufferError, KeyError):
        root = FlatBuffer(entries.pop("TFLITE_METADATA")).root()
        stated |= {key: text for key in _OF_MODEL if (text := root.text(SLOT[f"Model.{key}"]))}
    stated |= {name: text_or_size(stored) for name, stored in entries.items()}
    return about_of(converter and ["TensorFlow", converter], {"least runtime": runtime}, stated)


class _MetadataReader:
    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._archive: Archive | None = None

    def ports(self, graph: Graph, subgraph: FlatTable) -> Iterator[tuple[Value, Usage]]:
        for side, values in (("input", graph.inputs), ("output", graph.outputs)):
            shared = dict(self._units(subgraph.tables(SLOT[f"SubGraph.{side}_units"])))
            for value, tensor in zip(values, subgraph.tables(SLOT[f"SubGraph.{side}s"])):
                stated = shared | dict(_content(tensor.table(SLOT["Tensor.content"])))
                stated.update(self._units(tensor.tables(SLOT["Tensor.units"])))
                stated.update(self._files(tensor.tables(SLOT["Tensor.files"])))
                if value.declared and value.declared.dtype == "uint8":  # it gets the pixels as is
                    stated = {k: v for k, v in stated.items() if k not in _NORMALIZING}
                yield value, stated

    def _units(self, units: list[FlatTable]) -> Iterator[tuple[str, Any]]:
        for unit in units:
            kind, options = unit.scalar(SLOT["Unit.type"], "B"), unit.table(SLOT["Unit.options"])
            if options is None:
                continue
            if kind == _NORMALIZATION:
                yield from zip(_NORMALIZING, (options.numbers(0, "f"), options.numbers(1, "f")))
            elif kind == _CALIBRATION:
                yield "score transformation", (options.scalar(0, "b"), options.scalar(1, "f"))
            elif kind == _THRESHOLD:
                yield "score threshold", (options.scalar(0, "f"),)
            elif kind == _REGEX:
                yield "delimiter", options.text(0)
                yield from self._files(options.tables(1), "vocabulary")
            elif kind in (_BERT, _SENTENCE_PIECE):
                yield from self._files(options.tables(0), "vocabulary")

    def _files(self, files: list[FlatTable], role: str | None = None) -> Iterator[tuple[str, Any]]:
        """The lines of each file, by its role. Runtimes use the first file of labels by default."""
        seen = set()
        for file in files:
            name = role or _FILES.get(file.scalar(SLOT["File.type"], "b"))
            if name == "labels" and name in seen:
                name = f"labels for {file.text(SLOT['File.locale'])}"
            if name:
                seen.add(name)
                yield name, self._lines(file.text(SLOT["File.name"]))

    def _lines(self, name: str) -> tuple[str, ...] | Absent:
        try:
            if self._archive is None:
                self._archive = Archive(self._data, is_appended=True)
            text = self._archive.read(name, _LARGEST_FILE) if name in self._archive.names else None
        except InputError:
            text = None
        if text is None:
            return Absent(name)
        return tuple(text.decode(errors="backslashreplace").rstrip("\r\n").splitlines())


def _content(content: FlatTable | None) -> Iterator[tuple[str, Any]]:
    if content is None or (stated := content.table(SLOT["Content.properties"])) is None:
        return
    kind = content.scalar(SLOT["Content.type"], "B")
    if kind == _IMAGE and stated.scalar(0, "b") == 1:
        yield "colour order", "RGB"
    elif kind == _BOXES:
        yield "order of a box's numbers", stated.numbers(0, "I") or (0, 1, 2, 3)
        yield "kind of box", (stated.scalar(1, "b"), stated.scalar(2, "b"))
    elif kind == _AUDIO and (rate := stated.scalar(0, "I")):
        yield "sample rate", (rate,)
