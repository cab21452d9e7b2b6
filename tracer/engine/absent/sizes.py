"""Guesses absent pads, reshape targets and sizes from the ops around them, never from names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

from tracer.dims import Dim, Expr, exact_div, product, unknown_cause
from tracer.engine.absent.guess import Guess, solving
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.facts.scope import Relation
from tracer.ir.constant import Constant
from tracer.ir.graph import Value
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.reshaping import Reshape
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.record import Ref, Step, Visit

_MOST_HOPS = 8
_SCALES = (2, 4, 8, 3, 16, 32, 1)


class SizeGuesser:
    """What the other ops of a trace expect of the results that it could not work out."""

    def __init__(
        self, trace: Trace, refs: Mapping[Value, Ref], shared: Container[Constant]
    ) -> None:
        self.trace, self._refs = trace, refs
        self.shared = shared  # those read more than once: a file may store equal constants as one
        self.partners: dict[Dim, Dim] = {}
        # The trace may be partial, and its graph would then take in all the steps before it.
        self._users: defaultdict[Ref, list[Step]] = defaultdict(list)
        for step in trace.steps():
            for operand in dict.fromkeys(step.operands):
                self._users[operand].append(step)
        for one in trace.requirements:
            if one.relation in (Relation.EQUAL, Relation.BROADCASTS):
                for lost, known in ((one.left, one.right), (one.right, one.left)):
                    if unknown_cause(lost) and not unknown_cause(known):
                        self.partners.setdefault(trace.knowledge.resolve(lost), known)

    def wanted(self, step: Step) -> list[Dim | None]:
        """Each size of a step's result, where later ops or the file's claim leave one value."""
        ref = step.results[0]
        shape = [self.trace.knowledge.resolve(dim) for dim in ref.fact.shape or ()]
        return [self.partners.get(dim) if unknown_cause(dim) else dim for dim in shape]

    def usual_cut(self, visit: Visit) -> slice | None:
        """The part of a shape that an op would take, by where its result goes after arithmetic.

        A resize takes a channels-last height and width. In a new shape, a size keeps its axis.
        """
        ref = visit.outputs[0] if visit.outputs else None
        for _ in range(_MOST_HOPS):
            step = next(iter(self._users[ref]), None) if ref else None
            if ref is None or step is None or not step.results:
                break
            if isinstance(step.meaning, Resize):
                return slice(1, 3)
            if isinstance(step.meaning, Concat):
                parts = list(step.operands)
                if any(part is not ref and _has_open_length(part) for part in parts):
                    break
                place = sum(part.fact.size or 1 for part in parts[: parts.index(ref)])
                return slice(place, place + 1)
            if step.results[0].fact.size != 1 and not isinstance(step.meaning, Pointwise | Cast):
                break
            ref = step.results[0]
        return None

    def guesses(self, visit: Visit) -> Iterator[Guess]:
        for step in visit.steps:
            shape = step.operands[0].fact.shape if step.operands else None
            if shape is None:
                continue
            meaning = step.meaning
            if isinstance(meaning, Pad):
                options, operands = self._pads(step, meaning, shape), step.operands[1:3]
            elif isinstance(meaning, Reshape):
                options, operands = self._targets(step, meaning, shape), step.operands[1:2]
            elif isinstance(meaning, ConvTranspose) and len(step.operands) > 2:
                options, operands = _grown(step, meaning, shape), step.operands[2:]
            elif isinstance(meaning, Resize) and meaning.by_scale:
                yield from _scales(step, meaning, len(shape))
                continue
            elif isinstance(meaning, Resize):
                options, operands = self._sizes(step, meaning, shape), step.operands[1:2]
            else:
                continue
            elements = [element for ref in operands for element in ref.fact.contents or ()]
            for convention, wanted in options:
                values = solving(self.trace, zip(elements, wanted), self._refs)
                if values and len(elements) == len(wanted):
                    yield Guess(values, convention)

    def _pads(self, step: Step, pad: Pad, shape: Shape) -> Iterator[tuple[str, list[Dim]]]:
        gains = [
            None if want is None or unknown_cause(size) else want - size
            for want, size in zip(self.wanted(step), shape)
        ]
        windows = [self._window(reader) for reader in self._users[step.results[0]]]
        window = next(filter(None, windows), {})
        # Zeros are added as "same" pads an even size, or evenly on both sides; mirrors evenly.
        conventions = (_as_same, _evenly) if window and pad.mode == "constant" else (_evenly,)
        for convention in conventions:
            totals = [gain if isinstance(gain, int) else 0 for gain in gains]
            for axis, (reach, stride) in window.items():
                if gains[axis] is None:
                    totals[axis] = convention(reach, stride)
            before = [total // 2 if axis in window else 0 for axis, total in enumerate(totals)]
            after = [total - first for total, first in zip(totals, before)]
            if any(totals):
                yield "padding" if window else "fit", [*before, *after]

    def _window(self, step: Step) -> dict[int, tuple[int, int]]:
        """For each spatial axis of a window op, the window's reach and stride."""
        meaning = step.meaning
        if isinstance(meaning, Conv) and (weights := step.operands[1].fact.shape):
            kernel: Sequence[Dim] = [weights[axis] for axis in spatial_axes(meaning.kernel)]
        elif isinstance(meaning, Pool):
            kernel = meaning.size
        else:
            return {}
        reaches = [meaning.window.reach(index, size) for index, size in enumerate(kernel)]
        return {
            axis: (reach, meaning.window.stride(index))
            for index, (axis, reach) in enumerate(zip(spatial_axes(meaning.data), reaches))
            if isinstance(reach, int)
        }

    def _targets(
        self, step: Step, reshape: Reshape, shape: Shape
    ) -> Iterator[tuple[str, list[Dim]]]:
        target = self.wanted(step)
        if target == [None] * len(shape) != [None]:
            return  # to keep the batch and the rank would be to change nothing
        if len(shape) > 1 and target[:1] == [None] and None in target[1:]:
            target[0] = shape[0]  # the batch usually stays
        rest = exact_div(product(shape), product([size for size in target if size is not None]))
        if target.count(None) > 1 and rest != 1:
            return  # several splits would fit, and none is more usual
        sizes = [(-1 if rest is None else rest) if size is None else size for size in target]
        if reshape.zero_copies and (self.trace.changed or Expr in map(type, sizes)):
            # Where sizes vary, a 0 suits the target's other readers too.
            copying = [
                0 if (size,) == shape[at : at + 1] else size for at, size in enumerate(sizes)
            ]
            sizes = sizes if Expr in map(type, copying) else copying
        yield "fit", sizes
        # A constant holds no symbol, so a size that varies was written as -1.
        varying = [isinstance(size, Expr) or size == -1 for size in sizes]
        if sum(varying) == 1:
            yield "fit", [-1 if varies else size for varies, size in zip(varying, sizes)]

    def _sizes(self, step: Step, resize: Resize, shape: Shape) -> Iterator[tuple[str, list[Dim]]]:
        axes = range(len(shape)) if resize.axes is None else resize.axes
        known = [size for axis in axes if (size := self.wanted(step)[axis]) is not None]
        if len(known) == len(axes):
            yield "fit", known
        for factors in _factors(resize, len(shape)):
            yield "scale", [shape[axis] * factor for axis, factor in zip(axes, factors)]


def takes_sizes(visit: Visit) -> bool:
    """Whether an op is of a kind that `SizeGuesser` has guesses for."""
    return any(
        isinstance(step.meaning, Pad | Reshape | ConvTranspose | Resize)
        and step.operands[0].fact.shape is not None
        for step in visit.steps
    )


def _as_same(reach: int, stride: int) -> int:
    return max(reach - stride, 0)


def _evenly(reach: int, stride: int) -> int:
    return reach - 1 if reach % 2 else 0


def _has_open_length(part: Ref) -> bool:
    """Such a vector shows that a shape is cut into runs of sizes, and not into single ones."""
    return part.fact.shape is not None and part.fact.size is None


def _grown(step: Step, conv: ConvTranspose, shape: Shape) -> Iterator[tuple[str, list[Dim]]]:
    if weights := step.operands[1].fact.shape:
        pairs = enumerate(zip(spatial_axes(conv.data), spatial_axes(conv.kernel)))
        yield "scale", [conv.grown(index, shape[a], weights[k]) for index, (a, k) in pairs]


def _scales(step: Step, resize: Resize, rank: int) -> Iterator[Guess]:
    given = step.operands[1]
    if given.constant and given.origin and isinstance(given.value, Value):
        for factors in _factors(resize, rank):
            if len(factors) == given.constant.size:
                yield Guess({given.value: factors}, "scale")


def _factors(resize: Resize, rank: int) -> Iterator[list[int]]:
    fixed = 2 if resize.axes is None or len(resize.axes) == rank > 2 else 0
    count = rank if resize.axes is None else len(resize.axes)
    return ([1] * fixed + [scale] * (count - fixed) for scale in _SCALES)
