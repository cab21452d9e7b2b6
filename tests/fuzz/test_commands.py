"""A bad file gives each command a result or a clear error, within limits of time and memory."""

import random
import struct

import numpy as np
import onnx
import pytest

from tests.dialects.tflite.building import new_model, schema, type_code
from tests.formats.test_broken import WRITERS, as_executorch, as_ncnn, as_onnx, as_pbtxt, written
from tests.fuzz.commands import command_lines, fault_of
from tests.fuzz.seeded import faults, models
from tests.fuzz.target import SAMPLES, SEEDS
from tests.models import save
from tracer.meanings.kernels.windows import pooled
from tracer.meanings.layout import Slide
from tracer.steps.evaluator import REFUSALS

# HDF5 starts a process for each command, so those models are left to `make fuzz`.
QUICK = [
    one
    for one in models()
    if one.parent in (SAMPLES, SEEDS) and one.suffix not in (".h5", ".keras")
]


@pytest.mark.parametrize("model", QUICK, ids=lambda one: one.name)
def test_a_damaged_model_stops_no_command(model, tmp_path):
    assert not list(faults(model, 0, tmp_path / "copy"))


@pytest.mark.parametrize("read", ["a", "b", "ghost"])
@pytest.mark.parametrize("write", [*WRITERS, as_ncnn, as_executorch])
def test_a_cycle_or_a_loose_end_stops_no_command(write, read, tmp_path):
    whole, damaged = write(tmp_path / "whole", "x"), write(tmp_path / "damaged", read)
    for words in command_lines(damaged, whole, tmp_path, random.Random(read)):
        assert not fault_of(words), words


@pytest.mark.parametrize("height", [1 << 12, 1 << 16, 1 << 20])
def test_a_small_file_cannot_ask_for_huge_probes(height, samples, tmp_path):
    whole = samples / "mobilenet.tflite"
    old, new = (struct.pack("<3i", size, 32, 3) for size in (32, height))
    tall = written(tmp_path / "tall", whole.read_bytes().replace(old, new))
    assert not fault_of(["diff", whole, tall]) and not fault_of(["diff", tall, whole])


@pytest.mark.parametrize("shape", [f"0,{1 << 40},{1 << 40}", ",".join("1" * 70)])
def test_a_shape_that_numpy_refuses_gets_no_probe(shape, tmp_path):
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = OP(x) }}"
    pair = [save(tmp_path / f"{op}.onnx", text.replace("OP", op)) for op in ("Relu", "Abs")]
    assert not fault_of(["diff", *pair])


def test_damage_in_a_tensor_that_no_op_reads_is_refused(trace, tmp_path):
    net = new_model()
    net.op("ABS", net.input(2))
    net.tensor([0x7654321])  # no op reads it
    old, new = (struct.pack("<2i", rank, 0x7654321) for rank in (1, 1 << 20))
    damaged = written(tmp_path / "model", bytes(net.file()).replace(old, new))
    for words in ([damaged], ["check", damaged, "--target", "litert"]):
        assert trace(*words).status == 2
        assert "damaged" in trace.out + trace.err


@pytest.mark.parametrize(
    ("write", "old", "new", "words"),
    [
        (as_onnx, b"Abs", b"A\x80s", "is not UTF-8"),
        (as_onnx, b"\x01a", b"\x01\x80", "is not UTF-8"),
        (
            as_pbtxt,
            b'op: "Abs"',
            b'op: "Abs" attr { key: "n" value { i: 9999999999999999999 } }',
            "cannot parse",
        ),
        (as_pbtxt, b"DT_FLOAT", b"DT_INVALID", "no type that TensorFlow knows"),
    ],
)
def test_extract_names_the_damage(write, old, new, words, trace, tmp_path):
    with open(write(tmp_path / "whole", "x"), "rb") as file:
        damaged = written(tmp_path / "damaged", file.read().replace(old, new))
    trace("extract", damaged, "--around", "b", "-o", tmp_path / "part")
    assert trace.status == 2 and words in trace.err


def test_extract_copies_what_it_cannot_interpret(trace, tmp_path):
    proto = onnx.load(path := as_onnx(tmp_path / "whole", "x"))
    proto.graph.value_info.add(name="b").type.tensor_type.elem_type = 121
    proto.graph.node[1].attribute.append(onnx.helper.make_attribute("vocabulary", b"\x80"))
    onnx.save(proto, path)
    assert trace("extract", path, "--around", "b", "-o", tmp_path / "part").status == 0
    assert onnx.load(tmp_path / "part").graph.node[1].attribute[0].s == b"\x80"


def test_an_op_with_many_results_is_compared_in_time(tmp_path):
    whole = SEEDS / "keras3.json"
    text = whole.read_text().replace('["add", 0, 0, {}]', '["add", 0, 20000, {}]')
    assert not fault_of(["diff", whole, written(tmp_path / "model", text)])


# Each is harmless with 3 for SIZE. The tensors on either side of the op stay small.
GREEDY = [
    'y = MaxPool<kernel_shape=[SIZE,SIZE], auto_pad="SAME_UPPER">(x)',
    "y = MaxPool<kernel_shape=[3,3], dilations=[SIZE,SIZE], pads=[SIZE,SIZE,SIZE,SIZE]>(x)",
    "w = Constant<value=float[1,1,3,3]{1,2,3,4,5,6,7,8,9}>() "
    "y = Conv<dilations=[SIZE,SIZE], pads=[SIZE,SIZE,SIZE,SIZE]>(x, w)",
    "y = ConvTranspose<strides=[SIZE,SIZE], output_shape=[4,4]>(x, x)",
    "p = Constant<value_ints=[0,0,SIZE,SIZE,0,0,-SIZE,-SIZE]>() y = Pad(x, p)",
    "n = Constant<value_float=SIZE.0>() one = Div(n, n) m = Mul(n, n) r = Range(one, m, one) "
    "s = ReduceSum(r) y = Add(x, s)",
]


@pytest.mark.parametrize("ops", GREEDY)
def test_an_op_cannot_ask_for_huge_work(ops, tmp_path):
    text = f"g (float[1,1,4,4] x) => (y) {{ {ops} }}"
    pair = [save(tmp_path / f"{n}.onnx", text.replace("SIZE", n)) for n in ("3", "16001")]
    assert not fault_of(["diff", *pair]) and not fault_of(["diff", *pair[::-1]])


def test_an_empty_window_has_no_values():
    way = Slide(taps=0, stride=1, dilation=1, pads=(0, 0), size=2, places=3)
    with pytest.raises(REFUSALS):
        pooled(np.ones((1, 2, 1)), [way], 1, "mean", counts_pads=False)


@pytest.mark.parametrize("values", [[7], [7, 7]])
def test_tables_of_other_lengths_are_not_the_same(values, trace, tmp_path):
    def table(name, stored):
        net = new_model()
        setup = net.subgraph("setup")
        kinds = {"table_id": 1, "key_dtype": type_code("int64"), "value_dtype": type_code("int64")}
        arrays = np.arange(4), np.array(stored)
        setup.op(
            "HASHTABLE_IMPORT", setup.op("HASHTABLE", out="resource", **kinds), *arrays, out=[]
        )
        net.op("CALL_ONCE", out=[], init_subgraph_index=1)
        handle, asked = net.op("HASHTABLE", out="resource", **kinds), net.input(4, dtype="int64")
        net.op("HASHTABLE_FIND", handle, asked, np.array(-1), out="int64")
        return written(tmp_path / name, net.file())

    assert trace.json("diff", table("whole", [7] * 4), table("short", values))["verdict"] != "same"


@pytest.mark.parametrize("size", [-2, 1 << 30])
def test_random_weights_need_a_tensor_that_fits_its_shape(size, model, trace, tmp_path):
    text = "g (float[2] x) => (y) { w = Constant<value=float[2]{1,2}>() y = Add(x, w) }"
    proto = onnx.load(path := model(text))
    proto.graph.node[0].attribute[0].t.dims[0] = size
    onnx.save(proto, path)
    trace("extract", path, "--to", "y", "--random-weights", "-o", tmp_path / "part")
    assert trace.status == 2


def test_weights_that_are_only_claimed_allow_no_larger_probe(tmp_path):
    def product(columns):
        net = new_model()
        weights = net.stored(schema.BufferT(), (columns, 4))
        net.op("FULLY_CONNECTED", net.input(4, 4), weights)
        return written(tmp_path / str(columns), net.file())

    assert not fault_of(["diff", product(3), product(1 << 26)])
