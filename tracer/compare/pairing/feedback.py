"""Finds the output that a caller feeds back into an input, where a cache is explicit."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator

from tracer.compare.pairing.ports import Ladder, Rung
from tracer.compare.steps.flow import Flow
from tracer.engine.naming import title
from tracer.ir.graph import Value
from tracer.meanings.attention import WriteCache
from tracer.meanings.indexing import ScatterElements, ScatterND
from tracer.meanings.movement import Concat
from tracer.meanings.slabs import ScatterSlabs
from tracer.meanings.slicing import Slice

_THEN = r"past(_key_values?)?|present(_key_values?)?|prev(ious)?|old|new|next|updated"
_WAY = r"serving_default|in(put)?|out(put)?|initial|final"
_TIMES = re.compile(rf"(?<![a-z])({_THEN})(?![a-z])")
_WAYS = re.compile(rf"(?<![a-z])({_WAY})(?![a-z])|(?<=^[hc])_?[0n]$|:0$")
_APPENDING = Concat | WriteCache | ScatterElements | ScatterND | ScatterSlabs


def fed_back(flow: Flow, places: Collection[int]) -> dict[int, int]:
    """An output's place for those of some inputs' places that the model ties to one.

    The names tell, as `past.0.key` and `present.0.key` do; or the output is the input with
    something written into it.
    """
    main = flow.trace.main
    values = [ref.native for ref in main.inputs], main.graph.outputs
    ranks = [[len(ref.fact.shape or ()) for ref in refs] for refs in (main.inputs, main.outputs)]
    ladder = Ladder(places, range(len(main.outputs)))
    ladder.climb(
        Rung("", lambda side, at: [(stem, ranks[side][at]) for stem in _stems(values[side][at])]),
        Rung("", lambda side, at: _extended(flow, at) if side else [flow.inputs[at]]),
    )
    return {place: at for place, (at, _) in ladder.found.items()}


def _stems(value: Value) -> Iterator[Hashable]:
    """Its names without the words for before and after. `input_1` is no kin of `output_1`."""
    for name in (title(value), *value.aliases):
        timeless, count = _TIMES.subn("", _WAYS.sub("", name.lower()))
        if count or re.search("[a-z]", timeless):
            yield tuple(re.findall(r"[a-z]+|\d+", timeless))


def _extended(flow: Flow, place: int) -> list[Hashable]:
    """The tensors that an output holds with more written into them, or behind them."""
    ref = flow.root(flow.outputs[place])
    if (op := flow.maker.get(ref)) and isinstance(op.meaning, Slice):  # a sliding window
        op = flow.maker.get(flow.root(op.operands[0]))
    if op is None or not isinstance(op.meaning, _APPENDING):
        return []
    return [flow.root(op.operands[0])]
