"""Each op runs in TensorFlow, and its traced shapes, dtypes and values are the real ones."""

import pytest

from tests.dialects.tensorflow import (
    dense_cases,
    gradient_cases,
    quantized_cases,
    random_cases,
    setting_cases,
    sparse_cases,
    string_cases,
)

DENSE = dense_cases.CASES + gradient_cases.CASES

OTHERS = string_cases.CASES + sparse_cases.CASES + quantized_cases.CASES + random_cases.CASES

# Of the ops on dense numbers.
WITHOUT_VALUES = """
    AdjustHue ApproxTopK BandedTriangularSolve BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0
    BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Betainc CTCBeamSearchDecoder
    CTCGreedyDecoder CTCLoss Dawsn Digamma DrawBoundingBoxes DrawBoundingBoxesV2 Eig Empty Expint
    ExtractGlimpse ExtractGlimpseV2 FractionalAvgPool FractionalMaxPool FresnelCos FresnelSin
    HistogramFixedWidth Igamma IgammaGradA Igammac ImageProjectiveTransformV2
    ImageProjectiveTransformV3 IsotonicRegression KMC2ChainInitialization
    KmeansPlusPlusInitialization Lu MatrixLogarithm MatrixSolveLs MatrixSquareRoot Mfcc Ndtri
    NearestNeighbors Polygamma PopulationCount Qr RandomGammaGrad SampleDistortedBoundingBox
    SampleDistortedBoundingBoxV2 ScaleAndTranslate SelfAdjointEigV2 Spence
    StatelessSampleDistortedBoundingBox Svd TridiagonalMatMul TridiagonalSolve Zeta
"""


def name_of(case):
    return case.op


@pytest.mark.parametrize("case", DENSE + OTHERS, ids=name_of)
def test_shapes_dtypes_and_values_are_tensorflows(case, tmp_path):
    has_values = case.assert_agrees(tmp_path)
    assert has_values or case not in dense_cases.CASES or case.op in WITHOUT_VALUES.split()


@pytest.mark.parametrize("case", setting_cases.CASES, ids=name_of)
def test_values_follow_every_setting(case, tmp_path):
    with case.build().running() as run:
        assert case.assert_computed(tmp_path, run, run(case.feeds))
