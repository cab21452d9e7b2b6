"""Runs a torch.export program op by op, on PyTorch's kernels.

torch.export.load is not used: it unpickles parts of the archive and evaluates its size expressions
as Python. Here only registered ops and arithmetic on sizes can be called.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.effects.known import UNKNOWN
from tracer.effects.refusal import refusal
from tracer.frameworks.guards.torch_ops import could_reach_out
from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import RuntimeRefusal, runtime_call
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value

_OPERATORS = "add sub mul truediv floordiv mod pow neg pos abs eq ne lt le gt ge lshift rshift"
_ON_SIZES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_OPERATORS.split(), "getitem")},
    "and": operator.and_,
    "or": operator.or_,
    "sym_not": operator.not_,
    "round": round,
    "trunc": math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "sym_sqrt": math.sqrt,
    "sym_max": max,
    "sym_min": min,
    "sym_int": int,
    "sym_float": float,
    "sym_sum": sum,
    "sym_ite": lambda condition, then, otherwise: then if condition else otherwise,
}
_NOT_RUN = "is one that trace cannot run"
_ENUMS = ("ScalarType", "Layout", "MemoryFormat")
_NUMBERS = {bool: "bool", int: "int64", float: "float64"}


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    graph = subject.model.graph
    return LoadedModel(partial(_observed, graph, _constants(graph), run))


def _observed(
    graph: Graph, constants: Mapping[Value, Any], run: Run, given: Mapping[str, Array]
) -> dict[str, RuntimeTensor]:
    import torch

    wanted = set(run.wanted)
    found: dict[str, RuntimeTensor] = {}

    def watch(value: Value, result: Any) -> None:
        if value.id in wanted and (shown := shown_result(result, run.keeps_values)):
            found[value.id] = shown

    feeds = [
        tensor_of(given[one.id], one.declared.dtype if one.declared else None)
        for one in graph.inputs
    ]
    with torch.no_grad():
        _evaluate(graph, constants, *feeds, watch=watch)
    return found


def shown_result(result: Any, keeps_values: bool) -> RuntimeTensor | None:
    """An op's result as the worker reports it, or None if it is neither a number nor a tensor."""
    import torch

    if type(result) in _NUMBERS:
        return RuntimeTensor(_NUMBERS[type(result)], (), np.array(result))
    if not isinstance(result, torch.Tensor):
        return None
    dtype = str(result.dtype).removeprefix("torch.")
    held = result.float() if dtype.startswith(("bfloat", "float8")) else result
    # A copy, since a later op may write in place.
    array = runtime_tensor(held.numpy(force=True).copy()).array if keeps_values else None
    return RuntimeTensor(dtype, tuple(result.shape), array)


def tensor_of(array: Any, dtype: str | None) -> Any:
    import torch

    if array is None:
        raise InputError("trace cannot run this model: a weight is in a form that is not read")
    tensor = torch.from_numpy(np.array(array))
    return tensor.to(getattr(torch, dtype)) if dtype else tensor


def _constants(graph: Graph) -> dict[Value, Any]:
    held = [(value, value.constant) for value in graph.constants if value.constant]
    return {value: tensor_of(constant.read(), constant.dtype) for value, constant in held}


def _evaluate(
    graph: Graph,
    constants: Mapping[Value, Any],
    *inputs: Any,
    watch: Callable[[Value, Any], None] | None = None,
) -> tuple[Any, ...]:
    values = {**dict(zip(graph.inputs, inputs)), **constants}
    for node in graph.nodes:
        if any(one and one not in values for one in node.inputs):
            raise RuntimeRefusal(f"{node.name} ({node.op}) reads a tensor that nothing has made")
        try:
            results = _flat(_call(node, [values[one] for one in node.inputs if one]))
        except RuntimeRefusal as error:
            raise RuntimeRefusal(f"{node.name} ({node.op}): {error}") from error
        for output, result in zip(node.outputs, results):
            if output:
                values[output] = result
                if watch:
                    watch(output, result)
    return tuple([values[value] for value in graph.outputs])


def _flat(result: Any) -> list[Any]:
    if not isinstance(result, list | tuple):
        return [result]
    return [one for part in result for one in _flat(part)]


def _call(node: Node, operands: Sequence[Any]) -> Any:
    def filled(template: Any) -> Any:
        if isinstance(template, list):
            return list(map(filled, template))
        return operands[template[1]] if isinstance(template, tuple) else template

    arguments = {key: one for key, one in node.attributes.items() if not key.startswith("_")}
    arguments.pop("overwritten_by", None)
    arguments |= {key: filled(one) for key, one in node.attributes["_operands"].items()}
    places = sorted(filter(str.isdecimal, arguments), key=int)
    positional = [arguments.pop(place) for place in places]
    namespace, _, name = (node.rule or "").partition(".")
    if namespace == "operator":
        if name not in _ON_SIZES:
            raise refusal(node.op, node.name, _NOT_RUN)
        with runtime_call():
            numbers = [one.item() if hasattr(one, "item") else one for one in positional]
            return _ON_SIZES[name](*numbers)
    if namespace == "higher_order":
        bound = [
            partial(_evaluate, one, _constants(one)) if isinstance(one, Graph) else one
            for one in positional
        ]
        return _higher_order(node, name, bound)
    return _kernel(node, positional, arguments)


def _kernel(node: Node, positional: list[Any], arguments: dict[str, Any]) -> Any:
    import torch

    target = node.op
    if target.startswith("quantized_decomposed."):
        import torch.ao.quantization.fx._decomposed
    namespace, name, overload = (*target.split("."), "default")[:3]
    kernel = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    if kernel is None:  # it may come from a library that we do not import, such as torchvision
        raise refusal(target, node.name, f"is not among those of PyTorch {torch.__version__}")
    if not isinstance(kernel, torch._ops.OpOverload) or could_reach_out(kernel._schema):
        raise refusal(target, node.name, UNKNOWN)
    for argument in kernel._schema.arguments:
        given, kind = arguments.get(argument.name), str(argument.real_type)
        if isinstance(given, str) and any(enum in kind for enum in _ENUMS):
            arguments[argument.name] = getattr(torch, given)
        elif isinstance(given, str) and "Device" in kind:
            arguments[argument.name] = torch.device("cpu")
        elif isinstance(given, str) and "number" in kind:
            arguments[argument.name] = complex(given)
    with runtime_call():
        return kernel(*positional, **arguments)


def _higher_order(node: Node, name: str, arguments: list[Any]) -> Any:
    import torch

    match name, arguments:
        case "cond", [condition, then, otherwise, operands]:
            return (then if condition else otherwise)(*operands)
        case "while_loop", [test, body, carried, fixed]:
            while test(*carried, *fixed)[0]:
                carried = body(*carried, *fixed)
            return carried
        case "map_impl", [body, mapped, fixed]:
            turns = [body(*row, *fixed) for row in zip(*mapped)]
            return [torch.stack(column) for column in zip(*turns)]
        case "wrap_with_set_grad_enabled", [_, body, *operands]:
            return body(*operands)
        case "wrap_with_autocast", [_, dtype, is_enabled, _, body, *operands]:
            with torch.autocast("cpu", dtype and getattr(torch, dtype), is_enabled):
                return body(*operands)
    raise refusal(node.op, node.name, _NOT_RUN)
