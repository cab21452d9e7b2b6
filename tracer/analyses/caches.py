"""What one run of a model hands to the next: through the caller, or in its own variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tracer import dims
from tracer.analyses.cost import byte_count
from tracer.analyses.feedback import extended, fed_back, is_named_as_state
from tracer.dims import Dim
from tracer.engine.naming import title
from tracer.engine.record import Trace
from tracer.meanings.attention import WriteCache
from tracer.meanings.indexing import ScatterElements, ScatterND
from tracer.meanings.movement import Concat
from tracer.meanings.slabs import ScatterSlabs
from tracer.meanings.slicing import Paste
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step


class CacheTensor(NamedTuple):
    """One tensor of a cache."""

    name: str  # of the input, or of the variable
    output: str | None  # the one to feed it from; None for a variable
    held: Ref  # what a run leaves
    writer: Step | None  # what adds to it; None if a run makes all of it anew


@dataclass(eq=False, repr=False)
class Cache:
    """All the tensors that are carried over in one way."""

    tensors: Sequence[CacheTensor]
    is_explicit: bool  # the caller feeds outputs back; otherwise the model keeps variables
    is_appended: bool  # runs add to it, as to keys and values; otherwise they replace it
    token_bytes: Dim | None  # what one more position takes, for one row of a free batch
    byte_count: int | None  # where its size is fixed


def caches(trace: Trace) -> list[Cache]:
    graph = trace.graph
    kinds: dict[tuple[bool, bool], list[CacheTensor]] = {}
    for one in (*_explicit(graph), *_variables(graph)):
        kinds.setdefault((one.output is not None, one.writer is not None), []).append(one)
    found = []
    for (is_explicit, is_appended), tensors in kinds.items():
        size = _total([byte_count(one.held) for one in tensors])
        step = _total([_token_bytes(trace, one) for one in tensors])
        fixed = size if isinstance(size, int) else None
        found.append(Cache(tensors, is_explicit, is_appended, step, fixed))
    return found


def _total(sizes: Sequence[Dim | None]) -> Dim | None:
    return None if None in sizes else sum([size for size in sizes if size is not None])


def _explicit(graph: StepGraph) -> Iterator[CacheTensor]:
    """Structure alone must also let the output be fed: a DenseNet's block extends its input too."""
    main = graph.main
    places = range(len(main.inputs) if len(main.inputs) > 1 and len(main.outputs) > 1 else 0)
    changed = {state.name for state in graph.state if state.written}
    for at, to in sorted(fed_back(graph, places).items() if places else ()):
        given, left = main.inputs[at], main.outputs[to]
        writer = extended(graph, graph.outputs[to]).get(graph.inputs[at])
        is_named, fits = is_named_as_state(given.native), _can_feed(left, given)
        is_cache = (is_named or fits) if writer else (is_named and fits)
        if is_cache and title(given.native) not in changed:
            yield CacheTensor(title(given.native), title(main.graph.outputs[to]), left, writer)


def _can_feed(output: Ref, given: Ref) -> bool:
    made, taken = output.fact.shape, given.fact.shape
    if made is None or taken is None or len(made) != len(taken):
        return False
    return all(a == b for a, b in zip(made, taken) if isinstance(a, int) and isinstance(b, int))


def _variables(graph: StepGraph) -> Iterator[CacheTensor]:
    for state in graph.state:
        if state.read and state.written and state.written is not state.read:
            sources = extended(graph, state.written)
            reads = [state.read, *[step.results[0] for step in state.readers]]
            writer = next(filter(None, map(sources.get, reads)), None)
            yield CacheTensor(state.name, None, state.written, writer)
        elif state.read and not state.is_followed:
            yield CacheTensor(state.name, None, state.read, None)


def _token_bytes(trace: Trace, carried: CacheTensor) -> Dim | None:
    if (writer := carried.writer) is None or (axis := token_axis(writer)) is None:
        return None
    fact = trace.knowledge.refresh(writer.results[0].fact)
    if not fact.shape:
        return None
    row = [*fact.shape]
    row[axis] = 1
    if (batch := next((at for at, n in enumerate(row[:2]) if not isinstance(n, int)), -1)) >= 0:
        row[batch] = 1
    size = byte_count(Ref(replace(fact, dtype=carried.held.fact.dtype, shape=tuple(row))))
    return None if size is None or dims.unknown_cause(size) else size


def token_axis(writer: Step) -> int | None:
    """The axis along which a step adds: its own, or the one in which the new part is shorter."""
    meaning = writer.meaning
    if isinstance(meaning, Concat | WriteCache | ScatterElements):
        return meaning.axis
    if not isinstance(meaning, Paste | ScatterND | ScatterSlabs):
        return None
    whole, part = (writer.operands[at].fact.shape for at in (0, 1 if type(meaning) is Paste else 2))
    if whole is None or part is None or len(whole) != len(part):
        return None
    shorter = [axis for axis, size in enumerate(whole) if size != part[axis]]
    return shorter[0] if len(shorter) == 1 else None
