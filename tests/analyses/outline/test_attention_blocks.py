"""Attention is found however it is spelt, and no trait is claimed that it lacks."""

import numpy as np
import pytest
from onnx import helper

from tests.analyses.outline.stacks import (
    HEADS,
    SIZE,
    WIDTH,
    Net,
    causal,
    counted,
    decoder,
    outlined,
    told,
)
from tracer.render.outline.document import blocks_json

PLAIN = "attention, 4 heads of 6"
LLAMA = "attention, 4 heads (2 kv) of 6, rotary, causal"


@pytest.mark.parametrize("is_scrambled", [False, True])
def test_a_decoder_folds_to_one_layer(tmp_path, is_scrambled):
    net, y = decoder(5)
    repeat, head = blocks_json(outlined(net.save(tmp_path, y), is_scrambled))
    assert (repeat["repeat"], head["description"]) == (5, "dense, 10")
    assert repeat["name"] == ("" if is_scrambled else "layers.{0..4}")
    layers = [one for residual in repeat["blocks"] for one in residual["blocks"]]
    wanted = ["RMS norm", LLAMA, "add", "RMS norm", "gated MLP, 40, SiLU", "add"]
    assert [one["description"] for one in layers] == wanted
    assert layers[4]["parameters"] == 3 * WIDTH * 40
    assert layers[4]["macs"] == f"{8 * 3 * WIDTH * 40}*N"
    assert layers[4]["inputs"] == layers[4]["outputs"] == [["N", 8, WIDTH]]
    assert 5 * repeat["macs_share"] + head["macs_share"] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("keeps", "traits"),
    [
        (None, ""),
        (causal, ", causal"),
        (lambda query, key: (key <= query) & (key > query - 3), ", causal, window 3"),
        (lambda query, key: abs(key - query) <= 2, ""),
        (lambda query, key: key >= query, ""),
        (lambda query, key: key <= query + 1, ""),
        (lambda query, key: (key <= query) | (key < 3), ""),
    ],
)
def test_what_a_mask_says(tmp_path, keeps, traits):
    net = Net(x=[1, 8, WIDTH])
    path = net.save(tmp_path, net.attention("x", keeps=keeps))
    assert told(outlined(path), "attention") == [PLAIN + traits]


def test_layers_whose_masks_differ_are_not_copies(tmp_path):
    def keeps(layer):
        return causal if layer % 2 else lambda query, key: causal(query, key) & (key > query - 3)

    net, y = decoder(6, keeps)
    outline = outlined(net.save(tmp_path, y))
    assert told(outline, "attention") == [f"{LLAMA}, window 3", LLAMA] * 3
    assert blocks_json(outline)[0]["repeat"] == 3
    assert counted(blocks_json(outline)) == 6


def test_a_cache_and_a_second_sequence(tmp_path):
    net = Net(x=[1, "T", WIDTH], memory=[1, "S", WIDTH], past=[1, HEADS, "P", SIZE])
    path = net.save(tmp_path, net.attention(net.attention("x", past="past"), "memory"))
    assert told(outlined(path), "attention") == [f"{PLAIN}, cache", f"cross {PLAIN}"]


def test_keys_from_the_same_tensor_shrunk_are_no_second_sequence(tmp_path):
    net = Net(x=[1, 8, WIDTH])
    y = net.attention("x", net.Slice("x", [0], [8], [1], [2]))
    assert told(outlined(net.save(tmp_path, y)), "attention") == [PLAIN]


def test_a_fused_op_is_one_block_with_its_projections(tmp_path):
    net = Net(x=[1, 8, WIDTH])
    mixed = net.Attention(net.heads("x"), net.heads("x", 1), net.heads("x", 1), is_causal=1)
    y = net.dense(net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [1, 8, WIDTH]), WIDTH, WIDTH)
    outline = outlined(net.save(tmp_path, y, opset=23))
    assert told(outline, "attention") == ["attention, 4 heads (1 kv) of 6, causal"]
    assert [block.kind for block in outline.root.walk()].count("attention") == 1
    assert len(outline.root.blocks) == 1


def test_heads_one_by_one_with_a_softmax_in_pieces(tmp_path):
    net, heads = Net(x=[1, 8, WIDTH]), []
    for _ in range(HEADS):
        query, key, value = (net.dense("x", WIDTH, SIZE) for _ in range(3))
        scores = net.MatMul(query, net.Transpose(key, perm=[0, 2, 1]))
        powers = net.Exp(net.Sub(scores, net.ReduceMax(scores, [-1])))
        heads.append(net.MatMul(net.Div(powers, net.ReduceSum(powers, [-1])), value))
    y = net.dense(net.Concat(*heads, axis=2), WIDTH, WIDTH)
    assert told(outlined(net.save(tmp_path, y)), "attention") == [PLAIN]


def test_a_router_is_no_attention(tmp_path):
    net = Net(x=[5, 1, WIDTH])
    experts = net.Concat(*[net.dense("x", WIDTH, WIDTH) for _ in range(3)], axis=1)
    y = net.MatMul(net.Softmax(net.dense("x", WIDTH, 3)), experts)
    outline = outlined(net.save(tmp_path, y))
    assert (told(outline, "attention"), told(outline, "softmax")) == ([], ["softmax"])


def test_a_bias_that_waits_for_the_queries_does_not_split_it(tmp_path):
    net = Net(x=[1, "T", WIDTH])
    query, key, value = (net.heads("x") for _ in range(3))
    length = net.Gather(net.Shape(query), 2)
    bias = net.Gather(net.random(64, 1), net.Range(0, length, 1))
    scores = net.Add(net.MatMul(query, net.Transpose(key, perm=[0, 1, 3, 2])), bias)
    y = net.MatMul(net.Softmax(scores), value)
    first, _ = outlined(net.save(tmp_path, net.Add(y, bias))).root.blocks
    assert (first.kind, first.traits) == ("attention", {"heads": HEADS, "head_size": SIZE})


def test_in_the_bodies_of_a_branch_and_a_loop(tmp_path):
    def body(scope):
        inner = Net()
        inner.scope, inner.weights = scope, net.weights
        y = inner.attention("x")
        inner.weights = []
        return inner.graph(y)

    net = Net(x=[1, 8, WIDTH])
    test = net.Greater(net.ReduceSum("x", keepdims=0), 0.0)
    chosen = net.If(test, then_branch=body("/then"), else_branch=body("/else"))
    turn = body("/turn")
    turn.input.append(helper.make_tensor_value_info("i", 7, []))
    turn.input.append(helper.make_tensor_value_info("goes", 9, []))
    turn.output.insert(0, turn.input[1])
    blocks = blocks_json(outlined(net.save(tmp_path, chosen, net.Loop(3, np.True_, body=turn))))
    assert [counted(blocks, kind) for kind in ("attention", "branch", "loop")] == [3, 1, 1]


@pytest.mark.parametrize("fault", ["unknown op", "error", "absent weights"])
def test_in_a_broken_model(tmp_path, fault):
    net, y = decoder(3)
    node = next(node for node in net.nodes if node.op_type == "Transpose")
    if fault == "unknown op":
        node.op_type, node.domain = "Odd", "mine"
    elif fault == "error":
        node.attribute[0].ints[:] = [0, 2, 3, 1]
    path = net.save(tmp_path, y, save_as_external_data=True, location="weights", size_threshold=512)
    if fault == "absent weights":
        (tmp_path / "weights").unlink()
    outline = outlined(path)
    assert outline.trace.findings or outline.trace.model.missing_files
    assert [counted(blocks_json(outline), kind) for kind in ("attention", "mlp")] == [3, 3]


def test_weights_that_are_arguments(tmp_path):
    net = Net(x=[1, 8, WIDTH])
    y = net.attention("x")
    matrices = [one for one in net.weights if len(one.dims) == 2]
    net.weights = [one for one in net.weights if one not in matrices]
    net.inputs |= {one.name: [*one.dims] for one in matrices}
    (block,) = blocks_json(outlined(net.save(tmp_path, y)))
    assert block["description"] == PLAIN


def test_a_diff_names_and_folds_its_places(tmp_path, trace):
    net, y = decoder(6)
    before = net.save(tmp_path, y)
    for node in net.nodes:
        if node.op_type == "Sigmoid":
            node.op_type = "Tanh"
    assert "layers.{1..5}.mlp" in trace("diff", before, net.save(tmp_path, y, name="b.onnx")).out
    for number, node in enumerate(net.nodes):
        node.name = str(number)
    trace("diff", before, net.save(tmp_path, y, name="c.onnx"))
    assert "in after's MLP 1 of 6" in trace.out
    assert "MLP 2 to 6 of 6" in trace.out
