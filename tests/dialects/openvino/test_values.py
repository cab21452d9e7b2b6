"""Single ops with random attributes, on awkward inputs: the values are the CPU plugin's."""

import os
import random

import numpy as np
import pytest

from tests.dialects.awkward import assert_same
from tests.dialects.openvino.cases import feeds
from tests.dialects.openvino.loops import iterator, loop
from tests.dialects.openvino.makers.every import MAKERS
from tests.dialects.openvino.oracle import finished, loaded, results
from tests.dialects.openvino.test_against_runtime import built
from tests.dialects.openvino.writer import Net
from tests.values import evaluator_of, sized_trace
from tracer.steps.record import visits_of

SEEDS = int(os.environ.get("OPENVINO_TEST_SEEDS", "5"))
# These have many attributes that bear on each other.
FACTORS = {
    "Interpolate": 15,
    "AvgPool": 5,
    "MaxPool": 4,
    "DeformableConvolution": 2,
    "GridSample": 3,
}
SHAPES_ONLY = """
NMSRotated MatrixNms MulticlassNms PSROIPooling DeformablePSROIPooling ROIAlignRotated
PriorBox PriorBoxClustered DetectionOutput Proposal RegionYolo ReorgYolo GenerateProposals
ExperimentalDetectronGenerateProposalsSingleImage ExperimentalDetectronDetectionOutput
ExperimentalDetectronPriorGridGenerator ExperimentalDetectronROIFeatureExtractor
ExperimentalDetectronTopKROIs GroupedMatMul SparseAttention SparseAttentionIndexer QSAPrepare
CTCGreedyDecoder CTCGreedyDecoderSeqLen CTCLoss GatherTree RandomUniform Multinomial Histc
EmbeddingSegmentsSum SegmentMax SparseFillEmptyRows BinaryConvolution NV12toRGB NV12toBGR I420toRGB
I420toBGR RGBtoNV12 BGRtoNV12
"""


def compared(op, case, folder, seed=0):
    """Whether the trace had values to compare. An unread attribute means that it claims none."""
    net, _ = built(op, case)
    if (model := loaded(net)) is None:
        return False
    given = feeds(case, seed)
    trace = sized_trace(net.save(folder), given, ignore_declared=True)
    if any(visit.unread for visit in visits_of(trace.main)):
        return False
    ours = [*map(evaluator_of(trace, given).value, trace.graph.outputs)]
    if all(one is None for one in ours) or (truths := results(model, given)) is None:
        return False
    for one, truth in zip(ours, truths, strict=True):
        if one is not None:
            assert_same(one, truth, f"{case} on seed {seed}")
    return True


@pytest.mark.parametrize("op", [op for op in MAKERS if not op.startswith("String")])
def test_values_are_the_runtimes(op, tmp_path):
    seeds = range(SEEDS * FACTORS.get(op, 1))
    had = [compared(op, MAKERS[op](random.Random(n), op), tmp_path, n) for n in seeds]
    assert any(had) or op in SHAPES_ONLY.split()


@pytest.mark.parametrize("stride", [1, -1, 2, -2, None])
def test_loops_slice_and_join_as_the_runtime_does(stride, tmp_path):
    net, part = Net(), abs(stride or 1)
    shapes = [(2, 6, 3), (2, part, 3)] if stride else [(2, 1)]
    inputs = [*map(net.input, shapes)]
    slicing = {"axis": 1, "stride": stride, "part_size": part}
    slicing |= {"start": -1, "end": 0} if stride and stride < 0 else {}
    finished(net, iterator(net, *inputs, slicing) if stride else loop(net, 3, True, *inputs))
    given = [np.random.default_rng(0).normal(size=shape).astype("float32") for shape in shapes]
    trace = sized_trace(net.save(tmp_path), given, ignore_declared=True)
    ours = map(evaluator_of(trace, given).value, trace.graph.outputs)
    for one, truth in zip(ours, results(loaded(net), given), strict=True):
        assert_same(one, truth, f"stride {stride}")
