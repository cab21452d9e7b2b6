"""The weights manifest of a TFJS model. Quantised weights are decoded to the values they stand for.

The weights of a group lie end to end in one run of bytes, which is cut into shards.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any

from msgspec import Struct, field

from tracer.formats.faults import repeated
from tracer.formats.limits import check_rank
from tracer.formats.source import MISSING, Source
from tracer.ir.constant import Absent, Constant, Payload, Quantization
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice

_USUAL_SIZE = 4 << 20  # the converter's default
_FEW = 64  # elements; shape constants are decoded without importing NumPy


class Shards:
    """One weight group's shards as a single run of bytes, with holes where a shard is unusable."""

    def __init__(self, source: Source, paths: Sequence[str], total: int | None) -> None:
        """`total` is the number of bytes that the manifest implies, where it implies one."""
        self._paths = list(paths) or ["the shards that the manifest does not name"]
        found = [source.beside(path) for path in self._paths]
        self.faults = {path: why for path, why in zip(paths, found) if isinstance(why, str)}
        self._data = [memoryview(b"" if isinstance(data, str) else data) for data in found]
        sizes = [len(data) for data in self._data]
        if self.faults or sum(sizes) < (total or 0):
            sizes = self._intended_sizes(sizes, total)
        self._starts = [0, *accumulate(sizes)][:-1]

    def _intended_sizes(self, sizes: list[int], total: int | None) -> list[int]:
        """The size that each shard should have, which places the weights after a missing one.

        The converter gives all shards but the last the same size.
        """
        before_last = len(sizes) - 1
        size = max(sizes[:-1], default=0)
        if total is not None and before_last:
            if size * len(sizes) < total:  # no whole shard shows the size
                size, uneven = divmod(total - sizes[-1], before_last)
                if uneven or not 0 < sizes[-1] <= size:
                    size = max(_USUAL_SIZE, total // before_last)
                    self._discard(before_last, "is truncated")
        elif before_last and not size:
            size = _USUAL_SIZE
            self._data[-1] = memoryview(b"")  # nothing tells where it starts
        rest = (total or 0) - size * before_last
        for path, found, wanted in zip(self._paths, sizes, [size] * before_last + [rest]):
            if found < wanted:
                self.faults.setdefault(path, "is truncated")
        return [size] * len(sizes)

    def _discard(self, index: int, fault: str) -> None:
        self._data[index] = memoryview(b"")
        self.faults.setdefault(self._paths[index], fault)

    @property
    def first_fault(self) -> str:
        return next(iter(self.faults), self._paths[-1])

    def lacking(self, offset: int, count: int) -> str | None:
        """The first shard that should hold some of these bytes and does not."""
        for index, _, end in self._pieces(offset, count):
            if end > len(self._data[index]):
                if not self.faults:
                    self.faults[self._paths[index]] = "is truncated"
                return self._paths[index]
        return None

    def read(self, offset: int, count: int) -> bytes | memoryview:
        pieces = [self._data[i][start:end] for i, start, end in self._pieces(offset, count)]
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    def _pieces(self, offset: int, count: int) -> list[tuple[int, int, int]]:
        pieces, starts, stop = [], self._starts, offset + count
        while offset < stop:
            index = bisect_right(starts, offset) - 1
            end = min(stop, starts[index + 1]) if index + 1 < len(starts) else stop
            pieces.append((index, offset - starts[index], end - starts[index]))
            offset = end
        return pieces


class TfjsWeights(Struct):
    """The weights by name, and the shards that they came from."""

    constants: dict[str, Constant] = field(default_factory=dict)
    # How the file stores the floats that it holds as integers. The constants are decoded.
    quantization: dict[Constant, Quantization] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


class _ManifestEntry(Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    stored: str  # the dtype in the shard
    affine: tuple[float, float] | None  # value = scale * stored + minimum

    @property
    def byte_count(self) -> int | None:
        """None for strings, each of which is stored after its length."""
        width = bit_width(self.stored)
        return None if width is None else prod(self.shape) * width // 8


def read_manifest(source: Source, manifest: Any) -> TfjsWeights:
    weights = TfjsWeights()
    faults: dict[str, str] = {}
    groups = _groups(manifest)
    if twice := repeated(path for paths, _ in groups for path in paths):
        raise InputError(f"the weights manifest is damaged: it lists {twice[0]} twice")
    for paths, entries in groups:
        counts = [entry.byte_count for entry in entries]
        shards = Shards(source, paths, None if None in counts else sum(filter(None, counts)))
        offset: int | None = 0
        for entry, count in zip(entries, counts):
            if count is None and offset is not None:
                count = _strings_length(shards, offset, prod(entry.shape))
            weights.constants[entry.name] = _constant(entry, shards, offset, count)
            if held := _quantization(entry):
                weights.quantization[weights.constants[entry.name]] = held
            offset = None if offset is None or count is None else offset + count
        weights.files += paths
        faults.update(shards.faults)
    weights.missing = list(faults)
    if faults:
        weights.notices = [
            Notice("missing-weights", "warning", _faults_text(faults, weights.files))
        ]
    return weights


def _groups(manifest: Any) -> list[tuple[list[str], list[_ManifestEntry]]]:
    try:
        return [
            ([str(path) for path in group["paths"]], [_entry(one) for one in group["weights"]])
            for group in manifest
        ]
    except KeyError as error:
        raise InputError(f"the weights manifest is damaged: an entry lacks {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"the weights manifest is damaged: {error}") from None


def _entry(spec: Any) -> _ManifestEntry:
    name, dtype = str(spec["name"]), str(spec.get("dtype", "float32"))
    shape = tuple(map(int, spec["shape"]))
    check_rank(shape)
    quantization = spec.get("quantization") or {}
    stored = str(quantization.get("dtype", dtype))
    if shape and min(shape) < 0:
        raise ValueError(f"{name} has the shape {shape}")
    if not (bit_width(dtype) and bit_width(stored)) and {dtype, stored} != {"string"}:
        raise ValueError(f"{name} has the unknown type {dtype}, stored as {stored}")
    affine = None
    if quantization and stored != "float16":
        affine = float(quantization["scale"]), float(quantization["min"])
    return _ManifestEntry(name, dtype, shape, stored, affine)


def _quantization(entry: _ManifestEntry) -> Quantization | None:
    """The scale and the zero point of a float weight that is stored as integers."""
    scale, least = entry.affine or (1, 0)
    # A scale of 1 marks a single value, which is stored exactly.
    if entry.dtype == "float32" and scale > 0 and scale != 1 and abs(least / scale) < 2**63:
        return Quantization([scale], [round(-least / scale)])
    return None


def _constant(
    entry: _ManifestEntry, shards: Shards, offset: int | None, count: int | None
) -> Constant:
    constant = Constant(entry.dtype, entry.shape, b"")
    constant.file_bytes = None if entry.stored == entry.dtype else count
    if offset is not None and count is not None and not (lacking := shards.lacking(offset, count)):
        constant.payload = partial(_payload, entry, shards, offset, count)
    elif entry.affine and entry.affine[0] == 1 and constant.size == 1:
        # A single value equals its minimum, which the manifest states.
        constant.payload = _dequantized(entry, (0,))
    elif constant.size:
        is_placed = offset is not None and count is not None
        constant.payload = Absent(lacking if is_placed and lacking else shards.first_fault)
    return constant


def _strings_length(shards: Shards, start: int, count: int) -> int | None:
    offset = start
    for _ in range(count):
        if shards.lacking(offset, 4):
            return None
        offset += 4 + int.from_bytes(shards.read(offset, 4), "little")
    return offset - start


def _payload(entry: _ManifestEntry, shards: Shards, offset: int, count: int) -> Payload:
    data = shards.read(offset, count)
    if entry.dtype == "string":
        strings, position = [], 0
        while position < count:
            end = position + 4 + int.from_bytes(data[position : position + 4], "little")
            strings.append(bytes(data[position + 4 : end]))
            position = end
        return strings
    if entry.stored == entry.dtype and not entry.affine:
        return data
    stored = Constant(entry.stored, entry.shape, data)
    if stored.size <= _FEW or entry.dtype != "float32":
        return _dequantized(entry, stored.elements() or ())
    array = stored.read()
    if array is None:
        return b""
    scale, minimum = entry.affine or (1.0, 0.0)
    return bytes((array.astype("float64") * scale + minimum).astype("<f4").data)


def _dequantized(entry: _ManifestEntry, stored: tuple[Any, ...]) -> Payload:
    scale, minimum = entry.affine or (1.0, 0.0)
    values = [value * scale + minimum for value in stored]
    if entry.dtype.startswith("float"):
        return values
    # JavaScript rounds halves up, and an Int32Array turns NaN and infinity to zero.
    return [int((value + 0.5) // 1) if abs(value) < 2**63 else 0 for value in values]


def _faults_text(faults: dict[str, str], files: list[str]) -> str:
    """One sentence on all the shards that cannot be used."""
    if len(faults) == 1:
        [(name, fault)] = faults.items()
        return f"the weight shard {name} {fault}"
    (fault, count), *others = Counter(faults.values()).most_common()
    names = [name for name in faults if faults[name] == fault]
    rest = f"; {len(faults) - count} more cannot be used either" if others else ""
    shown = names[0] + (f" and {count - 1} more" if count > 1 else "")
    state = "missing" if fault == MISSING else f"unusable: each {fault}"
    return f"{count} of {len(files)} weight shards are {state} ({shown}){rest}"
