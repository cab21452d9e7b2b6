"""Functions of x, which is (N, 4, H, W), each in spellings that should have one normal form."""

import numpy as np

from tests.compare.graphs import floats, ints

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "four": 4, "six": 6, "half": 0.5}
NUMBERS |= {"eps": 0.01, "huge": 2**23, "root": 2**0.5, "cubic": 0.044715, "slope": 0.79788456}
WEIGHTS = {name: floats(number) for name, number in NUMBERS.items()} | {
    "w": (6, 4, 3, 3),
    "depthwise": (4, 1, 3, 3),
    "back": (4, 3, 2, 2),
    "dense": (4, 5),
    "v": (4,),
    "column": (4, 1, 1),
    "b": (6,),
    "b_column": (6, 1, 1),
    "positive": np.arange(1, 7, dtype="float32"),
    "edge": ints(0, 0, 1, 0, 0, 0, 1, 2),
    "edge_last": ints(0, 1, 0, 0, 0, 1, 2, 0),
    "first": ints(0),
    "second": ints(1),
    "third": ints(2),
    "last": ints(-1),
    "far": ints(2**63 - 1),
    "space": ints(2, 3),
    "middle": ints(1, 2),
    "index": np.array(-1),
    "rows": ints(-1, 4),
    "halves": ints(2, 2),
    "corner": ints(0, 0),
    "box": ints(2**63 - 1, 1),
    "five": ints(5),
    "doubled": floats(1, 1, 2, 2),
    "doubled_last": floats(1, 2, 2, 1),
    "flat": (3, 8),
}
TO_LAST, TO_FIRST = "Transpose<perm=[0,2,3,1]>", "Transpose<perm=[0,3,1,2]>"
PICKED = "m = Greater(x, zero) at = NonZero(m) k = Cast<to=1>(at) p = Transpose(k)"


def in_last(body):
    """With `t` for x and `u` for y, both with their channels last."""
    return f"t = {TO_LAST}(x) {body} y = {TO_FIRST}(u)"


CASES = {
    "nothing": [
        "y = Identity(x)",
        "y = Cast<to=1>(x)",
        in_last("u = Identity(t)"),
        "s = Shape(x) a = Flatten(x) y = Reshape(a, s)",
        "a = Add(x, zero) y = Mul(a, one)",
        "y = Concat<axis=0>(x)",
        "y = Slice(x, first, far, third)",
    ],
    "a selection": [
        f"{PICKED} y = Slice(p, first, second, second)",
        f"{PICKED} q = Slice(p, first, far, first) y = Slice(q, first, second, second)",
        f"{PICKED} s = Shape(p) q = Reshape(p, s) y = Slice(q, corner, box)",
    ],
    "relu": ["y = Relu(x)", "y = Max(zero, x)", in_last("u = Clip(t, zero)")],
    "relu6": ["y = Clip(x, zero, six)", "a = Relu(x) y = Min(a, six)"],
    "clip": ["y = Clip(x, half, two)", "a = Min(x, two) y = Max(a, half)"],
    "nearest": [
        'y = Resize(x, "", doubled)',
        in_last(
            'u = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
            '(t, "", doubled_last)'
        ),
    ],
    "linear": [
        'y = Resize<mode="linear">(x, "", doubled)',
        in_last(
            'u = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">'
            '(t, "", doubled_last)'
        ),
    ],
    "flatten": [
        f"a = ReduceMax(x, space) c = Concat<axis=2>(a, a) {moves} y = Gemm<transB=1>(f, flat)"
        for moves in ("f = Flatten(c)", f"d = {TO_LAST}(c) f = Flatten(d)")
    ],
    "comparison": [
        f"i = Cast<to=7>(x) {test} y = Cast<to=1>(c)"
        for test in (
            "c = Less(i, second)",
            "j = Add(i, first) d = Greater(second, j) e = Not(d) c = Not(e)",
            "d = GreaterOrEqual(i, second) c = Not(d)",
        )
    ],
    "broadcast": [
        "m = ReduceMax(x, last) s = Shape(x) y = Expand(m, s)",
        "m = ReduceMax(x, last) n = Expand(m, second) s = Shape<start=3>(x) y = Expand(n, s)",
    ],
    "root": ["a = Sqrt(x) y = Reciprocal(a)", "a = Sqrt(x) y = Div(one, a)"],
    "filled": [
        "s = Shape(x) y = ConstantOfShape(s)",
        "s = Shape(x) y = Expand(zero, s)",
    ],
    "square": ["y = Mul(x, x)", "y = Pow(x, two)"],
    "cast": ["y = Cast<to=6>(x)", in_last("u = Cast<to=6>(t)")],
    "line": [
        "a = Sub(column, x) y = Div(a, two)",
        "a = Neg(x) c = Sub(a, column) d = Mul(c, half) y = Add(d, column)",
    ],
    "per channel": ["y = PRelu(x, column)", in_last("u = PRelu(t, v)")],
    "stretched": ["y = Max(x, column)", "s = Shape(x) a = Expand(column, s) y = Max(x, a)"],
    "gate": [
        "m = ReduceMean(x, space) y = Mul(x, m)",
        in_last("m = ReduceMean(t, middle) u = Mul(t, m)"),
    ],
    "swish": ["a = Sigmoid(x) y = Mul(x, a)", "a = Sigmoid(x) y = Mul(a, x)"],
    "hard swish": [
        "y = HardSwish(x)",
        "a = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, a)",
        "a = Add(x, three) c = Clip(a, zero, six) d = Mul(x, c) y = Div(d, six)",
    ],
    "gelu": [
        "a = Div(x, root) c = Erf(a) d = Add(c, one) e = Mul(x, d) y = Mul(e, half)",
        "a = Div(x, root) c = Erf(a) d = Add(c, one) e = Mul(x, half) y = Mul(e, d)",
        "a = Div(x, root) c = Erf(a) d = Add(c, one) e = Mul(d, half) y = Mul(x, e)",
    ],
    "gelu by tanh": [
        f"{cube} c = Mul(a, cubic) d = Add(x, c) e = Mul(d, slope) f = Tanh(e) g = Add(f, one)"
        " h = Mul(x, half) y = Mul(h, g)"
        for cube in ("a = Pow(x, three)", "s = Mul(x, x) a = Mul(s, x)")
    ],
    "layer norm": [
        in_last("u = LayerNormalization<epsilon=0.01>(t, v)"),
        "m = ReduceMean(x, second) c = Sub(x, m) s = Pow(c, two) a = ReduceMean(s, second)"
        " e = Add(a, eps) r = Sqrt(e) n = Div(c, r) y = Mul(n, column)",
        "m = ReduceMean(x, second) c = Sub(x, m) s = Mul(c, c) k = ReduceSum(s, second)"
        " a = Div(k, four) e = Add(a, eps) r = Sqrt(e) i = Reciprocal(r) n = Mul(i, c)"
        " y = Mul(n, column)",
    ],
    "softmax": [
        "y = Softmax<axis=1>(x)",
        in_last("u = Softmax(t)"),
        "m = ReduceMax(x, second) a = Sub(x, m) e = Exp(a) s = ReduceSum(e, second) y = Div(e, s)",
    ],
    "sum": [
        "y = ReduceSum<keepdims=0>(x, second)",
        f"t = {TO_LAST}(x) y = ReduceSum<keepdims=0>(t, last)",
    ],
    "running sum": ["y = CumSum(x, second)", in_last("u = CumSum(t, last)")],
    "flip": [
        "k = Neg(far) y = Slice(x, last, k, second, last)",
        in_last("k = Neg(far) u = Slice(t, last, k, last, last)"),
    ],
    "concat": [
        "a = Relu(x) y = Concat<axis=1>(a, x)",
        in_last("a = Relu(t) u = Concat<axis=-1>(a, t)"),
    ],
    "nested concat": [
        "a = Relu(x) c = Abs(x) y = Concat<axis=1>(a, c, x)",
        "a = Relu(x) c = Abs(x) d = Concat<axis=1>(c, x) y = Concat<axis=1>(a, d)",
        in_last("a = Relu(t) c = Abs(t) d = Concat<axis=3>(a, c) u = Concat<axis=-1>(d, t)"),
    ],
    "stack": [
        "a = Relu(x) c = Unsqueeze(a, last) d = Unsqueeze(x, last) e = Concat<axis=-1>(c, d)"
        " y = Transpose<perm=[0,4,2,3,1]>(e)",
        f"t = {TO_LAST}(x) a = Relu(t) c = Unsqueeze(a, second) d = Unsqueeze(t, second)"
        " y = Concat<axis=1>(c, d)",
    ],
    "half": [
        "y = Slice(x, third, far, second)",
        "a, y = Split<axis=1>(x, halves)",
        in_last("u = Slice(t, third, five, last)"),
    ],
    "box": ["y = Crop<border=[1,0,0,1]>(x)"],
    "row": [
        "y = Gather<axis=2>(x, index)",
        "a = Slice(x, last, far, third) y = Squeeze(a, third)",
    ],
    "zeros": ["y = Pad(x, edge)", "y = Pad(x, edge, zero)"],
    "mirror": [
        'y = Pad<mode="reflect">(x, edge)',
        in_last('u = Pad<mode="reflect">(t, edge_last)'),
    ],
    "padded layer": [
        "y = Conv<pads=[1,0,1,2]>(x, w, b)",
        "a = Pad(x, edge) c = Conv(a, w) y = Add(c, b_column)",
        f"t = {TO_LAST}(x) a = Pad(t, edge_last) c = {TO_FIRST}(a) y = Conv(c, w, b)",
    ],
    "normed layer": [
        "y = Conv<strides=[2,1]>(x, w, b)",
        "a = Conv<strides=[2,1]>(x, w, b) y = BatchNormalization(a, b, b, b, positive)",
    ],
    "depthwise": [
        "y = Conv<group=4, pads=[1,1,1,1]>(x, depthwise)",
        'a = Conv<group=4, auto_pad="SAME_UPPER">(x, depthwise) y = Mul(a, column)',
    ],
    "transposed layer": [
        "y = ConvTranspose<strides=[2,2], group=2>(x, back)",
        "a = ConvTranspose<strides=[2,2], group=2, dilations=[1,1]>(x, back) y = Mul(a, two)",
    ],
    "pool": [
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        'y = AveragePool<kernel_shape=[3,3], auto_pad="SAME_UPPER">(x)',
    ],
    "rounded pool": ["y = MaxPool<kernel_shape=[3,2], strides=[2,3], ceil_mode=1>(x)"],
    "whole pool": ["y = AveragePool<kernel_shape=[4,4], strides=[9,9]>(x)"],
    "dense": [
        in_last("u = MatMul(t, dense)"),
        'y = Einsum<equation="nchw,co->nohw">(x, dense)',
        in_last(
            "s = Shape<end=2>(t) k = Concat<axis=0>(s, second, second) e = Expand(dense, k)"
            " u = MatMul(t, e)"
        ),
        in_last(
            "s = Shape<end=3>(t) k = Concat<axis=0>(s, five) a = Reshape(t, rows)"
            " c = Gemm<alpha=2.0>(a, dense) u = Reshape(c, k)"
        ),
    ],
    "scores": [
        "a = Transpose<perm=[0,1,3,2]>(x) y = MatMul(x, a)",
        'y = Einsum<equation="ncik,ncjk->ncij">(x, x)',
    ],
}
