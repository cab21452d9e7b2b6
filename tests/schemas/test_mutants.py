"""One type is changed in a sound model: we find a misfit exactly where the loader refuses one."""

import random
import re

import pytest

import tracer
from tests.schemas.mutants import MUTANTS

SEEDS = range(40)
# Refusals that docs/types.md does not promise to find, and those for a lack of kernels.
UNCHECKED = {
    "tflite": "input->type != kTfLite|SVDF|Mfcc|Spectrogram|COMPLEX|QUANTIZE|not supported",
    "stablehlo": "comparator block argument",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MUTANTS)
def test_both_directions(name, tmp_path):
    found = 0
    for seed in SEEDS:
        if not (made := MUTANTS[name](random.Random(seed), tmp_path)):
            continue
        path, refusal = made
        errors = [
            one for one in tracer.trace(path).to_json()["diagnostics"] if one["severity"] == "error"
        ]
        is_misfit = any(
            one["code"] in ("type-mismatch", "type-not-allowed", "wrong-declared-type")
            for one in errors
        )
        assert refusal or not is_misfit, (seed, errors)
        if re.search("(?i)type", refusal) and not re.search(UNCHECKED.get(name, "$^"), refusal):
            assert errors, (seed, refusal)
        found += is_misfit
    assert found >= len(SEEDS) // 5
