"""The MLIR and OpenVINO readers parse each kind of line or layer once. That must change nothing."""

import random
import re
from pathlib import Path

import pytest

from tracer.formats import openvino, stablehlo
from tracer.formats.openvino import document
from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph
from tracer.wire.mlir import repeats

SAMPLES = Path(__file__).parents[2] / "samples"
MODULE = """module {
  func.func @main(%x: tensor<2x3xf32>, %y: tensor<3x3xf32>) -> tensor<2x3xf32> {
    %a = stablehlo.constant dense<1.0> : tensor<f32> loc(#loc1)
    %b = stablehlo.constant dense<2.0> : tensor<f32> loc(#loc2)
    %0 = stablehlo.broadcast_in_dim %a, dims = [] : (tensor<f32>) -> tensor<2x3xf32> loc(#loc1)
    %1 = stablehlo.broadcast_in_dim %b, dims = [] : (tensor<f32>) -> tensor<2x3xf32> loc(#loc2)
    %2 = stablehlo.custom_call @f(%0) {note = "%d"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    %3 = stablehlo.custom_call @f(%1) {note = "%s"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    %4 = stablehlo.add %2, %3 : tensor<2x3xf32>
    %5 = stablehlo.add %4, %x : tensor<2x3xf32>
    %6 = stablehlo.add %5, %x : tensor<2x3xf32>
      loc(#loc2)
    %7 = stablehlo.add %6, %y : tensor<2x3xf32>
    %8 = stablehlo.add %7, %7 : tensor<2x3xf32>
    return %8 : tensor<2x3xf32>
  }
}
#loc0 = loc("net.py":3:1)
#loc1 = loc("first"(#loc0))
#loc2 = loc("second"(#loc0))
"""


def read(reader, text):
    return reader.read(Source(text.encode()), Choices())


def contents(item):
    """All that a reader made, as data that can be compared."""
    if not isinstance(item, Graph):
        return item
    return [
        (
            (node.name, node.op, node.rule, node.version, node.label, node.origin),
            [value.id for value in node.inputs],
            [(one.id, one.name, one.aliases, one.declared) for one in node.outputs],
            [one.constant and one.constant.elements() for one in node.outputs],
            {key: contents(value) for key, value in node.attributes.items()},
        )
        for node in item.nodes
    ]


def outcome(reader, text):
    try:
        model = read(reader, text)
    except InputError as error:
        return str(error)
    return contents(model.graph), [notice.message for notice in model.notices]


def damaged(text, count):
    choose = random.Random(0)
    for _ in range(count):
        at = choose.randrange(len(text))
        yield text[:at] + choose.choice(["", "9", "%", '"', "\n", ">", "//", ","]) + text[at + 1 :]


def test_like_lines_keep_their_own_values_and_locations():
    model = read(stablehlo, MODULE)
    a, b, first, second, *calls, _, _, late, _, _ = model.graph.nodes
    assert [one.outputs[0].constant.elements() for one in (a, b)] == [(1.0,), (2.0,)]
    assert first.attributes is second.attributes
    assert [str(one.origin) for one in (first, second)] == ["first (net.py:3)", "second (net.py:3)"]
    assert [call.attributes["note"] for call in calls] == ["%d", "%s"]
    assert late.origin.names == ("second",)
    (notice,) = model.notices
    assert notice.message == "line 13 takes %y for 2x3xf32, and it has another shape"


def test_damaged_mlir_reads_as_if_every_line_were_parsed(monkeypatch):
    texts = [MODULE, *damaged(MODULE, 400)]
    remembered = [outcome(stablehlo, text) for text in texts]
    monkeypatch.setattr(repeats, "_LINE", re.compile("(?!)"))
    assert remembered == [outcome(stablehlo, text) for text in texts]


def layer(number, op, data, names=""):
    fused = f'<attribute name="fused_names" version="0" value="source{number}" />'
    return (
        f'<layer id="{number}" name="n&amp;{number}" type="{op}" version="opset1"><data {data} />'
        f'<rt_info>{fused}</rt_info><output><port id="0" precision="FP32" names="{names}">'
        "<dim>1</dim></port></output></layer>"
    )


def net(*layers):
    return f'<net version="11"><layers>{"".join(layers)}</layers><edges/></net>'


def test_like_layers_keep_their_own_names_and_offsets(tmp_path):
    stored = 'element_type="u8" shape="1" offset="{}" size="1"'
    layers = [layer(n, "Const", stored.format(n), f"t{n},u&lt;") for n in range(2)]
    (tmp_path / "net.bin").write_bytes(b"\7\x09")
    source = Source(net(*layers).encode(), str(tmp_path / "net.xml"))
    nodes = openvino.read(source, Choices()).graph.nodes
    assert [node.name for node in nodes] == ["n&0", "n&1"]
    assert [node.origin.names for node in nodes] == [("source0",), ("source1",)]
    assert [node.outputs[0].aliases for node in nodes] == [("t0", "u<"), ("t1", "u<")]
    assert [node.outputs[0].constant.elements() for node in nodes] == [(7,), (9,)]


@pytest.mark.parametrize("name", ["offset", "names"])
def test_an_attribute_of_an_op_is_never_taken_for_a_layers_own_value(name):
    layers = [layer(n, "PriorBox", f'step="1" {name}="{n // 2}"') for n in range(3)]
    first, second, third = read(openvino, net(*layers)).graph.nodes
    assert first.attributes is second.attributes
    assert (first.attributes[name], third.attributes[name]) == (0, 1)


def test_a_layer_in_a_comment_is_no_model_for_the_others():
    text = net("<!--", layer(0, "Foo", 'a="1"'), "-->", layer(1, "Foo", 'a="1"'))
    assert [node.name for node in read(openvino, text).graph.nodes] == ["n&1"]


def test_damaged_xml_reads_as_if_every_layer_were_parsed(monkeypatch):
    whole = (SAMPLES / "mobilenet.xml").read_text()
    texts = [whole, *damaged(whole, 120)]
    shortened = [outcome(openvino, text) for text in texts]
    monkeypatch.setattr(document, "shortened", lambda _: None)
    assert shortened == [outcome(openvino, text) for text in texts]
