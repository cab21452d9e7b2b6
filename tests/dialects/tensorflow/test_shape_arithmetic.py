"""Sizes that pass through the rarer ops, against a session."""

import pytest
import tensorflow as tf

from tests.dialects.tensorflow.sessions import check


def dense(places, values, like, rest=0):
    sparse = tf.SparseTensor(tf.cast(places, tf.int64), values, tf.shape(like, tf.int64))
    return tf.sparse.to_dense(tf.sparse.reorder(sparse), rest)


def zeros_copied(sizes, target):
    """How onnx-tf spells ONNX's Reshape."""
    places = tf.where(tf.equal(target, 0))
    return target + dense(places, tf.gather(sizes, places[:, 0]), target)


SIZES = {
    "zeros copied": lambda s: zeros_copied(s, tf.constant([0, 0, 2])),
    "no zeros to copy": lambda s: zeros_copied(s, tf.constant([3, 2])),
    "sparse out of order": lambda s: dense([[2], [0]], s[:2], s, 3),
    "roll": lambda s: tf.roll(s, 1, 0),
    "one hot": lambda s: s * tf.one_hot(1, 3, 2, 1),
    "segments": lambda s: tf.math.segment_prod(s, [0, 1, 1]),
    "unsorted segments": lambda s: tf.math.unsorted_segment_sum(s, [1, 0, 1], 2),
    "scatter": lambda s: tf.scatter_nd([[1], [0], [1]], s, [2]),
    "scatter max": lambda s: tf.tensor_scatter_nd_max(s, [[1]], [3]),
    "partition": lambda s: tf.dynamic_partition(s, [1, 1, 0], 2)[1],
    "argsort": lambda s: tf.gather(s, tf.argsort(tf.identity([2, 0, 1]))),
    "rounded up": lambda s: tf.bitwise.bitwise_and(s + 3, -4),
    "left over": lambda s: tf.bitwise.bitwise_and(3, s),
}


@pytest.mark.parametrize("name", SIZES)
def test_the_sizes_are_followed(name, tmp_path):
    check(lambda x: tf.fill(SIZES[name](tf.shape(x)), 1.0), "functional", tmp_path)
