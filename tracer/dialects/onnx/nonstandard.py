"""Ops that files have in the default domain, although today's specification does not.

They are the experimental ops that ONNX 1.5 withdrew, and TensorRT's plugins, which onnxruntime
registers there.
"""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, scaled
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, dtype_attr
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Cast, PerChannel, Pointwise
from tracer.meanings.movement import Concat
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

dialect.shaped("GRUUnit", "...; *; *; * -> ...", cost="?")


@dialect.op("Affine")
def affine(op: Lowering) -> Ref:
    data = scaled(op, op.input(0), op.attr("alpha", 1.0))
    return applied(op, "add", data, op.attr("beta", 0.0))


@dialect.op("Scale")
def scale(op: Lowering) -> Ref:
    return scaled(op, op.input(0), op.attr("scale", 1.0))


@dialect.op("ParametricSoftplus", "ScaledTanh")
def scaled_activation(op: Lowering) -> Ref:
    function = Pointwise("tanh" if op.node.op == "ScaledTanh" else "softplus")
    inner = scaled(op, op.input(0), op.attr("beta", 1.0))
    return scaled(op, op.emit(function, inner), op.attr("alpha", 1.0))


@dialect.op("ImageScaler")
def image_scaler(op: Lowering) -> Ref:
    data, bias = scale(op), op.attr("bias", ())
    return op.emit(PerChannel("add", 1), data, op.literal(bias, data.fact.dtype)) if bias else data


@dialect.op("Crop")
def crop(op: Lowering) -> Ref:
    data, border, box = with_rank(op, op.input(0), 4), op.attr("border"), op.attr("scale", ())
    if len(border) != 4:
        op.invalid(f"its border {border} is not left, top, right and bottom")
    (left, top, right, bottom), (_, _, height, width) = border, op.shape(data)
    box = box or [op.scope.count(size) for size in (height - top - bottom, width - left - right)]
    return op.emit(Crop([2, 3]), data, op.literal([top, left]), op.literal(box))


def _fill_shape(op: Lowering) -> Ref:
    given, extra = op.optional(0), op.attr("extra_shape", ())
    if given is None:
        return op.literal(op.attr("shape", ()))
    sizes = given if op.attr("input_as_shape", 0) else op.emit(ShapeOf(), given)
    return op.emit(Concat(0), sizes, op.literal(extra)) if extra else sizes


@dialect.op("ConstantFill")
def constant_fill(op: Lowering) -> Ref:
    dtype, value = dtype_attr(op, "dtype", "float32"), op.attr("value", 0.0)
    filler = op.emit(Cast(dtype), op.literal(value, "float32"))
    return op.emit(Fill(), _fill_shape(op), filler)


@dialect.op("GivenTensorFill")
def given_tensor_fill(op: Lowering) -> list[Ref]:
    return op.shaped("given_fill", "[*shape] -> *shape", _fill_shape(op), dtypes=["float32"])


@dialect.op("EfficientNMS_TRT")
def padded_nms(op: Lowering) -> list[Ref]:
    sizes = {"M": op.attr("max_output_boxes")}
    signature = "B,... -> B,1; B,M,4; B,M; B,M"
    return op.shaped("padded_nms", signature, sizes=sizes, dtypes=["int32", 0, 0, "int32"])


@dialect.op("MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT")
def pyramid_roi_align(op: Lowering) -> list[Ref]:
    sizes = {"P": op.attr("pooled_size")}
    return op.shaped("pyramid_roi_align", "B,R,4; B,C,_,_ -> B,R,C,P,P", sizes=sizes)


dialect.shaped("DisentangledAttention_TRT", "... -> ...", cost="?")
