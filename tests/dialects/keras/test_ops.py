"""The nodes that keras.ops leaves in a Functional model, against real Keras."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from tests.dialects.keras.oracle import check

UNARY = """
    abs absolute angle arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil celu conj copy cos
    cosh deg2rad elu empty_like erf erfc erfinv exp exp2 expm1 fabs flip fliplr flipud floor gelu
    glu hard_shrink hard_sigmoid hard_silu hard_tanh i0 imag isfinite isinf isnan isneginf isposinf
    isreal leaky_relu lgamma log log10 log1p log2 log_sigmoid log_softmax logical_not nan_to_num
    negative normalize ones_like rad2deg ravel real reciprocal relu relu6 rot90 round rsqrt selu
    sigmoid sign signbit silu sin sinc sinh soft_shrink softmax softplus softsign sort sparse_plus
    sparse_sigmoid sparsemax sqrt square squareplus stop_gradient tan tanh tanh_shrink transpose
    tril triu trunc zeros_like argsort cumsum cumprod diff diagonal trace layer_normalization
    rms_normalization trapezoid
"""
BINARY = """
    add subtract multiply divide true_divide divide_no_nan floor_divide mod fmod power maximum
    minimum fmax fmin arctan2 hypot logaddexp copysign heaviside equal not_equal less less_equal
    greater greater_equal logical_and logical_or logical_xor isclose isin append
"""
REDUCTIONS = """
    sum prod max min amax amin mean std var median logsumexp all any argmax argmin ptp norm
    nansum nanmean nanmax
"""
IMAGE, SEQUENCE = "N,H,W,3", "N,T,4"


def ones(*shape):
    return np.ones(shape, "float32")


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_tensor(name):
    check(SEQUENCE, getattr(ops, name))


@pytest.mark.parametrize("name", ["bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "lcm"])
def test_functions_of_integers(name):
    check("N,T:int32 N,T:int32", lambda x, y: getattr(ops, name)(x, ops.bitwise_not(y)))


@pytest.mark.parametrize("name", ["float_power", "logaddexp2", "nextafter", "vdot"])
def test_functions_of_two_floats(name):
    check("N,T N,T", getattr(ops, name))


@pytest.mark.parametrize("name", BINARY.split())
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_functions_of_two_tensors(name, dtype):
    check(f"N,T,4:{dtype} N,1,4:{dtype}", getattr(ops, name))


@pytest.mark.parametrize("name", REDUCTIONS.split())
def test_reductions(name):
    reduce = getattr(ops, name)
    check(SEQUENCE, lambda x: [reduce(x, axis=-1), reduce(x, axis=1, keepdims=True)])


CASES = [
    (SEQUENCE, lambda x: [2 - x, x / 3, x > 0, -x, x @ ones(4, 2)]),
    ("N,T:int32", lambda x: [x * 2, x * 0.5, x / 2, ops.mean(x), ops.sqrt(x), x & x]),
    ("N,T:uint8", lambda x: [ops.sum(x, 1), ops.cast(x, "float16") + 1, x + 1]),
    (SEQUENCE, lambda x: [ops.reshape(x, (-1, 2)), ops.expand_dims(x, -2), ops.roll(x, 1, 1)]),
    ("N,1,4", lambda x: [ops.squeeze(x, 1), ops.tile(x, (1, 2, 3)), ops.tile(x, (2,))]),
    ("1,4", lambda x: [ops.broadcast_to(x, (3, 2, 4)), ops.squeeze(x), ops.diagflat(x)]),
    (IMAGE, lambda x: [ops.transpose(x, (0, 3, 1, 2)), ops.swapaxes(x, 1, -1)]),
    (IMAGE, lambda x: [ops.moveaxis(x, [0, 1], [-1, 0]), ops.rot90(x, 3, (1, 2))]),
    (SEQUENCE, lambda x: [ops.repeat(x, 3, 1), ops.repeat(x, 2), ops.repeat(x, [1, 0, 2, 3], 2)]),
    (SEQUENCE, lambda x: ops.pad(x, [(0, 0), (1, 2), (0, 3)], constant_values=2.0)),
    (SEQUENCE, lambda x: ops.pad(x, [(0, 0), (1, 2), (0, 3)], "reflect")),
    (SEQUENCE, lambda x: [ops.concatenate([x, x], 1), ops.stack([x, x, x], -1)]),
    ("N,4", lambda x: [ops.hstack([x, x]), ops.vstack([x, x]), ops.dstack([x, x])]),
    (SEQUENCE, lambda x: [ops.split(x, 2, -1), ops.split(x, [1, 3], 1), ops.unstack(x, axis=2)]),
    ("N,7", lambda x: [ops.array_split(x, 3, 1), ops.hsplit(x, [2])]),
    ("T S", lambda x, y: [ops.meshgrid(x, y), ops.meshgrid(x, y, indexing="ij"), ops.outer(x, y)]),
    (SEQUENCE, lambda x: [ops.where(x > 0, x, 0), ops.clip(x, 0, 1), ops.full_like(x, 2.0)]),
    (SEQUENCE, lambda x: [ops.take(x, [0, 2], -1), ops.take(x, 1, 1), ops.top_k(x, 2)]),
    ("N,T,4 N,S,1:int32", lambda x, at: ops.take_along_axis(x, at, 1)),
    ("N,T:int32", lambda x: [ops.one_hot(x, 5), ops.one_hot(x, 5, 1), ops.multi_hot(x, 5)]),
    ("2,5,4", lambda x: ops.slice(x, [0, 1, 1], [2, 3, 2])),
    (SEQUENCE, lambda x: [ops.moments(x, [1]), ops.average(x, 1), ops.count_nonzero(x, 1)]),
    (SEQUENCE, lambda x: [ops.quantile(x, 0.5, 1), ops.cumsum(x, 1), ops.sum(x, (0, 2))]),
    ("N,T,4 N,S,4", lambda x, y: [ops.einsum("ntc,nsc->nts", x, y), ops.inner(x, y)]),
    ("N,T,4 4,S", lambda x, y: [ops.dot(x, y), ops.tensordot(x, y, 1), ops.kron(x, y)]),
    ("9 5", lambda x, y: [ops.correlate(x, y, mode) for mode in ("valid", "same", "full")]),
    ("4", lambda x: [ops.vander(x), ops.vander(x, 2)]),
    ("T:int32", lambda x: ops.unravel_index(x, (2, 3))),
    ("N,6,4", lambda x: [ops.qr(x), ops.svd(x), ops.svd(x, full_matrices=False)]),
    ("N,3,3", lambda x: [ops.det(x), ops.eigh(x)]),
    (IMAGE, lambda x: ops.conv(x, ones(3, 2, 3, 5), 2, "same")),
    (IMAGE, lambda x: ops.depthwise_conv(x, ones(3, 2, 3, 2), dilation_rate=2)),
    (IMAGE, lambda x: ops.separable_conv(x, ones(3, 3, 3, 2), ones(1, 1, 6, 4))),
    (IMAGE, lambda x: ops.conv_transpose(x, ones(3, 3, 5, 3), 2)),
    (IMAGE, lambda x: [ops.max_pool(x, 2), ops.average_pool(x, 3, 2, "same")]),
    (IMAGE, lambda x: ops.batch_normalization(x, ones(3), ones(3), -1, ones(3), ones(3))),
    ("N,4,6,8", lambda x: [ops.depth_to_space(x, 2), ops.space_to_depth(x, 2)]),
    (IMAGE, lambda x: [ops.image.resize(x, (4, 5)), ops.image.rgb_to_grayscale(x)]),
    (IMAGE, lambda x: [ops.image.extract_patches(x, 3, 2), ops.image.rgb_to_hsv(x)]),
    ("N,8,9,3", lambda x: ops.image.crop_images(x, 1, 2, target_height=3, target_width=4)),
    ("N,8,9,3", lambda x: ops.image.pad_images(x, 1, 2, 3, 4)),
    ("N,T,2,4 N,S,2,4", lambda x, y: ops.dot_product_attention(x, y, y)),
    ("N,40", lambda x: [ops.extract_sequences(x, 8, 3), ops.rfft(x), ops.fft((x, x))]),
    ("N,41", lambda x: [ops.stft(x, 8, 3, 16), ops.irfft((x, x))]),
    ("N,4 N,4", lambda x, y: [ops.categorical_crossentropy(x, y), ops.binary_crossentropy(x, y)]),
]


@pytest.mark.parametrize(("spec", "function"), CASES)
def test_functions_with_arguments(spec, function):
    check(spec, function)


def test_sizes_that_depend_on_data_are_left_open():
    check("N,T:int32", ops.bincount, by_data=True)


bounds = st.none() | st.integers(-7, 7)
entries = st.one_of(
    st.builds(slice, bounds, bounds, st.sampled_from([None, 2, -1, -3])),
    st.integers(-4, 3),
    st.none(),
)


@given(st.lists(entries, min_size=1, max_size=3), st.booleans(), st.integers(1, 6))
def test_indexing(key, elided, size):
    key = (..., *key) if elided else (slice(None), *key)
    check("N,T,S,H", lambda x: x[key], {"N": 2, "T": size, "S": 5, "H": 3}, may_refuse=True)
