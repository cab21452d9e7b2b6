"""Checks attention: names its faults, and states the conditions on masks and RoPE tables."""

from __future__ import annotations

from itertools import islice

from tracer.compare.conditions import PositionLimit, UsualMask
from tracer.compare.details import ChangedAttention
from tracer.compare.faults.attention import name_attention_faults, unlike_tables
from tracer.compare.proof.proving import Proof
from tracer.compare.proof.value_numbering import ValueNumbering
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.steps.passes.angles import RotaryByTable
from tracer.steps.passes.attention import PlainAttention
from tracer.steps.record import Step


def check_attention(ledger: Ledger, proof: Proof) -> None:
    if len(proof.rounds) < 2:
        return
    numbering, form = proof.rounds[-1], proof.form
    name_attention_faults(ledger, numbering)
    if form:
        inputs = [flow.trace.main.inputs for flow in ledger.flows]
        lone = [refs[place] for refs, place in zip(inputs, form.positions) if place is not None]
        ledger.conditions.append(UsualMask(form.op, inputs[0][form.mask[0]], lone, form.has_cache))
    for step, counterpart in numbering.steps.items():
        ours, theirs = counterpart.meaning, step.meaning
        if not (isinstance(ours, PlainAttention) and isinstance(theirs, PlainAttention)):
            continue
        is_apart = ours.spelling != theirs.spelling
        if is_apart and not form and "0 or 1" in (*ours.spelling, *theirs.spelling):
            ledger.conditions.append("mask-values")
        if is_apart and not (form and form.has_cache):
            ledger.conditions.append("masked-query")
    _check_tables(ledger, numbering)


def _check_tables(ledger: Ledger, numbering: ValueNumbering) -> None:
    for step, counterpart in numbering.steps.items():
        old, new = (
            one.meaning.positions if isinstance(one.meaning, RotaryByTable) else None
            for one in (counterpart, step)
        )
        if new and not old:
            ledger.conditions.append(PositionLimit(new))
        elif old and new and new < old:
            shorter = ChangedAttention("positions", old, new)
            _entry(ledger, step).faults.append(Reason("attention", shorter))
            break
    # Probes reach only some rows of a table.
    for step in islice(unlike_tables(numbering), 0 if ledger.faults else 1):
        _entry(ledger, step).doubts.append(Reason("rotary-table"))


def _entry(ledger: Ledger, step: Step) -> LedgerEntry:
    """The entry for a step of AFTER's normal form."""
    ops = [op for op in ledger.flows[1].ops if op.site.node is step.site.node]
    return (ledger.owner.get(ops[-1]) if ops else None) or ledger.claim()
