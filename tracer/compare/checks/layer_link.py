"""How after's layer result follows from before's, so that one probe can stand for both."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from tracer.compare.arrays.arrangements import closest
from tracer.compare.arrays.tolerance import TOLERANCE
from tracer.compare.pairing.weights import Relation, unit
from tracer.compare.probing.equality import Judge, Link, Question
from tracer.compare.probing.evaluator import Cone
from tracer.compare.record import Arrangement
from tracer.compare.steps.layers import Layer
from tracer.compare.steps.op_kinds import CLAMPS
from tracer.meanings.meaning import Array

_LEAST_SAMPLES = 48  # of each channel, to fit a factor and a shift and see what is left
_MOST_ROWS = 4096


@dataclass(slots=True)
class LayerLink:
    """A relation of the weights, which holds at every place of the results too."""

    before: Layer
    after: Layer
    relation: Relation = field(default_factory=lambda: Relation(True))
    places: Arrangement | None = None  # of (*places, channels), where the places' order differs

    @property
    def is_plain(self) -> bool:
        return (
            self.relation.scale is None
            and self.relation.rows is None
            and self.relation.shift is None
        )

    def placed(self, array: Array) -> Array:
        """Before's (*places, channels) in after's order of places."""
        if way := self.places:
            return array.reshape(*way.split[:-1], -1).transpose(way.order)
        return array

    def _rows(self, result: Array) -> Array:
        array = self.placed(self.before.by_place(result))
        return array if self.relation.rows is None else array[..., self.relation.rows]

    def link(self) -> Link:
        scale, doubt = self.relation.scale, self.relation.doubt

        def make(result: Array) -> Array:
            array = self._rows(result) if scale is None else self._rows(result) * scale
            return self.after.native(
                array if self.relation.shift is None else array + self.relation.shift
            )

        def blur(result: Array) -> Array:
            assert doubt is not None
            return self.after.native(abs(self._rows(result)) * doubt + self.relation.shift_doubt)

        return Link(self.before.result, make, None if doubt is None else blur)

    def question(self) -> Question:
        """Whether both layers read the same."""
        ours, theirs = self.before, self.after
        is_flat = not ours.taps and not theirs.taps and ours.kind != "backward"

        def level(array: Array) -> Array:
            long = [size for size in array.shape[:-1] if size != 1]
            return array.reshape(*([-1] if is_flat else long), array.shape[-1])

        return Question(
            ours.data,
            theirs.data,
            lambda data: level(self.placed(ours.read(data))),
            lambda data: level(theirs.read(data)),
        )

    def find_places(self, ours: Array, theirs: Array) -> bool:
        """Looks for another order of the places under which two (*places, channels) agree."""
        if ours.size != theirs.size or ours.shape[-1] != theirs.shape[-1]:
            return False
        ((gap, way),) = closest(ours[..., 0], theirs[..., 0])
        if gap < 0.05 and not way.keeps_order:
            self.places = Arrangement((*way.split, 1), (*way.order, len(way.order)), ())
        return self.places is not None


def measured(judge: Judge, before: Layer, after: Layer) -> LayerLink | None:
    """Runs both layers with their real weights, and fits one's results to the other's.

    This settles what a converter moved across a layer: a permutation, a scale or a shift.
    """
    cones = judge.cones(Question(before.data, after.data))
    for cone, layer in zip(cones, (before, after)):
        cone.ops.append(layer.op)
        cone.top = layer.result
    if not judge.are_level(cones):
        return None
    random, base = np.random.default_rng(2), judge.leaves(cones[0])
    if any(array is None for array in base.values()):
        return None
    runs, shaken = [], None
    for trial in range(max(-(-_LEAST_SAMPLES // prod(before.places)), 2)):
        leaves = {ref: _shuffled(random, array) if trial else array for ref, array in base.items()}
        if (arrays := judge.replayed(cones, leaves)) is None:
            return None
        runs.append(arrays)
        if not trial and judge.is_coarse(cones):
            shaken = [judge.replayed(cones, leaves, random) or arrays for _ in range(4)]
    layer_link = LayerLink(before, after)
    noise = 0 if shaken is None else _noise(after, runs[0], shaken)
    if not _fit(layer_link, runs, noise):
        is_moved = layer_link.find_places(before.by_place(runs[0][0]), after.by_place(runs[0][1]))
        if not (is_moved and _fit(layer_link, runs, noise)):
            return None
    return layer_link if _holds_at_other_scales(judge, cones, layer_link, runs[0]) else None


def _holds_at_other_scales(
    judge: Judge, cones: tuple[Cone, Cone], layer_link: LayerLink, usual: tuple[Array, Array]
) -> bool:
    """An epsilon or a clamp ahead of the layers does not show on ordinary data."""
    make, base = layer_link.link().make, judge.leaves(cones[0])
    misfit, size = np.std(usual[1] - make(usual[0])), np.std(usual[1]) or 1
    functions = {getattr(op.meaning, "function", "") for cone in cones for op in cone.ops}
    for scale in (0.005, 20.0) if functions & CLAMPS else (0.005,):
        leaves = {ref: judge.at_scale(ref, array, scale, 1) for ref, array in base.items()}
        if arrays := judge.replayed(cones, leaves):
            growth = max(np.std(arrays[1]) / size, 1)
            if np.std(arrays[1] - make(arrays[0])) > growth * (5 * misfit + 10 * TOLERANCE * size):
                return False
    return True


def _shuffled(random: np.random.Generator, array: Any) -> Array:
    return np.reshape(random.permutation(array.ravel()), array.shape)


def _noise(after: Layer, exact: tuple[Array, Array], shaken: list[tuple[Array, Array]]) -> Any:
    """How far rounding moves each of after's channels."""
    moves = np.stack([after.by_place(arrays[1] - exact[1]) for arrays in shaken])
    theirs = np.sqrt(np.square(moves).reshape(-1, after.rows).mean(0))
    ours = np.std([arrays[0] - exact[0] for arrays in shaken]) / (exact[0].std() or 1)
    return np.maximum(theirs, theirs.mean()) + ours * exact[1].std()


def _fit(layer_link: LayerLink, runs: list[tuple[Array, Array]], noise: Any) -> bool:
    before, after = layer_link.before, layer_link.after
    ours = np.concatenate(
        [layer_link.placed(before.by_place(a)).reshape(-1, before.rows) for a, _ in runs]
    )
    theirs = np.concatenate([after.by_place(b).reshape(-1, after.rows) for _, b in runs])
    ours, theirs = ours.astype(float), theirs.astype(float)
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return False
    allowed = TOLERANCE * theirs.std(0) + 1e-5 * abs(theirs).max(0) + 2 * noise + 1e-30
    if (_size(theirs - ours) <= allowed / 2).all():
        return True
    x, y = ours - ours.mean(0), theirs - theirs.mean(0)
    choices: list[Any] = [None]
    if before.rows <= _MOST_ROWS:
        rows = abs(unit(y[:256].T) @ unit(x[:256].T).T).argmax(1)
        choices += [rows] if len({*rows.tolist()}) == len(rows) else []
    for rows in choices:
        left, means = (x, ours.mean(0)) if rows is None else (x[:, rows], ours.mean(0)[rows])
        size = np.maximum(_size(left), 1e-30)
        scale = (left * y).mean(0) / size**2
        rest = y - scale * left
        if (_size(rest) <= allowed).all() and (abs(rest) <= 5 * allowed).all():
            # Rounded weights are off in the same way in every sample.
            error = 4 * _size(rest) / len(y) ** 0.5 + 3 * noise / before.columns**0.5
            layer_link.relation = Relation(True, scale.astype(np.float32), error / size, rows)
            layer_link.relation.shift = (theirs.mean(0) - scale * means).astype(np.float32)
            layer_link.relation.shift_doubt = error * (1 + abs(means) / size) + noise
            return True
    return False


def _size(columns: Array) -> Any:
    return np.sqrt(np.square(columns).mean(0))
