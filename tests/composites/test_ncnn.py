"""Recurrent layers, spectrograms and RoiAlign, against ncnn."""

from itertools import product

import pytest

from tests.composites.checking import assert_gives, crowded_boxes, drawn
from tests.dialects.ncnn.oracle import Case, run


@pytest.fixture
def check(tmp_path):
    def checked(layer, feeds, results=1):
        case = Case(layer, [one.shape for one in feeds], results)
        path, tops = case.write(tmp_path), [f"y{index}" for index in range(results)]
        assert_gives(path, feeds, run(path, dict(zip(case.inputs, feeds)), tops))

    return checked


@pytest.mark.parametrize("direction", range(3))
@pytest.mark.parametrize(
    ("kind", "gates", "widths"), [("RNN", 1, [3]), ("GRU", 3, [3]), ("LSTM", 4, [3, 3])]
)
def test_recurrent_layers(check, kind, gates, widths, direction):
    ways = 1 + (direction == 2)
    layer = f"{kind} 0=3 1={ways * gates * 12} 2={direction}"
    states = [drawn(ways, width, seed=seed) for seed, width in enumerate(widths)]
    check(layer, [drawn(5, 4)])
    check(layer, [drawn(5, 4), *states], 1 + len(states))


def test_an_lstm_with_a_projection(check):
    check("LSTM 0=2 1=96 2=2 3=3", [drawn(5, 4), drawn(2, 2), drawn(2, 3)], 3)


@pytest.mark.parametrize(
    "settings",
    ["", "1=1 2=3", "1=2 8=0", "3=5 4=1", "4=2 5=0", "6=0 7=1", "6=1 7=2 4=1", "1=2 7=2 3=6"],
)
def test_spectrogram(check, settings):
    for points in (8, 9):
        check(f"Spectrogram 0={points} {settings}", [drawn(30)])


@pytest.mark.parametrize(("bins", "returns"), [(8, 0), (8, 1), (8, 2), (5, 1)])
@pytest.mark.parametrize("settings", ["", "2=3 3=7 4=2", "4=2 5=0 7=1", "4=1 7=2"])
def test_inverse_spectrogram(check, bins, returns, settings):
    check(f"InverseSpectrogram 0=8 1={returns} {settings}", [drawn(bins, 6, 2)])


@pytest.mark.parametrize(("samples", "aligned"), product((0, 3), (0, 1)))
def test_roi_align(check, samples, aligned):
    for box in crowded_boxes(8) * 2.5:
        check(f"ROIAlign 0=2 1=3 2=0.75 3={samples} 4={aligned} 5=1", [drawn(3, 5, 6), box])
