"""ONNX's own node tests, and models on both sides of each limit that the table states by hand."""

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


_CONSTANT = re.compile(r"(\w+(?:\[[\d,]*\])?)?(\{.*?\})")


def special_cases():
    """Each line of onnx_cases.txt has an opset, the inputs, and one op.

    `{1, 2}` is a constant vector. Another shape or type goes ahead of it, as in `float{0.5}`.
    """
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        opset, inputs, op = line.split(" | ")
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
        yield line, model.SerializeToString(), feeds


def _ones(kind):
    sizes = [one.dim_value for one in kind.shape.dim]
    return np.ones(sizes, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
