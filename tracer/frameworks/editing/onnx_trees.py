"""Replaces a tree ensemble by one tree with one split, since the shape of a tree is learned."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from tracer.ir.errors import InputError

_KEPT = ("aggregate_function", "n_targets", "post_transform", "classlabels_", "base_values")


def is_forest(node: Any) -> bool:
    return bool(node.domain == "ai.onnx.ml" and node.op_type.startswith("TreeEnsemble"))


def prune(node: Any) -> None:
    """Replaces the trees.

    The split is on the last feature that they read, to keep the input size.
    """
    if any(one.ref_attr_name for one in node.attribute):
        raise InputError(f"--random-weights cannot replace a {node.op_type} that a call sets up")
    old = {one.name: one for one in node.attribute}

    def listed(name: str) -> list[Any]:
        return [*old[name].ints, *old[name].strings] if name in old else []

    asked = listed("nodes_featureids")
    if node.op_type == "TreeEnsemble":
        kind = old["nodes_splits"].t.data_type if "nodes_splits" in old else 1
        new = _compact(max(asked, default=0), helper.tensor_dtype_to_np_dtype(kind))
    else:
        asked = [one for one, mode in zip(asked, listed("nodes_modes")) if mode != b"LEAF"]
        prefix = "class" if node.op_type.endswith("Classifier") else "target"
        new = _listing(max(asked, default=0), prefix, sorted(set(listed(f"{prefix}_ids"))) or [0])
    for attribute in [one for one in node.attribute if not one.name.startswith(_KEPT)]:
        node.attribute.remove(attribute)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in new.items())


def _listing(feature: int, prefix: str, targets: list[int]) -> dict[str, Any]:
    """The attributes for the older ops, which list leaves as nodes, with a weight per target."""
    count = len(targets)
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [feature, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0] * 2 * count,
        f"{prefix}_nodeids": [1] * count + [2] * count,
        f"{prefix}_ids": targets * 2,
        f"{prefix}_weights": [0.25] * count + [0.75] * count,
    }


def _compact(feature: int, dtype: Any) -> dict[str, Any]:
    """The attributes for TreeEnsemble, the newer op."""
    return {
        "tree_roots": [0],
        "nodes_modes": numpy_helper.from_array(np.zeros(1, "uint8")),
        "nodes_featureids": [feature],
        "nodes_splits": numpy_helper.from_array(np.zeros(1, dtype)),
        "nodes_trueleafs": [1],
        "nodes_truenodeids": [0],
        "nodes_falseleafs": [1],
        "nodes_falsenodeids": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.array([0.25, 0.75], dtype)),
    }
