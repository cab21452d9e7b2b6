"""Turns the file's inputs and the user's options into the facts that a trace starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any

from tracer.dims import Cause, CauseKind, Dim
from tracer.dims.parsing import is_name, parse
from tracer.engine.dim_names import as_name, stated_name, usual_names
from tracer.engine.input_shapes import GivenShape, may_be_shape, shapes_by_input
from tracer.engine.naming import (
    all_graphs,
    all_names,
    all_values,
    suggestions,
    value_name,
    value_named,
)
from tracer.engine.record import Options
from tracer.facts.fact import Fact, Items, Shape
from tracer.facts.joining import VARIES
from tracer.ir.constant import Constant
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Value
from tracer.ir.types import Declared, DeclaredDim, DeclaredFormula, Interval
from tracer.steps.scope import TraceScope


class GivenFacts:
    """The facts of the inputs, and the constants and result shapes that the user has set."""

    def __init__(self, model: Model, options: Options, scope: TraceScope) -> None:
        self._scope, self._sizes, self._most = scope, options.dims, options.most
        self._symbols: dict[str, Dim] = {}  # by the file's or the user's text for them
        self._stems: dict[str, int] = {}  # how many dims have been named after each
        self._taken: set[str | None] = set()
        self._pinned: list[str] = []  # the name of a dim, each time that the user's size is used
        self.inputs: dict[Value, Fact] = {}
        self.changed: set[Value] = set()  # the inputs and constants that the user has set
        wanted = shapes_by_input(options, model.graph)
        self._add_inputs(model.graph, options, wanted)
        values = list(all_values(model)) if options.constants or options.shapes else []
        settable = [value for value in values if value.constant or value in self.inputs]
        self.constants: dict[Value, Constant] = {}
        for name, data in options.constants.items():
            value = value_named(name, settable, "constant")
            constant = self.constants[value] = _constant_from(data, value)
            if value in wanted and not may_be_shape(wanted[value], constant.shape):
                raise InputError(
                    f"the value for {value_name(value)} has another shape than is given"
                )
        self.shapes = {
            value_named(name, values, "tensor"): dims for name, dims in options.shapes.items()
        }
        self.changed |= self.constants.keys()
        if len(self.constants) < len(options.constants) or len(self.shapes) < len(options.shapes):
            raise InputError("one tensor is set twice, under two of its names")
        if self.shapes:
            _require_results(self.shapes, model)

    def _add_inputs(
        self, graph: Graph, options: Options, wanted: Mapping[Value, GivenShape]
    ) -> None:
        stated = {value: value.declared.shape for value in graph.inputs if value.declared}
        for shape in {**stated, **wanted}.values():
            self._taken.update(map(stated_name, shape or ()))
        fed = [
            value
            for value in graph.optional_inputs
            if value in wanted or not options.constants.keys().isdisjoint(all_names(value))
        ]
        for value in (*graph.inputs, *fed, *options.variables):
            pinned = len(self._pinned)
            self.inputs[value] = self._input(value, wanted.get(value))
            if value in wanted or len(self._pinned) > pinned:
                self.changed.add(value)
        if unused := [name for name in options.dims if name not in self._pinned]:
            choices = suggestions(unused[0], [*self._scope.knowledge.symbols, *self._pinned], "dim")
            raise InputError(f"no input has a dim named {unused[0]!r}; {choices}")

    def result_shape(self, value: Value) -> Shape:
        """The shape that the user gave a result. A name that no input has is a new size."""

        def lookup(name: str) -> Dim:
            known = self._symbols.get(name, self._scope.knowledge.symbols.get(name))
            if known is None:
                known = self._symbols[name] = self._scope.data_size(name)
            return known

        unsaid = self._scope.cause(CauseKind.UNSTATED)
        return tuple(
            [
                self._scope.unknown(unsaid) if dim is None else _parsed(dim, lookup)
                for dim in self.shapes[value]
            ]
        )

    def _input(self, value: Value, wanted: GivenShape | None) -> Fact:
        declared = value.declared or Declared(None, None)
        cause = Cause(CauseKind.INPUT, value_name(value), value)
        if wanted is None:
            return self._declared(declared, cause)
        stems = usual_names(wanted)
        shape = [
            self._symbol(None, stems[axis], cause)
            if dim is None
            else _parsed(dim, lambda name: self._symbol(name, name, cause))
            for axis, dim in enumerate(wanted)
        ]
        return Fact(declared.dtype, tuple(shape))

    def _declared(self, declared: Declared, cause: Cause) -> Fact:
        unstated = Cause(CauseKind.UNSTATED, cause.detail, cause.site)
        held: Items | tuple[Fact, ...] | None = None
        if declared.dtype == "sequence" and declared.held:
            item = declared.held[0]
            sizes = tuple([n if isinstance(n, int) else VARIES for n in item.shape or ()])
            is_ranked = item.shape is not None
            element = Fact(item.dtype, sizes if is_ranked else None, None, unstated)
            held = Items(self._scope.data_size("length"), element)
        elif declared.held:
            held = tuple([self._declared(member, cause) for member in declared.held])
        if declared.shape is None:
            return Fact(declared.dtype, None, None, None if held else unstated, held)
        stems = usual_names(declared.shape)
        shape = [self._dim(dim, stem, cause) for dim, stem in zip(declared.shape, stems)]
        return Fact(declared.dtype, tuple(shape), None, None, held)

    def _dim(self, dim: DeclaredDim, stem: str, cause: Cause) -> Dim:
        if isinstance(dim, int) and dim >= 0:
            return dim
        if isinstance(dim, DeclaredFormula):
            ranges = {one.name: one for one in dim.ranges}
            return _parsed(dim.text, lambda name: self._dim(ranges.get(name, name), name, cause))
        text = stated_name(dim)
        # A name such as "past + 1" is only a label: no runtime holds an input to its arithmetic.
        stem = stem if text is None else text if is_name(text) else as_name(text) or stem
        if isinstance(dim, Interval):
            return self._symbol(text, stem, cause, max(dim.low, 1), dim.high or inf)
        return self._symbol(text, stem, cause)

    def _symbol(
        self, text: str | None, stem: str, cause: Cause, low: int = 1, high: float = inf
    ) -> Dim:
        """The size of an input's dim that the file or the user calls `text`.

        That is the user's number for it, or else a symbol, which is named after `stem`.
        """
        if text not in self._symbols:
            name = stem
            while text != name and name in self._taken:
                self._stems[stem] = self._stems.get(stem, 1) + 1
                name = f"{stem}{'_' * stem[-1].isdigit()}{self._stems[stem]}"
            self._taken.add(name)
            key = next((key for key in (name, text) if key in self._sizes), None)
            text, high = text or name, min(high, self._most.get(name, inf))
            size = self._sizes[key] if key else self._scope.knowledge.new(name, cause, low, high)
            self._symbols[text] = size
            self._pinned += [key] if key else []
        elif text in self._sizes:
            self._pinned.append(text)
        return self._symbols[text]

    def known(self, text: str) -> Dim | None:
        """The size that an input's dim of this name has."""
        return self._symbols.get(text)


def _require_results(values: Iterable[Value], model: Model) -> None:
    inputs = {value for graph in all_graphs(model) for value in graph.inputs}
    for value in values:
        if value.constant or value in inputs:
            kind, flag = ("a constant", "--const") if value.constant else ("an input", "--input")
            raise InputError(
                f"--shape is for an op's result, and {value_name(value)} is {kind}: see {flag}"
            )


def _parsed(dim: int | str, lookup: Callable[[str], Dim]) -> Dim:
    try:
        size = dim if isinstance(dim, int) else parse(dim, lookup)
    except ValueError as error:
        raise InputError(f"{error}; a dim is a number, a name, or arithmetic on those") from None
    if isinstance(size, int) and size < 0:
        raise InputError(f"a size cannot be {size}")
    return size


def _constant_from(data: Any, value: Value) -> Constant:
    """A constant of the value's type, from a number or nested lists."""
    data = data.tolist() if hasattr(data, "tolist") else data
    shape, elements = [], [data]
    while elements and all(isinstance(row, list | tuple) for row in elements):
        if len({len(row) for row in elements}) > 1:
            raise InputError(f"the rows of the value for {value_name(value)} differ in length")
        shape.append(len(elements[0]))
        elements = [element for row in elements for element in row]
    old = value.constant
    dtype = (old.dtype if old else value.declared and value.declared.dtype) or "int64"
    low, high = integer_range(dtype) if dtype in INTEGERS else (-inf, inf)
    for element in elements:
        is_number = isinstance(element, int | float) and low <= element <= high
        if not is_number or (dtype in INTEGERS and element != int(element)):
            raise InputError(f"{value_name(value)} holds {dtype}, which {element!r} is not")
    if old and old.size == len(elements):
        return Constant(dtype, old.shape, elements)
    return Constant(dtype, tuple(shape), elements)
