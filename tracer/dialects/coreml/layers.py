"""Products, embeddings and normalisations."""

from __future__ import annotations

from tracer.dialects.coreml.elementwise import EPSILON
from tracer.dialects.coreml.table import LayerInputs, rule
from tracer.dialects.idioms.coreml import l2_normalized, per_channel, response_normalized
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import BatchNorm, Norm, Reduce
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes, Transpose
from tracer.steps.record import Ref

_BATCH_NORM_EPSILON = 1e-5


def _dense(op: Lowering, layer: LayerInputs, data: Ref) -> Ref:
    product = op.emit(MatMul(False, True), data, layer.weight("weights"))
    return per_channel(op, "add", -1, "bias", product, layer.optional("bias"))


@rule("innerProduct")
def inner_product(op: Lowering, layer: LayerInputs) -> Ref:
    data = layer[0]
    if op.rank(data) < 4:
        return _dense(op, layer, data)
    return op.emit(InsertAxes([-2, -1]), _dense(op, layer, op.emit(Flatten(-3, -1), data)))


@rule("batchedMatmul")
def matmul(op: Lowering, layer: LayerInputs) -> Ref:
    meaning = MatMul(op.attr("transposeA", False), op.attr("transposeB", False))
    if layer.count == 1:
        return _dense(op, layer, layer[0])
    # A vector becomes a row or a column, and the result keeps that axis.
    left, right = (
        op.emit(InsertAxes([place]), layer[place])
        if op.rank(op.input(place)) == 1
        else layer[place]
        for place in (0, 1)
    )
    return op.emit(meaning, left, right)


@rule("embedding", "embeddingND")
def embedding(op: Lowering, layer: LayerInputs) -> Ref:
    is_image = op.name == "embedding"  # an index is (1, 1, 1) and a row (size, 1, 1)
    indices = op.emit(DropAxes([-3, -2, -1] if is_image else [-1]), layer.indices(0))
    rows = op.emit(Gather(0), op.emit(Transpose([1, 0]), layer.weight("weights")), indices)
    result = per_channel(op, "add", -1, "bias", rows, layer.optional("bias"))
    return op.emit(InsertAxes([-2, -1]), result) if is_image else result


@rule("dot")
def dot(op: Lowering, layer: LayerInputs) -> Ref:
    vectors = [layer[0], layer[1]]
    if op.attr("cosineSimilarity", False):
        vectors = [op.emit(Norm("l2", [-3], 0.0), vector) for vector in vectors]
    return op.emit(Reduce("sum", [-3], True), op.emit(Pointwise("mul", broadcasts=False), *vectors))


@rule("scale", "bias")
def scale_and_bias(op: Lowering, layer: LayerInputs) -> Ref:
    data = layer[0]
    for function, name in (("mul", "scale"), ("add", "bias")):
        factor = layer.weight(name) if name == op.name else layer.optional(name)
        if factor and op.rank(factor) > 1:
            data = op.emit(Pointwise(function), data, factor)
        else:
            data = per_channel(op, function, -3, name, data, factor)
    return data


@rule("batchnorm")
def batch_norm(op: Lowering, layer: LayerInputs) -> Ref:
    data, scale, bias = layer[0], layer.weight("gamma"), layer.weight("beta")
    epsilon = op.attr("epsilon", 0) or _BATCH_NORM_EPSILON
    is_per_instance = op.attr("instanceNormalization", False)
    if not op.attr("computeMeanVar", False):
        statistics = layer.weight("mean"), layer.weight("variance")
        return op.emit(BatchNorm(-3, epsilon), data, scale, bias, *statistics)
    axes = [-2, -1] if is_per_instance else [*range(-op.rank(data), -3), -2, -1]
    normed = op.emit(Norm("standard", axes, epsilon), data)
    scaled = per_channel(op, "mul", -3, "scale", normed, scale)
    return per_channel(op, "add", -3, "bias", scaled, bias)


@rule("mvn")
def mean_variance_norm(op: Lowering, layer: LayerInputs) -> Ref:
    data, epsilon = layer[0], op.attr("epsilon", 0) or EPSILON
    axes = [-3, -2, -1] if op.attr("acrossChannels", False) else [-2, -1]
    if op.attr("normalizeVariance", False):
        return op.emit(Norm("standard", axes, epsilon), data)
    return op.emit(Pointwise("sub"), data, op.emit(Reduce("mean", axes, True), data))


@rule("l2normalize")
def l2_norm(op: Lowering, layer: LayerInputs) -> Ref:
    return l2_normalized(op, layer[0], op.attr("epsilon", 0) or EPSILON)


@rule("lrn")
def local_response_norm(op: Lowering, layer: LayerInputs) -> Ref:
    constants = op.attr("k", 0.0) or 1.0, op.attr("alpha", 0.0), op.attr("beta", 0.0)
    return response_normalized(op, layer[0], -3, op.attr("localSize", 0), *constants)


@rule("layerNormalization")
def layer_norm(op: Lowering, layer: LayerInputs) -> Ref:
    axes = list(range(-len(op.attr("normalizedShape")), 0))
    normed = op.emit(Norm("standard", axes, op.attr("eps", 0.0)), layer[0])
    scaled = op.emit(Pointwise("mul"), normed, layer.weight("gamma"))
    return op.emit(Pointwise("add"), scaled, layer.weight("beta"))
