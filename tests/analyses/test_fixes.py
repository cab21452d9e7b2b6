"""A fault in the model gets the fix that, once it is made, lets onnxruntime run the model."""

import shlex

import numpy as np
import pytest

from tests.models import found, real_shapes, traced


def ints(*sizes):
    return np.array(sizes)


def error_of(path, **options):
    (error,) = found(traced(path, **options), severity="error")
    return error


def net(shape, body):
    return f"g (float[{','.join(map(str, shape))}] x) => (float[] y) {{ {body} }}"


HALVING = "strides=[2,2], pads=[1,1,1,1]"
# The input, a body with a gap, what fills the gap before and after the fix, the weights, the fix.
FAULTS = {
    "a pool that lost its ceil mode": (
        (1, 3, 15, 15),
        f"[pool] a = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=@>(x) "
        f"b = Conv<{HALVING}>(x, w) y = Concat<axis=1>(a, b)",
        ("0", "1"),
        {"w": (4, 3, 3, 3)},
        'set the rounding at pool to "ceil"',
    ),
    "a transposed convolution that lost its output padding": (
        (1, 3, 16, 16),
        f"a = Conv<{HALVING}>(x, w) [up] b = ConvTranspose<{HALVING}, output_padding=@>(a, w) "
        "y = Add(b, x)",
        ("[0,0]", "[1,1]"),
        {"w": (4, 3, 3, 3)},
        "change the output padding at up from [0, 0] to [1, 1]",
    ),
    "a shortcut without its stride": (
        (1, 4, 16, 16),
        f"a = Conv<{HALVING}>(x, w) [short] b = Conv<strides=@>(x, v) y = Add(a, b)",
        ("[1,1]", "[2,2]"),
        {"w": (8, 4, 3, 3), "v": (8, 4, 1, 1)},
        "set the strides at short to [2, 2]",
    ),
    "pads that overlook a dilation": (
        (1, 4, 16, 16),
        "[wide] a = Conv<dilations=[2,2], pads=@>(x, w) y = Add(a, x)",
        ("[1,1,1,1]", "[2,2,2,2]"),
        {"w": (4, 4, 3, 3)},
        'set the padding at wide to "same"',
    ),
    "a mean that lost keepdims": (
        (2, 8, 6, 5),
        "[mean] a = ReduceMean<keepdims=@>(x, axes) s = Sigmoid(a) y = Mul(x, s)",
        ("0", "1"),
        {"axes": ints(2, 3)},
        "keep the reduced axes at mean (keepdims)",
    ),
    "no flatten after a pool": (
        (2, 8, 6, 5),
        "[pool] a = GlobalAveragePool(x) @",
        ("y = MatMul(a, w)", "f = Reshape(a, to) y = MatMul(f, w)"),
        {"w": (8, 3), "to": ints(-1, 8)},
        "reshape pool to [-1, 8]",
    ),
    "a batch baked into a target that regroups anchors": (
        (4, 6, 6, 12),
        "y = Reshape(x, @)",
        ("baked", "free"),
        {"baked": ints(1, 108, 4), "free": ints(-1, 108, 4)},
        "reshape to [-1, 108, 4]",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_fix_lets_the_model_run(model, name):
    shape, body, (broken, mended), weights, fix = FAULTS[name]
    path = model(net(shape, body.replace("@", broken)), **weights)
    error = error_of(path)
    assert error["fix"] == fix
    assert "careful" not in error["message"]
    assert real_shapes(path, x=shape) is None
    assert real_shapes(model(net(shape, body.replace("@", mended)), **weights), x=shape)


WINDOWS = """s = Shape<start=1>(x) n = Div(s, seven)
    h = Slice(n, zero, one) w = Slice(n, one, two)
    to = Concat<axis=0>(one, h, seven, w, seven) y = Reshape(x, to)"""
LISTS = {"zero": ints(0), "one": ints(1), "two": ints(2), "seven": ints(7)}
# The model, its weights, the input that fails, a word of the cause, the input that is offered.
SIZES = {
    "a grid for one size": (
        net(("N", 3, "H", "W"), "c = Conv<strides=[8,8]>(x, w) y = Add(c, grid)"),
        {"w": (2, 3, 8, 8), "grid": (1, 2, 8, 8)},
        *([1, 3, 48, 80], "baked", [1, 3, 64, 64]),
    ),
    "windows of seven": (
        *(net((1, "H", "W"), WINDOWS), LISTS),
        *([1, 30, 30], "equal blocks", [1, 35, 35]),
    ),
    "a flatten that would move the excess into the batch": (
        *(net(("N", 4, "H", "W"), "y = Reshape(x, to)"), {"to": ints(-1, 144)}),
        *([1, 4, 9, 9], "exported with", [1, 4, 6, 6]),
    ),
    "an alpha channel, met first by the mean": (
        net(("N", "C", "H", "W"), "a = Sub(x, mean) y = Conv(a, w)"),
        {"mean": (1, 3, 1, 1), "w": (2, 3, 1, 1)},
        *([1, 4, 8, 8], "channels", [1, 3, 8, 8]),
    ),
    "other features": (
        *(net(("N", "F"), "y = MatMul(x, w)"), {"w": (8, 5)}),
        *([1, 11], "features", [1, 8]),
    ),
    "an image for a row of pixels": (
        *(net(("N", 36), "y = Gemm(x, w)"), {"w": (36, 5)}),
        *([1, 6, 6], "flattened", [1, 36]),
    ),
}


@pytest.mark.parametrize("name", SIZES)
def test_the_flag_of_a_fix_can_be_pasted(model, trace, name):
    text, weights, given, cause, works = SIZES[name]
    path = model(text, **weights)
    error = error_of(path, inputs={"x": given})
    assert cause in error["cause"]
    flags = shlex.split(error["message"].rpartition("(")[2].removesuffix(")"))
    assert trace.json(path, *flags)["inputs"][0]["shape"] == works
    assert trace.status == 0
    assert real_shapes(path, x=tuple(given)) is None
    assert real_shapes(path, x=tuple(works))


def test_a_free_batch_is_not_taken_for_the_channels(model):
    body = "a = Conv(x, w) y = BatchNormalization(a, s, s, s, s)"
    error = error_of(model(net(("N", 3, 9, 9), body), w=(6, 3, 3, 3), s=(8,)))
    assert "fix" not in error
    assert "two weights disagree" in error["cause"]


def test_a_constant_size_is_shown_with_the_op_that_takes_it(model):
    body = '[grow] a = Resize(x, "", "", sizes) y = Add(a, x)'
    path = model(net((1, 2, "H", 8), body), sizes=ints(1, 2, 16, 8))
    assert "16 is element 2 of sizes, a size for grow" in error_of(path, dims={"H": 12})["message"]


def test_an_ncnn_error_has_no_batch(tmp_path):
    path = tmp_path / "model.param"
    layers = "Input in 0 1 x 0=20 1=16 2=4\nConvolution conv 1 1 x y 0=8 1=3 6=216\n"
    path.write_text(f"7767517\n2 2\n{layers}")
    assert "gets 4 channels on axis 0 of (4, 16, 20)," in error_of(path)["message"]


def test_core_ml_attributes_are_no_operands(samples):
    path = samples / "upscaler.mlpackage"
    message = found(traced(path, inputs={None: [1, 7, 16, 16]}), severity="error")[0]["message"]
    (operands,) = [line for line in message.split("\n") if line.startswith("it gets")]
    assert "weight" in operands
    assert not any(word in operands for word in ("pad", "strides", "dilations", "groups"))


def test_the_cure_for_lost_shapes_is_quoted_for_the_shell(samples, tmp_path):
    data = (samples / "troubles/group_norm.onnx").read_bytes()
    (tmp_path / "model.onnx").write_bytes(data.replace(b"latent", b"a $b c"))
    (note,) = found(traced(tmp_path / "model.onnx"), "lost-shape")
    flags = note["message"].partition("With ")[2].partition(" every")[0]
    assert shlex.split(flags) == ["--input", "a $b c=1,4,16,16"]


def test_a_missing_batch_is_that_of_the_other_inputs(model):
    text = "g (float[N,4,3] x, float[N,2,3] z) => (float[] y) { y = Concat<axis=1>(x, z) }"
    error = error_of(model(text), inputs={"x": [4, 3], "z": [5, 2, 3]})
    assert error["fix"] == "give the input as (5, 4, 3) (--input x=5,4,3)"


def test_an_alpha_channel_is_not_swapped_with_the_batch(model):
    body = "t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w)"
    error = error_of(model(net(("N", 9, 8, 1), body), w=(2, 1, 3, 3)), inputs={"x": [1, 9, 8, 4]})
    assert error["fix"] == "the nearest input that works is (1, 9, 8, 1) (--input x=1,9,8,1)"


@pytest.mark.parametrize(
    ("rest", "back"),
    [("y = Relu(n)", True), ("d = Conv(n, v) y = Add(d, n)", True), ("y = MatMul(n, m)", False)],
)
def test_a_layer_norm_on_channels_first_is_blamed_on_the_layout(model, rest, back):
    weights = {"w": (6, 3, 1, 1), "s": (6,), "v": (6, 6, 1, 1), "m": (6, 2)}
    body = f"c = Conv(x, w) n = LayerNormalization(c, s, s) {rest}"
    error = error_of(model(net((1, 3, 8, 9), body), **weights))
    assert error["cause"] == "c is NCHW, and this op takes NHWC"
    assert (
        error["fix"] == "transpose c by [0, 2, 3, 1]" + ", then transpose n by [0, 3, 1, 2]" * back
    )
    last = "Transpose<perm=[0,3,1,2]>" if back else "Identity"
    norm = f"t = Transpose<perm=[0,2,3,1]>(c) l = LayerNormalization(t, s, s) n = {last}(l)"
    mended = model(net((1, 3, 8, 9), f"c = Conv(x, w) {norm} {rest}"), **weights)
    assert real_shapes(mended, x=(1, 3, 8, 9))
