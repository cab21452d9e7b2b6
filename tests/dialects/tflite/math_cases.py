"""Cases for elementwise ops, reductions, windows and matrix products."""

import numpy as np
from flatbuffers import flexbuffers

from tests.dialects.tflite.building import ints, ones, type_code

UNARY = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH ZEROS_LIKE"""


def unary(net, draw):
    x = net.input(*draw.shape(0))
    for op in UNARY.split():
        net.op(op, x)
    net.op("GELU", x, approximate=True)
    net.op("LEAKY_RELU", x, alpha=draw.choice([0.3, -1.0, 2.0]))
    net.op("FAKE_QUANT", x, min=-draw.uniform(0.5, 2), max=2, num_bits=draw.randint(3, 8))
    net.op("LOGICAL_NOT", net.op("CAST", x, out="bool"), out="bool")
    pairs = net.op("CAST", x, out="complex64")
    for op in ("REAL", "IMAG", "COMPLEX_ABS"):
        net.op(op, pairs)


def binary(net, draw):
    shape = draw.shape()
    x, y = net.input(*draw.broadcastable(shape)), net.input(*draw.broadcastable(shape))
    for op in ("ADD", "SUB", "MUL", "DIV"):
        net.op(op, x, y, **draw.activation())
    for op in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "POW", "SQUARED_DIFFERENCE"):
        net.op(op, x, y)
    for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        net.op(op, x, y, out="bool")
    for dtype, ops in {
        "bool": "LOGICAL_AND LOGICAL_OR",
        "int32": "BITWISE_XOR RIGHT_SHIFT",
    }.items():
        net.op(draw.one(ops), *(net.op("CAST", each, out=dtype) for each in (x, y)), out=dtype)


def prelu(net, draw):
    shape = draw.shape()
    net.op("PRELU", net.input(*shape), net.input(*draw.broadcastable(shape)))


def add_n(net, draw):
    shape = draw.shape(0)
    net.op("ADD_N", *(net.input(*shape) for _ in range(draw.randint(2, 4))))


def atan2(net, draw):
    x = net.input(*draw.shape(0))
    net.op("ATAN2", x, net.op("COS", x))


def select(net, draw):
    shape = [size + 1 for size in draw.shape()]
    condition = net.input(*draw.choice([shape, shape[:1], []]), dtype="bool")
    net.op("SELECT", condition, net.input(*shape), net.input(*shape))


def select_v2(net, draw):
    shape = [size + 1 for size in draw.shape()]
    condition = net.input(*draw.broadcastable(shape), dtype="bool")
    net.op("SELECT_V2", condition, net.input(*shape), net.input(*draw.broadcastable(shape)))


def bitcast(net, draw):
    source, target = (draw.one("uint8 int16 float32 int64") for _ in range(2))
    ratio = np.dtype(target).itemsize // np.dtype(source).itemsize
    x = net.input(*draw.shape(), *([ratio] if ratio > 1 else []), dtype=source)
    net.op("BITCAST", x, out=target)


def cast(net, draw):
    x = net.input(*draw.shape(), among=[-2.5, -0.5, 0, 0.5, 1.5, 2.9, 127.5, 300, -300, 70000, 3e9])
    y = net.input(*draw.shape(), dtype="int64", among=[-1, 0, 200, 2049, 2**24 + 1, 2**31 + 5])
    for dtype in ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32"):
        net.op("CAST", x, out=dtype)
        net.op("CAST", y, out=dtype)


def quantize(net, draw):
    x = net.input(draw.size(), 9)
    for dtype in ("int8", "uint8", "int16"):
        zero = 0 if dtype == "int16" else draw.randint(0, 127)
        coding = {"scale": [draw.choice([1.0, 0.01])], "zero_point": [zero]}
        net.op("DEQUANTIZE", net.op("QUANTIZE", x, out=net.tensor((), dtype, **coding)))


def quantised(net, draw):
    def result(scale=0.5):
        return net.tensor((), "int8", scale=[scale], zero_point=[-128])

    x = net.op("QUANTIZE", net.input(*draw.sizes(3), 3), out=result())
    kernel = net.constant(np.ones((2, 1, 1, 3), np.int8), scale=[0.5, 1.0], zero_point=[0, 0])
    bias = net.constant(ints([0, 0]), scale=[0.25, 0.5], zero_point=[0, 0])
    y = net.op("CONV_2D", x, kernel, bias, out=result(), **draw.window(), **draw.activation())
    y = net.op("ADD", y, y, out=result(1.0))
    y = net.op("LOGISTIC", net.op("QUANTIZE", y, out=result()), out=result(1 / 256))
    y = net.op("TRANSPOSE", y, ints([0, 3, 1, 2]), out=result(1 / 256))
    net.op("ARG_MAX", y, ints(1), out="int32", output_type="int32")
    net.op("DEQUANTIZE", net.op("MEAN", y, ints([2]), out=result()))


def hybrid(net, draw):
    weights = net.constant(np.ones((4, 8), np.int8), scale=[0.5])
    net.op("FULLY_CONNECTED", net.input(draw.size(), 8), weights, None)
    net.op("EMBEDDING_LOOKUP", net.input(draw.size(), dtype="int32"), weights)
    net.op("DEQUANTIZE", net.constant(np.ones(3, np.float16)))


def reduce(net, draw):
    shape = draw.shape()
    x, axes = net.input(*shape), ints([draw.axis(len(shape)) for _ in range(draw.randint(0, 3))])
    for op in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
        net.op(op, x, axes, keep_dims=draw.flag())
    for op in ("REDUCE_ANY", "REDUCE_ALL"):
        net.op(op, net.op("CAST", x, out="bool"), axes, out="bool", keep_dims=draw.flag())


def along_an_axis(net, draw):
    shape, dtype = draw.shape(), draw.one("int32 int64")
    x, axis = net.input(*shape), ints(draw.axis(len(shape)))
    net.op(draw.one("ARG_MAX ARG_MIN"), x, axis, out=dtype, output_type=type_code(dtype))
    net.op("CUMSUM", x, axis, exclusive=draw.flag(), reverse=draw.flag())
    net.op("SOFTMAX", x, beta=draw.choice([1.0, 2.0]))
    net.op("LOG_SOFTMAX", x)
    net.op("L2_NORMALIZATION", x)


def local_response_normalization(net, draw):
    x = net.input(*draw.shape(3, 4))
    net.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=draw.size(), bias=2, alpha=0.3, beta=0.6)


def top_k(net, draw):
    x = net.input(*draw.shape(0, 2), draw.size(20), among=[-1, 0, 2])
    net.op("TOPK_V2", x, ints(draw.size(6)), out=["float32", "int32"])


def conv_2d(net, draw):
    groups, channels, filters = draw.sizes(3, 2)
    x = net.input(draw.size(2), *draw.sizes(2, 12), groups * channels)
    kernel = ones(groups * filters, *draw.sizes(2, 3), channels)
    options = draw.window() | draw.dilations() | draw.activation()
    net.op("CONV_2D", x, kernel, ones(len(kernel)), **options)


def depthwise_conv_2d(net, draw):
    channels, multiplier = draw.sizes(2, 3)
    x = net.input(draw.size(2), *draw.sizes(2, 12), channels)
    kernel, bias = ones(1, *draw.sizes(2, 3), channels * multiplier), ones(channels * multiplier)
    options = draw.window() | draw.dilations() | draw.activation()
    net.op("DEPTHWISE_CONV_2D", x, kernel, bias, depth_multiplier=multiplier, **options)


def conv_3d(net, draw):
    x = net.input(1, *(size + 2 for size in draw.sizes(3, 6)), 2)
    options = draw.window("dhw") | draw.dilations("dhw") | draw.activation()
    net.op("CONV_3D", x, ones(*draw.sizes(3, 2), 2, 3), draw.choice([None, ones(3)]), **options)


def transposed(draw, axes):
    """Options, a kernel's extent, and the sizes of a conv's input and of its result."""
    options, extent = draw.window(axes), draw.sizes(len(axes), 3)
    large = [size + 2 for size in draw.sizes(len(axes), 6)]
    spans = extent if options["padding"] == "VALID" else [1] * len(axes)
    small = [(n - k) // options[f"stride_{a}"] + 1 for n, k, a in zip(large, spans, axes)]
    return options, extent, large, small


def transpose_conv(net, draw):
    options, extent, large, small = transposed(draw, "hw")
    operands = ints([2, *large, 3]), ones(3, *extent, 2), net.input(2, *small, 2)
    net.op("TRANSPOSE_CONV", *operands, *[ones(3)] * draw.flag(), **options, **draw.activation())


def conv_3d_transpose(net, draw):
    options, extent, large, small = transposed(draw, "dhw")
    operands = ints([2, *large, 3]), ones(*extent, 3, 2), net.input(2, *small, 2)
    net.op("CONV_3D_TRANSPOSE", *operands, *[ones(3)] * draw.flag(), **options)


def pool(net, draw):
    x = net.input(draw.size(2), *draw.sizes(2, 12), draw.size())
    options = draw.window() | draw.activation()
    op = draw.one("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
    net.op(op, x, filter_height=draw.size(3), filter_width=draw.size(3), **options)


def resize(net, draw):
    x, size = net.input(draw.size(2), *draw.sizes(2, 50), 2), ints(draw.sizes(2, 90))
    for options in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        net.op("RESIZE_BILINEAR", x, size, **options)
        net.op("RESIZE_NEAREST_NEIGHBOR", x, size, **options)
    net.op("RESIZE_NEAREST_NEIGHBOR", x, size, align_corners=True, half_pixel_centers=True)


def fully_connected(net, draw):
    shape, units = draw.shape(), draw.size()
    columns = shape[-1] * draw.choice([1, 1, *shape[-2:-1]])
    operands = net.input(*shape), ones(units, columns), draw.choice([None, ones(units)])
    net.op("FULLY_CONNECTED", *operands, keep_num_dims=draw.flag(), **draw.activation())


def batch_matmul(net, draw):
    batch, (m, k, n), adj_x, adj_y = draw.shape(0, 3), draw.sizes(3), draw.flag(), draw.flag()
    x = net.input(*draw.broadcastable(batch), *((k, m) if adj_x else (m, k)))
    y = net.input(*draw.broadcastable(batch), *((n, k) if adj_y else (k, n)))
    net.op("BATCH_MATMUL", x, y, adj_x=adj_x, adj_y=adj_y)


def rfft2d(net, draw):
    lengths = ints([draw.choice([2, 3, 4, 8]), draw.choice([2, 4, 8])])
    net.op("RFFT2D", net.input(*draw.shape(2)), lengths, out="complex64")


def bucketize(net, draw):
    net.op("BUCKETIZE", net.input(*draw.shape()), out="int32", boundaries=[0.0, 2.0])


def random(net, draw):
    net.op(draw.one("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL"), ints(draw.shape()), seed=1)
    net.op("MULTINOMIAL", net.input(*draw.sizes(2)), ints(draw.size()), out="int64")


def non_max_suppression(net, draw):
    count, half = draw.size(), np.array(0.5, np.float32)
    operands = net.input(count, 4), net.input(count), ints(draw.size(9)), half, half
    net.op("NON_MAX_SUPPRESSION_V4", *operands, out=["int32", "int32"])
    net.op("NON_MAX_SUPPRESSION_V5", *operands, half, out=["int32", "float32", "int32"])


def detection_postprocess(net, draw):
    count, classes = draw.size(), draw.size(3)
    options = {"max_detections": draw.size(), "max_classes_per_detection": draw.size(2)}
    options |= {"num_classes": classes, "nms_score_threshold": 0.5, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 1.0 for axis in "xywh"}
    operands = net.input(1, count, 4), net.input(1, count, classes + 1), ones(9, 4)[:count]
    custom = flexbuffers.Dumps(options)
    net.op("TFLite_Detection_PostProcess", *operands, out=["float32"] * 4, custom=custom)


def audio(net, draw):
    options = {
        "window_size": draw.randint(9, 40),
        "stride": draw.size(9),
        "magnitude_squared": True,
    }
    x = net.input(draw.size(90), draw.size(2))
    spectrogram = net.op("AudioSpectrogram", x, custom=flexbuffers.Dumps(options))
    options = {"upper_frequency_limit": 4000, "lower_frequency_limit": 20}
    options |= {"filterbank_channel_count": 5, "dct_coefficient_count": draw.size()}
    net.op("Mfcc", spectrogram, ints(8000), custom=flexbuffers.Dumps(options))
