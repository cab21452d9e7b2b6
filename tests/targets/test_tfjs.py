"""The table of TensorFlow.js, held against TensorFlow.js in node."""

import base64
import json
import shutil

import numpy as np

import tracer
from tests.targets.make_tfjs import ask_node
from tests.targets.runtimes import heavy
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.targets.checker import check
from tracer.targets.registry import release_named

IMAGE, ONES, TWOS = (1, 6, 6, 2), [1, 1, 1, 1], [1, 2, 2, 1]


def encoded(value):
    if isinstance(value, list):
        items = [encoded(one) for one in value]
        return {"list": {key: [one[key] for one in items] for key in items[0]}}
    if isinstance(value, str):
        is_type = value.startswith("DT_")
        return {"type": value} if is_type else {"s": base64.b64encode(value.encode()).decode()}
    return {{bool: "b", int: "i", float: "f"}[type(value)]: value}


def graph(op, *operands, **attributes):
    """An operand is an input's shape, or a constant."""
    nodes, weights = [], {}
    for place, one in enumerate(operands):
        if isinstance(one, tuple):
            shape = {"shape": {"dim": [{"size": size} for size in one]}}
            node = {"op": "Placeholder", "attr": {"dtype": encoded("DT_FLOAT"), "shape": shape}}
        else:
            weights[f"x{place}"] = one = np.asarray(one, getattr(one, "dtype", "int32"))
            dtype = "DT_INT32" if one.dtype == "int32" else "DT_FLOAT"
            value = {
                "tensor": {"dtype": dtype, "tensorShape": {"dim": [{"size": n} for n in one.shape]}}
            }
            node = {"op": "Const", "attr": {"dtype": encoded(dtype), "value": value}}
        nodes.append({"name": f"x{place}", **node})
    settings = {key: encoded(one) for key, one in {"T": "DT_FLOAT", **attributes}.items()}
    nodes.append({"name": "y", "op": op, "input": [one["name"] for one in nodes], "attr": settings})
    return {"node": nodes, "versions": {"producer": 1}}, weights


def layer(name, shape, weights=None, **config):
    first = {"class_name": "InputLayer", "config": {"name": "x", "dtype": "float32"}}
    first["config"][config.pop("shape_key", "batch_input_shape")] = [None, *shape]
    layers = [first, {"class_name": name, "config": {"name": "y", **config}}]
    model = {"class_name": "Sequential", "config": {"name": "model", "layers": layers}}
    return {"keras_version": "2.15.0", "model_config": model}, weights or {}


def ones(*shape):
    return np.ones(shape, "float32")


def named(name, /, **config):
    return {"class_name": name, "config": config}


def graph_cases():
    window = {"padding": "VALID", "data_format": "NHWC", "strides": ONES, "dilations": ONES}
    for op in (
        "Erf",
        "Erfc",
        "Lgamma",
        "Softplus",
        "Softsign",
        "Rint",
        "IsFinite",
        "Selu",
        "Log1p",
    ):
        yield graph(op, IMAGE)
    for equation in ("ab,bc->ac", "...b,bc->...c", "aa,ac->c", "ab,bc,cd->ad"):
        count = equation.count(",") + 1
        yield graph("Einsum", *[(2, 2)] * count, equation=equation, N=count)
    for op in ("Conv2D", "DepthwiseConv2dNative"):
        for change in ({}, {"dilations": TWOS}, {"strides": TWOS, "dilations": TWOS}):
            yield graph(op, IMAGE, ones(2, 2, 2, 2), **window | change)
    yield graph("Conv2D", IMAGE, ones(2, 2, 1, 2), **window)
    for last in ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh"):
        fused = {"fused_ops": ["BiasAdd", last], "num_args": 1}
        yield graph("_FusedConv2D", IMAGE, ones(2, 2, 2, 2), ones(2), **window, **fused)
        yield graph("_FusedMatMul", (2, 2), ones(2, 2), ones(2), **fused)
    for order in ("NHWC", "NCHW"):
        yield graph("DepthToSpace", (1, 4, 4, 4), block_size=2, data_format=order)
    for depth in (1, 2):
        yield graph("OneHot", [0], depth, ones(), ones(), axis=-1)
    yield graph("Cast", IMAGE, SrcT="DT_FLOAT", DstT="DT_INT32")
    yield graph("Roll", IMAGE, 1, 1)


def layer_cases():
    for name in ("relu", "hard_sigmoid", "gelu", "swish", "silu", "exponential", "log_softmax"):
        yield layer("Dense", [3], units=2, activation=name)
    for name in ("L1L2", "L2"):
        yield layer("Dense", [3], units=2, kernel_regularizer=named(name, l2=0.1))
    for name in ("HeNormal", "LecunNormal"):
        yield layer("Dense", [3], units=2, kernel_initializer=named(name))
    yield layer("Dense", [3], units=2, shape_key="batch_shape")
    for name in ("y/kernel", "y/cell/kernel", "model/y/kernel"):
        yield layer("Dense", [3], {name: ones(3, 2)}, units=2, use_bias=False)
    topology, _ = layer("Dense", [3], units=2, batch_input_shape=[None, 3])
    del topology["model_config"]["config"]["layers"][0]
    yield topology, {}
    for flag in (False, True):
        config = {"units": 2, "reset_after": flag, "recurrent_initializer": named("Zeros")}
        yield layer("GRU", [3, 2], **config)
        inner = named("GRU", name="inner", **config)
        yield layer("Bidirectional", [3, 2], layer=inner, merge_mode="concat")
    for padding in ("same", "causal"):
        yield layer("Conv1D", [4, 2], filters=2, kernel_size=[2], strides=[1], padding=padding)
    for groups in (1, 2):
        weights = {"y/kernel": ones(1, 1, 2 // groups, 2), "y/bias": ones(2)}
        yield layer("Conv2D", IMAGE[1:], weights, filters=2, kernel_size=[1, 1], groups=groups)
    for rank in (3, 4):
        yield layer("BatchNormalization", [2] * rank, axis=-1)
    for axis in (-1, 1, 2):
        yield layer("Softmax", [2, 2], axis=axis)
    for alpha in (1.0, 0.5):
        yield layer("ELU", [2], alpha=alpha)
    for kind in ("bilinear", "bicubic"):
        yield layer("UpSampling2D", IMAGE[1:], size=[2, 2], interpolation=kind)
    yield layer("LayerNormalization", [2], axis=-1)
    yield layer("UnitNormalization", [2])
    yield layer("UpSampling1D", [2, 2], size=2)
    yield layer("TimeDistributed", [2, 2], layer=named("UnitNormalization", name="inner"))


def saved(folder, topology, weights):
    folder.mkdir()
    (folder / "shard.bin").write_bytes(b"".join(one.tobytes() for one in weights.values()))
    specs = [{"name": n, "shape": one.shape, "dtype": one.dtype.name} for n, one in weights.items()]
    document = {"modelTopology": topology}
    if weights or "node" in topology:
        document["weightsManifest"] = [{"paths": ["shard.bin"], "weights": specs}]
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


def answer(path):
    return check(run(tracer.load(path), Options()), release_named("tfjs"))


def test_the_samples():
    assert answer("samples/unet_tfjs/model.json").verdict == "runs"
    assert answer("samples/sentiment_tfjs/model.json").verdict == "runs"


@heavy
def test_node_runs_the_layers_sample(tmp_path):
    path = shutil.copytree("samples/sentiment_tfjs", tmp_path / "copy") / "model.json"
    path.write_text(path.read_text().replace("[null, null]", "[null, 12]"))  # the worker feeds 1s
    assert ask_node(path) == [None]


def test_what_keras_3_writes(tmp_path):
    shaped = layer("Dense", [3], units=2, shape_key="batch_shape")
    scoped = layer("Dense", [3], {"model/y/kernel": ones(3, 2)}, units=2, use_bias=False)
    for place, case in enumerate([shaped, scoped]):
        [problem] = answer(saved(tmp_path / str(place), *case)).problems
        assert "Keras 3" in problem.reason


@heavy
def test_against_node(tmp_path):
    cases = [*graph_cases(), *layer_cases()]
    paths = [saved(tmp_path / str(at), *case) for at, case in enumerate(cases)]
    wrong = [
        (json.dumps(case[0])[-170:], error, [one.reason for one in answer(path).problems])
        for case, path, error in zip(cases, paths, ask_node(*paths))
        if answer(path).verdict != ("refused" if error else "runs")
    ]
    assert wrong == []
