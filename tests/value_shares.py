"""Measures each format's share of ops with values, and holds docs/formats.md to it.

A dialect's tests need not feed this: it sees every trace that they make. An op has values if, in
most of its calls on operands of known sizes, all of its steps have values and no attribute is left
unread. A malformed call does not count, and an op that no test traces counts as having none.

A run of all of a format's folders, such as `pytest tests/dialects/ncnn`, prints its share (with
`-v` also the ops without values), and fails if the manual's figure is above it or far below it.
"""

import re
from collections import Counter
from pathlib import Path

import pytest

from tracer.dialects.registry import BY_FORMAT, EXTENSIONS, dialect_named
from tracer.engine.walk import Walker
from tracer.meanings import control, state
from tracer.steps.record import visits_of

TESTS = Path(__file__).parent
SLACK = 5  # percentage points by which the manual may understate a share
# How a format's row in the manual starts, and its folders of tests/dialects and its dialects.
FORMATS = {
    "ONNX": (["onnx", "microsoft"], [one for one in BY_FORMAT["onnx"] if one not in EXTENSIONS]),
    "TensorFlow": (["tensorflow"], ["tensorflow"]),
    "Keras": (["keras"], ["keras"]),
    "TFLite": (["tflite"], ["tflite"]),
    "OpenVINO": (["openvino"], ["openvino"]),
    "StableHLO": (["stablehlo"], ["stablehlo"]),
    "PyTorch": (["aten"], ["aten"]),
    "Core ML": (["mil", "coreml"], ["mil", "coreml"]),
    "ncnn": (["ncnn"], ["ncnn"]),
}
# The graph and the evaluator follow these meanings themselves.
FOLLOWED = (control.__name__, state.__name__)


def is_sized(visit):
    facts = [ref.fact for ref in visit.inputs if ref]
    return all(fact.size is not None or fact.held is not None for fact in facts)


def has_values(visit):
    meanings = [step.meaning for step in visit.steps]
    is_modelled = all(one.has_values or type(one).__module__ in FOLLOWED for one in meanings)
    results = filter(None, visit.outputs if visit.node.inputs or visit.steps else ())
    is_made = all(ref.step or not ref.origin or ref.fact.contents for ref in results)
    return is_modelled and is_made and not visit.unread


def stated_share(format):
    page = (TESTS.parent / "docs/formats.md").read_text("utf-8")
    found = re.search(rf"(?m)^\| {format}[^|]*\|[^|]*\| (\d+)% \|", page)
    return found and int(found[1])


class ValueShares:
    """A pytest plugin. The votes travel on the tests' reports, so it works with xdist too."""

    def __init__(self):
        self.unreported = Counter()  # by "dialect op": the calls with values less those without
        self.votes = Counter()
        self.lines = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        own = [dialects for folders, dialects in FORMATS.values() if is_within(item.path, folders)]
        walk = Walker.main

        def counted(walker):
            body = walk(walker)
            is_refused = any(one.severity == "error" for one in walker.scope.findings)
            for visit in () if is_refused else visits_of(body):
                node = visit.node
                is_malformed = any(one.skips_rule for one in walker.load_faults.get(visit, ()))
                if node.dialect in own[0] and is_sized(visit) and not is_malformed:
                    vote = 1 if has_values(visit) else -1
                    self.unreported[f"{node.dialect} {node.rule or node.op}"] += vote
            return body

        with pytest.MonkeyPatch.context() as patch:
            if own:
                patch.setattr(Walker, "main", counted)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        report.value_votes, self.unreported = dict(self.unreported), Counter()
        return report

    def pytest_runtest_logreport(self, report):
        self.votes.update(getattr(report, "value_votes", {}))

    def pytest_sessionfinish(self, session):
        config, option = session.config, session.config.option
        is_part = option.keyword or option.deselect or option.ignore or getattr(option, "lf", False)
        if is_part or option.collectonly or session.shouldfail or hasattr(config, "workerinput"):
            return
        asked = [(config.invocation_params.dir / one).resolve() for one in config.args]
        for format, (folders, dialects) in FORMATS.items():
            paths = [(TESTS / "dialects" / folder).resolve() for folder in folders]
            if all(any(map(path.is_relative_to, asked)) for path in paths):
                is_true = self.note_share(format, dialects, option.verbose > 0)
                session.exitstatus = session.exitstatus or int(not is_true)

    def note_share(self, format, dialects, lists_ops):
        """Whether the manual's figure is true."""
        ops = [f"{name} {op}" for name in dialects for op in dialect_named(name).names()]
        without = [op for op in ops if self.votes[op] <= 0]
        count, stated = len(ops) - len(without), stated_share(format)
        share = 100 * count // len(ops)
        is_true = stated is None or stated <= share <= stated + SLACK
        complaint = "" if is_true else f". FAILED: docs/formats.md says {stated}%"
        self.lines.append(f"{format}: {count} of {len(ops)} ops have values, {share}%{complaint}")
        if lists_ops:
            self.lines.append("  without: " + " ".join(op.partition(" ")[2] for op in without))
        return is_true

    def pytest_terminal_summary(self, terminalreporter):
        for line in self.lines:
            terminalreporter.write_line(line)


def is_within(path, folders):
    return any(path.is_relative_to(TESTS / "dialects" / folder) for folder in folders)
