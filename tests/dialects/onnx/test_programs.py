"""Graphs of several nodes: shape arithmetic, control flow, sequences and functions."""

import pytest

from tests.dialects.onnx.oracle import assert_agrees, findings, output_shapes, parsed, traced

PRELUDE = """
    zero = Constant<value_int = 0>()
    one = Constant<value_int = 1>()
    first = Constant<value_ints = [0]>()
    second = Constant<value_ints = [1]>()
    dims = Shape(x)
    n = Gather(dims, zero)
    m = Gather(dims, one)
"""
LOOP = "b (int64 i, bool go, float[] a) => (bool on, float[] next, float[] each)"

# Each program maps x of shape (N, M) to y, whose shape must read as given. "?" is any free size.
PROGRAMS = {
    "flatten by arithmetic": (
        "p = Mul(n, m) t = Unsqueeze(p, first) y = Reshape(x, t)",
        ["M*N"],
    ),
    "arange as opset 9 has it": (
        """t = Unsqueeze(m, first) ones = ConstantOfShape<value = int64[1] {1}>(t)
           y = NonZero(ones)""",
        [1, "M"],
    ),
    "division truncates": (
        """k = Constant<value_int = -2>() q = Div(n, k) p = Neg(q) y = Range(zero, p, one)""",
        ["N//2"],
    ),
    "sizes through floats": (
        """f = Cast<to = 1>(dims) h = Constant<value_float = 1.5>() s = Mul(f, h) g = Floor(s)
           t = Cast<to = 7>(g) y = ConstantOfShape(t)""",
        None,
    ),
    "expand as torch exports it": (
        """t = Constant<value_ints = [3, -1, -1]>() k = Constant<value_int = -1>()
           e = Equal(t, k) w = Where(e, one, t) y = Expand(x, w)""",
        [3, "N", "M"],
    ),
    "pads as torch exports them": (
        """p = Concat<axis = 0>(dims, first, second) k = Constant<value_ints = [-1, 2]>()
           r = Reshape(p, k) t = Transpose<perm = [1, 0]>(r) l = Constant<value_ints = [-1]>()
           f = Reshape(t, l) y = Pad(x, f)""",
        ["M + 2*N", "M + 1"],
    ),
    "a window of the shape": (
        "s = Shape<start = -1>(x) c = Size(x) u = Unsqueeze(c, first)"
        " t = Concat<axis = 0>(s, u) y = ConstantOfShape(t)",
        ["M", "M*N"],
    ),
    "a branch that is decided": (
        """c = Greater(n, zero)
           y = If(c) <then_branch = t () => (a) { a = Transpose(x) },
                      else_branch = e () => (b) { b = Squeeze(x, first) }>""",
        ["M", "N"],
    ),
    "branches that agree in part": (
        """s = ReduceSum<keepdims = 0>(x) c = Cast<to = 9>(s)
           y = If(c) <then_branch = t () => (a) { a = Concat<axis = 0>(x, x) },
                      else_branch = e () => (b) { b = Neg(x) }>""",
        ["?", "M"],
    ),
    "a counted loop": (
        f"""last, y = Loop(m, , x) <body = {LOOP} {{
               on = Identity(go) next = Neg(a) each = Transpose(a) }}>""",
        ["M", "M", "N"],
    ),
    "a loop that may stop early": (
        f"""t = Greater(n, zero) last, y = Loop(m, t, x) <body = {LOOP} {{
               s = ReduceSum<keepdims = 0>(a) on = Cast<to = 9>(s)
               next = Neg(a) each = Neg(a) }}>""",
        ["?", "N", "M"],
    ),
    "a loop that grows": (
        f"""y, all = Loop(m, , x) <body = {LOOP} {{
               on = Identity(go) next = Concat<axis = 0>(a, x) each = Neg(x) }}>""",
        ["?", "M"],
    ),
    "scan": (
        """s = ReduceSum<keepdims = 0>(x, second)
           last, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1],
               scan_output_axes = [-1],
               body = b (float[?] a, float[?] e) => (float[?] c, float[?] d) {
               c = Add(a, e) d = Concat<axis = 0>(a, e) }>""",
        ["2*N", "M"],
    ),
    "a sequence keeps its items apart": (
        """t = Transpose(x) s = SequenceConstruct(x, x) u = SequenceInsert(s, t, one)
           v = SequenceErase(u, zero) y = SequenceAt(v, zero)""",
        ["M", "N"],
    ),
    "split and stack": (
        """s = SplitToSequence<axis = 1, keepdims = 0>(x)
           y = ConcatFromSequence<axis = 0, new_axis = 1>(s)""",
        ["M", "N"],
    ),
    "a sequence filled by a loop": (
        """e = SequenceEmpty()
           s = Loop(m, , e) <body = b (int64 i, bool go, seq(float[]) a) => (bool on, next) {
               on = Identity(go) next = SequenceInsert(a, x) }>
           y = ConcatFromSequence<axis = 0, new_axis = 1>(s)""",
        ["?", "N", "M"],
    ),
    "a mapped sequence": (
        """s = SequenceConstruct(x, x, x)
           t = SequenceMap(s, x) <body = b (float[] a, float[] w) => (float[] c) {
               c = Concat<axis = 1>(a, w) }>
           y = ConcatFromSequence<axis = 0>(t)""",
        ["3*N", "2*M"],
    ),
    "an optional": ("o = Optional(x) y = OptionalGetElement(o)", ["N", "M"]),
    "a size that depends on data": ("y = NonZero(x)", [2, "?"]),
    "local functions": ("a = f.Twice<axis = 1>(x) y = f.Twice<axis = 0>(a)", ["2*N", "2*M"]),
}
FUNCTION = """<domain: "f", opset_import: ["": 18]>
    Twice <axis> (a) => (b) { b = Concat<axis: int = @axis>(a, a) }"""


def program(text):
    return parsed(f"g (float[N, M] x) => (y) {{ {PRELUDE} {text} }} {FUNCTION}")


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    text, expected = PROGRAMS[name]
    model = program(text)
    for size in [(1, 1), (3, 5), (4, 2)]:
        assert assert_agrees(model, {"x": size}, unknown_dims=(expected or []).count("?"))
    (shape,) = output_shapes(traced(model))
    for dim, wanted in zip(shape, expected or []):
        assert wanted in ("?", dim), shape


def test_a_fault_inside_a_function_is_reported_at_the_call():
    (error,) = findings(traced(program("[call] y = f.Twice<axis = 2>(x)")), "error")
    assert error["op"] == "call"


def test_a_function_sees_the_operands_that_a_call_leaves_out():
    model = parsed("""g (float[N] x) => (y) { y = f.Limit(x) }
        <domain: "f", opset_import: ["": 18]>
        Limit (a, low) => (b) { b = Clip(a, low) }""")
    assert assert_agrees(model, {"x": (3,)})


def test_a_dangling_input_is_an_error():
    (error,) = findings(traced(program("y = Add(x, nowhere)")), "error")
    assert "nowhere" in error["message"]
