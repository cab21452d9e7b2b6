"""Finds a Python loop that the export unrolled for one size of a dim that is still declared free.

Its iterations read items 0, 1, ... of an axis at fixed indices. An input with fewer items then
fails, and further items are dropped with no error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracer.analyses.lints.record import UnrolledLoop, lint
from tracer.dims import Dim, Expr
from tracer.engine.record import Trace
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import Copy
from tracer.meanings.indexing import Gather
from tracer.meanings.slicing import Crop, Slice
from tracer.steps.finding import Finding
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

_FAR = 1 << 24  # an end beyond this stands for the end of the axis
_FEWEST_SURE = 3  # two fixed items may be two tokens, or the two halves of a vector


def unrolled_loops(trace: Trace) -> Iterator[Finding]:
    graph = trace.graph
    picks: defaultdict[tuple[Ref, int], dict[Step, range]] = defaultdict(dict)
    readers: defaultdict[Ref, set[Step | None]] = defaultdict(set)
    for step in graph.steps:
        for ref in () if isinstance(step.meaning, Copy | ShapeOf) else step.operands:
            readers[_original(graph, ref)].add(step)
        for axis, part in _fixed_parts(step):
            picks[_original(graph, step.operands[0]), axis][step] = part
    for ref in graph.outputs:
        readers[_original(graph, ref)].add(None)
    loops: defaultdict[tuple[Dim, int], list[Step]] = defaultdict(list)
    for (ref, axis), parts in picks.items():
        shape = trace.knowledge.refresh(ref.fact).shape or ()
        size = shape[axis] if -len(shape) <= axis < len(shape) else 0
        if isinstance(size, Expr) and graph.fixes(size) and (end := _tiled_end([*parts.values()])):
            is_all = readers[ref] <= parts.keys()
            if _is_loop(graph, size, parts, is_all):
                loops[size, end] += parts
    for (size, end), steps in loops.items():
        yield from lint(
            "unrolled-loop", [step.site for step in steps], UnrolledLoop(dim=size, size=end)
        )


def _is_loop(graph: StepGraph, size: Expr, parts: dict[Step, range], is_all: bool) -> bool:
    """Whether the parts are a loop's iterations. With `is_all`, only they read the tensor."""
    iterations = len(set(parts.values()))
    if iterations >= _FEWEST_SURE:
        return is_all or _are_alike(graph, parts)
    source = graph.symbols.get(str(size))
    if source is None or max(map(len, parts.values())) > 1:
        return False
    if iterations == 1:  # x[0] is a loop only where the file expects a result for each sample
        return is_all and source[1] == 0 and _output_lacks(graph, source[0])
    return is_all or (source[1] == 0 and _are_alike(graph, parts))


def _original(graph: StepGraph, ref: Ref) -> Ref:
    while (step := graph.step_of(ref)) and isinstance(step.meaning, Copy):
        ref = step.operands[0]
    return ref


def _fixed_parts(step: Step) -> Iterator[tuple[int, range]]:
    """The axes that a step slices or indexes at fixed places from the start, with those places."""
    meaning = step.meaning
    if not isinstance(meaning, Gather | Slice | Crop):
        return
    bounds = [ref.fact.contents or () for ref in step.operands[1:]]
    if isinstance(meaning, Gather):
        axes, bounds = [meaning.axis] * (len(bounds[0]) == 1), [bounds[0], (1,)]
    else:
        axes = list(meaning.axes or range(len(bounds[0])))
    for axis, start, end in zip(axes, *bounds):
        if isinstance(start, int) and isinstance(end, int):
            end += 0 if isinstance(meaning, Slice) else start
            if 0 <= start < end < _FAR:
                yield axis, range(start, end)


def _tiled_end(parts: Sequence[range]) -> int:
    """The end of the parts, if they have one length and follow each other from 0; else 0."""
    width = len(parts[0])
    end = width * len(set(parts))
    return end * (set(parts) == {range(at, at + width) for at in range(0, end, width)})


def _are_alike(graph: StepGraph, parts: dict[Step, range]) -> bool:
    """Whether ops of the same types read each part."""
    uses: defaultdict[range, set[str]] = defaultdict(set)
    for step, part in parts.items():
        results = filter(None, step.site.outputs)
        uses[part] |= {visit.node.op for ref in results for visit in graph.readers(ref)}
    return len(set(map(frozenset, uses.values()))) == 1


def _output_lacks(graph: StepGraph, source: Ref) -> bool:
    """Whether an output is declared with the first dim of an input, and has 1 there."""
    wanted = _declared_first(source)
    return isinstance(wanted, str) and any(
        _declared_first(ref) == wanted and (ref.fact.shape or ())[:1] == (1,)
        for ref in graph.outputs
    )


def _declared_first(ref: Ref) -> object:
    declared = ref.value.declared if ref.value else None
    return declared.shape[0] if declared and declared.shape else None
