"""Finds the weights that a program takes as arguments, as JAX's do, or that a loop carries."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.engine.record import Trace
from tracer.meanings.control import LoopStart
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.state import ReadState
from tracer.meanings.window import Conv
from tracer.steps.record import Ref, Step

_FEWEST = 3  # one attention may take its keys and values as matrices
_CARRIES = {"Copy", "Cast", "Slice", "Crop", "BroadcastTo", "Dequantize"}


def given_weights(trace: Trace) -> set[Ref]:
    """The inputs that are used as weights.

    These are kernels, and matrices that a whole batch is multiplied by. If there are several, float
    vectors and looked-up tables count too.
    """
    products = [step for step in trace.steps() if type(step.meaning) in (MatMul, Einsum, Conv)]
    found = {root for step in products for root in _kernel(step)}
    if len(found) < _FEWEST:
        return set()
    for step in trace.steps():
        name = type(step.meaning).__name__
        for place, ref in enumerate(step.operands if name.startswith(("Gather", "Point")) else ()):
            if (root := _given(ref)) and (root.fact.dtype or "").startswith(("float", "bfloat")):
                is_stacked = bool(root.step and type(root.step.meaning) is LoopStart)
                rank = len(root.fact.shape or ()) - (is_stacked and ref is not root)
                if rank == (1 if name == "Pointwise" else 2 * (place == 0)) > 0:
                    found.add(root)
    return found


def _kernel(step: Step) -> Iterator[Ref]:
    """The input that a product uses as its weights, if any."""
    if len(step.operands) != 2 or any(ref.origin is None or ref.constant for ref in step.operands):
        return
    left, right = step.operands
    if isinstance(step.meaning, Einsum):
        (first, second), result = step.meaning.terms()
        sides = [] if {*first} & {*second} & {*result} else [right, left]
    else:
        is_matrix = type(step.meaning) is Conv or len(right.fact.shape or ()) == 2
        sides = [right] if is_matrix else []
    yield from [root for ref in sides if (root := _given(ref))][:1]


def _given(ref: Ref) -> Ref | None:
    """The input, variable or carried tensor that this one is taken from, if its size is fixed."""
    while (step := ref.step) and (step.is_move or type(step.meaning).__name__ in _CARRIES):
        ref = step.operands[0]
    if step:
        return ref if type(step.meaning) in (LoopStart, ReadState) and ref.fact.size else None
    is_input = ref.origin and not ref.constant and not (ref.visit and ref.visit.inputs)
    return ref if is_input and ref.fact.size else None
