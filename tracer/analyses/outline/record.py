"""An outline, and what can be asked of its blocks: their edges, tensors and costs."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, takewhile

from tracer import dims
from tracer.analyses.cost import OpCost, op_costs, total_cost, typical_sizes
from tracer.analyses.outline.block import AUXILIARY, CONTAINERS, Block
from tracer.analyses.outline.roles import role_of
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.steps.graph import all_read
from tracer.steps.record import Ref, Visit

OUTSIDE = -1  # among a row's sources: the tensor that enters the first row


class Outline:
    """The blocks of one trace. Each op that is no constant is in one leaf, after those that it
    reads.
    """

    def __init__(self, trace: Trace, root: Block) -> None:
        self.trace, self.root = trace, root
        self.leaves: list[Block] = []
        self.ops: list[Visit] = []
        holders = []
        for block in root.walk():
            block.start = len(self.ops)
            if block.op:
                block.stop = block.start + 1
                self.leaves.append(block)
                self.ops.append(block.op)
            else:
                holders.append(block)
        for block in reversed(holders):
            block.stop = block.blocks[-1].stop if block.blocks else block.start
            for inner in block.blocks:
                inner.parent = block

    @cached_property
    def leaf(self) -> dict[Visit, Block]:
        """The block of each op."""
        return dict(zip(self.ops, self.leaves))

    def ops_in(self, block: Block) -> list[Visit]:
        return self.ops[block.start : block.stop]

    def entering(self, block: Block) -> list[Ref]:
        """The data that it reads from outside, without weights and sizes."""
        found = [ref for ref, maker in self._read(block) if not block.start <= maker < block.stop]
        if not found:  # token ids may come through auxiliary ops alone
            inputs = {ref for ref in self.trace.main.inputs if not ref.constant}
            found = [ref for op in self.ops_in(block) for ref in op.inputs if ref in inputs and ref]
        return [*dict.fromkeys(found)]

    def leaving(self, block: Block) -> list[Ref]:
        """The data that it gives to others. What later ops read comes first, the latest first."""
        last, ends, found = self._last_readers, {*self.trace.main.outputs}, []
        for leaf in reversed(self.leaves[block.start : block.stop]):
            if leaf.op and (leaf.kind not in AUXILIARY or block.kind in AUXILIARY):
                made = filter(None, leaf.op.outputs)
                found += [ref for ref in made if last.get(ref, 0) >= block.stop or ref in ends]
        return sorted(found, key=lambda ref: last.get(ref, 0) < block.stop)

    def result(self, block: Block) -> Ref | None:
        """The tensor whose shape is shown for a block: the first that leaves it.

        A layer takes in the reshapes and splits that follow it. They are left out here, so that
        "dense, 24" shows 24 features, unless they only undo the reshapes ahead of the layer.
        """
        ref = next(iter(self.leaving(block)), None)
        if ref is None or (place := self._makers.get(ref, -1)) < 0:
            return ref
        around = (one for one in self.leaves[place].ancestors() if one.kind not in ("op", "ops"))
        layer = next(around, self.root)
        if layer.size > block.size or layer.kind in (*CONTAINERS, *AUXILIARY, "attention"):
            return ref
        leaves = self.leaves[layer.start : layer.stop]
        ops = [leaf.op for leaf in leaves if leaf.op and leaf.kind not in AUXILIARY]
        moves = {op for op in ops if role_of(op.steps, ())[0] == "move"}
        chain = [ref]  # back to the layer's own result
        while (op := chain[-1].visit) in moves and op and (data := _moved(op)):
            chain.append(data)
        own = chain[-1]
        if own.visit not in ops:
            return ref
        ahead = [op for op in takewhile(moves.__contains__, ops) if _rearranges(op)]
        if not ahead or not (given := _moved(ahead[0])):
            return own
        return next((one for one in chain if _restores(one, own, given, layer)), own)

    def sources(self, rows: Sequence[Block | None]) -> list[list[int]]:
        """For each row, the earlier rows that feed it.

        The rows are blocks in order, and none contains another. None is a row without edges, such
        as a heading. If only the first copy of a repeat is among the rows, it stands for all
        copies.
        """
        present = [(number, row) for number, row in enumerate(rows) if row]
        starts = [row.start for _, row in present]
        found: list[list[int]] = [[] for _ in rows]
        main: Ref | None = None
        for number, row in present:
            feeding: dict[int, None] = {}
            for ref, maker in self._read(row, with_auxiliary=True):
                if row.start <= maker < row.stop:
                    continue
                is_auxiliary = maker >= 0 and self.leaves[maker].kind in AUXILIARY
                if starts[0] <= maker < row.start:
                    source, block = present[bisect_right(starts, maker) - 1]
                    if maker >= block.stop:
                        first = min(self._in_first_copy(maker), row.start - 1)
                        source, block = present[max(bisect_right(starts, first) - 1, 0)]
                    if not is_auxiliary or block.kind in AUXILIARY:
                        feeding[source] = None
                elif not is_auxiliary and row.kind not in AUXILIARY:
                    main = main or (ref if row is present[0][1] else None)
                    feeding.update({OUTSIDE: None} if ref is main else {})
            found[number] = [*feeding]
        return found

    def _in_first_copy(self, place: int) -> int:
        """The place of the layer that does an op's work in the first copy of each repeat."""
        own = first = self.root
        while own.kind in CONTAINERS and own.blocks and len(own.blocks) == len(first.blocks):
            number = bisect_right(own.blocks, place, key=lambda block: block.start) - 1
            own, first = own.blocks[number], first.blocks[0 if own.kind == "repeat" else number]
        return first.stop - 1

    @cached_property
    def shares(self) -> dict[Visit, OpCost]:
        return op_costs(self.trace)

    def share(self, block: Block) -> OpCost:
        """What it costs; for a repeat, all of its copies."""
        return total_cost(map(self.shares.__getitem__, self.ops_in(block)))

    def parameters(self, block: Block) -> int:
        return self._parameters[block.stop] - self._parameters[block.start]

    def uncounted(self, block: Block) -> int:
        """How many of its ops have MACs that are not known."""
        return self._uncounted[block.stop] - self._uncounted[block.start]

    def fraction(self, block: Block) -> float:
        """Its part of the MACs that are counted, at the sizes of `probe`."""
        return (self._macs[block.stop] - self._macs[block.start]) / (self._macs[-1] or 1)

    @cached_property
    def probe(self) -> dict[str, int]:
        """A size for each symbol on which the MACs depend."""
        amounts = {share.macs for share in self.shares.values()}
        used = {str(symbol) for macs in amounts for symbol in dims.symbols(macs)}
        return {name: size for name, size in typical_sizes(self.trace).items() if name in used}

    @cached_property
    def _parameters(self) -> list[int]:
        return [0, *accumulate([self.shares[op].parameters for op in self.ops])]

    @cached_property
    def _uncounted(self) -> list[int]:
        return [0, *accumulate([self.shares[op].uncounted for op in self.ops])]

    @cached_property
    def _macs(self) -> list[int]:
        @cache
        def probed(macs: Dim) -> int:
            try:
                return max(dims.evaluate(macs, self.probe), 0)
            except (KeyError, ZeroDivisionError):
                return 0

        return [0, *accumulate([probed(self.shares[op].macs) for op in self.ops])]

    @cached_property
    def _makers(self) -> dict[Ref | None, int]:
        makers = {ref: place for place, op in enumerate(self.ops) for ref in op.outputs}
        return makers | dict.fromkeys(self.trace.main.inputs, -1)

    @cached_property
    def _last_readers(self) -> dict[Ref | None, int]:
        return {
            ref: leaf.start
            for leaf, op in zip(self.leaves, self.ops)
            if leaf.kind not in AUXILIARY
            for ref in (all_read(op) if op.bodies else op.inputs)
        }

    def _read(self, block: Block, with_auxiliary: bool = False) -> Iterator[tuple[Ref, int]]:
        """What its ops read, each with the place of the op that makes it, or -1."""
        makers, leaves, is_auxiliary = self._makers, self.leaves, block.kind in AUXILIARY
        for leaf in leaves[block.start : block.stop]:
            if (op := leaf.op) and (is_auxiliary or leaf.kind not in AUXILIARY):
                for ref in all_read(op) if op.bodies else op.inputs:
                    if ref and not ref.constant:
                        maker = makers.get(ref, -1)
                        if with_auxiliary or maker < 0 or leaves[maker].kind not in AUXILIARY:
                            yield ref, maker


def _moved(op: Visit) -> Ref | None:
    """The data that a reshape, a split or the like works on."""
    return next((ref for ref in op.inputs if ref and ref.origin and not ref.fact.contents), None)


def _rearranges(op: Visit) -> bool:
    return any(step.is_move for step in op.steps)


def _restores(ref: Ref, own: Ref, given: Ref, layer: Block) -> bool:
    """Whether `ref` is a layer's `own` result, with its axes put back as they were in `given`."""
    shape, made = ref.fact.shape or (), own.fact.shape or ()
    if len(shape) != len(given.fact.shape or ()) or dims.product(shape) != dims.product(made):
        return False
    if layer.kind == "recurrent":  # its two directions are joined too
        return True
    if layer.kind == "dense" and shape[-1:] == made[-1:]:
        return True
    return {*shape, 1} == {*made, 1}
