"""Finds where the shapes that a file stores are wrong ("stale") or lack known sizes ("lost")."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.sizes import input_symbols
from tracer.dims import CauseKind, Expr, Symbol, symbols
from tracer.engine.claims import Claim, claims, contradicts
from tracer.engine.input_shapes import with_inputs
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.facts.fact import Shape
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.finding import Finding, LostShape, StaleShape
from tracer.steps.record import Ref, Visit


def stored_shapes(trace: Trace) -> Iterator[Finding]:
    if trace.options.ignore_declared or trace.errors:
        return
    stale: list[tuple[Visit, Ref, Claim]] = []
    lost: dict[Ref, tuple[Visit, Claim, int]] = {}
    bound = {
        one for need in trace.requirements for one in (*symbols(need.left), *symbols(need.right))
    }
    sound: set[tuple[int, int]] = set()  # a shape and a claim, by identity: layers share them
    for visit, ref, shape, claim in claims(trace):
        if (id(shape), id(claim)) in sound or shape == claim or ref in trace.assumed:
            continue
        if contradicts(shape, claim) or _freezes(shape, claim, bound):
            stale.append((visit, ref, claim))
            continue
        sizes = [n for n, c in zip(shape, claim) if type(n) is int and type(c) is not int]
        # A size of 0 or 1 is most often a free batch that something pins, and no loss.
        if max(sizes, default=0) <= 1:
            sound.add((id(shape), id(claim)))
        elif not ref.fact.contents and not _in_loop(visit):
            lost[ref] = visit, claim, len(sizes)
    if stale:
        visit, ref, claim = stale[0]
        details = StaleShape(tensor=ref, stored=claim, others=len(stale) - 1)
        # StableHLO's types are part of the program. Other runtimes work shapes out again.
        is_refused = trace.model.format == "stablehlo" and not trace.changed
        is_refused &= contradicts(ref.fact.shape or (), claim)
        if is_refused:
            advice = "correct that type, or export again"
            yield Finding("stale-shape", "error", visit, details, advice=advice, is_refusal=True)
        else:
            yield Finding("stale-shape", "warning", visit, details)
    # An output that is declared loosely costs nothing downstream.
    if lost.keys() - set(trace.main.outputs):
        yield _lost(trace, lost)


def _freezes(shape: Shape, claim: Claim, bound: set[Symbol]) -> bool:
    """Whether the file stores a number for a size that an input leaves wholly free."""
    atoms = (n.atom for n, c in zip(shape, claim) if isinstance(n, Expr) and isinstance(c, int))
    return any(
        isinstance(atom, Symbol) and atom.cause.kind is CauseKind.INPUT and atom not in bound
        for atom in atoms
    )


def _in_loop(visit: Visit) -> bool:
    parent = visit.parent
    return parent is not None and (parent.bodies[-1].runs != 1 or _in_loop(parent))


def _lost(trace: Trace, lost: dict[Ref, tuple[Visit, Claim, int]]) -> Finding:
    readers = [visit for visit in trace.visits() if not lost.keys().isdisjoint(visit.inputs)]
    # A converter leaves an op to its source framework when it lacks that op's sizes.
    unconverted = [visit for visit in readers if visit.node.extension == "flex"]
    at_risk = unconverted or [visit for visit in readers if _needs_channels(visit)]
    first = next(iter(lost))
    if at_risk:
        first = _start_of_loss(next(ref for ref in at_risk[0].inputs if ref in lost), lost)
    visit, claim, count = lost[first]
    details = LostShape(
        tensor=first,
        stored=claim,
        dims=count,
        tensors=len(lost),
        unconverted=unconverted,
        at_risk=at_risk,
        fixed_inputs=_fixed_inputs(trace) if at_risk else {},
    )
    return Finding("lost-shape", "warning" if unconverted else "note", visit, details)


def _needs_channels(visit: Visit) -> bool:
    return any(isinstance(step.meaning, Conv | ConvTranspose) for step in visit.steps)


def _start_of_loss(ref: Ref | None, lost: dict[Ref, tuple[Visit, Claim, int]]) -> Ref:
    """Goes upstream to the tensor where the sizes were first lost.

    Its op takes its sizes from a computed tensor, or has no operand with lost sizes.
    """
    while True:
        assert ref is not None
        operands = [one for one in lost[ref][0].inputs if one]
        earlier = [one for one in operands if one in lost]
        is_computed = any(one.fact.contents and one.origin for one in operands)
        if is_computed or not earlier:
            return ref
        ref = max(earlier, key=lambda one: lost[one][2])


def _fixed_inputs(trace: Trace) -> dict[str, list[int]]:
    """Input sizes at which every shape is constant, if a batch of 1 is enough for that."""
    inputs = {
        value_name(ref.native): [1 if axis == 0 else size for axis, size in enumerate(shape)]
        for ref in trace.main.inputs
        if (shape := ref.fact.shape) and input_symbols(shape[0])
    }
    sizes = {name: [n for n in shape if isinstance(n, int)] for name, shape in inputs.items()}
    if not inputs or sizes != inputs:
        return {}
    fixed = run(trace.model, with_inputs(trace.options, trace.model.graph, sizes))
    results = (ref for visit in fixed.visits() for ref in visit.outputs if ref)
    is_constant = not fixed.errors and all(ref.fact.size is not None for ref in results)
    return sizes if is_constant else {}
