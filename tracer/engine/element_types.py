"""Checks each op's element types as its format's loader would, and sets its results' types.

After a type error the walk goes on with the type that was most likely meant. So each finding is a
separate fault, and not an echo of an earlier one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from tracer.dialects.loaders import LOADERS, PROBED_TYPES, Loader
from tracer.dialects.typed_ops import TypedOp, TypedOps
from tracer.engine.record import Options
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, NO_TENSORS
from tracer.ir.graph import Graph, Model, Node, Value
from tracer.schemas.type_groups import DTypes, TypeGroup
from tracer.steps.finding import TypeClash, TypeFinding
from tracer.steps.record import Ref, Visit


class TypeChecks:
    def __init__(self, model: Model, options: Options) -> None:
        self._ops, self._checks_declared = TypedOps(model), not options.ignore_declared
        self._retyping = options.retyping
        self._sound: set[tuple[object, ...]] = set()
        self._entered: set[Graph] = set()
        own = LOADERS.get((model.format, model.format))
        self.has_regions = bool(own and own.has_regions)
        self._holds_constants = own if own and own.declared == "all" else None

    def type_groups(self, visit: Visit) -> list[TypeGroup]:
        """The groups of the op's operands and results that must share a type."""
        node = visit.node
        op = self._ops[node.dialect, node.rule or node.op, node.version]
        return op.type_groups(node, visit.inputs) if op else []

    def is_sound(
        self, node: Node, operands: Sequence[Ref | None], results: Sequence[Ref | None]
    ) -> bool:
        """Whether `check` has nothing to do for any node of this kind, declared types apart."""
        kind: list[object] = [node.dialect, node.op, node.rule, node.version, len(results)]
        for ref in (*operands, *results):
            kind.append(ref and ref.fact.dtype)
        if (key := tuple(kind)) in self._sound:
            return True
        op = self._ops[node.dialect, node.rule or node.op, node.version]
        wanted = op.results(node, operands) if op else ()
        if wanted is None or any(
            ref and dtype not in (ref.fact.dtype, None) for ref, dtype in zip(results, wanted)
        ):
            return False
        if not (op and (op.keys or op.lists)):  # or its attributes have a say
            self._sound.add(key)
        return True

    def check(self, visit: Visit, node: Node) -> Sequence[TypeFinding]:
        """The faults of a visit whose results are bound."""
        op = self._ops[node.dialect, node.rule or node.op, node.version]
        if op is None:
            return ()
        results = op.results(node, visit.inputs)
        if results is not None and not visit.bodies:
            for ref, dtype in zip(visit.outputs, results):
                if ref and ref.value:
                    own, declared = ref.fact.dtype, ref.value.declared
                    if (dtype and dtype != own) or (declared and declared.dtype not in (own, None)):
                        break
            else:
                return ()
        if visit.parent and not op.loader.sees_bodies:
            return ()
        if op.loader.folds_constants and all(not ref or ref.constant for ref in visit.inputs):
            return ()
        return list(self._faults(op, visit, node))

    def untraced(self, visit: Visit) -> list[Graph]:
        """The inline bodies that a loader checks though the rule did not enter them, each once."""
        node = visit.node
        op = self._ops[node.dialect, node.rule or node.op, node.version]
        if not op or not op.loader.branches:
            return []
        self._entered.update(body.graph for body in visit.bodies)
        graphs = [one for one in node.bodies() if one not in self._entered and not _is_plain(one)]
        self._entered.update(graphs)
        return graphs

    def check_constant(self, visit: Visit, ref: Ref) -> Sequence[TypeFinding]:
        """`visit` makes the constant, or is the first to read it."""
        loader = self._holds_constants
        return list(self._misdeclared(visit, ref, ref.native, loader)) if loader else ()

    def _faults(self, op: TypedOp, visit: Visit, node: Node) -> Iterator[TypeFinding]:
        loader = op.loader
        dtypes = [self._loaders_type(ref, loader) if ref else None for ref in visit.inputs]
        is_sound = all(
            dtype or not ref or ref.fact.held for ref, dtype in zip(visit.inputs, dtypes)
        )
        settled: set[int] = set()
        for tie in op.type_groups(node, visit.inputs):
            if tie.fixed in loader.unchecked:
                continue
            dtype = tie.result(dtypes)
            if not tie.holds(dtypes):
                dtype, is_sound = _likely_type(tie, visit, dtypes), False
                yield _type_error(tie, visit, dtypes, dtype, loader)
            for place in tie.results if dtype else ():
                settled.add(place)
                _retype(visit.outputs[place], dtype)
        if visit.bodies and (fault := next(self._body_faults(visit, loader), None)):
            yield fault
        elif is_sound and loader.declared in ("all", "tied") and not _is_in_function(visit):
            for place, ref in enumerate(visit.outputs):
                if ref and (loader.declared == "all" or place in settled or _runs(visit, loader)):
                    yield from self._misdeclared(visit, ref, ref.native, loader)
                elif ref and loader.repeats_types and not ref.native.quantization:
                    # Its readers must restate the declared type, so that is the one it has.
                    _retype(ref, self._contradiction(ref.native, ref.fact.dtype) or ref.fact.dtype)

    def _loaders_type(self, ref: Ref, loader: Loader) -> str | None:
        """A tensor's type, unless the loader may take it for another."""
        fact, value = ref.fact, ref.value
        if fact.held is not None or fact.dtype in NO_TENSORS:
            return None
        if value is None or loader.declared == "ignored":
            return fact.dtype
        if value.quantization and not loader.sees_codes:
            return None
        return None if self._contradiction(value, fact.dtype) else fact.dtype

    def _contradiction(self, value: Value, dtype: str | None) -> str | None:
        """The type that the file stores for a value, if that is another."""
        declared, trial = value.declared.dtype if value.declared else None, self._retyping
        is_mended = trial and (value in trial.values or (declared, dtype) in trial.declared)
        return None if declared == dtype or is_mended else declared

    def _misdeclared(
        self, at: Visit, ref: Ref, value: Value, loader: Loader
    ) -> Iterator[TypeFinding]:
        """`value` is the tensor's own, or the parameter of a body that it is passed to."""
        found = ref.fact.dtype if value is ref.value else self._loaders_type(ref, loader)
        wanted = self._contradiction(value, found)
        if not (found and wanted and self._checks_declared) or ref.fact.held is not None:
            return
        is_untried = loader.is_probed and not {found, wanted} <= PROBED_TYPES
        is_coded = value.quantization and not loader.sees_codes
        if not is_untried and not is_coded and NO_TENSORS.isdisjoint((found, wanted)):
            details = TypeClash(found=found, wanted=wanted, tensors=[ref], declared=value)
            yield TypeFinding("wrong-declared-type", loader.severity, at, details)

    def _body_faults(self, visit: Visit, loader: Loader) -> Iterator[TypeFinding]:
        name, last = visit.node.rule or visit.node.op, visit.bodies[-1]
        for body in visit.bodies if name in loader.calls else ():
            for value, ref in zip(body.graph.inputs, body.inputs):
                yield from self._misdeclared(visit, ref, value, loader)
        wanted = [self._loaders_type(ref, loader) for ref in last.outputs]
        among: Literal["arms", "iterations"] = "arms"
        bodies = visit.bodies if name in loader.branches else ()
        if name in loader.loops:  # a carried type that changes has been widened to none
            parameters = last.graph.inputs[loader.loops[name] :]
            wanted = [value.declared.dtype if value.declared else None for value in parameters]
            among, bodies = "iterations", [last]
        for body in bodies:
            for ref, dtype in zip(body.outputs, wanted):
                found = self._loaders_type(ref, loader)
                if found and dtype and found != dtype and dtype not in NO_TENSORS:
                    details = TypeClash(found=found, wanted=dtype, tensors=[ref], among=among)
                    yield TypeFinding("type-mismatch", loader.severity, visit, details)


def _is_plain(body: Graph) -> bool:
    """Whether it is one op on tensors of one type, as most bodies of a reduction are."""
    dtypes = {value.declared and value.declared.dtype for value in (*body.inputs, *body.outputs)}
    return (
        bool(body.inputs) and len(body.nodes) == len(dtypes) == 1 and not body.nodes[0].attributes
    )


def _runs(visit: Visit, loader: Loader) -> bool:
    """Whether the op's results are those of its bodies."""
    return (
        bool(visit.bodies) and (visit.node.rule or visit.node.op) in loader.calls + loader.branches
    )


def _likely_type(tie: TypeGroup, visit: Visit, dtypes: DTypes) -> str:
    """The type that was most likely meant, by vote.

    Data counts for more than a constant, and a float wins a draw.
    """
    votes: Counter[str] = Counter()
    for place in tie.operands:
        if (dtype := dtypes[place]) and (ref := visit.inputs[place]):
            votes[dtype] += 2 if ref.origin else 1
    if tie.stated:
        votes[tie.stated] += 2
    for place in tie.results:
        value = visit.node.outputs[place]
        if value and value.declared and value.declared.dtype in votes:
            votes[value.declared.dtype or ""] += 2
    return max(votes, key=lambda t: (tie.allows(t), votes[t], t in FLOATS, dtypes.count(t)))


def _type_error(
    tie: TypeGroup, visit: Visit, dtypes: DTypes, meant: str, loader: Loader
) -> TypeFinding:
    types = tie.types(dtypes)
    given = [(n, port) for n, port in zip(tie.operands, tie.ports) if dtypes[n]]
    tensors = [ref for n, _ in given if (ref := visit.inputs[n])]
    if len(types) == 1:
        place, port = given[0] if given else (0, "")
        details = TypeClash(found=meant, tensors=tensors, port=port, place=place, tie=tie)
        return TypeFinding("type-not-allowed", loader.severity, visit, details)
    odd = next(one for one in types if one != meant)
    details = TypeClash(found=odd, wanted=meant, tensors=tensors, tie=tie)
    return TypeFinding("type-mismatch", loader.severity, visit, details)


def _retype(ref: Ref | None, dtype: str | None) -> None:
    """Gives a result the type that the loader gives it, where its rule gave another or none."""
    if ref and ref.fact.dtype not in (dtype, *NO_TENSORS) and ref.fact.held is None:
        ref.fact, ref.likeness = Fact(dtype, ref.fact.shape, None, ref.fact.cause), None


def _is_in_function(visit: Visit) -> bool:
    """onnxruntime ignores the types that a local function states."""
    return any(one.node.rule == "local function" for one in visit.lineage[1:])
