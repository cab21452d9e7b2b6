"""MetaGraphs and SavedModels: a graph with signatures and a checkpoint."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from tracer.formats.source import MISSING, Source, other_signatures
from tracer.formats.tensorflow.debug_info import IN_SAVED_MODEL
from tracer.formats.tensorflow.graphdef import all_ops, graph_versions, open_graph
from tracer.formats.tensorflow.interface import main_graph, needed_nodes
from tracer.formats.tensorflow.nodedef import AttributeReader
from tracer.formats.tensorflow.nodes import NodesByName
from tracer.formats.tensorflow.tables import Tables, has_tables
from tracer.formats.tensorflow.variables import VARIABLES, Checkpoint, checkpoint_keys, restore
from tracer.formats.usage import about_of
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Model, Notice, Value

_DEFAULT_SIGNATURE = "serving_default"
_INITIALIZER = "__saved_model_init_op"
_NO_SIGNATURE = (
    "the SavedModel has no signature, so its whole top-level graph is traced; if the model's own "
    "ops are not there, save it again with signatures="
)


def read_saved_model(
    source: Source, saved_model: Any, attributes: AttributeReader, wanted: str | None
) -> Model:
    """Gives what one signature runs: the savers and the other signatures are left out."""
    if not saved_model.meta_graphs:
        raise InputError("the SavedModel holds no graph")
    meta_graph = max(
        saved_model.meta_graphs,
        key=lambda meta: (wanted in _signatures(meta), "serve" in meta.meta_info_def.tags),
    )
    signatures = _signatures(meta_graph)
    if wanted is None and signatures:
        wanted = _DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in signatures else min(signatures)
        notices = other_signatures(f"the signature {wanted}", sorted(set(signatures) - {wanted}))
    else:
        notices = [] if signatures else [Notice("no-signature", "warning", _NO_SIGNATURE)]
    model = _read(source, meta_graph, attributes, wanted, "SavedModel", "variables/variables")
    model.notices = [*notices, *model.notices]
    return model


def read_meta_graph(
    source: Source, meta_graph: Any, attributes: AttributeReader, wanted: str | None
) -> Model:
    """Gives the whole graph, unless a signature is asked for. It needs no checkpoint."""
    prefix = os.path.basename(source.path or "").removesuffix(".txt").removesuffix(".meta")
    if source.beside(f"{prefix}.index") == MISSING:
        prefix = ""
    return _read(source, meta_graph, attributes, wanted, "MetaGraph", prefix)


def _read(
    source: Source,
    meta_graph: Any,
    attributes: AttributeReader,
    wanted: str | None,
    kind: str,
    prefix: str,
) -> Model:
    """`prefix` is the checkpoint's, and is empty if there is none."""
    signatures = _signatures(meta_graph)
    if wanted is not None and wanted not in signatures:
        known = ", ".join(sorted(signatures)) or "none"
        raise InputError(f"the {kind} has no signature {wanted!r}; it has {known}")
    op_defs = meta_graph.meta_info_def.stripped_op_list.op
    stacks = source.beside(IN_SAVED_MODEL) if kind == "SavedModel" else MISSING
    debug_info = b"" if isinstance(stacks, str) else stacks
    body, library = open_graph(meta_graph.graph_def, attributes, op_defs, debug_info=debug_info)
    graph = main_graph(body, signatures[wanted] if wanted else None, prune=True)
    description = f"TensorFlow {kind}" + (f", signature {wanted}" if wanted else "")
    model = Model("tensorflow", description, graph, library.reachable(graph.nodes))
    model.all_ops = lambda: all_ops(meta_graph.graph_def, attributes)
    model.about = partial(_about, meta_graph)
    is_mutable = any(node.op.startswith("MutableHashTable") for node in graph.nodes)
    checkpoint = None
    if prefix and (is_mutable or any(node.op in VARIABLES for node in graph.nodes)):
        restorer = body.producer(meta_graph.saver_def.restore_op_name)
        keys = checkpoint_keys(
            body.nodes.values(), library.reachable([restorer] if restorer else [])
        )
        checkpoint = Checkpoint(source, prefix)
        restore(graph, model.functions, checkpoint, keys, _initialized(meta_graph, body))
    if has_tables(model):
        assets = {
            body.value(one.tensor_info.name, "an asset"): f"assets/{one.filename}"
            for one in meta_graph.asset_file_def
            if body.producer(one.tensor_info.name)
        }
        Tables(source, library, checkpoint, assets).fill(model, body.nodes.values())
    if checkpoint:
        model.weight_files = [*checkpoint.files, *model.weight_files]
        model.missing_files = list(checkpoint.faults)
        model.notices = [*checkpoint.notices(), *model.notices]
    return model


def _about(meta_graph: Any) -> About:
    info = meta_graph.meta_info_def
    producer = info.tensorflow_version and ("TensorFlow", info.tensorflow_version)
    stated = {"tags": ", ".join(info.tags), "git version": info.tensorflow_git_version}
    return about_of(producer, graph_versions(meta_graph.graph_def), stated)


def _initialized(meta_graph: Any, body: NodesByName) -> dict[Value | None, Constant]:
    """The constants that a SavedModel assigns to variables once its checkpoint is restored."""
    entries = [one.value for one in meta_graph.signature_def if one.key == _INITIALIZER]
    goals = [body.producer(one.value.name) for entry in entries for one in entry.outputs]
    if not any(goal and (goal.inputs or goal.after) for goal in goals):
        return {}
    nodes = list(body.nodes.values())
    return {
        node.inputs[0]: value.constant
        for node in needed_nodes(nodes, [], (), *filter(None, goals))
        if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2
        if (value := node.inputs[1]) and value.constant
    }


def _signatures(meta_graph: Any) -> dict[str, Any]:
    entries = meta_graph.signature_def
    return {one.key: one.value for one in entries if not one.key.startswith("__saved_model_")}
