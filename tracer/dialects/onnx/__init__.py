"""The ops of ai.onnx. Where onnxruntime and the specification differ, we follow onnxruntime.

`ml` and `preview` are ONNX's other domains, each with a table of its own.
"""

from tracer.dialects.onnx import elementwise, indexing, movement, products, reduce
from tracer.dialects.onnx.table import dialect

__all__ = ["dialect", "elementwise", "indexing", "movement", "products", "reduce"]

_RARER = (
    "norms windows resize creation control quantized sequences recurrent attention selection "
    "losses signal vision text nonstandard"
)
dialect.later(*[f"{__name__}.{module}" for module in _RARER.split()])
