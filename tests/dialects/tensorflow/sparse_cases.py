"""One call of each op on sparse and ragged tensors, and on segments."""

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.dense_cases import IMAGE, X, each
from tests.dialects.tensorflow.single import (
    Case,
    Compiled,
    Made,
    Many,
    fed,
    floats,
    ints,
    long,
    texts,
)

F = floats
PLACES, SHAPE = fed(long([[0, 0], [0, 2], [2, 1]])), long([4, 5])
SPARSE = PLACES, F(3), SHAPE
COUNTED = PLACES, ints(3), SHAPE
SPLITS = fed(long([0, 1, 3]))
IDS = fed([0, 0, 2], np.int32)
CASES = [
    *each("SparseReorder SparseSoftmax SerializeSparse SerializeManySparse", *SPARSE),
    *each("AddSparseToTensorsMap AddManySparseToTensorsMap", *SPARSE),
    *each(
        "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseTensorDenseAdd",
        *SPARSE,
        F(4, 5),
    ),
    *each("SparseSparseMaximum SparseSparseMinimum", *SPARSE, *SPARSE),
    *each(
        "SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse", *SPARSE, [1]
    ),
    Case("SparseAdd", *SPARSE, *SPARSE, 0.0),
    Case("SparseAddGrad", F(3), PLACES, PLACES, PLACES),
    Case("SparseSlice", *SPARSE, long([0, 1]), long([2, 9])),
    Case("SparseSliceGrad", F(3), PLACES, long([0, 0]), PLACES),
    Case("SparseFillEmptyRows", *SPARSE, 0.0),
    *each("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", fed(long([0, 2])), F(3)),
    Case("SparseBincount", *COUNTED, 6, F(3)),
    Case("SetSize", *COUNTED),
    Case("SparseToDense", PLACES, SHAPE, F(3), 0.0),
    Case("SparseReshape", PLACES, SHAPE, long([2, -1, 2])),
    Case("SparseTensorDenseMatMul", *SPARSE, F(6, 4), adjoint_a=True, adjoint_b=True),
    Case("SparseConcat", *[Many([part] * 2) for part in SPARSE], concat_dim=-1),
    Case("SparseSplit", long(1), *SPARSE, num_split=3),
    Case(
        "SparseCrossV2", Many([PLACES]), Many([texts(3)]), Many([SHAPE]), Many([texts(4, 2)]), "x"
    ),
    Case(
        "SparseCrossHashed",
        *(Many([]), Many([]), Many([]), Many([texts(4, 2)]), long(9), False, long([1, 2])),
    ),
    Case("DenseToDenseSetOperation", ints(4, 2), ints(4, 3), set_operation="union"),
    Case("DenseToSparseSetOperation", ints(4, 2), *COUNTED, set_operation="union"),
    Case("SparseToSparseSetOperation", *COUNTED, *COUNTED, set_operation="union"),
    Case("EditDistance", *COUNTED, PLACES, ints(3), long([6, 3])),
    Case("DenseCountSparseOutput", ints(2, 3), X, binary_output=False),
    Case(
        "DeserializeSparse",
        Made(lambda: tf.io.serialize_sparse(tf.sparse.eye(3))),
        dtype=tf.float32,
    ),
    *each("SegmentSum SegmentProd SegmentMin SegmentMax SegmentMean", F(3, 4), IDS),
    Case("SegmentSum", F(3, 4), [0, 1, 5]),
    *[Compiled(f"Segment{kind}V2", F(3, 4), IDS, 5) for kind in ("Sum", "Prod", "Min", "Max")],
    *each(
        "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax",
        *(IMAGE, ints(2, 7), 5),
    ),
    Case("UnsortedSegmentJoin", texts(3, 4), IDS, 5),
    *[
        Case(f"SparseSegment{kind}{suffix}", F(4, 2), IDS, IDS, *[5] * bool(suffix))
        for kind in ("Sum", "Mean", "SqrtN")
        for suffix in ("", "WithNumSegments", "Grad", "GradV2")
    ],
    Case("RaggedRange", 0, fed([2, 5], np.int32), 1),
    Case("RaggedGather", Many([SPLITS]), F(3, 4), ints(5), OUTPUT_RAGGED_RANK=1),
    Case("RaggedGather", Many([SPLITS]), F(3, 4), ints(5, 3), OUTPUT_RAGGED_RANK=2),
    Case("RaggedTensorToSparse", Many([SPLITS]), F(3, 4)),
    *[
        Case("RaggedTensorToTensor", shape, F(3, 4), 0.0, Many(parts), row_partition_types=kinds)
        for shape in (-1, [-1, 6, -1])
        for parts, kinds in (
            ([SPLITS], ["ROW_SPLITS"]),
            ([long(5), long([0, 0, 2])], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]),
        )
    ],
    *[Case("RaggedTensorToVariant", Many([SPLITS]), F(3), batched_input=b) for b in (False, True)],
    Case("RaggedBincount", SPLITS, ints(3), 6, F(3)),
    Case("RaggedFillEmptyRows", long([0, 0, 2]), F(3), long(4), 0.0),
]
