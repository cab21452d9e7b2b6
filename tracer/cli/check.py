"""`trace check MODEL...`: findings only, for files or folders, on all cores."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from difflib import get_close_matches
from functools import partial
from glob import glob
from multiprocessing import active_children, parent_process
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from tracer.analyses.lints import lints
from tracer.analyses.report import examine
from tracer.cli import terminal
from tracer.cli.arguments import CommandParser, choices_from, options_from
from tracer.cli.progress import ProgressMeter
from tracer.engine.run import refuse_unused_rules
from tracer.formats import detect
from tracer.formats.detect.folders import find_models, model_in
from tracer.ir.errors import InputError
from tracer.render.document import SCHEMA, Json, diagnostics
from tracer.render.error_messages import error_message
from tracer.render.findings.codes import CODES
from tracer.render.findings.text import finding_lines
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, safe
from tracer.render.words import plural
from tracer.running.stopping import exit_with_parent

if TYPE_CHECKING:
    from tracer.analyses.report import Report
    from tracer.targets.target import Release

_EPILOG = (
    "exit status: 0 passed, 1 an error or a target's refusal (with --strict, a warning), "
    "2 a model is unreadable"
)
_MOST_JOBS = 61  # Windows can wait for no more processes


class CheckResult(Struct):
    """What a worker process found in one model, ready to print."""

    path: str
    status: str  # "passed", "failed" or "unreadable"
    lines: list[str] = field(default_factory=list)
    diagnostics: list[Json] = field(default_factory=list)
    choices_taken: Collection[str] = ()
    unused_rules: dict[str, str] = field(default_factory=dict)
    format: str = ""
    targets: list[Json] = field(default_factory=list)


def main(words: Sequence[str]) -> int:
    arguments = _parser().parse_intermixed_args(words)
    options_from(arguments)  # so that a bad flag is reported once, and not for each model
    choices = choices_from(arguments)
    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError("--jobs must be at least 1")
    for code in sorted(_ignored(arguments) - CODES):
        nearest = get_close_matches(code.lower(), CODES, n=1)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        print(f"trace: --ignore: no finding has the code {code!r}{hint}", file=sys.stderr)
    releases = _releases(arguments)
    paths = list(dict.fromkeys(path for given in arguments.models for path in _models(given)))
    style = terminal.style()
    with ProgressMeter() as meter:
        results = list(meter.track("checking", _check_all(paths, arguments, style), len(paths)))
    counts = Counter(result.status for result in results)
    if not counts["unreadable"]:
        taken = {choice for result in results for choice in result.choices_taken}
        choices.refuse_untaken(taken, paths[0] if len(paths) == 1 else "these models")
        refuse_unused_rules(*[result.unused_rules for result in results])
        _refuse_unused_targets(releases, sorted({result.format for result in results}))
    if arguments.json:
        models = [
            {"path": r.path, "status": r.status, "diagnostics": r.diagnostics}
            | ({"targets": r.targets} if releases else {})
            for r in results
        ]
        terminal.write_json({"schema": SCHEMA, "models": models})
    else:
        for result in results:
            if result.lines:
                terminal.write([style("strong", safe(result.path)), *result.lines, ""])
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        terminal.write([f"{plural(len(results), 'model')}: {tally}"])
    return 2 if counts["unreadable"] else int(bool(counts["failed"]))


def _parser() -> CommandParser:
    parser = CommandParser(
        "check", "Check models, and print only the errors and warnings.", _EPILOG
    )
    parser.add_argument("models", metavar="MODEL", nargs="+", help="files, or folders to search")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="NAME[@VERSION],...",
        help="say whether each model runs there, such as onnxruntime@1.17 or litert-gpu",
    )
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="CODE,...",
        help="codes of errors and warnings to leave out",
    )
    parser.add_argument(
        "--weights", action="store_true", help="read the weights, and look for NaN and Inf"
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="how many processes; by default one per core"
    )
    parser.add_tracing()
    return parser


def _ignored(arguments: argparse.Namespace) -> set[str]:
    return {code.strip() for text in arguments.ignore for code in text.split(",")} - {""}


def _releases(arguments: argparse.Namespace) -> list[Release]:
    if not arguments.target:
        return []
    from tracer.targets.registry import release_named

    names = [name for text in arguments.target for name in text.split(",")]
    return list(dict.fromkeys(map(release_named, names)))


def _refuse_unused_targets(releases: Sequence[Release], formats: Sequence[str]) -> None:
    """Refuses a call in which no target takes any of the formats, since nothing was checked."""
    if releases and not any(format in one.target.formats for one in releases for format in formats):
        from tracer.render.targets import wrong_format_text

        raise InputError(
            "; ".join(f"{r.target.name}: {wrong_format_text(r, formats)}" for r in releases)
        )


def _models(path: str) -> list[str]:
    """The models that one argument stands for: a file, a folder, or a pattern with `*`."""
    if not os.path.lexists(path) and (matches := sorted(glob(path))):  # Windows does not expand *
        return [model for match in matches for model in _models(match)]
    if not os.path.isdir(path):
        return [path]
    return find_models(path, _warn_not_searched) or [model_in(path)]


def _warn_not_searched(error: OSError) -> None:
    print(f"trace: {safe(error.filename)} is not searched: {error.strerror}", file=sys.stderr)


def _check_all(
    paths: list[str], arguments: argparse.Namespace, style: TextStyle
) -> Iterator[CheckResult]:
    """Checks the models in a process pool, and yields the results in order."""
    check = partial(_check_model, arguments, style)
    jobs = min(arguments.jobs or os.cpu_count() or 1, len(paths), _MOST_JOBS)
    if jobs <= 1 or "-" in paths:
        yield from map(check, paths)
        return
    pool = ProcessPoolExecutor(jobs, initializer=_become_worker)
    try:
        # A worker that is still starting must ignore Ctrl-C, and inherits that from here.
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            results = pool.map(check, paths)
        finally:
            signal.signal(signal.SIGINT, usual)
        yield from results
    except BrokenProcessPool:
        raise InputError("a worker was killed, perhaps for lack of memory: try --jobs 1") from None
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        for worker in active_children():
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _become_worker() -> None:
    command = parent_process()
    assert command is not None
    exit_with_parent(command.join)


def _check_model(arguments: argparse.Namespace, style: TextStyle, path: str) -> CheckResult:
    if not gc.isenabled():
        gc.collect()  # frees the graph of the previous model
    ignored = _ignored(arguments)
    try:
        model = detect.load(path, choices_from(arguments))
        report = examine(model, options_from(arguments), allows_unused_rules=True)
        uses = model.choices_taken, report.trace.unused_rules()
        found = [*report.findings, *lints(report.trace, reads_weights=arguments.weights)]
        found = [one for one in found if one.code not in ignored]
        shown = [one for one in found if one.severity != "note"]
        has_failed = any(arguments.strict or one.severity == "error" for one in shown)
        status = "failed" if has_failed else "passed"
        checked = CheckResult(path, status, [], [], *uses, model.format)
        indented = replace(style, width=style.width and max(style.width - 2, 1))
        if arguments.json:
            checked.diagnostics = diagnostics(report, found)
        else:
            checked.lines += finding_lines(report, shown, DisplayNames(report.trace), indented)
        for release in _releases(arguments):
            _add_target(checked, report, release, arguments, indented)
        checked.lines = [f"  {line}" for line in checked.lines]
        return checked
    except Exception as error:
        message = error_message(error)
        entry = {"code": "unreadable", "severity": "error", "op": None, "message": message}
        return CheckResult(path, "unreadable", [f"  {style('error', 'error:')} {message}"], [entry])


def _add_target(
    checked: CheckResult,
    report: Report,
    release: Release,
    arguments: argparse.Namespace,
    style: TextStyle,
) -> None:
    from tracer.render.targets import answer_diagnostics, answer_json, answer_lines
    from tracer.targets.checker import check

    answer = check(report.trace, release)
    found = [one for one in answer_diagnostics(answer) if one["code"] not in _ignored(arguments)]
    if any(arguments.strict or one["severity"] == "error" for one in found):
        checked.status = "failed"
    if arguments.json:
        checked.diagnostics += found
        checked.targets.append(answer_json(answer, checked.format))
    else:
        checked.lines += answer_lines(answer, checked.format, DisplayNames(report.trace), style)
