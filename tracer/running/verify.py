"""Checks a trace against the model's own runtime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice, tee

from msgspec import Struct, field

from tracer import dims
from tracer.analyses.report import Report
from tracer.dims import CauseKind, Dim, Expr, Symbol
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.frameworks.runtimes.protocol import Array, Run, RunResult, RuntimeTensor, WorkerFailure
from tracer.running import process
from tracer.running.addresses import addresses, computed_tensors
from tracer.running.admission import allowed_runtime
from tracer.running.made_up import feeds_for
from tracer.running.sizing import at_sizes, size_choices
from tracer.steps.record import Ref

_MOST_RUNS = 2


class Mismatch(Struct, frozen=True):
    """A tensor whose shape or dtype in the runtime is not the traced one."""

    ref: Ref
    expected: tuple[int | None, ...]  # the traced shape at the run's sizes
    seen: RuntimeTensor


class VerifiedRun(Struct):
    """One run, at one choice of sizes."""

    inputs: Mapping[str, tuple[int, ...]]
    trace: Trace  # at those sizes
    failure: WorkerFailure | None
    checked: int = 0
    vague: int = 0  # of those checked: tensors of which the trace leaves something unknown
    mismatches: list[Mismatch] = field(default_factory=list)

    @property
    def has_false_error(self) -> bool:
        """Whether the trace has an error, although the model ran."""
        return not self.failure and bool(self.trace.errors)


class Verification(Struct):
    """All the runs of `trace verify`."""

    report: Report
    runtime: str
    trials: list[VerifiedRun]
    total: int  # computed tensors in the trace, with those that no runtime shows

    @property
    def verdict(self) -> str:
        if any(trial.mismatches or trial.has_false_error for trial in self.trials):
            return "mismatch"
        if any(not trial.failure and (trial.checked or not self.total) for trial in self.trials):
            return "verified"
        first = self.trials[0]
        is_foreseen = first.trace.errors and first.failure and first.failure.kind != "timeout"
        return "broken" if is_foreseen else "unverified"


def verify(
    report: Report, data: Mapping[str, Array], settings: process.RunSettings
) -> Verification:
    trace = report.trace
    runtime = allowed_runtime(trace)
    sized = _sized_traces(trace)
    wanted = [addresses(one) for _, one in sized]
    runs = [
        Run(feeds_for(one, data, settings.seed), list(own.values()))
        for (_, one), own in zip(sized, wanted)
    ]
    outcomes = process.run_each(trace.model, runs, settings)
    trials = [
        _checked_run(trace, *pair, own, outcome)
        for pair, own, outcome in zip(sized, wanted, outcomes)
    ]
    total = sum(len(computed_tensors(visit)) for visit in sized[0][1].visits())
    return Verification(report, f"{runtime.name} {outcomes[0].version}".strip(), trials, total)


def _sized_traces(trace: Trace) -> list[tuple[dict[str, int], Trace]]:
    """The first choices of sizes that give no error, with their traces. If none does, the first."""
    every, tried = tee((one, at_sizes(trace, one) if one else trace) for one in size_choices(trace))
    valid = (pair for pair in tried if not pair[1].errors)
    return list(islice(valid, _MOST_RUNS)) or [next(every)]


def _checked_run(
    symbolic: Trace,
    sizes: dict[str, int],
    sized: Trace,
    wanted: Mapping[Ref, str],
    outcome: RunResult,
) -> VerifiedRun:
    inputs = {
        value_name(ref.native): tuple([dims.evaluate(dim, sizes) for dim in ref.fact.shape or ()])
        for ref in sized.main.inputs
    }
    trial = VerifiedRun(inputs, sized, outcome.failure)
    seen = outcome.tensors
    shown = [ref for ref, address in wanted.items() if address in seen]
    trial.checked, trial.vague = len(shown), sum(map(_has_unknown_dims, shown))
    # Check both traces: the symbolic one, and the one at these sizes, which may know more.
    wrong = dict(_mismatches(sized, wanted, {}, seen))
    if symbolic is not sized:
        wrong |= dict(_mismatches(symbolic, addresses(symbolic), sizes, seen))
    trial.mismatches = [] if sized.errors else list(wrong.values())
    return trial


def _has_unknown_dims(ref: Ref) -> bool:
    shape = ref.fact.shape
    return shape is None or any(map(dims.unknown_cause, shape))


def _mismatches(
    trace: Trace,
    wanted: Mapping[Ref, str],
    sizes: Mapping[str, int],
    tensors: Mapping[str, RuntimeTensor],
) -> Iterator[tuple[str, Mismatch]]:
    known = dict(sizes)
    for ref, address in wanted.items():
        if (seen := tensors.get(address)) is None:
            continue
        fact = ref.fact
        is_right = None in (fact.dtype, seen.dtype) or fact.dtype == seen.dtype
        if fact.shape is not None:
            is_right &= len(fact.shape) == len(seen.shape)
            # In a loop's frame, tensors from different iterations are seen side by side.
            bound = dict(known) if trace.main.graph.back_edges else known
            is_right &= all(_fits(dim, size, bound) for dim, size in zip(fact.shape, seen.shape))
        if not is_right:
            expected = tuple([_at(dim, known) for dim in fact.shape or ()])
            yield address, Mismatch(ref, expected, seen)


def _at(dim: Dim, known: Mapping[str, int]) -> int | None:
    try:
        return dims.evaluate(dim, known)
    except (KeyError, ZeroDivisionError):
        return None


def _fits(dim: Dim, size: int, known: dict[str, int]) -> bool:
    """Whether a dim can be `size`. A symbol that depends on data keeps the first size seen."""
    if (expected := _at(dim, known)) is not None:
        return expected == size
    if dims.unknown_cause(dim):
        return True
    if isinstance(dim, Expr) and isinstance(symbol := dim.atom, Symbol):
        if symbol.cause.kind is CauseKind.DATA:
            known[symbol] = size
        if symbol.limit is not None and (limit := _at(symbol.limit, known)) is not None:
            return symbol.low <= size <= limit
    return dims.least(dim) <= size <= dims.greatest(dim)
