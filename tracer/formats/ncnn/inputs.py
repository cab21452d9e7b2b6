"""The types of a model's inputs. pnnx states no sizes, so the first layers must show them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tracer.formats.ncnn.slots import slots_of, stated_shape
from tracer.formats.ncnn.text import NcnnLayer
from tracer.ir.graph import Notice
from tracer.ir.types import Declared, DeclaredDim

Readers = Mapping[str, Sequence[NcnnLayer]]

_KEEP_SHAPE = frozenset(
    [
        "AbsVal",
        "BatchNorm",
        "Bias",
        "Cast",
        "Clip",
        "DeepCopy",
        "Dropout",
        "ELU",
        "GELU",
        "GroupNorm",
        "HardSigmoid",
        "HardSwish",
        "InstanceNorm",
        "LayerNorm",
        "Mish",
        "Noop",
        "PReLU",
        "Power",
        "RMSNorm",
        "ReLU",
        "Scale",
        "Sigmoid",
        "Split",
        "Swish",
        "TanH",
        "UnaryOp",
        "BinaryOp",
        "Quantize",
    ]
)
_KEEP_RANK = frozenset({"Concat", "Crop", "Interp", "Padding", "Slice"})
_SPACE = {"1D": "T", "3D": "DHW"}


def input_type(
    blob: str,
    layer: NcnnLayer | None,
    hint: Declared | None,
    readers: Readers,
    place: int,
    notices: list[Notice],
) -> Declared:
    """An input's type. `place` counts the inputs from 1, and keeps their symbols apart."""
    first = list(_first_readers(blob, readers))
    dtype = "int32" if any(reader.type == "Embed" for reader, _ in first) else "float32"
    shape: Sequence[int | str] = ()
    if stated := stated_shape(layer.parameters) if layer else ():
        letters = {1: "W", 2: "HW", 3: "CHW", 4: "CDHW"}[len(stated)]
        shape = [size if size > 0 else letter for size, letter in zip(stated, letters)]
    if hint and not any(isinstance(size, int) for size in shape):
        return Declared(dtype, hint.shape)
    for reader, keeps_sizes in () if shape else first:
        if wanted := _needed_shape(reader):
            shape = [n if keeps_sizes or isinstance(n, str) else "C" for n in wanted]
            message = f"{blob} states no shape, so it has the axes that {reader.name} works on"
            notices.append(Notice("unstated-input", "note", message))
            break
    suffix = str(place) if place > 1 else ""
    dims: list[DeclaredDim] = [n + suffix if isinstance(n, str) else n for n in shape]
    return Declared(dtype, tuple(dims) or None)


def _first_readers(blob: str, readers: Readers) -> Iterator[tuple[NcnnLayer, bool]]:
    """The first layers that need certain axes of the blob, and whether its sizes reach them."""
    pending, seen = [(blob, True)], {blob}
    for name, keeps_sizes in pending:
        for layer in readers.get(name, ()):
            if layer.bottoms[0] != name:
                continue
            is_unary = len(layer.bottoms) == 1
            if (is_unary and layer.type in _KEEP_SHAPE) or layer.type in _KEEP_RANK:
                keeps = keeps_sizes and layer.type in _KEEP_SHAPE
                pending += [(top, keeps) for top in layer.tops if top not in seen]
                seen.update(layer.tops)
            else:
                yield layer, keeps_sizes


def _needed_shape(layer: NcnnLayer) -> Sequence[int | str]:
    """The input shape that a layer needs, with letters for free sizes; empty if any will do."""
    kind, space = layer.type, _SPACE.get(layer.type[-2:], "HW")
    if kind.startswith("Pooling") or kind in ("Reorg", "PixelShuffle", "Unfold", "LRN"):
        return ["C", *space]
    if kind == "Embed":
        return ["T"]
    slots = slots_of(kind, layer.parameters)
    if not slots or len(shape := slots[0].shape) < 2:
        return ()
    if "onvolution" in kind or kind == "DeformableConv2D":
        groups = layer.parameters.get("group", 1) if "DepthWise" in kind else 1
        return [max(groups, 1) * shape[-len(space) - 1], *space]
    if kind in ("RNN", "GRU", "LSTM", "MultiHeadAttention"):
        return ["T", shape[-1]]
    if slots[0].name == "B" and not layer.parameters.get("transA"):
        return ["T", shape[1 if layer.parameters.get("transB") else 0]]
    return ()
