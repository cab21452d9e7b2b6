"""The end of a log: what its marks and symbols stand for, and which input sizes work."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.report import Report
from tracer.analyses.unknowns import shown_symbols
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.render import causes
from tracer.render.conditions import conditions_line
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle
from tracer.render.words import plural
from tracer.steps.record import Ref

_MOST_SYMBOLS, _LONGEST_BOUND = 12, 120


def basis_mark(trace: Trace, ref: Ref) -> str:
    """Marks a shape: ~ if it depends on assumed constants, and * if it is from the file."""
    return "~" if ref in trace.assumed else "*" if ref in trace.adopted else ""


def legend_lines(report: Report, names: DisplayNames, style: TextStyle) -> Iterator[str]:
    trace = report.trace
    if trace.assumptions:
        yield style("assumed", "~") + " rests on constants whose bytes are absent (see --const):"
        rows = [
            (names.text(value_name(a.constant)), causes.value_text(a)) for a in trace.assumptions
        ]
        wide, long = (min(max(map(len, column)), 40) for column in zip(*rows))
        for (name, value), assumption in zip(rows, trace.assumptions):
            yield f"  {name:{wide}}  {value:{long}}  {causes.assumption_text(assumption, names)}"
    if trace.adopted:
        yield (
            style("assumed", "*") + " is the shape that the file stores, where none can be inferred"
        )
    symbols = shown_symbols(trace)
    yield from (
        f"{one} {causes.symbol_text(one, names, _LONGEST_BOUND)}" for one in symbols[:_MOST_SYMBOLS]
    )
    if len(symbols) > _MOST_SYMBOLS:
        yield f"and {plural(len(symbols) - _MOST_SYMBOLS, 'more such size')}; --json lists all"
    if trace.options.data_sizes:
        from tracer.render.cost import given_text

        yield style("assumed", given_text(trace) or "")
    for line in (conditions_line(report.conditions), causes.limits_line(report.conditions)):
        yield from style.wrapped(line) if line else ()
