"""States as conditions the cases in which a runtime may not give the values that we compute."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.compare.conditions import RuntimeQuirk
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.indexing import TopK

_ROUNDED = ("rem", "floordiv", "round")  # the steps that round a quotient


def check_runtime_quirks(ledger: Ledger) -> None:
    """A quirk that both models have is no condition, since one runtime then runs both."""
    ours, theirs = ({*_quirks(flow)} for flow in ledger.flows)
    ledger.conditions += sorted(ours ^ theirs)


def _quirks(flow: DataFlow) -> Iterator[RuntimeQuirk]:
    if any(finding.code == "dilated-same-pool" for finding in flow.trace.findings):
        yield "dilated-same-pool"
    for step in flow.ops:
        node = step.site.node
        if isinstance(step.meaning, TopK) and node.dialect == "aten" and "topk" in node.op:
            indices = step.results[1]
            if flow.users(indices) or indices in flow.outputs:
                yield "topk-ties"
        elif (node.dialect, node.op) == ("ncnn", "BinaryOp") and step.function in _ROUNDED:
            yield "whole-quotient"
