"""Ops that reach outside the graph: summaries, files, functions, forests and other devices."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, shaped
from tracer.dims import CauseKind, least
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

shaped(
    "AudioSummary AudioSummaryV2 HistogramSummary ImageSummary MergeSummary ScalarSummary"
    " TensorSummary TensorSummaryV2 ReadFile GetSessionHandle",
    "-> ()",
    "string",
    random=True,
)
shaped("SummaryWriter GetSessionHandleV2 MutexV2", "-> ()", "resource", random=True)
shaped("MutexLock", "-> ()", "variant", random=True)
shaped("FakeQueue", "-> 2", "string", random=True)
shaped("SimpleMLCreateModelResource", "-> ()", "resource", random=True)
shaped("SimpleMLLoadModelFromPathWithHandle", "->", random=True)
shaped("Timestamp", "-> ()", "float64", random=True)
shaped("DeviceIndex", "-> ()", "int32", random=True)
shaped("MatchingFiles", "-> files?", "string", random=True)
shaped("DebugNanCount", "-> 1", "int64")
shaped("DebugNumericSummary", "-> figures?", "float64")
shaped("DebugNumericSummaryV2", "-> figures?", "output_dtype=float32")
shaped("GetSessionTensor", "-> *", "dtype=", random=True)
shaped("Recv _Recv _HostRecv", "-> *", "tensor_type=", random=True)
shaped("CrossReplicaSum CollectiveReduce CollectiveReduceV2 NcclAllReduce", "*s -> *s", random=True)
shaped(
    "Abort CloseSummaryWriter ConsumeMutexLock CreateSummaryDbWriter CreateSummaryFileWriter"
    " DeleteSessionTensor FlushSummaryWriter ImportEvent Send _Send _HostSend WriteAudioSummary"
    " WriteFile WriteGraphSummary WriteHistogramSummary WriteImageSummary WriteRawProtoSummary"
    " WriteScalarSummary WriteSummary",
    "->",
    random=True,
)


@dialect.op("SimpleMLInferenceOpWithHandle")
def decision_forest(op: Lowering) -> list[Ref]:
    """If the forest has no features of one kind, that operand is empty and has no batch size."""
    shapes = [op.shape(features, 2) for features in op.inputs(3)]
    batches = [rows for rows, columns in shapes if least(columns) >= 1]
    sizes = {"width": op.attr("dense_output_dim")} | ({"rows": batches[0]} if batches else {})
    return op.shaped(op.name, "-> rows?,width; labels?", dtypes=["float32", "string"], sizes=sizes)


@dialect.op("BatchFunction")
def batched_call(op: Lowering) -> list[Ref]:
    """The op batches requests together and splits the results, so one request sees a plain call."""
    op.ignore(*op.unread())
    return op.control.call(op.attr("f"), op.inputs())


@dialect.op("_DeviceRetval")
def device_result(op: Lowering) -> None:
    op.ignore("index")


@dialect.op("PyFunc", "PyFuncStateless", "EagerPyFunc")
def python_function(op: Lowering) -> list[Ref]:
    cause = op.scope.cause(CauseKind.UNSTATED, "it calls a Python function that is not in the file")
    return op.hidden(*[Fact(dtype, None, None, cause) for dtype in op.attr("Tout", ())])
