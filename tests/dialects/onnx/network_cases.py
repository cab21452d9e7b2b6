"""Random products, windows, norms and signals: mostly valid nodes, and some faulty ones."""

from math import prod

import numpy as np

from tests.dialects.onnx.drawing import (
    axis,
    ints,
    jittered,
    maker,
    near,
    numbers,
    partner,
    shape,
    window,
    zeros,
)
from tests.dialects.onnx.oracle import Case, halves


@maker
def matmul(r):
    batch, (m, k, n) = shape(r, 0, 2), numbers(r, 3, 1, 4)
    left = r.choice([(k,), (*partner(r, batch), m, k)])
    return Case("MatMul", [left, r.choice([(near(r, k),), (*partner(r, batch), near(r, k), n)])])


@maker
def gemm(r):
    (m, k, n), (flip_a, flip_b) = numbers(r, 3, 1, 4), numbers(r, 2, 0, 1)
    a, b = (m, k)[:: 1 - 2 * flip_a], (near(r, k), n)[:: 1 - 2 * flip_b]
    bias = r.choice([None, partner(r, (m, n))])
    return Case("Gemm", [a, b, bias], {"transA": flip_a, "transB": flip_b, "alpha": 0.5})


@maker
def einsum(r):
    equation = r.choice(["ij,jk", "bij, bjk -> bik", "...ij,...jk->...ik", "ii->i", "ji", "i,i"])
    sizes = {letter: r.randint(2, 4) for letter in "bijk."}
    terms = equation.replace("...", ".").replace(" ", "").partition("->")[0].split(",")
    operands = [jittered(r, [sizes[letter] for letter in term]) for term in terms]
    return Case("Einsum", operands, {"equation": equation})


@maker
def conv(r):
    rank, group, (each_in, each_out) = r.randint(1, 3), r.randint(1, 2), numbers(r, 2, 1, 3)
    attributes = {**window(r, rank), "group": group}
    data = (2, near(r, group * each_in), *numbers(r, rank, 2, 12))
    kernel = halves(group * each_out, each_in, *attributes["kernel_shape"])
    if r.random() < 0.5:
        del attributes["kernel_shape"]
    return Case("Conv", [data, kernel, r.choice([None, halves(group * each_out)])], attributes)


@maker
def conv_transpose(r):
    rank, group, (each_in, each_out) = r.randint(1, 2), r.randint(1, 2), numbers(r, 2, 1, 3)
    attributes = {**window(r, rank), "group": group}
    attributes["output_padding"] = [r.randrange(stride) for stride in attributes["strides"]]
    data = (2, near(r, group * each_in), *numbers(r, rank, 1, 8))
    kernel = halves(group * each_in, each_out, *attributes["kernel_shape"])
    if r.random() < 0.2:
        attributes["output_shape"] = [
            (n - 1) * s + 1 for n, s in zip(data[2:], attributes["strides"])
        ]
    return Case("ConvTranspose", [data, kernel], attributes)


@maker
def pool(r):
    rank, op = r.randint(1, 3), r.choice(["MaxPool", "AveragePool", "LpPool"])
    attributes = {**window(r, rank), "ceil_mode": r.randint(0, 1)}
    data = (1, 2, *numbers(r, rank, 7, 14))
    if "SAME" in attributes.get("auto_pad", ""):  # onnxruntime cannot pad by a negative amount
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    return Case(op, [data], attributes, r.choice([19, 22]), r.randint(1, 1 + (op == "MaxPool")))


@maker
def resize(r):
    data = (1, 2, *numbers(r, 2, 4, 40))
    scales = np.array([1, 1, *r.choices([0.25, 0.5, 0.7, 0.9, 1.3, 1.5, 2, 3], k=2)], np.float32)
    # No formula gives floor(size * 1.3) in float32 for every size.
    loose = {"unknown_dims": list(scales).count(np.float32(1.3))}
    policy = r.choice(["stretch", "not_larger", "not_smaller"])
    sized = {"axes": [3, 2], "keep_aspect_ratio_policy": policy}
    return r.choice(
        [
            Case("Upsample", [data, np.ceil(scales)], opset=9),
            Case("Resize", [data, scales], opset=10, **loose),
            Case("Resize", [data, zeros(0), scales], opset=11, **loose),
            Case("Resize", [data, zeros(0), zeros(0), ints([1, 2, 5, 9])], opset=11),
            Case("Resize", [data, None, scales[2:]], {"axes": [3, 2]}, **loose),
            Case("Resize", [data, None, None, ints(numbers(r, 2, 8, 30))], sized, unknown_dims=2),
        ]
    )


@maker
def blocks(r):
    size, (c, h, w) = r.randint(2, 3), numbers(r, 3, 1, 3)
    if r.random() < 0.5:
        attributes = {"blocksize": size, "mode": r.choice(["DCR", "CRD"])}
        return Case("DepthToSpace", [(2, near(r, c * size * size), h, w)], attributes)
    return Case("SpaceToDepth", [(2, c, near(r, h * size), w * size)], {"blocksize": size})


@maker
def norms(r):
    dims = shape(r, 3)
    channels, along = (near(r, dims[1]),), axis(r, dims)
    return r.choice(
        [
            Case("BatchNormalization", [dims, *[channels] * 4]),
            Case("InstanceNormalization", [dims, channels, channels]),
            Case("LayerNormalization", [dims, jittered(r, dims[along:])], {"axis": along}, 17, 3),
            Case("Softmax", [dims], {"axis": near(r, along)}, r.choice([11, 13])),
            Case("GlobalMaxPool", [dims]),
        ]
    )


@maker
def recurrent(r):
    (op, gates), ways = r.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), r.randint(1, 2)
    steps, batch, width, hidden = numbers(r, 4, 1, 4)
    weights = [halves(ways, gates * hidden, size) for size in (width, hidden)]
    state = r.choice([None, jittered(r, (ways, batch, hidden))])
    attributes = {"hidden_size": hidden, "direction": ["reverse", "bidirectional"][ways - 1]}
    operands = [(steps, batch, near(r, width)), *weights, None, None, state]
    return Case(op, operands, attributes, results=2 + (op == "LSTM"))


@maker
def spectra(r):
    signal, length = (2, r.randint(8, 20), 1), r.randint(2, 8)
    attributes = {"onesided": r.randint(0, 1)}
    return r.choice(
        [
            Case("DFT", [signal, r.choice([None, ints(length)])], attributes, r.choice([17, 20])),
            Case("STFT", [signal, ints(r.randint(1, 4)), (length,)], attributes),
            Case("STFT", [signal, ints(r.randint(1, 4)), None, ints(length)], attributes),
        ]
    )


@maker
def made_from_numbers(r):
    dtype = r.choice([np.int64, np.float32])
    bounds = [*numbers(r, 2, -9, 9), r.choice([-3, -1, 1, 2])]
    indices = shape(r, 1, 2)
    hot = {"axis": r.randint(-len(indices) - 1, len(indices))}
    return r.choice(
        [
            Case("Range", [np.array(bound, dtype) for bound in bounds]),
            Case("ConstantOfShape", [ints(numbers(r, r.randint(0, 3), -1, 5))]),
            Case("OneHot", [indices, np.float32(r.randint(1, 5)), halves(2)], hot),
        ]
    )


@maker
def images(r):
    n, c, h, w = data = tuple(numbers(r, 4, 3, 6))
    rois, block = r.randint(1, 3), numbers(r, 2, 1, 3)
    columns = (n, c * prod(block), near(r, (h - block[0] + 1) * (w - block[1] + 1)))
    boxes = [np.sort(3 * halves(rois, near(r, 4))), zeros(rois, dtype=np.int64)]
    return r.choice(
        [
            Case("GridSample", [data, jittered(r, (n, 3, 5, 2))]),
            Case("RoiAlign", [data, *boxes], {"output_height": 2, "output_width": 3}),
            Case("Col2Im", [columns, ints([h, w]), ints(block)]),
            Case("CenterCropPad", [data, ints(block)], {"axes": [-1, 1]}),
        ]
    )


@maker
def attention(r):
    batch, queries, keys, past, size, value_size = numbers(r, 6, 1, 4)
    q, k, v = (batch, 4, queries, size), (batch, 2, keys, size), (batch, 2, keys, value_size)
    attributes = {}
    if r.random() < 0.5:
        q, k, v = ((b, length, heads * width) for b, heads, length, width in (q, k, v))
        attributes = {"q_num_heads": 4, "kv_num_heads": 2}
    caches = [(batch, 2, past, size), (batch, 2, past, value_size)]
    return Case("Attention", [q, k, v, None, *caches], attributes, 23, 4)
