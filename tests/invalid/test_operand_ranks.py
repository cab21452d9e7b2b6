"""Sound ONNX ops, each with one of its small operands at another rank."""

import numpy as np
import onnx
from onnx import helper

from tests.targets.runtimes import ask, traced

_ONE, _UNIT = np.int64([1]), np.float32(1)
_VECTOR, _MATRIX = np.float32([1]), np.float32([[1]])
_SOUND = {
    "Clip": [_VECTOR, _UNIT, _UNIT],
    "ConstantOfShape": [_ONE],
    "CumSum": [_VECTOR, np.int64(0)],
    "Expand": [_VECTOR, _ONE],
    "OneHot": [_ONE, np.int64(2), np.float32([0, 1])],
    "Pad": [_VECTOR, np.int64([1, 1]), _UNIT, np.int64([0])],
    "Range": [_UNIT, _UNIT, _UNIT],
    **{f"Reduce{name}": [_MATRIX, _ONE] for name in ("Sum", "Mean", "Max", "Min", "Prod")},
    **{f"Reduce{name}": [_MATRIX, _ONE] for name in ("L1", "L2", "LogSum", "LogSumExp")},
    "ReduceSumSquare": [_MATRIX, _ONE],
    "Reshape": [_MATRIX, _ONE],
    "Resize": [_VECTOR, None, _VECTOR],
    "Slice": [_MATRIX, _ONE, _ONE, _ONE, _ONE],
    "Split": [_VECTOR, _ONE],
    "Squeeze": [_MATRIX, _ONE],
    "Tile": [_VECTOR, _ONE],
    "TopK": [_VECTOR, _ONE],
    "Trilu": [_MATRIX, np.int64(0)],
    "Unsqueeze": [_VECTOR, _ONE],
}


def fed_model(op, operands, has_shapes):
    """And its feeds. Without shapes the loader sees nothing, and so the kernel decides."""
    names = ["" if one is None else f"x{place}" for place, one in enumerate(operands)]
    feeds = {name: np.asarray(one) for name, one in zip(names, operands) if name}
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(one.dtype), one.shape if has_shapes else None
        )
        for name, one in feeds.items()
    ]
    node = helper.make_node(op, names, ["y", "z"][: 1 + (op == "TopK")])
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    return model.SerializeToString(), feeds


def cases():
    for op, operands in _SOUND.items():
        for place in range(op not in ("ConstantOfShape", "Range"), len(operands)):
            if (operand := operands[place]) is not None:
                for rank in range(operand.size > 1, 3):
                    odd = np.reshape(operand, (1, -1)[2 - rank :] if rank else ())
                    changed = [*operands[:place], odd, *operands[place + 1 :]]
                    yield f"{op} {place} at rank {rank}", op, changed


def test_an_error_is_what_the_kernel_refuses():
    names, models = zip(*[(name, rest) for name, *rest in cases()])
    replies = ask(None, [("onnx_run", *fed_model(*one, False)) for one in models])
    refused = {name for name, reply in zip(names, replies) if reply.error}
    errors = {name for name, one in zip(names, models) if traced(fed_model(*one, True)[0]).errors}
    assert (sorted(errors - refused), sorted(refused - errors)) == ([], [])


def test_a_range_of_vectors():
    model, feeds = fed_model("Range", [np.float32([1, 2])] * 3, True)
    assert ask(None, [("onnx_run", model, feeds)])[0].error and traced(model).errors
