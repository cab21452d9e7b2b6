"""The `shape`, `arith` and `math` dialects, in which exporters compute sizes."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.movement import stacked
from tracer.dialects.idioms.results import cast_to_declared, result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import integers
from tracer.dialects.stablehlo.assertions import require
from tracer.dialects.stablehlo.elementwise import COMPARISONS, pointwise_rule
from tracer.dialects.stablehlo.movement import size_along
from tracer.dialects.stablehlo.regions import region
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Concat
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref

_BINARY = {
    "add": "arith.addi arith.addf shape.add",
    "sub": "arith.subi arith.subf",
    "mul": "arith.muli arith.mulf shape.mul",
    "div": "arith.divsi arith.divf",
    "floordiv": "arith.floordivsi shape.div",
    "rem": "arith.remsi arith.remf",
    "max": "arith.maxsi arith.maxf arith.maximumf arith.maxnumf shape.max",
    "min": "arith.minsi arith.minf arith.minimumf arith.minnumf shape.min",
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
    "shift_left": "arith.shli",
    "shift_right": "arith.shrsi",
    "shift_right_logical": "arith.shrui",
    "pow": "math.powf math.ipowi",
    "atan2": "math.atan2",
}
_UNARY = {
    **{n: f"math.{n}" for n in ("ceil", "cos", "erf", "exp", "floor", "log", "rsqrt", "sin")},
    "abs": "math.absf math.absi",
    "neg": "arith.negf",
    "round": "math.roundeven",
    "round_away": "math.round",
    "sqrt": "math.sqrt",
    "tanh": "math.tanh",
}
_UNSIGNED = {"divui": "div", "remui": "rem", "maxui": "max", "minui": "min"}
# The generic form of arith.cmpi numbers its predicates.
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

for _count, _table in ((1, _UNARY), (2, _BINARY)):
    for _function, _names in _table.items():
        dialect.op(*_names.split())(pointwise_rule(_function, _count))
_CASTS = ("index_cast", "extsi", "extf", "trunci", "truncf", "sitofp", "fptosi")
dialect.op(*[f"arith.{name}" for name in _CASTS])(cast_to_declared)
dialect.op("shape.index_to_size", "shape.size_to_index", "shape.value_as_shape")(cast_to_declared)
dialect.op("shape.to_extent_tensor", "shape.from_extent_tensor")(cast_to_declared)


def _is_never_negative(op: Lowering) -> bool:
    """Whether no element is negative, so that an unsigned op equals the signed one."""
    facts = [op.fact(ref) for ref in op.inputs()]
    elements = [one for fact in facts for one in fact.contents or (None,)]
    return all(isinstance(one, int | dims.Expr) and dims.least(one) >= 0 for one in elements)


@dialect.op(*[f"arith.{name}" for name in _UNSIGNED])
def unsigned(op: Lowering) -> Ref:
    name = op.node.op.removeprefix("arith.")
    function = _UNSIGNED[name] if _is_never_negative(op) else name
    return op.emit(Pointwise(function, broadcasts=False), *op.inputs(2))


@dialect.op("arith.extui", "arith.index_castui", "arith.uitofp", "arith.fptoui")
def unsigned_cast(op: Lowering) -> Ref:
    if _is_never_negative(op):
        return cast_to_declared(op)
    return op.emit(Pointwise("unsigned_cast", (), result_dtype(op)), op.input(0))


@dialect.op("arith.ceildivsi", "arith.ceildivui")
def ceiling_division(op: Lowering) -> Ref:
    top, bottom = op.inputs(2)
    if op.node.op.endswith("ui") and not _is_never_negative(op):
        return op.emit(Pointwise("ceildivui", broadcasts=False), top, bottom)
    negated = op.emit(Pointwise("neg"), top)
    return op.emit(Pointwise("neg"), op.emit(Pointwise("floordiv"), negated, bottom))


@dialect.op("arith.cmpi", "arith.cmpf")
def comparison(op: Lowering) -> Ref:
    given = op.attr("predicate")
    is_numbered = op.node.op == "arith.cmpi" and given in range(len(_PREDICATES))
    predicate = _PREDICATES[given] if is_numbered else str(given)
    is_plain = predicate[:1] != "u" or _is_never_negative(op)
    function = COMPARISONS.get(predicate[-2:].upper()) if is_plain else None
    return op.emit(Pointwise(function or f"compare_{predicate}", (), "bool", False), *op.inputs(2))


@dialect.op("shape.shape_of")
def shape_of(op: Lowering) -> Ref:
    return op.emit(ShapeOf(), op.input(0))


@dialect.op("shape.const_shape")
def const_shape(op: Lowering) -> Ref:
    return op.literal(integers(op, "shape"))


@dialect.op("shape.const_size")
def const_size(op: Lowering) -> Ref:
    return op.literal(integers(op, "value", 1)[0])


@dialect.op("shape.dim", "tensor.dim")
def dim(op: Lowering) -> Ref:
    data, axis = op.inputs(2)
    return size_along(op, data, op.scope.axis(op.integer(axis), op.rank(data)), "int64")


@dialect.op("shape.get_extent")
def get_extent(op: Lowering) -> Ref:
    return op.emit(Gather(), *op.inputs(2))


@dialect.op("shape.rank")
def rank(op: Lowering) -> Ref:
    return op.emit(ShapeOf("size"), op.input(0))


@dialect.op("shape.num_elements")
def num_elements(op: Lowering) -> Ref:
    return op.emit(Reduce("prod", None), op.input(0))


@dialect.op("shape.from_extents")
def from_extents(op: Lowering) -> Ref:
    return stacked(op, op.inputs(), 0) if op.operands else op.literal([])


@dialect.op("shape.concat")
def concat(op: Lowering) -> Ref:
    return op.emit(Concat(0), *op.inputs(2))


@dialect.op("shape.split_at")
def split_at(op: Lowering) -> list[Ref]:
    sizes, place = op.sizes(op.input(0)), op.integer(op.input(1))
    return [op.literal(sizes[:place]), op.literal(sizes[place:])]


@dialect.op("shape.broadcast", "shape.cstr_broadcastable")
def broadcast(op: Lowering) -> Ref:
    shape = op.scope.broadcast([op.sizes(ref) for ref in op.inputs()])
    return op.literal(shape) if op.node.op == "shape.broadcast" else op.literal(1, "bool")


@dialect.op("shape.cstr_eq", "shape.meet")
def meet(op: Lowering) -> Ref:
    first, *others = op.inputs()
    shape = op.sizes(first)
    for other in others:
        shape = op.scope.same_shape(shape, op.sizes(other))
    if op.node.op == "shape.meet":
        return op.literal(shape, shape=first.fact.shape)
    return op.literal(1, "bool")


@dialect.op("shape.shape_eq")
def shape_eq(op: Lowering) -> Ref:
    first, *others = [op.sizes(ref) for ref in op.inputs()]
    holds: Dim = int(all(len(other) == len(first) for other in others))
    for other in others:
        for left, right in zip(first, other):
            holds = dims.conjunction(holds, dims.is_equal(left, right))
    return op.literal(holds, "bool")


@dialect.op("shape.is_broadcastable")
def is_broadcastable(op: Lowering) -> list[Ref]:
    return op.stated(Fact("bool", ()))


@dialect.op("shape.any")
def any_shape(op: Lowering) -> Ref:
    return op.input(0)


@dialect.op("shape.const_witness", "shape.assuming_all")
def witness(op: Lowering) -> Ref:
    return op.literal(int(op.attr("passing", True)), "bool")


@dialect.op("shape.assuming")
def assuming(op: Lowering) -> list[Ref]:
    return op.control.call(region(op, "body"), [])


@dialect.op("shape.cstr_require", "cf.assert")
def assertion(op: Lowering) -> Ref:
    require(op, op.input(0), str(op.attr("msg", "An assertion fails.")))
    return op.literal(1, "bool")


@dialect.op("minimum_broadcast_shapes", "chlo.minimum_broadcast_shapes")
def minimum_broadcast_shapes(op: Lowering) -> list[Ref]:
    """How many axes are left after merging depends on which of them broadcast."""
    lost = op.scope.cause(dims.CauseKind.UNTRACKED)
    return op.stated(*[Fact("int64", op.scope.unknown_shape(1, lost)) for _ in op.inputs()])
