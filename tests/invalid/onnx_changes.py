"""One change in a sound ONNX model, judged by onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper

from tests.dialects.onnx import network_cases, tensor_cases  # noqa: F401
from tests.dialects.onnx.drawing import MAKERS
from tests.dialects.onnx.oracle import feeds_of
from tests.invalid.verdicts import Trial, attempt


def loader_verdict(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    verdict, said = attempt(
        lambda: onnxruntime.InferenceSession(model.SerializeToString(), options),
        lambda session: session.run(None, feeds),
    )
    return "fails" if "NOT_IMPLEMENTED" in said else verdict, said


def set_attribute(node, name, value):
    kept = [one for one in node.attribute if one.name != name]
    del node.attribute[:]
    node.attribute.extend(kept if value is None else [*kept, helper.make_attribute(name, value)])
    return f"{name} = {value}"


def opset(r, model, node):
    entry = next(one for one in model.opset_import if not one.domain)
    entry.version = r.randint(7, 24)
    return f"opset {entry.version}"


def attribute_value(r, model, node):
    attribute = r.choice(node.attribute)
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        others = [value[1:] or None, value + value[:1], [value[0] * 0, *value[1:]]]
    else:
        others = ["odd", value.swapcase()] if isinstance(value, bytes) else [0, -1, 7]
    new = r.choice(others)
    return set_attribute(node, attribute.name, float(new) if type(value) is float else new)


def attribute_kind(r, model, node):
    return set_attribute(node, r.choice(node.attribute).name, r.choice([1, 1.0, "1", [1], None]))


def attribute_name(r, model, node):
    return set_attribute(node, r.choice(["axes", "axis", "mode", "__hint", "_hint"]), 1)


def operands(r, model, node):
    place, way = r.randrange(len(node.input)), r.choice(["more", "fewer", "empty", "unmade"])
    if way == "more":
        node.input.extend([""] * (9 - len(node.input)) + node.input[:1])
    elif way == "fewer":
        del node.input[-1]
    else:
        node.input[place] = "" if way == "empty" else "ghost"
    return f"{way} operands, {place}"


def results(r, model, node):
    node.output.append(r.choice(["spare", "", node.output[0], node.input[0]]))
    return f"results {node.output}"


def weight(r, model, node):
    tensor = r.choice(model.graph.initializer)
    size = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize
    tensor.raw_data = r.choice([tensor.raw_data[:-size], tensor.raw_data + bytes(size)])
    return f"the length of {tensor.name} {tensor.dims}"


def graph(r, model, node):
    ways = ["order", "node twice", "input twice", "weight twice", "output twice", "op", "domain"]
    way = r.choice([*ways, "no import", "no IR version", "no input type", "no graph name"])
    extra = helper.make_node("Identity", node.output[:1], ["spare"], node.name or "op")
    if way in ("order", "node twice"):
        node.name = extra.name if way == "node twice" else node.name or "first"
        extra.name += "" if way == "node twice" else "'"
        model.graph.node.insert(0 if way == "order" else len(model.graph.node), extra)
    elif way.endswith("twice"):
        listed = getattr(model.graph, way.split()[0].replace("weight", "initializer"))
        listed.append(listed[0])
    elif way == "op":
        node.op_type += "V9"
    elif way == "domain":
        node.domain = "ai.onnx.ml" if node.domain else "ai.onnx"
    elif way == "no import":
        model.opset_import[0].domain = "acme"
    elif way == "no input type":
        model.graph.input[0].type.tensor_type.elem_type = 0
    elif way == "no graph name":
        model.graph.name = ""
    else:
        model.ClearField("ir_version")
    return way


CHANGES = [opset, opset, attribute_value, attribute_value, attribute_kind, attribute_name]
CHANGES += [operands, results, weight, graph, graph]


def trial(r, folder):
    case = r.choice(MAKERS)(r)
    model = case.model()
    for info in model.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, case.sizes()[info.name]):
            dim.dim_value = size
    return changed(r, model, feeds_of(model, case.sizes()), folder)


def changed(r, model, feeds, folder):
    if loader_verdict(model, feeds)[0] != "runs":
        return None
    node = r.choice(model.graph.node)
    try:
        change = f"{node.op_type}: {r.choice(CHANGES)(r, model, node)}"
    except (IndexError, ValueError):
        return None
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return Trial(change, folder / "model.onnx", *loader_verdict(model, feeds))
