"""Names for the free dims of an input: the file's own, or what such axes usually are."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracer.dims import Dim, Expr
from tracer.dims.parsing import is_name
from tracer.ir.types import DeclaredDim, Interval

_PLACEHOLDERS = frozenset({"", "?", "*", "-1", "None", "none", "null"})


def stated_name(dim: DeclaredDim) -> str | None:
    text = dim.name if isinstance(dim, Interval) else dim
    return text if isinstance(text, str) and text not in _PLACEHOLDERS else None


def as_name(text: str) -> str | None:
    """A label such as "past + 1" as an identifier, if anything of it is left."""
    words = text.replace("+", " plus ").replace("*", " times ")
    name = "_".join(re.findall(r"[A-Za-z0-9]+", words))[:40]
    return next((one for one in (name, f"{name}_") if is_name(one) and one != "_"), None)


def axis_names(shape: Sequence[DeclaredDim | Dim]) -> list[str]:
    """A name for every axis: the file's, where it has a usable one."""
    texts = [None if isinstance(dim, Expr) else stated_name(dim) for dim in shape]
    sizes = [dim if isinstance(dim, int) else None for dim in shape]
    if None not in sizes:
        # With every size fixed, the channels of an image are told by being few.
        sizes = [size if axis and size in (1, 3, 4) else None for axis, size in enumerate(sizes)]
    stems = list("CHW") if len(shape) == 3 and shape[0] == 3 else usual_names(sizes)
    return [text if text and is_name(text) else stem for text, stem in zip(texts, stems)]


def usual_names(shape: Sequence[DeclaredDim]) -> list[str]:
    """Names for dims that have none, by what such axes usually are."""
    fixed = [isinstance(dim, int) for dim in shape]
    if len(shape) == 4 and fixed[3] != fixed[1]:
        return list("NHWC" if fixed[3] else "NCHW")
    if len(shape) == 5 and fixed[4] != fixed[1]:
        return list("NDHWC" if fixed[4] else "NCDHW")
    if len(shape) == 3 and shape[2] == 3 and not any(fixed[:2]):
        return list("HWC")
    if len(shape) in (2, 3):
        return list("NTD" if not fixed[1] else "NCT")
    return ["N", *[f"D{axis}" for axis in range(1, len(shape))]]
