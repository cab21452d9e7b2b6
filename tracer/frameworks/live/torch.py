"""PyTorch's modules, TorchScript modules and exported programs."""

from __future__ import annotations

import inspect
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from tracer.dims.parsing import is_name
from tracer.formats import torch
from tracer.formats.reloadable import from_memory
from tracer.formats.source import Choices, Source
from tracer.frameworks.live import Examples, hugging_face
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

_AXES = "dynamic axes are {axis: name} for every input, or {argument: {axis: name}}"


def exported_program(live: Any, choices: Choices, symbols: Mapping[str, str] = {}) -> Model:
    archive = io.BytesIO()
    import_module("torch.export").save(live, archive)
    data = archive.getvalue()
    return from_memory(torch.read(Source(data), choices, symbols), choices, {"model.pt2": data})


def module(live: Any, choices: Choices, examples: Examples | None) -> Model:
    if examples is None:
        raise InputError(
            "a torch.nn.Module has no graph until it runs: pass (module, example_inputs)"
        )
    outputs: list[str] = []
    if any(map(hugging_face.is_from_transformers, live.modules())):
        live, examples, outputs = hugging_face.with_plain_ends(live, examples)
    program, symbols = _exported(live, examples)
    model = exported_program(program, choices, symbols)
    for value, name in zip(model.graph.outputs[::-1], outputs[::-1]):
        if value not in model.graph.inputs and name[:1].isalpha():
            value.name = re.sub(r"^(past_key_values|cache)\.", "present.", name)
    return model


def script(live: Any, choices: Choices, examples: Examples | None) -> Model:
    """Reads TorchScript, by running its interpreter on the fake tensors of torch.export."""
    framework, examples = import_module("torch"), examples or _traced_with(live)
    own = [live._c] if isinstance(live, framework.nn.Module) else []
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [
            inspect.Parameter(one.name, kind, default=one.default_value)
            for one in (live._c._get_method("forward") if own else live).schema.arguments[
                len(own) :
            ]
        ]
    )
    given = signature.bind(*examples.args, **examples.kwargs)
    given.apply_defaults()
    caller = framework.nn.Module()
    if examples.axes:
        # The interpreter makes numbers of sizes. This converter does not, but takes less.
        converter = import_module("torch._export.converter").TS2EPConverter
        marked = _marked(signature, examples._replace(args=given.args, kwargs={}))[0]
        run = caller.script = converter(live, marked.args).convert().module()
    else:
        # A copy that has never run, so that it has no fused kernels, which want real tensors.
        fresh = framework._C._create_function_from_graph("forward", live.inlined_graph)
        run = partial(_interpreted, fresh, *own)
    caller.forward = lambda *args: run(*args)
    caller.forward.__signature__ = signature
    with framework.jit.optimized_execution(False), _restoring(live.buffers() if own else ()):
        program, symbols = _exported(caller, examples._replace(args=given.args, kwargs={}))
    program.graph.eliminate_dead_code()  # the sizes that the interpreter has asked for
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which ends in this file
    model = exported_program(program, choices, symbols)
    # Export has met the weights as nameless constants.
    names = {one.data_ptr(): name for name, one in live.state_dict().items()} if own else {}
    for value in model.graph.constants:
        if (tensor := program.constants.get(value.name)) is not None:
            value.name = names.get(tensor.data_ptr(), value.name)
    return model


@contextmanager
def _restoring(buffers: Iterable[Any]) -> Iterator[None]:
    """Restores the buffers afterwards, since the interpreter updates the real ones in training."""
    saved = [(one, one.detach().clone()) for one in buffers]
    try:
        yield
    finally:
        for buffer, value in saved:
            buffer.data.copy_(value)


def _interpreted(function: Any, *args: Any) -> Any:
    """Calls a script in the interpreter. During an export, PyTorch would call its Python source."""
    from unittest.mock import patch

    with patch("torch.compiler._is_exporting_flag", False):
        return function(*args)


def _traced_with(live: Any) -> Examples:
    """Zeros of the shapes that torch.jit.trace saw. A saved script no longer has those."""
    types = [one.type() for one in live.graph.inputs() if one.type().kind() != "ClassType"]
    if not all(one.kind() == "TensorType" and one.sizes() is not None for one in types):
        raise InputError("this TorchScript has no input shapes: pass (module, example_inputs)")
    zeros = import_module("torch").zeros
    return Examples(tuple([zeros(one.sizes(), dtype=one.dtype()) for one in types]), {})


def _exported(live: Any, examples: Examples) -> tuple[Any, dict[str, str]]:
    """The program, and the user's name for each of its symbols."""
    export = import_module("torch.export")
    if not examples.axes:
        return export.export(live, examples.args, examples.kwargs), {}
    (args, kwargs, _), in_order = _marked(inspect.signature(live.forward), examples)
    shapes = export.ShapesCollection()
    for tensor, axes in zip(_leaves((args, kwargs)), in_order):
        shapes[tensor] = dict.fromkeys(axes, export.Dim.DYNAMIC)
    program = export.export(live, args, kwargs, dynamic_shapes=shapes)
    fed = program.graph_signature.user_inputs
    facts = _leaves([one.meta["val"] for one in program.graph.nodes if one.name in fed])
    symbols: dict[str, str] = {}
    for fact, axes in zip(facts, in_order, strict=True):
        for axis, name in axes.items():
            symbols.setdefault(str(fact.shape[axis]), name)
    return program, symbols


def _marked(
    signature: inspect.Signature, examples: Examples
) -> tuple[Examples, list[dict[int, str]]]:
    """Examples that export takes, and the dynamic axes of each of their tensors in turn."""
    named, in_order = dict(_named_axes(signature, examples)), []

    def marked(tensor: Any) -> Any:
        in_order.append(axes := named.get(id(tensor), {}))
        # Export fixes a size of 1, which a tokeniser's batch usually has.
        return tensor.repeat_interleave(2, 0) if 0 in axes and len(tensor) == 1 else tensor.detach()

    each = import_module("torch.utils._pytree").tree_map_only
    args, kwargs = each(import_module("torch").Tensor, marked, (examples.args, examples.kwargs))
    return examples._replace(args=args, kwargs=kwargs), in_order


def _leaves(given: object) -> list[Any]:
    leaves = import_module("torch.utils._pytree").tree_leaves(given)
    return [one for one in leaves if isinstance(one, import_module("torch").Tensor)]


def _named_axes(
    signature: inspect.Signature, examples: Examples
) -> Iterator[tuple[int, dict[int, str]]]:
    """By the id of each example tensor. An argument's axes are those of every tensor in it."""
    arguments = {**dict(zip(signature.parameters, examples.args)), **examples.kwargs}
    if not isinstance(axes := examples.axes, Mapping):
        raise InputError(f"{_AXES}, not {axes!r}")
    if all(isinstance(key, int) for key in axes):
        axes = dict.fromkeys(arguments, axes)
    for argument, own in axes.items():
        if argument not in arguments:
            raise InputError(f"no example input is called {argument!r}: {', '.join(arguments)}")
        if not isinstance(own, Mapping) or not all(
            type(axis) is int and type(name) is str and is_name(name) for axis, name in own.items()
        ):
            raise InputError(f"{_AXES}, not {own!r}")
        for tensor in _leaves(arguments[argument]):
            if outside := [axis for axis in own if not -tensor.ndim <= axis < tensor.ndim]:
                raise InputError(f"{argument} has no axis {outside[0]}: its rank is {tensor.ndim}")
            if short := [axis for axis in own if axis % tensor.ndim and tensor.shape[axis] < 2]:
                raise InputError(
                    f"export would fix axis {short[0]} of {argument}: give an example of 2 or more"
                )
            yield id(tensor), {axis % tensor.ndim: name for axis, name in own.items()}
