"""Ops that make tensors, or pick or rearrange their elements."""

from math import prod

import numpy as np

from tests.dialects.openvino.cases import (
    INDEX_TYPES,
    Case,
    axes_of,
    axis_of,
    flag,
    floats,
    ints,
    makes,
    shape,
    sizes,
    weights,
)
from tests.dialects.openvino.writer import Input


def inside(dims):
    """The indices that are valid on each of these axes."""
    return -min(dims), min(dims) - 1


@makes("Gather")
def gather(r, op):
    batch, dims, opset = shape(r, 0, 2), shape(r, 1, 2), r.choice([1, 7, 8])
    if opset == 1:
        return Case(1, [Input(dims), ints(*batch, within=(-6, 6)), axis_of(r, dims)])
    indices = batch + shape(r, 1, 2)
    batch_dims = len(batch) - len(indices) * r.randint(0, 1)
    axis = r.randrange(-len(dims), 0)
    operands = [Input(batch + dims), ints(*indices, within=(-6, 6)), axis]
    return Case(opset, operands, {"batch_dims": batch_dims})


@makes("GatherND")
def gather_nd(r, op):
    batch, dims = shape(r, 0, 2), shape(r, 1, 3)
    indices = ints(*batch, *shape(r, 0, 2), r.randint(1, len(dims)), within=inside(dims))
    return Case(r.choice([5, 8]), [Input(batch + dims), indices], {"batch_dims": len(batch)})


@makes("GatherElements")
def gather_elements(r, op):
    dims = shape(r)
    axis, indices = axis_of(r, dims), list(dims)
    indices[axis] = r.randint(1, 6)
    return Case(6, [Input(dims), ints(*indices, within=inside([dims[axis]]))], {"axis": axis})


@makes("ScatterUpdate ScatterNDUpdate ScatterElementsUpdate")
def scatter(r, op):
    dims, rows = shape(r), shape(r, 1, 2)
    at = r.randrange(len(dims))
    reduction = r.choice(["none", "sum", "prod", "min", "max"])
    if op == "ScatterUpdate":
        indices = np.array(r.sample(range(dims[at]), r.randint(1, dims[at])))
        indices = indices.reshape(r.choice([[-1], [1, -1]]))
        return Case(
            3, [Input(dims), indices, floats(*dims[:at], *indices.shape, *dims[at + 1 :]), at]
        )
    if op == "ScatterNDUpdate":
        indices = ints(*rows, at + 1, within=inside(dims))
        operands = [Input(dims), indices, floats(*rows, *dims[at + 1 :])]
        attributes = {"reduction": r.choice([reduction, "sub"])}
        return Case(15, operands, attributes) if r.random() < 0.8 else Case(4, operands)
    picked = [r.randint(1, size) for size in dims]
    operands = [Input(dims), ints(*picked, within=inside([dims[at]])), Input(picked), at]
    attributes = {"reduction": r.choice([reduction, "mean"]), "use_init_val": flag(r)}
    return Case(12, operands, attributes) if r.random() < 0.8 else Case(3, operands)


@makes("OneHot")
def one_hot(r, op):
    dims = shape(r, 0, 3)
    operands = [ints(*dims, within=(-6, 6)), r.randint(1, 5), 2.0, -1.0]
    attributes = {"axis": axis_of(r, [*dims, 1])}
    if flag(r):
        return Case(1, operands, attributes)
    mode = r.choice(["ignore_negative", "normalize"])
    return Case(16, operands, attributes | {"negative_indices_mode": mode})


@makes("Range")
def range_(r, op):
    limits = [r.randint(-5, 5), r.randint(-9, 9), r.choice([1, 2, -3])]
    if flag(r):
        limits = [limit * 0.75 + 0.5 for limit in limits]
    if flag(r):
        return Case(1, limits)
    return Case(4, limits, {"output_type": r.choice(["f32", "i32"])})


@makes("Eye")
def eye(r, op):
    operands = [[3], r.randint(1, 4), r.randint(-2, 2), shape(r)]
    return Case(9, operands[: r.randint(3, 4)], {"output_type": "f32"})


@makes("RandomUniform")
def random_uniform(r, op):
    return Case(8, [shape(r), 0.0, 1.0], {"output_type": "f32"})


@makes("Multinomial")
def multinomial(r, op):
    attributes = {"convert_type": "i32", "with_replacement": True, "log_probs": False}
    return Case(13, [Input(sizes(r, 2)), r.choice([3, [2]])], attributes)


@makes("Roll")
def roll(r, op):
    dims = shape(r)
    axes = axes_of(r, dims)
    return Case(7, [Input(dims), r.choice([r.randint(-7, 7), sizes(r, len(axes), -7, 7)]), axes])


@makes("Reverse")
def reverse(r, op):
    dims = shape(r)
    if flag(r):
        return Case(1, [Input(dims), [flag(r) for _ in dims]], {"mode": "mask"})
    return Case(1, [Input(dims), [r.randrange(len(dims))]], {"mode": "index"})


@makes("ReverseSequence")
def reverse_sequence(r, op):
    dims = shape(r, 2)
    return Case(
        1, [Input(dims), ints(dims[1], within=(1, dims[0]))], {"batch_axis": 1, "seq_axis": 0}
    )


@makes("DepthToSpace SpaceToDepth")
def blocks(r, op):
    dims, block = shape(r, 3, 5, high=3), r.randint(1, 3)
    if op == "DepthToSpace":
        dims[1] *= block ** (len(dims) - 2)
    else:
        dims[2:] = [size * block for size in dims[2:]]
    mode = r.choice(["blocks_first", "depth_first"])
    return Case(1, [Input(dims)], {"block_size": block, "mode": mode})


@makes("BatchToSpace SpaceToBatch")
def batch_blocks(r, op):
    dims = shape(r, 4, 5, low=3)
    block = [1, *sizes(r, len(dims) - 1, 1, 2)]
    before, after = ([0, *sizes(r, len(dims) - 1, 0, 1)] for _ in range(2))
    if op == "BatchToSpace":
        dims[0] *= prod(block)
    else:
        dims = [size * b - x - y for size, b, x, y in zip(dims, block, before, after)]
    return Case(2, [Input(dims), block, before, after])


@makes("ShuffleChannels")
def shuffle_channels(r, op):
    dims = [2 * size for size in shape(r)]
    return Case(3, [Input(dims)], {"axis": axis_of(r, dims), "group": 2})


@makes("Unique")
def unique(r, op):
    dims = shape(r)
    attributes = {
        name: r.choice(INDEX_TYPES) for name in ("index_element_type", "count_element_type")
    }
    return Case(10, [Input(dims), axis_of(r, dims)][: r.randint(1, 2)], attributes, 4)


@makes("Bucketize")
def bucketize(r, op):
    attributes = {"output_type": r.choice(INDEX_TYPES), "with_right_bound": flag(r)}
    return Case(3, [Input(shape(r)), [-2.0, 0.0, 0.5, 3.0]], attributes)


@makes("SearchSorted")
def search_sorted(r, op):
    batch = shape(r, 0, 2)
    attributes = {"output_type": r.choice(INDEX_TYPES), "right_mode": flag(r)}
    return Case(15, [np.sort(weights(r, *batch, 4).round()), floats(*batch, 3)], attributes)


@makes("Histc")
def histogram(r, op):
    return Case(17, [Input(shape(r))], {"bins": r.randint(1, 9), "preserve_input_type": flag(r)})


@makes("EmbeddingBagOffsetsSum EmbeddingBagOffsets EmbeddingBagPackedSum EmbeddingBagPacked")
def embedding_bag(r, op):
    table, is_sum = shape(r, 2), op.endswith("Sum") or flag(r)
    attributes = {} if op.endswith("Sum") else {"reduction": "sum" if is_sum else "mean"}
    picks = sizes(r, 2) if "Packed" in op else [6]
    operands = [Input(table), ints(*picks, within=(0, table[0] - 1))]
    optional = [Input(picks)] * is_sum
    if "Offsets" in op:
        operands.append(np.array([0, *sorted(sizes(r, r.randint(0, 4), 0, 4))], np.int32))
        optional.insert(0, np.int32(r.choice([-1, 0])))
    return Case(15, operands + optional[: r.randint(0, 2)], attributes)


@makes("EmbeddingSegmentsSum")
def embedding_segments(r, op):
    return Case(3, [Input(shape(r, 2)), ints(4), ints(4), np.int32(r.randint(1, 5))])


@makes("SegmentMax")
def segment_max(r, op):
    operands = [floats(3, *shape(r, 0, 2)), sorted(sizes(r, 3)), r.randint(1, 7)]
    return Case(16, operands[: r.randint(2, 3)], {"fill_mode": "zero"})


@makes("SparseFillEmptyRows")
def fill_empty_rows(r, op):
    return Case(16, [floats(2), [r.randint(2, 5), 4], [[0, 1], [1, 2]], 0.0], {}, 3)


@makes("StringTensorPack StringTensorUnpack")
def strings(r, op):
    dims = shape(r)
    if op == "StringTensorUnpack":
        return Case(15, [Input(dims, "string")], {}, 3)
    return Case(15, [ints(*dims), ints(*dims), Input((9,), "uint8")])
