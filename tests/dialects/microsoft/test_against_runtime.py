"""Each op runs in onnxruntime as drawn, and again with each size of each input changed."""

import random

import pytest

from tests.dialects.microsoft import cases, ml_cases
from tests.dialects.onnx.oracle import assert_agrees, assert_same_values

CASES = [
    pytest.param(case, id=f"{family.__name__}-{index}-{case.op}-{seed}")
    for seed in range(2)
    for family in (*cases.FAMILIES, *ml_cases.FAMILIES)
    for index, case in enumerate(family(random.Random(seed)))
]

# These have shapes alone, in at least one result.
WITHOUT_VALUES = """
AttnLSTM BifurcationDetector BranchwiseRMSNorm CausalConvWithState CropAndResize DynamicTimeWarping
EmbedLayerNormalization EngramGate GatedAdd GatedDeltaNet GatedRMSNorm HyperConnectionPostMix
HyperConnectionPreMix Inverse MaxpoolWithMask MoEGroupRouter MurmurHash3 NGramHashMapping
NGramRepeatBlock SkipLayerNormalization SkipSimplifiedLayerNormalization Tokenizer Unique
VarlenCausalConvWithState VarlenNGramHashMapping WordConvEmbedding
"""


def has_other_values(case):
    """One kernel rounds its state to 8 bits, and one leaves an odd head's last element unset."""
    is_odd = case.op == "RotaryEmbedding" and case.operands[0][-1] % 2
    return is_odd or case.op == "DynamicQuantizeLSTM"


@pytest.mark.parametrize("case", CASES)
def test_shapes_values_and_refusals_agree_with_onnxruntime(case):
    real = assert_agrees(case.model(), case.sizes(), case.data_sizes)
    assert real
    if not has_other_values(case):
        may_lack = case.op in WITHOUT_VALUES.split() or case.domain == "ai.onnx.ml"
        tolerance = 1 if case.op.startswith("QLinear") else 1e-4  # a half may round either way
        assert_same_values(case.model(), case.sizes(), real, may_lack, tolerance)
    for variant in case.variants():
        assert_agrees(variant.model(), variant.sizes(), case.data_sizes)
