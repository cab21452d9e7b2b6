"""The parts of Model.proto, FeatureTypes.proto and MIL.proto that a trace reads."""

from tracer.formats.coreml.network_schema import NETWORK
from tracer.wire.protobuf import ProtoSchema

_MODEL = """
Model: 1 int32 specificationVersion, 2 Description description,
    200 PipelineHolder pipelineClassifier oneof=kind,
    201 PipelineHolder pipelineRegressor oneof=kind, 202 Pipeline pipeline oneof=kind,
    303 Network neuralNetworkRegressor oneof=kind,
    403 Classifier neuralNetworkClassifier oneof=kind, 500 Network neuralNetwork oneof=kind,
    502 Program mlProgram oneof=kind, 610 Suppression nonMaximumSuppression oneof=kind, {others}
PipelineHolder: 1 Pipeline pipeline
Pipeline: 1 Model* models, 2 string* names
Suppression: 1 PickTop pickTop, 100 Texts stringClassLabels, 101 Numbers int64ClassLabels,
    110 double iouThreshold, 111 double confidenceThreshold, 200 string confidenceInputFeatureName,
    201 string coordinatesInputFeatureName, 202 string iouThresholdInputFeatureName,
    203 string confidenceThresholdInputFeatureName, 210 string confidenceOutputFeatureName,
    211 string coordinatesOutputFeatureName
PickTop: 1 bool perClass
Texts: 1 string* vector
Numbers: 1 int64* vector
Metadata: 1 bytes shortDescription, 2 bytes versionString, 3 bytes author, 4 bytes license,
    100 Entry* userDefined
Entry: 1 string key, 2 string value
Description: 1 Feature* input, 10 Feature* output, 11 string predictedFeatureName,
    12 string predictedProbabilitiesName, 20 Signature* functions, 21 string defaultFunctionName,
    100 Metadata metadata
Signature: 1 string name, 2 Feature* input, 3 Feature* output
Feature: 1 string name, 2 bytes shortDescription, 3 FeatureType type
FeatureType: 1 Empty int64Type oneof=kind, 2 Empty doubleType oneof=kind,
    3 Empty stringType oneof=kind, 4 Image imageType oneof=kind, 5 Array multiArrayType oneof=kind,
    6 Empty dictionaryType oneof=kind, 7 Sequence sequenceType oneof=kind,
    1000 bool isOptional
Image: 1 int64 width, 2 int64 height, 3 int32 colorSpace, 21 ImageSizes enumeratedSizes,
    31 ImageRange imageSizeRange
ImageSizes: 1 ImageSize* sizes
ImageSize: 1 uint64 width, 2 uint64 height
ImageRange: 1 SizeRange widthRange, 2 SizeRange heightRange
Array: 1 int64* shape, 2 int32 dataType, 21 Shapes enumeratedShapes, 31 ShapeRange shapeRange,
    41 int32 intDefaultValue, 51 float floatDefaultValue, 61 double doubleDefaultValue
Shapes: 1 Shape* shapes
Shape: 1 int64* shape
ShapeRange: 1 SizeRange* sizeRanges
SizeRange: 1 uint64 lowerBound, 2 int64 upperBound
Sequence: 3 Empty stringType
Empty:
"""

# The kinds of model that show only their interface. Their messages stay bytes.
_OTHER_KINDS = """
    300 glmRegressor, 301 supportVectorRegressor, 302 treeEnsembleRegressor,
    304 bayesianProbitRegressor, 400 glmClassifier, 401 supportVectorClassifier,
    402 treeEnsembleClassifier, 404 kNearestNeighborsClassifier, 501 itemSimilarityRecommender,
    555 customModel, 556 linkedModel, 560 classConfidenceThresholding, 600 oneHotEncoder,
    601 imputer, 602 featureVectorizer, 603 dictVectorizer, 604 scaler, 606 categoricalMapping,
    607 normalizer, 609 arrayFeatureExtractor, 900 identity, 2000 textClassifier, 2001 wordTagger,
    2002 visionFeaturePrint, 2003 soundAnalysisPreprocessing, 2004 gazetteer, 2005 wordEmbedding,
    2006 audioFeaturePrint, 3000 serializedModel
"""

_PROGRAM = """
Program: 2 map<string/Function> functions
Function: 1 Variable* inputs, 2 string opset, 3 map<string/Block> block_specializations
Block: 1 Variable* inputs, 2 string* outputs, 3 Operation* operations
Operation: 1 string type, 2 map<string/Argument> inputs, 3 Variable* outputs, 4 Block* blocks,
    5 map<string/Value> attributes
Argument: 1 Binding* arguments
Binding: 1 string name, 2 Value value
Variable: 1 string name, 2 raw<Type> type
Type: 1 TensorType tensorType oneof=kind, 2 ListType listType oneof=kind,
    3 TupleType tupleType oneof=kind, 4 DictionaryType dictionaryType oneof=kind,
    5 StateType stateType oneof=kind
TensorType: 1 int32 dataType, 2 int64 rank, 3 Dimension* dimensions
ListType: 1 Type type
TupleType: 1 Type* types
DictionaryType: 2 Type valueType
StateType: 1 Type wrappedType
Dimension: 1 KnownSize constant, 2 UnknownSize unknown
KnownSize: 1 uint64 size
UnknownSize: 1 bool variadic
Value: 2 raw<Type> type, 3 Immediate immediateValue, 5 Blob blobFileValue
Blob: 1 string fileName, 2 uint64 offset
Immediate: 1 Elements tensor, 3 Values list
Values: 1 Value* values
Elements: 1 Floats floats oneof=kind, 2 Ints ints oneof=kind, 3 Bools bools oneof=kind,
    4 Strings strings oneof=kind, 5 Longs longInts oneof=kind, 6 Doubles doubles oneof=kind,
    7 Octets bytes oneof=kind
Floats: 1 float* values bulk
Ints: 1 int32* values
Bools: 1 bool* values
Strings: 1 string* values
Longs: 1 int64* values
Doubles: 1 double* values
Octets: 1 bytes values bulk
"""

_OTHERS = ", ".join(
    "{} bytes {} oneof=kind".format(*kind.split()) for kind in _OTHER_KINDS.split(",")
)
SCHEMA = ProtoSchema(_MODEL.format(others=_OTHERS) + _PROGRAM + NETWORK)
