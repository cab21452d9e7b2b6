"""Each rule gives the types and the values that coremltools infers for its op."""

import re

import numpy as np
import pytest
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.dialects.mil.cases import CASES
from tests.dialects.mil.programs import (
    Fed,
    computed,
    fed,
    noise,
    one_op,
    save_program,
    shapes,
    traced,
)
from tracer.dialects.mil import dialect

WITHOUT_VALUES = r"random_|non_maximum_suppression|crop_resize|affine"
IN_PROGRAMS = {"cond", "while_loop", "read_state", "write_state", "coreml_update_state", "classify"}


def values(kind, ios, arguments):
    # coremltools cannot fold these, or folds them against its own documentation.
    if arguments.get("exclusive") or arguments.get("interleave"):
        return []
    if kind == "squeeze" and "axes" in arguments:
        return []
    folded = one_op(kind, arguments, ios, folded=True)[0].functions["main"].outputs
    if not kind.startswith("constexpr"):
        return [one.val for one in folded]
    unpacked = folded[0].op.materialized_val_inference()
    return unpacked if isinstance(unpacked, tuple) else [unpacked]


def check(kind, ios, arguments, folder):
    program, arrays = one_op(kind, arguments, ios)
    results = program.functions["main"].outputs
    path = save_program(program, folder, ios)
    document = traced(path)
    assert shapes(document) == [tuple(result.shape) for result in results]
    dtypes = [types.builtin_to_string(one.dtype).replace("fp", "float") for one in results]
    assert [output["dtype"] for output in document["outputs"]] == dtypes

    made = computed(path, arrays)
    assert re.match(WITHOUT_VALUES, kind) or all(one is not None for one in made)
    for ours, theirs in zip(made, values(kind, ios, arguments), strict=False):
        if theirs is not None and ours is not None:
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)
    return path, arrays, [tuple(result.shape) for result in results]


@pytest.mark.parametrize(("kind", "ios", "arguments"), CASES, ids=[case[0] for case in CASES])
def test_an_op(kind, ios, arguments, tmp_path):
    check(kind, ios, arguments, tmp_path)


def test_interleaving_takes_an_element_of_each_in_turn(tmp_path):
    parts = Fed(np.float32([[1, 2, 3]])), Fed(np.float32([[4, 5, 6]]))
    program, arrays = one_op("concat", {"values": parts, "axis": -1, "interleave": True}, 15)
    (result,) = computed(save_program(program, tmp_path, 15), arrays)
    assert result.tolist() == [[1, 4, 2, 5, 3, 6]]


def test_the_ops_that_coremltools_does_not_fold(tmp_path):
    def result(kind, **arguments):
        program, arrays = one_op(kind, arguments, 15)
        return computed(save_program(program, tmp_path, 15), arrays)[0]

    x, updates = noise(2, 4, 3), noise(2, 2, 3)
    written = x.copy()
    written[:, [3, 1]] += updates
    scattered = result("scatter", data=Fed(x), indices=[3, 1], updates=updates, axis=1)
    np.testing.assert_allclose(scattered, written)
    windows = np.stack([x[:, :2], x[:, 2:]], 1)
    np.testing.assert_array_equal(
        result("sliding_windows", x=Fed(x), axis=-2, size=2, stride=2), windows
    )
    turned = result("reverse_sequence", x=Fed(x), lengths=[3, 1], seq_axis=1)
    np.testing.assert_array_equal(turned, [x[0, [2, 1, 0, 3]], x[1]])
    np.testing.assert_array_equal(result("band_part", x=Fed(x), lower=1), np.triu(x, -1))


@pytest.mark.parametrize(
    ("mode", "places"),
    [
        ("UNALIGN_CORNERS", [0, 0.1, 0.5, 0.9, 1]),
        ("STRICT_ALIGN_CORNERS", [0, 0.25, 0.5, 0.75, 1]),
        ("STRICT_ALIGN_CORNERS", [0]),
        ("ALIGN_CORNERS", [0, 0.25, 0.5, 0.75, 1]),
        ("ALIGN_CORNERS", [0.5]),
        ("DEFAULT", [0, 0.4, 0.8, 1, 1]),
        ("OFFSET_CORNERS", [0.1, 0.3, 0.5, 0.7, 0.9]),
    ],
)
def test_a_resize_samples_where_its_documentation_says(mode, places, tmp_path):
    arguments = {"x": Fed(np.float32([[[0, 1]]])), "target_size_width": len(places)}
    program, arrays = one_op("resize_bilinear", arguments | {"sampling_mode": mode}, 15)
    (result,) = computed(save_program(program, tmp_path, 15), arrays)
    np.testing.assert_allclose(result.ravel(), places, atol=1e-6)


def test_the_ops_without_a_rule():
    official = {*SSAOpRegistry.core_ops, "coreml_update_state", "write_state"}
    # A const is read as a constant, and no file holds a symbolic one.
    assert official ^ set(dialect.names()) == {"const", "_const_symbolic"}


def test_the_ops_without_a_case():
    untried = set(dialect.names()) - {kind for kind, _, _ in CASES} - IN_PROGRAMS
    assert {name for name in untried if "list" not in name} == {"conv_quantized"}


def check_with_symbols(kind, arguments, folder):
    """The formulas for a height and a width that are left open give MIL's sizes too."""
    try:
        one_op(kind, arguments, 17)
    except ValueError:
        assume(False)
    path, arrays, wanted = check(kind, 17, arguments, folder)
    *leading, height, width = arrays["x"].shape
    assert shapes(traced(path, inputs={"x": [*leading, "H", "W"]}), H=height, W=width) == wanted


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


PAD_TYPES = st.sampled_from(["valid", "same", "same_lower", "custom"])


@given(
    kind=st.sampled_from(["conv", "conv_transpose"]),
    size=pairs(4, 12),
    taps=pairs(1, 4),
    window=st.fixed_dictionaries(
        {"strides": pairs(1, 3), "dilations": pairs(1, 2), "pad_type": PAD_TYPES}
    ),
    pad=st.lists(st.integers(0, 2), min_size=4, max_size=4),
)
def test_convolutions(tmp_path_factory, kind, size, taps, window, pad):
    assume((kind, window["pad_type"]) != ("conv_transpose", "same_lower"))
    arguments = {"x": fed(1, 2, *size), "weight": noise(2, 2, *taps), "pad": pad, **window}
    check_with_symbols(kind, arguments, tmp_path_factory.mktemp("conv"))


@given(size=pairs(3, 12), taps=pairs(1, 4), strides=pairs(1, 4), pad=pairs(0, 1), up=st.booleans())
def test_pools(tmp_path_factory, size, taps, strides, pad, up):
    arguments = {"x": fed(1, 2, *size), "kernel_sizes": taps, "strides": strides, "ceil_mode": up}
    arguments |= {"pad_type": "custom", "pad": [pad[0], pad[0], pad[1], pad[1]]}
    check_with_symbols("max_pool", arguments, tmp_path_factory.mktemp("pool"))


FLAGS = st.lists(st.booleans(), min_size=2, max_size=2)


@given(
    begin=pairs(-5, 4),
    end=pairs(-5, 7),
    stride=pairs(-2, 3).filter(all),
    masks=st.fixed_dictionaries(dict.fromkeys(["begin_mask", "end_mask", "squeeze_mask"], FLAGS)),
)
def test_slices(tmp_path_factory, begin, end, stride, masks):
    arguments = {"x": fed(5, 6), "begin": begin, "end": end, "stride": stride, **masks}
    check_with_symbols("slice_by_index", arguments, tmp_path_factory.mktemp("slice"))
