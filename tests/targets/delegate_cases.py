"""TFLite models on both sides of the limits of LiteRT's delegates."""
# Each lambda is called at once, so it sees its loop variables as they are.
# ruff: noqa: B023

import numpy as np

from tests.dialects.tflite.building import ints, ones, traced
from tests.targets.tflite_cases import built
from tests.targets.tflite_probes import TEMPLATES, Net

F = "float32"
_STRIDES = {"stride_w": 1, "stride_h": 1}
_IMAGE = (1, 4, 4, 4)


def _usual(op):
    """The op's signature of floats and int32, if it has one."""
    return [one for one in TEMPLATES[op].signatures if set(one) <= {F, "int32"}][:1]


def ranked_cases():
    """Each op at each rank at which it is valid, in each form of broadcast."""
    for op, template in TEMPLATES.items():
        for signature in _usual(op):
            for rank, form in [(r, f) for r in (0, 1, 2, 3, 5, 6, 7) for f in template.forms]:
                net = Net(op, rank, form)
                template.build(net, *signature)
                if not any(one["severity"] == "error" for one in traced(net.graph)["diagnostics"]):
                    net.sized()
                    yield f"{op} rank {rank} {form}", net.graph.file(), net.feeds


def stored_cases():
    """Each op with one of its inputs as a constant instead."""
    for op, template in TEMPLATES.items():
        for signature, place in [(one, at) for one in _usual(op) for at in range(3)]:
            net = Net(op)
            template.build(net, *signature)
            net.sized()
            table = net.graph.table
            if place < len(table.inputs):
                stored = net.graph.constant(net.feeds.pop(place))
                table.tensors[table.inputs.pop(place)].buffer = table.tensors.pop(stored).buffer
                yield f"{op} input {place} stored", net.graph.file(), net.feeds


def attribute_cases():
    def case(op, name, operands, *results, **options):
        return built(name, op, lambda n: n.op(operands(n), *(results or [F]), **options))

    def image(n):
        return [n.x(F, _IMAGE)]

    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        for window, stride in ((1, 1), (1, 2), (2, 2), (2, 3)):
            sizes = {"filter_width": window, "filter_height": 2, "stride_w": stride, "stride_h": 1}
            yield case(op, (window, stride), image, **sizes)
    for padding, taps, side in (("SAME", 1, 8), ("SAME", 2, 8), ("VALID", 1, 7), ("VALID", 3, 9)):
        operands = lambda n: [ints([1, side, side, 4]), ones(4, taps, taps, 4), *image(n)]  # noqa: E731
        yield case(
            "TRANSPOSE_CONV", (padding, taps), operands, padding=padding, stride_w=2, stride_h=2
        )
    for op, kernel in (("CONV_2D", (4, 1, 1, 4)), ("DEPTHWISE_CONV_2D", (1, 2, 2, 4))):
        more = {"depth_multiplier": 1} if op[0] == "D" else {}
        for fed in ((0,), (1,), (0, 1)):
            yield case(op, f"fed {fed}", _layer(_IMAGE, kernel, fed), **_STRIDES, **more)
        for name in ("RELU6", "TANH"):
            fused = {"fused_activation_function": name}
            yield case(op, name, _layer(_IMAGE, kernel), **_STRIDES, **more, **fused)
    for times in (0, 2):
        operands = _layer((1, 4, 4, 2), (1, 2, 2, 4))
        yield case("DEPTHWISE_CONV_2D", times, operands, depth_multiplier=times, **_STRIDES)
    for fed in ((), (0,), (1,), (0, 1)):
        yield case(
            "FULLY_CONNECTED", f"fed {fed}", _layer((2, 3, 8), (4, 8), fed), keep_num_dims=True
        )
    for left, right in (((3, 4), (2, 4, 2)), ((2, 2, 3, 4), (4, 2)), ((2, 1, 3, 4), (1, 2, 4, 2))):
        yield case("BATCH_MATMUL", (left, right), lambda n: [n.x(F, left), n.x(F, right)])
        yield case("BATCH_MATMUL", (left, right, "stored"), lambda n: [n.x(F, left), ones(*right)])
    for slopes in ((), (1,), (4,), (1, 1, 4), (4, 4, 4), (1, 4, 4, 4), (4, 1, 1)):
        yield case("PRELU", slopes, lambda n: [*image(n), ones(*slopes)])
    for op in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM"):
        yield case(op, "twice", lambda n: image(n) * 2)
        for other in ((), (1,), (4,), (4, 1), (4, 1, 4), (2, 1, 1, 1)):
            yield case(op, other, lambda n: [*image(n), n.x(F, other)])
            yield case(op, (other, "stored"), lambda n: [ones(*other), *image(n)])
        for scale in (2**-20, 2**-13, 2**3, 2**4, 2**13) if len(op) == 3 else ():
            yield case(op, scale, lambda n: [n.x("qint8", scale=scale), n.x("qint8")], "qint8")
    for dtype in ("bool", "int16", "qint16", "qint8", "int32"):
        yield case("EQUAL", dtype, lambda n: [n.x(dtype), n.stored(dtype, 1)], "bool")
    for scale in (2**-13, 2**-11, 2**3, 2**4):
        yield case("QUANTIZE", scale, lambda n: [n.x("qint8", scale=scale)], "qint8")
        yield case("LEAKY_RELU", scale, lambda n: [n.x("qint8", scale=scale)], "qint8", alpha=0.2)
    for count in (1, 2, 4, 5, 6):
        yield case("CONCATENATION", count, lambda n: [n.x(F) for _ in range(count)], axis=-1)
        yield case("ADD_N", count + 1, lambda n: [n.x(F) for _ in range(count + 1)])
        yield case("PACK", count, lambda n: [n.x(F, [2]) for _ in range(count)], values_count=count)
        parts = [F] * count
        yield case("SPLIT", count, lambda n: [ints(1), n.x(F, (2, 60))], *parts, num_splits=count)
        yield case("UNPACK", count, lambda n: [n.x(F, (count, 2))], *parts, num=count)
    for size in (-1, 0, 2):
        yield case("SLICE", size, lambda n: [n.x(F, [4]), ints([1]), ints([size])])
    for bounds in ((0, 4, 2), (3, 0, -1), (-3, -1, 1), (0, 9, 1), (-9, 2, 1)):
        yield case("STRIDED_SLICE", bounds, lambda n: [n.x(F, [4]), *ints(bounds)[:, None]])
    for target in ([-1], [64], [-1, 1]):
        yield case("RESHAPE", target, lambda n: [*image(n), ints(target)])
        yield case("RESHAPE", (target, "option"), image, new_shape=target)
    for axes in (1, [], [0], [1, 2], [-1], [[1]]):
        for keeps in (False, True):
            yield case("MEAN", (axes, keeps), lambda n: [*image(n), ints(axes)], keep_dims=keeps)
    for indices in (0, [0], [[0]]):
        for axis in (0, 3):
            yield case("GATHER", (indices, axis), lambda n: [*image(n), ints(indices)], axis=axis)
    for shapes in ([(4,), (4, 4), (4, 4)], [(4, 4), (), (4, 4)], [(4, 4), (4,), (4, 4)]):
        yield case("SELECT_V2", shapes, lambda n: [*map(n.x, ("bool", F, F), shapes)])
    for shape, axis in (((2, 3), -1), ((2, 3), 0), ((2, 2, 2), -1), ((3,), 1)):
        operands = lambda n: [n.x("int32", shape), ints(3), ones(), ones()]  # noqa: E731
        yield case("ONE_HOT", (shape, axis), operands, axis=axis)
    for shape in ((4,), (4, 4), (2, 4, 4), (2, 2, 2, 2)):
        yield case("DEQUANTIZE", shape, lambda n: [n.stored("qint8", np.ones(shape))])
    for mode in ("REFLECT", "SYMMETRIC"):
        yield case(
            "MIRROR_PAD", mode, lambda n: [*image(n), ints([[0, 0], *[[1, 1]] * 3])], mode=mode
        )
    for op in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"):
        yield case(op, 1, image, block_size=1)
    for flags in ({"exclusive": True}, {"reverse": True}):
        yield case("CUMSUM", flags, lambda n: [*image(n), ints(1)], **flags)
    for slopes in ((1,), (4,)):
        yield case("PRELU", ("vector", slopes), lambda n: [n.x(F, (4,)), ones(*slopes)])
    for shape, count in (((1, 8), 1), ((2, 2, 8), 1), ((1, 8), 2), ((2, 2), 2)):
        yield case("TOPK_V2", (shape, count), lambda n: [n.x(F, shape), ints(count)], F, "int32")
    for op in ("ADD_N", "BATCH_MATMUL", "CONCATENATION", "PACK"):
        options = {"values_count": 2} if op == "PACK" else {}
        yield case(op, "twice", lambda n: [n.x(F, (1, 4, 4))] * 2, **options)
    yield case("CONCATENATION", "apart", lambda n: [x := n.x(F), n.x(F), x], axis=3)
    yield case("CONCATENATION", "stored", lambda n: [x := n.stored(F, ones(2)), n.x(F, [2]), x])
    yield case("SELECT_V2", "twice", lambda n: [n.x("bool"), *[n.x(F)] * 2])
    yield case("FULLY_CONNECTED", "twice", lambda n: [*[n.x(F, (4, 4))] * 2, None])
    yield case("SOFTMAX", "beta", image, beta=2)
    yield case("BITCAST", "", image, "int32")


def _layer(data, kernel, fed=()):
    """`fed` has 0 if the weights are an input, and 1 if the bias is."""
    return lambda n: [
        n.x(F, data),
        *[n.x(F, shape) if at in fed else ones(*shape) for at, shape in enumerate([kernel, (4,)])],
    ]
