"""The fields that we read of TensorFlow's protos. A map is a list of entries, in file order."""

from tracer.wire.protobuf import ProtoSchema

# In the order of their numbers, from 1. A reference type's number is 100 higher.
_DATA_TYPES = """
    FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16
    QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 FLOAT8_E4M3FN
    FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2 FLOAT4_E2M1FN
"""
_NUMBERED = list(enumerate(_DATA_TYPES.split(), 1))
_RENAMED = {"FLOAT": "float32", "DOUBLE": "float64", "HALF": "float16"}

DTYPES = {
    number + reference: _RENAMED.get(name, name.lower())
    for number, name in _NUMBERED
    for reference in (0, 100)
}

SCHEMA = ProtoSchema(
    """
SavedModel: 2 MetaGraphDef* meta_graphs
MetaGraphDef: 1 MetaInfoDef meta_info_def, 2 GraphDef graph_def, 3 SaverDef saver_def,
    5 SignatureEntry* signature_def, 6 AssetFileDef* asset_file_def
AssetFileDef: 1 TensorInfo tensor_info, 2 string filename
MetaInfoDef: 2 OpList stripped_op_list, 4 string* tags, 5 string tensorflow_version,
    6 string tensorflow_git_version
OpList: 1 OpDef* op
SaverDef: 3 string restore_op_name
SignatureEntry: 1 string key, 2 SignatureDef value
SignatureDef: 1 TensorInfoEntry* inputs, 2 TensorInfoEntry* outputs
TensorInfoEntry: 1 string key, 2 TensorInfo value
TensorInfo: 1 string name, 2 DataType dtype, 3 TensorShapeProto tensor_shape,
    4 CooSparse coo_sparse, 5 CompositeTensor composite_tensor
CooSparse: 1 string values_tensor_name, 2 string indices_tensor_name,
    3 string dense_shape_tensor_name
CompositeTensor: 2 TensorInfo* components
GraphDef: 1 NodeDef* node, 2 FunctionDefLibrary library, 4 VersionDef versions,
    5 raw<GraphDebugInfo> debug_info
VersionDef: 1 int32 producer, 2 int32 min_consumer
NodeDef: 1 string name, 2 string op, 3 string* input, 5 raw<AttrEntry>* attr,
    6 OriginalNames experimental_debug_info
OriginalNames: 1 string* original_node_names, 2 string* original_func_names
GraphDebugInfo: 1 string* files, 2 map<string/Stack> traces, 4 map<fixed64/Frame> frames_by_id,
    5 map<string/fixed64> name_to_trace_id, 6 map<fixed64/Stack> traces_by_id
Stack: 1 Frame* file_line_cols, 2 fixed64* frame_id
Frame: 1 int32 file_index, 2 int32 line
AttrEntry: 1 string key, 2 AttrValue value
AttrValue: 1 ListValue list oneof=value, 2 bytes s oneof=value, 3 int64 i oneof=value,
    4 float f oneof=value, 5 bool b oneof=value, 6 DataType type oneof=value,
    7 TensorShapeProto shape oneof=value, 8 TensorProto tensor oneof=value,
    10 NameAttrList func oneof=value
ListValue: 2 bytes* s, 3 int64* i, 4 float* f, 5 bool* b, 6 DataType* type,
    7 TensorShapeProto* shape, 8 TensorProto* tensor, 9 NameAttrList* func
NameAttrList: 1 string name
TensorShapeProto: 2 Dim* dim, 3 bool unknown_rank
Dim: 1 int64 size
TensorProto: 1 DataType dtype, 2 TensorShapeProto tensor_shape, 4 bytes tensor_content bulk,
    5 float* float_val bulk, 6 double* double_val bulk, 7 int32* int_val bulk,
    8 bytes* string_val bulk, 9 float* scomplex_val bulk, 10 int64* int64_val bulk,
    11 bool* bool_val bulk, 12 double* dcomplex_val bulk, 13 int32* half_val bulk,
    16 uint32* uint32_val bulk, 17 uint64* uint64_val bulk, 18 bytes float8_val bulk
FunctionDefLibrary: 1 FunctionDef* function
FunctionDef: 1 OpDef signature, 3 NodeDef* node_def, 4 StringEntry* ret, 5 raw<AttrEntry>* attr,
    7 ArgAttrsEntry* arg_attr
StringEntry: 1 string key, 2 string value
ArgAttrsEntry: 1 uint32 key, 2 ArgAttrs value
ArgAttrs: 1 raw<AttrEntry>* attr
OpDef: 1 string name, 2 ArgDef* input_arg, 3 ArgDef* output_arg
ArgDef: 1 string name, 3 DataType type, 5 string number_attr, 6 string type_list_attr
BundleHeaderProto: 1 int32 num_shards, 2 int32 endianness
BundleEntryProto: 1 DataType dtype, 2 TensorShapeProto shape, 3 int32 shard_id, 4 int64 offset,
    5 int64 size, 7 TensorSliceProto* slices
TensorSliceProto: 1 Extent* extent
Extent: 1 int64 start, 2 int64 length oneof=has_length
enum DataType: 0 DT_INVALID, """
    + ", ".join(f"{number} DT_{name}, {number + 100} DT_{name}_REF" for number, name in _NUMBERED)
)
