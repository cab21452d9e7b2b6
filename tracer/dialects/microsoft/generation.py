"""Text generation: searches that run a decoder for each token, and what they use."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.dims.parsing import is_name
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph
from tracer.ir.types import DeclaredDim
from tracer.steps.record import Ref

_DECODER_ONLY = 0  # the model_type without an encoder


def _trace_body(op: Lowering, graph: Graph) -> list[Ref]:
    """Traces a body on inputs of its declared types, whose sizes change from token to token."""
    named: dict[str, Dim] = {}

    def size(dim: DeclaredDim) -> Dim:
        if isinstance(dim, int):
            return dim
        if not isinstance(dim, str) or not is_name(dim):
            return op.scope.data_size("size")
        if dim not in named:
            named[dim] = op.scope.data_size(dim)
        return named[dim]

    facts = [
        Fact(declared.dtype, tuple(map(size, declared.shape)))
        if declared and declared.shape is not None
        else op.control.declared(declared)
        for declared in (value.declared for value in graph.inputs)
    ]
    return op.control.call(graph, op.stated(*facts, name="decoder_inputs"))


def _vocabulary(op: Lowering) -> dict[str, Dim]:
    """Traces the bodies, and gives the signature's V: the size of the vocabulary."""
    for name in ("encoder", "init_decoder"):
        if graph := op.attr(name, None):
            _trace_body(op, graph)
    results = _trace_body(op, op.attr("decoder"))
    logits = results and op.fact(results[0]).shape
    if (stated := op.attr("vocab_size", -1)) > 0:
        return {"V": stated}
    return {"V": logits[-1]} if logits else {}


@dialect.op("GreedySearch", "Sampling")
def search(op: Lowering) -> list[Ref]:
    # A sequence that ends early is padded to max_length.
    signature = "B,S; [M] -> B,M; B,V"
    sizes, dtypes = _vocabulary(op), ["int32", "float32"]
    return op.shaped(op.node.op, signature, sizes=sizes, dtypes=dtypes, random=True)


@dialect.op("BeamSearch", "WhisperBeamSearch")
def beam_search(op: Lowering) -> list[Ref]:
    is_decoder_only = op.attr("model_type", 0) == _DECODER_ONLY and op.node.op == "BeamSearch"
    prompt, steps = ("B,S", "M-S") if is_decoder_only else ("B,...", "steps <= M")
    signature = (
        f"{prompt}; [M]; *; [K]; [R] -> B,R,M; B,R; {steps},B,K,V;"
        " B,R,heads?,decoded <= M,frames?; B"
    )
    scores = 5 if op.optional(5) else "float32"
    sizes, dtypes = _vocabulary(op), ("int32", scores, scores, "float32", scores)
    return op.shaped("beam_search", signature, sizes=sizes, dtypes=dtypes, random=True)


@dialect.op("BifurcationDetector")
def bifurcation_detector(op: Lowering) -> list[Ref]:
    length = "tokens <= C+P" if op.optional(3) else "C"
    return op.shaped("bifurcation_detector", f"*; C; ...; P -> {length}; ...")


@dialect.op("SpeculativePrefixCommit")
def commit_prefix(op: Lowering) -> list[Ref]:
    rows = op.shape(op.input(0))
    signature = "*; *; *; *control; *context -> B; *control; *context"
    sizes = {"B": rows[0] if len(rows) == 2 else 1}
    return op.shaped("commit_prefix", signature, sizes=sizes, dtypes=["int32", "int64"])


dialect.shaped("NGramRepeatBlock", "B,_; B,V -> B,V", 1)
dialect.shaped("DynamicTimeWarping", "..., M, N -> 2, path <= M+N", "int32")
