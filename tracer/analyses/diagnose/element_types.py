"""Diagnoses an error in element types: where the wrong type is set, and which change fixes it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from tracer.analyses.diagnose.record import Diagnosis, TypeFix
from tracer.analyses.diagnose.repeats import without_repeats
from tracer.analyses.diagnose.trials import most_trials
from tracer.analyses.type_origin import TypeOrigins
from tracer.engine.record import Trace
from tracer.engine.retyping import Retyping
from tracer.engine.walk import trace_once
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.ir.graph import Node
from tracer.meanings.elementwise import Cast
from tracer.schemas.lookup import history
from tracer.steps.finding import Finding, TypeFinding
from tracer.steps.record import Ref

_MOST_EXAMINED = 5  # findings; each costs several traces
_PREFERRED = ("int64", "int32", "float32", "float16")


class TypeDiagnoser:
    """Diagnoses the type errors of one trace. Each fix is tried by tracing again."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._origins = trace, TypeOrigins(trace)
        self._findings = [one for one in trace.findings if isinstance(one, TypeFinding)]
        self._failing, self._left = _failing_nodes(trace), most_trials(trace)

    def examine_all(self, findings: list[Finding]) -> dict[Finding, Diagnosis]:
        """Diagnoses the first few type errors.

        A later finding that the same fix removes is taken out of `findings`, and becomes a repeat
        of the first.
        """
        diagnoses: dict[Finding, Diagnosis] = {}
        while len(diagnoses) < _MOST_EXAMINED:
            first = next(
                (f for f in findings if isinstance(f, TypeFinding) and f not in diagnoses), None
            )
            if first is None:
                break
            diagnosis = diagnoses[first] = self._examine(first)
            fixed_ops = diagnosis.type_fix.fixed_ops if diagnosis.type_fix else set()
            folded = set()
            for later in [one for one in findings if one not in diagnoses and _is_fault(one)]:
                if later.visit.node in fixed_ops or self._shares_origin(later, diagnosis):
                    folded.add(later)
                    first.repeats += [later.visit, *later.repeats]
            findings[:] = [one for one in findings if one not in folded]
        return diagnoses

    def _shares_origin(self, later: Finding, diagnosis: Diagnosis) -> bool:
        if not isinstance(later, TypeFinding) or not diagnosis.type_path:
            return False
        odd = _tensors_of_type(later, later.details.found)
        return any(self._origins.origin(ref) is diagnosis.type_path[-1] for ref in odd)

    def _examine(self, finding: TypeFinding) -> Diagnosis:
        passed: list[TypeFix] = []
        for fix in islice(self._fixes(finding), self._left):
            self._left -= 1
            options = replace(self._trace.options, retyping=fix.retyping)
            trial = trace_once(self._trace.model, options)
            failing = _failing_nodes(trial)
            if finding.visit.node not in failing and failing <= self._failing:
                fix.fixed_ops = self._failing - failing
                fix.errors_left = len(without_repeats(trial.errors))
                passed.append(fix)
                if not failing and fix.size == 1:
                    break
        best = min(passed, key=lambda one: (-len(one.fixed_ops), one.size), default=None)
        odd = _tensors_of_type(finding, best.old if best else finding.details.found)
        path = self._origins.path(odd[0]) if odd else []
        diagnosis = Diagnosis(type_path=path, type_fix=best)
        if path and best and self._is_left_over(path[-1], best.new):
            diagnosis.cause = "left-over"
        return diagnosis

    def _is_left_over(self, origin: Ref, wanted: str) -> bool:
        """Whether a wide float was left over in a model that is otherwise in 16-bit floats."""
        is_wide = origin.fact.dtype in ("float32", "float64")
        if (
            not is_wide
            or wanted not in ("float16", "bfloat16")
            or origin in self._trace.main.inputs
        ):
            return False
        refs = {ref for visit in self._trace.visits() for ref in (*visit.inputs, *visit.outputs)}
        counts = Counter(ref.fact.dtype for ref in refs if ref)
        return counts[wanted] > counts[origin.fact.dtype]

    def _fixes(self, finding: TypeFinding) -> Iterator[TypeFix]:
        """The fixes to try, the likeliest first."""
        found, wanted = finding.details.found, finding.details.wanted
        if finding.details.within:
            return
        if finding.code == "type-not-allowed":
            yield from self._later_version(finding)
            wanted = _nearest_allowed(finding)
        if wanted is None:
            return
        pairs = [(found, wanted), (wanted, found)][: 1 + (finding.code == "type-mismatch")]
        for old, new in pairs:
            yield from self._at_origins(finding, old, new)
        if finding.code == "wrong-declared-type":
            yield TypeFix("declared", found, wanted, Retyping(declared={(wanted, found)}))
        elif finding.details.tie:
            is_lossy = not all(
                _keeps_values(ref, wanted) for ref in _tensors_of_type(finding, found)
            )
            if is_lossy and finding.code == "type-mismatch":
                found, wanted = wanted, found
            yield from self._at_ops(finding, found, wanted)

    def _similar(self, finding: TypeFinding) -> Iterator[TypeFinding]:
        """This finding, and the others with the same two types. They may share a cause."""
        yield finding
        for other in self._findings:
            if other.site is not finding.site and _types(other) == _types(finding):
                yield other

    def _at_origins(self, finding: TypeFinding, old: str, new: str) -> Iterator[TypeFix]:
        """Changes the type where it is set: for this finding, then for similar ones too."""
        own = self._setters(_tensors_of_type(finding, old))
        if not own or not all(self._may_change(ref, new) for ref in own):
            return
        odd = [ref for other in self._similar(finding) for ref in _tensors_of_type(other, old)]
        every = [ref for ref in self._setters(odd) if self._may_change(ref, new)]
        for origins in (own, every)[: 1 + (len(every) > len(own))]:
            retyping = Retyping({ref.native: new for ref in origins})
            retyping.makers = {ref.visit.node for ref in origins if ref.visit}
            yield TypeFix("origin", old, new, retyping, origins)

    def _setters(self, refs: Sequence[Ref]) -> list[Ref]:
        """The tensors that set the types of `refs`.

        A constant comes with the other constants of that type at the same op, such as both arms of
        a Where.
        """
        setters: dict[Ref, None] = {}
        for ref in refs:
            origin = self._origins.origin(ref)
            if origin not in setters:
                setters[origin] = None
                if origin.constant and (path := self._origins.path(ref))[1:] and path[-2].visit:
                    constants = [one for one in path[-2].visit.inputs if one and one.constant]
                    setters |= {one: None for one in constants if one.fact.dtype == ref.fact.dtype}
        return list(setters)

    def _may_change(self, origin: Ref, dtype: str) -> bool:
        """Whether a user can give the tensor this type, and keep values and output types."""
        value = origin.value
        if value is None or value.quantization or "string" in (origin.fact.dtype, dtype):
            return False
        if origin.constant and not _keeps_values(origin, dtype):
            return False
        declared = value.declared and value.declared.dtype
        if origin in self._trace.main.outputs and declared != dtype:
            return False
        return bool(origin.constant) or origin in self._trace.main.inputs or is_cast(origin)

    def _at_ops(self, finding: TypeFinding, old: str, new: str) -> Iterator[TypeFix]:
        """Casts the operands that have the wrong type, or corrects an attribute that states it."""
        retyping, back, tensors = Retyping(), Retyping(), []
        for other in self._similar(finding):
            node, tie = other.visit.node, other.details.tie
            if tie is None or other.code != finding.code:
                continue
            if tie.attribute and tie.stated == old:
                retyping.nodes[node] = _with_attribute(node, tie.attribute, old, new)
            for place in tie.operands:
                ref, value = other.visit.inputs[place], node.inputs[place]
                if ref and value and ref.fact.dtype == old:
                    retyping.operands.setdefault(node, {})[value] = new
                    tensors.append(ref)
            results = [node.outputs[place] for place in tie.results]
            back.values |= dict.fromkeys(filter(None, results), old)
        if "string" in (old, new) or any(ref.value and ref.value.quantization for ref in tensors):
            return
        kind = "cast" if _tensors_of_type(finding, old) else "attribute"
        if finding.code == "type-not-allowed" and back.values:
            kind = "cast-and-back" if kind == "cast" else kind
            retyping.values = back.values
        yield TypeFix(kind, old, new, retyping, [*dict.fromkeys(tensors)])

    def _later_version(self, finding: TypeFinding) -> Iterator[TypeFix]:
        if version := first_version(finding):
            nodes = [one.visit.node for one in self._findings if first_version(one) == version]
            retyping = Retyping(nodes={node: replace(node, version=version) for node in nodes})
            dtype = finding.details.found
            yield TypeFix("version", dtype, dtype, retyping)


def first_version(finding: TypeFinding) -> int | None:
    """The first later version of the op that takes the type at that port."""
    node, name = finding.visit.node, finding.details.port
    for schema in history(node.dialect, node.rule or node.op) if name else ():
        kind = next((port.type for port in schema.inputs if port.name == name), "")
        is_usable = schema.since > node.version and not {"removed", "spec-only"} & {*schema.flags}
        if is_usable and finding.details.found in (schema.types.get(kind) or ()):
            return schema.since
    return None


def is_cast(ref: Ref) -> bool:
    """Whether the op that makes a tensor does nothing but convert its operand."""
    steps = ref.visit.steps if ref.visit else ()
    return len(steps) == 1 and isinstance(steps[0].meaning, Cast)


def _is_fault(finding: Finding) -> bool:
    return finding.site is not None and (
        finding.severity == "error" or isinstance(finding, TypeFinding)
    )


def _failing_nodes(trace: Trace) -> set[Node]:
    return {one.visit.node for one in trace.findings if _is_fault(one)}


def _tensors_of_type(finding: TypeFinding, dtype: str) -> Sequence[Ref]:
    return [ref for ref in finding.details.tensors if ref.fact.dtype == dtype]


def _types(finding: TypeFinding) -> set[str | None]:
    return {finding.details.found, finding.details.wanted}


def _keeps_values(ref: Ref, dtype: str) -> bool:
    """Whether a cast to `dtype` is safe. A float that becomes an integer loses its fraction."""
    if ref.fact.dtype not in FLOATS or dtype in FLOATS:
        return True
    contents = ref.fact.contents
    return bool(contents and all(type(one) is float and one.is_integer() for one in contents))


def _nearest_allowed(finding: TypeFinding) -> str | None:
    """The type that the file stores for the result, or else the widest usual one of its kind."""
    tie, found = finding.details.tie, finding.details.found
    if tie is None or tie.allowed is None:
        return None
    results = [finding.visit.node.outputs[place] for place in tie.results]
    stored = [value.declared.dtype for value in results if value and value.declared]
    usual = sorted(_PREFERRED, key=lambda one: (one in INTEGERS) == (found in FLOATS))
    return next(
        (one for one in (*stored, *usual, *sorted(tie.allowed)) if one in tie.allowed), None
    )


def _with_attribute(node: Node, name: str, old: str, new: str) -> Node:
    stated = node.attributes.get(name)
    value = [new if one == old else one for one in stated] if type(stated) is list else new
    return replace(node, attributes={**node.attributes, name: value})
