"""The scales and zero points that ONNX Runtime's CPU kernels take."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    either,
    every,
    foldable,
    given,
    one_of,
    rank,
    same,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import dim, extremes, shape, size
from tracer.targets.tables._onnxruntime_checks import known_rule
from tracer.targets.target import Rule, rule

_QDQ = "DequantizeLinear QuantizeLinear com.microsoft:DequantizeLinear com.microsoft:QuantizeLinear"
_NBITS = "com.microsoft:MatMulNBits"
_HAS_NO_BLOCKS = attribute("block_size", 0)
# ONNX's numbers for the types that QuantizeLinear gives most often.
_TYPE_NUMBERS = {"uint8": 2, "int8": 3, "uint16": 4, "int16": 5}


def _is_per_tensor(place: int) -> Limit:
    reason = f"input {place} must be a scalar, or a vector of one element"
    return because(reason, rank(1, place), one_of(size(place), 1))


def _per_tensor(ops: str, *places: int) -> Rule:
    return known_rule(ops, *map(_is_per_tensor, places))


def _is_per_filter(place: int, weights: int) -> Limit:
    """A convolution's weights have one scale or zero point in all, or one for each filter."""
    is_vector = every(rank(1, place), same(size(place), dim(weights, 0)))
    reason = f"input {place} must have one element, or one for each filter"
    return because(reason, either(_is_per_tensor(place), is_vector))


def _is_per_column(place: int, weights: int) -> Limit:
    """A product's weights have one scale or zero point in all, or one for each column."""
    is_vector = every(rank(1, place), rank(2, weights))
    is_row = every(same(measures.rank(place), measures.rank(weights)), one_of(dim(place, -2), 1))
    fits = every(either(is_vector, is_row), same(dim(place, -1), dim(weights, -1)))
    reason = f"input {place} must have one element, or one for each column of input {weights}"
    return because(reason, either(_is_per_tensor(place), fits))


_ZERO_POINT_FITS = either(every(_is_per_tensor(1), _is_per_tensor(2)), same(shape(1), shape(2)))

RULES = [
    known_rule(
        _QDQ,
        when(_HAS_NO_BLOCKS, rank(1, 1)),
        when(given(2), because("its zero point and its scale differ in shape", _ZERO_POINT_FITS)),
    ),
    known_rule(_QDQ, because("it has no blocks of scales yet", rank(1, 1)), releases="-1.18"),
    known_rule(
        _QDQ,
        when(_is_per_tensor(1), because("it has one scale and a block_size", _HAS_NO_BLOCKS)),
        releases="1.19-",
    ),
    rule(
        "DequantizeLinear",
        when(
            types(0, "int32"),
            because("its int32 zero point is not 0", one_of(extremes(2), 0)),
            either(foldable(2), undecided("its int32 zero point must be 0, and is not constant")),
        ),
        releases="-1.23",
    ),
    *[
        known_rule(
            "QuantizeLinear",
            when(
                every(given(2), types(2, name)),
                because(
                    "output_dtype is not the type of its zero point",
                    attribute("output_dtype", 0, number),
                ),
            ),
        )
        for name, number in _TYPE_NUMBERS.items()
    ],
    rule("QuantizeLinear", attribute("precision", 0, 1, 10), releases="1.32-"),
    _per_tensor("ConvInteger", 2, 3),
    _per_tensor("MatMulInteger", 2),
    _per_tensor("QLinearConv QLinearMatMul com.microsoft:QLinearConv", 1, 2, 6, 7),
    _per_tensor("com.microsoft:QLinearAdd com.microsoft:QLinearMul", 1, 2, 4, 5, 6, 7),
    _per_tensor("com.microsoft:QLinearLeakyRelu com.microsoft:QLinearSigmoid", 1, 2, 3, 4),
    known_rule("MatMulInteger", _is_per_column(3, 1)),
    known_rule("QLinearMatMul", _is_per_column(4, 3), _is_per_column(5, 3)),
    known_rule("QLinearConv", _is_per_filter(4, 3), _is_per_filter(5, 3)),
    rule(
        "QLinearConv",
        because("its filters differ in zero point", same(extremes(5))),
        releases="-1.26",
    ),
    rule(_NBITS, attribute("bits", 4), releases="-1.21"),
    rule(_NBITS, attribute("bits", 4, 8), releases="1.22-1.23"),
    rule(
        _NBITS,
        either(attribute("bits", 4, 2), undecided("8 bits work only on some of its paths")),
        releases="1.22",
    ),
    rule(_NBITS, attribute("bits", 2, 4, 8)),
    rule(
        _NBITS,
        because(
            "its block_size is not a power of 2 from 16 on",
            attribute("block_size", *[1 << power for power in range(4, 32)]),
        ),
        releases="-1.16,1.23-",
    ),
    rule(_NBITS, within(measures.attribute("block_size"), most=256), releases="-1.16,1.27-1.31"),
]
