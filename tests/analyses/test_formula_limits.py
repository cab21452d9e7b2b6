"""A formula is true up to its listed limit, and a size given past that gets the runtime's shape."""

import numpy as np
import pytest

from tests.models import at, real_shapes, traced

SIZE = (
    "g (bool[T] x) => (bool[?] y) {{ n = Shape(x) {} y = ConstantOfShape<value=bool[1] {{1}}>(m) }}"
)
RANGE = """g (bool[T] x) => (float[?] y) {
    s = Shape(x)  n = Squeeze(s)  f = Cast<to=1>(n)  y = Range(start, f, step)
}"""
RESIZE = "g (uint8[T] x) => (uint8[?] y) { y = Resize(x, , scales) }"


def through(number, lines):
    return SIZE.format(f"f = Cast<to={number}>(n) {lines} m = Cast<to=7>(r)")


def floats(**values):
    return {name: np.array(value, "float32") for name, value in values.items()}


CASES = {
    "scale": (through(1, "p = Mul(f, k) r = Floor(p)"), floats(k=1.1), 1_572_868),
    "cast": (through(1, "r = Identity(f)"), {}, 2**24),
    "narrowed": (through(11, "r = Cast<to=1>(f)"), {}, 2**24),
    "quotient": (through(1, "p = Div(f, k) r = Ceil(p)"), floats(k=160), 2**24),
    "two steps": (through(1, "p = Mul(f, k) r = Div(p, j)"), floats(k=3, j=7), 2**24 // 3),
    "int32": (
        through(6, "p = Mul(f, k) q = Div(p, j) r = Abs(q)"),
        {"k": np.int32(1000), "j": np.int32(16000)},
        2**31 // 1000,
    ),
    "resize": (RESIZE, floats(scales=[1.1]), 1_572_868),
    "range": (RANGE, floats(start=0, step=160), 2**24),
}


@pytest.mark.parametrize("case", CASES)
def test_against_onnxruntime(model, trace, case):
    text, weights, most = CASES[case]
    path = model(text, **weights)
    document = traced(path)
    assert document["limits"] == [f"T <= {most}"] == document["conditions"][-1:]
    assert f"\nshapes hold for T <= {most:,};" in trace(path).out
    assert f"\nshapes hold for T <= {most:,};" in trace("why", path, "y").out
    for size in (most - 1, most, most + 1, most + 65):
        (real,) = real_shapes(path, x=np.ones(size, document["inputs"][0]["dtype"]))
        assert traced(path, dims={"T": size})["outputs"][0]["shape"] == real
        assert size > most or at(document["outputs"][0]["shape"], T=size) == real


@pytest.mark.parametrize("scale", [2, 0.5, 1.1])
def test_against_openvino(tmp_path, scale):
    import openvino as ov
    import openvino.opset13 as ops

    x = ops.parameter([1, 1, 1, -1], name="x")
    y = ops.interpolate(x, np.array([scale], "float32"), "nearest", "scales", axes=[3])
    ov.save_model(model := ov.Model([y], [x]), path := tmp_path / "model.xml", False)
    document = traced(path)
    name, _, most = document["limits"][0].partition(" <= ")
    for size in (int(most), int(most) + 1):
        model.reshape([1, 1, 1, size])
        real = list(model.output().shape)
        assert traced(path, dims={name: size})["outputs"][0]["shape"] == real
        assert (at(document["outputs"][0]["shape"], **{name: size}) == real) == (size == int(most))


def test_a_limit_in_two_symbols(model):
    text = """g (bool[H,W] x) => (bool[?] y) {
        s = Shape(x)  n = ReduceProd(s)  f = Cast<to=1>(n)  m = Cast<to=7>(f)
        y = ConstantOfShape<value=bool[1] {1}>(m)
    }"""
    assert traced(model(text))["limits"] == ["H*W <= 16777216"]


def test_limits_are_listed_beside_an_error(model):
    text = "g (float[T] x) => (float[?] y) { y = Resize(x, , scales) z = Add(a, b) }"
    document = traced(model(text, a=(2,), b=(3,), **floats(scales=[1.1])))
    assert document["diagnostics"][0]["severity"] == "error"
    assert document["conditions"] == ["T <= 1572868"]


@pytest.mark.parametrize(
    "text",
    [
        # No size rests on the float.
        "g (float[T] x) => (float[?] y) { n = Shape(x) f = Cast<to=1>(n) y = Div(x, f) }",
        # The input would have over two billion elements.
        "g (float[N,256,H] x) => (float[?,?,?] y) { y = Resize(x, , scales) }",
        """g (float[N,3,T] x) => (int32[?] y) {
            s = Shape(x)  n = Cast<to=6>(s)  y = ReduceProd(n)  z = Add(n, pad)
        }""",
    ],
)
def test_no_limit_is_listed_without_need(model, text):
    assert traced(model(text, pad=np.int32(31), **floats(scales=[1, 1, 2])))["conditions"] == []
