"""Recurrent layers, Fourier transforms and training batch norm, against Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

from tests.composites.checking import drawn
from tests.dialects.keras.oracle import computed, draw_weights

KINDS = [layers.SimpleRNN, layers.GRU, layers.LSTM]
CELLS = [layers.SimpleRNNCell, layers.GRUCell, layers.LSTMCell]
DATA = drawn(3, 4, 2)
MASK = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 0, 0]], bool)
WHOLE = {"return_sequences": True, "return_state": True}


def check(function, *feeds):
    inputs = [keras.Input(batch_shape=one.shape, dtype=one.dtype.name) for one in feeds]
    check_model(keras.Model(inputs, tf.nest.flatten(function(*inputs))), *feeds)


def check_model(model, *feeds):
    draw_weights(model)
    expected = tf.nest.flatten(model([*map(tf.constant, feeds)] if feeds[1:] else feeds[0]))
    for ours, theirs in zip(computed(model, feeds), expected, strict=True):
        assert ours is not None
        np.testing.assert_allclose(ours, theirs, 1e-4, 2e-4, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.5, "recurrent_dropout": 0.5, "unroll": True},
        {"go_backwards": True, "use_bias": False, "activation": None},
        {"go_backwards": True, "activation": "relu", **WHOLE},
    ],
)
def test_recurrent_layers(kind, settings):
    check(kind(5, **settings), DATA)


@pytest.mark.parametrize("use_bias", [False, True])
def test_gates(use_bias):
    settings = {"recurrent_activation": "hard_sigmoid", "use_bias": use_bias}
    check(layers.GRU(5, reset_after=False, **settings), DATA)
    check(layers.LSTM(5, unit_forget_bias=False, **settings), DATA)


@pytest.mark.parametrize("kind", KINDS)
def test_first_states(kind):
    states = [drawn(3, 5, seed=seed) for seed in range(1 + (kind is layers.LSTM))]
    check(lambda x, *first: kind(5, **WHOLE)(x, initial_state=[*first]), DATA, *states)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zeroes", [False, True])
@pytest.mark.parametrize("settings", [{}, {"go_backwards": True, **WHOLE}])
def test_masks(kind, zeroes, settings):
    layer = kind(5, zero_output_for_mask=zeroes, **settings)
    check(lambda x, mask: layer(x, mask=mask), DATA, MASK)


@pytest.mark.parametrize("is_embedded", [False, True])
def test_a_mask_that_the_file_does_not_show(is_embedded):
    first, data = layers.Masking(0.5), np.where(MASK[..., None], DATA, np.float32(0.5))
    if is_embedded:
        first, data = layers.Embedding(4, 2, mask_zero=True), MASK * np.arange(4, dtype="int32")
    start = [keras.Input(batch_shape=data.shape, dtype=data.dtype.name), first, layers.Dense(3)]
    both = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    check_model(keras.Sequential([*start, layers.Dropout(0.5), both]), data)
    check(lambda x: layers.GRU(3)(type(first).from_config(first.get_config())(x)), data)


def masked(*rest):
    """Of new layers: those of an earlier model keep its name, and would get no weights."""
    embedding = layers.Embedding(4, 4, mask_zero=True)
    return keras.Sequential([keras.Input(batch_shape=MASK.shape, dtype="int32"), embedding, *rest])


def test_a_mean_leaves_out_the_masked_steps():
    ids = MASK * np.arange(4, dtype="int32")
    check_model(masked(layers.Dense(3), layers.GlobalAveragePooling1D()), ids)


def test_a_mask_that_is_not_followed_leaves_no_values():
    def both(**settings):
        return layers.Bidirectional(layers.GRU(2, return_sequences=True, **settings))

    ids = MASK * np.arange(4, dtype="int32")
    assert computed(masked(both()), [ids])[0] is not None
    for rest in (
        [both(), layers.GRU(3)],
        [both(), layers.GlobalAveragePooling1D()],
        [both(unroll=True)],
        [layers.Softmax()],
    ):
        assert computed(masked(*rest), [ids]) == [None]


@pytest.mark.parametrize("merge", ["concat", "sum", "mul", "ave", None])
def test_both_directions(merge):
    check(layers.Bidirectional(layers.GRU(5), merge), DATA)
    layer = layers.Bidirectional(layers.LSTM(5, **WHOLE), merge)
    check(lambda x, mask: layer(x, mask=mask), DATA, MASK)


@pytest.mark.parametrize("settings", [{}, {"go_backwards": True, **WHOLE}])
def test_cells(settings):
    check(layers.RNN(layers.GRUCell(5), **settings), DATA)
    stack = layers.RNN([cell(3 + place) for place, cell in enumerate(CELLS)], **settings)
    check(stack, DATA)
    check(lambda x, mask: stack(x, mask=mask), DATA, MASK)


def test_fourier_transforms():
    parts = drawn(2, 6, 5), drawn(2, 6, 5, seed=1)
    check(lambda *x: [f(x) for f in (ops.fft, ops.fft2, ops.ifft2)], *parts)
    check(lambda x: [ops.rfft(x, length) for length in (None, 4, 9)], parts[0])
    check(lambda *x: [ops.irfft(x, length) for length in (None, 5, 12)], *parts)
    check(lambda x: ops.extract_sequences(x, 3, 2), parts[0])


@pytest.mark.parametrize(
    ("window", "width", "length", "center"),
    [(None, 7, 7, True), ("hann", 8, 8, True), ("hann", 4, 8, False), ("hamming", 6, 9, True)],
)
def test_stft(window, width, length, center):
    check(lambda x: ops.stft(x, width, 3, length, window, center), drawn(2, 21))


@pytest.mark.parametrize("settings", [{}, {"axis": 1, "center": False, "scale": False}])
def test_batch_norm_in_training(settings):
    check(lambda x: layers.BatchNormalization(**settings)(x, training=True), DATA)
