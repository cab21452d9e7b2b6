"""Counts what a runtime checks in the whole file, even in subgraphs that are not traced."""

from __future__ import annotations

from collections import Counter

from tracer.formats.tflite.enums import DTYPES
from tracer.formats.tflite.operators import read_code
from tracer.formats.tflite.schema import SLOT
from tracer.ir.graph import Demands
from tracer.wire.flatbuffer import FlatTable

_SHAPE, _VARIANT = SLOT["Tensor.shape"], DTYPES.index("variant")


def demands(root: FlatTable, main: int) -> Demands:
    codes = map(read_code, root.tables(SLOT["Model.operator_codes"]))
    ops = [(code.op, code.version) for code in codes if not code.is_custom]
    graphs = [one.tables(SLOT["SubGraph.tensors"]) for one in root.tables(SLOT["Model.subgraphs"])]
    counts = Counter[str]()
    for tensor in (tensor for tensors in graphs for tensor in tensors):
        counts["count of variable tensors"] += tensor.scalar(SLOT["Tensor.is_variable"], "?")
        counts["count of variant tensors"] += tensor.scalar(SLOT["Tensor.type"], "B") == _VARIANT
        counts["count of tensors quantised along no axis"] += _lacks_quantised_axis(tensor)
    tensors = {str(index): tensor for index, tensor in enumerate(graphs[main])}
    sizes = {id: tensor.numbers(_SHAPE, "i") for id, tensor in tensors.items()}
    sparse = {id for id, tensor in tensors.items() if tensor.has(SLOT["Tensor.sparsity"])}
    return Demands(counts, ops, sizes, sparse)


def _lacks_quantised_axis(tensor: FlatTable) -> bool:
    table = tensor.table(SLOT["Tensor.quantization"])
    axis = table.scalar(SLOT["QuantizationParameters.quantized_dimension"], "i") if table else 0
    if table is None or not axis or not table.blob(SLOT["QuantizationParameters.scale"], 4):
        return False
    return axis < 0 or 0 < len(tensor.numbers(_SHAPE, "i")) <= axis
