"""State in a diff. Whether two models agree is the runtimes' word, over several calls in a row."""

from functools import partial

import keras
import numpy as np
import openvino as ov
import pytest
import tensorflow as tf
import torch
from ai_edge_litert.interpreter import Interpreter
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from openvino import opset13 as ops

import tracer
from tests.compare.graphs import ints, outputs, weights
from tests.dialects.mil.programs import program_of, save_program
from tests.dialects.openvino.oracle import core
from tests.dialects.tflite.building import interpreted, new_model
from tests.models import save
from tracer.cli.main import main
from tracer.compare.models import compare
from tracer.engine.record import Options

WIDTH = 8
GIVEN = weights(W=(3, 3), U=(3, 3), first=(2, 3), calls=(4, 2, 3), tokens=(3, 2, 2, WIDTH))
W, U, FIRST, CALLS, TOKENS = GIVEN.values()


def diff(*paths):
    return tracer.diff(*map(str, paths)).to_json()


def kinds(document):
    return {one["kind"] for one in document["differences"] + document["undecided"]}


def agree(ours, theirs):
    return all(np.allclose(a, b, atol=1e-4) for a, b in zip(ours, theirs, strict=True))


def variable(name, shape):
    info = ov.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = ov.PartialShape(shape), ov.Type.f32, name
    return ov.op.util.Variable(info)


def started(path):
    exact = {"INFERENCE_PRECISION_HINT": ov.Type.f32, "KV_CACHE_PRECISION": ov.Type.f32}
    return core().compile_model(path, "CPU", exact).create_infer_request()


class Decoder:
    """Attention layers with a cache each, as OpenVINO's IR."""

    def __init__(self, path, form, layers=2, names=None, fault=None, is_shuffled=False):
        self.path, self.form, self.fault = path, form, fault
        self.count, self.names = 2 * layers, names
        x = ops.parameter([-1, -1, WIDTH], ov.Type.f32, name="x")
        self.beams = ops.parameter([-1], ov.Type.i32, name="beam_idx")
        self.batch = ops.gather(ops.shape_of(x), [0], 0)
        self.pasts, self.variables, presents, y = [], [], [], x
        for layer in range(layers):
            made = weights(layer, **dict.fromkeys("qkvo", (WIDTH, WIDTH))).values()
            *kernels, last = (one / 3 for one in made)
            query, *fresh = (ops.matmul(y, one, False, False) for one in kernels)
            presents += [ops.concat([self._past(), one], 1) for one in fresh]
            scores = ops.softmax(ops.matmul(query, presents[-2], False, True), 2)
            mixed = ops.matmul(scores, presents[-1], False, False)
            y = ops.add(y, ops.matmul(mixed, last, False, False))
        if fault == "crossed":
            presents[-2:] = presents[:-3:-1]
        elif fault == "stale":
            presents[-1] = self.pasts[-1]
        elif fault == "scaled":
            presents[-1] = ops.multiply(presents[-1], np.float32(0.5))
        self.order = np.random.default_rng(0).permutation(self.count).tolist()
        self.order = self.order if is_shuffled else sorted(self.order)
        results, sinks, inputs = [ops.result(y)], [], [x, self.beams][: 1 + (form == "beams")]
        for at in self.order:
            if form == "explicit":
                inputs.append(self.pasts[at])
                results.append(ops.result(presents[at]))
                presents[at].output(0).set_names({self._name("present", at)})
            elif (fault, at) != ("lost", self.count - 1):
                sinks.append(ops.assign(presents[at], self.variables[at]))
                sinks[-1].set_friendly_name(f"store{at}")
        ov.save_model(ov.Model(results, sinks, inputs), path, False)

    def _name(self, stem, at):
        if self.names == "lost":
            return f"{'ab'[stem == 'past']}{at * 7919 % 1009}"
        return f"{stem}.{at // 2}.{('key', 'value')[(at + (self.names == 'swapped')) % 2]}"

    def _past(self):
        name = self._name("past", len(self.pasts))
        if self.form == "explicit":
            self.pasts.append(ops.parameter([-1, -1, WIDTH], ov.Type.f32, name=name))
            return self.pasts[-1]
        self.variables.append(variable(name, [-1, -1, WIDTH]))
        rest = np.array([int(self.fault == "initial"), WIDTH])
        start = ops.broadcast(np.float32(0), ops.concat([self.batch, rest], 0))
        self.pasts.append(ops.read_value(start, self.variables[-1]))
        return ops.gather(self.pasts[-1], self.beams, 0) if self.form == "beams" else self.pasts[-1]

    def calls(self):
        request = started(self.path)
        empty = [np.zeros((2, 0, WIDTH), "float32")] * self.count
        rest = {"explicit": empty, "beams": [np.arange(2, dtype="int32")]}.get(self.form, [])
        for x in TOKENS:
            y, *presents = request.infer([x, *rest]).to_tuple()
            rest = presents or rest
            yield y


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("explicit", "stateful", {}),
        ("explicit", "beams", {"names": "lost", "is_shuffled": True}),
        ("beams", "explicit", {}),
        ("stateful", "explicit", {"names": "lost", "is_shuffled": True}),
        ("stateful", "stateful", {"names": "swapped"}),
        ("stateful", "beams", {}),
        ("beams", "beams", {"names": "lost"}),
    ],
)
def test_a_cache_in_another_form(old, new, changes, tmp_path):
    before, after = Decoder(tmp_path / "a.xml", old), Decoder(tmp_path / "b.xml", new, **changes)
    assert agree(before.calls(), after.calls())
    document = diff(before.path, after.path)
    assert document["verdict"] == "same"
    assert {one["basis"] for one in document["matches"]} == {"proved"}
    conditions = "; ".join(document["conditions"])
    assert ("back as" in conditions) == ("explicit" in (old, new))
    assert ("beam_idx is 0, 1, 2" in conditions) == ([old, new].count("beams") == 1)
    assert len(document["state"]) == (0 if "explicit" in (old, new) else 4)


def test_the_report_shows_what_became_state(tmp_path):
    paths = [Decoder(tmp_path / f"{form}.xml", form).path for form in ("explicit", "stateful")]
    lines = str(tracer.diff(*map(str, paths))).splitlines()
    assert lines[1].startswith("input   past.{0,1}.{key,value} (") and lines[1].endswith(
        "->  state"
    )
    assert (
        "feeds present.{0,1}.{key,value} back as past.{0,1}.{key,value}, starting empty"
        in lines[-1]
    )
    end = diff(*paths)["inputs"][1]["after"]
    assert (end["name"], end["state"], end["position"]) == ("past.0.key", True, None)


@pytest.mark.parametrize(
    ("old", "names", "fault", "kind"),
    [
        ("stateful", None, "crossed", "state-crossed"),
        ("explicit", None, "crossed", "state-crossed"),
        ("explicit", "lost", "crossed", "state-crossed"),
        ("stateful", None, "stale", "state-write"),
        ("explicit", None, "stale", "state-write"),
        ("stateful", None, "lost", "state-write"),
        ("stateful", None, "scaled", None),
        ("stateful", None, "initial", "state-initial"),
    ],
)
def test_a_faulty_cache(old, names, fault, kind, tmp_path):
    before = Decoder(tmp_path / "a.xml", old, names=names)
    after = Decoder(tmp_path / "b.xml", "stateful", fault=fault)
    if fault not in (
        "stale",
        "lost",
    ):  # there the second call fails
        assert not agree(before.calls(), after.calls())
    document = diff(before.path, after.path)
    assert document["verdict"] == "different"
    assert kind is None or kinds(document) == {kind}
    if fault not in ("initial", "lost"):
        assert {"store2", "store3"} & {*document["differences"][0]["after"]}


def test_many_caches_are_paired_without_their_names_or_order(tmp_path):
    before = Decoder(tmp_path / "a.xml", "explicit", 20)
    after = Decoder(tmp_path / "b.xml", "explicit", 20, names="lost", is_shuffled=True)
    document = diff(before.path, after.path)
    assert document["verdict"] == "same"
    for ports in (document["inputs"], document["outputs"]):
        assert [after.order[port["after"]["position"] - 1] for port in ports[1:]] == [*range(40)]
    assert sum("new places" in text for text in document["conditions"]) == 2


def kept(path, step, first=lambda x: FIRST.T @ FIRST):
    """`step` gives an output and the next state. Returns the outputs of a few calls."""
    x, held = ops.parameter([3, 3], ov.Type.f32, name="x"), variable("s", [3, 3])
    y, state = step(x, ops.read_value(first(x), held))
    sinks = [ops.assign(state, held)] if state else []
    ov.save_model(ov.Model([ops.result(y)], sinks, [x]), path, False)
    request = started(path)
    return [request.infer([one])[0] for one in (W, U, W + U)]


@pytest.mark.parametrize(("reads", "writes"), [(True, True), (False, True), (True, False)])
def test_a_square_state_that_is_kept_transposed(reads, writes, tmp_path):
    def step(x, state, reads=False, writes=False):
        made = ops.add(
            ops.matmul(ops.transpose(state, [1, 0]) if reads else state, W, False, False), x
        )
        return ops.tanh(made), ops.transpose(made, [1, 0]) if writes else made

    paths = tmp_path / "a.xml", tmp_path / "b.xml"
    turned = partial(step, reads=reads, writes=writes)
    assert agree(kept(paths[0], step), kept(paths[1], turned)) == (reads == writes)
    assert diff(*paths)["verdict"] == ("same" if reads == writes else "different")


@pytest.mark.parametrize("first", [lambda x: ops.constant(U), ops.relu])
def test_state_that_stays_as_it_starts(first, tmp_path):
    paths = tmp_path / "a.xml", tmp_path / "b.xml"
    ours = kept(paths[0], lambda x, state: (ops.multiply(x, first(x)), None))
    theirs = kept(paths[1], lambda x, state: (ops.multiply(x, state), state), first)
    document = diff(*paths)
    assert document["verdict"] == "same"
    assert agree(ours[:1], theirs[:1]) and agree(ours, theirs) == (not document["conditions"])


def cell(m, x):
    h, c = m.h + 0, m.c + 0
    m.h.assign(tf.tanh(x @ W + c))
    m.c.assign(h @ U + x)
    return h * 2 + c


def crossed(m, x):
    h, c = m.h + 0, m.c + 0
    m.c.assign(tf.tanh(x @ W + c))
    m.h.assign(h @ U + x)
    return h * 2 + c


def forgetful(m, x):
    h, c = m.h + 0, m.c + 0
    m.h.assign(tf.tanh(x @ W + c))
    return h * 2 + c


def now_and_then(m, x):
    h, c = m.h + 0, m.c + 0
    m.h.assign(tf.tanh(x @ W + c))
    tf.cond(x[0, 0] > 1e9, lambda: c, lambda: m.c.assign(h @ U + x))
    return h * 2 + c


def saved(step, folder, first=FIRST):
    module = tf.Module()
    module.h, module.c = tf.Variable(first, name="h"), tf.Variable(-FIRST, name="c")
    spec = tf.TensorSpec([2, 3], name="x")
    function = tf.function(lambda x: step(module, x), [spec], autograph=False)
    tf.saved_model.save(module, str(folder), function)
    return [function(x) for x in CALLS]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cell")
    return folder, saved(cell, folder)


@pytest.mark.parametrize(
    ("step", "first", "kind"),
    [
        (cell, FIRST, None),
        (cell, FIRST * 1.01, "state-initial"),
        (crossed, FIRST, "state-crossed"),
        (forgetful, FIRST, "state-lone"),
    ],
)
def test_variables_in_tflite(original, step, first, kind, tmp_path):
    saved(step, tmp_path, first)
    path = tmp_path / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    call = Interpreter(str(path)).get_signature_runner()
    assert agree(original[1], [call(x=x)["output_0"] for x in CALLS]) == (kind is None)
    for paths in ((original[0], path), (path, original[0]), (original[0], tmp_path)):
        assert kinds(diff(*paths)) == {kind} - {None}


def test_state_that_cannot_be_followed_is_undecided(original, tmp_path):
    assert agree(original[1], saved(now_and_then, tmp_path))
    assert diff(original[0], tmp_path)["verdict"] == "undecided"
    assert diff(tmp_path, original[0])["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("outputs", "kind"),
    [
        ("float[2,3] c_out, float[2,3] h_out", None),
        ("float[2,3] h_out", "state-output"),
    ],
)
def test_variables_against_inputs_and_outputs(original, outputs, kind, tmp_path):
    text = f"""g (float[2,3] c_in, float[2,3] x, float[2,3] h_in) => (float[2,3] y, {outputs}) {{
        a = MatMul(x, W) b = Add(a, c_in) h_out = Tanh(b) d = MatMul(h_in, U) c_out = Add(d, x)
        e = Add(h_in, h_in) y = Add(e, c_in) }}"""
    document = diff(original[0], save(tmp_path / "model.onnx", text, W=W, U=U))
    assert kinds(document) == {kind} - {None}
    assert kind or "starting from before's initial state" in document["conditions"][0]


@pytest.mark.parametrize("is_explicit", [False, True])
def test_the_state_of_a_fused_recurrent_layer(is_explicit, tmp_path):
    net, made = new_model(), weights(K=(4, 4, 3), R=(4, 4, 4), B=(4, 4))
    given = [*made["K"], *made["R"], *[None] * 3, *made["B"], None, None]
    operands = net.input(4, 2, 3), *given, net.state(2, 4), net.state(2, 4), *[None] * 4
    options = {"fused_activation_function": "TANH", "time_major": True}
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **options)
    (lite := tmp_path / "model.tflite").write_bytes(net.file())
    gates = {name: np.concatenate(one[[0, 3, 1, 2]])[None] for name, one in made.items()}
    gates["B"] = np.pad(gates["B"], ((0, 0), (0, 16)))
    more = [", float[1,2,4] c0, float[1,2,4] h0", ", float[1,2,4] hn, float[1,2,4] cn"]
    text = """g (float[4,2,3] x {}) => (float[4,2,4] y {}) {{
        all, hn, cn = LSTM <hidden_size = 4> (x, K, R, B {}) y = Squeeze(all, one) }}"""
    text = text.format(*([*more, ", , h0, c0"] if is_explicit else [""] * 3))
    path = save(tmp_path / "model.onnx", text, **gates, one=ints(1))
    interpreter, state = interpreted(net.file()), [np.zeros((1, 2, 4), "float32")] * 2 * is_explicit
    for call in range(3):
        if not (is_explicit and call):
            interpreter.reset_all_variables()
        interpreter.set_tensor(net.table.inputs[0], CALLS)
        interpreter.invoke()
        y, *last = outputs(path, [CALLS, *state])
        state = last[::-1]
        assert agree(y, interpreter.get_tensor(net.table.outputs[0]))
    for document in (diff(path, lite), diff(lite, path)):
        assert document["verdict"] == "same"
        wanted = "from zeros" if is_explicit else "reset before each call"
        assert wanted in document["conditions"][0]


def test_a_stateful_keras_layer(tmp_path):
    def layered(is_stateful):
        layer = keras.layers.LSTM(4, stateful=is_stateful, return_sequences=True, unroll=True)
        model = keras.Sequential([keras.Input((2, 3), 1), layer])
        model.set_weights([*weights(K=(3, 16), R=(4, 16), B=(16,)).values()])
        model.save(path := tmp_path / f"{is_stateful}.keras")
        return model, path

    (model, path), (plain, plain_path) = layered(True), layered(False)
    model.export(tmp_path / "saved", verbose=False)
    served = tf.saved_model.load(str(tmp_path / "saved"))
    expected = [model(x[None]) for x in CALLS]
    assert agree(expected, [served.serve(x[None]) for x in CALLS])
    document = diff(path, tmp_path / "saved")
    assert document["verdict"] == "same"
    assert [bool(port["before"] and port["after"]) for port in document["state"]] == [True, True]
    assert not agree(expected, [plain(x[None]) for x in CALLS])
    assert kinds(diff(path, plain_path)) == {"state-lone"}


def test_running_both_compares_a_first_call(tmp_path, capsys):
    paths = [str(Decoder(tmp_path / f"{form}.xml", form).path) for form in ("explicit", "beams")]
    assert main(["diff", *paths, "--run"]) == 0, capsys.readouterr().out


class Running(torch.nn.Module):
    def __init__(self, step, first=0):
        super().__init__()
        self.register_buffer("total", torch.full((2, 3), float(first)))
        self.step = step

    def forward(self, x):
        return self.step(self.total, x)


def summed(total, x):
    return total.add_(x).relu()


def exported(module, path):
    program = torch.export.export(module, (torch.ones(2, 3),))
    torch.export.save(program.run_decompositions({}), path)
    return [program.module()(torch.tensor(x)).numpy() for x in CALLS]


@pytest.mark.parametrize(
    ("module", "kind"),
    [
        (Running(summed), None),
        (Running(summed, 1), "state-initial"),
        (Running(lambda total, x: (total + x).relu()), "state-lone"),
    ],
)
def test_a_buffer_against_a_core_ml_state(module, kind, tmp_path):
    def build(x, cache):
        total = mb.add(x=mb.read_state(input=cache), y=x)
        return mb.relu(x=mb.coreml_update_state(state=cache, value=total))

    specs = {"x": mb.placeholder((2, 3)), "cache": mb.state_tensor_placeholder((2, 3), types.fp32)}
    paths = tmp_path / "model.pt2", save_program(program_of(build, specs, 18), tmp_path, 18)
    assert agree(exported(module, paths[0]), CALLS.cumsum(0).clip(0)) == (kind is None)
    assert kinds(diff(*paths)) == kinds(diff(*paths[::-1])) == {kind} - {None}


def test_a_write_through_a_view_is_undecided(tmp_path):
    module = Running(lambda total, x: (total[0].add_(x[1]), total * 2)[1])
    paths = tmp_path / "a.pt2", tmp_path / "b.pt2"
    torch.export.save(torch.export.export(module, (torch.ones(2, 3),)), paths[0])
    exported(module, paths[1])
    assert diff(*paths)["verdict"] == diff(*paths[::-1])["verdict"] == "undecided"


def test_a_lost_write_of_a_buffer(tmp_path):
    modules = Running(summed, 1), Running(lambda total, x: (total + x).relu(), 1)
    paths = tmp_path / "a.pt2", tmp_path / "b.pt2"
    assert not agree(*map(exported, modules, paths))
    assert kinds(diff(*paths)) == {"state-lone"}


def test_an_input_that_nothing_reads_is_no_difference(tmp_path):
    text = "g ({}) => (float[2,3] y) {{ a = Tanh({}) y = Sub(a, {}) }}"
    before = text.format("float[2,3] p, float[2,3] q", "p", "q")
    after = text.format("float[2,3] idle, float[2,3] s, float[2,3] r", "r", "s")
    document = diff(save(tmp_path / "a.onnx", before), save(tmp_path / "b.onnx", after))
    assert document["verdict"] == "same"
    assert [port["after"]["name"] for port in document["inputs"]] == ["r", "s", "idle"]


def test_an_input_of_after_alone_is_sized_like_those_that_it_meets(tmp_path):
    before = "g (float[N,T] x) => (float[N,T] y) { y = Tanh(x) }"
    after = """g (float[A,B] x, float[C,D] more) => (float[A,B] y) {
        t = Tanh(x) y = Add(t, more) }"""
    paths = save(tmp_path / "a.onnx", before), save(tmp_path / "b.onnx", after)
    found = compare(*map(tracer.load, paths), Options())
    x, more = (port.after.fact.shape for port in found.inputs)
    assert found.verdict == "different" and x == more and 1 not in x
