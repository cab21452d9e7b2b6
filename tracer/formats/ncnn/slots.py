"""Which weights each layer loads, in the order of the .bin, with shapes outermost first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

Parameters = Mapping[str, Any]


class NcnnWeightSlot(NamedTuple):
    """One weight that a layer loads from the .bin."""

    name: str
    shape: tuple[int, ...]
    is_tagged: bool = False  # four bytes say how it is stored; otherwise it is float32
    bits: int = 0  # its rows are packed integers of this width


def slots_of(layer_type: str, parameters: Parameters) -> list[NcnnWeightSlot]:
    if "onvolution" in layer_type or layer_type == "DeformableConv2D":
        return list(_convolution(layer_type, parameters))
    if layer_type in _GATES:
        return list(_recurrent(layer_type, parameters))
    if layer_type in _LISTED:
        return list(_LISTED[layer_type](parameters))
    sized = _VECTORS.get(layer_type, ())
    return [
        NcnnWeightSlot(name, (size,))
        for name, field, default in sized
        if (size := parameters.get(field, default)) > 0 and _is_stored(layer_type, name, parameters)
    ]


def stated_shape(parameters: Parameters) -> tuple[int, ...]:
    """The sizes of an Input or a MemoryData, up to the outermost that it gives."""
    letters = next((axes for telling, axes in _AXES.items() if parameters.get(telling)), "")
    return tuple([parameters.get(letter, 0) for letter in letters])


def _is_stored(layer_type: str, name: str, parameters: Parameters) -> bool:
    if layer_type == "Scale" and name == "bias":
        return bool(parameters.get("bias_term"))
    return bool(parameters.get("affine", 1))


def _shape_for_total(
    total: int, before: tuple[int, ...], after: tuple[int, ...] = ()
) -> tuple[int, ...]:
    """The shape (*before, n, *after) that has `total` elements; (total,) if no n fits."""
    rest = prod(before) * prod(after)
    is_sound = min(*before, *after, total) > 0 and total % rest == 0
    return (*before, total // rest, *after) if is_sound else (total,)


def _convolution(layer_type: str, p: Parameters) -> Iterator[NcnnWeightSlot]:
    if p.get("dynamic_weight"):
        return
    letters = "w" if layer_type.endswith("1D") else "dhw" if layer_type.endswith("3D") else "hw"
    taps = tuple([p.get(f"kernel_{letter}", p.get("kernel_w", 0)) for letter in letters])
    outputs, total = p.get("num_output", 0), p.get("weight_data_size", 0)
    groups = p.get("group", 1) if "DepthWise" in layer_type else 1
    is_by_group = layer_type.startswith("Deconv") and groups > 1 and outputs % groups == 0
    front = (groups, outputs // groups) if is_by_group else (outputs,)
    yield NcnnWeightSlot("weight", _shape_for_total(total, front, taps), True)
    if p.get("bias_term"):
        yield NcnnWeightSlot("bias", (outputs,))
    term = p.get("int8_scale_term", 0)
    if term and layer_type in ("Convolution", "ConvolutionDepthWise"):
        scales = outputs if layer_type == "Convolution" else groups if term % 100 == 1 else 1
        yield NcnnWeightSlot("weight_scales", (scales,))
        yield NcnnWeightSlot("input_scale", (1,))
        if term > 100:
            yield NcnnWeightSlot("output_scale", (1,))


def _inner_product(p: Parameters) -> Iterator[NcnnWeightSlot]:
    outputs = p.get("num_output", 0)
    yield NcnnWeightSlot("weight", _shape_for_total(p.get("weight_data_size", 0), (outputs,)), True)
    if p.get("bias_term"):
        yield NcnnWeightSlot("bias", (outputs,))
    if p.get("int8_scale_term"):
        yield NcnnWeightSlot("weight_scales", (outputs,))
        yield NcnnWeightSlot("input_scale", (1,))


def _embed(p: Parameters) -> Iterator[NcnnWeightSlot]:
    width = p.get("num_output", 0)
    yield NcnnWeightSlot(
        "weight", _shape_for_total(p.get("weight_data_size", 0), (), (width,)), True
    )
    if p.get("bias_term"):
        yield NcnnWeightSlot("bias", (width,))
    if p.get("int8_scale_term"):
        yield NcnnWeightSlot("weight_scales", (1,))


def _recurrent(layer_type: str, p: Parameters) -> Iterator[NcnnWeightSlot]:
    outputs, directions = p.get("num_output", 0), 2 if p.get("direction") == 2 else 1
    hidden = p.get("hidden_size", outputs) if layer_type == "LSTM" else outputs
    rows = (directions, _GATES[layer_type] * hidden)
    yield NcnnWeightSlot("weight_xc", _shape_for_total(p.get("weight_data_size", 0), rows), True)
    yield NcnnWeightSlot("bias_c", (directions, 1 if layer_type == "RNN" else 4, hidden), True)
    yield NcnnWeightSlot("weight_hc", (*rows, outputs), True)
    if hidden != outputs:
        yield NcnnWeightSlot("weight_hr", (directions, outputs, hidden), True)
    if p.get("int8_scale_term"):
        yield NcnnWeightSlot("weight_xc_scales", rows)
        yield NcnnWeightSlot("weight_hc_scales", rows)


def _blocks(p: Parameters) -> tuple[int, int, bool]:
    """Block quantisation's bits (0 without it), block size, and whether inputs have scales."""
    term = p.get("quantize_term", 0)
    bits = term // 100 if term // 100 in (4, 6, 8) else 0
    return bits, 32 << term % 10, term % 100 // 10 == 1


def _gemm(p: Parameters) -> Iterator[NcnnWeightSlot]:
    m, n, k = (p.get(f"constant{letter}", 0) for letter in "MNK")
    bits, block, scales_inputs = _blocks(p)
    if p.get("constantA") == 1:
        yield NcnnWeightSlot("A", (k, m) if p.get("transA") else (m, k), True)
    if p.get("constantB") == 1:
        yield NcnnWeightSlot("B", (n, k) if p.get("transB") else (k, n), not bits, bits)
    shapes = {0: (1,), 1: (m, 1), 2: (m, 1), 3: (m, n), 4: (n,)}
    if p.get("constantC") == 1 and (shape := shapes.get(p.get("constant_broadcast_type_C", 0))):
        yield NcnnWeightSlot("C", shape, True)
    if bits:
        yield NcnnWeightSlot("B_scales", (n, -(-k // block)))
        if scales_inputs:
            yield NcnnWeightSlot("B_input_scales", (k,))
    elif p.get("quantize_term"):
        if p.get("constantA") == 1:
            yield NcnnWeightSlot("A_scales", (m,))
        if p.get("constantB") == 1:
            yield NcnnWeightSlot("B_scales", (1,))


def _attention(p: Parameters) -> Iterator[NcnnWeightSlot]:
    embed = p.get("embed_dim", 0)
    width = p.get("weight_data_size", 0) // max(embed, 1)
    bits, block, scales_inputs = _blocks(p)
    shapes = {"q": (embed, width), "k": (embed, p.get("kdim", embed))}
    shapes |= {"v": (embed, p.get("vdim", embed)), "out": (width, embed)}
    for name, shape in shapes.items():
        yield NcnnWeightSlot(f"{name}_weight", shape, not bits, bits)
        yield NcnnWeightSlot(f"{name}_bias", shape[:1])
    for name, (rows, columns) in shapes.items() if p.get("quantize_term") else ():
        plain = (1,) if name == "out" else (rows,)
        yield NcnnWeightSlot(
            f"{name}_weight_scales", (rows, -(-columns // block)) if bits else plain
        )
    for name, shape in shapes.items() if bits and scales_inputs else ():
        yield NcnnWeightSlot(f"{name}_weight_input_scales", shape[1:])


def _memory(p: Parameters) -> Iterator[NcnnWeightSlot]:
    if shape := stated_shape(p):
        yield NcnnWeightSlot("data", shape, p.get("load_type", 1) == 0)


def _same_length(field: str, *names: str) -> tuple[tuple[str, str, int], ...]:
    """Entries of `_VECTORS` for vectors that have the same length."""
    return tuple([(name, field, 0) for name in names])


_AXES = {"d": "cdhw", "c": "chw", "h": "hw", "w": "w"}  # by the size that lower ranks lack
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_LISTED: dict[str, Callable[[Parameters], Iterator[NcnnWeightSlot]]] = {
    "Embed": _embed,
    "Gemm": _gemm,
    "InnerProduct": _inner_product,
    "MemoryData": _memory,
    "MultiHeadAttention": _attention,
}
# Float32 vectors: a name, the parameter that is the length, and its default.
_VECTORS = {
    "BatchNorm": _same_length("channels", "slope", "mean", "var", "bias"),
    "Bias": _same_length("bias_data_size", "bias"),
    "Dequantize": (("scale", "scale_data_size", 1), ("bias", "bias_data_size", 0)),
    "GroupNorm": _same_length("channels", "gamma", "beta"),
    "InstanceNorm": _same_length("channels", "gamma", "beta"),
    "LayerNorm": _same_length("affine_size", "gamma", "beta"),
    "Normalize": _same_length("scale_data_size", "scale"),
    "PReLU": _same_length("num_slope", "slope"),
    "Padding": _same_length("per_channel_pad_data_size", "values"),
    "Quantize": (("scale", "scale_data_size", 1),),
    "RMSNorm": _same_length("affine_size", "gamma"),
    "Requantize": (
        ("scale", "scale_in_data_size", 1),
        ("output_scale", "scale_out_data_size", 1),
        ("bias", "bias_data_size", 0),
    ),
    "Scale": _same_length("scale_data_size", "scale", "bias"),
}
