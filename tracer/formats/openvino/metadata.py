"""What <rt_info><model_info> says of images and classes, which OpenVINO's Model API applies."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element

from tracer.formats.usage import spread
from tracer.ir.graph import Graph, Usage, Value

_NUMBERS = {"mean_values": "mean", "scale_values": "standard deviation", "pad_value": "pad_value"}
_THRESHOLDS = {"confidence_threshold": "score threshold", "iou_threshold": "iou_threshold"}


def usage(graph: Graph, info: Element | None) -> dict[Value, Usage]:
    # A key that is no XML name is written as <info name="...">.
    stated = {
        one.get("name", one.tag): one.get("value", "") for one in ([] if info is None else info)
    }
    fed, read = _numbers(stated, _NUMBERS), _numbers(stated, _THRESHOLDS)
    if text := stated.get("reverse_input_channels"):
        fed["reverse_input_channels"] = text.lower() in ("yes", "true", "1")
    if text := stated.get("resize_type"):
        fed["resize_type"] = text
    if labels := stated.get("labels", "").split():
        read["labels"] = tuple(labels)
    return spread(graph, fed, read)


def _numbers(stated: dict[str, str], names: dict[str, str]) -> dict[str, Any]:
    found = {}
    for key, name in names.items():
        with suppress(ValueError):
            if numbers := tuple(map(float, re.findall(r"[^\s,()\[\]]+", stated.get(key, "")))):
                found[name] = numbers
    return found
