"""Small TFLite models of one op each, over its types and ranks, to ask a runtime what it has."""

from itertools import product
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.dialects.tflite.building import ints, new_model, traced, type_code
from tracer.ir.dtypes import bit_width

TYPES = [
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "int8",
    "qint8",
    "uint8",
    "quint8",
    "int16",
    "qint16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
    "string",
    "complex64",
    "complex128",
    "int4",
]
INDICES = ["int16", "int32", "int64"]
CODES = ["qint8", "quint8", "qint16"]
USUAL_RANK = 4
_FED = {"float32", "float64", "bool", *[f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]}
# The scale and the zero point that these ops must give their results.
_UNIT = {"qint8": (2**-8, -128), "quint8": (2**-8, 0), "qint16": (2**-15, 0)}
_SIGNED = {"qint8": (2**-7, 0), "quint8": (2**-7, 128), "qint16": (2**-15, 0)}
_RESULTS = {
    "SOFTMAX": _UNIT,
    "LOGISTIC": _UNIT,
    "TANH": _SIGNED,
    "L2_NORMALIZATION": _SIGNED,
    "LOG_SOFTMAX": {"qint8": (2**-4, 127), "quint8": (2**-4, 255)},
}


class Net:
    """Builds a model of one op. A type with a "q" ahead of it gets a scale."""

    def __init__(self, op, rank=USUAL_RANK, form="none"):
        self.name, self.rank, self.form = op, rank, form
        self.shape = (2,) * rank
        self.graph, self.feeds = new_model(), []

    def fields(self, dtype, scale=None, zero_point=0):
        if dtype[0] != "q" and dtype not in ("int4", "int2", "uint4"):
            return {"dtype": dtype}
        scale = scale or (2**-12 if dtype == "qint16" else 2**-4)
        return {"dtype": dtype.removeprefix("q"), "scale": [scale], "zero_point": [zero_point]}

    def x(self, dtype, shape=None, value=1, **quantization):
        shape, plain = self.shape if shape is None else shape, dtype.removeprefix("q")
        feed = np.full(shape, b"a") if plain == "string" else None
        self.feeds.append(np.full(shape, value, plain) if plain in _FED else feed)
        return self.graph.input(*shape, **self.fields(dtype, **quantization))

    @property
    def shapes(self):
        """Of two operands that broadcast in the net's form."""
        turns = [[(axis + side) % 2 + 1 for axis in range(self.rank)] for side in (0, 1)]
        return {"none": [self.shape] * 2, "scalar": [self.shape, ()], "both": turns}[self.form]

    def pair(self, dtype, other=None):
        return self.x(dtype, self.shapes[0]), self.x(other or dtype, self.shapes[1])

    def stored(self, dtype, values, **quantization):
        values, fields = np.asarray(values), self.fields(dtype, **quantization)
        if fields["dtype"] in _FED:
            data = values.astype(fields["dtype"]).tobytes()
        else:
            data = bytes((values.size * (bit_width(fields["dtype"]) or 96) + 7) // 8)
        return self.graph.stored(
            schema.BufferT(np.frombuffer(data, np.uint8)), values.shape, **fields
        )

    def op(self, operands, *results, **options):
        scales = _RESULTS.get(self.name, {})
        made = [self.graph.tensor(**self.fields(one, *scales.get(one, ()))) for one in results]
        self.graph.op(self.name, *operands, out=made, **options)

    def sized(self, shapes=None):
        """Stores the results' shapes, which Micro does not infer. Gives them."""
        shapes = shapes or [one["shape"] for one in traced(self.graph)["outputs"]]
        for index, shape in zip(self.graph.table.outputs, shapes):
            sizes = [size if isinstance(size, int) else 1 for size in shape or ()]
            self.graph.table.tensors[index].shape = sizes
        return shapes


class Template(NamedTuple):
    build: object  # of a net, and a type for each place
    places: tuple
    signatures: list
    forms: tuple  # of broadcasting, in which it is also tried at higher ranks


TEMPLATES = {}


def template(ops, build, *, forms=("none",), only=None, **types):
    """The keywords name places, as in0 or out0. `only` lists signatures in place of all."""
    types = types or {"in0": TYPES}
    places = tuple(place.removeprefix("in") for place in types)
    for op in ops.split():
        TEMPLATES[op] = Template(build, places, only or list(product(*types.values())), forms)


def fixed(ops, build, **types):
    """For ops of one rank."""
    template(ops, build, forms=(), **types)


def binary(ops, build, **types):
    template(ops, build, forms=("none", "scalar", "both"), **types)


def weighted(n, t, w, kernel, data, channels=4):
    """The data, the weights and the bias of a layer."""
    bias = {"qint8": "qint32", "quint8": "qint32", "qint16": "qint64"}.get(t, t)
    scale = (2**-12 if t == "qint16" else 2**-4) * 2**-4
    return [n.x(t, data), n.stored(w, np.ones(kernel)), n.stored(bias, [0] * channels, scale=scale)]


def transposed(n, t, w):
    data, kernel, bias = weighted(n, t, w, (4, 1, 1, 4), (1, 2, 2, 4))
    n.op([ints([1, 2, 2, 4]), kernel, data, bias], t, **_STRIDES)


def softmax(n, t, o):
    if t == o:
        return n.op([n.x(t)], o, beta=1)
    return n.graph.op(n.name, n.x(t), out=n.graph.tensor(**n.fields(o, 2**-16, -(2**15))), beta=1)


def each_axis(n, dtype, *values):
    return n.stored(dtype, [values[0] if len(values) == 1 else values] * n.rank)


_STRIDES = {"stride_w": 1, "stride_h": 1}
_CUBE = {**_STRIDES, "stride_d": 1}
_IMAGE = (1, 2, 2, 4)
_WEIGHTS = ["float32", "float16", "bfloat16", "qint8", "quint8", "qint16", "int4", "int2", "uint4"]
_DATA = ["float32", "float16", "bfloat16", "float64", "int32", *CODES]
_LAYER = {"in0": _DATA, "in1": [*_WEIGHTS, "float64", "int32"]}
_WITH_INDEX = {"in0": TYPES, "in1": INDICES}

template(
    """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGICAL_NOT
    LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT
    SQUARE SQUEEZE TANH ZEROS_LIKE STABLEHLO_CBRT""",
    lambda n, t: n.op([n.x(t)], t),
)
template(
    "SOFTMAX",
    softmax,
    in0=(),
    out0=(),
    only=[*zip(TYPES, TYPES), ("qint8", "qint16"), ("quint8", "qint16")],
)
template(
    "CAST", lambda n, t, o: n.op([n.x(t)], o), in0=[*TYPES, "int2", "uint4"], out0=TYPES, forms=()
)
_STORED = [
    *CODES,
    "int4",
    "int2",
    "uint4",
    "int8",
    "uint8",
    "int16",
    "float16",
    "bfloat16",
    "float32",
]
template("DEQUANTIZE", lambda n, t: n.op([n.x(t)], "float32"), in0=[*_STORED, "int32"], forms=())
template(
    "QUANTIZE",
    lambda n, t, o: n.op([n.x("qint32" if t == "int32" else t)], "qint32" if o == "int32" else o),
    in0=["float32", "float16", "bfloat16", "int32", "int4", *CODES],
    out0=["int32", "int4", "uint4", *CODES],
    forms=(),
)
template(
    "REAL IMAG COMPLEX_ABS",
    lambda n, t: n.op([n.x(t)], "float64" if t == "complex128" else "float32"),
)
template("SHAPE", lambda n, o: n.op([n.x("float32")], o, out_type=type_code(o)), out0=INDICES)
template("WHERE", lambda n, t: n.op([n.x(t)], "int64"))
template("BUCKETIZE", lambda n, t: n.op([n.x(t)], "int32", boundaries=[0.0, 2.0]))

binary(
    """MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE
    BITWISE_XOR RIGHT_SHIFT""",
    lambda n, t: n.op(n.pair(t), t),
)
template(
    """ATAN2 ADD_N STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM
    STABLEHLO_AND STABLEHLO_SHIFT_LEFT""",
    lambda n, t: n.op(n.pair(t), t),
)
binary(
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", lambda n, t: n.op(n.pair(t), "bool")
)
binary("PRELU", lambda n, t: n.op([n.x(t), n.x(t, n.shapes[1])], t))
binary("LOGICAL_AND LOGICAL_OR", lambda n, t: n.op(n.pair(t), t), in0=["bool"])
binary("ADD SUB", lambda n, t: n.op(n.pair(t), t, pot_scale_int16=False))
template("SELECT", lambda n, t: n.op([n.x("bool"), *n.pair(t)], t), in1=TYPES)
binary("SELECT_V2", lambda n, t: n.op([*n.pair("bool", t), n.x(t)], t), in1=TYPES)

template(
    "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    lambda n, t, i: n.op([n.x(t), n.stored(i, [1])], t),
    **_WITH_INDEX,
)
template(
    "ARG_MAX ARG_MIN",
    lambda n, t, i, o: n.op([n.x(t), n.stored(i, 1)], o, output_type=type_code(o)),
    **_WITH_INDEX,
    out0=INDICES,
)
template("CUMSUM", lambda n, t, i: n.op([n.x(t), n.stored(i, 1)], t), **_WITH_INDEX)
template(
    "TOPK_V2", lambda n, t, i, o: n.op([n.x(t), n.stored(i, 1)], t, o), **_WITH_INDEX, out1=INDICES
)
fixed("UNIQUE", lambda n, t: n.op([n.x(t, [3])], t, "int32"))
fixed("SEGMENT_SUM", lambda n, t, i: n.op([n.x(t), n.stored(i, [0, 1])], t), **_WITH_INDEX)
fixed(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    lambda n, t, i: n.op([n.x(t), n.stored(i, [0, 1]), ints(2)], t),
    **_WITH_INDEX,
)

template("RESHAPE", lambda n, t: n.op([n.x(t), ints([-1])], t))
template(
    "EXPAND_DIMS", lambda n, t, i: n.op([n.x(t, n.shape[1:]), n.stored(i, 0)], t), **_WITH_INDEX
)
template("TRANSPOSE", lambda n, t: n.op([n.x(t), ints(range(n.rank))[::-1]], t))
template("CONCATENATION", lambda n, t: n.op(n.pair(t), t, axis=1))
template("PACK", lambda n, t: n.op([n.x(t, n.shape[1:]) for _ in "ab"], t, values_count=2))
template("UNPACK", lambda n, t: n.op([n.x(t)], t, t, num=2))
template("SPLIT", lambda n, t: n.op([ints(1), n.x(t)], t, t, num_splits=2), in1=TYPES)
template(
    "SPLIT_V",
    lambda n, t, i: n.op([n.x(t), n.stored(i, [1, 1]), ints(1)], t, t, num_splits=2),
    **_WITH_INDEX,
)
template(
    "SLICE", lambda n, t, i: n.op([n.x(t), *[each_axis(n, i, 1) for _ in "ab"]], t), **_WITH_INDEX
)
template(
    "STRIDED_SLICE",
    lambda n, t, i: n.op([n.x(t), *[each_axis(n, i, one) for one in (0, 1, 1)]], t),
    **_WITH_INDEX,
)
template("PAD", lambda n, t, i: n.op([n.x(t), each_axis(n, i, 0, 1)], t), **_WITH_INDEX)
template("MIRROR_PAD", TEMPLATES["PAD"].build, in0=TYPES, in1=INDICES[1:])
template(
    "PADV2", lambda n, t, i: n.op([n.x(t), each_axis(n, i, 0, 1), n.x(t, ())], t), **_WITH_INDEX
)
template("TILE", lambda n, t, i: n.op([n.x(t), each_axis(n, i, 1)], t), **_WITH_INDEX)
template("BROADCAST_TO", lambda n, t, i: n.op([n.x(t, [2]), each_axis(n, i, 2)], t), **_WITH_INDEX)
fixed("BROADCAST_ARGS", lambda n, t: n.op([n.x(t, [2]), n.x(t, [2])], t))
template("REVERSE_V2", lambda n, t, i: n.op([n.x(t), n.stored(i, [1])], t), **_WITH_INDEX)
template(
    "REVERSE_SEQUENCE", lambda n, t, i: n.op([n.x(t), n.x(i, [2])], t, seq_dim=1), **_WITH_INDEX
)
template(
    "GATHER",
    lambda n, t, i: n.op([n.x(t, [2] if t == "string" else None), n.x(i, [2])], t),
    **_WITH_INDEX,
)
template("GATHER_ND", lambda n, t, i: n.op([n.x(t), n.x(i, [2, 1])], t), **_WITH_INDEX)
fixed(
    "SCATTER_ND",
    lambda n, i, t: n.op([n.x(i, [2, 1]), n.x(t, [2]), n.stored(i, [3])], t),
    in0=INDICES,
    in1=TYPES,
)
fixed(
    "SPARSE_TO_DENSE",
    lambda n, i, t: n.op([n.x(i, [1]), n.stored(i, [3]), n.x(t, [1]), n.x(t, ())], t),
    in0=INDICES,
    in2=TYPES,
)
template(
    "DYNAMIC_UPDATE_SLICE",
    lambda n, t, i: n.op([*n.pair(t), n.x(i, [n.rank], 0)], t),
    in0=TYPES,
    in2=INDICES,
)
template("FILL", lambda n, i, t: n.op([each_axis(n, i, 2), n.x(t, ())], t), in0=INDICES, in1=TYPES)
fixed("RANGE", lambda n, t: n.op([n.x(t, (), one) for one in (0, 2, 1)], t))
fixed(
    "ONE_HOT",
    lambda n, i, t: n.op([n.x(i), ints(3), n.x(t, ()), n.x(t, ())], t, axis=-1),
    in0=INDICES,
    in2=TYPES,
)
fixed(
    "EMBEDDING_LOOKUP",
    lambda n, i, t, o: n.op([n.x(i, [2]), n.stored(t, np.ones((4, 4)))], o),
    in0=(),
    in1=(),
    out0=(),
    only=[(i, t, t) for i in INDICES for t in TYPES if t not in ("string", "int4")]
    + [("int32", t, o) for t in [*_WEIGHTS[3:], "int8"] for o in ("float32", "float16")],
)

fixed(
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    lambda n, t: n.op([n.x(t)], t, filter_width=2, filter_height=2, **_STRIDES),
)
fixed("LOCAL_RESPONSE_NORMALIZATION", lambda n, t: n.op([n.x(t)], t, radius=1, bias=1))
fixed("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", lambda n, t: n.op([n.x(t), ints([3, 3])], t))
fixed("SPACE_TO_DEPTH DEPTH_TO_SPACE", lambda n, t: n.op([n.x(t, _IMAGE)], t, block_size=2))
fixed(
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
    lambda n, t: n.op([n.x(t), ints([2, 1]), ints([[0, 0]] * 2)], t),
)
fixed(
    "CONV_2D",
    lambda n, t, w: n.op(weighted(n, t, w, (4, 1, 1, 4), _IMAGE), t, **_STRIDES),
    **_LAYER,
)
fixed(
    "DEPTHWISE_CONV_2D",
    lambda n, t, w: n.op(
        weighted(n, t, w, (1, 1, 1, 4), _IMAGE), t, depth_multiplier=1, **_STRIDES
    ),
    **_LAYER,
)
fixed("TRANSPOSE_CONV", transposed, in2=_LAYER["in0"], in1=_LAYER["in1"])
fixed("FULLY_CONNECTED", lambda n, t, w: n.op(weighted(n, t, w, (4, 32), (2, 32)), t), **_LAYER)
fixed("CONV_3D", lambda n, t: n.op([n.x(t, (1, 2, 2, 2, 2)), n.x(t, (1, 1, 1, 2, 2))], t, **_CUBE))
fixed(
    "CONV_3D_TRANSPOSE",
    lambda n, t: n.op(
        [ints([1, 2, 2, 2, 2]), n.x(t, (1, 1, 1, 2, 2)), n.x(t, (1, 2, 2, 2, 2))], t, **_CUBE
    ),
    in2=TYPES,
)
template("BATCH_MATMUL", lambda n, t, w: n.op([n.x(t), n.stored(w, np.ones(n.shape))], t), **_LAYER)
fixed("RFFT2D", lambda n, t: n.op([n.x(t), ints([2, 2])], "complex64"))

_shapes = {}


def probe(op, signature, rank=USUAL_RANK, form="none"):
    """A model's bytes, and its feeds."""
    net = Net(op, rank, form)
    TEMPLATES[op].build(net, *signature)
    if (op, rank, form) not in _shapes:
        usual = Net(op, rank, form)
        signatures = TEMPLATES[op].signatures
        TEMPLATES[op].build(usual, *max(signatures, key=plainness))
        _shapes[op, rank, form] = usual.sized()
    net.sized(_shapes[op, rank, form])
    return net.graph.file(), net.feeds


def plainness(signature):
    return sum(2 * (one == "float32") + (one == "int32") for one in signature)
