"""What `trace verify` prints."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version

from tracer.engine.naming import value_name
from tracer.frameworks.runtimes.protocol import WorkerFailure
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph
from tracer.render.document import SCHEMA, Json, diagnostics, shape_json
from tracer.render.findings.errors import failure_text
from tracer.render.findings.text import finding_lines
from tracer.render.measured import failure_lines
from tracer.render.name_folding import grouped_names, one_name
from tracer.render.names import DisplayNames
from tracer.render.quoting import shell_word
from tracer.render.style import TextStyle, elided, safe
from tracer.render.words import contents_text, fact_text, plural, tuple_text
from tracer.running.verify import Mismatch, Verification, VerifiedRun

_MOST_SHOWN = 3  # the first is the cause, and the rest mostly follow from it


def verify_lines(result: Verification, style: TextStyle) -> Iterator[str]:
    model, runtime = result.report.trace.model, result.runtime
    yield f"{style('strong', safe(model.name))}  {model.description}, in {runtime}"
    for trial in result.trials:
        yield f"at {_sizes(trial)}"
        if trial.failure:
            yield from _failure(trial.failure, runtime, style)
        else:
            yield f"  {_tally(trial, result.total)}"
    yield ""
    if result.verdict == "mismatch":
        yield from _bug_report(result, style)
    elif result.verdict == "broken":
        yield from _errors(result, style)
        yield f"{runtime} agrees that the model cannot run"
    elif result.verdict == "unverified":
        yield f"{style('warning', 'unverified:')} the runtime showed no tensor; the trace is clean"
        yield "  --data gives it real inputs, and --verbose shows all that the runtime printed"
    else:
        yield f"{style('fix', 'verified:')} {runtime} contradicts no shape and no dtype"


def _sizes(trial: VerifiedRun) -> str:
    sizes = {name: ",".join(map(str, shape)) for name, shape in trial.inputs.items()}
    inputs = [f"{one_name(names)}={text}" for names, text in grouped_names(sizes)]
    return " ".join(inputs) or "no inputs"


def _failure(failure: WorkerFailure, runtime: str, style: TextStyle) -> Iterator[str]:
    return (f"  {line}" for line in failure_lines(runtime, failure.kind, failure.message, style))


def _tally(trial: VerifiedRun, total: int) -> str:
    parts = [f"{plural(trial.checked, 'tensor')} checked", f"{len(trial.mismatches):,} wrong"]
    if trial.vague:
        parts.append(f"{trial.vague:,} with unknown dims")
    if total > trial.checked:
        parts.append(f"{total - trial.checked:,} not shown by the runtime (in bodies, or not run)")
    return ", ".join(parts)


def _errors(result: Verification, style: TextStyle) -> Iterator[str]:
    report = result.report
    return finding_lines(
        report, report.errors or result.trials[0].trace.errors, DisplayNames(), style
    )


def _bug_report(result: Verification, style: TextStyle) -> Iterator[str]:
    trial = next(one for one in result.trials if one.mismatches or one.has_false_error)
    yield f"{style('error', 'mismatch:')} this is a bug in trace. Please file what follows."
    yield ""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield f"    trace {version('shape-tracer')}, {result.runtime}, {system}"
    yield f"    {trial.trace.model.description}, at {_sizes(trial)}"
    for error in trial.trace.errors[:_MOST_SHOWN]:
        where = DisplayNames().in_full(error.site) if error.site else "the model"
        yield f"    {where} {failure_text(error) or error.code}, says trace; yet the model runs"
    for mismatch in trial.mismatches[:_MOST_SHOWN]:
        yield from (f"    {line}" for line in _mismatch_lines(mismatch))
    if len(trial.mismatches) > _MOST_SHOWN:
        yield f"    and {len(trial.mismatches) - _MOST_SHOWN:,} more after these"
    if trial.mismatches and trial.trace.model.format in ("onnx", "tensorflow", "tfjs", "stablehlo"):
        name = shell_word(trial.mismatches[0].ref.made_by.node.name)
        yield ""
        yield f"to attach the op: trace extract MODEL --around {name} --random-weights -o FILE"


def _mismatch_lines(mismatch: Mismatch) -> Iterator[str]:
    ref, seen = mismatch.ref, mismatch.seen
    node = ref.made_by.node
    yield f"{DisplayNames().in_full(ref.made_by)}, {node.dialect} version {node.version}"
    for operand in filter(None, ref.made_by.inputs):
        is_size = "int" in (operand.fact.dtype or "")  # other constants may be private weights
        contents = contents_text(operand.fact) if is_size else None
        yield f"  input    {operand.fact.dtype} {fact_text(operand.fact)}" + (
            f" = {contents}" if contents else ""
        )
    for key, attribute in node.attributes.items():
        if not isinstance(attribute, Graph | Constant):
            yield f"  {safe(key)} = {elided(safe(repr(attribute)), 70)}"
    expected = tuple_text(["?" if n is None else str(n) for n in mismatch.expected or ()])
    traced = fact_text(ref.fact)
    here = f", here {expected}" if mismatch.expected and expected != traced else ""
    yield f"  result   {safe(ref.native.id)}"
    yield f"  traced   {ref.fact.dtype} {traced}{here}"
    yield f"  runtime  {seen.dtype or ref.fact.dtype} {tuple_text(list(map(str, seen.shape)))}"


def verify_json(result: Verification) -> Json:
    report = result.report
    return {
        "schema": SCHEMA,
        "verdict": result.verdict,
        "runtime": result.runtime,
        "tensors": result.total,
        "runs": [_run_json(trial) for trial in result.trials],
        "diagnostics": diagnostics(report, report.errors or result.trials[0].trace.errors),
    }


def _run_json(trial: VerifiedRun) -> Json:
    failure = trial.failure
    return {
        "inputs": {name: list(shape) for name, shape in trial.inputs.items()},
        "failure": failure and {"kind": failure.kind, "message": failure.message},
        "checked": trial.checked,
        "vague": trial.vague,
        "mismatches": [
            {
                "op": one.ref.made_by.node.name,
                "tensor": value_name(one.ref.native),
                "traced": {"dtype": one.ref.fact.dtype, "shape": shape_json(one.ref.fact.shape)},
                "runtime": {"dtype": one.seen.dtype, "shape": list(one.seen.shape)},
            }
            for one in trial.mismatches
        ],
    }
