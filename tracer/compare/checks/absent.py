"""Takes back the faults that missing bytes, or a guess at them, could be the cause of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger, Piece, has_absent
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.op_kinds import PRODUCTS, is_affine
from tracer.ir.constant import Absent
from tracer.ir.dtypes import bit_width
from tracer.steps.record import Step

# Faults that no constant has a part in.
_OF_PORTS = frozenset({"input-shape", "output-added", "output-removed"})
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
    steps: defaultdict[Piece, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for piece in ledger.pieces:
        steps[piece.whole][0].extend(piece.before)
        steps[piece.whole][1].extend(piece.after)
    lacking = {
        whole: (any(map(has_absent, flows, ops)), any(map(_lacks_settings, flows, ops)))
        for whole, ops in steps.items()
    }

    def stands(kind: str, lacks_bytes: bool, lacks_settings: bool) -> bool:
        if kind in _OF_PORTS or (kind in structural and not lacks_settings):
            return True
        return not lacks_bytes and (is_local or kind in ("weights", "head-cut"))

    for piece in ledger.pieces:
        kept = [fault for fault in piece.faults if stands(fault.kind, *lacking[piece.whole])]
        if len(kept) < len(piece.faults):
            piece.doubts.append(Reason("absent", {"differs": True}))
            piece.faults[:] = kept


def _lacks_numbers(flow: Flow) -> bool:
    """As against constants of a type that has no elements to read, such as an empty list."""
    read = (ref.constant for step in flow.trace.graph.steps for ref in step.operands)
    return any(one and isinstance(one.payload, Absent) and bit_width(one.dtype) for one in read)


def _lacks_settings(flow: Flow, ops: Sequence[Step]) -> bool:
    """Whether more is missing than layers' weights, scales and biases: a clamp's ends, say."""

    def has_only_weights(op: Step) -> bool:
        sizes = [ref.fact.size for ref in op.operands if ref not in flow.data]
        return isinstance(op.meaning, PRODUCTS) or (is_affine(flow, op) and 1 not in sizes)

    return flow.lacks_bytes and has_absent(flow, [op for op in ops if not has_only_weights(op)])
