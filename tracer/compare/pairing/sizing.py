"""Traces both models at sizes that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tracer import dims
from tracer.compare.pairing.plans import Interfaces, Plan
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.facts.fact import Shape


class _Choice(NamedTuple):
    """Sizes for dynamic dims, each kind in the order in which its dims are met."""

    batch: int
    sides: Sequence[int]  # of an image; they differ so that a swap shows, and survive five halvings
    others: Sequence[int]


_CHOICES = (
    _Choice(2, (64, 96, 32), (12, 20, 8)),
    _Choice(1, (64, 96, 32), (12, 20, 8)),
    _Choice(1, (128,), (64,)),
    _Choice(1, (224,), (1,)),
    _Choice(1, (320,), (1024,)),
    _Choice(1, (512,), (16000,)),
    _Choice(1, (1,), (3,)),
)


@dataclass(slots=True)
class Sized:
    before: Trace
    after: Trace
    sizes: dict[str, int]

    @property
    def both_run(self) -> bool:
        return not self.before.errors and not self.after.errors


class Sizing:
    def __init__(self, interfaces: Interfaces, plan: Plan) -> None:
        self._traces, self._inputs, self._plan = interfaces.traces, interfaces.inputs, plan

    def first(self) -> Sized:
        """At the first sizes at which both run; failing that, at which before does."""
        tried: list[Sized] = []
        for sizes in map(self._sizes, _CHOICES):
            if all(sizes != one.sizes for one in tried):
                tried.append(self._traced(sizes))
                if tried[-1].both_run:
                    return tried[-1]
                if any(trace.errors for trace in self._traces):  # at every size, then
                    break
        return min(tried, key=lambda one: bool(one.before.errors))

    def symbolic(self) -> Sized:
        """With before's symbols in both, but for those that after has a number for."""
        return self._traced(self._fixed())

    def other_parity(self, first: Sized) -> Sized | None:
        """At a stride of 2, "same" padding is (0, 1) on an even size and (1, 1) on an odd one."""
        fixed = self._fixed()
        sizes = {name: fixed.get(name, size + 1) for name, size in first.sizes.items()}
        if sizes == first.sizes:
            return None
        found = self._traced(sizes)
        return found if found.both_run else None

    def _fixed(self) -> dict[str, int]:
        """Before's symbols that after has a number for. An axis that after lacks is 1."""
        fixed: dict[str, int] = {}
        for i, j in self._plan.both():
            if i not in self._plan.axes:
                continue
            theirs = dict(zip(self._plan.axes[i], self._inputs[1][j].shape or ()))
            for axis, size in enumerate(self._inputs[0][i].shape or ()):
                name, number = str(dims.spell(size)), theirs.get(axis, 1)
                if [*dims.symbols(size)] == [name] and isinstance(number, int):
                    fixed[name] = number
        return fixed

    def _sizes(self, choice: _Choice) -> dict[str, int]:
        sizes = self._fixed()
        for fact in self._inputs[0]:
            shape, met = fact.shape or (), 0
            is_lone_image = len(shape) == 3 and shape[-1] == 3
            is_image = (len(shape) > 3 or is_lone_image) and fact.dtype != "int64"
            menu = choice.sides if is_image else choice.others
            for axis, size in enumerate(shape):
                for symbol in dims.symbols(size):
                    if axis == 0 and len(shape) > 1 and not is_lone_image:
                        wish = choice.batch
                    else:
                        wish, met = menu[met % len(menu)], met + 1
                    sizes.setdefault(str(symbol), int(min(max(wish, symbol.low), symbol.high)))
        return sizes

    def _traced(self, sizes: dict[str, int]) -> Sized:
        """An input without a rank takes its partner's shape."""
        olds: dict[int, Shape] = {}
        news: dict[int, Shape] = {}
        for i, j, _ in self._plan.pairs:
            ours = None if i is None else self._inputs[0][i].shape
            theirs = None if j is None else self._inputs[1][j].shape
            if ours is not None:
                ours = tuple([dims.substitute(size, sizes) for size in ours])
            if ours is not None and i in self._plan.axes:
                theirs = tuple([1 if axis is None else ours[axis] for axis in self._plan.axes[i]])
            elif theirs is not None:
                theirs = tuple([size if isinstance(size, int) else 1 for size in theirs])
            if i is not None and (shape := theirs if ours is None else ours) is not None:
                olds[i] = shape
            if j is not None and (shape := ours if theirs is None else theirs) is not None:
                news[j] = shape
        return Sized(_again(self._traces[0], olds), _again(self._traces[1], news), sizes)


def _again(trace: Trace, shapes: Mapping[int, Shape]) -> Trace:
    """The trace with these shapes for the inputs at these places."""
    given = {trace.main.inputs[place]: shape for place, shape in shapes.items()}
    if all(ref.fact.shape == shape for ref, shape in given.items()):
        return trace
    inputs: Any = {
        ref.native.id: [*map(dims.spell, shape)]
        for ref, shape in given.items()
        if ref.fact.shape != shape or ref.fact.size is None or ref in trace.changed
    }
    return run(trace.model, replace(trace.options, inputs=inputs, dims={}))
