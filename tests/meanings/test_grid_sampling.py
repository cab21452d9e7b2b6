"""Sampling on a grid gives torch's numbers in each format that it is converted to."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tracer
from tests.compare.conversions import to_openvino
from tracer.facts.fact import Fact
from tracer.meanings.grid_sampling import GridSample


@pytest.mark.parametrize("space", [(5, 6), (3, 4, 5)])
@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("outside", ["zeros", "border"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_values_are_torchs(mode, outside, corners, space):
    torch.manual_seed(0)
    data, grid = torch.randn(2, 3, *space), torch.randn(2, *space[::-1], len(space))
    expected = functional.grid_sample(data, grid, mode, outside, corners)
    meaning = GridSample(mode.removeprefix("bi"), outside, corners)
    found = meaning.compute(Fact("float32", tuple(expected.shape)), data.numpy(), grid.numpy())
    np.testing.assert_allclose(found, expected, atol=1e-5)


class Warp(torch.nn.Module):
    def __init__(self, corners):
        super().__init__()
        self.corners = corners

    def forward(self, x, grid):
        return functional.grid_sample(x, grid, "bilinear", "border", self.corners)


def test_a_diff_sees_into_it(tmp_path):
    example = torch.randn(1, 3, 5, 6), torch.randn(1, 4, 7, 2)
    torch.export.save(torch.export.export(Warp(True), example), source := tmp_path / "m.pt2")
    for corners, verdict in ((True, "same"), (False, "different")):
        torch.onnx.export(Warp(corners), example, path := tmp_path / "m.onnx", dynamo=False)
        for converted in (path, to_openvino(path)):
            assert tracer.diff(source, converted).to_json()["verdict"] == verdict
