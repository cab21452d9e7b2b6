"""A target's answer, and its table, as text and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracer.ir.graph import Node
from tracer.render.document import Json
from tracer.render.names import DisplayNames
from tracer.render.quoting import input_flags
from tracer.render.style import TextStyle, safe
from tracer.render.words import first_few, joined, plural, si_text
from tracer.steps.record import Visit
from tracer.targets.answer import FixedSizeAnswer, Problem, TargetAnswer
from tracer.targets.kernels import NO_BOUND, Kernel
from tracer.targets.target import ProblemKind, Release

# The code and the severity of a problem's finding.
_FINDINGS = {
    "refused": ("target-refused", "error"),
    "unknown": ("target-unknown", "warning"),
    "falls-back": ("target-fallback", "warning"),
}
_WIDEST_OPS = 44
_MOST_KINDS_OF_OP = 4  # if more kinds of op fail one limit, they share a line
_BOUNDS = {"rank": "tensors", "broadcast": "broadcasts", "scattered": "scattered broadcasts"}


class ProblemGroup(NamedTuple):
    """One problem, and all the ops that have it."""

    problem: Problem
    visits: list[Visit]

    @property
    def code(self) -> str:
        return _FINDINGS[self.problem.outcome][0]

    @property
    def severity(self) -> str:
        return _FINDINGS[self.problem.outcome][1]


def problem_groups(answer: TargetAnswer) -> list[ProblemGroup]:
    """The problems in groups, the most severe first, and then in running order."""
    found: dict[tuple[object, ...], ProblemGroup] = {}
    kinds_of_op = defaultdict(set)
    for one in answer.problems:
        kinds_of_op[one[1:]].add(one.visit and one.visit.node.op)
    for one in answer.problems:
        is_general = one.kind is ProblemKind.LIMIT and len(kinds_of_op[one[1:]]) > _MOST_KINDS_OF_OP
        op = (
            one.visit
            and not is_general
            and one.kind is not ProblemKind.PARTITION
            and one.visit.node.op
        )
        cause = found.setdefault((op, *one[1:]), ProblemGroup(one, []))
        cause.visits.extend([one.visit] if one.visit else [])
    order = list(_FINDINGS)
    return sorted(
        found.values(),
        key=lambda one: (
            order.index(one.problem.outcome),
            one.problem.kind is ProblemKind.PARTITION,
        ),
    )


def answer_lines(
    answer: TargetAnswer, format: str, names: DisplayNames, style: TextStyle
) -> Iterator[str]:
    yield from style.wrapped(f"{answer.release}: {_headline(answer, format)}")
    shown = problem_groups(answer)
    if answer.verdict == "refused":  # then only the refusals matter
        shown = [one for one in shown if one.problem.outcome == "refused"]
    subjects = [_subject(one, names) for one in shown]
    width = max((len(one) for one in subjects if len(one) <= _WIDEST_OPS), default=0)
    for cause, subject in zip(shown, subjects):
        first, *rest = style.wrapped(f"  {subject:{width}}   {_reason(cause.problem)}")
        yield first.replace(subject, style(cause.severity, subject), 1)
        yield from rest
    for line in _notes(answer, names):
        yield from style.wrapped(line)


def answer_json(answer: TargetAnswer, format: str) -> Json:
    split, fixed_sizes = answer.split, answer.fixed_sizes
    entry: Json = {
        "name": answer.release.target.name,
        "version": answer.release.version,
        "verdict": answer.verdict,
        "ops": [visit.node.name for visit in answer.ops],
        "partitions": split.partitions if split else 1,
        "message": _headline(answer, format),
        "causes": [_cause_json(one) for one in problem_groups(answer)],
    }
    extras = {
        "caveat": _caveat(answer),
        "least_version": answer.least,
        "delegated_partitions": split and split.delegated,
        "macs_kept": split and split.macs_kept,
        "register": list(answer.registrations) or None,
        "arena_bytes": answer.arena_bytes,
        "fixed_sizes": fixed_sizes and _fixed_sizes_json(fixed_sizes),
    }
    return entry | {key: value for key, value in extras.items() if value is not None}


def answer_diagnostics(answer: TargetAnswer) -> Iterator[Json]:
    """A JSON finding for each group of problems."""
    for cause in problem_groups(answer):
        op = cause.visits[0].top.node.name if cause.visits else None
        message = f"{answer.release}: {_subject(cause, DisplayNames())}: {_reason(cause.problem)}"
        yield {"code": cause.code, "severity": cause.severity, "op": op, "message": message}


def marks(answer: TargetAnswer) -> dict[Node, tuple[str, str]]:
    """For each op that does not run on the target, a severity and a sentence."""
    said = {"refused": "refuses it", "unknown": "may not take it", "falls-back": "leaves it"}
    return {
        visit.node: (cause.severity, f"{answer.release} {said[one.outcome]}: {_reason(one)}")
        for cause in reversed(problem_groups(answer))
        for one in [cause.problem]
        for visit in cause.visits
    }


def wrong_format_text(release: Release, formats: Sequence[str]) -> str:
    """Says that a target does not take these formats."""
    return (
        f"it takes {joined(release.target.formats, 'or')} models, and not {joined(formats, 'or')}"
    )


def table_json(release: Release) -> Json:
    """The ops of one release, each with its rows."""
    target, ops = release.target, {}
    for name in target.kernels.names():
        if rows := [one for one in target.kernels.of(name) if one.releases & release.bit]:
            ops[name] = list(map(_row_json, rows))
    return {
        "name": target.name,
        "version": release.version,
        "versions": list(target.releases),
        "formats": list(target.formats),
        "source": target.source,
        "ops": ops,
    }


def table_lines(release: Release, style: TextStyle) -> Iterator[str]:
    table, target = table_json(release), release.target
    yield style("strong", f"{release}: {plural(len(table['ops']), 'op')}")
    yield from style.wrapped(f"source: {target.source}")
    yield from style.wrapped(f"versions: {', '.join(target.releases)}")
    for name, rows in table["ops"].items():
        for row in rows:
            first, last = row["versions"]
            span = f"{first} on" if last is None else f"{first} to {last}"
            parts = [f"{target.version_word} {first if first == last else span}"]
            parts = parts if first > 1 or last is not None else []
            parts += [f"{place}: {' '.join(types)}" for place, types in row["types"].items()]
            parts += [f"{_BOUNDS[key]} up to rank {most}" for key, most in row["ranks"].items()]
            yield from style.wrapped(f"{name}  {'; '.join(parts)}".rstrip())


def _row_json(kernel: Kernel) -> Json:
    versions = kernel.versions
    types = {
        f"input {place}" if isinstance(place, int) else place: list(names)
        for place, names in kernel.types.items()
    }
    last = None if versions.stop == NO_BOUND else versions[-1]
    return {"versions": [versions[0], last], "types": types, "ranks": kernel.bounds}


def _headline(answer: TargetAnswer, format: str) -> str:
    target = answer.release.target
    if not answer.fits_format:
        return wrong_format_text(answer.release, [format])
    parts = [_verdict_text(answer)]
    if answer.least == target.releases[0] != answer.release.version and answer.verdict == "runs":
        parts.append(f"so does {answer.least}, the oldest version in the table")
    elif answer.least and answer.least != target.releases[0]:
        parts.append(f"the least version that can load it is {answer.least}")
    return "; ".join(parts)


def _verdict_text(answer: TargetAnswer) -> str:
    verdict, split, delegate = answer.verdict, answer.split, answer.release.target.delegate
    count = len(answer.ops)
    if verdict == "runs":
        return f"runs, with every op {delegate.place}" if delegate else "runs"
    if not answer.problems:
        return "unknown, but the table shows no problem"
    if verdict != "falls-back" or not split or not delegate:
        return f"{verdict}, for {plural(count, 'op')}" if count else verdict
    text = f"{count:,} of {plural(split.ops, 'op')} {'falls' if count == 1 else 'fall'} back"
    text += f" to {delegate.host_place}, in {plural(split.partitions, 'partition')}"
    if split.macs_kept is not None:
        percent = round(100 * split.macs_kept)
        percent = percent if split.macs_kept in (0, 1) else min(max(percent, 1), 99)
        sizes = ", ".join(f"{safe(name)}={size}" for name, size in split.macs_at.items())
        text += f"; {percent}% of the MACs stay {delegate.place}{f' at {sizes}' if sizes else ''}"
    return text


def _subject(cause: ProblemGroup, names: DisplayNames) -> str:
    if not cause.visits:
        return "the file"
    first, others = cause.visits[0], len(cause.visits) - 1
    inside = f" in {names.op(first.top)}" if first.parent else ""
    more = f" and {others:,} more" if others else ""
    return f"{names.op(first)} {safe(first.node.op)}{inside}{more}"


def _reason(problem: Problem) -> str:
    return safe(problem.reason) + (f" (fine from {problem.cured_in})" if problem.cured_in else "")


def _caveat(answer: TargetAnswer) -> str | None:
    """What the table cannot show. A refusal by a tested table needs no such remark."""
    target = answer.release.target
    is_settled = answer.verdict == "refused" and target.can_confirm
    return target.caveat if target.caveat and answer.fits_format and not is_settled else None


def _notes(answer: TargetAnswer, names: DisplayNames) -> Iterator[str]:
    if fixed_sizes := answer.fixed_sizes:
        cured = first_few([names.op(visit) for visit in fixed_sizes.cured])
        flags = input_flags(fixed_sizes.inputs)
        yield f"an export at fixed sizes would cure {cured} (traced again with {flags})"
        yield f"  then: {_verdict_text(fixed_sizes.answer)}"
    if answer.verdict != "refused":
        if calls := answer.registrations:
            yield f"register {plural(len(calls), 'op')}: {' '.join(calls)}"
        if (count := answer.arena_bytes) is not None:
            size = f"{count:,} bytes" + (f" ({si_text(count, 'B')})" if count >= 1e6 else "")
            yield f"its tensors take {size} of the arena; the kernels' own data comes on top"
    if caveat := _caveat(answer):
        yield f"note: {caveat}"


def _cause_json(cause: ProblemGroup) -> Json:
    problem = cause.problem
    return {
        "outcome": problem.outcome,
        "kind": problem.kind.value,
        "ops": list(dict.fromkeys(visit.top.node.name for visit in cause.visits)),
        "reason": problem.reason,
        "cured_in": problem.cured_in,
    }


def _fixed_sizes_json(fixed_sizes: FixedSizeAnswer) -> Json:
    return {
        "inputs": {name: list(shape) for name, shape in fixed_sizes.inputs.items()},
        "cured": list(dict.fromkeys(visit.top.node.name for visit in fixed_sizes.cured)),
        "verdict": fixed_sizes.answer.verdict,
    }
