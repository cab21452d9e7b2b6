"""Cases for the ops that move, pick and create elements."""

from math import prod

import numpy as np

from tests.dialects.tflite.building import ints, ones


def shape_of(net, x):
    return net.op("SHAPE", x, out="int32", out_type="int32")


def dim_of(net, x, axis):
    bounds = ints([axis]), ints([axis + 1]), ints([1])
    return net.op("STRIDED_SLICE", shape_of(net, x), *bounds, out="int32", shrink_axis_mask=1)


def reshape(net, draw):
    shape = draw.shape(0)
    target = [prod(shape[:2]), *draw.sample(shape[2:], len(shape[2:]))]
    if draw.flag():
        target[draw.axis(len(target))] = -1
    operand = draw.choice([[], [ints(target)], [ints([target])]])
    net.op("RESHAPE", net.input(*shape), *operand, new_shape=target)


def reshape_to_scalar(net, draw):
    net.op("RESHAPE", net.input(1, 1), new_shape=draw.choice([[0], []]))


def sizes_computed_from_shapes(net, draw):
    x = net.input(*draw.sizes(3, 9))
    size = dim_of(net, x, 1)
    for _ in range(2):
        op = draw.one("ADD MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM")
        size = net.op(op, size, draw.choice([ints(draw.size()), dim_of(net, x, 2)]), out="int32")
    count = net.op("REDUCE_PROD", shape_of(net, x), ints([0]), out="int32")
    rank = net.op("RANK", x, out="int32")
    net.op("FILL", net.op("PACK", size, count, rank, out="int32", values_count=3), ones())
    net.op("RANGE", ints(0), size, ints(draw.size(3)), out="int32")


def sizes_computed_in_floats(net, draw):
    size = net.op("CAST", dim_of(net, net.input(draw.size(20)), 0))
    size = net.op(draw.one("MUL DIV"), size, ones() * np.array([draw.choice([0.5, 2, 4])], "f"))
    size = net.op("CAST", net.op(draw.one("FLOOR CEIL"), size), out="int32")
    net.op("FILL", size, ones())


def squeeze(net, draw):
    shape = [draw.choice([1, size]) for size in draw.shape()]
    axes = [axis - draw.choice([0, len(shape)]) for axis, size in enumerate(shape) if size == 1]
    net.op("SQUEEZE", net.input(*shape), squeeze_dims=axes * draw.size(2) or [0])


def expand_dims(net, draw):
    shape = draw.shape(0)
    net.op("EXPAND_DIMS", net.input(*shape), ints(draw.axis(len(shape) + 1)))


def transpose(net, draw):
    shape = draw.shape(1, 5)
    axes = [axis - draw.choice([0, len(shape)]) for axis in range(len(shape))]
    net.op("TRANSPOSE", net.input(*shape), ints(draw.sample(axes, len(axes))))


def concatenation(net, draw):
    shape, parts = draw.shape(), []
    axis = draw.axis(len(shape))
    for shape[axis] in draw.shape():
        parts.append(net.input(*shape))
    net.op("CONCATENATION", *parts, axis=axis)


def concatenation_of_scalars(net, draw):
    net.op("CONCATENATION", *map(ints, draw.shape()), out="int32")


def pack(net, draw):
    shape, count = draw.shape(0), draw.size(3)
    parts = [net.input(*shape) for _ in range(count)]
    net.op("PACK", *parts, values_count=count, axis=draw.axis(len(shape) + 1))


def unpack(net, draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    net.op("UNPACK", net.input(*shape), out=["float32"] * shape[axis], num=shape[axis], axis=axis)


def split(net, draw):
    shape, count = draw.shape(), draw.size(3)
    axis = draw.axis(len(shape))
    shape[axis] *= count
    net.op("SPLIT", ints(axis), net.input(*shape), out=["float32"] * count, num_splits=count)


def split_v(net, draw):
    shape, sizes = draw.shape(), draw.shape()
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    if draw.flag():
        sizes[draw.axis(len(sizes))] = -1
    operands = net.input(*shape), ints(sizes), ints(axis)
    net.op("SPLIT_V", *operands, out=["float32"] * len(sizes), num_splits=len(sizes))


def slice_by_size(net, draw):
    shape = draw.shape()
    begin = [draw.randrange(size) for size in shape]
    sizes = [draw.choice([-1, draw.randint(0, size - at)]) for size, at in zip(shape, begin)]
    net.op("SLICE", net.input(*shape), ints(begin), ints(sizes))


def strided_slice(net, draw):
    shape = draw.shape(2)
    count = draw.size(len(shape))
    begin, end = ([draw.randint(-6, 6) for _ in range(count)] for _ in range(2))
    strides = [draw.choice([1, 1, 2, 3, -1, -2]) for _ in range(count)]
    masks = {"begin_mask": draw.getrandbits(count), "end_mask": draw.getrandbits(count)}
    roles = ["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
    for role, index in zip(
        draw.sample(roles, draw.randint(0, 3)), draw.sample(range(count), count)
    ):
        masks[role] = 1 << index
        begin[index], strides[index] = draw.choice([0, -1]), 1
    net.op("STRIDED_SLICE", net.input(*shape), ints(begin), ints(end), ints(strides), **masks)


def strided_slice_by_offset(net, draw):
    operands = ints(draw.sizes(2, 3)), ints(draw.sizes(2, 4)), ints(draw.sizes(2, 2))
    net.op("STRIDED_SLICE", net.input(9, 9), *operands, offset=True)


def pad(net, draw):
    shape = draw.shape()
    x, pads = net.input(*shape), ints([[draw.randint(0, 2) for _ in "ab"] for _ in shape])
    net.op("PAD", x, pads)
    net.op("PADV2", x, pads, ones())


def mirror_pad(net, draw):
    shape = draw.shape()
    pads = ints([[draw.randint(0, size - 1) for _ in "ab"] for size in shape])
    net.op("MIRROR_PAD", net.input(*shape), pads, mode=draw.one("REFLECT SYMMETRIC"))


def tile(net, draw):
    shape = draw.shape()
    net.op("TILE", net.input(*shape), ints(draw.sizes(len(shape), 3)))


def dilate(net, draw):
    shape = draw.shape()
    net.op("DILATE", net.input(*shape), ints(draw.sizes(len(shape), 3)), ones())


def broadcast(net, draw):
    shape = draw.shape()
    x, y = net.input(*draw.broadcastable(shape)), net.input(*shape)
    net.op("BROADCAST_TO", x, ints(shape))
    both = net.op("BROADCAST_ARGS", shape_of(net, x), ints(shape), out="int32")
    net.op("BROADCAST_TO", y, both)


def space_and_depth(net, draw):
    block = draw.size(3)
    x = net.input(draw.size(), block * draw.size(), block * draw.size(), draw.size())
    net.op("SPACE_TO_DEPTH", x, block_size=block)
    net.op("DEPTH_TO_SPACE", net.input(*draw.sizes(3), block**2 * draw.size()), block_size=block)


def space_and_batch(net, draw):
    blocks = draw.sizes(draw.size(2), 3)
    sizes = draw.sizes(len(blocks), 9)
    pads = ints([[1, -(size + 1) % block] for size, block in zip(sizes, blocks)])
    net.op("SPACE_TO_BATCH_ND", net.input(draw.size(), *sizes, 2), ints(blocks), pads)
    x = net.input(prod(blocks) * draw.size(2), *(size + 4 for size in sizes), 2)
    net.op("BATCH_TO_SPACE_ND", x, ints(blocks), pads)


def reverse(net, draw):
    shape = draw.shape(2)
    x = net.input(*shape)
    net.op("REVERSE_V2", x, ints([draw.axis(len(shape))]))
    batch, sequence = draw.sample(range(len(shape)), 2)
    lengths = net.input(shape[batch], dtype="int32", among=range(shape[sequence] + 1))
    net.op("REVERSE_SEQUENCE", x, lengths, batch_dim=batch, seq_dim=sequence)


def gather(net, draw):
    shape = [size + 2 for size in draw.shape()]
    axis = draw.randrange(len(shape))
    batch = draw.randint(0, axis)
    indices = net.input(*shape[:batch], *draw.shape(0, 2), dtype="int32", among=range(3))
    axis -= draw.choice([0, len(shape)])
    net.op("GATHER", net.input(*shape), indices, axis=axis, batch_dims=batch)


def gather_and_scatter_nd(net, draw):
    shape = [size + 2 for size in draw.shape()]
    depth, outer = draw.size(len(shape)), draw.shape(1, 2)
    indices = net.input(*outer, depth, dtype="int32", among=range(3))
    net.op("GATHER_ND", net.input(*shape), indices)
    net.op("SCATTER_ND", indices, net.input(*outer, *shape[depth:]), ints(shape))


def sparse_to_dense(net, draw):
    shape, count = [size + 1 for size in draw.shape()], draw.size()
    values = draw.choice([ones(), net.input(count)])
    net.op(
        "SPARSE_TO_DENSE", net.input(count, len(shape), dtype="int32"), ints(shape), values, ones()
    )


def dynamic_update_slice(net, draw):
    shape = draw.shape()
    update = net.input(*(draw.size(size) for size in shape))
    net.op(
        "DYNAMIC_UPDATE_SLICE",
        net.input(*shape),
        update,
        ints([draw.randint(-2, 5) for _ in shape]),
    )


def one_hot(net, draw):
    shape = draw.shape(0)
    indices = net.input(*shape, dtype="int32", among=range(-2, 7))
    operands = indices, ints(draw.size()), ones(), ones()
    net.op("ONE_HOT", *operands, axis=draw.randint(-1, len(shape)))


def constant_range(net, draw):
    dtype = draw.one("int32 int64 float32")
    numbers = draw.randint(-3, 3), draw.randint(-6, 6), draw.choice([1, 2, -1, -3])
    net.op("RANGE", *(np.array(number, dtype) for number in numbers), out=dtype)


def diagonals(net, draw):
    shape = draw.shape(2)
    x = net.input(*shape)
    net.op("MATRIX_DIAG", x)
    net.op("MATRIX_SET_DIAG", x, ones(*shape[:-2], 9)[..., : min(shape[-2:])])


def segments(net, draw):
    shape = draw.shape()
    net.op("SEGMENT_SUM", net.input(*shape), ints([i // 2 for i in range(shape[0])]))
    ids = net.input(*shape[: draw.size(len(shape))], dtype="int32", among=range(-1, 2))
    op = "UNSORTED_SEGMENT_" + draw.one("SUM PROD MAX MIN")
    net.op(op, net.input(*shape), ids, ints(draw.size() + 1))


def lookups(net, draw):
    count, table = draw.size(), net.input(4, *draw.shape(1, 2))
    ids = net.input(count, dtype="int32", among=range(4))
    net.op("EMBEDDING_LOOKUP", ids, table)
    net.op("HASHTABLE_LOOKUP", ids, ints([1, 2, 3, 4]), table, out=["float32", "uint8"])
    places = net.input(count, 2, dtype="int32")
    net.op("EMBEDDING_LOOKUP_SPARSE", ids, places, ints([3, 9]), net.input(count), table)


def lsh_projection(net, draw):
    operands = net.input(*draw.sizes(2)), net.input(*draw.shape(), dtype="int32")
    net.op("LSH_PROJECTION", *operands, out="int32", type=draw.one("SPARSE DENSE"))


def axes_merged_as_for_einsum(net, draw):
    x, groups = net.input(*draw.sizes(4)), draw.choice([[0, 1, 2, 2], [0, 0, 1, 2], [2, 1, 0, 1]])
    sizes = net.op("UNSORTED_SEGMENT_PROD", shape_of(net, x), ints(groups), ints(3), out="int32")
    net.op("RESHAPE", x, sizes)
