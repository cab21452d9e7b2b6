"""Lists, arrays, variables, tables and input pipelines against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops, lookup_ops

import tracer
from tests.dialects.tensorflow.sessions import (
    STYLES,
    building,
    check,
    findings,
    has_session_values,
    run,
    traced,
    v1,
)

raw = tf.raw_ops
FLOAT = {"element_dtype": tf.float32}


def array(x, **options):
    return tf.TensorArray(tf.float32, **{"size": tf.shape(x)[0]} | options)


def uneven(x):
    lengths = tf.stack([1, tf.shape(x)[0]])
    return array(x, size=2, infer_shape=False).split(tf.concat([x[:1], x], 0), lengths)


def filled_in_a_loop(x, **options):
    def body(i, rows):
        return i + 1, rows.write(i, x[:, i])

    entry = (0, array(x, **{"size": tf.shape(x)[1]} | options))
    return tf.while_loop(lambda i, _: i < tf.shape(x)[1], body, entry)[1].stack()


ARRAYS = {
    "stack": lambda x: array(x).unstack(x).stack(),
    "read": lambda x: array(x).unstack(x).read(0),
    "gather": lambda x: array(x, clear_after_read=False).unstack(x).gather([0, 0, 0]),
    "concat": lambda x: array(x).unstack(x).concat(),
    "size": lambda x: tf.zeros([array(x).size()]),
    "scatter": lambda x: array(x).scatter(tf.range(tf.shape(x)[0]), x).stack(),
    "split": lambda x: (uneven(x).read(1), uneven(x).concat()),
    "unwritten": lambda x: array(x, element_shape=[3]).stack(),
    "growing": lambda x: array(x, size=0, dynamic_size=True).write(0, x).write(1, x).stack(),
    "loop": filled_in_a_loop,
    "growing in a loop": lambda x: filled_in_a_loop(x, size=0, dynamic_size=True),
    "gradient": lambda x: tf.gradients(array(x).unstack(x).stack(), x),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name, style, tmp_path):
    check(ARRAYS[name], style, tmp_path)
    assert has_session_values(ARRAYS[name], style, tmp_path) or name in ("unwritten", "gradient")


def test_lists_that_are_cut_or_scattered_have_values(tmp_path):
    def build(x):
        cut = raw.TensorListResize(input_handle=rows(x), size=1)
        return *popped(x), stack(cut), stack(list_ops.tensor_list_scatter(x, [1, 0], None))

    assert has_session_values(build, "functional", tmp_path)


def pushed(x):
    handle = list_ops.empty_tensor_list(None, tf.float32)
    return list_ops.tensor_list_push_back(list_ops.tensor_list_push_back(handle, x), x[0])


def popped(x):
    rest, last = list_ops.tensor_list_pop_back(pushed(x), tf.float32)
    return last, list_ops.tensor_list_stack(rest, tf.float32)


def rows(x):
    return list_ops.tensor_list_from_tensor(x, None)


def stack(handle):
    return list_ops.tensor_list_stack(handle, tf.float32)


def optional(x):
    value = raw.OptionalFromValue(components=[x, x[0]])
    return raw.OptionalGetValue(
        optional=value, output_types=[tf.float32] * 2, output_shapes=[None] * 2
    )


def variable(resource, shape=(5, 4)):
    return v1.Variable(tf.ones(shape), use_resource=resource)


def writes(resource):
    def build(x):
        one, row = variable(resource), x[0, :1]
        return [
            v1.assign(one, tf.zeros([5, 4])),
            v1.assign_add(one, tf.ones([5, 4])),
            v1.scatter_add(one, [1], row),
            v1.scatter_nd_update(one, [[1]], row),
            one[:1].assign(row),
            tf.gather(one, tf.zeros_like(x, tf.int32)),
            tf.gather(one, tf.zeros([5, 2], tf.int32), batch_dims=1, axis=1),
            tf.gather_nd(one, tf.zeros_like(x[..., :1], tf.int32)),
            tf.zeros(tf.shape(one, out_type=tf.int64)),
            v1.is_variable_initialized(one),
        ]

    return build


def tables(x):
    keys = tf.cast(x, tf.int64)
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([1, 2]), ["a", "b"])
    plain = v1.lookup.StaticHashTable(pairs, "")
    vectors = lookup_ops.MutableHashTable(tf.int64, tf.float32, [0.0] * 3)
    dense = lookup_ops.DenseHashTable(tf.int64, tf.float32, 0.0, [7] * 4, [8] * 4)
    found = [plain.lookup(keys), vectors.lookup(keys), dense.lookup(keys[0])]
    return [*found, plain.size(), vectors.export(), dense.export()]


def queues(x):
    queue = tf.queue.FIFOQueue(99, [tf.float32, tf.int32], [[4], []])
    filling = queue.enqueue_many([tf.ones([9, 4]), tf.range(9)])
    with tf.control_dependencies([filling]):
        return queue.dequeue(), queue.dequeue_many(tf.shape(x)[0]), queue.size()


def dataset(x):
    batches = tf.data.Dataset.range(9).map(lambda i: tf.fill([3], i)).shuffle(2).batch(2)
    return v1.data.make_one_shot_iterator(batches).get_next(), batches.cardinality()


OTHERS = {
    "pop": (popped, 0),
    "resize": (lambda x: stack(raw.TensorListResize(input_handle=rows(x), size=6)), 0),
    "two lists": (
        lambda x: stack(raw.TensorListConcatLists(input_a=rows(x), input_b=rows(x), **FLOAT)),
        0,
    ),
    "scatter": (lambda x: stack(list_ops.tensor_list_scatter(x[:1], [4], None)), 0),
    "optional": (optional, 0),
    "reference variables": (writes(False), 0),
    "resource variables": (writes(True), 0),
    "a variable of any length": (lambda x: tf.Variable([1.0], shape=[None]).assign(x[0, 0]), 1),
    "tables": (tables, 4),
    "queues": (queues, 0),
    "dataset": (dataset, 1),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_state(name, tmp_path):
    build, unknown = OTHERS[name]
    check(build, "functional", tmp_path, unknown)


BROKEN = {
    "items of two ranks": lambda x: stack(pushed(x)),
    "past the end": lambda x: list_ops.tensor_list_get_item(rows(x), 2, tf.float32),
    "another element shape": lambda x: list_ops.tensor_list_from_tensor(x, [5, 4]),
    "assign": lambda x: v1.assign(variable(False), x[0]),
    "accumulate": lambda x: raw.AssignAddVariableOp(resource=variable(True).handle, value=x[0]),
    "scatter": lambda x: v1.scatter_add(variable(False), [1], x[0]),
}


@pytest.mark.parametrize("name", BROKEN)
def test_what_cannot_run_is_an_error(name, tmp_path):
    with building("functional") as x:
        y = BROKEN[name](x)
        document = traced(x.graph, tmp_path, inputs={"x": [2, 3, 4]})
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(x, y, {"N": 2, "T": 3})
    assert {severity for severity, _ in findings(document)} == {"error"}


@pytest.mark.parametrize(("is_written", "shape"), [(False, [6, 2]), (True, None)])
def test_a_saved_variable_is_a_constant_unless_it_is_written(is_written, shape, tmp_path):
    module = tf.Module()
    module.target = tf.Variable([-1, 2])

    @tf.function(input_signature=[tf.TensorSpec([3, 4])], autograph=False)
    def serve(x):
        y = tf.while_loop(
            lambda i, y: i < 2,
            lambda i, y: (i + 1, tf.reshape(x, module.target)),
            (0, x),
            (tf.TensorShape([]), tf.TensorShape([None, None])),
        )[1]
        if is_written:
            module.target.assign([2, -1])
        return y

    tf.saved_model.save(module, str(tmp_path), serve)
    [result] = tracer.trace(str(tmp_path), ignore_declared=True).to_json()["outputs"]
    runs = [list(serve(tf.ones([3, 4])).shape) for _ in range(2)]
    if shape:
        assert [result["shape"]] * 2 == runs == [shape] * 2
    else:
        assert runs[0] != runs[1]
        assert not any(isinstance(size, int) for size in result["shape"])
