"""After one change in a sound model, a trace has an error just where the real loader refuses."""

from collections import Counter
from importlib import import_module

import pytest

from tests.invalid.verdicts import disagreement, drawn

SEEDS = {
    "onnx": range(300),
    "tensorflow": range(100, 200),
    "tflite": range(300),
    "openvino": range(200),
    "stablehlo": range(110, 250),
}
CRASH_THE_RUNTIME = {"onnx": [55], "openvino": [74]}
# Refusals by the checks of one kernel, which a trace does not know. docs/limits.md says so.
UNSEEN = {"tflite": {25, 55, 80, 98, 218, 275}}


@pytest.mark.parametrize("name", SEEDS)
def test_errors_are_the_loaders_refusals(name, tmp_path):
    module, seeds = import_module(f"tests.invalid.{name}_changes"), SEEDS[name]
    verdicts, wrong = Counter(), {}
    for seed in seeds:
        if seed not in CRASH_THE_RUNTIME.get(name, ()) and (trial := drawn(module, seed, tmp_path)):
            verdicts[trial.verdict] += 1
            if said := disagreement(trial):
                wrong[seed] = said
    unseen = {seed for seed, said in wrong.items() if said.startswith("no error")}
    assert wrong.keys() == unseen <= UNSEEN.get(name, set()), wrong
    assert verdicts["refused"] >= len(seeds) // 5 and verdicts["runs"] >= len(seeds) // 20
