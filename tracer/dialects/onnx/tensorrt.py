"""TensorRT plugins, which onnxruntime registers in the default domain."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.steps.record import Ref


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
