"""Every kind of layer, against real Keras."""

import keras
import numpy as np
import pytest
from keras import layers as L
from keras.src.applications.convnext import LayerScale
from keras.src.applications.inception_resnet_v2 import CustomScaleLayer

from tests.dialects.keras.oracle import check

IMAGE, SEQUENCE, VOLUME = "N,H,W,3", "N,T,4", "N,D,H,W,2"
FIRST = {"data_format": "channels_first"}


def chain(*layers):
    def apply(x):
        for layer in layers:
            x = layer(x)
        return x

    return apply


def nested_twice(x):
    source = keras.Input((None, 4))
    inner = keras.Model(source, [L.Conv1D(4, 2)(source), L.GRU(3)(source)])
    between = keras.Sequential([L.ZeroPadding1D(2), L.Dense(4)])
    return inner(between(inner(x)[0]))


def frames(x):
    stack = [keras.Input((None, None, 2)), L.Conv2D(3, 2), L.GlobalMaxPooling2D()]
    return L.TimeDistributed(keras.Sequential(stack))(x)


def decoder(x, y):
    _, *states = L.LSTM(3, return_state=True)(x)
    return L.LSTM(3, return_sequences=True)(y, initial_state=states)


def tied(x):
    table = L.ReversibleEmbedding(7, 3)
    return table(x), table(table(x), reverse=True)


def single(spec, *makers):
    return [(spec, lambda x, make=make: make()(x)) for make in makers]


CASES = [
    *single(
        SEQUENCE,
        lambda: L.Dense(3, "relu"),
        lambda: L.Dense(6, "glu", use_bias=False),
        lambda: L.Dense(3, dtype="mixed_float16"),
        lambda: L.TernaryDense(3),
        lambda: L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de"),
        lambda: L.EinsumDense("...x,xy->...y", 5, bias_axes="y"),
        lambda: chain(L.PReLU(shared_axes=[1]), L.ELU(), L.LeakyReLU(), L.ReLU(6), L.Softmax(1)),
        lambda: chain(L.Dropout(0.1), L.SpatialDropout1D(0.1), L.GaussianNoise(1), L.Identity()),
        lambda: chain(L.BatchNormalization(), L.LayerNormalization(), L.GroupNormalization(2)),
        lambda: chain(L.UnitNormalization(), L.RMSNormalization(), L.Rescaling(2.0, 1.0)),
        lambda: L.Normalization(mean=[0.0] * 4, variance=[1.0] * 4),
        lambda: L.Masking(),
        lambda: LayerScale(0.1, 4),
        lambda: L.SpectralNormalization(L.Dense(2)),
        lambda: L.Pipeline([L.Rescaling(2.0), L.Dense(2)]),
        lambda: L.Flatten(),
        lambda: L.Reshape((-1, 2)),
        lambda: L.Permute((2, 1)),
        lambda: chain(L.UpSampling1D(3), L.Cropping1D((1, 2)), L.ZeroPadding1D((0, 1))),
        lambda: chain(L.GlobalAveragePooling1D(), L.RepeatVector(3)),
        lambda: L.GlobalMaxPooling1D(keepdims=True, **FIRST),
        lambda: L.AdaptiveAveragePooling1D(3),
        lambda: L.SimpleRNN(3, return_state=True),
        lambda: L.GRU(3, return_sequences=True, go_backwards=True),
        lambda: L.LSTM(3, return_sequences=True, return_state=True),
        lambda: L.RNN([L.LSTMCell(3), L.GRUCell(2)], return_state=True),
        lambda: L.RNN(L.SimpleRNNCell(2), return_sequences=True),
        lambda: L.Bidirectional(L.LSTM(3, return_state=True)),
        lambda: L.Bidirectional(L.GRU(3, return_sequences=True), merge_mode=None),
        lambda: L.Bidirectional(L.GRU(3), merge_mode="ave"),
        lambda: L.Bidirectional(L.GRU(3), backward_layer=L.LSTM(2, go_backwards=True)),
        lambda: L.TimeDistributed(L.Dense(2)),
        lambda: nested_twice,
    ),
    *single(
        IMAGE,
        lambda: chain(L.ZeroPadding2D(((1, 0), (2, 3))), L.Cropping2D(((1, 1), (0, 2)))),
        lambda: L.ZeroPadding2D(1, **FIRST),
        lambda: L.UpSampling2D((2, 3), interpolation="bilinear"),
        lambda: L.Flatten(**FIRST),
        lambda: L.AdaptiveMaxPooling2D((2, 4)),
        lambda: L.Resizing(5, 6),
        lambda: L.CenterCrop(5, 20),
        lambda: L.RandomCrop(5, 6),
    ),
    *single(
        VOLUME,
        lambda: chain(L.ZeroPadding3D(1), L.Cropping3D(((0, 1), (2, 0), (1, 1)))),
        lambda: L.GlobalAveragePooling3D(),
        lambda: frames,
    ),
    ("N,T,8,3", lambda x: L.ConvLSTM1D(2, 3, strides=2, return_state=True)(x)),
    ("N,T,5,4,2", lambda x: L.ConvLSTM2D(2, 3, padding="same", return_sequences=True)(x)),
    ("N,T,5,4,2", lambda x: L.Bidirectional(L.ConvLSTM2D(2, 2))(x)),
    ("N,2,3,4,2", lambda x: L.UpSampling3D((1, 2, 3))(x)),
    *single(
        "N,T:int32",
        lambda: chain(L.Embedding(7, 3, mask_zero=True), L.LSTM(2)),
        lambda: tied,
        lambda: L.CategoryEncoding(4),
        lambda: L.CategoryEncoding(4, "count"),
        lambda: L.Hashing(4),
        lambda: L.IntegerLookup(vocabulary=[3, 4]),
        lambda: L.IntegerLookup(vocabulary=[3, 4], output_mode="multi_hot", mask_token=0),
    ),
    *single(
        "N,1:int32",
        lambda: L.CategoryEncoding(4, "one_hot"),
        lambda: L.Hashing(4, output_mode="one_hot"),
        lambda: L.StringLookup(vocabulary=["a"], invert=True),
    ),
    *single(
        "N,3",
        lambda: L.Discretization([0.0, 1.0]),
        lambda: L.Discretization([0.0, 1.0], output_mode="one_hot"),
    ),
    *single(
        "N,1:string",
        lambda: L.StringLookup(vocabulary=["a", "b"], output_mode="one_hot"),
        lambda: L.TextVectorization(vocabulary=["a", "b"], output_sequence_length=5),
        lambda: L.TextVectorization(vocabulary=["a", "b"], output_mode="multi_hot"),
    ),
    ("N,1:int32 N,1:int32", lambda x, y: L.HashedCrossing(5, "one_hot")([x, y])),
    *[
        (f"N,{length}", lambda x: L.MelSpectrogram(16, 4, num_mel_bins=3)(x))
        for length in (40, 42, 43)
    ],
    ("N,40,2", lambda x: L.STFTSpectrogram("stft", 8, 3, 16)(x)),
    ("N,40,2", lambda x: L.STFTSpectrogram("log", 8, 3, 8, padding="same", expand_dims=True)(x)),
    *[
        ("N,T,4 N,4 N,T,1", lambda *xs, merge=merge: merge()(list(xs)))
        for merge in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)
    ],
    ("N,T,4 N,T,4", lambda *xs: CustomScaleLayer(0.1)(list(xs))),
    ("N,T,4 N,1,4", lambda *xs: L.Subtract()(list(xs))),
    ("N,T,4 N,S,4", lambda *xs: L.Concatenate(1)(list(xs))),
    ("N,T,4 N,S,4", lambda *xs: L.Dot(2, normalize=True)(list(xs))),
    ("N,4 N,4", lambda *xs: L.Dot(-1)(list(xs))),
    ("N,4 N,3,4,2", lambda *xs: L.Dot((1, 2))(list(xs))),
    ("N,T,4 N,S,4", decoder),
    ("N,T,4 N,S,4", lambda *xs: L.Attention()(list(xs), return_attention_scores=True)),
    ("N,T,4 N,S,6 N,S,4", lambda *xs: L.AdditiveAttention()(list(xs))),
    ("N,T,4 N,S,6", lambda x, y: L.MultiHeadAttention(2, 3)(x, y, return_attention_scores=True)),
    ("N,T,4 N,S,6", lambda x, y: L.MultiHeadAttention(2, 3, 5, output_shape=(2, 3))(x, y, key=y)),
    (
        "N,T,4 N,S,6 N,T,S:bool",
        lambda x, y, z: L.MultiHeadAttention(2, 3, use_gate=True)(x, y, attention_mask=z),
    ),
    *[
        (
            IMAGE,
            lambda x, axes=axes: L.MultiHeadAttention(2, 3, attention_axes=axes)(
                x, x, return_attention_scores=True
            ),
        )
        for axes in (None, 2)
    ],
    (
        "N,T,4 N,S,4",
        lambda x, y: L.GroupQueryAttention(3, 4, 2)(x, y, return_attention_scores=True),
    ),
    ("N,4 N,3 N,3", lambda x, h, c: L.LSTMCell(3)(x, [h, c])),
    (SEQUENCE, lambda x: x * np.ones((3, 1, 1, 4), "float32")),
]


@pytest.mark.parametrize(("spec", "function"), CASES)
def test_a_layer_gives_what_keras_gives(spec, function):
    check(spec, function)
