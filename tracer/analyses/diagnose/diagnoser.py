"""Examines an error: where its numbers come from, its likely cause, and what would fix it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tracer.analyses.diagnose import attributes, inputs, operands, reshapes
from tracer.analyses.diagnose.free_sizes import SymbolicRun
from tracer.analyses.diagnose.record import Diagnosis, Fix, NumberSource, Resizing
from tracer.analyses.diagnose.size_causes import (
    is_batch,
    is_computed,
    is_weight,
    names_in,
    size_cause,
)
from tracer.analyses.diagnose.trials import FixTrials
from tracer.analyses.formulas import is_constant
from tracer.analyses.layout import Roles
from tracer.analyses.provenance import Provenance, SizePlace
from tracer.dims import Dim, symbols
from tracer.engine.record import Trace
from tracer.facts.details import WindowSizes
from tracer.meanings.reshaping import Reshape
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step

_MOST_PLACES = 3
_MOST_UPSTREAM = 48  # tensors before an error, whose steps may hold the fault

# With these fixes, other input sizes are offered as a second choice.
_ALSO_FIXED_BY_SIZE = ("target", "pool-rounding", "output-padding")


class Diagnoser:
    """Diagnoses the shape errors of one trace."""

    def __init__(self, trace: Trace, roles: dict[Ref, Roles]) -> None:
        self._trace = trace
        self._provenance = Provenance(trace)
        self._trials = FixTrials(trace)
        self._roles = roles

    @cached_property
    def _free(self) -> SymbolicRun:
        return SymbolicRun(self._trace)

    @cached_property
    def _resizing(self) -> Resizing | None:
        return self._free.nearest()

    def examine(self, error: Finding) -> Diagnosis:
        sources = [self._source(place, error) for place in clashing_places(error)]
        fix = self._trials.best(self._fixes(error, sources), error)
        resizing = self._resizing
        if resizing is None or (fix and fix.cause not in _ALSO_FIXED_BY_SIZE):
            is_by_weights = len(sources) == 2 and all(map(is_weight, sources))
            cause = fix.cause if fix else "weights-differ" if is_by_weights else None
            return Diagnosis(sources, cause, fix)
        if fix is None:
            cause = size_cause(self._trace, error, sources, resizing, self._roles)
        elif fix.cause == "target":
            cause = "baked-batch" if is_batch(self._trace, resizing) else "baked-size"
        else:
            cause = fix.cause
        return Diagnosis(sources, cause, fix, resizing)

    def _source(self, place: SizePlace, error: Finding) -> NumberSource:
        assert place.dim is not None
        copies = list(self._provenance.past_copies(place))
        source = NumberSource(place.dim, copies[-1], self._free.formula(place))
        axes = [one for one in copies if not one.in_contents]
        if axes and source.made_at.in_contents and axes[-1].ref.visit is not error.site:
            source.set_at = axes[-1].ref.visit
        return source

    def _fixes(self, error: Finding, sources: Sequence[NumberSource]) -> Iterator[Fix]:
        """The fixes to try, the likeliest first."""
        trace, resizing = self._trace, self._resizing
        step: Step | None = error.step
        reshape = error.reshape if step and isinstance(step.meaning, Reshape) else None
        is_by_size = resizing is not None and _is_by_size(error, sources)
        yield from inputs.input_ranks(trace, error)
        if step and reshape:
            yield from reshapes.layout_fixes(step, reshape, self._roles.get(step.operands[0]))
        elif step and resizing and is_batch(trace, resizing):
            yield from reshapes.batch_fixes(_upstream(step))
        if not is_by_size and (error.code in ("channels", "window") or trace.options.inputs):
            yield from inputs.input_layouts(trace, error, self._roles)
        yield from inputs.swapped_axes(trace)
        yield from operands.norm_layouts(trace, error, self._roles)
        if step is None:
            return
        if reshape:
            yield from reshapes.target_fixes(step, reshape, is_sound=resizing is not None)
            return
        if not is_by_size:
            yield from attributes.squeezes_without_axes(_upstream(step))
        if trace.changed and resizing:
            return  # the model is sound, at other sizes than the user's
        if not is_by_size:
            yield from self._model_fixes(error, step, sources)
        elif error.code in attributes.JOIN_ERRORS:
            yield from attributes.wrong_rounding(_upstream(step))

    def _model_fixes(
        self, error: Finding, step: Step, sources: Sequence[NumberSource]
    ) -> Iterator[Fix]:
        """Fixes to the model itself, for one that fails at its own input sizes or at all sizes."""
        upstream, transposes = _upstream(step), list(operands.operand_layouts(step))
        yield from attributes.misplaced_amounts(upstream)
        yield from attributes.missing_groups(error)
        yield from operands.transposed_weights(step)
        yield from operands.missing_flatten(step)
        yield from attributes.wrong_keepdims(upstream)
        yield from operands.aligned_vectors(step)
        yield from (fix for fix in transposes if self._is_evident(fix, step))
        if error.code in attributes.JOIN_ERRORS:
            yield from attributes.missing_padding(upstream)
            yield from attributes.missing_strides(upstream)
            yield from attributes.wrong_rounding(upstream)
        # Sizes such as 2*H and 2*H + 1 were meant to meet: the axis is right.
        if len(sources) != 2 or not set(symbols(sources[0].size)) & set(symbols(sources[1].size)):
            yield from attributes.wrong_axes([step, *upstream])
        yield from (fix for fix in transposes if not self._is_evident(fix, step))

    def _is_evident(self, fix: Fix, step: Step) -> bool:
        """Whether earlier ops show that the operand has the layout which the fix assumes."""
        assert fix.layout_mismatch
        roles = self._roles.get(fix.layout_mismatch.tensor, ())
        others = [self._roles.get(ref) for ref in (*step.operands, *step.results)]
        is_so = "C" in roles and (roles.index("C") != 1) == fix.layout_mismatch.is_channels_last
        return is_so and any(other and other != roles for other in others)


def _is_by_size(error: Finding, sources: Sequence[NumberSource]) -> bool:
    """Whether the clash is between sizes computed from the input's, as at a skip connection."""
    if error.code == "contraction":
        return any(map(is_computed, sources))
    names = [names_in(source) for source in sources]
    return not error.reshape and len(names) == 2 and bool(names[0] & names[1])


def _upstream(step: Step) -> list[Step]:
    """The steps that lead to this one, nearest first."""
    refs = [ref for ref in step.operands if ref.origin]
    steps: list[Step] = []
    for ref in islice(refs, _MOST_UPSTREAM):
        if ref.step and ref.step not in steps:
            steps.append(ref.step)
            refs += [operand for operand in ref.step.operands if operand.origin]
    return steps


def clashing_places(error: Finding) -> list[SizePlace]:
    """Finds the sizes that an error quotes among the operands of the failing op."""
    clash = error.clash
    if clash is None:
        return []
    if (reshape := error.reshape) and error.step:
        return _unmatched_axes(error.step.operands[0], reshape.shape, reshape.target)
    operands = error.step.operands if error.step else [ref for ref in error.visit.inputs if ref]
    found: list[SizePlace] = []
    for size in (clash.context.size,) if isinstance(clash.context, WindowSizes) else clash.quoted:
        unused = [ref for ref in operands if all(ref is not place.ref for place in found)]
        places = [place for ref in unused for place in _places(ref, ref is operands[0])]
        if fitting := [place for place in places if place.dim == size]:
            found.append(min(fitting, key=lambda place: _place_rank(place, error, operands)))
    return sorted(found, key=lambda place: operands.index(place.ref))


def _unmatched_axes(data: Ref, shape: Sequence[Dim], target: Sequence[Dim]) -> list[SizePlace]:
    """The axes of a Reshape's input whose sizes its target lacks."""
    found, spare = [], list(target)
    for axis, size in enumerate(shape):
        if size in spare:
            spare.remove(size)
        elif size != 1:
            found.append(SizePlace(data, axis))
    return found[:_MOST_PLACES]


def _places(ref: Ref, is_data: bool) -> list[SizePlace]:
    """Where a size may be in a tensor: its axes, and its elements if it is a list of sizes.

    The length of a constant list is left out, since it would match only by chance.
    """
    fact = ref.fact
    axes = [SizePlace(ref, axis) for axis in range(len(fact.shape or ()))]
    if is_data or fact.dtype not in ("int32", "int64") or not fact.contents:
        return axes
    elements = [SizePlace(ref, index, True) for index in range(len(fact.contents))]
    return elements if is_constant(ref) else [*elements, *axes]


def _place_rank(place: SizePlace, error: Finding, operands: Sequence[Ref]) -> tuple[bool, int]:
    """Sorts the places that hold a size: the axis that the error names, and then the later axes."""
    axis = place.index
    if error.code == "broadcast" and not place.in_contents:  # axes count within the longest shape
        axis += max(len(ref.fact.shape or ()) for ref in operands) - len(place.ref.fact.shape or ())
    return axis != (error.clash and error.clash.axis), -axis
