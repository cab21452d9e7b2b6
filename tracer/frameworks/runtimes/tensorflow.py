"""Runs TensorFlow graphs, SavedModels and TFJS graph models in a session."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from glob import escape, glob
from typing import Any

from tracer.effects.known import PATH_OPERANDS
from tracer.frameworks.calls import calls
from tracer.frameworks.frames import nodes_in_frames
from tracer.frameworks.graphdefs import inline_calls, make_plain, meta_graph
from tracer.frameworks.guards.graph_def import GATE, OwnFiles, guard
from tracer.frameworks.originals import asset_path, check_beside, folder_of
from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import RuntimeRefusal, runtime_call
from tracer.ir.graph import Model

_HARMLESS = ("Var", "ReadVariable", "ResourceGather", "Random", "Truncated", "IsVariable")
_INITIALIZERS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import tensorflow.compat.v1 as tf
    from google.protobuf import message, text_format

    model = subject.model
    try:
        meta = meta_graph(subject.source, model)
    except (message.DecodeError, text_format.ParseError) as error:
        raise RuntimeRefusal(str(error)) from error
    if not run.outputs_only:
        inline_calls(meta.graph_def, model)
    make_plain(meta.graph_def, unfuse=model.format == "tfjs")
    own = _own_files(meta, subject)
    gates = guard(meta.graph_def, own)
    config = tf.ConfigProto(allow_soft_placement=True)
    if not run.outputs_only:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default(), _gated(gates), runtime_call():
        tf.import_graph_def(meta.graph_def, name="")
        _restore(session, meta, own)
    fetches = cache(partial(_fetches, session.graph, model, _hidden(model), run))

    def observe(given: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        feeds = {**given, **own.assets}
        with _gated(gates):
            return _observed(session, *fetches(frozenset(feeds)), run, feeds)

    return LoadedModel(observe)


@contextmanager
def _gated(gates: Mapping[str, Exception]) -> Iterator[None]:
    """Reports a path that a gate has stopped as our refusal, and not as TensorFlow's."""
    try:
        yield
    except RuntimeRefusal as error:
        for name in filter(str(error).__contains__, gates):
            raise gates[name] from None
        raise


def _fetches(
    graph: Any, model: Model, hidden: set[str], run: Run, feeds: frozenset[str]
) -> tuple[list[Any], list[Any]]:
    """The ops of the outputs, and the wanted tensors that can be fetched."""
    outputs = [graph.get_tensor_by_name(value.id).op for value in model.graph.outputs]
    needed = _needed(outputs, feeds)
    shown = {
        tensor.name: tensor
        for op in needed | (set() if run.keeps_values else _harmless(graph, needed, feeds))
        if op.name not in hidden
        for tensor in op.outputs
    }
    return outputs, [shown[key] for key in run.wanted if key in shown]


def _observed(
    session: Any, outputs: list[Any], tensors: list[Any], run: Run, feeds: Mapping[str, Any]
) -> dict[str, RuntimeTensor]:
    import tensorflow.compat.v1 as tf

    if run.keeps_values:
        with runtime_call():
            results = session.run(tensors, feeds)
        return dict(zip([one.name for one in tensors], map(runtime_tensor, results)))
    # The executor's trace also has the tensors in loops and branches, which cannot be fetched.
    options, traced = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
    with runtime_call():
        session.run([*outputs, *{one.op for one in tensors}], feeds, options, traced)
    found = {}
    for stats in (one for device in traced.step_stats.dev_stats for one in device.node_stats):
        for output in stats.output:
            tensor = output.tensor_description
            if tensor.dtype:
                shape = tuple([dim.size for dim in tensor.shape.dim])
                dtype = tf.as_dtype(tensor.dtype).base_dtype.name
                found[f"{stats.node_name}:{output.slot}"] = RuntimeTensor(dtype, shape)
    return {key: found[key] for key in run.wanted if key in found}


def _hidden(model: Model) -> set[str]:
    """The nodes in Switch/Merge loops and branches, whose tensors cannot be fetched."""
    bodies = [(call.inner_prefix, call.body) for call in calls(model, model.functions)]
    return {
        prefix + node.name
        for prefix, graph in [("", model.graph), *bodies]
        for node in nodes_in_frames(graph)
    }


def _sources(op: Any, fed: Iterable[str]) -> list[Any]:
    return [*[one.op for one in op.inputs if one.name not in fed], *op.control_inputs]


def _needed(outputs: list[Any], fed: Iterable[str]) -> set[Any]:
    needed, pending = set(), list(outputs)
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += _sources(op, fed)
    return needed


def _harmless(graph: Any, needed: set[Any], fed: Iterable[str]) -> set[Any]:
    """The needed ops, and the others that can run safely: none that saves, assigns or waits."""
    found = set(needed)
    for op in graph.get_operations():  # an import adds them in running order
        acts = op.op_def.is_stateful and not op.type.startswith(_HARMLESS)
        acts = acts or any(argument.is_ref for argument in op.op_def.input_arg)
        is_open = op.type.startswith(("Placeholder", "Var")) and op.type != "PlaceholderWithDefault"
        acts = acts or op.type in PATH_OPERANDS or op.name.startswith(GATE)
        if not acts and not is_open and found.issuperset(_sources(op, fed)):
            found.add(op)
    return found


def _own_files(meta: Any, subject: WorkerModel) -> OwnFiles:
    from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef

    source, folder, prefix = subject.source, folder_of(subject.source), None
    if indices := [name for name in subject.model.weight_files if name.endswith(".index")]:
        stem = indices[0].removesuffix(".index")
        # The reader has opened only the shards that the signature needs.
        for name in glob(f"{escape(stem)}.data-*", root_dir=folder):
            check_beside(source, name)
        prefix = os.path.join(folder, stem)
    packed = meta.collection_def["saved_model_assets"].any_list.value  # TensorFlow 1's list
    assets = {
        one.tensor_info.name: asset_path(source, one.filename)
        for one in meta.asset_file_def or [AssetFileDef.FromString(one.value) for one in packed]
    }
    return OwnFiles(source, prefix, assets)


def _restore(session: Any, meta: Any, own: OwnFiles) -> None:
    """Fills the variables, from the checkpoint or else by their initialisers, and the tables."""
    from tensorflow.core.framework.variable_pb2 import VariableDef

    saver, collections, assets = meta.saver_def, meta.collection_def, dict(own.assets)
    if own.checkpoint and saver.restore_op_name:
        session.run(saver.restore_op_name, {saver.filename_tensor_name: own.checkpoint} | assets)
    elif "variables" in collections:
        for variable in collections["variables"].bytes_list.value:
            session.run(VariableDef.FromString(variable).initializer_name, assets)
    elif any(node.name == "init" and node.op == "NoOp" for node in meta.graph_def.node):
        session.run("init", assets)
    steps = [name for key in _INITIALIZERS for name in collections[key].node_list.value]
    steps += [one.name for one in meta.signature_def["__saved_model_init_op"].outputs.values()]
    for name in steps[:1]:
        session.run(name, assets)
