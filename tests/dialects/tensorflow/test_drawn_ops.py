"""Ops with drawn attributes and sizes, which need not fit together.

Where TensorFlow runs one, the traced shapes are the real ones; where it refuses, so does the trace.
"""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.dialects.tensorflow.single import Case, Many, floats, ints

SIZES = st.integers(1, 5)
DRAWN = []


def drawn(make):
    DRAWN.append(make)
    return make


def listed(draw, elements, count):
    return draw(st.lists(elements, min_size=count, max_size=count))


def shape(draw, fewest=0, most=4):
    return draw(st.lists(SIZES, min_size=fewest, max_size=most))


def nearly(draw, sizes):
    """The same sizes, of which now and then one is 1 or one more."""
    return [draw(st.sampled_from([size] * 8 + [1, size + 1])) for size in sizes]


def axis(draw, rank):
    return draw(st.integers(-rank, rank - 1))


def window(draw, spatial=2, explicit=True):
    padding = draw(st.sampled_from(["VALID", "SAME", "EXPLICIT"][: 2 + explicit]))
    attributes = {"strides": [1, *listed(draw, st.integers(1, 3), spatial), 1], "padding": padding}
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *listed(draw, st.integers(0, 1), 4), 0, 0]
    return attributes


def space(draw, count=2):
    return listed(draw, st.integers(1, 12), count)


@drawn
def conv(draw):
    inputs, groups = draw(st.integers(1, 3)), draw(st.integers(1, 2))
    (channels,) = nearly(draw, [inputs * groups])
    kernel = floats(*listed(draw, st.integers(1, 4), 2), inputs, 6)
    dilations = [1, *listed(draw, st.integers(1, 2), 2), 1]
    data = floats(2, *space(draw), channels)
    return Case("Conv2D", data, kernel, dilations=dilations, **window(draw))


@drawn
def depthwise_conv(draw):
    attributes = window(draw)
    attributes["strides"][2] = attributes["strides"][1]
    kernel = floats(*listed(draw, st.integers(1, 4), 2), *nearly(draw, [3]), draw(SIZES))
    return Case("DepthwiseConv2dNative", floats(2, *space(draw), 3), kernel, **attributes)


@drawn
def conv_transpose(draw):
    attributes, sizes = window(draw, explicit=False), space(draw)
    kernel = [draw(st.integers(1, min(size, 3))) for size in sizes]
    lost = [k - 1 if attributes["padding"] == "VALID" else 0 for k in kernel]
    given = [-((k - n) // s) for n, k, s in zip(sizes, lost, attributes["strides"][1:])]
    data = floats(*nearly(draw, [2, *given, 4]))
    return Case("Conv2DBackpropInput", [2, *sizes, 3], floats(*kernel, 3, 4), data, **attributes)


@drawn
def pool(draw):
    name = draw(st.sampled_from(["MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"]))
    spatial = 3 if "3D" in name else 2
    attributes = window(draw, spatial, explicit=name == "MaxPool")
    size = [1, *listed(draw, st.integers(2, 3), spatial), 1]
    return Case(name, floats(1, *space(draw, spatial), 2), ksize=size, **attributes)


@drawn
def bias(draw):
    sizes, layout = shape(draw, 2, 5), draw(st.sampled_from(["NHWC", "NCHW"]))
    channels = nearly(draw, [sizes[1 if layout == "NCHW" else -1]])
    return Case("BiasAdd", floats(*sizes), floats(*channels), data_format=layout)


@drawn
def broadcasting(draw):
    sizes = shape(draw)
    other = nearly(draw, sizes)[draw(st.integers(0, 2)) :]
    return Case("AddV2", floats(*nearly(draw, sizes)), floats(*other))


@drawn
def select(draw):
    sizes = shape(draw, 1)
    condition = nearly(draw, sizes)[: draw(st.sampled_from([0, 1, 4]))]
    return Case(
        "Select", ints(*condition, dtype=bool), floats(*sizes), floats(*nearly(draw, sizes))
    )


@drawn
def batch_matmul(draw):
    batch, (rows, inner, columns) = shape(draw, 0, 2), shape(draw, 3, 3)
    flags = listed(draw, st.booleans(), 2)
    left = [rows, inner][:: -1 if flags[0] else 1]
    right = [inner, columns][:: -1 if flags[1] else 1]
    name = draw(st.sampled_from(["BatchMatMul", "BatchMatMulV2"]))
    operands = floats(*batch, *left), floats(*nearly(draw, batch + right))
    return Case(name, *operands, adj_x=flags[0], adj_y=flags[1])


@drawn
def reshape(draw):
    sizes = shape(draw)
    target = nearly(draw, draw(st.permutations(sizes)))
    if draw(st.booleans()):
        target[:2] = [-1]
    return Case("Reshape", floats(*sizes), np.int32(target))


@drawn
def squeeze(draw):
    sizes = listed(draw, st.sampled_from([1, 1, 2]), 3)
    return Case("Squeeze", floats(*sizes), squeeze_dims=[axis(draw, 3)])


@drawn
def joining(draw):
    sizes = shape(draw, 1)
    parts = Many([floats(*sizes), floats(*nearly(draw, sizes))])
    if draw(st.booleans()):
        return Case("Pack", parts, axis=axis(draw, len(sizes) + 1))
    return Case("ConcatV2", parts, axis(draw, len(sizes)))


@drawn
def splitting(draw):
    sizes, count = shape(draw, 1), draw(st.integers(2, 3))
    data, along = floats(*sizes), axis(draw, len(sizes))
    parts = [*listed(draw, st.integers(0, 2), count - 1), draw(st.integers(-1, 3))]
    ways = [
        Case("Split", along, data, num_split=count),
        Case("SplitV", data, parts, along, num_split=count),
        Case("Unpack", data, num=count, axis=along),
    ]
    return draw(st.sampled_from(ways))


@drawn
def strided_slice(draw):
    sizes = shape(draw, 1)
    count = draw(st.integers(1, len(sizes)))
    starts, ends = (listed(draw, st.integers(-6, 6), count) for _ in range(2))
    masks = {
        f"{name}_mask": draw(st.integers(0, 2**count - 1)) & draw(st.integers(0, 2**count - 1))
        for name in ("begin", "end", "new_axis", "shrink_axis")
    }
    masks["ellipsis_mask"] = draw(st.sampled_from([0, 0, 1, 1 << count - 1]))
    steps = listed(draw, st.sampled_from([1, 1, 2, 3, -1, -2]), count)
    return Case("StridedSlice", floats(*sizes), starts, ends, steps, **masks)


@drawn
def box(draw):
    sizes = shape(draw, 1, 2)
    starts = listed(draw, st.integers(0, 2), len(sizes))
    return Case("Slice", floats(*sizes), starts, listed(draw, st.integers(-1, 3), len(sizes)))


@drawn
def pad(draw):
    sizes = shape(draw, 1, 3)
    pairs = [listed(draw, st.integers(0, 2), 2) for _ in sizes]
    mode = draw(st.sampled_from([None, "REFLECT", "SYMMETRIC"]))
    data = floats(*sizes)
    return Case("MirrorPad", data, pairs, mode=mode) if mode else Case("Pad", data, pairs)


@drawn
def gather(draw):
    sizes = [size + 1 for size in shape(draw, 1, 3)]
    along = draw(st.integers(0, len(sizes) - 1))
    shared = draw(st.integers(0, along))
    indices = np.zeros(nearly(draw, sizes[:shared]) + shape(draw, 0, 2), np.int32)
    indices += draw(st.integers(0, 3))
    return Case("GatherV2", floats(*sizes), indices, along, batch_dims=shared)


@drawn
def reduction(draw):
    sizes = shape(draw, 1)
    axes = draw(st.lists(st.integers(0, len(sizes) - 1), unique=True))
    axes = np.int32([one - len(sizes) * draw(st.booleans()) for one in axes])
    return Case("Mean", floats(*sizes), axes, keep_dims=draw(st.booleans()))


@drawn
def blocks(draw):
    name = draw(st.sampled_from(["SpaceToBatchND", "BatchToSpaceND"]))
    block = listed(draw, st.integers(1, 2), 2)
    pairs = [listed(draw, st.integers(0, 2), 2) for _ in block]
    return Case(name, floats(draw(st.sampled_from([2, 4])), *shape(draw, 3, 3)), block, pairs)


@drawn
def depth(draw):
    name = draw(st.sampled_from(["SpaceToDepth", "DepthToSpace"]))
    return Case(name, floats(*nearly(draw, [2, 6, 12, 36])), block_size=draw(st.integers(2, 3)))


@drawn
def top_k(draw):
    return Case("TopKV2", floats(*shape(draw, 1)), draw(st.integers(0, 4)))


@drawn
def broadcast_to(draw):
    sizes = shape(draw, 1)
    return Case("BroadcastTo", floats(*nearly(draw, sizes)[draw(st.integers(0, 2)) :]), sizes)


@drawn
def band(draw):
    low = draw(st.integers(-2, 2))
    offsets = [low, low + draw(st.integers(0, 2))]
    return Case("MatrixDiagPartV3", floats(*shape(draw, 2, 3)), offsets, 0.0)


@drawn
def real_fft(draw):
    return Case("RFFT", floats(*shape(draw, 1, 2)), [draw(SIZES)])


@pytest.mark.parametrize("make", DRAWN, ids=lambda make: make.__name__)
@given(data=st.data())
def test_the_trace_agrees_with_tensorflow(make, data, tmp_path):
    assume(make(data.draw).assert_agrees_or_is_refused(tmp_path))


@pytest.mark.parametrize("size", range(1, 9))
def test_a_formula_for_windows_is_true_wherever_its_conditions_hold(size, tmp_path):
    attributes = {"ksize": [1, 7, 1, 1], "strides": [1, 2, 1, 1], "padding": "VALID"}
    case = Case("MaxPool", floats(1, size, 1, 1), **attributes)
    case.assert_agrees_or_is_refused(tmp_path)
    document = case.trace(tmp_path, sized=False)
    sizes = {document["inputs"][0]["shape"][1]: size}
    holds = all(eval(condition, {}, sizes) for condition in document["conditions"])
    assert holds == (size >= 5)  # at 4, TensorFlow goes on where the formula gives -1
    if holds:
        assert eval(document["outputs"][0]["shape"][1], {}, sizes) == case.run()[0].shape[1]
