"""The report stays short for a model of many like layers, inputs and outputs."""

import pytest

from tests.compare.graphs import Pair, weights
from tracer.render.name_folding import in_braces

LAYERS = range(30)
PARTS = [(layer, part) for layer in LAYERS for part in ("key", "value")]


def decoder(activation):
    inputs = ", ".join(f"float[N,4] past_{layer}_{part}" for layer, part in PARTS)
    outputs = ", ".join(f"float[N,4] present_{layer}_{part}" for layer, part in PARTS)
    body = " ".join(
        f"m{n}{part} = MatMul(past_{n}_{part}, w) "
        f"[act{n}{part}] present_{n}_{part} = {activation}(m{n}{part})"
        for n, part in PARTS
    )
    return f"g ({inputs}) => ({outputs}) {{ {body} }}"


def test_like_ports_and_like_differences_are_told_once(tmp_path):
    found = Pair(tmp_path, decoder("Relu"), decoder("Tanh"), weights(w=(4, 4))).diff()
    lines = repr(found).splitlines()
    assert lines[0].startswith("input   past_{0..29}_{key,value} (N, 4)")
    assert lines[1].startswith("output  present_{0..29}_{key,value} (N, 4)")
    assert lines[-1].startswith("  likewise in 59 more places: act0value")
    assert len(lines) < 12
    assert len(found.to_json()["differences"]) == 60


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["x2", "x0", "x1"], "x{0..2}"),
        (["x0", "x2", "x3"], "x{0,2,3}"),
        (["x00", "x01", "x02"], "x{00,01,02}"),
        (["k.0", "v.0", "k.1"], None),
        (["a", "a.1"], None),
    ],
)
def test_folded_names_stand_for_exactly_those_given(names, text):
    assert in_braces(names) == text
