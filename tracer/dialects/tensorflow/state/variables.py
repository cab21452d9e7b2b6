"""Variables, as references and as resources, and the ops that save and restore them."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.state.handles import (
    instance,
    members,
    only_changes_state,
    template,
    unknown_member,
)
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import CauseKind
from tracer.facts.fact import Fact
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Copy, Pointwise
from tracer.meanings.indexing import Gather, GatherND, ScatterND
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.shape_only import Stated
from tracer.meanings.state import Initialize, ReadState, Variable, WriteState
from tracer.steps.record import Ref

_FROZEN = "frozen variable"  # the name of a step that wraps a constant in a handle

dialect.op("DestroyResourceOp", "DisableCopyOnRead", "ResourceStridedSliceAssign")(
    only_changes_state
)
dialect.op("Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints")(only_changes_state)
dialect.shaped("VarIsInitializedOp IsVariableInitialized", "* -> ()", "bool", random=True)
dialect.shaped("ShardedFilename ShardedFilespec", "* -> ()", "string")


def _stated(op: Lowering) -> Fact:
    shape = op.attr("shape", None)
    # this old op writes an unknown shape as a scalar's
    is_legacy = op.name == "Variable" and shape == ()
    op.ignore(*op.node.attributes)
    return template(op, op.attr("dtype"), None if is_legacy else shape)


def _restored(op: Lowering) -> list[Ref]:
    """The variable's value in the checkpoint, if there is one."""
    value = op.attr("_value", None)
    return [op.constant(value)] if value else []


@dialect.op("Variable", "VariableV2", "TemporaryVariable")
def reference_variable(op: Lowering) -> Ref:
    fact, restored = _stated(op), _restored(op)
    if restored and not op.attr("_written", True):
        return op.emit(Copy(), *restored)
    return op.emit(Variable(op.node.name, instance(op, fact)), *restored)


@dialect.op("VarHandleOp")
def resource_variable(op: Lowering) -> Ref:
    fact, restored = _stated(op), _restored(op)
    is_frozen = restored and not op.attr("_written", True)
    handle = Fact("resource", (), None, None, (restored[0].fact if is_frozen else fact,))
    meaning = Stated(_FROZEN, [handle]) if is_frozen else Variable(op.node.name, handle)
    return op.emit(meaning, *restored)


def read(op: Lowering, handle: Ref, dtype: str | None = None) -> Ref:
    """Reads a reference variable or a resource variable."""
    if handle.fact.dtype != "resource" and not op.name.startswith(("Resource", "Read", "_Read")):
        return handle
    step = handle.step
    while step and type(step.meaning) is Copy:
        step = step.operands[0].step
    if step and isinstance(step.meaning, Stated) and step.meaning.name == _FROZEN:
        return op.emit(Copy(), step.operands[0])
    held = members(op, handle)
    fact = instance(op, held[0]) if held else unknown_member(op, handle, op.attr("dtype", dtype))
    return op.emit(ReadState(fact), handle)


@dialect.op("ReadVariableOp")
def read_variable(op: Lowering) -> Ref:
    op.ignore("dtype")
    return read(op, op.input(0))


@dialect.op("_ReadVariablesOp")
def read_variables(op: Lowering) -> list[Ref]:
    return [read(op, handle, dtype) for handle, dtype in zip(op.inputs(), op.attr("dtypes"))]


@dialect.op("VariableShape")
def variable_shape(op: Lowering) -> Ref:
    return op.emit(ShapeOf(dtype=op.attr("out_type", "int32")), read(op, op.input(0)))


@dialect.op("ResourceGather")
def resource_gather(op: Lowering) -> Ref:
    handle, indices = op.inputs(2)
    op.ignore("dtype", "validate_indices")
    shared = op.attr("batch_dims", 0)
    shared += op.rank(indices) if shared < 0 else 0
    return op.emit(Gather(shared, shared, wraps=False), read(op, handle), indices)


@dialect.op("ResourceGatherNd")
def resource_gather_nd(op: Lowering) -> Ref:
    handle, indices = op.inputs(2)
    op.ignore("dtype")
    return op.emit(GatherND(), read(op, handle), indices)


def _must_fit(op: Lowering, current: Ref) -> Fact:
    """Requires the second operand to have the variable's shape."""
    variable, value = op.fact(current), op.fact(op.input(1))
    if variable.shape is None or value.shape is None:
        return variable if value.shape is None else Fact(value.dtype, value.shape)
    return Fact(value.dtype, op.scope.same_shape(variable.shape, value.shape, "variable and value"))


def _write(op: Lowering, value: Ref) -> Ref:
    handle = op.input(0)
    op.ignore(*op.node.attributes)
    # TensorFlow names a variable's initialiser `<variable>/Assign`. It does not count if the
    # checkpoint has a value.
    step = handle.step
    meaning = step.meaning if step and not step.operands else None
    if isinstance(meaning, Variable) and op.node.name == f"{meaning.name}/Assign":
        op.emit_all(Initialize())
    op.emit_all(WriteState(), handle, value)
    return value


@dialect.op("Assign", "AssignVariableOp")
def assign(op: Lowering) -> Ref:
    if op.attr("validate_shape", op.name == "Assign"):
        _must_fit(op, read(op, op.input(0)))
    return _write(op, op.input(1))


@dialect.op("AssignAdd", "AssignSub", "AssignAddVariableOp", "AssignSubVariableOp")
def accumulate(op: Lowering) -> Ref:
    variable, change = read(op, op.input(0)), op.input(1)
    fact = _must_fit(op, variable)
    if variable.fact.shape is None or change.fact.shape is None:
        return _updated(op, fact)[0]
    return _write(op, op.emit(Pointwise("add" if "Add" in op.name else "sub"), variable, change))


def _updated(op: Lowering, variable: Fact) -> list[Ref]:
    op.ignore(*op.node.attributes)
    return op.stated(Fact(variable.dtype, variable.shape, None, variable.cause))


@dialect.op("DestroyTemporaryVariable", "StridedSliceAssign")
def same_variable(op: Lowering) -> list[Ref]:
    return _updated(op, op.fact(op.input(0)))


@dialect.op("CountUpTo", "ResourceCountUpTo")
def count_up_to(op: Lowering) -> list[Ref]:
    return _updated(op, Fact(op.attr("T"), ()))


def _scatters(infix: str, kinds: str) -> list[str]:
    return [f"{start}Scatter{infix}{kind}" for start in ("", "Resource") for kind in kinds.split()]


def _scattered(op: Lowering, variable: Ref, places: Ref, updates: Ref) -> Ref:
    kind = op.name.rpartition("Scatter")[2].removeprefix("Nd").lower()
    if kind == "sub":
        kind, updates = "add", op.emit(Pointwise("neg"), updates)
    meaning = ScatterND("none" if kind == "update" else kind)
    return _write(op, op.emit(meaning, variable, places, updates))


@dialect.op(*_scatters("", "Update Add Sub Mul Div Min Max"))
def scatter(op: Lowering) -> Ref:
    handle, indices, updates = op.inputs(3)
    variable = read(op, handle)
    shape = op.fact(variable).shape
    if not shape or indices.fact.shape is None or updates.fact.shape is None:
        return _updated(op, op.fact(variable))[0]
    wanted = op.shape(indices) + shape[1:]
    if updates.fact.shape:
        op.scope.same_shape(wanted, op.shape(updates), "updates")
    else:
        updates = op.emit(Fill(), op.literal(wanted), updates)
    return _scattered(op, variable, op.emit(InsertAxes([-1]), indices), updates)


@dialect.op(*_scatters("Nd", "Update Add Sub Min Max"))
def scatter_nd(op: Lowering) -> Ref:
    handle, indices, updates = op.inputs(3)
    variable = read(op, handle)
    if variable.fact.shape is None or len(indices.fact.shape or ()) < 2:
        return _updated(op, op.fact(variable))[0]
    return _scattered(op, variable, indices, updates)


@dialect.op("Restore", "RestoreSlice", "RestoreV2")
def restore(op: Lowering) -> list[Ref]:
    dtypes = op.attr("dtypes") if op.name == "RestoreV2" else [op.attr("dt")]
    cause = op.scope.cause(
        CauseKind.UNSTATED, "it comes from a checkpoint that is named at run time"
    )
    return op.stated(*[Fact(dtype, None, None, cause) for dtype in dtypes])
