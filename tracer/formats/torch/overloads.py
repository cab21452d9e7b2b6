"""The overloads that the rules of the "aten" dialect are written for.

A name says little about a schema: `where.self` chooses between two tensors, `where.default` finds
indices, and `add.t` joins two lists. So any overload that is not listed here is an unknown op.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

# `overloads > overloads with out arguments: ops`, in the namespace above them.
_TABLE = """
[aten]
default > out: _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d
    _cdist_forward _conj_copy _conj_physical _embedding_bag _embedding_bag_forward_only
    _euclidean_dist _fft_c2c _fft_c2r _fft_r2c _index_put_impl _log_softmax
    _log_softmax_backward_data _native_batch_norm_legit_no_training _native_multi_head_attention
    _pdist_forward _reshape_alias_copy _softmax _softmax_backward_data _to_copy
    _transformer_encoder_layer_fwd _unique _unique2 _unsafe_view _weight_norm_interface abs absolute
    acos acosh adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d
    adaptive_max_pool3d addbmm addcdiv addcmul addmv addr affine_grid_generator alias_copy amax amin
    aminmax angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin as_strided_copy
    as_strided_scatter asin asinh atan atan2 atanh avg_pool1d avg_pool2d avg_pool3d baddbmm
    binary_cross_entropy_with_logits bincount bitwise_not block_diag cat cauchy ceil celu
    channel_shuffle cholesky cholesky_inverse clone col2im column_stack complex concat concatenate
    conj_physical constant_pad_nd convolution convolution_backward copy cos cosh cross cummax cummin
    cumprod cumsum deg2rad detach_copy diag diag_embed diagonal_copy diagonal_scatter diff digamma
    dist dot dstack elu embedding embedding_dense_backward embedding_renorm empty_like
    empty_permuted empty_strided erf erfc erfinv exp exp2 expand_copy expm1 exponential fft_fft
    fft_fft2 fft_fftfreq fft_fftn fft_hfft fft_hfft2 fft_hfftn fft_ifft fft_ifft2 fft_ifftn
    fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftfreq fft_rfftn fix flip
    floor fmax fmin frac full full_like gather gcd gelu geometric ger glu grid_sampler_2d
    grid_sampler_3d hardshrink hardsigmoid hardswish hardtanh heaviside histc hstack huber_loss
    hypot i0 igamma igammac im2col index_add index_copy index_reduce index_select inner inverse
    isinf isnan isneginf isposinf kron lcm leaky_relu lgamma lift lift_fresh_copy linalg_cholesky
    linalg_cross linalg_det linalg_eigvalsh linalg_inv linalg_lu_factor linalg_matmul
    linalg_matrix_exp linalg_matrix_power linalg_multi_dot linalg_qr linalg_slogdet linalg_solve
    linalg_solve_triangular linalg_svdvals linalg_vecdot linalg_vector_norm linear log log10 log1p
    log2 log_normal log_sigmoid logaddexp logaddexp2 logcumsumexp logical_and logical_not logical_or
    logical_xor logit logsumexp masked_scatter masked_select matmul matrix_power
    max_pool2d_with_indices max_pool3d_with_indices max_unpool2d max_unpool3d maximum minimum mish
    mse_loss msort multinomial mv mvlgamma nan_to_num nanmean nansum narrow_copy native_batch_norm
    native_dropout native_group_norm native_group_norm_backward native_layer_norm
    native_layer_norm_backward neg negative new_empty new_empty_strided new_full new_ones new_zeros
    nextafter nll_loss nll_loss2d nonzero nonzero_static ones ones_like outer permute_copy
    pixel_shuffle pixel_unshuffle poisson polar polygamma put rad2deg reciprocal reflection_pad1d
    reflection_pad2d reflection_pad3d relu renorm repeat replication_pad1d replication_pad2d
    replication_pad3d resize roll rot90 row_stack rsqrt scalar_tensor scatter_add select_scatter sgn
    sigmoid sign signbit silu sin sinc sinh slice_scatter slogdet smooth_l1_loss soft_margin_loss
    softplus softshrink special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1
    special_digamma special_entr special_erf special_erfc special_erfcx special_erfinv special_exp2
    special_expit special_expm1 special_gammaln special_i0 special_i0e special_i1 special_i1e
    special_log1p special_log_ndtr special_logit special_logsumexp special_modified_bessel_i0
    special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1 special_ndtr
    special_ndtri special_polygamma special_psi special_round special_sinc split_with_sizes_copy
    sqrt square stack t_copy take take_along_dim tan tanh tensordot threshold trace tril
    tril_indices triu triu_indices trunc unfold_copy uniform unique_consecutive unique_dim
    unique_dim_consecutive unsafe_split_with_sizes unsqueeze_copy vdot view_as_complex_copy
    view_as_real_copy vstack zero zeros zeros_like
Scalar Tensor > Scalar_out out: add copysign mul sub
default dtype > dtype_out out: addmm bmm mm view_copy
default dim dims > all_out dims_out out: all any
Scalar Tensor: __and__ __iand__ __ilshift__ __ior__ __irshift__ __ixor__ __or__ __xor__ add_
    bitwise_and_ bitwise_or_ bitwise_xor_ copysign_ eq_ fill_ float_power_ floor_divide_ fmod_ ge_
    greater_ greater_equal_ gt_ le_ lerp_ less_ less_equal_ lt_ masked_fill_ mul_ multiply_ ne_
    not_equal_ pow_ remainder_ sub_ subtract_ true_divide_
default start start_step > out start_out: arange
default stable > stable_out: argsort
default msg: _assert_async
default: _assert_scalar _assert_tensor_metadata _batch_norm_no_update _conj
    _functional_assert_scalar _fused_rms_norm _grouped_mm _int_mm _lazy_clone _local_scalar_dense
    _native_batch_norm_legit_functional _prelu_kernel _reshape_alias _reshape_copy _safe_softmax
    _scaled_dot_product_attention_math _scaled_dot_product_cudnn_attention
    _scaled_dot_product_efficient_attention _scaled_dot_product_flash_attention
    _scaled_dot_product_flash_attention_for_cpu _weight_norm abs_ absolute_ acos_ acosh_
    adaptive_max_pool1d addbmm_ addcdiv_ addcmul_ addmm_ addmv_ addr_ alias allclose alpha_dropout
    alpha_dropout_ arccos_ arccosh_ arcsin_ arcsinh_ arctan2_ arctan_ arctanh_ argwhere as_strided
    as_strided_ asin_ asinh_ atan2_ atan_ atanh_ baddbmm_ batch_norm bilinear binary_cross_entropy
    bitwise_not_ broadcast_tensors broadcast_to cartesian_prod cauchy_ cdist ceil_ celu_ chunk conj
    conj_physical_ contiguous conv_transpose1d copy_ cos_ cosh_ cosine_similarity cross_entropy_loss
    cumprod_ cumsum_ deg2rad_ det detach detach_ diagflat diagonal digamma_ dropout dropout_ einsum
    elu_ embedding_renorm_ equal erf_ erfc_ erfinv_ exp2_ exp_ expand expand_as expm1_ exponential_
    fake_quantize_per_channel_affine feature_alpha_dropout feature_alpha_dropout_ feature_dropout
    feature_dropout_ fft_fftshift fft_ifftshift fft_ihfft2 fft_ihfftn fix_ fliplr flipud floor_
    frac_ gcd_ gelu_ geometric_ grid_sampler group_norm gru_cell hardsigmoid_ hardswish_ hardtanh_
    heaviside_ hinge_embedding_loss hypot_ i0_ igamma_ igammac_ imag index_add_ index_copy_
    index_reduce_ instance_norm is_nonzero isclose isfinite isreal istft item kl_div l1_loss
    layer_norm lcm_ ldexp_ leaky_relu_ lgamma_ lift_fresh linalg_diagonal log10_ log1p_ log2_ log_
    log_normal_ logdet logical_and_ logical_not_ logical_or_ logical_xor_ logit_ lstm_cell
    masked_scatter_ matrix_exp max_pool1d max_pool1d_with_indices max_pool2d max_pool3d mish_
    mvlgamma_ nan_to_num_ native_channel_shuffle neg_ negative_ nextafter_ nll_loss_nd nonzero_numpy
    normal_ normal_functional numel one_hot pad pairwise_distance pdist permute pinverse
    poisson_nll_loss polygamma_ positive prelu put_ rad2deg_ ravel real reciprocal_ relu6 relu6_
    relu_ renorm_ requires_grad_ reshape reshape_as resize_ resolve_conj resolve_neg rms_norm
    rnn_relu_cell rnn_tanh_cell rrelu rrelu_ rsqrt_ scaled_dot_product_attention scatter_add_ selu
    selu_ sgn_ sigmoid_ sign_ silu_ sin_ sinc_ sinh_ special_log_softmax special_softmax
    split_with_sizes sqrt_ square_ swapaxes swapaxes_ swapdims swapdims_ sym_constrain_range
    sym_constrain_range_for_size sym_is_contiguous sym_numel sym_storage_offset t t_ tan_ tanh_
    threshold_ tile transpose_ tril_ triu_ trunc_ type_as unfold uniform_ unsafe_chunk unsqueeze
    unsqueeze_ view_as view_as_complex view_as_real zero_
Sequence default: atleast_1d atleast_2d atleast_3d
default > grad_input: avg_pool2d_backward avg_pool3d_backward max_pool2d_with_indices_backward
    threshold_backward
default periodic > out periodic_out: bartlett_window blackman_window hann_window
Tensor default p > Tensor_out float_out out: bernoulli
Tensor float: bernoulli_
Scalar Scalar_Tensor Tensor > Scalar_Tensor_out Scalar_out Tensor_out: bitwise_and bitwise_or
    bitwise_xor remainder
Scalar_Tensor Tensor Tensor_Scalar > Scalar_Tensor_out Tensor_Scalar_out Tensor_out:
    bitwise_left_shift bitwise_right_shift
Tensor Tensor_Scalar: bitwise_left_shift_ bitwise_right_shift_
Tensor default > Tensor_out out: clamp clamp_max clamp_min clip
Tensor default: clamp_ clamp_max_ clamp_min_ clip_ narrow
default padding: conv1d conv2d conv3d
input: conv_transpose2d conv_transpose3d
default deprecated > out: _convolution
default dim_IntList > dim_IntList_out out: count_nonzero
Scalar Scalar_mode Tensor Tensor_mode > Scalar_mode_out Scalar_out out out_mode: div
Scalar Scalar_mode Tensor Tensor_mode: div_ divide_
Scalar Scalar_mode Tensor Tensor_mode > out out_mode: divide
array int: dsplit hsplit vsplit
default padding_idx: embedding_bag
memory_format > out: empty
default m > m_out out: eye
default tensor_qparams: fake_quantize_per_tensor_affine
using_ints: flatten
Scalar Tensor_Scalar Tensor_Tensor > Scalar_out Tensor_Scalar_out Tensor_Tensor_out: float_power pow
Scalar default > Scalar_out out: floor_divide
default > output: fractional_max_pool2d fractional_max_pool3d nll_loss2d_forward nll_loss_forward
Tensor > Tensor_out: frexp slice_copy split_copy unsafe_split
dim > out: frobenius_norm
msg: _functional_assert_async
data input: gru lstm rnn_relu rnn_tanh
default periodic periodic_alpha periodic_alpha_beta > out periodic_alpha_beta_out periodic_alpha_out
    periodic_out: hamming_window
Tensor Tensor_hacked_twin > Tensor_out: index
int_Scalar int_Tensor > int_Scalar_out int_Tensor_out: index_fill
int_Scalar int_Tensor: index_fill_
default hacked_twin > out: index_put
default hacked_twin: _index_put_impl_ _unsafe_index_put index_put_
Scalar_Tensor Tensor_Scalar Tensor_Tensor > Scalar_Tensor_out Tensor_Scalar_out Tensor_Tensor_out:
    isin
beta default periodic > beta_out out periodic_out: kaiser_window
default > values: kthvalue mode topk
Tensor > out: ldexp
default > L: linalg_cholesky_ex
default > eigvals: linalg_eigh
default > inverse: linalg_inv_ex
default str_ord > out str_ord_out: linalg_matrix_norm
atol_rtol_float atol_rtol_tensor default tol_tensor > atol_rtol_float_out atol_rtol_tensor_out out
    out_tol_tensor: linalg_matrix_rank
default ord_str > ord_str_out out: linalg_norm
atol_rtol_float atol_rtol_tensor default rcond_tensor > atol_rtol_float_out atol_rtol_tensor_out out
    out_rcond_tensor: linalg_pinv
default > U: linalg_svd
Scalar_Tensor Tensor_Scalar Tensor_Tensor default > Scalar_Tensor_out Tensor_Scalar_out
    Tensor_Tensor_out out: linspace logspace
int > int_out: log_softmax select_copy softmax transpose_copy unbind_copy
Scalar Tensor > Scalar_out Tensor_out: __lshift__ __rshift__ bucketize eq fill fmod ge greater
    greater_equal gt le lerp less less_equal lt masked_fill ne not_equal rsub searchsorted
a default: mT numpy_T
default dim other > dim_max out unary_out: max
default dim > dtype_out out: mean
default dim > dim_values out: median nanmedian
default indexing: meshgrid
default dim other > dim_min out unary_out: min
int intlist: moveaxis movedim
Scalar Tensor > out: multiply subtract true_divide
default scalar > out scalar_out: nanquantile quantile
default no_stats > no_stats_out out: _native_batch_norm_legit
Scalar ScalarOpt_dim ScalarOpt_dim_dtype ScalarOpt_dtype > ScalarOpt_dtype_out Scalar_out dtype_out
    out: norm
Tensor_Tensor Tensor_float float_Tensor float_float > Tensor_Tensor_out float_Tensor_out
    float_float_out out: normal
default dim_int > int_out out: prod
default generator > generator_out out: rand rand_like randn randn_like randperm
default generator low low_generator > generator_out low_generator_out low_out out: randint
Tensor Tensor_generator default generator low_dtype low_generator_dtype > Tensor_generator_out
    Tensor_out generator_out low_dtype_out low_generator_dtype_out out: randint_like
default from to > from_out out to_out: random
default from to: random_
Tensor self_Tensor self_int > Tensor_out: repeat_interleave
decimals default > decimals_out out: round
decimals default: round_
reduce src value value_reduce > reduce_out src_out value_out value_reduce_out: scatter
reduce src value value_reduce: scatter_
two > two_out: scatter_reduce
two: scatter_reduce_
int: select size sym_size sym_stride transpose unbind unflatten
Tensor: slice
default stable > values values_stable: sort
default other_scalar self_scalar > other_scalar_out out self_scalar_out: special_xlog1py
    special_xlogy special_zeta
Tensor sizes: split
default dim dims: squeeze squeeze_
default dim dims > dim_out dims_out out: squeeze_copy
correction default dim > correction_out out: std var
correction default dim > correction_out: std_mean var_mean
center default: stft
default dim_IntList > IntList_out out: sum
indices sections tensor_indices_or_sections: tensor_split
device dtype dtype_layout other: to
Tensor Tensor_hacked_twin: _unsafe_index
default vec > out: _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bicubic2d upsample_linear1d
    upsample_nearest1d upsample_nearest3d upsample_trilinear3d
default vec > out vec_out: upsample_bilinear2d upsample_nearest2d
default dtype: view
Scalar ScalarOther ScalarSelf default self > self_out: where
Scalar_Other Scalar_Self Tensor > OutScalar_Other OutScalar_Self OutTensor: xlogy
Scalar_Other Tensor: xlogy_
[dim_order_ops]
default > out: _clone_dim_order _empty_dim_order _to_dim_order_copy
[et_copy]
default > out: _d2h_copy _h2d_copy
[executorch_prim]
Scalar: abs add and ceil eq floor ge gt le lshift lt mul ne neg not or pos pow round rshift sub
    sym_acos sym_asin sym_atan sym_cos sym_cosh sym_float sym_int sym_ite sym_log2 sym_max sym_min
    sym_not sym_sin sym_sinh sym_sqrt sym_tan sym_tanh truediv trunc xor
tensor: et_copy_index
default: et_view
Scalar int: floordiv mod
[llama]
default > out: custom_sdpa sdpa_with_kv_cache update_cache update_cache_with_indices
[prims]
default: convert_element_type
[quantized_decomposed]
default > out: add choose_qparams_per_token_asymmetric dequantize_per_channel dequantize_per_token
    mixed_linear mixed_mm quantize_per_channel quantize_per_token
tensor > Tensor_out: choose_qparams
default: _choose_qparams_per_token_asymmetric_impl add_relu choose_qparams_per_token
    dequantize_per_channel_group fake_quant_per_channel quantize_per_channel_group
tensor: choose_qparams_symmetric
no_fuse: convert_element_type
default tensor tensor2 > Tensor_out out: dequantize_per_tensor quantize_per_tensor
default dtype > dtype_out out: embedding_2bit embedding_4bit embedding_byte
[torchao]
default: choose_qparams_affine dequantize_affine quantize_affine
[torchvision]
default: deform_conv2d nms roi_align roi_pool
[transformers]
default: grouped_mm_fallback
"""


def table_rows(table: str) -> Iterator[tuple[str, list[str]]]:
    """From lines such as `head: add sub` under `[aten]` to each head and its ops' full names."""
    namespace = ""
    for line in table.replace("\n    ", " ").strip().splitlines():
        if line.startswith("["):
            namespace = line.strip("[]")
        else:
            head, _, names = line.partition(":")
            yield head, [f"{namespace}.{name}" for name in names.split()]


@cache
def overloads() -> dict[str, tuple[Sequence[str], Sequence[str]]]:
    found: dict[str, tuple[Sequence[str], Sequence[str]]] = {}
    for head, callees in table_rows(_TABLE):
        returning, _, writing = head.partition(">")
        found |= dict.fromkeys(callees, (returning.split(), writing.split()))
    return found


def overloads_of(callee: str) -> tuple[Sequence[str], Sequence[str]]:
    """For "aten.add", the overloads that return new results and those with out arguments."""
    return overloads().get(callee, ((), ()))
