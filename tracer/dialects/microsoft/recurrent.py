"""Ops that carry a state along a sequence: LSTMs, linear attention and causal convolutions."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, biased, cast, scaled_and_biased
from tracer.dialects.idioms.attention import emit_linear_attention, split_heads
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import (
    as_vector,
    dialect,
    require_one_of,
    standard_results,
)
from tracer.dims import Dim
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reshaping import Flatten, Transpose
from tracer.steps.record import Ref


@dialect.op("DynamicQuantizeLSTM")
def quantized_lstm(op: Lowering) -> list[Ref]:
    weights = _real_weights(op, 1, 8), _real_weights(op, 2, 10)
    others = map(op.optional, range(3, 8))
    return standard_results(op, "LSTM", op.input(0), *weights, *others)


def _real_weights(op: Lowering, place: int, scale_place: int) -> Ref:
    """Dequantises weights stored as (directions, width, rows), scaled per direction or per row."""
    weights = op.emit(Transpose([0, 2, 1]), op.input(place))
    factors = op.input(scale_place), op.input(scale_place + 1)
    if op.rank(factors[0]) < 2:
        return op.emit(Dequantize("float32", 0), weights, *factors)
    flat = [op.emit(Flatten(0, 1), one) for one in (weights, *factors)]
    return reshaped(op, op.emit(Dequantize("float32", 0), *flat), op.shape(weights))


@dialect.op("AttnLSTM")
def attention_lstm(op: Lowering) -> list[Ref]:
    sizes = {
        "D": 2 if op.attr("direction", "forward") == "bidirectional" else 1,
        "H": positive_attr(op, "hidden_size"),
    }
    # Each step's input is joined with the attention of the step before.
    weights = f"D,4*H,I+{'W' if op.optional(13) else 'M'}; D,4*H,H"
    attention = "D,H,A; D,M,A; D,A; B,_,M; B; D,M+H,W"
    signature = (
        f"S,B,I; {weights}; D,8*H; B; D,B,H; D,B,H; D,3*H; {attention} -> S,D,B,H; D,B,H; D,B,H"
    )
    return op.shaped("attention_lstm", signature, sizes=sizes, cost="S*B*D*4*H*(I+H)")


def _state_window(op: Lowering) -> str:
    """The signature's leading axis for a state that is kept for each of the last few positions."""
    count = op.attr("state_window", 0)
    return f"{count}," if count > 0 else ""


@dialect.op("LinearAttention")
def linear_attention(op: Lowering) -> list[Ref]:
    sizes = {"Q": positive_attr(op, "q_num_heads"), "G": positive_attr(op, "kv_num_heads")}
    heads, size = sizes["G"], op.shape(op.input(0), 3)[2] // sizes["Q"]
    for index, what, allowed in ((4, "decay", (heads, heads * size)), (5, "beta", (heads, 1))):
        if gate := op.optional(index):
            require_one_of(op, op.shape(gate, 3)[2], allowed, f"{what} and heads")
    if not _state_window(op):
        query, key, value = op.inputs(3)
        query = split_heads(op, query, sizes["Q"])
        key_heads = op.scope.divide(op.shape(key, 3)[2], op.shape(query)[3], what="key heads")
        return emit_linear_attention(
            op, query, split_heads(op, key, key_heads), split_heads(op, value, heads)
        )
    state = f"{_state_window(op)}B,G,K,V"
    signature = f"B,T,Q*K; B,T,J*K; B,T,G*V; {state}; B,T,_; B,T,_ -> B,T,max(Q,G)*V; {state}"
    dtypes = [0, 3 if op.optional(3) else 0]
    return op.shaped("linear_attention", signature, sizes=sizes, dtypes=dtypes, cost="?")


@dialect.op("LinearAttentionGate")
def linear_attention_gate(op: Lowering) -> list[Ref]:
    data, bias, scale = op.inputs(3)
    shifted = biased(op, cast(op, data, "float32"), as_vector(op, bias))
    decay = scaled_and_biased(op, applied(op, "softplus", shifted), as_vector(op, scale), None, -1)
    results = [cast(op, decay, data.fact.dtype)]
    if rate := op.optional(3):
        op.scope.same_shape(op.shape(data), op.shape(rate), "decay and rate")
        results.append(applied(op, "sigmoid", rate))
    return results


@dialect.op("GatedDeltaNet")
def gated_delta_net(op: Lowering) -> list[Ref]:
    is_packed = not op.optional(1)
    shape = op.shape(op.input(0))
    is_batched = len(shape) == (3 if is_packed else 4)
    tokens = "B,S" if is_batched else "T"
    sizes: dict[str, Dim] = {"C": op.attr("state_update_capacity", 0)}
    if offsets := op.optional(3):
        sizes["B"] = op.shape(offsets, 1)[0] - 1
    operands = f"{tokens},Q,K; {tokens},Q,K; {tokens},N,V"
    if is_packed:
        _, heads, value_size, key_size = op.shape(op.input(6), 4)
        keys = op.scope.count(shape[-1] - heads * value_size, "width of query and key")
        sizes["Q"] = op.scope.divide(keys, 2 * key_size, what="query and key heads")
        operands = f"{tokens},_; *; *"
    decay = op.optional(4)
    decays = "N,K" if decay and op.rank(decay) == 3 + is_batched else "N"
    signature = (
        f"{operands}; *; {tokens},{decays}; {tokens},N; B,N,V,K"
        f" -> {tokens},N,V; B,N,V,K; B,C*({decays.replace(',', '*')}+Q*K+N*V)"
    )
    return op.shaped("gated_delta_net", signature, sizes=sizes, dtypes=[0, "float32"], cost="?")


def _state_sizes(op: Lowering) -> dict[str, Dim]:
    """The signature's P positions of carried state, and U captured for speculative decoding."""
    kernel = op.input(1)
    reach = (op.shape(kernel, max(op.rank(kernel), 3))[-1] - 1) * positive_attr(op, "dilation", 1)
    return {"P": op.attr("state_length", 0) or reach, "U": op.attr("state_update_capacity", 0)}


@dialect.op("CausalConvWithState")
def causal_conv(op: Lowering) -> list[Ref]:
    is_last = op.attr("channels_last", 0)
    state_is_last = op.attr("state_channels_last", -1)
    if not is_last:
        data = result = "B,C,...,L"
        state, channels = "B,P,C" if state_is_last == 1 else "B,C,...,P", "C"
    elif op.attr("input_channels", 0) or state_is_last == 0:
        data, result = "B,L,_", "B,L,C"
        state, channels = "B,P,C" if state_is_last else "B,C,P", "C"
    else:
        data = result = "B,L,..."
        state, channels = "B,P,...", "rest"
    state = _state_window(op) + state
    kernel = f"{channels},1,*taps" if not is_last else f"{channels},1,_"
    signature = f"{data}; {kernel}; {channels}; {state} -> {result}; {state}; B,U,{channels}"
    return op.shaped("causal_conv", signature, sizes=_state_sizes(op), cost="?")


@dialect.op("VarlenCausalConvWithState")
def ragged_causal_conv(op: Lowering) -> list[Ref]:
    signature = "T,C; C,1,_; B+1; C; B,C,P -> T,C; B,C,P; B,U,C"
    return op.shaped("ragged_causal_conv", signature, sizes=_state_sizes(op), cost="?")


def _ngram_sizes(op: Lowering) -> dict[str, int]:
    past = positive_attr(op, "max_ngram_size") - 1
    heads = past * positive_attr(op, "n_head_per_ngram")
    return {"P": past, "H": heads, "U": op.attr("state_update_capacity", 0)}


@dialect.op("NGramHashMapping")
def ngram_hashes(op: Lowering) -> list[Ref]:
    signature = "B,S; _; H; B,P; H; *; B,S -> B,S,H; B,P"
    return op.shaped("ngram_hashes", signature, sizes=_ngram_sizes(op))


@dialect.op("VarlenNGramHashMapping")
def ragged_ngram_hashes(op: Lowering) -> list[Ref]:
    sizes = {**_ngram_sizes(op), "B": op.shape(op.input(3), 1)[0] - 1}
    signature = "T; _; H; *; B,P; H; *; T; B,P -> T,H; B,P; B,P; B,U,P"
    return op.shaped("ragged_ngram_hashes", signature, sizes=sizes, dtypes=[0, 0, "int32", 0])


dialect.shaped("ConvStateReplay GatedDeltaNetStateReplay", "*; *; ... -> ...", 2)
dialect.shaped(
    "Mamba2Verify",
    "R,_; M,C,K; *state; *; *; *; *; *; D -> R,D; M,C,K; *state; R,C; R,D",
    *(0, 1, 2, 0, "float32"),
)
