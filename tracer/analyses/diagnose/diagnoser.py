"""Examines an error: where its numbers come from, its likely cause, and what would fix it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tracer.analyses.diagnose import attributes, inputs, operands, reshapes
from tracer.analyses.diagnose.clashes import clashing_places
from tracer.analyses.diagnose.free_sizes import FreeSizes
from tracer.analyses.diagnose.record import Diagnosis, Fix, NumberSource, Resizing
from tracer.analyses.diagnose.size_causes import (
    is_batch,
    is_computed,
    is_weight,
    names_in,
    size_cause,
)
from tracer.analyses.diagnose.trials import FixTrials
from tracer.analyses.layout import Roles
from tracer.analyses.provenance import Provenance, SizePlace
from tracer.dims import symbols
from tracer.engine.record import Trace
from tracer.meanings.reshaping import Reshape
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step

_MOST_UPSTREAM = 48  # tensors before an error, whose steps may hold the fault
# The fixes that leave other input sizes as a second way out.
_BY_SIZE_TOO = ("target", "pool-rounding", "output-padding")


class Diagnoser:
    def __init__(self, trace: Trace, roles: dict[Ref, Roles]) -> None:
        self._trace = trace
        self._provenance = Provenance(trace)
        self._trials = FixTrials(trace)
        self._roles = roles

    @cached_property
    def _free(self) -> FreeSizes:
        return FreeSizes(self._trace)

    @cached_property
    def _resizing(self) -> Resizing | None:
        return self._free.nearest()

    def examine(self, error: Finding) -> Diagnosis:
        sources = [self._source(place, error) for place in clashing_places(error)]
        fix = self._trials.best(self._fixes(error, sources), error)
        resizing = self._resizing
        if resizing is None or (fix and fix.cause not in _BY_SIZE_TOO):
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
        """What to try, the likeliest first."""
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
            yield from attributes.blanket_squeezes(_upstream(step))
        if trace.changed and resizing:
            return  # the model is sound, at other sizes than the user's
        if not is_by_size:
            yield from self._model_fixes(error, step, sources)
        elif error.code in attributes.MEETINGS:
            yield from attributes.wrong_rounding(_upstream(step))

    def _model_fixes(
        self, error: Finding, step: Step, sources: Sequence[NumberSource]
    ) -> Iterator[Fix]:
        """For a model that fails at its own sizes, or at all of them."""
        upstream, turns = _upstream(step), list(operands.operand_layouts(step))
        yield from attributes.misplaced_amounts(upstream)
        yield from attributes.missing_groups(error)
        yield from operands.transposed_weights(step)
        yield from operands.missing_flatten(step)
        yield from attributes.wrong_keepdims(upstream)
        yield from operands.aligned_vectors(step)
        yield from (fix for fix in turns if self._is_evident(fix, step))
        if error.code in attributes.MEETINGS:
            yield from attributes.missing_padding(upstream)
            yield from attributes.missing_strides(upstream)
            yield from attributes.wrong_rounding(upstream)
        # Sizes such as 2*H and 2*H + 1 were meant to meet: the axis is right.
        if len(sources) != 2 or not set(symbols(sources[0].size)) & set(symbols(sources[1].size)):
            yield from attributes.wrong_axes([step, *upstream])
        yield from (fix for fix in turns if not self._is_evident(fix, step))

    def _is_evident(self, fix: Fix, step: Step) -> bool:
        """Whether earlier ops show the operand to have the layout that the fix turns it from."""
        assert fix.mix_up
        roles = self._roles.get(fix.mix_up.tensor, ())
        others = [self._roles.get(ref) for ref in (*step.operands, *step.results)]
        is_so = "C" in roles and (roles.index("C") != 1) == fix.mix_up.is_channels_last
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
