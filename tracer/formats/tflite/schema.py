"""The tables of TFLite's schema.fbs that are read. The ops' options are in `fields`."""

from tracer.wire.flatbuffer import slots

# The fields of each table in slot order, as far as they are needed.
TABLES = {
    "Model": "version operator_codes subgraphs description buffers metadata_buffer metadata "
    "signature_defs external_buffer_groups external_buffers",
    "OperatorCode": "deprecated_builtin_code custom_code version builtin_code",
    "SubGraph": "tensors inputs outputs operators name debug_metadata_index",
    "Operator": "opcode_index inputs outputs builtin_options_type builtin_options custom_options "
    "custom_options_format mutating_variable_inputs intermediates large_custom_options_offset "
    "large_custom_options_size builtin_options2_type builtin_options2 debug_metadata_index",
    "Tensor": "shape type buffer name quantization is_variable sparsity shape_signature has_rank "
    "variant_tensors external_buffer",
    "VariantSubType": "shape type has_rank",
    "QuantizationParameters": "min max scale zero_point details_type details quantized_dimension",
    "BlockwiseQuantization": "scales zero_points block_size block_shape",
    "SparsityParameters": "traversal_order block_map dim_metadata",
    "DimensionMetadata": "format dense_size array_segments_type array_segments array_indices_type "
    "array_indices",
    "Buffer": "data offset size",
    "ExternalBufferGroup": "name",
    "ExternalBuffer": "id group offset length",
    "Metadata": "name buffer",
    "SignatureDef": "inputs outputs signature_key deprecated_tag subgraph_index",
    "TensorMap": "name tensor_index",
}
SLOT = slots(TABLES)

# The fields that a trace may not read, with their types. LiteRT's verifier still checks them.
UNREAD_FIELDS = {
    "Buffer": {"data": "[B]", "offset": "Q", "size": "Q"},
    "QuantizationParameters": {"min": "[f]", "max": "[f]"},
    "Operator": {
        "custom_options": "[B]",
        "custom_options_format": "b",
        "mutating_variable_inputs": "[?]",
        "intermediates": "[i]",
        "large_custom_options_offset": "Q",
        "large_custom_options_size": "Q",
        "debug_metadata_index": "i",
    },
}
