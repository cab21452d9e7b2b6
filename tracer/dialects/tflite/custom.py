"""The custom ops of LiteRT, LiteRT Micro, MediaPipe, Coral and the Task Library."""

from __future__ import annotations

import struct

from tracer import dims
from tracer.dialects.idioms.attention import emit_attention, heads_first
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.idioms.results import as_declared, result_dtype
from tracer.dialects.idioms.signals import audio_spectrogram
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import biased, dialect, numeric, real_operand, size_option
from tracer.facts.fact import Fact
from tracer.meanings.attention import Attention
from tracer.meanings.detection import DetectionPostProcess
from tracer.meanings.window import ConvTranspose, Pool, Window
from tracer.steps.record import Ref

_DETECTIONS_PER_CLASS = 100  # where the op states none
_CACHE_ENTRIES = 2048  # where odml.update_kv_cache states none

dialect.pointwise(Atan2="atan2", Sign="sign")
dialect.shaped("aeq.hadamard_rotation Roll Table", "... -> ...")
dialect.shaped("NumericVerify", "...; * -> ...", "float32")
dialect.shaped("DenseImageWarp", "N, H, W, C; N, H, W, 2 -> N, H, W, C")
dialect.shaped("BroadcastGradientArgs", "A; B -> first <= max(A, B); second <= max(A, B)")
dialect.shaped("Landmarks2TransformMatrix", "* -> 1, 4, 4")
dialect.shaped("KmeansEmbeddingLookup", "1, _; _, E; _, B -> 1, E*B", "float32")
dialect.shaped("TransformLandmarks", "...; * -> ...")
dialect.shaped("Resampler", "N, H, W, C; _, _, _, _ -> N, H, W, C")
dialect.shaped(
    "odml.update_external_kv_cache", "*cache; *cache; T; 1, T, K, D; 1, T, K, D -> *cache; *cache"
)


@dialect.op("TFLite_Detection_PostProcess")
def detection_postprocess(op: Lowering) -> list[Ref]:
    each = size_option(op, "detections_per_class", _DETECTIONS_PER_CLASS)
    meaning = DetectionPostProcess(
        size_option(op, "num_classes"),
        size_option(op, "max_detections"),
        size_option(op, "max_classes_per_detection"),
        each if op.attr("use_regular_nms", False) else None,
        op.attr("nms_score_threshold", 0.0),
        op.attr("nms_iou_threshold", 0.0),
        tuple([op.attr(f"{name}_scale", 0.0) for name in "yxhw"]),
    )
    op.inputs(3)
    return op.emit_all(meaning, *[real_operand(op, place) for place in range(3)])


@dialect.op("PosenetDecoderOp")
def decode_poses(op: Lowering) -> list[Ref]:
    """Coral's op, for 17 keypoints. With a fourth operand it gives masks too, of one fixed size."""
    poses = "1, k, 17, 2; 1, k, 17; 1, k; 1; 1, k, 33, 33"
    signature = f"1, _, _, 17; 1, _, _, 34; 1, _, _, _ -> {poses}"
    sizes = {"k": size_option(op, "max_detections")}
    return op.shaped("decode_poses", signature, dtypes=["float32"], sizes=sizes)


@dialect.op("AudioSpectrogram")
def spectrogram(op: Lowering) -> Ref:
    window, stride = size_option(op, "window_size"), size_option(op, "stride")
    if window < 2 or stride < 1:
        op.invalid(f"its window of {window} cannot move by {stride}")
    return audio_spectrogram(op, op.input(0), window, stride, op.attr("magnitude_squared", False))


@dialect.op("Mfcc")
def mfcc(op: Lowering) -> list[Ref]:
    return op.shaped(
        "mfcc", "C, T, _ -> C, T, k", sizes={"k": size_option(op, "dct_coefficient_count")}
    )


@dialect.op("odml.update_kv_cache")
def update_kv_cache(op: Lowering) -> list[Ref]:
    signature = "T; 1, T, K, D; 1, T, K, D -> 1, E, K, D; 1, E, K, D"
    sizes = {"E": size_option(op, "kv_cache_max", _CACHE_ENTRIES)}
    return op.shaped("kv_cache", signature, dtypes=[1], sizes=sizes, random=True)


@dialect.op("odml.scaled_dot_product_attention")
def attention(op: Lowering) -> Ref:
    *parts, mask = op.inputs(4)
    query, key, value = (heads_first(op, with_rank(op, part, 4)) for part in parts)
    # Any other scale stays unread: XNNPACK applies it, and the op's own kernel takes the default.
    is_positive = op.node.attributes.get("scale", 0) > 0
    meaning = Attention(op.attr("scale") if is_positive else None, grouped=True)
    return heads_first(
        op, emit_attention(op, meaning, query, key, value, with_rank(op, mask, 4))[0]
    )


@numeric("MaxPool3D", "AveragePool3D", "AvgPool3D")
def pool_3d(op: Lowering) -> Ref:
    op.ignore("data_format")  # the kernel takes no other
    return op.emit(
        _tensorflow_pool(op, "max" if "Max" in op.node.op else "mean", "NDHWC"), op.input(0)
    )


def _tensorflow_pool(op: Lowering, function: str, layout: str) -> Pool:
    """A pool whose options are TensorFlow's attributes."""
    window = Window(op.attr("strides")[1:-1], (), op.attr("padding").lower(), may_be_empty=True)
    return Pool(function, op.attr("ksize")[1:-1], window, layout)


def _struct_options(op: Lowering, count: int) -> tuple[Window, tuple[int, ...]]:
    """Options that are a C struct: the padding, the strides along W and H, and `count` more."""
    raw = op.attr("custom_options")
    if len(raw) < 4 * (3 + count):
        op.invalid(f"its options have {len(raw)} bytes, and need {4 * (3 + count)}")
    padding, across, down, *rest = struct.unpack_from(f"<{3 + count}i", raw)
    return Window((down, across), (), "same" if padding == 1 else "valid"), tuple(rest)


@dialect.op("MaxPoolWithArgmax", "MaxPoolingWithArgmax2D")
def max_pool_with_argmax(op: Lowering) -> list[Ref]:
    if op.node.op == "MaxPoolWithArgmax":
        pool = _tensorflow_pool(op, "max", "NHWC")
    else:
        window, size = _struct_options(op, 2)
        pool = Pool("max", size[::-1], window, "NHWC")
    data = op.input(0)
    pooled = op.emit(pool, data)
    dtypes = [result_dtype(op, 1)]
    return [pooled, *op.shaped("max_pool_indices", "*; ... -> ...", data, pooled, dtypes=dtypes)]


@dialect.op("MaxUnpooling2D")
def max_unpooling(op: Lowering) -> list[Ref]:
    """As in LiteRT. MediaPipe's kernel agrees where the window is the stride, as is usual."""
    window, (width, height) = _struct_options(op, 2)
    down, across = window.strides
    if window.padding == "same":
        width, height = across, down
    signature = "N, H, W, C; N, H, W, C -> N, (H - 1)*down + height, (W - 1)*across + width, C"
    sizes = {"down": down, "across": across, "height": height, "width": width}
    return op.shaped("max_unpool", signature, sizes=sizes)


@numeric("Convolution2DTransposeBias")
def conv_transpose_bias(op: Lowering) -> Ref:
    (image, kernel), (window, _) = op.inputs(2), _struct_options(op, 0)
    window.check(op.scope, 2)
    sizes, taps = op.shape(image, 4)[1:3], op.shape(kernel, 4)[1:3]
    if window.padding == "same":
        # MediaPipe crops what a forward conv would pad on the input's size, not on the result's.
        crops = [window.pads(index, sizes[index], taps[index]) for index in range(2)]
        window = Window(window.strides, (), crops)
    return biased(op, op.emit(ConvTranspose(window, "NHWC", "OHWI"), image, kernel), 2)


@dialect.op("FusedBatchNormV3")
def batch_norm(op: Lowering) -> list[Ref]:
    return op.shaped("batch_norm", "N, H, W, C; C; C -> N, H, W, C; C; C; C; C; 1")


@dialect.op("TransformTensorBilinear", "edgetpu-custom-op", "ethos-u", "DISPATCH_OP")
@dialect.op("CIRCULAR_BUFFER", "TFLM_DECODE")
@dialect.op("CONCAT_EMBEDDINGS", "DELEGATE")  # builtins that no kernel defines
def opaque(op: Lowering) -> list[Ref]:
    """Ops whose results have the types that the file stores. Most run an accelerator's program."""
    return as_declared(op)


@dialect.op("NGramHash")
def ngram_hash(op: Lowering) -> list[Ref]:
    sizes = {"G": len(op.attr("ngram_lengths"))}
    return op.shaped("ngram_hash", "* -> 1, G, tokens?", dtypes=["int32"], sizes=sizes)


@dialect.op("TFSentencepieceTokenizeOp")
def sentencepiece(op: Lowering) -> list[Ref]:
    return op.shaped("sentencepiece", "*; *texts -> tokens?; texts + 1", dtypes=["int32"])


@dialect.op("RaggedTensorToTensor")
def ragged_to_dense(op: Lowering) -> list[Ref]:
    """A size of -1, or no shape at all, stands for the longest row."""
    stated, values = op.inputs(2)
    partitions = op.attr("row_partition_types")
    ragged = len(partitions) + (partitions[:1] != ["FIRST_DIM_SIZE"])
    sizes = op.sizes(stated)[:ragged] if op.rank(stated) else [-1] * ragged
    outer = [size if dims.least(size) >= 0 else op.scope.data_size("longest") for size in sizes]
    return op.stated(Fact(values.fact.dtype, (*outer, *op.shape(values)[1:])))


@dialect.op("tftext:WhitespaceTokenizer")
def whitespace_tokens(op: Lowering) -> list[Ref]:
    """One result is padded. More are a ragged tensor, with row splits for each axis of the text."""
    if len(op.node.outputs) == 1:
        return op.shaped("tokenize", "... -> ..., tokens?")
    shape = op.shape(op.input(0), len(op.node.outputs) - 1)
    splits = [Fact("int64", (dims.product(shape[: axis + 1]) + 1,)) for axis in range(len(shape))]
    return op.stated(Fact("string", (op.scope.data_size("tokens"),)), *splits)


@dialect.op("tftext:Ngrams")
def ngrams(op: Lowering) -> list[Ref]:
    _, *splits = op.inputs()
    if splits:
        joined = Fact("string", (op.scope.data_size("ngrams"),))
        return op.stated(joined, *[Fact("int64", op.shape(one, 1)) for one in splits])
    sizes = {"width": size_option(op, "width")}
    return op.shaped("ngrams", "..., N -> ..., max(N - width + 1, 0)", sizes=sizes)
