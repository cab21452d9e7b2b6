"""TFLite's table, from what LiteRT's kernels say as they prepare the dialect's own test cases."""

import copy
import re
from collections import defaultdict
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.dialects.tflite.building import DTYPES, interpreted, new_model
from tests.dialects.tflite.test_against_litert import CASES, built
from tests.schemas.probing import accepted_states, is_for_kernels, row
from tests.schemas.spelling import line
from tracer.dialects.loaders import PROBED_TYPES
from tracer.formats.tflite.enums import OPERATORS

SOURCE = f"LiteRT {version('ai-edge-litert')}"
NEWEST = 99  # an op's versions add kernels, and do not change which types must agree
_OF_TYPES = re.compile(r"(?i)type|(FLOAT|INT)\d|BOOL|is_\w*(int|float)")
_MOST_TENSORS = 5
# The types of data, weights, bias and result in the quantised forms of a layer.
_FORMS = [
    ("int8", "int8", "int32", "int8"),
    ("uint8", "uint8", "int32", "uint8"),
    ("int16", "int8", "int64", "int16"),
    ("int16", "int8", "int32", "int16"),
    ("int16", "int16", "int64", "int16"),
    ("uint8", "uint8", "int32", "int16"),
    ("float32", "int8", "float32", "float32"),
    ("float16", "float16", "float16", "float16"),
]
_LAYERS = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_LSTM = "W W W W W W W W W W W float32 float32 float32 float32 W float32"
_SUPPRESSION = "float32 int32 float32 float32"
# The operands behind float32 data, in ops that have state, complex results or too many tensors to
# probe. test_recurrent.py holds these against the kernels.
AFTER_FLOATS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": f"{_LSTM} {_LSTM}",
    "BIDIRECTIONAL_SEQUENCE_RNN": "W W float32 float32 W W float32",
    "LSTM": _LSTM,
    "NON_MAX_SUPPRESSION_V4": _SUPPRESSION,
    "NON_MAX_SUPPRESSION_V5": f"{_SUPPRESSION} float32",
    "RFFT2D": "int32",
    "RNN": "W W float32",
    # A diagonal recurrent weight stays float32 among quantised ones.
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _LSTM.replace("W W W W W W W W", "W W W W R R R R", 1),
    "UNIDIRECTIONAL_SEQUENCE_RNN": "W W float32",
}
_BY_HAND = {
    "EMBEDDING_LOOKUP_SPARSE": "| :int32 :int32 :int32 :float32 | | |",
    # XNNPACK takes starts and sizes of two types, if they are constants.
    "SLICE": "| :T :U :V | :T | T=any U=int32,int64 V=int32,int64 |",
    "UNPACK": "| :T | :T* | T=any |",
}


class Single:
    """One operator of a case, which can be written alone with any types."""

    def __init__(self, net, operator, shapes):
        self.operator, self.code = operator, net.model.operatorCodes[operator.opcodeIndex]
        self.op, self.shapes = OPERATORS[self.code.builtinCode], shapes
        self.indices = [index for index in (*operator.inputs, *operator.outputs) if index >= 0]
        self.count = len(self.indices) - len(operator.outputs)
        tensors = [net.table.tensors[index] for index in self.indices]
        self.dtypes = tuple(DTYPES[tensor.type] for tensor in tensors)
        self.data = [net.model.buffers[tensor.buffer].data for tensor in tensors]
        self.is_plain = (
            PROBED_TYPES.issuperset(self.dtypes)
            and len(tensors) <= _MOST_TENSORS
            and -1 not in operator.inputs[: self.count]
            and not any(tensor.isVariable for tensor in tensors)
        )

    def written(self, dtypes, is_quantised=True):
        net, made = new_model(), []
        for place, (index, dtype) in enumerate(zip(self.indices, dtypes)):
            fields = {"scale": [1.0]} if is_quantised and "int" in dtype else {}
            shape = self.shapes[index]
            if self.data[place] is not None:
                array = self.data[place].view(self.dtypes[place]).reshape(shape)
                made.append(net.constant(array.astype(dtype), **fields))
            elif place < self.count:
                made.append(net.input(*shape, dtype=dtype, **fields))
            else:
                made.append(net.tensor(shape, dtype, **fields))
        operator = copy.copy(self.operator)
        left_out = [-1] * (len(operator.inputs) - self.count)
        operator.opcodeIndex, operator.inputs = 0, made[: self.count] + left_out
        operator.outputs = made[self.count :]
        net.model.operatorCodes.append(self.code)
        net.table.operators.append(operator)
        net.returns(*operator.outputs)
        return net

    def accepts(self, dtypes):
        file = self.written(dtypes).file()
        words = refusal(file)
        if not words or not _OF_TYPES.search(words) or not refusal(file, OpResolverType.AUTO):
            return True
        return "int" in "".join(dtypes) and not refusal(self.written(dtypes, False).file())


def _load(file, resolver):
    try:
        Interpreter(model_content=file, experimental_op_resolver_type=resolver).allocate_tensors()
    except (RuntimeError, ValueError) as error:
        return str(error) or "refused"
    return ""


@cache
def _worker():
    return ProcessPoolExecutor(1, get_context("fork"))


def refusal(file, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    """What LiteRT says against a file. Some kernels crash on a type that they do not expect."""
    try:
        return _worker().submit(_load, file, resolver).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        return "crashed"


@cache
def singles():
    """By op, sound operators for each number of operands that the cases have."""
    found = defaultdict(dict)
    for name in CASES:
        for seed in range(8):
            net, _ = built(name, seed)
            try:
                details = interpreted(net.file()).get_tensor_details()
            except (RuntimeError, ValueError):
                continue
            shapes = {tensor["index"]: tensor["shape"].tolist() for tensor in details}
            for operator in net.table.operators if len(net.model.subgraphs) == 1 else ():
                one = Single(net, operator, shapes)
                if one.is_plain and one.count and not re.match("CUSTOM|STABLEHLO", one.op):
                    # A layer's options, such as its groups, decide which types it takes.
                    draw = seed % 3 if one.op in _LAYERS else 0
                    found[one.op].setdefault((one.count, draw), one)
    return {
        op: [kinds[key] for key in sorted(kinds)[-4 if op in _LAYERS else -2 :]]
        for op, kinds in found.items()
    }


OPS = sorted({*singles(), *AFTER_FLOATS, *_BY_HAND})


def lines(op):
    if op in _BY_HAND:
        yield f"{op} 1 {_BY_HAND[op]}"
    elif op in AFTER_FLOATS:
        ports = ["float32", *AFTER_FLOATS[op].split()]
        variables = dict.fromkeys(filter(str.isupper, ports))
        yield line(op, 1, [f":{one}" for one in ports], (), variables)
        yield line(op, 1, [":T"], (), {"T": PROBED_TYPES - {"float32"}})
    else:
        yield from _probed_lines(op)


def _probed_lines(op):
    states = set()
    for one in singles()[op]:
        seeds = [one.dtypes]
        if op in _LAYERS:
            for data, weights, bias, result in _FORMS:
                operands = ("int32", weights, data, bias) if op[0] == "T" else (data, weights, bias)
                seeds.append((*operands[: one.count], result))
        found = accepted_states(seeds, one.accepts, is_deep=op not in _LAYERS)
        states |= {(state[: one.count], state[one.count :]) for state in found}
    if op in _LAYERS[:-1]:
        taken = {state[0][0] for state in states}
        for data in sorted(taken):
            yield row(op, 1, sorted(state for state in states if state[0][0] == data))
        # Other data has no kernel, which is no fault of the file unless the weights differ too.
        yield line(op, 1, [":T", ":T"], (), {"T": PROBED_TYPES - taken})
    elif states:
        is_variadic = op in ("ADD_N", "CONCATENATION", "PACK")
        yield row(op, 1, sorted(states), is_variadic=is_variadic, is_open=is_for_kernels)
