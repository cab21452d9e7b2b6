"""The sentences for an error in element types: what clashes, where the type is set, and the fix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.analyses.diagnose.element_types import first_version, is_cast
from tracer.analyses.diagnose.record import Diagnosis, TypeFix
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.type_origin import setter_text
from tracer.render.words import fact_text, first_few, joined, plural
from tracer.schemas.type_groups import TypeGroup
from tracer.steps.finding import TypeFinding
from tracer.steps.record import Ref

_MOST_OPERANDS = 6
_MOST_LISTED = 6  # of the types that an op takes


def type_error_text(finding: TypeFinding) -> str:
    """The rest of a sentence that begins with the op."""
    details = finding.details
    found, wanted = details.found, details.wanted
    if inner := details.within:
        node = inner.visit.node
        return f"has {node.name} ({node.op}) in a body, which {type_error_text(inner)}"
    if details.declared:
        (ref,), name = details.tensors, value_name(details.declared)
        if details.declared is not ref.value:
            return f"passes {found} to its body's input {name}, which is declared {wanted}"
        if ref.constant:
            return f"has the {found} constant {name}, which the file declares {wanted}"
        return f"gives {found}, and the file declares its result {name} {wanted}"
    if details.among == "arms":
        return f"gives {found} from one branch and {wanted} from another"
    if (tie := details.tie) is None:
        return f"carries {wanted} into its body, which gives back {found}"
    if finding.code == "type-not-allowed":
        return _not_allowed(finding, tie)
    given = [*dict.fromkeys(str(ref.fact.dtype) for ref in details.tensors)]
    if len(given) > 1:
        return f"gets {joined(given)}, and these operands must have one type"
    stating = f"attribute {tie.attribute}" if tie.attribute else "signature"
    return f"gets {given[0]}, and its {stating} says {tie.stated}"


def _not_allowed(finding: TypeFinding, tie: TypeGroup) -> str:
    details, node = finding.details, finding.visit.node
    if not details.tensors:
        text = f"cannot have {details.found} as its {tie.attribute}"
    else:
        port = details.port or f"input {details.place}"
        text = f"does not take {details.found} as its {port}"
    if version := first_version(finding):
        return f"{text} at opset {node.version}, only from opset {version} on"
    usual = sorted(tie.allowed or (), key=lambda one: (one not in FLOATS, one not in INTEGERS, one))
    if len(usual) > _MOST_LISTED:
        usual[_MOST_LISTED - 1 :] = [f"{len(usual) - _MOST_LISTED + 1} others"]
    return f"{text}: it takes {joined(usual, 'or')}"


def operand_lines(finding: TypeFinding, names: DisplayNames) -> Iterator[str]:
    if finding.code != "wrong-declared-type" and (refs := finding.details.tensors):
        texts = [f"{r.fact.dtype} {fact_text(r.fact)} from {names.tensor(r)}" for r in refs]
        yield safe(f"it gets {'; '.join(texts[:_MOST_OPERANDS])}")
    if finding.severity != "error":
        yield "TensorFlow refuses such a graph; TensorFlow.js may run it"


def origin_lines(
    trace: Trace, finding: TypeFinding, path: Sequence[Ref], names: DisplayNames
) -> Iterator[str]:
    if path and (path[-1].visit is not finding.site or len(path) > 1):
        through_ops = [
            ref.visit for ref in path[:-1] if ref.visit and ref.visit is not finding.site
        ]
        through = f", through {plural(len(through_ops), 'op')}" if len(through_ops) > 1 else ""
        through = f", through {names.op(through_ops[0])}" if len(through_ops) == 1 else through
        setter = setter_text(trace, path[-1], names)
        yield f"{safe(path[-1].fact.dtype or '')} comes from {setter}{through}"


def cause_text(trace: Trace, diagnosis: Diagnosis, names: DisplayNames) -> str | None:
    fix = diagnosis.type_fix
    if fix is None or diagnosis.cause is None:
        return None
    setter = setter_text(trace, diagnosis.type_path[-1], names)
    return f"a conversion to {fix.new} left {setter} in {fix.old}"


def fix_text(trace: Trace, finding: TypeFinding, fix: TypeFix, names: DisplayNames) -> str:
    node, nodes = finding.visit.node, fix.retyping.nodes
    tensors = first_few([names.tensor(ref) for ref in fix.tensors]) if fix.tensors else ""
    attribute = finding.details.tie and finding.details.tie.attribute
    match fix.kind:
        case "version":
            return f"export or convert the model to opset {nodes[node].version}"
        case "declared":
            return f"declare the tensor {fix.old}, with any others that are wrongly {fix.new}"
        case "attribute":
            return f"set {attribute} to {fix.new}"
        case "cast" | "cast-and-back":
            where = "this op" if len(fix.retyping.operands) == 1 else "each of these ops"
            stated = f", set its {attribute} to that" if node in nodes else ""
            back = f", and cast the result back to {fix.old}" * (fix.kind != "cast")
            return f"cast {tensors} to {fix.new} ahead of {where}{stated}{back}"
    first, *rest = fix.tensors
    setter = setter_text(trace, first, names)
    text = f"convert {setter} to {fix.new}"
    if first.constant is None:
        text = f"make {setter} give {fix.new}" if is_cast(first) else f"declare {setter} {fix.new}"
    return (
        f"{text}, and likewise {first_few([names.tensor(ref) for ref in rest])}" if rest else text
    )
