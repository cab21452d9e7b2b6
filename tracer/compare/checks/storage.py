"""States the conditions for weights that were rounded, and for quantised inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.checks.interface import by_role
from tracer.compare.conditions import CodedPort, RoundedWeights
from tracer.compare.pairing.codings import codings
from tracer.compare.proof.proving import Proof
from tracer.compare.record import PortPair
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.closeness import Closeness
from tracer.compare.steps.constant_values import StoredForm
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.slabs import first_rows
from tracer.steps.record import Step

_FEWEST_WEIGHTS = 2  # one number is a setting


def rounding(found: Closeness) -> RoundedWeights:
    """The condition for rounded weights. It names the coarser storage, or else AFTER's."""
    assert found.coarsest
    return RoundedWeights(int(found.storages[1] == found.coarsest), found.coarsest, found.error)


def check_storage(ledger: Ledger, proof: Proof) -> None:
    """States the rounding of all weights but those of tested layers, which state their own."""
    ledger.conditions += [rounding(one) for numbering in proof.rounds for one in numbering.rounded]
    tested = [entry for entry in ledger.entries if not entry.is_proved]
    before = _storages(ledger.flows[0], [op for entry in tested for op in entry.before])
    after = _storages(ledger.flows[1], [op for entry in tested for op in entry.after])
    for side, (own, other) in enumerate(((before, after), (after, before))):
        least = min([storage.bits for storage in other], default=32)
        ledger.conditions += [RoundedWeights(side, one) for one in own if one.bits < least]


def check_codings(ledger: Ledger, inputs: Sequence[PortPair], outputs: Sequence[PortPair]) -> None:
    for role, ports in by_role(inputs, outputs):
        for port in ports:
            before, after = codings(ledger.flows, port)
            if port.before and port.after and before != after and (held := after or before):
                side, ref = (1, port.after) if after else (0, port.before)
                ledger.conditions.append(CodedPort(role, side, ref, held.dtype, held.limits))


def _storages(flow: DataFlow, ops: list[Step]) -> list[StoredForm]:
    refs = dict.fromkeys(ref for op in ops for ref in op.operands if ref not in flow.data)
    weights = [ref for ref in refs if (ref.fact.size or 0) >= _FEWEST_WEIGHTS]
    found = [first_rows(flow.constants, ref).storage for ref in weights]
    return list(dict.fromkeys(filter(None, found)))
