"""The com.microsoft ops, as onnxruntime's kernels run them.

`nchwc` and `nhwc` are the optimiser's own domains, each with a table of its own.
"""

from tracer.dialects.microsoft.table import dialect

_MODULES = (
    "norms fused attention quantized packed decoding rotary sparse experts recurrent generation "
    "tensors"
)
dialect.later(*[f"{__name__}.{module}" for module in _MODULES.split()])

__all__ = ["dialect"]
