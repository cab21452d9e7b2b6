"""Finds the ops that act outside the graph, for example on files, anywhere in the model."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.lints.record import OutsideEffect
from tracer.effects import known
from tracer.engine.record import Trace
from tracer.ir.graph import Model, Node
from tracer.steps.finding import Finding


def outside_effects(trace: Trace) -> Iterator[Finding]:
    """One warning for each type of op that has such an effect."""
    groups: dict[tuple[str, str], dict[str, Node]] = {}
    for node, effect in _effects(trace.model):
        groups.setdefault((known.display_name(node), effect), {}).setdefault(node.name, node)
    visits = {visit.node: visit for visit in trace.visits()} if groups else {}
    for (op, effect), nodes in groups.items():
        site = next((visits[node] for node in nodes.values() if node in visits), None)
        details = OutsideEffect(op=op, effect=effect, names=list(nodes))
        yield Finding("outside-effect", "warning", site, details)


def _effects(model: Model) -> Iterator[tuple[Node, str]]:
    for node in known.all_nodes(model):
        if effect := known.effect_of(node) or _path_effect(node, model):
            yield node, effect


def _path_effect(node: Node, model: Model) -> str | None:
    """The effect of a TensorFlow op that takes a path.

    Checkpoints, assets and vocabularies belong to the model, so they count only if the path leaves
    its folder.
    """
    name = known.name_of(node)
    if node.dialect != "tensorflow" or name not in known.PATH_OPERANDS:
        return None
    if node.extension:
        return known.path_effect(name)
    place = known.PATH_OPERANDS[name]
    if place >= len(node.inputs) or (operand := node.inputs[place]) is None:
        return None
    constant = operand.constant
    texts = constant.elements() or () if constant and constant.dtype == "string" else ()
    paths = [one.decode(errors="replace") if isinstance(one, bytes) else one for one in texts]
    if name in known.CACHES:
        is_foreign = any(paths)
    elif name in known.ASSET_READERS:  # only a SavedModel has assets
        is_foreign = "SavedModel" not in model.description or any(map(known.leaves_folder, paths))
    else:
        is_foreign = any(map(known.leaves_folder, paths))
    return known.path_effect(name) if is_foreign else None
