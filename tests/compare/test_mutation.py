"""Converts models for real, changes one thing at a time, and lets the runtimes be the judge."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import tracer
from tests.compare import conversions, onnx_mutants, openvino_mutants, tflite_mutants
from tests.compare.conversions import (
    onnx_source,
    tensorflow_source,
    to_openvino,
    to_optimised,
    to_tflite,
)
from tests.compare.mutants import by_turns, distance
from tracer.compare.models import compare
from tracer.engine.record import Options
from tracer.render.diff.document import diff_document

MUTANTS = 40  # of each conversion
FORMATS = {".onnx": onnx_mutants, ".tflite": tflite_mutants, ".xml": openvino_mutants}

segmenter = partial(onnx_source, text=conversions.SEGMENTER, shapes=conversions.SEGMENTER_WEIGHTS)
encoder = partial(onnx_source, text=conversions.ENCODER, shapes=conversions.ENCODER_WEIGHTS)

# The source, the converter, and the share of the output's range that its rounding may take.
CONVERSIONS = {
    "segmenter-onnxruntime": (segmenter, to_optimised, 1e-4),
    "segmenter-openvino": (segmenter, to_openvino, 1e-4),
    "encoder-onnxruntime": (encoder, to_optimised, 1e-4),
    "encoder-openvino-float16": (encoder, partial(to_openvino, precision="float16"), 5e-3),
    "classifier-openvino": (tensorflow_source, to_openvino, 1e-4),
    "classifier-tflite": (tensorflow_source, to_tflite, 1e-4),
    "classifier-tflite-float16": (tensorflow_source, partial(to_tflite, precision="float16"), 5e-3),
    "classifier-tflite-int8": (tensorflow_source, partial(to_tflite, precision="int8"), 5e-2),
}


@dataclass
class Conversion:
    before: Path
    after: Path
    format: ModuleType
    x: np.ndarray
    expected: list[np.ndarray]
    rounding: float

    def error(self, path):
        return distance(self.expected, self.format.run(path, [self.x]))

    def diff(self, path):
        return diff_document(compare(tracer.load(self.before), tracer.load(path), Options()))

    def faults(self):
        """Yields each mutant that runs and alters the outputs, with the diff's answer."""
        path, left = self.after.with_stem("mutant"), MUTANTS
        for mutant in by_turns(self.format.mutants(self.after, [self.x]), seed=0):
            mutant.save(path)
            error = 0
            with suppress(Exception):  # each runtime refuses a model with exceptions of its own
                error = self.error(path)
            if error > self.rounding:
                yield mutant, self.diff(path)
                if not (left := left - 1):
                    return


@pytest.fixture(scope="module", params=CONVERSIONS)
def conversion(request, tmp_path_factory):
    source, convert, rounding = CONVERSIONS[request.param]
    before, x, expected = source(tmp_path_factory.mktemp(request.param))
    after = convert(before)
    return Conversion(before, after, FORMATS[after.suffix], x, expected, rounding)


@pytest.fixture(scope="module")
def faults(conversion):
    found = list(conversion.faults())
    assert len(found) >= MUTANTS // 2
    return found


def test_a_faithful_conversion_is_the_same(conversion):
    assert conversion.error(conversion.after) < conversion.rounding
    assert conversion.diff(conversion.after)["verdict"] == "same"


def test_a_change_that_alters_the_outputs_is_never_the_same(faults):
    assert not [(one.kind, one.blame) for one, answer in faults if answer["verdict"] == "same"]


def test_at_most_one_change_in_ten_is_undecided(faults):
    undecided = [
        (one.kind, one.blame) for one, answer in faults if answer["verdict"] == "undecided"
    ]
    assert len(undecided) <= len(faults) / 10, undecided


def test_the_blame_lands_on_the_changed_op(faults):
    firsts = [
        (one.kind, one.blame, answer["differences"][0]["after"])
        for one, answer in faults
        if answer["verdict"] == "different"
    ]
    assert not [(kind, blame, first) for kind, blame, first in firsts if not {*blame} & {*first}]
