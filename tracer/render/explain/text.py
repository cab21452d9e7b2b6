"""An explanation in sentences: the kind of failure, what the model adds, and what to do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tracer.analyses.explain.blame import (
    INPUT_KINDS,
    RARE_FLOATS,
    UNSUPPORTED,
    BlamedOp,
    Explanation,
    odd_operand,
)
from tracer.analyses.explain.failure import mentions
from tracer.analyses.explain.messages import MessageKind
from tracer.analyses.report import Report
from tracer.analyses.type_origin import TypeOrigins
from tracer.ir.dtypes import FLOATS, WIDE_INTEGERS
from tracer.render.causes import condition_texts
from tracer.render.conditions import conditions_line
from tracer.render.explain.advice import HEADLINES, advice_for
from tracer.render.explain.inputs import input_lines, listing
from tracer.render.explain.refusals import TargetRefusals
from tracer.render.explain.shapes import comparison, next_step
from tracer.render.names import DisplayNames
from tracer.render.style import elided, safe
from tracer.render.targets import problem_groups
from tracer.render.type_origin import setter_text
from tracer.render.words import first_few, joined, plural
from tracer.steps.finding import Finding
from tracer.steps.record import Visit
from tracer.targets.answer import TargetAnswer

_MOST_SHOWN, _MOST_NEEDS, _MOST_ALIKE, _LONGEST_QUOTE = 10, 4, 6, 200
_OF_SHAPES = (MessageKind.SHAPES, MessageKind.UNKNOWN)
_EXPLAINED_BY_ERRORS = (
    MessageKind.TYPES,
    MessageKind.VERSION,
    MessageKind.KERNEL,
    MessageKind.INDEX,
    MessageKind.DELEGATE,
)
_OWN_CODES = {MessageKind.MISSING_FILE: "missing-weights", MessageKind.INVALID: "node-order"}
_SOURCE = re.compile(r"([\w.-]+\.py)\"?:(\d+):\d+\)*: error: ")  # as an MLIR location has it


class ExplanationText(Struct):
    headline: str
    quote: str
    lines: list[str]
    advice: str | None
    findings: list[Finding]


def explanation_text(
    report: Report, explanation: Explanation, refusals: TargetRefusals | None
) -> ExplanationText:
    return _ExplanationWriter(report, explanation, refusals).text()


def is_valid(report: Report, blame: BlamedOp) -> bool:
    """Whether the trace has no error at the op that the log blames."""
    return all(error.site is not blame.visit for error in report.trace.errors)


class _ExplanationWriter:
    """Words one explanation."""

    def __init__(
        self, report: Report, explanation: Explanation, refusals: TargetRefusals | None
    ) -> None:
        self.report, self.trace, self.explanation = report, report.trace, explanation
        self.failure, self.kind = explanation.failure, explanation.kind
        self.blames, self.refusals = explanation.blames, refusals
        self.names = DisplayNames(self.trace)
        self.findings = self._findings()

    def text(self) -> ExplanationText:
        failure, log_error = self.failure, self.failure.log_error
        if self.kind in (*INPUT_KINDS, MessageKind.OUTPUT):
            lines, advice = input_lines(self.report, self.explanation)
        else:
            lines, advice = list(self._lines()), self._advice()
        if log_error:
            tool = f"the log of {failure.tool}" if failure.tool else "the log"
            headline = f"{tool} shows {HEADLINES[self.kind]}"
        elif any(line.strip() for line in failure.lines):
            headline = "the log shows no error"
        else:
            headline = "the log is empty: most tools write their errors to standard error (2>&1)"
        return ExplanationText(headline, safe(failure.quote), lines, advice, self.findings)

    def _findings(self) -> list[Finding]:
        """The trace's errors, and the warnings and notes that matter to this kind of failure."""
        lacks = any(one.relation == "lost" for blame in self.blames for one in blame.pairings)
        own = "lost-shape" if lacks else _OWN_CODES.get(self.kind)
        sites = (
            {blame.visit for blame in self.blames} if self.kind is MessageKind.UNKNOWN else set()
        )

        def matters(one: Finding) -> bool:
            is_near = self.kind is MessageKind.SHAPES or one.site in sites
            return one.code == own or one.severity in ("error", is_near and "warning")

        return list(filter(matters, self.report.findings))

    def _lines(self) -> Iterator[str]:
        for blame in self.blames[:_MOST_SHOWN]:
            yield self._heading(blame)
            yield from (f"  {line}" for line in self._details(blame))
        if rest := self.blames[_MOST_SHOWN:]:
            yield f"and {plural(len(rest), 'more op')}; --json lists all"
        if not self.blames:
            yield from self._without_op()
        if self.refusals:
            yield from self._refusal_lines(self.refusals)
        elif self.kind is MessageKind.KERNEL and self.blames:
            yield from self._same_type_lines()

    def _same_type_lines(self) -> Iterator[str]:
        """Other ops on the same rare type. Without a table of the tool's kernels, they may fail."""
        if (dtype := self._odd_type()) in RARE_FLOATS:
            blamed = {one.visit.node.op for one in self.blames}
            visits = [one for one in self.trace.visits() if not one.bodies]
            ops = {one.node.op: None for one in visits if odd_operand(one, dtype)}
            if others := [safe(op) for op in ops if op not in blamed]:
                yield f"these also get {dtype}, and may be next: {first_few(others, _MOST_ALIKE)}"

    def _odd_type(self) -> str | None:
        ref = self.blames and odd_operand(self.blames[0].visit, self.failure.dtype("given"))
        return ref.fact.dtype if ref else None

    def _refusal_lines(self, refusals: TargetRefusals) -> Iterator[str]:
        found = problem_groups(TargetAnswer(refusals.release, refusals.problems))
        ending = ":" if found else " nothing in this file."
        verb = "leaves to the CPU" if self.kind is MessageKind.FALLBACK else "refuses"
        yield f"{refusals.release}, by its table, {verb}{ending}"
        for problem, visits in found[:_MOST_SHOWN]:
            ops = f"{safe(visits[0].node.op)} ({self._some(visits, 4)})" if visits else "the file"
            version = f" (fine from {problem.cured_in})" if problem.cured_in else ""
            yield f"  {ops}: {safe(problem.reason)}{version}"
        if found[_MOST_SHOWN:]:
            yield f"  and more: see `trace check --target {refusals.release.target.name}`"

    def _heading(self, blame: BlamedOp) -> str:
        name = self._in_full(blame.visit)
        if blame.found == "typed" and blame.alike and not self._fail_alike():
            count = len(blame.alike) + 1
            subject = f"the log gives only the op's type. The first of the {count} that fit is"
        else:
            subject = {
                "last": "the log ends at",
                "deduced": "the log does not give the op as this file has it. It is likely",
            }.get(blame.found, "the log's failing op is")
        if self.kind is MessageKind.FALLBACK:
            return f"it leaves one or more ops like {name}:"
        if not is_valid(self.report, blame):
            return f"{subject} {name}. It fails in this file too:"
        if self.kind not in _OF_SHAPES:
            return f"{subject} {name}:"
        if any(one.role == "input" and one.ref.fact.shape is None for one in blame.pairings):
            return f"{subject} {name}. In this file its shapes are not all known:"
        sizes = " at some input sizes only" if condition_texts(blame.needs) else ""
        return f"{subject} {name}. In this file its shapes are valid{sizes}:"

    def _details(self, blame: BlamedOp) -> Iterator[str]:
        yield from comparison(blame, with_types=self.kind is not MessageKind.SHAPES)
        if (source := _SOURCE.search(blame.log_error.line)) and not blame.visit.node.origin.source:
            yield f"the log places it at {source[1]}:{source[2]}"
        is_sound = is_valid(self.report, blame)
        ref = odd_operand(blame.visit, self.failure.dtype("given"))
        if is_sound and ref and self.kind is MessageKind.KERNEL and self.failure.topic != "hybrid":
            origin = TypeOrigins(self.trace).origin(ref)
            yield f"{ref.fact.dtype} comes from {setter_text(self.trace, origin, self.names)}"
        if self.kind is MessageKind.INDEX:
            indices = [one for one in blame.visit.inputs if one and one.fact.dtype in WIDE_INTEGERS]
            origins = [TypeOrigins(self.trace).origin(one) for one in indices]
            if fed := [one for one in origins if one in self.trace.main.inputs]:
                yield f"its indices come from {setter_text(self.trace, fed[0], self.names)}"
        if is_sound and self.kind in _OF_SHAPES:
            if needs := condition_texts(blame.needs):
                yield f"it needs  {joined(needs[:_MOST_NEEDS])}"
            step = next_step(self.report, blame, is_by_size=bool(needs))
            yield from [step] if step and self.kind is MessageKind.SHAPES else []
        if blame.repeats:
            more = plural(len(blame.repeats), "more op")
            yield f"the log says the same of {more}: {self._some(blame.repeats, 2)}"
        listed = {one.visit for one in self.refusals.problems} if self.refusals else set()
        if alike := [visit for visit in blame.alike if visit not in listed]:
            more = plural(len(alike), "more op")
            lead = f"{more} of its type"
            if self._fail_alike() and self.kind is not MessageKind.FALLBACK:
                lead = f"{more} will fail the same way"
            yield f"{lead}: {self._some(alike, _MOST_ALIKE)}"

    def _fail_alike(self) -> bool:
        return self.kind in (*UNSUPPORTED, MessageKind.FALLBACK) or "rank" in self.failure.fields

    def _without_op(self) -> Iterator[str]:
        model, fields, kind = self.trace.model, self.failure.fields, self.kind
        if kind is MessageKind.MISSING_FILE:
            if files := [safe(one) for one in model.weight_files]:
                state = "" if model.missing_files else ", and here nothing is missing"
                yield f"the model keeps its weights in {first_few(files)}{state}"
        elif kind is MessageKind.NEWER_FILE:
            about = model.about()
            versions = [f"{key} {value}" for key, value in about.versions.items()]
            if parts := versions[:4] + [f"written by {about.producer}"] * bool(about.producer):
                yield f"this file: {elided(safe(', '.join(parts)), _LONGEST_QUOTE)}"
        elif kind is MessageKind.UNREADABLE:
            yield f"this file: {safe(model.description)}"
        elif kind is MessageKind.FREE_SIZES:
            free = [ref for ref in self.trace.main.inputs if type(ref.fact.size) is not int]
            if free and self.failure.topic != "data":
                yield from listing("these inputs have free dims:", free)
        elif kind is MessageKind.DELEGATE:
            yield "the log does not say at which of its ops."
        elif kind is not MessageKind.MEMORY and self.failure.log_error and not self.report.errors:
            yield self._why_no_op(fields.get("op") or fields.get("ops"))
        if kind in (MessageKind.SHAPES, MessageKind.DELEGATE) and (
            line := conditions_line(self.report.conditions)
        ):
            yield f"The model {line}."
        if kind in (*_OF_SHAPES, MessageKind.TYPES, MessageKind.INVALID) and not self.findings:
            yield "The trace of this file finds no error."

    def _why_no_op(self, op: str | None) -> str:
        is_bare = not any(visit.node.origin for visit in self.trace.visits())
        has_location = any("loc(" in one.line for one in self.failure.related)
        if op:
            return (
                f"this file has no {elided(safe(op), 80)}. The tool may have made it from another "
                "op, or was given another file."
            )
        if self.trace.model.format == "stablehlo" and is_bare and has_location:
            return "the log names its op by a source location, and this module has none."
        is_named = any(fields for one in self.failure.related for fields in mentions(one.text))
        doubt = " Is this the file that the failing tool was given?" if is_named else ""
        return f"the log names no op of this model.{doubt}"

    def _advice(self) -> str | None:
        """What to do; None where a finding of the trace has better advice."""
        own = [one for one in self.blames if not is_valid(self.report, one)]
        is_explained = len(own) == len(self.blames) and (own or self.report.errors)
        if is_explained and self.kind in _EXPLAINED_BY_ERRORS:
            return None
        failure, facts = self.failure, {"usual": "float32"}
        facts |= {"release": str(self.refusals.release)} if self.refusals else {}
        facts |= {"most": most} if (most := failure.fields.get("most")) else {}
        facts |= {key: one for key in ("given", "wanted") if (one := failure.dtype(key))}
        dtype = self._odd_type()
        if dtype and (dtype == "float32" or dtype not in FLOATS):
            facts["usual"] = "a type that the tool takes"
        advice = advice_for(self.kind, self._topic(dtype), failure.tool, facts)
        if not (version := self.refusals and self.refusals.cured_in):
            return advice
        upgrade = f"upgrade to {failure.tool} {version} or later"
        if advice and self.kind is not MessageKind.VERSION:
            return f"{upgrade}; or {advice.removeprefix('upgrade the runtime, or ')}"
        return upgrade

    def _topic(self, dtype: str | None) -> str:
        """The topic of the matching pattern, or a more exact one that the model shows."""
        model, topic, kind = self.trace.model, self.failure.topic, self.kind
        if topic == "ir" and self.refusals and len(self.refusals.problems) == 1:
            return "relabel"
        if kind is MessageKind.MISSING_FILE and not topic and not model.missing_files:
            return "here" if model.weight_files else "path"
        if kind is MessageKind.DELEGATE and self.refusals:
            return "tabled"
        if kind is MessageKind.DELEGATE and self.trace.changed:
            return ""
        if kind is MessageKind.KERNEL and not topic and dtype == "float16":
            return "half"
        if kind is MessageKind.OP and not topic and self.blames:
            if self.failure.tool == "LiteRT Micro" and not (
                self.refusals and self.refusals.problems
            ):
                return "resolver"
            tensors = [one.ref for blame in self.blames for one in blame.pairings]
            return "free" if any(type(ref.fact.size) is not int for ref in tensors) else ""
        return topic

    def _in_full(self, visit: Visit) -> str:
        function = _function(visit)
        return (
            f"{self._op(visit)} ({safe(visit.node.op)})" if function else self.names.in_full(visit)
        )

    def _op(self, visit: Visit) -> str:
        function = _function(visit)
        return self.names.op(visit) + (f" in {safe(function)}" if function else "")

    def _some(self, visits: Sequence[Visit], most: int) -> str:
        """The names of the first few ops, and the source lines of them all."""
        sources = dict.fromkeys(filter(None, [visit.node.origin.source for visit in visits]))
        lines = f", at {safe(first_few(list(sources)))}" if sources else ""
        return first_few([self._op(visit) for visit in visits], most) + lines


def _function(visit: Visit) -> str:
    """The MLIR function that an op is in. Each counts its ops from %0, so a name is not enough."""
    if not visit.parent or not visit.node.name.startswith("%") or visit.node.origin:
        return ""
    return next((body.graph.name for body in visit.parent.bodies if visit in body.visits), "")
