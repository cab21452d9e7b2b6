"""The tables of counts and enums are what their script writes from the installed loaders."""

from pathlib import Path

import pytest

from tests.invalid.make import MAKERS, TFLITE_BY_HAND
from tracer.engine.validity.probed import FOLDER

# Probing every op takes a minute. These have the rows and the cases that are stated by hand.
OPS = {
    "tflite": [*TFLITE_BY_HAND, "ADD", "BROADCAST_TO", "TRANSPOSE_CONV"],
    "openvino": ["Const", "Einsum", "MVN", "Pad", "Relu", "ROIPooling", "ReorgYolo"],
    "stablehlo": None,
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_table_is_what_its_loader_answers(name):
    source, *kept = Path(FOLDER, f"{name}.txt").read_text(encoding="utf-8").splitlines()
    installed, *made = MAKERS[name](OPS[name])
    if source != installed:
        pytest.skip(f"the table is {source[2:]}: run `python -m tests.invalid.make {name}`")
    assert [one for one in kept if not OPS[name] or one.split()[0] in OPS[name]] == made
