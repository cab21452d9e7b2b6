"""What a trace leaves behind."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from tracer.facts.knowledge import Knowledge
from tracer.ir.constant import Constant
from tracer.ir.graph import Model, Node, Value
from tracer.steps.finding import Finding, Requirement, errors_in
from tracer.steps.record import Ref, Step, TracedBody, Visit, visits_of

if TYPE_CHECKING:
    from tracer.engine.retyping import Retyping
    from tracer.engine.user_rules import UserRule, UserRules
    from tracer.steps.graph import StepGraph


class Options(Struct, frozen=True):
    """What the user asked for. Tensors are named by id, name or alias."""

    inputs: Mapping[str | None, Sequence[int | str | None]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int | str | None]] = field(default_factory=dict)
    ignore_declared: bool = False
    assume: bool = True
    rules: Mapping[str, UserRule] = field(default_factory=dict)  # by an op's type
    every_arm: bool = False  # also those of a branch whose condition is known
    most: Mapping[str, int] = field(default_factory=dict)  # an upper bound for some input symbols
    # Values for sizes that depend on data. Only costs take them, so every shape stays true.
    data_sizes: Mapping[str, int] = field(default_factory=dict)
    # What the search for absent constants and the trials of fixes add.
    guessed: Mapping[Constant, Constant] = field(default_factory=dict)
    retyping: Retyping | None = None
    # What the diff adds: an input for each variable, with the ops that read it at that shape.
    variables: Mapping[Value, Sequence[Node]] = field(default_factory=dict)


class Assumption(Struct, frozen=True):
    """A value given to a constant whose bytes are absent."""

    constant: Value
    value: Any  # a number, or nested lists of them
    convention: str  # a key of the usual choices, such as "padding"
    reader: Visit  # the op that needs the value
    deduced: bool = False  # no other value fits
    witness: Node | None = None  # an op that fails with another value


class Trace(Struct, eq=False, dict=True):
    """One walk over a model, with what it found and what it learned of sizes."""

    model: Model
    options: Options
    main: TracedBody
    findings: list[Finding]
    requirements: list[Requirement]
    knowledge: Knowledge
    adopted: set[Ref]  # shapes taken from the file, where nothing could be inferred
    changed: set[Ref]  # tensors that depend on an input or a constant that the user set
    rules: UserRules | None = None
    assumptions: Sequence[Assumption] = ()
    assumed: Collection[Ref] = ()  # shapes that are known only under the assumptions

    __repr__ = object.__repr__

    @cached_property
    def graph(self) -> StepGraph:
        """Built when it is first asked for: a plain trace does not pay for it."""
        from tracer.steps.building import step_graph

        return step_graph(self.main)

    @property
    def errors(self) -> list[Finding]:
        return errors_in(self.findings)

    def unused_rules(self) -> dict[str, str]:
        """The user's rules that served no op, and why. Raises InputError for a faulty one."""
        return self.rules.idle() if self.rules else {}

    def visits(self) -> Iterator[Visit]:
        """Every visit in the log's order: an op, then the ops of its bodies."""
        return iter(self._visits)

    @cached_property
    def has_bodies(self) -> bool:
        return any(map(attrgetter("bodies"), self.main.visits))

    def ops(self) -> Sequence[Visit]:
        """The visits that are not constants."""
        return self._index.ops

    def steps(self) -> Sequence[Step]:
        """The steps of each op's rule, in the log's order: for a scan that needs no edges."""
        return self._index.steps

    def kinds(self) -> set[type]:
        """The types of those steps' meanings, so that a scan for others can be skipped."""
        return self._index.meaning_types

    def constants(self) -> Sequence[Constant]:
        """Each constant that an op reads, once: as an operand, or as a variable's stored value."""
        return self._index.constants

    @cached_property
    def _visits(self) -> list[Visit]:
        return list(visits_of(self.main)) if self.has_bodies else self.main.visits

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._visits)


class _Index:
    """The lists that every report needs. One pass makes them all, since each pass is slow."""

    def __init__(self, visits: Sequence[Visit]) -> None:
        ops, steps, meaning_types, operands, tables = [], [], set(), [], {}
        for visit in visits:
            if visit.is_constant:
                continue
            ops.append(visit)
            for step in visit.steps:
                steps.append(step)
                meaning_types.add(type(step.meaning))
            for ref in visit.inputs:
                if ref is not None and ref.constant is not None:
                    operands.append(ref.constant)
            if attributes := visit.node.attributes:
                tables[id(attributes)] = attributes
        held = [one for table in tables.values() for one in table.values() if type(one) is Constant]
        self.ops, self.steps, self.meaning_types = ops, steps, meaning_types
        self.constants = list(dict.fromkeys(operands + held))
