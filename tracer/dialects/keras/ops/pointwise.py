"""Functions that work element by element."""

from __future__ import annotations

from typing import Any

from tracer.dialects.idioms.arithmetic import cast, fake_quantized, made_finite, shifted
from tracer.dialects.idioms.movement import filled_like
from tracer.dialects.keras.activations import POINTWISE
from tracer.dialects.keras.ops.binding import function, is_keras, ops, shaped
from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.lowering import Lowering
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import NonZero
from tracer.steps.record import Ref

# Each entry is function:KerasClasses:tensorflow_functions, with commas between spellings.
_UNARY = """
    abs:Abs,Absolute:math.abs neg:Negative:math.negative sign:Sign:math.sign trunc:Trunc:
    square:Square:math.square conj:Conj,Conjugate:math.conj bit_not:BitwiseInvert,BitwiseNot:
    relu:Relu:nn.relu relu6:Relu6:nn.relu6 not:LogicalNot:math.logical_not
    isnan:Isnan:math.is_nan isinf:Isinf:math.is_inf isfinite:Isfinite:math.is_finite
    round::math.rint reciprocal_no_nan::math.reciprocal_no_nan
"""
_UNARY_FLOAT = """
    acos:Arccos:math.acos asin:Arcsin:math.asin atan:Arctan:math.atan acosh:Arccosh:math.acosh
    asinh:Arcsinh:math.asinh atanh:Arctanh:math.atanh cos:Cos:math.cos sin:Sin:math.sin
    tan:Tan:math.tan cosh:Cosh:math.cosh sinh:Sinh:math.sinh tanh:Tanh:math.tanh cbrt:Cbrt:
    ceil:Ceil:math.ceil floor:Floor:math.floor erf:Erf:math.erf erfc:Erfc:math.erfc abs:Fabs:
    erfinv:Erfinv:math.erfinv exp:Exp:math.exp exp2:Exp2: expm1:Expm1:math.expm1 log:Log:math.log
    log2:Log2: log10:Log10: log1p:Log1p:math.log1p sqrt:Sqrt:math.sqrt rsqrt:Rsqrt:math.rsqrt
    reciprocal:Reciprocal:math.reciprocal lgamma:Lgamma:math.lgamma i0:I0: sinc:Sinc:
    deg2rad:Deg2rad: rad2deg:Rad2deg: sigmoid:Sigmoid:math.sigmoid selu:Selu:nn.selu
    log_sigmoid:LogSigmoid:math.log_sigmoid softplus:Softplus:math.softplus silu:Silu:nn.silu
    softsign:Softsign:nn.softsign hard_sigmoid:HardSigmoid: hard_silu:HardSilu: hard_tanh:HardTanh:
    tanh_shrink:TanhShrink: sparse_plus:SparsePlus: sparse_sigmoid:SparseSigmoid:
"""
_BINARY = """
    add:Add:math.add,__operators__.add sub:Subtract:math.subtract mul:Multiply:math.multiply
    max:Maximum:math.maximum min:Minimum:math.minimum pow:Power:math.pow rem:Fmod:
    floordiv:FloorDivide:math.floordiv,floor_div mod:Mod:math.floormod gcd:Gcd: lcm:Lcm:
    squared_difference::math.squared_difference equal:Equal:math.equal,__operators__.eq
    not_equal:NotEqual:math.not_equal,__operators__.ne less:Less:math.less
    less_equal:LessEqual:math.less_equal greater:Greater:math.greater
    greater_equal:GreaterEqual:math.greater_equal and:LogicalAnd:math.logical_and
    or:LogicalOr:math.logical_or xor:LogicalXor:math.logical_xor
    bit_and:BitwiseAnd:bitwise.bitwise_and bit_or:BitwiseOr:bitwise.bitwise_or
    bit_xor:BitwiseXor:bitwise.bitwise_xor mul_no_nan::math.multiply_no_nan
    xlogy::math.xlogy xdivy::math.xdivy fmax:Fmax: fmin:Fmin:
"""
_BINARY_FLOAT = """
    div:Divide,TrueDivide:math.truediv,math.divide,realdiv atan2:Arctan2:math.atan2 hypot:Hypot:
    div_no_nan:DivideNoNan:math.divide_no_nan pow:FloatPower: copysign:Copysign: ldexp:Ldexp:
    heaviside:Heaviside: logaddexp:Logaddexp: logaddexp2:Logaddexp2: nextafter:Nextafter:
    igamma:Gammainc:math.igamma
    binary_crossentropy:BinaryCrossentropy:keras.backend.binary_crossentropy
"""
_ONE, _TWO = "x|features|input", "x1|x|target x2|y|other|output"


def _register(entry: str, parameters: str, floats: bool) -> None:
    name, classes, functions = entry.split(":")
    meaning = POINTWISE.get(name) or Pointwise(name)
    spellings = [f"ops.{one}" for one in classes.split(",") if one]
    spellings += [f"tf.{one}" for one in functions.split(",") if one]

    @function(f"{' '.join(spellings)}({parameters})")
    def rule(op: Lowering, *values: Any) -> Ref:
        operands = promoted(op, values, "float32" if floats else None)
        if floats and not is_keras(op) and _is_wide_integer(values[0]):
            operands = [cast(op, one, "float64") for one in operands]  # as tf.math.truediv does
        return op.emit(meaning, *operands)


def _is_wide_integer(value: Any) -> bool:
    return isinstance(value, Ref) and value.fact.dtype in ("int32", "int64")


for _table, _parameters, _floats in (
    (_UNARY, _ONE, False),
    (_UNARY_FLOAT, _ONE, True),
    (_BINARY, _TWO, False),
    (_BINARY_FLOAT, _TWO, True),
):
    for _entry in _table.split():
        _register(_entry, _parameters, _floats)

shaped("ops.Isreal(x)", "... -> ...", "bool")
shaped("ops.IsIn(x1 x2)", "...; * -> ...", "bool")
shaped("ops.AllClose(x1 x2)", "*; * -> ()", "bool")
shaped("ops.EmptyLike tf.nn.dropout(x)", "... -> ...")
shaped("tf.clip_by_norm(t)", "... -> ...")
shaped("tf.strings.as_string(input)", "... -> ...", "string")
shaped("ops.Polar(abs_ angle)", "...; ... -> ...", "complex64")


@function(ops("Isneginf Isposinf Signbit") + "(x!)")
def sign_test(op: Lowering, data: Ref) -> Ref:
    return op.emit(Pointwise(op.name.removeprefix("ops.").lower(), dtype="bool"), data)


@function(
    ops("LeftShift BitwiseLeftShift RightShift BitwiseRightShift")
    + " tf.bitwise.left_shift tf.bitwise.right_shift(x y)"
)
def shift(op: Lowering, *values: Any) -> Ref:
    direction = "left" if "left" in op.name.lower() else "right"
    return shifted(op, f"shift_{direction}", *promoted(op, values))


@function("ops.HardShrink ops.SoftShrink(x threshold=0.5)", "ops.Squareplus(x b=4)")
def with_parameter(op: Lowering, data: Any, parameter: float) -> Ref:
    name = op.name.removeprefix("ops.").lower().replace("shrink", "_shrink")
    return op.emit(Pointwise(name, (parameter,)), *promoted(op, [data], "float32"))


@function("ops.Threshold(x threshold default_value)")
def thresholded(op: Lowering, *values: Any) -> Ref:
    data, limit, other = promoted(op, values)
    return op.emit(Pointwise("where"), op.emit(Pointwise("greater"), data, limit), data, other)


@function(
    "tf.quantization.fake_quant_with_min_max_args tf.quantization.fake_quant_with_min_max_vars "
    "tf.quantization.fake_quant_with_min_max_vars_per_channel"
    "(inputs min=-6 max=6 num_bits=8 narrow_range=false)"
)
def fake_quant(op: Lowering, *given: Any) -> Ref:
    data, *bounds = promoted(op, given[:3], "float32")
    return fake_quantized(op, data, bounds, *given[3:])


@function("ops.Isclose(x1 x2 rtol=1e-5 atol=1e-8 equal_nan=false)")
def is_close(op: Lowering, first: Any, second: Any, *params: Any) -> Ref:
    return op.emit(Pointwise("isclose", params, "bool"), *promoted(op, [first, second]))


function("ops.NanToNum(x! nan=0.0 posinf=null neginf=null)")(made_finite)


@function(ops("Real Imag Angle") + " tf.math.real tf.math.imag tf.math.angle(x|input!)")
def complex_part(op: Lowering, data: Ref) -> Ref:
    dtype = {"complex64": "float32", "complex128": "float64"}.get(data.fact.dtype or "")
    part = op.name.rpartition(".")[2].lower()
    return op.emit(Pointwise(part, dtype=dtype), data)


@function("tf.dtypes.complex(real imag)")
def from_parts(op: Lowering, *values: Any) -> Ref:
    parts = promoted(op, values)
    dtype = "complex128" if parts[0].fact.dtype == "float64" else "complex64"
    return op.emit(Pointwise("complex", dtype=dtype), *parts)


@function("tf.math.scalar_mul(scalar x)")
def scalar_product(op: Lowering, *values: Any) -> Ref:
    return op.emit(Pointwise("mul"), *promoted(op, values))


@function("ops.Round tf.math.round(x! decimals=0)")
def rounded(op: Lowering, data: Ref, decimals: int) -> Ref:
    return op.emit(Pointwise("round_to", (decimals,)) if decimals else Pointwise("round"), data)


@function(
    "ops.Elu ops.Celu tf.nn.elu(x|features alpha=1.0)",
    "ops.LeakyRelu tf.nn.leaky_relu(x|features negative_slope|alpha=0.2)",
)
def with_slope(op: Lowering, data: Any, slope: float) -> Ref:
    name = op.name.rpartition(".")[2].lower().replace("leakyrelu", "leaky_relu")
    return op.emit(Pointwise(name, (slope,)), *promoted(op, [data], "float32"))


@function("ops.Gelu(x! approximate=true)", "tf.nn.gelu(features! approximate=false)")
def gelu(op: Lowering, data: Ref, approximate: bool) -> Ref:
    return op.emit(Pointwise("gelu_tanh" if approximate else "gelu"), data)


@function("ops.Clip(x x_min x_max)", "tf.clip_by_value(t clip_value_min clip_value_max)")
def clip(op: Lowering, *values: Any) -> Ref:
    return op.emit(Pointwise("clip"), *promoted(op, values))


@function("tf.math.add_n(inputs)")
def add_n(op: Lowering, parts: list[Any]) -> Ref:
    return op.emit(Pointwise("add", broadcasts=False), *promoted(op, parts))


@function("ops.Where tf.where(condition! x1|x=null x2|y=null)")
def where(op: Lowering, condition: Ref, first: Any, second: Any) -> Ref | list[Ref]:
    if first is not None and op.attr("function", "") == "compat.v1.where":
        # A condition of rank 1 picks whole rows, so it does not broadcast as in NumPy.
        operands = promoted(op, [first, second])
        return op.shaped("where_rows", "*; ...; ... -> ...", condition, *operands, dtypes=[1])
    if first is not None:
        return op.emit(Pointwise("where"), condition, *promoted(op, [first, second]))
    if is_keras(op):
        return op.emit(NonZero("int32"), condition)
    return op.emit(NonZero(count_first=True), condition)


@function("ops.Select(condlist choicelist default=0)")
def select(op: Lowering, conditions: list[Any], choices: list[Any], default: Any) -> Ref:
    *options, result = promoted(op, [*choices, default])
    for condition, option in zip(conditions[::-1], options[::-1]):
        result = op.emit(Pointwise("where"), tensor(op, condition), option, result)
    return result


@function(
    ops("Cast Array ConvertToTensor Copy StopGradient") + "(x|variable! dtype=null)",
    "tf.cast tf.identity tf.stop_gradient tf.convert_to_tensor(x|input|value! dtype=null)",
    "tf.debugging.check_numerics(tensor! dtype=null)",
    'tf.keras.backend.cast_to_floatx(x! dtype="float32")',
)
def converted(op: Lowering, data: Ref, dtype: str | None) -> Ref:
    return cast(op, data, dtype) if dtype else data


@function("ops.SaturateCast tf.dtypes.saturate_cast(x|value! dtype)")
def saturate_cast(op: Lowering, data: Ref, dtype: str) -> Ref:
    return op.emit(Pointwise("saturate", dtype=dtype), data)


@function("ops.ZerosLike ops.OnesLike tf.zeros_like tf.ones_like(x|input|tensor! dtype=null)")
def constant_like(op: Lowering, data: Ref, dtype: str | None) -> Ref:
    return filled_like(op, data, int("ones" in op.name.lower()), dtype)


@function("ops.FullLike(x! fill_value! dtype=null)")
def full_like(op: Lowering, data: Ref, value: Ref, dtype: str | None) -> Ref:
    return op.emit(Fill(), op.emit(ShapeOf(), data), cast(op, value, dtype or data.fact.dtype))
