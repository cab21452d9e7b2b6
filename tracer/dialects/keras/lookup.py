"""StringLookup and IntegerLookup, where the layer's config has its vocabulary."""

from __future__ import annotations

from tracer.dialects.idioms.tables import constant_vector
from tracer.dialects.lowering import Lowering
from tracer.meanings.lookup import Lookup
from tracer.steps.record import Ref

# They size or fill a vocabulary, which is given here.
_SETTLED = ("max_tokens", "pad_to_max_tokens", "vocabulary_size", "vocabulary_dtype", "idf_weights")


def looked_up(op: Lowering, data: Ref) -> Ref | None:
    """None unless the layer gives indices, and has one index for all tokens that it lacks."""
    config = op.node.attributes
    tokens = config.get("vocabulary")
    dtype, kind = ("string", str) if "String" in op.node.op else ("int64", int)
    if isinstance(tokens, dict) and isinstance(tokens.get("config"), dict):  # an array
        tokens = tokens["config"].get("value")
    is_plain = config.get("output_mode", "int") == "int" and config.get("num_oov_indices", 1) == 1
    unknown, mask = config.get("oov_token"), config.get("mask_token")
    special = [unknown] if mask is None else [mask, unknown]
    if not is_plain or not isinstance(tokens, list):
        return None
    if not all(isinstance(token, kind) for token in (*special, *tokens)):
        return None
    op.ignore("vocabulary", "output_mode", "num_oov_indices", "oov_token", "mask_token", "sparse")
    op.ignore(*_SETTLED, *["encoding"] * (config.get("encoding") in (None, "utf-8")))
    tokens = tokens if tokens[: len(special)] == special else [*special, *tokens]
    words, indices = (
        constant_vector(op, tokens, dtype),
        constant_vector(op, range(len(tokens)), "int64"),
    )
    if op.attr("invert", False):
        return op.emit(Lookup(), data, indices, words, constant_vector(op, [unknown], dtype))
    return op.emit(Lookup(), data, words, indices, constant_vector(op, [len(special) - 1], "int64"))
