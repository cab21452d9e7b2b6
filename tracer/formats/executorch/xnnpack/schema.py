"""The schema of the graph that ExecuTorch's XNNPACK backend stores, in versions XN00 and XN01."""

from tracer.wire.flatbuffer import slots

# All the fields of each table, in slot order. A table with more is from a newer release.
TABLES = {
    "XNNGraph": "version xnodes xvalues num_externs input_ids output_ids constant_buffer "
    "mem_buffer_sizes constant_data",
    "XNode": "xnode_union_type xnode_union debug_handle output_min_max",
    "OutputMinMax": "output_min output_max",
    "XValue": "xvalue_union_type xvalue_union",
    "XNNTensorValue": "datatype num_dims dims constant_buffer_idx external_id flags id_out",
    "XNNQuantizedTensorValue": "tensor_value quant_params_type quant_params",
    "PerChannelQuant": "scale channel_dim scale_buffer_idx num_scales",
    "PerTensorQuant": "scale zero_point",
    "PerTokenDynamicQuant": "num_nonbatch_dims",
    "PerChannelGroupQuant": "scale channel_dim group_size scale_bf16 scale_buffer_idx num_scales",
    "ConstantDataOffset": "offset size named_key",
    "Buffer": "storage",
}
SLOT = slots(TABLES)

# The members of unions, of which the first has the code 1.
QUANTIZATIONS = [
    "PerChannelQuant",
    "PerTensorQuant",
    "PerTokenDynamicQuant",
    "PerChannelGroupQuant",
]
_OPS = """
    Add FullyConnected Softmax Sigmoid StaticTranspose Clamp Conv2d Div StaticResizeBilinear2D
    StaticConstantPad AvgPooling2d Minimum DepthwiseConv2d MaxPooling2d Multiply Subtract Floor
    Convert GlobalAvgPooling2d StaticReshape ArgMaxPooling2d SquareRoot Ceiling Hardswish LeakyReLU
    Maximum Negate Square ELU Abs PReLU Concatenate2 Concatenate3 Concatenate4 StaticSlice
    ScaledDotProductAttention BatchMatrixMultiply Concatenate5 ConvTranspose2d ReciprocalSquareRoot
    Log Gelu Tanh Exp Sin Copy Cos
"""
OPS = _OPS.split()

_PADS = "padding_top padding_right padding_bottom padding_left"
_ONE = "input_id output_id flags"
_FIELDS = {
    "Add Div Minimum Maximum Multiply Subtract PReLU BatchMatrixMultiply": (
        "input1_id input2_id output_id flags"
    ),
    "FullyConnected": "input1_id filter_id bias_id output_id flags",
    "Conv2d DepthwiseConv2d ConvTranspose2d": (
        f"{_PADS} kernel_height kernel_width subsampling_height subsampling_width dilation_height "
        "dilation_width group_input_channels group_output_channels groups adjustment_height "
        "adjustment_width input1_id filter_id bias_id output_id flags"
    ),
    "AvgPooling2d MaxPooling2d": (
        f"{_PADS} pooling_height pooling_width stride_height stride_width dilation_height "
        f"dilation_width {_ONE}"
    ),
    "ArgMaxPooling2d": (
        f"{_PADS} pooling_height pooling_width input_id output_value_id output_index_id flags"
    ),
    "Concatenate2 Concatenate3 Concatenate4 Concatenate5": (
        "axis input1_id input2_id input3_id input4_id output_id flags input5_id"
    ),
    "StaticTranspose": f"num_dims perm {_ONE}",
    "StaticResizeBilinear2D": f"new_height new_width {_ONE}",
    "StaticConstantPad": f"pre_paddings post_paddings padding_value {_ONE}",
    "StaticReshape": f"num_dims new_shape {_ONE}",
    "StaticSlice": f"num_dims offsets sizes {_ONE}",
    "ELU": f"alpha {_ONE}",
    "LeakyReLU": f"negative_slope {_ONE}",
    "ScaledDotProductAttention": "query_id key_id value_id scale_id mask_id output_id flags",
}
# Each op's fields in slot order. One is a uint32 unless it is named below.
FIELDS = dict.fromkeys(OPS, _ONE.split())
FIELDS |= {op: fields.split() for ops, fields in _FIELDS.items() for op in ops.split()}
FLOAT_FIELDS = ("alpha", "negative_slope", "padding_value")
VECTOR_FIELDS = ("perm", "pre_paddings", "post_paddings", "new_shape", "offsets", "sizes")

# The element type of each XNNDatatype. Packed forms, which only the runtime makes, are left out.
DTYPES = {
    1: "float32",
    2: "float16",
    3: "int8",
    4: "uint8",
    5: "int32",
    6: "int8",
    7: "int32",
    8: "uint4",
    9: "int8",
    10: "uint4",
    12: "int32",
    14: "bfloat16",
}
NO_ID = 2**32 - 1


class NewerError(Exception):
    """The graph has something that this schema lacks. The text is a noun phrase."""
