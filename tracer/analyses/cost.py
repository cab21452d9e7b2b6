"""Parameters, multiply-accumulates and activation memory, as formulas in the input sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from msgspec import Struct, field

from tracer import dims
from tracer.analyses.parameters import constants_of, parameter_counts, stored_bytes
from tracer.dialects.registry import rule_for
from tracer.dims import CauseKind, Dim
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Copy
from tracer.meanings.meaning import Meaning
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, TracedBody, Visit

# Where sizes are free, the peak is looked for with a batch of 1 and every other size at this.
TYPICAL_SIZE = 256


class OpCost(Struct):
    """What one op costs, or a sum of that over several ops."""

    ops: int = 0
    parameters: int = 0
    parameter_bytes: int = 0
    macs: Dim = 0
    uncounted: int = 0  # ops whose MACs are not known, and so are missing from the sum


class PeakMemory(Struct):
    """The most bytes of activations that are alive at once, and the op at which that happens."""

    byte_count: Dim
    at: Visit
    probe: dict[str, int] = field(default_factory=dict)  # the sizes at which this op is the peak


def is_opaque(visit: Visit) -> bool:
    """Whether the trace cannot see what an op does: a delegate, a custom call, an unknown op."""
    if any(_hides_work(step.meaning) for step in visit.steps):
        return True
    causes = [ref.origin for ref in visit.outputs if ref and ref.origin and not ref.step]
    if any(cause.kind is CauseKind.UNKNOWN_OP and cause.site is visit for cause in causes):
        return True
    return bool(visit.inputs) and not visit.steps and rule_for(visit.node)[0] is None


def _has_no_macs(visit: Visit) -> bool:
    """Whether an op certainly has no MACs. This is a quick test that most ops pass."""
    for step in visit.steps:
        if type(step.meaning).macs is not Meaning.macs or type(step.meaning) in (ShapeOnly, Stated):
            return False
    return bool(visit.steps) and all(ref and ref.step for ref in visit.outputs)


def _hides_work(meaning: Meaning) -> bool:
    if type(meaning) is ShapeOnly:
        return meaning.cost == "?"
    return type(meaning) is Stated and meaning.hides_work


def _is_unfinished(visit: Visit) -> bool:
    """Whether an op's rule gave up, so that its steps may lack a product."""
    lost = [ref for ref in visit.outputs if ref and ref.origin and not (ref.step or ref.constant)]
    # A kernel's scratch space, such as a batch norm's reserve, has no shape by design.
    lost = [ref for ref in lost if not (ref.fact.cause and ref.fact.cause.kind is CauseKind.KERNEL)]
    return bool(visit.inputs) and not visit.bodies and any(not ref.fact.contents for ref in lost)


def own_macs(visit: Visit) -> Dim | None:
    """The multiply-accumulates of an op, without those of its bodies; None if unknown."""
    if is_opaque(visit) or _is_unfinished(visit):
        return None
    total: Dim = 0
    for step in visit.steps:
        if type(step.meaning).macs is not Meaning.macs and step.results:
            facts = [ref.fact for ref in (step.results[0], *step.operands)]
            if any(fact.shape is None for fact in facts):
                return None
            total += step.meaning.macs(*facts)
    return None if dims.unknown_cause(total) else total


def with_data_sizes(trace: Trace, amount: Dim) -> Dim:
    """A cost with the user's values for the sizes that depend on data."""
    sizes = trace.options.data_sizes
    return dims.substitute(trace.knowledge.resolve(amount), sizes) if sizes else amount


def byte_count(ref: Ref) -> Dim | None:
    shape, bits = ref.fact.shape, bit_width(ref.fact.dtype)
    if shape is None or bits is None or any(map(dims.unknown_cause, shape)):
        return None
    return dims.ceil_div(dims.product(shape) * bits, 8)


def op_costs(trace: Trace) -> dict[Visit, OpCost]:
    """What each op costs. A loop's body counts for each iteration, and each arm once."""
    found: dict[Visit, OpCost] = {}
    for visit, times in _with_run_counts(trace.main, 1):
        if _has_no_macs(visit):
            found[visit] = OpCost(1)
            continue
        macs = own_macs(visit)
        if macs is None or (macs != 0 and dims.unknown_cause(times)):
            found[visit] = OpCost(ops=1, uncounted=1)
        else:
            found[visit] = OpCost(ops=1, macs=with_data_sizes(trace, macs * times))
    users = _first_users(trace.graph)
    readers = {one: visit for visit in reversed(found) for one in constants_of(visit)}
    for constant, count in parameter_counts(trace, list(readers)).items():
        user = users.get(constant)
        if reader := user if user in found else readers.get(constant):
            found[reader].parameters += count
            found[reader].parameter_bytes += stored_bytes(constant)
    return found


def total_cost(shares: Iterable[OpCost]) -> OpCost:
    total, macs = OpCost(), []
    for share in shares:
        total.ops += share.ops
        total.parameters += share.parameters
        total.parameter_bytes += share.parameter_bytes
        macs.append(share.macs)
        total.uncounted += share.uncounted
    total.macs = dims.add_up(macs)
    return total


def costs_by(shares: Mapping[Visit, OpCost], key: Callable[[Visit], str]) -> dict[str, OpCost]:
    """The total cost for each value of `key`."""
    groups: defaultdict[str, list[OpCost]] = defaultdict(list)
    for visit, share in shares.items():
        groups[key(visit)].append(share)
    return {name: total_cost(members) for name, members in groups.items()}


def _first_users(graph: StepGraph) -> dict[Constant, Visit]:
    """For each constant, the first op that applies it to data, and does not only cast it."""
    users: dict[Constant, Visit] = {}
    fed = {ref for ref in graph.inputs if ref.constant is None}
    seen: set[Ref] = set()
    for step in graph.steps:
        if fed.isdisjoint(step.operands):
            continue
        fed.update(step.results)
        pending = list(step.operands)
        while pending:
            if (ref := pending.pop()) in fed or ref in seen:
                continue
            seen.add(ref)
            if ref.constant:
                users.setdefault(ref.constant, step.site)
            elif maker := graph.maker.get(ref):
                pending += maker.operands
    return users


def _with_run_counts(body: TracedBody, times: Dim) -> Iterator[tuple[Visit, Dim]]:
    """Each op of a body and of the bodies inside it, with how many times it runs."""
    for visit in body.visits:
        if not visit.is_constant:
            yield visit, times
            for inner in visit.bodies:
                yield from _with_run_counts(
                    inner, times * (1 if inner.runs is None else inner.runs)
                )


def peak_memory(trace: Trace) -> PeakMemory | None:
    """The most activation bytes that are alive at once, in the file's order and with no reuse."""
    visits = [visit for visit in trace.visits() if not visit.is_constant and not visit.bodies]
    ends: dict[Ref, int] = {}
    starts = dict.fromkeys(trace.main.inputs, 0)
    for place, visit in enumerate(visits):
        for ref in map(_memory_owner, filter(None, (*visit.inputs, *visit.outputs))):
            starts.setdefault(ref, place)
            ends[ref] = place
    ends |= {_memory_owner(ref): len(visits) for ref in trace.main.outputs}
    probe = typical_sizes(trace)
    cached: dict[int, tuple[Dim | None, int]] = {}  # by id(fact); many tensors share a fact
    known: dict[Ref, Dim] = {}
    changes = [0] * (len(visits) + 2)
    for ref, start in starts.items():
        if ref.origin and not ref.constant:
            if id(ref.fact) not in cached:
                cached[id(ref.fact)] = _bytes_at(trace, ref, probe)
            size, amount = cached[id(ref.fact)]
            if size is not None:
                known[ref] = size
                changes[start] += amount
                changes[ends.get(ref, 0) + 1] -= amount
    totals = list(accumulate(changes))[: len(visits)]
    if not known or not totals:
        return None
    place = totals.index(max(totals))
    alive = [size for ref, size in known.items() if starts[ref] <= place <= ends.get(ref, 0)]
    used = {str(one) for size in alive for one in dims.symbols(size)}
    sizes = {name: size for name, size in probe.items() if name in used}
    return PeakMemory(dims.add_up(alive), visits[place], sizes)


def _bytes_at(trace: Trace, ref: Ref, probe: dict[str, int]) -> tuple[Dim | None, int]:
    """A tensor's bytes as a formula, and as a number at the sizes in `probe`."""
    if (size := byte_count(ref)) is None:
        return None, 0
    size = with_data_sizes(trace, size)
    return size, dims.evaluate(size, probe) if _is_defined(size, probe) else 0


def _memory_owner(ref: Ref) -> Ref:
    """The tensor whose memory this one uses. A copy, such as a call's result, has none."""
    while ref.step and isinstance(ref.step.meaning, Copy):
        ref = ref.step.operands[0]
    return ref


def typical_sizes(trace: Trace) -> dict[str, int]:
    """A typical value for every symbol, within its bounds. Formulas are compared at these."""
    reads = [step.results[0] for state in trace.graph.state for step in state.readers]
    shapes = [ref.fact.shape or () for ref in (*trace.main.inputs, *reads)]
    batches = {one for shape in shapes if len(shape) > 1 for one in dims.symbols(shape[0])}
    sizes = {}
    for name, made in trace.knowledge.symbols.items():
        now, usual = trace.knowledge.resolve(made), 1 if name in batches else TYPICAL_SIZE
        sizes[name] = int(max(min(usual, dims.greatest(now)), dims.least(now)))
    return sizes


def at_typical_sizes(trace: Trace, amount: Dim) -> tuple[int, dict[str, int]] | None:
    """A formula's value at typical sizes, and those sizes. None if the model fails there."""
    names = set(dims.symbols(amount))
    sizes = {name: size for name, size in typical_sizes(trace).items() if name in names}
    if not sizes or not _is_defined(amount, sizes):
        return None
    for one in trace.requirements:
        needs = {*dims.symbols(one.left), *dims.symbols(one.right)}
        if needs <= sizes.keys() and not one.holds_at(sizes):
            return None
    return dims.evaluate(amount, sizes), sizes


def _is_defined(size: Dim, probe: dict[str, int]) -> bool:
    try:
        return dims.evaluate(size, probe) >= 0
    except (KeyError, ZeroDivisionError):
        return False
