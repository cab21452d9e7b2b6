"""The names of each kernel's arguments, which a program gives by position alone."""

from __future__ import annotations

from functools import cache

from tracer.formats.torch.overloads import overloads_of, table_rows

# `arguments: kernels`, in the namespace above them. The tensors that take the results come after
# these arguments. A kernel with an overload is an exception to the one without. Only the
# overloads in tracer.formats.torch.overloads are meant.
_TABLE = """
[aten]
self: _conj_physical _local_scalar_dense abs acos acosh alias_copy any.all_out asin asinh atan
    atanh bitwise_not ceil cos cosh detach_copy erf exp expm1 floor hardsigmoid hardswish isinf
    isnan lift_fresh_copy log log10 log1p log2 logical_not max.unary_out min.unary_out neg nonzero
    reciprocal relu round rsqrt sigmoid sign silu sin sinh sqrt sym_numel t_copy tan tanh trunc
    view_as_real_copy view_as_complex_copy squeeze_copy.out
self other: atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor div eq
    floor_divide fmod ge gt le logical_and logical_or logical_xor lt maximum minimum mul ne
    remainder max.out min.out
self other alpha: add rsub sub
self other rounding_mode: div.Scalar_mode div.Scalar_mode_out div.Tensor_mode div.out_mode
self exponent: pow
self decimals: round.decimals round.decimals_out
condition self other: where
self alpha scale input_scale: elu
self approximate: gelu
self eps: logit
self min max: clamp
self min_val max_val: hardtanh
self negative_slope: leaky_relu
self mask: masked_select
self mask source: masked_scatter
self mask value: masked_fill
self boundaries out_int32 right: bucketize
self diagonal: tril triu
self dim: cummax cummin glu squeeze_copy sym_size unbind_copy unsqueeze_copy
self dim dtype: cumsum
self dim half_to_float: _log_softmax _softmax
self dim keepdim: amax amin any argmax argmin max min
self dim keepdim dtype: mean prod.int_out sum
self dtype: mean.dtype_out prod sum.out view_copy.dtype_out
self dim correction keepdim: var var_mean
self dim unbiased keepdim: var.out
self k dim largest sorted: topk
self dim descending: sort
self stable dim descending: sort.values_stable
self dim index: index_select select_copy
self dim index sparse_grad: gather
self dim index src: scatter scatter_add
self dim index value: scatter.value scatter.value_out
self dim index src reduce: scatter.reduce scatter.reduce_out
self dim index value reduce: scatter.value_reduce scatter.value_reduce_out
self indices: index
self indices values accumulate: index_put
self dim start end step: slice_copy
self dim start length: narrow_copy
self src dim index: select_scatter
self src dim start end step: slice_scatter
self split_size dim: split_copy
self split_sizes dim: split_with_sizes_copy
tensors dim: cat stack
self dim0 dim1: transpose_copy
self dims: flip permute_copy
self dimension size step: unfold_copy
self offset dim1 dim2: diagonal_copy
self size: view_copy
self size implicit: expand_copy
self size stride storage_offset: as_strided_copy
self repeats: repeat
repeats output_size: repeat_interleave
self shifts dims: roll
self pad value: constant_pad_nd
self padding: reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d
self downscale_factor: pixel_unshuffle
self upscale_factor: pixel_shuffle
self memory_format: clone
self non_blocking memory_format: _to_copy
self src non_blocking: copy
self value: fill
self fill_value memory_format: full_like
size: ones rand randn zeros
size fill_value: full
size generator: rand.generator_out randn.generator_out
size memory_format: empty
s: scalar_tensor
end: arange
start end step: arange.start_out
self mat2: bmm mm
self mat2 out_dtype: bmm.dtype_out mm.dtype_out
self mat1 mat2 beta alpha: addmm
self mat1 mat2 out_dtype beta alpha: addmm.dtype_out
input weight bias: linear
x1 x2 p compute_mode: _cdist_forward
self p: _pdist_forward
self dim normalization onesided: _fft_r2c
self dim normalization last_dim_size: _fft_c2r
weight indices padding_idx scale_grad_by_freq sparse: embedding
input p train: native_dropout
input normalized_shape weight bias eps: native_layer_norm
input weight bias N C HxW group eps: native_group_norm
input weight bias running_mean running_var momentum eps: _native_batch_norm_legit_no_training
input weight bias running_mean running_var training momentum eps: _native_batch_norm_legit
input weight bias training momentum eps: _native_batch_norm_legit.no_stats_out
input weight bias stride padding dilation transposed output_padding groups: convolution
grad_output input weight bias_sizes stride padding dilation transposed output_padding groups
    output_mask: convolution_backward
self kernel_size stride padding ceil_mode count_include_pad divisor_override: avg_pool2d avg_pool3d
self kernel_size stride padding dilation ceil_mode: max_pool2d_with_indices max_pool3d_with_indices
grad_output self kernel_size stride padding dilation ceil_mode
    indices: max_pool2d_with_indices_backward
self output_size: _adaptive_avg_pool2d _adaptive_avg_pool3d
input grid interpolation_mode padding_mode align_corners: grid_sampler_2d
input output_size scale_factors: upsample_nearest2d.vec_out
input output_size align_corners scale_factors: upsample_bilinear2d.vec_out
self output_size align_corners scales_h scales_w: _upsample_bicubic2d_aa _upsample_bilinear2d_aa
[quantized_decomposed]
input scale zero_point quant_min quant_max dtype: quantize_per_tensor
input scale zero_point quant_min quant_max dtype out_dtype: dequantize_per_tensor
input scales zero_points axis quant_min quant_max dtype: quantize_per_channel
input scales zero_points axis quant_min quant_max dtype out_dtype: dequantize_per_channel
input scales zero_points quant_min quant_max dtype: quantize_per_token
input scales zero_points quant_min quant_max dtype output_dtype: dequantize_per_token
input quant_min quant_max eps dtype: choose_qparams
input dtype: choose_qparams_per_token_asymmetric
weight weight_scales weight_zero_points weight_quant_min weight_quant_max indices: embedding_byte
    embedding_2bit embedding_4bit
weight weight_scales weight_zero_points weight_quant_min weight_quant_max indices
    dtype: embedding_byte.dtype_out embedding_2bit.dtype_out embedding_4bit.dtype_out
input weight weight_scales weight_zero_points: mixed_mm
input weight weight_scales weight_zero_points dtype: mixed_linear
a a_scale a_zero_point a_quant_min a_quant_max b b_scale b_zero_point b_quant_min b_quant_max
    out_scale out_zero_point out_quant_min out_quant_max: add
[dim_order_ops]
size dim_order: _empty_dim_order
self non_blocking dim_order: _clone_dim_order _to_dim_order_copy
[et_copy]
self: _d2h_copy _h2d_copy
[executorch_prim]
self size: et_view
"""
# Kernels that take their result's type from the tensor that they fill.
_TYPED = (
    "_to_copy _to_dim_order_copy _empty_dim_order arange empty full full_like ones rand randn "
    "scalar_tensor zeros embedding_byte embedding_2bit embedding_4bit mixed_linear"
)
TYPED_BY_RESULT = frozenset(_TYPED.split())
_WITHOUT_OUTS = (
    "aten._local_scalar_dense",
    "aten.sym_numel",
    "aten.sym_size",
    "executorch_prim.et_view",
)


@cache
def kernels() -> dict[str, list[str]]:
    """The argument names of each kernel, such as "aten.add" or "aten.div.out_mode"."""
    return {name: head.split() for head, names in table_rows(_TABLE) for name in names}


def argument_names(callee: str, overload: str) -> list[str] | None:
    """The names for one overload. None if no rule serves it, or if a program cannot call it."""
    returning, writing = overloads_of(callee)
    table, plain, overload = kernels(), callee.removesuffix("_"), overload or "default"
    has_no_outs = plain != callee or callee in _WITHOUT_OUTS
    if overload not in (returning if has_no_outs else writing):
        return None
    return table.get(f"{plain}.{overload}") or table.get(plain)


def is_read_by_position(callee: str, overload: str) -> bool:
    """Whether the kernel has a rule that needs no names."""
    is_known = any(overload in some for some in overloads_of(callee))
    return (
        is_known and callee.startswith(("executorch_prim.", "llama.")) and callee not in kernels()
    )
