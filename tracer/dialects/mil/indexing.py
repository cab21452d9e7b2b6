"""Gathers, scatters, selections and random draws."""

from __future__ import annotations

from functools import partial
from math import inf

from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import IOS17, Arguments, rule
from tracer.meanings.indexing import (
    Gather,
    GatherElements,
    GatherND,
    NonZero,
    OneHot,
    ScatterElements,
    ScatterND,
    TopK,
)
from tracer.meanings.recurrent import reversed_sequences
from tracer.steps.record import Ref

# For each random op: the argument whose type its result has.
_DRAWS = {"random_bernoulli": "prob", "random_normal": "mean", "random_uniform": "low"}


@rule("argsort")
def argsort(op: Lowering, given: Arguments) -> Ref:
    axis, descends = given.integer("axis", -1), not given.flag("ascending")
    return idioms.sorting_order(op, given["x"], axis, descends)


@rule("reverse_sequence")
def reverse_sequence(op: Lowering, given: Arguments) -> list[Ref]:
    axes = given.integer("batch_axis", 0), given.integer("seq_axis", 0)
    values = partial(reversed_sequences, *axes)
    return given.shaped("reverse_sequence", "... -> ...", "x", "lengths", values=values)


@rule("gather")
def gather(op: Lowering, given: Arguments) -> Ref:
    """An index that is out of range gives an undefined result, unless the op validates it."""
    how = given.integer("axis", 0), given.integer("batch_dims", 0), given.flag("validate_indices")
    return op.emit(Gather(*how), given["x"], given["indices"])


@rule("gather_along_axis")
def gather_along_axis(op: Lowering, given: Arguments) -> Ref:
    op.ignore("validate_indices")
    return op.emit(GatherElements(given.integer("axis", 0)), given["x"], given["indices"])


@rule("gather_nd")
def gather_nd(op: Lowering, given: Arguments) -> Ref:
    op.ignore("validate_indices")
    return op.emit(GatherND(given.integer("batch_dims", 0)), given["x"], given["indices"])


@rule("scatter", "scatter_along_axis", "scatter_nd")
def scatter(op: Lowering, given: Arguments) -> Ref:
    op.ignore("validate_indices")
    data, indices, updates = given["data"], given["indices"], given["updates"]
    axis, reduction = given.integer("axis", 0), given.text("mode", "add").replace("update", "none")
    if op.name == "scatter":
        return idioms.scattered_slices(op, data, indices, updates, axis, reduction)
    meaning = ScatterND(reduction) if op.name == "scatter_nd" else ScatterElements(axis, reduction)
    return op.emit(meaning, data, indices, updates)


@rule("topk")
def top_k(op: Lowering, given: Arguments) -> list[Ref]:
    op.ignore("return_indices")
    if op.node.attributes.get("sort"):  # TopK is always sorted, so sort=False stays unread
        op.ignore("sort")
    dtype = given.dtype("output_indices_dtype", "int32")
    meaning = TopK(given.integer("axis", -1), not given.flag("ascending"), dtype)
    return op.emit_all(meaning, given["x"], given.get("k") or op.literal(1))


@rule("one_hot")
def one_hot(op: Lowering, given: Arguments) -> Ref:
    on = given.get("on_value") or op.literal(1, "int32")
    off = given.get("off_value") or op.literal(0, on.fact.dtype)
    meaning = OneHot(given.integer("axis", -1))
    return op.emit(meaning, given["indices"], given["one_hot_vector_size"], on, off)


@rule("band_part")
def band_part(op: Lowering, given: Arguments) -> list[Ref]:
    below, above = (
        n if (n := given.integer(side, -1)) >= 0 else inf for side in ("lower", "upper")
    )
    return idioms.banded(op, given["x"], -below, above)


@rule("non_zero")
def non_zero(op: Lowering, given: Arguments) -> Ref:
    return op.emit(NonZero("int32", count_first=True), given["x"])


@rule("sliding_windows")
def sliding_windows(op: Lowering, given: Arguments) -> list[Ref]:
    how = given.integer("axis"), given.integer("size"), given.integer("stride", 1)
    return idioms.sliding_windows(op, given["x"], *how)


@rule("non_maximum_suppression")
def suppression(op: Lowering, given: Arguments) -> list[Ref]:
    """The results are padded to max_boxes."""
    if op.node.version >= IOS17:
        signature = "N, 4, B; N, C, B; [most] -> N, 4, most; N, C, most; N, most"
    else:
        signature = "N, B, 4; N, B, C; [most] -> N, most, 4; N, most, C; N, most; N"
    return given.shaped("nms", signature, "boxes", "scores", "max_boxes", dtypes=(0, 1, "int32"))


@rule(*_DRAWS)
def draw(op: Lowering, given: Arguments) -> list[Ref]:
    typical = given.get(_DRAWS[op.name])
    dtypes = [typical.fact.dtype if typical else "float32"]
    return given.shaped(op.name, "[*shape] -> *shape", "shape", dtypes=dtypes, random=True)


@rule("random_categorical")
def categorical(op: Lowering, given: Arguments) -> list[Ref]:
    sizes = {"draws": given.integer("size", 1)}
    return given.shaped("multinomial", "..., _ -> ..., draws", "x", sizes=sizes, random=True)
