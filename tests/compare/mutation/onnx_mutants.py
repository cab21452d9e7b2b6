"""Every change of one thing in an ONNX model, and onnxruntime to run it."""

from collections import defaultdict
from functools import partial

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.compare.mutation.mutants import (
    Mutant,
    byte_changes,
    integer_changes,
    scale_changes,
    through,
    weight_changes,
)

MOVES = {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Pad", "Slice"}
MOVES |= {"Split", "DepthToSpace", "DequantizeLinear", "QuantizeLinear", "Cast", "Concat"}
MOVES |= {"Expand", "Gather", "Constant", "ConstantOfShape", "DynamicQuantizeLinear"}
ACTIVATIONS = {"Relu", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Elu"}
ACTIVATIONS |= {"Gelu", "Erf", "Softplus", "QuickGelu"}
OTHER_OP = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "MaxPool": "AveragePool", "Sin": "Cos"}
OTHER_OP |= {"ReduceMean": "ReduceMax", "GlobalAveragePool": "GlobalMaxPool"}
OTHER_OP |= {"Softmax": "LogSoftmax"}
OTHER_OP |= {"Less": "LessOrEqual", "LessOrEqual": "Less", "Greater": "GreaterOrEqual"}
OTHER_OP |= {"And": "Or", "Equal": "GreaterOrEqual"}
# The types that a result is cast through, by its own kind. Double precision changes nothing.
CASTS = {"f": ["INT32", "DOUBLE"], "i": ["INT8", "UINT8", "BOOL"]}
# By op: an attribute, its default, and the values to try.
CHOICES = {
    "Resize": [
        ("mode", b"nearest", [b"nearest", b"linear"]),
        ("nearest_mode", b"round_prefer_floor", [b"ceil"]),
        (
            "coordinate_transformation_mode",
            b"half_pixel",
            [b"half_pixel", b"align_corners", b"asymmetric"],
        ),
    ],
    "AveragePool": [("count_include_pad", 0, [0, 1])],
    "Pad": [("mode", b"constant", [b"constant", b"reflect", b"edge"])],
    "DepthToSpace": [("mode", b"DCR", [b"DCR", b"CRD"])],
    "Gemm": [("transB", 0, [0, 1]), ("beta", 1.0, [0.5])],
    "GRU": [("linear_before_reset", 0, [0, 1])],
    "LSTM": [("direction", b"forward", [b"reverse"])],
    "LeakyRelu": [("alpha", 0.01, [0.3])],
    "HardSigmoid": [("alpha", 0.2, [0.3])],
    "FusedConv": [("activation", b"", [b"Tanh"])],
    "Softmax": [("axis", -1, [0, 1, -2])],
    "LayerNormalization": [("axis", -1, [-2])],
    "Concat": [("axis", 0, [1, 2])],
    "CumSum": [("exclusive", 0, [1]), ("reverse", 0, [1])],
    "TopK": [("largest", 1, [0])],
    "Mod": [("fmod", 0, [1])],
    "NonMaxSuppression": [("center_point_box", 0, [0, 1])],
}


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


class Runtime:
    def __init__(self, path):
        self._session = session(str(path))
        self._names = [one.name for one in self._session.get_inputs()]
        self.inputs = len(self._names)
        self.labels = self._session.get_modelmeta().custom_metadata_map.get("names")

    def reset(self):
        """An ONNX model keeps no state."""

    def call(self, arrays):
        return self._session.run(None, dict(zip(self._names, arrays)))


def run(path, arrays):
    return Runtime(path).call(arrays)


def name_of(node):
    return node.name or node.output[0]


def mutants(path, arrays):
    model = onnx.load(path)
    graph, tensors = model.graph, _tensors(model, arrays)
    makers = {output: name_of(node) for node in graph.node for output in node.output}
    constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    readers = defaultdict(list)
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = tensors[node.output[0]]
        for source in node.input:
            readers[makers.get(source)].append(name_of(node))
    moves = {name_of(node) for node in graph.node if node.op_type in MOVES}
    # A change to sizes, positions or a mask shows in the first op that applies them to the data.
    moves |= {makers[one] for one in makers if one in tensors and tensors[one].dtype.kind != "f"}
    earlier = []
    if any(one.key == "names" for one in model.metadata_props):
        yield Mutant("labels", [], partial(_save_labels, model))
    if len(graph.output) > 2:
        yield Mutant("state-crossed", [], partial(_save, model, 0, _cross_outputs))
    for index, node in enumerate(graph.node):
        result, name = tensors.get(node.output[0]), name_of(node)
        if node.op_type == "Constant" or result is None:
            continue
        changes = [
            *_attribute_changes(node),
            *_operand_changes(node, constants),
            *_op_changes(node, tensors),
            *_edge_changes(node, tensors, constants, earlier),
            *_cast_changes(node, result),
        ]
        for kind, change in changes:
            is_passed_on = name in moves or kind.startswith(("edge", "cast"))
            blame = through(name, readers, moves) if is_passed_on else [name]
            blame += ["cast", "cast_back"] if kind.startswith("cast") else []
            if kind == "activation-dropped":
                blame = [*through(name, readers, moves), makers.get(node.input[0], name)]
            yield Mutant(kind, blame, partial(_save, model, index, change))
        earlier.append(node.output[0])


def _tensors(model, arrays):
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del probe.graph.output[:]
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    running = session(probe.SerializeToString())
    feeds = {one.name: x for one, x in zip(running.get_inputs(), arrays)}
    results = zip(names, running.run(names, feeds))
    return feeds | {name: x for name, x in results if isinstance(x, np.ndarray)}


def _save(model, index, change, path):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.value_info[:]
    change(copy.graph, copy.graph.node[index])
    onnx.save(copy, path)


def _save_labels(model, path):
    path.write_bytes(model.SerializeToString().replace(b"'owl', 3: 'elk'", b"'elk', 3: 'owl'"))


def _cross_outputs(graph, node):
    """The last two outputs, which the caller feeds back, get each other's values."""
    last, other = graph.output[-1].name, graph.output[-2].name
    for one in graph.node:
        for names in (one.input, one.output):
            names[:] = [{last: other, other: last}.get(name, name) for name in names]


def _cast_through(kind, back, graph, node):
    casts = [
        helper.make_node("Cast", ["uncast"], ["cast"], "cast", to=kind),
        helper.make_node("Cast", ["cast"], node.output[:1], "cast_back", to=back),
    ]
    node.name, node.output[0] = name_of(node), "uncast"
    place = list(graph.node).index(node)
    for cast in reversed(casts):
        graph.node.insert(place + 1, cast)


def _set_attribute(name, value, graph, node):
    kept = [one for one in node.attribute if one.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def _set_operand(place, array, graph, node):
    graph.initializer.append(numpy_helper.from_array(array, "changed"))
    node.input[place] = "changed"


def _set_inputs(names, graph, node):
    node.input[:] = names


def _set_unary(op, graph, node):
    node.op_type, node.domain = op, ""
    del node.attribute[:], node.input[1:]


def _set_op(op, graph, node):
    node.op_type = op
    kept = [one for one in node.attribute if one.name not in ("storage_order", "dilations")]
    del node.attribute[:]
    node.attribute.extend(kept)


def _set_reshape(shape, graph, node):
    _set_unary("Reshape", graph, node)
    node.input.append("")
    _set_operand(1, np.array(shape, np.int64), graph, node)


def _shifted(pads):
    half = len(pads) // 2
    totals = [before + after for before, after in zip(pads[:half], pads[half:])]
    return [one for one in (totals + [0] * half, [0] * half + totals) if one != pads]


def _attribute_changes(node):
    held = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    for name, default, values in CHOICES.get(node.op_type, ()):
        for value in values:
            if value != held.get(name, default):
                yield f"{node.op_type}-{name}", partial(_set_attribute, name, value)
    if "epsilon" in held or node.op_type.endswith("Normalization"):
        yield "epsilon", partial(_set_attribute, "epsilon", 0.05)
    for pads in _shifted(held.get("pads", [])):
        yield "padding", partial(_set_attribute, "pads", pads)
    if held.get("auto_pad") == b"SAME_UPPER":
        yield "padding", partial(_set_attribute, "auto_pad", b"SAME_LOWER")
    if "strides" in held:
        yield "stride", partial(_set_attribute, "strides", [n + 1 for n in held["strides"]])
    if node.op_type.startswith("Reduce") and "axes" in held:
        yield "axis", partial(_set_attribute, "axes", [axis - 1 for axis in held["axes"]])
    if len(order := held.get("perm", [])) > 2:
        yield "permutation", partial(_set_attribute, "perm", [*order[:-2], order[-1], order[-2]])


def _operand_changes(node, constants):
    for place, source in enumerate(node.input):
        array = constants.get(source)
        if array is None or not array.size:
            continue
        changes = []
        if (node.op_type, place) in (("MatMulNBits", 2), ("DequantizeLinear", 1)) and array.ndim:
            changes = scale_changes(array)
        elif array.dtype == np.uint8 and array.size > 1:
            changes = byte_changes(array)
        elif array.dtype.kind == "f" or (array.dtype == np.int8 and array.size > 1):
            changes = weight_changes(array)
        elif node.op_type.startswith("Reduce"):
            changes = [("axis", array - 1)]
        elif node.op_type == "Pad" and place == 1:
            changes = [("padding", np.array(pads)) for pads in _shifted(array.tolist())]
        elif array.dtype == np.int64:
            changes = integer_changes(array)
        for kind, changed in changes:
            yield kind, partial(_set_operand, place, np.array(changed, array.dtype))


def _cast_changes(node, result):
    back = helper.np_dtype_to_tensor_dtype(result.dtype)
    for name in CASTS.get(result.dtype.kind, ()) if result.itemsize > 1 else ():
        kind = getattr(onnx.TensorProto, name)
        yield f"cast-{name.lower()}", partial(_cast_through, kind, back)


def _op_changes(node, tensors):
    if node.op_type in ACTIVATIONS:
        yield "activation-dropped", partial(_set_unary, "Identity")
        yield "activation", partial(_set_unary, "Elu" if node.op_type == "Relu" else "Relu")
    if node.op_type in OTHER_OP:
        yield "op", partial(_set_op, OTHER_OP[node.op_type])
    if node.op_type == "Transpose":
        yield "reshape-for-transpose", partial(_set_reshape, tensors[node.output[0]].shape)


def _edge_changes(node, tensors, constants, earlier):
    inputs = list(node.input)
    if node.op_type in ("Sub", "Div", "Concat", "MatMul", "Where") and len(inputs) > 1:
        yield "swapped", partial(_set_inputs, [*inputs[:-2], inputs[-1], inputs[-2]])
    if node.op_type in ("Add", "Mul", "And"):
        yield "commuted", partial(_set_inputs, inputs[::-1])
    if node.op_type in ("Conv", "Gemm") and len(inputs) == 3:
        yield "bias-dropped", partial(_set_inputs, inputs[:2])
    for place, source in enumerate(inputs):
        if len(inputs) < 2 or source in constants or source not in tensors:
            continue
        # Another tensor of that shape, far enough back not to be the source's own operand.
        shape = tensors[source].shape
        alike = [name for name in earlier if tensors[name].shape == shape and name not in inputs]
        if len(alike) > 2 and node.op_type in ("Add", "Concat", "Mul"):
            yield "edge", partial(_set_inputs, [*inputs[:place], alike[-3], *inputs[place + 1 :]])
