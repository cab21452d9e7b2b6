"""Corners of the syntax, modules in logs, and text that is broken."""

import io
import json
import random
import textwrap

import numpy as np
import pytest
from rich.console import Console
from rich.panel import Panel
from rich.text import Text

from tracer.formats.detect.identify import identify
from tracer.formats.source import Choices, Source
from tracer.formats.stablehlo import read
from tracer.ir.constant import Absent, Quantization
from tracer.ir.errors import InputError
from tracer.ir.types import Declared, Interval
from tracer.wire.mlir.weights import without_weights

WEIGHTS = bytes(range(96))
MODULE = f"""\
#loc1 = loc("net.py":3:7)
module @net attributes {{mhlo.num_replicas = 1 : i32}} {{
  func.func public @main(%arg0: tensor<2x4xf32> {{mhlo.sharding = "{{replicated}}"}}) -> tensor<2xf32> {{
    %w = stablehlo.constant dense<"0x{WEIGHTS.hex()}"> : tensor<4x6xf32>
    %0 = stablehlo.dot_general %arg0, %w, contracting_dims = [1] x [0] : (tensor<2x4xf32>, tensor<4x6xf32>) -> tensor<2x6xf32> loc(#loc2)
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x6xf32>, tensor<f32>) -> tensor<2xf32>
    return %1 : tensor<2xf32>
  }}
}}
#loc2 = loc("dense"(#loc1))
"""  # noqa: E501


def load(text, **choices):
    return read(Source(text.encode()), Choices(**choices))


def constant(text, after=""):
    model = load(f"func.func @main() {{ %0 = stablehlo.constant {text}\n return }}\n{after}")
    return model.graph.nodes[0].outputs[0].constant


def boxed(text, width):
    console = Console(file=io.StringIO(), width=width, force_terminal=True, legacy_windows=False)
    console.print(Panel(Panel(Text(text), border_style="yellow"), border_style="red"))
    return console.file.getvalue()


def broken_at(text, width):
    return "\n".join(
        line[n : n + width] for line in text.splitlines() for n in range(0, len(line), width)
    )


LOGS = {
    "plain": MODULE,
    "windows": MODULE.replace("\n", "\r\n"),
    "markdown": f"It fails on this module:\n```mlir\n{MODULE}```\nAny idea?",
    "timestamps": textwrap.indent(MODULE, "2025-12-20T21:39:07.5767593Z "),
    "logging": textwrap.indent(MODULE, "[2025-12-20 21:39:07,576] [INFO] "),
    "glog": textwrap.indent(MODULE, "I1220 21:39:07.576759  108995 dump.cc:83] "),
    "pytest": textwrap.indent(MODULE, "E       "),
    "colours": textwrap.indent(MODULE, "\x1b[1;32m"),
    "json": json.dumps({"module": MODULE}),
    "terminal": broken_at(MODULE, 80),
    "after a truncated copy": MODULE[:330] + "\nKilled\n" + MODULE,
    "copies": "first\n" + boxed(MODULE, 70) + "again\n" + boxed(MODULE, 150) + MODULE,
    **{f"box of {width}": boxed(MODULE, width) for width in (60, 83, 120)},
}


@pytest.mark.parametrize("name", LOGS)
def test_a_module_is_found_in_a_log(name):
    assert identify(Source(LOGS[name].encode()))[0].reader == "stablehlo"
    nodes = load(LOGS[name]).graph.nodes
    assert [node.name for node in nodes] == ["%w", "%0", "%zero", "%1"]
    assert nodes[0].outputs[0].constant.load() == WEIGHTS
    assert nodes[1].attributes == {
        "lhs_contracting_dimensions": [1],
        "rhs_contracting_dimensions": [0],
    }
    assert str(nodes[1].origin) == "dense (net.py:3)"


def test_several_modules_are_listed_and_one_is_chosen():
    log = f"before\n{MODULE}after\n{MODULE.replace('2x', '5x')}{MODULE}"
    with pytest.raises(InputError, match=r"(?s)2 different.*--module N.*2: line 15.*5x4xf32"):
        load(log)
    assert load(log, module=2).graph.inputs[0].declared.shape == (5, 4)
    with pytest.raises(InputError, match="no module 3"):
        load(log, module=3)


def test_the_entry_is_chosen():
    text = """func.func private @inner() { return }
    func.func @serve() { call @inner() : () -> ()
      return }"""
    assert load(text).graph.name == "serve"
    assert load(text).graph.nodes[0].name == "inner"
    assert load(text, signature="@inner").graph.name == "inner"
    with pytest.raises(InputError, match="no function other; it has @inner, @serve"):
        load(text, signature="other")


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("tensor<*xbf16>", Declared("bfloat16", None)),
        ("tensor<0x?xcomplex<f64>>", Declared("complex128", (0, None))),
        ("tensor<f8E4M3FN>", Declared("float8_e4m3fn", ())),
        ("tensor<?x2xi4, #stablehlo.bounds<7, ?>>", Declared("int4", (Interval(0, 7), 2))),
        (
            "tensor<?xi1, #mhlo.type_extensions<bounds = [3]>>",
            Declared("bool", (Interval(0, 3),)),
        ),
        ("!image", Declared("uint8", (Interval(0, 9), 3))),
        (
            "tuple<tensor<2xf32>, !stablehlo.token>",
            Declared("tuple", None, (Declared("float32", (2,)), Declared("token", ()))),
        ),
    ],
)
def test_types(text, declared):
    aliases = "#few = #stablehlo.bounds<9, ?>\n!image = tensor<?x3xui8, #few>\n"
    model = load(f"{aliases}func.func @main(%x: {text}) {{ return }}")
    assert model.graph.inputs[0].declared == declared


@pytest.mark.parametrize(
    ("text", "dtype", "quantization"),
    [
        ("i8:f32, 5.0e-01:-128", "int8", Quantization((0.5,), (-128,))),
        ("u8<1:255>:f32:0, {2.0, 0.25:3}", "uint8", Quantization((2.0, 0.25), (0, 3), 0)),
    ],
)
def test_quantised_types(text, dtype, quantization):
    model = load(f"func.func @main(%x: tensor<2x!quant.uniform<{text}>>) {{ return }}")
    assert model.graph.inputs[0].declared == Declared(dtype, (2,))
    assert model.graph.inputs[0].quantization == quantization


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        ("dense<[255, -128]> : tensor<2xi8>", (-1, -128)),
        ("dense<> : tensor<0xi32>", ()),
        ("dense<[(1.0, -2.0)]> : tensor<1xcomplex<f32>>", (1 - 2j,)),
        ("dense<0xFF80> : tensor<2xbf16>", (float("-inf"),) * 2),
        ('dense<"0x0F07"> : tensor<2xi4>', (-1, 7)),
        ('dense<"0x05"> : tensor<3xi1>', (True, False, True)),
        ('dense<"0xFEFF"> : tensor<3xi16>', (-2, -2, -2)),
    ],
)
def test_elements(text, elements):
    assert constant(text).elements() == elements


def test_resources_and_elided_constants():
    blobs = '{-# dialect_resources: { builtin: { w: "0x0400000001000200" } } #-}'
    assert constant("dense_resource<w> : tensor<2xi16>", blobs).elements() == (1, 2)
    for text in ("dense_resource<__elided__>", "dense_resource<w>", "dense<...>"):
        assert isinstance(constant(f"{text} : tensor<2xi16>").payload, Absent)


def test_an_element_type_of_endless_width_has_no_size():
    assert constant(f'dense<"0x00"> : tensor<2xf{"3" * 5000}>').byte_count == 0


def test_weights_are_decoded_only_on_demand():
    weights = constant(f'dense<"0x{"XY" * 400}"> : tensor<100xf32>')
    with pytest.raises(InputError, match="holds something else"):
        weights.load()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODULE[:300], "truncated"),
        (MODULE.replace("%arg0, %w", "%arg0, %v"), "line 5: stablehlo.dot_general uses %v"),
        (MODULE.replace("dense<0.0>", "dense<[0.0, 1.0]>"), "has 2 elements"),
        ("func.func @main() { cf.br ^gone\n^other: return }", "no such block"),
        ("func.func @main() {" + '"a.b"() ({' * 5000, "nested too deeply"),
        (MODULE.replace("dense<0.0>", 'dense<"a">'), "holds something else"),
        (MODULE.replace("<0.0> : tensor<f32>", "<256> : tensor<i8>"), "holds something else"),
        ("func.func private @declared()", "no MLIR function with a body"),
    ],
)
def test_broken_text_is_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_mangled_text_raises_nothing_but_input_errors():
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        start = rng.randrange(len(MODULE))
        junk = rng.choice(["", *'<>(){}[]"%^#:,=x9 \n'])
        try:
            load(MODULE[:start] + junk + MODULE[start + rng.choice([0, 1, 5, 40]) :])
        except InputError:
            refused += 1
    assert 0 < refused < 1500


@pytest.mark.parametrize(
    "spelling", ['dense<"0x{hex}">', "dense<{listed}>", "dense_resource<blob>"], ids=str
)
def test_a_large_weight_stays_in_the_file_and_reads_the_same(spelling):
    def module(last):
        numbers = np.array([*range(999), last], "<i4")
        digits = numbers.tobytes().hex()
        value = spelling.format(hex=digits, listed=numbers.tolist())
        return (
            f"module {{ func.func @main() {{\n%w = stablehlo.constant {value} : tensor<1000xi32>\n"
            "return } }\n"
            f'{{-# dialect_resources: {{ builtin: {{ blob: "0x04000000{digits}" }} }} #-}}\n'
        )

    assert len(without_weights(module(7).encode())[0]) < 300
    for text in (
        module(7),
        f"first:\n{module(7)}again:\n{module(7)}",
        repr(module(7).replace("\n", "\n  ")),
    ):
        assert load(text).graph.nodes[0].outputs[0].constant.elements() == (*range(999), 7)
    if "resource" not in spelling:
        with pytest.raises(InputError, match="2 different modules"):
            load(module(7) + module(8))
