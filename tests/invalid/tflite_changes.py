"""One change in a sound TFLite model, judged by LiteRT up to the allocation of its tensors."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.dialects.tflite.building import interpreted, schema
from tests.dialects.tflite.test_against_litert import CASES, built
from tests.invalid.verdicts import Trial, attempt

OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name[0] != "_"}


def loader_verdict(file):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES

    def load():
        Interpreter(model_content=file, experimental_op_resolver_type=kernels).allocate_tensors()

    return attempt(load, lambda _: interpreted(file))


def version(r, net, op):
    code = net.model.operatorCodes[op.opcodeIndex]
    code.version = r.choice([-1, 0, 1])  # a high one is only newer than the runtime
    return f"version {code.version}"


def option(r, net, op):
    options = op.builtinOptions
    name = r.choice([k for k, v in vars(options).items() if type(v) is int] if options else [])
    setattr(options, name, r.choice([0, -1, 9]))
    return f"{name} = {getattr(options, name)}"


def no_options(r, net, op):
    op.builtinOptions, op.builtinOptionsType = None, 0
    return "no options"


def wiring(r, net, op):
    way = r.choice(["more", "fewer", "results", "in place", "range"])
    if way == "more":
        op.inputs += op.inputs[-1:] * 4
    elif way == "fewer":
        del op.inputs[-1]
    elif way == "results":
        op.outputs.append(net.tensor([1]))
    elif way == "in place":
        op.outputs[0] = net.table.outputs[0] = op.inputs[0]
    else:
        op.inputs[0] = 999
    return way


def weight(r, net, op):
    tensor = r.choice([one for one in net.table.tensors if one.buffer])
    buffer, way = net.model.buffers[tensor.buffer], r.choice(["short", "long", "scales", "axis"])
    if way in ("short", "long"):
        buffer.data = np.tile(buffer.data, 2)[: len(buffer.data) + (4 if way == "long" else -1)]
    else:
        count = tensor.shape[0] + 2
        zeros = [0] * r.choice([0, 1, count])
        axis = -1 * (way == "axis")
        tensor.quantization = schema.QuantizationParametersT(
            scale=[1.0] * count, zeroPoint=zeros, quantizedDimension=axis
        )
    return f"a weight, {way}"


CHANGES = [version, option, option, no_options, wiring, wiring, wiring, weight]


def trial(r, folder):
    net, _ = built(r.choice(sorted(CASES)), r.randrange(1000))
    if loader_verdict(net.file())[0] != "runs":
        return None
    op = r.choice(net.table.operators)
    name = OPS[net.model.operatorCodes[op.opcodeIndex].builtinCode]
    if name == "CUSTOM":  # an application may bring a kernel of its own
        return None
    try:
        change = f"{name}: {r.choice(CHANGES)(r, net, op)}"
    except IndexError:
        return None
    (folder / "model.tflite").write_bytes(net.file())
    return Trial(change, folder / "model.tflite", *loader_verdict(net.file()))
