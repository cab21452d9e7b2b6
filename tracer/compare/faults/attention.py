"""Names a fault in attention or its rotary embedding, by the settings of the two normal forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from tracer import dims
from tracer.compare.details import AttentionWhat, ChangedAttention
from tracer.compare.proof.value_numbering import ValueNumbering
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.layers import layer_of
from tracer.ir.graph import Node
from tracer.meanings.attention import Attention, Rotary
from tracer.meanings.meaning import Array
from tracer.meanings.movement import BroadcastTo, Concat, Tile
from tracer.meanings.reduce import Softmax
from tracer.steps.graph import StepGraph
from tracer.steps.passes.angles import looked_up, unmoved
from tracer.steps.passes.attention import PlainAttention
from tracer.steps.passes.positions import angles_of
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.record import Step

_NEAR = 2e-3  # two settings that float16 may have rounded apart
# These kinds already name the cause, and are not renamed.
_SPECIFIC = ("weights", "weight-order", "weight-shape", "epsilon", "attention")
_OF_LONE_OPS = ("op", "added", "activation")

_Settings: TypeAlias = dict[AttentionWhat, float | str | None]


def name_attention_faults(ledger: Ledger, numbering: ValueNumbering) -> None:
    """Renames each fault that leads, past no layer, to a changed attention or RoPE."""
    faulty = [one for one in ledger.entries if one.faults and one.faults[0].kind not in _SPECIFIC]
    changes = dict(_changes(numbering)) if faulty else {}
    for entry in faulty if changes else ():
        reached = _reached(ledger.flows[1], _ops(ledger, entry))
        if changed := next((changes[node] for node in reached if node in changes), None):
            first = entry.faults[0]
            # Against a fused op, the first op that only one side has is as good as any.
            ends = [op.site for op in entry.after if isinstance(op.meaning, Attention | Softmax)]
            at = ends[0] if ends and first.kind in _OF_LONE_OPS else first.after
            entry.faults[0] = Reason(
                "attention", changed, first.before, at, first.witness, first.rare
            )


def _ops(ledger: Ledger, entry: LedgerEntry) -> list[Step]:
    return [op for one in ledger.entries if one.group is entry.group for op in one.after]


def _reached(flow: DataFlow, ops: Sequence[Step]) -> Iterator[Node]:
    pending, met = [*ops], {*ops}
    for op in pending:
        yield op.site.node
        users = [user for ref in op.results for user in flow.users(ref) if user not in met]
        met.update(users)
        pending += [user for user in users if not layer_of(flow, user)]


def _changes(numbering: ValueNumbering) -> Iterator[tuple[Node, ChangedAttention]]:
    """For AFTER's ops, what differs in the step that they are part of."""
    for readers, pair in _unproved(numbering):
        is_rotary = isinstance(pair[0].meaning, Rotary)
        changed = _first_change(*map(_of_rotary if is_rotary else _of_attention, readers, pair))
        if is_rotary and not changed:
            changed = _changed_frequency(*map(_frequencies, readers, pair))
            if not changed and _has_odd_table(readers, pair):
                changed = ChangedAttention("table", None, None)
        if changed:
            yield from ((visit.node, changed) for visit in numbering.graphs[1].nodes(pair[1]))


def unlike_tables(numbering: ValueNumbering) -> Iterator[Step]:
    """AFTER's rotary embeddings, where one model's table is not what the other works out."""
    for readers, pair in _unproved(numbering):
        if isinstance(pair[0].meaning, Rotary) and _has_odd_table(readers, pair):
            yield pair[1]


def _has_odd_table(readers: Sequence[Rewriter], pair: Sequence[Step]) -> bool:
    """The normal form turns a table of true angles into a formula, so one that is left is odd."""
    is_stored = [looked_up(graph, step.operands[1]) for graph, step in zip(readers, pair)]
    return any(is_stored) and any(map(angles_of, readers, pair))


def _unproved(numbering: ValueNumbering) -> Iterator[tuple[list[Rewriter], tuple[Step, Step]]]:
    """The unproved steps of each kind, paired in running order, with a reader for each graph."""
    readers: list[Rewriter] = []
    for kind in (PlainAttention, Rotary):
        olds, news = ([x for x in g.steps if isinstance(x.meaning, kind)] for g in numbering.graphs)
        for pair in zip(olds, news) if len(olds) == len(news) else ():
            if pair[1] not in numbering.steps:
                readers = readers or [*map(_reader, numbering.graphs)]
                yield readers, pair


def _reader(graph: StepGraph) -> Rewriter:
    return Rewriter(graph, Pass("reading", ()))


def _first_change(ours: _Settings, theirs: _Settings) -> ChangedAttention | None:
    for what, old in ours.items():
        new = theirs.get(what, old)
        is_near = (
            isinstance(old, float) and isinstance(new, float) and np.isclose(old, new, _NEAR, 0)
        )
        if old != new and not is_near:
            return ChangedAttention(what, old, new)
    return None


def _of_attention(graph: Rewriter, step: Step) -> _Settings:
    """The settings of an attention. One that would also change another comes before it."""
    meaning = step.meaning
    assert isinstance(meaning, PlainAttention)
    extras = dict(zip(meaning.extras, step.operands[3:]))
    found: _Settings = {"head size": dims.spell((step.operands[0].fact.shape or (0,))[-1])}
    mask = extras.get("mask")
    # A mask that could not be read may hold causality and a window too.
    if not mask or (mask.fact.shape or ())[-2:-1] == (1,):
        found["causal"] = meaning.ahead is not None
        found["window"] = None if meaning.behind is None else meaning.behind + 1
        start = graph.formulas(extras["start"]) if "start" in extras else (0,)
        found["ahead"] = dims.spell((start or (0,))[0])
        found["mask"] = mask is not None
    copying = graph.maker(unmoved(graph, step.operands[1]))
    is_tiled = copying and isinstance(copying.meaning, BroadcastTo | Concat | Tile)
    if copying and isinstance(copying.meaning, Concat):
        is_tiled = len({*copying.operands}) == 1
    if meaning.grouped or is_tiled:
        found["grouping"] = not meaning.grouped
    found["cap"], found["scale"] = float(meaning.softcap), float(meaning.factor)
    return found


def _of_rotary(graph: Rewriter, step: Step) -> _Settings:
    meaning, columns = step.meaning, (step.operands[1].fact.shape or (0,))[-1]
    assert isinstance(meaning, Rotary)
    turned = columns if meaning.per_element else 2 * columns
    return {"interleaved": meaning.interleaved, "turned": dims.spell(turned)}


def _frequencies(graph: Rewriter, step: Step) -> Array | None:
    if angles := angles_of(graph, step):
        rates = graph.array(angles[1])
        return None if rates is None else rates.ravel()
    cos, sin = (graph.array(ref, 1 << 22) for ref in step.operands[1:])
    if cos is None or sin is None or cos.size < 2 * cos.shape[-1]:
        return None
    turns = np.arctan2(sin, cos, dtype=float).reshape(-1, cos.shape[-1])  # of positions in a row
    return np.asarray((turns[1] - turns[0]) % (2 * np.pi))


def _changed_frequency(ours: Array | None, theirs: Array | None) -> ChangedAttention | None:
    if ours is None or theirs is None:
        return None
    if ours.shape != theirs.shape or (is_near := np.isclose(ours, theirs, _NEAR, 0)).all():
        return None
    old, new = _base(ours), _base(theirs)
    if old and new and old != new:
        return ChangedAttention("base", old, new)
    pair = int(is_near.argmin())
    return ChangedAttention("frequency", float(ours[pair]), float(theirs[pair]), pair)


def _base(rates: Array) -> float | None:
    """The base b, if frequency i of n is b**(-i/n)."""
    count = len(rates)
    if count < 2 or not rates[-1] > 0:
        return None
    base = float(rates[-1]) ** (-count / (count - 1))
    is_power = np.allclose(rates, base ** (-np.arange(count) / count), _NEAR, 0)
    return float(f"{base:.3g}") if is_power else None
