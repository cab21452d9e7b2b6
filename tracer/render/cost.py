"""What one op costs, in MACs and output bytes."""

from __future__ import annotations

from tracer.analyses.cost import byte_count, own_macs
from tracer.dims import Dim
from tracer.render.words import dim_text, large, stated
from tracer.steps.record import Visit

_LONGEST_FORMULA = 90


def cost_json(visit: Visit) -> dict[str, int | str | None]:
    macs, size = own_macs(visit), _output_bytes(visit)
    return {
        "macs": None if macs is None else stated(macs),
        "output_bytes": None if size is None else stated(size),
    }


def cost_text(visit: Visit) -> str:
    macs, size = own_macs(visit), _output_bytes(visit)
    parts = [] if macs == 0 else [f"{'?' if macs is None else amount_text(macs)} MACs"]
    if size is not None and size != 0:
        parts.append(amount_text(size, "B"))
    return ", ".join(parts)


def amount_text(dim: Dim, unit: str = "") -> str:
    if isinstance(dim, int):
        return large(dim, unit)
    text = dim_text(dim)
    if len(text) > _LONGEST_FORMULA:
        text = text[: max(text.rfind(" + ", 0, _LONGEST_FORMULA), 40)] + " + ... (see --json)"
    return f"{text} {unit}".rstrip()


def _output_bytes(visit: Visit) -> Dim | None:
    sizes = [byte_count(ref) for ref in visit.outputs if ref]
    return None if None in sizes else sum([size for size in sizes if size is not None])
