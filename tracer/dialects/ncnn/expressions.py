"""Size expressions such as "-1,*(0h,2),+(1c,2)": lists in prefix notation, on blobs' sizes."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import at_rank, blobs
from tracer.dims import CauseKind, Dim, Expr
from tracer.facts.fact import Element
from tracer.meanings import floats
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.shape_only import ShapeOnly
from tracer.steps.record import Ref

INTO_BATCH = "into_batch"  # the name of a step that sets the hidden batch size to its `n`

_ON_INTEGERS: dict[str, Callable[..., Dim]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": dims.trunc_div,
    "max": dims.maximum,
    "min": dims.minimum,
    "abs": dims.absolute,
    "neg": operator.neg,
    "sign": dims.sign,
    "square": lambda size: size * size,
}
_ROUNDINGS = ("trunc", "ceil", "floor", "round")
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_BITWISE |= {"lshift": lambda a, b: a << b % 32, "rshift": lambda a, b: a >> b % 32}
_RENAMED = {"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "fmod": "rem"}
_RENAMED |= {"remainder": "mod", "round": "round_away"}
_OF_TWO = {
    *["+", "-", "*", "/", "//", "max", "min", "atan2", "fmod", "pow", "remainder", "logaddexp"],
    *_BITWISE,
}


def evaluated(op: Lowering, text: str) -> list[Dim]:
    stack: list[Dim | Ref] = []  # a float is kept as a tensor, so that it rounds as float32
    for token in reversed(re.findall(r"[^(),]+", text)):
        if re.fullmatch(r"\d[whdcn]", token):
            stack.append(_size(op, blobs(op, int(token[0]) + 1)[int(token[0])], token[1]))
        elif token in _OF_TWO or token[0].isalpha():
            count = 1 + (token in _OF_TWO)
            if len(stack) < count:
                op.invalid(f"{token} lacks an operand in {text!r}")
            stack.append(_applied(op, token, [stack.pop() for _ in range(count)]))
        else:
            stack.append(_literal(op, token))
    return [_integer(op, entry) for entry in reversed(stack)]


def batch_of(data: Ref) -> Dim:
    """The hidden batch size, which is 1 unless a Reshape has moved an axis into it."""
    pending, seen = [data], {data}
    for ref in pending:
        if ref.step is None:
            continue
        meaning = ref.step.meaning
        if isinstance(meaning, ShapeOnly) and meaning.name == INTO_BATCH:
            size = meaning.sizes["n"]
            assert not isinstance(size, tuple)
            return size
        pending += [operand for operand in ref.step.operands if operand not in seen]
        seen.update(ref.step.operands)
    return 1


def _size(op: Lowering, data: Ref, letter: str) -> Dim:
    if letter == "n":
        return batch_of(data)
    return op.shape(at_rank(op, data, 4))["cdhw".index(letter)]


def _literal(op: Lowering, token: str) -> Dim | Ref:
    try:
        number = float(token)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        op.invalid(f"{token!r} in its expression is not a number")
    return int(number) if number.is_integer() else op.literal(number, "float32")


def _applied(op: Lowering, token: str, operands: list[Dim | Ref]) -> Dim | Ref:
    sizes = [one for one in operands if isinstance(one, int | Expr)]
    if len(sizes) == len(operands):
        if token == "//" and sizes[1] == 0:
            op.invalid("its expression divides by 0")
        if token in _ON_INTEGERS:
            return _ON_INTEGERS[token](*sizes)
        if token in _ROUNDINGS:
            return sizes[0]
    if token in _BITWISE:
        numbers = [one for one in operands if isinstance(one, int)]
        return _BITWISE[token](*numbers) if len(numbers) == 2 else _integer(op, None)
    tensors = [
        one if isinstance(one, Ref) else op.emit(Cast("float32"), op.literal(one))
        for one in operands
    ]
    result = op.emit(Pointwise(_RENAMED.get(token, token)), *tensors)
    return _integer(op, result) if token in _ROUNDINGS else result


def _integer(op: Lowering, entry: Dim | Ref | None) -> Dim:
    if isinstance(entry, int | Expr):
        return entry
    element: Element = None
    if entry is not None:
        element = (op.fact(entry).contents or (None,))[0]
        if element is None and (array := op.array(entry)) is not None:
            element = float(array)
    is_number = not isinstance(element, float) or math.isfinite(element)
    size = floats.to_size(op.scope, element, "trunc", "float32") if is_number else None
    cause = op.scope.cause(CauseKind.UNTRACKED, "its expression is not plain arithmetic")
    return op.scope.unknown(cause) if size is None else size
