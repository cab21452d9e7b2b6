"""The short cut for two models whose steps are the very same. It needs no numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.pairing import ports
from tracer.compare.pairing.identical import Keys, identical_ops
from tracer.compare.record import Arrangement, Match, Port, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.layers import sizes
from tracer.steps.record import Ref


class Identity:
    """Before's op for each of after's that is the very same, on the very same operands."""

    def __init__(self, before: Flow, after: Flow, inputs: Sequence[Port]) -> None:
        self.before, self.after, self.keys = before, after, Keys()
        self._twins = {
            port.after: port.before
            for port in inputs
            if port.before and port.after and _is_unchanged(port.before, port.after, port)
        }
        self.ops = identical_ops(before, after, self._twins, self.keys)

    def outputs(self, mapping: Mapping[str, str]) -> list[Port]:
        """The outputs' ports, if every op and every output is the same on both sides."""
        if not len(self.ops) == len(self.before.ops) == len(self.after.ops):
            return []
        ours, theirs = self.before.trace.main, self.after.trace.main
        olds, news, is_same = ours.graph.outputs, theirs.graph.outputs, self._is_same_output
        found = []
        for i, j, basis in ports.paired(olds, news, mapping, [("use", is_same)], is_same):
            if i is None or j is None or not is_same(i, j):
                return []
            ref = ours.outputs[i]
            found.append(Port(ref, theirs.outputs[j], _as_is(ref), basis, (i, j)))
        return found

    def ledger(self) -> Ledger:
        ledger, absent = Ledger(self.before, self.after), self.keys.absent
        for theirs, ours in self.ops.items():
            piece = ledger.claim([ours], [theirs])
            piece.is_identical = True
            if absent and not absent.isdisjoint((*ours.operands, *theirs.operands)):
                piece.doubts.append(Reason("absent"))
        return ledger

    def matches(self) -> list[Match]:
        return [Match(ours, theirs, _as_is(ours)) for theirs, ours in self._twins.items()]

    def _is_same_output(self, i: int, j: int) -> bool:
        ours, theirs = self.before.outputs[i], self.after.outputs[j]
        if ours in self.before.data or theirs in self.after.data:
            return self._twins.get(theirs) is ours
        return self.keys.constant(self.before, ours) == self.keys.constant(self.after, theirs)


def _is_unchanged(ours: Ref, theirs: Ref, port: Port) -> bool:
    forms = [
        (ref.fact.dtype, ref.native.quantization, ref.fact.size and ref.fact.shape)
        for ref in (ours, theirs)
    ]
    is_moved = port.arrangement is not None and not port.arrangement.keeps_order
    return forms[0] == forms[1] and not is_moved


def _as_is(ref: Ref) -> Arrangement | None:
    return None if ref.fact.size is None else as_is(sizes(ref), sizes(ref))
