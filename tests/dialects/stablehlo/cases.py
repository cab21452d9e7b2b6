"""JAX expressions whose values are checked. A line holds several, parted by semicolons."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.dialects.awkward import awkward

MODULES = {
    "jax": jax,
    "J": jnp,
    "L": lax,
    "nn": jax.nn,
    "np": np,
}
MODULES |= {"conv": lax.conv_general_dilated, "Boxes": lax.GatherDimensionNumbers}


def tensors():
    rng = np.random.default_rng(0)
    shapes = {"v": [4], "m": [3, 4], "x": [2, 3, 4], "im": [2, 7, 6, 4], "k": [3, 2, 2, 6]}
    names = {name: awkward(rng, shape, "float32") for name, shape in shapes.items()}
    return names | {
        "w": np.array([[-np.inf, -2.5, -0.0, 0], [0.5, 30, np.inf, np.nan]], "float32"),
        "z": np.arange(-6, 6, dtype="int32").reshape(3, 4),
        "c": (np.arange(12).reshape(3, 4) * 37).astype("int8"),
        "u": (np.arange(12).reshape(3, 4) * 37).astype("uint8"),
        "i": np.array([2, -1, 0, 7, -9, 2], "int32"),  # as indices, some are out of range
    }


_UNARY = (
    "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor "
    "is_finite log log1p logistic neg round rsqrt sign sin sinh sqrt square tan tanh"
)
_BINARY = "add sub mul div rem max min eq ne lt le gt ge"
_ON_BITS = (
    "bitwise_and bitwise_or bitwise_xor shift_left shift_right_arithmetic shift_right_logical"
)


def _odd(name, x):
    """An integer quotient by 0 is left to each backend."""
    return " | 1" if name in ("div", "rem") and x in "zcu" else ""


_WRITTEN = """
z // 4; z // -4; z % 4; z % -4; m // .5; m % -1.5; z // z.T.ravel()[:4]; z % z[1]; c ** 3; z ** z
L.pow(m, v[None]); L.atan2(m, -m[::-1]); L.abs(c); -u; ~c; J.round(m); L.clamp(1., m, -1.)
L.sign(z)
L.population_count(c); L.clz(z); L.clz(u); L.reduce_precision(m * 9, 3, 2); L.erf_inv(m / 4)
J.isinf(w); J.nan_to_num(w); J.signbit(w); J.where(m > 0, m, v); (m > 0) ^ (z > 0); J.copysign(m, v)
m.astype(int); w.astype(int); (m * 90).astype("int8"); (m * 90).astype("uint8"); w.astype(bool)
(z * 99).astype("int8"); c.astype("uint8"); (m * 3e4).astype("float16"); m.view("uint8")
c.view("int16"); m.astype("bfloat16").astype("float32"); m.astype("float8_e4m3fn").astype("float32")
nn.gelu(m); nn.gelu(m, False); nn.softplus(m); nn.elu(m); nn.log_softmax(x, 1); nn.one_hot(i, 4)
x.sum((0, 2)); x.prod(1); w.max(1); w.min(1); c.sum(dtype="int8"); (m > 0).any(0); x.var(1)
x.argmax(1); x.round().argmin(2); w.argmax(1); w.argmin(1); (m > 0).argmax(1)
L.reduce(m, 2., L.add, [1])
x.cumsum(1); L.cummax(x, 2, True); L.cumprod(x, 0); L.cumsum(c, 1, True)
J.sort(x, 1); J.sort(w); J.argsort(x.round()); J.argsort(w)
J.argsort(m.round(), 0, descending=True)
J.sort(z % 3, 0); J.argsort(z % 3); L.sort_key_val(z % 2, m); L.top_k(x.round(), 3); L.top_k(w, 3)
J.median(m, 1)
x[:, i]; m[i, i]; J.take(m, i, 1); J.take(m, i, 0, mode="clip"); J.take(z, i, 1, mode="wrap")
J.take_along_axis(m, z, 1); L.gather(v, i[:, None], Boxes((), (0,), (0,)), (1,), mode="clip")
L.gather(m, i[:, None], Boxes((1,), (0,), (0,)), (1, 4), mode="promise_in_bounds")
m.at[i].add(1.); m.at[:, i[:5]].set(m[:, :1]); m.at[i, i].max(.7); m.at[i].mul(2., mode="clip")
z.at[i].min(0)
L.dynamic_slice(x, i[:3], (1, 2, 2)); L.dynamic_update_slice(m, x[0, :2, :2], i[3:5])
x[:, ::-2, 1:]
L.pad(m, 2., [(1, -1, 1), (-2, 3, 2)]); J.pad(m, 2, "reflect"); J.roll(x, 5, 1); J.tril(m)
J.tile(c, 2)
x @ v; J.einsum("bij,kj->kbi", x, m); L.dot(c, c.T, preferred_element_type="int32"); c @ c.T
J.cross(m.T, m.T[::-1])
conv(im, k, (2, 1), [(1, -1), (0, 2)], (1, 2), (2, 1), ("NHWC", "HWIO", "NCHW"), 2)
L.conv_transpose(im[..., :2], k, (2, 3), "SAME")
conv(im[..., :2], k, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), 1, 2)
L.reduce_window(im, -np.inf, L.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")
L.reduce_window(c, np.int8(0), L.add, (2, 2), (1, 1), "SAME")
L.reduce_window(m, 0., L.add, (2, 2), (1, 2), [(1, 0), (2, 1)], (2, 1), (1, 2))
L.reduce_window(m, .5, L.max, (2, 3), (1, 1), "SAME")
L.reduce_window(m, 1., L.add, (2, 3), (1, 1), "VALID")
L.reduce_window(m > 0, False, L.bitwise_or, (2, 2), (1, 1), "SAME")
jax.image.resize(im, (2, 10, 4, 4), "nearest"); jax.image.resize(im, (2, 3, 9, 4), "cubic")
L.scan(lambda h, row: (J.tanh(h + row), h), v, m, reverse=True); L.switch(i[3], [J.sin, J.cos], m)
L.while_loop(lambda a: a.sum() < 9, lambda a: a + 1, v); J.searchsorted(J.sort(v), m)
jax.random.uniform(jax.random.key(0), (3,))
"""

CASES = [
    *[f"L.{name}({x})" for x in "mw" for name in _UNARY.split()],
    *[
        f"L.{name}({x}, {x}[::-1, ::-1]{_odd(name, x)})"
        for names, operands in ((_BINARY, "mwzcu"), (_ON_BITS, "zcu"))
        for x in operands
        for name in names.split()
    ],
    *[case for line in _WRITTEN.strip().splitlines() for case in line.split("; ")],
]
