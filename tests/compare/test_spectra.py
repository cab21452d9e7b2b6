"""A short-time Fourier transform against the convolution that does its work."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, ints

STFT = """g (float[1,64,1] x) => (float[1,?,9] y) {
    pairs = STFT(x, hop, window) y = ReduceL2<keepdims=0>(pairs, last) }"""
CONV = """g (float[1,64,1] x) => (float[1,?,9] y) {
    row = Transpose<perm=[0,2,1]>(x) [conv] z = Conv<strides=[HOP]>(row, basis)
    parts = Reshape(z, split) pairs = Transpose<perm=[0,3,2,1]>(parts)
    y = NORM<keepdims=0>(pairs, last) }"""
HANN = np.hanning(17)[:16]


def basis(window):
    turns = 2 * np.pi * np.outer(range(9), range(16)) / 16
    return (np.concatenate([np.cos(turns), -np.sin(turns)]) * window)[:, None].astype("float32")


@pytest.mark.parametrize(
    ("hop", "window", "norm", "told"),
    [
        (4, HANN, "ReduceL2", None),
        (8, HANN, "ReduceL2", "hop: 4 before, 8 after"),
        (4, np.hanning(16), "ReduceL2", "the window differs"),
        (4, HANN, "ReduceSumSquare", "after's result is the square of before's"),
    ],
)
def test_against_a_convolution(tmp_path, hop, window, norm, told):
    given = {"window": HANN.astype("float32"), "last": ints(-1), "split": ints(1, 2, 9, -1)}
    given |= {"hop": np.array(4), "basis": basis(window)}
    pair = Pair(tmp_path, STFT, CONV.replace("HOP", str(hop)).replace("NORM", norm), given)
    assert pair.agrees((1, 64, 1)) == (told is None)
    document = pair.diff().to_json()
    assert document["verdict"] == ("different" if told else "same")
    assert not told or document["differences"][0]["message"].startswith(told)
