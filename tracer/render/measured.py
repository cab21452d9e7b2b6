"""What `trace diff --run` measured, as text and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from tracer.compare.measured import Measured, Measurement, NonFinite, is_quantised
from tracer.compare.record import Comparison, Region
from tracer.engine.naming import value_name
from tracer.render import accuracy
from tracer.render.document import Json
from tracer.render.name_folding import grouped_names, one_name
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import first_few, plural, shape_text
from tracer.steps.record import Visit

_BARS = "▁▂▃▄▅▆▇█"
_MOST_COLUMNS = 60
_MOST_QUOTED = 6  # lines of a runtime's message
_MOST_REGIONS = 10
_MOST_OUTPUTS = 6
_FLOAT16_MAX = 65504
_WHOLE = DisplayNames()


def failure_lines(runtime: str, kind: str, message: str, style: TextStyle) -> Iterator[str]:
    if kind == "timeout":
        yield f"{style('warning', runtime)} was stopped after {message}; --timeout allows more"
        return
    yield f"{style('warning', runtime)} {'crashed' if kind == 'crashed' else 'refused the model'}:"
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    yield from (f"  {elided(safe(line), 400)}" for line in lines[:_MOST_QUOTED])


def brief(one: Measured) -> str:
    """A tensor's error in a few characters, for a column."""
    if one.is_broken:
        return "NaN/Inf"
    if math.isnan(one.sqnr):
        return "shape"
    if one.is_negligible:
        return "near 0"
    return accuracy.decibels(one.sqnr)


def figures(one: Measured) -> str:
    if math.isnan(one.sqnr):
        return " against ".join(map(shape_text, one.shapes))
    if one.is_broken:
        return "NaN or Inf on one side only"
    if one.sqnr == math.inf:
        return "equal"
    return f"max error {one.max_error:.3g}, cosine {one.cosine:.6f}, SQNR {brief(one)}"


def measured_lines(comparison: Comparison, result: Measurement, style: TextStyle) -> Iterator[str]:
    source = f"seed {result.seed}"
    if not result.is_made_up:
        source = f"{plural(result.samples, 'sample')} of {safe(result.source or 'your data')}"
    shapes = {name: shape_text(shape) for name, shape in result.inputs.items()}
    sizes = " ".join([f"{one_name(names)} {shape}" for names, shape in grouped_names(shapes)])
    runtimes = " and ".join(dict.fromkeys(result.runtimes))
    yield f"{style('strong', 'measured')} in {runtimes}, on {source}: {elided(sizes, 200)}"
    for stop in result.failures:
        lines = failure_lines(f"{stop.side}: {stop.runtime}", stop.kind, stop.message, style)
        yield from (f"  {line}" for line in lines)
    if len(result.tensors) > 1:
        yield from _plot(result.tensors, style)
    yield from _output_lines(result, style)
    if result.unmeasured > 0 and not result.failures:
        yield f"  {plural(result.unmeasured, 'output')} not measured: random, or no fixed array"
    for region in comparison.having("undecided")[:_MOST_REGIONS]:
        if evidence := evidence_text(region, result):
            yield f"  undecided at {_ops(region.after or region.before)}; {evidence}"
    yield from (f"  {style('warning', _non_finite(one))}" for one in result.non_finite)
    # In a quantised model errors add up, and where they pass a limit says little.
    if (first := result.first) and not (is_quantised(first.precision) and len(result.layers) > 1):
        yield from _first_difference_lines(first, result, style)
    if result.first or result.is_quantised:
        yield from accuracy.layer_lines(result, style)
    if result.float_layers:
        yield from accuracy.float_layer_lines(result.float_layers, result.layers, style)
    if result.is_noise:
        yield "  made-up input says nothing of a quantised model's accuracy; give --data"


def _output_lines(result: Measurement, style: TextStyle) -> Iterator[str]:
    """Lines for the outputs. Of many, it shows those nearest to their limits, and caches last."""
    ranked = sorted(
        result.scored,
        key=lambda j: (j.whole.agrees, not j.is_blurred, j.kind == "cache", -j.limit_ratio),
    )
    for one in [one for one in result.scored if one in ranked[:_MOST_OUTPUTS]]:
        word = style("fix", "agrees") if one.whole.agrees else style("error", "differs")
        if one.is_blurred:
            word = style("warning", "is blurred")
        elif one.is_inconclusive:
            word = style("warning", "is past a limit")
        elif result.is_noise:
            word = "is close" if one.whole.agrees else style("warning", "is far off")
        head, text = (
            f"  output {safe(value_name(one.whole.before.native))} {word}:",
            figures(one.whole),
        )
        if (
            one.limit_ratios.get("whole", 0) > 1
            and math.isfinite(one.whole.sqnr)
            and one.whole.tolerance
        ):
            text += "" if one.whole.is_broken else f" (the limit is {_least(one.whole)})"
        used = accuracy.use_figures(one) if not (result.is_made_up and one.whole.agrees) else []
        yield from (f"{head} {', '.join(used)}", f"    {text}") if used else (f"{head} {text}",)
        if one.is_inconclusive and (classes := one.classes):
            count = f"{classes.unsure:,} of {plural(classes.rows, 'sample')}"
            yield f"    before is unsure of {count} (no class has 50%), so a sound copy may fail"
            yield "    give --data that the model was made for; if you did, the loss is real"
    if rest := ranked[_MOST_OUTPUTS:]:
        apart = len([one for one in rest if not one.whole.agrees])
        yield f"  {plural(len(rest), 'more output')}, {apart or 'none'} of them past a limit"


def _least(one: Measured) -> str:
    return f"{-20 * math.log10(one.tolerance):.0f} dB"


def closing_line(comparison: Comparison, result: Measurement, style: TextStyle) -> str:
    static, verdict = comparison.verdict, result.joined(comparison.verdict)
    measured = {"same": "agree", "different": "differ"}.get(result.verdict)
    is_far_off = result.is_noise and not all(one.agrees for one in result.outputs)
    data = "this input" if result.samples < 2 else plural(result.samples, "sample")
    if measured:
        ran = f"the numbers {measured} on {data}"
    elif result.failures or result.unmeasured > 0:
        ran = "not every output was measured"
    elif result.is_inconclusive:
        ran = "the first model is too unsure of this data to tell the accuracy"
    elif result.is_blurred:
        ran = "the error hides how an output varies; if the samples are not all alike, it is lost"
    elif result.is_noise:
        ran = "only real data tells the accuracy"
        ran = "the numbers are far off on made-up input" if is_far_off else ran
    else:
        ran = "the numbers part inside only"
    read = "the graphs are the same" if static == "same" else f"the graphs are {static}"
    read = "the graphs differ at most in how they are quantised" if result.is_decisive else read
    concur = static == ("different" if is_far_off else result.verdict)
    link = "and" if concur or result.is_decisive else "but"
    role = {"same": "fix", "different": "error", "undecided": "warning"}[verdict]
    return f"{style(role, verdict)}: {read}, {link} {ran}"


def evidence_text(region: Region, result: Measurement) -> str | None:
    one = result.of([*region.before, *region.after])
    word = "agrees" if one and one.agrees else "differs"
    return f"measured: its result {word} on this input ({figures(one)})" if one else None


def _ops(visits: Sequence[Visit]) -> str:
    return first_few([f"{_WHOLE.op(visit)} ({safe(visit.node.op)})" for visit in visits]) or "no op"


def _first_difference_lines(
    first: Measured, result: Measurement, style: TextStyle
) -> Iterator[str]:
    name = elided(
        safe(value_name(first.after.native).partition(";")[0]), 60
    )  # TFLite joins fused names
    yield f"  {style('error', 'first to part:')} {name}: {figures(first)}"
    yield f"    before  {_ops(result.suspects[0])}"
    yield f"    after   {_ops(result.suspects[1])}"
    if math.isfinite(first.sqnr) and not first.is_broken and first.tolerance:
        yield f"    the limit is {_least(first)} for {first.precision}; --tolerance sets another"
    if first not in result.tensors and result.tensors:
        yield "    all agree with the tensors exposed, so suspect a runtime's own optimisations"
    elif result.outputs and all(one.agrees for one in result.outputs):
        yield "    the untouched outputs still agree on this input"


def _non_finite(one: NonFinite) -> str:
    where = _WHOLE.in_full(one.ref.made_by) if one.ref.visit else safe(value_name(one.ref.native))
    text = f"first {one.what} in {one.side}: {where}, {plural(one.count, 'element')}"
    if one.ref.fact.dtype == "float16" and (one.twin_peak or 0) > _FLOAT16_MAX:
        text += f"; its twin reaches {one.twin_peak:.3g}, and float16 ends at {_FLOAT16_MAX:,}"
    return text


def _plot(tensors: Sequence[Measured], style: TextStyle) -> Iterator[str]:
    """A column per tensor, or per run of them. In each row, taller is worse."""
    width = min(len(tensors), _MOST_COLUMNS, max((style.width or 200) - 38, 8))
    edges = [index * len(tensors) // width for index in range(width + 1)]
    columns = [tensors[start:end] for start, end in pairwise(edges)]
    yield f"  {plural(len(tensors), 'tensor')}, from input to output (taller is worse)"
    # Each row's label, its figure, and that figure's badness from 0 to 1 on a fixed scale.
    rows: list[tuple[str, Callable[[Measured], str], Callable[[Measured], float]]] = [
        ("max error", lambda m: f"{m.max_error:.2g}", lambda m: 1 + _log(m.max_error) / 7),
        ("cosine", lambda m: f"{m.cosine:.6f}", lambda m: 1 + _log(1 - m.cosine) / 12),
        ("SQNR", brief, lambda m: 1 - m.sqnr / 130),
    ]
    for label, figure, badness in rows:
        bars = "".join(_bar(column, badness, style) for column in columns)
        numbers = [one for one in tensors if not (math.isnan(one.sqnr) or one.is_negligible)]
        worst = f"worst {figure(max(numbers, key=badness))}" if numbers else ""
        yield f"    {label:10}{bars}  {worst}"
    parted = [not all(one.agrees for one in column) for column in columns]
    if any(parted):
        yield f"    {'':10}{' ' * parted.index(True)}{style('error', '^')}"


def _log(number: float) -> float:
    return math.log10(max(number, 1e-30))


def _bar(column: Sequence[Measured], badness: Callable[[Measured], float], style: TextStyle) -> str:
    if any(one.is_broken or math.isnan(one.sqnr) for one in column):
        return style("error", "!")
    height = min(max(0.0, *[0.0 if one.is_negligible else badness(one) for one in column]), 1.0)
    bar = _BARS[round(height * (len(_BARS) - 1))]
    return bar if all(one.agrees for one in column) else style("error", bar)


def measured_json(comparison: Comparison, result: Measurement) -> Json:
    first = result.first
    suspects = _sides(*result.suspects)
    undecided = [(r, result.of([*r.before, *r.after])) for r in comparison.having("undecided")]
    return {
        "verdict": result.verdict,
        "runtimes": list(result.runtimes),
        "inputs": {name: list(shape) for name, shape in result.inputs.items()},
        "seed": result.seed,
        "first": first and suspects | {"tensor": _entry(first)},
        "tensors": list(map(_entry, result.tensors)),
        "outputs": [_entry(one.whole) | accuracy.use_json(one) for one in result.scored],
        "samples": result.samples,
        "layers": list(map(accuracy.layer_json, result.layers)),
        "keep": result.float_layers and accuracy.float_layers_json(result.float_layers),
        "undecided": [
            _sides(region.before, region.after) | {"tensor": _entry(one)}
            for region, one in undecided
            if one
        ],
        "non_finite": [
            {"side": n.side, "op": n.ref.made_by.node.name, "kind": n.what, "count": n.count}
            for n in result.non_finite
        ],
        "failures": [
            {"side": s.side, "kind": s.kind, "message": s.message} for s in result.failures
        ],
    }


def _sides(before: Sequence[Visit], after: Sequence[Visit]) -> Json:
    return {"before": [v.node.name for v in before], "after": [v.node.name for v in after]}


def _entry(one: Measured) -> Json:
    numbers = {"max_error": one.max_error, "cosine": one.cosine, "sqnr": one.sqnr}
    return {
        "before": one.before.native.id,
        "after": one.after.native.id,
        "agrees": one.agrees,
        **{key: accuracy.finite(number) for key, number in numbers.items()},
        "tolerance": one.tolerance,
    }
