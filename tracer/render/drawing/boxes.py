"""Turns the outline's blocks into the boxes of a drawing, and decides which of them are open.

Only the first copy of a repeat has boxes, and the ops of later copies map to those. A copy that
holds a fault is taken out of its repeat, so that the fault's mark is on that copy alone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from math import isqrt, prod

from msgspec import Struct, field
from msgspec.structs import replace

from tracer.analyses.browsing.wiring import Wiring
from tracer.analyses.outline.block import AUXILIARY, CONTAINERS, Block
from tracer.analyses.outline.building import outline_of
from tracer.render.drawing.marks import FAULTS, PROBLEMS, BoxMark, faults, worst
from tracer.render.name_folding import in_braces
from tracer.render.names import DisplayNames
from tracer.render.outline.text import opened
from tracer.steps.record import Visit

_MOST_BOXES = 40  # blocks are opened up to this; a box and its edge take about 70 pixels
_SMALL = 40  # ops; so few are drawn one by one
_LONGEST_RUN = 120  # blocks side by side; more are cut into parts
_NEAR = 3  # blocks on either side of a fault
_DEEPEST = 24  # what lies deeper is listed flat, so boxes may be walked by recursion


class DrawnBox(Struct, eq=False):
    """One op, or a block with boxes inside it."""

    id: str
    block: Block
    parent: DrawnBox | None
    inner: list[DrawnBox] = field(default_factory=list)
    mark: BoxMark | None = None  # the worst of its ops'
    is_wanted: bool = False  # it holds an op that must be in sight
    is_auxiliary: bool = False  # it only works out sizes or weights

    __repr__ = object.__repr__

    @property
    def copies(self) -> int:
        """How many copies of this box the repeats around it make."""
        return prod([one.block.repeat for one in self.lineage() if one is not self])

    def walk(self) -> Iterator[DrawnBox]:
        pending = [self]
        while pending:
            yield (box := pending.pop())
            pending += reversed(box.inner)

    def lineage(self) -> Iterator[DrawnBox]:
        """It, and then each box around it."""
        box: DrawnBox | None = self
        while box:
            yield box
            box = box.parent


class Boxes:
    """The tree of boxes for one model."""

    def __init__(
        self, wiring: Wiring, marks: Mapping[Visit, BoxMark], prefix: str = "n", folds: bool = True
    ) -> None:
        """Ids start with `prefix`."""
        outline = outline_of(wiring.trace)
        self.outline, self.wiring, self.marks, self.prefix = outline, wiring, marks, prefix
        self.folds, self.names = folds, DisplayNames(wiring.trace)
        self.of: dict[Visit, DrawnBox] = {}  # for an op of a later copy, its twin's
        self._count = 0
        leaves = [outline.leaf[op] for op in faults(marks) if op in outline.leaf]
        self._wanted = {block for leaf in leaves for block in (leaf, *leaf.ancestors())}
        self.auxiliary = {op for op, leaf in outline.leaf.items() if _is_auxiliary(leaf.kind, op)}
        self.auxiliary -= wiring.around([leaf.op for leaf in leaves if leaf.op], 1)
        self.auxiliary -= {op for op, mark in marks.items() if mark.kind in FAULTS}
        self.root = self._box(outline.root, None, 0)

    def is_in_later_copy(self, op: Visit) -> bool:
        """Whether it lies in a later copy of a repeat, and so has no box of its own."""
        return op in self.of and self.of[op].block.op is not op

    def opened(self, top: DrawnBox) -> set[DrawnBox]:
        """The boxes that a drawing of `top` opens: those around a fault, and the summary's."""
        within = [box for box in top.walk() if box.inner]
        if not self.folds:
            return {top, *within}
        if top.block.size <= _SMALL:
            minor = () if top.block.kind in AUXILIARY else AUXILIARY
            usual = {box.block for box in within if box.block.kind not in minor}
        else:
            usual = opened(self.outline, _MOST_BOXES // (4 if top.is_wanted else 1), top.block)
        found = {top}
        for box in within:
            # The first copy of a repeat cannot speak for a trouble in another.
            is_mixed = box.block.repeat > 1 and box.mark and box.mark.kind in PROBLEMS
            if box.parent in found and (box.is_wanted or (box.block in usual and not is_mixed)):
                found.add(box)
        return found

    def _box(self, block: Block, parent: DrawnBox | None, depth: int) -> DrawnBox:
        box = DrawnBox(f"{self.prefix}{self._count}", block, parent)
        self._count += 1
        if block.op:
            self.of[block.op], box.mark = box, self.marks.get(block.op)
            box.is_wanted = block in self._wanted
            box.is_auxiliary = block.op in self.auxiliary
            return box
        blocks = block.shown if self.folds else block.blocks
        if depth >= _DEEPEST:
            blocks = self.outline.leaves[blocks[0].start : blocks[-1].stop]
        if self.folds and block in self._wanted and block.kind not in CONTAINERS:
            blocks = self._near_fault(blocks)
        if self.folds:
            blocks = _in_parts([one for inner in blocks for one in self._split(inner)])
        box.inner = [self._box(inner, box, depth + 1) for inner in blocks]
        box.is_wanted = any(one.is_wanted for one in box.inner)
        box.is_auxiliary = bool(parent) and all(one.is_auxiliary for one in box.inner)
        box.mark = worst(one.mark for one in box.inner)
        if self.folds and block.kind == "repeat":
            self._map_later_copies(box)
            box.mark = worst(map(self.marks.get, self.outline.ops_in(block)))
        return box

    def _split(self, block: Block) -> Iterator[Block]:
        if block.kind != "repeat" or block not in self._wanted:
            yield block
            return
        for is_wanted, group in groupby(block.blocks, self._wanted.__contains__):
            run = list(group)
            if is_wanted or len(run) == 1:
                yield from (one for copy in run for one in self._split(copy))
            else:
                name = in_braces([copy.name for copy in run]) or ""
                yield replace(block, blocks=run, name=name, start=run[0].start, stop=run[-1].stop)

    def _near_fault(self, blocks: Sequence[Block]) -> list[Block]:
        """In a layer that is opened for a fault, what lies further from the fault stays folded."""
        wanted = [at for at, block in enumerate(blocks) if block in self._wanted]
        found: list[Block] = []
        for is_near, group in groupby(
            range(len(blocks)), lambda at: any(abs(at - one) <= _NEAR for one in wanted)
        ):
            run = [blocks[at] for at in group]
            found += run if is_near or len(run) <= _NEAR else [_gathered(run, "more")]
        return found

    def _map_later_copies(self, box: DrawnBox) -> None:
        """Maps the ops of a repeat's later copies to the boxes of its first copy.

        Copies may differ, as where one makes a mask for all. An op without a counterpart maps to
        the box of the smallest block that has one.
        """
        boxes = {one.block: one for one in box.walk()}
        first, *others = box.block.blocks
        pending = [(first, copy, box) for copy in others]
        while pending:
            ours, theirs, around = pending.pop()
            around = boxes.get(ours, around)
            if ours.op and theirs.op:
                self.of[theirs.op] = self.of[ours.op]
                continue
            lone = [theirs] if theirs.op else []
            for is_minor in (False, True):
                left, right = (
                    [one for one in block.blocks if (one.kind in AUXILIARY) == is_minor]
                    for block in (ours, theirs)
                )
                if [one.kind for one in left] == [one.kind for one in right]:
                    pending += [(*pair, around) for pair in zip(left, right)]
                else:
                    lone += right
            self.of |= {op: around for block in lone for op in self.outline.ops_in(block)}


def _is_auxiliary(kind: str, op: Visit) -> bool:
    """Whether a drawing leaves an op out, because it only computes sizes or weights.

    Masks and positions stay, although the outline hides them: their edges matter.
    """
    facts = [ref.fact for ref in op.outputs if ref and ref.origin]
    is_size = all(fact.contents is not None and len(fact.shape or ()) <= 1 for fact in facts)
    is_handle = not op.inputs and any(ref and ref.fact.dtype == "resource" for ref in op.outputs)
    return is_handle or kind == "weights" or (kind == "shapes" and is_size)


def _in_parts(blocks: Sequence[Block]) -> Sequence[Block]:
    if len(blocks) <= _LONGEST_RUN:
        return blocks
    size = max(isqrt(len(blocks)), _SMALL)
    runs = [blocks[at : at + size] for at in range(0, len(blocks), size)]
    return [_gathered(run, f"part {number}") for number, run in enumerate(runs, 1)]


def _gathered(run: Sequence[Block], name: str) -> Block:
    return Block("scope", run, name=f"({name})", start=run[0].start, stop=run[-1].stop)


def shown(top: DrawnBox, opened: Collection[DrawnBox], with_auxiliary: bool) -> Iterator[DrawnBox]:
    """The boxes in a drawing, including the open ones, each before those inside it."""
    for box in top.inner:
        if with_auxiliary or not box.is_auxiliary:
            yield box
            yield from shown(box, opened, with_auxiliary) if box in opened else ()
