"""Finds the ops of a module or a scope by the end of its path, such as "layers.25"."""

from __future__ import annotations

import re
from collections import defaultdict

from tracer.engine.record import Trace
from tracer.steps.record import Visit


def modules_named(trace: Trace, wanted: str) -> dict[str, list[Visit]]:
    """Each module path that ends in `wanted`, with its ops in running order, without constants."""
    whole_parts = re.compile(rf"(?<![^./]){re.escape(wanted.rstrip('./'))}(?![^./])")
    found = defaultdict(list)
    for visit in trace.visits() if wanted.rstrip("./") else ():
        if not visit.is_constant:
            paths = (visit.node.origin.path, visit.node.name)
            if match := next(filter(None, map(whole_parts.search, paths)), None):
                found[match.string[: match.end()]].append(visit)
    return found
