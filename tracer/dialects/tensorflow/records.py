"""Parsers of Example protos and other records. Each kind of feature gives a group of results."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import (
    declared_fact,
    dialect,
    emit_results,
    shaped,
    sizes_vector,
)
from tracer.facts.fact import Fact, Shape
from tracer.steps.record import Ref

shaped("ParseTensor", "() -> *", "out_type=")
shaped("EncodeProto", "*b,_ -> *b", "string")


def _by_part(features: Sequence[Sequence[Fact]]) -> list[Fact]:
    """Orders results as TensorFlow does: every feature's first part, then every second part."""
    return list(chain.from_iterable(zip(*features)))


def _sparse(op: Lowering, types: str, batch: Shape, axes: int) -> list[Fact]:
    features = []
    for dtype in op.attr(types, ()):
        count = op.scope.data_size("values")
        dense = sizes_vector([*batch, *[op.scope.data_size("longest") for _ in range(axes)]])
        features.append([Fact("int64", (count, len(batch) + axes)), Fact(dtype, (count,)), dense])
    return _by_part(features)


def _dense(op: Lowering, types: str, shapes: str, batch: Shape, steps: bool = False) -> list[Fact]:
    facts = []
    for dtype, stated in zip(op.attr(types, ()), op.attr(shapes, ())):
        each = declared_fact(op, stated, dtype)
        outer = (*batch, op.scope.data_size("steps")) if steps else batch
        facts.append(each if each.shape is None else Fact(dtype, outer + each.shape))
    return facts


def _ragged(op: Lowering, prefix: str, batch: Shape, nested: bool = False) -> list[Fact]:
    features = []
    types = op.attr(f"{prefix}ragged_value_types", ()), op.attr(f"{prefix}ragged_split_types", ())
    for dtype, splits in zip(*types):
        parts = [Fact(dtype, (op.scope.data_size("values"),))]
        unused = () if prefix else (0,)  # the shape that each kernel gives for a single record
        parts.append(Fact(splits, (batch[0] + 1,) if batch else unused))
        features.append(parts + [Fact(splits, (op.scope.data_size("splits"),))] * nested)
    return _by_part(features)


def _batch(op: Lowering) -> Shape:
    if "Single" in op.name:
        return op.shape(op.input(0), 0)
    return op.shape(op.input(0), None if op.name.endswith("V2") else 1)


@dialect.op("ParseExample", "ParseExampleV2", "ParseSingleExample")
def parse_example(op: Lowering) -> list[Ref]:
    batch = _batch(op)
    dense = _dense(op, "Tdense", "dense_shapes", batch)
    return emit_results(op, *_sparse(op, "sparse_types", batch, 1), *dense, *_ragged(op, "", batch))


@dialect.op("ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample")
def parse_sequence_example(op: Lowering) -> list[Ref]:
    batch = _batch(op)
    lists = _dense(op, "feature_list_dense_types", "feature_list_dense_shapes", batch, steps=True)
    return emit_results(
        op,
        *_sparse(op, "context_sparse_types", batch, 1),
        *_dense(op, "Tcontext_dense", "context_dense_shapes", batch),
        *_ragged(op, "context_", batch),
        *_sparse(op, "feature_list_sparse_types", batch, 2),
        *lists,
        *[Fact("int64", batch) for _ in lists if "Single" not in op.name],
        *_ragged(op, "feature_list_", batch, nested=True),
    )


@dialect.op("DecodeCSV")
def decode_csv(op: Lowering) -> list[Ref]:
    records = op.fact(op.input(0))
    columns = [Fact(dtype, records.shape, None, records.cause) for dtype in op.attr("OUT_TYPE")]
    return emit_results(op, *columns)


@dialect.op("DecodeProtoV2")
def decode_proto(op: Lowering) -> list[Ref]:
    batch, types = op.shape(op.input(0)), op.attr("output_types", ())
    fields = [Fact(dtype, (*batch, op.scope.data_size("repeats", low=1))) for dtype in types]
    return emit_results(op, Fact("int32", (*batch, len(types))), *fields)
