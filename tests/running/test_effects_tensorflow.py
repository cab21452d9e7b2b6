"""A TensorFlow graph loads its own checkpoint and assets, and reaches nothing else."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format

from tracer.effects import known
from tracer.effects.tensorflow_ops import HARMLESS, could_reach_out

pytestmark = pytest.mark.usefixtures("in_process")
v1, raw = tf.compat.v1, tf.raw_ops


@pytest.fixture
def outside(tmp_path):
    """A file of the user's, which no test may change or put another beside."""
    (tmp_path / "home").mkdir()
    (path := tmp_path / "home" / "notes.txt").write_text("a\nb\n")
    yield str(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "a\nb\n")


def graph_def(tmp_path, build):
    """A Relu, and an `init` that nothing reads and that waits for what `build` gives."""
    with tf.Graph().as_default() as graph:
        tf.nn.relu(v1.placeholder("float32", [2], "x"))
        with tf.control_dependencies(tf.nest.flatten(build())):
            tf.no_op("init")
    (tmp_path / "model").mkdir(exist_ok=True)
    (path := tmp_path / "model" / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return path


def assert_refused(trace, op, *words):
    assert trace(*words).status == 2, trace.out
    assert f"its op {op} " in trace.err


def lint(trace, path):
    found = trace.json("check", path)["models"][0]["diagnostics"]
    return " ".join(one["message"] for one in found if one["code"] == "outside-effect")


def computed(path):
    return tf.strings.join([path[:4], v1.placeholder_with_default(path[4:], [])])


def table_from(path):
    table = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
    return raw.InitializeTableFromTextFileV2(
        table_handle=table, filename=path, key_index=-2, value_index=-1
    )


def first_of(dataset):
    return v1.data.make_one_shot_iterator(dataset).get_next()


def written(path):
    with tf.control_dependencies([tf.io.write_file(path, "lost")]):
        return tf.constant(1)


NAMED_BY_CHECK = [
    ("WriteFile", written),
    ("WriteFile", lambda path: tf.function(lambda: written(path), autograph=False)()),
    ("WriteFile", lambda path: first_of(tf.data.Dataset.range(1).map(lambda _: written(path)))),
    ("ReadFile", tf.io.read_file),
    ("ReadFile", lambda path: tf.io.read_file(computed(path))),
    ("MatchingFiles", tf.io.matching_files),
    ("ImmutableConst", lambda p: raw.ImmutableConst(dtype="uint8", shape=4, memory_region_name=p)),
    ("PrintV2", lambda path: tf.print("lost", output_stream=f"file://{path}")),
    ("DebugIdentity", lambda path: raw.DebugIdentity(input=1, debug_urls=[f"file://{path}.d"])),
    (
        "SaveV2",
        lambda p: raw.SaveV2(prefix=p, tensor_names=["a"], shape_and_slices=[""], tensors=[1]),
    ),
    ("InitializeTableFromTextFileV2", table_from),
    ("InitializeTableFromTextFileV2", lambda path: table_from("../home/notes.txt")),
    ("InitializeTableFromTextFileV2", lambda path: table_from(f"file://{path}")),
    ("TextLineDataset", lambda path: first_of(tf.data.TextLineDataset(path))),
    ("EagerPyFunc", lambda path: tf.py_function(lambda: 1, [], "int32")),
    ("DatasetFromGraph", lambda path: raw.DatasetFromGraph(graph_def="")),
]
FOUND_BY_RUNNING = [
    ("Save", lambda path: raw.Save(filename=computed(path), tensor_names=["a"], data=[1])),
    ("Restore", lambda p: raw.Restore(file_pattern=computed(p), tensor_name="a", dt="int32")),
    ("InitializeTableFromTextFileV2", lambda path: table_from(computed(path))),
    ("CacheDataset", lambda p: raw.CacheDataset(
        input_dataset=tf.data.Dataset.range(1)._variant_tensor, filename=computed(p),
        output_types=[tf.int64], output_shapes=[[]])),
    ("StatsAggregatorHandleV2", lambda path: raw.StatsAggregatorHandleV2()),  # in no table
]  # fmt: skip


@pytest.mark.parametrize(("op", "build"), NAMED_BY_CHECK + FOUND_BY_RUNNING)
def test_an_op_with_effects_is_refused(trace, tmp_path, outside, op, build):
    path = graph_def(tmp_path, lambda: build(outside))
    assert_refused(trace, op, "verify", path)
    assert op in lint(trace, path) or (op, build) in FOUND_BY_RUNNING


def test_a_diff_and_a_tfjs_model_are_refused_too(trace, tmp_path, outside):
    path = graph_def(tmp_path, lambda: written(outside))
    assert_refused(trace, "WriteFile", "diff", path, path, "--run")
    topology = json_format.MessageToDict(v1.GraphDef.FromString(path.read_bytes()))
    document = {"format": "graph-model", "modelTopology": topology, "weightsManifest": []}
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert_refused(trace, "WriteFile", "verify", tmp_path / "model.json")


def test_ops_with_state_and_no_effect_run(trace, tmp_path):
    def build():
        cached = first_of(tf.data.Dataset.range(3).cache())
        check = tf.Assert(tf.random.uniform([]) < 2, ["no"])
        return [cached, check, tf.print("fine"), table_from("words.txt")]

    path = graph_def(tmp_path, build)
    (path.parent / "words.txt").write_text("a\n")
    assert trace.json("verify", path)["verdict"] == "verified"
    assert not lint(trace, path)


class Words(tf.Module):
    def __init__(self, path, choose=lambda asset: asset):
        self.asset, self.choose = tf.saved_model.Asset(path), choose
        source = tf.lookup.TextFileInitializer(self.asset, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(source, 0)
        self.rows = tf.Variable(np.ones((2, 3), "float32"))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, words):
        text = tf.io.read_file(self.choose(self.asset.asset_path))
        return tf.gather(self.rows, self.table.lookup(words)), tf.strings.length(text)


def test_a_saved_model_loads_its_variables_and_assets_and_no_others(trace, tmp_path, outside):
    tf.saved_model.save(Words(outside), str(folder := tmp_path / "saved"))
    assert trace.json("verify", folder)["verdict"] == "verified"
    assert trace("diff", folder, folder, "--run").status != 2
    assert not lint(trace, folder)
    (folder / "assets" / "notes.txt").write_text("<html>\nb\n")  # no weight file may look so
    assert trace.json("verify", folder)["verdict"] == "verified"
    (folder / "assets" / "notes.txt").unlink()
    (folder / "assets" / "notes.txt").symlink_to(outside)
    assert "assets/notes.txt leads outside" in trace("verify", folder).err

    climbing = Words(outside, lambda path: tf.strings.regex_replace(path, "assets", "../home"))
    tf.saved_model.save(climbing, str(folder := tmp_path / "climbing"))
    assert_refused(trace, "ReadFile", "verify", folder)
    assert_refused(trace, "ReadFile", "diff", folder, folder, "--run")


def saved_in_version_1(folder, build_init):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [2])
        y, init = x * v1.Variable(2.0), build_init()
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=init,
        )
        builder.save()
    return folder


def test_an_initialiser_outside_the_signature_is_judged(trace, tmp_path, outside):
    def with_asset():
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, path := tf.constant(outside))
        return table_from(path)

    assert trace("verify", saved_in_version_1(tmp_path / "a", with_asset)).status == 0
    folder = saved_in_version_1(tmp_path / "b", lambda: written(outside).op)
    assert_refused(trace, "WriteFile", "verify", folder)
    assert "WriteFile writes files" in lint(trace, folder)


def test_a_saver_that_poses_as_the_restorer_leaves_the_checkpoint_alone(trace, tmp_path, samples):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    folder = shutil.copytree(samples / "mobilenet_saved_model", tmp_path / "saved")
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    saver = saved.meta_graphs[0].saver_def
    saver.restore_op_name = saver.save_tensor_name.partition(":")[0]
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert trace("verify", folder).status != 0
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize(("target", "status"), [("Sharding", None), ("Elsewhere", 2)])
def test_the_module_of_an_xla_call_is_judged(trace, tmp_path, target, status):
    from jaxlib.mlir.dialects import stablehlo
    from tensorflow.compiler.tf2xla.ops.gen_xla_ops import XlaCallModule

    text = f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
        %y = stablehlo.custom_call @{target}(%x) : (tensor<f32>) -> tensor<f32>
        return %y : tensor<f32> }}"""
    module = stablehlo.serialize_portable_artifact_str(text, "1.0.0")
    call = {"version": 9, "module": module, "Sout": [[]], "Tout": [tf.float32]}
    path = graph_def(tmp_path, lambda: XlaCallModule(args=[1.0], platforms=["CPU"], **call))
    assert trace("verify", path).status == (status or 0)
    assert ("@Elsewhere" in trace.err) == bool(status)


def test_the_tables_agree_with_the_registry():
    from tensorflow.core.framework.op_def_pb2 import OpList
    from tensorflow.python.client import pywrap_tf_session as api

    from tracer.dialects.tensorflow import dialect

    ops = {op.name: op for op in OpList.FromString(api.TF_GetBuffer(api.TF_GetAllOpList())).op}
    assert ops.keys() >= HARMLESS
    for name, place in known.PATH_OPERANDS.items():
        assert ops[name].input_arg[place].type == tf.string.as_datatype_enum
    for name, (key, *_) in known.SETTINGS.items():
        assert key in [one.name for one in ops[name].attr]
    named = {name for name in ops if known.effect_named("tensorflow", name)}
    listed = named | known.PATH_OPERANDS.keys() | known.SETTINGS.keys()
    assert not HARMLESS & listed
    # Whatever speaks of a path or an address is told as such, and not merely as unknown.
    words = ("file", "path", "_dir", "logdir", "url", "uri", "address", "_source", "stream")
    for name, op in ops.items():
        texts = [one.name for one in op.attr if "string" in one.type]
        texts += [one.name for one in op.input_arg if one.type == tf.string.as_datatype_enum]
        if any(word in text for text in texts for word in words):
            assert name in listed, (name, texts)
    # A Flex op may run if it has a rule, since LiteRT has no registry to ask.
    ruled = {name for name in dialect.names() if name in ops and could_reach_out(ops[name])}
    assert ruled - HARMLESS - listed == set()
