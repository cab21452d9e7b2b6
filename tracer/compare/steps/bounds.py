"""Bounds on the values of a model's tensors, by interval arithmetic through its steps.

They hold for every valid input, and are computed on demand. Each step is visited once, and large
weights are not read.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, isnan, prod

import numpy as np

from tracer import dims
from tracer.compare.steps.constant_values import NARROW
from tracer.compare.steps.domains import Domain, domain_of
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.intervals import UNBOUNDED, Bound, hull, pointwise, product
from tracer.compare.steps.layers import layer_of
from tracer.compare.steps.op_kinds import PRODUCTS, probe_dtype
from tracer.compare.steps.slabs import SLAB
from tracer.ir.dtypes import FLOATS, INTEGERS, integer_range
from tracer.meanings.attention import Attention
from tracer.meanings.creation import Fill, Range
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.indexing import ScatterElements, ScatterND, TopK
from tracer.meanings.meaning import Array
from tracer.meanings.movement import BroadcastTo, Concat, Pad
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.resize import Resize
from tracer.meanings.window import Pool
from tracer.steps.record import Ref, Step

_ZERO = Bound(0, 0)
_OPEN = 2**31 - 1  # a domain that ends here has no end of its own


class Bounds:
    """`bounds[ref]` is for a tensor as its step computes it, before any cast or quantising."""

    def __init__(self, flow: DataFlow) -> None:
        self.flow = flow
        self._found: dict[Ref, Bound] = {}

    def __getitem__(self, goal: Ref) -> Bound:
        found, pending = self._found, [goal]
        while pending:
            ref = pending[-1]
            op = self.flow.maker.get(ref)
            if ref in found:
                pending.pop()
            elif bound := self._without_operands(ref, op):
                found[ref] = self._or_default(bound)
            elif op and (missing := [one for one in _needed_operands(op) if one not in found]):
                pending += missing
            else:
                is_index = op and ref.fact.dtype != op.results[0].fact.dtype
                made = (
                    self._of_result(op, [*map(self.held, _needed_operands(op))])
                    if op and not is_index
                    else None
                )
                found[ref] = self._or_default(made)
        return found[goal]

    def held(self, ref: Ref) -> Bound:
        """The bounds as readers see them: clipped to a quantised range, or wrapped in a narrow
        type.
        """
        if (dtype := probe_dtype(ref)) and dtype in NARROW:
            whole = Bound(*integer_range(dtype))
            return self[ref] if hull([self[ref], whole]) == whole else whole
        limits = self.flow.ranges.get(ref)
        return self[ref].clipped(*limits) if limits and limits[0] < limits[1] else self[ref]

    def _or_default(self, bound: Bound | None) -> Bound:
        return UNBOUNDED if bound is None or isnan(bound.low) or isnan(bound.high) else bound

    def _without_operands(self, ref: Ref, op: Step | None) -> Bound | None:
        """The bounds of a tensor, if they do not depend on those of its operands."""
        if ref.fact.dtype == "bool":
            return Bound(0, 1)
        if ref not in self.flow.data:
            return self._constant(ref)
        if sizes := formulas(self.flow, ref):
            return Bound(min(map(dims.least, sizes)), max(map(dims.greatest, sizes)))
        if op is None:
            return (domain := whole_domain(self.flow, ref)) and self._input(domain)
        if isinstance(op.meaning, Softmax) and not op.meaning.log:
            return Bound(0, 1)
        return _of_indices(op, ref)

    def _input(self, domain: Domain) -> Bound:
        _, low, high = domain
        return Bound(low if low > -_OPEN else -inf, high if high < _OPEN else inf)

    def _constant(self, ref: Ref) -> Bound:
        is_small = ref.fact.size is not None and ref.fact.size <= SLAB
        return extremes(self.flow.constants[ref].array) if is_small else UNBOUNDED

    def _of_result(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        """The bounds of an op's first result, from those of its operands.

        None if there is no rule.
        """
        meaning, function = op.meaning, op.function
        if not given:
            return None
        if isinstance(meaning, Pointwise | PerChannel):
            return self._pointwise(op, given)
        if isinstance(meaning, Cast):
            is_cut = meaning.dtype in INTEGERS
            return pointwise("trunc", given) if is_cut else given[0]
        if isinstance(meaning, Quantize | Dequantize):
            return _rescaled(meaning, *given)
        if isinstance(meaning, BatchNorm):
            return self._of_batch_norm(op, meaning.epsilon, given[0])
        if isinstance(meaning, Norm):
            return self._of_norm(op, meaning)
        if isinstance(meaning, PRODUCTS):
            return self._summed_products(op, given)
        if isinstance(meaning, Reduce | Pool | Cumulative):
            return given[0] if function in ("max", "min") else self._reduced(op, given[0])
        if isinstance(meaning, Pad):
            return hull([given[0], (*given, _ZERO)[3]])
        if isinstance(meaning, Fill):
            return given[1]
        if isinstance(meaning, Attention):  # means of its values; a hidden query may get 0
            return hull([given[2], _ZERO]) if len(op.results) == 1 else None
        if isinstance(meaning, Resize):
            return hull([given[0], _ZERO]) if meaning.mode in ("nearest", "linear") else None
        return hull(given) if only_picks(op) else None

    def _pointwise(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        function = op.function
        if function == "mul" and len(given) == 2 and len({*op.operands}) == 1:
            return pointwise("square", given)
        made = pointwise(function, given, getattr(op.meaning, "params", ()))
        is_cut = made and function == "div" and op.results[0].fact.dtype in INTEGERS
        return pointwise("trunc", [made]) if made and is_cut else made

    def _of_batch_norm(self, op: Step, epsilon: float, data: Bound) -> Bound | None:
        arrays = [self.flow.constants[ref].array for ref in op.operands[1:]]
        vectors = [one.ravel() for one in arrays if one is not None]
        if len(vectors) < 4 or len({*map(len, vectors)}) > 1:
            return None
        scale, bias, mean, variance = vectors
        gain = scale / np.sqrt(variance + epsilon)
        return pointwise("add", [product(data, extremes(gain)), extremes(bias - gain * mean)])

    def _of_norm(self, op: Step, norm: Norm) -> Bound | None:
        """The bounds of a norm's result: one of n elements can reach sqrt(n).

        n is trusted only if weights of that length follow, since it may otherwise grow with the
        inputs.
        """
        if norm.function in ("l1", "l2"):
            return Bound(-1, 1)
        (result,), data = op.results, self.flow.data
        shape = result.fact.shape or ()
        if not shape or [axis % len(shape) for axis in norm.axes] != [len(shape) - 1]:
            return None
        others = [ref for user in self.flow.users(result) for ref in user.operands]
        counts = [ref.fact.size for ref in others if ref not in data]
        count = next((count for count in counts if count and count == shape[-1] != 1), None)
        return Bound(-(count**0.5), count**0.5) if count else None

    def _reduced(self, op: Step, data: Bound) -> Bound | None:
        """The bounds of a mean or a sum.

        A sum may have any number of terms, and padding adds zeros.
        """
        if op.function == "mean":
            return data if isinstance(op.meaning, Reduce) else hull([data, _ZERO])
        return product(data, Bound(0, inf)) if op.function == "sum" else None

    def _summed_products(self, op: Step, given: Sequence[Bound]) -> Bound | None:
        layer = layer_of(self.flow, op)
        if layer is None or layer.rows * layer.columns > SLAB:
            return None
        data = hull([self.held(layer.data), _ZERO])
        if data.size == inf or (rows := layer.slabs().read(0, layer.rows).array) is None:
            return None
        ups, downs = np.maximum(rows, 0).sum(1, float), np.minimum(rows, 0).sum(1, float)
        least, most = ups * data.low + downs * data.high, ups * data.high + downs * data.low
        return Bound(float(least.min()), float(most.max()))


def whole_domain(flow: DataFlow, ref: Ref) -> Domain | None:
    """The valid values of an input that holds whole numbers. Token ids end with their table."""
    dtype = probe_dtype(ref)
    if dtype not in INTEGERS and dtype not in FLOATS:
        return None
    wide = domain_of(flow, ref, "int64")
    if wide.role in ("id", "position") and wide.high < _OPEN:
        return wide
    return domain_of(flow, ref, dtype) if dtype and dtype in INTEGERS else None


def formulas(flow: DataFlow, ref: Ref) -> list[dims.Dim]:
    """A small tensor's elements, if the sizes of the inputs fix them all."""
    sizes = [one for one in ref.fact.contents or () if isinstance(one, int | dims.Expr)]
    return sizes if len(sizes) == ref.fact.size and all(map(flow.graph.fixes, sizes)) else []


def only_picks(op: Step) -> bool:
    """Whether each element of an op's first result is one of those that it reads."""
    if isinstance(op.meaning, ScatterElements | ScatterND | Pad):
        return False
    return op.is_move or bool(op.meaning.moves) or isinstance(op.meaning, BroadcastTo | TopK)


def _needed_operands(op: Step) -> Sequence[Ref]:
    """The operands whose bounds are needed. A layer's weights are read as a matrix instead."""
    if isinstance(op.meaning, PRODUCTS):
        return [ref for ref in op.operands if ref.origin]
    is_first_only = only_picks(op) and not isinstance(op.meaning, Concat)
    return op.operands[:1] if is_first_only else op.operands


def _of_indices(op: Step, ref: Ref) -> Bound | None:
    """The bounds of a Range, or of the indices that an argmax or a TopK gives."""
    meaning, shape = op.meaning, op.operands[0].fact.shape if op.operands else None
    if isinstance(meaning, Range) and ref.fact.shape:
        start, _, step = [(one.fact.contents or [None])[0] for one in op.operands]
        if isinstance(start, int | float) and isinstance(step, int | float):
            last = start + step * (dims.greatest(ref.fact.shape[0]) - 1)
            return Bound(min(start, last), max(start, last))
    if shape and isinstance(meaning, TopK) and ref is op.results[1]:
        return Bound(0, dims.greatest(shape[meaning.axis]) - 1)
    if shape and isinstance(meaning, Reduce) and meaning.function.startswith("arg"):
        axes = meaning.axes or range(len(shape))
        return Bound(0, prod([dims.greatest(shape[axis]) for axis in axes]) - 1)
    return None


def extremes(array: Array | None) -> Bound:
    if not isinstance(array, np.ndarray) or not array.size or array.dtype.kind not in "biuf":
        return UNBOUNDED
    return Bound(float(array.min()), float(array.max()))


def _rescaled(meaning: Quantize | Dequantize, data: Bound, *factors: Bound) -> Bound | None:
    if not factors or getattr(meaning, "has_offset", False):
        return None
    scale, zero = (*factors, _ZERO)[:2]
    if isinstance(meaning, Dequantize):
        return (codes := pointwise("sub", [data, zero])) and product(codes, scale)
    return (codes := pointwise("div", [data, scale])) and pointwise("add", [codes, zero])
