"""Fourier transforms and training batch norm, against XLA."""

import jax
import jax.numpy as jnp
import pytest
from jax.extend.backend import get_backend

from tests.composites.checking import assert_gives, drawn
from tests.dialects.stablehlo.programs import load

TRAINING = """
func.func @main(%x: tensor<4x3x2xf32>, %s: tensor<3xf32>, %b: tensor<3xf32>)
    -> (tensor<4x3x2xf32>, tensor<3xf32>, tensor<3xf32>) {
  %r:3 = "stablehlo.batch_norm_training"(%x, %s, %b) {epsilon = 0.01 : f32, feature_index = 1 : i64}
    : (tensor<4x3x2xf32>, tensor<3xf32>, tensor<3xf32>)
    -> (tensor<4x3x2xf32>, tensor<3xf32>, tensor<3xf32>)
  return %r#0, %r#1, %r#2 : tensor<4x3x2xf32>, tensor<3xf32>, tensor<3xf32>
}
"""


@pytest.mark.parametrize("kind", ["FFT", "IFFT", "RFFT", "IRFFT"])
@pytest.mark.parametrize("lengths", [(5,), (6, 4), (3, 6, 5)])
def test_fourier_transforms(kind, lengths):
    data = drawn(3, 6, lengths[-1])
    if kind != "RFFT":
        data = jax.lax.fft(data, "RFFT", lengths) if kind == "IRFFT" else data + 1j * data[::-1]
    function = jax.jit(lambda x: jax.lax.fft(x, getattr(jax.lax.FftType, kind), lengths))
    assert_gives(load(function.lower(data).as_text()), [data], [function(data)])


def test_batch_norm_in_training():
    feeds, backend = [drawn(4, 3, 2), drawn(3), drawn(3, seed=1)], get_backend()
    program = backend.compile_and_load(TRAINING, backend.devices()[:1])
    assert_gives(load(TRAINING), feeds, program.execute([*map(jnp.asarray, feeds)]))
