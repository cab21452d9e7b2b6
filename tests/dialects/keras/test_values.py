"""Settings that change no shape, but do change values, against real Keras."""

import numpy as np
import pytest
from keras import layers as L
from keras import ops

from tests.dialects.keras.oracle import check
from tracer.dialects.keras.activations import POINTWISE

IMAGE, SEQUENCE = "N,H,W,3", "N,T,4"
METHODS = "bilinear nearest bicubic lanczos3 lanczos5"
RAMP = np.array([0.5, -1, 2, 3], "float32")


def each(*layers):
    return lambda x: [layer(x) for layer in layers]


@pytest.mark.parametrize("method", METHODS.split())
def test_resizing(method):
    layers = [
        L.Resizing(*size, method, antialias=antialias)
        for size in ((4, 21), (11, 3), (1, 8))
        for antialias in (False, True)
    ]
    layers += [
        L.Resizing(*size, method, fill_value=2.0, **{f"{fit}_to_aspect_ratio": True})
        for size in ((3, 7), (13, 4))
        for fit in ("crop", "pad")
    ]
    layers += [L.Resizing(5, 4, method, data_format="channels_first")]
    check(IMAGE, each(*layers, L.UpSampling2D((2, 3), interpolation=method)))


def test_augmentations_do_nothing_in_inference():
    names = """Brightness ColorDegeneration Contrast ElasticTransform Erasing GaussianBlur Grayscale
        Hue Invert Perspective Rotation Saturation Sharpness Shear Zoom"""
    layers = [getattr(L, f"Random{name}")(0.5) for name in names.split()]
    layers += [L.RandomFlip(), L.RandomTranslation(0.5, 0.5), L.RandomPosterization(3)]
    check(IMAGE, each(*layers, L.RandomColorJitter(hue_factor=0.5)), training=False)


def test_activations_by_name():
    names = [*sorted(POINTWISE.keys() - {"gelu_new"}), "softmax", "log_softmax", "glu"]
    check(SEQUENCE, each(*map(L.Activation, names)))


CASES = [
    (IMAGE, lambda: each(L.GlobalAveragePooling2D(), L.SpatialDropout2D(0.5), L.AlphaDropout(0.5))),
    ("N,T:int32", lambda: L.Embedding(7, 2)),
    (IMAGE, lambda: each(L.CenterCrop(4, 5), L.CenterCrop(12, 3), L.CenterCrop(2, 9))),
    ("N,H,W,3:uint8", lambda: lambda x: ops.image.resize(x * 35, (7, 5), "bicubic")),
    ("N,6,8,3", lambda: each(L.AdaptiveAveragePooling2D((2, 4)), L.AdaptiveMaxPooling2D((3, 1)))),
    (
        "N,3,4",
        lambda: each(
            L.Normalization(),
            L.Normalization((1, 2)),
            L.Normalization(1, mean=[1, 2, 3], variance=[4, 0, 2]),
            L.Normalization(None, mean=2.0, variance=3.0, invert=True),
            L.Rescaling(RAMP.tolist(), -1.0),
            L.Discretization([-1.0, 0.0, 0.5]),
        ),
    ),
    (
        "N,3,4",
        lambda: each(
            L.LayerNormalization((1, 2), 0.1, center=False),
            L.LayerNormalization(1, scale=False),
            L.LayerNormalization(rms_scaling=True),
            L.BatchNormalization(1, epsilon=0.2, scale=False),
            L.GroupNormalization(-1, 1, 0.1),
            L.GroupNormalization(1, center=False),
            L.RMSNormalization((1, 2), 0.3),
            L.UnitNormalization((1, 2)),
        ),
    ),
    (
        SEQUENCE,
        lambda: each(
            *[L.ReLU(*given) for given in ((2, 0.1, 0.5), (None, 0, 1), (1.5,), (None, 0.3), (0,))],
            L.ELU(0.3),
            L.LeakyReLU(1.5),
            L.Softmax((1, 2)),
        ),
    ),
]


@pytest.mark.parametrize(("spec", "make"), CASES)
def test_layers(spec, make):
    check(spec, make())


def test_an_untied_embedding_with_capped_logits():
    table = L.ReversibleEmbedding(7, 3, tie_weights=False, logit_soft_cap=0.5)
    check("N,T:int32", lambda x: table(table(x), reverse=True))


FUNCTIONS = [
    lambda x: [ops.select([x > 1, x > 0], [x, -x], 7.0), ops.cast(x, "int32"), *ops.vsplit(x, [1])],
    lambda x: ops.scatter_update(x, [[1, 2], [0, 8]], np.stack([RAMP, -RAMP])),
    lambda x: [ops.max(x, 1, initial=2.5), ops.min(x, 2, initial=0), ops.top_k(x, 3)],
    lambda x: [reduce(ops.log(x), 1) for reduce in (ops.nansum, ops.nanprod, ops.nanmin)],
    lambda x: [ops.nanmean(ops.log(x), 2), ops.nanmax(ops.log(x), (0, 2))],
    lambda x: [ops.hard_shrink(x, 1), ops.soft_shrink(x, 1), ops.squareplus(x, 2)],
    lambda x: [ops.threshold(x, 0.5, -3.0), ops.round(x, 1), ops.celu(x, 2), ops.elu(x, 2)],
    lambda x: [ops.softmax(x, None), ops.softmax(x, (0, 2)), ops.log_softmax(x, 1)],
    lambda x: [ops.fmax(ops.log(x), x), ops.fmin(x, ops.sqrt(x)), ops.gelu(x, False)],
    lambda x: [ops.normalize(x, 1, 1), ops.normalize(x, 1, 2, 4.0), ops.normalize(x, (1, 2))],
    lambda x: [ops.norm(x, 1, 1), ops.norm(x, 3, -1, True), ops.norm(x, "fro", (1, 2))],
    lambda x: [ops.sort(x, 1), ops.argsort(x, 1), ops.argsort(x, None), ops.argmax(x)],
    lambda x: [ops.roll(x, 5), ops.roll(x, (1, -2), (1, 2)), ops.tril(x, -1), ops.triu(x, 2)],
    lambda x: [ops.diff(x, 2, 1), ops.diagonal(x, -1, 2, 1), ops.trace(x, 1, 1, 2)],
    lambda x: [ops.average(x, 2, RAMP), ops.average(x, (0, 1), ops.exp(x))],
    lambda x: ops.batch_normalization(x, RAMP, RAMP**2, -1, scale=RAMP, epsilon=0.1),
    lambda x: [ops.layer_normalization(x, RAMP, RAMP, epsilon=0.1), ops.rms_normalization(x, RAMP)],
    lambda x: [ops.pad(x, [(0, 0), (2, 1), (1, 1)], "symmetric"), ops.take(x, [-1, 0, 7])],
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(function):
    check(SEQUENCE, function)


def test_functions_of_images_and_matrices():
    def edges(x):
        given = {"bottom_padding": 1, "target_height": 12, "right_padding": 2, "left_padding": 0}
        return [ops.image.pad_images(x, **given), ops.image.crop_images(x, 1, 2, 3, 4)]

    check("N,8,9,3", edges)
    check(
        IMAGE,
        lambda x: [
            ops.image.hsv_to_rgb(ops.sigmoid(x)),
            ops.image.extract_patches(x, 2, 3, padding="same"),
        ],
    )
    check("N,3,3", lambda x: [ops.inv(x), ops.slogdet(x)])
    check("N,T:int32 N,T:int32", lambda x, y: [ops.left_shift(x, y), ops.right_shift(x, y)])
