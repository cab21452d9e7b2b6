"""Long columns are read with NumPy and short ones with lists. Both must read a file alike."""

import random
import subprocess
import sys

import pytest

import tracer
from tests.fuzz.mutations import mutated
from tests.fuzz.target import SAMPLES, SEEDS
from tracer.formats.detect import read
from tracer.formats.source import Choices, Source
from tracer.wire import flatcolumns

FILES = [SAMPLES / name for name in ("mobilenet.tflite", "attention.ort", "classifier.pte")]


def outcome(data):
    """A file with two faults may be refused for either, so the wording is left out."""
    try:
        document = tracer.trace(read(Source(data), Choices())).to_json()
    except tracer.InputError:
        return None
    return document["ops"], document["constants"], [one["code"] for one in document["diagnostics"]]


@pytest.mark.parametrize("path", [*FILES, SEEDS / "rarities.tflite"], ids=lambda path: path.name)
def test_arrays_and_lists_agree_on_sound_and_damaged_files(path, monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG")
    data, generator = path.read_bytes(), random.Random(0)
    copies = [data, *[mutated(data, generator) for _ in range(25)]]
    outcomes = []
    for least_rows in (0, sys.maxsize):
        monkeypatch.setattr(flatcolumns, "_WORTH_IMPORTING", least_rows)
        monkeypatch.setattr(flatcolumns, "_WORTH_CALLING", least_rows)
        outcomes.append([outcome(copy) for copy in copies])
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] is not None
    assert None in outcomes[0]


def test_a_small_file_is_read_without_numpy():
    script = (
        "import sys, tracer; [*map(tracer.load, sys.argv[1:])]; sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *FILES], check=True)
