"""StableHLO's table, from what jaxlib's verifier says of one sound use of each op."""

import jaxlib
from jax.interpreters import mlir
from jaxlib.mlir import ir

from tests.schemas.probing import accepted_states, row

SOURCE = f"jaxlib {jaxlib.__version__}"
NEWEST = 0
_GATHER = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0]"
_CONTRACTING = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
_PADS = ", ".join(
    f"{one}_padding{end} = array<i64: 0>"
    for one, end in (("edge", "_low"), ("edge", "_high"), ("interior", ""))
)
_NORM = "epsilon = 0.1 : f32, feature_index = 1"
# Ops, their operands and results, and their attributes. `2x3i` is a 2 by 3 tensor of integers.
_USES = [
    (
        """abs cbrt ceil cosine exponential exponential_minus_one floor imag log log_plus_one
        logistic negate real round_nearest_afz round_nearest_even rsqrt sign sine sqrt tan tanh""",
        "2f -> 2f",
        "",
    ),
    ("count_leading_zeros not popcnt", "2i -> 2i", ""),
    ("add atan2 divide maximum minimum multiply power remainder subtract", "2f 2f -> 2f", ""),
    ("and or shift_left shift_right_arithmetic shift_right_logical xor", "2i 2i -> 2i", ""),
    ("batch_norm_inference", "2x3f 3f 3f 3f 3f -> 2x3f", _NORM),
    ("batch_norm_training", "2x3f 3f 3f -> 2x3f 3f 3f", _NORM),
    ("broadcast", "2f -> 3x2f", "broadcast_sizes = array<i64: 3>"),
    ("broadcast_in_dim", "2f -> 3x2f", "broadcast_dimensions = array<i64: 1>"),
    ("cholesky", "2x2f -> 2x2f", ""),
    ("clamp", "2f 2f 2f -> 2f", ""),
    ("compare", "2f 2f -> 2b", "comparison_direction = #stablehlo<comparison_direction LT>"),
    ("concatenate", "2f 2f -> 4f", "dimension = 0"),
    (
        "convolution",
        "1x4x2f 1x2x3f -> 1x4x3f",
        "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, "
        "feature_group_count = 1, batch_group_count = 1",
    ),
    ("dot", "2x3f 3x2f -> 2x2f", ""),
    ("dot_general", "2x3f 3x2f -> 2x2f", f"dot_dimension_numbers = #stablehlo.dot<{_CONTRACTING}>"),
    ("dynamic_broadcast_in_dim", "2f 2i -> 3x2f", "broadcast_dimensions = array<i64: 1>"),
    ("dynamic_iota", "1i -> 2f", "iota_dimension = 0"),
    ("dynamic_pad", "2f f 1i 1i 1i -> ?f", ""),
    ("dynamic_reshape", "6f 2i -> 3x2f", ""),
    ("dynamic_slice", "4x4f i i -> 2x2f", "slice_sizes = array<i64: 2, 2>"),
    ("dynamic_update_slice", "4x4f 2x2f i i -> 4x4f", ""),
    (
        "gather",
        "4x3f 2x1i -> 2x3f",
        f"dimension_numbers = #stablehlo.gather<{_GATHER}, index_vector_dim = 1>, "
        "slice_sizes = array<i64: 1, 3>",
    ),
    ("get_dimension_size", "2f -> i", "dimension = 0"),
    ("is_finite", "2f -> 2b", ""),
    ("pad", "2f f -> 2f", _PADS),
    ("real_dynamic_slice", "4f 1i 1i 1i -> ?f", ""),
    ("reduce_precision", "2f -> 2f", "exponent_bits = 5 : i32, mantissa_bits = 10 : i32"),
    ("reshape", "6f -> 2x3f", ""),
    ("reverse", "2f -> 2f", "dimensions = array<i64: 0>"),
    ("select", "2b 2f 2f -> 2f", ""),
    (
        "slice",
        "4f -> 2f",
        "start_indices = array<i64: 0>, limit_indices = array<i64: 2>, strides = array<i64: 1>",
    ),
    ("transpose", "2x3f -> 3x2f", "permutation = array<i64: 1, 0>"),
    (
        "triangular_solve",
        "2x2f 2x2f -> 2x2f",
        "left_side = true, lower = true, unit_diagonal = false, "
        "transpose_a = #stablehlo<transpose NO_TRANSPOSE>",
    ),
]
USES = {op: (tensors, attributes) for ops, tensors, attributes in _USES for op in ops.split()}
OPS = sorted(USES)
_CONTEXT = mlir.make_ir_context()


def dtypes_of(op):
    kinds = {"f": "float32", "i": "int32", "b": "bool"}
    return tuple(kinds[word[-1]] for word in USES[op][0].split() if word != "->")


def written(op, dtypes):
    tensors, attributes = USES[op]
    words = tensors.replace("->", "").split()
    types = [
        f"tensor<{word[:-1]}{'x' * (len(word) > 1)}{_spelled(dtype)}>"
        for word, dtype in zip(words, dtypes)
    ]
    count = tensors.split().index("->")
    names, results = [f"%arg{n}" for n in range(count)], ", ".join(types[count:])
    made = ", ".join(f"%r{n}" for n in range(len(types) - count))
    return f"""func.func @main({", ".join(map(": ".join, zip(names, types)))}) -> ({results}) {{
      {made} = "stablehlo.{op}"({", ".join(names)}) {{{attributes}}}
        : ({", ".join(types[:count])}) -> ({results})
      return {made} : {results}
    }}"""


def _spelled(dtype):
    return "i1" if dtype == "bool" else dtype.replace("loat", "").replace("nt", "")


def is_valid(text):
    try:
        return bool(ir.Module.parse(text, _CONTEXT))
    except ir.MLIRError:
        return False


def lines(op):
    states = accepted_states([dtypes_of(op)], lambda dtypes: is_valid(written(op, dtypes)))
    count = USES[op][0].split().index("->")
    pairs = [(state[:count], state[count:]) for state in sorted(states)]
    yield row(op, 0, pairs, is_variadic=op == "concatenate")
