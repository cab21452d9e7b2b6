"""The part of onnx.proto that a trace reads."""

from tracer.wire.protobuf import ProtoSchema

SCHEMA = ProtoSchema("""
Model: 1 int64 ir_version, 2 string producer_name, 3 string producer_version, 4 bytes domain,
    5 int64 model_version, 6 bytes doc_string, 7 Graph graph,
    8 Opset* opset_import, 14 Entry* metadata_props, 25 Function* functions
Opset: 1 string domain, 2 int64 version
Function: 1 string name, 4 string* input, 5 string* output, 7 raw<Node>* node,
    9 Opset* opset_import, 10 string domain, 11 raw<Attribute>* attribute_proto,
    12 ValueInfo* value_info, 13 string overload
Graph: 1 raw<Node>* node, 2 string name, 5 Tensor* initializer, 11 ValueInfo* input,
    12 ValueInfo* output, 13 ValueInfo* value_info, 15 SparseTensor* sparse_initializer
Node: 1 string* input, 2 string* output, 3 string name, 4 string op_type,
    5 raw<Attribute>* attribute, 6 bytes doc_string, 7 string domain, 8 string overload,
    9 bytes* metadata_props
NodeColumns: 1 string* input, 2 string* output, 3 string* name, 4 string* op_type,
    5 bytes* attribute, 7 string* domain, 8 string* overload
Attribute: 1 string name, 2 float f, 3 int64 i, 4 bytes s, 5 Tensor t, 6 Graph g, 7 float* floats,
    8 int64* ints, 9 bytes* strings, 10 Tensor* tensors, 11 Graph* graphs, 14 Type tp,
    15 Type* type_protos, 20 int32 type, 21 string ref_attr_name, 22 SparseTensor sparse_tensor,
    23 SparseTensor* sparse_tensors
Tensor: 1 int64* dims, 2 int32 data_type, 4 float* float_data bulk, 5 int32* int32_data bulk,
    6 bytes* string_data bulk, 7 int64* int64_data bulk, 8 string name, 9 bytes raw_data bulk,
    10 double* double_data bulk, 11 uint64* uint64_data bulk, 13 Entry* external_data,
    14 int32 data_location
Entry: 1 string key, 2 string value
SparseTensor: 1 Tensor values, 2 Tensor indices, 3 int64* dims
ValueInfo: 1 string name, 2 raw<Type> type
Type: 1 TensorType tensor_type oneof=value, 4 Holder sequence_type oneof=value,
    5 MapType map_type oneof=value, 8 TensorType sparse_tensor_type oneof=value,
    9 Holder optional_type oneof=value
TensorType: 1 int32 elem_type, 2 Shape shape
Holder: 1 Type elem_type
MapType: 2 Type value_type
Shape: 1 Dimension* dim
Dimension: 1 int64 dim_value oneof=value, 2 string dim_param oneof=value
""")
