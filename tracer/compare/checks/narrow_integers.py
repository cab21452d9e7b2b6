"""Checks whole numbers, such as ids and positions, that pass through a type too narrow for them.

It works at symbolic sizes, since positions grow with the input. It is a fault if a valid input is
known to reach a number that the type changes, and a condition if one only may.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from tracer import dims
from tracer.compare.details import LostFractions, LostWholeNumber
from tracer.compare.pairing.sizing import TracePair
from tracer.compare.record import Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.bounds import Bounds, formulas, only_picks, whole_domain
from tracer.compare.steps.domains import rows_indexed
from tracer.compare.steps.flow import DataFlow
from tracer.compare.steps.op_kinds import COMPARISONS, PRODUCTS, probe_dtype
from tracer.compare.thresholds import SMALL_WHOLE
from tracer.engine.record import Trace
from tracer.ir.arrays import as_dtype
from tracer.ir.dtypes import FLOATS, INTEGERS, integer_range
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.indexing import TopK
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import Cumulative
from tracer.steps.record import Ref, Step, Visit

_EXACT = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24}  # every whole number up to these
_HALVES = ("float16", "bfloat16")
_GROWING = frozenset({"add", "sub", "mul", "neg", "square"})
_HASHING = frozenset({"mod", "rem", "bit_xor", "shift_right"})
_MOST_FOLLOWED = 64  # tensors that are made from a rounded one


class _WholeNumbers(NamedTuple):
    """A tensor of whole numbers."""

    role: str  # a Domain's, "place" or "size"
    source: Ref | None  # the input, while they are its numbers as they were given
    is_reached: bool  # valid inputs reach both its least and its greatest value


class _Loss(NamedTuple):
    detail: LostWholeNumber
    site: Visit  # the op that gives the tensor that type
    is_certain: bool  # a valid input is known to reach it


class NarrowIntegers:
    """The losses are found once, for all the sizes that are compared."""

    def __init__(self, symbolic: TracePair) -> None:
        self._traces = symbolic.before, symbolic.after
        self._losses: list[dict[int, _Loss]] = []  # each side's first, by the type's limit

    def check(self, ledger: Ledger) -> None:
        """What both models lose is no difference."""
        _name_truncations(ledger)
        if not self._losses:
            self._losses = [*map(_first_losses, ledger.flows, self._traces)]
        olds, news = self._losses
        for most, loss in news.items():
            site = _same_site(ledger.flows[1], loss.site)
            if most not in olds and loss.is_certain and site:
                reason = Reason("cast", loss.detail, after=site)
                ledger.report(reason, next(filter(None, site.outputs), None), explains=True)
            elif most not in olds:
                ledger.conditions.append(loss.detail)
        for most, loss in olds.items():
            site = _same_site(ledger.flows[0], loss.site)
            if most not in news and loss.is_certain and site:
                entry = ledger.claim(before=[Step(Copy(), (), site)])
                entry.faults.append(Reason("cast", loss.detail, before=site))


def _name_truncations(ledger: Ledger) -> None:
    """Renames a fault of kind "added" if the added op is a cast from floats to integers."""
    for reason in ledger.faults:
        steps = reason.after.steps if reason.kind == "added" and reason.after else ()
        if len(steps) == 1 and _is_truncation(steps[0]):
            reason.kind, reason.rare = "cast", None
            reason.detail = LostFractions(steps[0].results[0].fact.dtype or "")


def _is_truncation(op: Step) -> bool:
    is_cast = isinstance(op.meaning, Cast) and op.meaning.dtype in INTEGERS
    return is_cast and op.operands[0].fact.dtype in FLOATS


def _first_losses(flow: DataFlow, symbolic: Trace) -> dict[int, _Loss]:
    """For each limit the first fault, or else the first condition."""
    if not any(map(_may_narrow, flow.trace.graph.steps)):
        return {}
    losses = [*_losses(flow if flow.trace is symbolic else DataFlow(symbolic))]
    found: dict[int, _Loss] = {}
    for loss in sorted(losses, key=lambda one: not one.is_certain):
        found.setdefault(loss.detail.most, loss)
    return found


def _may_narrow(op: Step) -> bool:
    """A quick test, which spares most models the work of a second graph."""
    dtype = op.results[0].fact.dtype if op.results else None
    if isinstance(op.meaning, Cast):
        source = op.operands[0].fact.dtype
        is_narrow = dtype in _HALVES or (dtype in INTEGERS and dtype != "int64")
        return is_narrow or (dtype == "int64" and source not in ("int32", "int64", "bool"))
    if dtype not in INTEGERS:
        return dtype in _HALVES and isinstance(op.meaning, Range)
    return dtype != "int64" and op.function in _GROWING and not op.results[0].fact.is_concrete


def _same_site(flow: DataFlow, site: Visit) -> Visit | None:
    return next((one for one in flow.trace.visits() if one.node is site.node), None)


def _losses(flow: DataFlow) -> Iterator[_Loss]:
    bounds, wholes = Bounds(flow), _whole_tensors(flow)
    yield from _size_losses(flow)
    for ref, whole in wholes.items():
        op = flow.maker.get(ref)
        types = [(one.dtype, one.site) for one in flow.graph.roundings.get(ref, ())]
        types = [(dtype, site) for dtype, site in types if dtype in _HALVES]
        if op and (isinstance(op.meaning, Cast | Range) or op.function in _GROWING):
            types.insert(0, (probe_dtype(ref), op.site))
        elif not op and (users := flow.users(ref)) and bounds[ref].size < inf:
            types.insert(0, (probe_dtype(ref), users[0].site))
        for dtype, site in types:
            if dtype and (loss := _loss(bounds, ref, whole, dtype, site)):
                yield loss


def _size_losses(flow: DataFlow) -> Iterator[_Loss]:
    """The losses in casts of sizes, which have formulas in place of bounds."""
    for op in flow.ops:
        dtype = op.meaning.dtype if type(op.meaning) is Cast else None
        if dtype not in INTEGERS or (ends := integer_range(dtype))[1] >= _EXACT["float32"]:
            continue
        held = flow.trace.knowledge.refresh(op.operands[0].fact).contents or ()
        sizes = [one for one in held if isinstance(one, dims.Expr) and flow.graph.fixes(one)]
        if (reach := max(map(dims.greatest, sizes), default=0)) > ends[1]:
            lost = _lost(dtype, ends, _WholeNumbers("size", None, True), (0, reach))
            yield _Loss(lost, op.site, True)


def _whole_tensors(flow: DataFlow) -> dict[Ref, _WholeNumbers]:
    found = {
        ref: _WholeNumbers(domain.role, ref, True)
        for ref in flow.inputs
        if ref in flow.data and (domain := whole_domain(flow, ref))
    }
    for op in flow.ops:
        if op.results and (whole := _whole_result(flow, op, found)):
            found[op.results[-1 if isinstance(op.meaning, TopK) else 0]] = whole
    return found


def _whole_result(
    flow: DataFlow, op: Step, found: dict[Ref, _WholeNumbers]
) -> _WholeNumbers | None:
    meaning, function, fact = op.meaning, op.function, op.results[0].fact
    if isinstance(meaning, TopK) or function.startswith("arg"):
        return _WholeNumbers("place", None, True)
    if fact.dtype == "bool" or formulas(flow, op.results[0]):
        return None
    if isinstance(meaning, Range):
        steps = [(ref.fact.contents or [None])[0] for ref in op.operands[::2]]
        is_count = all(isinstance(one, dims.Expr | int | float) for one in steps)
        return _WholeNumbers("position", None, True) if is_count else None
    varying = [ref for ref in op.operands if ref in flow.data]
    if only_picks(op) and not isinstance(meaning, Concat):
        is_table = op.operands[0] not in flow.data and probe_dtype(op.results[0]) in INTEGERS
        return _WholeNumbers("number", None, True) if is_table else found.get(op.operands[0])
    first = next((found[ref] for ref in varying if ref in found), None)
    if type(meaning) is Cast:
        return first or (_WholeNumbers("number", None, False) if _is_truncation(op) else None)
    if isinstance(meaning, Cumulative) and function == "sum" and fact.dtype in INTEGERS:
        return _WholeNumbers("position", None, first is None or first.role == "mask")
    if first is None or (fact.dtype not in INTEGERS and function not in _GROWING):
        return None
    is_plain = len({*varying}) == 1 and (function in _GROWING or function in ("min", "max", "clip"))
    is_joined = function == "add" or isinstance(meaning, Concat)
    is_joined &= all(ref in found and found[ref].is_reached for ref in varying)
    return _WholeNumbers(first.role, None, first.is_reached and (is_plain or is_joined))


def _loss(bounds: Bounds, ref: Ref, whole: _WholeNumbers, dtype: str, site: Visit) -> _Loss | None:
    flow = bounds.flow
    if dtype in ("int64", "uint64") or (dtype not in INTEGERS and dtype not in _EXACT):
        return None
    least, most = integer_range(dtype) if dtype in INTEGERS else (-_EXACT[dtype], _EXACT[dtype])
    low, high = bounds[ref]
    if (least <= low and high <= most) or (rows_indexed(flow, ref) or inf) <= most + 1:
        return None
    is_open, is_sure = max(-low, high) == inf, whole.is_reached
    uses, are_all = _uses(flow, ref)
    if is_open and most >= _EXACT["float32"]:
        # No input is that long, and converters narrow to int32 as a matter of course.
        if whole.source is None or whole.role not in ("number", "count"):
            return None
        if dtype in FLOATS and not any(map(_tells_apart, uses)):
            return None
        # An input that is hashed may hold any number.
        is_sure = whole.role == "number" and any(op.function in _HASHING for op in uses)
    elif dtype in FLOATS:
        if not any(_tells_apart(op) for op in uses):
            turns = any(op.function in ("sin", "cos") for op in uses)
            if are_all and not turns:
                return None  # it is a quantity like any other, and may be rounded
            is_detour = any(one.dtype not in _HALVES for one in flow.graph.roundings.get(ref, ()))
            is_sure &= turns and (is_detour or not is_open)
    elif is_open and ref in flow.maker and flow.maker[ref].function in _GROWING:
        is_sure = False
    is_input = ref is whole.source and dtype == probe_dtype(ref)
    return _Loss(_lost(dtype, (least, most), whole, (low, high), is_input), site, is_sure)


def _lost(
    dtype: str,
    held: tuple[int, int],
    whole: _WholeNumbers,
    reached: tuple[float, float],
    is_input: bool = False,
) -> LostWholeNumber:
    (least, most), (low, high) = held, reached
    number, reach = (most + 1, high) if high > most else (least - 1, low)
    becomes = int(as_dtype(np.array(number), dtype).item())
    return LostWholeNumber(
        dtype, least, most, reach, number, becomes, whole.role, whole.source, is_input
    )


def _uses(flow: DataFlow, ref: Ref) -> tuple[list[Step], bool]:
    """The steps that read a tensor, also through plain arithmetic, and whether all were found."""
    refs, uses = [ref], dict[Step, None]()
    for one in islice(refs, _MOST_FOLLOWED):
        for op in flow.users(one):
            is_plain = (
                isinstance(op.meaning, Pointwise | Cast) and op.results[0].fact.dtype != "bool"
            )
            is_outer = isinstance(op.meaning, PRODUCTS) and 1 in (one.fact.shape or ())[-2:]
            is_passed = is_plain or is_outer or (only_picks(op) and _is_picked(op, one))
            if is_passed and op not in uses and op.function not in ("sin", "cos"):
                refs += op.results[:1]
            uses[op] = None
    return [*uses], len(refs) <= _MOST_FOLLOWED


def _is_picked(op: Step, ref: Ref) -> bool:
    picked: Sequence[Ref] = op.operands if isinstance(op.meaning, Concat) else op.operands[:1]
    return ref in picked


def _tells_apart(op: Step) -> bool:
    """Whether a step's result may jump where a float operand is off by one part in thousands."""
    if not op.operands or op.operands[0].fact.dtype not in FLOATS:
        return False
    if isinstance(op.meaning, Cast):
        return op.meaning.dtype in INTEGERS
    held = [one for ref in op.operands for one in ref.fact.contents or ()]
    numbers = [one for one in held if isinstance(one, int | float)]
    is_small = numbers and all(abs(one) < SMALL_WHOLE for one in numbers)
    return op.function in ("mod", "rem") or (op.function in COMPARISONS and not is_small)
