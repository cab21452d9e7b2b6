"""Fixes for an operand that has the right numbers in the wrong arrangement.

Each public function's docstring gives the fault that it proposes fixes for.
"""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.diagnose.edits import ReshapedOperand, TransposedOperand
from tracer.analyses.diagnose.record import Fix, LayoutMismatch, layout_mismatch
from tracer.analyses.diagnose.trials import fits
from tracer.analyses.formulas import is_constant
from tracer.analyses.layout import Roles, other_layout
from tracer.dims import product
from tracer.engine.record import Trace
from tracer.facts.fact import Fact, Shape
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Norm
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step

_KERNELS = ("OI{}", "{}IO", "O{}I", "IO{}", "{}OI", "I{}O")


def operand_layouts(step: Step) -> Iterator[Fix]:
    """An image has its channels at the other end."""
    for place, ref in enumerate(step.operands):
        rank = len(ref.fact.shape or ())
        if rank >= 3 and not is_constant(ref) and not isinstance(step.meaning, MatMul):
            for is_last in (False, True):
                order = other_layout(rank, is_last)
                yield from _transposed("layout", step, place, order, layout_mismatch(ref, is_last))


def norm_layouts(trace: Trace, error: Finding, roles: dict[Ref, Roles]) -> Iterator[Fix]:
    """A layer norm works on the last axis, and is given an image with its channels first."""
    site = error.visit
    norm = next((step for step in site.steps if isinstance(step.meaning, Norm)), None)
    if norm is None:
        return
    data = norm.operands[0]
    shape, known = data.fact.shape or (), roles.get(data, ())
    is_channels_first = known.index("C") == 1 if "C" in known else len(shape) > 3
    scales = [ref.fact.shape for ref in site.inputs if ref and ref is not data]
    if len(shape) < 3 or not is_channels_first or shape[1:2] not in scales:
        return
    layouts, back = layout_mismatch(data, False), other_layout(len(shape), True)
    transpose = TransposedOperand(site, norm.meaning, 0, data, other_layout(len(shape), False))
    failing = {one.site for one in trace.errors}  # an op that fails too wants channels last
    returns = [
        TransposedOperand(visit, step.meaning, place, ref, back)
        for visit in trace.visits()
        if visit is not site and visit not in failing
        for step in visit.steps
        for place, ref in enumerate(step.operands)
        if ref is site.outputs[0]
    ]
    if returns:
        yield Fix("layout", [transpose, *returns], layouts)
    yield Fix("layout", [transpose], layouts)


def aligned_vectors(step: Step) -> Iterator[Fix]:
    """A bias or a scale is shaped for the other layout's channels."""
    rank = max((len(ref.fact.shape or ()) for ref in step.operands), default=0)
    if not isinstance(step.meaning, Pointwise) or rank < 3:
        return
    for place, ref in enumerate(step.operands):
        vector = tuple([size for size in ref.fact.shape or () if size != 1])
        for aligned in ((*vector, *[1] * (rank - 2)), vector) if len(vector) == 1 else ():
            yield from _reshaped("vector-layout", step, place, aligned, aligned)


def missing_flatten(step: Step) -> Iterator[Fix]:
    """An image reaches a dense layer that was made for all of its elements in one row."""
    shape = (step.operands[0].fact.shape or ()) if step.operands else ()
    if isinstance(step.meaning, MatMul | Einsum) and len(shape) > 2:
        row = product(shape[1:])
        if row != shape[-1] and is_constant(step.operands[-1]):
            yield from _reshaped("not-flat", step, 0, (shape[0], row), (-1, row))


def transposed_weights(step: Step) -> Iterator[Fix]:
    """A kernel is stored in another layout, or a matrix has its last two axes swapped."""
    meaning = step.meaning
    if isinstance(meaning, Conv | ConvTranspose) and {"I", "O"} == set(meaning.kernel) & set("IOG"):
        space = "".join(letter for letter in meaning.kernel if letter not in "IO")
        for stored in [kernel.format(space) for kernel in _KERNELS]:
            order = [stored.index(letter) for letter in meaning.kernel]
            layouts = LayoutMismatch(step.operands[1], stored, meaning.kernel)
            yield from _transposed("weight", step, 1, order, layouts)
    if isinstance(meaning, MatMul | Einsum):
        for place, ref in reversed(list(enumerate(step.operands))):
            if (rank := len(ref.fact.shape or ())) >= 2:
                cause = "weight" if is_constant(ref) else "operand"
                yield from _transposed(cause, step, place, [*range(rank - 2), rank - 1, rank - 2])


def _transposed(
    cause: str, step: Step, place: int, order: list[int], layouts: LayoutMismatch | None = None
) -> Iterator[Fix]:
    ref = step.operands[place]
    shape = ref.fact.shape or ()
    if len(shape) == len(order):
        transposed = Fact(ref.fact.dtype, tuple([shape[axis] for axis in order]))
        if transposed.shape != shape and fits(step.meaning, step, {place: transposed}):
            yield Fix(
                cause, [TransposedOperand(step.site, step.meaning, place, ref, order)], layouts
            )


def _reshaped(cause: str, step: Step, place: int, shape: Shape, target: Shape) -> Iterator[Fix]:
    ref = step.operands[place]
    if fits(step.meaning, step, {place: Fact(ref.fact.dtype, shape)}):
        yield Fix(cause, [ReshapedOperand(step.site, step.meaning, place, ref, target)])
