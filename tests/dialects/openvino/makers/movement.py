"""Ops that reshape, join, cut or pad."""

from math import prod

from tests.dialects.openvino.cases import (
    INDEX_TYPES,
    Case,
    axes_of,
    axis_of,
    flag,
    floats,
    makes,
    narrowed,
    shape,
    sizes,
)
from tests.dialects.openvino.writer import Input


@makes("ShapeOf NonZero")
def describe(r, op):
    return Case(3, [Input(shape(r, 0))], {"output_type": r.choice(INDEX_TYPES)})


@makes("Reshape")
def reshape(r, op):
    dims = shape(r)
    cut = r.randrange(len(dims))
    target = [r.choice([0, size]) for size in dims[:cut]] + [r.choice([-1, prod(dims[cut:])])]
    # The runtime does not check the element count of a target with a 0 and no -1.
    target[-1] = -1 if 0 in target else target[-1]
    return Case(1, [Input(dims), target + [1, 2][: r.randint(0, 2)]], {"special_zero": flag(r)})


@makes("Squeeze")
def squeeze(r, op):
    dims = shape(r, high=2)
    operands = [Input(dims), axes_of(r, dims, 0)][: r.choice([1, 2, 2])]
    return Case(1, operands) if flag(r) else Case(15, operands, {"allow_axis_skip": flag(r)})


@makes("Unsqueeze")
def unsqueeze(r, op):
    dims = shape(r)
    return Case(1, [Input(dims), r.choice([axes_of(r, dims), axis_of(r, dims)])])


@makes("Transpose")
def transpose(r, op):
    dims = shape(r)
    return Case(1, [Input(dims), r.choice([[], r.sample(range(len(dims)), len(dims))])])


@makes("Concat")
def concat(r, op):
    dims = shape(r)
    axis, other = axis_of(r, dims), list(dims)
    other[axis] = r.randint(1, 4)
    return Case(1, [Input(dims), Input(other)], {"axis": axis})


@makes("Split VariadicSplit")
def split(r, op):
    dims, parts = shape(r), shape(r, 2, 3)
    axis = axis_of(r, dims)
    if op == "Split":
        dims[axis] *= len(parts)
        return Case(1, [Input(dims), axis], {"num_splits": len(parts)}, len(parts))
    dims[axis] = sum(parts)
    if flag(r):
        parts[r.randrange(len(parts))] = -1
    return Case(1, [Input(dims), axis, parts], {}, len(parts))


@makes("Broadcast")
def broadcast(r, op):
    dims, mode = shape(r), r.choice(["numpy", "bidirectional", "explicit"])
    if mode == "explicit":
        axes = sorted(r.sample(range(len(dims)), r.randint(1, len(dims))))
        return Case(r.choice([1, 3]), [Input([dims[a] for a in axes]), dims, axes], {"mode": mode})
    target = narrowed(r, dims) if mode == "bidirectional" else dims
    return Case(3, [Input(narrowed(r, dims)), target], {"mode": mode})


@makes("Tile")
def tile(r, op):
    return Case(1, [Input(shape(r)), shape(r, high=3)])


@makes("Pad")
def pad(r, op):
    dims, opset = shape(r, low=3), r.choice([1, 12])
    pads = [sizes(r, len(dims), -1 if opset == 12 else 0, 2) for _ in range(2)]
    mode = r.choice(["constant", "edge", "reflect", "symmetric"])
    return Case(opset, [Input(dims), *pads, 1.5][: r.randint(3, 4)], {"pad_mode": mode})


def bounds(r, count):
    ends = [*range(-7, 8), 2**31 - 1, 2**63 - 1, -(2**63)]
    starts, stops = r.choices(range(-7, 8), k=count), r.choices(ends, k=count)
    return [starts, stops, r.choices([1, 1, 2, 3, -1, -2], k=count)]


@makes("Slice")
def slice_(r, op):
    dims = shape(r)
    axes = axes_of(r, dims)
    return Case(8, [Input(dims), *bounds(r, len(axes)), axes][: r.randint(4, 5)])


@makes("SliceScatter")
def slice_scatter(r, op):
    size, rest = r.randint(2, 6), shape(r)
    return Case(15, [floats(size, *rest), floats(size // 2, *rest), [1], [size], [2], [0]])


@makes("StridedSlice")
def strided_slice(r, op):
    dims = shape(r, low=2)
    kinds = r.choices(["slice", "slice", "new_axis", "shrink_axis"], k=r.randint(1, len(dims)))
    if flag(r):
        kinds[r.randrange(len(kinds))] = "ellipsis"
    starts, stops, steps = bounds(r, len(kinds))
    for at, kind in enumerate(kinds):
        if kind == "shrink_axis":
            starts[at], steps[at] = r.randint(-2, 1), 1
    names = ("new_axis", "shrink_axis", "ellipsis")
    masks = {f"{name}_mask": [int(kind == name) for kind in kinds] for name in names}
    masks |= {name: sizes(r, len(kinds), 0, 1) for name in ("begin_mask", "end_mask")}
    return Case(1, [Input(dims), starts, stops, steps], masks)
