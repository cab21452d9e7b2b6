"""Checks for overflow and underflow where AFTER computes in a narrow float, such as float16.

Probes are never narrowed, so they miss this. Bounds on the values clear most tensors, and a run
shows whether the others do harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from tracer.compare.conditions import FloatRange
from tracer.compare.details import FloatOverflow, LostConstant, LostEpsilon
from tracer.compare.probing.overflows import OverflowRun
from tracer.compare.probing.probes import Probes
from tracer.compare.record import Match, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.bounds import Bounds, only_picks
from tracer.compare.steps.estimates import ValueEstimates
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import probe_dtype
from tracer.compare.thresholds import OVERFLOW_HEADROOM
from tracer.ir.arrays import as_dtype, finite_range
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Cast
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Norm
from tracer.steps.record import Ref, Step, Visit

_HALF = "float16"
_TINY = 2.0**-24  # the smallest float16 above 0
_POLES = frozenset({"div", "rsqrt", "reciprocal", "log", "pow"})  # infinite where an operand is 0


class _Narrow(NamedTuple):
    dtype: str
    site: Visit  # the op that gives a tensor that type
    saturates: bool = False

    @property
    def most(self) -> float:
        return finite_range(self.dtype)[1]


def check_narrow_floats(ledger: Ledger, matches: Sequence[Match]) -> None:
    before, after = ledger.flows
    if not (news := _narrow_tensors(after)):
        return
    bounds, partners = Bounds(after), {match.after: match.before for match in matches}
    _check_constants(ledger, bounds, partners)
    _check_epsilons(ledger, partners)
    olds = _narrow_tensors(before)
    if found := _overflow(bounds, news):
        if not _overflow(Bounds(before), olds):
            ledger.report(Reason("overflow", found, after=news[found.tensor].site), found.tensor)
    elif len(olds) < len(news):
        risks = {one.dtype: one for ref, one in news.items() if bounds[ref].size > one.most}
        ledger.conditions += [FloatRange(one.dtype, one.most) for one in risks.values()]
        if any(one.dtype == _HALF and bounds[ref].least < _TINY for ref, one in news.items()):
            ledger.conditions.append("underflow")


def _narrow_tensors(flow: DataFlow) -> dict[Ref, _Narrow]:
    """The tensors that a narrow float holds.

    Those inside an op are left out, since a runtime may work them out in float32.
    """
    found = {}
    for ref in (*flow.inputs, *flow.maker):
        op, casts = flow.maker.get(ref), flow.graph.roundings.get(ref, ())
        dtype = ref.fact.dtype or ""
        if op and ref.value and dtype == _HALF:
            found[ref] = _Narrow(dtype, op.site)
        elif op and isinstance(op.meaning, Cast) and dtype.startswith(("float8", "float4")):
            found[ref] = _Narrow(dtype, op.site, op.meaning.saturates)
        elif site := next((one.site for one in casts if one.dtype == _HALF), None):
            found[ref] = _Narrow(_HALF, site)
    return found


def _overflow(bounds: Bounds, narrow: Mapping[Ref, _Narrow]) -> FloatOverflow | None:
    """The first overflow that does harm.

    A cast that saturates is meant to clip a little, so it counts only if it clips on every input.
    """
    flow, usual = bounds.flow, ValueEstimates(bounds.flow)
    certain = {ref: one.most for ref, one in narrow.items() if bounds[ref].least > one.most}
    limits = certain | {
        ref: one.most
        for ref, one in narrow.items()
        if not one.saturates and usual[ref].size * OVERFLOW_HEADROOM > one.most
    }
    if not limits:
        return None
    run = OverflowRun(flow, limits, _ordinary_inputs(flow))
    found = run.first_harmful()
    unseen = [ref for ref in certain if ref not in run.reached and bounds[ref].low > 0]
    ref = found.ref if found else next(iter(unseen), None)
    if ref is None or (found and not isfinite(found.value)):  # the type of this op is not to blame
        return None
    value = found.value if found and ref not in certain else bounds[ref].least
    return FloatOverflow(ref, narrow[ref].dtype, limits[ref], value, ref in certain)


def _ordinary_inputs(flow: DataFlow, factor: float = 1) -> dict[Ref, Array]:
    probes, found = Probes(), {}
    for seed, ref in enumerate(flow.inputs):
        dtype = probe_dtype(ref)
        if ref in flow.data and (array := probes.of_tensor(flow, ref, dtype, seed)) is not None:
            found[ref] = array * np.float32(factor) if dtype in FLOATS else array
    return found


def _scalars(flow: DataFlow, op: Step) -> Iterator[float]:
    """An op's constants that are one float, as their own types hold them."""
    for ref in op.operands:
        if ref not in flow.data and ref.fact.size == 1 and ref.fact.dtype in FLOATS:
            array = flow.constants[ref].array
            yield from [] if array is None else [as_dtype(array, ref.fact.dtype).item()]


def _terms(flow: DataFlow) -> dict[Step, float]:
    """The ops that add, multiply or divide by one number, with that number."""
    ops = (op for op in flow.ops if op.function in ("add", "mul", "div"))
    return {op: number for op in ops for number in _scalars(flow, op)}


def _check_constants(ledger: Ledger, bounds: Bounds, partners: Mapping[Ref, Ref]) -> None:
    """Reports constants that became infinite or 0 in float16, and are not so in BEFORE."""
    before, after = ledger.flows
    news = {op: new for op, new in _terms(after).items() if _is_harmful(bounds, op, new)}
    olds = _terms(before) if news else {}
    halved = {(op.function, float(np.float16(old))): op for op, old in olds.items()}
    halved.update({(op.function, old): op for op, old in olds.items() if not 0 < abs(old) < inf})
    for op, new in news.items():
        candidates = [*_counterpart(before, partners, op), halved.get((op.function, new))]
        counterpart = next(
            (one for one in candidates if one in olds and np.float16(olds[one]) == new), None
        )
        if counterpart and olds[counterpart] != new:
            lost = LostConstant(op.function, olds[counterpart], new)
            reason = Reason.between("overflow" if new else "underflow", counterpart, op, lost)
            ledger.report(reason, op.results[0], explains=True)


def _is_harmful(bounds: Bounds, op: Step, number: float) -> bool:
    """A mask may add -inf, but its (1 - keep) * -inf is NaN for all that is kept."""
    if op.results[0].fact.dtype != _HALF or 0 < abs(number) < inf:
        return False
    if op.function == "add":
        return number > 0
    others = (bounds[ref] for ref in op.operands if ref in bounds.flow.data)
    return number >= 0 or op.function == "div" or any(not one.least for one in others)


def _counterpart(before: DataFlow, partners: Mapping[Ref, Ref], op: Step) -> list[Step]:
    ref = partners.get(op.results[0])
    return [before.maker[ref]] if ref and ref in before.maker else []


def _epsilon(flow: DataFlow, op: Step) -> float | None:
    """What an op adds or clamps to, if that may be there to keep a divisor from 0."""
    if isinstance(op.meaning, Norm):
        return op.meaning.epsilon
    if op.function not in ("add", "max", "clip"):
        return None
    return next(iter([*_scalars(flow, op), *getattr(op.meaning, "params", ())]), None)


def _pole(flow: DataFlow, op: Step) -> Step | None:
    """The step that divides by an op's result, or by its root, and so is infinite at 0."""
    if isinstance(op.meaning, Norm):
        return op
    refs, met = [op.results[0]], set()
    for ref in refs:
        for user in flow.users(ref):
            function = user.function
            if function in _POLES and (function != "div" or user.operands[1] is ref):
                return user
            if (function == "sqrt" or only_picks(user)) and user not in met:
                met.add(user)
                refs += user.results
    return None


def _check_epsilons(ledger: Ledger, partners: Mapping[Ref, Ref]) -> None:
    """Reports an epsilon that became 0 in float16."""
    before, after = ledger.flows
    ops = [op for op in after.ops if op.results and op.results[0].fact.dtype == _HALF]
    zeros = [op for op in ops if _epsilon(after, op) == 0]
    poles = {pole.results[0]: op for op in zeros if (pole := _pole(after, op))}
    olds = {op: _epsilon(before, op) for op in (before.ops if poles else ())}
    lost = {op: old for op, old in olds.items() if old and not np.float16(old)}
    if not lost:
        return
    found = None
    if any(probe_dtype(ref) in FLOATS for ref in after.inputs):
        limits = dict.fromkeys(poles, float(np.finfo(np.float32).max))
        found = OverflowRun(after, limits, _ordinary_inputs(after, factor=0)).first_harmful()
    op = poles[found.ref] if found else next(iter(poles.values()))
    counterpart = next(one for one in (*_counterpart(before, partners, op), *lost) if one in lost)
    epsilon = LostEpsilon(lost[counterpart])
    if found:
        ledger.report(
            Reason.between("underflow", counterpart, op, epsilon), op.results[0], explains=True
        )
    else:
        ledger.conditions.append(epsilon)
