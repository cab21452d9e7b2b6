"""One or more uses of every MIL op that has no blocks: (op, iOS version, arguments)."""

import numpy as np
from coremltools.converters.mil.mil import types

from tests.dialects.mil.programs import RANDOM, Fed, fed, noise

CASES = []


def case(kinds, ios=15, **arguments):
    CASES.extend((kind, ios, arguments) for kind in kinds.split())


def whole(top, *shape, dtype=np.int32):
    return RANDOM.integers(0, top, shape).astype(dtype)


def narrow(bits, *shape):
    return whole(2**bits, *shape, dtype=getattr(types, f"np_uint{bits}_dtype"))


X, POSITIVE, IMAGE = fed(2, 3, 4), fed(2, 3, 4, low=0.1), fed(2, 4, 6, 8)
FLAGS = Fed(whole(2, 2, 3, 4, dtype=bool))

case("abs acos asin atan atanh ceil cos cosh erf exp exp2 floor round sign sin sinh square", x=X)
case("tan tanh relu relu6 sigmoid silu softplus softsign identity gelu softmax shape", x=X)
case("sqrt rsqrt log inverse", x=POSITIVE)
case("rsqrt log inverse", x=POSITIVE, epsilon=0.25)
case("add sub mul real_div floor_div mod pow maximum minimum", x=POSITIVE, y=fed(3, 1, low=0.1))
case("real_div floor_div mod", x=Fed(X.array * 4), y=Fed(np.float32([-1.5, -0.5, 1, 2])))
case("floor_div mod", x=Fed(whole(19, 5, 4) - 9), y=Fed(np.int32([-4, -1, 2, 3])))
case("round", x=Fed(np.float32([-2.5, -0.5, 0.5, 1.5, 2.5])))
case("threshold thresholded_relu", x=X, alpha=0.5)
case("equal not_equal less less_equal greater greater_equal", x=X, y=fed(4))
case("logical_and logical_or logical_xor", x=FLAGS, y=Fed(whole(2, 4, dtype=bool)))
case("logical_not", x=FLAGS)
case("select", cond=FLAGS, a=X, b=fed(1))
case("cast", x=Fed(noise(3, 2) * 9), dtype="int32")
case("cast", 17, x=X, dtype="fp16")
case("threshold elu leaky_relu thresholded_relu", x=X, alpha=0.3)
case("clip clamped_relu linear_activation scaled_tanh sigmoid_hard", x=X, alpha=0.3, beta=0.6)
case("gelu", x=X, mode="TANH_APPROXIMATION")
case("gelu", x=X, mode="SIGMOID_APPROXIMATION")
case("prelu", x=IMAGE, alpha=noise(4))
case("softplus_parametric", x=IMAGE, alpha=noise(4), beta=noise(4))
case("softmax cumsum reduce_argmax reduce_argmin flatten2d", x=X, axis=1)
UNTIED = Fed(noise(2, 3, 4))  # nothing says in which order equal elements come
case("argsort", x=UNTIED, axis=1)
case("argsort", x=UNTIED, ascending=True)
case("cumsum", x=X, axis=-1, exclusive=True, reverse=True)
case("reduce_argmax", 17, x=X, keep_dims=True, output_dtype="uint16")
REDUCTIONS = "l1_norm l2_norm log_sum log_sum_exp max mean min prod sum sum_square"
for name in REDUCTIONS.split():
    case(f"reduce_{name}", x=POSITIVE, axes=[0, -1], keep_dims=len(name) % 2 == 0)
case("reduce_sum", x=X)
case("reduce_mean reduce_max", x=IMAGE, axes=[2, 3], keep_dims=True)

KERNEL = noise(6, 2, 3, 2)
case("conv", x=IMAGE, weight=KERNEL, bias=noise(6), groups=2, strides=[2, 1], pad_type="same")
case("conv", 16, x=IMAGE, weight=KERNEL, groups=2, pad_type="same_lower")
case("conv", x=IMAGE, weight=fed(6, 4, 3, 2), pad_type="custom", pad=[1, 0, 2, 1])
case("conv", x=X, weight=noise(5, 3, 2), dilations=[2])
case("conv", x=fed(1, 2, 4, 5, 6), weight=noise(3, 2, 2, 3, 1), bias=noise(3), strides=[1, 2, 3])
case("conv_transpose", x=IMAGE, weight=noise(4, 3, 3, 2), groups=2, bias=noise(6), strides=[2, 3])
case("conv_transpose", x=X, weight=noise(3, 2, 3), strides=[2], pad_type="custom", pad=[1, 0])
case("conv_transpose", x=IMAGE, weight=noise(4, 1, 3, 3), strides=[2, 2], pad_type="same")
case("conv_transpose", x=fed(1, 2, 3, 4, 5), weight=noise(2, 3, 2, 3, 1), strides=[1, 2, 3])
case("max_pool avg_pool l2_pool", x=IMAGE, kernel_sizes=[3, 2], strides=[2, 3], pad_type="same")
case("max_pool avg_pool", x=fed(1, 2, 4, 5, 6), kernel_sizes=[2, 3, 1], pad_type="valid")
case("max_pool", x=IMAGE, kernel_sizes=[3, 3], strides=[2, 2], pad_type="valid", ceil_mode=True)
case("linear", x=X, weight=noise(5, 4), bias=noise(5))
case("matmul", x=X, y=fed(5, 3), transpose_x=True, transpose_y=True)
case("matmul", x=X, y=noise(4, 5))
case("einsum", values=(fed(2, 3, 4, 5), fed(2, 5, 4, 6)), equation="nchw,nwhu->nchu")
for mask in (fed(3, 5), Fed(np.tri(3, 5, dtype=bool))):
    attended = {"key": fed(2, 5, 4), "value": fed(2, 5, 6), "attn_mask": mask}
    case("scaled_dot_product_attention", 18, query=X, **attended)
case("batch_norm", x=IMAGE, mean=noise(4), variance=noise(4, low=0.1), gamma=noise(4))
case("instance_norm", x=IMAGE, gamma=noise(4), beta=noise(4), epsilon=0.1)
case("layer_norm", x=X, axes=[-1], gamma=noise(4), beta=noise(4))
case("layer_norm", x=IMAGE, axes=[1, 3], gamma=noise(4, 8), beta=noise(4, 8))
case("l2_norm", x=IMAGE)
case("l2_norm", x=X, epsilon=0.5)
case("local_response_norm", x=IMAGE, size=3)

STEPS, STATE = fed(5, 2, 3), fed(2, 4)
case("rnn", x=STEPS, initial_h=STATE, weight_ih=noise(4, 3), weight_hh=noise(4, 4))
GATES = {"weight_ih": noise(12, 3), "weight_hh": noise(12, 4), "output_sequence": True}
case("gru", x=STEPS, initial_h=STATE, **GATES)
GATES = {"weight_ih": noise(16, 3), "weight_hh": noise(16, 4)}
case("lstm", x=STEPS, initial_h=STATE, initial_c=STATE, **GATES)
BACKWARD = {"direction": "reverse", "output_sequence": True, "bias": noise(16)}
case("lstm", x=STEPS, initial_h=STATE, initial_c=STATE, **GATES, **BACKWARD)
GATES |= {f"{name}_back": weight for name, weight in GATES.items()}
GATES |= {"direction": "bidirectional", "output_sequence": True}
case("lstm", x=STEPS, initial_h=fed(2, 8), initial_c=fed(2, 8), **GATES)

case("reshape", x=X, shape=[0, -1, 2])
case("reshape", x=X, shape=[6, -1])
case("reshape", 17, x=X, shape=[0, 1, -1, 0, 0])
LIKE = {"begins": (0, 1), "ends": (1, 0), "end_masks": (False, True)}
case("reshape_like", 16, x=X, ref_tensors=(fed(4, 9), fed(7, 2, 3)), **LIKE)
case("expand_dims reverse", x=X, axes=[0, -1])
case("reverse", x=X)
case("squeeze", x=fed(1, 3, 1))
case("squeeze", 17, x=fed(1, 3, 1), axes=[-1, 1])
case("transpose", x=X, perm=[2, 0, -2])
case("concat", values=(X, fed(2, 1, 4)), axis=-2)
case("concat", values=(X, fed(2, 3, 4)), axis=1, interleave=True)
case("stack", values=(X, fed(2, 3, 4)), axis=-1)
case("split", x=X, axis=2, num_splits=2)
case("split", x=X, axis=-2, split_sizes=[1, 2])
case("tile", x=X, reps=[1, 2, 3])
case("pad", x=X, pad=[1, 0, 0, 0, 2, 3], constant_val=2.0)
case("pad", x=IMAGE, pad=[1, 0, 2, 3], mode="reflect")
case("pad", x=IMAGE, pad=[1, 0, 2, 3], mode="replicate")
CUT = {"begin": [1, -1, 0], "end": [0, 0, 3], "stride": [1, -1, 2], "end_mask": [True, True, False]}
case("slice_by_index", x=X, squeeze_mask=[True, False, False], **CUT)
case("slice_update", 18, x=X, update=fed(1, 3, 2), **CUT)
case("slice_by_size", x=X, begin=[0, 1, 1], size=[-1, 2, -1])
case("fill", shape=[2, 3], value=1.5)
case("fill_like", 16, ref_tensor=X, value=3)
case("range_1d", start=1, end=8, step=3)

case("gather", x=X, indices=Fed(whole(3, 5, 2)), axis=1)
case("gather", 16, x=X, indices=Fed(whole(4, 2, 5)), axis=2, batch_dims=1)
case("gather gather_along_axis", x=X, indices=Fed(whole(6, 2, 3, 4) - 3), axis=1)
case("gather_along_axis", x=X, indices=Fed(whole(3, 2, 5, 4)), axis=1)
case("gather_nd", x=X, indices=Fed(whole(2, 5, 2)))
case("gather_nd", 17, x=X, indices=Fed(whole(3, 2, 5, 1)), batch_dims=1)
case("scatter", data=X, indices=Fed(whole(3, 5)), updates=fed(2, 5, 4), axis=1)
PLACES = Fed(whole(3, 2, 1, 4))
case("scatter_along_axis", data=X, indices=PLACES, updates=fed(2, 1, 4), axis=1, mode="update")
case("scatter_nd", data=X, indices=Fed(whole(2, 5, 2)), updates=fed(5, 4), mode="max")
case("topk", x=UNTIED, k=2, axis=1, ascending=True)
case("topk", 17, x=UNTIED, k=3, output_indices_dtype="uint16")
case("topk", 16, x=X, k=3, return_indices=False)
case("one_hot", indices=Fed(whole(5, 2, 3)), one_hot_vector_size=5, axis=1)
case("non_zero", x=noise(2, 3).round())
case("band_part", x=X, lower=0, upper=1)
case("reverse_sequence", x=X, lengths=Fed(whole(3, 2)), seq_axis=1)
case("sliding_windows", x=IMAGE, axis=2, size=3, stride=2)
LIMITS = {"iou_threshold": 0.5, "max_boxes": 3}
SCORES = {"scores": fed(2, 7, 5), "score_threshold": 0.1}
case("non_maximum_suppression", boxes=fed(2, 7, 4), **SCORES, **LIMITS)
case("non_maximum_suppression", 17, boxes=fed(2, 4, 7), scores=fed(2, 5, 7), **LIMITS)
case("random_bernoulli random_normal random_uniform", shape=[2, 3])
case("random_categorical", x=fed(2, 5), size=3)

case("upsample_nearest_neighbor", x=IMAGE, scale_factor_height=2, scale_factor_width=3)
case("upsample_bilinear", x=IMAGE, scale_factor_height=1.5, scale_factor_width=0.7)
case("upsample_bilinear", x=IMAGE, scale_factor_height=2, align_corners=False)
case("resize_nearest_neighbor resize_bilinear", x=IMAGE, target_size_height=5, target_size_width=9)
case("resize", 17, x=IMAGE, shape=[1, 0, 5], resized_dims=np.uint32(2))
case("crop", x=IMAGE, crop_height=[1, 2], crop_width=[0, 3])
case("crop_resize", x=IMAGE, roi=fed(3, 1, 4, 1, 1), target_height=2, target_width=5)
case("crop_resize", 17, x=IMAGE, boxes=fed(3, 4), box_indices=Fed(whole(2, 3)), target_width=5)
SAMPLING = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0}
SAMPLING |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": True}
case("resample", x=IMAGE, coordinates=fed(2, 3, 5, 2), **SAMPLING)
case("affine", x=IMAGE, transform_matrix=fed(1, 6), output_height=3, output_width=5, **SAMPLING)
case("depth_to_space space_to_depth", x=IMAGE, block_size=2)
case("pixel_shuffle", x=IMAGE, upscale_factor=2)
case("pixel_unshuffle", 16, x=IMAGE, downscale_factor=np.uint32(2))
case("space_to_batch", x=IMAGE, block_shape=[2, 2], paddings=[[0, 2], [1, 1]])
case("batch_to_space", x=fed(4, 2, 3, 5), block_shape=[2, 2], crops=[[0, 2], [1, 0]])

BYTES, PER_ROW = whole(99, 4, 6, dtype=np.int8), {"scale": noise(4, low=0.1), "axis": 0}
case("quantize", 17, input=fed(4, 6), output_dtype="int8", **PER_ROW)
case("dequantize", 17, input=Fed(BYTES), zero_point=BYTES[:, 0], **PER_ROW)
case("constexpr_affine_dequantize", 16, quantized_data=BYTES, zero_point=np.int8(3), **PER_ROW)
case("constexpr_cast", 16, source_val=noise(4, 6).astype(np.float16), output_dtype="fp32")
SHAPE, PACKED = np.uint32([4, 6]), whole(256, 18, dtype=np.uint8)
case("constexpr_lut_to_dense", 16, indices=PACKED, lut=noise(64), shape=SHAPE)
for bits in (1, 2, 3, 4, 6):
    case("constexpr_lut_to_dense", 18, indices=narrow(bits, 4, 6), lut=noise(2, 1, 2**bits, 1))
case("constexpr_lut_to_dense", 18, indices=narrow(3, 2, 3), lut=noise(1, 3, 8, 2), vector_axis=0)
BLOCKS = {"scale": noise(2, 3), "offset": narrow(4, 2, 3)}
case("constexpr_blockwise_shift_scale", 18, data=narrow(4, 4, 6), **BLOCKS)
MASK = narrow(1, 4, 6)
KEPT, BITS = int(MASK.sum()), np.packbits(MASK.ravel(), bitorder="little")
case("constexpr_sparse_to_dense", 16, nonzero_data=noise(KEPT), mask=BITS, shape=SHAPE)
case("constexpr_sparse_to_dense", 18, nonzero_data=noise(KEPT), mask=MASK)
CODES = narrow(4, KEPT)
case("constexpr_sparse_blockwise_shift_scale", 18, data_mask=MASK, nonzero_data=CODES, **BLOCKS)
TABLE = {"lut": noise(2, 1, 16, 1)}
case("constexpr_lut_to_sparse", 18, indices_mask=MASK, indices_nonzero_data=CODES, **TABLE)
