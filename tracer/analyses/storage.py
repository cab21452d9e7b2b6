"""The bytes that a model's weights take: for each element type, and in weights that are stored
twice.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tracer.analyses.parameters import parameter_counts
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.constant import Constant, release_behind
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError

_SMALLEST = 4096  # bytes; equal biases and norms below this are common, and cost nothing
_MOST_COMPARED = 1 << 29  # bytes; after this many, only samples are compared
_MOST_DECODED = 1 << 24  # bytes of weights that must be decoded first, as from a text format
_CHUNK = 1 << 20
_SAMPLES = 8


class DuplicateWeight(NamedTuple):
    """Two weights with the same bytes, perhaps transposed."""

    first: Constant
    copy: Constant
    is_transposed: bool
    is_compared: bool  # all bytes were compared; otherwise only samples were


def bytes_by_type(trace: Trace) -> dict[str, int]:
    """The parameters' bytes with their scales and palettes, the largest share first."""
    found: Counter[str] = Counter()
    for constant in parameter_counts(trace, trace.constants()):
        for one in (constant, *(constant.coding.parts() if constant.coding else ())):
            size = one.file_bytes or one.byte_count
            # A reader that widens a weight keeps only its size, which may include a header.
            is_widened = size < one.byte_count
            is_named = one.blocks or not is_widened
            found[one.stored_as if is_named else f"{size * 8 // one.size}-bit"] += size
    return dict((+found).most_common())


def constant_names(trace: Trace) -> dict[Constant, str]:
    """A name for each constant: its tensor's, or that of the op which has it as an attribute."""
    names: dict[Constant, str] = {}
    for visit in trace.visits():
        held = [one for one in visit.node.attributes.values() if type(one) is Constant]
        names |= dict.fromkeys(held, visit.node.name)
        for ref in visit.inputs:
            if ref and ref.constant and ref.value:
                names.setdefault(ref.constant, value_name(ref.value))
    return names


def duplicate_weights(trace: Trace) -> list[DuplicateWeight]:
    """The duplicate weights, largest first. Samples find the candidates, and only those are read
    whole.
    """
    found, budget = [], _MOST_COMPARED
    for group in _candidate_groups(trace.constants()):
        seen: dict[Hashable, list[Constant]] = defaultdict(list)
        places: set[int] = set()
        for constant, data in group.items():
            if (place := _address(data)) in places:
                continue  # one weight under two names
            places.add(place)
            own = _flat_samples(data)
            candidates = [(one, False) for one in seen[own][:2]]
            candidates += [(one, True) for one in seen[_grid_samples(constant, data, True)][:2]]
            for first, is_transposed in candidates:
                budget -= len(data)
                if budget < 0 or _is_copy(group[first], data, constant, is_transposed):
                    found.append(DuplicateWeight(first, constant, is_transposed, budget >= 0))
                    break
            else:
                for key in filter(None, (own, _grid_samples(constant, data, False))):
                    seen[key].append(constant)
    return sorted(found, key=lambda one: -one.copy.byte_count)


def _candidate_groups(constants: Sequence[Constant]) -> Iterator[dict[Constant, memoryview]]:
    """Groups of weights that may be duplicates: they have the same type, size, first and last
    element.

    A transpose changes none of these.
    """
    large = [one for one in constants if one.byte_count >= _SMALLEST and not one.file_bytes]
    counts = Counter((one.dtype, one.size) for one in large)
    groups: dict[Hashable, dict[Constant, memoryview]] = defaultdict(dict)
    budget = _MOST_DECODED
    for one in large:
        is_lazy = callable(one.payload)
        if counts[one.dtype, one.size] == 1 or (is_lazy and budget < 0):
            continue
        try:
            payload = one.load()
        except InputError:
            continue
        if is_lazy and not isinstance(payload, memoryview):
            budget -= one.byte_count  # a decoded copy does not tell where the file has its bytes
        elif isinstance(payload, bytes | memoryview) and len(payload) == one.byte_count:
            data, width = memoryview(payload), max(one.byte_count // one.size, 1)
            groups[one.dtype, one.size, bytes(data[:width]), bytes(data[-width:])][one] = data
    return (group for group in groups.values() if len(group) > 1)


def _address(data: memoryview) -> int:
    import numpy as np

    return int(np.frombuffer(data, np.uint8).ctypes.data)


def _flat_samples(data: memoryview) -> Hashable:
    return b"".join([data[at : at + 16] for at in range(0, len(data), len(data) // _SAMPLES)])


def _grid_samples(constant: Constant, data: memoryview, is_transposed: bool) -> Hashable:
    """Some elements of a matrix, or of its transpose. None for any other tensor."""
    sides, bits = [size for size in constant.shape if size > 1], bit_width(constant.dtype)
    if len(sides) != 2 or bits not in (8, 16, 32, 64):
        return None
    width, (rows, columns) = bits // 8, sides[::-1] if is_transposed else sides
    points = [
        (rows * k // _SAMPLES, columns * (3 * k + 1) // _SAMPLES % columns) for k in range(_SAMPLES)
    ]
    starts = [width * (j * rows + i if is_transposed else i * columns + j) for i, j in points]
    return rows, columns, b"".join([data[at : at + width] for at in starts])


def _is_copy(first: memoryview, data: memoryview, copy: Constant, is_transposed: bool) -> bool:
    import numpy as np

    sides = [size for size in copy.shape if size > 1] if is_transposed else [len(data), 1]
    kind = f"u{len(data) // (sides[0] * sides[1])}"
    ours = np.frombuffer(data, kind).reshape(sides)
    theirs = np.frombuffer(first, kind).reshape(sides[::-1]).T
    count = max(_CHUNK // ours[0].nbytes, 16)
    blocks = (slice(at, at + count) for at in range(0, len(ours), count))
    is_equal = all(np.array_equal(ours[block], theirs[block]) for block in blocks)
    for one in (first, data):
        release_behind(one, 0, len(one))
    return is_equal
