"""The shapes that the user gives inputs. An input may have several names, but only one shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from tracer.engine.naming import by_name, suggestions, value_name, value_named
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Value

GivenShape: TypeAlias = Sequence[int | str | None]  # a shape, as the user gives it


def shapes_by_input(options: Options, graph: Graph) -> dict[Value, GivenShape]:
    shapes: dict[Value, GivenShape] = {}
    inputs = _Inputs(options, graph)
    for name, dims in options.inputs.items():
        value = inputs.named(name)
        if list(shapes.setdefault(value, dims)) != list(dims):
            raise InputError(f"two different shapes are given for the input {value_name(value)}")
    return shapes


def may_be_shape(words: GivenShape, shape: Sequence[int]) -> bool:
    """Whether the rank and all the numbers among the words agree with the shape."""
    numbers = [(word, size) for word, size in zip(words, shape) if str(word).isdecimal()]
    return len(words) == len(shape) and all(str(word) == str(size) for word, size in numbers)


def with_inputs(options: Options, graph: Graph, shapes: Mapping[str, GivenShape]) -> Options:
    """The options with new shapes for some inputs, under whichever names they had one before."""
    entries = [*options.inputs.items(), *shapes.items()]
    known = _Inputs(options, graph)
    inputs = {known.named(name): (name, dims) for name, dims in entries}
    return replace(options, inputs=dict(inputs.values()))


class _Inputs:
    def __init__(self, options: Options, graph: Graph) -> None:
        self._own, self._all = graph.inputs, [*graph.inputs, *graph.optional_inputs]
        self._index = by_name([*self._all, *options.variables]) if options.inputs else {}

    def named(self, name: str | None) -> Value:
        if name is not None:
            return self._index.get(name) or value_named(name, self._all, "input")
        if len(self._own) != 1:
            choices = suggestions("", map(value_name, self._own), "input")
            raise InputError(f"say which input the shape is for, as NAME=DIMS; {choices}")
        return self._own[0]
