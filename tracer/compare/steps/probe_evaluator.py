"""Evaluates steps on probes, without rounding.

Functions such as log and sqrt are extended to negative numbers. Otherwise a random probe could turn
both results into NaN, and they would count as equal. A probe that is aimed at the edge of such a
domain is *strict*, and gives the NaN that a runtime would.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from tracer.facts.fact import Fact, Items
from tracer.ir.constant import Absent, Constant
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.functions import FUNCTIONS
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import FakeQuantize
from tracer.steps.evaluator import MOST_AXES, MOST_ELEMENTS, Evaluator, Held, computed
from tracer.steps.graph import StepGraph
from tracer.steps.passes.thresholds import FEWEST_LEVELS
from tracer.steps.record import Step

CLAMPS = frozenset({"relu6", "clip", "min", "max"})
_ALWAYS_PROBED, _PROBED_PER_WEIGHT = 1 << 23, 64  # elements of one tensor


def largest_probe(graph: StepGraph) -> int:
    """The most elements that a probe may have. It grows with the model's weights.

    A test holds many copies of a tensor, so a tiny file must not be able to ask for a huge one.
    """
    read = {ref.constant for step in graph.steps for ref in step.operands}
    weights = sum(map(_stored_count, filter(None, read)))
    return min(max(_ALWAYS_PROBED, _PROBED_PER_WEIGHT * weights), MOST_ELEMENTS)


def _stored_count(constant: Constant) -> int:
    """How many elements the file really stores. A short list can stand for a tensor of any size."""
    if isinstance(constant.payload, list | tuple):
        return len(constant.payload)
    return 0 if isinstance(constant.payload, Absent) else constant.size


def can_be_probed(fact: Fact, most: int) -> bool:
    """Whether a probe can stand for a tensor: it holds numbers, and has at most `most` of them."""
    size, shape = fact.size, fact.shape or ()
    if size is None or len(shape) > MOST_AXES or fact.dtype == "string" or type(fact.held) is Items:
        return False
    # NumPy refuses a huge shape even if it is empty.
    return (size or prod(filter(None, fact.sizes))) <= most


class ProbeEvaluator(Evaluator):
    """An evaluator that does not round, extends functions, and wraps indices into their table."""

    is_strict = False  # if set, no function is extended and no index wraps

    def run(self, step: Step, operands: Sequence[Held]) -> Sequence[Held]:
        meaning = step.meaning
        if not self.affords(step.results[0].fact, step):
            return ()
        if self.is_strict:
            pass
        elif type(meaning) is Pointwise and meaning.function in _EXTENDED:
            meaning = _ExtendedFunction(meaning.function)
        elif type(meaning) is Gather and operands[0].size and operands[1].dtype.kind in "iu":
            operands = [operands[0], operands[1].astype(np.int64) % operands[0].shape[meaning.axis]]
        rounds = type(meaning) is FakeQuantize and meaning.levels < FEWEST_LEVELS
        try:
            return computed(meaning, [ref.fact for ref in step.results], operands, rounds)
        except TypeError:  # a repair or a swap has put floats where integers belong
            return ()


def _power(x: Array, exponent: Array) -> Any:
    if x.dtype.kind != "f" or not (exponent % 1).any():
        return FUNCTIONS["pow"](x, exponent)
    return np.copysign(abs(x) ** exponent, x)


def _log(x: Array) -> Any:
    return np.log(abs(x)) + (x < 0)


_EXTENDED: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "sqrt": lambda x: np.copysign(np.sqrt(abs(x)), x),
    "rsqrt": lambda x: np.copysign(1 / np.sqrt(abs(x)), x),
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "log2": lambda x: _log(x) / 0.6931471805599453,
    "log10": lambda x: _log(x) / 2.302585092994046,
}


class _ExtendedFunction(Pointwise):
    def compute(self, result: Fact, /, *operands: Array) -> Array:
        made: Array = _EXTENDED[self.function](*operands)
        return made
