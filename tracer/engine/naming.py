"""Finds the values that the user names, and says so clearly when there is none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Value


def value_name(value: Value) -> str:
    """The name that the user knows a value by."""
    return value.name or value.id


def all_graphs(model: Model) -> Iterator[Graph]:
    """The main graph first, then every function and body."""
    graphs = [model.graph, *model.functions.values()]
    for graph in graphs:
        yield graph
        for node in graph.nodes:
            graphs += node.bodies()


def all_values(model: Model) -> Iterator[Value]:
    for graph in all_graphs(model):
        yield from graph.inputs
        yield from graph.constants
        for node in graph.nodes:
            yield from filter(None, node.outputs)


def by_name(values: Sequence[Value]) -> dict[str, Value]:
    """The first value that has each name as its title; failing that, the first that goes by it."""
    backwards = values[::-1]
    others = {name: value for value in backwards for name in all_names(value)}
    return others | {value_name(value): value for value in backwards}


def value_named(name: str, values: Iterable[Value], kind: str) -> Value:
    """The first of `values` that goes by `name`. `kind` is the word for them in an error."""
    values = list(values)
    if matches := [value for value in values if name in all_names(value)]:
        return by_name(matches)[name]
    raise InputError(
        f"there is no {kind} named {name!r}; {suggestions(name, map(value_name, values), kind)}"
    )


def suggestions(name: str, names: Iterable[str], kind: str) -> str:
    """A clause that lists the choices, or the names closest to the one that the user typed."""
    from difflib import get_close_matches

    names = [one if one.isprintable() else repr(one) for one in dict.fromkeys(names)]
    if len(names) <= 8:
        return f"the {kind}s are: {', '.join(names)}" if names else f"the model has no {kind}s"
    close = [one for one in names if name in one][:4] or get_close_matches(name, names[:20000])
    return f"did you mean {' or '.join(close)}?" if close else f"it has {len(names):,} {kind}s"


def all_names(value: Value) -> Sequence[str]:
    """Every name by which the user may ask for a value."""
    return value.id, value_name(value), *value.aliases, value_name(value).removesuffix(":0")
