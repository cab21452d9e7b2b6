"""Keras saves a model, and the values that we compute from the file are held to Keras's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tracer
from tests.dialects.keras.oracle import draw_weights
from tests.values import evaluator_of, sized_trace

pytestmark = pytest.mark.filterwarnings("ignore")


def images(keras):
    layers, x = keras.layers, keras.Input((6, 6, 2), batch_size=2)
    y = layers.Conv2D(3, 3, padding="same", name="stem")(x)
    y = layers.BatchNormalization(scale=False)(layers.DepthwiseConv2D(2)(y))
    y = layers.PReLU(shared_axes=[1, 2])(layers.SeparableConv2D(4, 2, use_bias=False)(y))
    y = layers.GroupNormalization(2)(layers.Conv2DTranspose(4, 2, 2)(y))
    y = layers.Normalization()(layers.Dropout(0.5)(layers.Add()([y * 2.0 + y, y])))
    return keras.Model(x, layers.Dense(2)(layers.LayerNormalization(center=False)(y)))


def sequences(keras):
    layers, x = keras.layers, keras.Input((3,), batch_size=2, dtype="int32")
    y = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Embedding(5, 4)(x))
    y = layers.GRU(4, return_sequences=True)(layers.MultiHeadAttention(2, 2)(y, y))
    y = layers.TimeDistributed(layers.Dense(3))(layers.Attention(use_scale=True)([y, y]))
    cells = [layers.GRUCell(3, reset_after=False), layers.GRUCell(3), layers.SimpleRNNCell(2)]
    return keras.Model(x, layers.RNN(cells)(y))


def nested(keras):
    """Its frozen layer is saved out of turn, and one layer is in two models."""
    layers, x = keras.layers, keras.Input((4,), batch_size=2)
    shared, frozen = layers.Dense(4), layers.Dense(4, trainable=False)
    inner = keras.Sequential([keras.Input((4,)), frozen, layers.BatchNormalization(), shared])
    start = keras.Input((4,))
    middle = keras.Model(start, layers.Dense(4)(inner(layers.Dense(4)(start))))
    return keras.Model(x, layers.Dense(2)(shared(shared(middle(x)))))


def saved(model, path):
    if path.name.endswith(".weights.h5"):
        path.with_name("model.json").write_text(model.to_json())
        model.save_weights(path)
    else:
        model.save(path)
    return path


def feed_for(model):
    (spec,) = model.inputs
    return np.random.default_rng(0).uniform(0, 4, spec.shape).astype(tf.as_dtype(spec.dtype).name)


def ours(path, feed):
    trace = sized_trace(path, [feed])
    return evaluator_of(trace, [feed]).value(trace.graph.outputs[0])


def drawn(model):
    draw_weights(model)
    return model


@pytest.mark.parametrize("build", [images, sequences, nested])
def test_each_way_of_saving_gives_keras_its_values(build, tmp_path):
    model = drawn(build(keras))
    feed = feed_for(model)
    expected = np.asarray(model(feed))
    for name in ("a.h5", "a.keras", "model.weights.h5"):
        found = ours(saved(model, tmp_path / name), feed)
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4, err_msg=name)


def perceptron(**options):
    layers = [keras.layers.Dense(8, name=name, **options) for name in ("first", "second", "third")]
    return drawn(keras.Sequential([keras.Input((8,), batch_size=2), *layers]))


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_conversion_is_the_same_until_a_layer_is_changed(name, tmp_path):
    model, after = perceptron(activation="tanh"), tmp_path / "after.tflite"
    after.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    assert tracer.diff(saved(model, tmp_path / name), after).verdict == "same"
    model.layers[1].kernel.assign(np.asarray(model.layers[1].kernel).T)
    result = tracer.diff(saved(model, tmp_path / name), after)
    assert result.verdict == "different"
    assert "different: second ->" in str(result)
    assert "2 of 3 regions are the same" in str(result)


@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16"])
def test_narrow_types_are_followed(policy, tmp_path):
    model = perceptron(dtype=policy)
    feed, path = feed_for(model), tracer.load(saved(model, tmp_path / "model.keras"))
    assert tracer.trace(path).to_json()["diagnostics"] == []
    expected = np.asarray(model(feed), "float32")
    np.testing.assert_allclose(ours(path, feed).astype("float32"), expected, atol=0.2)


@pytest.mark.parametrize(
    ("change", "name"),
    [("int8", "a.keras"), ("int4", "a.h5"), ("float8", "a.keras"), ("lora", "a.h5")],
)
def test_coded_weights_are_never_taken_for_the_kernel(change, name, tmp_path):
    model = perceptron()
    before = tracer.load(model)
    model.layers[1].enable_lora(2) if change == "lora" else model.layers[1].quantize(change)
    after = tracer.load(saved(model, tmp_path / name))
    assert tracer.trace(after).to_json()["diagnostics"] == []
    assert tracer.diff(before, after).verdict == "undecided"
