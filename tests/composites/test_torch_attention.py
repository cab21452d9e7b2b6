"""Attention and writes to a cache have the values that PyTorch gives."""

from itertools import product

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.composites.checking import drawn
from tests.dialects.aten.calls import Call, assert_agrees, computed

A = torch.ops.aten


def tensor(*shape, seed=0):
    return torch.from_numpy(drawn(*shape, seed=seed))


def assert_has_values(op, *args, count=None, **kwargs):
    truths = tree_leaves(
        op(*[one.clone() if torch.is_tensor(one) else one for one in args], **kwargs)
    )
    call = Call(op, args, kwargs, len(truths))
    assert not [visit.unread for visit in call.trace.visits() if visit.unread]
    for ref, truth in zip(call.results[:count], truths):
        np.testing.assert_allclose(computed(ref), truth.numpy(), 1e-4, 1e-5, strict=True)


KEPT = tensor(2, 1, 3, 5) > 0
KEPT[0, 0, 1] = False  # a query that sees nothing
MASKS = {
    "none": {},
    "causal": {"is_causal": True},
    "booleans": {"attn_mask": KEPT},
    "numbers": {"attn_mask": tensor(3, 5)},
    "infinite": {"attn_mask": torch.where(KEPT, 0, -torch.inf)},
    "lowest": {"attn_mask": torch.where(KEPT, 0, torch.finfo().min)},
}


@pytest.mark.parametrize(("mask", "heads", "scale"), list(product(MASKS, (4, 2, 1), (None, 0.7))))
def test_scaled_dot_product_attention(mask, heads, scale):
    parts = tensor(2, 4, 3, 6), tensor(2, heads, 5, 6, seed=1), tensor(2, heads, 5, 6, seed=2)
    options = MASKS[mask] | {"scale": scale}
    grouped = options | {"enable_gqa": heads == 2}
    assert_has_values(A.scaled_dot_product_attention.default, *parts, **grouped)
    assert_agrees(A.scaled_dot_product_attention.default, parts, grouped)
    assert_has_values(A._scaled_dot_product_attention_math.default, *parts, **grouped)
    if mask != "booleans":
        flash = A._scaled_dot_product_flash_attention_for_cpu.default
        assert_has_values(flash, *parts, count=1, **options)


@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 3)])
def test_attention_has_any_number_of_leading_axes(batch):
    parts = tensor(*batch, 5, 4), tensor(3, 4), tensor(*batch, 3, 2)
    assert_has_values(A.scaled_dot_product_attention.default, *parts, is_causal=True)


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize(
    ("shape", "kind"), [(None, None), ((3, 3), 0), ((2, 3), 1), ((2, 2, 3, 3), 2)]
)
def test_fused_multi_head_attention(shape, kind, average):
    hidden = shape and (tensor(*shape) > 0) & (torch.arange(3) > 0)
    data = [tensor(2, 3, 4, seed=seed) for seed in range(3)]
    weights = tensor(12, 4), tensor(12), tensor(4, 4), tensor(4)
    op = A._native_multi_head_attention.default
    assert_has_values(op, *data, 4, 2, *weights, hidden, True, average, kind)


CACHE, ROWS, PLACES = tensor(2, 3, 6, 4), tensor(2, 3, 2, 4), torch.tensor([4, 1])


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (A.index_put.default, ([None, None, PLACES], ROWS)),
        (A.index_put.default, ([None, None, -PLACES], ROWS[:1])),
        (A.index_put.default, ([None, None, 0 * PLACES], ROWS, True)),
        (A.index_put.default, ([torch.arange(2), None, PLACES], ROWS[:, :, 0])),
        (A.index_put.default, ([CACHE[..., 0] > 0], ROWS[0, 0, 0])),
        (A.index_copy.default, (2, PLACES, ROWS)),
        (A.index_copy.default, (-2, PLACES, ROWS)),
        (A.index_add.default, (2, 0 * PLACES, ROWS)),
        (A.slice_scatter.default, (ROWS, 2, 3, 5)),
        (A.select_scatter.default, (ROWS[:, :, 0], 2, -1)),
        (A.scatter.src, (2, PLACES[:, None].expand(2, 3, 2, 4), ROWS)),
    ],
    ids=lambda one: getattr(one, "__name__", ""),
)
def test_a_write_to_a_cache(op, args):
    assert_has_values(op, CACHE, *args)


@pytest.mark.parametrize("ends", [[2, 3, 6], [0, 6, 6]])
def test_the_product_of_grouped_experts(ends):
    ends = torch.tensor(ends, dtype=torch.int32)
    assert_has_values(A._grouped_mm.default, tensor(6, 4), tensor(3, 4, 8), ends)


def test_the_statistics_of_a_layer_norm():
    assert_has_values(A.native_layer_norm.default, CACHE, [6, 4], None, None, 0.1)
