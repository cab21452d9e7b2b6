"""Examines a misfit of element types: where the odd type is set, and which change mends it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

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

_MOST_EXAMINED = 5  # misfits; each costs several traces
_PREFERRED = ("int64", "int32", "float32", "float16")


class TypeDiagnoser:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._origins = trace, TypeOrigins(trace)
        self._misfits = [one for one in trace.findings if isinstance(one, TypeFinding)]
        self._failing, self._left = _failing(trace), most_trials(trace)

    def examine_all(self, findings: list[Finding]) -> dict[Finding, Diagnosis]:
        """Diagnoses the first misfits, and folds into each the findings that its fix cures."""
        diagnoses: dict[Finding, Diagnosis] = {}
        while len(diagnoses) < _MOST_EXAMINED:
            first = next(
                (f for f in findings if isinstance(f, TypeFinding) and f not in diagnoses), None
            )
            if first is None:
                break
            diagnosis = diagnoses[first] = self._examine(first)
            cured = diagnosis.type_fix.cured if diagnosis.type_fix else set()
            folded = set()
            for later in [one for one in findings if one not in diagnoses and _is_fault(one)]:
                if later.visit.node in cured or self._shares_origin(later, diagnosis):
                    folded.add(later)
                    first.repeats += [later.visit, *later.repeats]
            findings[:] = [one for one in findings if one not in folded]
        return diagnoses

    def _shares_origin(self, later: Finding, diagnosis: Diagnosis) -> bool:
        if not isinstance(later, TypeFinding) or not diagnosis.type_path:
            return False
        odd = _having(later, later.details.found)
        return any(self._origins.origin(ref) is diagnosis.type_path[-1] for ref in odd)

    def _examine(self, misfit: TypeFinding) -> Diagnosis:
        passed: list[TypeFix] = []
        for fix in islice(self._fixes(misfit), self._left):
            self._left -= 1
            options = replace(self._trace.options, retyping=fix.retyping)
            trial = trace_once(self._trace.model, options)
            failing = _failing(trial)
            if misfit.visit.node not in failing and failing <= self._failing:
                fix.cured = self._failing - failing
                fix.errors_left = len(without_repeats(trial.errors))
                passed.append(fix)
                if not failing and fix.size == 1:
                    break
        best = min(passed, key=lambda one: (-len(one.cured), one.size), default=None)
        odd = _having(misfit, best.old if best else misfit.details.found)
        path = self._origins.path(odd[0]) if odd else []
        diagnosis = Diagnosis(type_path=path, type_fix=best)
        if path and best and self._is_left_over(path[-1], best.new):
            diagnosis.cause = "left-over"
        return diagnosis

    def _is_left_over(self, origin: Ref, wanted: str) -> bool:
        """Whether the model is otherwise in 16-bit floats, as it is after a pass that halves it."""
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

    def _fixes(self, misfit: TypeFinding) -> Iterator[TypeFix]:
        """What to try, the likeliest first."""
        found, wanted = misfit.details.found, misfit.details.wanted
        if misfit.details.within:
            return
        if misfit.code == "type-not-allowed":
            yield from self._later_version(misfit)
            wanted = _nearest_allowed(misfit)
        if wanted is None:
            return
        pairs = [(found, wanted), (wanted, found)][: 1 + (misfit.code == "type-mismatch")]
        for old, new in pairs:
            yield from self._at_origins(misfit, old, new)
        if misfit.code == "wrong-declared-type":
            yield TypeFix("declared", found, wanted, Retyping(declared={(wanted, found)}))
        elif misfit.details.tie:
            is_lossy = not all(_keeps_values(ref, wanted) for ref in _having(misfit, found))
            if is_lossy and misfit.code == "type-mismatch":
                found, wanted = wanted, found
            yield from self._at_ops(misfit, found, wanted)

    def _like(self, misfit: TypeFinding) -> Iterator[TypeFinding]:
        """The misfits between the same types, which one slip of a converter may have made."""
        yield misfit
        for other in self._misfits:
            if other.site is not misfit.site and _types(other) == _types(misfit):
                yield other

    def _at_origins(self, misfit: TypeFinding, old: str, new: str) -> Iterator[TypeFix]:
        """Changes the type where it is set: at this misfit alone, and then at its like too."""
        own = self._setters(_having(misfit, old))
        if not own or not all(self._may_change(ref, new) for ref in own):
            return
        odd = [ref for other in self._like(misfit) for ref in _having(other, old)]
        every = [ref for ref in self._setters(odd) if self._may_change(ref, new)]
        for origins in (own, every)[: 1 + (len(every) > len(own))]:
            retyping = Retyping({ref.native: new for ref in origins})
            retyping.makers = {ref.visit.node for ref in origins if ref.visit}
            yield TypeFix("origin", old, new, retyping, origins)

    def _setters(self, refs: Sequence[Ref]) -> list[Ref]:
        """Their origins. A constant brings those that it agrees with, as the arms of a Where do."""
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
        """Whether a user can give the tensor this type, and neither lose values nor an output."""
        value = origin.value
        if value is None or value.quantization or "string" in (origin.fact.dtype, dtype):
            return False
        if origin.constant and not _keeps_values(origin, dtype):
            return False
        declared = value.declared and value.declared.dtype
        if origin in self._trace.main.outputs and declared != dtype:
            return False
        return bool(origin.constant) or origin in self._trace.main.inputs or is_cast(origin)

    def _at_ops(self, misfit: TypeFinding, old: str, new: str) -> Iterator[TypeFix]:
        """Casts the odd operands, or corrects the attribute that states another type."""
        retyping, back, tensors = Retyping(), Retyping(), []
        for other in self._like(misfit):
            node, tie = other.visit.node, other.details.tie
            if tie is None or other.code != misfit.code:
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
        kind = "cast" if _having(misfit, old) else "attribute"
        if misfit.code == "type-not-allowed" and back.values:
            kind = "cast-and-back" if kind == "cast" else kind
            retyping.values = back.values
        yield TypeFix(kind, old, new, retyping, [*dict.fromkeys(tensors)])

    def _later_version(self, misfit: TypeFinding) -> Iterator[TypeFix]:
        if version := first_version(misfit):
            nodes = [one.visit.node for one in self._misfits if first_version(one) == version]
            retyping = Retyping(nodes={node: replace(node, version=version) for node in nodes})
            dtype = misfit.details.found
            yield TypeFix("version", dtype, dtype, retyping)


def first_version(misfit: TypeFinding) -> int | None:
    """The first later version of the op that takes the type at that port."""
    node, name = misfit.visit.node, misfit.details.port
    for schema in history(node.dialect, node.rule or node.op) if name else ():
        kind = next((port.type for port in schema.inputs if port.name == name), "")
        is_usable = schema.since > node.version and not {"removed", "spec-only"} & {*schema.flags}
        if is_usable and misfit.details.found in (schema.types.get(kind) or ()):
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


def _failing(trace: Trace) -> set[Node]:
    return {one.visit.node for one in trace.findings if _is_fault(one)}


def _having(misfit: TypeFinding, dtype: str) -> Sequence[Ref]:
    return [ref for ref in misfit.details.tensors if ref.fact.dtype == dtype]


def _types(misfit: TypeFinding) -> set[str | None]:
    return {misfit.details.found, misfit.details.wanted}


def _keeps_values(ref: Ref, dtype: str) -> bool:
    """Floats made integers would lose their fractions."""
    if ref.fact.dtype not in FLOATS or dtype in FLOATS:
        return True
    contents = ref.fact.contents
    return bool(contents and all(type(one) is float and one.is_integer() for one in contents))


def _nearest_allowed(misfit: TypeFinding) -> str | None:
    """The type that the file stores for the result, or else the widest usual one of its kind."""
    tie, found = misfit.details.tie, misfit.details.found
    if tie is None or tie.allowed is None:
        return None
    results = [misfit.visit.node.outputs[place] for place in tie.results]
    stored = [value.declared.dtype for value in results if value and value.declared]
    usual = sorted(_PREFERRED, key=lambda one: (one in INTEGERS) == (found in FLOATS))
    return next(
        (one for one in (*stored, *usual, *sorted(tie.allowed)) if one in tie.allowed), None
    )


def _with_attribute(node: Node, name: str, old: str, new: str) -> Node:
    stated = node.attributes.get(name)
    value = [new if one == old else one for one in stated] if type(stated) is list else new
    return replace(node, attributes={**node.attributes, name: value})
