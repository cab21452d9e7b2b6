"""Removes from a trace or comparison what a shared page must not show: paths, weights and labels.

It changes the records in place, before any text is made of them. Later a path could not be found in
a shortened name, nor a weight among the numbers of a sentence.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from tracer.compare.details import ChangedSetting, CoarseCodes, RecurrentWeights, StatedUsage
from tracer.compare.record import Comparison, Reason
from tracer.engine.record import Trace
from tracer.ir.constant import Absent
from tracer.ir.graph import About, Graph, Node, Usage
from tracer.ir.origin import Module, Origin
from tracer.render.page.paths import PathRemover

LEFT_OUT = "(left out)"
_SIZE_TYPES = ("int32", "int64", "bool")  # of targets, axes and pads, which errors must quote
_WORD_KEYS = re.compile(r"^\d+$|label|class|categor|vocab|names|token|char|word|symbol|dict", re.I)
_PLAIN_VALUE = re.compile(r"[^\n,;|\[\]{}]{0,80}|[\[(]?(-?[\d.]{1,12},? ?){1,4}[\])]?")
# Attributes are shown only if their names say that they are settings. Any other may be a table.
_SETTINGS = re.compile(
    r"kernel_s|ksize|filter_[hw]|stride|pad|dilat|group|^ax[ie]s$|^dims?$|perm|^mode$|epsilon|^eps$"
    r"|keep_?dim|^trans[AB]$|transpose_[ab]|heads|causal|data_format|activation",
    re.I,
)
_MOST_NUMBERS = 8


def redact(trace: Trace, paths: PathRemover) -> None:
    """Removes paths from all names, and weights and labels from metadata and errors."""
    model, name = trace.model, paths.name
    model.name = os.path.basename(os.path.normpath(model.name))
    about = _about(model.about(), paths)
    usage = {value: _usage(own, paths) for value, own in model.usage().items()}
    model.about, model.usage = lambda: about, lambda: usage
    for value in trace.main.graph.inputs:
        sizes = value.declared.shape or () if value.declared else ()
        for text in (value.id, value.name, *value.aliases, *sizes):
            if isinstance(text, str):
                paths.add_symbol(text)
    # A reader works origins out when asked, and may go by names.
    origins = {node: node.origin for graph in _graphs(trace) for node in graph.nodes}
    for graph in _graphs(trace):
        graph.name = name(graph.name)
        values = [*graph.inputs, *graph.outputs, *graph.constants]
        for node in graph.nodes:
            node.stated_origin = _origin(origins[node], node.name, paths)
            node.name, node.op = name(node.name), name(node.op)
            node.label = node.label and name(node.label)
            values += filter(None, node.outputs)
        for value in values:
            value.id, value.name = name(value.id), value.name and name(value.name)
            value.aliases = tuple(map(name, value.aliases))
    for finding in trace.errors:
        for ref in filter(None, finding.site.inputs if finding.site else ()):
            if ref.origin is None and ref.fact.dtype not in _SIZE_TYPES:
                ref.fact = replace(ref.fact, contents=None)


def _graphs(trace: Trace) -> Iterator[Graph]:
    yield trace.main.graph
    yield from {body.graph: None for visit in trace.visits() for body in visit.bodies}


def _origin(origin: Origin, op: str, paths: PathRemover) -> Origin:
    if not origin:
        return origin
    names = tuple(map(paths.name, origin.names))
    if names != origin.names or paths.name(op) != op:  # its modules may be those folders
        return Origin((), origin.source, names)
    modules = tuple(Module(*map(paths.name, module)) for module in origin.modules)
    return origin._replace(modules=modules)


def _about(about: About, paths: PathRemover) -> About:
    metadata = {}
    for key, value in about.metadata.items():
        is_plain = not _WORD_KEYS.search(key) and _PLAIN_VALUE.fullmatch(value)
        metadata[paths.text(key)] = paths.text(value) if is_plain else LEFT_OUT
    return About(paths.text(about.producer), about.versions, metadata)


def _usage(usage: Usage, paths: PathRemover) -> Usage:
    shared: dict[str, object] = {}
    for key, value in usage.items():
        key = paths.text(key)
        if isinstance(value, Absent):
            value = Absent(paths.text(value.where))
        elif isinstance(value, tuple) and (len(value) > 4 or str in map(type, value)):
            key, value = f"{len(value):,} {key}", LEFT_OUT
        elif isinstance(value, str | bytes) and not _is_setting(value):
            value = LEFT_OUT
        shared[key] = value
    return shared


def redact_values(comparison: Comparison) -> None:
    """Removes the constants that a comparison's reasons would quote."""
    for region in comparison.having("different"):
        for reason in region.reasons:
            reason.witness = None
            if _quotes_constants(reason):
                reason.detail = "withheld"


def _quotes_constants(reason: Reason) -> bool:
    detail = reason.detail
    if reason.kind in ("scale", "bias", "constant", "labels", "state-initial"):
        return True
    if isinstance(detail, CoarseCodes | RecurrentWeights):
        return True
    if reason.kind == "activation":  # a slope may be learned
        return isinstance(detail, ChangedSetting)
    if reason.kind in ("attribute", "reading") and isinstance(detail, ChangedSetting | StatedUsage):
        return not (_is_setting(detail.before) and _is_setting(detail.after))
    return False


def settings(node: Node) -> dict[str, object]:
    """The attributes that say how an op works, and that can hold no weight and no label."""
    found = node.attributes.items()
    return {key: value for key, value in found if _SETTINGS.search(key) and _is_setting(value)}


def _is_setting(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= _MOST_NUMBERS and all(isinstance(one, int) for one in value)
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\w -]{1,32}", value))
    return isinstance(value, int | float)
