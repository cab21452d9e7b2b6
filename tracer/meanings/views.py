"""One normal form for any chain of reshapes and transposes.

Think of an element's row-major index as a mixed-radix number: for the shape (2, 3, 4), a number
with three *digits*, of sizes 2, 3 and 4. A reshape leaves that number unchanged, and a transpose
reorders its digits. After merging the digits that stay neighbours, two chains with the same digits
in the same order move the data in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tracer.dims import Dim, exact_div, product
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class View(Meaning):
    """Reshapes into digits, transposes them by `order`, and reshapes to the result.

    Operands: data, the sizes of the digits, and the result's shape.
    """

    order: tuple[int, ...]

    keeps_dtype = True
    rearranges = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(operands[0].dtype, scope.sizes(operands[2]))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        data, split, shape = operands
        return data.reshape(split.tolist()).transpose(self.order).reshape(shape.tolist())


class Piece(NamedTuple):
    """A digit that lies within one axis of a view's source, and within one of its result."""

    size: Dim
    place: tuple[int, ...]  # a key that sorts pieces into the source's order
    source_axis: int
    result_axis: int


class Digits(NamedTuple):
    """Reshape to `split`, transpose by `order`, and reshape to `shape`. No size is 0."""

    split: Shape
    order: tuple[int, ...]
    shape: Shape

    @property
    def keeps_order(self) -> bool:
        return len(self.order) < 2

    def then(self, other: Digits) -> Digits | None:
        """This view followed by `other`, or None if they split the data at incompatible places."""
        if self.keeps_order or other.keeps_order:
            return (other if self.keeps_order else self)._replace(shape=other.shape)
        cuts = _common_cuts([self.split[digit] for digit in self.order], other.split)
        if cuts is None:
            return None
        places = range(len(cuts))
        source = sorted(places, key=lambda at: self.order[cuts[at][1]])
        result = sorted(places, key=lambda at: other.order.index(cuts[at][2]))
        return digits([cuts[at][0] for at in source], [*map(source.index, result)], other.shape)

    def inverse(self, source: Shape) -> Digits:
        back = [self.order.index(digit) for digit in range(len(self.order))]
        return Digits(tuple([self.split[digit] for digit in self.order]), tuple(back), source)

    def pieces(self, source: Shape) -> list[Piece] | None:
        """The digits in the result's order, cut at the axes of both the source and the result."""
        if (outer := _common_cuts(self.split, source)) is None:
            return None
        moved = sorted(range(len(outer)), key=lambda at: self.order.index(outer[at][1]))
        if (inner := _common_cuts([outer[at][0] for at in moved], self.shape)) is None:
            return None
        return [
            Piece(size, (moved[at], place), outer[moved[at]][2], axis)
            for place, (size, at, axis) in enumerate(inner)
        ]


def digits(split: Sequence[Dim], order: Sequence[int], shape: Sequence[Dim]) -> Digits:
    """Makes the shortest Digits: drops those of size 1, and merges those that stay neighbours."""
    kept = [digit for digit in order if split[digit] != 1]
    rank = {digit: at for at, digit in enumerate(sorted(kept))}
    runs: list[list[int]] = []
    for digit in kept:
        if runs and rank[digit] == rank[runs[-1][-1]] + 1:
            runs[-1].append(digit)
        else:
            runs.append([digit])
    in_source = sorted(runs)
    sizes = [product([split[at] for at in run]) if run[1:] else split[run[0]] for run in in_source]
    return Digits(tuple(sizes), tuple(map(in_source.index, runs)), tuple(shape))


def reshaping(shape: Sequence[Dim]) -> Digits:
    """The Digits of a plain reshape."""
    count = product(shape)
    return Digits((), (), tuple(shape)) if count == 1 else Digits((count,), (0,), tuple(shape))


def transposing(source: Shape, order: Sequence[int]) -> Digits:
    """The Digits of a plain transpose."""
    return digits(source, order, [source[axis] for axis in order])


def of_pieces(pieces: Sequence[Piece], shape: Sequence[Dim]) -> Digits:
    """The view that puts pieces in the order in which they are given."""
    in_source = sorted(pieces, key=lambda piece: piece.place)
    return digits([piece.size for piece in in_source], [*map(in_source.index, pieces)], shape)


def _common_cuts(left: Sequence[Dim], right: Sequence[Dim]) -> list[tuple[Dim, int, int]] | None:
    """Splits two factorisations of one number into their common factors, if that is possible.

    Each factor comes with the index of the left size and of the right size that it is part of.
    """
    ours, theirs = (
        [(size, at) for at, size in enumerate(sizes) if size != 1][::-1] for sizes in (left, right)
    )
    cuts = []
    while ours and theirs:
        (first, i), (second, j) = ours.pop(), theirs.pop()
        if first == second:
            cuts.append((first, i, j))
        elif (rest := quotient(first, second)) is not None:
            cuts.append((second, i, j))
            ours.append((rest, i))
        elif (rest := quotient(second, first)) is not None:
            cuts.append((first, i, j))
            theirs.append((rest, j))
        else:
            return None
    return None if ours or theirs else cuts


def quotient(top: Dim, bottom: Dim) -> Dim | None:
    """top / bottom if that is exact, and otherwise None."""
    if isinstance(top, int) and isinstance(bottom, int):
        return None if top % bottom else top // bottom
    return exact_div(top, bottom)
