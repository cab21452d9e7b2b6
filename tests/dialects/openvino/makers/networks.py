"""Products, attention, norms, recurrences and signals."""

import numpy as np

from tests.dialects.openvino.cases import (
    Case,
    axes_of,
    flag,
    floats,
    ints,
    makes,
    narrowed,
    shape,
    sizes,
    weights,
)
from tests.dialects.openvino.writer import Input


@makes("MatMul")
def matmul(r, op):
    batch, (m, k, n), first, second = shape(r, 0, 2), sizes(r, 3), flag(r), flag(r)
    left = [k] if r.random() < 0.2 else narrowed(r, batch) + ([k, m] if first else [m, k])
    right = [k] if r.random() < 0.2 else narrowed(r, batch) + ([n, k] if second else [k, n])
    return Case(1, [Input(left), Input(right)], {"transpose_a": first, "transpose_b": second})


@makes("GroupedMatMul")
def grouped_matmul(r, op):
    groups, m, k, n = sizes(r, 4)
    if flag(r):
        return Case(17, [floats(groups, m, k), floats(groups, n, k)])
    return Case(17, [floats(m, k), floats(groups, n, k), ints(groups)])


@makes("Einsum")
def einsum(r, op):
    equation = r.choice(["ab,bc->ac", "ab,cb", "...a,ab->...b", "aa->a", "abc->cb", "a,b,c->abc"])
    size = dict(zip("abc.", sizes(r, 4, 2)))
    terms = equation.split("->")[0].replace("...", ".").split(",")
    return Case(
        7, [Input([size[letter] for letter in term]) for term in terms], {"equation": equation}
    )


@makes("Inverse")
def inverse(r, op):
    return Case(14, [floats(*shape(r, 0, 2), 3, 3)])


@makes("ScaledDotProductAttention")
def attention(r, op):
    batch, (length, source, width, out) = shape(r, 1, 2), sizes(r, 4)
    keys = [r.choice([1, size]) for size in batch]
    operands = [floats(*batch, length, width), floats(*keys, source, width)]
    operands += [floats(*keys, source, out), floats(r.choice([1, length]), source), 0.5]
    return Case(13, operands[: r.randint(3, 5)], {"causal": False})


@makes("SparseAttention")
def sparse_attention(r, op):
    n, length, width, out = sizes(r, 4)
    operands = [floats(n, 4, length, width), floats(n, 2, 8, width), floats(n, 2, 8, out)]
    operands += [ints(n, 1, -(-length // 2), 2), ints(n, 1, -(-length // 2))]
    return Case(17, operands, {"key_block_size": 2, "query_block_size": 2, "causal": True})


@makes("SparseAttentionIndexer")
def sparse_indexer(r, op):
    n, length, width, blocks = sizes(r, 4)
    attributes = {"key_block_size": 2, "token_budget": 2 * r.randint(1, 6)}
    operands = [floats(n, 4, length, width), floats(n, blocks, width), ints(n)]
    return Case(17, operands, attributes | {"num_selection_heads": r.randint(1, 2)}, 2)


@makes("QSAPrepare")
def prepare_index_keys(r, op):
    n, length, blocks = sizes(r, 3)
    operands = [floats(n, length, 8), floats(n, blocks, 8), ints(n), floats(n, length, 4)]
    operands += [floats(n, length, 4), floats(8), floats(n, 2, 8), floats(n, 8)]
    return Case(17, operands, {"key_block_size": 3}, 3)


@makes("BatchNormInference GroupNormalization")
def channel_norm(r, op):
    channels = 2 * r.randint(1, 3)
    data = floats(2, channels, *shape(r, 0, 2))
    if op == "GroupNormalization":
        return Case(
            12, [data, floats(channels), floats(channels)], {"num_groups": 2, "epsilon": 1e-5}
        )
    opset, operands = r.choice([1, 5]), [floats(channels) for _ in range(4)]
    operands[-1].within = (0, 4)
    operands.insert(2 if opset == 1 else 0, data)
    return Case(opset, operands, {"epsilon": 1e-5})


@makes("MVN NormalizeL2 LRN GRN")
def norm(r, op):
    dims = sizes(r, 4)
    if op == "GRN":
        return Case(1, [Input(dims)], {"bias": 0.5})
    if op == "LRN":
        attributes = {"alpha": 0.7, "beta": 0.6, "bias": 1.5, "size": r.choice([1, 3, 3, 4, 5, 5])}
        return Case(1, [Input(dims), r.choice([[1], [1], [2, 3]])], attributes)
    if op == "NormalizeL2":
        axes = r.choice([axes_of(r, dims, 0), [1], [1, 2, 3]])
        return Case(1, [Input(dims), axes], {"eps": 2, "eps_mode": r.choice(["add", "max"])})
    attributes = {"eps": 0.5, "normalize_variance": flag(r)}
    if flag(r):
        return Case(2, [Input(dims)], attributes | {"across_channels": flag(r)})
    attributes["eps_mode"] = r.choice(["inside_sqrt", "outside_sqrt"])
    return Case(6, [Input(dims), axes_of(r, dims)], attributes)


@makes("RNNCell GRUCell LSTMCell RNNSequence GRUSequence LSTMSequence")
def recurrent(r, op):
    n, length, width, hidden = sizes(r, 4)
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LST": (4, 2)}[op[:3]]
    attributes = {"hidden_size": hidden} | ({"linear_before_reset": flag(r)} if gates == 3 else {})
    attributes["activations"] = {1: "tanh", 3: "sigmoid,tanh", 4: "sigmoid,tanh,tanh"}[gates]
    biases = (gates + attributes.get("linear_before_reset", 0)) * hidden
    learnt = [[gates * hidden, width], [gates * hidden, hidden], [biases]]
    if "Cell" in op:
        operands = [floats(n, width), *[floats(n, hidden) for _ in range(states)]]
        return Case(5, operands + [weights(r, *dims) for dims in learnt], attributes, states)
    attributes["direction"] = r.choice(["forward", "reverse", "bidirectional"])
    ways = 1 + (attributes["direction"] == "bidirectional")
    operands = [
        floats(n, length, width),
        *[floats(n, ways, hidden) for _ in range(states)],
        ints(n, within=(1, length)),
    ]
    operands += [weights(r, ways, *dims) for dims in learnt]
    return Case(5, operands, attributes, states + 1)


@makes("CTCGreedyDecoder CTCGreedyDecoderSeqLen CTCLoss GatherTree")
def decoder(r, op):
    n, time, classes = sizes(r, 3, 2)
    return {
        "CTCGreedyDecoder": Case(1, [floats(time, n, classes), floats(time, n)]),
        "CTCGreedyDecoderSeqLen": Case(6, [floats(n, time, classes), ints(n)], {}, 2),
        "CTCLoss": Case(4, [floats(n, time, classes), ints(n), ints(n, time), ints(n)]),
        "GatherTree": Case(1, [ints(time, n, 3), ints(time, n, 3), ints(n), np.int32(0)]),
    }[op]


@makes("DFT IDFT RDFT IRDFT")
def fourier(r, op):
    dims = shape(r, 1, 3, 2, 7)
    axes = axes_of(r, dims)
    data = Input(dims if op == "RDFT" else [*dims, 2])
    return Case(9, [data, axes, r.choices([-1, 4, 5], k=len(axes))][: r.randint(2, 3)])


@makes("STFT ISTFT")
def short_time_fourier(r, op):
    batch, frame, step = shape(r, 0, 1), r.randint(4, 8), r.randint(1, 4)
    if op == "STFT":
        operands = [floats(*batch, r.randint(7, 30)), floats(4), frame, step]
        return Case(15, operands, {"transpose_frames": flag(r)})
    operands = [floats(*batch, frame // 2 + 1, r.randint(2, 6), 2), floats(4), frame, step, 11]
    return Case(16, operands[: r.randint(4, 5)], {"center": flag(r), "normalized": False})
