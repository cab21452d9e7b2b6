"""The numeric comparison: one pass over after's anchors, in running order.

The results of paired anchors are replaced by probes, the same on both sides, so no layer is run
and no fault reaches past one. What is left to show is that each pair has the same weights and
reads the same tensor, and that the outputs are equal.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tracer.compare.checks.layer_pair import LayerCheck
from tracer.compare.checks.opaque_pair import check_opaque
from tracer.compare.checks.unequal_sizes import UnequalSizes
from tracer.compare.faults.blame import Blame
from tracer.compare.pairing.anchors import Anchors
from tracer.compare.pairing.identical import Keys
from tracer.compare.probing.equality import Judge, Link
from tracer.compare.probing.matching import Matcher
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.side import Side
from tracer.compare.record import Arrangement, Port
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.op_kinds import held_dtype, spans
from tracer.ir.arrays import numpy_dtype
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref, Step


class Walk:
    def __init__(
        self, before: Anchors, after: Anchors, pairs: Mapping[Step, Step], keys: Keys
    ) -> None:
        self.anchors, self.pairs, self.keys = (before, after), pairs, keys
        self.probes, self.ledger = Probes(), Ledger(before.flow, after.flow)
        sides = Side(before.flow, before.opaque), Side(after.flow, after.opaque)
        self.judge = Judge(*sides, spans(before.flow, before.ops), self.probes)
        self.matcher = Matcher(self.judge, self.ledger)
        self.blame = Blame(self.matcher)
        layers = [
            (before.layers[pairs[op]], layer) for op, layer in after.layers.items() if op in pairs
        ]
        self.unequal = UnequalSizes(self.blame, layers)

    def feed(self, ports: Sequence[Port]) -> None:
        before, after = self.judge.before, self.judge.after
        for seed, port in enumerate(ports):
            side, ref = (before, port.before) if port.before else (after, port.after)
            if ref is None or ref not in side.flow.data:
                continue
            kinds = [held_dtype(one) for one in (port.before, port.after) if one]
            dtype = next((kind for kind in kinds if kind not in FLOATS), kinds[0])
            side.given[ref] = partial(self._input, side, ref, dtype, seed)
            self.matcher.add_source(ref)
            if port.before and port.after:
                link = Link(ref, partial(_fed, port.after, port.arrangement))
                self.matcher.tie(port.after, link, port.arrangement)

    def _input(self, side: Side, ref: Ref, dtype: str | None, seed: int) -> Array | None:
        array = self.probes.of_tensor(side.flow, ref, dtype, seed)
        return None if array is None else _fed(ref, None, array)

    def run(self, progress: Callable[[str], None]) -> None:
        (before, after), side = self.anchors, self.judge.before
        firm = [
            (self.pairs[op], op)
            for op in after.ops
            if op in self.pairs and op not in self.unequal.pairs
        ]
        for seed, (op, _) in enumerate(firm, 1000):
            for place, ref in enumerate(op.results):
                self.matcher.add_source(ref)
                if layer := before.layers.get(op):
                    side.given[ref] = partial(self.probes.of_layer, layer, seed)
                else:
                    given = side.flow, ref, held_dtype(ref), seed + 7919 * place
                    side.given[ref] = partial(self.probes.of_tensor, *given)
        for done, (ours, theirs) in enumerate(firm):
            progress(f"comparing layer {done + 1:,} of {len(firm):,}")
            if theirs in after.layers:
                LayerCheck(self.unequal, before.layers[ours], after.layers[theirs]).run()
            else:
                check_opaque(self.blame, self.keys, ours, theirs)
            if done % 4 == 0:
                self.judge.before.trim()
                self.judge.after.trim()


def _fed(ref: Ref, way: Arrangement | None, array: Array) -> Array:
    array = way.apply(array) if way else array
    dtype = held_dtype(ref)
    if dtype in FLOATS:
        return array if array.dtype.kind == "f" else array.astype("float32")
    return array.astype(numpy_dtype(dtype), copy=False)
