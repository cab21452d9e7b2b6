"""`explain` on the logs of real failures, which provoke.py wrote."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from tracer.analyses.explain.failure import failure_in

STORED = Path(__file__).with_name("stored")
# A log, its kind, the ops or inputs that it is about, and words that the answer must have.
CASES = """
alone.openvino           missing-file  -                  alone.bin; beside the model
apart.checker            missing-file  -                  keeps its weights in apart.onnx.data
apart.old-ort            missing-file  -                  keeps its weights in apart.onnx.data
apart.openvino           missing-file  -                  keeps its weights in apart.onnx.data
apart.ort                missing-file  -                  keeps its weights in apart.onnx.data
attribute.checker        invalid       mean               give axes as an input
attribute.ort            invalid       mean               log of onnxruntime; give axes as an input
best.ort                 shapes        top                N >= 5; at that run's input sizes
brain.coremltools        kernel        -                  export the model in float32
bytes.micro              kernel        0                  LiteRT Micro; uint8 comes from the input
converted.pnnx           op            pnnx_expr_2        log of ncnn; aten::cummax
cosines.litert           kernel        0,1                int32 (2,) -> int32; it takes float16
custom.onnx2tf           op            warp1,warp2        log of onnx2tf
custom.openvino          op            blur,warp1,warp2   extension
custom.ort               op            warp1,warp2        register_custom_ops_library; blur
declared.ort             types         narrow             make the Cast narrow give float32
deep.coremltools         limit         reshape,permute,relu  of_torch.py:; merge or drop axes
dense.ncnn-name          input-name    -                  call it in0, and not data
dense.ncnn-weights       missing-file  -                  keeps its weights in dense.bin
det.openvino             op            volume             later OpenVINO
double.ort               kernel        first,second       the Cast widen; GlobalAveragePool (pool)
dropping.coremltools     op            -                  if it comes from a dropout
dropping.torchscript     limit         feature_dropout    after model.eval()
early.checker            op-version    act                opset 20 and later
early.ort                op-version    act                opset 20 and later
edge.executorch-rank     input-shape   2                  add the batch axis
edge.executorch-size     input-shape   2                  your log  (3, 4)
edge.executorch-type     input-type    2                  fed as int64; to float32
flex.litert              op            1                  link the Flex delegate
foreign.jax              op            %0                 of_tensorflow.py:; registers it
frozen.tf-batch          shapes        flat               N == 1
frozen.tf-missing        input-name    x                  feed x
frozen.tf-name           input-name    -                  call it x, and not input:0
frozen.tf-size           input-shape   x                  transpose it by [0, 2, 1]
future.litert            op-version    1                  it has up to 3
gamma.tfjs               op            act                tf.registerOp
halves.jax-odd           input-shape   %arg0              N is even
halves.jax-rank          input-shape   %arg0              rank 1
halves.jax-size          input-shape   %arg0              your log  (2, 5)
halves.jax-type          input-type    %arg0              fed as int32; to float32
ir10.old-ort             newer-file    -                  onnxruntime 1.18; ir_version = 9
kernel.tf                kernel        volume             float16 comes from the input x
lacking.executorch       op            1                  kernel library
learning.coremltools     limit         batch_norm         it is in training mode; after model.eval()
left.ncnn                op            top                custom layer
linear.torch-size        input-shape   features           here      (1, 4)
linear.torch-type        input-type    features           fed as float64; to float32
lite.litert-channels     delegate      -                  trace at the new size
lite.litert-rank         input-shape   pixels             add the batch axis
lite.litert-resized      delegate      -                  trace at the new size
lite.litert-size         input-shape   pixels             (1, 3, ?, ?); looks like NCHW
lite.litert-type         input-type    pixels             fed as uint8; to float32
lite.micro-arena         memory        -                  enlarge the tensor arena
mixed.checker            types         scale              convert the constant k to float16
mixed.openvino           types         scale              convert the constant k to float16
mixed.ort                types         scale              convert the constant k to float16
nameless.ort             kernel        m                  It is likely; no kernel for int16
net.openvino-batch       shapes        /head/Reshape      --dim N=2
net.openvino-name        input-name    -                  call it image, and not input
net.openvino-size        input-shape   image              --input image=1,3,9,9
net.openvino-type        input-type    image              fed as uint8; scale it
net.ort-batch            shapes        /head/Reshape      --dim N=2
net.ort-double           input-type    image              fed as float64; to float32
net.ort-layout           input-shape   image              transpose it by [0, 3, 1, 2]
net.ort-name             input-name    image              call it image, and not input
net.ort-output           output        -                  y  float32  (1, 480)
net.ort-rank             input-shape   image              add the batch axis
newer.tf                 newer-file    rest               upgrade the runtime
opset22.old-ort          newer-file    -                  onnxruntime 1.21; opset 20 or lower
plugin.litert            op            1                  op resolver
plugin.micro             op            1                  Warp; AddCustom
product.checker          shapes        fc                 3 is not 4
product.onnx2tf          shapes        fc                 your log  (1, 3), (4, 2) -> ...
product.openvino         shapes        fc                 your log  (1, 3), (4, 2) -> ...
product.ort              shapes        fc                 3 is not 4
rare.coremltools         op            digamma,digamma_1  cummax; of_torch.py:
rare.coremltools-script  op            digamma,digamma_1  cummax; of_torch.py:
rare.dynamo              op            digamma,digamma_1  will fail the same way
rare.executorch          op            digamma,digamma_1  decomposition
rare.torchscript         op            digamma,digamma_1  will fail the same way
retyped.tf               types         rest               set T to int32
rows.old-litert          op-version    0                  up to 10; upgrade to LiteRT 1.0
served.tf-name           input-name    serving_default_ids  call it ids, and not tokens
served.tf-type           input-type    serving_default_ids  fed as int32; to float32
served.tf-variables      missing-file  -                  variables/variables.index
signs.micro              op            0                  ATAN2 (#1); Micro has no such kernel
special.converter        op            psi                allow_custom_ops
special.tf2onnx          op            psi,gamma          --opset
square.litert            kernel        0                  no kernel for float64
stack.tfjs-rank          input-shape   x                  rank 3
stack.tfjs-size          input-shape   x                  your log  (1, 5)
sum.openvino-reshape     shapes        add                (1, 3), (1, 4) -> ...; N=1,A=3,B=4
sum.openvino-run         shapes        add                equal or 1
sum.ort                  shapes        add                equal or 1
sums.tf2onnx             op            running            --opset
text.ort-extra           input-name    -                  leave token_type_ids out
text.ort-index           index         /embed/Gather      (10, 4); come from the input ids
text.ort-int32           input-type    ids,mask           convert ids and mask to int64
text.ort-missing         input-name    style              feed style
unit.tfjs                op            inner              registerClass
unknown.converter        unknown       -                  does not know; input_shapes must be
unknown.tf               op            rest               registers it
unlike.litert            types         0                  float32 (2,), int32 (2,) ->
unmade.ort               invalid       -                  join (Add) reads gone
unsorted.checker         invalid       late               sort the nodes
web.tfjs-name            input-name    -                  call it x, and not input
web.tfjs-size            input-shape   x                  your log  (1, 5)
web.tfjs-type            input-type    x                  fed as int32; to float32
where.ort                kernel        pick               int16 comes from the input x
whole.checker            types         root               cast x to float32
whole.ort                types         root               cast x to float32
wide.converter           kernel        soft,act           float64 comes from the input x
"""
ROWS = {row[0]: row[1:] for line in CASES.strip().splitlines() for row in [line.split(maxsplit=3)]}


def model_of(name):
    stem = name.partition(".")[0]
    return next(one for one in STORED.iterdir() if one.stem == stem and one.suffix != ".log")


def log_of(name):
    return (STORED / f"{name}.log").read_text(encoding="utf-8")


def test_every_log_has_a_row_and_no_folder_of_its_author():
    assert sorted(path.stem for path in STORED.glob("*.log")) == sorted(ROWS)
    for path in filter(Path.is_file, STORED.rglob("*")):
        assert not re.search(rb"/(?:home|root|tmp|work|Users)/", path.read_bytes()), path.name


@pytest.mark.parametrize("name", ROWS)
def test_a_real_failure(name, trace):
    kind, ops, words = ROWS[name]
    arguments = "explain", model_of(name), STORED / f"{name}.log"
    document = trace.json(*arguments)
    found = [one for op in document["ops"] for one in (op["op"], *op["repeats"], *op["alike"])]
    assert (document["failure"]["kind"], ",".join(found) or "-") == (kind, ops)
    text = trace(*arguments).out
    assert [one for one in words.split("; ") if one not in text] == []
    assert kind == "shapes" or "input sizes" not in text


def each_line(prefix, suffix=""):
    return lambda log: "".join(f"{prefix}{line}{suffix}\n" for line in log.splitlines())


def wrapped(log):
    """As a terminal of 120 columns leaves it, in a box."""
    options = {"width": 120, "break_long_words": False, "break_on_hyphens": False}
    lines = [part for line in log.splitlines() for part in textwrap.wrap(line, **options)]
    return "╭─ Error ─╮\n" + each_line("│ ", "  │")("\n".join(lines)) + "╰─────────╯\n"


NOISE = """\
2026-03-04 05:06:07.123 [W:onnxruntime:, graph.cc:1 Merge] Error merging shape info for output. 'y'
[03/04/2026-05:06:07] [I] [TRT] No importer registered for op: Relu. Attempting to import as plugin.
WARNING:absl:Incompatible shapes: [1,2] vs. [3,4]
E0000 00:00:1766266763.734035 1 cuda_dnn.cc:8310] Unable to register cuDNN factory
Failed to load _MLModelProxy: No module named 'coremltools.libcoremlpython'
"""
PASTES = {
    "ci": each_line("2026-03-04T05:06:07.1234567Z "),
    "docker": each_line("#12 3.456 "),
    "quoted": each_line("> ", "\r"),
    "pytest": each_line("E   "),
    "coloured": each_line("\x1b[1;31m", "\x1b[0m"),
    "json": lambda log: json.dumps({"level": "error", "message": f"\n{log}"}),
    "boxed": wrapped,
    "noisy": lambda log: NOISE * 4 + log,
    "second try": lambda log: log_of("sum.ort") + "running\n" * 70 + log,
}


@pytest.mark.parametrize("paste", PASTES)
def test_the_kind_survives_pasting(paste):
    wrong = [
        name
        for name in ROWS
        if failure_in(PASTES[paste](log_of(name))).kind != failure_in(log_of(name)).kind
    ]
    assert wrong == []


def test_the_error_after_thousands_of_harmless_lines(trace, tmp_path):
    (tmp_path / "log").write_text(NOISE * 1000 + log_of("double.ort") + NOISE, encoding="utf-16")
    document = trace.json("explain", model_of("double"), tmp_path / "log")
    assert (document["failure"]["kind"], document["ops"][0]["op"]) == ("kernel", "first")


def test_the_advice_on_an_ir_version_names_the_last_release_that_refuses(trace):
    failure = trace.json("explain", model_of("ir10"), STORED / "ir10.old-ort.log")["failure"]
    assert (failure["target"], failure["refused"][0]["cured_in"]) == ("onnxruntime 1.17", "1.18")
