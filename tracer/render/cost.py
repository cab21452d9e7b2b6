"""What one op costs, in MACs and output bytes."""

from __future__ import annotations

from tracer.analyses.cost import byte_count, own_macs, with_data_sizes
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.render.words import dim_json, dim_text, joined, si_text
from tracer.steps.record import Visit

_LONGEST_FORMULA = 90


def cost_json(visit: Visit, trace: Trace | None = None) -> dict[str, int | str | None]:
    macs, size = _costs(visit, trace)
    return {
        "macs": None if macs is None else dim_json(macs),
        "output_bytes": None if size is None else dim_json(size),
    }


def cost_text(visit: Visit, trace: Trace | None = None) -> str:
    macs, size = _costs(visit, trace)
    parts = [] if macs == 0 else [f"{'?' if macs is None else amount_text(macs)} MACs"]
    if size is not None and size != 0:
        parts.append(amount_text(size, "B"))
    return ", ".join(parts)


def given_text(trace: Trace) -> str | None:
    """A note that the costs use the values that --dim gave to sizes that depend on data."""
    sizes = [f"{name} = {size:,}" for name, size in trace.options.data_sizes.items()]
    return f"costs are for {joined(sizes)}, as given; the data decides" if sizes else None


def given_json(trace: Trace) -> dict[str, dict[str, int]]:
    return {"given_sizes": dict(trace.options.data_sizes)} if trace.options.data_sizes else {}


def is_short(dim: Dim) -> bool:
    return len(dim_text(dim)) <= _LONGEST_FORMULA


def amount_text(dim: Dim, unit: str = "") -> str:
    if isinstance(dim, int):
        return si_text(dim, unit)
    text = dim_text(dim)
    if len(text) > _LONGEST_FORMULA:
        text = text[: max(text.rfind(" + ", 0, _LONGEST_FORMULA), 40)] + " + ... (see --json)"
    return f"{text} {unit}".rstrip()


def _costs(visit: Visit, trace: Trace | None) -> list[Dim | None]:
    """An op's MACs and output bytes. With a trace, they use the sizes that the user gave."""
    sizes = [byte_count(ref) for ref in visit.outputs if ref]
    total = None if None in sizes else sum([size for size in sizes if size is not None])
    found = (own_macs(visit), total)
    return [with_data_sizes(trace, one) if trace and one is not None else one for one in found]
