"""Dense layers and embeddings."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.keras.activations import activated
from tracer.dialects.keras.masks import account_for_mask
from tracer.dialects.keras.table import (
    arguments,
    as_list,
    compute_dtype,
    dialect,
    float_input,
    inputs_of,
    setting,
)
from tracer.dialects.keras.weights import biased, built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.products import Einsum, MatMul
from tracer.steps.record import Ref


def _accept_plain_weights(op: Lowering) -> None:
    if not op.node.attributes.get("quantization_config"):
        op.ignore("quantization_config")


@dialect.op("Dense", "TernaryDense")
def dense(op: Lowering) -> Ref:
    data, units = float_input(op), setting(op, "units")
    _accept_plain_weights(op)
    kernel = weight(op, "kernel", (None, units), built_size(op, data, -1))
    return activated(op, biased(op, op.emit(MatMul(), data, kernel), -1, units))


@dialect.op("Embedding", "ReversibleEmbedding")
def embedding(op: Lowering) -> Ref:
    data = inputs_of(op)[0]
    _accept_plain_weights(op)
    account_for_mask(op, "mask_zero")
    table = weight(op, "embeddings", (setting(op, "input_dim"), setting(op, "output_dim")))
    if op.node.op == "ReversibleEmbedding" and arguments(op, "inputs", "reverse")[1]:
        return _logits(op, data, table)
    op.ignore("tie_weights", "reverse_dtype", "logit_soft_cap")
    indices = data if data.fact.dtype in INTEGERS else cast(op, data, "int32")
    return cast(op, op.emit(Gather(checked=False), table, indices), compute_dtype(op))


def _logits(op: Lowering, data: Ref, table: Ref) -> Ref:
    is_tied, cap = op.attr("tie_weights", True), op.attr("logit_soft_cap", None)
    kernel = table if is_tied else weight(op, "reverse_embeddings", op.shape(table)[::-1])
    data = cast(op, data, op.attr("reverse_dtype", None) or compute_dtype(op))
    logits = op.emit(MatMul(transpose_right=is_tied), data, kernel)
    return op.emit(Pointwise("scaled_tanh", (cap, 1 / cap)), logits) if cap else logits


@dialect.op("EinsumDense")
def einsum_dense(op: Lowering) -> Ref:
    _accept_plain_weights(op)
    equation, sizes = setting(op, "equation"), as_list(setting(op, "output_shape"))
    return activated(
        op, projected(op, float_input(op), equation, sizes, op.attr("bias_axes", None))
    )


def projected(
    op: Lowering,
    data: Ref,
    equation: str,
    sizes: Sequence[Dim | None],
    bias_axes: str | None,
    part: str = "",
) -> Ref:
    """Lowers an EinsumDense. `sizes` are the result's, without its batch and any ellipsis.

    `part` is its name within an attention layer.
    """
    meaning = Einsum(equation, broadcasts=False)
    terms, output = meaning.terms()
    if len(terms) != 2:
        op.invalid(f"{equation!r} is not for an input and a kernel")
    given, letters = terms[0].strip("."), output.strip(".")
    elides_left, prefix = terms[0].startswith("."), f"{part}/" if part else ""
    stated = dict(zip(letters[::-1], sizes[::-1]))
    axes = {letter: at - len(given) * elides_left for at, letter in enumerate(given)}
    if not set(terms[1]) <= {*axes, *stated}:
        op.invalid(f"its output shape {list(sizes)} does not fit {equation!r}")
    template = [None if letter in axes else stated[letter] for letter in terms[1]]
    fitted = [built_size(op, data, axes[c], part or "input") for c in terms[1] if c in axes]
    result = op.emit(meaning, data, weight(op, prefix + "kernel", template, *fitted))
    if not bias_axes:
        return result
    shape = op.shape(result)
    named = dict(zip(letters[::-1], shape[::-1]) if elides_left else zip(letters, shape))
    tail = letters[min(map(letters.find, bias_axes)) :]
    bias = [named[letter] if letter in bias_axes else 1 for letter in tail]
    bias += [1] * (0 if elides_left else len(shape) - len(letters))
    stored = weight(op, prefix + "bias", [None] * len(bias), *bias)
    return op.emit(Pointwise("add"), result, stored)
