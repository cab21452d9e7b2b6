"""Input pipelines: datasets and their iterators, queues, staging areas and readers."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state.handles import (
    instance,
    members,
    new_handle,
    only_changes_state,
    template,
    templates,
    unknown_member,
)
from tracer.dialects.tensorflow.state.items import stacked
from tracer.dialects.tensorflow.table import dialect
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

# In each name, "Dataset" replaces the star, or else is added at the end.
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


def _with_v2(names: str) -> list[str]:
    return [name + version for name in names.split() for version in ("", "V2")]


def _register_scalar(dtype: str, *names: str) -> None:
    dialect.shaped(" ".join(names), "-> ()", dtype, random=True)


_EFFECTS = [
    *_with_v2("QueueEnqueue QueueEnqueueMany QueueClose ReaderReset ReaderRestoreState"),
    *("MakeIterator", "DeleteIterator", "DeserializeIterator", "DeleteMultiDeviceIterator"),
    *("DatasetToTFRecord", "Stage", "StageClear"),
]
dialect.op(*_EFFECTS)(only_changes_state)

_register_scalar("bool", *_with_v2("QueueIsClosed"))
_register_scalar("int32", *_with_v2("QueueSize"), "StageSize")
_register_scalar("int64", *_with_v2("ReaderNumRecordsProduced ReaderNumWorkUnitsCompleted"))
_register_scalar("int64", "DatasetCardinality MultiDeviceIteratorInit")
_register_scalar("string", *_with_v2("ReaderSerializeState DatasetToGraph"))
_register_scalar(
    "string", "IteratorToStringHandle IteratorGetDevice MultiDeviceIteratorToStringHandle"
)
_register_scalar("resource", *_with_v2("Iterator IteratorFromStringHandle"))
_register_scalar("resource", "OneShotIterator AnonymousIterator AnonymousIteratorV3")
_register_scalar("resource", "MultiDeviceIterator MultiDeviceIteratorFromStringHandle")
_register_scalar("resource", "DummyMemoryCache DummySeedGenerator DummyIterationCounter")
_register_scalar("variant", "IteratorGetNextAsOptional WrapDatasetVariant UnwrapDatasetVariant")
for _name in _DATASETS.split():
    _register_scalar(
        "variant", _name.replace("*", "Dataset") if "*" in _name else f"{_name}Dataset"
    )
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


@dialect.op(*_with_v2("FIFOQueue PaddingFIFOQueue RandomShuffleQueue PriorityQueue"))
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
        return [unknown_member(op, handle, dtype) for dtype in dtypes]
    return [instance(op, one) for one in held]


@dialect.op(*_with_v2("QueueDequeue"))
def dequeue(op: Lowering) -> list[Ref]:
    return op.stated(*_components(op))


@dialect.op(*_with_v2("QueueDequeueMany QueueDequeueUpTo"))
def dequeue_batch(op: Lowering) -> list[Ref]:
    count = op.scope.count(op.sizes(op.input(1), 1)[0], "batch size")
    if "UpTo" in op.name:
        count = op.scope.data_size("batch", count)
    return op.stated(*[stacked(count, one) for one in _components(op)])


@dialect.op("Unstage", "StagePeek")
def unstage(op: Lowering) -> list[Ref]:
    return op.stated(*[template(op, dtype, None) for dtype in op.attr("dtypes")])


@dialect.op(*_with_v2("WholeFileReader TextLineReader FixedLengthRecordReader TFRecordReader"))
@dialect.op(*_with_v2("IdentityReader"))
def reader(op: Lowering) -> list[Ref]:
    return op.stated(new_handle(op, None, op.name.endswith("V2")))
