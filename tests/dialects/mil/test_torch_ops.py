"""Single torch ops, converted to both of Core ML's forms, keep their values.

coremltools infers no values for most ops on images, so torch stands in for the runtime.
"""

from functools import partial
from itertools import product

import coremltools as ct
import numpy as np
import pytest
import torch
from torch.nn import functional as f

from tests.dialects.mil.programs import Fed, computed, fed, noise, one_op, save_program

IMAGE, GRID = fed(2, 4, 6, 7).array * 3, noise(2, 3, 5, 2) * 2.5
FLAG = (False, True)


def weights(*shape):
    return torch.from_numpy(noise(*shape))


def each(function, *operands, **choices):
    """The function of an image, with each combination of the choices."""
    return {
        f"{function.__name__} {dict(zip(choices, chosen))}": partial(
            lambda x, grid, options: function(x, *operands, **options),
            options=dict(zip(choices, chosen)),
        )
        for chosen in product(*choices.values())
    }


def overwritten(x, grid):
    copy = x + 1
    copy[:, 1:3, ::2, -3:] = x[:, :2, :3, :3]
    return copy


WINDOW = {"kernel_size": [(3, 2)], "stride": [1, (2, 3)], "padding": [0, 1], "ceil_mode": FLAG}
SLIDE = {"stride": [1, (2, 3)], "padding": [0, (2, 1)], "groups": [2]}
IN_BOTH = {
    **each(f.avg_pool2d, count_include_pad=FLAG, **WINDOW),
    **each(f.max_pool2d, **WINDOW),
    **each(f.adaptive_avg_pool2d, output_size=[1, (4, 3)]),
    **each(f.conv2d, weights(6, 2, 3, 2), weights(6), dilation=[1, 2], **SLIDE),
    **each(f.conv2d, weights(3, 4, 2, 4), padding=["same"]),
    **each(f.conv_transpose2d, weights(4, 3, 3, 2), weights(6), **SLIDE),
    **each(f.conv_transpose2d, weights(4, 3, 3, 3), stride=[2], padding=[1], output_padding=[1]),
    **each(f.pad, (1, 2, 0, 3), mode=["constant", "reflect", "replicate"]),
    **each(f.interpolate, scale_factor=[2.0, (3.0, 2.0)]),
    **each(f.interpolate, size=[(9, 14), (4, 5)], mode=["bilinear"], align_corners=FLAG),
    **each(f.group_norm, 2, weights(4), weights(4), eps=[0.5]),
    **each(f.layer_norm, (6, 7), weights(6, 7), weights(6, 7), eps=[0.5]),
    **each(f.normalize, dim=[1, -1]),
    **each(f.pixel_shuffle, 2),
    **each(f.softplus, beta=[1, 2]),
    **each(f.log_softmax, dim=[1]),
    **each(f.hardsigmoid),
    **each(f.hardtanh, -0.5, 2.0),
    **each(f.elu, alpha=[0.5]),
    **each(f.prelu, weights(4)),
    **each(torch.cumsum, dim=[1, -1]),
    **each(torch.argmax, dim=[1, -1]),
    **each(torch.flip, (1, 3)),
    **each(torch.tril, diagonal=[0, -1, 2]),
    **each(torch.triu, diagonal=[0, 2]),
    **each(torch.argsort, dim=[1, -1], descending=FLAG),
}
SAMPLED = product(["bilinear", "nearest"], ["zeros", "border", "reflection"], FLAG)
IN_PROGRAMS = {
    **{
        f"grid_sample {how}": partial(lambda x, grid, how: f.grid_sample(x, grid, *how), how=how)
        for how in SAMPLED
    },
    **each(f.interpolate, size=[(12, 21)]),
    "a slice written to": overwritten,
}


class Every(torch.nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, x, grid):
        return tuple(function(x, grid) for function in self.functions)


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_converted_ops_have_torchs_values(form, tmp_path):
    is_program, arrays = form == "mlprogram", {"x": IMAGE, "grid": GRID}
    cases = IN_BOTH | IN_PROGRAMS if is_program else IN_BOTH
    module, tensors = Every(cases.values()).eval(), tuple(map(torch.from_numpy, arrays.values()))
    path = tmp_path / ("m.mlpackage" if is_program else "m.mlmodel")
    ct.convert(
        torch.jit.trace(module, tensors, check_trace=False),
        inputs=[ct.TensorType(name, array.shape) for name, array in arrays.items()],
        convert_to=form,
        compute_precision=ct.precision.FLOAT32 if is_program else None,
        minimum_deployment_target=ct.target.iOS18 if is_program else None,
        skip_model_load=True,
    ).save(str(path))
    pairs = zip(cases, computed(path, arrays), module(*tensors), strict=True)
    assert not [name for name, ours, theirs in pairs if not is_same(ours, theirs.numpy())]


@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_response_norm_is_torchs(size, tmp_path):
    constants = {"size": size, "alpha": 0.5, "beta": 1.5, "k": 2.0}
    program, arrays = one_op("local_response_norm", {"x": Fed(IMAGE), **constants}, 15)
    wanted = f.local_response_norm(torch.from_numpy(IMAGE), **constants)
    assert is_same(computed(save_program(program, tmp_path, 15), arrays)[0], wanted.numpy())


def is_same(ours, theirs):
    return np.shape(ours) == theirs.shape and np.allclose(ours, theirs, 1e-3, 1e-4)
