"""Every change of one thing in a TFLite model, and LiteRT to run it."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.compare.mutation.mutants import (
    Mutant,
    integer_changes,
    scale_changes,
    through,
    weight_changes,
)

OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
DTYPES = {0: np.float32, 1: np.float16, 2: np.int32, 9: np.int8}
MOVES = {"TRANSPOSE", "RESHAPE", "PAD", "MIRROR_PAD", "STRIDED_SLICE", "DEQUANTIZE", "QUANTIZE"}
MOVES |= {"EXPAND_DIMS", "SQUEEZE", "CONCATENATION", "SPACE_TO_BATCH_ND"}
OTHER_OP = dict.fromkeys(("RELU", "RELU6", "LOGISTIC", "HARD_SWISH", "GELU", "ELU"), "TANH")
OTHER_OP |= {"TANH": "LOGISTIC", "MAX_POOL_2D": "AVERAGE_POOL_2D", "MEAN": "REDUCE_MAX"}
OPTIONS = {
    "fusedActivationFunction": ("activation", [0, 1, 3]),
    "padding": ("padding", [0, 1]),
    "dilationWFactor": ("dilation", [1, 2]),
    "filterWidth": ("window", [2, 3]),
    "halfPixelCenters": ("resize", [False, True]),
    "alpha": ("slope", [0.5]),
    "beta": ("softmax-scale", [0.5]),
    "mode": ("pad-mode", [0, 1]),
    "adjY": ("transposed", [False, True]),
}


class Runtime:
    inputs, labels = 1, None

    def __init__(self, path):
        self._data = Path(path).read_bytes()
        self.reset()

    def reset(self):
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._interpreter = Interpreter(None, self._data, experimental_op_resolver_type=plain)
        self._interpreter.allocate_tensors()

    def call(self, arrays):
        interpreter = self._interpreter
        for one, array in zip(interpreter.get_input_details(), arrays):
            interpreter.set_tensor(one["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()]


def run(path, arrays):
    return Runtime(path).call(arrays)


def mutants(path, arrays):
    data = Path(path).read_bytes()
    model = schema.ModelT.InitFromPackedBuf(data)
    ops = model.subgraphs[0].operators
    kinds = [OPS[model.operatorCodes[op.opcodeIndex].builtinCode] for op in ops]
    makers = {tensor: str(index) for index, op in enumerate(ops) for tensor in op.outputs}
    readers = defaultdict(list)
    for index, op in enumerate(ops):
        for tensor in op.inputs:
            readers[makers.get(tensor)].append(str(index))
    moves = {str(index) for index, kind in enumerate(kinds) if kind in MOVES}
    for index, op in enumerate(ops):
        name = str(index)
        blame = through(name, readers, moves) if name in moves else [name]
        for kind, change in _changes(model, op, kinds[index]):
            yield Mutant(kind, blame, partial(_save, data, index, change))
    for kind, index, change in _state_changes(model, kinds):
        yield Mutant(kind, [], partial(_save, data, index, change))


def _state_changes(model, kinds):
    """A variable keeps what it had, or starts from other values."""
    ops = model.subgraphs[0].operators
    reads = {op.inputs[0]: op.outputs[0] for op, kind in zip(ops, kinds) if kind == "READ_VARIABLE"}
    for index, op in enumerate(ops):
        if kinds[index] == "ASSIGN_VARIABLE":
            yield "state-lost", index, partial(_set_inputs, [op.inputs[0], reads[op.inputs[0]]])
        elif kinds[index] == "CALL_ONCE":
            for tensor in model.subgraphs[op.builtinOptions.initSubgraphIndex].tensors:
                if model.buffers[tensor.buffer].data is not None:
                    yield "state-initial", index, partial(_negate_last, tensor.buffer)


def _negate_last(buffer, model, op):
    model.buffers[buffer].data = data = model.buffers[buffer].data.copy()
    data[-1] ^= 0x80


def _set_scales(index, scales, model, op):
    model.subgraphs[0].tensors[index].quantization.scale = scales


def _save(data, index, change, path):
    model = schema.ModelT.InitFromPackedBuf(data)
    change(model, model.subgraphs[0].operators[index])
    write(model, path)


def write(model, path):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(path).write_bytes(builder.Output())


def _set_option(name, value, model, op):
    setattr(op.builtinOptions, name, value)


def _set_inputs(inputs, model, op):
    op.inputs = inputs


def _set_operand(place, array, model, op):
    """Other ops may share the tensor, so this one gets its own."""
    tensors = model.subgraphs[0].tensors
    tensor, buffer = schema.TensorT(), schema.BufferT()
    vars(tensor).update(vars(tensors[op.inputs[place]]), buffer=len(model.buffers))
    buffer.data = np.frombuffer(array.tobytes(), np.uint8)
    op.inputs = [len(tensors) if at == place else old for at, old in enumerate(op.inputs)]
    model.buffers.append(buffer)
    tensors.append(tensor)


def _set_op(name, model, op):
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
    op.opcodeIndex = len(model.operatorCodes)
    model.operatorCodes.append(code)


def _set_reshape(model, op):
    _set_op("RESHAPE", model, op)
    op.builtinOptions, op.builtinOptionsType = None, 0
    _set_operand(1, model.subgraphs[0].tensors[op.outputs[0]].shape, model, op)


def _changes(model, op, kind):
    for option, (name, values) in OPTIONS.items():
        for value in values:
            if getattr(op.builtinOptions, option, value) != value:
                yield name, partial(_set_option, option, value)
    if kind in OTHER_OP:
        yield "op", partial(_set_op, OTHER_OP[kind])
    if kind == "TRANSPOSE":
        yield "reshape-for-transpose", _set_reshape
    if kind in ("SUB", "DIV", "CONCATENATION"):
        yield "swapped", partial(_set_inputs, list(op.inputs[::-1]))
    if kind in ("ADD", "MUL"):
        yield "commuted", partial(_set_inputs, list(op.inputs[::-1]))
    for place, index in enumerate(op.inputs):
        tensor = model.subgraphs[0].tensors[index]
        data = model.buffers[tensor.buffer].data
        if index >= 0 and data is not None and len(data) and tensor.type in DTYPES:
            shape = () if tensor.shape is None else tensor.shape
            array = np.frombuffer(bytes(data), DTYPES[tensor.type]).reshape(shape)
            scales = tensor.quantization and tensor.quantization.scale
            if tensor.type == schema.TensorType.INT8 and scales is not None:
                for name, changed in scale_changes(scales):
                    yield name, partial(_set_scales, index, changed)
            for name, changed in _operand_changes(kind, place, array):
                yield name, partial(_set_operand, place, np.array(changed, array.dtype))


def _operand_changes(kind, place, array):
    if array.dtype != np.int32 or kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        return weight_changes(array)
    if kind in ("MEAN", "SUM", "REDUCE_MAX"):
        return [("axis", array - 1)]
    if kind in ("PAD", "MIRROR_PAD"):
        totals = np.stack([array.sum(1), array.sum(1) * 0], 1)
        return [("padding", totals)]
    if kind == "STRIDED_SLICE" and place == 1 and array.size > 1:
        return [("slice", array ^ np.eye(array.size, dtype=int)[1])]
    return integer_changes(array) if kind in ("STRIDED_SLICE", "SLICE", "GATHER") else []
