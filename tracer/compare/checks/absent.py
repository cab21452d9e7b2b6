"""Takes back the faults that missing bytes, or a guess at them, could be the cause of."""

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
_OF_STATE = frozenset({"state-lone", "state-output"})
# Faults that show with any weights. Those of the second line show only at the right sizes.
_OF_VALUES = frozenset({"activation", "epsilon"})
_OF_SIZES = frozenset({"padding", "resize", "window", "shape-error", "pinned-dim", "size-limit"})


def excuse_absent(ledger: Ledger) -> None:
    flows = ledger.flows
    if not any(flow.lacks_bytes for flow in flows) or not ledger.faults:
        return
    is_guessed = any(flow.trace.assumptions for flow in flows)
    structural = _OF_VALUES if is_guessed else _OF_VALUES | _OF_SIZES
    # Weights that are missing anywhere may make up for a scale or for another order of elements.
    is_local = not is_guessed and not any(map(_lacks_numbers, flows))

    def stands(kind: str, piece: LedgerEntry) -> bool:
        steps = piece.before, piece.after
        if kind in _OF_PORTS | _OF_STATE or kind in structural:
            return kind in _OF_PORTS or not any(map(_lacks_settings, flows, steps))
        if any(map(has_absent, flows, steps)):
            return False
        if kind == "head-cut" and not is_local:  # after's weights may hold a linear head
            ops = [op for op in piece.before if not (op.is_move or is_affine(flows[0], op))]
            return bool(ops) and not any(isinstance(op.meaning, PRODUCTS) for op in ops)
        return is_local or kind == "weights" or (kind == "axis" and not is_guessed)

    for piece in ledger.pieces:
        kept = [fault for fault in piece.faults if stands(fault.kind, piece)]
        if len(kept) < len(piece.faults):
            piece.doubts.append(Reason("absent", "differs"))
            piece.faults[:] = kept


def _lacks_numbers(flow: DataFlow) -> bool:
    """As against constants of a type that has no elements to read, such as an empty list."""
    read = (ref.constant for step in flow.trace.graph.steps for ref in step.operands)
    return any(one and isinstance(one.payload, Absent) and bit_width(one.dtype) for one in read)


def _lacks_settings(flow: DataFlow, ops: Sequence[Step]) -> bool:
    """Whether more is missing than layers' weights, scales and biases: a clamp's ends, say."""

    def has_only_weights(op: Step) -> bool:
        sizes = [ref.fact.size for ref in op.operands if ref not in flow.data]
        return isinstance(op.meaning, PRODUCTS) or (is_affine(flow, op) and 1 not in sizes)

    return flow.lacks_bytes and has_absent(flow, [op for op in ops if not has_only_weights(op)])
