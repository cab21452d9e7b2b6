"""Failures of TensorFlow, JAX, and the converters from and to them."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.logs.provoke import failing, without_folders

v1 = tf.compat.v1


def written(name, build, *shape, dtype="float32"):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(dtype, shape, "x")), "y")
    Path(f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return graph.as_graph_def()


def run(graph, feeds):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph, name="")
        session.run("y:0", feeds)


def in_tensorflow():
    def dense(x):
        return tf.matmul(tf.reshape(x, [1, 12], "flat"), np.ones((12, 2), "float32"), name="fc")

    graph = written("frozen", dense, None, 3, 4)
    for case, feeds in {
        "size": {"x:0": np.ones((1, 4, 3))},
        "batch": {"x:0": np.ones((2, 3, 4))},
        "missing": {},
        "name": {"input:0": np.ones((1, 3, 4))},
    }.items():
        with failing(f"frozen.tf-{case}"):
            run(graph, feeds)
    graph = written("integers", lambda x: tf.math.floormod(x, x, "rest"), 2, dtype="int32")
    for name, change in {
        "unknown": lambda node: setattr(node, "op", "AcmeWarp"),
        "newer": lambda node: setattr(node.attr["grad_mode"], "b", True),
        "retyped": lambda node: setattr(node.attr["T"], "type", tf.float32.as_datatype_enum),
    }.items():
        changed = v1.GraphDef.FromString(graph.SerializeToString())
        change(changed.node[1])
        Path(f"{name}.pb").write_bytes(changed.SerializeToString())
        with failing(f"{name}.tf"):
            run(changed, {"x:0": np.ones(2)})
    Path("integers.pb").unlink()
    graph = written("kernel", lambda x: tf.linalg.det(x, "volume"), 2, 2, dtype="float16")
    with failing("kernel.tf"):
        run(graph, {"x:0": np.ones((2, 2))})

    module = tf.Module()
    module.w = tf.Variable(np.ones(4, "float32"))
    module.f = tf.function(lambda ids: ids * module.w, input_signature=[tf.TensorSpec([None, 4])])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, module.f)
        serve = tf.saved_model.load(folder).signatures["serving_default"]
        Path("served").mkdir(exist_ok=True)
        shutil.copy(f"{folder}/saved_model.pb", "served")
    with failing("served.tf-type"):
        serve(ids=tf.ones([1, 4], "int32"))
    with failing("served.tf-name"):
        serve(tokens=tf.ones([1, 4]))
    with failing("served.tf-variables"):
        tf.saved_model.load("served")


def in_converter():
    def convert(name):
        with failing(f"{name}.converter"):
            v1.lite.TFLiteConverter.from_frozen_graph(f"{name}.pb", ["x"], ["y"]).convert()

    written("special", lambda x: tf.math.lgamma(tf.math.digamma(x, "psi"), "gamma"), 1, 4)
    convert("special")
    written("wide", lambda x: tf.tanh(tf.nn.softmax(x, name="soft"), "act"), 1, 4, dtype="float64")
    convert("wide")
    convert("unknown")


def in_jax():
    import jax
    import jax.numpy as jnp

    def exported(name, function, spec, **options):
        program = jax.export.export(jax.jit(function), **options)(spec)
        Path(f"{name}.mlir").write_text(without_folders(program.mlir_module()))
        return program

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*b, 4"), "float32")
    program = exported("halves", lambda x: jnp.tanh(x).reshape(2, -1), spec)
    for case, feed in {
        "type": np.ones((2, 4), "int32"),
        "size": np.ones((2, 5), "float32"),
        "rank": np.ones(4, "float32"),
        "odd": np.ones((3, 4), "float32"),
    }.items():
        with failing(f"halves.jax-{case}"):
            program.call(feed)
    check = [jax.export.DisabledSafetyCheck.custom_call("acme_warp")]
    spec = jax.ShapeDtypeStruct((2,), "float32")
    program = exported("foreign", jax.ffi.ffi_call("acme_warp", spec), spec, disabled_checks=check)
    with failing("foreign.jax"):
        program.call(np.ones(2, "float32"))


def in_tf2onnx():
    import tf2onnx

    graph = v1.GraphDef.FromString(Path("special.pb").read_bytes())
    with failing("special.tf2onnx"):
        tf2onnx.convert.from_graph_def(graph, input_names=["x:0"], output_names=["y:0"])
    graph = written("sums", lambda x: tf.cumsum(x, name="running"), 4)
    with failing("sums.tf2onnx"):
        tf2onnx.convert.from_graph_def(graph, input_names=["x:0"], output_names=["y:0"], opset=9)


def in_onnx2tf():
    import onnx2tf

    # It would fetch sample images.
    onnx2tf.onnx2tf.download_test_image_data = lambda: np.ones((20, 128, 128, 3), "float32")
    for name in ("custom", "product"):
        with failing(f"{name}.onnx2tf"), tempfile.TemporaryDirectory() as folder:
            onnx2tf.convert(f"{name}.onnx", output_folder_path=folder, not_use_onnxsim=True)
