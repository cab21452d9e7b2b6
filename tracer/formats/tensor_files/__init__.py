"""Files that hold named tensors and no graph. Each tensor becomes a node that nothing reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import TypeAlias, TypeVar

from tracer.formats.faults import Faults, bytes_missing
from tracer.formats.limits import check_rank
from tracer.formats.source import Bytes
from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Node, Notice, Value

Tensors: TypeAlias = list[tuple[str, Constant]]
_Part = TypeVar("_Part")

MOST_TENSORS = 500_000  # the largest mixtures of experts have a third as many
_MOST_ELEMENTS = 1 << 63


def model_of(form: str, description: str, tensors: Tensors, files: WeightFiles) -> Model:
    """A model with no graph, which lists the tensors."""
    check_count(len(tensors))
    faults, nodes = Faults(), dict[str, Node]()
    for name, constant in tensors:
        if name in nodes:
            faults.duplicate(name, "tensors", nodes[name])
            continue
        stored = Value(name, constant=constant)
        nodes[name] = Node(name, "tensors", constant.stored_as, [stored], [Value(name)], {})
        nodes[name].rule = "Tensor"
    constants = [value for node in nodes.values() for value in node.inputs if value]
    graph = Graph("", [], [], list(nodes.values()), constants)
    notices: Sequence[Notice] = [*files.notices(), *faults.notices()]
    model = Model(form, description, graph, notices=notices, has_graph=False)
    model.weight_files, model.missing_files = list(files.files), list(files.faults)
    return model


def read_parts(
    files: WeightFiles, names: Iterable[str], read: Callable[[Bytes | memoryview, str], _Part]
) -> dict[str, _Part]:
    """Reads those parts of a split file that are there. `files` records the missing ones."""
    found = {name: files.reaching(name, 0) for name in names}
    return {name: read(data, name) for name, data in found.items() if isinstance(data, memoryview)}


def check_count(count: int) -> None:
    if count > MOST_TENSORS:
        raise InputError(f"the file has {count:,} tensors, and the limit is {MOST_TENSORS:,}")


def check_shape(name: str, shape: Sequence[object]) -> None:
    check_rank(shape)
    sizes = [size for size in shape if type(size) is int and size >= 0]
    if len(sizes) < len(shape) or prod(filter(None, sizes)) >= _MOST_ELEMENTS:
        raise InputError(f"the tensor {name!r} has the impossible shape {list(shape)}")


def truncated_tensors(subject: str, size: int, needed: int, ends: Sequence[int] = ()) -> InputError:
    """The error for a truncated file. `ends` has the end of each tensor, if the header is whole."""
    whole = f"{sum([end <= size for end in ends]):,} of its {len(ends):,} tensors are whole"
    return InputError(
        f"{subject} is truncated: {bytes_missing(size, needed)}; "
        f"{whole if ends else 'it stops within its header'}. Copy or download it again"
    )
