"""A small transformer, with enough ops for its drawings to fold."""

from tests.models import save

_LAYER = """
    ["/layers.{n}/attn/q"] q{n} = MatMul(x{n}, wq{n})
    ["/layers.{n}/attn/k"] k{n} = MatMul(x{n}, wk{n})
    ["/layers.{n}/attn/v"] v{n} = MatMul(x{n}, wv{n})
    ["/layers.{n}/attn/turn"] t{n} = Transpose<perm = [0, 2, 1]>(k{n})
    ["/layers.{n}/attn/scores"] s{n} = MatMul(q{n}, t{n})
    ["/layers.{n}/attn/shares"] p{n} = Softmax<axis = -1>(s{n})
    ["/layers.{n}/attn/mix"] m{n} = MatMul(p{n}, v{n})
    ["/layers.{n}/first_sum"] a{n} = Add(x{n}, m{n})
    ["/layers.{n}/mlp/up"] u{n} = MatMul(a{n}, wu{n})
    ["/layers.{n}/mlp/gate"] g{n} = {gate}(u{n})
    ["/layers.{n}/mlp/down"] d{n} = MatMul(g{n}, wd{n})
    ["/layers.{n}/second_sum"] x{next} = Add(a{n}, d{n})
"""
_SHAPES = {"wq": (8, 8), "wk": (8, 8), "wv": (8, 8), "wu": (8, 16), "wd": (16, 8)}


def stack(path, count=8, gates=None, **shapes):
    """`gates` gives some layers another activation, and `shapes` some weights another shape."""
    layers = [
        _LAYER.format(n=n, next=n + 1, gate=(gates or {}).get(n, "Relu")) for n in range(count)
    ]
    tail = f"[/head/a] e = Neg(x{count}) [/head/b] f = Abs(e) [/head/c] h = Sqrt(f)"
    tail += " [/head/d] y = Exp(h)"
    text = f"g (float[N, T, 8] x0) => (float[N, T, 8] y) {{ {''.join(layers)} {tail} }}"
    weights = {f"{name}{n}": shape for n in range(count) for name, shape in _SHAPES.items()}
    return save(path, text, **weights | shapes)
