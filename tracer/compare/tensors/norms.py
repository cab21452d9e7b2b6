"""Accounts for the factors on a weight's rows by the vectors that were folded into them.

A batch norm is x*a + b, with a = gamma/sqrt(variance + epsilon) and b = beta - mean*a. NormFolding
multiplies a layer's rows by a, and makes bias*a + b of its bias.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, permutations, product
from typing import Literal, NamedTuple

import numpy as np

from tracer.compare.record import Witness
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.tensors.links import WeightLink, WeightLinks
from tracer.compare.tensors.stored import StoredWeight
from tracer.compare.tensors.vectors import VectorPairing
from tracer.compare.thresholds import CONSTANT_TOLERANCE, SLIGHT_FACTOR
from tracer.meanings.meaning import Array

# A file does not say which vectors are one norm's, but every framework names them so.
_ROLES = {
    **dict.fromkeys(("weight", "gamma", "scale"), "gamma"),
    **dict.fromkeys(("bias", "beta", "offset"), "beta"),
    **dict.fromkeys(("running_mean", "moving_mean", "_mean", "mean"), "mean"),
    **dict.fromkeys(("running_var", "moving_variance", "_variance", "var"), "variance"),
}
_BIAS = r"(^|[./])(bias|beta|vars/[12])(:0)?$"  # Keras 3 numbers the weights of a layer
_EPSILONS = (1e-5, 1e-3, 1e-4, 1e-6, 2e-5, 0)  # the usual ones; a file does not hold it
_NEAR = 0.02  # the median error of factors that are meant to be a norm's


class _NormWeights(NamedTuple):
    variance: StoredWeight
    mean: StoredWeight
    gamma: StoredWeight | None = None
    beta: StoredWeight | None = None


class NormFolding:
    def __init__(self, links: WeightLinks, vectors: VectorPairing) -> None:
        self._links, self._vectors = links, vectors
        self._layers = [link for link in links.all if link.weights[0].views]
        self._biases: defaultdict[tuple[int, str], list[StoredWeight]] = defaultdict(list)
        for weight in chain(*links.sides):
            if weight in vectors and re.search(_BIAS, weight.name):
                self._biases[weight.side, _scope(weight)].append(weight)

    def fold_batch_norms(self) -> None:
        for norm in self._norms():
            parts = [one for one in norm if one]
            gamma = self._numbers(norm.gamma, 1)
            variance = self._numbers(norm.variance, 1)
            tried = [gamma / np.sqrt(variance + epsilon) for epsilon in _EPSILONS]
            # Each part may have been rounded, on its way into the file that has it.
            share = sum([self._vectors.known(one).share for one in parts])
            tried += [gamma / np.sqrt(variance + one) for one in self._fitted_epsilons(norm)]
            if carried := self._carrier(norm.variance, tried, share):
                link, factor = carried
                scaling = [one for one in (norm.gamma, norm.variance) if one]
                self._links.fold(link, "batch-norm", scaling)
                link.ways += ["codes"] * link.is_codes
                # Coarse weights do not tell the epsilon, where the bias does.
                rivals = [
                    one for one in tried if link.rows and _may_have(link, norm.variance, one, share)
                ]
                self._fold_shift(norm, link, [factor, *rivals], share)

    def _fitted_epsilons(self, norm: _NormWeights) -> Iterator[float]:
        """An unusual epsilon, where a layer's factors imply the same one in most channels.

        It shows best in the channels with the least variance.
        """
        gamma, variance = self._numbers(norm.gamma, 1), self._numbers(norm.variance, 1)
        telling = np.argsort(variance)[: max(len(variance) // 4, 4)]
        for link in self._scaled(norm.variance):
            if (scale := link.relation.scale) is not None and link.rows == len(variance):
                implied = ((gamma / _wanted(norm.variance, scale)) ** 2 - variance)[telling]
                epsilon = float(np.median(implied))
                if np.median(abs(implied - epsilon)) < epsilon / 10:
                    yield epsilon

    def fold_weight_norms(self) -> None:
        """PyTorch stores such a weight as a direction v and a length g: it is v * g/|v|."""
        named = {(one.side, one.name): one for one in self._links.open() if one in self._vectors}
        for link in self._layers:
            for own in link.weights:
                name = re.sub(r"original1$", "original0", re.sub(r"_v$", "_g", own.name))
                length = named.get((own.side, name))
                if not length or length.size != link.rows or len(length.shape) != len(own.shape):
                    continue
                known = own.whole()
                across = tuple([axis for axis, size in enumerate(length.shape) if size == 1])
                squares = np.square(np.asarray(known.array).real.reshape(own.shape), dtype=float)
                if (norms := np.sqrt(squares.sum(across)).ravel()).size == length.size:
                    factor = self._vectors.numbers(length) / norms
                    share = known.share + self._vectors.known(length).share
                    if not link.is_codes and _error(link, length, factor) < _NEAR:
                        _mark_wrong_rows(link, length, factor, share, "weight-norm")
                        self._links.fold(link, "weight-norm", [length])

    def fold_factors(self) -> None:
        """Such as the weight of an RMS norm ahead of a layer, or a layer scale after it."""
        for weight in self._links.open():
            if weight in self._vectors and weight.is_real and weight.size > 1:
                numbers, share = self._vectors.numbers(weight), self._vectors.known(weight).share
                for link in self._scaled(weight):
                    if (
                        link.relation.scale is not None
                        and not _misfits(link, weight, numbers, share).any()
                    ):
                        self._links.fold(link, "factor", [weight])
                        self._scale_bias(link.weights[weight.side], weight)

    def _scale_bias(self, kernel: StoredWeight, factor: StoredWeight) -> None:
        """A factor that follows a layer goes into its bias too."""
        vectors = self._vectors
        for bias in filter(self._links.is_open, self._beside(kernel)):
            if bias.size == factor.size:
                share = sum(vectors.known(one).share for one in (bias, factor))
                scaled = vectors.numbers(bias) * vectors.numbers(factor)
                if link := vectors.found(
                    bias, ConstantValue(scaled, share=share + CONSTANT_TOLERANCE)
                ):
                    self._links.add(link)
                    self._links.fold(link, "factor", [factor])

    def fold_shifts(self) -> None:
        """The bias of a layer norm may go into that of the layer after it."""
        links, vectors = self._links, self._vectors
        gammas = [one for one in chain(*links.sides) if one in vectors]
        betas = [
            beta
            for gamma in gammas
            if re.search(r"(weight|gamma|scale|vars/0)(:0)?$", gamma.name)
            for beta in self._beside(gamma)
            if links.is_open(beta) and vectors.numbers(beta).any()
        ]
        for beta, layer in product(betas, self._layers):
            if beta.size in layer.weights[beta.side].long:
                shift, share = vectors.numbers(beta), vectors.known(beta).share
                self._fold_ahead(layer, shift, [beta], share, "shift")

    def _beside(self, weight: StoredWeight) -> list[StoredWeight]:
        """The biases that have the same scope in their name as a weight."""
        found = self._biases.get((weight.side, _scope(weight)), ())
        return [one for one in found if one is not weight]

    def _fold_ahead(
        self, layer: WeightLink, shift: Array, parts: list[StoredWeight], share: float, way: str
    ) -> bool:
        """A norm ahead of a layer adds its shift, times the layer's weight, to the layer's bias."""
        own = layer.weights[parts[0].side]
        for bias in filter(self._links.is_open, self._beside(own) if own.views else ()):
            known, numbers = own.whole(), self._vectors.numbers(bias)
            kernel = np.asarray(known.array).real.reshape(own.long)
            for axes in permutations(range(kernel.ndim), 2):
                if [own.long[axis] for axis in axes] != [shift.size, bias.size]:
                    continue
                taps = np.moveaxis(kernel, axes, (0, 1)).reshape(shift.size, bias.size, -1)
                terms = abs(numbers) + abs(shift) @ abs(taps).sum(2)
                slack = terms * (share + known.share + SLIGHT_FACTOR)
                summed = ConstantValue(numbers + shift @ taps.sum(2), slack=slack)
                if link := self._vectors.found(bias, summed):
                    self._links.add(link)
                    self._links.fold(link, way, parts)
                    return True
        return False

    def _numbers(self, weight: StoredWeight | None, default: float) -> Array:
        return self._vectors.numbers(weight) if weight else np.array(default)

    def _norms(self) -> Iterator[_NormWeights]:
        for side in self._links.sides:
            scopes: defaultdict[tuple[str, int], dict[str, StoredWeight]] = defaultdict(dict)
            for weight in side:
                found = re.fullmatch(r"(.*[./])?(\w+)(?::0)?", _with_role(weight.name))
                if found and found[2] in _ROLES and weight in self._vectors:
                    scopes[found[1], weight.size][_ROLES[found[2]]] = weight
            for roles in scopes.values():
                if "variance" in roles and "mean" in roles:
                    yield from [_NormWeights(**roles)] * self._links.is_open(roles["variance"])

    def _scaled(self, vector: StoredWeight) -> list[WeightLink]:
        """The layers that have a row for each of its elements, and no factor accounted for."""
        free = [one for one in self._layers if not one.folded]
        return [one for one in free if _factors(one, vector.size) is not None]

    def _carrier(
        self, own: StoredWeight, tried: list[Array], share: float
    ) -> tuple[WeightLink, Array] | None:
        """The layer or the vector that has one of the `tried` factors, and that factor."""
        layers = self._scaled(own)
        # Fresh norms all have one factor. Each then goes with the layer whose name is nearest.
        layers.sort(key=lambda one: -_shared_start(one.weights[own.side].name, own.name))
        fits = [(link, one) for link in layers for one in tried]
        exact = [(link, one) for link, one in fits if _may_have(link, own, one, share)]
        scaled = [one for one in exact if one[0].relation.scale is not None]
        if scaled:
            return min(
                scaled, key=lambda one: _error(one[0], own, one[1]) > 2 * _least(scaled, own)
            )
        for factor in tried:
            if link := self._vectors.found(own, ConstantValue(factor, share=share + SLIGHT_FACTOR)):
                self._links.add(link)
                return link, factor
        if exact:
            return exact[0]
        near = [
            one for one in fits if one[0].relation.scale is not None and one[0].rows == own.size
        ]
        if not near:
            return None
        link, factor = min(near, key=lambda one: _error(one[0], own, one[1]))
        if not _error(link, own, factor) < _NEAR:
            return None
        _mark_wrong_rows(link, own, factor, share, "batch-norm")
        return link, factor

    def _fold_shift(
        self, norm: _NormWeights, layer: WeightLink, factors: list[Array], share: float
    ) -> None:
        """Finds the bias, which has taken in the layer's own if there is one."""
        links, vectors, mean = self._links, self._vectors, self._numbers(norm.mean, 0)
        beta, parts = self._numbers(norm.beta, 0), [one for one in (norm.beta, norm.mean) if one]
        biases = [one for one in self._beside(layer.weights[norm.mean.side]) if one not in norm]
        biases = [one for one in biases if one.size == norm.mean.size][:1]
        bias = self._numbers(next(iter(biases), None), 0)

        def shift_by(factor: Array) -> ConstantValue:
            # The terms may cancel, and their rounding does not.
            terms = abs(beta) + (abs(bias) + abs(mean)) * abs(factor)
            moved = (bias - mean) * factor
            slack = terms * (share + CONSTANT_TOLERANCE) + abs(moved) * SLIGHT_FACTOR
            return ConstantValue(beta + moved, slack=slack)

        shift = shift_by(factors[0])
        found = (vectors.found(norm.mean, shift_by(one)) for one in factors)
        link = next(filter(None, found), None)
        if not link and any(
            self._fold_ahead(layer, beta - mean * one, parts, share, "batch-norm")
            for one in factors
        ):
            return
        if link := link or vectors.like(norm.mean, shift):
            links.add(link)
            links.fold(
                link, "batch-norm", [one for one in (*parts, *biases) if one is not norm.mean]
            )
        elif (abs(np.asarray(shift.array)) <= shift.slack).all():  # a bias of 0 is left out
            links.fold(layer, "batch-norm", [*parts, *biases])


def _scope(weight: StoredWeight) -> str:
    return re.sub(r"\w+(:0)?$", "", weight.name)


def _with_role(name: str) -> str:
    """Keras 3 numbers a layer's weights, in a folder that is named after its class."""
    found = re.fullmatch(r"(.*/batch_normalization(?:_\d+)?/vars/)([0-3])", name)
    return found[1] + ("gamma", "beta", "mean", "var")[int(found[2])] if found else name


def _shared_start(first: str, second: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(first, second)) if a != b), len(first))


def _factors(link: WeightLink, count: int) -> Array | None:
    """A link's factors along an axis of `count` elements. One factor for all fits any axis."""
    scale = link.relation.scale
    if link.rows == count:
        return np.ones(count) if scale is None else scale
    is_one = scale is not None and np.ptp(scale) <= CONSTANT_TOLERANCE * abs(scale[0])
    return np.resize(np.asarray(scale), count) if is_one and count in link.weights[0].long else None


def _wanted(own: StoredWeight, factor: Array) -> Array:
    """The factor from the source's rows to the other's."""
    return 1 / factor if own.side else factor


def _errors(link: WeightLink, own: StoredWeight, factor: Array) -> Array:
    scale = np.asarray(_factors(link, own.size))
    return np.asarray(np.nan_to_num(abs(scale / _wanted(own, factor) - 1), nan=1, posinf=1))


def _error(link: WeightLink, own: StoredWeight, factor: Array) -> float:
    return float(np.median(_errors(link, own, factor)))


def _least(fits: list[tuple[WeightLink, Array]], own: StoredWeight) -> float:
    return min([_error(link, own, factor) for link, factor in fits]) + CONSTANT_TOLERANCE


def _misfits(link: WeightLink, own: StoredWeight, factor: Array, share: float) -> Array:
    found, wanted = link.relation, _wanted(own, factor)
    scale = np.asarray(_factors(link, own.size))
    doubt = 0 if found.doubt is None else np.resize(found.doubt, own.size)
    allowed = doubt + abs(wanted) * (share + SLIGHT_FACTOR) + 1e-30
    is_dead = (scale == 1) & (doubt == 0) & (np.mean(scale == 1) < 0.5)  # a row of zeros has 1
    return np.asarray(~(abs(scale - wanted) <= allowed) & ~is_dead)


def _may_have(link: WeightLink, own: StoredWeight, factor: Array, share: float) -> bool:
    """Whether a link may have these factors. Codes have them only up to their common scale."""
    if link.is_codes:
        common = np.nanmedian(np.asarray(_factors(link, own.size)) / _wanted(own, factor))
        factor = factor * _wanted(own, np.asarray(common))
    return link.fits and not _misfits(link, own, factor, share).any()


def _mark_wrong_rows(
    link: WeightLink,
    own: StoredWeight,
    factor: Array,
    share: float,
    fault: Literal["batch-norm", "weight-norm"],
) -> None:
    """Marks the link as changed if some rows lack their factor."""
    wrong = _misfits(link, own, factor, share)
    wrong[link.relation.wrong_rows] = False  # one fault is enough
    if wrong.any() and link.fits:
        at = int(np.where(wrong, _errors(link, own, factor), -1).argmax())
        link.fault, link.relation.misfits = fault, int(wrong.sum())
        held = np.asarray(_factors(link, own.size))
        link.relation.witness = Witness((at,), _wanted(own, factor)[at], held[at])
