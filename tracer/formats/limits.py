"""What all readers refuse, however much memory there is. docs/limits.md lists every limit."""

from __future__ import annotations

from collections.abc import Sized

from tracer.ir.errors import InputError
from tracer.ir.types import MOST_RANK

LARGEST_STREAM = 4 << 30  # a pipe, or what an archive unpacks to; a plain file has no limit
LARGEST_TREE = 1 << 30  # JSON and XML, which are parsed whole and hold no weights
MOST_OPS = 2_000_000  # in a protobuf graph, where an op can take as little as two bytes
MOST_RESULTS = 1 << 16  # of one op

# Text models pack about 50 to 1 and deflate can reach 1,000 to 1, so this ratio stops only bombs.
_PACKING_RATIO = 200
_ALWAYS_UNPACKED = 64 << 20
_USUAL_RESULTS = 16
_MOST_STATED_RESULTS = 500_000


def unpacking_limit(packed_size: int) -> int:
    """The most bytes that a compressed file of this size may unpack to."""
    return min(max(_ALWAYS_UNPACKED, _PACKING_RATIO * packed_size), LARGEST_STREAM)


def check_tree_size(size: int, subject: str) -> None:
    if size > LARGEST_TREE:
        raise InputError(f"{subject} is larger than the limit of {LARGEST_TREE >> 20:,} MB")


def check_op_count(count: int) -> None:
    if count > MOST_OPS:
        raise InputError(f"the graph has {count:,} ops, and the limit is {MOST_OPS:,}")


def check_rank(shape: Sized) -> None:
    """Call it before multiplying a constant's sizes, which takes time quadratic in the rank."""
    if len(shape) > MOST_RANK:
        raise InputError(f"a constant has {len(shape):,} axes, and the limit is {MOST_RANK}")


class ResultCount:
    """Limits the results of a whole model, since one number in a file can ask for thousands."""

    def __init__(self) -> None:
        self._left = _MOST_STATED_RESULTS

    def add(self, count: int) -> None:
        if count > _USUAL_RESULTS:
            self._left -= count
            if self._left < 0:
                raise InputError(f"the model's ops state over {_MOST_STATED_RESULTS:,} results")
