"""Finds the tensors that an in-place op changes with no edge in the graph to show it.

After `x[0].copy_(y)` a program goes on reading `x`, as if it had not changed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from tracer.formats.torch.calls import WRITTEN_ARGUMENTS
from tracer.ir.graph import Buffer, Node, Value

# Rules whose results may share memory with their first operand.
_VIEW_NAMES = (
    "alias as_strided broadcast_to chunk contiguous detach diagonal dropout expand expand_as "
    "flatten mT moveaxis movedim narrow numpy_T permute ravel real imag reshape reshape_as select "
    "slice split split_with_sizes squeeze swapaxes swapdims t tensor_split transpose "
    "unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze view view_as view_as_complex "
    "view_as_real _unsafe_view"
)
_VIEWS = frozenset(_VIEW_NAMES.split())
_SHAPE_READERS = ("sym_size", "sym_numel", "_assert_tensor_metadata")


def mark_overwritten(nodes: Sequence[Node], outputs: Sequence[Value]) -> dict[Value, Buffer]:
    """Gives `overwritten_by` to each node whose result is changed before it is read.

    Returns a `Buffer` for each tensor whose own memory is written to.
    """
    if not any(map(_writes, nodes)):
        return {}
    storage: dict[Value, Value] = {}
    made: dict[Value, tuple[int, Node]] = {}
    written: dict[Value, tuple[int, Node]] = {}
    wholes: set[Value] = set()  # tensors that are all of their memory, in its own order
    writers: defaultdict[Value, list[Node]] = defaultdict(list)
    finals: dict[Value, Value | None] = {}

    def write(index: int, node: Node, target: Value, result: Value | None) -> None:
        memory = storage.get(target, target)
        written[memory] = index, node
        writers[memory].append(node)
        finals[memory] = result if target is memory or target in wholes else None
        wholes.update(filter(None, [finals[memory]]))

    def use(value: Value, reader: Node | None) -> None:
        if (last := written.get(storage.get(value, value))) is not None:
            when, maker = made.get(value, (-1, reader))
            if maker and when < last[0]:
                maker.attributes = {**maker.attributes, "overwritten_by": last[1].name}

    for index, node in enumerate(nodes):
        operands = list(filter(None, node.inputs))
        for value in operands if node.rule not in _SHAPE_READERS else ():
            use(value, node)
        is_in_place = "_in_place" in node.attributes
        is_view = _is_view(node)
        shared = storage.get(operands[0], operands[0]) if operands else None
        if shared and is_in_place and not is_view:
            write(index, node, operands[0], next(iter(node.outputs), None))
        for value in filter(None, node.outputs):
            made[value] = index, node
            if shared and (is_in_place or is_view):
                storage[value] = shared
        for out, result in zip_longest(_outs(node), node.outputs):
            if out:
                write(index, node, out, result)
            if out and result:
                storage[result] = storage.get(out, out)
    for value in outputs:
        use(value, None)
    return {memory: Buffer(memory, final, writers[memory]) for memory, final in finals.items()}


def _writes(node: Node) -> bool:
    stated = node.attributes
    return "_in_place" in stated or "_outs" in stated or node.rule in WRITTEN_ARGUMENTS


def _outs(node: Node) -> list[Value | None]:
    """The tensors that an op such as `add.out` writes its results to."""
    if written := WRITTEN_ARGUMENTS.get(node.rule or ""):  # only tensors come before these
        return [None, *[one for place, one in enumerate(node.inputs) if place in written]]
    templates = [
        node.attributes["_operands"].get(key, []) for key in node.attributes.get("_outs", ())
    ]
    places = [one for some in templates for one in (some if isinstance(some, list) else [some])]
    return [node.inputs[place[1]] for place in places if isinstance(place, tuple)]


def _is_view(node: Node) -> bool:
    if node.rule in ("to", "type_as"):  # a change of type copies
        ends = (*node.inputs[:1], *node.outputs[:1])
        return len({one.declared.dtype for one in ends if one and one.declared}) < 2
    return node.rule == "requires_grad" or (node.rule in _VIEWS and "_copy." not in node.op)
