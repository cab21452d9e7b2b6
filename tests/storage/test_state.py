"""Several calls in a row give what each runtime gives, which keeps its state between them."""

import numpy as np
import openvino as ov
import pytest
import tensorflow as tf
import torch
from ai_edge_litert.interpreter import Interpreter
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from openvino import opset13

import tracer
from tests.dialects.mil.programs import program_of, save_program
from tests.dialects.openvino.oracle import core
from tests.formats.executorch import writer
from tests.steps.passes import in_normal_form
from tests.storage.weights import noise
from tests.values import runs
from tracer.analyses.lints import lints
from tracer.engine.record import Options
from tracer.engine.run import run

v1 = tf.compat.v1

FIRST, KERNEL, CALLS = noise(2, 3), noise(3, 3), noise(4, 2, 3)
SPEC = tf.TensorSpec([2, 3], name="x")


def dead_ops(path):
    found = [one for one in lints(run(tracer.load(path), Options())) if one.code == "dead-op"]
    return [visit.node.op for one in found for visit in one.details.ops]


def assert_runs(path, expected):
    assert set(dead_ops(path)) <= {"Identity"}  # TensorFlow 1 gives each variable one
    expected = list(expected)
    for rewrite in (lambda graph: graph, in_normal_form):
        found = [made[0] for made in runs(path, [[x] for x in CALLS], rewrite)]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5)


def state_of(path):
    return run(tracer.load(path), Options()).graph.state


def read_then_assign(m, x):
    before = m.state + 0
    m.state.assign(tf.tanh(before @ m.kernel + x))
    return before * m.state


def accumulate(m, x):
    m.state.assign_add(x)
    m.state.assign_sub(x @ m.kernel)
    return m.state + 0


def scatter(m, x):
    m.state.scatter_sub(tf.IndexedSlices(x, [1, 1]))
    m.state.scatter_max(tf.IndexedSlices(0.25, [0]))
    m.state.scatter_nd_update([[0, 2]], x[0, :1])
    return m.state + 0


def weight_in_a_loop(m, x):
    step = lambda i, y: (i + 1, y @ m.kernel)  # noqa: E731
    return m.state.assign_add(tf.while_loop(lambda i, y: i < 3, step, (0, x))[1]) + 0


def write_in_a_branch(m, x):
    tf.cond(x[0, 0] > 0, lambda: m.state.assign(x), lambda: m.state + 0)
    return m.state + 0


def saved(step, folder):
    module = tf.Module()
    module.state, module.kernel = tf.Variable(FIRST, name="state"), tf.Variable(KERNEL)
    function = tf.function(lambda x: step(module, x), [SPEC], autograph=False)
    tf.saved_model.save(module, str(folder), function)
    return function


@pytest.mark.parametrize("step", [read_then_assign, accumulate, scatter, weight_in_a_loop])
def test_a_saved_model(step, tmp_path):
    function = saved(step, tmp_path)
    assert_runs(tmp_path, map(function, CALLS))
    assert [one.name for one in state_of(tmp_path)] == ["state"]


def test_state_that_no_output_reads_in_the_same_run_survives_the_passes(tmp_path):
    def delayed(m, x):
        older, newer = m.state + 0, m.kernel[:2]
        m.state.assign(newer)
        m.kernel.assign(tf.concat([x, x[:1]], 0))
        return older

    function = saved(delayed, tmp_path)
    assert_runs(tmp_path, map(function, CALLS))


def test_a_variable_that_a_branch_may_write_has_no_value(tmp_path):
    saved(write_in_a_branch, tmp_path)
    assert runs(tmp_path, [[x] for x in CALLS]) == [[None]] * len(CALLS)


@pytest.mark.parametrize("is_resource", [False, True])
def test_a_graph_def_starts_from_its_initializers(is_resource, tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [2, 3], "x")
        first = tf.reduce_sum(noise(100, 2, 3), 0) / 10
        state, kernel = [v1.Variable(one, use_resource=is_resource) for one in (first, KERNEL)]
        y = tf.tanh(v1.assign_add(state, x @ kernel))
        session.run(v1.global_variables_initializer())
        (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        assert_runs(path, [session.run(y, {x: one}) for one in CALLS])


@pytest.mark.parametrize("step", [read_then_assign, accumulate])
def test_tflite(step, tmp_path):
    saved(step, tmp_path)
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    call = Interpreter(str(path)).get_signature_runner()
    assert_runs(path, [call(x=x)["output_0"] for x in CALLS])


@pytest.mark.parametrize("start", ["zeros", "constant", "input", "growing"])
def test_openvino(start, tmp_path):
    x, is_growing = opset13.parameter([2, 3], ov.Type.f32), start == "growing"
    info = ov.op.util.VariableInfo()
    info.data_shape = ov.PartialShape([-1 if is_growing else 2, 3])
    info.data_type, info.variable_id = ov.Type.f32, "cache"
    variable = ov.op.util.Variable(info)
    first = {"zeros": [], "input": [opset13.relu(x)]}.get(start, [opset13.constant(FIRST)])
    before = opset13.read_value(*first, variable)
    after = opset13.concat([before, x], 0) if is_growing else opset13.add(before, x)
    results = [opset13.result(opset13.tanh(after))]
    path = tmp_path / "model.xml"
    ov.save_model(ov.Model(results, [opset13.assign(after, variable)], [x]), path, False)
    exact = {"INFERENCE_PRECISION_HINT": ov.Type.f32}
    request = core().compile_model(path, "CPU", exact).create_infer_request()
    assert_runs(path, [request.infer([one])[0] for one in CALLS])


def test_a_core_ml_state_starts_at_zero(tmp_path):
    def build(x, cache):
        total = mb.add(x=mb.read_state(input=cache), y=x)
        return mb.relu(x=mb.coreml_update_state(state=cache, value=total))

    specs = {"x": mb.placeholder((2, 3)), "cache": mb.state_tensor_placeholder((2, 3), types.fp32)}
    path = save_program(program_of(build, specs, 18), tmp_path, 18)
    assert_runs(path, CALLS.cumsum(0).clip(0))


class Running(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("state", torch.tensor(FIRST))
        self.step = step

    def forward(self, x):
        return self.step(self.state, x)


def exported(step, folder, *, is_decomposed):
    program = torch.export.export(Running(step), (torch.ones(2, 3),))
    path = folder / f"{is_decomposed}.pt2"
    torch.export.save(program.run_decompositions({}) if is_decomposed else program, path)
    return path


@pytest.mark.parametrize("is_decomposed", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        lambda state, x: state.mul_(0.5).add_(x) * 2,
        lambda state, x: (state * x, state.copy_(x.tanh()))[0],
    ],
)
def test_torch(step, is_decomposed, tmp_path):
    path, module = exported(step, tmp_path, is_decomposed=is_decomposed), Running(step)
    assert_runs(path, [module(torch.tensor(x)) for x in CALLS])
    document = tracer.trace(path).to_json()
    assert len(document["outputs"]) == 1


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_write_through_a_view_is_followed_or_has_no_value(is_decomposed, tmp_path):
    def step(state, x):
        state[0].add_(x[1])
        return state * 2

    path, module = exported(step, tmp_path, is_decomposed=is_decomposed), Running(step)
    if is_decomposed:
        assert_runs(path, [module(torch.tensor(x)) for x in CALLS])
    else:
        assert runs(path, [[x] for x in CALLS]) == [[None]] * len(CALLS)


def fill_a_row(state, x):
    y = x * 2
    y[0] = x[1].tanh()
    return y + 1


def write_a_row_and_then_all(state, x):
    state[0].add_(x[1])
    state.mul_(2)
    return x + 1


@pytest.mark.parametrize("step", [fill_a_row, write_a_row_and_then_all])
def test_a_write_through_a_view_is_no_dead_op(step, tmp_path):
    path = exported(lambda state, x: (x.neg(), step(state, x))[1], tmp_path, is_decomposed=False)
    assert dead_ops(path) == ["aten.neg.default"]


@pytest.mark.parametrize("has_first", [False, True])
def test_an_executorch_buffer(has_first, tmp_path):
    values = [writer.tensor([2, 3], at, stored=has_first and at == 64) for at in (0, 64, 128)]
    values += [writer.integer(1), writer.value("Bool", ("Bool", False))]
    calls = [("aten::add.out", 0, 1, 3, 2, 2), ("aten::copy_.", 1, 2, 4, 1)]
    path = tmp_path / "model.pte"
    path.write_bytes(writer.program(values, [0], [2], calls, [FIRST]))
    if has_first:
        assert_runs(path, FIRST + CALLS.cumsum(0))
    else:  # its memory is not cleared
        assert runs(path, [[x] for x in CALLS]) == [[None]] * len(CALLS)
