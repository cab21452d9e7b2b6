"""Dot products and convolutions."""

from __future__ import annotations

from string import ascii_letters

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import checked_axes, integer, integers, padding_of, pairs
from tracer.dialects.stablehlo.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.layout import spatial_letters
from tracer.meanings.movement import Reverse
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.window import Conv, Window
from tracer.steps.record import Ref


@dialect.op("dot")
def dot(op: Lowering) -> Ref:
    operands = op.inputs(2)
    for operand in operands:
        if len(shape := operand.fact.shape or ()) > 2:
            op.scope.fail_rank("operand", shape, 2)
    return op.emit(MatMul(dtype=result_dtype(op)), *operands)


@dialect.op("dot_general")
def dot_general(op: Lowering) -> Ref:
    left, right = op.inputs(2)
    first, second = op.shape(left), op.shape(right)
    (batch, other_batch), (summed, other_summed) = _paired_axes(op, len(first), len(second))
    count = len(batch)
    if batch == other_batch == list(range(count)) and first[:count] == second[:count]:
        is_matrix = len(first) == len(second) == count + 2
        is_dense = not count and summed == [len(first) - 1] and len(second) <= 2
        if len(summed) == 1 and (is_matrix or is_dense):
            swaps = summed[0] != len(first) - 1, other_summed[0] != count
            return op.emit(MatMul(*swaps, result_dtype(op)), left, right)
    terms, result = _einsum_terms(op, len(first), len(second))
    return op.emit(Einsum(f"{','.join(terms)}->{result}", False, result_dtype(op)), left, right)


def _paired_axes(op: Lowering, *ranks: int) -> list[tuple[list[int], list[int]]]:
    """The batch axes of both operands, and then their contracted axes."""
    found = []
    for kind in ("batching", "contracting"):
        axes = integers(op, f"lhs_{kind}_dimensions")
        found.append((axes, integers(op, f"rhs_{kind}_dimensions", len(axes))))
    for side, rank in enumerate(ranks):
        checked_axes(op, found[0][side] + found[1][side], rank)
    return found


def _einsum_terms(op: Lowering, left_rank: int, right_rank: int) -> tuple[list[str], str]:
    """The product as the terms of an einsum."""
    (batch, other_batch), (summed, other_summed) = _paired_axes(op, left_rank, right_rank)
    if left_rank + right_rank > len(ascii_letters):
        op.invalid("its operands have too many axes")
    left = ascii_letters[:left_rank]
    shared = dict(zip(other_batch + other_summed, batch + summed))
    right = "".join([ascii_letters[shared.get(i, left_rank + i)] for i in range(right_rank)])
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    return [left, right], "".join([left[axis] for axis in batch] + free)


@dialect.op("ragged_dot", "chlo.ragged_dot")
def ragged_dot(op: Lowering) -> list[Ref]:
    left, right, sizes = op.inputs(3)
    first, second, groups = op.shape(left), op.shape(right), op.shape(sizes)
    terms, result = _einsum_terms(op, len(first), len(second))
    ragged = checked_axes(op, integers(op, "lhs_ragged_dimensions", 1), len(first))[0]
    count = groups[op.scope.axis(-1, len(groups))]
    for axis in checked_axes(op, integers(op, "rhs_group_dimensions"), len(second)):
        op.scope.equal(second[axis], count, what="groups and their sizes", axis=axis)
        result = result.replace(terms[1][axis], "")
    equation = Einsum(f"{','.join(terms)}->{result}", False)
    shape = equation.infer(op.scope, op.fact(left), op.fact(right)).shape or ()
    is_summed = terms[0][ragged] not in result  # then each group has a product of its own
    return op.hidden(Fact(result_dtype(op), (count, *shape) if is_summed else shape))


@dialect.op("einsum", "unary_einsum")
def einsum(op: Lowering) -> Ref:
    return op.emit(Einsum(str(op.attr("einsum_config")), dtype=result_dtype(op)), *op.inputs())


@dialect.op("convolution", "dynamic_conv")
def convolution(op: Lowering) -> Ref:
    data, kernel = op.inputs(2)
    count = len(integers(op, "input_spatial_dimensions"))
    amounts = op.optional(2)

    def per_axis(name: str, default: int) -> list[int]:
        # The verifier does not count the entries while the padding is an operand.
        surplus = integers(op, name)[:count] if amounts else []
        return surplus if len(surplus) == count else integers(op, name, count, default)

    window = Window(
        per_axis("window_strides", 1),
        per_axis("rhs_dilation", 1),
        pairs(op.sizes(amounts, 2 * count)) if amounts else padding_of(op, count),
        input_dilations=per_axis("lhs_dilation", 1),
        clamps=True,
    )
    layouts = [
        _layout(op, "input", count, N="batch", C="feature"),
        _layout(op, "kernel", count, I="input_feature", O="output_feature"),
        _layout(op, "output", count, N="batch", C="feature"),
    ]
    taps = zip(integers(op, "kernel_spatial_dimensions"), per_axis("window_reversal", 0))
    if flipped := [axis for axis, is_reversed in taps if is_reversed]:
        kernel = op.emit(Reverse(flipped), kernel)
    groups, batch_groups = (integer(op, f"{kind}_group_count", 1) for kind in ("feature", "batch"))
    if min(groups, batch_groups, *window.input_dilations) < 1:
        op.invalid("its group counts and dilations must be positive")
    if batch_groups > 1:
        outputs = op.shape(kernel, count + 2)[layouts[1].index("O")]
        op.scope.divide(outputs, batch_groups, what="batch groups")
    result = None if layouts[2] == layouts[0] else layouts[2]
    conv = Conv(window, layouts[0], layouts[1], groups, result, batch_groups, result_dtype(op))
    return op.emit(conv, data, kernel)


def _layout(op: Lowering, tensor: str, count: int, **roles: str) -> str:
    axes = [integer(op, f"{tensor}_{role}_dimension", 0) for role in roles.values()]
    axes += integers(op, f"{tensor}_spatial_dimensions", count)
    letters = dict(zip(checked_axes(op, axes, count + 2), [*roles, *spatial_letters(count)]))
    return "".join([letters[axis] for axis in sorted(letters)])
