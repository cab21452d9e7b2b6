"""Input pipelines: datasets and their iterators, queues, staging areas and readers."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state.handles import (
    effect,
    instance,
    members,
    new_handle,
    template,
    templates,
    unseen,
)
from tracer.dialects.tensorflow.state.items import stacked
from tracer.dialects.tensorflow.table import dialect
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

# "Dataset" stands at the star, or else at the end.
_DATASETS = """
    AssertCardinality AssertNext AssertPrev AutoShard Batch Batch*V2 BytesProducedStats CSV CSV*V2
    Cache Cache*V2 ChooseFastestBranch ChooseFastest Concatenate DataService DataService*V2
    DataService*V3 DataService*V4 *FromGraph DenseToSparseBatch DirectedInterleave
    FilterByLastComponent Filter Finalize FixedLengthRecord FixedLengthRecord*V2 FlatMap Generator
    GlobalShuffle GroupByReducer GroupByWindow IgnoreErrors IndexFlatMap Interleave LMDB
    LatencyStats LegacyParallelInterleave*V2 List ListSnapshotChunks Load MapAndBatch Map
    MatchingFiles MaxIntraOpParallelism Model NonSerializable Optimize Optimize*V2 Options
    PaddedBatch PaddedBatch*V2 ParallelBatch ParallelFilter ParallelInterleave ParallelInterleave*V2
    ParallelInterleave*V3 ParallelInterleave*V4 ParallelMap ParallelMap*V2 ParseExample
    ParseExample*V2 Prefetch PrivateThreadPool Random Random*V2 Range Rebatch Rebatch*V2 Repeat
    Rewrite Sampling Save*V2 Scan SetStatsAggregator Shard ShuffleAndRepeat ShuffleAndRepeat*V2
    Shuffle Shuffle*V2 Shuffle*V3 Skip Sleep SlidingWindow SnapshotChunk Snapshot Snapshot*Reader
    Snapshot*V2 SnapshotNested*Reader SparseTensorSlice Sql TFRecord TFRecord*V2 Take TakeWhile
    Tensor TensorSlice TextLine ThreadPool Unbatch Unique WeightedFlatMap Window Zip
"""


def _both(names: str) -> list[str]:
    return [name + version for name in names.split() for version in ("", "V2")]


def _scalar(dtype: str, *names: str) -> None:
    dialect.shaped(" ".join(names), "-> ()", dtype, random=True)


_EFFECTS = [
    *_both("QueueEnqueue QueueEnqueueMany QueueClose ReaderReset ReaderRestoreState"),
    *("MakeIterator", "DeleteIterator", "DeserializeIterator", "DeleteMultiDeviceIterator"),
    *("DatasetToTFRecord", "Stage", "StageClear"),
]
dialect.op(*_EFFECTS)(effect)

_scalar("bool", *_both("QueueIsClosed"))
_scalar("int32", *_both("QueueSize"), "StageSize")
_scalar("int64", *_both("ReaderNumRecordsProduced ReaderNumWorkUnitsCompleted"))
_scalar("int64", "DatasetCardinality MultiDeviceIteratorInit")
_scalar("string", *_both("ReaderSerializeState DatasetToGraph"))
_scalar("string", "IteratorToStringHandle IteratorGetDevice MultiDeviceIteratorToStringHandle")
_scalar("resource", *_both("Iterator IteratorFromStringHandle"))
_scalar("resource", "OneShotIterator AnonymousIterator AnonymousIteratorV3")
_scalar("resource", "MultiDeviceIterator MultiDeviceIteratorFromStringHandle")
_scalar("resource", "DummyMemoryCache DummySeedGenerator DummyIterationCounter")
_scalar("variant", "IteratorGetNextAsOptional WrapDatasetVariant UnwrapDatasetVariant")
for _name in _DATASETS.split():
    _scalar("variant", _name.replace("*", "Dataset") if "*" in _name else f"{_name}Dataset")
dialect.shaped("AnonymousIteratorV2", "-> (); ()", "resource", "variant", random=True)
dialect.shaped("SerializeIterator", "-> parts?", "variant", random=True)
dialect.shaped("ReaderRead ReaderReadV2", "-> (); ()", "string", random=True)
dialect.shaped(
    "ReaderReadUpTo ReaderReadUpToV2", "*; *; [n] -> records <= n; records", "string", random=True
)


@dialect.op("IteratorGetNext", "IteratorGetNextSync", "MultiDeviceIteratorGetNextFromShard")
@dialect.op("DatasetToSingleElement", "ReduceDataset")
def next_element(op: Lowering) -> list[Ref]:
    return op.stated(*[instance(op, one) for one in templates(op, "output_types", "output_shapes")])


@dialect.op(*_both("FIFOQueue PaddingFIFOQueue RandomShuffleQueue PriorityQueue"))
def queue(op: Lowering) -> list[Ref]:
    held = [Fact("int64", ())] if op.name.startswith("Priority") else []  # the priority itself
    if "component_types" in op.node.attributes:
        held += templates(op, "component_types", "shapes")
    return op.stated(new_handle(op, tuple(held), op.name.endswith("V2")))


def _components(op: Lowering) -> list[Fact]:
    handle, dtypes = op.input(0), op.attr("component_types")
    op.ignore("timeout_ms")
    held = members(op, handle)
    if len(held) != len(dtypes):
        return [unseen(op, handle, dtype) for dtype in dtypes]
    return [instance(op, one) for one in held]


@dialect.op(*_both("QueueDequeue"))
def dequeue(op: Lowering) -> list[Ref]:
    return op.stated(*_components(op))


@dialect.op(*_both("QueueDequeueMany QueueDequeueUpTo"))
def dequeue_batch(op: Lowering) -> list[Ref]:
    count = op.scope.count(op.sizes(op.input(1), 1)[0], "batch size")
    if "UpTo" in op.name:
        count = op.scope.data_size("batch", count)
    return op.stated(*[stacked(count, one) for one in _components(op)])


@dialect.op("Unstage", "StagePeek")
def unstage(op: Lowering) -> list[Ref]:
    return op.stated(*[template(op, dtype, None) for dtype in op.attr("dtypes")])


@dialect.op(*_both("WholeFileReader TextLineReader FixedLengthRecordReader TFRecordReader"))
@dialect.op(*_both("IdentityReader"))
def reader(op: Lowering) -> list[Ref]:
    return op.stated(new_handle(op, None, op.name.endswith("V2")))
