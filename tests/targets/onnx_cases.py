"""ONNX's own node tests, and models on both sides of each limit that the table states by hand."""
# ruff: noqa: E501

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

_SMALL = 64  # elements


@cache
def node_tests():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = sorted(collect_testcases(), key=lambda case: case.name)
    return [(case.name, case.model, case.data_sets[0][0]) for case in cases]


def with_feeds(model, inputs):
    """A copy whose settings, and inputs that NumPy has no type for, are constants."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graph, feeds = model.graph, {}
    for place, (info, value) in enumerate(zip(list(graph.input), inputs)):
        if info.type.HasField("tensor_type"):
            is_proto = isinstance(value, onnx.TensorProto)
            value = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
            if value.dtype.isbuiltin == 2 or (place and value.size <= _SMALL):
                graph.initializer.append(onnx.numpy_helper.from_array(value, info.name))
                graph.input.remove(info)
                continue
        feeds[info.name] = value
    return model, feeds


def at_most(model, opset):
    """The model at an opset and IR version that old runtimes load; None if it then is invalid."""
    for one in model.opset_import:
        one.version = min(one.version, opset) if one.domain == "" else one.version
    model.ir_version = min(model.ir_version, 9)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return model


def plain_cases(opset=None):
    """Each node test but the long expanded ones, as (name, bytes, feeds)."""
    for name, model, inputs in node_tests():
        if "expanded" not in name:
            model, feeds = with_feeds(model, inputs)
            if opset is None or at_most(model, opset):
                yield name, model.SerializeToString(), feeds


def retyped_cases(opset, dtypes):
    """A node test of each op, with its float32 tensors in each other type that ONNX allows."""
    firsts = {}
    for name, model, inputs in node_tests():
        has_floats = all(isinstance(one, np.ndarray) for one in inputs) and any(
            one.dtype == np.float32 for one in inputs
        )
        if has_floats and len(model.graph.node) == 1:
            firsts.setdefault(model.graph.node[0].op_type, (name, model, inputs))
    for name, original, inputs in firsts.values():
        for dtype in dtypes:
            changed = [(abs(a) + 1).astype(dtype) if a.dtype == np.float32 else a for a in inputs]
            model, feeds = with_feeds(original, changed)
            for info in (*model.graph.input, *model.graph.output):
                if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
                    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
                    info.type.tensor_type.elem_type = code
            if at_most(model, opset):
                yield f"{name} {dtype}", model.SerializeToString(), feeds


# An opset, the inputs, and one op. An input with values is a constant.
_SPECIAL = """
    19 | float[1,2,4] x | Resize<mode="linear">(x, "", {1., 1., 2.})
    19 | float[4] x | Resize<mode="linear">(x, "", {2.})
    19 | float[1,2,4] x | Resize<mode="cubic">(x, "", {1., 1., 2.})
    19 | float[2,2,4,4] x | Resize<mode="linear">(x, "", {1., 2., 2., 2.})
    19 | float[2,4,4,2] x | Resize<mode="linear">(x, "", {1., 2., 2., 1.})
    19 | float[2,4,4,2] x | Resize<mode="cubic">(x, "", {1., 2., 2., 1.})
    19 | float[2,4,4,2] x | Resize<mode="cubic">(x, "", {1., 0.5, 0.5, 1.})
    19 | float[2,4,4,2] x | Resize<mode="cubic", antialias=1>(x, "", {1., 0.5, 0.5, 1.})
    19 | float[1,2,4,4] x | Resize<mode="cubic">(x, "", {1., 1., 2., 2.})
    19 | uint8[1,2,4,4] x | Resize<mode="cubic">(x, "", {1., 1., 2., 2.})
    19 | int32[1,2,4,4] x | Resize<mode="linear">(x, "", {1., 1., 2., 2.})
    19 | float[1,2,2,2,2] x | Resize<mode="linear">(x, "", {1., 1., 2., 2., 2.})
    19 | float[1,2,2,2,2] x | Resize<mode="linear">(x, "", {1., 2., 2., 2., 1.})
    19 | float[1,2,2,2,2,2] x | Resize(x, "", {1., 2., 2., 2., 1., 2.})
    19 | float[1,2,4,4] x | Resize<antialias=1>(x, "", {1., 1., 2., 2.})
    19 | float[1,2,4,4] x | Resize<mode="linear", exclude_outside=1>(x, "", {1., 1., 2., 2.})
    19 | float[1,2,4,4] x | Resize<mode="linear", exclude_outside=1, antialias=1>(x, "", {1., 1., 2., 2.})
    19 | float[1,1,3,3,3,3] x | MaxPool<kernel_shape=[2,2,2,2]>(x)
    19 | float[1,1,3,3,3,3] x | AveragePool<kernel_shape=[2,2,2,2]>(x)
    11 | float[1,1,3,3,3,3] x | AveragePool<kernel_shape=[2,2,2,2]>(x)
    19 | float[1,1,3,3,3,3] x | LpPool<kernel_shape=[2,2,2,2]>(x)
    19 | float[1,1,3,3,3,3] x | GlobalAveragePool(x)
    19 | float[1,1,3,3,3,3] x | GlobalMaxPool(x)
    19 | float[1,1,3,3,3,3] x | GlobalLpPool(x)
    19 | float[1,1,3,3,3] x | GlobalAveragePool(x)
    19 | float[1,3] x | GlobalAveragePool(x)
    19 | float[1,1,4,4] x | MaxPool<kernel_shape=[2,2], pads=[2,0,0,0]>(x)
    19 | float[1,1,4,4] x | AveragePool<kernel_shape=[3,1], pads=[2,0,2,0]>(x)
    19 | float[1,1,4,4] x | AveragePool<kernel_shape=[3,1], pads=[0,0,0,1]>(x)
    19 | float[1,1,3,3,3,3] x, float[1,1,2,2,2,2] w | Conv(x, w)
    19 | float[1,1,3,3,3,3] x, float[1,1,2,2,2,2] w | ConvTranspose(x, w)
    19 | float[1,1,8,8] x, float[1,1,2,2] w | Conv<auto_pad="SAME_UPPER", dilations=[2,2]>(x, w)
    19 | float[1,1,8,8] x, float[1,1,2,2] w | Conv<auto_pad="SAME_UPPER", dilations=[1,1]>(x, w)
    19 | float[1,1,8,8] x, float[1,1,2,2] w | Conv<auto_pad="VALID", pads=[0,0,0,0]>(x, w)
    19 | float[1,1,8,8] x, float[1,1,2,2] w | ConvTranspose<auto_pad="SAME_UPPER", dilations=[2,2]>(x, w)
    19 | float[1,1,8,8] x | MaxPool<kernel_shape=[2,2], auto_pad="SAME_UPPER", dilations=[2,2]>(x)
    19 | float[1,4,3] x | LRN<size=3>(x)
    19 | float[1,4,3,3,3] x | LRN<size=3>(x)
    19 | float[1,4,3,3] x | LRN<size=4>(x)
    19 | float[1,4,3,3] x | LRN<size=3>(x)
    19 | float[2,4] x, float[4] s | InstanceNormalization(x, s, s)
    19 | float[2,4] x | LpNormalization<p=3>(x)
    20 | float[1,1,3] x, float[1,2,1] g | GridSample(x, g)
    20 | float[1,1,3,3,3] x, float[1,2,2,2,3] g | GridSample(x, g)
    20 | float[1,1,3,3,3] x, float[1,2,2,2,3] g | GridSample<mode="cubic">(x, g)
    20 | float[1,1,3,3] x, float[1,2,2,2] g | GridSample<mode="cubic">(x, g)
    19 | float[1,1,3,3] x, float[1,1,2,2] w, float[1,8,2,2] o | DeformConv(x, w, o)
    19 | float[1,1,3] x, float[1,1,2] w, float[1,2,2] o | DeformConv(x, w, o)
    19 | float[3] x | Pad<mode="reflect">(x, {2, 2})
    19 | float[3] x | Pad<mode="wrap">(x, {2, 2})
    19 | float16[3] x | Pad(x, {2, 2})
    19 | int16[3] x | Pad(x, {2, 2})
    19 | float[3] x | Mod(x, x)
    19 | float[3] x | Mod<fmod=1>(x, x)
    19 | float[3] x, uint8[3] e | Pow(x, e)
    19 | float[3] x, float16[3] e | Pow(x, e)
    19 | float16[3] x, int64[1] i | ScatterElements<reduction="add">(x, {0, 1, 2}, x)
    19 | float16[3] x, int64[1] i | ScatterElements<reduction="max">(x, {0, 1, 2}, x)
    19 | float16[1] x, int64[1] i | ScatterElements<reduction="mul">(x, {0}, x)
    19 | float16[2] x, int64[2,1] i | ScatterND<reduction="add">(x, i, x)
    19 | float16[2] x, int64[2,1] i | ScatterND<reduction="max">(x, i, x)
    19 | float16[2] x, int64[2,1] i | ScatterND(x, i, x)
    19 | bool[2] x, int64[2,1] i | ScatterND<reduction="max">(x, i, x)
    19 | double[2,1,3] x, double[1,8,3] w, double[1,8,2] r | LSTM<hidden_size=2>(x, w, r)
    19 | double[2,1,3] x, double[1,6,3] w, double[1,6,2] r | GRU<hidden_size=2>(x, w, r)
    19 | double[2,1,3] x, double[1,2,3] w, double[1,2,2] r | RNN<hidden_size=2>(x, w, r)
    19 | float[2,1,3] x, float[1,8,3] w, float[1,8,2] r | LSTM<hidden_size=2, layout=1>(x, w, r)
    19 | float[2,1,3] x, float[1,8,3] w, float[1,8,2] r | LSTM(x, w, r)
    19 | uint8[2,3] a, uint8[3,2] b, uint8[2] z | MatMulInteger(a, b, z)
    19 | uint8[2,3] a, uint8[3,2] b, uint8[2] z | MatMulInteger(a, b, "", z)
    19 | uint8[1,2,3] a, int8[2,2,1] b | ConvInteger(a, b)
    19 | uint8[1,2,3] a, uint8[2,2,1] b, uint8[2] z | ConvInteger(a, b, "", z)
    19 | int32[3] x, float s, int32 z | DequantizeLinear(x, s, z)
    19 | int32[2,2] x | Gemm(x, x)
    19 | int64[2,2] x | Einsum<equation="ij,jk->ik">(x, x)
    19 | bool[2,2] x | Trilu(x)
    19 | int32[2,2] x | Trilu(x)
    19 | uint8[2,2] x | Trilu(x)
    19 | float16[2,2] x | Trilu(x)
    19 | float[2,2] x | EyeLike<dtype=9>(x)
    19 | float16[2,2] x | RandomNormalLike(x)
    19 | float[2,2] x | RandomUniformLike<dtype=10>(x)
    19 | bool[2] x | Where(x, x, x)
    19 | int64[2] x | ArgMax(x)
    19 | int32[2] x | Unique(x)
    19 | float[1,8,2] x | DFT<inverse=1, onesided=1>(x)
    19 | float[1,8,1] x | DFT<onesided=1>(x)
    19 | float[1,8,2] x | DFT<onesided=1>(x)
    19 | float[2,2,2,2,2,2,2,2,2] x | Transpose(x)
    19 | float[1,4,2,2] x, float[4] s | BatchNormalization(x, s, s, s, s)
    19 | float[1,4,2,2] x, float[2] s | GroupNormalization<num_groups=2>(x, s, s)
    21 | float[1,4,2,2] x, float[4] s | GroupNormalization<num_groups=2>(x, s, s)
    19 | float[1,4,2] x, float[2] s | LayerNormalization<stash_type=11>(x, s)
    19 | float[1,4,2] x, float[4,1] s | LayerNormalization(x, s)
    19 | float[1,4,2] x, float[2] s | LayerNormalization<axis=1>(x, s)
    19 | float[1,4,2] x | MeanVarianceNormalization<axes=[1]>(x)
    19 | int64[2] x | Relu(x)
    18 | int64[2] x | Relu(x)
    18 | double[2] x | Mish(x)
    19 | double[2] x | Mish(x)
    19 | float[1,32] x, uint8[2,1,16] w, float[2] s | com.microsoft.MatMulNBits<K=32, N=2, bits=4, block_size=32>(x, w, s)
    19 | float[1,32] x, uint8[2,1,32] w, float[2] s | com.microsoft.MatMulNBits<K=32, N=2, bits=8, block_size=32>(x, w, s)
    19 | float[1,32] x, uint8[2,1,8] w, float[2] s | com.microsoft.MatMulNBits<K=32, N=2, bits=2, block_size=32>(x, w, s)
    19 | float[1,32] x, uint8[2,1,16] w, float[2] s | com.microsoft.MatMulNBits<K=32, N=2, bits=4, block_size=32>(x, w, s, "", "", s)
    19 | float[1,2,8] x | com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)
    19 | float[2] x | com.example.Mine(x)
    6 | float[2] x | Add(x, x)
    10 | float[1,1,2,2] x | Upsample(x, {1., 1., 2., 2.})
    9 | float[1,1,2,2] x | Upsample(x, {1., 1., 2., 2.})
"""


_CONSTANT = re.compile(r"(\w+(?:\[[\d,]*\])?)?(\{.*?\})")


def special_cases():
    """`{1, 2}` is a constant vector. Another shape or type goes ahead of it: `float{0.5}`."""
    arguments = Path(__file__).with_name("onnx_arguments.txt").read_text("utf-8")
    for line in [*_SPECIAL.strip().splitlines(), *arguments.splitlines()]:
        opset, inputs, op = line.strip().split(" | ")
        stored = []
        while found := _CONSTANT.search(op):
            kind, items = found.groups()
            kind = kind or f"{'float' if '.' in items else 'int64'}[{items.count(',') + 1}]"
            op = op.replace(found[0], f"c{len(stored)}", 1)
            stored.append(f"{kind} c{len(stored)} = {items}")
        head = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1, "com.example": 1]>'
        text = f"{head} g ({inputs}) => (y) <{', '.join(stored)}> {{ y = {op} }}"
        model = onnx.parser.parse_model(text.replace("<> ", ""))
        feeds = {info.name: _ones(info.type.tensor_type) for info in model.graph.input}
        yield line.strip(), model.SerializeToString(), feeds


def _ones(kind):
    sizes = [one.dim_value for one in kind.shape.dim]
    return np.ones(sizes, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
