"""Keeps both models of a comparison loaded, and runs them on sample after sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from tracer.compare.record import Comparison
from tracer.frameworks.runtimes.protocol import Run, RunResult
from tracer.ir.errors import InputError
from tracer.meanings.meaning import Array
from tracer.running.admission import allowed_runtime
from tracer.running.calls import Arrays, Calls, ModelCall, PairFeeder
from tracer.running.data.cutting import CallInputs
from tracer.running.data.reading import SampleStream
from tracer.running.process import RunSettings, Worker

_MOST_KEPT, _MOST_KEPT_BYTES = 32, 256 << 20


class Sample(Struct, frozen=True, eq=False):
    """One call of both models. Its sizes need not be those of the comparison's traces."""

    name: str
    feeds: tuple[dict[str, Array], dict[str, Array]]  # by id, each with its model's own cache
    outputs: tuple[RunResult, RunResult]  # with nothing exposed, and the usual optimisations
    is_made_up: bool
    real: Array | None = None  # for each row and token, False at padding
    step: int = 0  # of a decoder, after the prefill
    filler: int = 0  # rows at the end of a fixed batch, which only repeat the last true one
    count: int = 1  # of the user's samples: the rows of the batch, without those
    previous: Sample | None = None  # the step before


class RunningPair:
    """Two workers, one for each model. A `side` is 0 for before, and 1 for after."""

    def __init__(
        self,
        comparison: Comparison,
        data: SampleStream,
        settings: RunSettings,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        traces = comparison.before, comparison.after
        self._data, self._seed, self._progress = data, settings.seed, progress
        self._names = [allowed_runtime(trace).name for trace in traces]
        self.runtimes = self._names[0], self._names[1]
        self.source = data.source  # what the data is, and how it was read
        self.first: list[Sample] = []  # a few of those that have run, to go through again
        self._room = _MOST_KEPT_BYTES
        self._exposed: list[tuple[Sample, Sequence[str]] | None] = [None, None]  # the last run
        with ExitStack() as stack:
            self._workers = [stack.enter_context(Worker(t.model, settings)) for t in traces]
            self._caller = PairFeeder(comparison, settings.seed, data.first.arrays)
            self._close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    @property
    def uses_seed(self) -> bool:
        return self._caller.maker.has_drawn or not self._data.first.arrays

    def samples(self) -> Iterator[Sample]:
        """Runs the samples one by one. It stops after a sample on which a runtime fails."""
        count = self._data.count if self._data.source else None
        for index, given in enumerate(self._given(), 1):
            if self._progress and not self._data.bar:
                self._progress(f"running sample {index:,}" + (f" of {count:,}" if count else ""))
            for sample in self._steps(given):
                self._keep(sample)
                yield sample
                if any(one.failure for one in sample.outputs):
                    return

    def inner(self, side: int, sample: Sample, addresses: Sequence[str]) -> RunResult:
        """Runs a sample again, and fetches tensors inside the model.

        A new list of addresses loads the model again. A model with variables first repeats the
        earlier steps.
        """
        keeps_state, due = self._caller.keeps_state(side), [sample]
        while keeps_state and (step := due[0].previous):
            if self._exposed[side] == (step, addresses):
                break
            due.insert(0, step)
        for one in due:
            resets = keeps_state and not one.step
            outcome = self._workers[side].run(Run(one.feeds[side], addresses, True, False, resets))
        self._exposed[side] = sample, addresses
        return outcome

    def _given(self) -> Iterator[CallInputs]:
        yield from self._data
        if (maker := self._caller.maker).lacks_whole_row:
            maker.may_pad = False
            yield self._data.first

    def _steps(self, given: CallInputs, is_warm: bool = False) -> Iterator[Sample]:
        name, sample = given.name or f"seed {self._seed}", None
        calls = self._caller.calls(given.arrays, is_warm)
        while call := _next(calls, sample, given.name):
            step = sample.step + 1 if sample else 0
            outputs = self._run(call, is_first=not step)
            failure = outputs[0].failure
            if failure and failure.kind == "refused":
                if step:  # the sequence has reached a limit of the source model itself
                    return
                if cause := self._caller.id_out_of_range(given.arrays):
                    raise InputError(f"{name}: {cause}")
                if not is_warm and self._caller.can_start_warm:
                    yield from self._steps(given, is_warm=True)
                    return
            if given.arrays:
                outputs = _with_sample_name(outputs[0], name), _with_sample_name(outputs[1], name)
            facts = not given.arrays, call.real, step, given.filler, given.rows
            yield (sample := Sample(name, call.feeds, outputs, *facts, previous=sample))

    def _run(self, call: ModelCall, is_first: bool) -> tuple[RunResult, RunResult]:
        for side, worker in enumerate(self._workers):
            resets = is_first and self._caller.keeps_state(side)
            worker.start(Run(call.feeds[side], self._caller.fetched(side), True, True, resets))
        outputs = self._workers[0].finish(), self._workers[1].finish()
        self.runtimes = (
            f"{self._names[0]} {outputs[0].version}" if outputs[0].version else self.runtimes[0],
            f"{self._names[1]} {outputs[1].version}" if outputs[1].version else self.runtimes[1],
        )
        return outputs

    def _keep(self, sample: Sample) -> None:
        """Keeps the first few samples for later. The very first is kept whatever its size."""
        held = (*sample.feeds, *map(_arrays, sample.outputs))
        self._room -= sum(array.nbytes for arrays in held for array in arrays.values())
        is_first = len(self.first) == sample.step and sample.previous in (None, *self.first[-1:])
        if is_first or (self._room >= 0 and len(self.first) < _MOST_KEPT):
            self.first.append(sample)


def _next(calls: Calls, last: Sample | None, name: str) -> ModelCall | None:
    try:
        with suppress(StopIteration):
            return calls.send(list(map(_arrays, last.outputs))) if last else next(calls)
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None
    return None


def _with_sample_name(outcome: RunResult, name: str) -> RunResult:
    """Adds the sample's name to a refusal, since the sample may be at fault."""
    if (failure := outcome.failure) is None or failure.kind != "refused":
        return outcome
    return replace(outcome, failure=replace(failure, message=f"on {name}: {failure.message}"))


def _arrays(outcome: RunResult) -> Arrays:
    return {key: one.array for key, one in outcome.tensors.items() if one.array is not None}
