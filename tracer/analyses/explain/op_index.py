"""A model's ops by every name that a tool may give them."""

from __future__ import annotations

import re

from tracer.analyses.explain.log_text import Complaint
from tracer.engine.naming import spellings
from tracer.engine.record import Trace
from tracer.steps.record import Visit

_INLINED = re.compile(r".*/(?:body|cond|then|else)/_\d+/")  # TensorFlow's name for a body's op


class OpIndex:
    def __init__(self, trace: Trace) -> None:
        self._ops: dict[str, Visit] = {}
        self._loose: dict[str, Visit] = {}  # tensors' names, and names without their outer scopes
        self._types = {visit.node.op for visit in trace.visits()}
        for visit in sorted(trace.visits(), key=lambda one: one.is_constant):
            node = visit.node
            own = f"#{node.name}" if node.name.isdecimal() else node.name
            names = [own, *filter(None, [node.label, *node.origin.names])]
            for name in names:
                self._ops.setdefault(name, visit)
            tensors = [name for value in node.outputs if value for name in spellings(value)]
            for loose in (*tensors, *[tail for name in names for tail in _tails(name)]):
                self._loose.setdefault(_plain(loose), visit)

    def find(self, complaint: Complaint) -> tuple[Visit | None, bool]:
        """The op that a complaint is about, and whether the tool named it as such."""
        for text, is_sure in complaint.names():
            name = _INLINED.sub("", text.partition("@")[0].removesuffix(":0"))
            if not is_sure and (name in self._types or name.isdecimal() or len(name) < 2):
                continue
            loose = (self._loose.get(_plain(tail)) for tail in _tails(name) if tail[:1] != "#")
            if visit := self._ops.get(name) or next(filter(None, loose), None):
                return visit, is_sure
        # A Keras layer is the scope of the ops that it becomes.
        stated = (text for text, is_sure in complaint.names() if is_sure)
        scopes = (self._ops.get(scope) for text in stated for scope in text.split("/")[-2::-1])
        visit = next((one for one in scopes if one and not one.bodies), None)
        return visit, visit is not None


def _tails(name: str) -> list[str]:
    """The name, and the name within each of its scopes while two parts of it are left."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]


def _plain(name: str) -> str:
    """Converters replace the punctuation in names."""
    return re.sub(r"[\W_]+", "_", name).strip("_")
