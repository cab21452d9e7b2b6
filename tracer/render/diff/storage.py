"""The sentences for weights and inputs that are held as codes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.record import Reason
from tracer.compare.steps.closeness import Closeness
from tracer.compare.steps.known import StoredForm
from tracer.render.diff.words import Details, Told, op_text
from tracer.render.names import DisplayNames
from tracer.render.words import joined


def storage_conditions(reasons: Sequence[Reason]) -> list[str]:
    errors: dict[str, float] = {}
    reasons = sorted(reasons, key=lambda one: one.details["storage"].bits)
    # An int32 bias is as fine as a float, beside the weights that it goes with.
    reasons = [one for one in reasons if one.details["storage"].bits <= 16] or reasons
    for reason in reasons:
        name = storage_name(reason.details["storage"])
        errors[name] = max(errors.get(name, 0), reason.details["error"] or 0)
    forms = [
        f"{name} (up to {percent(error)} RMS error)" if error else name
        for name, error in errors.items()
    ]
    sides = sorted({reason.details["side"] for reason in reasons})
    whose = "the" if len(sides) > 1 else ("before's", "after's")[sides[0]]
    return [
        f"{whose} weights are accurate enough as {joined(forms)}, "
        "which only --run on real data tells"
    ]


def code_conditions(reasons: Sequence[Reason]) -> list[str]:
    texts = []
    for role, verb in (("input", "quantised to"), ("output", "read from")):
        for side, whose in enumerate(("before's", "after's")):
            some = [
                one.details
                for one in reasons
                if (one.details["role"], one.details["side"]) == (role, side)
            ]
            if len(some) == 1:
                coding, name = some[0]["coding"], DisplayNames().tensor(some[0]["port"])
                limits = "{:.4g} to {:.4g}".format(*coding.limits)
                texts.append(
                    f"{whose} {role} {name} is {verb} {coding.dtype}, which holds {limits}"
                )
            elif some:
                dtypes = joined(sorted({one["coding"].dtype for one in some}))
                texts.append(
                    f"{len(some)} of {whose} {role}s are {verb} {dtypes}, each in its range"
                )
    return texts


def codes_told(reason: Reason, details: Details) -> Told:
    """For weights whose codes are right, and are read wrongly."""
    op, step = op_text(reason.after), f"{details.get('step', 0):.6g}"
    match details["codes"]:
        case "coarse":
            message = (
                f"the weights have steps of {step}, though the largest is {details['peak']:.6g}"
            )
            return message, "quantise them again, with a scale from their own range"
        case "axis":
            return "the weights' scales lie along the wrong axis", f"use the other axis for {op}"
        case "zero":
            off = f"{details['steps']} {'step' if details['steps'] == 1 else 'steps'} of {step}"
            return f"weights are shifted by {off}: a zero point is wrong", None
    wanted = f"{details['wanted']:.6g}"
    if details["is_same"]:
        return (
            f"the weights have the same codes, and a scale of {wanted} before and {step} after",
            None,
        )
    return (
        f"weights have a scale of {step}, where their codes need about {details['wanted']:.3g}",
        None,
    )


def storage_name(storage: StoredForm) -> str:
    names = {"palette": f"a {storage.bits}-bit palette", "integers": f"{storage.bits}-bit levels"}
    return names.get(storage.name, storage.name)


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def tuned_text(found: Closeness) -> str:
    assert found.coarsest
    return (
        f"the weights are {percent(found.error)} apart, more than rounding to "
        f"{storage_name(found.coarsest)} explains; a quantiser that tunes or clips them, "
        "as GPTQ does, leaves that, and --run on real data tells the accuracy"
    )
