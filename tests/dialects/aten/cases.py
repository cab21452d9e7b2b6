"""Expressions whose ATen calls are checked. Each line holds several, parted by semicolons."""

import torch


def awkward(shape):
    """Half of the elements are multiples of 1/2, so that there are zeros, ties and exact halves."""
    reals = torch.randn(shape) * 1.5
    return torch.where(torch.rand(shape) < 0.5, (reals * 2).round() / 2, reals)


def tensors():
    torch.manual_seed(0)
    shapes = {"v": [4], "m": [3, 4], "sq": [4, 4], "x": [2, 3, 4], "im": [2, 4, 7, 9], "s": []}
    shapes |= {"vol": [2, 4, 5, 6, 7], "k": [6, 2, 3, 2], "q": [2, 4, 5, 8], "kv": [2, 2, 6, 8]}
    names = {name: awkward(shape) for name, shape in shapes.items()}
    names |= {"p": torch.rand(3, 4) * 0.8 + 0.1, "n": torch.randint(1, 9, (3, 4)).int()}
    names |= {"i": torch.tensor([2, 0]), "j": torch.tensor([[1, 0, 2], [0, 2, 1]])}
    names |= {"b": names["m"] > 0, "u": torch.arange(12, dtype=torch.uint8).view(3, 4)}
    names |= {"z": torch.arange(-6, 6).view(3, 4), "c": (names["n"] * 37).char()}
    names |= {"w": torch.tensor([[-torch.inf, -2.5, -0.0, 0], [0.5, 30, torch.inf, torch.nan]])}
    modules = {"T": torch, "F": torch.nn.functional, "A": torch.ops.aten, "nn": torch.nn}
    return names | modules | {"Q": torch.ops.quantized_decomposed}


def _each(text):
    return [case.strip() for line in text.splitlines() for case in line.split(";") if case.strip()]


_UNARY = (
    "abs acos asin asinh atan atanh ceil cos cosh erf exp expm1 floor isinf isnan log log10 log1p "
    "log2 neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc frac logit"
)
_BINARY = "add sub mul div fmod remainder pow eq ne lt le gt ge maximum minimum atan2 floor_divide"
_ACTIVATIONS = (
    "relu6 silu mish selu celu elu gelu hardswish hardsigmoid hardtanh leaky_relu softplus "
    "logsigmoid hardshrink softshrink glu"
)

CASES = [
    *[f"T.{name}({x})" for name in _UNARY.split() for x in ("p", "w")],
    *[f"T.{name}({pair})" for name in _BINARY.split() for pair in ("m, v", "z, n", "c, -c[0]")],
    *[f"F.{name}(m * 4)" for name in _ACTIVATIONS.split()],
    *_each("""
    n / 2; n * 1.5; 2 - n; 2 ** m; T.add(m, v, alpha=3); n.sqrt(); u + n; b + b; m.half() + s
    T.div(-n, 2, rounding_mode="trunc"); T.div(m, .3, rounding_mode="floor"); b & b | ~b ^ b
    z.div(-n, rounding_mode="floor"); z.div(-n, rounding_mode="trunc"); z % -n; z.fmod(-n); z ** -z
    c.abs(); -c; c * 3; u - 7; u + -1; c.sum(dtype=T.int8); c.to(T.uint8); (m * 50).to(T.int16)
    m.bool(); (m * 3e4).half(); m.bfloat16() * .3; z >> 1; c << 3; u // 300.; u < 300; u.clamp(2, 9)
    w.nan_to_num(); w.nan_to_num(1, 2, -3); w.isneginf(); w.isposinf(); w.isfinite(); w.signbit()
    w.max(1); w.argmin(1); w.sort(1, True); w.sort(); w.clamp(0, 1); w.relu(); m.clamp(1, -1)
    T.fmax(w, v); T.fmin(w, v); T.xlogy(m, p); T.hypot(m, v); T.logaddexp(m, v); T.copysign(m, v)
    T.isclose(m, m.round(), .1, .2); w.nansum(1); A._safe_softmax(w[:, :1].expand(2, 3) , 1)
    m.round(decimals=-1); m.half() * 1e5; m.half() / 1e5; m.half().softmax(1); z.logit(.2)
    n << 2; n & 5; m.clamp(-.2, .3); n.clamp(min=2.5); T.where(b, n, 1.5); m.masked_fill(b, 7)
    T.addcmul(m, p, v, value=2); T.lerp(m, p, .3); m.round(decimals=1); T.logical_xor(m, n)
    m.clone().add_(n); n.clone().mul_(2); F.gelu(m, approximate="tanh"); F.prelu(im, v)
    A.elu(m, 2., 3., .5); F.softplus(m, 2, 1); F.threshold(m, .1, 5); x.softmax(1); s.softmax(0)
    x.log_softmax(-1); F.dropout(m, .5, False); F.dropout(m, .5, True); T.polar(p, m)
    x.view(-1, 2); x.flatten(1); x.unflatten(2, (2, -1)); x[None, :, None].squeeze((0, 2)); m.t()
    x.permute(2, 0, 1); x.transpose(-1, 0); x.movedim(0, 2); x.mT; x.flip(0, 2); v.expand(2, -1)
    m.repeat(2, 1, 3); x.tile(2); T.meshgrid(v, m[:, 0], indexing="xy"); m.to(T.int64)
    m.type_as(n); m.view(T.uint8); u.view(T.int16); x.clone().copy_(v); T.atleast_3d(v, m)
    F.pixel_shuffle(im, 2); F.pixel_unshuffle(q[0, :, :4], 2); F.channel_shuffle(im, 2)
    x[1, -2:, ::3]; x.narrow(2, -3, 2); im.split(4, 3); im.split([3, 4], 2); im.chunk(3, 2)
    im.tensor_split(4, 3); im.tensor_split([2, 20], 2); x.unbind(1); im.unfold(2, 3, 2)
    x.diagonal(1, 2, 1); x.tril(1); m.triu(-1); T.diag_embed(m, 1); v.diag(-2); T.block_diag(m, v)
    T.cat([m, n, T.empty(0)], 1); T.stack([m, p], -1); T.hstack([m, p]); T.dstack([v, v])
    F.pad(x, (1, -2, 0, 3), value=2); F.pad(im, (2, 1, 0, 3), "reflect"); T.cartesian_prod(v, v)
    F.pad(x, (2, 5), "replicate"); F.pad(x, (1, 2), "circular"); im.roll((-2, 11), (2, 3))
    T.ones(1100).diff(1030); x.diff(2000)
    x.roll(5); m.rot90(); x.diff(2); T.full((2, 3), 7); T.ones(2, dtype=T.bool); n.new_ones(3)
    T.full_like(n, 2.7); T.arange(2, 11, 4); T.arange(0, 1, .3); T.linspace(-1, 2, 5); T.eye(2, 3)
    T.randn(2, 3); T.rand_like(m); T.randperm(5); T.randint(5, (2,)); p.multinomial(2)
    n.sum(1); b.sum(); x.mean((0, 2), True); n.prod(0); x.amax(1); u.any(0); b.all(); x.argmin()
    x.argmax(1, True); x.max(1); m.min(); x.var(1); x.std((0, 1), correction=0); T.var_mean(x, 2)
    x.logsumexp(1); F.normalize(m); T.linalg.vector_norm(x, 3, 1); T.linalg.norm(m); n.cumsum(1)
    x.median(1); x.count_nonzero(2); x.topk(2, 1, False); x.sort(0, True); m.argsort(); m.cummax(1)
    x @ v; m.mm(sq); x.bmm(x.mT); T.addmm(v, m, sq, beta=2, alpha=3); T.baddbmm(s, x, x.mT)
    F.linear(x, m, p[:, 0]); v.outer(v); T.einsum("bij,kj->bki", x, m); T.einsum("...j,j->", x, v)
    T.tensordot(x, m); F.cosine_similarity(m, p); T.cdist(x, x); F.embedding(j, m); T.kron(m, sq)
    F.batch_norm(im, v, p[0]); F.batch_norm(im, None, None, v, v, True); F.instance_norm(im)
    F.layer_norm(x, (3, 4), m, p); F.rms_norm(x, (4,), v); F.group_norm(im, 2, v, p[0])
    T._weight_norm(m, p[:, :1]); F.conv2d(im, k, None, (2, 1), 1, (1, 2), 2); F.conv1d(x, x, v[:2])
    F.conv2d(im[0], k, padding="same", groups=2); F.conv_transpose2d(im, k[:4], None, 2, 1, 1, 2)
    F.max_pool2d(im, 2, ceil_mode=True, return_indices=True); F.max_pool1d(m, 2, 1, 1)
    F.avg_pool2d(im, 3, 2, 1, True, False); F.avg_pool3d(vol, 2, divisor_override=3)
    F.adaptive_avg_pool2d(im, 1); F.adaptive_avg_pool2d(im, (7, 3)); F.adaptive_max_pool1d(x, 3)
    F.interpolate(im, scale_factor=1.5); F.interpolate(im, (4, 11), mode="bilinear")
    F.interpolate(im, 5, mode="bicubic", align_corners=True); F.interpolate(x, 7, mode="linear")
    F.interpolate(T.arange(26.)[None, None], 22)
    F.interpolate(im[..., :2], 41, mode="nearest-exact")
    F.interpolate(im, None, 1.1, "bilinear"); F.interpolate(im, None, 1.1, "bicubic")
    F.interpolate(im, None, 1.1)
    F.adaptive_max_pool2d(im.round(), (4, 5), True); F.adaptive_avg_pool3d(vol[0], (2, 7, 3))
    F.max_unpool2d(*F.max_pool2d(im.round(), 2, return_indices=True), 2, 2, 0, (7, 9))
    T.isin(z, n, invert=True)
    F.max_pool2d(im[0].round(), 3, 2, 1, 2, True, True); T.native_layer_norm(x, [4], v, v, .1)
    F.interpolate(im, 5, mode="nearest-exact"); F.fold(F.unfold(im, 2, 1, 1, 2), (7, 9), 2, 1, 1, 2)
    F.grid_sample(im, F.affine_grid(x[:, :2, :3], (2, 4, 3, 5), False), align_corners=False)
    x[:, -i]; x[-1, -i, -i]; m.scatter_reduce(1, j % 2, p, "mean"); T.isin(n, z); T.isin(n, 3)
    m.scatter_reduce(1, j % 2, p, "prod", include_self=False); T.searchsorted(m.sort()[0], p)
    m.scatter_reduce(1, j % 2, p, "mean", include_self=False); T.bucketize(z, i.flip(0), right=True)
    F.embedding_bag(j, m, mode="max")
    F.embedding_bag(j, m, None, None, 2, False, "sum", False, j / 2)
    F.embedding_bag(j.view(-1), m, T.tensor([0, 2, 2, 6]), include_last_offset=True, padding_idx=1)
    x[:, i]; im[i % 2, :, j.T]; im[:, i, j.T]; x[:, b]; m[b]; m.nonzero(); x.masked_select(b)
    x.index_put((i % 2, j.T), v); m.index_put((b,), s); x.index_add(1, i, x[:, :2]); m.take(j)
    A.index_put(im, [None, i, None, i], s, True); x.index_fill(2, i, 3); x.index_select(1, i)
    m.gather(1, j); m.scatter(1, j, p); m.scatter(0, j, 2); m.scatter_add(1, j, p); F.one_hot(j, 4)
    m.scatter_reduce(1, j, p, "amax"); x.select_scatter(m, 0, -1); m.take_along_dim(j[:1], 1)
    m.slice_scatter(p[:, :2], 1, 1, None, 2); m.masked_scatter(b, x); x.repeat_interleave(3, 1)
    x.repeat_interleave(i, 0); n.unique(return_counts=True); T.bucketize(m, v.sort()[0])
    T.triu_indices(4, 6, 1); T.tril_indices(5, 3, -1); F.embedding_bag(j, m); i.bincount()
    F.scaled_dot_product_attention(q, kv, kv, is_causal=True, enable_gqa=True)
    F.scaled_dot_product_attention(q, q, q, T.eye(5) > 0, scale=.2)
    nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True)(x); nn.GRU(4, 2)(x); nn.RNN(4, 3)(m)
    nn.GRU(4, 2, 2, False, bidirectional=True)(x); nn.LSTM(4, 5, proj_size=3)(x)
    nn.LSTMCell(4, 2)(m); nn.GRUCell(4, 5)(m); T.fft.irfft2(T.fft.rfft2(im)); T.fft.fft(m, 6, 0)
    T.stft(q.view(2, -1), 16, window=T.hann_window(16), return_complex=True).abs()
    T.linalg.svd(x); T.linalg.inv(sq); T.linalg.solve(sq, v); F.cross_entropy(m[:2], i)
    T.fake_quantize_per_tensor_affine(m, .2, 3, 0, 15); T.cross(m.T, p.T, 1); m.kthvalue(2)
    T.fake_quantize_per_channel_affine(m, p[0], n[0], 1, -8, 9); F.local_response_norm(im, 2)
    F.mse_loss(m, p); Q.dequantize_per_tensor(u, .5, 3, 0, 255, T.uint8)
    Q.quantize_per_tensor(m, .01, 3, -100, 100, T.int8); Q.choose_qparams_per_token(x, T.int8)
    Q.quantize_per_channel(m, p[0], n[0].long(), 1, 0, 255, T.uint8)
    Q.dequantize_per_channel(u, p[:, 0], None, 0, 0, 255, T.uint8)
    Q.dequantize_per_channel_group(u[:, :4], p[:, :2], n[:, :2], 0, 255, T.uint8, 2, T.float32)
    Q.dequantize_per_token(u, p[:, :1], n[:, :1], 0, 255, T.uint8, T.float32)
    Q.choose_qparams_per_token_asymmetric(x, T.int8)
    Q.choose_qparams.tensor(x, -128, 127, 1e-4, T.int8)
    """),
]

# What only run_decompositions() writes.
CORE_CASES = _each("""
    A._native_batch_norm_legit_no_training(im, v, v, v, p[0], .1, 1e-3); A._softmax(x, 1, False)
    A._native_batch_norm_legit.no_stats(im, v, v, True, .1, 1e-3); A.native_dropout(m, .5, False)
    A.native_layer_norm(x, [4], v, None, 1e-3); A.native_group_norm(im, v, v, 2, 4, 63, 2, 1e-3)
    A.convolution(im, k, None, [2], [1], [1], False, [0], 2); A._adaptive_avg_pool2d(im, [2, 2])
    A._cdist_forward(x, x, 1., None); A._pdist_forward(m, 2.); A.any.dims(x, [0, 1])
    A._fft_c2r(A._fft_r2c(x, [2], 0, True), [2], 0, 4); A.as_strided(x, [2, 2], [1, 2])
    A.empty_strided([2, 3], [1, 2]); A.scalar_tensor(2); A.fill(m, 3); A.copy(m, n)
    A.reflection_pad3d(vol, [1] * 6); A.max_pool3d_with_indices(vol, [2, 2, 3]); A.alias(m)
    A._embedding_bag(m, j[0], i * 0); A.embedding_dense_backward(x, j, 5, -1, False)
    A.convolution_backward(x[:, :2, :1], x, x, [2], [1], [0], [1], False, [0], 1, [True] * 3)
    A.native_layer_norm_backward(m, m, [4], p[:, :1], p[:, :1], v, v, [True] * 3)
    A.avg_pool2d_backward(im, im, [1, 1], [1, 1], [0, 0], False, True, None)
    """)
