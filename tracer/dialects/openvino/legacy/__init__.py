"""The layers of IR versions up to 7, whose rules are named "legacy.TYPE".

No current runtime loads them. The rules follow the Inference Engine's shape inference of 2019, and
leave a size unknown where its releases disagree. The shape in the file then fills it in.
"""

from tracer.dialects.openvino.legacy import elementwise, movement, networks
from tracer.dialects.openvino.legacy.layer import layer
from tracer.dialects.openvino.table import dialect

__all__ = ["elementwise", "movement", "networks"]

# These layers mean the same as the first version of the op with their name.
_UNCHANGED = """
Abs Acos Acosh Asin Asinh Atan Atanh Broadcast Bucketize Ceiling Clamp Concat Cos Cosh DepthToSpace
Erf Exp ExperimentalDetectronDetectionOutput ExperimentalDetectronGenerateProposalsSingleImage
ExperimentalDetectronPriorGridGenerator ExperimentalDetectronROIFeatureExtractor
ExperimentalDetectronTopKROIs ExtractImagePatches FakeQuantize Floor GRN GatherTree Gelu Log MVN
Mish PSROIPooling Proposal Range RegionYolo ReorgYolo ReverseSequence ROIPooling Select
ShuffleChannels Sigmoid Sign Sin Sinh SoftMax SpaceToDepth Swish Tan TensorIterator TopK Unsqueeze
"""


def _register_unchanged(names: str) -> None:
    for name in names.split():
        rule = dialect.rule(name, 1)
        assert rule is not None, name
        layer(name)(rule)


_register_unchanged(_UNCHANGED)
