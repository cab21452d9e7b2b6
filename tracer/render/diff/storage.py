"""The sentences for weights and inputs that are held as codes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.conditions import CodedPort, RoundedWeights
from tracer.compare.details import CoarseCodes, TunedWeights, WrongScale, WrongZeroPoint
from tracer.render.diff.words import Explanation
from tracer.render.names import DisplayNames
from tracer.render.words import joined


def rounded_weights_condition(conditions: Sequence[RoundedWeights]) -> str:
    errors: dict[str, float] = {}
    conditions = sorted(conditions, key=lambda one: one.storage[1])
    # An int32 bias is as fine as a float, beside the weights that it goes with.
    conditions = [one for one in conditions if one.storage[1] <= 16] or conditions
    for one in conditions:
        name = storage_name(*one.storage)
        errors[name] = max(errors.get(name, 0), one.error)
    forms = [
        f"{name} (up to {percent(error)} RMS error)" if error else name
        for name, error in errors.items()
    ]
    sides = sorted({one.side for one in conditions})
    whose = "the" if len(sides) > 1 else ("before's", "after's")[sides[0]]
    return (
        f"{whose} weights are accurate enough as {joined(forms)}, "
        "which only --run on real data tells"
    )


def coded_port_conditions(conditions: Sequence[CodedPort]) -> list[str]:
    texts = []
    for role, verb in (("input", "quantised to"), ("output", "read from")):
        for side, whose in enumerate(("before's", "after's")):
            ports = [one for one in conditions if (one.role, one.side) == (role, side)]
            dtypes = joined(sorted({one.dtype for one in ports}))
            if len(ports) == 1:
                name = DisplayNames().tensor(ports[0].port)
                limits = "{:.4g} to {:.4g}".format(*ports[0].limits)
                texts.append(f"{whose} {role} {name} is {verb} {dtypes}, which holds {limits}")
            elif ports:
                texts.append(
                    f"{len(ports)} of {whose} {role}s are {verb} {dtypes}, each in its range"
                )
    return texts


def codes_text(found: CoarseCodes | WrongZeroPoint | WrongScale) -> Explanation | str:
    """For quantised weights whose codes are right, and whose scale or zero point is not."""
    step = f"{found.step:.6g}"
    match found:
        case CoarseCodes(peak=peak):
            message = f"the weights have steps of {step}, though the largest is {peak:.6g}"
            return message, "quantise them again, with a scale from their own range"
        case WrongZeroPoint(steps=steps):
            off = f"{steps} {'step' if steps == 1 else 'steps'} of {step}"
            return f"weights are shifted by {off}: a zero point is wrong"
        case WrongScale(wanted=wanted, has_same_codes=True):
            scales = f"a scale of {wanted:.6g} before and {step} after"
            return f"the weights have the same codes, and {scales}"
    return f"weights have a scale of {step}, where their codes need about {found.wanted:.3g}"


def storage_name(name: str, bits: int) -> str:
    return {"palette": f"a {bits}-bit palette", "integers": f"{bits}-bit levels"}.get(name, name)


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def tuned_text(found: TunedWeights) -> str:
    return (
        f"the weights are {percent(found.error)} apart, more than rounding to "
        f"{storage_name(*found.storage)} explains; a quantiser that tunes or clips them, "
        "as GPTQ does, leaves that, and --run on real data tells the accuracy"
    )
