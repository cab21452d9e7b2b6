"""Failures of the runtimes for phones, microcontrollers and browsers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.dialects.tflite.building import ints, new_model, ones
from tests.logs.provoke import failing, in_release
from tests.targets.runtimes import FOLDER

MICRO = "tflite-micro==0.dev20261023182759"
STRIDES = {"stride_w": 1, "stride_h": 1, "dilation_w_factor": 1, "dilation_h_factor": 1}


def write_models():
    def write(name, build, *shape, dtype="float32", version=None):
        graph = new_model()
        build(graph, graph.input(*shape, dtype=dtype, name="pixels"))
        for tensor in graph.table.tensors:
            tensor.shape = tensor.shape or list(shape)
        if version:
            graph.model.operatorCodes[-1].version = version
        Path(f"{name}.tflite").write_bytes(graph.file())

    def conv(g, x):
        g.op(
            "RESHAPE", g.op("CONV_2D", x, ones(3, 1, 1, 3), ones(3), **STRIDES), ints([1, 4, 4, 3])
        )

    def cosines(g, x):
        g.op("COS", g.op("COS", x, out="int32"), out="int32")

    write("lite", conv, 1, 4, 4, 3)
    write("cosines", cosines, 2, dtype="int32")
    write("plugin", lambda g, x: g.op("Warp", g.op("ABS", x), custom=b""), 2)
    write("flex", lambda g, x: g.op("FlexErf", g.op("ABS", x), custom=b""), 2)
    write("future", lambda g, x: g.op("TANH", g.op("ABS", x)), 2, version=9)
    write("unlike", lambda g, x: g.op("ADD", x, ints([1, 2])), 2)
    write("signs", lambda g, x: g.op("ATAN2", g.op("SIGN", x), x), 2)
    write("square", lambda g, x: g.op("MUL", x, x, out="float64"), 2, dtype="float64")
    write("rows", lambda g, x: g.op("FULLY_CONNECTED", x, ones(4, 4), None), 1, 4, version=12)
    write("bytes", lambda g, x: g.op("TANH", x, out="uint8"), 2, dtype="uint8")


def in_litert():
    write_models()

    def loaded(name, shape=None):
        interpreter = Interpreter(f"{name}.tflite")
        if shape:
            interpreter.resize_tensor_input(0, shape)
        interpreter.allocate_tensors()
        return interpreter

    for name in ("cosines", "plugin", "flex", "future", "unlike", "square"):
        with failing(f"{name}.litert"):
            loaded(name).invoke()
    feeds = {
        "type": np.ones((1, 4, 4, 3), "uint8"),
        "rank": ones(4, 4, 3),
        "size": ones(1, 3, 4, 4),
    }
    for case, feed in feeds.items():
        with failing(f"lite.litert-{case}"):
            loaded("lite").set_tensor(0, feed)
    with failing("lite.litert-resized"):
        loaded("lite", [2, 4, 4, 3]).invoke()
    with failing("lite.litert-channels"):
        loaded("lite", [1, 4, 4, 5]).invoke()
    load = "from tflite_runtime.interpreter import Interpreter; Interpreter('rows.tflite')"
    in_release("rows.old-litert", "tflite-runtime==2.14.0 numpy==1.26.4", load)


def in_micro():
    load = "from tflite_micro.python.tflite_micro.runtime import Interpreter as I; I.from_file"
    for name in ("signs", "bytes", "plugin"):
        in_release(f"{name}.micro", MICRO, f"{load}('{name}.tflite').invoke()")
    in_release("lite.micro-arena", MICRO, f"{load}('lite.tflite', arena_size=900)")


def in_ncnn():
    import ncnn

    lines = ["7767517", "3 3", "Input in0 0 1 in0 0=4", "ReLU act 1 1 in0 a"]
    Path("left.param").write_text("\n".join([*lines, "torch.topk top 1 1 a out0\n"]))
    Path("dense.param").write_text("\n".join([*lines, "InnerProduct fc 1 1 a out0 0=2 2=8\n"]))
    with failing("left.ncnn"):
        ncnn.Net().load_param("left.param")
    net = ncnn.Net()
    net.load_param("dense.param")
    with failing("dense.ncnn-weights"):
        net.load_model("dense.bin")
    with failing("dense.ncnn-name"):
        net.create_extractor().input("data", ncnn.Mat(4))


_TFJS = """
const fs = require('fs'), tf = require('@tensorflow/tfjs-core');
require('@tensorflow/tfjs-backend-cpu');
const json = JSON.parse(fs.readFileSync(process.argv[1]));
const load = 'node' in json.modelTopology ? require('@tensorflow/tfjs-converter').loadGraphModel :
    require('@tensorflow/tfjs-layers').loadLayersModel;
load({load: async () => ({...json, weightSpecs: [], weightData: new ArrayBuffer(0)})})
    .then((model) => model.predict(eval(process.argv[2]))).catch(console.error);
"""


def in_tfjs():
    def graph(op):
        shape = {"shape": {"dim": [{"size": "-1"}, {"size": "4"}]}}
        attributes = {"dtype": {"type": "DT_FLOAT"}, "shape": shape}
        source = {"name": "x", "op": "Placeholder", "attr": attributes}
        act = {"name": "act", "op": op, "input": ["x"], "attr": {"T": {"type": "DT_FLOAT"}}}
        return {"node": [source, act], "versions": {}}

    def layers(kind):
        source = {"name": "x", "batch_input_shape": [None, 4], "dtype": "float32"}
        listed = [{"class_name": "InputLayer", "config": source}]
        listed.append({"class_name": kind, "config": {"name": "inner"}})
        return {"class_name": "Sequential", "config": {"name": "net", "layers": listed}}

    models = {"web": graph("Relu"), "gamma": graph("Lgamma")}
    models |= {"stack": layers("ReLU"), "unit": layers("UnitNormalization")}
    for name, topology in models.items():
        Path(f"{name}.json").write_text(json.dumps({"modelTopology": topology}))
    settings = os.environ | {"NODE_PATH": str(FOLDER / "tfjs==4.22.0/node_modules")}
    for name, feed in {
        "web.tfjs-type": "tf.ones([1, 4], 'int32')",
        "web.tfjs-size": "tf.ones([1, 5])",
        "web.tfjs-name": "({input: tf.ones([1, 4])})",
        "gamma.tfjs": "tf.ones([1, 4])",
        "stack.tfjs-rank": "tf.ones([1, 1, 4])",
        "stack.tfjs-size": "tf.ones([1, 5])",
        "unit.tfjs": "0",
    }.items():
        with failing(name):
            path = f"{name.partition('.')[0]}.json"
            subprocess.run(["node", "-e", _TFJS, path, feed], env=settings)
