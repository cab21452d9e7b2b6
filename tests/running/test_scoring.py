"""What an output is taken for, and numbers on either side of each limit of its accuracy."""

import numpy as np
import pytest

from tests.models import save
from tests.running.here import noise
from tracer import load
from tracer.compare import thresholds
from tracer.compare.measured import Measurement
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.running.accuracy import outputs, parts
from tracer.running.accuracy.sides import MeasuredModel, TwinTensors
from tracer.running.pair import Sample

DENSE, VALUES = "y = MatMul (h, w)", "y = Sin (h)"
NORM, LABELS = "y = LayerNormalization (h, gain)", "y = ArgMax <axis = 1> (h)"
JOINED = "a = Sin (h) b = Sigmoid (h) y = Concat <axis = -1> (a, b)"
IN_PIECES = "s = Mul (h, h) m = ReduceMean (s) r = Sqrt (m) n = Div (h, r) y = Mul (n, gain)"
X = noise(20, 10)


@pytest.fixture
def score(tmp_path):
    """Takes two arrays for what an int8 model gave, whose last ops are `tail`."""

    def scored(tail, first, second, real=None, count=1):
        shape = [*first.shape[:-1], first.shape[-1] // (2 if tail is JOINED else 1)]
        text = f"""g (float{shape} x) => (y) {{
            q = QuantizeLinear (x, step) h = DequantizeLinear (q, step) {tail} }}"""
        weights = {"w": (shape[-1],) * 2, "gain": (shape[-1],), "step": np.float32(1)}
        side = MeasuredModel(run(load(save(tmp_path / "m.onnx", text, **weights)), Options()))
        (y,) = side.trace.main.outputs
        one = outputs.OutputScorer(TwinTensors(y, y, None), (side, side), None)
        one.add(first, second, Sample("", ({}, {}), (), False, real, count=count))
        return one.scored()

    return scored


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("tail", "values", "kind"),
    [
        (DENSE, X, "logits"),
        ("m = MatMul (h, w) b = Add (m, gain) y = Identity (b)", X, "logits"),
        ("y = LogSoftmax (h)", np.log(softmax(X)), "logits"),
        ("e = Exp (h) s = ReduceSum (e) y = Div (e, s)", softmax(X), "probabilities"),
        (NORM, X, "embedding"),
        (IN_PIECES, X, "embedding"),
        ("m = MatMul (h, w) y = Add (m, h)", X, "values"),
        ("m = MatMul (h, w) y = Sigmoid (m)", abs(X), "values"),
        (LABELS, X.argmax(1)[:, None], "labels"),
        ("s = Sin (h) y = Concat <axis = 0> (x, s)", X, "cache"),
    ],
)
def test_the_graph_and_the_values_say_what_an_output_is(score, tail, values, kind):
    scored = score(tail, values, values)
    assert (scored.kind, scored.whole.agrees) == (kind, True)


def test_kl_is_the_same_for_logits_and_their_softmax(score):
    other = X + noise(20, 10, seed=1) / 4
    meant = (softmax(X) * np.log(softmax(X) / softmax(other))).sum(1).mean()
    for scored in score(DENSE, X, other), score("y = Softmax (h)", softmax(X), softmax(other)):
        assert scored.classes.kl == pytest.approx(meant, rel=1e-3)
        assert scored.classes.agreeing == (X.argmax(1) == other.argmax(1)).sum()


@pytest.mark.parametrize("tail", [DENSE, VALUES])
@pytest.mark.parametrize(
    ("error", "is_blurred"), [(0.4, False), (1.5, False), (4, True), (20, True)]
)
def test_an_error_is_also_held_against_how_the_results_vary(score, tail, error, is_blurred):
    exact = np.float32([300, 100]) + 5 * noise(200, 2)
    scored = score(tail, exact, exact + error * noise(200, 2, seed=1))
    assert (scored.whole.agrees, scored.is_blurred) == (True, is_blurred)
    result = Measurement(("", ""), {}, None, scored=[scored])
    assert result.joined("same") == ("undecided" if is_blurred else "same")


def test_probabilities_that_are_rounded_to_eight_bits_agree(score):
    exact = softmax(noise(20, 1000) * 2)
    scored = score("y = Softmax (h)", exact, np.rint(exact * 256) / 256)
    assert scored.whole.agrees and scored.classes.kl < 0.02


def test_coordinates_that_change_places_are_no_change_of_class(score):
    first = np.tile(np.float32([401, 400, 100, 20]), (20, 1))
    assert score(DENSE, first, first[:, [1, 0, 2, 3]]).whole.agrees


def test_a_class_number_is_right_or_wrong(score):
    labels = np.arange(900, 910)[:, None]
    assert not score(LABELS, labels, labels + 1).whole.agrees
    assert score(LABELS, labels, labels % 909).whole.agrees


@pytest.mark.parametrize("tail", [DENSE, NORM, VALUES])
def test_padding_is_left_out(score, tail):
    first, real = noise(2, 5, 10), np.arange(5) < [[5], [2]]
    second = np.where(real[..., None], first, np.nan)
    assert score(tail, first, second, real).whole.agrees
    assert not score(tail, first, second, real | True).whole.agrees


CASES = {}


def sides(name, agrees, differs):
    def add(make):
        CASES[name] = make, agrees, differs
        return make

    return add


@sides("MOST_KL", 0.6, 0.3)
def less_confident(factor):
    return DENSE, X * 1.5 + 20, X * 1.5 * factor + 20


def turned(rows, lead):
    """The first two classes change places in some rows. Each row deviates by about 1."""
    first = np.tile(np.float32([1 + lead, 1, -1, -1]), (20, 1)) + 20
    second = first.copy()
    second[:rows, :2] = first[:rows, 1::-1]
    return DENSE, first, second


@sides("MOST_FLIPS", 3, 6)
def some_rows_change_their_class(rows):
    return turned(rows, 0.5)


@sides("CLEAR_LEAD", 0.15, 0.5)
def all_rows_change_their_class(lead):
    return turned(20, lead)


@sides("MOST_LOGIT_SPREAD", 15, 60)
@sides("LEAST_LOGIT_SPREAD", 1, 0.3)
def numbers_from_a_dense_layer(spread):
    return DENSE, X * spread, X * spread * 1.2


@sides("LEAST_COSINE", 0, 2)
def short_rows_point_elsewhere(rows):
    first = X * np.where(np.arange(20) < 2, 0.01, 1)[:, None].astype("float32")
    second = first + np.abs(first).mean(1, keepdims=True) * noise(20, 10, seed=1) / 5
    second[:rows] *= -1
    return NORM, first, second


@sides("QUANTISED_ERROR", 0.1, 0.2)
def plain_values(share):
    return VALUES, X, X * (1 + share)


@sides("CHANNEL_SLACK", 0.3, 0.9)
def one_channel_of_many(share):
    first = noise(20, 100)
    return VALUES, first, first * np.where(np.arange(100) == 7, 1 - share, 1)


@sides("UNIT_GAP", 10, 50)
def a_small_channel_is_lost(ratio, rows=20):
    first = np.sign(noise(rows, 5)) * np.float32([ratio] * 4 + [1])
    return VALUES, first, first * [1, 1, 1, 1, 0]


@sides("FEWEST_SCORED", 3, 12)
def it_is_lost_in_few_rows(rows):
    return a_small_channel_is_lost(100, rows)


@sides("SLIGHT_SCORE", 0.01, 0.06)
def scores_beside_boxes_are_lost(score):
    boxes = noise(20, 4) * 100
    return JOINED, np.hstack([boxes, boxes * 0 + score]), np.hstack([boxes, boxes * 0])


@sides("MOST_KL_IF_UNSURE", 2, 4)
def a_classifier_is_unsure(loss, rows=20):
    """The top class has a probability of 0.3 in the first rows, and of 0.97 in the others."""
    first = np.tile(np.float32([5, 0, 0, 0, 0] + [-1] * 5), (20, 1))
    first[:rows, 0] = 0.7
    second = first + loss * 1.5 * (np.arange(10) == 1)
    return DENSE, np.float32(first + 20), np.float32(second + 20), None, 20


@sides("MOST_UNSURE", 16, 8)
def it_is_unsure_of_some_samples(rows):
    return a_classifier_is_unsure(1.5, rows)


def test_samples_that_a_classifier_is_unsure_of_decide_nothing(score):
    def verdict(*case):
        return Measurement(("", ""), {}, None, scored=[score(*case)]).joined("same")

    verdicts = [verdict(*a_classifier_is_unsure(loss)) for loss in (0.1, 1.5, 4)]
    assert verdicts == ["same", "undecided", "different"]
    # A language model is unsure of most tokens of any text.
    assert verdict(*a_classifier_is_unsure(1.5)[:3]) == "different"


@pytest.mark.parametrize("name", CASES)
def test_a_limit_parts_two_outputs(name, score, monkeypatch):
    make, *numbers = CASES[name]

    def outcomes():
        scored = [score(*make(number)) for number in numbers]
        return [one.whole.agrees or one.is_inconclusive for one in scored]

    assert outcomes() == [True, False]
    usual = getattr(thresholds, name)
    for number in (0.5, 0.999) if name == "LEAST_COSINE" else (usual / 5, usual * 5):
        monkeypatch.setattr(outputs if name in vars(outputs) else parts, name, number)
        assert outcomes() != [True, False], f"{number} would do as well"
