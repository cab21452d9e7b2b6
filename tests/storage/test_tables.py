"""A look-up gives what its runtime gives, wherever the table's entries are kept."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper

import tracer
from tests.dialects.onnx.fed import evaluated, in_runtime, one_node
from tests.values import outputs

v1 = tf.compat.v1

IDS, WORDS = np.array([[7, -1], [0, 2]]), np.array([["be", "é"], ["", "to"]], object)
TEXT = tf.lookup.TextFileIndex


def assert_gives(path, asked, expected):
    [found] = outputs(path, [asked])
    assert found is not None
    np.testing.assert_array_equal(as_bytes(found), as_bytes(expected))


def as_bytes(array):
    return np.vectorize(lambda one: one.encode() if isinstance(one, str) else one, "O")(array)


def static(keys, values, default):
    pairs = tf.lookup.KeyValueTensorInitializer(np.array(keys), np.array(values))
    return tf.lookup.StaticHashTable(pairs, default)


def from_text(folder, text, *columns, default=-1, **options):
    (folder / "words.txt").write_bytes(text.encode())
    lines = tf.lookup.TextFileInitializer(str(folder / "words.txt"), *columns, **options)
    return tf.lookup.StaticHashTable(lines, default)


def mutable():
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.5)
    table.insert(np.array([2, 7]), [1.0, -3.0])
    return table


LINES = tf.string, TEXT.WHOLE_LINE, tf.int64, TEXT.LINE_NUMBER
TABLES = {
    "numbers": lambda folder: static([2, 7, 9], [20, 70, 90], -5),
    "words": lambda folder: static(["to", "be"], [1, 2], 0),
    "to words": lambda folder: static([0, 7], ["to", "be"], "?"),
    "lines": lambda folder: from_text(folder, "or\r\né\nto\nbe", *LINES),
    "first lines": lambda folder: from_text(
        folder, "é\nto\nbe\n", *LINES, vocab_size=2, value_index_offset=3
    ),
    "columns": lambda folder: from_text(
        folder, "0.5,7\n-2,0\n", tf.int64, 1, tf.float32, 0, default=9.0, delimiter=","
    ),
    "checkpoint": lambda folder: mutable(),
}


def saved(name, folder):
    module = tf.Module()
    module.table = table = TABLES[name](folder)
    spec = tf.TensorSpec([2, 2], table.key_dtype, "x")
    function = tf.function(lambda x: table.lookup(x), [spec], autograph=False)
    tf.saved_model.save(module, str(folder / "saved"), function)
    asked = WORDS if table.key_dtype == tf.string else IDS
    return folder / "saved", asked, function(asked).numpy()


@pytest.mark.parametrize("name", TABLES)
def test_a_saved_model(name, tmp_path):
    assert_gives(*saved(name, tmp_path))


def test_a_missing_asset_is_named(tmp_path):
    path, asked, _ = saved("lines", tmp_path)
    (path / "assets/words.txt").unlink()
    [found] = tracer.trace(path).to_json()["diagnostics"]
    assert found["code"] == "missing-weights"
    assert "assets/words.txt" in found["message"]
    assert outputs(path, [asked]) == [None]


def test_a_table_that_the_model_changes_has_no_values(tmp_path):
    module = tf.Module()
    module.table = table = mutable()

    @tf.function(input_signature=[tf.TensorSpec([2, 2], tf.int64)], autograph=False)
    def function(x):
        table.insert(x[0], [4.0, 5.0])
        return table.lookup(x)

    tf.saved_model.save(module, str(tmp_path), function)
    assert outputs(tmp_path, [IDS]) == [None]


def test_a_graph_def(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.int64, [2, 2])
        y = static([2, 7], [20, 70], -5).lookup(x)
        session.run(v1.tables_initializer())
        (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        assert_gives(path, IDS, session.run(y, {x: IDS}))


def test_a_text_file_outside_the_folder_of_the_model_is_not_read(tmp_path):
    with tf.Graph().as_default() as graph:
        from_text(tmp_path, "to\nbe", *LINES).lookup(v1.placeholder(tf.string, [2, 2]))
    (tmp_path / "model").mkdir()
    (path := tmp_path / "model/model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert outputs(path, [WORDS]) == [None]


@pytest.mark.parametrize("name", ["words", "to words"])
def test_tflite(name, tmp_path):
    folder, asked, _ = saved(name, tmp_path)
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())
    call = Interpreter(str(path)).get_signature_runner()
    fed = as_bytes(asked).astype(bytes) if asked is WORDS else asked
    assert_gives(path, asked, call(x=fed)["output_0"])


@pytest.mark.parametrize(
    ("kind", "settings", "asked"),
    [
        ("IntegerLookup", {"vocabulary": [2, 9, 7]}, IDS),
        ("IntegerLookup", {"vocabulary": np.array([2, 9, 7]), "mask_token": 0}, IDS),
        ("IntegerLookup", {"vocabulary": [5, 9], "invert": True}, IDS),
        ("StringLookup", {"vocabulary": ["to", "é"]}, WORDS),
        ("StringLookup", {"vocabulary": ["", "[UNK]", "to", "é"], "mask_token": ""}, WORDS),
        ("StringLookup", {"vocabulary": ["to", "é"], "mask_token": "", "invert": True}, IDS),
    ],
)
def test_keras(kind, settings, asked, tmp_path):
    x = keras.Input([2], dtype="string" if asked is WORDS else "int64")
    model = keras.Model(x, getattr(keras.layers, kind)(**settings)(x))
    (path := tmp_path / "model.json").write_text(model.to_json())
    assert_gives(path, asked, model(tf.constant(asked)).numpy())


REALS = np.array([np.nan, 0.5, 2], np.float32)
DEFAULT = numpy_helper.from_array(np.array([6.0]))


@pytest.mark.parametrize(
    ("op", "version", "asked", "attributes"),
    [
        ("CategoryMapper", 1, IDS, {"cats_int64s": [7, 2, 7], "cats_strings": ["a", "b", "c"]}),
        ("CategoryMapper", 1, WORDS, {"cats_int64s": [7, 2], "cats_strings": ["to", "é"]}),
        ("LabelEncoder", 1, WORDS, {"classes_strings": ["to", "be", "to"], "default_int64": 9}),
        ("LabelEncoder", 1, IDS, {"classes_strings": ["a", "b", "c"], "default_string": "?"}),
        ("LabelEncoder", 2, IDS, {"keys_int64s": [7, 2, 7], "values_floats": [1.0, 2.0, 3.0]}),
        ("LabelEncoder", 2, REALS, {"keys_floats": [np.nan, 2.0], "values_int64s": [1, 2]}),
        ("LabelEncoder", 4, REALS, {"keys_floats": [np.nan, 2.0], "values_strings": ["a", "b"]}),
        ("LabelEncoder", 4, IDS, {"keys_int64s": [7, 2, 7], "values_int64s": [1, 2, 3]}),
        (
            "LabelEncoder",
            4,
            WORDS,
            {
                "keys_strings": ["to", "é"],
                "values_tensor": numpy_helper.from_array(np.array([1.5, 2.5])),
                "default_tensor": DEFAULT,
            },
        ),
    ],
)
def test_onnx(op, version, asked, attributes, tmp_path):
    model, feeds = one_node(f"ai.onnx.ml.{op}", [asked], **attributes)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    [found], [expected] = evaluated(tmp_path, model, feeds), in_runtime(model, feeds)
    np.testing.assert_array_equal(as_bytes(found), as_bytes(expected))
