"""Lists an HDF5 file's tensors and text attributes with h5py, and reads nothing outside it.

Keras writes groups and plain datasets. All else that HDF5 has for reaching another file, or for
loading a library, is refused before it is followed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import h5py  # type: ignore[import-untyped]
from h5py import h5d, h5g, h5l, h5o, h5t

from tracer.formats.archive import Window
from tracer.formats.faults import UNREADABLE, bytes_missing, ops_in_text, truncated
from tracer.formats.keras.layers import LAYER_IN_TEXT
from tracer.formats.limits import unpacking_limit
from tracer.formats.source import Bytes
from tracer.ir.constant import Constant, release_behind
from tracer.ir.errors import InputError

_MAGIC = b"\x89HDF\r\n\x1a\n"
_TRAINING = ("optimizer_weights", "optimizer")  # groups at the root
_OWN_FILTERS = (1, 2, 3, 32000)  # deflate, shuffle, checksums and LZF, which need no plugin
_ATTRIBUTES = ("model_config", "keras_version", "backend", "layer_names", "weight_names")
_CONFIG_WITHIN = 1 << 24  # bytes; Keras writes the config ahead of the weights
_LONGEST_PATH = 4096
_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError)


@dataclass(slots=True)
class Contents:
    """By path, with no slash ahead."""

    tensors: dict[str, Constant] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=dict)

    def text(self, path: str) -> str | None:
        return next(iter(self.attributes.get(path, ())), None)

    def names(self, path: str) -> list[str]:
        """A list that is too long for one attribute is in several, which are numbered."""
        found, part = list(self.attributes.get(path, ())), 0
        while f"{path}{part}" in self.attributes:
            found += self.attributes[f"{path}{part}"]
            part += 1
        return found


def contents_of(data: Bytes | memoryview, subject: str) -> Contents:
    view = memoryview(data)
    if (needed := _stated_size(view)) > len(view):
        remains = ops_in_text(bytes(view[:_CONFIG_WITHIN]), LAYER_IN_TEXT)
        raise truncated(subject, bytes_missing(len(view), needed), remains)
    with _damage_named(subject):
        return _Lister(view, subject).contents()


def _stated_size(data: memoryview) -> int:
    """The superblock has the file's end as its third address."""
    start = 0 if data[:8] == _MAGIC else 512
    block = bytes(data[start : start + 64])
    if not block.startswith(_MAGIC):
        return 0
    if len(block) < 64:
        return start + 64
    width, first = {0: (block[13], 24), 1: (block[13], 28)}.get(block[8], (block[9], 12))
    return int.from_bytes(block[first + 2 * width : first + 3 * width], "little")


@contextmanager
def _damage_named(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error.args[-1] if error.args else "it states an impossible size")
        raise InputError(f"{subject} is damaged: {cause[:200]}") from error


class _File(Window):
    """HDF5's tables lie between the weights, whose pages a read maps as well."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(data)
        self._view, self._last = data, 1

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        if count < len(buffer) and self.tell() > len(self._view):
            raise OSError("it refers to bytes past its end")
        release_behind(self._view, self._last, self.tell())
        self._last = self.tell()
        return count


class _Lister:
    def __init__(self, data: memoryview, subject: str) -> None:
        self._data, self._subject = data, subject
        self._file = h5py.File(_File(data), "r")
        self._allowance = unpacking_limit(len(data))  # for all that is not stored as it is
        self._found = Contents()

    def contents(self) -> Contents:
        root = self._file["/"].id
        pending, seen = [("", root)], {root}
        while pending:
            folder, group = pending.pop()
            self._note_attributes(folder, group)
            for name in group:
                path = folder + name.decode(errors="replace")
                if path in _TRAINING:
                    continue
                member = self._member(group, name, path)
                if isinstance(member, h5d.DatasetID):
                    self._found.tensors[path] = self._tensor(member, path)
                elif isinstance(member, h5g.GroupID):
                    if member in seen or len(path) > _LONGEST_PATH:
                        raise self._refusal(path, "is a group in two places, or nested too deeply")
                    seen.add(member)
                    pending.append((f"{path}/", member))
        return self._found

    def _refusal(self, path: str, fault: str) -> InputError:
        return InputError(
            f"{self._subject} is refused: {path[:200]!r} {fault}. Keras writes no such thing; "
            "if you trust the file, load the model and save it again"
        )

    def _member(self, group: Any, name: bytes, path: str) -> Any:
        if b"/" in name:  # HDF5 would follow it as a path
            raise ValueError(f"a name holds a slash: {path!r}")
        kind = group.links.get_info(name).type
        if kind == h5l.TYPE_SOFT:
            raise self._refusal(path, "is a soft link, which may loop or lead out of the file")
        if kind != h5l.TYPE_HARD:
            raise self._refusal(path, "is a link to another file")
        return h5o.open(group, name)

    def _note_attributes(self, folder: str, group: Any) -> None:
        attributes = h5py.Group(group).attrs
        for key in attributes:
            if isinstance(key, str) and key.startswith(_ATTRIBUTES):
                stored = attributes[key]
                items = stored.flat if hasattr(stored, "flat") else [stored]
                self._found.attributes[folder + key] = [_text(item) for item in items]

    def _tensor(self, dataset: Any, path: str) -> Constant:
        # Asking a virtual dataset for its shape may already open its sources.
        storage = dataset.get_create_plist()
        if storage.get_layout() == h5d.VIRTUAL:
            raise self._refusal(path, "is a virtual dataset, which may be made of other files")
        if storage.get_external_count():
            raise self._refusal(path, "keeps its data in another file")
        for index in range(storage.get_nfilters()):
            if (code := storage.get_filter(index)[0]) not in _OWN_FILTERS:
                raise self._refusal(path, f"needs the filter {code}, which may load a plugin")
        shape, stored = tuple(dataset.shape or ()), dataset.dtype
        is_bfloat = stored.str == "|V2"  # NumPy has no such type, so it is stored as opaque
        if stored.kind not in "biufc" and not is_bfloat:
            return Constant("string", shape, UNREADABLE)
        tensor = Constant("bfloat16" if is_bfloat else stored.name, shape, UNREADABLE)
        start = dataset.get_offset() if dataset.get_storage_size() else None
        if start and (is_bfloat or dataset.get_type() == h5t.py_create(stored.newbyteorder("<"))):
            tensor.payload = self._data[start : start + tensor.byte_count]
            if len(tensor.payload) < tensor.byte_count:
                raise ValueError(f"{path!r} reaches past the end of the file")
            return tensor
        self._allowance -= tensor.byte_count
        if self._allowance < 0:
            limit = unpacking_limit(len(self._data)) >> 20
            raise InputError(f"{self._subject} unpacks to more than the limit of {limit:,} MB")
        tensor.payload = partial(self._unpacked, dataset)
        return tensor

    def _unpacked(self, dataset: Any) -> bytes:
        try:
            array = h5py.Dataset(dataset)[...]
        except _DAMAGE:
            return UNREADABLE
        return bytes(array.astype(array.dtype.newbyteorder("<")).tobytes())


def _text(item: object) -> str:
    raw = item if isinstance(item, bytes) else str(item).encode(errors="surrogateescape")
    return raw.decode(errors="replace")
