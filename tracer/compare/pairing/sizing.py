"""Traces both models at sizes that they share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations
from typing import Any

from tracer import dims
from tracer.compare.pairing import ports
from tracer.compare.pairing.ports import Axes, Pairing
from tracer.engine.naming import all_values, spellings
from tracer.engine.record import Options, Trace
from tracer.engine.run import run
from tracer.facts.fact import Fact, Shape
from tracer.ir.graph import Model

# For dynamic dims, in the order in which they are met: (a batch, an image's sides, the others).
# Sides differ so that a swap shows, and survive five halvings.
_CHOICES: Sequence[tuple[int, Sequence[int], Sequence[int]]] = (
    (2, (64, 96, 32), (12, 20, 8)),
    (1, (64, 96, 32), (12, 20, 8)),
    (1, (128,), (64,)),
    (1, (224,), (1,)),
    (1, (320,), (1024,)),
    (1, (512,), (16000,)),
    (1, (1,), (3,)),
)
_ANY = dims.symbol("n", dims.Cause(dims.Kind.INPUT))


@dataclass(slots=True)
class Plan:
    """Which input of after stands for which of before, and in what layout."""

    pairs: list[Pairing]
    axes: dict[int, Axes]  # by before's place


@dataclass(slots=True)
class Sized:
    before: Trace
    after: Trace
    sizes: dict[str, int]


class Sizing:
    def __init__(self, before: Model, after: Model, options: Options) -> None:
        ours, theirs = _split(before, after, options)
        self.traces = run(before, ours), run(after, theirs)
        self.values = [[ref.value for ref in trace.main.inputs] for trace in self.traces]
        self.facts = [_facts(trace, trace.main.inputs) for trace in self.traces]
        self.output_facts = [_facts(trace, trace.main.outputs) for trace in self.traces]
        self._is_given = [ref in self.traces[0].changed for ref in self.traces[0].main.inputs]
        is_fixed = all(fact.size is not None for fact in self.facts[0])
        self.is_user_sized = is_fixed and bool(options.inputs or options.dims)

    def plans(self, mapping: Mapping[str, str]) -> Iterator[Plan]:
        """The likeliest plan, and then those that the files leave just as possible."""
        ours, theirs = self.facts
        rungs = [
            (
                "shape",
                lambda i, j: ours[i].dtype == theirs[j].dtype and ours[i].shape == theirs[j].shape,
            ),
            (
                "shape",
                lambda i, j: (
                    ports.is_same_kind(ours[i], theirs[j]) and ports.fits(ours[i], theirs[j])
                ),
            ),
            ("shape", lambda i, j: ports.fits(ours[i], theirs[j])),
        ]
        pairs = ports.paired(
            self.values[0], self.values[1], mapping, rungs, lambda i, j: len(ours) == len(theirs)
        )
        first = self._plan(pairs)
        yield first
        guessed = [(i, j) for i, j, basis in pairs if basis == "position" and i is not None]
        for order in islice(
            permutations([j for _, j in guessed]), 1, 120 if len(guessed) < 4 else 1
        ):
            moved: dict[Any, Any] = {i: j for (i, _), j in zip(guessed, order)}
            if all(ports.fits(ours[i], theirs[j]) for i, j in moved.items()):
                yield self._plan(
                    [(i, moved.get(i, j), "use" if i in moved else b) for i, j, b in pairs]
                )
        if self.traces[0].model.format != self.traces[1].model.format:
            for choice in (1, 2):
                other = self._plan(pairs, choice)
                yield from [other] if other.axes != first.axes else []

    def _plan(self, pairs: list[Pairing], choice: int = 0) -> Plan:
        axes: dict[int, Axes] = {}
        for i, j, _ in pairs:
            if i is not None and j is not None:
                found = ports.layouts(self._stated(i), self.facts[1][j].shape)
                rank = len(found[0][1]) if found else 0
                # Equal sizes can hide that the channels moved.
                moved = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))][choice - 1]
                shape = self.facts[1][j].shape or ()
                is_fixed = all(isinstance(size, int) for size in shape[1:])
                is_hidden = choice and rank > 2 and is_fixed and (0, moved) in found
                axes |= {i: moved if is_hidden else found[0][1]} if found else {}
        return Plan(pairs, axes)

    def _stated(self, place: int) -> Shape | None:
        """Before's shape. A size that the user chose says nothing about the layout."""
        shape, declared = self.facts[0][place].shape, self.values[0][place].declared
        if (
            not self._is_given[place]
            or not shape
            or len((declared and declared.shape) or ()) != len(shape)
        ):
            return shape
        after = [size for fact in self.facts[1] for size in fact.shape or ()]
        return tuple(
            [
                size if size == old or size in after else old if isinstance(old, int) else _ANY
                for size, old in zip(shape, declared.shape)
            ]
        )

    def misfits(self, plan: Plan, i: int, j: int) -> bool:
        """Whether the files fix an input at shapes that are not one another's."""
        shapes = self._stated(i), self.facts[1][j].shape
        return None not in shapes and (0, plan.axes.get(i)) not in ports.layouts(*shapes)

    def sized(self, plan: Plan) -> Sized:
        """At the first sizes at which both run; failing that, at which before does."""
        tried: list[Sized] = []
        for choice in _CHOICES:
            sizes = self._sizes(plan, *choice)
            if all(sizes != one.sizes for one in tried):
                tried.append(self._traced(plan, sizes))
                if not tried[-1].before.errors and not tried[-1].after.errors:
                    return tried[-1]
                if self.traces[0].errors or self.traces[1].errors:
                    break
        return min(tried, key=lambda one: bool(one.before.errors))

    def other_parity(self, plan: Plan, first: Sized) -> Sized | None:
        """ "Same" padding at a stride of 2 is (0, 1) on an even size and (1, 1) on an odd one."""
        fixed = self._fixed(plan)
        sizes = {name: fixed.get(name, size + 1) for name, size in first.sizes.items()}
        if sizes == first.sizes:
            return None
        found = self._traced(plan, sizes)
        return None if found.before.errors or found.after.errors else found

    def _fixed(self, plan: Plan) -> dict[str, int]:
        """Before's dims that after has a number for."""
        fixed: dict[str, int] = {}
        for i, j, _ in plan.pairs:
            if i in plan.axes and i is not None and j is not None:
                theirs = dict(zip(plan.axes[i], self.facts[1][j].shape or ()))
                for axis, size in enumerate(self.facts[0][i].shape or ()):
                    names = [str(one) for one in dims.symbols(size)]
                    if len(names) == 1 and isinstance(number := theirs.get(axis, 1), int):
                        fixed |= {names[0]: number} if str(dims.spell(size)) == names[0] else {}
        return fixed

    def _sizes(
        self, plan: Plan, batch: int, sides: Sequence[int], others: Sequence[int]
    ) -> dict[str, int]:
        sizes = self._fixed(plan)
        for fact in self.facts[0]:
            rank, met = len(fact.shape or ()), 0
            for axis, size in enumerate(fact.shape or ()):
                for one in dims.symbols(size):
                    is_batch = axis == 0 and rank > 1 and not (rank == 3 and fact.shape[-1] == 3)  # type: ignore[index]
                    is_image = rank > 3 or (rank == 3 and fact.shape[-1] == 3)  # type: ignore[index]
                    menu = sides if is_image and fact.dtype != "int64" else others
                    wish = batch if is_batch else menu[met % len(menu)]
                    met += not is_batch
                    sizes.setdefault(str(one), int(min(max(wish, one.low), one.high)))
        return sizes

    def _traced(self, plan: Plan, sizes: dict[str, int]) -> Sized:
        shapes: list[dict[int, Any]] = [{}, {}]
        for i, j, _ in plan.pairs:
            ours, theirs = (
                None if at is None else facts[at].shape for at, facts in zip((i, j), self.facts)
            )
            if ours is not None:
                shapes[0][i] = ours = tuple([dims.evaluate(size, sizes) for size in ours])  # type: ignore[index]
            if theirs is not None:
                theirs = tuple([size if isinstance(size, int) else 1 for size in theirs])
            if i in plan.axes and ours is not None:
                theirs = tuple([1 if axis is None else ours[axis] for axis in plan.axes[i]])
            for side, at, shape in (
                (0, i, theirs if ours is None else ours),
                (1, j, ours if theirs is None else theirs),
            ):
                shapes[side] |= {} if at is None or shape is None else {at: shape}
        return Sized(self._again(0, shapes[0]), self._again(1, shapes[1]), sizes)

    def _again(self, side: int, shapes: Mapping[int, Shape]) -> Trace:
        trace, refs = self.traces[side], self.traces[side].main.inputs
        if all(refs[at].fact.shape == shape for at, shape in shapes.items()):
            return trace
        changed = [
            at
            for at, shape in shapes.items()
            if refs[at].fact.shape != shape or refs[at] in trace.changed
        ]
        inputs: Any = {self.values[side][at].id: shapes[at] for at in changed}
        return run(trace.model, replace(trace.options, inputs=inputs, dims={}))


def _facts(trace: Trace, refs: Sequence[Any]) -> list[Fact]:
    return [trace.knowledge.refresh(ref.fact) for ref in refs]


def _split(before: Model, after: Model, options: Options) -> tuple[Options, Options]:
    """Sizes are for before. A constant or a result's shape is for whichever model has its name."""
    known = [
        {name for value in all_values(model) for name in spellings(value)}
        if options.constants or options.shapes
        else set()
        for model in (before, after)
    ]

    def own(side: int, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            k: v for k, v in given.items() if k in known[side] or (not side and k not in known[1])
        }

    ours, theirs = (
        replace(options, constants=own(side, options.constants), shapes=own(side, options.shapes))
        for side in (0, 1)
    )
    return ours, replace(theirs, inputs={}, dims={})
