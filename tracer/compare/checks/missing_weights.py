"""Turns a fault into a doubt if missing weights, or a guess at them, could be its cause."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger, LedgerEntry, has_absent
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import PRODUCTS, is_affine
from tracer.ir.constant import Absent
from tracer.ir.dtypes import bit_width
from tracer.steps.record import Step

# Faults that no constant has a part in.
_OF_PORTS = frozenset(
    {"input-shape", "output-added", "output-removed"}
    | {"state-lone", "state-output", "state-reset", "state-write"}
)

# Faults that show with any weights. Those of sizes count only if no constant was guessed.
_OF_VALUES = frozenset({"activation", "epsilon"})
_OF_SIZES = frozenset({"padding", "resize", "window", "shape-error", "pinned-dim", "size-limit"})


def withdraw_unproven_faults(ledger: Ledger) -> None:
    flows = ledger.flows
    if not any(flow.lacks_bytes for flow in flows) or not ledger.faults:
        return
    is_guessed = any(flow.trace.assumptions for flow in flows)
    structural = _OF_VALUES if is_guessed else _OF_VALUES | _OF_SIZES
    # Weights that are missing anywhere may make up for a scale or for another order of elements.
    is_local = not is_guessed and not any(map(_lacks_numbers, flows))

    def stands(kind: str, entry: LedgerEntry) -> bool:
        steps = entry.before, entry.after
        if kind in _OF_PORTS or kind in structural:
            return kind in _OF_PORTS or not any(map(_lacks_settings, flows, steps))
        if any(map(has_absent, flows, steps)):
            return False
        if kind == "head-cut" and not is_local:  # AFTER's weights may hold a linear head
            ops = [op for op in entry.before if not (op.is_move or is_affine(flows[0], op))]
            return bool(ops) and not any(isinstance(op.meaning, PRODUCTS) for op in ops)
        return is_local or kind == "weights" or (kind == "axis" and not is_guessed)

    for entry in ledger.entries:
        kept = [fault for fault in entry.faults if stands(fault.kind, entry)]
        if len(kept) < len(entry.faults):
            entry.doubts.append(Reason("absent", "differs"))
            entry.faults[:] = kept


def _lacks_numbers(flow: DataFlow) -> bool:
    """Whether a constant with numbers is missing. One such as an empty list has none."""
    read = (ref.constant for step in flow.trace.graph.steps for ref in step.operands)
    return any(one and isinstance(one.payload, Absent) and bit_width(one.dtype) for one in read)


def _lacks_settings(flow: DataFlow, ops: Sequence[Step]) -> bool:
    """Whether more is missing than weights, scales and biases, such as a clamp's limits."""

    def has_only_weights(op: Step) -> bool:
        sizes = [ref.fact.size for ref in op.operands if ref not in flow.data]
        return isinstance(op.meaning, PRODUCTS) or (is_affine(flow, op) and 1 not in sizes)

    return flow.lacks_bytes and has_absent(flow, [op for op in ops if not has_only_weights(op)])
