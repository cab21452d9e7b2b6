"""Finds the output that a caller feeds back into an input, where a cache is explicit."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

from tracer.engine.naming import title
from tracer.ir.graph import Value
from tracer.meanings.attention import WriteCache
from tracer.meanings.control import Choose
from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.indexing import Gather, ScatterElements, ScatterND
from tracer.meanings.movement import Concat
from tracer.meanings.quantization import Rescaling
from tracer.meanings.slabs import ScatterSlabs
from tracer.meanings.slicing import Paste, Slice
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step

_THEN = r"past(_key_values?)?|present(_key_values?)?|prev(ious)?|old|new|next|updated"
_WAY = r"serving_default|in(put)?|out(put)?|initial|final"
_TIMES = re.compile(rf"(?<![a-z])({_THEN})(?![a-z])")
_WAYS = re.compile(rf"(?<![a-z])({_WAY})(?![a-z])|(?<=^[hc])_?[0n]$|(?<=state)n$|:0$")
_OF_STATE = re.compile(r"state|cache|hidden|cell|mem|(?<![a-z])[hc]n?(?![a-z])")
_APPENDING = Concat | WriteCache | ScatterElements | ScatterND | ScatterSlabs | Paste
_LONGEST_WAY = 32  # in steps, from an output back to the input that it holds


def fed_back(graph: StepGraph, places: Collection[int]) -> dict[int, int]:
    """An output's place for those of some inputs' places that the model ties to one.

    The names tell, as `past.0.key` and `present.0.key` do; or the output is the input with
    something written into it. Neither end of a pair has a rival.
    """
    main = graph.main
    inputs = {at: _stems(main.inputs[at].native, main.inputs[at]) for at in places}
    found = _unrivalled(inputs, dict(enumerate(map(_stems, main.graph.outputs, main.outputs))))
    left = sorted({*range(len(main.outputs))} - {*found.values()})
    return found | _unrivalled(
        {at: [graph.inputs[at]] for at in places if at not in found},
        {at: extended(graph, graph.outputs[at]) for at in left},
    )


def _unrivalled(
    inputs: Mapping[int, Iterable[Hashable]], outputs: Mapping[int, Iterable[Hashable]]
) -> dict[int, int]:
    """The pairs that share a key with each other and with no third."""
    having: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, keyed in enumerate((inputs, outputs)):
        for at, keys in keyed.items():
            for key in dict.fromkeys(keys):
                having[key][side].append(at)
    pairs: dict[tuple[int, int], None] = {}
    for ours, theirs in having.values():  # two of each show that there are rivals
        pairs |= {(i, j): None for i in ours for j in theirs[:2]}
        pairs |= {(i, j): None for i in ours[:2] for j in theirs}
    rows, columns = Counter(i for i, _ in pairs), Counter(j for _, j in pairs)
    return {i: j for i, j in pairs if rows[i] == columns[j] == 1}


def _stems(value: Value, ref: Ref) -> Iterator[Hashable]:
    """Its names without the words for before and after. `input_1` is no kin of `output_1`."""
    for name in (title(value), *value.aliases):
        timeless, count = _TIMES.subn("", _WAYS.sub("", name.lower()))
        if count or re.search("[a-z]", timeless):
            yield (*re.findall(r"[a-z]+|\d+", timeless), len(ref.fact.shape or ()))


def is_named_as_state(value: Value) -> bool:
    names = [name.lower() for name in (title(value), *value.aliases)]
    return any(_TIMES.search(name) or _OF_STATE.search(name) for name in names)


def extended(graph: StepGraph, ref: Ref) -> dict[Ref, Step]:
    """The tensors that one holds with more written into them or behind them, each with the step
    that writes last.
    """
    found: dict[Ref, Step] = {}
    pending: list[tuple[Ref, Step | None]] = [(ref, None)]
    for ref, writer in pending:
        if writer:
            found[ref] = writer
        if (step := graph.maker.get(ref)) is None or len(pending) > _LONGEST_WAY:
            continue
        meaning = step.meaning
        if isinstance(meaning, _APPENDING):
            parts = [one for one in step.operands if one.origin or one.fact.size != 0]
            pending += [(first, writer or step) for first in parts[:1]]
        elif isinstance(meaning, Choose):
            pending += [(arm, writer) for arm in graph.sources(ref)]
        elif step.is_move or isinstance(meaning, Copy | Cast | Rescaling | Slice):
            pending.append((step.operands[0], writer))  # a Slice is a sliding window
        elif writer and type(meaning) is Gather and meaning.axis == 0 and _is_beams(graph, step):
            pending.append((step.operands[0], writer))
    return found


def _is_beams(graph: StepGraph, step: Step) -> bool:
    order = step.operands[1]
    return len(order.fact.shape or ()) == 1 and order in graph.inputs
