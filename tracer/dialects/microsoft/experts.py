"""Mixtures of experts, their routers and gates, and the mixing of residual streams."""

from __future__ import annotations

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.storage import rescale_by_block
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import dialect, require_one_of
from tracer.dims import Dim
from tracer.meanings.experts import BIASES, Experts
from tracer.meanings.quantization import Dequantize
from tracer.meanings.storage import PACKED_WEIGHTS, Unpack
from tracer.steps.record import Ref

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu_tanh", "silu": "swish", "identity": "identity"}


def _is_plain(op: Lowering) -> bool:
    """Whether onnxruntime's CPU kernel has this variant. For the others we model only shapes."""
    name, fusion = op.attr("activation_type", "relu"), op.attr("swiglu_fusion", 0)
    is_special = op.attr("use_sparse_mixer", 0) or op.attr("swiglu_limit_after_activation", 0)
    return not is_special and (name in _ACTIVATIONS or (name, fusion) == ("swiglu", 1))


def _emit_experts(
    op: Lowering, layers: list[Ref], biases: list[Ref | None], shares: Ref | None, normalises: bool
) -> Ref:
    name = op.attr("activation_type", "relu")
    extras = {key: ref for key, ref in [*zip(BIASES, biases), ("shares", shares)] if ref}
    meaning = Experts(positive_attr(op, "k", 1), _ACTIVATIONS.get(name, name), normalises)
    meaning.extras = tuple(extras)
    gating = op.attr("activation_alpha", 1.0), op.attr("activation_beta", 0.0)
    limit = op.attr("swiglu_limit", None)
    if name == "swiglu":
        meaning.alpha, meaning.beta, meaning.limit = *gating, limit
    return op.emit(meaning, *op.inputs(2), *layers, *extras.values())


@dialect.op("MoE")
def mixture(op: Lowering) -> Ref | list[Ref]:
    hidden, layers = op.shape(op.input(0))[-1:], [op.input(2), op.input(4)]
    first, second = (op.shape(one, 3) for one in layers)
    is_new = hidden == first[2:] and hidden == second[1:2]
    # Older files state each expert's shape as (input, output), but store the same bytes.
    is_old = not is_new and hidden == first[1:2] and hidden == second[2:]
    is_clear = is_new or is_old or all(isinstance(n, int) for n in (*hidden, *first, *second))
    if is_clear and _is_plain(op) and not any(op.operands[6:]):
        if is_old:
            pairs = zip(layers, (first, second))
            layers = [reshaped(op, one, [count, b, a]) for one, (count, a, b) in pairs]
        normalises = bool(op.attr("normalize_routing_weights", 0))
        return _emit_experts(op, layers, [op.optional(3), op.optional(5)], None, normalises)
    is_gated = op.attr("activation_type", "relu") in ("swiglu", "geglu")
    widths = 2 if is_gated and not op.optional(6) else 1
    sizes = {"k": op.attr("k", 1), "F": widths, "G": 2 + (widths == 2 or bool(op.optional(6)))}
    weights = "E,H,F*I; E,F*I; E,I,H" if is_old else "E,F*I,H; E,F*I; E,H,I"
    signature = f"..., H; rest,E; {weights if is_clear else 'E,_,_; E,_; E,_,_'}; E,H -> ..., H"
    cost = "rest*k*H*G*I" if is_clear else "?"
    return op.shaped("mixture_of_experts", signature, sizes=sizes, cost=cost)


def _bits(op: Lowering, layer: int) -> int:
    own: int = op.attr(f"fc{layer}_expert_weight_bits", 0)
    return own if own > 0 else positive_attr(op, "expert_weight_bits", 4)


def _decoded(op: Lowering, layer: int, columns: Dim) -> Ref:
    """Dequantises a layer to (experts, rows, columns).

    Scales are per row, or per block of a row.
    """
    packed, scales, zero = op.input(3 * layer - 1), op.input(3 * layer), op.optional(10 + layer)
    bits, counts = _bits(op, layer), op.shape(scales)
    block = positive_attr(op, "block_size") if len(counts) == 3 else 0
    zero = op.emit(Unpack(bits, counts[-1]), zero) if zero else op.literal(1 << bits - 1, "uint8")
    codes = op.emit(Unpack(bits, columns), packed)
    return rescale_by_block(
        op, Dequantize(op.input(0).fact.dtype), (1, 1, block), codes, scales, zero
    )


@dialect.op("QMoE")
def quantized_mixture(op: Lowering) -> Ref | list[Ref]:
    hidden, second = op.shape(op.input(0))[-1:], op.shape(op.input(5), 3)
    if hidden and op.attr("quant_type", "int") == "int":
        # Depending on the layout, the hidden size is the second axis or the packed last one.
        inner = second[2] * 8 // _bits(op, 2)
        require_one_of(op, hidden[0], (second[1], inner), "input and experts")
        is_raw = op.attr("weights_prepacked", -1) != 1 and not any(op.operands[8:11])
        is_new = op.shape(op.input(2), 3)[2] * 8 == second[1] * _bits(op, 1)
        if is_raw and is_new and _is_plain(op):
            op.ignore("accuracy_level", "block_size", "fc3_expert_weight_bits")
            layers, shares = [_decoded(op, 1, second[1]), _decoded(op, 2, inner)], op.optional(14)
            # Without shares, the CPU kernel takes the softmax of the chosen scores alone.
            normalises = bool(op.attr("normalize_routing_weights", 0)) or not shares
            return _emit_experts(op, layers, [op.optional(4), op.optional(7)], shares, normalises)
    operands, kind = [*op.operands, *[None] * 14], op.attr("quant_type", "int")
    for layer in (1, 2, 3):
        if packed := operands[3 * layer - 1]:
            bits = _bits(op, layer) if kind == "int" else 4 if "fp4" in kind else 8
            columns = op.shape(packed, 3)[2] * 8 // (bits if packed.fact.dtype == "uint8" else 8)
            factors = [operands[3 * layer], operands[10 + layer]]
            operands[3 * layer - 1] = _undecoded(op, packed, columns, *factors)
    signature = "..., H; rest,E; E,_,_ -> ..., H"
    return op.shaped(
        "quantized_mixture_of_experts", signature, *operands[: len(op.operands)], cost="?"
    )


def _undecoded(op: Lowering, packed: Ref, columns: Dim, *factors: Ref | None) -> Ref:
    """Placeholder weights with the unpacked shape and no values."""
    signature, dtypes = "E,N,_ -> E,N,K", [op.input(0).fact.dtype]
    sizes = {"K": columns}
    return op.shaped(PACKED_WEIGHTS, signature, packed, *factors, sizes=sizes, dtypes=dtypes)[0]


@dialect.op("MoEPacked")
def packed_mixture(op: Lowering) -> list[Ref]:
    inner, hidden = (op.shape(op.input(place), 3)[1] for place in (2, 4))
    operands = list(op.operands)
    operands[2:5] = [
        packed and _undecoded(op, packed, columns)
        for packed, columns in zip(operands[2:5], (hidden, hidden, inner))
    ]
    signature = "..., H; rest,E; E,I,_; E,I,_; E,H,_ -> ..., H"
    return op.shaped(op.name, signature, *operands, cost="?")


@dialect.op("MoEGroupRouter")
def group_router(op: Lowering) -> list[Ref]:
    operands = "..., W; E; E,W" if op.optional(2) else "..., E; E"
    signature = f"{operands} -> rest,E; rest,E; rest,E"
    return op.shaped("group_router", signature, dtypes=[0, "float32"])


@dialect.op("RouterGateUpProj")
def router_and_gate(op: Lowering) -> list[Ref]:
    signature = "..., K; K,W -> ..., R; ..., (W-R)//2"
    sizes = {"R": op.attr("router_size")}
    return op.shaped("router_and_gate", signature, sizes=sizes, cost="rest*K*W")


@dialect.op("SwiGLU")
def swiglu(op: Lowering) -> list[Ref]:
    return op.shaped("swiglu", "...; ... -> ..." if op.optional(1) else "..., 2*H -> ..., H")


@dialect.op("GatedAdd")
def gated_add(op: Lowering) -> list[Ref]:
    gate = "..., K; K,1" if op.optional(3) else "..., 1"
    return op.shaped("gated_add", f"..., C; ..., C; {gate} -> ..., C")


def _streams(op: Lowering) -> tuple[str, dict[str, int]]:
    """The signature pattern of C streams of width H. With num_branches, they share one axis."""
    count = op.attr("num_branches", 0)
    return ("..., C*H", {"C": count}) if count > 0 else ("..., C, H", {})


def _gates(op: Lowering, index: int) -> str:
    """The signature pattern of the gates: one per stream, or one per element of a stream."""
    count, shape = op.attr("num_branches", 0), op.shape(op.input(0))
    gates = op.shape(op.input(index))
    if len(gates) > len(shape) - (count <= 0):
        return "..., C, _"
    if count <= 0:
        return "..., C"
    if gates and shape:
        require_one_of(op, gates[-1], (count, shape[-1]), "gates and streams")
    return "..., _"


@dialect.op("HyperConnectionPreMix")
def mix_into_block(op: Lowering) -> list[Ref]:
    streams, sizes = _streams(op)
    return op.shaped("mix_into_block", f"{streams}; {_gates(op, 1)} -> ..., H", sizes=sizes)


@dialect.op("HyperConnectionPostMix")
def mix_into_streams(op: Lowering) -> list[Ref]:
    streams, sizes = _streams(op)
    signature = f"{streams}; ..., H; {_gates(op, 2)}; ..., C, C -> {streams}"
    return op.shaped("mix_into_streams", signature, sizes=sizes)


@dialect.op("HyperConnectionLowRankMix")
def low_rank_mix(op: Lowering) -> list[Ref]:
    streams, sizes = _streams(op)
    return op.shaped("low_rank_mix", f"{streams} -> ..., H; ..., C; {streams}", sizes=sizes)
