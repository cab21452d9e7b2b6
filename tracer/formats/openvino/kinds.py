"""What a <layer> element says, apart from its id, its names and its constant's offset.

Layers that differ only in those share one LayerKind, and so one attribute object.
"""

from __future__ import annotations

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from msgspec import Struct

from tracer.formats.openvino import document
from tracer.formats.openvino.document import integer
from tracer.formats.openvino.metadata import fused_names
from tracer.formats.openvino.weights import StoredTensor, blobs, stored_tensor
from tracer.ir.errors import InputError
from tracer.ir.types import Declared

BODIES = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}
_INPUTS, _CONSTANTS = ("Parameter", "Input"), ("Const", "Constant")


class OutputPort(NamedTuple):
    id: int
    declared: Declared
    names: str  # with commas between them
    suffix: str  # a port with no names is called after its layer, with this at the end


class LayerKind(Struct, eq=False):
    element: Element
    op: str
    opset: int
    inputs: dict[int, Element]  # the ports, by id
    input_ids: list[int]
    outputs: list[OutputPort]
    fused_names: str
    attributes: dict[str, Any]
    rule: str | None = None
    extension: str | None = None
    is_input: bool = False
    constant: StoredTensor | None = None
    blobs: tuple[tuple[str, StoredTensor], ...] = ()  # a legacy layer's weights, with their tags
    has_bodies: bool = False


class KindReader:
    def __init__(self, net: Element, legacy: bool) -> None:
        self.legacy = legacy
        self._precision = net.get("precision", "FP32" if legacy else None)
        self._types: dict[Declared, Declared] = {}
        self._attributes: dict[tuple[tuple[str, str], ...], dict[str, Any]] = {}

    def read(self, layer: Element) -> LayerKind:
        op, version = layer.get("type"), layer.get("version", "")
        if not op:
            raise InputError("it has no type")
        # Early versions name the element after the layer, as in <convolution_data>.
        data = next((child for child in layer if child.tag.endswith("data")), Element("data"))
        ports = _ports(layer, "input")
        ids = [integer(port, "id") for port in ports]
        outputs, fused = self._outputs(layer), fused_names(layer, data)
        kind = LayerKind(
            layer, op, _opset(op, version), dict(zip(ids, ports)), ids, outputs, fused, {}
        )
        if op in _INPUTS + _CONSTANTS:
            self._read_source(kind, data)
        else:
            kind.attributes = self._shared_attributes(data)
            kind.blobs = tuple([(blob.tag, self._blob(blob, layer)) for blob in blobs(layer)])
            if kind.blobs:
                kind.attributes = {**kind.attributes, "blobs": [tag for tag, _ in kind.blobs]}
            kind.has_bodies = any(child.tag in BODIES for child in layer)
        # The first v10 files kept legacy layers for ops that had no opset yet.
        if self.legacy or (version == "experimental" and not kind.opset):
            kind.rule = f"legacy.{op}"
        elif version == "extension" and not kind.opset:
            kind.extension = "custom"
        return kind

    def _outputs(self, layer: Element) -> list[OutputPort]:
        ports, precision = _ports(layer, "output"), layer.get("precision", self._precision)
        outputs: dict[int, OutputPort] = {}
        for index, port in enumerate(ports):
            if (number := integer(port, "id")) in outputs:
                raise InputError(f"two of its outputs have the id {number}")
            declared = document.port_type(port, precision)
            declared = self._types.setdefault(declared, declared)
            suffix = f".{index}" if ports[1:] else ""
            outputs[number] = OutputPort(number, declared, port.get("names", ""), suffix)
        return list(outputs.values())

    def _shared_attributes(self, data: Element) -> dict[str, Any]:
        if (texts := tuple(data.items())) not in self._attributes:
            self._attributes[texts] = {key: document.attribute(key, text) for key, text in texts}
        return self._attributes[texts]

    def _read_source(self, kind: LayerKind, data: Element) -> None:
        """Reads the type of an input or a constant, which <data> states better than the port."""
        layer = kind.element
        if len(kind.outputs) != 1:
            raise InputError(f"it needs one output, and has {len(kind.outputs)}")
        port, place = _ports(layer, "output")[0], next(iter(blobs(layer)), data)
        dtype = document.dtype(data.get("element_type")) or self._dtype(place, port, layer)
        text = data.get("shape")
        shape = document.port_dims(port) if text is None else document.shape(text)
        kind.outputs = [kind.outputs[0]._replace(declared=Declared(dtype, shape))]
        kind.is_input = kind.op in _INPUTS
        if not kind.is_input:
            sizes = tuple(size for size in shape or () if isinstance(size, int))
            if dtype is None or sizes != shape:
                raise InputError("a constant needs an element type and a static shape")
            kind.constant = stored_tensor(place, dtype, sizes)

    def _blob(self, blob: Element, layer: Element) -> StoredTensor:
        dtype = self._dtype(blob, layer, *_ports(layer, "output")) or "float32"
        return stored_tensor(blob, dtype, None)

    def _dtype(self, *holders: Element) -> str | None:
        """The first precision that is stated. Versions differ in where they state it."""
        stated = [*[holder.get("precision") for holder in holders], self._precision]
        return next(filter(None, map(document.dtype, stated)), None)


def _ports(layer: Element, side: str) -> list[Element]:
    holder = layer.find(side)
    return [] if holder is None else holder.findall("port")


def _opset(op: str, version: str) -> int:
    """0 for a legacy layer, and for an extension or internal op, which belongs to no opset."""
    number = version.removeprefix("opset")
    if number != version and number.isdecimal() and len(number) < 4:
        return int(number)
    # These were written as extensions before they joined opset 6, and load as its ops.
    adopted = op in ("GRUCell", "RNNCell", "Proposal") or op.startswith("ExperimentalDetectron")
    return 6 if adopted and version in ("experimental", "extension") else 0
