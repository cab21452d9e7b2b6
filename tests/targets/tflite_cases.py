"""TFLite models on both sides of each limit that the tables state by hand."""
# Each lambda is called at once, so it sees its loop variables as they are.
# ruff: noqa: B023

from itertools import product

import numpy as np

from tests.dialects.tflite.building import ints
from tests.targets.runtimes import traced
from tests.targets.tflite_probes import CODES, TEMPLATES, Net, plainness, probe

_STRIDES = {"stride_w": 1, "stride_h": 1}
_IMAGE = (1, 2, 2, 4)


def built(name, op, build):
    net = Net(op)
    build(net)
    net.sized()
    return f"{op} {name}", net.graph.file(), net.feeds


def typed_cases(step=1):
    """Every `step`th of the probes from which the rows were written."""
    probes = [(op, one) for op in TEMPLATES for one in TEMPLATES[op].signatures]
    return [(f"{op} {one}", *probe(op, one)) for op, one in probes[::step]]


def low_rank_cases():
    """Each op of any rank on a scalar and on a vector, where it names no axis that they lack."""
    for op, template in TEMPLATES.items():
        for rank in (0, 1) if template.forms else ():
            model, feeds = probe(op, max(template.signatures, key=plainness), rank)
            is_safe = rank or op != "TRANSPOSE"  # which damages LiteRT's heap
            if is_safe and not traced(model).errors:
                yield f"{op} of rank {rank}", model, feeds


def reshaped_cases():
    """Each op with one of its integer constants at another rank."""
    for op, template in TEMPLATES.items():
        for place, rank in product(range(4), range(3)):
            net = Net(op)
            template.build(net, *max(template.signatures, key=plainness))
            graph = net.graph
            for index in graph.table.operators[0].inputs[place : place + 1]:
                tensor = graph.table.tensors[index]
                size = int(np.prod(tensor.shape))
                shape = [1, size][2 - rank :]
                is_other = shape != list(tensor.shape) and (rank or size == 1)
                if tensor.buffer and graph.dtype_of(index) == "int32" and is_other:
                    net.sized()
                    tensor.shape = shape
                    yield f"{op} input {place} as {shape}", graph.file(), net.feeds


def requantised_cases():
    """Each op that takes codes, with another scale or zero point for its result or its data."""
    for op, template in TEMPLATES.items():
        for dtype in CODES:
            fitting = [one for one in template.signatures if set(one) <= {dtype, "int32", "qint8"}]
            for signature in [one for one in fitting if dtype in one][:1]:
                for side in ("inputs", "outputs"):
                    for change in ("scale", "zeroPoint"):
                        yield built(
                            f"{signature} {side} {change}",
                            op,
                            lambda n: _requantise(n, signature, side, change),
                        )


def _requantise(net, signature, side, change):
    TEMPLATES[net.name].build(net, *signature)
    table = net.graph.table
    found = [table.tensors[index].quantization for index in getattr(table, side)]
    for quantization in [one for one in found if one][:1]:
        old = getattr(quantization, change)[0]
        setattr(quantization, change, [old * 1.01 if change == "scale" else abs(old - 1)])


def fed_cases():
    """Each op with one of its integer constants as an input instead."""
    for op, template in TEMPLATES.items():
        usual = [one for one in template.signatures if set(one) <= {"float32", "int32"}]
        for signature in [one for one in usual if "float32" in one][:1]:
            for place in range(4):
                net = Net(op)
                template.build(net, *signature)
                net.sized()
                graph = net.graph
                for index in graph.table.operators[0].inputs[place : place + 1]:
                    tensor = graph.table.tensors[index]
                    if tensor.buffer and graph.dtype_of(index) == "int32":
                        data = graph.model.buffers[tensor.buffer].data
                        net.feeds.append(data.view(np.int32).reshape(tensor.shape))
                        tensor.buffer, tensor.hasRank = 0, True
                        graph.table.inputs.append(index)
                        yield f"{op} input {place} fed", graph.file(), net.feeds


def special_cases():
    f = "float32"

    def case(op, name, operands, *results, **options):
        return built(name, op, lambda n: n.op(operands(n), *(results or [f]), **options))

    for axes in ([1], [1, 2], [0, 2], [-1, 2], [3, 1]):
        yield case("REVERSE_V2", axes, lambda n: [n.x(f), ints(axes)])
    for lengths in ([2, 4], [2, 3]):
        yield case("RFFT2D", lengths, lambda n: [n.x(f), ints(lengths)], "complex64")
    for op in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):
        for count in (1, 3):
            blocks = [ints([1] * count), ints([[0, 0]] * count)]
            yield case(op, count, lambda n: [n.x(f, (2,) * (count + 2)), *blocks])
    for count in (10, 11):
        yield case("CONCATENATION", count, lambda n: [n.x(f)] * count)
    for name in ("RELU", "TANH"):
        fused = {"fused_activation_function": name}
        yield case("CONCATENATION", name, lambda n: n.pair(f), **fused)
        yield case("L2_NORMALIZATION", name, lambda n: [n.x(f)], **fused)
        yield case("ADD", name, lambda n: n.pair(f), **fused)
        yield case("FULLY_CONNECTED", name, lambda n: [n.x(f), n.x(f, (2, 2)), None], **fused)
    for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        for half in (False, True):
            options = {"align_corners": True, "half_pixel_centers": half}
            yield case(op, half, lambda n: [n.x(f), ints([3, 3])], **options)
    for weights, count in ((f, 1), ("qint8", 1), ("qint8", 4)):
        yield case("CONV_2D", f"groups {weights} {count}", _grouped(weights, count), **_STRIDES)
    yield case("SOFTMAX", "scalar", lambda n: [n.x(f, ())], beta=1)
    yield case("GATHER", "strings", lambda n: [n.x("string"), ints([0])], "string")
    yield case("GATHER", "batch", lambda n: [n.x(f), ints([[0], [1]])], axis=1, batch_dims=1)
    for mask in ("new_axis_mask", "ellipsis_mask", "shrink_axis_mask"):
        for rank in (2, 3, 4):
            bounds = [ints([one] * rank) for one in (0, 1, 1)]
            operands = lambda n: [n.x(f, (2,) * rank), *bounds]  # noqa: E731
            yield case("STRIDED_SLICE", f"{mask} {rank}", operands, **{mask: 1})
    yield case("STRIDED_SLICE", "short", lambda n: [n.x(f), ints([0]), ints([1]), ints([1])])
    yield case("TRANSPOSE", "negative", lambda n: [n.x(f), ints([0, 1, -1, 2])])
    yield case("PAD", "negative", lambda n: [n.x(f, [3]), ints([[0, -1]])])
    for op in ("MEAN", "SUM", "REDUCE_MAX"):
        yield case(op, "many axes", lambda n: [n.x(f, (2,) * 6), ints(range(6))])
    for op in ("ADD", "MUL", "SUB", "DIV", "MAXIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE"):
        for other in ((), (2,), (2, 1, 1, 2, 2), (2, 1, 1, 2, 1), (1, 1, 2, 2, 1)):
            yield case(op, other, lambda n: [n.x(f, (2,) * 5), n.x(f, other)])
    for op, kernel in (("CONV_2D", (4, 1, 1, 4)), ("DEPTHWISE_CONV_2D", (1, 1, 1, 4))):
        for t in (f, "qint8"):
            operands = lambda n: [n.x(t, _IMAGE), n.stored(t, np.ones(kernel))]  # noqa: E731
            more = {"depth_multiplier": 1} if op[0] == "D" else {}
            yield case(op, f"no bias {t}", operands, t, **_STRIDES, **more)
            yield case(op, f"bias -1 {t}", lambda n: [*operands(n), None], t, **_STRIDES, **more)


def _grouped(weights, count):
    def operands(n):
        kernel = n.stored(weights, np.ones((4, 1, 1, 2)))
        if quantization := n.graph.table.tensors[kernel].quantization:
            quantization.scale, quantization.zeroPoint = [0.5] * count, [0] * count
        return [n.x("float32", _IMAGE), kernel, n.stored("float32", [0] * 4)]

    return operands


def limit_cases():
    return [*special_cases(), *fed_cases(), *requantised_cases(), *low_rank_cases()]
