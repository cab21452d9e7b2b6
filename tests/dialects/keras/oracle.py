"""Builds a model in Keras, runs it, and holds the trace of its JSON to what came out."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tracer
from tests.dialects.awkward import assert_same, awkward
from tests.values import evaluator_of, sized_trace

# What Keras and its back end raise for tensors that do not fit.
REFUSALS = (ValueError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError)
SIZES = {"N": 2, "T": 9, "S": 5, "H": 11, "W": 8, "D": 7}


def parse(spec):
    """ "N,T,4 N,T:int32" gives two inputs. A letter is a dim that the model leaves free."""
    for text in spec.split():
        dims, _, dtype = text.partition(":")
        yield [dim if dim.isalpha() else int(dim) for dim in dims.split(",")], dtype or "float32"


def build(spec, function, keras=keras):
    inputs = [
        keras.Input(
            batch_shape=[dim if isinstance(dim, int) else None for dim in dims],
            dtype=dtype,
            name=f"x{index}",
        )
        for index, (dims, dtype) in enumerate(parse(spec))
    ]
    return keras.Model(inputs, tf.nest.flatten(function(*inputs)))


def traced(text, inputs=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(text)
        return tracer.trace(str(path), inputs=inputs, **options).to_json()


def codes(trace, severity):
    return [found["code"] for found in trace["diagnostics"] if found["severity"] == severity]


def run(model, spec, sizes):
    """Inputs, as awkward as Keras accepts them, and the outputs or None if it accepts none."""
    rng = np.random.default_rng(0)
    for tamed in (lambda x: x, lambda x: np.where(x == 0, 1, x), lambda x: x % 3, np.ones_like):
        feeds = []
        for dims, dtype in parse(spec):
            shape = [sizes.get(dim, dim) for dim in dims]
            if dtype == "string":
                feeds.append(np.full(shape, b"a b", object))
            else:
                feeds.append(tamed(awkward(rng, shape, dtype)).astype(dtype))
        tensors = [*map(tf.constant, feeds)]
        with suppress(*REFUSALS):
            return feeds, tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0]))
    return feeds, None


def draw_weights(model):
    """Keras starts biases and statistics at 0 or 1, where a wrong use of them would not show."""
    rng = np.random.default_rng(1)
    for weight in model.weights:
        if "float" in weight.dtype:
            drawn = rng.uniform(-1, 1, weight.shape)
            weight.assign(abs(drawn) if "variance" in weight.name else drawn)


def computed(model, feeds):
    """Our values of the outputs, from the model saved for TFJS. None where there are none."""
    stored = {weight.path: np.asarray(weight, "<f4") for weight in model.weights}
    entries = [{"name": name, "shape": one.shape} for name, one in stored.items()]
    manifest = [{"paths": ["weights.bin"], "weights": entries}] if entries else []
    document = {"modelTopology": json.loads(model.to_json()), "weightsManifest": manifest}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "weights.bin").write_bytes(b"".join(one.tobytes() for one in stored.values()))
        Path(folder, "model.json").write_text(json.dumps(document))
        return computed_from(Path(folder, "model.json"), feeds)


def computed_from(path, feeds):
    trace = sized_trace(path, feeds, ignore_declared=True)
    evaluator = evaluator_of(trace, feeds)
    is_read = not any(visit.unread for visit in trace.main.visits)
    return [evaluator.value(ref) if is_read else None for ref in trace.graph.outputs]


def evaluated(trace, shapes):
    """The outputs' shapes at these input shapes, with None for a dim that depends on data."""
    symbols = {
        dim: size
        for tensor, shape in zip(trace["inputs"], shapes)
        for dim, size in zip(tensor["shape"], shape)
        if isinstance(dim, str)
    }

    def size(dim):
        try:
            return eval(str(dim), {}, symbols)
        except NameError:
            return None

    return [[size(dim) for dim in tensor["shape"]] for tensor in trace["outputs"]]


def check(spec, function, sizes=SIZES, *, may_refuse=False, by_data=False, keras=keras):
    """Both ways: Keras's shapes and values are ours, and its refusal is our error.

    It gives the names of the last layers whose results have no values.
    """
    model = build(spec, function, keras)
    draw_weights(model)
    text = model.to_json()
    feeds, outputs = run(model, spec, sizes)
    shapes = [list(one.shape) for one in feeds]
    given = {f"x{index}": shape for index, shape in enumerate(shapes)}
    if outputs is None:
        assert may_refuse
        assert codes(traced(text, given, ignore_declared=True), "error")
        return set()
    truth = [list(tensor.shape) for tensor in outputs]
    if may_refuse and any(0 in shape for shape in truth):
        return set()  # whether an empty result is refused depends on the kernel that runs it
    for inputs in (None, given):
        trace = traced(text, inputs, ignore_declared=True)
        assert not codes(trace, "error") + codes(trace, "warning"), trace["diagnostics"]
        ours = evaluated(trace, shapes)
        if by_data:
            assert any(None in shape for shape in ours)
            ours = [
                [true if dim is None else dim for dim, true in zip(*pair, strict=True)]
                for pair in zip(ours, truth)
            ]
        assert ours == truth, (ours, truth)
        dtypes = [tensor["dtype"] for tensor in trace["outputs"]]
        assert dtypes == [tensor.dtype.name for tensor in outputs], (dtypes, outputs[0].dtype)
    without_values = set()
    for ours, theirs, tensor in zip(computed(model, feeds), outputs, model.outputs, strict=True):
        name = type(tensor._keras_history.operation).__name__
        if ours is None:
            without_values.add(name)
        else:
            assert_same(ours, theirs, f"{name} on {feeds}")
    return without_values
