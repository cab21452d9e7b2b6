"""Finds the stored sizes of 1 that only stand for a dynamic dim.

Early converters had no way to mark such a dim. Their 1 must not be taken for the true size.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer.ir.graph import Node, Value

# For each op, the operands whose values may decide the size of its result.
_SIZED_BY = {
    "BATCH_TO_SPACE_ND": (1, 2),
    "BROADCAST_TO": (1,),
    "EMBEDDING_LOOKUP_SPARSE": (2,),
    "FILL": (0,),
    "MIRROR_PAD": (1,),
    "NON_MAX_SUPPRESSION_V4": (2,),
    "NON_MAX_SUPPRESSION_V5": (2,),
    "ONE_HOT": (1,),
    "PAD": (1,),
    "PADV2": (1,),
    "RANGE": (0, 1, 2),
    "RESHAPE": (1,),
    "RESIZE_BILINEAR": (1,),
    "RESIZE_NEAREST_NEIGHBOR": (1,),
    "SCATTER_ND": (2,),
    "SEGMENT_SUM": (1,),
    "SKIP_GRAM": (0,),
    "SLICE": (1, 2),
    "SPACE_TO_BATCH_ND": (1, 2),
    "SPARSE_TO_DENSE": (1,),
    "SPLIT_V": (1,),
    "STRIDED_SLICE": (1, 2, 3),
    "TILE": (1,),
    "TOPK_V2": (1,),
    "TRANSPOSE_CONV": (0,),
    "UNIQUE": (0,),
    "WHERE": (0,),
}


def forget_placeholders(nodes: Sequence[Node]) -> None:
    """Makes every stored 1 an unknown, from the first op of dynamic size onwards."""
    dynamic: set[Value] = set()
    for node in nodes:
        sizes = _SIZED_BY.get(node.op, ())
        if not any(
            value in dynamic or (index in sizes and value.constant is None)
            for index, value in enumerate(node.inputs)
            if value is not None
        ):
            continue
        for value in filter(None, node.outputs):
            dynamic.add(value)
            if value.declared is not None and value.declared.shape:
                shape = tuple(None if size == 1 else size for size in value.declared.shape)
                value.declared = replace(value.declared, shape=shape)
