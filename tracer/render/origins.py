"""Where an op comes from, as JSON."""

from __future__ import annotations

from tracer.ir.origin import Origin


def origin_json(origin: Origin) -> dict[str, object]:
    """Only the fields that the file has."""
    if not origin:
        return {}
    fields = {
        "module": origin.module,
        "module_class": origin.kind,
        "source": origin.source,
        "source_names": list(origin.names),
    }
    return {key: value for key, value in fields.items() if value}
