"""One op on quantised or integer tensors, over all of their type's range.

A case is given `made`, which makes an input of a shape, and the result's tensor.
"""

import numpy as np

from tests.dialects.tflite.building import ints

IMAGE = (1, 7, 6, 4)
# The scale that a kernel demands of its result in 8 bits and in 16, and its zero point in int8.
FIXED = {
    "LOGISTIC": (1 / 256, 2**-15, -128),
    "SOFTMAX": (1 / 256, 2**-15, -128),
    "TANH": (1 / 128, 2**-15, 0),
    "LOG_SOFTMAX": (1 / 16, 2**-11, 127),
    "L2_NORMALIZATION": (1 / 128, 2**-15, 0),
}


def _each(names, build):
    return dict.fromkeys(names.split(), build)


def _unary(net, draw, made):
    return [made(*IMAGE)], {}


def _binary(net, draw, made):
    return [made(*IMAGE), made(*draw.choice([IMAGE, IMAGE[2:]]))], {}


def _fused(net, draw, made):
    return _binary(net, draw, made)[0], draw.activation()


def _prelu(net, draw, made):
    data = made(*IMAGE)
    codes = np.array([0, 20, 90, 127], net.dtype_of(data).replace("16", "8"))
    return [data, net.constant(codes, scale=[0.01], zero_point=[30])], {}


def _reduction(net, draw, made):
    axes = ints(draw.choice([[1, 2], [-1], [0, 3]]))
    return [made(*IMAGE), axes], {"keep_dims": draw.flag()}


def _pool(net, draw, made):
    size = {"filter_height": draw.size(3), "filter_width": draw.size(3)}
    return [made(*IMAGE)], size | draw.window() | draw.activation()


def _resize(net, draw, made):
    flags = {"align_corners": draw.flag(), "half_pixel_centers": draw.flag()}
    return [made(*IMAGE), ints(draw.sizes(2, 15))], flags


def _weighted(net, draw, data, shape, axis):
    """Weights with a scale for each index of `axis`, and the bias that goes with them."""
    given, count = net.table.tensors[data], shape[axis]
    kind, rng = net.dtype_of(data), np.random.default_rng(draw.getrandbits(16))
    scales = rng.uniform(0.001, 0.003, 1 if kind == "uint8" else count)
    zeros = [120] if kind == "uint8" else [0] * count
    codes = (rng.integers(-100, 100, shape) + zeros[0]).astype(kind.replace("16", "8"))
    kernel = net.constant(codes, scale=list(scales), zero_point=zeros, axis=axis)
    bias = rng.integers(-3000, 3000, count).astype("int64" if kind == "int16" else "int32")
    scales = list(scales * given.quantization.scale[0])
    return kernel, net.constant(bias, scale=scales, zero_point=[0] * len(scales))


def _conv(net, draw, made):
    data = made(*IMAGE)
    options = draw.window() | draw.dilations() | draw.activation()
    return [data, *_weighted(net, draw, data, (3, 2, 3, 4), 0)], options


def _depthwise(net, draw, made):
    data = made(*IMAGE)
    options = {"depth_multiplier": 2} | draw.window() | draw.dilations() | draw.activation()
    return [data, *_weighted(net, draw, data, (1, 2, 3, 8), 3)], options


def _transpose_conv(net, draw, made):
    data = made(*IMAGE)
    kernel, bias = _weighted(net, draw, data, (3, 3, 3, 4), 0)
    options = {"padding": "SAME", "stride_h": 2, "stride_w": 2} | draw.activation()
    return [ints([1, 14, 11, 3]), kernel, data, bias], options


def _fully_connected(net, draw, made):
    data = made(*IMAGE)
    return [data, *_weighted(net, draw, data, (5, 4), 0)], draw.activation()


PADS = ints([[0, 0], [1, 2], [0, 1], [0, 0]])
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
BOTH = {
    "ABS": _unary,
    **_each("ADD SUB MUL DIV", _fused),
    **_each(f"MAXIMUM MINIMUM SQUARED_DIFFERENCE {COMPARISONS}", _binary),
    **_each("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", _reduction),
    "CONCATENATION": lambda net, draw, made: ([made(2, 3), made(2, 5)], {"axis": 1}),
    "PAD": lambda net, draw, made: ([made(*IMAGE), PADS], {}),
    "PADV2": lambda net, draw, made: ([made(*IMAGE), PADS, made()], {}),
    "SELECT_V2": lambda net, draw, made: ([net.input(9, dtype="bool"), made(9), made(9)], {}),
    "SPACE_TO_BATCH_ND": lambda net, draw, made: ([made(*IMAGE), ints([2, 7]), PADS[1:3]], {}),
}
QUANTISED = {
    **BOTH,
    **_each(f"{' '.join(FIXED)} RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH ELU EXP GELU", _unary),
    **_each("QUANTIZE RELU LOG RSQRT SQRT", _unary),
    **_each("AVERAGE_POOL_2D MAX_POOL_2D", _pool),
    **_each("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", _resize),
    "SOFTMAX": lambda net, draw, made: ([made(*IMAGE)], {"beta": draw.choice([1.0, 0.5])}),
    "LEAKY_RELU": lambda net, draw, made: ([made(*IMAGE)], {"alpha": 0.3}),
    "PRELU": _prelu,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": lambda net, draw, made: ([made(2, 3, 4), made(5, 4)], {"adj_y": True}),
}
INTEGER = {
    **BOTH,
    **_each("NEG SIGN ZEROS_LIKE", _unary),
    **_each("FLOOR_DIV FLOOR_MOD BITWISE_XOR RIGHT_SHIFT POW", _binary),
    "CUMSUM": lambda net, draw, made: ([made(*IMAGE), ints(1)], {"exclusive": draw.flag()}),
}


def _built(net, draw, op, build, made, result):
    operands, options = build(net, draw, made)
    net.op(op, *operands, out="bool" if op in COMPARISONS.split() else result(), **options)


def quantised(net, draw, op, dtype):
    """Converters give the tensors of some ops one coding, but not every kernel checks that."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def coding():
        zero = 0 if dtype == "int16" else draw.randint(low + 60, high - 60)
        return {"scale": [draw.uniform(6, 14) / (high - low)], "zero_point": [zero]}

    shared = coding() if draw.flag() else None

    def made(*shape):
        own = shared or coding()
        # Near 0 the tables are coarse, and DIV's shift overflows.
        is_positive = op in ("LOG", "RSQRT", "SQRT", "DIV")
        first = own["zero_point"][0] + (high - low) // 32 if is_positive else low
        step = (high - low) // 51 if op in ("EQUAL", "NOT_EQUAL") else 1  # no near misses
        return net.input(*shape, dtype=dtype, among=np.arange(first, high + 1, step), **own)

    def result():
        if op not in FIXED:
            return net.tensor((), dtype, **shared or coding())
        narrow, wide, zero = FIXED[op]
        scale, zero = (wide, 0) if dtype == "int16" else (narrow, zero + low + 128)
        return net.tensor((), dtype, scale=[scale], zero_point=[zero])

    _built(net, draw, op, QUANTISED[op], made, result)


def integer(net, draw, op, dtype):
    """Half of the graphs have numbers so large that sums and products overflow."""
    among = [*range(-7, 8)]
    if op in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        among.remove(0)
    if op == "POW":
        among = among[7:]
    elif draw.flag() and (op, dtype) != ("MEAN", "int64"):  # our mean is a float64
        most = np.iinfo(dtype).max
        among += [most, -most, most // 3, -most // 5]

    def made(*shape):
        return net.input(*shape, dtype=dtype, among=among)

    _built(net, draw, op, INTEGER[op], made, lambda: dtype)
