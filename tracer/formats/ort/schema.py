"""The parts of onnxruntime's ort.fbs that are read."""

from tracer.wire.flatbuffer import slots

# The fields of each table in slot order, as far as they are needed.
TABLES = {
    "InferenceSession": "ort_version model",
    "Model": "ir_version opset_import producer_name producer_version domain model_version "
    "doc_string graph graph_doc_string metadata_props",
    "OperatorSetId": "domain version",
    "StringStringEntry": "key value",
    "Graph": "initializers node_args nodes max_node_index node_edges inputs outputs "
    "sparse_initializers",
    "Node": "name doc_string domain since_version index op_type type execution_provider_type "
    "inputs outputs attributes",
    "Attribute": "name doc_string type f i s t g floats ints strings tensors graphs",
    "Tensor": "name doc_string dims data_type raw_data string_data external_data_offset",
    "SparseTensor": "values indices dims",
    "ValueInfo": "name doc_string type",
    "TypeInfo": "denotation value_type value",
    "TensorTypeAndShape": "elem_type shape",
    "SequenceType": "elem_type",
    "MapType": "key_type value_type",
    "Shape": "dim",
    "Dimension": "value",
    "DimensionValue": "dim_type dim_value dim_param",
}
SLOT = slots(TABLES)
