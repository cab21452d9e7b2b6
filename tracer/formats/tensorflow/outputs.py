"""How many results an op has, and where each named output arg starts among them.

`OUTPUT_ARGS` lists them as TensorFlow's op registry does. An entry is `Op Op: arg arg`, and an
indented line continues it. `arg*attribute` is a list whose length that attribute gives. Ops with
exactly one plain output are not listed, nor are those for TPU embeddings and boosted trees.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tracer.formats.limits import MOST_RESULTS
from tracer.ir.errors import InputError

OUTPUT_ARGS = """
Abort AccumulatorApplyGradient AccumulatorSetGlobalStep Assert AssignAddVariableOp
    AssignSubVariableOp AssignVariableOp AssignVariableXlaConcatND BarrierClose BarrierInsertMany
    CloseSummaryWriter ConsumeMutexLock ControlTrigger CreateSummaryDbWriter CreateSummaryFileWriter
    DatasetToTFRecord DeleteIterator DeleteMemoryCache DeleteMultiDeviceIterator
    DeleteRandomSeedGenerator DeleteSeedGenerator DeleteSessionTensor DeserializeIterator
    DestroyResourceOp DisableCopyOnRead DistributedSave ExperimentalDatasetToTFRecord
    FileSystemSetConfiguration FlushSummaryWriter ImportEvent InfeedEnqueue
    InfeedEnqueuePrelinearizedBuffer InfeedEnqueueTuple InitializeTable InitializeTableFromDataset
    InitializeTableFromTextFile InitializeTableFromTextFileV2 InitializeTableV2 LookupTableImport
    LookupTableImportV2 LookupTableInsert LookupTableInsertV2 LookupTableRemoveV2 MakeIterator
    MapClear MapStage MergeV2Checkpoints NoOp OrderedMapClear OrderedMapStage OutfeedEnqueue
    OutfeedEnqueueTuple PrintV2 QueueClose QueueCloseV2 QueueEnqueue QueueEnqueueMany
    QueueEnqueueManyV2 QueueEnqueueV2 ReaderReset ReaderResetV2 ReaderRestoreState
    ReaderRestoreStateV2 ResourceAccumulatorApplyGradient ResourceAccumulatorSetGlobalStep
    ResourceApplyAdaMax ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdagradDA
    ResourceApplyAdagradV2 ResourceApplyAdam ResourceApplyAdamWithAmsgrad ResourceApplyAddSign
    ResourceApplyCenteredRMSProp ResourceApplyFtrl ResourceApplyFtrlV2 ResourceApplyGradientDescent
    ResourceApplyKerasMomentum ResourceApplyMomentum ResourceApplyPowerSign
    ResourceApplyProximalAdagrad ResourceApplyProximalGradientDescent ResourceApplyRMSProp
    ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul
    ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub
    ResourceScatterNdUpdate ResourceScatterSub ResourceScatterUpdate ResourceSparseApplyAdadelta
    ResourceSparseApplyAdagrad ResourceSparseApplyAdagradDA ResourceSparseApplyAdagradV2
    ResourceSparseApplyCenteredRMSProp ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2
    ResourceSparseApplyKerasMomentum ResourceSparseApplyMomentum ResourceSparseApplyProximalAdagrad
    ResourceSparseApplyProximalGradientDescent ResourceSparseApplyRMSProp ResourceStridedSliceAssign
    RngSkip Save SaveDataset SaveSlices SaveV2 SdcaShrinkL1 Send ShutdownDistributedTPU
    SparseAccumulatorApplyGradient StackClose StackCloseV2 Stage StageClear
    StatsAggregatorSetSummaryWriter StoreMinibatchStatisticsInFdo SyncDevice TPUReplicateMetadata
    TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3 WriteAudioSummary WriteFile
    WriteGraphSummary WriteHistogramSummary WriteImageSummary WriteRawProtoSummary
    WriteScalarSummary WriteSummary _DeviceRetval _HostSend _Retval _Send:
AllCandidateSampler FixedUnigramCandidateSampler LearnedUnigramCandidateSampler
    LogUniformCandidateSampler ThreadUnsafeUnigramCandidateSampler UniformCandidateSampler:
    sampled_candidates true_expected_count sampled_expected_count
AnonymousIteratorV2 AnonymousMemoryCache AnonymousMultiDeviceIterator AnonymousRandomSeedGenerator
    AnonymousSeedGenerator: handle deleter
ApproxTopK TopK TopKV2: values indices
BarrierTakeMany: indices keys values*component_types
Batch: batched_tensors*T batch_index id
BatchFunction: out_tensors*Tout
BatchNormWithGlobalNormalizationGrad: dx dm dv db dg
BatchSelfAdjointEigV2 Eig SelfAdjointEigV2: e v
BatchSvd Svd XlaSvd: s u v
BlockLSTM BlockLSTMV2 LSTMBlockCell: i cs f o ci co h
BlockLSTMGrad BlockLSTMGradV2: x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad
    b_grad
BroadcastGradientArgs: r0 r1
CSRSparseMatrixComponents: row_ptrs col_inds values
CSRSparseMatrixToSparseTensor: indices values dense_shape
CTCBeamSearchDecoder: decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths
    log_probability
CTCGreedyDecoder: decoded_indices decoded_values decoded_shape log_probability
CTCLoss CTCLossV2: loss gradient
Case EagerPyFunc If PartitionedCall PyFunc PyFuncStateless RemoteCall StatefulPartitionedCall
    StatelessCase StatelessIf SymbolicGradient TPUPartitionedCall XlaCallModule XlaIf _If:
    output*Tout
CollectiveAssignGroupV2: group_size group_key
CombinedNonMaxSuppression: nmsed_boxes nmsed_scores nmsed_classes valid_detections
CompositeTensorVariantToComponents: components*Tcomponents
ComputeAccidentalHits: indices ids weights
ConcatOffset: offset*N
ConvertToCooTensor: row_ids col_ids gains
ConvertToListOfSparseCoreCooTensors: row_ids_list*num_sc_per_chip col_ids_list*num_sc_per_chip
    gains_list*num_sc_per_chip
ConvertToSparseCoreCsrWrappedCooTensor: row_pointers sorted_sample_ids sorted_token_ids sorted_gains
    row_pointers_unpadded_size ids_unpadded_size num_minibatches_per_sc
CudnnRNN: output output_h output_c reserve_space
CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3: input_backprop input_h_backprop
    input_c_backprop params_backprop
CudnnRNNParamsToCanonical: weights*num_params biases*num_params
CudnnRNNParamsToCanonicalV2: weights*num_params_weights biases*num_params_biases
CudnnRNNV2 CudnnRNNV3: output output_h output_c reserve_space host_reserved
DatasetToSingleElement GetElementAtIndex IteratorGetNext IteratorGetNextSync
    MultiDeviceIteratorGetNextFromShard OptionalGetValue ReduceDataset UncompressElement:
    components*output_types
DecodeCSV: output*OUT_TYPE
DecodeProtoV2: sizes values*output_types
DecodeWav: audio sample_rate
DenseCountSparseOutput RaggedCountSparseOutput SparseCountSparseOutput: output_indices output_values
    output_dense_shape
DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation: result_indices
    result_values result_shape
DeserializeManySparse DeserializeSparse TakeManySparseFromTensorsMap: sparse_indices sparse_values
    sparse_shape
DynamicPartition: outputs*num_partitions
FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient: backprops_wrt_input
    backprop_wrt_min backprop_wrt_max
For IdentityN StatelessWhile While XlaOptimizationBarrier XlaWhile _While: output*T
FractionalAvgPool FractionalMaxPool: output row_pooling_sequence col_pooling_sequence
FusedBatchNorm FusedBatchNormV2: y batch_mean batch_variance reserve_space_1 reserve_space_2
FusedBatchNormGrad FusedBatchNormGradV2: x_backprop scale_backprop offset_backprop reserve_space_3
    reserve_space_4
FusedBatchNormGradV3: x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5
FusedBatchNormV3 _FusedBatchNormEx: y batch_mean batch_variance reserve_space_1 reserve_space_2
    reserve_space_3
GRUBlockCell: r u c h
GRUBlockCellGrad: d_x d_h_prev d_c_bar d_r_bar_u_bar
GenerateBoundingBoxProposals: rois roi_probabilities
GenerateVocabRemapping: remapping num_present
GetMinibatchSplitsWithPhysicalReplica: sorted_row_ids sorted_col_ids sorted_gains splits id_counts
    max_ids max_uniques
GetMinibatchesInCsrWithPhysicalReplica: row_pointers sorted_sample_ids sorted_token_ids sorted_gains
    row_pointers_unpadded_size ids_unpadded_size num_minibatches_per_physical_sparse_core
GetStatsFromListOfSparseCoreCooTensors: max_ids_per_sparse_core max_unique_ids_per_sparse_core
InfeedDequeueTuple OutfeedDequeueTuple OutfeedDequeueTupleV2: outputs*dtypes
IsotonicRegression: output segments
LSTMBlockCellGrad: cs_prev_grad dicfo wci_grad wcf_grad wco_grad
ListDiff: out idx
LogMatrixDeterminant: sign log_abs_determinant
LookupTableExport LookupTableExportV2 ReaderReadUpTo ReaderReadUpToV2: keys values
Lu: lu p
MapDefun: output*output_types
MapPeek MapUnstage OrderedMapPeek OrderedMapUnstage StagePeek Unstage _ReadVariablesOp:
    values*dtypes
MapUnstageNoKey OrderedMapUnstageNoKey: key values*dtypes
MaxPoolWithArgmax: output argmax
Merge RefMerge: output value_index
NearestNeighbors: nearest_center_indices nearest_center_distances
NonMaxSuppressionV4: selected_indices valid_outputs
NonMaxSuppressionV5: selected_indices selected_scores valid_outputs
ParseExample: sparse_indices*Nsparse sparse_values*sparse_types sparse_shapes*Nsparse
    dense_values*Tdense
ParseExampleV2: sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse
    dense_values*Tdense ragged_values*ragged_value_types ragged_row_splits*ragged_split_types
ParseSequenceExample: context_sparse_indices*Ncontext_sparse
    context_sparse_values*context_sparse_types context_sparse_shapes*Ncontext_sparse
    context_dense_values*Tcontext_dense feature_list_sparse_indices*Nfeature_list_sparse
    feature_list_sparse_values*feature_list_sparse_types
    feature_list_sparse_shapes*Nfeature_list_sparse
    feature_list_dense_values*feature_list_dense_types
    feature_list_dense_lengths*Nfeature_list_dense
ParseSequenceExampleV2: context_sparse_indices*Ncontext_sparse
    context_sparse_values*context_sparse_types context_sparse_shapes*Ncontext_sparse
    context_dense_values*Tcontext_dense context_ragged_values*context_ragged_value_types
    context_ragged_row_splits*context_ragged_split_types
    feature_list_sparse_indices*Nfeature_list_sparse
    feature_list_sparse_values*feature_list_sparse_types
    feature_list_sparse_shapes*Nfeature_list_sparse
    feature_list_dense_values*feature_list_dense_types
    feature_list_dense_lengths*Nfeature_list_dense
    feature_list_ragged_values*feature_list_ragged_value_types
    feature_list_ragged_outer_splits*feature_list_ragged_split_types
    feature_list_ragged_inner_splits*feature_list_ragged_split_types
ParseSingleExample: sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse
    dense_values*Tdense
ParseSingleSequenceExample: context_sparse_indices*Ncontext_sparse
    context_sparse_values*context_sparse_types context_sparse_shapes*Ncontext_sparse
    context_dense_values*Tcontext_dense feature_list_sparse_indices*Nfeature_list_sparse
    feature_list_sparse_values*feature_list_sparse_types
    feature_list_sparse_shapes*Nfeature_list_sparse
    feature_list_dense_values*feature_list_dense_types
Qr: q r
QuantizeAndDequantizeV4Grad: input_backprop input_min_backprop input_max_backprop
QuantizeDownAndShrinkRange QuantizeV2 QuantizedConcat QuantizedReshape Requantize
    RequantizePerChannel: output output_min output_max
QuantizedAdd QuantizedMul: z min_z max_z
QuantizedAvgPool QuantizedConv2D QuantizedConv2DAndRelu QuantizedConv2DAndReluAndRequantize
    QuantizedConv2DAndRequantize QuantizedConv2DPerChannel QuantizedConv2DWithBias
    QuantizedConv2DWithBiasAndRelu QuantizedConv2DWithBiasAndReluAndRequantize
    QuantizedConv2DWithBiasAndRequantize QuantizedConv2DWithBiasSignedSumAndReluAndRequantize
    QuantizedConv2DWithBiasSumAndRelu QuantizedConv2DWithBiasSumAndReluAndRequantize
    QuantizedDepthwiseConv2D QuantizedDepthwiseConv2DWithBias
    QuantizedDepthwiseConv2DWithBiasAndRelu QuantizedDepthwiseConv2DWithBiasAndReluAndRequantize
    QuantizedMaxPool: output min_output max_output
QuantizedBatchNormWithGlobalNormalization: result result_min result_max
QuantizedBiasAdd: output min_out max_out
QuantizedInstanceNorm: y y_min y_max
QuantizedMatMul QuantizedMatMulWithBias QuantizedMatMulWithBiasAndRelu
    QuantizedMatMulWithBiasAndReluAndRequantize QuantizedMatMulWithBiasAndRequantize: out min_out
    max_out
QuantizedRelu QuantizedRelu6 QuantizedReluX: activations min_activations max_activations
QuantizedResizeBilinear: resized_images out_min out_max
QueueDequeue QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2 QueueDequeueV2:
    components*component_types
RaggedCross: output_values output_row_splits
RaggedFillEmptyRows: output_value_rowids output_values empty_row_indicator reverse_index_map
RaggedFillEmptyRowsGrad SparseFillEmptyRowsGrad: d_values d_default_value
RaggedGather: output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values
RaggedRange: rt_nested_splits rt_dense_values
RaggedTensorFromVariant: output_nested_splits*output_ragged_rank output_dense_values
RaggedTensorToSparse: sparse_indices sparse_values sparse_dense_shape
ReadVariableXlaSplitND XlaSplitND: outputs*N
ReaderRead ReaderReadV2: key value
RefSwitch Switch: output_false output_true
RequantizationRange RequantizationRangePerChannel: output_min output_max
RestoreV2: tensors*dtypes
SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox: begin
    size bboxes
SdcaOptimizer SdcaOptimizerV2: out_example_state_data out_delta_sparse_weights*num_sparse_features
    out_delta_dense_weights*num_dense_features
ShapeN _ListToArray: output*N
SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits: loss backprop
SortListOfSparseCoreCooTensors: sorted_row_ids sorted_col_ids sorted_gains id_counts
SparseAccumulatorTakeGradient StringSplit StringSplitV2: indices values shape
SparseAdd: sum_indices sum_values sum_shape
SparseAddGrad: a_val_grad b_val_grad
SparseConcat SparseCross SparseCrossHashed SparseCrossV2 SparseReduceMaxSparse SparseReduceSumSparse
    SparseSlice: output_indices output_values output_shape
SparseFillEmptyRows: output_indices output_values empty_row_indicator reverse_index_map
SparseReorder SparseSparseMaximum SparseSparseMinimum: output_indices output_values
SparseReshape: output_indices output_shape
SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2 SparseSegmentSumGradV2: output
    sorted_unique_indices
SparseSplit: output_indices*num_split output_values*num_split output_shape*num_split
Split SplitV: output*num_split
StatelessRandomGetKeyCounter: key counter
StatelessRandomGetKeyCounterAlg: key counter alg
StringNGrams: ngrams ngrams_splits
TPUAnnotateTensorsWithDynamicShape TPUCopyWithDynamicShape: tpu_tensors*T
TPUPartitionedOutput TPUPartitionedOutputV2: output*num_splits
TPUReplicatedOutput: outputs*num_replicas
TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3: value lengths
TensorArrayGradV3 TensorArrayGradWithShape: grad_handle flow_out
TensorArrayV3: handle flow
TensorListConcat TensorListConcatV2: tensor lengths
TensorListPopBack: output_handle tensor
UnicodeDecode: row_splits char_values
UnicodeDecodeWithOffsets: row_splits char_values char_to_byte_starts
Unique UniqueV2: y idx
UniqueWithCounts UniqueWithCountsV2: y idx count
Unpack: output*num
XlaCustomCallV2: results*result_dtypes
XlaHostCompute: outputs*Toutputs
XlaKeyValueSort: sorted_keys sorted_values
XlaLaunch: results*Tresults
XlaRngBitGenerator: output_key output
XlaSelfAdjointEig: w v
XlaVariadicReduceV2 XlaVariadicSort: outputs*T
_ArrayToList: output*out_types
_FusedBatchNormGradEx: x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5
    side_input_backprop*num_side_inputs
_FusedQuantizedConv2D _FusedQuantizedDepthwiseConv2D: device_outputs*Tdevice_outputs
    host_outputs*Thost_outputs
_SwitchN: outputs*num_outs
_VarHandlesOp: resources*N
"""


# Each arg's name, and the attribute that gives its length ("" for a single tensor).
Args: TypeAlias = tuple[tuple[str, str], ...]


def builtin_output_args() -> dict[str, Args]:
    """The output args of TensorFlow's own ops."""
    table: dict[str, Args] = {}
    for entry in OUTPUT_ARGS.replace("\n    ", " ").strip().splitlines():
        ops, _, spelled = entry.partition(":")
        args = tuple(arg.partition("*")[::2] for arg in spelled.split())
        table.update(dict.fromkeys(ops.split(), args))
    return table


def output_args_of(op_defs: Iterable[Any]) -> dict[str, Args]:
    """The args of the ops that a file defines itself: its functions, and its own op list."""
    return {
        op.name: tuple((arg.name, arg.number_attr or arg.type_list_attr) for arg in op.output_arg)
        for op in op_defs
    }


def result_positions(
    name: str, args: Args, attributes: Mapping[str, Any]
) -> tuple[dict[str, int], int]:
    """The first result of each arg, and the number of results. An absent length is zero."""
    starts, count = {}, 0
    for arg, counter in args:
        starts[arg] = count
        length = attributes.get(counter, 0) if counter else 1
        if isinstance(length, list):
            length = len(length)
        if not isinstance(length, int) or not 0 <= length <= MOST_RESULTS:
            raise InputError(f"node {name} cannot have {counter} = {length!r:.40} outputs")
        count += length
    return starts, count
