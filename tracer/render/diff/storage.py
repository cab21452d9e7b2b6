"""The sentences for weights and inputs that are held as codes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.record import Reason
from tracer.compare.steps.closeness import Closeness
from tracer.compare.steps.known import Storage
from tracer.render.words import joined


def storage_conditions(reasons: Sequence[Reason]) -> list[str]:
    errors: dict[str, float] = {}
    reasons = sorted(reasons, key=lambda one: one.details["storage"].bits)
    # An int32 bias is as fine as a float, beside the weights that it goes with.
    reasons = [one for one in reasons if one.details["storage"].bits <= 16] or reasons
    for reason in reasons:
        name = _storage_name(reason.details["storage"])
        errors[name] = max(errors.get(name, 0), reason.details["error"] or 0)
    forms = [
        f"{name} (off by up to {_percent(error)})" if error else name
        for name, error in errors.items()
    ]
    sides = sorted({reason.details["side"] for reason in reasons})
    whose = "the" if len(sides) > 1 else ("before's", "after's")[sides[0]]
    return [
        f"{whose} weights are accurate enough as {joined(forms)}, "
        "which only --run on real data tells"
    ]


def _storage_name(storage: Storage) -> str:
    names = {"palette": f"a {storage.bits}-bit palette", "integers": f"{storage.bits}-bit levels"}
    return names.get(storage.name, storage.name)


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def tuned_text(found: Closeness) -> str:
    assert found.coarsest
    return (
        f"the weights are {_percent(found.error)} apart, more than rounding to "
        f"{_storage_name(found.coarsest)} explains; a quantiser that tunes or clips them, "
        "as GPTQ does, leaves that, and --run on real data tells the accuracy"
    )
