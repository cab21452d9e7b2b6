"""What a SavedModel holds outside its signature's graph: tables, assets and functions."""

import pytest
import tensorflow as tf

from tests.compare.test_unread import diffed, told

TEXTS, IDS = tf.constant(["a", "b"]), tf.constant([0, 1], tf.int64)


def vocabulary(module, file, number):
    filling = tf.lookup.TextFileInitializer(file, tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(filling, -1)
    return module.table.lookup, TEXTS


def asset(module, file, number):
    module.asset = tf.saved_model.Asset(file)
    return lambda x: tf.strings.join([x, tf.io.read_file(module.asset)]), TEXTS


def written_table(module, file, number):
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    module.table.insert(IDS, IDS + number)

    def function(x):
        module.table.insert(x + 9, x)
        return module.table.lookup(x)

    return function, IDS


def mapped(module, file, number):
    def function(x):
        items = tf.data.Dataset.from_tensor_slices(x).map(lambda one: one + number)
        return items.batch(2).get_single_element()

    return function, IDS


def labels(module, file, number):
    return lambda x: tf.constant(["cat", "dog" * number]), IDS


def saved(folder, make, number):
    folder.mkdir()
    (folder / "words.txt").write_text("a\nb\n" if number else "b\na\n")
    module = tf.Module()
    function, given = make(module, str(folder / "words.txt"), number)
    signature = [tf.TensorSpec.from_tensor(given)]
    module.serve = tf.function(lambda x: function(x), signature, autograph=False)
    tf.saved_model.save(module, str(folder / "model"), module.serve)
    return folder / "model", tf.saved_model.load(str(folder / "model")).serve(
        given
    ).numpy().tolist()


@pytest.mark.parametrize(
    ("make", "of_copy", "of_other"),
    [
        (vocabulary, "same", "different"),
        (asset, "undecided", "undecided"),
        (written_table, "undecided", "undecided"),
        (mapped, "same", "undecided"),
        (labels, "same", "different"),
    ],
)
def test_other_results_are_never_the_same(tmp_path, make, of_copy, of_other):
    (first, old), (copy, _), (other, new) = (
        saved(tmp_path / str(place), make, number) for place, number in enumerate((0, 0, 1))
    )
    assert old != new
    assert told(diffed(first, copy)).startswith(of_copy)
    assert told(diffed(first, other)).startswith(of_other)


@pytest.mark.parametrize("has_initializer", [False, True])
def test_a_graph_that_was_not_frozen(tmp_path, has_initializer):
    with tf.Graph().as_default() as graph:
        if has_initializer:
            weight = tf.compat.v1.get_variable("w", [2, 2])
        else:
            weight = tf.raw_ops.VariableV2(shape=[2, 2], dtype=tf.float32)
        tf.matmul(tf.compat.v1.placeholder(tf.float32, [1, 2]), weight)
    (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert told(diffed(path, path)).startswith("undecided absent")


def test_other_signatures_are_a_condition(tmp_path):
    module = tf.Module()
    module.serve = tf.function(tf.tanh, [tf.TensorSpec([2])], autograph=False)
    tf.saved_model.save(module, str(tmp_path), {"one": module.serve, "two": module.serve})
    (condition,) = diffed(tmp_path, tmp_path)["conditions"]
    assert "--signature" in condition
