"""Failures of the tools that load ONNX."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.logs.provoke import failing, in_release
from tests.models import save

OLD = "onnxruntime==1.17.3 numpy==1.26.4"


def header(opset=18, ir=9):
    return f'<ir_version: {ir}, opset_import: ["" : {opset}, "acme" : 1]>\n'


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def write_models():
    def write(name, text, head=None, **weights):
        save(f"{name}.onnx", (head or header()) + text, **weights)

    write(
        "net",
        """g (float[N,3,8,12] image) => (float[?,?] y) {
        [/stem/Conv] a = Conv(image, w) [/head/Reshape] y = Reshape(a, to) }""",
        w=(5, 3, 1, 1),
        to=np.array([1, 480]),
    )
    write(
        "text",
        """g (int64[N,T] ids, int64[N,T] mask, float[N,4] style) => (float[?,?,?] y) {
        [/embed/Gather] a = Gather(table, ids) [/Cast] m = Cast<to=1>(mask)
        [/Unsqueeze] u = Unsqueeze(m, last) [/Mul] b = Mul(a, u) [/Add] y = Add(b, style) }""",
        table=(10, 4),
        last=np.array([2]),
    )
    write(
        "sum",
        "g (float[N,A] left, float[N,B] right) => (float[?,?] y) { [add] y = Add(left, right) }",
    )
    write(
        "double",
        """g (float[1,1,4,4] x) => (double[?,?,?,?] y) {
        [widen] d = Cast<to=11>(x) [first] a = Conv(d, w) [second] b = Conv(a, w)
        [pool] y = GlobalAveragePool(b) }""",
        w=ones(1, 1, 1, 1, dtype="float64"),
    )
    write(
        "nameless",
        "g (float[2] x, int16[2] n) => (float[2] y, int16[2] m) { y = Relu(x) m = Relu(n) }",
    )
    write(
        "mixed",
        "g (float16[2] x) => (float16[2] y) { [scale] y = Mul(x, k) }",
        k=(2,),
    )
    write("whole", "g (int64[2] x) => (int64[2] y) { [root] y = Sqrt(x) }")
    write("declared", "g (float[2] x) => (float[2] y) { [narrow] y = Cast<to=10>(x) }")
    write(
        "custom",
        """g (float[2] x) => (float[2] y) {
        [warp1] a = acme.Warp(x) [warp2] b = acme.Warp(a) [blur] y = acme.Blur(b) }""",
    )
    write("early", "g (float[2] x) => (float[2] y) { [act] y = Gelu(x) }", header(17))
    write("attribute", "g (float[2,2] x) => (float[?,?] y) { [mean] y = ReduceMean<axes=[1]>(x) }")
    write("unsorted", "g (float[2] x) => (float[2] y) { [late] y = Neg(a) [soon] a = Abs(x) }")
    write("unmade", "g (float[2] x) => (float[2] y) { [join] y = Add(x, gone) }")
    relu = "g (float[2] x) => (float[2] y) { [act] y = Relu(x) }"
    write("ir10", relu, header(18, 10))
    write("opset22", relu, header(22))
    write("where", "g (bool[2] c, int16[2] x) => (int16[2] y) { [pick] y = Where(c, x, x) }")
    write(
        "best",
        "g (float[N] x) => (float[?] y, int64[?] at) { [top] y, at = TopK(x, k) }",
        k=np.array([5]),
    )
    write("det", "g (float[2,2] x) => (float y) { [volume] y = Det(x) }")
    write("product", "g (float[1,3] x) => (float[?,?] y) { [fc] y = MatMul(x, w) }", w=(4, 2))
    write("apart", "g (float[1,4] x) => (float[?,?] y) { [fc] y = MatMul(x, w) }", w=(4, 2))
    apart = {"location": "apart.onnx.data", "size_threshold": 0, "save_as_external_data": True}
    onnx.save(onnx.load("apart.onnx"), "apart.onnx", **apart)
    Path("apart.onnx.data").unlink()


def in_onnxruntime():
    write_models()

    def run(name, outputs=None, **feeds):
        with failing(name):
            onnxruntime.InferenceSession(f"{name.partition('.')[0]}.onnx").run(outputs, feeds)

    run("net.ort-double", image=ones(1, 3, 8, 12, dtype="float64"))
    run("net.ort-rank", image=ones(3, 8, 12))
    run("net.ort-layout", image=ones(1, 8, 12, 3))
    run("net.ort-name", input=ones(1, 3, 8, 12))
    run("net.ort-batch", image=ones(2, 3, 8, 12))
    run("net.ort-output", ["logits"], image=ones(1, 3, 8, 12))
    feeds = {"ids": ones(1, 2, dtype="int64"), "mask": ones(1, 2, dtype="int64")}
    run("text.ort-missing", **feeds)
    feeds["style"] = ones(1, 4)
    run("text.ort-int32", **feeds | {"mask": ones(1, 2, dtype="int32")})
    run("text.ort-extra", **feeds, token_type_ids=feeds["ids"])
    run("text.ort-index", **feeds | {"ids": feeds["ids"] * 30})
    run("sum.ort", left=ones(1, 3), right=ones(1, 4))
    run("best.ort", x=ones(3))
    run("where.ort")
    refused = "double nameless mixed whole declared custom early attribute unmade product apart"
    for name in refused.split():
        run(f"{name}.ort")
    for name in ("ir10", "opset22", "apart"):
        code = f"import onnxruntime; onnxruntime.InferenceSession('{name}.onnx')"
        in_release(f"{name}.old-ort", OLD, code)


def in_checker():
    for name in ("mixed", "whole", "early", "attribute", "unsorted", "product", "apart"):
        with failing(f"{name}.checker"):
            onnx.checker.check_model(f"{name}.onnx", full_check=True)


def in_openvino():
    import openvino

    core = openvino.Core()

    def run(name, feeds=None):
        with failing(name):
            core.compile_model(f"{name.partition('.')[0]}.onnx", "CPU")(feeds)

    for name in ("custom", "det", "mixed", "product", "apart"):
        run(f"{name}.openvino")
    run("net.openvino-size", {"image": ones(1, 3, 9, 9)})
    run("net.openvino-name", {"input": ones(1, 3, 8, 12)})
    run("net.openvino-batch", {"image": ones(2, 3, 8, 12)})
    run("sum.openvino-run", [ones(1, 3), ones(1, 4)])
    with failing("sum.openvino-reshape"):
        core.read_model("sum.onnx").reshape({"left": [1, 3], "right": [1, 4]})
    with failing("net.openvino-type"):
        request = core.compile_model("net.onnx", "CPU").create_infer_request()
        request.set_input_tensor(openvino.Tensor(ones(1, 3, 8, 12, dtype="uint8")))
    openvino.save_model(core.read_model("net.onnx"), "alone.xml")
    Path("alone.bin").unlink()
    with failing("alone.openvino"):
        core.read_model("alone.xml")
