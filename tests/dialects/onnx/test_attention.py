"""Attention, rotary embedding and cache writes give onnxruntime's values."""

import tracemalloc

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.dialects.onnx.fed import assert_same_values, evaluated, numbers, one_node

QUERY, KEY, VALUE = numbers(2, 4, 3, 8), numbers(2, 2, 5, 8), numbers(2, 2, 5, 6)
PAST = [numbers(2, 2, 2, 8), numbers(2, 2, 2, 6)]
KEPT = np.tri(3, 5, -1, dtype=bool)  # the first query has no key
MASKS = {
    "none": None,
    "boolean": KEPT,
    "additive": numbers(2, 1, 3, 5),
    "infinite": np.where(KEPT, 0, -np.inf).astype("float32"),
    "lowest": np.where(KEPT, 0, np.finfo("float32").min).astype("float32"),
}
SETTINGS = [{}, {"is_causal": 1}, {"scale": 0.7, "softcap": 1.5, "softmax_precision": 1}]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_masks(tmp_path, mask, settings):
    assert_same_values(tmp_path, "Attention", [QUERY, KEY, VALUE, MASKS[mask]], **settings)


def test_the_lowest_half_hides_a_key(tmp_path):
    operands = [QUERY, KEY, VALUE, np.where(KEPT, 0, -65504)]
    assert_same_values(tmp_path, "Attention", [x.astype("float16") for x in operands], 1, 5e-3)


@pytest.mark.parametrize("mode", range(4))
def test_a_cache_and_the_scores(tmp_path, mode):
    operands = [QUERY, KEY, VALUE, numbers(3, 7), *PAST]
    settings = {"qk_matmul_output_mode": mode, "softcap": 2.0, "is_causal": int(mode != 2)}
    assert_same_values(tmp_path, "Attention", operands, 4, **settings)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_lengths_of_flat_operands(tmp_path, is_causal):
    operands = [numbers(2, 3, 32), numbers(2, 5, 16), numbers(2, 5, 12), *[None] * 3, [4, 2]]
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    assert_same_values(tmp_path, "Attention", operands, is_causal=is_causal, **heads)


@pytest.mark.parametrize("window", [(1, -1), (0, 1), (-1, 2)])
def test_windows_agree_with_the_reference(tmp_path, window):
    settings = dict(zip(("left_window_size", "right_window_size"), window))
    model, feeds = one_node("Attention", [QUERY, KEY, VALUE, None, *PAST], **settings)
    model.opset_import[0].version = 25
    expected = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(evaluated(tmp_path, model, feeds), expected, atol=1e-5)


def test_a_long_sequence_never_has_all_of_its_scores_at_once(tmp_path):
    operands = [*[numbers(1, 4, 3000, 4, seed=seed) for seed in range(3)], None, None, None, [3000]]
    tracemalloc.start()
    try:
        assert_same_values(tmp_path, "Attention", operands, is_causal=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 3000 * 3000 * 4


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [0, 4])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [None, [[0, 6, 6], [3, 2, 1]]])
def test_rotary_embedding(tmp_path, interleaved, turned, shape, positions):
    rows = (7,) if positions else (2, 3)
    tables = [numbers(*rows, (turned or 8) // 2, seed=seed) for seed in range(2)]
    settings = {"interleaved": interleaved, "rotary_embedding_dim": turned, "num_heads": 2}
    operands = [numbers(*shape), *tables, positions]
    assert_same_values(tmp_path, "RotaryEmbedding", operands, **settings)


@pytest.mark.parametrize(
    ("mode", "starts"), [("linear", None), ("linear", [3, 1]), ("circular", [4, 13])]
)
@pytest.mark.parametrize("axis", [1, -2, 3])
def test_tensor_scatter(tmp_path, mode, starts, axis):
    cache = numbers(2, 5, 5, 5)
    update = cache.take([4, 0], axis) + 5
    assert_same_values(tmp_path, "TensorScatter", [cache, update, starts], mode=mode, axis=axis)


def test_a_write_past_the_end_has_no_values(tmp_path):
    model, feeds = one_node("TensorScatter", [numbers(1, 3, 2), numbers(1, 2, 2), [2]])
    assert evaluated(tmp_path, model, feeds) == [None]
