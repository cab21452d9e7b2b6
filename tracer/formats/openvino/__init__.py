"""Reads OpenVINO IR: versions 10 and 11, and the legacy layers of versions up to 7."""

from __future__ import annotations

from functools import partial

from tracer.formats.openvino.document import parse
from tracer.formats.openvino.layers import NetReader
from tracer.formats.openvino.metadata import about, usage
from tracer.formats.openvino.weights import OpenVinoWeights
from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

_FIRST_WITH_OPSETS = 10


def read(source: Source, choices: Choices) -> Model:
    net = parse(source.data)
    version = net.get("version", "").strip()
    if not version.isdecimal() or len(version) > 3:
        raise InputError("not an OpenVINO IR: its <net> element states no IR version")
    weights = OpenVinoWeights()
    graph = NetReader(net, weights, legacy=int(version) < _FIRST_WITH_OPSETS).graph()
    weights.load(source)
    description = f"OpenVINO IR v{version}"
    if opset := max([node.version for node in graph.nodes], default=0):
        description += f", opset {opset}"
    return Model(
        "openvino",
        description,
        graph,
        notices=weights.notices,
        weight_files=weights.files,
        missing_files=weights.missing,
        usage=partial(usage, graph, net.find("rt_info/model_info")),
        about=partial(about, net),
    )
