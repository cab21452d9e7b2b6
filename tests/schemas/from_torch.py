"""ATen's table, for the few ops that promote no types. Arguments that may promote are left out."""

import warnings

import torch

from tests.schemas.probing import accepted_states, is_for_kernels, row

SOURCE = f"PyTorch {torch.__version__.partition('+')[0]}"
NEWEST = 0
_WINDOW = {"bias": None, "stride": [1], "padding": [0], "dilation": [1], "groups": 1}
_FLOAT, _INDEX, _FLAG = "float32", "int64", "bool"
# An op's tensors by name, with their ranks and types, and its other arguments.
_USES = {
    "addmm": ({"self": 2, "mat1": 2, "mat2": 2}, {}),
    "baddbmm": ({"self": 3, "batch1": 3, "batch2": 3}, {}),
    "bmm": ({"self": 3, "mat2": 3}, {}),
    "conv1d": ({"input": 3, "weight": 3}, {}),
    "conv2d": ({"input": 4, "weight": 4}, {}),
    "conv3d": ({"input": 5, "weight": 5}, {}),
    "convolution": (
        {"input": 3, "weight": 3},
        _WINDOW | {"transposed": False, "output_padding": [0]},
    ),
    "dot": ({"self": 1, "tensor": 1}, {}),
    "embedding": ({"weight": 2, "indices": (1, _INDEX)}, {}),
    "gather": ({"self": 1, "index": (1, _INDEX)}, {"dim": 0}),
    "index_select": ({"self": 1, "index": (1, _INDEX)}, {"dim": 0}),
    "linear": ({"input": 3, "weight": 2}, {}),
    "masked_fill": ({"self": 1, "mask": (1, _FLAG)}, {"value": 0}),
    "matmul": ({"self": 3, "other": 2}, {}),
    "mm": ({"self": 2, "mat2": 2}, {}),
    "mv": ({"self": 2, "vec": 1}, {}),
    "scaled_dot_product_attention": ({"query": 4, "key": 4, "value": 4}, {}),
}
OPS = sorted(_USES)


def lines(op):
    tensors, others = _USES[op]
    ranks, seed = zip(*[one if type(one) is tuple else (one, _FLOAT) for one in tensors.values()])

    def accepts(dtypes):
        given = [
            torch.ones([2] * rank, dtype=getattr(torch, one)) for rank, one in zip(ranks, dtypes)
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                getattr(torch.ops.aten, op)(**dict(zip(tensors, given)), **others)
        except (RuntimeError, TypeError):
            return False
        return True

    states = [(state, ()) for state in sorted(accepted_states([seed], accepts))]
    yield row(op, 0, states, list(tensors), is_open=is_for_kernels)
