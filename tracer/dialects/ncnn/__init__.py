"""ncnn's layers. A blob (ncnn's word for a tensor) has one to four axes, and no batch axis."""

from tracer.dialects.ncnn import (
    activations,
    elementwise,
    movement,
    norms,
    products,
    slicing,
    windows,
)
from tracer.dialects.ncnn.table import dialect

__all__ = [
    "activations",
    "dialect",
    "elementwise",
    "movement",
    "norms",
    "products",
    "slicing",
    "windows",
]

dialect.later(
    *[f"{__name__}.{module}" for module in ("resize", "sequences", "attention", "vision")]
)
