"""Functions that work along whole axes: reductions, norms, softmax and sorting."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, cast
from tracer.dialects.idioms.movement import filled_like
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.keras.activations import gated
from tracer.dialects.keras.ops.binding import function, ints_of, is_keras, ops, shaped
from tracer.dialects.keras.ops.shapes import data_and_axis
from tracer.dialects.keras.promotion import promoted
from tracer.dialects.lowering import Lowering
from tracer.meanings.algebra import numpy_values
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.indexing import TopK
from tracer.meanings.movement import BroadcastTo, with_size
from tracer.meanings.reduce import Cumulative, Norm, Reduce, Softmax
from tracer.steps.record import Ref

_PLAIN = "Sum Prod Max Min Amax Amin Ptp Nansum Nanprod Nanmax Nanmin All Any CountNonzero"
_FLOAT = "Mean Std Var Median Logsumexp Nanmean Nanstd Nanvar Nanmedian"
_TENSORFLOW = "sum prod max min all any mean std variance logsumexp euclidean_norm"
_FUNCTIONS = {
    "amax": "max",
    "amin": "min",
    "logsumexp": "log_sum_exp",
    "euclidean_norm": "l2",
    "variance": "var",
    "median": "mean_of_medians",
    "countnonzero": "count_nonzero",
}
_DTYPES = {"all": "bool", "any": "bool", "count_nonzero": "int32"}
# Keras sums narrow integers in 32 bits.
_WIDENED = {
    "bool": "int32",
    "int8": "int32",
    "int16": "int32",
    "uint8": "uint32",
    "uint16": "uint32",
}


def _short_name(op: Lowering) -> str:
    name = op.name.rpartition(".")[2].lower().removeprefix("reduce_")
    return _FUNCTIONS.get(name, name)


def _axes(op: Lowering, axes: Any) -> list[int] | None:
    return None if axes is None else ints_of(op, axes)


def _axes_or_all(op: Lowering, data: Ref, axes: Any) -> list[int]:
    """The axes of an op whose default is the last axis. An explicit None means all axes."""
    return [*range(op.rank(data))] if op.attr("axis", -1) is None else ints_of(op, axes)


@function(
    f"{ops(_PLAIN)} {ops(_FLOAT)}(x! axis=null keepdims=false dtype=null)",
    " ".join(f"tf.math.reduce_{name}" for name in _TENSORFLOW.split())
    + "(input_tensor! axis=null keepdims|keep_dims=false dtype=null)",
    'tf.math.count_nonzero(input! axis=null keepdims=false dtype="int64")',
)
def reduce(op: Lowering, data: Ref, axes: Any, keep: bool, dtype: Any) -> Ref:
    name = _short_name(op)
    if is_keras(op) and op.name[4:] in _FLOAT.split():
        (data,) = promoted(op, [data], "float32")
    elif is_keras(op) and name.endswith(("sum", "prod")):
        dtype = dtype or _WIDENED.get(data.fact.dtype or "")
    result = op.emit(Reduce(name, _axes(op, axes), keep, dtype or _DTYPES.get(name)), data)
    if name in ("min", "max") and (initial := op.attr("initial", None)) is not None:
        return applied(op, name, result, initial)
    return result


@function(
    ops("Argmax Argmin Nanargmax Nanargmin") + '(x! axis=null keepdims=false dtype="int32")',
    'tf.math.argmax tf.math.argmin(input! axis=0 keepdims=false output_type="int64")',
)
def arg_reduce(op: Lowering, data: Ref, axes: Any, keep: bool, dtype: str) -> Ref:
    return op.emit(Reduce(_short_name(op), _axes(op, axes), keep, dtype), data)


@function("ops.Average(x weights=null axis=null)")
def average(op: Lowering, data: Any, weights: Any, axes: Any) -> Ref:
    axes = _axes(op, axes)
    if weights is None:
        return op.emit(Reduce("mean", axes), *promoted(op, [data], "float32"))
    data, weights = promoted(op, [data, weights], "float32")
    if op.rank(weights) == op.rank(data):
        weights = op.emit(BroadcastTo(), weights, op.emit(ShapeOf(), data))
    elif axes and len(axes) == 1:
        weights = op.emit(PerChannel("add", axes[0], "weights"), filled_like(op, data, 0), weights)
    else:
        return op.emit(Reduce("weighted_mean", axes), data)
    terms = op.emit(Pointwise("mul"), data, weights), weights
    return op.emit(Pointwise("div"), *[op.emit(Reduce("sum", axes), one) for one in terms])


@function("ops.Moments tf.nn.moments(x! axes keepdims=false)")
def moments(op: Lowering, data: Ref, axes: Any, keep: bool) -> list[Ref]:
    return [op.emit(Reduce(name, ints_of(op, axes), keep), data) for name in ("mean", "var")]


@function(ops("Quantile Percentile Nanquantile Nanpercentile") + "(x q! axis=null keepdims=false)")
def quantile(op: Lowering, data: Any, points: Ref, axes: Any, keep: bool) -> list[Ref]:
    one = op.emit(Reduce("quantile", _axes(op, axes), keep), *promoted(op, [data], "float32"))
    return op.shaped(op.name, "*one; *points -> *points, *one", one, points)


@function(
    ops("Cumsum Cumprod Nancumsum Nancumprod")
    + "(x! axis=null dtype=null exclusive=false reverse=false)",
    "tf.math.cumsum tf.math.cumprod(x! axis=0 dtype=null exclusive=false reverse=false)",
)
def cumulative(op: Lowering, data: Ref, given: Any, dtype: str | None, *options: bool) -> Ref:
    data, axis = data_and_axis(op, data, given)
    dtype = dtype or ("int32" if data.fact.dtype == "bool" else data.fact.dtype)
    meaning = Cumulative(_short_name(op).replace("cum", ""), axis, *options)
    return op.emit(meaning, cast(op, data, dtype))


@function("ops.Softmax ops.LogSoftmax tf.nn.softmax tf.nn.log_softmax(x|logits axis=-1)")
def softmax(op: Lowering, given: Any, axes: Any) -> Ref:
    (data,) = promoted(op, [given], "float32")
    meaning = Softmax(_axes_or_all(op, data, axes), "log" in _short_name(op))
    return op.emit(meaning, data)


function("ops.Glu(x! axis=-1)")(gated)
shaped("ops.Sparsemax(x)", "... -> ...", floats=True)


@function("ops.Normalize(x axis=-1 order=2 epsilon=1e-7)")
def normalize(op: Lowering, given: Any, axes: Any, order: int, epsilon: float) -> Ref:
    (data,) = promoted(op, [given], "float32")
    axes = _axes_or_all(op, data, axes)
    if order == 2:
        return op.emit(Norm("l2", axes, epsilon**2), data)
    return op.emit(Norm(f"l{order}" if len(axes) == 1 else "matrix", axes, epsilon), data)


@function("ops.Norm tf.norm(x|tensor ord=null axis=null keepdims|keep_dims=false)")
def length(op: Lowering, given: Any, order: Any, axes: Any, keep: bool) -> Ref:
    """Over two axes, any order but "fro" is a matrix norm, for which we have no values."""
    (data,), axes = promoted(op, [given], "float32"), _axes(op, axes)
    is_vector = len(axes or data.fact.shape or ()) == 1 or (axes is None and not is_keras(op))
    is_plain = order in (None, "fro", "euclidean")
    name = "l2" if is_plain else f"l{order}" if is_vector else f"matrix {order}"
    return op.emit(Reduce(name, axes, keep), data)


@function("tf.math.l2_normalize(x! axis|dim=null epsilon=1e-12)")
def l2_normalize(op: Lowering, data: Ref, axes: Any, epsilon: float) -> Ref:
    return op.emit(Norm("l2", _axes(op, axes) or range(op.rank(data)), epsilon), data)


@function(
    "ops.LayerNorm(x! gamma!=null beta!=null axis=-1 epsilon=1e-7)",
    "ops.RMSNorm(x! scale!=null beta=null axis=-1 epsilon=1e-7)",
)
def norm(op: Lowering, data: Ref, scale: Any, bias: Any, axes: Any, epsilon: float) -> Ref:
    kind = "rms" if "rms" in _short_name(op) else "standard"
    if not op.node.attributes.get("rms_scaling"):
        op.ignore("rms_scaling")
    data = op.emit(Norm(kind, ints_of(op, axes), epsilon), data)
    rank = op.rank(data)
    normed = sorted(op.scope.axes(ints_of(op, axes), rank))
    for name, factor in (("mul", scale), ("add", bias)):
        if factor and normed == list(range(rank - op.rank(factor), rank)):
            data = op.emit(Pointwise(name), data, factor)
        elif factor:
            data = op.shaped(f"{name} along axes", "...; * -> ...", data, factor)[0]
    return data


@function(
    'ops.Sort ops.Argsort ops.Argpartition(x! axis direction="ASCENDING")',
    'tf.sort tf.argsort(values! axis=-1 direction="ASCENDING")',
)
def sort(op: Lowering, data: Ref, given: Any, direction: str) -> Ref:
    (data, axis), name = data_and_axis(op, data, given), _short_name(op)
    if name == "argpartition":
        return op.shaped(name, "... -> ...", data, dtypes=["int32"])[0]
    meaning = TopK(axis, direction == "DESCENDING", "int32")
    return op.emit_all(meaning, data, op.literal([op.shape(data)[axis]]))[name == "argsort"]


@function("ops.Diff(a! n=1 axis=-1)")
def diff(op: Lowering, data: Ref, times: int, given: int) -> list[Ref]:
    shape, axis = op.shape(data), data_and_axis(op, data, given)[1]
    shorter = with_size(shape, axis, dims.maximum(shape[axis] - times, 0))
    values = partial(numpy_values, "diff", (times, axis))
    return with_shapes(op, "diff", shorter, operands=[data], values=values)


@function("ops.Trapezoid(y axis=-1)")
def trapezoid(op: Lowering, data: Any, axis: int) -> Ref:
    return op.emit(Reduce("trapezoid", [axis]), *promoted(op, [data], "float32"))


@function(
    "ops.CategoricalCrossentropy tf.keras.backend.categorical_crossentropy(target output axis=-1)"
)
def crossentropy(op: Lowering, target: Any, output: Any, axis: int) -> Ref:
    terms = op.emit(Pointwise("crossentropy", broadcasts=False), *promoted(op, [target, output]))
    return op.emit(Reduce("sum", [axis]), terms)


@function(
    "ops.SparseCategoricalCrossentropy(target output! axis=-1)",
    "tf.nn.sparse_softmax_cross_entropy_with_logits(labels logits! axis=-1)",
)
def sparse_crossentropy(op: Lowering, _: Any, output: Ref, axis: int) -> Ref:
    return op.emit(Reduce("sparse_crossentropy", [axis]), output)
