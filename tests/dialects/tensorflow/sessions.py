"""Builds a graph with state or control flow, and sets our shapes beside a session's."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

import tracer
from tests.dialects.awkward import assert_same, awkward
from tests.values import evaluator_of, sized_trace
from tracer.dims.parsing import parse

v1 = tf.compat.v1

# Functions as bodies, or Switch and Merge.
STYLES = ["functional", "dataflow"]


@contextmanager
def building(style):
    """Gives the new graph's one input, x of shape (N, T, 4)."""
    (v1.disable_control_flow_v2 if style == "dataflow" else v1.enable_control_flow_v2)()
    try:
        with tf.Graph().as_default():
            yield v1.placeholder(tf.float32, [None, None, 4], "x")
    finally:
        v1.enable_control_flow_v2()


def traced(graph, folder, **options):
    path = tf.io.write_graph(
        graph.as_graph_def(add_shapes=True), str(folder), "model.pb", as_text=False
    )
    return tracer.trace(path, ignore_declared=True, **options).to_json()


def findings(document):
    found = [one for one in document["diagnostics"] if one["severity"] != "note"]
    return [(one["severity"], one["op"]) for one in found]


def tensors(document):
    return {tensor["id"]: tensor for op in document["ops"] for tensor in op["outputs"]}


def evaluated(dim, sizes):
    try:
        return parse(dim, sizes.__getitem__) if isinstance(dim, str) else dim
    except KeyError:
        return None


def run(x, fetches, sizes, fill=1.0):
    return run_on(x, fetches, np.full([sizes["N"], sizes["T"], 4], fill))


def run_on(x, fetches, feed):
    with v1.Session(graph=x.graph) as session:
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        return session.run(fetches, {x: feed})


def check(build, style, folder, unknown=0):
    """`unknown` is how many of the results' dims depend on data. All others must be exact."""
    with building(style) as x:
        results = [tf.identity(result) for result in tf.nest.flatten(build(x))]
        document = traced(x.graph, folder, inputs={"x": ["N", "T", 4]})
        assert findings(document) == []
        found = [tensors(document)[result.name] for result in results]
        assert [one["dtype"] for one in found] == [result.dtype.name for result in results]
        for sizes, fill in [({"N": 1, "T": 1}, 1), ({"N": 2, "T": 5}, -1), ({"N": 3, "T": 8}, 0.5)]:
            vague = 0
            for ours, truth in zip(found, run(x, results, sizes, fill)):
                shape = [evaluated(dim, sizes) for dim in ours["shape"]]
                assert len(shape) == np.ndim(truth), ours
                assert all(a in (None, b) for a, b in zip(shape, np.shape(truth))), (ours, sizes)
                vague += shape.count(None)
            assert vague == unknown, found
    return document


def has_session_values(build, style, folder):
    """Whether all results have values. Those that do have a session's, whichever branch runs."""
    feed, found = awkward(np.random.default_rng(0), (2, 5, 4), "float32"), []
    with building(style) as x:
        results = [tf.identity(result) for result in tf.nest.flatten(build(x))]
        tf.io.write_graph(x.graph, str(folder), "model.pb", as_text=False)
        trace = sized_trace(folder / "model.pb", [feed])
        visits = {visit.node.name: visit for visit in trace.main.visits}
        for given in (feed, -feed):
            evaluator = evaluator_of(trace, [given])
            for result, truth in zip(results, run_on(x, results, given)):
                found.append(evaluator.value(visits[result.op.name].outputs[0]))
                if found[-1] is not None:
                    assert_same(found[-1], truth, result.name)
    return all(value is not None for value in found)
