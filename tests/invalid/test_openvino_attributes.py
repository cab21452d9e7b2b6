"""Attributes that `read_model` refuses, though their op has a shape all the same."""

import numpy as np
import pytest

from tests.dialects.openvino.oracle import loaded
from tests.dialects.openvino.writer import Input, Net
from tests.invalid.verdicts import errors_of

IMAGE, REGIONS, VECTOR = Input((1, 4, 8, 8)), Input((2, 5)), np.ones(4)
WINDOW = {"strides": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0]}
POOL = WINDOW | {"kernel": [2, 2], "exclude-pad": True}
ROI = {"pooled_h": 2, "pooled_w": 2, "spatial_scale": 1, "method": "max"}
PS_ROI = {"output_dim": 1, "group_size": 2, "spatial_scale": 1, "mode": "average"}
PRIORS = {"width": [1, 2], "height": [1, 2], "offset": 0.5}
MASKS = {"begin_mask": [0, 1], "end_mask": [0, 1], "new_axis_mask": []}


@pytest.mark.parametrize(
    ("op", "opset", "operands", "sound", "change", "words"),
    [
        ("MaxPool", 1, [IMAGE], POOL, {"kernel": [0, 2]}, "kernel [0, 2]"),
        ("AvgPool", 1, [IMAGE], POOL, {"kernel": [2, -1]}, "kernel [2, -1]"),
        ("AvgPool", 1, [IMAGE], POOL, {"pads_end": [0, 0, 0]}, "differ in length"),
        ("Clamp", 1, [IMAGE], {"min": 1, "max": 1}, {"max": 0}, "min 1 is greater"),
        ("BatchNormInference", 5, [IMAGE, *[VECTOR] * 4], {"epsilon": 0}, {"epsilon": -1}, "-1"),
        ("ROIPooling", 2, [IMAGE, REGIONS], ROI, {"method": "MAX"}, "max or bilinear"),
        ("ROIPooling", 2, [IMAGE, REGIONS], ROI, {"spatial_scale": 0}, "must be positive"),
        ("PSROIPooling", 1, [IMAGE, REGIONS], PS_ROI, {"mode": "max"}, "average or bilinear"),
        ("PriorBoxClustered", 1, [[2, 2], [8, 8]], PRIORS, {"height": [1]}, "2 widths"),
        ("StridedSlice", 1, [IMAGE, [0, 0], [1, 2]], MASKS, {"end_mask": [0]}, "differ in length"),
        ("StridedSlice", 1, [IMAGE, [0, 0], [1, 2]], MASKS, {"end_mask": [0, 2]}, "0 and 1"),
    ],
)
def test_an_attribute_that_the_loader_refuses(tmp_path, op, opset, operands, sound, change, words):
    def verdicts(attributes):
        net = Net()
        net.result(net.add(op, opset, operands, attributes))
        return loaded(net) is not None, errors_of(net.save(tmp_path))

    assert verdicts(sound) == (True, [])
    loads, (error,) = verdicts(sound | change)
    assert not loads and words in error
