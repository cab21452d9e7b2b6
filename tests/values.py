"""A model's values as the evaluator works them out, to hold against those of a runtime."""

import numpy as np

import tracer
from tests.steps.session import Session
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.ir.arrays import as_dtype
from tracer.steps.evaluator import Evaluator


def evaluator_of(trace, feeds):
    """`feeds` has a value for each input of the trace, in order; a list is a sequence."""
    graph = trace.graph
    given = {ref: _held(one, ref) for ref, one in zip(graph.inputs, feeds, strict=True)}
    return Evaluator(given, graph.step_of)


def _held(value, ref):
    if isinstance(value, list | tuple):
        return tuple(value)
    return as_dtype(plain(value), ref.fact.dtype)


def plain(value):
    """An array in one of NumPy's own types, which is how the evaluator holds narrow ones."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.type.__module__ == "ml_dtypes" else array


def sized_trace(model, feeds, **options):
    """The trace of a path or a model, at the sizes of `feeds`: one for each input, in order."""
    model = tracer.load(model)
    pairs = zip(model.graph.inputs, feeds, strict=True)
    sizes = {v.id: np.shape(one) for v, one in pairs if not isinstance(one, list | tuple)}
    return run(model, Options(sizes, **options))


def outputs(model, feeds, **options):
    """Each output's value, or None where it has none."""
    trace = sized_trace(model, feeds, **options)
    evaluator = evaluator_of(trace, feeds)
    return [evaluator.value(ref) for ref in trace.graph.outputs]


def runs(model, calls, rewrite=lambda graph: graph):
    """The outputs of each call in a row. A call feeds the inputs that are not variables."""
    graph = rewrite(run(tracer.load(model), Options()).graph)
    session, made = Session(graph), []
    fed = [ref for ref in graph.inputs if not any(ref is one.read for one in graph.state)]
    for feeds in calls:
        evaluator = session.run({ref: _held(one, ref) for ref, one in zip(fed, feeds)})
        made.append([evaluator.value(ref) for ref in graph.outputs])
    return made
