"""TFLite's builtins and well-known custom ops, as LiteRT's own kernels size them."""

from tracer.dialects.tflite import arithmetic, indexing, movement, slicing, windows
from tracer.dialects.tflite.table import dialect

_RARER = "control recurrent rare custom micro"
dialect.later(*[f"{__name__}.{module}" for module in _RARER.split()])

__all__ = ["arithmetic", "dialect", "indexing", "movement", "slicing", "windows"]
