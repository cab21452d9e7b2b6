"""The ops of ai.onnx.preview and ai.onnx.preview.training."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import cast, scaled
from tracer.dialects.idioms.attention import repeat_shared_heads
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.facts.fact import Fact
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

dialect = Dialect()

# How many accumulators each optimiser keeps for a tensor that it trains.
_ACCUMULATORS = {"Adagrad": 1, "Momentum": 1, "Adam": 2}


@dialect.op(*_ACCUMULATORS)
def optimiser(op: Lowering) -> list[Ref]:
    """The operands are the rate, the step, all tensors, all gradients, and all accumulators."""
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
    """The first operands are the values of `xs`. Each gradient has the shape of its value."""
    facts = map(op.fact, op.inputs(len(op.attr("xs"))))
    return op.stated(*[Fact(fact.dtype, fact.shape, None, fact.cause) for fact in facts])


@dialect.op("FlexAttention")
def flex_attention(op: Lowering) -> list[Ref]:
    """Lowered to separate steps, since its bodies may change the scores and the weights."""
    query, key, value = (with_rank(op, one, 4) for one in op.inputs(3))
    batch, heads, _, size = op.shape(query)
    op.scope.same_shape((batch,), op.shape(key)[:1], "query and key")
    op.scope.same_shape(op.shape(key)[:3], op.shape(value)[:3], "key and value")
    default = "float64" if query.fact.dtype == "float64" else "float32"
    dtype = ONNX_DTYPES.get(op.attr("softmax_precision", 0), default)
    key, repeated = (repeat_shared_heads(op, one, heads) for one in (key, value))
    scores = cast(op, op.emit(MatMul(transpose_right=True), query, key), dtype)
    if (scale := op.attr("scale", None)) is None:
        root = op.emit(Pointwise("sqrt"), op.literal(size, dtype))
        scores = op.emit(Pointwise("div"), scores, root)
    else:
        scores = scaled(op, scores, scale)
    weights = op.emit(Softmax([-1]), _modified(op, "score_mod", scores))
    mixed = op.emit(MatMul(), _modified(op, "prob_mod", weights), cast(op, repeated, dtype))
    return [cast(op, mixed, value.fact.dtype)]


def _modified(op: Lowering, body: str, scores: Ref) -> Ref:
    """Applies an optional body to the scores. It must keep their shape."""
    if (graph := op.attr(body, None)) is None:
        return scores
    results = op.control.call(graph, [scores])
    if len(results) != 1:
        op.invalid(f"its {body} has {len(results)} results")
    op.scope.same_shape(op.shape(scores), op.shape(results[0], 4), f"scores and {body}")
    return results[0]
