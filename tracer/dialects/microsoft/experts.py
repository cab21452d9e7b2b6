"""Mixtures of experts, their routers and gates, and the mixing of residual streams."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.parts import one_of, positive
from tracer.dialects.microsoft.table import dialect
from tracer.steps.record import Ref


@dialect.op("MoE")
def mixture(op: Lowering) -> list[Ref]:
    is_gated = op.attr("activation_type", "relu") in ("swiglu", "geglu")
    widths = 2 if is_gated and not op.optional(6) else 1
    sizes = {"k": op.attr("k", 1), "F": widths, "G": 2 + (widths == 2 or bool(op.optional(6)))}
    hidden = op.shape(op.input(0))[-1:]
    first, second = op.shape(op.input(2), 3), op.shape(op.input(4), 3)
    # Older files hold each expert as (input, output), newer ones as (output, input).
    if hidden == first[2:] and hidden == second[1:2]:
        weights = "E,F*I,H; E,F*I; E,H,I"
    elif hidden == first[1:2] and hidden == second[2:]:
        weights = "E,H,F*I; E,F*I; E,I,H"
    elif all(isinstance(size, int) for size in (*hidden, *first, *second)):
        weights = "E,F*I,H; E,F*I; E,H,I"
    else:
        weights = "E,_,_; E,_; E,_,_"
    signature = f"..., H; rest,E; {weights}; E,H -> ..., H"
    cost = "rest*k*H*G*I" if "I" in weights else "0"
    return op.shaped("mixture_of_experts", signature, sizes=sizes, cost=cost)


@dialect.op("QMoE")
def quantized_mixture(op: Lowering) -> list[Ref]:
    hidden, second = op.shape(op.input(0))[-1:], op.shape(op.input(5), 3)
    if hidden and op.attr("quant_type", "int") == "int":
        # Either layout may hold the hidden size whole, or packed along the last axis.
        bits = op.attr("fc2_expert_weight_bits", 0) or positive(op, "expert_weight_bits", 4)
        one_of(op, hidden[0], (second[1], second[2] * 8 // bits), "input and experts")
    return op.shaped("quantized_mixture_of_experts", "..., H; rest,E; E,_,_ -> ..., H")


dialect.shaped("MoEPacked", "..., H; rest,E; E,I,_; E,I,_; E,H,_ -> ..., H")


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
    """The pattern of C streams of width H. They share an axis where their count is stated."""
    count = op.attr("num_branches", 0)
    return ("..., C*H", {"C": count}) if count > 0 else ("..., C, H", {})


def _gates(op: Lowering, index: int) -> str:
    """The pattern of gates: one for each stream, or one for each of its elements."""
    count, shape = op.attr("num_branches", 0), op.shape(op.input(0))
    gates = op.shape(op.input(index))
    if len(gates) > len(shape) - (count <= 0):
        return "..., C, _"
    if count <= 0:
        return "..., C"
    if gates and shape:
        one_of(op, gates[-1], (count, shape[-1]), "gates and streams")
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
