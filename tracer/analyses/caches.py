"""Finds a model's caches: the tensors that one run hands to the next, such as keys and values.

A cache is explicit if the caller feeds an output back in. Otherwise it is kept in variables.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tracer import dims
from tracer.analyses.cost import byte_count
from tracer.analyses.feedback import extended_tensors, feedback_pairs, is_named_as_state
from tracer.dims import Dim
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.meanings.attention import WriteCache
from tracer.meanings.indexing import ScatterElements, ScatterND
from tracer.meanings.movement import Concat
from tracer.meanings.slabs import ScatterSlabs
from tracer.meanings.slicing import Paste
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step


class CacheTensor(NamedTuple):
    """One tensor of a cache, such as the keys of one layer."""

    name: str  # of the input, or of the variable
    output: str | None  # the output that is fed back into it; None for a variable
    held: Ref  # its value at the end of a run
    writer: Step | None  # the step that appends to it; None if each run replaces it


class Cache(Struct, eq=False):
    """The cache tensors that have the same `is_explicit` and `is_appended`."""

    tensors: Sequence[CacheTensor]
    is_explicit: bool  # the caller feeds outputs back; otherwise the model keeps variables
    is_appended: bool  # runs add to it, as to keys and values; otherwise they replace it
    token_bytes: Dim | None  # the bytes that one more token adds, with a free batch taken as 1
    byte_count: int | None  # None unless its size is fixed

    __repr__ = object.__repr__


def caches(trace: Trace) -> list[Cache]:
    graph = trace.graph
    kinds: dict[tuple[bool, bool], list[CacheTensor]] = {}
    for one in (*_fed_back_tensors(graph), *_variable_tensors(graph)):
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


def _fed_back_tensors(graph: StepGraph) -> Iterator[CacheTensor]:
    """The inputs that an output is fed back into.

    An output that extends an input is not enough, since a DenseNet's block does that too. Two of
    these must hold: it extends the input, its shape fits the input, the input is named like a
    state.
    """
    main = graph.main
    places = range(len(main.inputs) if len(main.inputs) > 1 and len(main.outputs) > 1 else 0)
    changed = {state.name for state in graph.state if state.written}
    for at, to in sorted(feedback_pairs(graph, places).items() if places else ()):
        given, left = main.inputs[at], main.outputs[to]
        writer = extended_tensors(graph, graph.outputs[to]).get(graph.inputs[at])
        is_named, fits = is_named_as_state(given.native), _can_feed(left, given)
        is_cache = (is_named or fits) if writer else (is_named and fits)
        if is_cache and value_name(given.native) not in changed:
            yield CacheTensor(
                value_name(given.native), value_name(main.graph.outputs[to]), left, writer
            )


def _can_feed(output: Ref, given: Ref) -> bool:
    """Whether an output has an input's rank, and the same size wherever both are fixed."""
    made, taken = output.fact.shape, given.fact.shape
    if made is None or taken is None or len(made) != len(taken):
        return False
    return all(a == b for a, b in zip(made, taken) if isinstance(a, int) and isinstance(b, int))


def _variable_tensors(graph: StepGraph) -> Iterator[CacheTensor]:
    for state in graph.state:
        if state.read and state.written and state.written is not state.read:
            sources = extended_tensors(graph, state.written)
            reads = [state.read, *[step.results[0] for step in state.readers]]
            writer = next(filter(None, map(sources.get, reads)), None)
            yield CacheTensor(state.name, None, state.written, writer)
        elif state.read and not state.is_followed:
            yield CacheTensor(state.name, None, state.read, None)


def _token_bytes(trace: Trace, tensor: CacheTensor) -> Dim | None:
    if (writer := tensor.writer) is None or (axis := token_axis(writer)) is None:
        return None
    fact = trace.knowledge.refresh(writer.results[0].fact)
    if not fact.shape:
        return None
    row = [*fact.shape]
    row[axis] = 1
    if (batch := next((at for at, n in enumerate(row[:2]) if not isinstance(n, int)), -1)) >= 0:
        row[batch] = 1
    size = byte_count(Ref(replace(fact, dtype=tensor.held.fact.dtype, shape=tuple(row))))
    return None if size is None or dims.unknown_cause(size) else size


def token_axis(writer: Step) -> int | None:
    """The axis along which a step appends to a cache.

    If the step has no axis, it is the one axis on which the new part is shorter than the cache.
    """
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
