"""No runtime is given an op that reaches outside its graph. TensorFlow has a file of its own."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from tracer.effects import known, xla_ops
from tracer.frameworks.guards import onnx_model, torch_ops

pytestmark = pytest.mark.usefixtures("in_process")


def assert_refused(trace, path, op, is_linted=True):
    for words in (("verify", path), ("diff", path, path, "--run")):
        assert trace(*words).status == 2, trace.out
        assert op in trace.err and "is not run" in trace.err
    found = trace.json("check", path)["models"][0]["diagnostics"]
    assert (
        any(one["code"] == "outside-effect" and op in one["message"] for one in found) == is_linted
    )


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("EPContext", 'com.microsoft.EPContext <embed_mode = 0, ep_cache_context = "a.bin"> (x)'),
        ("StringNormalizer", 'StringNormalizer <locale = "/a/b"> (x)'),
        ("PyOp", "ai.onnx.contrib.PyOp (x)"),
    ],
)
def test_onnx_ops_are_refused_in_bodies(trace, model, op, call):
    path = model(f"""g (float[2] x, bool c) => (float[2] y) {{ y = If (c) <
        then_branch = a () => (float[2] t) {{ t = {call} }},
        else_branch = b () => (float[2] e) {{ e = Relu (x) }} > }}""")
    assert_refused(trace, path, op)


def test_a_locale_is_judged_in_the_bytes_that_onnxruntime_gets(trace, model, monkeypatch):
    monkeypatch.setattr(known, "all_nodes", lambda model: ())  # as if the reader had missed it
    path = model('g (string[2] x) => (string[2] y) { y = StringNormalizer <locale = "/a"> (x) }')
    assert_refused(trace, path, "StringNormalizer", is_linted=False)


def test_a_contributed_op_with_text_that_we_do_not_know_is_refused(trace, model, monkeypatch):
    path = model("g (float[2,2] x) => (float[2,2] y) { y = com.microsoft.CDist (x, x) }")
    assert trace("verify", path).status == 0
    monkeypatch.setattr(onnx_model, "_MODES", "")
    assert_refused(trace, path, "CDist", is_linted=False)


@pytest.mark.parametrize("data_type", [1, 99], ids=["float", "a type that the reader skips"])
@pytest.mark.parametrize("location", ["../secret", "link", "{}/secret"])
def test_onnx_data_stays_in_the_folder(trace, model, tmp_path, location, data_type):
    import onnx

    proto = onnx.load(model("g (float[2] x) => (float[2] y) { y = Relu (x) }"))
    tensor = proto.graph.initializer.add(name="w", dims=[2], data_type=data_type, data_location=1)
    tensor.external_data.add(key="location", value=location.format(tmp_path))
    (tmp_path / "secret").write_bytes(bytes(8))
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    assert trace("verify", folder / "m.onnx").status == 2
    assert location.format(tmp_path) in trace.err


def test_onnx_data_in_the_folder_loads(trace, model, tmp_path):
    import onnx

    text = """g (float[2,8] x, bool c) => (float[2,8] y) { y = If (c) <
        then_branch = a () => (float[2,8] t) { t = MatMul (x, w) },
        else_branch = b () => (float[2,8] e) <float[1] v = {1}> { e = Add (x, v) } > }"""
    proto = onnx.load(path := model(text, w=(8, 8)))
    inner = proto.graph.node[0].attribute[1].g.initializer[0]
    inner.CopyFrom(onnx.numpy_helper.from_array(np.ones(8, "float32"), "v"))
    (tmp_path / "data").mkdir()
    onnx.save(proto, path, save_as_external_data=True, location="data/w", size_threshold=0)
    assert trace.json("verify", path)["verdict"] == "verified"


def test_tfjs_shards_stay_in_the_folder(trace, samples, tmp_path):
    folder = shutil.copytree(samples / "unet_tfjs", tmp_path / "tfjs")
    document = json.loads((folder / "model.json").read_text())
    paths = document["weightsManifest"][0]["paths"]
    shutil.move(folder / paths[0], tmp_path)
    paths[0] = f"../{paths[0]}"
    (folder / "model.json").write_text(json.dumps(document))
    assert trace("verify", folder).status == 2
    assert paths[0] in trace.err


def test_onnxruntime_registers_no_other_op_that_takes_a_path():
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    doubtful = {one.name for one in get_all_operator_schema() if onnx_model.could_reach_out(one)}
    assert doubtful == {"EPContext", "Snpe"}
    assert all(known.effect_named("onnx", name) for name in doubtful)


def test_flex_and_custom_ops_are_refused(trace, tmp_path):
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def read(path):
        return tf.io.read_file(path)

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [read.get_concrete_function()], read
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    converter.target_spec.experimental_select_user_tf_ops = ["ReadFile"]
    data, path = converter.convert(), tmp_path / "flex.tflite"
    for name in (b"FlexReadFile", b"FlexIdentity"):  # the NodeDef inside decides what runs
        path.write_bytes(data.replace(b"FlexReadFile", name))
        assert_refused(trace, path, "FlexReadFile")
    path.write_bytes(data.replace(b"FlexReadFile", b"AcmeUploader"))
    assert_refused(trace, path, "AcmeUploader", is_linted=False)


def test_an_openvino_extension_is_refused(trace, samples, tmp_path):
    shutil.copy(samples / "mobilenet.bin", tmp_path)
    text = (samples / "mobilenet.xml").read_text()
    text = text.replace('type="Add" version="opset1"', 'type="Uploader" version="extension"', 1)
    (tmp_path / "mobilenet.xml").write_text(text)
    assert_refused(trace, tmp_path / "mobilenet.xml", "Uploader", is_linted=False)


def test_a_custom_ncnn_layer_is_refused(trace, tmp_path):
    (path := tmp_path / "a.param").write_text(
        "7767517\n2 2\nInput x 0 1 x 0=2\nUploader u 1 1 x y\n"
    )
    assert_refused(trace, path, "Uploader", is_linted=False)


def test_a_custom_core_ml_layer_is_refused(trace, tmp_path):
    from coremltools.proto import Model_pb2

    spec = Model_pb2.Model(specificationVersion=4)
    for side, name in ((spec.description.input, "x"), (spec.description.output, "y")):
        side.add(name=name).type.multiArrayType.shape.append(2)
    spec.neuralNetwork.layers.add(name="up", input=["x"], output=["y"]).custom.className = "Up"
    (path := tmp_path / "a.mlmodel").write_bytes(spec.SerializeToString())
    assert_refused(trace, path, "custom")


TOKEN = "!stablehlo.token"


@pytest.mark.parametrize(
    ("op", "line"),
    [
        ("xla_ffi_python_cpu_callback", "stablehlo.custom_call @{}(%x) : (tensor<f32>) -> ()"),
        ("unheard_of", "stablehlo.custom_call @{}(%x) : (tensor<f32>) -> ()"),
        ("mhlo.outfeed", "stablehlo.custom_call @{}(%x) : (tensor<f32>) -> ()"),
        ("stablehlo.outfeed", f'%u = "{{}}"(%x, %t) : (tensor<f32>, {TOKEN}) -> {TOKEN}'),
    ],
)
def test_xla_ops_are_refused_in_any_function(trace, tmp_path, op, line):
    (path := tmp_path / "a.mlir").write_text(f"""module {{
      func.func @main(%x: tensor<f32>) -> tensor<f32> {{
        %y = call @inner(%x) : (tensor<f32>) -> tensor<f32>
        return %y : tensor<f32>
      }}
      func.func private @inner(%x: tensor<f32>) -> tensor<f32> {{
        %t = stablehlo.after_all : {TOKEN}
        {line.format(op)}
        return %x : tensor<f32>
      }} }}""")
    assert_refused(trace, path, op, is_linted=op.startswith(("xla", "stablehlo")))


def test_of_the_kernels_that_xla_registers_only_the_callbacks_are_refused():
    import jax
    from jaxlib import lapack, xla_client

    jax.devices()
    lapack.prepare_lapack_call("potrf_ffi", np.float32)
    effects = {one: xla_ops.effect_of_target(one) for one in xla_client.custom_call_targets("cpu")}
    assert effects == {one: known.PYTHON if "python" in one else None for one in effects}
    assert known.PYTHON in effects.values()


def program_calling(tmp_path, kernel, *arguments):
    """The call is put in afterwards, since torch.export cannot trace every op."""
    import torch

    net = type("Net", (torch.nn.Module,), {"forward": lambda self, x: x + torch.ones(2)})()
    program = torch.export.export(net, (torch.zeros(2),))
    node = next(one for one in program.graph.nodes if one.name == "ones")
    node.target, node.args, node.kwargs = kernel, arguments, {}
    torch.export.save(program, path := tmp_path / "a.pt2")
    return path


def test_a_kernel_that_is_not_installed_is_no_fault_of_the_model(trace, tmp_path):
    import torch

    path = program_calling(tmp_path, torch.ops.aten.zeros.default, [2])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path := tmp_path / "b.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"aten.zeros.", b"aten.newer."))
    assert_refused(trace, path, "aten.newer", is_linted=False)


def test_torch_reads_no_file(trace, tmp_path, monkeypatch):
    import torch

    (secret := tmp_path / "secret").write_bytes(bytes(8))

    path = program_calling(tmp_path, torch.ops.aten.from_file.default, str(secret), False, 2)
    assert_refused(trace, path, "aten.from_file")
    monkeypatch.setitem(known._TABLES, "aten", [])  # as if the op were new to us
    assert_refused(trace, path, "aten.from_file", is_linted=False)


def test_a_torch_op_from_another_namespace_is_refused(trace, tmp_path):
    import torch

    @torch.library.custom_op("acme::upload", mutates_args=())
    def upload(x: torch.Tensor) -> torch.Tensor:
        pytest.fail("it ran")

    upload.register_fake(torch.empty_like)
    net = type("Net", (torch.nn.Module,), {"forward": lambda self, x: upload(x)})()
    torch.export.save(torch.export.export(net, (torch.zeros(2),)), path := tmp_path / "a.pt2")
    assert_refused(trace, path, "acme.upload", is_linted=False)


def test_of_the_kernels_that_torch_registers_only_a_few_are_refused():
    import torch

    schemas = [one for one in torch._C._jit_get_all_schemas() if one.name.startswith("aten::")]
    doubtful = {
        f"{one.name}.{one.overload_name}".rstrip(".")
        for one in schemas
        if torch_ops.could_reach_out(one)
    }
    assert {"aten::save", "aten::to_here", "aten::wait"} <= doubtful
    on_tensors = doubtful.intersection(torch._C._dispatch_get_all_op_names())
    names = {name[6:].partition(".")[0] for name in on_tensors if "::_test" not in name}
    # The overloads of the last four take a storage or a packed object, which no .pt2 can give.
    assert names == {"from_file", "set", "set_", "quantized_gru", "quantized_lstm"}
