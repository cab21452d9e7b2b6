"""Reads <rt_info>: each layer's source ops, the file's producer, preprocessing and labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from tracer.formats.origins import modules_in_name
from tracer.formats.usage import about_of, usage_by_tensor
from tracer.ir.graph import About, Graph, Usage, Value
from tracer.ir.origin import NO_ORIGIN, Origin

_PRODUCERS = {
    "Runtime_version": "OpenVINO",
    "OpenVINO Runtime": "OpenVINO",
    "MO_version": "Model Optimizer",
}
_LONGEST_KEY = 200
_NUMBERS = {"mean_values": "mean", "scale_values": "standard deviation", "pad_value": "pad_value"}
_THRESHOLDS = {"confidence_threshold": "score threshold", "iou_threshold": "iou_threshold"}


def fused_names(layer: Element, data: Element) -> str:
    """The names of the source model's ops that the layer stands for, with commas between them."""
    fused = data.get("originalLayersNames", "")  # before version 10
    if (info := layer.find("rt_info")) is not None:
        fused = next((one.get("value", "") for one in info if _key(one) == "fused_names"), fused)
    return fused


def origin_of(name: str, fused: str) -> Origin | Callable[[], Origin]:
    return partial(_origin, name, fused) if fused or name[0] in "/_" else NO_ORIGIN


def _origin(name: str, fused: str) -> Origin:
    """The file sorts the fused names by alphabet. The layer's own says most, so it is put first."""
    names = dict.fromkeys(filter(None, map(str.strip, fused.split(","))))
    ordered = sorted(names, key=lambda one: one != name)
    return Origin(modules_in_name(name), names=tuple(ordered))


def about(net: Element) -> About:
    """The file's metadata, with dots in nested keys. Before 2022.3, <rt_info> was <meta_data>."""
    stated = {}
    holders = [*net.findall("meta_data"), *net.findall("rt_info")]
    pending = [("", one) for holder in holders for one in holder][::-1]
    while pending:
        above, element = pending.pop()
        key = above + _key(element)
        stated[key] = element.get("value")
        if len(key) < _LONGEST_KEY:
            pending += [(f"{key}.", one) for one in reversed(element)]
    found = [(name, stated.pop(key, None)) for key, name in _PRODUCERS.items()]
    producer = next((pair for pair in found if pair[1]), ())
    return about_of(producer, {"IR": net.get("version")}, stated)


def _key(element: Element) -> str:
    """A key that is no XML name is written as <info name="...">."""
    return element.get("name", element.tag)


def usage(graph: Graph, info: Element | None) -> dict[Value, Usage]:
    """How inputs are fed and outputs read, from the <model_info> of OpenVINO's Model API."""
    stated = {_key(one): one.get("value", "") for one in ([] if info is None else info)}
    fed, read = _numbers(stated, _NUMBERS), _numbers(stated, _THRESHOLDS)
    if text := stated.get("reverse_input_channels"):
        fed["reverse_input_channels"] = text.lower() in ("yes", "true", "1")
    if text := stated.get("resize_type"):
        fed["resize_type"] = text
    if labels := stated.get("labels", "").split():
        read["labels"] = tuple(labels)
    return usage_by_tensor(graph, fed, read)


def _numbers(stated: dict[str, str], names: dict[str, str]) -> dict[str, Any]:
    found = {}
    for key, name in names.items():
        with suppress(ValueError):
            if numbers := tuple(map(float, re.findall(r"[^\s,()\[\]]+", stated.get(key, "")))):
                found[name] = numbers
    return found
