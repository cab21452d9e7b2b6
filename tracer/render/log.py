"""The log: a line for every op, between what goes in and what comes out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress, groupby
from typing import TYPE_CHECKING

from tracer.analyses.layout import spelled
from tracer.analyses.parameters import parameter_counts
from tracer.analyses.report import Report
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.render.legend import basis_mark, legend_lines
from tracer.render.name_folding import End, ends_of, group_shape_text, grouped_ends
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided, safe
from tracer.render.view import DisplayOptions
from tracer.render.words import contents_text, dim_text, fact_text, plural, si_text
from tracer.steps.record import Ref, TracedBody, Visit

if TYPE_CHECKING:
    from tracer.render.log_folding import LogFolding

_WIDEST_TYPE, _WIDEST_NAME, _NARROWEST_NAME, _WIDEST_SOURCE = 28, 56, 14, 32
_LONGEST_NAME, _LONGEST_FORMULA, _MOST_RESULTS = 160, 80, 6  # where no terminal sets a limit


# The counter, the op's type and its name; or, with no visit, a line that names a body.
_Row = tuple[str, str, str, Visit | None]


def log_lines(report: Report, view: DisplayOptions, style: TextStyle) -> Iterator[str]:
    if report.trace.model.has_graph:
        return _Log(report, view, style).lines()
    from tracer.render.tensors import each_tensor, grouped_tensors, tensor_lines

    shown = [visit for visit in report.trace.main.visits if view.admits(visit.node)]
    groups = grouped_tensors(shown) if view.fold else each_tensor(shown)
    return iter([heading(report.trace, style), "", *tensor_lines(report, groups, style)])


def heading(trace: Trace, style: TextStyle) -> str:
    """The file, its format, and how much is in it."""
    model, constants = trace.model, trace.constants()
    inner = [visit.node for visit in trace.ops() if visit.parent] if trace.has_bodies else []
    ops, nested = len(trace.ops()) - len(inner), len(set(inner))
    parts = [
        safe(model.description),
        plural(ops, "op") + f" ({nested:,} more in bodies)" * bool(nested),
    ]
    if not model.has_graph:
        parts[-1] = plural(ops, "tensor")
    elif constants:
        parts[-1] += f" + {plural(len(constants), 'constant')}"
    if weights := sum(parameter_counts(trace, constants).values()):
        parts.append(f"{si_text(weights)} weight{'s' * (weights > 1)}")
    missing, files = len(model.missing_files), plural(len(model.weight_files), "weight file")
    absent = f"; {missing} of {files} missing" if missing and model.weight_files else ""
    return f"{style('strong', safe(model.name))}  {', '.join(parts)}{absent}".lstrip()


def _odd_weight_type(visit: Visit) -> str | None:
    """The type of a matrix or a kernel, where the op's data and results have another."""
    for weight in visit.inputs:
        if weight and weight.constant and len(weight.constant.shape) > 1:
            dtype = weight.fact.dtype
            for ref in (*visit.outputs, *visit.inputs):
                if ref and ref.fact.dtype == dtype and not ref.constant:
                    break
            else:
                if dtype not in ("int32", "int64", "bool", "string"):
                    return weight.constant.dtype
    return None


class _Log:
    def __init__(self, report: Report, view: DisplayOptions, style: TextStyle) -> None:
        self._report, self._trace, self._view, self._style = report, report.trace, view, style
        self._names = DisplayNames(None if view.everything else report.trace)
        self._marks = {f.site: f.severity for f in report.findings if f.severity == "warning"}
        self._marks |= {finding.site: "error" for finding in report.trace.errors}
        self._fold: LogFolding | None = None
        if view.fold:
            from tracer.render import log_folding

            self._fold = log_folding.LogFolding(report.trace, self._marks)
        self._formulas: dict[str, str] = {}  # the short name of each that is too long for a line
        self._texts: dict[object, tuple[str, str | None]] = {}
        # Whether the text of a result follows from its fact alone.
        self._is_bare = not (view.layout or view.cost or self._trace.assumed or self._trace.adopted)
        dtypes = (ref.fact.dtype for ref in (*self._trace.main.inputs, *self._trace.main.outputs))
        self._usual = next((dtype for dtype in dtypes if dtype and "float" in dtype), "float32")

    def lines(self) -> Iterator[str]:
        trace, style, prefix = self._trace, self._style, self._names.prefix
        ends = ends_of(trace)
        yield heading(trace, style)
        yield from self._ends("input ", ends["input"])
        if prefix:
            yield style("faint", f"names are under {safe(prefix)}")
        yield ""
        yield from self._table(self._rows(trace.main, 0))
        yield ""
        yield from self._ends("output", ends["output"])
        legend = [f"{name} = {formula}" for formula, name in self._formulas.items()]
        legend += [style("faint", line) for line in self._fold.footer()] if self._fold else ()
        if legend := [*legend, *legend_lines(self._report, self._names, style)]:
            yield from ["", *legend]
        if findings := self._report.findings:
            from tracer.render.findings.text import finding_lines

            yield from ["", *finding_lines(self._report, findings, self._names, style)]

    def _ends(self, word: str, ends: list[End]) -> Iterator[str]:
        if self._view.everything:
            groups = [(safe(value_name(end[0])), [end]) for end in ends]
        else:
            groups = grouped_ends(
                ends, {value: basis_mark(self._trace, ref) for value, ref in ends}
            )
        dtypes = [safe(like[0][1].fact.dtype or "?") for _, like in groups]
        wide = min(max([len(name) for name, _ in groups], default=0), _WIDEST_NAME)
        long = max(map(len, dtypes), default=0)
        for (name, like), dtype in zip(groups, dtypes):
            ref = like[0][1]
            shown = self._tensor(ref, self._style, False)
            if like[1:]:
                shape = self._shortened(group_shape_text(like), ref)
                shown = (basis_mark(self._trace, ref) or " ") + shape
            yield f"{word} {name:{wide}}  {dtype:{long}} {shown}"

    def _rows(self, body: TracedBody, depth: int) -> list[_Row]:
        view, fold = self._view, self._fold
        visits = body.visits if view.everything else [v for v in body.visits if not v.is_constant]
        nodes, total, indent = [visit.node for visit in visits], len(visits), "  " * depth
        counter = f"{indent}[%{len(str(total))}d/{total}]"
        counters = map(counter.__mod__, range(1, total + 1))
        own = zip(counters, [node.op for node in nodes], self._names.all_in_log(nodes), visits)
        if not (fold or view.is_filtered or self._trace.has_bodies):
            return list(own)
        rows: list[_Row] = []
        is_filtered = view.is_filtered
        for row, visit in zip(own, visits):
            if fold:
                rows += [(indent + text, "", "", None) for text in fold.before.get(visit, ())]
            if (not is_filtered or view.admits(visit.node)) and not (fold and fold.hides(visit)):
                rows.append(row)
            for inner in visit.bodies:
                if nested := self._rows(inner, depth + 1):
                    label = f"{indent}  in {safe(inner.graph.name) or 'its body'}:"
                    rows += [(label, "", "", None), *nested]
            if fold:
                rows += [(indent + text, "", "", None) for text in fold.after.get(visit, ())]
        return rows

    def _table(self, rows: list[_Row]) -> list[str]:
        """The hot loop. Each text is made once: an op's padded type, and a fact's shape."""
        style, marks, is_bare = self._style, self._marks, self._is_bare
        counters, ops, names, visits = zip(*rows) if rows else ((), (), (), ())
        starts = set(compress(zip(map(len, counters), ops), visits))
        if not starts:
            return ["no op is left to show" if self._fold else "the model has no ops"]
        start = max(length + min(len(safe(op)), _WIDEST_TYPE) for length, op in starts)
        faint, plain = style.codes("faint")
        types = {(n, op): f"{plain} {style('op', safe(op).ljust(start - n))}  " for n, op in starts}
        longest_name = max(map(len, names))
        room = None if self._view.everything else self._room_for_names(rows, start)
        wide = min(longest_name, _WIDEST_NAME, _WIDEST_NAME if room is None else room)
        longest = wide if room else longest_name if self._view.everything else _LONGEST_NAME
        sources = _source_texts(rows, None if room is None else room - wide, style)
        weight_types = {one.dtype for one in self._trace.constants() if len(one.shape) > 1}
        # By the fact of an op's only result: its text, and whether a weight may be of another type.
        results: dict[int, tuple[str, bool]] = {}
        lines = []
        for counter, op, name, visit in rows:
            if visit is None:
                lines.append(faint + counter + plain)
                continue
            if len(name) > longest:
                name = elided(self._names.in_narrow_log(visit.node), longest)
            outputs = visit.outputs
            if is_bare and len(outputs) == 1 and (ref := outputs[0]) is not None:
                if (known := results.get(id(ref.fact))) is None:
                    is_other = bool(ref.constant or weight_types - {ref.fact.dtype})
                    known = results[id(ref.fact)] = self._tensor(ref, style), is_other
                shown, may_have_odd_weight = known
            else:
                shown, may_have_odd_weight = self._results(visit, style), True
            if may_have_odd_weight and (dtype := _odd_weight_type(visit)):
                shown += f"  {faint}weight {safe(dtype)}{plain}"
            if sources:
                shown = sources[visit.node.origin.source] + shown
            line = f"{faint}{counter}{types[len(counter), op]}{name.ljust(wide)} {shown}"
            if marks and (mark := marks.get(visit)):
                line += f"  {style(mark, '<- ' + mark)}"
            lines.append(line.rstrip())
        return lines

    def _room_for_names(self, rows: list[_Row], start: int) -> int | None:
        """What a terminal's width leaves once nine lines in ten fit."""
        if self._style.width is None:
            return None
        sampled = [visit for *_, visit in rows[:: len(rows) // 200 + 1] if visit]
        lengths = sorted(len(self._results(visit, TextStyle())) for visit in sampled) or [0]
        return max(self._style.width - start - 5 - lengths[len(lengths) * 9 // 10], _NARROWEST_NAME)

    def _results(self, visit: Visit, style: TextStyle) -> str:
        texts = [self._tensor(ref, style) for ref in visit.outputs if ref]
        if len(texts) > _MOST_RESULTS and not self._view.everything:
            texts = _in_runs(texts)
        text = ",".join(texts)
        if self._view.cost:
            from tracer.render.cost import cost_text

            return f"{text}  {style('faint', cost_text(visit, self._trace))}"
        return text

    def _tensor(self, ref: Ref, style: TextStyle, with_dtype: bool = True) -> str:
        fact = ref.fact
        key = (fact.shape, fact.dtype, fact.contents)
        if (texts := self._texts.get(key)) is None:
            contents = contents_text(fact)
            texts = (
                self._shortened(fact_text(fact), ref),
                contents and self._shortened(contents, ref),
            )
            if fact.shape is not None and not fact.held:
                self._texts[key] = texts
        text, contents = texts
        mark = basis_mark(self._trace, ref)
        shown = style("assumed", mark + text) if mark else f" {text}"
        if contents:
            return f"{shown} = {contents}"
        if self._view.layout and (layout := spelled(self._report.roles.get(ref))):
            shown += f" {layout}"
        if fact.dtype in (self._usual, None, text) or fact.held is not None or not with_dtype:
            return shown
        return f"{shown} {style('faint', safe(fact.dtype or ''))}"

    def _shortened(self, text: str, ref: Ref) -> str:
        """A tensor's text with a name, such as $1, for each long formula in it."""
        if len(text) <= _LONGEST_FORMULA or self._view.everything:
            return text
        for formula in sorted(map(dim_text, ref.fact.dims()), key=len, reverse=True):
            if len(formula) > _LONGEST_FORMULA:
                name = self._formulas.get(formula, f"${len(self._formulas) + 1}")
                if (short := _with_name(text, formula, name)) != text:
                    text, self._formulas[formula] = short, name
        return text


def _with_name(text: str, formula: str, name: str) -> str:
    """Replaces a formula where it is a whole item. To compile it as a pattern would be slow."""
    done, *parts = text.split(formula)
    for part in parts:
        is_whole = (not done or done.endswith(("(", "[", ", "))) and part[:1] in ",)]"
        done += (name if is_whole else formula) + part
    return done


def _source_texts(rows: list[_Row], room: int | None, style: TextStyle) -> dict[str, str]:
    """The column's text for each source line; none if the file has none, or there is no room."""
    if not any(visit and visit.node.origin.source for *_, visit in rows[:: len(rows) // 50 + 1]):
        return {}
    sources = {visit.node.origin.source for _, _, _, visit in rows if visit is not None}
    width = min(max(map(len, sources)), _WIDEST_SOURCE)
    if room is not None and width + 2 > room:
        return {}
    faint, plain = style.codes("faint")
    return {one: f" {faint}{elided(safe(one), width).ljust(width)}{plain} " for one in sources}


def _in_runs(texts: list[str]) -> list[str]:
    """Many results, with equal neighbours counted."""
    runs = [(text, len([*equal])) for text, equal in groupby(texts)]
    shown = [f" {count:,} x {text.lstrip()}" if count > 1 else text for text, count in runs]
    left = sum([count for _, count in runs[_MOST_RESULTS:]])
    return shown[:_MOST_RESULTS] + [f" and {left:,} more"] * bool(left)
