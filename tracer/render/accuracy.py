"""The accuracy that `trace diff --run` measured: outputs, layers, and what to keep in float."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence

from tracer.compare.measured import (
    AxisPart,
    CoarseWeights,
    Exclusion,
    FloatLayers,
    HalfOverflow,
    MeasuredCause,
    Measurement,
    OwnError,
    ScoredOutput,
)
from tracer.compare.thresholds import LEAST_COSINE, MOST_FLIPS, MOST_KL
from tracer.meanings.quantization import DynamicQuantize, FakeQuantize, Rescaling
from tracer.render.document import Json
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import first_few, plural
from tracer.steps.record import Visit

_MOST_LAYERS = 5
_WHOLE = DisplayNames()
_NOT_FOUND = {
    "other-fault": "no layers to keep in float are offered: mend the difference above first",
    "no-list": "no list of layers to keep in float was enough: quantise with other settings",
    "not-reproduced": "no layers to keep in float are offered: worked out op by op, after "
    "agrees on the samples tried, so suspect the runtime's own kernels",
    "no-values": "keeping layers in float could not be tried: trace cannot work out every op",
    "too-large": "keeping layers in float was not tried: one sample is too much work",
}
_MISCALIBRATED = (
    "no list of layers to keep in float was enough: "
    "check that the samples are scaled rightly, and calibrate on ones like them"
)


def decibels(sqnr: float) -> str:
    return "exact" if sqnr == math.inf else f"{round(max(sqnr, -99))} dB"


def own_figure(one: OwnError) -> str:
    return "NaN/Inf" if one.is_broken else decibels(one.sqnr)


def use_figures(one: ScoredOutput) -> list[str]:
    """The usual figures for an output's kind, each with its limit if it is past that."""

    def limit(name: str, text: str) -> str:
        return f" ({text})" if one.limit_ratios.get(name, 0) > 1 else ""

    found = []
    if classes := one.classes:
        flips = f"{classes.flips:,} others had a clear lead; " * (classes.kl is not None)
        flips += f"{MOST_FLIPS:.0%} may change"
        found.append(f"top-1 agrees on {classes.agreeing:,} of {classes.rows:,}")
        found[0] += limit("top-1", flips)
        if classes.kl is not None:
            found.append(f"KL {classes.kl:.2g}" + limit("kl", f"the limit is {MOST_KL}"))
    if one.row_cosine is not None:
        least = limit("cosine", f"the limit is {LEAST_COSINE}")
        found.append(f"mean cosine of a row {one.row_cosine:.4f}{least}")
    if one.part and one.limit_ratios["part"] > 1:
        found.append(f"{_indices(one.part)} at {decibels(one.part.sqnr)}")
    return found


def _indices(part: AxisPart) -> str:
    first, last = part.indices[0], part.indices[-1]
    if first == last:
        return f"index {first} of axis {part.axis} is"
    is_run = last - first + 1 == len(part.indices)
    listed = f"{first} to {last}" if is_run else first_few([*map(str, part.indices)])
    return f"indices {listed} of axis {part.axis} are"


def layer_lines(result: Measurement, style: TextStyle) -> Iterator[str]:
    shown = [one for one in result.layers[:_MOST_LAYERS] if not one.is_exact]
    if not shown or len(result.layers) < 2:
        return
    names = [_layer_name(one) for one in shown]
    head = "own error, worst first"
    width = max(len(head) - 2, *map(len, names))
    where = f"  (on {result.inspected} of the samples)" * (result.inspected < result.samples)
    yield f"  {style('strong', head.ljust(width + 2))}     SQNR  why{where}"
    for name, one in zip(names, shown):
        yield f"    {name:{width}}  {own_figure(one):>7}  {cause_text(one.cause)}".rstrip()


def _main_op(ops: Sequence[Visit]) -> str:
    """The name of the op that does most of a layer's work."""

    def rank(op: Visit) -> tuple[bool, bool, bool]:
        rounding = Rescaling | FakeQuantize | DynamicQuantize
        own = [s.meaning for s in op.steps if not isinstance(s.meaning, rounding)]
        has_macs = any("macs" in vars(type(meaning)) for meaning in own)
        return (
            has_macs,
            any(not (meaning.moves or meaning.rearranges) for meaning in own),
            bool(own),
        )

    return elided(_WHOLE.op(max(ops, key=rank)), 60) if ops else "no op"


def _layer_name(one: OwnError) -> str:
    before, after = _main_op(one.before), _main_op(one.after)
    return before if after.startswith(before) else f"{before} -> {after}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"


def cause_text(cause: MeasuredCause | None) -> str:
    if cause is None:
        return ""
    if isinstance(cause, HalfOverflow):
        return f"overflow: it reaches {_number(cause.peak)}, and float16 ends at 65,504"
    if isinstance(cause, CoarseWeights):
        shared = ", with one scale for all channels" * cause.has_one_scale
        return f"coarse weights: {cause.bits} bits{shared}"
    low, step, large, small = map(_number, (cause.low, cause.step, cause.large, cause.small))
    tensor, held = (
        "its result" if cause.is_result else "its input",
        f"{low} to {_number(cause.high)}",
    )
    spans = f"{tensor} spans {_number(cause.least)} to {_number(cause.most)}"
    match cause.kind:
        case "clipping":
            return f"clipping: {spans}, and {cause.clipped:.1%} lies outside the range {held}"
        case "mask":
            return f"shared scale: {tensor} holds a mask's {low}, so one step is {step}"
        case "wide-range":
            return f"too wide a range: {spans}, and the range {held}"
        case "rounding":
            return f"rounding: {spans}, in steps of {step}"
        case "shared-scale":
            parts = f"one part of {tensor} reaches {large} and another {small}"
            return f"shared scale: {parts}, with one step of {step}"
    rest, channels = f"{large} and the rest {small}, with one step of {step}", cause.channels
    if len(channels) == 1:
        return f"outlier: channel {channels[0]} of {tensor} reaches {rest}"
    return f"outliers: channels {first_few([*map(str, channels)])} of {tensor} reach {rest}"


def float_layer_lines(
    search: FloatLayers, layers: Sequence[OwnError], style: TextStyle
) -> Iterator[str]:
    if search.outcome != "found":
        clips = any(one.cause and one.cause.kind == "clipping" for one in layers[:1])
        is_miscalibrated = clips and search.outcome == "no-list"
        yield f"  {_MISCALIBRATED if is_miscalibrated else _NOT_FOUND[search.outcome]}"
        return
    names = first_few([_main_op(ops) for ops in search.layers])
    worst = max(search.outputs, key=lambda one: (bool(use_figures(one)), one.limit_ratio))
    figures = ", ".join(use_figures(worst)) or f"SQNR {decibels(worst.whole.sqnr)}"
    count = f"{len(search.layers)} of {search.among} layers"
    yield f"  {style('fix', 'keep in float:')} {names} ({count})"
    yield f"    tried on {plural(search.samples, 'sample')}, in trace's own arithmetic: {figures}"
    if search.exclusion:
        yield f"    for {search.exclusion.quantiser}: {safe(_argument(search.exclusion))}"
    else:
        yield "    --json lists their ops; they have no names that a known quantiser takes"


def _argument(exclusion: Exclusion) -> str:
    """The quantiser's option as a Python keyword argument."""
    value = json.dumps(list(exclusion.names))
    if exclusion.option == "ignored_scope":
        value = f"nncf.IgnoredScope(names={value})"
    elif exclusion.option == "op_name_configs":
        value = f"dict.fromkeys({value})"
    return f"{exclusion.option}={value}"


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def use_json(one: ScoredOutput) -> Json:
    classes, part = one.classes, one.part
    return {
        "kind": one.kind,
        "top1": classes
        and {"agrees": classes.agreeing, "flips": classes.flips, "of": classes.rows},
        "kl": classes and finite(classes.kl),
        "row_cosine": finite(one.row_cosine),
        "part": part and {"axis": part.axis, "indices": part.indices, "sqnr": finite(part.sqnr)},
        "blurred": one.is_blurred,
        "inconclusive": one.is_inconclusive,
        "failed": [name for name, limit_ratio in one.limit_ratios.items() if limit_ratio > 1],
    }


def layer_json(one: OwnError) -> Json:
    return {
        "before": [op.node.name for op in one.before],
        "after": [op.node.name for op in one.after],
        "sqnr": finite(one.sqnr),
        "non_finite": one.is_broken,
        "why": one.cause and {"kind": one.cause.kind, "message": cause_text(one.cause)},
    }


def float_layers_json(search: FloatLayers) -> Json:
    exclusion = search.exclusion
    return {
        "outcome": search.outcome,
        "layers": [[op.node.name for op in ops] for ops in search.layers],
        "samples": search.samples,
        "outputs": [
            {"before": one.whole.before.native.id, "sqnr": finite(one.whole.sqnr)} | use_json(one)
            for one in search.outputs
        ],
        "exclusion": exclusion and exclusion._asdict() | {"argument": _argument(exclusion)},
    }
