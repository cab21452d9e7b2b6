"""Keras layers, each lowered to a few steps, and the functions that Keras records as layers.

The rules describe inference, not training, and follow Keras 3 on TensorFlow.
"""

from tracer.dialects.keras import dense, merging, normalization, reshaping, windows, wrappers
from tracer.dialects.keras.table import dialect

__all__ = ["dense", "dialect", "merging", "normalization", "reshaping", "windows", "wrappers"]

_RARER = """
    recurrent attention preprocessing resizing ops.pointwise ops.shapes ops.joining ops.indexing
    ops.reductions ops.networks ops.images ops.algebra ops.signals
"""
dialect.later(*[f"{__name__}.{module}" for module in _RARER.split()])
