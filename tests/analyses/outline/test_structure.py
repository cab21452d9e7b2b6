"""Layers, skips, scopes and repeats; and what holds of every outline."""

import random
from math import pi

import pytest

from tests.analyses.outline.stacks import WIDTH, Net, counted, decoder, outlined, told
from tracer.formats.detect import find_models
from tracer.render.outline.document import blocks_json
from tracer.render.outline.lanes import lanes
from tracer.render.outline.text import outline_lines
from tracer.render.outline.words import description, label
from tracer.render.style import TextStyle


def layer_norm(net, x):
    centred = net.Sub(x, net.ReduceMean(x, [-1]))
    return net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), [-1]), 1e-5)))


def tanh_gelu(net, x):
    cubic = net.Add(x, net.Mul(net.Pow(x, 3.0), 0.044715))
    return net.Mul(net.Mul(x, 0.5), net.Add(net.Tanh(net.Mul(cubic, (2 / pi) ** 0.5)), 1.0))


@pytest.mark.parametrize(
    ("spelling", "text"),
    [
        (layer_norm, "layer norm"),
        (Net.rms_norm, "RMS norm"),
        (tanh_gelu, "GELU (tanh)"),
        (lambda n, x: n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5), "GELU"),
        (lambda n, x: n.Mul(x, n.Sigmoid(x)), "SiLU"),
        (lambda n, x: n.Mul(x, n.Sigmoid(n.Mul(x, 1.702))), "activation"),
        (lambda n, x: n.Mul(x, n.Add(n.Erf(x), 2.0)), "activation"),
        (lambda n, x: n.Div(n.Mul(x, n.Clip(n.Add(x, 3.0), 0.0, 6.0)), 6.0), "hard swish"),
        (lambda n, x: n.Clip(x, 0.0, 6.0), "ReLU6"),
        (lambda n, x: n.Max(x, 0.0), "ReLU"),
    ],
)
def test_a_function_in_pieces_is_one_block(tmp_path, spelling, text):
    net = Net(x=["N", 8, WIDTH])
    blocks = outlined(net.save(tmp_path, spelling(net, "x"))).root.blocks
    assert [*map(description, blocks)] == [text]


def test_ops_that_differ_in_an_attribute_are_named_apart(tmp_path):
    net = Net(x=[1, 4])
    y = net.Clip(net.dense(net.Clip("x", min=0.0, max=6.0), 4, 4), min=-1.0, max=1.0)
    blocks = outlined(net.save(tmp_path, y, opset=10)).root.blocks
    assert [*map(description, blocks)] == ["ReLU6", "dense, 4, clip"]


def test_a_resnet_without_names(tmp_path):
    net = Net(x=["N", 3, 32, 32])
    x, width = net.Relu(net.conv("x", 3, 8, 7, 2)), 8
    for outputs in (16, 16, 16, 16, 32, 32, 32):
        stride = 1 + (outputs != width)
        main = net.conv(net.Relu(net.conv(x, width, outputs, 3, stride)), outputs, outputs)
        short = x if outputs == width else net.conv(x, width, outputs, 1, stride)
        x, width = net.Relu(net.Add(short, main)), outputs
    blocks = blocks_json(outlined(net.save(tmp_path, x), is_scrambled=True))
    assert [(one["repeat"], one["description"], *one["outputs"]) for one in blocks] == [
        (1, "conv 7x7, stride 2, 8 out, batch norm, ReLU", ["N", 8, 16, 16]),
        (1, "projected residual: conv 3x3, 3x3", ["N", 16, 8, 8]),
        (3, "residual: conv 3x3, 3x3", ["N", 16, 8, 8]),
        (1, "projected residual: conv 3x3, 3x3", ["N", 32, 4, 4]),
        (2, "residual: conv 3x3, 3x3", ["N", 32, 4, 4]),
    ]


def test_the_skips_of_a_unet_nest_and_show_as_lanes(tmp_path):
    net = Net(x=[1, 1, 16, 16])
    top = net.conv("x", 1, 2)
    middle = net.conv(top, 2, 4, stride=2)
    x = net.conv(middle, 4, 8, stride=2)
    for skip, inputs, outputs in ((middle, 12, 4), (top, 6, 2)):
        x = net.Concat(net.Resize(x, "", [1.0, 1.0, 2.0, 2.0]), skip, axis=1)
        x = net.conv(x, inputs, outputs)
    outline = outlined(net.save(tmp_path, x))
    outer, inner = [block for block in outline.root.walk() if block.kind == "skip"]
    assert inner.parent is outer
    drawn = [line[:5].rstrip() for line in outline_lines(outline, TextStyle())][1:]
    assert drawn == ["o", "+-o", "| +-o", "| | o", "| o-'", "| o", "| o", "o-'", "o"]


def test_a_scope_is_one_block_wherever_the_file_has_its_ops(tmp_path):
    net, ends = Net(x=[1, 4]), {"/left": "x", "/right": "x"}
    for width in (5, 6, 7):
        for scope, x in ends.items():
            net.scope = f"{scope}/to{width}"
            ends[scope] = net.dense(x, width - 1, width + (scope == "/left") * (width == 7))
    blocks = outlined(net.save(tmp_path, *ends.values())).root.blocks
    assert [(label(block), block.size) for block in blocks] == [("left", 3), ("right", 3)]
    assert blocks[0].blocks[0].path == "left.to5"


def test_sizes_are_tucked_into_the_first_layer_and_leave_it_a_copy(tmp_path):
    net, x = Net(x=["N", 4]), "x"
    target = net.Concat(net.Gather(net.Shape(x), [0]), [4], axis=0)
    for _ in range(4):
        x = net.Tanh(net.dense(net.Reshape(x, target), 4, 4))
    outline = outlined(net.save(tmp_path, x))
    (repeat,) = outline.root.blocks
    assert [copy.size for copy in repeat.blocks] == [6, 3, 3, 3]
    assert told(outline, "shapes") == ["sizes and masks, 3 ops"]


def test_tied_weights(tmp_path):
    net = Net(x=[1, 5])
    table = net.random(30, 4)
    y = net.MatMul(net.Gather(table, net.Cast("x", to=7)), net.Transpose(table))
    blocks = outlined(net.save(tmp_path, y)).root.blocks
    assert [*map(description, blocks)] == ["lookup, 30 x 4", "dense, 30, tied to the lookup"]


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_with_any_scopes_keeps_its_ops_in_an_order_that_runs(tmp_path, seed):
    rng, net, made = random.Random(seed), Net(x=["N", 4, 4]), ["x"]
    ops = [
        lambda a, b: net.dense(a, 4, 4),
        lambda a, b: net.Reshape(a, net.Shape(b)),
        lambda a, b: net.Softmax(a),
        lambda a, b: net.Sigmoid(a),
        lambda a, b: net.Transpose(a, perm=[0, 2, 1]),
        lambda a, b: net.Odd(a, b, domain="mine"),
        lambda a, b: net.MatMul(net.Softmax(net.MatMul(a, b)), rng.choice(made)),
        *[net.Add, net.Mul, net.MatMul],
    ]
    for _ in range(60):
        net.scope = "".join(rng.choices(["/a", "/b", "/c"], k=rng.randrange(3) * (seed % 2)))
        made.append(rng.choice(ops)(*rng.choices(made[-2 - seed % 40 // 4 :], k=2)))
    outline = outlined(net.save(tmp_path, made[-1], made[30]))
    kinds = [block.kind for block in outline.root.walk()]
    assert counted(blocks_json(outline)) == kinds.count("attention")
    assert all(len(line) <= 80 for line in outline_lines(outline, TextStyle(width=80)))


def test_the_samples(samples):
    paths = [path for path in find_models(str(samples)) if "troubles" not in path]
    assert len(paths) > 8
    for path in paths:
        assert 1 < len([*outline_lines(outlined(path), TextStyle(width=80))]) <= 40


def test_many_unlike_layers_still_fit(tmp_path):
    net, x = Net(x=[1, 1]), "x"
    for width in range(1, 301):
        x = net.Tanh(net.MatMul(x, net.ConstantOfShape([width, width + 1])))
    assert len([*outline_lines(outlined(net.save(tmp_path, x)), TextStyle())]) <= 100


def test_a_narrow_screen_loses_no_trait_of_an_attention(tmp_path):
    net, y = decoder(3)
    lines = [*outline_lines(outlined(net.save(tmp_path, y)), TextStyle(width=64))]
    assert max(map(len, lines)) <= 64
    assert all(word in "".join(lines) for word in ("3 x layers.{0..2}", "(2 kv)", "causal"))


@pytest.mark.parametrize(
    ("sources", "most", "drawn"),
    [
        ([[], [0], [1]], 6, ["o", "o", "o"]),
        ([[-1], [0], [1, -1]], 6, ["+-o", "| o", "o-'"]),
        ([[], None, [0], [0], [2, 3]], 6, ["o", "|", "+-o", "o |", "o-'"]),
        ([[], [0], [1], [2, 0, 1]], 2, ["o", "+-o", "o-+", "*-'"]),
    ],
)
def test_lanes(sources, most, drawn):
    assert [text.rstrip() for text in lanes(sources, most)] == drawn


def shown_shapes(outline):
    return [outline.result(block).fact.shape for block in outline.root.blocks]


def test_a_layer_shows_its_own_shape_and_not_a_later_reshape_or_slice(tmp_path):
    net = Net(x=[1, 3, 4, 4], y=[5, 4])
    flat = net.Flatten(net.conv("x", 3, 2))
    half = net.Slice(net.dense("y", 4, 24), [0], [12], [1])
    outline = outlined(net.save(tmp_path, flat, half))
    assert shown_shapes(outline) == [(1, 2, 4, 4), (5, 24)]
    assert [one["outputs"] for one in blocks_json(outline)] == [[[1, 32]], [[5, 12]]]


def test_reshapes_that_undo_those_ahead_of_a_layer_count(tmp_path):
    net = Net(x=[2, 5, 4], y=[1, 6, 7, 3])
    rows = net.Reshape(net.dense(net.Reshape("x", [10, 4]), 4, 24), [2, 5, 24])
    image = net.Transpose(net.conv(net.Transpose("y", perm=[0, 3, 1, 2]), 3, 2), perm=[0, 2, 3, 1])
    outline = outlined(net.save(tmp_path, net.Reshape(rows, [2, 5, 4, 6]), net.Flatten(image)))
    assert shown_shapes(outline) == [(2, 5, 24), (1, 6, 7, 2)]


@pytest.mark.parametrize("has_names", [True, False])
def test_the_halves_of_a_siamese_network_fold(tmp_path, has_names):
    net, ends = Net(a=[1, 4], b=[1, 4]), []
    weights = {"/first": net.random(4, 5), "/second": net.random(5, 6)}
    for x in "ab":
        for net.scope, matrix in weights.items():
            x = net.Tanh(net.MatMul(x, matrix))
        ends.append(x)
    net.scope = ""
    outline = outlined(net.save(tmp_path, net.Sub(*ends)), is_scrambled=not has_names)
    halves, _ = outline.root.blocks
    assert (halves.repeat, description(halves)) == (2, "dense, dense, side by side")


def test_a_loop_that_adds_one_tensor_in_each_iteration_folds(tmp_path):
    net = Net(x=[1, 4])
    x = start = net.dense("x", 4, 6)
    matrix = net.random(6, 6)
    for _ in range(20):
        x = net.Add(net.Tanh(net.MatMul(x, matrix)), start)
    assert [block.repeat for block in outlined(net.save(tmp_path, x)).root.blocks] == [1, 20]


def test_a_table_without_a_terminal_is_at_most_120_wide(tmp_path):
    net, x = Net(x=["a_long_name_for_the_batch", "a_long_name_for_the_length", 4]), "x"
    for width in (5, 6):
        net.scope = f"/{'a_long_name_' * 6}{width}"
        x = net.Tanh(net.dense(x, width - 1, width))
    assert max(map(len, outline_lines(outlined(net.save(tmp_path, x)), TextStyle()))) <= 120
