"""The ai.onnx.ml ops: classical models and their preprocessing, with onnxruntime's shapes."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import biased, cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.idioms.tables import constant_vector
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact, Items
from tracer.ir.constant import Constant
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.lookup import Lookup
from tracer.meanings.meaning import Array
from tracer.meanings.products import MatMul
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

dialect = Dialect(irrelevant={"nodes_hitrates", "nodes_hitrates_as_tensor"})

# For each type: its name in attribute names, and the default for a key that is not listed.
_DEFAULTS = {"string": ("string", "_Unused"), "int64": ("int64", -1), "float32": ("float", -0.0)}
_CAST_TO = {"TO_FLOAT": "float32", "TO_STRING": "string", "TO_INT64": "int64"}


def _rows_and_features(op: Lowering, data: Ref) -> tuple[Dim, Dim]:
    """The number of rows and of features of an operand. A vector is one row."""
    shape = op.fact(data).shape
    if shape is not None and len(shape) == 1:
        return 1, shape[0]
    rows, features = op.shape(data, 2)
    return rows, features


def _rows(op: Lowering, data: Ref) -> Dim:
    """The number of rows, for the ops that treat all further axes as features."""
    shape = op.fact(data).shape
    return shape[0] if shape and len(shape) > 2 else _rows_and_features(op, data)[0]


def _labels(op: Lowering) -> tuple[str, int]:
    """The type of a classifier's labels, and their number."""
    if strings := op.attr("classlabels_strings", None):
        return "string", len(strings)
    return "int64", len(op.attr("classlabels_ints", None) or op.attr("classlabels_int64s", ()))


def _classifier_results(op: Lowering, rows: Dim, scores: int) -> list[Ref]:
    sizes, dtypes = {"N": rows, "E": scores}, [_labels(op)[0], "float32"]
    return op.shaped(op.node.op, "-> N; N,E", sizes=sizes, dtypes=dtypes)


def _matrix_result(
    op: Lowering, rows: Dim, columns: Dim, dtype: str | None = "float32"
) -> list[Ref]:
    return op.shaped(op.node.op, "-> N,E", sizes={"N": rows, "E": columns}, dtypes=[dtype])


def _weighted_rows(op: Lowering, name: str, count: int, *, exactly: bool = True) -> Dim:
    """Checks that the attribute `name` holds `count` feature vectors, and gives the row count."""
    rows, features = _rows_and_features(op, op.input(0))
    if count < 1:
        op.invalid(f"it has {count} sets of {name}")
    check = op.scope.equal if exactly else op.scope.at_most
    check(features, len(op.attr(name, ())) // count, what=f"features and {name}")
    return rows


@dialect.op("LinearClassifier")
def linear_classifier(op: Lowering) -> list[Ref]:
    labels = _labels(op)[1]
    count = len(op.attr("intercepts", ())) or labels
    rows = _weighted_rows(op, "coefficients", count, exactly=False)
    return _classifier_results(op, rows, 2 if (count, labels) == (1, 2) else count)


@dialect.op("LinearRegressor")
def linear_regressor(op: Lowering) -> list[Ref]:
    targets = op.attr("targets", 1)
    rows = _weighted_rows(op, "coefficients", targets)
    if op.attr("post_transform", "NONE") != "NONE":
        return _matrix_result(op, rows, targets)
    weights = reshaped(op, op.literal(op.attr("coefficients"), "float32"), [targets, -1])
    data = reshaped(op, cast(op, op.input(0), "float32"), [rows, op.shape(weights)[1]])
    result, intercepts = op.emit(MatMul(False, True), data, weights), op.attr("intercepts", ())
    bias = op.literal(intercepts, "float32") if len(intercepts) == targets else None
    return [biased(op, result, bias)]


@dialect.op("SVMClassifier")
def svm_classifier(op: Lowering) -> list[Ref]:
    classes, vectors = _labels(op)[1] or 1, sum(op.attr("vectors_per_class", ()))
    if not vectors:
        return _classifier_results(op, _weighted_rows(op, "coefficients", classes), classes)
    # Without probabilities, there is a score for each pair of classes.
    scores = classes if op.attr("prob_a", None) else max(classes * (classes - 1) // 2, 2)
    return _classifier_results(op, _weighted_rows(op, "support_vectors", vectors), scores)


@dialect.op("SVMRegressor")
def svm_regressor(op: Lowering) -> list[Ref]:
    vectors = op.attr("n_supports", 0)
    name = "support_vectors" if vectors > 0 else "coefficients"
    return _matrix_result(op, _weighted_rows(op, name, max(vectors, 1)), 1)


def _tree_rows(op: Lowering) -> Dim:
    rows, features = _rows_and_features(op, op.input(0))
    used, modes = op.attr("nodes_featureids", ()), op.attr("nodes_modes", None)
    if isinstance(modes, list):
        used = [feature for feature, mode in zip(used, modes) if mode != "LEAF"]
    op.scope.at_most(max(used, default=0) + 1, features, "out-of-range", what="feature", axis=1)
    return rows


@dialect.op("TreeEnsembleClassifier")
def tree_classifier(op: Lowering) -> list[Ref]:
    return _classifier_results(op, _tree_rows(op), _labels(op)[1])


@dialect.op("TreeEnsembleRegressor")
def tree_regressor(op: Lowering) -> list[Ref]:
    return _matrix_result(op, _tree_rows(op), op.attr("n_targets"))


@dialect.op("TreeEnsemble")
def tree_ensemble(op: Lowering) -> list[Ref]:
    return _matrix_result(op, _tree_rows(op), op.attr("n_targets"), op.input(0).fact.dtype)


@dialect.op("ArrayFeatureExtractor")
def extract_features(op: Lowering) -> Ref:
    data, indices = op.inputs(2)
    picked = op.emit(Gather(-1), data, reshaped(op, indices, [-1]))
    return op.emit(InsertAxes([0]), picked) if len(picked.fact.shape or ()) == 1 else picked


@dialect.op("Binarizer")
def binarizer(op: Lowering) -> Ref:
    data = op.input(0)
    threshold = op.literal(op.attr("threshold", 0.0), "float32")
    return op.emit(Cast(data.fact.dtype), op.emit(Pointwise("greater"), data, threshold))


def _per_feature(op: Lowering, name: str, dtype: str | None) -> Ref:
    """An attribute that has one value, or one for each feature."""
    shape, values = op.fact(op.input(0)).shape, op.attr(name)
    if shape and len(values) > 1:
        op.scope.equal(shape[:2][-1], len(values), what=f"features and {name}")
    return op.literal(values[0] if len(values) == 1 else values, dtype)


@dialect.op("Scaler")
def scaler(op: Lowering) -> Ref | list[Ref]:
    scale, offset = (_per_feature(op, name, "float32") for name in ("scale", "offset"))
    # the features are not on the last axis
    if scale.fact.shape and rank_of(op.input(0)) not in (1, 2):
        return op.shaped("Scaler", "... -> ...", dtypes=["float32"])
    centred = op.emit(Pointwise("sub"), cast(op, op.input(0), "float32"), offset)
    return op.emit(Pointwise("mul"), centred, scale)


@dialect.op("Imputer")
def imputer(op: Lowering) -> list[Ref]:
    kind = "float" if op.attr("imputed_value_floats", None) else "int64"
    values = partial(
        _imputed, op.attr(f"replaced_value_{kind}", 0), op.attr(f"imputed_value_{kind}s")
    )
    return op.shaped("Imputer", "... -> ...", values=values)


def _imputed(missing: float, fillers: list[float], data: Array) -> Array:
    """Replaces missing values. Unless there is a filler per feature, the first one is used."""
    import numpy as np

    is_own = len(fillers) == data.shape[:2][-1]
    filler = np.resize(np.array(fillers if is_own else fillers[:1], data.dtype), data.shape)
    return np.where(np.isnan(data) if np.isnan(missing) else data == missing, filler, data)


@dialect.op("Normalizer")
def normalizer(op: Lowering) -> list[Ref]:
    values = partial(_normalized, op.attr("norm", "MAX"))
    return op.shaped("Normalizer", "... -> ...", dtypes=["float32"], values=values)


def _normalized(norm: str, data: Array) -> Array:
    """Divides each row by its norm, unless that is 0. The "MAX" norm is the signed maximum."""
    import numpy as np

    order = 1 if norm == "L1" else 2
    sizes = data.max(-1) if norm == "MAX" else np.linalg.norm(data, order, -1)
    return np.asarray(data / np.where(sizes, sizes, 1)[..., None])


def _looked_up(op: Lowering, keys: Ref, values: Ref) -> Ref:
    dtype = values.fact.dtype or "float32"
    suffix, usual = _DEFAULTS.get(dtype, ("", -1 if "int" in dtype else -0.0))
    default = op.attr("default_tensor", None)
    default = op.constant(default or Constant(dtype, (1,), [op.attr(f"default_{suffix}", usual)]))
    op.ignore(*[f"default_{other}" for other, _ in _DEFAULTS.values()])
    # Before version 4, onnxruntime never matches a NaN key, although the specification does.
    return op.emit(Lookup(op.node.version >= 4), op.input(0), keys, values, default)


@dialect.op("CategoryMapper", "LabelEncoder")
def swap_strings_and_numbers(op: Lowering) -> Ref | list[Ref]:
    if (dtype := op.input(0).fact.dtype) not in ("string", "int64"):
        return op.shaped(op.node.op, "... -> ...", dtypes=[None])
    is_mapper = op.name == "CategoryMapper"
    texts = op.attr("cats_strings" if is_mapper else "classes_strings", [])
    numbers = op.attr("cats_int64s", []) if is_mapper else range(len(texts))
    # These ops use the last of equal keys and Lookup uses the first, so the lists are reversed.
    columns = (
        constant_vector(op, texts[::-1], "string"),
        constant_vector(op, numbers[::-1], "int64"),
    )
    return _looked_up(op, *columns[:: 1 if dtype == "string" else -1])


def _table_column(op: Lowering, side: str) -> Ref | None:
    if tensor := op.attr(f"{side}_tensor", None):
        return op.constant(tensor)
    for dtype, (suffix, _) in _DEFAULTS.items():
        if (items := op.attr(f"{side}_{suffix}s", None)) is not None:
            return constant_vector(op, items, dtype)
    return None


@dialect.op("LabelEncoder", since=2)
def label_encoder(op: Lowering) -> Ref | list[Ref]:
    keys, values = _table_column(op, "keys"), _table_column(op, "values")
    if keys is None or values is None:
        return op.shaped(
            "LabelEncoder", "... -> ...", dtypes=[values.fact.dtype if values else None]
        )
    return _looked_up(op, keys, values)


@dialect.op("OneHotEncoder")
def one_hot_encoder(op: Lowering) -> list[Ref]:
    sizes = {"C": len(op.attr("cats_int64s", None) or op.attr("cats_strings", ()))}
    return op.shaped("OneHotEncoder", "... -> ..., C", sizes=sizes, dtypes=["float32"])


@dialect.op("FeatureVectorizer")
def feature_vectorizer(op: Lowering) -> list[Ref]:
    return _matrix_result(op, _rows(op, op.input(0)), sum(op.attr("inputdimensions")))


@dialect.op("DictVectorizer")
def dict_vectorizer(op: Lowering) -> list[Ref]:
    words = op.attr("string_vocabulary", None) or op.attr("int64_vocabulary", ())
    held = op.fact(op.input(0)).held
    return _matrix_result(
        op, 1, len(words), held[0].dtype if held and isinstance(held, tuple) else None
    )


@dialect.op("CastMap")
def cast_map(op: Lowering) -> list[Ref]:
    is_dense = op.attr("map_form", "DENSE") == "DENSE"
    count = op.scope.data_size("entries") if is_dense else op.attr("max_map", 1)
    return _matrix_result(op, 1, count, _CAST_TO.get(op.attr("cast_to", "TO_FLOAT")))


@dialect.op("ZipMap")
def zip_map(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    rows = _rows(op, op.input(0))
    features = dims.product(shape[1:] or shape)
    op.scope.equal(features, _labels(op)[1], what="scores and labels")
    row = Fact("map", None, None, None, (Fact("float32", ()),))
    return op.stated(Fact("sequence", None, None, None, Items(rows, row)))
