"""What ONNX Runtime's CPU kernels refuse in recurrent layers, norms, attention and arithmetic."""

from __future__ import annotations

from tracer import dims
from tracer.dims import Dim
from tracer.targets import measures
from tracer.targets.kernels import read_table_fields
from tracer.targets.limits import (
    Limit,
    Violation,
    attribute,
    because,
    constant,
    either,
    every,
    given,
    never,
    none_of,
    one_of,
    rank,
    same,
    such_that,
    types,
    when,
    within,
)
from tracer.targets.measures import dim, dtype, elements, extremes, has_attribute, size
from tracer.targets.ops import TargetOp
from tracer.targets.tables._onnxruntime_checks import (
    elements_within,
    int_of,
    known_rule,
    scalars,
    shape_of,
    size_on,
    vectors,
)
from tracer.targets.target import Rule, rule


def _spans_normalised_axes(op: TargetOp) -> bool | None:
    data, scale, axis = op.tensor(0), op.tensor(1), int_of(op, "axis", -1)
    if not (data and scale) or data.shape is None or scale.shape is None:
        return True  # no exporter writes another scale
    wanted, given = dims.product(data.shape[axis:]), dims.product(scale.shape)
    return not (isinstance(wanted, int) and isinstance(given, int)) or wanted == given


def _added_later(op: str, name: str, releases: str) -> Rule:
    """Microsoft's own ops stay at version 1 when they gain an attribute or an input."""
    if name.isdecimal():
        slots = measures.of_op("its number of inputs", lambda op: len(op.node.inputs))
        return rule(op, within(slots, most=int(name)), releases=releases)
    limit = because(f"it has no attribute {name} yet", one_of(has_attribute(name), False))
    return rule(op, limit, releases=releases)


def _positive(name: str) -> Limit:
    return because(f"{name} is not positive", within(measures.attribute(name), least=1e-45))


def _has_axis(default: int) -> Limit:
    def test(op: TargetOp) -> bool:
        data, axis = op.tensor(0), op.node.attributes.get("axis", default)
        return not data or data.rank is None or size_on(op, axis) is not None

    return such_that(test, "its input has no such axis")


def _has_known_activations(op: TargetOp) -> Violation | None:
    """LSTM and GRU ignore the case of a name. RNN reads only one name for each direction."""
    names = [str(name) for _, name in measures.attribute("activations")(op)]
    if op.key == "RNN":
        used = names[: 1 + (op.node.attributes.get("direction") == "bidirectional")]
        unknown = [one for one in used if one not in _ACTIVATIONS]
    else:
        unknown = [one for one in names if one.lower() not in map(str.lower, _ACTIVATIONS)]
    return Violation(f"it has no activation {unknown[0]}") if unknown else None


def _key_count(op: TargetOp) -> Dim | None:
    """The number of keys that Attention reads: the new ones, and those of its cache."""
    shapes = [shape_of(op, place) for place in (1, 4) if op.tensor(place)]
    return sum(one[-2] for one in shapes) if all(len(one) > 1 for one in shapes) else None


def _has_heads(name: str, place: int) -> Limit:
    """An attribute of Attention is unset, or is the number of heads of an input."""
    count = measures.attribute(name)
    return either(within(count, most=0), same(count, dim(place, 1)))


def _rotates_within_a_head(op: TargetOp) -> bool:
    width = int_of(op, "rotary_embedding_dim", 0)
    return not any(dims.greatest(head) < width for head in shape_of(op, 0)[3:])


def _is_ordered(op: TargetOp) -> bool:
    least, most = (op.node.attributes.get(name) for name in ("min", "max"))
    return not (isinstance(least, float) and isinstance(most, float) and least > most)


_REDUCES = none_of(measures.attribute("reduction", "none"), "none")
_HAS_WHOLE_SCALE = because(
    "its scale is broadcast", one_of(measures.of_op("its scale", _spans_normalised_axes), True)
)
_16_BIT_FLOATS = "float16 bfloat16"
_ACTIVATIONS = """Affine Elu HardSigmoid LeakyRelu Relu ScaledTanh Sigmoid Softplus Softsign Tanh
    ThresholdedRelu""".split()  # noqa: SIM905
_INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_REDUCERS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""
_QUERIES = measures.of_op("the number of queries", lambda op: size_on(op, -2))
_KEYS = measures.of_op("the number of keys", _key_count)
_MASKS_EACH_QUERY = because("its mask needs a row for each query", same(dim(3, -2), _QUERIES))
_ATTENTION_FITS = every(
    _positive("scale"),
    rank(4, 3, 2),
    when(given(3), because("its mask needs a column for each key", same(dim(3, -1), _KEYS))),
    when(
        rank(4, 0, 4),
        _MASKS_EACH_QUERY,
        _has_heads("q_num_heads", 0),
        _has_heads("kv_num_heads", 1),
    ),
)
_HAS_NO_ZERO_DIVISOR = when(
    types(0, _INTEGERS), because("it divides an integer by 0", none_of(elements(1), 0))
)

_UNSUPPORTED = [
    *[_added_later(*fields) for fields in read_table_fields("onnxruntime_additions")],
    rule("GRU LSTM RNN", attribute("layout", 0)),
    rule(
        "GRU LSTM RNN", because("it lacks hidden_size", one_of(has_attribute("hidden_size"), True))
    ),
    rule("GRU LSTM", because("its kernel for float64 only fails", none_of(dtype(0), "float64"))),
    rule("LpNormalization", attribute("p", 1, 2)),
    rule("LayerNormalization", _HAS_WHOLE_SCALE, releases="-1.20"),
    rule(
        "LayerNormalization",
        either(every(rank(3, 0, 3), rank(3, 1, 3)), _HAS_WHOLE_SCALE),
        releases="1.21-1.23",
    ),
    rule(
        "Mod",
        when(
            every(types(0, "float16 float32 float64"), within(measures.version(), most=27)),
            because("floats need fmod=1 before opset 28", attribute("fmod", 1, default=0)),
        ),
    ),
    rule(
        "ScatterND",
        when(every(_REDUCES, types(0, _16_BIT_FLOATS)), never("it does not reduce 16-bit floats")),
        when(types(0, "bool string"), attribute("reduction", "none", "add", "mul")),
    ),
    rule(
        "ScatterElements",
        when(types(0, _16_BIT_FLOATS), attribute("reduction", "none", "max", "min")),
    ),
    rule(
        "ScatterElements",
        when(every(_REDUCES, types(0, _16_BIT_FLOATS)), never("it does not reduce 16-bit floats")),
        releases="-1.17",
    ),
    rule(
        "DFT",
        when(attribute("onesided", 1, default=0), attribute("inverse", 0)),
        releases="-1.24",
    ),
    rule(
        "DFT",
        when(
            every(attribute("onesided", 1, default=0), attribute("inverse", 0)),
            because("a one-sided transform takes only real input", one_of(dim(0, -1), 1)),
        ),
        when(
            every(attribute("onesided", 1, default=0), attribute("inverse", 1, default=0)),
            because("a one-sided inverse takes only complex input", one_of(dim(0, -1), 2)),
        ),
        releases="1.25-",
    ),
]

_LAYERS = [
    known_rule(
        "GRU LSTM RNN", _has_known_activations, elements_within(4, lambda op: (0, size_on(op, 0)))
    ),
    known_rule("GRU LSTM", _positive("clip")),
    known_rule("BatchNormalization", when(attribute("spatial", 1), vectors(1, 2, 3, 4))),
    known_rule("InstanceNormalization", vectors(1, 2)),
    known_rule("GroupNormalization", attribute("stash_type", 1, 10, 11, 16)),
    known_rule("LRN", _positive("alpha"), _positive("beta")),
    known_rule(
        "com.microsoft:SkipLayerNormalization com.microsoft:SkipSimplifiedLayerNormalization",
        within(measures.attribute("epsilon"), least=0),
    ),
    known_rule(
        "Dropout",
        scalars(1, 2),
        because(
            "its ratio must be at least 0 and less than 1",
            within(extremes(1), 0, 1),
            none_of(extremes(1), 1),
        ),
    ),
    known_rule("Attention", _ATTENTION_FITS, releases="-1.31"),
    known_rule("Attention", _MASKS_EACH_QUERY, releases="1.25-1.31"),
    # Past opset 24, it runs the function that defines the op, which checks less.
    known_rule(
        "Attention",
        when(within(measures.version(), most=24), _ATTENTION_FITS, _MASKS_EACH_QUERY),
        releases="1.32-",
    ),
    known_rule(
        "RotaryEmbedding",
        rank(2, 3, 2),
        within(measures.attribute("num_heads"), least=0),
        such_that(_rotates_within_a_head, "rotary_embedding_dim is larger than a head"),
    ),
]

_ARITHMETIC = [
    known_rule("CumProd CumSum LpNormalization OneHot", rank(of=0, least=1)),
    known_rule(
        "Hardmax LogSoftmax Softmax", when(within(measures.version(), least=13), _has_axis(-1))
    ),
    known_rule(
        "CumSum", attribute("exclusive", 0, 1), attribute("reverse", 0, 1), releases="1.27-"
    ),
    known_rule(_REDUCERS, when(rank(0, 0), because("a scalar has no axes", one_of(size(1), 0)))),
    known_rule(
        "ReduceMax ReduceMin",
        when(
            every(types(0, "bool"), one_of(size(0), 0)),
            because("it reduces an empty axis of bools", one_of(size("out0"), 0)),
        ),
    ),
    known_rule("CumProd", attribute("exclusive", 0, 1), attribute("reverse", 0, 1)),
    known_rule("Mod", attribute("fmod", 0, 1)),
    # Older releases do not check the divisor, and crash when they use it.
    known_rule(
        "Div Mod", when(every(attribute("fmod", 0), none_of(size(0), 0)), _HAS_NO_ZERO_DIVISOR)
    ),
    known_rule("Div Mod", _HAS_NO_ZERO_DIVISOR, releases="1.25-"),
    known_rule("Clip", such_that(_is_ordered, "min is greater than max")),
    known_rule("DFT", when(constant(1), scalars(1)), when(constant(2), scalars(2))),
    known_rule("STFT", when(constant(3), scalars(3)), within(extremes(3), least=1)),
]

RULES = [*_UNSUPPORTED, *_LAYERS, *_ARITHMETIC]
