"""Tells from its schema whether a PyTorch op could touch anything outside the model."""

from __future__ import annotations

from typing import Any

# The arguments whose text chooses a mode or is a message. Any other could be a path.
_TEXTS = """
    UPLO activation algorithm api_name approximate assert_msg driver equation indexing
    interpolation mode norm ord p pad_mode padding padding_side reduce rounding_mode s side
"""
_OPAQUE = ("Any", "Await", "Future", "PyObject", "RRef", "Storage", "__torch__")


def could_reach_out(schema: Any) -> bool:
    kinds = {argument.name: str(argument.type) for argument in schema.arguments}
    texts = {name for name, kind in kinds.items() if "str" in kind}
    is_opaque = any(word in kind for kind in kinds.values() for word in _OPAQUE)
    return is_opaque or not texts.issubset(_TEXTS.split())
