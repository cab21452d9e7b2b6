"""Writes TFLite files with the official schema module, which is far quicker than converting."""

import re

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tracer
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read
from tracer.formats.tflite.options import options_of

UNIONS = {
    slot: {code: name for name, code in vars(union).items() if name[0] != "_"}
    for slot, union in {3: schema.BuiltinOptions, 11: schema.BuiltinOptions2}.items()
}
DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name[0] != "_"}


def camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def type_code(dtype):
    return getattr(schema.TensorType, dtype.upper())


def ints(values):
    return np.array(values, np.int32)


def ones(*shape):
    return np.ones(shape, np.float32)


class Subgraph:
    """Tensors are indices. An operand may also be an array, or None where it is left out."""

    def __init__(self, model, name):
        self.model = model
        self.index = len(model.subgraphs)
        self.table = schema.SubGraphT([], [], [], [], name)
        self.choices = {}  # for an input, the numbers that it may be fed
        model.subgraphs.append(self.table)

    def subgraph(self, name=None):
        return Subgraph(self.model, name)

    def tensor(self, shape=(), dtype="float32", scale=None, zero_point=(0,), axis=0, **fields):
        index = len(self.table.tensors)
        fields.setdefault("name", f"t{index}")
        if scale is not None:
            fields["quantization"] = schema.QuantizationParametersT(
                scale=scale, zeroPoint=list(zero_point), quantizedDimension=axis
            )
        self.table.tensors.append(schema.TensorT(list(shape), type_code(dtype), **fields))
        return index

    def input(self, *shape, dtype="float32", among=None, **fields):
        self.table.inputs.append(self.tensor(shape, dtype, **{"hasRank": True, **fields}))
        self.choices[self.table.inputs[-1]] = among
        return self.table.inputs[-1]

    def dtype_of(self, tensor):
        return DTYPES[self.table.tensors[tensor].type]

    def state(self, *shape):
        return self.tensor(shape, isVariable=True)

    def stored(self, buffer, shape, dtype="float32", **fields):
        self.model.buffers.append(buffer)
        return self.tensor(shape, dtype, buffer=len(self.model.buffers) - 1, **fields)

    def constant(self, array, **fields):
        buffer = schema.BufferT(np.frombuffer(array.tobytes(), np.uint8))
        return self.stored(buffer, array.shape, array.dtype.name, **fields)

    def op(self, op, *operands, out="float32", custom=None, **options):
        """`out` is a dtype or a tensor, or a list of them, and the result is alike."""
        operator = schema.OperatorT(len(self.model.operatorCodes))
        number = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        name = None if hasattr(schema.BuiltinOperator, op) else op
        version = 2 if op == "BROADCAST_TO" else 1  # LiteRT registers no first version of it
        code = schema.OperatorCodeT(min(number, 127), name, version, number)
        self.model.operatorCodes.append(code)
        operator.inputs = [self._operand(operand) for operand in operands]
        operator.outputs = [
            self.tensor((), each) if isinstance(each, str) else each
            for each in (out if isinstance(out, list) else [out])
        ]
        operator.customOptions = None if custom is None else list(custom)
        if (kind := options_of(op)) is not None:
            table = getattr(schema, UNIONS[kind.slot][kind.code] + "T")()
            enums = {field.name: field.names for field in kind.fields}
            for key, value in options.items():
                named = enums[key] and isinstance(value, str)
                setattr(table, camel(key), enums[key].index(value) if named else value)
            union = "builtinOptions" if kind.slot == 3 else "builtinOptions2"
            setattr(operator, union, table)
            setattr(operator, union + "Type", kind.code)
        self.table.operators.append(operator)
        self.returns(*operator.outputs)
        return list(operator.outputs) if isinstance(out, list) else operator.outputs[0]

    def _operand(self, operand):
        if operand is None:
            return -1
        return self.constant(operand) if isinstance(operand, np.ndarray) else operand

    def returns(self, *tensors):
        """Sets the outputs, which are otherwise those of the last op."""
        self.table.outputs = list(tensors)

    def signature(self, key, inputs, outputs):
        maps = [[schema.TensorMapT(*pair) for pair in each.items()] for each in (inputs, outputs)]
        self.model.signatureDefs.append(schema.SignatureDefT(*maps, key, self.index))

    def file(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def new_model(name="main"):
    model = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])
    return Subgraph(model, name)


def interpreted(file, feeds=None):
    """The interpreter after one run, by default on all ones, with LiteRT's own kernels only."""
    interpreter = Interpreter(
        model_content=file,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for place, given in enumerate(interpreter.get_input_details()):
        value = feeds[place] if feeds else np.ones(given["shape"], given["dtype"])
        interpreter.set_tensor(given["index"], value)
    interpreter.invoke()
    return interpreter


def traced(net, **options):
    model = read(Source(net.file()), Choices())
    return tracer.trace(model, **{"ignore_declared": True, **options}).to_json()


def results(document):
    return {tensor["id"]: tensor for op in document["ops"] for tensor in op["outputs"]}


def errors(document):
    return [found for found in document["diagnostics"] if found["severity"] == "error"]
