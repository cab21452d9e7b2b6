"""Runs two layers with their real weights, and fits the results of one to the other's.

This finds what a converter moved across a layer: a permutation, a scale or a shift.
"""

from __future__ import annotations

from math import prod

import numpy as np

from tracer.compare.checks.layer_link import LayerLink
from tracer.compare.pairing.weights import WeightRelation, unit_rows
from tracer.compare.probing.cone_pair import ConePair, Leaves
from tracer.compare.probing.equality import EqualityTester
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.questions import Question
from tracer.compare.probing.rounding import Perturbation
from tracer.compare.probing.search import DifferenceSearch
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.steps.layers import Layer, fixed_shape
from tracer.compare.steps.probe_evaluator import CLAMPS
from tracer.compare.thresholds import FACTOR_DEVIATIONS, FIT_SLACK, TOLERANCE
from tracer.meanings.meaning import Array

_LEAST_SAMPLES = 48  # of each channel, to fit a factor and a shift and see what is left
_MOST_ROWS = 4096


def link_by_running(
    tester: EqualityTester, before: Layer, after: Layer, weights: WeightRelation | None
) -> LayerLink | None:
    """`weights` is the relation of the weights, if it is known to hold.

    Both layers are then run with BEFORE's weights, so that the noise of rounding hides no fault.
    """
    is_coarse = before.first_weights.storage or after.first_weights.storage
    if not weights or not is_coarse or weights.shift is not None:
        return _link(tester, before, after)
    exact = np.asarray(before.known.array, np.float32)
    rows = before.matrix(exact)[... if weights.rows is None else weights.rows]
    placed = np.empty(rows.size, np.float32)
    places = after.matrix(np.arange(rows.size).reshape(fixed_shape(after.weights)))
    placed[places] = rows if weights.scale is None else rows * weights.scale[:, None]
    for layer, array in ((before, exact), (after, placed.reshape(fixed_shape(after.weights)))):
        layer.flow.constants.fixed[layer.weights] = ConstantValue(array)
    link = _link(tester, before, after)
    for layer in (before, after):
        layer.flow.constants.fixed.pop(layer.weights, None)
    if link and weights.doubt is not None:
        found, size = link.relation, 1 if weights.scale is None else abs(weights.scale)
        share = weights.doubt / np.maximum(size, 1e-30)
        own = share * (1 if found.scale is None else abs(found.scale))
        found.doubt = np.nan_to_num(own) + (0 if found.doubt is None else found.doubt)
    return link


def _link(tester: EqualityTester, before: Layer, after: Layer) -> LayerLink | None:
    cones = tester.cones(Question(before.data, after.data))
    for cone, layer in zip(cones, (before, after)):
        cone.ops.append(layer.op)
        cone.top = layer.result
    if not (pair := tester.pair(cones)).has_same_leaves:
        return None
    random, base = np.random.default_rng(2), pair.first_leaves()
    if any(array is None for array in base.values()):
        return None
    runs, noise = [], np.zeros(())
    for trial in range(max(-(-_LEAST_SAMPLES // prod(before.places)), 2)):
        leaves = {ref: _shuffled(random, array) if trial else array for ref, array in base.items()}
        if (arrays := pair.replayed(leaves)) is None:
            return None
        runs.append(arrays)
        if not trial and pair.is_coarse:
            noise = _noise(pair, after, leaves, arrays)
    link = LayerLink(before, after)
    if not _fit(link, runs, noise):
        is_moved = link.find_places(before.by_place(runs[0][0]), after.by_place(runs[0][1]))
        if not (is_moved and _fit(link, runs, noise)):
            return None
    return link if _holds_on_other_values(pair, tester.probes, link, runs[0]) else None


def _holds_on_other_values(
    pair: ConePair, probes: Probes, link: LayerLink, usual: tuple[Array, Array]
) -> bool:
    """Checks the fit on data that would show an epsilon or a clamp ahead of the layers."""
    make, search = link.as_link().make, DifferenceSearch(pair, probes)
    misfit, size = np.std(usual[1] - make(usual[0])), np.std(usual[1]) or 1
    is_clamped = not CLAMPS.isdisjoint(op.function for op in pair.ops)
    for leaves in search.other_leaves((0.005, 20.0) if is_clamped else (0.005,)):
        if arrays := pair.replayed(leaves):
            growth = max(float(np.std(arrays[1]) / size), 1)
            allowed = growth * FIT_SLACK * (misfit + 2 * TOLERANCE * size)
            if np.std(arrays[1] - make(arrays[0])) > allowed:
                return False
    return True


def _shuffled(random: np.random.Generator, array: Array | None) -> Array:
    assert array is not None
    return np.reshape(random.permutation(array.ravel()), array.shape)


def _noise(pair: ConePair, after: Layer, leaves: Leaves, exact: tuple[Array, Array]) -> Array:
    """How far rounding moves each of AFTER's channels. One perturbed run is held at a time."""
    powers, means, variances = [], [], []
    for seed in range(4):
        old, new = map(np.subtract, pair.replayed(leaves, Perturbation(seed)) or exact, exact)
        powers.append(np.square(after.by_place(new)).reshape(-1, after.rows).mean(0))
        means.append(old.mean())
        variances.append(old.var())
    theirs = np.sqrt(np.mean(powers, 0))
    ours = np.sqrt(np.mean(variances) + np.var(means)) / (exact[0].std() or 1)
    return np.asarray(np.maximum(theirs, theirs.mean()) + ours * exact[1].std())


def _fit(link: LayerLink, runs: list[tuple[Array, Array]], noise: Array) -> bool:
    """Looks for a factor and a shift for each channel, and stores them in the link."""
    before, after = link.before, link.after
    ours = np.concatenate(
        [link.placed(before.by_place(a)).reshape(-1, before.rows) for a, _ in runs]
    )
    theirs = np.concatenate([after.by_place(b).reshape(-1, after.rows) for _, b in runs])
    ours, theirs = ours.astype(float), theirs.astype(float)
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return False
    allowed = TOLERANCE * (theirs.std(0) + abs(theirs).max(0) / 10) + 2 * noise + 1e-30
    if (_size(theirs - ours) <= allowed / 2).all():
        return True
    our_means, their_means = ours.mean(0), theirs.mean(0)
    x, y = np.subtract(ours, our_means, out=ours), np.subtract(theirs, their_means, out=theirs)
    choices: list[Array | None] = [None]
    if before.rows <= _MOST_ROWS:
        rows = abs(unit_rows(y[:256].T) @ unit_rows(x[:256].T).T).argmax(1)
        choices += [rows] if len({*rows.tolist()}) == len(rows) else []
    for rows in choices:
        left, means = (x, our_means) if rows is None else (x[:, rows], our_means[rows])
        size = np.maximum(_size(left), 1e-30)
        scale = (left * y).mean(0) / size**2
        rest = left * -scale
        rest += y
        if (_size(rest) <= allowed).all() and (abs(rest) <= FIT_SLACK * allowed).all():
            # Rounded weights are off in the same way in every sample.
            error = (
                4 * _size(rest) / len(y) ** 0.5 + FACTOR_DEVIATIONS * noise / before.columns**0.5
            )
            link.relation = WeightRelation(True, scale.astype(np.float32), error / size, rows)
            link.relation.shift = (their_means - scale * means).astype(np.float32)
            link.relation.shift_doubt = error * (1 + abs(means) / size) + noise
            return True
    return False


def _size(columns: Array) -> Array:
    """The root mean square of each column."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns)))
