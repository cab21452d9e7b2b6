"""The fused attention ops and rotary embeddings give the values of their CPU kernels."""

from functools import partial

import numpy as np
import pytest

from tests.dialects.onnx.fed import assert_same_values, evaluated, in_runtime, numbers, one_node

LOWEST = float(np.finfo("float32").min)
int32 = partial(np.array, dtype="int32")
TOKENS = [numbers(2, 3, 8, seed=seed) for seed in range(3)]
PAST = [numbers(2, 2, 2, 4, seed=seed) for seed in range(2)]
# For a batch of 2, 3 queries and 5 keys.
MASKS = {
    "none": None,
    "lengths": int32([4, 0]),
    "lengths and more": int32([4, 9, 0, 0, 0, 0, 0, 0]),
    "padded": int32([[1, 2, 1, 0, -1], [0, 0, 0, 0, 1]]),
    "by query": int32(numbers(2, 3, 5) > 0),
}
SETTINGS = [
    {},
    {"unidirectional": 1, "scale": 0.3, "mask_filter_value": -2.0},
    {"unidirectional": 1, "mask_filter_value": LOWEST},
]
# Beside the usual filler of -10000, a float32 resolves a score to a thousandth.
MASKED_TOLERANCE = 3e-3


@pytest.fixture
def check(tmp_path):
    return lambda op, *more, **settings: assert_same_values(
        tmp_path, f"com.microsoft.{op}", *more, **settings
    )


@pytest.mark.parametrize("mask", [*MASKS, "ends and starts", "one column"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_attention(check, mask, settings):
    masks = MASKS | {"ends and starts": int32([4, 2, 1, 3]), "one column": int32([[0], [1]])}
    operands = [TOKENS[0], numbers(8, 24) / 2, numbers(24), masks[mask], np.stack(PAST)]
    check("Attention", operands, 2, MASKED_TOLERANCE, num_heads=2, **settings)


def test_attention_with_uneven_widths_and_a_bias(check):
    operands = [TOKENS[0], numbers(8, 18), numbers(18), None, None, numbers(1, 2, 3, 3)]
    check("Attention", operands, num_heads=2, qkv_hidden_sizes=[8, 8, 2])


def test_quantised_attention(check):
    codes = [(numbers(*shape) * 8 + 100).astype("uint8") for shape in ((2, 3, 8), (8, 24))]
    scales, zero = [np.float32(0.1), np.float32(0.05)], np.uint8(100)
    operands = [*codes, numbers(24), *scales, int32([5, 3]), zero, zero, np.stack(PAST)]
    check("QAttention", operands, 2, num_heads=2, unidirectional=1)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("bias", [None, numbers(2, 1, 3, 5)], ids=["plain", "biased"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_multi_head_attention(check, mask, bias, settings):
    operands = [*TOKENS, numbers(24), MASKS[mask], bias, *PAST]
    check("MultiHeadAttention", operands, 4, MASKED_TOLERANCE, num_heads=2, **settings)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("shape", [(2, 5, 8), (2, 2, 5, 4)])
def test_cross_attention(check, shape, settings):
    operands = [TOKENS[0], numbers(*shape), numbers(*shape, seed=1), numbers(24), MASKS["padded"]]
    check("MultiHeadAttention", operands, 1, MASKED_TOLERANCE, num_heads=2, **settings)


def test_decoding_in_a_buffer(check):
    token, buffers = [one[:, :1] for one in TOKENS], [numbers(2, 2, 6, 4, seed=n) for n in (0, 1)]
    masks, past = [int32([[1, 0, 1], [0, 1, 1]]), numbers(1, 2, 1, 3)], int32([2])
    check("MultiHeadAttention", [*token, numbers(24), *masks, *buffers, past], 3, num_heads=2)
    operands = [*token, *masks, *buffers, past, None, None, numbers(24)]
    shared = {"past_present_share_buffer": 1, "output_qk": 1, "mask_filter_value": -3.0}
    check("DecoderMaskedMultiHeadAttention", operands, 4, num_heads=2, scale=0.4, **shared)
    check("DecoderMaskedMultiHeadAttention", [token[0], *buffers], num_heads=2)


def grouped(lengths, new, held, total, is_packed=False):
    batch = len(lengths)
    parts = [numbers(batch, new, width, seed=seed) for seed, width in enumerate((64, 32, 32))]
    parts = [np.concatenate(parts, 2), None, None] if is_packed else parts
    pasts = [None if held is None else numbers(batch, 2, held, 16, seed=n) for n in (0, 1)]
    return [*parts, *pasts, int32(lengths) - 1, int32(total)]


GROUPED = {
    "padded prompt": grouped([4, 2], 4, None, 4),
    "prompt in a buffer": grouped([4, 1], 4, 7, 4),
    "packed prompt": grouped([3, 4], 4, 0, 4, is_packed=True),
    "token": grouped([6, 3], 1, 5, 6),
    "token in a buffer": grouped([2, 5], 1, 7, 5, is_packed=True),
    "second prompt": grouped([7], 3, 4, 7),
}
HEADS = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize("step", GROUPED)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"causal": 0, "qk_output": 2},
        {"local_window_size": 2},
        {"softcap": 1.5, "qk_output": 1},
        {"scale": 0.1, "smooth_softmax": 1},
    ],
    ids=str,
)
def test_grouped_attention(check, step, settings):
    check("GroupQueryAttention", GROUPED[step], 3 + ("qk_output" in settings), **HEADS, **settings)


@pytest.mark.parametrize("step", GROUPED)
@pytest.mark.parametrize(("interleaved", "has_positions"), [(0, False), (1, False), (0, True)])
def test_grouped_attention_with_rotation_bias_and_sinks(check, step, interleaved, has_positions):
    operands = GROUPED[step]
    batch, new, _ = operands[0].shape
    positions = np.arange(batch * new)[::-1].reshape(batch, new) if has_positions else None
    more = [numbers(12, 8), numbers(12, 8, seed=1), positions, numbers(1, 4, new, int(operands[6]))]
    settings = {"do_rotary": 1, "rotary_interleaved": interleaved}
    check("GroupQueryAttention", [*operands, *more, numbers(4)], 3, **HEADS, **settings)


def test_grouped_attention_on_padded_chunks(tmp_path):
    tables = [numbers(12, 8), numbers(12, 8, seed=1)]
    operands = [*grouped([5, 3], 3, 8, 8), *tables, *[None] * 7, int32([2, 3])]
    model, feeds = one_node("com.microsoft.GroupQueryAttention", operands, 3, do_rotary=1, **HEADS)
    found, expected = evaluated(tmp_path, model, feeds), in_runtime(model, feeds)
    found[0][0, 2] = expected[0][0, 2] = 0  # the kernel leaves a row of padding unwritten
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_grouped_attention_on_the_cache_of_another_layer(check):
    query, key, value, *rest = grouped([5, 4], 1, 5, 5)
    operands = [query, key[:, :0], value[:, :0], *rest, numbers(12, 8), numbers(12, 8, seed=1)]
    check("GroupQueryAttention", operands, 3, do_rotary=1, **HEADS)


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [[2], [[0, 6, 6], [3, 2, 1]]])
@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (4, {"scale": 2.0}),
        (4, {"interleaved": 1, "num_heads": 2, "is_packed_batching": 1}),
        (2, {"rotary_embedding_dim": 4, "num_heads": 2}),
        (4, {"rotary_embedding_dim": 4, "num_heads": 2, "interleaved": 1}),
    ],
    ids=str,
)
def test_rotary_embedding(check, shape, positions, columns, settings):
    tables = [numbers(7, columns, seed=seed) for seed in range(2)]
    check("RotaryEmbedding", [numbers(*shape), positions, *tables], **settings)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
def test_multimodal_rotary_embedding(check, layout, shape):
    operands = [
        numbers(*shape),
        np.arange(18).reshape(3, 2, 3) % 7,
        numbers(7, 6),
        numbers(7, 6) + 1,
    ]
    settings = {"mrope_section": [3, 2, 1], "mrope_layout": layout, "interleaved": layout}
    check("MRotaryEmbedding", operands, num_heads=2, rotary_embedding_dim=12, scale=2.0, **settings)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("heads", "keys", "values"), [(4, 2, 2), (2, 2, 4), (2, 1, 2)])
def test_linear_attention(check, rule, heads, keys, values):
    parts = [numbers(2, 3, heads * 4), numbers(2, 3, keys * 4) / 2, numbers(2, 3, values * 5)]
    decay = -abs(numbers(2, 3, values * (4 if rule == "gated" else 1))) if "gated" in rule else None
    rate = numbers(2, 3, values if rule == "delta" else 1) if "delta" in rule else None
    operands = [*parts, numbers(2, values, 4, 5), decay, rate]
    settings = {"q_num_heads": heads, "kv_num_heads": values, "scale": 0.3 * (rule == "linear")}
    check("LinearAttention", operands, 2, update_rule=rule, **settings)


def test_linear_attention_gate(check):
    check("LinearAttentionGate", [TOKENS[0], numbers(8), numbers(8, seed=1), TOKENS[1]], 2)
