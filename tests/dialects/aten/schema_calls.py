"""Builds calls of an overload from its schema, and keeps those that PyTorch accepts."""

import re
from functools import cache, partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.dialects.aten.cases import tensors

# A value for an argument, by its name and then by its type.
_BY_NAME = """dict(
    dim=1, dim0=0, dim1=1, dim2=0, axis0=0, axis1=1, axis=1, dimension=1, start_dim=0, end_dim=1,
    source=0, destination=1, dims=[1, 0], size=[4, 3], shape=[4, 3], sizes=[2, 2], shifts=[1, 2],
    kernel_size=2, stride=2, padding=1, dilation=1, output_padding=0, groups=1, output_size=3,
    pad=[1, 2], repeats=[2, 3], split_sizes=[1, 2], indices=[1, 2], normalized_shape=[4],
    start=1, end=3, low=1, high=5, to=5, steps=5, index=1, min=0, quant_min=0, quant_max=255,
    reduction=0, mode=0, interpolation_mode=1, padding_mode=1, normalization=0, compute_mode=1,
    rounding_mode="floor", reduce="add", approximate="tanh", indexing="xy", assert_msg="no",
    interpolation="lower", side="right", UPLO="U", norm="ortho", output_mask=[True] * 3,
    scale_factors=None, generator=None, device=T.device("cpu"), dtype=T.float64,
    out_dtype=T.float32, output_dtype=T.float32, input_dtype=T.float32, pin_memory=False,
)"""
_BY_TYPE = {"int": 2, "SymInt": 2, "float": 0.5, "number": 2, "bool": True}

# The tensors that are tried for most ops. The last of a tuple serves all further arguments.
_USUAL = ["p, p[0]", "n, n", "n, p", "x, x", "sq, sq", "v, v", "im, im", "vol, vol", "s, s"]
_USUAL += ["b, b", "p.half(), s", "p.double(), p.double()", "T.polar(p, p), p"]
# Ops that need more: a pattern for their names, their tensors in order, and other arguments.
_SPECIAL = r"""
where: b, p, n
masked_(fill|select): p, b, s
masked_scatter: p, b, x
(_unsafe_)?index: x, [i % 2, i]
(_unsafe_|_)?index_put(_impl)?: x, [i % 2, i], v
index_(add|copy|reduce): p, i, p[:, :2], reduce="prod"
index_(fill|select): p, i, s
gather|take|take_along_dim: p[:2], j
scatter|scatter_add: p, j, p
scatter_reduce: p, j, p, reduce="sum"
put: p, i, v[:2]
select_scatter: p, p[:, 0]
slice_scatter: p, p
slice_scatter: p, p[:, 1:3], start=1, end=3, step=1, dim=1, all=True
diagonal_scatter: p, v[:3]
as_strided(_scatter)?|_reshape_alias|(new_)?empty_strided: p, p.T, stride=[1, 4], storage_offset=0
empty_permuted: physical_layout=[1, 0]
expand|broadcast_to: v, size=[2, 4]
fill|narrow|linspace|logspace|randint_like: p, T.tensor(2)
repeat_interleave: i,
repeat_interleave: p[:, :2], i, repeats=2, output_size=None
tensor_split: p, i
one_hot|bincount: i, v[:2], num_classes=5
view_as_complex: p[:, :2].clone(),
view_as_real|imag|_conj|_fft_c2[cr]: T.polar(p, p), last_dim_size=6
istft: T.stft(q.view(-1), 8, return_complex=True), v.repeat(2), n_fft=8, win_length=8
stft: q.view(2, -1), v.repeat(2), n_fft=8, return_complex=True, win_length=8, all=True
mm|matmul|linalg_matmul: m, x[0].T
_int_mm: n.char(), n.char().T
bmm: x, x.mT
mv: m, v
addmm: s, m, x[0].T
addmv: s, m, v
addr: s, v, v[:3]
b?addbmm|baddbmm: s, x, x.mT
_grouped_mm: T.ones(2, 8, 16).bfloat16(), T.ones(2, 16, 8).bfloat16()
linear: x, m, v[:3]
bilinear: m, m[:, :3], x.mT, v[:2]
einsum: [m, x], equation="ij,bij->bj"
tensordot: x, m, dims_self=[2], dims_other=[1]
linalg_multi_dot: [m, sq, m.T],
(linalg_)?cross: m.T, p.T
(linalg_)?cholesky(_ex)?: sq @ sq.T + T.eye(4),
linalg_(matrix_)?norm: p, ord=2, dim=[0, 1]
linalg_(matrix_)?norm: p, ord="nuc", dim=[0, 1]
linalg_qr: p, mode="complete"
linalg_pinv|linalg_matrix_rank|(nan)?quantile: p, s.abs() / 9
embedding|embedding_renorm: p, j
_?embedding_bag(_forward_only)?: p, j[0], i.flip(0), v[:3], padding_idx=1
embedding_dense_backward: x, j, num_weights=5
conv1d: x, x, v[:2]
conv(_transpose)?2d: im, im[:, :, :2, :3].repeat(2, 1, 1, 1), v
conv(_transpose)?3d: vol, vol[:, :, :2, :3, :2].repeat(2, 1, 1, 1, 1), v
conv_transpose1d: x, x.transpose(0, 1), v[:2]
_?convolution: x, x, v[:2], transposed=False
_?convolution: x, x.transpose(0, 1), v[:2]
convolution_backward: x[:, :2, :2], x, x, transposed=False, bias_sizes=[2]
avg_pool[23]d_backward: im[:, :, :4, :5], im, divisor_override=None, ceil_mode=False
avg_pool3d_backward: vol[:, :, :3, :4, :4], vol, divisor_override=None, ceil_mode=False
max_pool2d_with_indices_backward: im[:, :, :4, :5], im, im[:, :, :4, :5].long() * 0, ceil_mode=False
max_unpool2d: im, im.long() * 0, output_size=[14, 18]
max_unpool3d: vol, vol.long() * 0, output_size=[10, 12, 14], padding=0
fractional_max_pool2d: im, T.rand(2, 4, 2)
fractional_max_pool3d: vol, T.rand(2, 4, 3)
col2im: T.ones(2, 8, 4),
_?upsample_.*1d: x, scales=2.0
_?upsample_.*2d(_aa)?: im, scales_h=2.0, scales_w=2.0
_?upsample_.*3d: vol, scales_d=2.0, scales_h=2.0, scales_w=2.0
grid_sampler(_2d)?: im, im[..., :2]
grid_sampler(_3d)?: vol, vol[..., :3]
affine_grid_generator: x[:, :2, :3], size=[2, 4, 3, 5]
pixel_shuffle: im,
pixel_unshuffle: q[:, :, :4],
(native_)?channel_shuffle: im, groups=2
pad: x, mode="reflect"
.*(batch|instance)_norm.*|prelu: im, v, v, p[0], p[1]
(?!.*legit$).*(batch|instance)_norm.*: im, v, v, p[0], p[1], training=False, use_input_stats=False
(native_)?group_norm: im, v, N=2, C=4, HxW=63
native_group_norm_backward: im, im, p[:2, :2].clone(), p[:2, :2].clone(), v, N=2, C=4, HxW=63
native_layer_norm_backward: m, m, p[:, :1], p[:, :1], v
_weight_norm(_interface)?: m, p[:, :1], dim=0
_(log_)?softmax_backward_data: p, p
_fused_rms_norm: x, v
_pdist_forward: p,
_local_scalar_dense|item: s,
float_power: p.double(), p
mm: m.half(), m.T.half()
bmm: x.half(), x.mT.half()
addmm: p[:, :3].half(), m.half(), m.T.half()
baddbmm: (x @ x.mT).half(), x.half(), x.mT.half()
addmv: v[:3], m, v
addr: p, v[:3], v
_(log_)?softmax: p, half_to_float=False
(cross_entropy|nll)_loss(_nd|_forward)?: p[:2], i, v
nll_loss2d(_forward)?: im, im[:, 0].long() * 0, v
binary_cross_entropy.*: p, p
_?scaled_dot_product.*: q, q, q * 2, T.ones(5, 5), dropout_p=0.0
_native_multi_head_attention: x, x, x, T.ones(12, 4), T.ones(12), sq, v, embed_dim=4
_transformer_encoder.*: x, T.ones(12, 4), T.ones(12), sq, *[v] * 5, sq, v, sq, v, embed_dim=4
(lstm|gru|rnn_tanh|rnn_relu)(_cell)?: *recurrent(op), num_layers=1, bidirectional=False
cat|concat|concatenate|.*stack|block_diag|broadcast_tensors|atleast_.d: [p, n],
meshgrid|cartesian_prod: [v, v[:3]],
split_with_sizes|unsafe_split_with_sizes|split: p.T, split_size=[1, 2], dim=1, all=True
vsplit: sq,
searchsorted: v, p
bucketize: p, v
mvlgamma: p + 2,
random: p, **{"from": 1}
_functional_assert.*: T.tensor(1),
_assert_tensor_metadata: p, size=[3, 4], dtype=T.float32
sym_constrain_range.*: size=3, max=9
nonzero_static: p, size=5
fake_quantize_per_tensor_affine: p, s.abs(), T.tensor(1).int()
(fake_)?quant(ize)?_per_channel(_affine)?: p, p[0], n[0], dtype=T.uint8
quantize_per_tensor: p, s.abs(), *T.tensor([1, 0, 255]), dtype=T.uint8
_?choose_qparams.*: p, dtype=T.int8, quant_min=-128, quant_max=127
dequantize_per_tensor: u, s.abs(), *T.tensor([1, 0, 255]), dtype=T.uint8
dequantize_per_channel: u, p[0], n[0], dtype=T.uint8
quantize_per_token: p, p[:, :1], n[:, :1], dtype=T.uint8
dequantize_per_token: u, p[:, :1], n[:, :1], dtype=T.uint8
quantize_per_channel_group: p, p[:, :2], n[:, :2], dtype=T.uint8, group_size=2, all=True
dequantize_per_channel_group: u, p[:, :2], n[:, :2], dtype=T.uint8, group_size=2, all=True
"""


def recurrent(op):
    name, overload = op.__name__.split(".")
    rows = 5 * {"lst": 4, "gru": 3, "rnn": 1}[name[:3]]
    weights = [torch.ones(rows, 4), torch.ones(rows, 5), torch.ones(rows), torch.ones(rows)]
    state = torch.ones((3, 5) if "cell" in name else (1, 3, 5))
    state = [state, state] if "lstm" in name else state
    if "cell" in name:
        return torch.ones(3, 4), state, *weights
    if overload == "data":
        return torch.ones(5, 4), torch.tensor([3, 2]), state, weights
    return torch.ones(3, 6, 4), state, weights


@cache
def _names():
    return tensors() | {"recurrent": recurrent, "given": lambda *args, **kwargs: (args, kwargs)}


@cache
def _special():
    rows = [line.split(": ", 1) for line in _SPECIAL.strip().splitlines()]
    return [(re.compile(f"({pattern})(_|_copy)?"), text) for pattern, text in rows]


@cache
def _by_name():
    return eval(_BY_NAME, _names())


def _value(op, argument, chosen):
    kind = re.sub(r"Optional\[(.*)\]", r"\1", str(argument.real_type))
    item = re.sub(r"List\[(.*)\]", r"\1", kind)
    value = chosen.get(argument.name, _by_name().get(argument.name, _BY_TYPE.get(item)))
    if kind == "bool" and argument.default_value is True and argument.name not in chosen:
        return False
    if (argument.name, kind) == ("padding", "str"):
        return "valid"
    if item != kind and isinstance(value, int):
        rank = re.search(r"(\d)d", op.__name__)
        return [value] * (argument.N or (int(rank[1]) if rank else 1))
    return _BY_TYPE.get(kind) if item == kind and isinstance(value, list) else value


def _variants(op, text):
    """The call with the arguments that it needs, and then with each optional one and with all."""
    operands, chosen = eval(f"given({text})", _names() | {"op": op})
    operands, needed, optional = list(operands), {}, {}
    for one in op._schema.arguments:
        if one.is_out:
            continue
        if "Tensor" not in str(one.type):
            value = _value(op, one, chosen)
        elif not operands:
            return []
        else:
            value = operands.pop(0) if len(operands) > 1 else operands[0]
        is_needed = not one.has_default_value() or (chosen.get("all") and one.name in chosen)
        if is_needed or value is not None:
            (needed if is_needed else optional)[one.name] = value
    singles = [needed | {name: value} for name, value in optional.items()]
    return [needed, *singles, *[needed | optional] * (len(optional) > 1)]


def _ran(op, arguments):
    """The results, or None. A kernel that only a GPU has runs on the meta device."""
    for device in ("cpu", "meta"):
        try:
            copies = tree_map_only(
                torch.Tensor, partial(torch.Tensor.to, device=device, copy=True), arguments
            )
            return tree_leaves(op(**copies))
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
            if "'CPU' backend" not in str(error):
                return None
    return None


def _with_outs(op, arguments):
    """Results go to empty tensors, of another type than their own where the kernel allows it."""
    outs = [one.name for one in op._schema.arguments if one.is_out]
    if not outs:
        return [arguments]
    kinds = [["float64"], ["float32"], ["int64"], ["int32"], ["bool"], ["complex64"]]
    kinds += [["complex128"]]
    if len(outs) > 1:
        kinds = [["float32"], *[["float32", kind] for kind in ("int64", "int32", "bool")]]
    return [
        arguments
        | {
            name: torch.empty(0, dtype=getattr(torch, kind[min(place, len(kind) - 1)]))
            for place, name in enumerate(outs)
        }
        for kind in kinds
    ]


def accepted_calls(op, most):
    """Arguments by name, and PyTorch's results, for up to `most` choices of the tensors."""
    name = op.__name__.partition(".")[0]
    special = [text for pattern, text in _special() if pattern.fullmatch(name)]
    has_tensors = any("Tensor" in str(one.type) and not one.is_out for one in op._schema.arguments)
    for text in special + _USUAL[: None if has_tensors else 1]:
        is_accepted = False
        for variant in _variants(op, text):
            for arguments in _with_outs(op, variant):
                if (results := _ran(op, arguments)) is not None:
                    is_accepted = True
                    yield arguments, results
                    break
        most -= is_accepted and text not in special
        if not most or (is_accepted and special and text == special[-1]):
            return
