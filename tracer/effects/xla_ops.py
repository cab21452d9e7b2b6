"""The MLIR ops and the custom calls that XLA may be given."""

from __future__ import annotations

import re

from tracer.effects.known import UNKNOWN, effect_named

_HLO = ("stablehlo", "mhlo")
_DIALECTS = {*_HLO, "arith", "builtin", "cf", "chlo", "func", "math", "quant", "scf", "sdy"}
_DIALECTS |= {"shape", "tensor"}
# The harmless custom calls. XLA turns a target mhlo.NAME into the op NAME, which may have an
# effect, so those targets are listed one by one.
_TARGETS = r"""
    lapack_[sdcz]\w+ blas_[sdcz]trsm tridiagonal_solve_perturbed_ffi (dynamic_)?ducc_fft dce_sink
    ApproxTopK TopK Cholesky Eigh Qr LuDecomposition ProductOfElementaryHouseholderReflectors
    AllocateBuffer LayoutConstraint MoveToDevice MoveToHost annotate_device_placement mark_tensor
    Sharding SPMDFullToShardShape SPMDShardToFullShape xla\.sdy\.\w+
    shape_assertion check\.\w+ tf\.call_tf_function
    stablehlo\.dynamic_(approx_top_k|reduce_window|rng_bit_generator|top_k)
    mhlo\.(acosh?|asinh?|atanh|cosh|erf|sinh|tan|topk)
"""
_HARMLESS_TARGET = re.compile("|".join(_TARGETS.split()))


def effect_of_op(name: str) -> str | None:
    """The effect of an MLIR op, named with its dialect. See `effect_of_target` for custom calls."""
    dialect, _, op = name.partition(".")
    if dialect in _HLO:
        return effect_named("stablehlo", op)
    return None if dialect in _DIALECTS else UNKNOWN


def effect_of_target(target: str) -> str | None:
    if _HARMLESS_TARGET.fullmatch(target):
        return None
    return effect_named("stablehlo", target) or UNKNOWN
