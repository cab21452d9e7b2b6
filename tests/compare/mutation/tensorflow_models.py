"""Architectures drawn at random from blocks, written in TensorFlow and kept as SavedModels."""

import random

import numpy as np
import tensorflow as tf

from tests.compare.mutation.sources import Source, float_runs

ACTIVATIONS = [tf.nn.relu, tf.nn.relu6, tf.nn.silu, tf.nn.leaky_relu, tf.nn.elu, tf.nn.gelu]
WIDTH = 16


class Blocks(tf.Module):
    """Each block takes a tensor of `WIDTH` channels and gives one."""

    def __init__(self, seed):
        self._choices, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.kept = tf.Variable(self.weight(1, 2, WIDTH))
        self.level = tf.Variable(self.weight(1, 1, WIDTH))

    def weight(self, *shape):
        spread = 1.2 * np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.3
        return self._numbers.normal(0, spread, shape).astype(np.float32)

    def dense(self, x, width=WIDTH):
        return x @ self.weight(x.shape[-1], width) + self.weight(width)

    def conv(self, x, size=3, stride=1, width=WIDTH, **settings):
        kernel = self.weight(size, size, x.shape[-1], width)
        return tf.nn.conv2d(x, kernel, stride, "SAME", **settings) + self.weight(width)

    def activated(self, x):
        mean, shift, variance, gain = (self.weight(x.shape[-1]) for _ in range(4))
        x = tf.nn.batch_normalization(x, mean, np.exp(variance), shift, np.exp(gain), 1e-3)
        return self._choices.choice(ACTIVATIONS)(x)

    def strided(self, x):
        return self.activated(self.conv(x, stride=2))

    def dilated(self, x):
        return self.activated(self.conv(x, dilations=2))

    def residual(self, x):
        y = tf.nn.depthwise_conv2d(x, self.weight(3, 3, WIDTH, 1) * 4, [1] * 4, "SAME")
        return x + self.conv(self.activated(y), 1)

    def excited(self, x):
        return x * tf.sigmoid(self.conv(tf.reduce_mean(x, [1, 2], keepdims=True), 1))

    def pooled(self, x):
        pool = self._choices.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])
        return pool(tf.pad(x, [[0, 0], [0, 1], [1, 1], [0, 0]], "REFLECT"), 3, 2, "SAME")

    def pyramid(self, x):
        up = tf.image.resize(
            self.strided(x), x.shape[1:3], self._choices.choice(["nearest", "bilinear"])
        )
        return self.conv(tf.concat([up, x], 3), 1)

    def classes(self, x):
        return tf.nn.softmax(self.dense(tf.reduce_mean(x, [1, 2]), 5))

    def boxes(self, x):
        grid = np.stack(np.meshgrid(range(x.shape[2]), range(x.shape[1])), -1).astype(np.float32)
        y = self.conv(x, 1, width=7)
        parts = (
            (tf.sigmoid(y[..., :2]) + grid) / 8,
            tf.exp(tf.tanh(y[..., 2:4])),
            tf.sigmoid(y[..., 4:]),
        )
        return tf.reshape(tf.concat(parts, 3), [1, -1, 7])

    def attention(self, x):
        q, k, v = (
            tf.transpose(tf.reshape(self.dense(x), [1, -1, 2, WIDTH // 2]), [0, 2, 1, 3])
            for _ in range(3)
        )
        hidden = np.triu(np.full((x.shape[1],) * 2, -1e9, np.float32), 1)
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 0.35 + hidden) @ v
        return x + tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), x.shape)

    def norm(self, x):
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * np.exp(self.weight(WIDTH))

    def gated(self, x):
        return self.dense(tf.nn.gelu(self.dense(x, 64), approximate=True) * self.dense(x, 64))

    def unrolled(self, x):
        kernel, states = self.weight(WIDTH, WIDTH), [tf.zeros([1, WIDTH])]
        for frame in tf.unstack(self.dense(x), axis=1):
            states.append(tf.tanh(frame + states[-1] @ kernel))
        return tf.stack(states[1:], 1)

    def buffered(self, x):
        """A convolution over time, which keeps its last two frames for the next call."""
        frames = tf.concat([self.kept, x], 1)
        self.kept.assign(frames[:, -2:])
        return tf.nn.relu(tf.nn.conv1d(frames, self.weight(3, WIDTH, WIDTH), 1, "VALID"))

    def levelled(self, x):
        level = self.level * 0.75 + tf.reduce_mean(x, 1, keepdims=True) * 0.25
        self.level.assign(level)
        return x - level


def _saved(folder, seed, names, shape, calls=1):
    module = Blocks(seed)

    def forward(x):
        for name in names:
            x = getattr(module, name)(x)
        return {"y": x}

    function = tf.function(forward, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    tf.saved_model.save(module, path := folder / "before", function)
    runs = float_runs(np.random.default_rng(seed), shape, calls=calls)
    found = [function(*call) for call in runs[0]]
    return Source(path, names, runs, [found[-1]["y"].numpy()])


def mobile(folder, seed):
    rng = random.Random(seed)
    body = rng.sample(["strided", "dilated", "residual", "excited", "pooled", "pyramid"], 3)
    return _saved(folder, seed, ["conv", *body, rng.choice(["classes", "boxes"])], (1, 14, 20, 3))


def streaming(folder, seed):
    """Reads frames in pieces, with its state in variables."""
    rng = random.Random(seed)
    body = ["buffered", "levelled", *rng.sample(["attention", "norm", "gated", "unrolled"], 2)]
    rng.shuffle(body)
    return _saved(folder, seed, ["dense", *body], (1, 4, 6), calls=3)
