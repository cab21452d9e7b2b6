"""Drawn sizes and arguments: a call is an error exactly when PyTorch refuses it."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dialects.aten.calls import Call, assert_agrees
from tracer.dialects.aten.promotion import result_type
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

aten = torch.ops.aten
axis, small, flag = st.integers(-3, 3), st.integers(1, 3), st.booleans()
bound = st.none() | st.integers(-6, 6)


def ints(low, high, fewest, most=None):
    return st.lists(st.integers(low, high), min_size=fewest, max_size=most or fewest)


def tensor(*sizes):
    """Each size is a range; with none, a few small axes."""
    shapes = st.tuples(*[st.integers(*size) for size in sizes]) if sizes else ints(1, 3, 1, 3)
    return shapes.map(lambda shape: torch.randn(shape, generator=torch.manual_seed(0)))


def indices(*sizes):
    return tensor(*sizes).map(lambda one: torch.zeros_like(one, dtype=torch.int64))


image, pair, pads = tensor((1, 2), (2, 2), (1, 7), (1, 7)), ints(1, 3, 2), ints(0, 2, 2)
kernel, none = tensor((2, 4), (1, 2), (1, 3), (1, 3)), st.none()
transposed = tensor((2, 3), (1, 2), (1, 3), (1, 3))
matrices = tensor((1, 2), (2, 3), (2, 3))

CALLS = {
    aten.add.Tensor: (tensor(), tensor()),
    aten.add_.Tensor: (tensor(), tensor()),
    aten.copy_.default: (tensor(), tensor()),
    aten.matmul.default: (tensor(), tensor()),
    aten.bmm.default: (matrices, matrices),
    aten.addmm.default: (tensor(), tensor((2, 3), (2, 2)), tensor((2, 3), (2, 3))),
    aten.linear.default: (tensor(), tensor((2, 3), (1, 3)), none | tensor((2, 3))),
    aten.reshape.default: (tensor(), st.lists(st.sampled_from([-1, 1, 2, 3]), max_size=3)),
    aten.expand.default: (tensor(), st.lists(st.sampled_from([-1, 1, 2, 3]), max_size=4)),
    aten.repeat.default: (tensor(), ints(0, 2, 1, 4)),
    aten.flatten.using_ints: (tensor(), axis, axis),
    aten.squeeze.dim: (tensor(), axis),
    aten.unsqueeze.default: (tensor(), axis),
    aten.transpose.int: (tensor(), axis, axis),
    aten.permute.default: (tensor(), ints(-2, 2, 1, 3)),
    aten.select.int: (tensor(), axis, axis),
    aten.slice.Tensor: (image, axis, bound, bound, st.integers(0, 3)),
    aten.narrow.default: (image, axis, axis, st.integers(0, 4)),
    aten.split_with_sizes.default: (tensor(), ints(0, 2, 1, 3), axis),
    aten.unfold.default: (image, axis, small, small),
    aten.diagonal.default: (tensor(), axis, axis, axis),
    aten.cat.default: (st.lists(tensor((1, 2), (1, 2)), min_size=1, max_size=3), axis),
    aten.stack.default: (st.lists(tensor((1, 2), (2, 2)), min_size=1, max_size=3), axis),
    aten.constant_pad_nd.default: (tensor(), ints(0, 2, 2, 5)),
    aten.reflection_pad2d.default: (image, ints(0, 3, 4)),
    aten.sum.dim_IntList: (tensor(), ints(-2, 2, 0, 2), flag),
    aten.topk.default: (tensor(), small, axis),
    aten.gather.default: (tensor((1, 3), (1, 3)), axis, indices()),
    aten.scatter.src: (matrices, axis, indices((1, 2), (1, 3), (1, 3)), matrices),
    aten.index.Tensor: (tensor(), st.lists(indices((1, 3)), min_size=1, max_size=3)),
    aten.layer_norm.default: (tensor(), ints(1, 3, 1, 2)),
    aten.pixel_shuffle.default: (tensor((1, 2), (3, 9), (1, 2), (1, 2)), small),
    aten.conv2d.default: (image, kernel, none, pair, pads, pair, st.integers(1, 2)),
    aten.conv_transpose2d.input: (image, transposed, none, pair, pads, pads, st.just(1), pair),
    aten.max_pool2d.default: (image, pair, pair, ints(0, 1, 2), pair, flag),
    aten.avg_pool2d.default: (image, pair, pair, ints(0, 1, 2), flag, flag),
    aten.adaptive_avg_pool2d.default: (image, pair),
    aten.im2col.default: (image, pair, pair, pads, pair),
    aten.upsample_nearest2d.vec: (image, none, st.sampled_from([[0.5, 2.0], [1.5, 0.75]])),
}


@pytest.mark.parametrize("op", CALLS, ids=str)
@settings(max_examples=40)
@given(data=st.data())
def test_a_call_fails_exactly_when_torch_refuses_it(op, data):
    args = data.draw(st.tuples(*CALLS[op]))
    try:
        op(*[one.clone() if isinstance(one, torch.Tensor) else one for one in args])
    except (RuntimeError, IndexError, ValueError):
        call = Call(op, args, {}, 1)
        # oneDNN's kernel, which takes larger batches, gives an empty result where this one refuses.
        may_run = op is aten.conv_transpose2d.input and 0 in (call.results[0].fact.shape or ())
        assert call.errors or may_run
    else:
        assert_agrees(op, args)


def test_types_promote_as_in_torch():
    names = (
        "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
    )
    pairs = [(True, True), (2, 2), (1.5, 1.5), (1j, "1j")]
    for name, shape in itertools.product(names.split(), [(), (2,)]):
        pairs.append((torch.ones(shape, dtype=getattr(torch, name)), Ref(Fact(name, shape))))
    for (first, mine), (second, other) in itertools.product(pairs, pairs):
        assert f"torch.{result_type([mine, other])}" == str(torch.result_type(first, second))
