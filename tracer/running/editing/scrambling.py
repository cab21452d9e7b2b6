"""Makes the random values for `--random-weights`. Only values that are structure are kept."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from tracer.dialects.registry import rule_for
from tracer.engine.naming import all_graphs
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.ir.dtypes import INTEGERS, bit_width, integer_range
from tracer.ir.graph import Node
from tracer.ir.order import reach
from tracer.meanings.control import Control
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.running.editing.deciding import deciding_tensors
from tracer.steps.record import Ref, Visit

# With the powers of 2, and 1, 2 and 5 times the powers of 10, these are what formulas are made of:
# ReLU6, hard swish, pixel values, GELU, SELU, and the largest floats, which mask.
_USUAL = [3, 6, 0.3, 0.75, 0.9, 1.5, 127.5, 255, math.pi, math.e, math.log(2), math.sqrt(2)]
_USUAL += [0.044715, 1.702, math.sqrt(2 / math.pi), 1.6732632423543772, 1.0507009873554805]
_USUAL += [1 / one for one in _USUAL] + [65504, 3.4028234663852886e38, 1.7976931348623157e308]
_PRECISION = {"float16": 2**-11, "bfloat16": 2**-8, "float32": 2**-22, "float64": 2**-22}
_DIVISIONS = ("div", "floordiv", "mod", "rem")


class RandomWeights:
    """The Scrambler for some ops of a trace. docs/writing.md states its rules."""

    def __init__(self, trace: Trace, part: Collection[Node]) -> None:
        self.blanked: list[str] = []
        nodes = [node for graph in all_graphs(trace.model) for node in graph.nodes]
        self.known_ops = {(node.dialect, node.op) for node in nodes if rule_for(node)[0]}
        self._random = np.random.default_rng(0)
        self._singles: dict[tuple[str, Any], Any] = {}  # equal scales stay equal
        self._kept: dict[str, set[tuple[Any, ...]]] = {}
        self._learned: set[str] = set()
        self._divisors: set[str] = set()
        self._sums: set[str] = set()  # integers that are computed with
        self._positions: set[str] = set()  # integers that may be indices
        self._add_roles(trace, part)
        if any(visit.bodies for visit in trace.visits()):
            # A runtime checks the arms that are not taken too, as it loads the model.
            self._add_roles(run(trace.model, replace(trace.options, every_arm=True)), part)
        self._sums -= self._positions

    def _add_roles(self, trace: Trace, part: Collection[Node]) -> None:
        graph = trace.graph
        visits: dict[Visit, None] = {}
        for visit in trace.visits():
            if visit.node in part or visit.parent in visits:
                visits[visit] = None
        kept = [*deciding_tensors(trace, visits)]
        divisors: list[Ref] = []
        positions: list[Ref] = []
        for step in graph.steps:
            meaning, operands = step.meaning, step.operands
            if step.site not in visits or isinstance(meaning, Control):
                continue
            function = meaning.function if isinstance(meaning, Pointwise | PerChannel) else None
            if isinstance(meaning, Gather) or function == "pow":
                kept += [ref for ref in operands[1:] if ref.fact.size == 1 and _is_integer(ref)]
            if isinstance(meaning, Quantize | Dequantize) or function == "prelu":
                self._learned |= _names(filter(None, step.site.inputs))
            if function in _DIVISIONS:
                divisors += operands[1:]
            if function:
                self._sums |= _names(operands)
            else:
                positions += filter(_is_integer, operands[1:])
        # Functions use the same names again, so a constant is known by its values too.
        for ref in kept:
            if ref.value:
                self._kept.setdefault(ref.value.id, set()).add(_key(ref.fact.contents or ()))
        for names, refs in ((self._divisors, divisors), (self._positions, positions)):
            names |= _names(reach(refs, lambda ref: filter(_is_integer, graph.sources(ref))))

    def tensor(self, name: str, dtype: str, shape: tuple[int, ...], values: Array | None) -> Array:
        if values is None or not values.size:
            return self._drawn(name, dtype, shape)
        if name in self._kept and _key(values.ravel().tolist()) in self._kept[name]:
            return values
        first = values.flat[0]
        if values.size > 1 and not (values == first).all():
            return self._drawn(name, dtype, shape)
        single = np.asarray(first).item()
        return np.asarray(self._single(name, dtype, single), object if dtype == "string" else None)

    def number(self, value: float) -> float:
        return float(self._single("", "float32", value))

    def _single(self, name: str, dtype: str, value: Any) -> Any:
        if not value or dtype == "bool":
            return value
        if dtype in _PRECISION:
            if name not in self._learned and _is_usual(abs(value), _PRECISION[dtype]):
                return value
        elif _is_wide(dtype):
            if -1 <= value <= 2 and name not in self._learned:
                return value
            return int(name in self._sums or name in self._divisors)
        if (dtype, value) not in self._singles:
            drawn = self._drawn(name, dtype, ()).item()
            if isinstance(drawn, float):  # below 1, since it may be a probability
                drawn = math.copysign(drawn / 2, value)
            self._singles[dtype, value] = drawn or 1
        return self._singles[dtype, value]

    def _drawn(self, name: str, dtype: str, shape: tuple[int, ...]) -> Array:
        size, plain = math.prod(shape), dtype.removeprefix("q")
        if dtype == "string":
            return np.array([b"%d" % n for n in range(size)], object).reshape(shape)
        if dtype == "bool":
            return np.asarray(self._random.random(shape) < 0.5)
        if plain in INTEGERS:
            low, high = (1, 9) if _is_wide(plain) else integer_range(plain)
            if name in self._divisors:
                low = 1
            elif _is_wide(plain) and name not in self._sums:
                low = high = 0  # it may hold indices, of which only 0 is sure to be valid
            return np.asarray(self._random.integers(low, high, shape, endpoint=True))
        if size in (0, max(shape, default=1)):  # a vector may be a variance or a scale
            return np.asarray(self._random.uniform(0.5, 1.5, shape))
        return self._random.normal(0, (max(shape) / size) ** 0.5, shape)


def _is_usual(size: float, precision: float) -> bool:
    """Whether it is a number that people write in formulas, and that training would hardly hit."""
    if not 1e-300 < size < 1e300:
        return True
    ten = 10.0 ** math.floor(math.log10(size))
    nearby = [2.0 ** round(math.log2(size)), ten, 2 * ten, 5 * ten, 10 * ten, *_USUAL]
    return any(math.isclose(size, one, rel_tol=precision) for one in nearby)


def _is_wide(dtype: str) -> bool:
    return dtype in INTEGERS and (bit_width(dtype) or 0) > 8


def _is_integer(ref: Ref) -> bool:
    return ref.fact.dtype in INTEGERS


def _names(refs: Iterable[Ref]) -> set[str]:
    return {ref.value.id for ref in refs if ref.value}


def _key(elements: Sequence[Any]) -> tuple[Any, ...]:
    """A constant's values as a key. One number repeated equals that number: files store both."""
    return tuple(elements[:1] if len(set(elements)) == 1 else elements)
