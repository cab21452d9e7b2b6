"""What some runtimes lack: ops from outside the format, and high ranks."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.analyses.lints.record import ExtensionOps, HighRanks, lint
from tracer.dialects.registry import BY_FORMAT, EXTENSIONS
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.steps.finding import Finding

HIGHEST_RANK = 5  # Core ML's limit, and that of LiteRT's PAD and BATCH_MATMUL
_IN_LITERT = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")


def extensions(trace: Trace) -> Iterator[Finding]:
    visits = {v.node: v for v in trace.visits() if v.node.extension and not _is_built_in(v.node)}
    for kind in ("flex", "custom"):
        ops = [visit for visit in visits.values() if visit.node.extension == kind]
        yield from lint(f"{kind}-op", ops, ExtensionOps())


def _is_built_in(node: Node) -> bool:
    """Whether the format's main runtime has the op, although the file marks it as an extension."""
    if node.dialect == "tflite":
        return node.op in _IN_LITERT
    return node.dialect in BY_FORMAT["onnx"] and node.dialect not in EXTENSIONS


def high_ranks(trace: Trace) -> Iterator[Finding]:
    ranks = {
        visit: max(len(ref.fact.shape or ()) for ref in visit.outputs if ref)
        for visit in trace.visits()
        if any(visit.outputs) and not visit.is_constant
    }
    high = [visit for visit, rank in ranks.items() if rank > HIGHEST_RANK]
    yield from lint("high-rank", high, HighRanks(rank=max(ranks.values(), default=0)))
