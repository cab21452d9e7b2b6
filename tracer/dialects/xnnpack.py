"""The ops in ExecuTorch's XNNPACK delegate. Channels always come last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import TypeAlias

from tracer.dialects.aten.quantized import asymmetric_qparams
from tracer.dialects.aten.table import cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.resizing import image_resize
from tracer.dialects.idioms.results import result_dtype, with_shapes
from tracer.dialects.idioms.storage import decoded, rescale_by_block
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.movement import Concat, Pad
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize, Quantize, Rescaling
from tracer.meanings.reduce import Reduce, Softmax
from tracer.meanings.reshaping import Flatten, Transpose
from tracer.meanings.slicing import Crop
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref

dialect = Dialect()

_OnReals: TypeAlias = Callable[..., Ref]

_UNARY = {
    **{name: name.lower() for name in ("Abs", "Cos", "Exp", "Floor", "Gelu", "Log", "Sigmoid")},
    **{name: name.lower() for name in ("Sin", "Square", "Tanh")},
    "Ceiling": "ceil",
    "Hardswish": "hard_swish",
    "Negate": "neg",
    "ReciprocalSquareRoot": "rsqrt",
    "SquareRoot": "sqrt",
}
_BINARY = {"Add": "add", "Subtract": "sub", "Multiply": "mul", "Div": "div", "PReLU": "prelu"}
_BINARY |= {"Minimum": "min", "Maximum": "max"}
_CLAMPS = {(0, inf): Pointwise("relu"), (0, 6): Pointwise("relu6")}


def _rule(*names: str, moves: bool = False) -> Callable[[_OnReals], _OnReals]:
    """Registers a rule that works on real numbers. Dequantising and quantising are added here.

    The rule gets the first two operands, or with `moves` all of them. An op that only moves data
    copies codes unchanged, so its operands are read with the result's scale and not their own.
    """

    def register(rule: _OnReals) -> _OnReals:
        def lower(op: Lowering) -> Ref:
            codings, own = op.attr("input_codings", None), op.attr("output_coding", None)
            operands = op.inputs() if moves else op.inputs()[:2]
            codings = [own if moves and own else one for one in codings or [None] * len(operands)]
            reals = [_dequantized(op, ref, coding) for ref, coding in zip(operands, codings)]
            return _in_output_type(op, _clamped(op, rule(op, *reals)), own)

        dialect.op(*[f"XNN{name}" for name in names])(lower)
        return rule

    return register


def _dequantized(op: Lowering, ref: Ref, coding: Sequence[float] | int | None) -> Ref:
    if isinstance(coding, Sequence):
        return _rescaled(op, Dequantize("float32"), ref, coding)
    stored = ref.constant and ref.constant.coding
    return decoded(op, ref, stored) if stored else ref


def _rescaled(op: Lowering, meaning: Rescaling, data: Ref, coding: Sequence[float]) -> Ref:
    return op.emit(meaning, data, op.literal(coding[0], "float32"), op.literal(coding[1], "int32"))


def _clamped(op: Lowering, data: Ref) -> Ref:
    bounds = op.attr("output_min", -inf), op.attr("output_max", inf)
    if bounds == (-inf, inf):
        return data
    return op.emit(_CLAMPS.get(bounds) or Pointwise("clip", bounds), data)


def _in_output_type(op: Lowering, real: Ref, coding: Sequence[float] | int | None) -> Ref:
    if isinstance(coding, Sequence):
        return _rescaled(op, Quantize(result_dtype(op)), real, coding)
    if coding:
        return _dynamically_quantized(op, real, coding)
    return cast(op, real, result_dtype(op)) if result_dtype(op) in FLOATS else real


def _dynamically_quantized(op: Lowering, data: Ref, count: int) -> Ref:
    """Quantises to int8 and back, with a scale that each run takes from the last `count` axes."""
    shape = op.shape(data)
    kept = shape[: max(len(shape) - count, 0)]
    rows = data if count == 1 else op.emit(Flatten(len(kept), -1), data)
    name, types = "quantized_decomposed.choose_qparams_per_token_asymmetric", ("float64", "int64")
    each = (*kept, 1)
    factors = with_shapes(
        op, name, each, each, dtypes=types, operands=[rows], values=asymmetric_qparams
    )
    block = [1] * len(kept) + [0] * (len(shape) - len(kept))
    codes = rescale_by_block(op, Quantize("int8"), block, data, *factors)
    return rescale_by_block(op, Dequantize(data.fact.dtype), block, codes, *factors)


def _biased(op: Lowering, result: Ref) -> Ref:
    """Adds the bias. An int32 bias always has the data's scale times the weights' scale."""
    bias = op.optional(2)
    if bias is None:
        return result
    coding, weights = (op.attr("input_codings", None) or [None])[0], op.input(1).constant
    scale = weights and weights.coding and weights.coding.scale
    if bias.fact.dtype == "int32" and scale and isinstance(coding, Sequence):
        product = op.emit(Pointwise("mul"), op.constant(scale), op.literal(coding[0], "float32"))
        bias = op.emit(Dequantize("float32", 0 if scale.shape else None), bias, product)
    bias = cast(op, _dequantized(op, bias, None), result.fact.dtype)
    return op.emit(PerChannel("add", -1), result, bias)


def _applying(function: str, *settings: str) -> _OnReals:
    return lambda op, *reals: op.emit(Pointwise(function, tuple(map(op.attr, settings))), *reals)


for _name, _function in (_UNARY | _BINARY).items():
    _rule(_name)(_applying(_function))
_rule("ELU")(_applying("elu", "alpha"))
_rule("LeakyReLU")(_applying("leaky_relu", "negative_slope"))


@_rule("Clamp", "Convert")
@_rule("Copy", moves=True)
def unchanged(op: Lowering, data: Ref) -> Ref:
    return data


@_rule("Softmax")
def softmax(op: Lowering, data: Ref) -> Ref:
    return op.emit(Softmax([-1]), data)


@_rule("FullyConnected")
def fully_connected(op: Lowering, data: Ref, weights: Ref) -> Ref:
    op.shape(weights, 2)
    meaning = MatMul(transpose_right=not op.attr("transpose_weights"))
    return _biased(op, op.emit(meaning, data, cast(op, weights, data.fact.dtype)))


@_rule("BatchMatrixMultiply")
def batch_product(op: Lowering, left: Ref, right: Ref) -> Ref:
    return op.emit(MatMul(transpose_right=op.attr("transpose_b")), left, right)


dialect.shaped(
    "XNNScaledDotProductAttention", "..., H, T, C; *; *other, D -> ..., H, T, D", cost="?"
)


def _pair(op: Lowering, name: str, default: int = 0) -> list[int]:
    return [op.attr(f"{name}_{axis}", default) for axis in ("height", "width")]


def _window(op: Lowering, strides: Sequence[int], dilations: Sequence[int] = ()) -> Window:
    top, bottom, left, right = (op.attr(f"padding_{n}") for n in ("top", "bottom", "left", "right"))
    return Window(strides, dilations, [(top, bottom), (left, right)])


@_rule("Conv2d", "DepthwiseConv2d", "ConvTranspose2d")
def convolution(op: Lowering, image: Ref, kernel: Ref) -> Ref:
    """XNNPACK takes the kernel's shape from the op's attributes, not from the tensor."""
    groups, taps = op.attr("groups"), _pair(op, "kernel")
    inputs, outputs = op.attr("group_input_channels"), op.attr("group_output_channels")
    window = _window(op, _pair(op, "subsampling"), _pair(op, "dilation"))
    adjustment, shape = _pair(op, "adjustment"), [groups * outputs, *taps, inputs]
    meaning: Conv | ConvTranspose = Conv(window, "NHWC", "OHWI", groups)
    if op.name == "XNNDepthwiseConv2d":
        shape = [1, *taps, groups * (outputs // max(inputs, 1))]
        meaning = Conv(window, "NHWC", "IHWO", groups)
    elif op.name == "XNNConvTranspose2d":
        shape = shape if groups == 1 else [groups, outputs, *taps, inputs]
        meaning = ConvTranspose(window, "NHWC", "GOHWI"[-len(shape) :], output_padding=adjustment)
    if kernel.fact.shape != tuple(shape):
        kernel = reshaped(op, kernel, shape)
    return _biased(op, op.emit(meaning, image, cast(op, kernel, image.fact.dtype)))


@_rule("MaxPooling2d", moves=True)
@_rule("AvgPooling2d")
def pool(op: Lowering, image: Ref) -> Ref:
    op.ignore("keep_dims")
    dilations, function = _pair(op, "dilation"), "max" if "Max" in op.name else "mean"
    window = _window(op, _pair(op, "stride"), dilations if function == "max" else ())
    return op.emit(Pool(function, _pair(op, "pooling"), window, "NHWC"), image)


@dialect.op("XNNArgMaxPooling2d")
def pool_with_places(op: Lowering) -> list[Ref]:
    size = _pair(op, "pooling")
    largest = op.emit(Pool("max", size, _window(op, size), "NHWC"), op.input(0))
    return [largest, *with_shapes(op, "place_in_window", op.shape(largest), dtypes=["int32"])]


@_rule("GlobalAvgPooling2d")
def global_pool(op: Lowering, image: Ref) -> Ref:
    return op.emit(Reduce("mean", [-3, -2], op.attr("keep_dims")), image)


@_rule("StaticResizeBilinear2D")
def resize(op: Lowering, image: Ref) -> Ref:
    corners, is_legacy = op.attr("align_corners"), op.attr("tensorflow_legacy_mode")
    meaning = image_resize("linear", corners, not (corners or is_legacy))
    return op.emit(meaning, image, op.literal(_pair(op, "new")))


@_rule("StaticTranspose", moves=True)
def transpose(op: Lowering, data: Ref) -> Ref:
    return op.emit(Transpose(op.attr("perm")), data)


@_rule("StaticReshape", moves=True)
def reshape(op: Lowering, data: Ref) -> Ref:
    return reshaped(op, data, [size or -1 for size in op.attr("new_shape")])


@_rule("StaticSlice", moves=True)
def crop(op: Lowering, data: Ref) -> Ref:
    sizes = [size or -1 for size in op.attr("sizes")]
    return op.emit(Crop(), data, op.literal(op.attr("offsets")), op.literal(sizes))


@_rule("StaticConstantPad", moves=True)
def pad(op: Lowering, data: Ref) -> Ref:
    amounts = [op.literal(op.attr(side)) for side in ("pre_paddings", "post_paddings")]
    return op.emit(Pad(), data, *amounts, op.literal(op.attr("padding_value"), data.fact.dtype))


@_rule(*[f"Concatenate{count}" for count in range(2, 6)], moves=True)
def concatenate(op: Lowering, *parts: Ref) -> Ref:
    return op.emit(Concat(op.attr("axis")), *parts)
