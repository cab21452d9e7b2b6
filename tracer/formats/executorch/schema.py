"""The parts of ExecuTorch's program.fbs and flat_tensor.fbs that are read."""

from tracer.wire.flatbuffer import slots

# The fields of each table in slot order, as far as they are needed.
TABLES = {
    "Program": "version execution_plan constant_buffer backend_delegate_data segments "
    "constant_segment mutable_data_segments named_data",
    "ExecutionPlan": "name container_meta_type values inputs outputs chains operators delegates",
    "EValue": "val_type val",
    "Tensor": "scalar_type storage_offset sizes dim_order requires_grad data_buffer_idx "
    "allocation_info layout shape_dynamism extra_tensor_info",
    "AllocationDetails": "memory_id memory_offset_low memory_offset_high",
    "ExtraTensorInfo": "mutable_data_segments_idx fully_qualified_name location",
    "Chain": "inputs outputs instructions stacktrace",
    "FrameList": "items",
    "Frame": "filename lineno",
    "Instruction": "instr_args_type instr_args",
    "Operator": "name overload",
    "KernelCall": "op_index args",
    "DelegateCall": "delegate_index args",
    "MoveCall": "move_from move_to",
    "JumpFalseCall": "cond_value_index destination_instruction",
    "BackendDelegate": "id processed compile_specs",
    "BackendDelegateDataReference": "location index",
    "BackendDelegateInlineData": "data",
    "CompileSpec": "key value",
    "Buffer": "storage",
    "DataSegment": "offset size",
    "SubsegmentOffsets": "segment_index offsets",
    "FlatTensor": "version segments named_data",
    "NamedData": "key segment_index",
}
SLOT = slots(TABLES)

# The members of the two unions. The first has the code 1.
VALUE_KINDS = [
    "Null",
    "Int",
    "Bool",
    "Double",
    "Tensor",
    "String",
    "IntList",
    "DoubleList",
    "BoolList",
    "TensorList",
    "OptionalTensorList",
]
INSTRUCTION_KINDS = ["KernelCall", "DelegateCall", "MoveCall", "JumpFalseCall", "FreeCall"]

DTYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    8: "complex32",
    9: "complex64",
    10: "complex128",
    11: "bool",
    12: "qint8",
    13: "quint8",
    14: "qint32",
    15: "bfloat16",
    16: "quint4x2",
    17: "quint2x4",
    22: "bits16",
    23: "float8_e5m2",
    24: "float8_e4m3fn",
    25: "float8_e5m2fnuz",
    26: "float8_e4m3fnuz",
    27: "uint16",
    28: "uint32",
    29: "uint64",
}
