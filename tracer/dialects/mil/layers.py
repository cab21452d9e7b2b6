"""Convolutions, pools, products, normalisations and attention."""

from __future__ import annotations

from msgspec.structs import replace

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.attention import emit_attention
from tracer.dialects.idioms.coreml import l2_normalized, per_channel, response_normalized
from tracer.dialects.idioms.movement import filled_like
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import Arguments, rule
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.layout import channels_first, spatial_letters
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import BatchNorm, Norm
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref

_POOLS = {"max_pool": "max", "avg_pool": "mean", "l2_pool": "l2"}
_EPSILON = 1e-5


def _window(op: Lowering, given: Arguments) -> Window:
    window = Window(given.ints("strides"), given.ints("dilations"))
    kind, amounts = given.text("pad_type", "valid").lower(), given.ints("pad")
    if kind not in ("custom", "valid", "same", "same_lower"):
        op.invalid(f"its pad_type is {kind!r}")
    window.padding = list(zip(amounts[0::2], amounts[1::2])) if kind == "custom" else kind
    return window


def _spatial(op: Lowering, weight: Ref) -> int:
    if not 3 <= op.rank(weight) <= 5:
        op.scope.fail_rank("kernel", op.shape(weight), 4)
    return op.rank(weight) - 2


@rule("conv", "conv_quantized")
def conv(op: Lowering, given: Arguments) -> Ref:
    weight = given["weight"]
    if op.name == "conv_quantized":
        factors = given["quant_scale"], given["quant_bias"]
        (weight,) = op.shaped("dequantize_kernel", "... -> ...", weight, *factors, dtypes=[1])
    count, groups = _spatial(op, weight), given.integer("groups", 1)
    meaning = Conv(_window(op, given), channels_first(count), f"OI{spatial_letters(count)}", groups)
    return biased(op, op.emit(meaning, given["x"], weight), given.get("bias"), 1)


@rule("conv_transpose")
def conv_transpose(op: Lowering, given: Arguments) -> Ref:
    weight, stated = given["weight"], given.ints("output_shape")
    count, groups = _spatial(op, weight), given.integer("groups", 1)
    layouts = channels_first(count), f"IO{spatial_letters(count)}"
    meaning = ConvTranspose(_window(op, given), *layouts, groups, checked=False)
    sizes = [op.literal(stated[-count:])] if stated else []
    return biased(op, op.emit(meaning, given["x"], weight, *sizes), given.get("bias"), 1)


@rule(*_POOLS)
def pool(op: Lowering, given: Arguments) -> Ref:
    data, sizes, window = given["x"], given.ints("kernel_sizes"), _window(op, given)
    counts_pads = op.name == "avg_pool" and not given.flag("exclude_padding_from_average")
    meaning = Pool(_POOLS[op.name], sizes, window, channels_first(len(sizes)), counts_pads)
    if not given.flag("ceil_mode"):
        return op.emit(meaning, data)
    window.check(op.scope, len(sizes))
    # Core ML drops a last window that starts past the input only on an axis that has pads. On other
    # axes such a window exists only if the stride exceeds the kernel. If the axes differ in this,
    # they are pooled one at a time.
    axes = range(len(sizes))
    pads = [window.pads(axis, 1, 1) for axis in axes]
    keeps = [pads[axis] == (0, 0) and sizes[axis] < window.stride(axis) for axis in axes]
    if len(set(keeps)) == 1:
        window.rounding = "ceil" if keeps[0] else "ceil_inside"
        return op.emit(meaning, data)
    for axis in axes:
        alone = Window(
            [window.stride(axis) if other == axis else 1 for other in axes],
            padding=[pads[axis] if other == axis else (0, 0) for other in axes],
            rounding="ceil" if keeps[axis] else "ceil_inside",
        )
        size = [sizes[axis] if other == axis else 1 for other in axes]
        data = op.emit(replace(meaning, size=size, window=alone), data)
    return data


@rule("linear")
def linear(op: Lowering, given: Arguments) -> Ref:
    product = op.emit(MatMul(transpose_right=True), given["x"], given["weight"])
    return biased(op, product, given.get("bias"))


@rule("matmul")
def matmul(op: Lowering, given: Arguments) -> Ref:
    meaning = MatMul(given.flag("transpose_x"), given.flag("transpose_y"))
    return op.emit(meaning, given["x"], given["y"])


@rule("einsum")
def einsum(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Einsum(given.text("equation")), *given.each("values"))


@rule("scaled_dot_product_attention")
def attention(op: Lowering, given: Arguments) -> list[Ref]:
    parts = given["query"], given["key"], given["value"]
    return emit_attention(op, Attention(), *parts, given.get("attn_mask"))


@rule("batch_norm")
def batch_norm(op: Lowering, given: Arguments) -> Ref:
    mean = given["mean"]
    scale = given.get("gamma") or filled_like(op, mean, 1.0)
    bias = given.get("beta") or filled_like(op, mean, 0.0)
    meaning = BatchNorm(1, given.number("epsilon", _EPSILON))
    return op.emit(meaning, given["x"], scale, bias, mean, given["variance"])


@rule("instance_norm")
def instance_norm(op: Lowering, given: Arguments) -> Ref:
    data = given["x"]
    norm = Norm("standard", list(range(2, op.rank(data))), given.number("epsilon", _EPSILON))
    result = per_channel(op, "mul", 1, "scale", op.emit(norm, data), given.get("gamma"))
    return per_channel(op, "add", 1, "bias", result, given.get("beta"))


@rule("layer_norm")
def layer_norm(op: Lowering, given: Arguments) -> Ref:
    data = given["x"]
    rank = op.rank(data)
    axes = sorted(op.scope.axes(given.ints("axes") or range(rank), rank))
    result = op.emit(Norm("standard", axes, given.number("epsilon", _EPSILON)), data)
    # The scale and the bias have only the normalised axes.
    gaps = [axis - axes[0] for axis in range(min(axes, default=0), rank) if axis not in axes]
    for function, name in (("mul", "gamma"), ("add", "beta")):
        if factor := given.get(name):
            factor = op.emit(InsertAxes(gaps), factor) if gaps else factor
            result = op.emit(Pointwise(function), result, factor)
    return result


@rule("l2_norm")
def l2_norm(op: Lowering, given: Arguments) -> Ref:
    return l2_normalized(op, given["x"], given.number("epsilon", 1e-6))


@rule("local_response_norm")
def local_response_norm(op: Lowering, given: Arguments) -> Ref:
    constants = given.number("k", 1.0), given.number("alpha", 1e-4), given.number("beta", 0.75)
    return response_normalized(op, given["x"], 1, given.integer("size"), *constants)
