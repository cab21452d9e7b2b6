"""Keras's attention layers have the values that Keras gives."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

from tests.composites.checking import drawn
from tests.dialects.keras.oracle import computed, draw_weights
from tracer.dialects.lowering import Lowering

QUERY, VALUE, KEY = drawn(2, 3, 4), drawn(2, 5, 6), drawn(2, 5, 4)
KEPT = drawn(2, 3, 5) > 0
KEPT[0, 1] = False  # a query that sees nothing
ASKED, OFFERED = np.array([[1, 1, 0], [1, 0, 1]], bool), np.array([[0, 1, 1, 0, 1], [1] * 5], bool)
SHOWS, CAUSAL = {"return_attention_scores": True}, {"use_causal_mask": True}
CALLS = [{}, SHOWS, CAUSAL, SHOWS | CAUSAL]


def built(function, feeds):
    inputs = [keras.Input(batch_shape=one.shape, dtype=one.dtype.name) for one in feeds]
    model = keras.Model(inputs, tf.nest.flatten(function(*inputs)))
    draw_weights(model)
    return model


def check(function, *feeds):
    model = built(function, feeds)
    expected = tf.nest.flatten(model([*feeds] if feeds[1:] else feeds[0]))
    for ours, theirs in zip(computed(model, feeds), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("call", [{}, SHOWS | CAUSAL], ids=str)
@pytest.mark.parametrize("use_scale", [False, True])
@pytest.mark.parametrize("mode", ["dot", "concat", "additive"])
def test_one_head(mode, use_scale, call):
    additive = layers.AdditiveAttention(use_scale)
    layer = additive if mode == "additive" else layers.Attention(use_scale, mode, dropout=0.5)
    check(lambda *xs: layer([*xs], **call), QUERY, VALUE, KEY)
    check(lambda q, k, *masks: layer([q, k], mask=[*masks], **call), QUERY, KEY, ASKED, OFFERED)


@pytest.mark.parametrize("call", CALLS, ids=str)
@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.MultiHeadAttention(2, 3, 5, output_shape=(2, 3)),
        lambda: layers.MultiHeadAttention(2, 3, use_bias=False, use_gate=True, dropout=0.5),
        lambda: layers.MultiHeadAttention(2, 3, sliding_window=2),
        lambda: layers.GroupQueryAttention(3, 4, 2, use_gate=True),
        lambda: layers.GroupQueryAttention(3, 4, 1, sliding_window=2),
    ],
)
def test_several_heads(make, call):
    def both(query, value, key, kept):
        layer = make()
        return layer(query, value, key, **call), layer(
            query, value, key, attention_mask=kept, **call
        )

    check(both, QUERY, KEY[::-1], KEY, KEPT)


def test_masks_of_queries_and_of_keys():
    def attended(query, value, asked, offered):
        plain, grouped = layers.MultiHeadAttention(2, 3), layers.GroupQueryAttention(3, 4, 2)
        return (
            plain(query, value, value_mask=offered),
            grouped(query, value, query_mask=asked, key_mask=offered),
        )

    check(attended, QUERY, KEY, ASKED, OFFERED)


def test_a_mask_that_the_file_does_not_state_leaves_no_values(monkeypatch):
    def attended(tokens):
        found = layers.Embedding(6, 4, mask_zero=True)(tokens)
        return found, layers.MultiHeadAttention(2, 3)(found, found)

    monkeypatch.setattr(Lowering, "unread", lambda _: ())  # the embedding's mask_zero
    feeds = [OFFERED.astype("int32")]
    assert [one is None for one in computed(built(attended, feeds), feeds)] == [False, True]


@pytest.mark.parametrize(
    ("axes", "mask"), [(None, (2, 3, 2, 1, 2)), (1, (2, 2, 3, 3)), (2, (2, 2))]
)
def test_other_axes(axes, mask):
    layer, kept = layers.MultiHeadAttention(2, 3, attention_axes=axes), drawn(*mask) >= 0
    check(lambda x: layer(x, x, **SHOWS), drawn(2, 3, 2, 4))
    check(lambda x, kept: layer(x, x, attention_mask=kept), drawn(2, 3, 2, 4), kept)


@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}], ids=str)
@pytest.mark.parametrize("names", ["", "bias", "mask", "bias mask"])
def test_the_function(names, options):
    extras = {"bias": drawn(2, 4, 3, 5), "mask": KEPT[:, None]}

    def attended(query, key, value, *more):
        more = dict(zip(names.split(), more))
        return ops.dot_product_attention(query, key, value, **more, **options)

    parts = drawn(2, 3, 4, 6), drawn(2, 5, 2, 6), drawn(2, 5, 2, 6, seed=1)
    check(attended, *parts, *[extras[name] for name in names.split()])


def test_a_query_mask_that_keras_may_not_heed_leaves_no_values():
    layer, feeds = layers.MultiHeadAttention(2, 3), (QUERY, ASKED)
    assert computed(built(lambda x, asked: layer(x, x, query_mask=asked), feeds), feeds) == [None]
