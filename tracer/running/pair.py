"""Both models of a comparison, loaded, and the samples that they run on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self, TypeAlias

from tracer.compare.record import Comparison
from tracer.frameworks.runtimes.job import Outcome, Run
from tracer.meanings.meaning import Array
from tracer.running.admission import admitted
from tracer.running.feeds import Feeder, both_feeds
from tracer.running.first_call import start_afresh
from tracer.running.process import Settings, Worker

Data: TypeAlias = Mapping[str, Array]
_MOST_KEPT, _MOST_KEPT_BYTES = 32, 256 << 20


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One call of both models. Its sizes need not be those of the comparison's traces."""

    name: str
    feeds: tuple[dict[str, Array], dict[str, Array]]  # by id, each with its model's own cache
    outputs: tuple[Outcome, Outcome]  # with nothing exposed, and the usual optimisations
    is_made_up: bool
    real: Array | None = None  # for each row and token, whether it is no padding
    step: int = 0  # of a decoder, after the prefill


class RunningPair:
    """A side is 0 for before, and 1 for after."""

    def __init__(
        self,
        comparison: Comparison,
        data: Mapping[str, Array],
        settings: Settings,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self._comparison, self._data, self._settings = comparison, data, settings
        self._traces = comparison.before, comparison.after
        self._names = [admitted(trace).name for trace in self._traces]
        self.runtimes = self._names[0], self._names[1]
        self.uses_seed = any(one.id not in data for one in comparison.before.model.graph.inputs)
        self.first: list[Sample] = []  # a few of those that have run, to go through again
        with ExitStack() as stack:
            self._workers = [stack.enter_context(Worker(t.model, settings)) for t in self._traces]
            self._close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def samples(self) -> Iterator[Sample]:
        """Ends after a sample on which a runtime fails."""
        feeders = [Feeder(trace, self._settings.seed) for trace in self._traces]
        feeds = both_feeds(self._comparison, feeders, self._data)
        start_afresh(self._comparison, feeds)
        for worker, trace, given in zip(self._workers, self._traces, feeds):
            wanted = [value.id for value in trace.model.graph.outputs]
            worker.start(Run(given, wanted, keeps_values=True, is_untouched=True))
        outputs = self._workers[0].finish(), self._workers[1].finish()
        names = [f"{name} {one.version}".strip() for name, one in zip(self._names, outputs)]
        self.runtimes = names[0], names[1]
        self.first = [Sample(f"seed {self._settings.seed}", feeds, outputs, not self._data)]
        yield from self.first

    def inner(self, side: int, sample: Sample, addresses: Sequence[str]) -> Outcome:
        """Tensors inside a model. It is loaded anew for each other list of addresses."""
        return self._workers[side].run(Run(sample.feeds[side], addresses, keeps_values=True))
