"""Parameters, multiply-accumulates and activation memory, as formulas in the input sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from tracer import dims
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Copy
from tracer.meanings.meaning import Meaning
from tracer.steps.record import Body, Ref, Visit

# Where sizes are free, the peak is looked for with a batch of 1 and every other size at this.
PROBE_SIZE = 256
_MOST_CARRIED = 16  # weights that are decoded into one tensor


@dataclass(slots=True)
class Share:
    ops: int = 0
    parameters: int = 0
    parameter_bytes: int = 0
    macs: Dim = 0
    uncounted: int = 0  # ops whose MACs are missing from the sum, because a shape is unknown


@dataclass(slots=True)
class Peak:
    byte_count: Dim
    at: Visit
    probe: dict[str, int] = field(default_factory=dict)  # the sizes at which this op is the peak


def is_parameter(constant: Constant) -> bool:
    """Axes, pads and shapes are constants too, and are not learned."""
    is_quantised_bias = constant.dtype == "int32" and len(constant.shape) == 1 and constant.size > 8
    return is_quantised_bias or constant.dtype not in ("int32", "int64", "bool", "string")


def constants_of(*visits: Visit) -> list[Constant]:
    """The constants that some ops read: as operands, or as a variable's stored value."""
    operands = [ref.constant for visit in visits for ref in visit.inputs if ref and ref.constant]
    tables = [v.node.attributes for v in visits if v.node.attributes and not v.is_constant]
    return operands + [one for table in tables for one in table.values() if type(one) is Constant]


def stored_constants(trace: Trace) -> list[Constant]:
    """Each constant that an op reads, once."""
    return list(dict.fromkeys(constants_of(*trace.visits())))


def own_macs(visit: Visit) -> Dim | None:
    """The multiply-accumulates of an op, without those of its bodies; None if unknown."""
    total: Dim = 0
    for step in visit.steps:
        if type(step.meaning).macs is not Meaning.macs and step.results:
            facts = [ref.fact for ref in (step.results[0], *step.operands)]
            if any(fact.shape is None for fact in facts):
                return None
            total += step.meaning.macs(*facts)
    return None if dims.unknown_cause(total) else total


def byte_count(ref: Ref) -> Dim | None:
    shape, bits = ref.fact.shape, bit_width(ref.fact.dtype)
    if shape is None or bits is None or any(map(dims.unknown_cause, shape)):
        return None
    return dims.ceil_div(dims.product(shape) * bits, 8)


def shares(trace: Trace, key: Callable[[Visit], str]) -> dict[str, Share]:
    """The costs by group. Every arm of a branch counts once."""
    found: defaultdict[str, Share] = defaultdict(Share)
    for visit, times in _weighted(trace.main, 1):
        share = found[key(visit)]
        share.ops += 1
        macs = own_macs(visit)
        if macs is None or (macs != 0 and dims.unknown_cause(times)):
            share.uncounted += 1
        else:
            share.macs += macs * times
    for constant, visit in _users(trace).items():
        share = found[key(visit)]
        share.parameters += constant.size
        share.parameter_bytes += constant.byte_count
    return dict(found)


def _users(trace: Trace) -> dict[Constant, Visit]:
    """For each parameter, the first op that applies it to data, past those that read or cast it."""
    users: dict[Constant, Visit] = {}
    waiting: set[Constant] = set()  # so far only read or decoded
    carried: dict[Ref, list[Constant]] = {}
    for visit in trace.visits():
        if visit.is_constant or visit.bodies:
            continue
        operands = [_stored_in(ref) for ref in visit.inputs if ref]
        own = [one for one in constants_of(visit) if is_parameter(one)]
        weights = [*own, *[one for ref in operands for one in carried.get(ref, ())]]
        only_decodes = bool(weights) and all(ref.constant or ref in carried for ref in operands)
        for constant in weights:
            if constant not in users or (constant in waiting and not only_decodes):
                users[constant] = visit
                if only_decodes:
                    waiting.add(constant)
                else:
                    waiting.discard(constant)
        if only_decodes:
            kept = list(dict.fromkeys(weights))[:_MOST_CARRIED]
            carried |= {_stored_in(ref): kept for ref in visit.outputs if ref}
    return users


def _weighted(body: Body, times: Dim) -> Iterator[tuple[Visit, Dim]]:
    for visit in body.visits:
        if not visit.is_constant:
            yield visit, times
            for inner in visit.bodies:
                yield from _weighted(inner, times * (1 if inner.runs is None else inner.runs))


def peak_memory(trace: Trace) -> Peak | None:
    """The most activation bytes that are alive at once, in the file's order and with no reuse."""
    visits = [visit for visit in trace.visits() if not visit.is_constant and not visit.bodies]
    ends = {_stored_in(ref): len(visits) for ref in trace.main.outputs}
    starts = dict.fromkeys(trace.main.inputs, 0)
    for place, visit in enumerate(visits):
        for ref in map(_stored_in, filter(None, (*visit.inputs, *visit.outputs))):
            starts.setdefault(ref, place)
            ends[ref] = max(ends.get(ref, 0), place)
    sizes = {ref: byte_count(ref) for ref in starts if ref.origin and not ref.constant}
    known = {ref: size for ref, size in sizes.items() if size is not None}
    probe = _probe(trace)
    changes = [0] * (len(visits) + 2)
    for ref, size in known.items():
        amount = dims.evaluate(size, probe) if _is_defined(size, probe) else 0
        changes[starts[ref]] += amount
        changes[ends.get(ref, 0) + 1] -= amount
    totals = list(accumulate(changes))[: len(visits)]
    if not known or not totals:
        return None
    place = totals.index(max(totals))
    alive = [size for ref, size in known.items() if starts[ref] <= place <= ends.get(ref, 0)]
    used = {str(one) for size in alive for one in dims.symbols(size)}
    return Peak(sum(alive), visits[place], {name: n for name, n in probe.items() if name in used})


def _stored_in(ref: Ref) -> Ref:
    """A copy, such as a call's result, takes no memory of its own."""
    while ref.step and isinstance(ref.step.meaning, Copy):
        ref = ref.step.operands[0]
    return ref


def _probe(trace: Trace) -> dict[str, int]:
    shapes = [ref.fact.shape or () for ref in trace.main.inputs]
    batches = {one for shape in shapes if len(shape) > 1 for one in dims.symbols(shape[0])}
    return {
        str(one): int(max(min(1 if one in batches else PROBE_SIZE, one.high), one.low))
        for one in trace.knowledge.made()
    }


def _is_defined(size: Dim, probe: dict[str, int]) -> bool:
    try:
        return dims.evaluate(size, probe) >= 0
    except (KeyError, ZeroDivisionError):
        return False
