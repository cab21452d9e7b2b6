"""Reads the port maps that connect a Loop, TensorIterator or If to its body's inputs and outputs.

Layer and port ids become positions. An entry's `outer` is a position among the layer's operands
or results (None for a loop's counter and condition), and `inner` one among the body's.
"""

from __future__ import annotations

from typing import Any, TypeAlias
from xml.etree.ElementTree import Element

from msgspec import Struct, field

from tracer.formats.openvino.document import integer
from tracer.ir.errors import InputError

# A layer's id and a port's. Parameter and Result layers are named without a port.
Port: TypeAlias = tuple[int, int | None]

_SLICING = {"start": 0, "end": -1, "stride": 1, "part_size": 1}


class Boundary(Struct):
    """The positions of a body's inputs and outputs."""

    parameters: dict[Port, int] = field(default_factory=dict)
    results: dict[Port, int] = field(default_factory=dict)


def port_map(layer: Element, tag: str, body: Boundary) -> dict[str, list[dict[str, Any]]]:
    operands = [integer(port, "id") for port in layer.iterfind("input/port")]
    inputs = []
    for element in layer.iterfind(f"{tag}/input"):
        outer = integer(element, "external_port_id")
        if outer >= 0 and outer not in operands:
            raise InputError(f"its port map names the input port {outer}, which it does not have")
        inputs.append(
            _entry(element, operands.index(outer) if outer >= 0 else None, body.parameters)
        )
    # Writers number the results from 0 or as ports. The runtime goes by their order alone.
    elements = layer.findall(f"{tag}/output")
    results = sorted({integer(element, "external_port_id") for element in elements})
    positions = {outer: at for at, outer in enumerate(outer for outer in results if outer >= 0)}
    outputs = [
        _entry(element, positions.get(integer(element, "external_port_id")), body.results)
        for element in elements
    ]
    return {"inputs": inputs, "outputs": outputs}


def back_edges(layer: Element, body: Boundary) -> list[list[int]]:
    """Pairs of a body's output and the input that it becomes in the next iteration."""
    return [
        [
            _position(edge, "from-layer", "from-port", body.results),
            _position(edge, "to-layer", "to-port", body.parameters),
        ]
        for edge in layer.iterfind("back_edges/edge")
    ]


def _entry(element: Element, outer: int | None, inner: dict[Port, int]) -> dict[str, Any]:
    position = _position(element, "internal_layer_id", "internal_port_id", inner)
    entry: dict[str, Any] = {"outer": outer, "inner": position}
    if purpose := element.get("purpose"):
        entry["purpose"] = purpose
    if "axis" in element.attrib:
        entry["axis"] = integer(element, "axis")
        entry |= {name: integer(element, name, default) for name, default in _SLICING.items()}
    return entry


def _position(element: Element, layer: str, port: str, positions: dict[Port, int]) -> int:
    number = integer(element, layer)
    for key in (number, None), (number, integer(element, port, -1)):
        if key in positions:
            return positions[key]
    raise InputError(f"its port map names layer {number}, which is no input or output of the body")
