"""Finds *size thresholds*: the sizes and positions at which a model changes what it does.

A window of 16, a slice to 128 or the end of a table has no effect on a short input. So what is not
proved has to be tested on both sides of each threshold.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil, inf
from typing import Literal, NamedTuple, TypeAlias

from tracer import dims
from tracer.analyses.sizes import input_symbols
from tracer.compare.sizes.links import is_sum
from tracer.compare.steps.op_kinds import COMPARISONS
from tracer.compare.thresholds import ENDLESS_SIZE, LOG_POSITIONS
from tracer.dims import Dim, Expr
from tracer.dims.expr import FloorDiv, Positive
from tracer.dims.substitution import all_atoms
from tracer.facts.fact import Ratio
from tracer.ir.dtypes import FLOATS
from tracer.meanings.attention import Attention
from tracer.meanings.creation import Fill, Range
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import BroadcastTo, Concat, Split, Tile
from tracer.meanings.reduce import Cumulative, Reduce
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.meanings.slicing import Slice
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

# bound   past the number, something else is computed
# branch  the size is compared with the number, so that exact size needs a test too
# chunk   the size is cut into pieces, and past the number there are at least two
# tail    a constant is read up to the size, and ends at the number
# table   a constant is indexed by position, and the model is not defined past its end
# hidden  a power or another curve of the size meets a limit; the number is only how far tests go
Kind: TypeAlias = Literal["bound", "branch", "chunk", "tail", "table", "hidden"]
TABLE_KINDS = ("tail", "table")

_CLAMPS = frozenset({"min", "max", "clip", "fmin", "fmax"})
_WITH_NUMBERS = frozenset({"add", "sub", "mul", "div", "floordiv", "mod", "rem"})
_LOGARITHMS = frozenset({"log", "log2", "log10", "log1p"})
# Functions whose result is still a position, or a distance between two.
_KEEP_POSITIONS = _CLAMPS | _WITH_NUMBERS | _LOGARITHMS
_KEEP_POSITIONS |= {"neg", "abs", "relu", "floor", "ceil", "trunc", "where"}
_STEPWISE = COMPARISONS | _CLAMPS | {"relu", "sign", "floor", "ceil", "trunc", "round", "floordiv"}
_CARRY_POSITIONS = Cast | Slice | Split | Concat | BroadcastTo | Tile | Gather | Fill | Reduce


class SizeThreshold(NamedTuple):
    """What a step does may change once `size` is over `number`."""

    size: Dim
    number: int
    kind: Kind = "bound"


class ThresholdFinder:
    """Finds the thresholds of each step.

    It tracks positions, so ask for the steps in running order.
    """

    def __init__(self, graph: StepGraph) -> None:
        self._graph = graph
        self._reach: dict[Ref, frozenset[Dim]] = {}  # for positions: the sizes that they count to
        self._changed: set[Ref] = set()  # positions that were clamped, scaled or chosen from
        self._units: dict[Ref, float] = {}  # how many positions make 1; inf after a logarithm
        self._curves: dict[Ref, frozenset[Dim]] = {}  # for curves of positions: their sizes
        self._found: dict[Dim, list[SizeThreshold]] = {}

    def of(self, step: Step) -> list[SizeThreshold]:
        meaning, reach = step.meaning, self._reach_of_operands(step)
        unit = max([self._units[ref] for ref in step.operands if ref in self._units], default=1)
        if kept := _counted(step) or (reach if self._keeps_positions(step) else None):
            self._reach.update(dict.fromkeys(step.results, kept))
            self._units.update(dict.fromkeys(step.results, unit * _divisor(step)))
            is_exact = not isinstance(meaning, Pointwise) or meaning.function in ("add", "sub")
            if not (is_exact and self._changed.isdisjoint(step.operands)):
                self._changed.update(step.results)
        thresholds = [*self._in_formulas(step), *self._in_settings(step)]
        thresholds += self._behind_curves(step, reach)
        if reach and isinstance(meaning, Pointwise):
            numbers = [_in_positions(number, unit) for number in _numbers_met(step, meaning)]
            numbers = (
                [LOG_POSITIONS] if unit * _divisor(step) == inf else [n for n in numbers if n > 1]
            )
            thresholds += [
                SizeThreshold(size, number) for number in numbers for size in sorted(reach, key=str)
            ]
        real = [
            threshold for threshold in dict.fromkeys(thresholds) if threshold.number < ENDLESS_SIZE
        ]
        return [threshold for threshold in real if input_symbols(threshold.size)]

    def reach(self, ref: Ref) -> frozenset[Dim]:
        """The sizes up to which a tensor's elements count, if it holds positions."""
        if ref.fact.contents is None:
            return self._reach.get(ref, frozenset())
        return frozenset([_rising(one)[0] for one in _formulas(ref)]) | self._reach.get(ref, set())

    def _reach_of_operands(self, step: Step) -> frozenset[Dim]:
        """The same for the operands that hold a step's data, not its shapes or indices."""
        meaning = step.meaning
        data = step.operands[1:] if isinstance(meaning, Fill) else step.operands[:1]
        data = step.operands if isinstance(meaning, Pointwise | Concat) else data
        each = [reach for ref in data if (reach := self.reach(ref))]
        if len(each) == 2 and getattr(meaning, "function", None) == "add":
            # The positions of new tokens plus the cache's length count up to the sum of both.
            pairs = [(one, other) for one in each[0] for other in each[1]]
            each += [frozenset([one + other for one, other in pairs if is_sum(one + other)])]
        return _largest([size for reach in each for size in reach])

    def _keeps_positions(self, step: Step) -> bool:
        """Whether a step's result is still a position, if its operand is one."""
        if not isinstance(step.meaning, Pointwise):
            return step.is_move or isinstance(step.meaning, _CARRY_POSITIONS)
        # Float data that is scaled or shifted by a size does not become a position.
        others = [ref for ref in step.operands if not self.reach(ref)]
        is_mixed = any(ref.fact.dtype in FLOATS and ref.fact.size != 1 for ref in others)
        return step.meaning.function in _KEEP_POSITIONS and not is_mixed

    def _behind_curves(self, step: Step, reach: frozenset[Dim]) -> list[SizeThreshold]:
        """The limits on a *curve* of positions, such as their square or their logarithm.

        The size at which such a limit is reached is not worked out.
        """
        function, curves = step.function, self._curves
        sizes = frozenset([size for ref in step.operands for size in curves.get(ref, ())])
        if not (sizes or reach):
            return []
        limited = sorted(sizes, key=str) if function in _STEPWISE else []
        if isinstance(step.meaning, Pointwise):
            others = [ref for ref in step.operands if not (self.reach(ref) or ref in curves)]
            is_product = function in ("mul", "div") and not others
            is_linear = function in _KEEP_POSITIONS - _LOGARITHMS and not is_product
            is_exact = all(_formulas(ref) for ref in step.results)
            sizes |= frozenset() if is_linear or is_exact else reach
            goes_on = not any(ref in self._graph.data and ref.fact.size != 1 for ref in others)
            goes_on &= step.results[0].fact.dtype != "bool"
        else:
            goes_on = self._keeps_positions(step)
        if sizes and goes_on:
            curves.update(dict.fromkeys(step.results, sizes))
        return [SizeThreshold(size, LOG_POSITIONS, "hidden") for size in limited]

    def _in_formulas(self, step: Step) -> Iterator[SizeThreshold]:
        """The thresholds in the minima, comparisons and divisions that a step adds to sizes."""
        old = {size for ref in step.operands for size in ref.fact.shape or ()}
        held = [size for ref in step.operands for size in _formulas(ref)]
        made = [size for ref in step.results for size in ref.fact.shape or ()]
        new = [size for size in (*made, *held) if isinstance(size, Expr) and size not in old]
        known = (
            {threshold for size in old for threshold in self._thresholds_of(size)} if new else set()
        )
        is_strided = isinstance(step.meaning, Conv | ConvTranspose | Pool)
        is_tail = isinstance(step.meaning, Slice) and step.operands[0] not in self._graph.data
        for threshold in [
            threshold
            for size in new
            for threshold in self._thresholds_of(size)
            if threshold not in known
        ]:
            if not (is_strided and threshold.kind == "chunk"):
                yield (
                    threshold._replace(kind="tail")
                    if is_tail and threshold.kind == "bound"
                    else threshold
                )
        if isinstance(step.meaning, Pointwise | Range | ShapeOnly):  # such as 64 from the end
            yield from (
                SizeThreshold(size, abs(number)) for size, number in map(_rising, held) if number
            )

    def _thresholds_of(self, size: Dim) -> list[SizeThreshold]:
        if size not in self._found:
            self._found[size] = list(_thresholds_in(size))
        return self._found[size]

    def _in_settings(self, step: Step) -> Iterator[SizeThreshold]:
        """The thresholds in a step's own numbers: a window's length, or the rows of a table."""
        meaning = step.meaning
        shape = (step.operands[0].fact.shape if step.operands else None) or ()
        if isinstance(meaning, Attention) and (keys := step.operands[1].fact.shape):
            yield from (
                SizeThreshold(keys[-2], n + 1) for n in (meaning.behind, meaning.ahead) if n
            )
        elif isinstance(meaning, Pool) and len(shape) == len(meaning.data):
            windows = zip(spatial_axes(meaning.data), meaning.size)
            yield from (SizeThreshold(shape[axis], n) for axis, n in windows if isinstance(n, int))
        elif isinstance(meaning, Gather) and shape and step.operands[0] not in self._graph.data:
            if isinstance(rows := shape[meaning.axis], int):
                reach = sorted(self.reach(step.operands[1]), key=str)
                kind: Kind = "tail" if step.operands[1] in self._changed else "table"
                rows = _in_positions(rows, self._units.get(step.operands[1], 1))
                yield from (SizeThreshold(size, rows, kind) for size in reach)
        elif isinstance(meaning, ShapeOnly | Stated):  # a triangle's diagonal, a roll's shift
            offsets = [n for ref in step.operands[1:] for n in _numbers(ref) if type(n) is int]
            sizes = sorted(_largest(shape[-2:]), key=str) if offsets else ()
            yield from (
                SizeThreshold(size, abs(n)) for size in sizes for n in offsets[:4] if abs(n) > 1
            )


def _thresholds_in(size: Dim) -> Iterator[SizeThreshold]:
    """The thresholds in one formula."""
    for atom in all_atoms(size):
        if type(atom) is Positive:
            rising, number = _rising(atom.args[0])
            yield SizeThreshold(rising, number - (rising - number != atom.args[0]), "branch")
        elif type(atom) is FloorDiv:
            if isinstance(divisor := atom.args[1], int):
                yield SizeThreshold(_rising(atom.args[0])[0], 2 * divisor - 1, "chunk")
        else:
            for left, right in combinations(atom.args, 2):
                yield from (SizeThreshold(*_rising(gap)) for gap in (left - right, right - left))


def _rising(gap: Dim) -> tuple[Dim, int]:
    """Writes `gap == 0` as `formula == number`, with a formula that grows with the sizes."""
    if isinstance(gap, int):
        return 0, 0
    sign = 1 if any(k > 0 for _, k in gap.terms) else -1
    return sign * (gap - gap.const), -sign * gap.const


def _formulas(ref: Ref) -> list[Expr]:
    elements = [one.top if isinstance(one, Ratio) else one for one in ref.fact.contents or ()]
    return [one for one in elements if isinstance(one, Expr)]


def _numbers(ref: Ref) -> list[float]:
    return [one for one in ref.fact.contents or () if isinstance(one, int | float)]


def _counted(step: Step) -> frozenset[Dim]:
    """The sizes up to which a step counts, if it is a range or a sum along a mask."""
    meaning, sizes = step.meaning, list[Dim]()
    if isinstance(meaning, Range):
        ends = [size for ref in step.operands[:2] for size in _formulas(ref)]
        sizes += ends[-1:] or step.results[0].fact.shape or ()
    elif isinstance(meaning, Cumulative | Reduce) and meaning.function == "sum":
        fact = step.operands[0].fact
        if isinstance(meaning, Cumulative) and fact.shape:
            sizes = [fact.shape[meaning.axis]]
        elif isinstance(meaning, Reduce) and fact.shape and fact.dtype not in FLOATS:
            sizes = [fact.shape[axis] for axis in meaning.axes or range(len(fact.shape))]
    return frozenset([_rising(size)[0] for size in sizes if isinstance(size, Expr)])


def _largest(sizes: Sequence[Dim]) -> frozenset[Dim]:
    """The sizes that are not known to be at most another one of them."""
    own = {*sizes}
    return frozenset([a for a in own if not any(a != b and dims.at_most(a, b) for b in own)])


def _divisor(step: Step) -> float:
    """The number by which a step divides the positions that it reads."""
    function = step.meaning.function if isinstance(step.meaning, Pointwise) else ""
    if function in _LOGARITHMS:
        return inf
    scalars = [ref for ref in step.operands[function != "mul" :] if ref.fact.size == 1]
    numbers = [abs(n) for ref in scalars for n in _numbers(ref) if 0 < abs(n) < inf]
    if not numbers or function not in ("mul", "div", "floordiv"):
        return 1
    return 1 / numbers[0] if function == "mul" else numbers[0]


def _numbers_met(step: Step, meaning: Pointwise) -> list[float]:
    function = meaning.function
    if function in COMPARISONS or function in _CLAMPS:
        numbers = [n for ref in step.operands for n in _numbers(ref)]
        return numbers + [n for n in meaning.params if isinstance(n, int | float)]
    if function in ("mul", "div", "floordiv"):
        return [_divisor(step)]
    scalars = [ref for ref in step.operands if ref.fact.size == 1]
    return [n for ref in scalars for n in _numbers(ref)] if function in _WITH_NUMBERS else []


def _in_positions(number: float, unit: float) -> int:
    """A number that meets scaled positions, as a count of the original positions."""
    if unit == inf:
        return LOG_POSITIONS
    count = (abs(number) + (unit > 1)) * unit  # a quotient is over 7 only once it is 8
    return ceil(count - 1e-3) if count < ENDLESS_SIZE else ENDLESS_SIZE
