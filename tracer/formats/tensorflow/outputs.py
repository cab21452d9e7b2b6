"""How many results an op has, and where each named output arg starts among them.

`OUTPUT_ARGS` lists them as TensorFlow's op registry does. An entry is `Op Op: arg arg`, and an
indented line continues it. `arg*attribute` is a list whose length that attribute gives. Ops with
exactly one plain output are not listed, nor are those for TPU embeddings and boosted trees.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tracer.formats.limits import MOST_RESULTS
from tracer.formats.tensorflow.output_table import OUTPUT_ARGS
from tracer.ir.errors import InputError

# Each arg's name, and the attribute that gives its length ("" for a single tensor).
Args: TypeAlias = tuple[tuple[str, str], ...]


def registered() -> dict[str, Args]:
    """The output args of TensorFlow's own ops."""
    table: dict[str, Args] = {}
    for entry in OUTPUT_ARGS.replace("\n    ", " ").strip().splitlines():
        ops, _, spelled = entry.partition(":")
        args = tuple(arg.partition("*")[::2] for arg in spelled.split())
        table.update(dict.fromkeys(ops.split(), args))
    return table


def defined(op_defs: Iterable[Any]) -> dict[str, Args]:
    """The args of the ops that a file defines itself: its functions, and its own op list."""
    return {
        op.name: tuple((arg.name, arg.number_attr or arg.type_list_attr) for arg in op.output_arg)
        for op in op_defs
    }


def layout(name: str, args: Args, attributes: Mapping[str, Any]) -> tuple[dict[str, int], int]:
    """The first result of each arg, and the number of results. An absent length is zero."""
    starts, count = {}, 0
    for arg, counter in args:
        starts[arg] = count
        length = attributes.get(counter, 0) if counter else 1
        if isinstance(length, list):
            length = len(length)
        if not isinstance(length, int) or not 0 <= length <= MOST_RESULTS:
            raise InputError(f"node {name} cannot have {counter} = {length!r:.40} outputs")
        count += length
    return starts, count
