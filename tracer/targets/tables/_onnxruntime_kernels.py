"""What ONNX Runtime's CPU kernels refuse of that which ONNX allows and their registry lists."""

from __future__ import annotations

from tracer import dims
from tracer.targets import measures
from tracer.targets.kernels import generated_fields
from tracer.targets.limits import (
    Limit,
    attribute,
    because,
    either,
    every,
    never,
    none_of,
    one_of,
    rank,
    same,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import dim, dtype, elements, has_attribute, size
from tracer.targets.ops import TargetOp
from tracer.targets.target import Rule, rule


def _keeps(length: int, *axes: int) -> Limit:
    """A resize of this rank that leaves these axes alone."""
    return every(rank(length, 0, length), *[same(dim(0, axis), dim("out0", axis)) for axis in axes])


def _mode(*names: str) -> Limit:
    return attribute("mode", *names, default="default")


def _shrinks(op: TargetOp) -> bool | None:
    data, result = op.tensor(0), op.tensor("out0")
    if not (data and result and data.shape and result.shape):
        return None
    growth = [after - before for before, after in zip(data.shape, result.shape)]
    if any(dims.greatest(one) < 0 for one in growth):
        return True
    return False if all(dims.least(one) >= 0 for one in growth) else None


def _has_wide_pad(op: TargetOp) -> bool:
    pads, kernel = (op.node.attributes.get(name) for name in ("pads", "kernel_shape"))
    if not isinstance(pads, list | tuple) or not isinstance(kernel, list | tuple):
        return False
    return any(pad >= width for pad, width in zip(pads, [*kernel, *kernel]))


def _spans_normalised_axes(op: TargetOp) -> bool | None:
    data, scale, axis = op.tensor(0), op.tensor(1), op.node.attributes.get("axis", -1)
    if not (data and scale) or data.shape is None or scale.shape is None:
        return True  # no exporter writes another scale
    wanted, given = dims.product(data.shape[axis:]), dims.product(scale.shape)
    return not (isinstance(wanted, int) and isinstance(given, int)) or wanted == given


_SMOOTHS = attribute("antialias", 1, default=0)
_IS_SQUARE = either(_keeps(2), _keeps(4, 0, 1))
_CUBIC = "a cubic resize must have rank 2, or scale only the height and width of an image"
_GROWS = one_of(measures.of_op("whether it shrinks", _shrinks), False)
_REDUCES = none_of(measures.attribute("reduction", "none"), "none")
_HAS_WHOLE_SCALE = because(
    "its scale is broadcast", one_of(measures.of_op("its scale", _spans_normalised_axes), True)
)
_HALVES = "float16 bfloat16"

_RESIZING = [
    rule(
        "Resize Upsample",
        when(
            _mode("linear"),
            because(
                "a linear resize must have rank 2 or 3, or scale only 2 or 3 spatial axes",
                either(rank(3, 0, 2), _keeps(4, 0, 1), _keeps(4, 0, 3), _keeps(5, 0, 1)),
            ),
        ),
    ),
    rule(
        "Resize",
        when(_mode("cubic"), because(_CUBIC, either(_IS_SQUARE, every(_keeps(4, 0, 3), _SMOOTHS)))),
        releases="-1.21",
    ),
    rule(
        "Resize",
        when(_mode("cubic"), because(_CUBIC, either(_IS_SQUARE, _keeps(4, 0, 3)))),
        when(
            every(_mode("cubic"), attribute("antialias", 0)),
            because(
                "a cubic resize in NHWC shrinks only with antialias", either(_IS_SQUARE, _GROWS)
            ),
        ),
        releases="1.22-",
    ),
    rule(
        "Resize",
        when(
            every(_mode("cubic"), attribute("antialias", 0), _IS_SQUARE),
            because("a cubic resize takes only floats", types(0, "float32 float16")),
        ),
        when(_SMOOTHS, because("antialias needs a linear or cubic mode", _mode("linear", "cubic"))),
        when(
            attribute("exclude_outside", 1, default=0),
            because(
                "exclude_outside needs antialias or a cubic mode", either(_mode("cubic"), _SMOOTHS)
            ),
        ),
    ),
    rule("GridSample", rank(5, 0, 4), when(_mode("cubic"), rank(4, 0))),
]

_WINDOWS = [
    rule(
        "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool MaxUnpool",
        rank(5, 0, 3),
    ),
    rule(
        "AveragePool LpPool MaxPool",
        because(
            "a pad is as wide as its kernel", one_of(measures.of_op("a pad", _has_wide_pad), False)
        ),
    ),
    rule(
        "Conv ConvInteger QLinearConv com.microsoft:FusedConv",
        when(
            attribute("auto_pad", "SAME_UPPER", "SAME_LOWER", default="NOTSET"),
            because("it has both SAME padding and dilations", attribute("dilations", 1)),
        ),
    ),
    rule(
        "Conv ConvInteger ConvTranspose QLinearConv",
        because(
            "it has both auto_pad and pads",
            either(attribute("auto_pad", "NOTSET"), one_of(has_attribute("pads"), False)),
        ),
    ),
    rule(
        "AveragePool Conv ConvTranspose MaxPool",
        because("a pad is negative", within(measures.attribute("pads", 0), least=0)),
        releases="1.28-",
    ),
    rule("DeformConv", rank(4, 0, 4)),
    rule("LRN", rank(4, 0, 4), because("its size is even", attribute("size", *range(1, 256, 2)))),
]


def _added_later(op: str, name: str, releases: str) -> Rule:
    """Microsoft's own ops stay at version 1 when they gain an attribute or an input."""
    if name.isdecimal():
        slots = measures.of_op("its number of inputs", lambda op: len(op.node.inputs))
        return rule(op, within(slots, most=int(name)), releases=releases)
    limit = because(f"it has no attribute {name} yet", one_of(has_attribute(name), False))
    return rule(op, limit, releases=releases)


RULES = [
    *[_added_later(*fields) for fields in generated_fields("onnxruntime_additions")],
    *_RESIZING,
    *_WINDOWS,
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
    rule("com.microsoft:MatMulNBits", attribute("bits", 4), releases="-1.21"),
    rule("com.microsoft:MatMulNBits", attribute("bits", 4, 8), releases="1.22-1.23"),
    rule(
        "com.microsoft:MatMulNBits",
        either(attribute("bits", 4, 2), undecided("8 bits work only on some of its paths")),
        releases="1.22",
    ),
    rule("com.microsoft:MatMulNBits", attribute("bits", 2, 4, 8)),
    rule(
        "Mod",
        when(
            every(types(0, "float16 float32 float64"), within(measures.version(), most=27)),
            because("floats need fmod=1 before opset 28", attribute("fmod", 1, default=0)),
        ),
    ),
    rule(
        "ScatterND",
        when(every(_REDUCES, types(0, _HALVES)), never("it does not reduce 16-bit floats")),
        when(types(0, "bool string"), attribute("reduction", "none", "add", "mul")),
    ),
    rule(
        "ScatterElements",
        when(types(0, _HALVES), attribute("reduction", "none", "max", "min")),
    ),
    rule(
        "ScatterElements",
        when(every(_REDUCES, types(0, _HALVES)), never("it does not reduce 16-bit floats")),
        releases="-1.17",
    ),
    rule("ConvInteger", within(size(2), most=1), within(size(3), most=1)),
    rule("MatMulInteger", within(size(2), most=1)),
    rule(
        "DequantizeLinear",
        when(types(0, "int32"), when(within(size(2), most=128), one_of(elements(2), 0))),
        releases="-1.23",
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
        releases="1.25-",
    ),
]
