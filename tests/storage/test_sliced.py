"""Variables that a checkpoint stores in pieces."""

import numpy as np
import pytest
import tensorflow as tf

import tracer
from tests.storage.weights import noise
from tests.values import outputs
from tracer.formats.source import Source
from tracer.formats.tensorflow.variables import Checkpoint

v1 = tf.compat.v1

WHOLE = noise(300, 4)


@pytest.mark.parametrize(("axis", "is_resource"), [(0, True), (1, False)])
def test_a_partitioned_variable(axis, is_resource, tmp_path):
    folder, asked = str(tmp_path / "saved"), noise(2, 300)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2, 300])
        parts = v1.fixed_size_partitioner(3, axis)
        y = x @ v1.get_variable("kernel", [300, 4], partitioner=parts, use_resource=is_resource)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
        expected = session.run(y, {x: asked})
    np.testing.assert_allclose(outputs(folder, [asked])[0], expected, atol=1e-5)


def test_a_variable_that_is_sharded_by_size(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(WHOLE)
    function = tf.function(lambda x: x * module.kernel, [tf.TensorSpec([])], autograph=False)
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=1500)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, str(tmp_path), function, options)
    shards = sorted((tmp_path / "variables").glob("*.data-*"))
    assert len(shards) > 3
    np.testing.assert_array_equal(outputs(tmp_path, [np.float32(1)])[0], WHOLE)
    shards[1].unlink()
    assert outputs(tmp_path, [np.float32(1)]) == [None]
    assert "missing-weights" in {d["code"] for d in tracer.trace(tmp_path).to_json()["diagnostics"]}


def checkpoint(folder, whole, pieces):
    specs = [f"300 4 {start},{stop - start}:-" for start, stop in pieces]
    tensors = [whole[start:stop] for start, stop in pieces]
    prefix = str(folder / "saved")
    names = [b"w\xff"] * len(pieces)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=tensors)
    return Checkpoint(Source(b"", prefix + ".meta"), "saved")


@pytest.mark.parametrize("whole", [WHOLE, WHOLE.astype(bytes).astype(object)])
def test_any_block_is_put_together(whole, tmp_path):
    stored = checkpoint(tmp_path, whole, [(0, 70), (70, 200), (200, 300)])
    np.testing.assert_array_equal(stored.tensor(b"w\xff").read(), whole)
    block = stored.tensor(b"w\xff", b"300 4 60,150:1,2")
    np.testing.assert_array_equal(block.read(), whole[60:210, 1:3])
    assert stored.tensor(b"w\xff", b"300 4 60,250:-") is None


def test_a_gap_between_the_pieces_leaves_no_values(tmp_path):
    assert checkpoint(tmp_path, WHOLE, [(0, 70), (80, 300)]).tensor(b"w\xff").read() is None
