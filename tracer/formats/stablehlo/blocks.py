"""Orders the blocks of a region so that every value is made before it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from tracer.ir.errors import InputError
from tracer.wire.mlir.syntax import MlirBlock, Operation

Edge: TypeAlias = tuple[Operation, list[str]]  # a branch, and the values that it passes


class BlockOrder:
    """The blocks that can be reached, in reverse postorder, and the branches between them."""

    def __init__(self, blocks: list[MlirBlock]) -> None:
        self.order = blocks
        self._labelled = {block.label: block for block in blocks}
        self._edges: defaultdict[str, list[tuple[str, Edge]]] = defaultdict(list)
        if len(blocks) > 1:
            self.order = self._postorder(blocks[0])[::-1]
        self._places = {block.label: place for place, block in enumerate(self.order)}

    def into(self, block: MlirBlock) -> tuple[list[Edge], bool]:
        """The branches from earlier blocks, and whether a later one loops back as well."""
        place, edges = self._places[block.label], self._edges[block.label]
        earlier = [edge for source, edge in edges if self._places[source] < place]
        return earlier, len(earlier) < len(edges)

    def _postorder(self, entry: MlirBlock) -> list[MlirBlock]:
        finished, seen = [], {entry.label}
        stack = [(entry, self._targets(entry))]
        while stack:
            target = next(stack[-1][1], None)
            if target is None:
                finished.append(stack.pop()[0])
            elif target.label not in seen:
                seen.add(target.label)
                stack.append((target, self._targets(target)))
        return finished

    def _targets(self, block: MlirBlock) -> Iterator[MlirBlock]:
        for branch in block.operations[-1:]:
            # The generic form lists what it passes as its last operands.
            unclaimed = list(branch.operands)
            for label, passed in reversed(branch.successors):
                target = self._labelled.get(label)
                if target is None:
                    raise InputError(f"{branch.name} goes to {label}, and there is no such block")
                if target.arguments and not passed:
                    count = len(target.arguments)
                    unclaimed, passed = unclaimed[:-count], unclaimed[-count:]
                self._edges[label].append((block.label, (branch, passed)))
                yield target
