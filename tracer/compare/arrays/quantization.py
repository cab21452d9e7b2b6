"""Quantisation without its rounding: on a probe, going there and back changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Dequantize, Pointwise, Quantize, lying_along
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.shape_only import ShapeOnly


def factors(meaning: Quantize | Dequantize, data: Array, *given: Array) -> list[Array]:
    """The scale and the zero point, shaped to broadcast against the data."""
    found = [one.astype(np.float32) for one in (*given, np.zeros(()))[:2]]
    if meaning.axis is None or not data.ndim:
        return found
    if meaning.block:
        blocks = np.arange(data.shape[meaning.axis]) // meaning.block
        return [one.take(blocks, meaning.axis) if one.ndim else one for one in found]
    return [lying_along(one, meaning.axis, data) for one in found]


def rescaled(meaning: Quantize | Dequantize, result: Fact, data: Array, *given: Array) -> Any:
    if not given:
        return data  # a value that carries its own scale is held as reals throughout
    scale, zero = factors(meaning, data, *given)
    made = data / scale + zero if isinstance(meaning, Quantize) else (data - zero) * scale
    return np.reshape(made, data.shape)


def is_dynamic(meaning: Meaning | None) -> bool:
    """Whether a step gives its data as integers, and the scale and zero point that it chose.

    Without rounding it may as well choose 1 and 0.
    """
    return isinstance(meaning, ShapeOnly) and meaning.name == "dynamic_quantize"


def fake_levels(meaning: Meaning | None) -> int | None:
    """For a step that rounds floats to a grid between limits, the number of levels."""
    if isinstance(meaning, Pointwise) and meaning.function == "fake_quant":
        return int(2 ** meaning.params[0] - meaning.params[1])
    if isinstance(meaning, ShapeOnly) and meaning.name == "fake_quantize":
        levels = str(meaning.attributes.get("levels"))
        return int(levels) if levels.isdecimal() and int(levels) >= 15 else None
    return None


def faked(data: Array, limits: Sequence[Array]) -> Array:
    """The limits are those of the data, and then those of the result if it has its own."""
    if len(limits) < 4:
        return data
    low, high, new_low, new_high = limits
    return np.asarray(
        (data - low) / np.where(high == low, 1, high - low) * (new_high - new_low) + new_low
    )
