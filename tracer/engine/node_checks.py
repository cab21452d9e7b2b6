"""Finds what a format's loader refuses at any input sizes: in one node, or in the whole file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from operator import attrgetter

from msgspec.structs import replace

from tracer.ir.graph import Model, Node, Notice
from tracer.steps.finding import Finding
from tracer.steps.record import TracedBody, Visit, visits_of

# By format: a module of tracer.engine.validity, and its function. TFJS holds a node to no schema.
_CHECKS = {
    "onnx": ("onnx", "faults"),
    "ort": ("onnx", "faults"),
    "tensorflow": ("tensorflow", "faults"),
    "tflite": ("probed", "tflite_faults"),
    "openvino": ("probed", "openvino_faults"),
    "stablehlo": ("probed", "stablehlo_faults"),
}
# StableHLO ops whose rules recognise a region, and need not walk it.
_WITH_REGIONS = frozenset({"reduce", "reduce_window", "scatter", "select_and_scatter", "sort"})


class NodeChecks:
    """Checks each node against its op's schema, once for each kind of node."""

    def __init__(self, model: Model) -> None:
        self._model, self._has_gaps = model, model.format in ("onnx", "ort")
        self._check: Callable[[Node], Iterator[Finding]] = lambda _: iter(())
        if names := _CHECKS.get(model.format):
            self._check = getattr(import_module(f"tracer.engine.validity.{names[0]}"), names[1])
        self._known: dict[tuple[object, ...], list[Finding]] = {}
        # The last sound attributes of each kind of node. Where their kinds are checked, only words
        # are kept, since 1 equals 1.0.
        self._sound: dict[tuple[object, ...], Mapping[str, object]] = {}

    def faults(self, node: Node) -> Sequence[Finding]:
        """The findings have no site yet. If one `skips_rule`, the node must not be lowered.

        Readers share equal attribute values, so like nodes are told by identity and asked once.
        """
        given, inputs, outputs = node.attributes, node.inputs, node.outputs
        if self._has_gaps and not (all(inputs) and all(outputs)):
            return list(self._check(node))
        kind = node.op, node.dialect, node.version, len(inputs), len(outputs)
        if self._sound.get(kind) == given:
            return ()
        key = kind, *given, *map(id, given.values())
        if (found := self._known.get(key)) is None:
            found = self._known[key] = list(self._check(node))
            are_words = all(type(value) is str for value in given.values())
            if not found and (are_words or self._model.format not in ("onnx", "ort", "tensorflow")):
                self._sound[kind] = given
        return found

    def findings(self, main: TracedBody) -> list[Finding]:
        """The reader's notices, and the faults in bodies that the walk did not enter."""
        found = [_finding(notice, main) for notice in self._model.notices]
        holders = self._holders(main)
        for visit in holders:  # which grows meanwhile
            found += self._untraced(visit)
            holders += [inner for body in visit.bodies for inner in self._holders(body)]
        return found

    def _untraced(self, visit: Visit) -> Iterator[Finding]:
        traced = {body.graph for body in visit.bodies}
        graphs = [graph for graph in visit.node.bodies() if graph not in traced]
        for graph in graphs:  # which grows meanwhile
            for node in graph.nodes:
                graphs += node.bodies()
                is_source = node.outputs and node.outputs[0] and node.outputs[0].constant
                for one in () if is_source else self.faults(node):
                    what = f"at {node.name} ({node.op}) in its body, {one.details}"
                    yield replace(one, site=visit, details=what)

    def _holders(self, body: TracedBody) -> list[Visit]:
        """The visits of ops that have bodies."""
        if self._model.format in ("onnx", "ort"):  # which have no regions
            return [*filter(attrgetter("bodies"), body.visits)]
        return [visit for visit in body.visits if visit.bodies or visit.node.rule in _WITH_REGIONS]


def _finding(notice: Notice, main: TracedBody) -> Finding:
    sites = (one for one in visits_of(main) if _is_about(one, notice.subject))
    site = next(sites, None) if notice.subject else None
    is_refusal = notice.severity == "error"
    return Finding(
        notice.code,
        notice.severity,
        site,
        notice.message,
        advice=notice.advice,
        is_refusal=is_refusal,
    )


def _is_about(visit: Visit, subject: object) -> bool:
    """Whether the subject is this op, or a constant that it reads."""
    return visit.node is subject or any(
        one and one.constant is subject for one in visit.node.inputs
    )
