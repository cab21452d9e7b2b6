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
from tests.value_shares import has_values
from tests.values import evaluator_of, sized_trace
from tracer.steps.record import visits_of

# What Keras and its back end raise for tensors that do not fit.
REFUSALS = (ValueError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError)
SIZES = {"N": 2, "T": 9, "S": 5, "H": 11, "W": 8, "D": 7}
# The layers and functions that lack values in some test.
WITHOUT_VALUES = """
    AdaptiveMaxPooling2D Bidirectional BinaryCrossentropy Bincount CategoricalCrossentropy
    CategoryEncoding ConvLSTM1D ConvLSTM2D Correlate Discretization Eigh EmptyLike HashedCrossing
    Hashing IntegerLookup IsIn Isreal MelSpectrogram Qr Quantile RandomCrop STFTSpectrogram SVD
    Sparsemax StringLookup TernaryDense TextVectorization Trapezoid UnravelIndex Vander
"""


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


def run(model, spec, sizes, **call):
    """Inputs, as awkward as Keras accepts them, and the outputs or None if it accepts none."""
    rng = np.random.default_rng(0)
    for restricted in (
        lambda x: x,
        lambda x: np.where(x == 0, 1, x),
        lambda x: x % 3,
        np.ones_like,
    ):
        feeds = []
        for dims, dtype in parse(spec):
            shape = [sizes.get(dim, dim) for dim in dims]
            if dtype == "string":
                feeds.append(np.full(shape, b"a b", object))
            else:
                feeds.append(restricted(awkward(rng, shape, dtype)).astype(dtype))
        tensors = [*map(tf.constant, feeds)]
        with suppress(*REFUSALS):
            return feeds, tf.nest.flatten(
                model(tensors if len(tensors) > 1 else tensors[0], **call)
            )
    return feeds, None


def draw_weights(model):
    """Keras starts biases and statistics at 0 or 1, where a wrong use of them would not show."""
    rng = np.random.default_rng(1)
    for weight in model.weights:
        if "float" in weight.dtype:
            drawn = rng.uniform(-1, 1, weight.shape)
            weight.assign(abs(drawn) if "variance" in weight.name else drawn)
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def saved_trace(model, feeds):
    """The trace of the model saved for TFJS, with its weights."""
    stored = {weight.path: np.asarray(weight, "<f4") for weight in model.weights}
    entries = [{"name": name, "shape": one.shape} for name, one in stored.items()]
    manifest = [{"paths": ["weights.bin"], "weights": entries}] if entries else []
    document = {"modelTopology": json.loads(model.to_json()), "weightsManifest": manifest}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "weights.bin").write_bytes(b"".join(one.tobytes() for one in stored.values()))
        Path(folder, "model.json").write_text(json.dumps(document))
        return sized_trace(Path(folder, "model.json"), feeds, ignore_declared=True)


def computed(model, feeds):
    """Our values of the outputs: None where there are none, or if an attribute is left unread."""
    trace = saved_trace(model, feeds)
    evaluator = evaluator_of(trace, feeds)
    is_read = not any(visit.unread for visit in visits_of(trace.main))
    return [evaluator.value(ref) if is_read else None for ref in trace.graph.outputs]


def assert_computed(model, feeds, outputs):
    """Every output has Keras's value, unless it comes after an op that is known to have none."""
    trace = saved_trace(model, feeds)
    evaluator = evaluator_of(trace, feeds)
    lacking = [visit for visit in visits_of(trace.main) if not has_values(visit)]
    names = {visit.node.op.removeprefix("ops.") for visit in lacking}
    assert names <= {*WITHOUT_VALUES.split()}, [(one.node.op, one.unread) for one in lacking]
    evaluator.values.update({ref: None for one in lacking for ref in one.outputs if ref.step})
    for place, (ref, theirs) in enumerate(zip(trace.graph.outputs, outputs, strict=True)):
        ours = evaluator.value(ref)
        assert lacking or ours is not None, place
        if ours is not None:
            assert_same(ours, theirs, f"output {place} on {feeds}")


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


def check(spec, function, sizes=SIZES, *, may_refuse=False, by_data=False, keras=keras, **call):
    """Both ways: Keras's shapes and values are ours, and its refusal is our error."""
    model = build(spec, function, keras)
    draw_weights(model)
    text = model.to_json()
    feeds, outputs = run(model, spec, sizes, **call)
    shapes = [list(one.shape) for one in feeds]
    given = {f"x{index}": shape for index, shape in enumerate(shapes)}
    if outputs is None:
        assert may_refuse
        assert codes(traced(text, given, ignore_declared=True), "error")
        return
    truth = [list(tensor.shape) for tensor in outputs]
    if may_refuse and any(0 in shape for shape in truth):
        return  # whether an empty result is refused depends on the kernel that runs it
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
    assert_computed(model, feeds, outputs)
