"""Attention and rotary embedding have the values of OpenVINO, Core ML, LiteRT and ncnn."""

from itertools import product

import numpy as np
import pytest
from ai_edge_litert.interpreter import InterpreterWithCustomOps
from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer
from flatbuffers import flexbuffers

from tests.composites.checking import assert_gives, drawn
from tests.dialects.mil import programs as mil
from tests.dialects.ncnn import oracle as ncnn
from tests.dialects.openvino.oracle import core, loaded
from tests.dialects.openvino.writer import Input, Net
from tests.dialects.tflite.building import new_model

QUERY, KEY, VALUE = drawn(2, 4, 3, 8), drawn(2, 4, 5, 8), drawn(2, 4, 5, 8, seed=1)
KEPT = (drawn(2, 1, 3, 5) > 0) | (np.arange(5) == 2)
NONE_KEPT = KEPT & (np.arange(3)[:, None] > 0)
HALF_TURN = np.eye(6, k=3) - np.eye(6, k=-3)
HALF = np.float32(0.5)
MORE = {
    "nothing": [],
    "booleans": [KEPT],
    "numbers": [drawn(3, 5)],
    "a scalar mask": [np.float32(0), HALF],
    "a scale": [drawn(1, 4, 1, 5), -HALF],
    "a vector of one scale": [KEPT, HALF[None]],
    "sinks": [KEPT, HALF, drawn(1, 4, 1, 1)],
    "no key for a query": [NONE_KEPT],
    "infinite": [np.where(NONE_KEPT, 0, -np.inf).astype("float32")],
}


@pytest.mark.parametrize(
    ("more", "causal", "is_fed"), list(product(MORE, (False, True), (False, True)))
)
def test_openvino(more, causal, is_fed, tmp_path):
    net, feeds = Net(), [QUERY, KEY, VALUE, *MORE[more] * is_fed]
    operands = [Input(one.shape, one.dtype.name) for one in feeds] + MORE[more] * (not is_fed)
    net.result(net.add("ScaledDotProductAttention", 13, operands, {"causal": causal}))
    compiled = core().compile_model(loaded(net), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_gives(net.save(tmp_path), feeds, compiled(list(map(np.asarray, feeds))).to_tuple())


@pytest.mark.parametrize("mask", [None, KEPT, drawn(3, 5)], ids=["none", "booleans", "numbers"])
def test_mil(mask, tmp_path):
    given = {"query": QUERY, "key": KEY, "value": VALUE}
    given |= {} if mask is None else {"attn_mask": mask}
    arguments = {name: mil.Fed(one) for name, one in given.items()}
    folded, _ = mil.one_op("scaled_dot_product_attention", arguments, 18, folded=True)
    program, arrays = mil.one_op("scaled_dot_product_attention", arguments, 18)
    (ours,) = mil.computed(mil.save_program(program, tmp_path, 18), arrays)
    np.testing.assert_allclose(ours, folded.functions["main"].outputs[0].val, 1e-4, 1e-5)


@pytest.mark.parametrize(("heads", "scale"), list(product((4, 2, 1), (None, 0.75))))
def test_litert(heads, scale, tmp_path):
    parts = QUERY[:1], KEY[:1, :heads], VALUE[:1, :heads]
    feeds = [*[part.swapaxes(1, 2).copy() for part in parts], drawn(1, 1, 3, 5)]
    net, options = new_model(), flexbuffers.Dumps({"scale": scale} if scale else {})
    operands = [net.input(*one.shape) for one in feeds]
    result = net.tensor(feeds[0].shape)
    net.op("odml.scaled_dot_product_attention", *operands, out=result, custom=options)
    interpreter = InterpreterWithCustomOps([GenAIOpsRegisterer], model_content=net.file())
    interpreter.allocate_tensors()
    for operand, array in zip(operands, feeds):
        interpreter.set_tensor(operand, array)
    interpreter.invoke()
    (tmp_path / "m.tflite").write_bytes(net.file())
    assert_gives(tmp_path / "m.tflite", feeds, [interpreter.get_tensor(result)])


HEADS = [[4, 5, 3], [2, 6, 3], [2, 6, 7]]


@pytest.mark.parametrize(
    "case",
    [
        ncnn.Case("SDPA", HEADS),
        ncnn.Case("SDPA 5=1 6=0.3", [*HEADS, [5, 6]]),
        ncnn.Case("SDPA 5=1", [*HEADS, [4, 5, 6]]),
        ncnn.Case("SDPA 5=1", [*HEADS, [1, 5, 6]]),
        ncnn.Case("MultiHeadAttention 0=4 1=2 2=24 3=6 4=6", [[5, 6]]),
        ncnn.Case("MultiHeadAttention 0=4 1=2 2=16 5=1 6=0.3", [[5, 4], [6, 4], [2, 5, 6]]),
        *[
            ncnn.Case(f"RotaryEmbed 0={interleaved}", [data, table, table])
            for interleaved in (0, 1)
            for data in ([2, 5, 8], [5, 8])
            for table in ([5, 4], [5, 8], [7, 6])
        ],
    ],
    ids=lambda case: f"{case.layer} {case.shapes}",
)
def test_ncnn(case, tmp_path):
    path, feeds = case.write(tmp_path), case.feeds()
    assert_gives(path, list(feeds.values()), ncnn.run(path, feeds, ["y0"]))


@pytest.mark.parametrize(("columns", "gathers", "is_fused"), list(product((6, 3), (0, 1), (0, 1))))
def test_openvino_s_rotary_embedding(columns, gathers, is_fused, tmp_path):
    """The runtime loads this op from no file, so the values are those of its kernel's formula."""
    places = np.int32([[4, 0, 2], [1, 1, 6]]) if gathers else np.arange(3)[None]
    tables = [drawn(1, 1, 7, columns, seed=seed) for seed in (1, 2)]
    cos, sin = (np.tile(table[0, 0][places][:, None], 6 // columns) for table in tables)
    expected = QUERY.copy()
    expected[..., :6] = QUERY[..., :6] * cos + np.dot(QUERY[..., :6], HALF_TURN) * sin
    config = {"rotary_ndims": 6, "cos_sin_ndims": columns, "gather_position_arg_id": 3 * gathers}
    config |= {"input_trans0213": bool(is_fused), "slice_start": 0, "slice_stop": 8 * is_fused}
    data = np.concatenate([QUERY, -QUERY], -1).swapaxes(1, 2) if is_fused else QUERY
    net, attributes = Net(), {f"config.{name}": one for name, one in config.items()}
    operands = [Input(data.shape), *tables, *[places] * gathers]
    net.result(net.add("RoPE", "ie_internal_opset", operands, attributes))
    assert_gives(net.save(tmp_path), [data], [expected])
