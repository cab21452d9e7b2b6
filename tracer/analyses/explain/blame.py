"""Finds the ops or inputs that a failure is about, and pairs the log's shapes with theirs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct, field

from tracer.analyses.browsing.wiring import stand_in
from tracer.analyses.explain.failure import LoggedFailure, mentions
from tracer.analyses.explain.log_text import LogError, LoggedShape, operands_in, shapes_in
from tracer.analyses.explain.messages import MessageKind
from tracer.analyses.explain.op_index import OpIndex, type_key
from tracer.analyses.explain.pairing import Pairing, compared, paired, paired_in_order
from tracer.analyses.explain.refused_input import given_shape, refused_inputs
from tracer.analyses.sizes import Conditions, conditions_of, input_symbols
from tracer.engine.record import Trace
from tracer.schemas.lookup import op_names
from tracer.steps.record import Ref, Visit

INPUT_KINDS = (MessageKind.INPUT_TYPE, MessageKind.INPUT_SHAPE, MessageKind.INPUT_NAME)
# The tool lacks something, so all ops of that sort fail alike.
UNSUPPORTED = (MessageKind.OP, MessageKind.VERSION, MessageKind.KERNEL)
_OF_FILE = (
    MessageKind.OUTPUT,
    MessageKind.MISSING_FILE,
    MessageKind.UNREADABLE,
    MessageKind.MEMORY,
    MessageKind.DELEGATE,
)
# OP is among these because a converter may refuse an op whose dims it has lost.
_WITH_SHAPES = (MessageKind.SHAPES, MessageKind.UNKNOWN, MessageKind.OP)
RARE_FLOATS = ("float16", "bfloat16", "float64")

_AROUND = 6  # lines on each side of an error in which its shapes are looked for
_LAST_LINES = 500  # in which a crash's last op is looked for
_PARTICULAR = re.compile(r"\"[^\"]*\"|'[^']*'|\S*[/\d]\S*")  # the names and numbers in a message
_ENDING = 200  # the last characters of a message, which identify it


class BlamedOp(Struct):
    """An op that the log's failure is about, or a stand-in for an input."""

    visit: Visit
    log_error: LogError
    pairings: list[Pairing]
    needs: Conditions  # what the op asks of the input sizes
    # How it was found: "named"; "input"; "typed" by its type alone; "deduced" from what the tool is
    # known to refuse; or "last" if the log only ends at this op.
    found: str = "named"
    repeats: list[Visit] = field(default_factory=list)  # the log says the same of these
    alike: list[Visit] = field(default_factory=list)  # the log's words fit these as well

    @property
    def sizes(self) -> dict[str, int]:
        """The input sizes of the log's run, if the op's operands show each that they depend on."""
        operands = [one for one in self.pairings if one.role == "input"]
        found = {
            str(size): logged
            for one in operands
            if one.relation == "same"
            for size, logged in zip(one.ref.fact.shape or (), one.logged or ())
            if logged is not None and input_symbols(size) == [str(size)]
        }
        needed = input_symbols(*[size for one in operands for size in one.ref.fact.shape or ()])
        return found if set(needed or ()) == found.keys() else {}


class Explanation(Struct):
    """A failure, and the ops of the model that it is about."""

    failure: LoggedFailure
    kind: MessageKind  # the failure's, or a more exact one that the model shows
    blames: list[BlamedOp]


def explain(trace: Trace, failure: LoggedFailure, refused: Collection[Visit] = ()) -> Explanation:
    """Finds the failure in the model. `refused` has the ops that the tool is known to refuse."""
    if failure.kind in _OF_FILE or (
        failure.kind is MessageKind.NEWER_FILE and "op" not in failure.fields
    ):
        return Explanation(failure, failure.kind, [])
    if failure.kind in INPUT_KINDS:
        return Explanation(failure, failure.kind, list(_inputs(trace, failure)))
    # PyTorch checks no input's type, so the first op that meets a weight tells of it.
    if failure.topic == "fed" and not trace.errors and (fed := list(_inputs(trace, failure))):
        return Explanation(failure, MessageKind.INPUT_TYPE, fed)
    search = _OpFinder(trace, failure, refused)
    blames = search.named()
    blames += search.typed(blames)
    blames = blames or search.guessed() or search.deduced() or search.last_logged()
    if failure.kind in UNSUPPORTED:
        for blame in blames:
            blame.alike = search.like(blame, blames)
    elif "rank" in failure.fields and blames:
        others = [one for one in trace.visits() if one is not blames[0].visit]
        blames[0].alike = [one for one in others if _has_rank(one, failure.fields["rank"])]
    return Explanation(failure, _exact_kind(failure, blames), blames)


def odd_operand(visit: Visit, dtype: str | None = None) -> Ref | None:
    """The operand of type `dtype`. By default, the one whose type a kernel likely lacks."""
    operands = [ref for ref in visit.inputs if ref]
    odd = (ref for ref in operands if ref.fact.dtype in ((dtype,) if dtype else RARE_FLOATS))
    data = (ref for ref in operands if ref.fact.dtype != "bool")  # not a condition or a mask
    return next(odd, None) or (None if dtype else next(data, operands[0] if operands else None))


def _exact_kind(failure: LoggedFailure, blames: list[BlamedOp]) -> MessageKind:
    if failure.kind is MessageKind.UNKNOWN:
        differs = any(one.relation != "same" for blame in blames for one in blame.pairings)
        return (
            MessageKind.SHAPES
            if differs or any(blame.sizes for blame in blames)
            else MessageKind.UNKNOWN
        )
    # The converter uses the same words for an op that TFLite lacks and for a type that it lacks.
    if failure.kind is MessageKind.OP and failure.tool == "the TFLite converter" and blames:
        builtins = set(map(type_key, op_names("tflite")))
        operands = [odd_operand(blame.visit) for blame in blames]
        is_builtin = failure.fields.get("op", "").startswith("tfl.") or all(
            type_key(blame.visit.node.op) in builtins for blame in blames
        )
        if is_builtin and all(ref and ref.fact.dtype in RARE_FLOATS for ref in operands):
            return MessageKind.KERNEL
    return failure.kind


def _inputs(trace: Trace, failure: LoggedFailure) -> Iterator[BlamedOp]:
    assert failure.log_error
    for ref in refused_inputs(trace, failure):
        given = given_shape(ref, failure) if failure.kind is MessageKind.INPUT_SHAPE else None
        pairing = Pairing(ref, "input") if given is None else compared(ref, "input", given)
        visit = stand_in("input", ref.native, ref)
        yield BlamedOp(visit, failure.log_error, [pairing], Conditions(), "input")


class _OpFinder:
    """The ways to find a failure's ops, the most reliable first."""

    def __init__(self, trace: Trace, failure: LoggedFailure, refused: Collection[Visit]) -> None:
        self.trace, self.failure, self.refused = trace, failure, refused
        self.index = OpIndex(trace)
        self.hits: dict[int, list[Mapping[str, str]]] = {}
        for hit in failure.hits:
            self.hits.setdefault(hit.at, []).append(hit.fields)
        self.fields = [
            (one, [*self.hits.get(one.at, ()), *mentions(one.text)]) for one in failure.related
        ]

    def named(self) -> list[BlamedOp]:
        """The ops that the log names: one for each kind of message about each type of op."""
        blames: dict[tuple[str, str], BlamedOp] = {}
        seen: set[Visit] = set()
        for log_error, fields in self.fields:
            visit = next(filter(None, map(self.index.named, fields)), None)
            if visit is None or visit in seen or self._is_other_type(visit, fields):
                continue
            seen.add(visit)
            key = visit.node.op, _PARTICULAR.sub("", log_error.line[-10 * _ENDING :])[-_ENDING:]
            if key in blames:
                blames[key].repeats.append(visit)
            else:
                blames[key] = self._blame(visit, log_error, "named")
        return list(blames.values())

    def typed(self, named: list[BlamedOp]) -> list[BlamedOp]:
        """An op for each op type that the log lists without naming an op of it."""
        if named and self.failure.kind not in UNSUPPORTED:
            return []
        types: dict[str, LogError] = {}
        for log_error, fields in self.fields:
            for one in fields[: len(self.hits.get(log_error.at, ())) if named else None]:
                # A number that led to no op of that type is another file's.
                own = None if "number" in one else one.get("op")
                for op in filter(None, [own, *_types_in(one.get("ops", ""))]):
                    types.setdefault(op, log_error)
        blames, done = [], {blame.visit.node.op for blame in named}
        for op, log_error in types.items():
            visits = self._likeliest(every := self.index.typed(op), log_error)
            if visits and visits[0].node.op not in done:
                done.add(visits[0].node.op)
                blames.append(self._blame(visits[0], log_error, "typed"))
                others = every if self.failure.kind in UNSUPPORTED else visits
                blames[-1].alike = [one for one in others if one is not visits[0]]
        return blames

    def guessed(self) -> list[BlamedOp]:
        """An op whose name occurs anywhere in an error."""
        if self.failure.kind not in (
            MessageKind.UNKNOWN,
            MessageKind.SHAPES,
            MessageKind.TYPES,
            MessageKind.INDEX,
        ):
            return []
        found = ((self.index.guessed(one.text), one) for one in reversed(self.failure.related))
        return next(([self._blame(visit, one, "named")] for visit, one in found if visit), [])

    def deduced(self) -> list[BlamedOp]:
        """The first op that the tool is known to refuse."""
        log_error = self.failure.log_error
        if not log_error or not self.refused or self.failure.kind is MessageKind.UNKNOWN:
            return []
        return [self._blame(next(iter(self.refused)), log_error, "deduced")]

    def last_logged(self) -> list[BlamedOp]:
        """The last op that the log mentions. A converter often names one as it crashes."""
        if self.failure.kind not in (MessageKind.UNKNOWN, MessageKind.SHAPES):
            return []
        for at, line in reversed(list(enumerate(self.failure.lines))[-_LAST_LINES:]):
            if visit := next(filter(None, map(self.index.named, mentions(line))), None):
                return [self._blame(visit, LogError(line, line, at), "last")]
        return []

    def like(self, blame: BlamedOp, blames: list[BlamedOp]) -> list[Visit]:
        """The other ops of the same type, and element types or version if those matter."""

        def traits(visit: Visit) -> object:
            if self.failure.kind is MessageKind.KERNEL:
                return [ref and ref.fact.dtype for ref in visit.inputs[:2]]
            if self.failure.kind is MessageKind.VERSION:
                return visit.node.version
            # A converter takes or leaves an op by its operands too.
            heeds_types = self.failure.tool == "the TFLite converter"
            return heeds_types and [ref and ref.fact.dtype for ref in visit.inputs[:1]]

        blamed = {visit for one in blames for visit in (one.visit, *one.repeats)}
        op, own = blame.visit.node.op, traits(blame.visit)
        visits = blame.alike if blame.found == "typed" else self.index.typed(op)
        return [one for one in visits if one not in blamed and traits(one) == own]

    def _is_other_type(self, visit: Visit, fields: list[Mapping[str, str]]) -> bool:
        """Whether the name led to an op of another type than the log says is unsupported."""
        op = fields[0].get("op") if self.failure.kind in UNSUPPORTED else None
        return bool(op and (typed := self.index.typed(op)) and visit not in typed)

    def _likeliest(self, visits: list[Visit], log_error: LogError) -> list[Visit]:
        """Narrows the ops of one type by each clue in turn. A clue that fits none is skipped."""
        dtype, version = self.failure.dtype("given"), self.failure.fields.get("version")
        faulty, shapes = {one.site for one in self.trace.errors}, set(shapes_in(log_error.text))
        clues = [
            lambda one: dtype and odd_operand(one, dtype),
            lambda one: str(one.node.version) == version,
            lambda one: _has_rank(one, self.failure.fields.get("rank", "")),
            lambda one: one in faulty,
            lambda one: one in self.refused,
            lambda one: any(ref and ref.fact.shape in shapes for ref in one.inputs),
        ]
        if self.failure.tool == "the TFLite converter":
            clues.append(lambda one: (ref := odd_operand(one)) and ref.fact.dtype in RARE_FLOATS)
        for clue in clues:
            visits = list(filter(clue, visits)) or visits
        return visits

    def _blame(self, visit: Visit, log_error: LogError, found: str) -> BlamedOp:
        failure = self.failure
        if failure.hits and failure.log_error and log_error.at not in self.hits:
            log_error = failure.log_error  # the other one only names the op
        if failure.kind not in _WITH_SHAPES:
            pairings = paired(visit, [])
            if failure.kind in (MessageKind.TYPES, MessageKind.INDEX):  # here the indices matter
                results = [one for one in pairings if one.role == "output"]
                pairings = [Pairing(ref, "input") for ref in visit.inputs if ref] + results
            return BlamedOp(visit, log_error, pairings, Conditions(), found)
        around = "\n".join(failure.lines[max(log_error.at - _AROUND, 0) : log_error.at + _AROUND])
        if operands := operands_in(log_error.text) or operands_in(around):
            pairings = paired_in_order(visit, operands)
        else:
            shapes = shapes_in(log_error.text) or _listed_shapes(visit, failure.lines)
            is_near_enough = failure.kind is not MessageKind.OP and found != "last"
            pairings = paired(visit, shapes or shapes_in(around if is_near_enough else ""))
        if failure.kind is not MessageKind.SHAPES and not re.search(
            "[Ss]hape|[Dd]im", log_error.text
        ):
            # Numbers in brackets that fit no tensor are then no shapes.
            pairings = [
                Pairing(p.ref, p.role) if p.relation == "different" else p for p in pairings
            ]
        needs = conditions_of([one for one in self.trace.requirements if one.site is visit])
        return BlamedOp(visit, log_error, pairings, needs, found)


def _has_rank(visit: Visit, rank: str) -> bool:
    return any(ref and str(len(ref.fact.shape or ())) == rank for ref in visit.outputs)


def _types_in(listed: str) -> list[str]:
    """The op types in "A, B", in "{'A': 2, 'B': 1}", or in lines like "A: why it is refused"."""
    return re.findall(r"(?:^|,)[\s']*(?:CUSTOM )?([A-Za-z_][\w.-]*(?:::[\w.]+)?)", listed, re.M)


def _listed_shapes(visit: Visit, lines: list[str]) -> list[LoggedShape]:
    """An op's shapes from the nameless list of refused ops that ends a TFLite converter log."""
    own = {ref.fact.shape for ref in visit.inputs if ref and ref.fact.size}
    op = visit.node.rule or visit.node.op
    listed = (shapes_in(line) for line in lines if f".{op}(tensor<" in line)
    return next((shapes for shapes in listed if own & set(shapes)), [])
