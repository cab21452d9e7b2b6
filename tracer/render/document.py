"""The JSON document of a trace, schema 1. Fields may be added; none is renamed or removed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tracer.analyses.layout import spelled
from tracer.analyses.report import Report
from tracer.analyses.unknowns import shown_symbols, why_unknown
from tracer.dims import Dim, Expr
from tracer.engine.naming import value_name
from tracer.engine.record import Assumption
from tracer.facts.fact import Items
from tracer.ir.graph import Value
from tracer.render import causes
from tracer.render.attributes import attributes_json, origin_json, quantization_json
from tracer.render.cost import cost_json, given_json
from tracer.render.findings.text import errors_first, finding_text
from tracer.render.names import DisplayNames
from tracer.render.view import DisplayOptions
from tracer.render.words import dim_json, shown_contents
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, TracedBody, Visit

Json: TypeAlias = dict[str, Any]

SCHEMA = 1
_WHOLE = DisplayNames()


def shape_json(shape: Sequence[Dim] | None) -> list[int | str | None] | None:
    return None if shape is None else [dim_json(dim) for dim in shape]


def document(report: Report, view: DisplayOptions | None = None) -> Json:
    trace, view = report.trace, view or DisplayOptions()
    main, limits = trace.main, causes.limit_texts(report.conditions)
    return {
        "schema": SCHEMA,
        "format": trace.model.format,
        "inputs": [end_json(report, ref.native, ref, view) for ref in main.inputs],
        "outputs": [end_json(report, *end, view) for end in zip(main.graph.outputs, main.outputs)],
        "ops": _ops(report, main, view),
        "constants": _constants(report, view),
        "symbols": {str(one): causes.symbol_text(one, _WHOLE) for one in shown_symbols(trace)},
        "conditions": causes.condition_texts(report.conditions) + limits,
        "limits": limits,
        "assumptions": [_assumption(one) for one in trace.assumptions],
        "diagnostics": [entry for _, entry in all_diagnostics(report)],
        **(given_json(trace) if view.cost else {}),
    }


def all_diagnostics(report: Report) -> list[tuple[Visit | None, Json]]:
    """The findings and then the assumptions, each with the op that it is about."""
    findings = errors_first(report.findings)
    told = zip([one.site for one in findings], diagnostics(report, findings))
    return [*told, *[(one.reader, _note(one)) for one in report.trace.assumptions]]


def diagnostics(report: Report, findings: Sequence[Finding]) -> list[Json]:
    found = []
    for finding in errors_first(findings):
        told = finding_text(report, finding, _WHOLE)
        op = finding.site.top.node.name if finding.site else None
        entry = {
            "code": finding.code,
            "severity": finding.severity,
            "op": op,
            "message": told.message,
        }
        found.append(entry | {key: v for key, v in (("cause", told.cause), ("fix", told.fix)) if v})
    return found


def end_json(report: Report, value: Value, ref: Ref, view: DisplayOptions | None = None) -> Json:
    """An input or an output of the model."""
    return {"name": value_name(value)} | _tensor(report, value, ref, view or DisplayOptions())


def _tensor(report: Report, value: Value, ref: Ref, view: DisplayOptions) -> Json:
    fact, trace = ref.fact, report.trace
    shape = shape_json(fact.shape)
    tensor: Json = {"id": value.id, "dtype": fact.dtype, "shape": shape}
    if (shape is None or None in shape) and (cause := why_unknown(fact)):
        tensor["unknown"] = causes.cause_text(cause, _WHOLE)
    if ref in trace.assumed or ref in trace.adopted:
        tensor["basis"] = "assumed" if ref in trace.assumed else "declared"
    if fact.contents and "int" in (fact.dtype or "") and (texts := shown_contents(fact)):
        sizes = zip(fact.contents, texts)
        tensor["contents"] = [
            dim_json(n) if isinstance(n, int | Expr) and t != "?" else None for n, t in sizes
        ]
    if isinstance(held := fact.held, Items):
        item = held.element and {
            "dtype": held.element.dtype,
            "shape": shape_json(held.element.shape),
        }
        tensor["list"] = {"length": dim_json(held.length), "item": item}
    if value.quantization:
        tensor["quantization"] = quantization_json(value.quantization, view.everything)
    if view.layout and (layout := spelled(report.roles.get(ref))):
        tensor["layout"] = layout
    return tensor


def _ops(report: Report, body: TracedBody, view: DisplayOptions) -> list[Json]:
    ops = []
    for index, visit in enumerate(body.visits, 1):
        node = visit.node
        bodies = [{"name": one.graph.name, "ops": _ops(report, one, view)} for one in visit.bodies]
        if view.is_filtered and not view.admits(node) and not any(one["ops"] for one in bodies):
            continue
        results = zip(node.outputs, visit.outputs)
        op: Json = {
            "index": index,
            "name": node.name,
            "type": node.op,
            **origin_json(node.origin),
            "attributes": attributes_json(node, view.everything),
            "inputs": [value.id if value else None for value in node.inputs],
            "outputs": [
                _tensor(report, value, ref, view) for value, ref in results if value and ref
            ],
        }
        if view.cost:
            op |= cost_json(visit, report.trace)
        ops.append(op | {"bodies": bodies} if bodies else op)
    return ops


def _constants(report: Report, view: DisplayOptions) -> list[Json]:
    """Those that ops read and no op makes, such as a TFLite file's weights."""
    visits = [one for one in report.trace.visits() if not view.is_filtered or view.admits(one.node)]
    read = [ref for visit in visits for ref in visit.inputs if ref and ref.constant]
    values = {ref.value: ref for ref in read if ref.value and not ref.visit}
    return [end_json(report, value, ref, view) for value, ref in values.items()]


def _assumption(one: Assumption) -> Json:
    reason = causes.assumption_text(one, _WHOLE)
    return {"constant": value_name(one.constant), "value": one.value, "reason": reason}


def _note(one: Assumption) -> Json:
    reason = causes.assumption_text(one, _WHOLE)
    message = f"{value_name(one.constant)} = {causes.value_text(one)}, {reason}"
    return {
        "code": "assumed-constant",
        "severity": "note",
        "op": one.reader.top.node.name,
        "message": message,
    }
