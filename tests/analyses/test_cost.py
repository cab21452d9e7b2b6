"""MACs and parameters, with torch's own counters as the judge."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from tests.models import at

NET = """g (float[N,4,H,W] x) => (float[?,?,?,?] y) {
    [body/conv] a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
    [body/depthwise] b = Conv<group=6>(a, d)
    [body/up] c = ConvTranspose<strides=[2,2], group=2>(b, t)
    [head/gram] e = Einsum<equation="nchw,ndhw->ncd">(c, c)
    [head/dense] y = MatMul(e, m)
}"""
WEIGHTS = {"w": (6, 4, 3, 3), "d": (6, 1, 3, 3), "t": (6, 5, 2, 2), "m": (10, 7)}


def torch_macs(*shape):
    w, d, t, m = map(torch.ones, WEIGHTS.values())
    with FlopCounterMode(display=False) as counter:
        a = functional.conv2d(torch.ones(shape), w, stride=2, padding=1)
        b = functional.conv2d(a, d, groups=6)
        c = functional.conv_transpose2d(b, t, stride=2, groups=2)
        torch.einsum("nchw,ndhw->ncd", c, c) @ m
    return counter.get_total_flops() // 2


def test_the_mac_formula_agrees_with_torch(model, trace):
    path = model(NET, **WEIGHTS)
    summary = trace.json("summary", path, "--ignore-declared")
    for n, h, w in [(1, 16, 16), (3, 9, 22)]:
        assert at([summary["total"]["macs"]], N=n, H=h, W=w) == [torch_macs(n, 4, h, w)]
    assert summary["total"]["parameters"] == sum(map(np.prod, WEIGHTS.values()))
    assert summary["total"]["parameter_bytes"] == 4 * summary["total"]["parameters"]
    assert {name: one["ops"] for name, one in summary["by_scope"].items()} == {"body": 3, "head": 2}
    log = trace.json(path, "--cost", "--input", "1,4,16,16")
    assert sum(op["macs"] for op in log["ops"]) == torch_macs(1, 4, 16, 16)


def test_a_loop_costs_its_body_for_each_trip(model, trace):
    text = """g (float[2,4] x) => (float[?,?] y) {
        y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[?,?] h)
                => (bool on, float[?,?] next) {
            on = Identity(go)
            next = MatMul(h, w)
        }>
    }"""
    path = model(text, w=(4, 4), trips=np.int64(5), yes=np.bool_(True))
    assert trace.json("summary", path)["total"]["macs"] == 5 * 2 * 4 * 4


def test_the_peak_counts_what_a_skip_connection_keeps_alive(model, trace):
    text = """g (float[N,10] x) => (float[?,?] y) {
        wide = MatMul(x, up)
        [peak] active = Relu(wide)
        narrow = MatMul(active, down)
        y = Add(narrow, x)
    }"""
    path = model(text, up=(10, 100), down=(100, 10))
    summary = trace.json("summary", path)
    assert (summary["peak_op"], summary["peak_activation_bytes"]) == ("peak", "840*N")
    assert "840 B at peak" in trace("summary", path, "--dim", "N=1").out


@pytest.mark.parametrize("name", ["mobilenet_saved_model", "mobilenet.xml", "unet.pb"])
def test_a_weight_counts_where_it_is_applied_and_not_where_it_is_read(trace, samples, name):
    by_op = trace.json("summary", samples / name)["by_op"]
    readers = {"VarHandleOp", "ReadVariableOp", "Identity", "Convert"} & by_op.keys()
    assert readers and not any(by_op[op]["parameters"] for op in readers)
    assert "Conv" in max(by_op, key=lambda op: by_op[op]["parameters"])
