"""Writes IR files without checking them, so that the runtime and the tracer can both judge one."""

from dataclasses import dataclass
from itertools import count
from xml.sax.saxutils import quoteattr

import numpy as np

ELEMENT_TYPES = {
    "bool": "boolean",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "uint16": "u16",
    "uint32": "u32",
    "uint64": "u64",
    "string": "string",
}


@dataclass
class Input:
    shape: tuple | None
    dtype: str = "float32"
    within: tuple | None = None  # the least and the greatest value that it may be fed


@dataclass
class Stored:
    """A constant that keeps its type, even if that is float64."""

    array: np.ndarray


def spelled(value):
    if isinstance(value, list | tuple):
        return ",".join(map(spelled, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def element(tag, attributes, content=""):
    pairs = "".join(f" {key}={quoteattr(spelled(value))}" for key, value in attributes.items())
    return f"<{tag}{pairs}>{content}</{tag}>"


def ports(tag, numbers, shapes):
    def port(number, shape):
        dims = "".join(f"<dim>{size}</dim>" for size in shape)
        return element("port", {"id": number, "precision": "UNSPECIFIED"}, dims)

    return element(tag, {}, "".join(map(port, numbers, shapes))) if numbers else ""


class Net:
    """A tensor is a pair of a layer's id and a port's. A body shares its net's weights."""

    def __init__(self, version=11, weights=None):
        self.version, self.layers, self.edges = version, [], []
        self.weights = bytearray() if weights is None else weights

    def body(self):
        return Net(self.version, self.weights)

    def add(self, op, opset, operands=(), attributes=None, *, results=1, shapes=None, more=""):
        operands = [self.tensor(operand) for operand in operands]
        number, first = len(self.layers), len(operands)
        shapes = shapes or [()] * results
        outputs = range(first, first + len(shapes))
        content = element("data", attributes) if attributes else ""
        content += ports("input", range(first), [()] * first) + ports("output", outputs, shapes)
        head = {"id": number, "name": f"{op}_{number}", "type": op}
        if opset:
            head["version"] = f"opset{opset}" if isinstance(opset, int) else opset
        self.layers.append(element("layer", head, content + more))
        for port, (layer, source) in zip(count(), operands):
            ends = {"from-layer": layer, "from-port": source, "to-layer": number, "to-port": port}
            self.edges.append(element("edge", ends))
        made = [(number, port) for port in outputs]
        return made[0] if len(made) == 1 else made

    def tensor(self, operand):
        if isinstance(operand, Input):
            return self.input(operand.shape, operand.dtype)
        return operand if isinstance(operand, tuple) else self.constant(operand)

    def input(self, shape, dtype="float32"):
        if self.version < 10:
            return self.add("Input", 0, shapes=[shape])
        shape = "..." if shape is None else shape
        return self.add("Parameter", 1, (), {"shape": shape, "element_type": ELEMENT_TYPES[dtype]})

    def store(self, array):
        place = {"offset": len(self.weights), "size": array.nbytes}
        self.weights += array.tobytes()
        return place

    def constant(self, value):
        array = value.array if isinstance(value, Stored) else np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, Stored):
            array = array.astype(np.float32 if array.size else np.int64)
        if self.version < 10:
            blob = self.blobs(custom=array.astype(np.float32))
            return self.add("Const", 0, shapes=[array.shape], more=blob)
        data = {"element_type": ELEMENT_TYPES[array.dtype.name], "shape": array.shape}
        return self.add("Const", 1, (), data | self.store(array))

    def blobs(self, **arrays):
        places = [element(name, self.store(array)) for name, array in arrays.items()]
        return element("blobs", {}, "".join(places))

    def result(self, tensor):
        self.add("Result", 1, [tensor], results=0)
        return len(self.layers) - 1

    def xml(self, tag="net"):
        head = {"name": "net", "version": self.version} if tag == "net" else {}
        layers, edges = "".join(self.layers), "".join(self.edges)
        return element(tag, head, f"<layers>{layers}</layers><edges>{edges}</edges>")

    def save(self, folder):
        (folder / "model.bin").write_bytes(self.weights)
        (folder / "model.xml").write_text(self.xml())
        return folder / "model.xml"
