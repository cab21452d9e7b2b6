"""One node whose operands are all fed at run time, held against onnxruntime's results."""

import numpy as np
import onnxruntime
from onnx import helper

from tests import values

_OPSETS = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]


def numbers(*shape, seed=0):
    """Halves from -1.5 to 1.5, so that there are negatives, zeros and ties."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype("float32") / 2


def one_node(op, operands, results=1, **attributes):
    """The model and its feeds. `op` may start with its domain."""
    domain, _, name = op.rpartition(".")
    names = ["" if one is None else f"x{index}" for index, one in enumerate(operands)]
    feeds = {name: np.asarray(one) for name, one in zip(names, operands) if name}
    outputs = [f"y{index}" for index in range(results)]
    inputs = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape)
        for key, one in feeds.items()
    ]
    node = helper.make_node(name, names, outputs, domain=domain, **attributes)
    infos = list(map(helper.make_empty_tensor_value_info, outputs))
    if "MultiHeadAttention" in op and results == 4:
        infos[3].type.tensor_type.elem_type = inputs[0].type.tensor_type.elem_type
    graph = helper.make_graph([node], "g", inputs, infos)
    return helper.make_model(graph, opset_imports=_OPSETS, ir_version=10), feeds


def evaluated(folder, model, feeds):
    """The evaluator's results, with every attribute accounted for."""
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    trace = values.sized_trace(path, list(feeds.values()))
    assert not [one for one in trace.findings if one.severity == "error"]
    assert not [visit.unread for visit in trace.visits() if visit.unread]
    evaluator = values.evaluator_of(trace, list(feeds.values()))
    return [evaluator.value(ref) for ref in trace.graph.outputs]


def in_runtime(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def assert_same_values(folder, op, operands, results=1, tolerance=1e-5, **attributes):
    model, feeds = one_node(op, operands, results, **attributes)
    expected = in_runtime(model, feeds)
    for found, wanted in zip(evaluated(folder, model, feeds), expected, strict=True):
        assert found is not None
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)
