"""A block: one native op, or smaller blocks that run one after another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TypeAlias

from msgspec import Struct, field

from tracer.steps.record import Visit

# docs/outline.md says what each kind is, and which traits it may have.
# The kinds that contain layers, and can be opened.
CONTAINERS = frozenset(
    ["model", "scope", "repeat", "residual", "skip", "branches", "loop", "branch", "body"]
)
# The kinds of auxiliary ops, which work on sizes, masks or weights and not on the data.
AUXILIARY = frozenset({"shapes", "weights", "input"})

Traits: TypeAlias = Mapping[str, "bool | int | str | tuple[int, ...]"]
NO_TRAITS: Traits = MappingProxyType({})


class Block(Struct, eq=False):
    """A node of the outline. It has one op or other blocks; a "repeat" has all its copies."""

    kind: str
    blocks: Sequence[Block] = ()
    op: Visit | None = None
    traits: Traits = field(default_factory=lambda: NO_TRAITS)  # only what is known
    name: str = ""  # the author's, within the block around it
    parent: Block | None = None
    # Its ops are `Outline.ops[start:stop]`.
    start: int = 0
    stop: int = 0

    __repr__ = object.__repr__

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def repeat(self) -> int:
        return len(self.blocks) if self.kind == "repeat" else 1

    @property
    def shown(self) -> Sequence[Block]:
        """Its blocks with repeats folded: for a repeat, what one copy holds."""
        if self.kind != "repeat":
            return self.blocks
        first = self.blocks[0]
        return first.blocks if first.kind in CONTAINERS and first.kind != "repeat" else [first]

    @property
    def has_heading(self) -> bool:
        """Whether it keeps a row of its own when open. The lanes are enough for a nameless skip."""
        return bool(self.name) or self.kind not in ("residual", "skip", "branches", "scope")

    @property
    def path(self) -> str:
        """The names from the model down to it. A copy's name stands for its repeat's."""
        around = [one for one in self.ancestors() if one.kind != "repeat"]
        return ".".join([one.name for one in (*reversed(around), self) if one.name])

    def ancestors(self) -> Iterator[Block]:
        """The blocks around it, innermost first."""
        block = self
        while block.parent:
            yield (block := block.parent)

    def walk(self) -> Iterator[Block]:
        """This block and all blocks inside it, each ahead of its children."""
        pending = [self]
        while pending:
            yield (block := pending.pop())
            pending += reversed(block.blocks)
