"""Every change of one thing in an OpenVINO model, and its runtime to run it."""

from collections import defaultdict
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openvino

from tests.compare.mutation.mutants import (
    Mutant,
    byte_changes,
    integer_changes,
    scale_changes,
    through,
    weight_changes,
)

DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i64": np.int64}
MOVES = {"Const", "Convert", "Transpose", "Reshape", "Pad", "Concat", "Unsqueeze", "Squeeze"}
MOVES |= {"Broadcast", "Gather", "Slice", "StridedSlice", "VariadicSplit", "Split", "ReadValue"}
OTHER_OP = {"ReLU": "Tanh", "Sigmoid": "Tanh", "Tanh": "Sigmoid", "Add": "Subtract"}
OTHER_OP |= {"ReduceMean": "ReduceMax", "LessEqual": "Less", "Greater": "GreaterEqual"}
OTHER_OP |= {"LogicalAnd": "LogicalOr", "Sin": "Cos"}
CASTS = {"FP32": ["i32"], "I64": ["i8", "u8"]}  # the types that a result is cast through
LABELS = "rt_info/model_info/labels"
CHOICES = {
    "coordinate_transformation_mode": ("resize", ["half_pixel", "align_corners", "asymmetric"]),
    "eps": ("epsilon", ["0.05"]),
    "epsilon": ("epsilon", ["0.05"]),
    "eps_mode": ("epsilon-place", ["OUTSIDE_SQRT"]),
    "max": ("clamp", ["3"]),
    "axis": ("axis", ["1", "2"]),
    "exclude-pad": ("pool-count", ["true", "false"]),
    "transpose_b": ("transposed", ["true", "false"]),
    "pad_mode": ("pad-mode", ["constant", "edge"]),
    "linear_before_reset": ("reset", ["false"]),
    "direction": ("direction", ["forward", "reverse"]),
    "m_pythondiv": ("division", ["true", "false"]),
    "box_encoding": ("box-form", ["corner", "center"]),
}


@cache
def _core():
    return openvino.Core()


class Runtime:
    def __init__(self, path):
        exact = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
        exact |= {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, "INFERENCE_NUM_THREADS": 1}
        # Read from memory: a mapped file could not be written again.
        weights = Path(path).with_suffix(".bin").read_bytes()
        model, key = _core().read_model(Path(path).read_bytes(), weights), ["model_info", "labels"]
        self.labels = model.get_rt_info(key).astype(str) if model.has_rt_info(key) else None
        self.inputs = len(model.inputs)
        self._request = _core().compile_model(model, "CPU", exact).create_infer_request()

    def reset(self):
        self._request.reset_state()

    def call(self, arrays):
        return list(self._request.infer(list(arrays)).to_tuple())


def run(path, arrays):
    return Runtime(path).call(arrays)


def mutants(path, arrays):
    root, weights = ElementTree.parse(path).getroot(), Path(path).with_suffix(".bin").read_bytes()
    names = {layer.get("id"): layer.get("name") for layer in root.find("layers")}
    moves = {layer.get("name") for layer in root.find("layers") if layer.get("type") in MOVES}
    # A change to sizes, positions or a mask shows in the first op that applies them to the data.
    moves |= {layer.get("name") for layer in root.find("layers") if _type(layer)[:2] != "FP"}
    readers = defaultdict(list)
    for edge in root.find("edges"):
        readers[names[edge.get("from-layer")]].append(names[edge.get("to-layer")])
    if root.find(LABELS) is not None:
        yield Mutant("labels", [], partial(_save, root, weights, 0, _reverse_labels))
    for kind, index, change in _state_changes(root, weights):
        yield Mutant(kind, [], partial(_save, root, weights, index, change))
    for index, layer in enumerate(root.find("layers")):
        name = layer.get("name")
        blame = through(name, readers, moves) if name in moves else [name]
        for kind, change in _changes(layer, weights):
            yield Mutant(kind, blame, partial(_save, root, weights, index, change))
        for kind in CASTS.get(_type(layer), ()) if layer.get("type") != "Const" else ():
            blame = [*through(name, readers, moves), "cast", "cast_back"]
            change = partial(_cast_through, kind)
            yield Mutant(f"cast-{kind}", blame, partial(_save, root, weights, index, change))


def _type(layer):
    port = layer.find("output/port")
    return "" if port is None else port.get("precision")


def _save(root, weights, index, change, path):
    root = deepcopy(root)
    added = change(root, root.find("layers")[index])
    ElementTree.ElementTree(root).write(path)
    Path(path).with_suffix(".bin").write_bytes(weights + (added or b""))


def _set_data(values, root, layer):
    layer.find("data").attrib.update(values)


def _set_op(op, root, layer):
    layer.set("type", op)


def _set_weight(offset, array, root, layer):
    padding = -offset % 8
    layer.find("data").set("offset", str(offset + padding))
    return bytes(padding) + array.tobytes()


def _swap(root, layer):
    for edge in root.find("edges"):
        if edge.get("to-layer") == layer.get("id") and edge.get("to-port") in ("0", "1"):
            edge.set("to-port", str(1 - int(edge.get("to-port"))))


def _reverse_labels(root, layer):
    labels = root.find(LABELS)
    labels.set("value", " ".join(labels.get("value").split()[::-1]))


def _cast_through(kind, root, layer):
    port, edges = layer.find("output/port"), root.find("edges")
    source = {"from-layer": layer.get("id"), "from-port": port.get("id")}
    readers = [edge for edge in edges if source.items() <= edge.attrib.items()]
    back = {"FP32": "f32", "I64": "i64"}[_type(layer)]
    for name, to in (("cast", kind), ("cast_back", back)):
        number = str(len(root.find("layers")))
        cast = ElementTree.SubElement(root.find("layers"), "layer", id=number, name=name)
        cast.attrib.update(type="Convert", version="opset1")
        ElementTree.SubElement(cast, "data", destination_type=to)
        for place, side in enumerate(("input", "output")):
            end = ElementTree.SubElement(ElementTree.SubElement(cast, side), "port", id=str(place))
            end.set(
                "precision",
                port.get("precision") if side == "input" else to.upper().replace("F", "FP"),
            )
            end.extend(port.findall("dim"))
        ElementTree.SubElement(edges, "edge", source | {"to-layer": number, "to-port": "0"})
        source = {"from-layer": number, "from-port": "1"}
    for edge in readers:
        edge.attrib.update(source)


def _edge_to(root, layer):
    return root.find(f"edges/edge[@to-layer='{layer.get('id')}'][@to-port='0']")


def _maker(root, layer):
    return root.find(f"layers/layer[@id='{_edge_to(root, layer).get('from-layer')}']")


def _write_from(source, root, layer):
    _edge_to(root, layer).attrib.update(source)


def _state_changes(root, weights):
    """A variable keeps what it had, gets another's value or only the new part, or starts at 1."""
    layers = list(root.find("layers"))
    writes = [layer for layer in layers if layer.get("type") == "Assign"]
    for write in writes:
        name = write.find("data").get("variable_id")
        read = root.find(f"layers/layer[@type='ReadValue']/data[@variable_id='{name}']/..")
        sources = [("state-lost", {"from-layer": read.get("id"), "from-port": "1"})]
        edges = [("state-crossed", _edge_to(root, one)) for one in writes if one is not write]
        if (maker := _maker(root, write)).get("type") == "Concat":
            edges += [
                ("state-replaced", root.findall(f"edges/edge[@to-layer='{maker.get('id')}']")[-1])
            ]
        for kind, edge in edges:
            sources.append((kind, {key: edge.get(key) for key in ("from-layer", "from-port")}))
        for kind, source in sources:
            yield kind, layers.index(write), partial(_write_from, source)
        while read.get("type") != "Const":
            read = _maker(root, read)
        data = read.find("data")
        ones = np.ones(_numbers(data.get("shape")), DTYPES[data.get("element_type")])
        yield "state-initial", layers.index(read), partial(_set_weight, len(weights), ones)


def _numbers(text):
    return [int(word) for word in text.split(",") if word.strip()]


def _changes(layer, weights):
    op, data = layer.get("type"), {} if layer.find("data") is None else layer.find("data").attrib
    for name, (kind, values) in CHOICES.items():
        for value in values:
            if data.get(name, value) != value:
                yield kind, partial(_set_data, {name: value})
    if any(ends := _numbers(data.get("pads_end", ""))):
        totals = np.add(_numbers(data["pads_begin"]), ends)
        pads = {"pads_begin": ",".join(map(str, totals)), "pads_end": ",".join("0" * len(ends))}
        yield "padding", partial(_set_data, pads)
    if data.get("auto_pad") == "same_upper":
        yield "padding", partial(_set_data, {"auto_pad": "same_lower"})
    if op in OTHER_OP:
        yield "op", partial(_set_op, OTHER_OP[op])
    if op in ("Subtract", "Divide", "Concat"):
        yield "swapped", _swap
    if op in ("Add", "Multiply"):
        yield "commuted", _swap
    if op == "Const" and int(data["size"]):
        held = weights[int(data["offset"]) :][: int(data["size"])]
        for kind, changed in _constant_changes(held, data["element_type"], _numbers(data["shape"])):
            yield kind, partial(_set_weight, len(weights), changed)


def _constant_changes(held, kind, shape):
    if kind in ("u4", "i4", "u8"):
        return byte_changes(np.frombuffer(held, np.uint8))
    if kind not in DTYPES:
        return []
    array = np.frombuffer(held, DTYPES[kind]).reshape(shape)
    if array.dtype.kind == "i":
        return integer_changes(array)
    is_scale = array.ndim == 3 and shape[-1] == 1 and array.size > 1
    changes = scale_changes(array) if is_scale else weight_changes(array)
    return [(name, np.array(changed, array.dtype)) for name, changed in changes]
