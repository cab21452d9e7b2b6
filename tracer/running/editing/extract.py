"""Cuts out a part of a model that stands alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tracer.analyses.report import Report, examine
from tracer.analyses.sizes import input_symbols
from tracer.dims import CauseKind, Expr
from tracer.engine.naming import value_name
from tracer.engine.record import Options, Trace
from tracer.engine.run import run
from tracer.formats import detect
from tracer.formats.source import Bytes, Choices, Source
from tracer.frameworks.editing.cut import Cut, CutNode, CutPort, PortType
from tracer.frameworks.originals import reopen
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import INTEGERS
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.ir.order import reach
from tracer.render.document import shape_json
from tracer.render.quoting import shell_word
from tracer.running.addresses import is_tensor
from tracer.running.editing.native_ops import NativeOps
from tracer.running.editing.scrambling import RandomWeights
from tracer.steps.record import Ref, Visit

_FORMATS = ("onnx", "tensorflow", "tfjs", "stablehlo")


class Extract(Struct, frozen=True):
    """The bytes of an extracted model, and its trace."""

    data: Bytes
    report: Report  # of the new model, read back
    blanked: Sequence[str] = ()  # attributes of unknown meaning that random weights replaced


class Extractor:
    """Chooses the ops of a part, finds its inputs and outputs, and has the file written."""

    def __init__(self, trace: Trace, *, random_weights: bool, module: int | None) -> None:
        model = trace.model
        if model.format not in _FORMATS or any(n.dialect == "keras" for n in model.graph.nodes):
            raise InputError(
                f"extract writes ONNX, TensorFlow graphs and StableHLO, and this is a "
                f"{model.description}; extract from the model that it was converted from"
            )
        self._trace, self._graph, self._source = trace, NativeOps(trace), reopen(model.name)
        self._is_random, self._module = random_weights, module

    def around(self, name: str, depth: int) -> Extract:
        graph = self._graph
        start = graph.named(name)
        return self._extract(reach(start, graph.earlier, depth) | reach(start, graph.later, depth))

    def between(self, firsts: Sequence[str], lasts: Sequence[str]) -> Extract:
        graph = self._graph
        chosen = set(graph.places)
        for names, step in ((firsts, graph.later), (lasts, graph.earlier)):
            if names:
                chosen &= reach([one for name in names for one in graph.named(name)], step)
        if not chosen:
            raise InputError(f"nothing leads from {', '.join(firsts)} to {', '.join(lasts)}")
        return self._extract(chosen)

    def first_error(self) -> Extract:
        """The failing op, with as many of the ops before it as the error needs."""
        error = next((one for one in self._trace.errors if one.site), None)
        if error is None:
            raise InputError("no op of the model has an error; give --around, --from or --to")
        start, op, depth = self._graph.holding(error.visit), error.visit.node.op, 0
        tried: set[Visit] = set()
        while (chosen := reach(start, self._graph.earlier, depth)) != tried:
            extract = self._extract(chosen)
            found = next(iter(extract.report.trace.errors), None)
            if found and found.code == error.code and found.site and found.site.node.op == op:
                return extract
            tried, depth = chosen, depth + max(depth // 4, 1)
        raise InputError(
            f"the error at {error.visit.node.name} shows in no part of the model alone"
        )

    def _extract(self, chosen: set[Visit]) -> Extract:
        cut = self._cut(chosen)
        data = self._written(cut)
        part = detect.read(Source(data), Choices())
        if cut.scrambler:
            self._check_same_shapes(part, cut)
        blanked = dict.fromkeys(cut.scrambler.blanked if cut.scrambler else ())
        options = Options(rules=self._trace.options.rules)
        return Extract(data, examine(part, options, allows_unused_rules=True), list(blanked))

    def _check_same_shapes(self, scrambled: Model, cut: Cut) -> None:
        """Refuses a part whose random weights changed a shape or an error."""
        try:
            plain = detect.read(Source(self._written(replace(cut, scrambler=None))), Choices())
        except InputError:  # its weights are absent, so there is nothing to compare with
            return
        for theirs, ours in zip(_outcomes(plain), _outcomes(scrambled)):
            if theirs != ours:
                raise InputError(
                    f"--random-weights would change the shapes or errors at {theirs[0]}, which "
                    "rest on weights; cut that op away"
                )

    def _written(self, cut: Cut) -> Bytes:
        model = self._trace.model
        if model.format == "onnx":
            from tracer.frameworks.editing import onnx_files

            return onnx_files.write_part(self._source, model, cut)
        from tracer.frameworks.editing import graphdef_files, mlir_files

        if model.format == "stablehlo":
            return mlir_files.write_part(self._source, model, cut, self._module)
        return graphdef_files.write_part(self._source, model, cut)

    def _cut(self, chosen: set[Visit]) -> Cut:
        graph = self._graph
        kept = reach(chosen, self._needed_producers)
        while not chosen.issuperset(framed := graph.whole_frames(kept)):
            chosen = chosen | framed
            kept = reach(chosen, self._needed_producers)
        visits = [visit for visit in graph.places if visit in kept]
        read = dict.fromkeys(ref for visit in visits for ref in graph.reads(visit).values())
        for ref in read:
            self._check_present(ref)
        outside = [ref for ref in read if graph.makers.get(ref) not in kept]
        known = {ref: constant for ref in outside if (constant := _new_constant(ref))}
        return Cut(
            [self._piece(visit) for visit in visits],
            [self._end(ref) for ref in outside if ref not in known and not ref.constant],
            self._outputs([visit for visit in visits if visit in chosen], kept),
            [(self._end(ref), constant) for ref, constant in known.items()],
            RandomWeights(self._trace, {one.node for one in visits}) if self._is_random else None,
        )

    def _needed_producers(self, visit: Visit) -> list[Visit]:
        """The producers that must be kept with an op, since their results would be poor inputs."""
        refs = [ref for ref in self._graph.reads(visit).values() if ref in self._graph.makers]
        return [
            self._graph.makers[ref]
            for ref in refs
            if not _new_constant(ref) and _is_poor_input(ref)
        ]

    def _check_present(self, ref: Ref) -> None:
        absent = ref.constant and ref.constant.payload
        if not isinstance(absent, Absent):
            return
        name, is_size = value_name(ref.native), ref.fact.dtype in INTEGERS and ref.fact.is_small
        if is_size or not self._is_random:
            given = f"give it with --const {shell_word(f'{name}=VALUE')}"
            advice = given if is_size else "add --random-weights"
            raise InputError(f"the value of {name} cannot be read from {absent.where}; {advice}")

    def _piece(self, visit: Visit) -> CutNode:
        graph = self._graph
        prefix, body = graph.places[visit]
        operands = {value: graph.address(ref) for value, ref in graph.reads(visit).items()}
        return CutNode(prefix, body.graph, visit.node, operands)

    def _end(self, ref: Ref) -> CutPort:
        stated = PortType(ref.fact.dtype, shape_json(ref.fact.shape))
        return CutPort(self._graph.address(ref), ref.native, stated)

    def _outputs(self, chosen: Sequence[Visit], kept: set[Visit]) -> list[CutPort]:
        """The part's outputs: the results that the rest of the model reads, or that no op reads."""
        graph, found = self._graph, []
        is_framed = any(visit.node.op.endswith(("Merge", "Exit")) for visit in chosen)
        for visit in chosen:
            made = [ref for ref in visit.outputs if ref and is_tensor(ref)]
            used = [
                ref
                for ref in made
                if ref in graph.outputs or not kept.issuperset(graph.readers(ref))
            ]
            if not (is_framed and visit in graph.enclosed) and not visit.is_constant:
                found += used or ([] if graph.later(visit) else made[:1])
        if not found and all(visit.outputs for visit in chosen):  # an assertion needs no result
            raise InputError("that part computes no tensor; take in more ops")
        ends = list(map(self._end, found))
        if self._trace.errors:  # past an error, a traced shape is only what was probably meant
            return [CutPort(one.address, one.value, PortType(one.type.dtype, None)) for one in ends]
        return ends


def _outcomes(model: Model) -> Iterator[tuple[str, object]]:
    """Each op's name, with its shapes and its error."""
    trace = run(model, Options(ignore_declared=True))
    codes = {error.site: error.code for error in trace.errors}
    for visit in trace.visits():
        if not visit.is_constant:
            shapes = [shape_json(ref.fact.shape) for ref in visit.outputs if ref]
            yield visit.node.name, (shapes, codes.get(visit))


def _new_constant(ref: Ref) -> Constant | None:
    """A constant that the user or an assumption set, or computed sizes that are all numbers."""
    fact = ref.fact
    if ref.native.constant or (ref.constant and ref.step is None):
        return None if ref.constant is ref.native.constant else ref.constant
    if fact.is_concrete and fact.dtype in (*INTEGERS, "bool") and is_tensor(ref):
        shape = tuple([size for size in fact.shape or () if isinstance(size, int)])
        return Constant(str(fact.dtype), shape, list(fact.contents or ()))
    return None


def _is_poor_input(ref: Ref) -> bool:
    """Whether a tensor comes from weights alone, holds input sizes, or cannot be fed."""
    fact = ref.fact
    if (
        ref.origin is None
        or ref.origin.kind is CauseKind.ABSENT
        or not (fact.dtype and is_tensor(ref))
    ):
        return True
    if ref.visit and ref.visit.node.op in ("Variable", "VariableV2", "ReadVariableOp"):
        return True
    sizes = [dim for dim in fact.dims() if isinstance(dim, Expr)] if fact.contents else []
    return bool(sizes and input_symbols(*sizes))
