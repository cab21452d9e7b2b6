"""Finds which output a caller feeds back into which input, as with a key and value cache."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

from tracer.engine.naming import value_name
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

# Words that a name has on only one side of a pair, as in past_key and present_key.
_TIME_WORDS = r"past(_key_values?)?|present(_key_values?)?|prev(ious)?|old|new|next|updated"
_DIRECTION_WORDS = r"serving_default|in(put)?|out(put)?|initial|final"
_TIME_WORD = re.compile(rf"(?<![a-z])({_TIME_WORDS})(?![a-z])")
_DIRECTION_WORD = re.compile(
    rf"(?<![a-z])({_DIRECTION_WORDS})(?![a-z])|(?<=^[hc])_?[0n]$|(?<=state)n$|:0$"
)
_STATE_WORD = re.compile(r"state|cache|hidden|cell|mem|(?<![a-z])[hc]n?(?![a-z])")
_APPENDING = Concat | WriteCache | ScatterElements | ScatterND | ScatterSlabs | Paste
_LONGEST_PATH = 32  # in steps, from an output back to the input that it extends


def feedback_pairs(graph: StepGraph, places: Collection[int]) -> dict[int, int]:
    """Maps the index of an input to that of the output which is fed back into it.

    Only the inputs at `places` are tried. A pair has matching names, such as `past.0.key` and
    `present.0.key`, or the output is the input with something written into it. An input or an
    output that could be in two pairs is in none.
    """
    main = graph.main
    inputs = {at: _name_keys(main.inputs[at].native, main.inputs[at]) for at in places}
    found = _unique_pairs(
        inputs, dict(enumerate(map(_name_keys, main.graph.outputs, main.outputs)))
    )
    left = sorted({*range(len(main.outputs))} - {*found.values()})
    return found | _unique_pairs(
        {at: [graph.inputs[at]] for at in places if at not in found},
        {at: extended_tensors(graph, graph.outputs[at]) for at in left},
    )


def _unique_pairs(
    inputs: Mapping[int, Iterable[Hashable]], outputs: Mapping[int, Iterable[Hashable]]
) -> dict[int, int]:
    """The inputs and outputs that share a key with each other, and with nothing else."""
    having: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, keyed in enumerate((inputs, outputs)):
        for at, keys in keyed.items():
            for key in dict.fromkeys(keys):
                having[key][side].append(at)
    pairs: dict[tuple[int, int], None] = {}
    for ours, theirs in having.values():  # two of each are enough to show an ambiguity
        pairs |= {(i, j): None for i in ours for j in theirs[:2]}
        pairs |= {(i, j): None for i in ours[:2] for j in theirs}
    rows, columns = Counter(i for i, _ in pairs), Counter(j for _, j in pairs)
    return {i: j for i, j in pairs if rows[i] == columns[j] == 1}


def _name_keys(value: Value, ref: Ref) -> Iterator[Hashable]:
    """Keys that are equal for the two ends of a pair: the rank, and each name without words like
    "past" or "output".

    A name with only a number left gives no key, so `input_1` does not match `output_1`.
    """
    for name in (value_name(value), *value.aliases):
        stem, count = _TIME_WORD.subn("", _DIRECTION_WORD.sub("", name.lower()))
        if count or re.search("[a-z]", stem):
            yield (*re.findall(r"[a-z]+|\d+", stem), len(ref.fact.shape or ()))


def is_named_as_state(value: Value) -> bool:
    names = [name.lower() for name in (value_name(value), *value.aliases)]
    return any(_TIME_WORD.search(name) or _STATE_WORD.search(name) for name in names)


def extended_tensors(graph: StepGraph, ref: Ref) -> dict[Ref, Step]:
    """The tensors that `ref` extends by a concat or a write, each with its last writer."""
    found: dict[Ref, Step] = {}
    pending: list[tuple[Ref, Step | None]] = [(ref, None)]
    for ref, writer in pending:
        if writer:
            found[ref] = writer
        if (step := graph.maker.get(ref)) is None or len(pending) > _LONGEST_PATH:
            continue
        meaning = step.meaning
        if isinstance(meaning, _APPENDING):
            parts = [one for one in step.operands if one.origin or one.fact.size != 0]
            pending += [(first, writer or step) for first in parts[:1]]
        elif isinstance(meaning, Choose):
            pending += [(arm, writer) for arm in graph.sources(ref)]
        elif step.is_move or isinstance(meaning, Copy | Cast | Rescaling | Slice):
            pending.append((step.operands[0], writer))  # a Slice is a sliding window
        elif (
            writer
            and type(meaning) is Gather
            and meaning.axis == 0
            and _reorders_beams(graph, step)
        ):
            pending.append((step.operands[0], writer))
    return found


def _reorders_beams(graph: StepGraph, step: Step) -> bool:
    """Whether a gather's indices are an input vector, as when beam search reorders a cache."""
    order = step.operands[1]
    return len(order.fact.shape or ()) == 1 and order in graph.inputs
