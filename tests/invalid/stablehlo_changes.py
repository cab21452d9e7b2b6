"""One change in the text of a sound StableHLO module, judged by jaxlib's verifier."""

import re
from functools import cache

import jax
import jax.numpy as jnp
from jax import lax

from tests.dialects.stablehlo.programs import parsed
from tests.invalid.verdicts import Trial, attempt

PROGRAMS = [
    lambda x: jax.nn.softmax(x.reshape(6, 4) @ jnp.arange(20.0).reshape(4, 5)),
    lambda x: lax.conv_general_dilated(x, jnp.ones((5, 3, 2)), (2,), "SAME"),
    lambda x: jnp.concatenate([x[:, 1:], jnp.pad(x, ((0, 0), (1, 0), (0, 0)))], 1).T,
    lambda x: jnp.where(x > 0, x, jnp.array([1.0, 2, 3, 4])).sum(1),
    lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2), (1, 1, 2), "SAME"),
    lambda x: jnp.sort(jnp.flip(x, 1)[jnp.array([1, 0, 1])], 2),
    lambda x: lax.fori_loop(0, 3, lambda i, y: jnp.tanh(y) + lax.dynamic_slice_in_dim(y, i, 1), x),
    lambda x: jnp.argmax(jnp.clip(x, 0, 1), 1),
]


@cache
def texts(program):
    module = jax.jit(program).lower(jnp.ones((2, 3, 4))).compiler_ir()
    return [module.operation.get_asm(print_generic_op_form=form) for form in (False, True)]


# A pattern, and what one of its matches may become.
CHANGES = [
    (r"(?<=[\[ ])\d+(?=[\],>]| : i64)", ["0", "7"]),  # a number in an attribute
    (r"\b(?:GT|LT|EQ|NE|FLOAT|SIGNED|DEFAULT|TOTALORDER)\b", ["ODD"]),
    (r"(?<=<\{)\w+(?= =)", ["odd"]),  # an attribute's name
    (r"(?<=array<i64: )\d+, ", [""]),
    (r"(?<=[ (])%\w+(?=,| :|\))", ["%ghost", "%arg0", "%1"]),
    (r"(?<=  )%\d+(?= =)", ["%0", "%arg0"]),
    (r"(?<=tensor<)\d+", ["9"]),
    (r"(?<=stablehlo\.)(?:add|multiply|tanh|exponential)\b", ["abs", "subtract", "clamp"]),
    (r"(?<=dense<\[)[^,\]\[]+, ", [""]),
    (r"(?<=call @)\w+", ["ghost"]),
]


def trial(r, folder):
    text = r.choice(texts(r.choice(PROGRAMS)))
    pattern, others = r.choice(CHANGES)
    if not (matches := list(re.finditer(pattern, text))):
        return None
    match, new = r.choice(matches), r.choice(others)
    text = text[: match.start()] + new + text[match.end() :]
    (folder / "model.mlir").write_text(text)
    line = text.splitlines()[text.count("\n", 0, match.start())].strip()
    change = f"{match[0]} to {new!r} in {line}"
    return Trial(change, folder / "model.mlir", *attempt(lambda: parsed(text)))
