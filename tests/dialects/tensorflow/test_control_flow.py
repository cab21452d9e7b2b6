"""Branches, loops and calls against TensorFlow, with functions as bodies and as Switch/Merge."""

import random

import pytest
import tensorflow as tf
from tensorflow.python.framework import function
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.ops import functional_ops

import tracer
from tests.dialects.tensorflow.sessions import (
    STYLES,
    building,
    check,
    findings,
    has_session_values,
    run,
    tensors,
    traced,
    v1,
)
from tracer.ir.errors import InputError


def steps(x):
    return tf.shape(x)[1]


def by_data(x):
    return tf.reduce_sum(x) > 0


def loop(test, body, *entry):
    loose = [tf.TensorShape([None] * tf.convert_to_tensor(one).shape.rank) for one in entry]
    return tf.while_loop(test, body, entry, shape_invariants=tuple(loose))


def grown(x, count):
    return loop(lambda i, y: i < count, lambda i, y: (i + 1, tf.concat([y, x], 1)), 0, x)[1]


def counted(x):
    [i] = loop(lambda i: i < steps(x), lambda i: (i + 3,), 1)
    return tf.zeros([i])


def nested_loops(x):
    return loop(lambda i, y: i < 2, lambda i, y: (i + 1, y + grown(x, 3)[:, :1]), 0, x)[1]


def branch_in_loop(x):
    def body(i, y):
        return i + 1, tf.cond(i > 0, lambda: y * 2, lambda: y + x)

    return loop(lambda i, y: i < steps(x), body, 0, x)[1]


def unchanged_at_first(x):
    def body(i, y):
        return i + 1, tf.cond(i > 0, lambda: tf.concat([y, x], 1), lambda: y)

    return loop(lambda i, y: i < 3, body, 0, x)[1]


def loops_in_sequence(x):
    return grown(grown(x, 2), tf.shape(x)[0])


def recurrent_gradient(x):
    kernel = tf.ones([4, 4])
    states = tf.scan(lambda h, row: tf.tanh(h @ kernel + row), tf.transpose(x, [1, 0, 2]), x[:, 0])
    return tf.gradients(states, [x, kernel])


def asserted(x):
    with tf.control_dependencies([tf.Assert(steps(x) < 100, [x])]):
        return x + 1


CASES = {
    "same shapes": (lambda x: tf.cond(by_data(x), lambda: x * 2, lambda: x + 1), 0),
    "shapes by data": (lambda x: tf.cond(by_data(x), lambda: x[:, :1], lambda: x), 1),
    "shapes by size": (lambda x: tf.cond(steps(x) > 4, lambda: x[:, :4], lambda: x), 0),
    "constants in branches": (
        lambda x: tf.cond(steps(x) > 4, lambda: tf.ones([2]), lambda: tf.ones([7])),
        0,
    ),
    "nested branches": (
        lambda x: tf.cond(
            steps(x) > 2,
            lambda: tf.cond(steps(x) > 6, lambda: x[:, :6], lambda: x[:, :2]),
            lambda: x,
        ),
        0,
    ),
    "a dead branch that is broken": (
        lambda x: tf.cond(tf.size(x) < 0, lambda: tf.reshape(x, tf.shape(x) + 1), lambda: x),
        0,
    ),
    "a default picks the branch": (
        lambda x: tf.cond(v1.placeholder_with_default(False, []), lambda: x[0], lambda: x),
        0,
    ),
    "case": (lambda x: tf.switch_case(tf.shape(x)[0] - 1, [lambda: x, lambda: x[..., :1]]), 0),
    "assert": (asserted, 0),
    "fixed trips": (lambda x: grown(x, 3), 0),
    "no trips": (lambda x: grown(x, 0), 0),
    "symbolic trips": (lambda x: grown(x, tf.shape(x)[0]), 0),
    "trips by data": (lambda x: grown(x, tf.cast(x[0, 0, 0] * 2, tf.int32)), 1),
    "a counter as a size": (counted, 0),
    "doubling": (
        lambda x: loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.concat([y, y], 2)), 0, x)[1],
        0,
    ),
    "nested loops": (nested_loops, 0),
    "loops in sequence": (loops_in_sequence, 0),
    "a branch in a loop": (branch_in_loop, 0),
    "unchanged at first": (unchanged_at_first, 0),
    "a loop in a branch": (lambda x: tf.cond(by_data(x), lambda: grown(x, 0), lambda: x), 0),
    "map": (lambda x: tf.map_fn(lambda row: row[:, :2], x), 0),
    "scan": (lambda x: tf.scan(tf.add, tf.transpose(x, [1, 0, 2])), 0),
    "gradient of a loop": (recurrent_gradient, 0),
    "gradient of a branch": (
        lambda x: tf.gradients(tf.cond(by_data(x), lambda: tf.sin(x * x), lambda: -x), x),
        0,
    ),
    "fold": (lambda x: tf.foldr(tf.add, x), 0),
    "call": (lambda x: tf.function(lambda y: (y[0], tf.shape(y)), autograph=False)(x), 0),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", CASES)
def test_shapes_are_those_of_a_session(name, style, tmp_path):
    build, unknown = CASES[name]
    check(build, style, tmp_path, unknown)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_a_session(name, style, tmp_path):
    assert has_session_values(CASES[name][0], style, tmp_path) or "gradient" in name


def test_a_function_as_an_op_and_as_a_for_body(tmp_path):
    def build(x):
        twice = function.Defun(tf.float32, func_name="Twice")(lambda y: tf.concat([y, y], 0))
        body = function.Defun(tf.int32, tf.float32, func_name="Grow")(
            lambda i, y: tf.concat([y, y[:1]], 0)
        )
        return twice(x), functional_ops.For(1, steps(x), 2, [x], body)

    check(build, "functional", tmp_path)


def test_a_loop_that_freezing_has_lowered(tmp_path):
    source = tf.function(lambda x: tf.map_fn(lambda row: grown(row, 2), x), autograph=False)
    concrete = source.get_concrete_function(tf.TensorSpec([None, None, 4], name="x"))
    graph = convert_variables_to_constants_v2(concrete, lower_control_flow=True).graph
    document = traced(graph, tmp_path, inputs={"x": ["N", "T", 4]})
    assert [one["name"] for one in document["inputs"]] == ["x"]
    assert "NextIteration" in {op["type"] for op in document["ops"]}
    assert sorted(op["name"] for op in document["ops"]) == sorted(
        op.name for op in graph.get_operations()
    )
    assert document["outputs"][0]["shape"] == ["N", "T", 12]
    assert concrete(tf.ones([2, 3, 4])).shape == (2, 3, 12)


@pytest.mark.parametrize("style", STYLES)
def test_a_default_can_be_overridden(style, tmp_path):
    with building(style) as x:
        training = v1.placeholder_with_default(False, [], "training")
        y = tf.identity(tf.cond(training, lambda: x[:1], lambda: x))
        options = {"inputs": {"x": [2, 3, 4]}, "constants": {"training": 1}}
        document = traced(x.graph, tmp_path, **options)
        with v1.Session() as session:
            truth = session.run(y, {x: [[[0] * 4] * 3] * 2, training: True})
    assert tuple(tensors(document)[y.name]["shape"]) == truth.shape


def misfit(x):
    return tf.reshape(x, tf.shape(x)[:2])


@pytest.mark.parametrize("style", STYLES)
def test_one_broken_branch_is_a_warning(style, tmp_path):
    with building(style) as x:
        y = tf.identity(tf.cond(by_data(x), lambda: x[..., 0], lambda: misfit(x)))
        document = traced(x.graph, tmp_path, inputs={"x": [2, 3, 4]})
        assert [severity for severity, _ in findings(document)] == ["warning"]
        assert tuple(tensors(document)[y.name]["shape"]) == run(x, y, {"N": 2, "T": 3}).shape


BROKEN = {
    "both branches": lambda x: tf.cond(by_data(x), lambda: misfit(x), lambda: misfit(-x)),
    "the branch that runs": lambda x: tf.cond(steps(x) > 1, lambda: misfit(x), lambda: x),
    "a loop's body": lambda x: loop(lambda i: i < 2, lambda i: (i + tf.size(misfit(x)),), 0),
    "an assertion": lambda x: asserted(tf.tile(x, [1, 50, 1])),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", BROKEN)
def test_what_cannot_run_is_an_error(name, style, tmp_path):
    with building(style) as x:
        y = BROKEN[name](x)
        document = traced(x.graph, tmp_path, inputs={"x": [2, 3, 4]})
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(x, y, {"N": 2, "T": 3})
    assert {severity for severity, _ in findings(document)} == {"error"}


@pytest.mark.parametrize("style", STYLES)
def test_what_a_branch_requires_does_not_leak(style, tmp_path):
    with building(style) as x:
        tf.cond(by_data(x), lambda: tf.reshape(x, [1, 1, 4]), lambda: x)
        y = tf.negative(x)
        document = traced(x.graph, tmp_path, inputs={"x": ["N", "T", 4]})
    assert tensors(document)[y.name]["shape"] == ["N", "T", 4]


def test_miswired_frames_are_traced_or_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG", raising=False)  # ill-typed operands may fail a rule
    with building("dataflow") as x:
        branch_in_loop(nested_loops(tf.map_fn(tf.negative, x)))
        whole = x.graph.as_graph_def()
    names, chance, faulty = [node.name for node in whole.node], random.Random(2), 0
    gates = ("Enter", "Exit", "Merge", "Switch", "LoopCond", "NextIteration")
    for _ in range(40):
        graph = v1.GraphDef()
        graph.CopyFrom(whole)
        for node in chance.sample([node for node in graph.node if node.op in gates], 2):
            match chance.randrange(3):
                case 0:
                    node.input[chance.randrange(len(node.input))] = chance.choice(names)
                case 1:
                    node.op = chance.choice(gates)
                case 2:
                    node.input.pop()
        (tmp_path / "model.pb").write_bytes(graph.SerializeToString())
        try:
            document = tracer.trace(str(tmp_path / "model.pb")).to_json()
        except InputError:
            continue
        assert sorted(op["name"] for op in document["ops"]) == sorted(names)
        faulty += bool(findings(document))
    assert faulty
