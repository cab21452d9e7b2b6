"""Converts a drawn model, changes one thing at a time, and holds the diff against the runtimes."""

from dataclasses import dataclass, field

import numpy as np

import tracer
from tests.compare.mutation.converters import CONVERTERS
from tests.compare.mutation.decoders import decoder
from tests.compare.mutation.mutants import by_turns, distance
from tests.compare.mutation.runner import format_of
from tests.compare.mutation.tensorflow_models import mobile, streaming
from tests.compare.mutation.torch_models import convolutional, detector, encoder, recurrent
from tracer.compare.models import compare
from tracer.engine.record import Options
from tracer.render.diff.document import diff_document

_PLAIN = ["onnxruntime", "openvino", "openvino-float16"]
_COMPRESSED = ["onnxruntime-int4", "onnxruntime-int8-weights", "openvino-int4"]
_STATEFUL = ["openvino-stateful", "openvino-stateful-twice"]
_TFLITE = ["tflite", "tflite-float16", "tflite-int8-weights"]
# What draws an architecture from a seed, and the converters that take it.
FAMILIES = {
    "convolutional": (convolutional, [*_PLAIN, "onnxruntime-int8"]),
    "detector": (detector, _PLAIN),
    "recurrent": (recurrent, [*_PLAIN, "onnxruntime-int8-weights", *_STATEFUL]),
    "encoder": (encoder, [*_PLAIN, *_COMPRESSED]),
    "decoder": (decoder, [*_PLAIN, *_COMPRESSED, *_STATEFUL]),
    "mobile": (mobile, [*_TFLITE, "tflite-int8", "openvino"]),
    "streaming": (streaming, _TFLITE),
}

# Shares of an output's range. Between the two, any verdict will do.
UNCHANGED, ALTERED = 1e-6, 2e-3
LARGEST_GROUP = 24  # of after's ops in the first difference
# A wrong size is told at the op that cannot take it, which may be well past the one that made it.
BREAKS = ("shape-error", "pinned-dim", "size-limit")


@dataclass
class Outcome:
    kind: str
    blame: list[str]
    effect: str  # the runtime's word: "altered", "slight" or "unchanged"
    answer: dict = field(repr=False)

    @property
    def verdict(self):
        return self.answer["verdict"]

    @property
    def first(self):
        return [*self.answer["differences"], *self.answer["undecided"], {}][0]

    @property
    def is_missed(self):
        """A source whose state is an input has no initial value: its caller gives one."""
        is_told = self.kind == "state-initial" and "initial state" in str(self.answer["conditions"])
        return self.effect == "altered" and self.verdict == "same" and not is_told

    @property
    def is_unconfirmed(self):
        return self.effect == "unchanged" and self.verdict == "different"

    @property
    def is_misplaced(self):
        if self.verdict != "different" or not self.blame:
            return False
        ops = self.first["after"]
        is_placed = self.first["kind"] in BREAKS or {*self.blame} & {*ops}
        return len(ops) > LARGEST_GROUP or not is_placed


class Conversion:
    def __init__(self, runner, folder, family, seed, converter):
        self.seed, self.source = seed, FAMILIES[family][0](folder, seed)
        self.after = CONVERTERS[converter](self.source)
        self._runner = runner
        self.labels, self.results = self._run(self.after)
        assert self.results and all(self.results), "the conversion does not run"
        expected = self.source.expected[:1]
        last = self.results[0][-1]
        self.error = min(distance(expected, [one]) for one in last)
        # Where the data is rounded too, a change must stand out from that, on ordinary inputs.
        self.rounds_data = "int8" in converter

    def _run(self, path):
        runs = self.source.runs
        return self._runner.results(
            path, runs, [self.source.caches(len(run[0][0])) for run in runs]
        )

    def effect(self, path):
        """What a change does to the conversion's results; None if it never runs."""
        labels, results = self._run(path)
        if not any(results):
            return None
        gaps = [
            max(map(distance, ours, theirs)) if theirs else np.inf
            for ours, theirs in zip(self.results, results)
        ]
        is_altered = gaps[0] > 3 * self.error + ALTERED if self.rounds_data else max(gaps) > ALTERED
        if is_altered or np.inf in gaps or labels != self.labels:
            return "altered"
        return "slight" if max(gaps) > UNCHANGED else "unchanged"

    def diff(self, path):
        return diff_document(compare(tracer.load(self.source.path), tracer.load(path), Options()))

    def mutants(self, count):
        """Yields mutants that run, each with its effect and its file, which the next overwrites."""
        call = self.source.runs[0][0]
        arrays, path = [*call, *self.source.caches(len(call[0]))], self.after.with_stem("mutant")
        for mutant in by_turns(format_of(path).mutants(self.after, arrays), self.seed):
            mutant.save(path)
            if effect := self.effect(path):
                yield mutant, effect, path
                if not (count := count - 1):
                    return
