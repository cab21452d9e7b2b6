"""StableHLO, compiled by the XLA that comes with JAX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tracer.frameworks.calls import calls
from tracer.frameworks.guards.mlir import check_module
from tracer.frameworks.mlir_text import ModuleText
from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    has_no_state,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import RuntimeRefusal, runtime_call
from tracer.ir.graph import Graph, Model, Node

_MOST_COMPILED = 8  # XLA compiles anew for each size of input


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import jax

    inputs = subject.model.graph.inputs
    kinds = [value.declared.dtype if value.declared else None for value in inputs]
    compiled = lru_cache(_MOST_COMPILED)(partial(_compiled, subject, run.wanted))

    def observe(named: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        feeds = [named[value.id] for value in inputs]
        executable, keys = compiled(*[feed.shape for feed in feeds])
        with jax.enable_x64(True):
            arrays = [jax.device_put(np.asarray(feed, kind)) for feed, kind in zip(feeds, kinds)]
            with runtime_call():
                results = jax.block_until_ready(executable.execute(arrays))
            return dict(zip(keys, map(runtime_tensor, results)))

    return LoadedModel(observe, has_no_state)


def _compiled(
    subject: WorkerModel, wanted: Sequence[str], *shapes: tuple[int, ...]
) -> tuple[Any, list[str]]:
    """An executable for inputs of these shapes, and the addresses of its results."""
    from jax._src.interpreters import mlir
    from jax.extend import backend
    from jaxlib import lapack, xla_client
    from jaxlib.mlir import ir

    # JAX loads these kernels as it lowers to them. Without that, calling one is a segfault.
    lapack.prepare_lapack_call("potrf_ffi", np.float32)
    graph, written = subject.model.graph, ModuleText(subject.source, subject.module)
    with mlir.make_ir_context(), ir.Location.unknown():
        text = written.whole()
        with runtime_call():
            module = ir.Module.parse(text)
        check_module(module)
        symbols = ir.SymbolTable(module.operation)
        functions = {name: symbols[name] for name in written.functions}
        entry = functions[graph.name]
        tensors = _inline_calls(entry, functions, subject.model)
        keys = [key for key in wanted if key in tensors]
        _as_main(entry, functions, [tensors[key] for key in keys], shapes)
        with runtime_call():
            module.operation.verify()
        try:
            refined = mlir.refine_polymorphic_shapes(module)
        except ValueError as error:
            raise RuntimeRefusal(str(error.__cause__ or error)) from None
        client = backend.get_backend("cpu")
        devices = xla_client.DeviceList((client.devices()[0],))
        with runtime_call():
            executable = client.compile_and_load(refined, devices, xla_client.CompileOptions())
    return executable, keys


def _block(function: Any) -> Any:
    return function.regions[0].blocks[0]


def _inline_calls(entry: Any, functions: dict[str, Any], model: Model) -> dict[str, Any]:
    """Inlines the calls in `entry`, and gives each of its tensors by address."""
    from jaxlib.mlir import ir

    if len(entry.regions[0].blocks) > 1:
        raise RuntimeRefusal("XLA cannot compile a function that has several blocks")
    tensors: dict[str, Any] = {}
    replaced: dict[Any, Any] = {}
    to_erase = []
    operations: dict[tuple[str, Node], Any] = {}

    def note(prefix: str, graph: Graph, body: list[Any]) -> None:
        for node, operation in zip(graph.nodes, body):
            operations[prefix, node] = operation
            results = zip(node.outputs, operation.results)
            tensors.update({prefix + value.id: result for value, result in results if value})

    note("", model.graph, list(_block(entry).operations))
    for call in calls(model, functions):
        if (operation := operations.get((call.prefix, call.node))) is None:
            continue
        copy = functions[call.function].operation.clone(ir.InsertionPoint(entry))
        for argument, operand in zip(_block(copy).arguments, operation.operands):
            argument.replace_all_uses_with(operand)
        *body, ending = _block(copy).operations
        for inner in body:
            inner.move_before(operation)
        replaced |= dict(zip(operation.results, ending.operands))
        for result, returned in zip(operation.results, ending.operands):
            result.replace_all_uses_with(returned)
        to_erase += [copy, operation]
        note(call.inner_prefix, call.body, body)
    for key, tensor in tensors.items():
        while tensor in replaced:
            tensor = tensors[key] = replaced[tensor]
    for operation in to_erase:
        operation.erase()
    return {key: one for key, one in tensors.items() if isinstance(one.type, ir.RankedTensorType)}


def _as_main(
    entry: Any, functions: dict[str, Any], results: list[Any], shapes: Sequence[Any]
) -> None:
    """Makes `entry` the public @main, which takes these shapes and returns `results`."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    block = _block(entry)
    block.operations[len(block.operations) - 1].erase()
    func.ReturnOp(results, ip=ir.InsertionPoint(block))
    for argument, shape in zip(block.arguments, shapes):
        stated = argument.type
        if not stated.has_static_shape:
            argument.set_type(ir.RankedTensorType.get(shape, stated.element_type))
            vague = stablehlo.ConvertOp(
                stated, argument, ip=ir.InsertionPoint.at_block_begin(block)
            )
            argument.replace_all_uses_except(vague.result, vague.operation)
    types = [[one.type for one in side] for side in (block.arguments, results)]
    entry.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
    for key in ("res_attrs", "arg_attrs"):  # they describe the old results, and donate buffers
        if key in entry.attributes:
            del entry.attributes[key]
    for function in functions.values():
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    if "main" in functions:
        functions["main"].attributes["sym_name"] = ir.StringAttr.get("main.original")
    entry.attributes["sym_name"] = ir.StringAttr.get("main")
    entry.attributes["sym_visibility"] = ir.StringAttr.get("public")
