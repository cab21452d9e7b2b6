"""The shapes that the user gives inputs. An input may have several names, but only one shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tracer.engine.naming import named, offer, title
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Value

Words: TypeAlias = Sequence[int | str | None]  # a shape, as the user gives it


def shapes_by_input(options: Options, graph: Graph) -> dict[Value, Words]:
    shapes: dict[Value, Words] = {}
    for name, dims in options.inputs.items():
        value = _named_input(name, graph)
        if list(shapes.setdefault(value, dims)) != list(dims):
            raise InputError(f"two different shapes are given for the input {title(value)}")
    return shapes


def may_be_shape(words: Words, shape: Sequence[int]) -> bool:
    """Whether the rank and all the numbers among the words agree with the shape."""
    numbers = [(word, size) for word, size in zip(words, shape) if str(word).isdecimal()]
    return len(words) == len(shape) and all(str(word) == str(size) for word, size in numbers)


def with_inputs(options: Options, graph: Graph, shapes: Mapping[str, Words]) -> Options:
    """The options with new shapes for some inputs, under whichever names they had one before."""
    entries = [*options.inputs.items(), *shapes.items()]
    inputs = {_named_input(name, graph): (name, dims) for name, dims in entries}
    return replace(options, inputs=dict(inputs.values()))


def _named_input(name: str | None, graph: Graph) -> Value:
    inputs = graph.inputs
    if name is not None:
        return named(name, [*inputs, *graph.optional_inputs], "input")
    if len(inputs) != 1:
        choices = offer("", map(title, inputs), "input")
        raise InputError(f"say which input the shape is for, as NAME=DIMS; {choices}")
    return inputs[0]
