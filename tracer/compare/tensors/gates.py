"""Pairs the weights of recurrent layers gate by gate.

Each format has its own order of gates. ONNX also joins the two directions and the two biases in one
tensor, and Core ML adds the biases up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.tensors.links import WeightLink, WeightLinks, in_order
from tracer.compare.tensors.stored import StoredWeight
from tracer.compare.tensors.vectors import compared
from tracer.compare.thresholds import CONSTANT_TOLERANCE
from tracer.meanings.meaning import Array

_RECURRENT = re.compile(r"(weight|bias)_[ih]h|lstm|gru(?![a-z])|rnn", re.IGNORECASE)
_GATES = (4, 3, 1)  # of an LSTM, a GRU and a plain layer
_MOST_JOINED = 4  # two biases in each of two directions
_SAMPLED = 32


def pair_gates(links: WeightLinks) -> None:
    whole = cache(StoredWeight.whole)
    for side in links.sides:
        named = {weight.name: weight for weight in side}
        # PyTorch's second bias comes last, since the first may take it in.
        for weight in sorted(side, key=lambda one: "bias_hh" in one.name):
            is_sought = links.is_open(weight) and weight not in links.same_named
            if not (is_sought and weight.is_real and _RECURRENT.search(weight.name)):
                continue
            found = _found(links, weight, whole(weight), whole)
            second = named.get(weight.name.replace("bias_ih", "bias_hh"), weight)
            if not found and second is not weight and second.size == weight.size:
                found = _found(links, weight, _sum(whole(weight), whole(second)), whole)
                for link in found:
                    links.fold(link, "summed", [second])
            for link in found:
                links.add(link)


def _sum(first: ConstantValue, second: ConstantValue) -> ConstantValue:
    """The terms may cancel, and their rounding does not."""
    terms = np.asarray(first.array), np.asarray(second.array)
    bounds = [one.bound for one in (first, second) if one.bound is not None]
    slack = sum(bounds) + (abs(terms[0]) + abs(terms[1])) * CONSTANT_TOLERANCE
    return ConstantValue(terms[0] + terms[1], first.storage, slack=slack)


def _found(
    links: WeightLinks,
    weight: StoredWeight,
    known: ConstantValue,
    whole: Callable[[StoredWeight], ConstantValue],
) -> list[WeightLink]:
    """A link to each tensor that has some of its gates, if most numbers of every gate are there."""
    if 2 * len(np.unique(np.asarray(known.array)[:_SAMPLED])) <= min(weight.size, _SAMPLED):
        return []  # such as zeros, which would be found anywhere
    for count in _GATES:
        length, rest = divmod(weight.size, count)
        homes = [
            one
            for one in links.sides[1 - weight.side]
            if not rest and one.size % length == 0 and one.size <= _MOST_JOINED * weight.size
            if one.is_real and links.has_room(one)
        ]
        if not homes:
            continue
        places = [(one, start) for one in homes for start in range(0, one.size, length)]
        pool = np.concatenate([_heads(whole(one), length) for one in homes])
        gates = [places[np.median(abs(pool - one), 1).argmin()] for one in _heads(known, length)]
        if len({*gates}) < count:
            continue
        found = [
            _link(weight, known, home, whole(home), gates)
            for home in dict.fromkeys(home for home, _ in gates)
        ]
        if 2 * sum([link.relation.misfits for link in found]) < length:
            return found
    return []


def _heads(known: ConstantValue, length: int) -> Array:
    """The first numbers of each gate."""
    gates = np.asarray(known.array).real.reshape(-1, length)
    return np.asarray(np.nan_to_num(gates[:, :_SAMPLED]))


def _link(
    weight: StoredWeight,
    ours: ConstantValue,
    home: StoredWeight,
    theirs: ConstantValue,
    gates: Sequence[tuple[StoredWeight, int]],
) -> WeightLink:
    within = np.arange(weight.size // len(gates))
    starts = [(at * len(within), start) for at, (one, start) in enumerate(gates) if one is home]
    own, other = (np.add.outer(column, within).ravel() for column in zip(*starts))
    parts = ours.moved(lambda array: array[own]), theirs.moved(lambda array: array[other])
    link = WeightLink(in_order(weight, home), compared(*(parts[::-1] if weight.side else parts)))
    if witness := link.relation.witness:
        at = (other if weight.side else own)[witness.index]
        index = tuple(map(int, np.unravel_index(at, link.weights[0].shape)))
        link.relation.witness = replace(witness, index=index)
    link.ways = ["reordered"] * bool((np.diff(other) < 0).any())
    is_split = len(own) < weight.size
    link.wide = (weight.side, weight.size, own) if is_split else (home.side, home.size, other)
    return link
