"""The StableHLO within an XlaCallModule, as jax2tf writes it."""

import re

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf

import tracer
from tracer.formats.tensorflow import xla_modules

WEIGHT = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")


def dense(weight, x):
    return jax.nn.relu(x @ weight)


def squashed(x):
    return jax.nn.relu(1 - x)  # its functions have the names of the first module's


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    first = jax2tf.convert(dense, polymorphic_shapes=[None, "b, _"])
    second = jax2tf.convert(
        squashed, polymorphic_shapes=["b, _"], native_serialization_platforms=("cuda", "cpu")
    )
    module, folder = tf.Module(), tmp_path_factory.mktemp("jax2tf")
    module.weight = tf.Variable(WEIGHT)
    signature = [tf.TensorSpec([None, 8])]
    module.f = tf.function(lambda x: second(first(module.weight, x)), signature, autograph=False)
    tf.saved_model.save(module, str(folder))
    return folder


def lowered(weight):
    return jax.jit(lambda x: squashed(dense(weight, x))), np.zeros((2, 8), "float32")


def test_its_ops_are_traced_costed_and_compared(trace, saved):
    assert "stablehlo.dot_general" in trace(saved).out
    assert "output StatefulPartitionedCall  float32  (N, 4)" in trace.out
    assert "32*N" in trace("summary", saved).out
    assert tracer.diff(saved, lowered(WEIGHT)).verdict == "same"
    assert tracer.diff(saved, lowered(WEIGHT + np.eye(8, 4, dtype="f"))).verdict == "different"


def test_without_jaxlib_a_note_says_what_to_install(trace, saved, monkeypatch):
    monkeypatch.setattr(xla_modules, "find_spec", lambda name: None)
    assert trace(saved).status == 0
    assert "pip install jaxlib" in trace.out
    assert "dot_general" not in trace.out


def test_damaged_bytecode_leaves_the_stated_results(trace, saved, tmp_path):
    data = (saved / "saved_model.pb").read_bytes()
    damaged = re.sub(rb"(?s)(ML\xefR.{40}).{40}", lambda found: found[1] + b"\xff" * 40, data)
    (tmp_path / "saved_model.pb").write_bytes(damaged)
    assert trace(tmp_path).status == 0
    assert "jaxlib cannot read its bytecode" in " ".join(trace.out.split())
