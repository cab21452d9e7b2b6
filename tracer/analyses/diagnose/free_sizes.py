"""Traces a model again with symbols for its input sizes, to learn which sizes would work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, pairwise

from msgspec.structs import replace

from tracer import dims
from tracer.analyses.diagnose.inputs import stated_shape
from tracer.analyses.diagnose.nearest import SizeSearch
from tracer.analyses.diagnose.record import Resizing
from tracer.analyses.provenance import SizePlace
from tracer.analyses.sizes import input_symbols
from tracer.dims import Dim
from tracer.engine.dim_names import axis_names
from tracer.engine.given import GivenFacts
from tracer.engine.naming import value_name
from tracer.engine.record import Options, Trace
from tracer.engine.walk import trace_once
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope


class SymbolicRun:
    """The failing trace done again, with a symbol for each number in its inputs' shapes."""

    def __init__(self, trace: Trace) -> None:
        self._given = trace
        self._sizes: dict[str, int] = {}
        self._stated: dict[str, int] = {}  # the file's own sizes, where the user gave others
        self._logged = GivenFacts(trace.model, Options(), TraceScope()).inputs  # the log's symbols
        self._shapes = {
            value_name(ref.native): self._symbolic_shape(ref)
            for ref in trace.main.inputs
            if ref.fact.shape and not ref.constant
        }
        self._trace = self._traced(self._shapes)
        self._matches: dict[Ref, Ref] = {}
        for given, free in _matching_tensors(trace, self._trace):
            self._matches.setdefault(given, free)

    def formula(self, place: SizePlace) -> Dim | None:
        """A size of the failing trace as a formula in the input sizes, if it has one."""
        match = self._matches.get(place.ref)
        dim = SizePlace(match, place.index, place.in_contents).dim if match else None
        names = None if dim is None else input_symbols(dim)
        if dim is None or not names or not set(names) <= self._sizes.keys():
            return None
        return dim if dims.substitute(dim, self._sizes) == place.dim else None

    def nearest(self) -> Resizing | None:
        """The nearest sizes that the requirements allow, if a trace at them has no error."""
        if self._trace.errors:
            return None
        images = [shape[1:] for shape in self._shapes.values() if len(shape) > 2]
        neighbours = {pair for shape in images for pair in pairwise(shape)}
        search = SizeSearch(self._trace.requirements, self._sizes, self._stated, neighbours)
        options, inputs = [], []
        for change in search.changes():
            sizes = self._sizes | change
            shapes = {
                name: [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in shape]
                for name, shape in self._shapes.items()
            }
            if change not in options and not (trial := self._traced(shapes)).errors:
                options.append(change)
                inputs.append(_changed_inputs(self._given, trial))
        if not options:
            return None
        logged = {str(dim) for fact in self._logged.values() for dim in fact.shape or ()}
        are_known = all(name in {*logged, "H", "W"} for change in options for name in change)
        recurs = search.works({name: 2 * size for name, size in options[-1].items()})
        return Resizing(self._sizes, options, inputs, are_known, recurs)

    def _symbolic_shape(self, ref: Ref) -> list[int | str]:
        """An input's shape with a name in the place of each size that may change."""
        shape = ref.fact.shape or ()
        stated = stated_shape(ref) if len(stated_shape(ref)) == len(shape) else shape
        is_fixed_file = all(isinstance(claim, int) for claim in stated)
        logged = self._logged.get(ref.native, ref.fact).shape or ()
        stems = axis_names(stated)
        if len(logged) == len(shape):
            stems = [str(n) if str(n).isidentifier() else stem for stem, n in zip(stems, logged)]
        freed: list[int | str] = []
        for size, claim, stem in zip(shape, stated, stems):
            # A size that the file fixes beside free dims is a channel count, so it stays.
            if not isinstance(size, int) or size == 0 or (size == claim and not is_fixed_file):
                freed.append(size if isinstance(size, int) else dims.spell(size))
                continue
            names = chain([stem], (f"{stem}{number}" for number in count(2)))
            taken = self._given.knowledge.symbols
            name = next(n for n in names if self._sizes.get(n, size) == size and n not in taken)
            self._sizes[name] = size
            if isinstance(claim, int) and claim > 0 and claim != size:
                self._stated[name] = claim
            freed.append(name)
        return freed

    def _traced(self, shapes: Mapping[str, Sequence[int | str]]) -> Trace:
        inputs: dict[str | None, Sequence[int | str | None]] = dict(shapes.items())
        return trace_once(self._given.model, replace(self._given.options, inputs=inputs, dims={}))


def _matching_tensors(one: Trace, other: Trace) -> Iterator[tuple[Ref, Ref]]:
    """Pairs the tensors of two traces of one model, for as long as both run the same ops."""
    yield from zip(one.main.inputs, other.main.inputs)
    for ours, theirs in zip(one.visits(), other.visits()):
        if ours.node is not theirs.node:
            return
        yield from ((old, new) for old, new in zip(ours.outputs, theirs.outputs) if old and new)
        for step, match in zip(ours.steps, theirs.steps):
            if type(step.meaning) is type(match.meaning):
                yield from zip(step.results, match.results)


def _changed_inputs(given: Trace, trial: Trace) -> dict[str, Sequence[Dim]]:
    pairs = zip(given.main.inputs, trial.main.inputs)
    return {
        value_name(new.native): new.fact.shape or ()
        for old, new in pairs
        if old.fact.shape != new.fact.shape
    }
