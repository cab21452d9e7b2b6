"""Both sides of every rewrite are evaluated, on drawn sizes and values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracer
from tests.compare.graphs import floats, ints
from tests.models import save
from tests.steps.passes import PASSES, in_normal_form
from tests.steps.rewrites import CASES, WEIGHTS
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.meanings.views import digits, reshaping, transposing
from tracer.steps.evaluator import Evaluator
from tracer.steps.passes import affines, normal_form, views
from tracer.steps.passes.rewriting import Pass

ALL_PASSES = [*PASSES, views.transposes, affines.biases]
# test_attention.py has the cases for these.
OF_ATTENTION = [
    normal_form.rotary,
    normal_form.packing,
    normal_form.positions,
    normal_form.attention,
]
SIZES = [{"N": 2, "H": 6, "W": 8}, {"N": 1, "H": 7, "W": 5}, {"N": 4, "H": 4, "W": 4}]


def traced(folder, body, **sizes):
    text = f"g (float[N,4,H,W] x) => (float[] y) {{ {body} }}"
    used = {name: one for name, one in WEIGHTS.items() if name in _words(body)}
    return run(tracer.load(save(folder / "model.onnx", text, **used)), Options(dims=sizes))


def _words(body):
    return "".join(c if c.isalnum() or c == "_" else " " for c in body).split()


def value(graph, data, sizes):
    given = {graph.inputs[0]: data}
    return Evaluator(given, graph.step_of, rounds=False, sizes=sizes).value(graph.outputs[0])


def spelt(graph):
    """Each step on data, with the shape of its result."""
    return [(step.meaning, step.results[0].fact.shape) for step in graph.steps]


def rewritten(graph, fired):
    for one in [*ALL_PASSES[:6], *ALL_PASSES[-2:], *ALL_PASSES[6:-2]]:
        if isinstance(one, Pass):
            one = Pass(one.name, [(kind, noting(kind, rule, fired)) for kind, rule in one.rows])
        graph = one(graph)
        yield graph


def noting(kind, rule, fired):
    def noted(graph, step):
        made = rule(graph, step)
        fired.update([(kind, rule)] if made is not None else [])
        return made

    return noted


@pytest.mark.parametrize("name", CASES)
def test_spellings_of_one_function_have_one_normal_form(name, tmp_path):
    first, *others = [in_normal_form(traced(tmp_path, one).graph) for one in CASES[name]]
    assert [*map(spelt, others)] == [spelt(first)] * len(others)
    assert spelt(in_normal_form(first)) == spelt(first)


def test_every_row_is_applied_and_keeps_the_values(tmp_path):
    fired, random = set(), np.random.default_rng(0)
    for body in [body for bodies in CASES.values() for body in bodies]:
        for fixed in ({}, SIZES[0]):
            graph = traced(tmp_path, body, **fixed).graph
            stages = dict.fromkeys(rewritten(graph, fired))
            for sizes, scale in zip([fixed] * 3 if fixed else SIZES, (1, 8, 0.01)):
                data = scale * random.normal(size=(sizes["N"], 4, sizes["H"], sizes["W"]))
                data = np.where(random.random(data.shape) < 0.1, 0, data).astype("float32")
                wanted = value(graph, data, sizes)
                for stage in stages:
                    atol = 1e-5 * np.nanmax(abs(wanted[np.isfinite(wanted)]))
                    found = value(stage, data, sizes)
                    np.testing.assert_allclose(found, wanted, 1e-4, atol, err_msg=body, strict=True)
    # tests/compare/test_quantized.py and test_compressed.py have these.
    lossy = [*normal_form.precision.rows, *normal_form.codes.rows]
    rows = {row for one in ALL_PASSES if isinstance(one, Pass) for row in one.rows} - {*lossy}
    rows -= {row for one in OF_ATTENTION for row in one.rows}
    assert {(kind.__name__, rule.__name__) for kind, rule in rows - fired} == set()


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, huge) y = Sub(a, huge)",  # rounds x
        "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)",  # overflows where a softmax does not
    ],
)
def test_what_only_looks_like_an_idiom_stays(body, tmp_path):
    graph = traced(tmp_path, body).graph
    assert len(in_normal_form(graph).steps) == len(graph.steps)


def test_a_merged_step_knows_its_native_ops(model):
    text = """g (float[1,4,5,5] x) => (float[] y) {
        [pad] a = Pad(x, edge) [conv] b = Conv(a, w) [scale] y = Mul(b, two) }"""
    path = model(text, edge=ints(0, 0, 1, 1, 0, 0, 1, 1), w=(2, 4, 3, 3), two=floats(2))
    graph = in_normal_form(run(tracer.load(path), Options()).graph)
    (conv,) = [step for step in graph.steps if not step.is_move]
    assert conv.site.node.name == "conv"
    assert {visit.node.name for step in graph.steps for visit in graph.nodes(step)} == {
        *("pad", "conv", "scale")
    }


@given(st.data())
def test_a_chain_of_moves_is_its_digits(data):
    primes = data.draw(st.lists(st.sampled_from([1, 2, 2, 3, 5]), min_size=1, max_size=6))
    source = np.arange(np.prod(primes)).reshape(primes)
    array, view = source, reshaping(source.shape)
    for _ in range(4):
        if data.draw(st.booleans()):
            order = data.draw(st.permutations(range(array.ndim)))
            step, array = transposing(array.shape, order), array.transpose(order)
        else:
            factors = data.draw(st.permutations(primes))
            cut = data.draw(st.integers(0, len(factors)))
            shape = (int(np.prod(factors[:cut])), *factors[cut:])
            step, array = reshaping(shape), array.reshape(shape)
        if (view := view.then(step)) is None:
            return
        assert view == digits(*view)
        assert np.array_equal(
            source.reshape(view.split).transpose(view.order).ravel(), array.ravel()
        )
        assert view.then(view.inverse(source.shape)).keeps_order
