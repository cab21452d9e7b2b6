"""The ops of ai.onnx.preview and ai.onnx.preview.training."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.facts.fact import Fact
from tracer.ir.type_codes import ONNX_DTYPES
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

dialect = Dialect()

# For each tensor that it trains, an optimiser takes its gradient and this many accumulators.
_ACCUMULATORS = {"Adagrad": 1, "Momentum": 1, "Adam": 2}


@dialect.op(*_ACCUMULATORS)
def optimiser(op: Lowering) -> list[Ref]:
    """After the rate and the step come all the tensors, all the gradients, and so on."""
    rate, step = op.inputs(2)
    tensors, kept = op.inputs()[2:], _ACCUMULATORS[op.node.op]
    count, left_over = divmod(len(tensors), kept + 2)
    if left_over or not count:
        op.invalid(f"its {len(tensors)} tensors are not in groups of {kept + 2}")
    settings = tuple([(name, op.attr(name)) for name in sorted(op.node.attributes)])
    return [
        op.emit(
            Pointwise(f"{op.node.op.lower()}_{result}", settings),
            *tensors[index::count],
            rate,
            step,
        )
        for result in ("update", "accumulator", "second_accumulator")[: kept + 1]
        for index in range(count)
    ]


@dialect.op("Gradient")
def gradient(op: Lowering) -> list[Ref]:
    """The first operands are the values of `xs`, and each gradient is shaped as its value."""
    facts = map(op.fact, op.inputs(len(op.attr("xs"))))
    return op.stated(*[Fact(fact.dtype, fact.shape, None, fact.cause) for fact in facts])


@dialect.op("FlexAttention")
def flex_attention(op: Lowering) -> list[Ref]:
    query, key, value = op.inputs(3)
    op.scope.divide(op.shape(query, 4)[1], op.shape(key, 4)[1], what="query heads and key heads")
    default = "float64" if query.fact.dtype == "float64" else "float32"
    dtype = ONNX_DTYPES.get(op.attr("softmax_precision", 0), default)
    signature = "B,N,L,H; B,G,S,H -> B,N,L,S"
    (scores,) = op.shaped("grouped_scores", signature, query, key, dtypes=[dtype], cost="B*N*L*S*H")
    scores = op.emit(Softmax([-1]), _modified(op, "score_mod", scores))
    operands = (_modified(op, "prob_mod", scores), value, key)
    signature = "B,N,L,S; B,G,S,V; B,G,S,_ -> B,N,L,V"
    return op.shaped("grouped_mix", signature, *operands, dtypes=[1], cost="B*N*L*S*V")


def _modified(op: Lowering, body: str, scores: Ref) -> Ref:
    """The scores after an optional body, which has to keep their shape."""
    if (graph := op.attr(body, None)) is None:
        return scores
    results = op.control.call(graph, [scores])
    if len(results) != 1:
        op.invalid(f"its {body} has {len(results)} results")
    op.scope.same_shape(op.shape(scores), op.shape(results[0], 4), f"scores and {body}")
    return results[0]
