"""What a trace is made of: tensors, the steps between them, and the native ops behind those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tracer.dims import Cause, Dim
from tracer.facts.fact import Fact
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph, Node, Value
from tracer.meanings.meaning import Meaning


class Likeness(Struct, eq=False):
    """One object for all tensors of which the same is known. tracer.engine.sharing makes them."""

    can_be_shared: bool  # a node that reads or makes it may copy another's steps
    hides_contents: bool  # the tensors are small weights, whose values differ


class Ref(Struct, eq=False):
    """One tensor at one place in the trace: a fact, and where it comes from."""

    fact: Fact
    step: Step | None = None  # None for an input, a constant, or the result of an op with no rule
    origin: Cause | None = None  # why its values are unknown; None if constants alone fix them
    constant: Constant | None = None
    # Set by the engine where the ref stands for a native value.
    value: Value | None = None
    visit: Visit | None = None
    likeness: Likeness | None = None  # set when it is first needed

    __repr__ = object.__repr__

    @property
    def native(self) -> Value:
        """The value of a tensor that is known to have one: a native op's operand or result."""
        assert self.value is not None
        return self.value

    @property
    def made_by(self) -> Visit:
        """The visit of a tensor that is known to be a native op's result."""
        assert self.visit is not None
        return self.visit


class Step(Struct, eq=False):
    """One meaning, applied to tensors."""

    meaning: Meaning
    operands: Sequence[Ref]
    site: Visit
    results: Sequence[Ref] = ()

    __repr__ = object.__repr__

    @property
    def is_move(self) -> bool:
        return self.meaning.rearranges

    @property
    def function(self) -> str:
        """The function of a pointwise op, a reduction, a pool or a norm; empty for any other."""
        return getattr(self.meaning, "function", "")


class Visit(Struct, eq=False):
    """A node at one call site: one line of the log."""

    node: Node
    parent: Visit | None
    inputs: Sequence[Ref | None] = ()
    outputs: Sequence[Ref | None] = ()
    steps: Sequence[Step] = ()
    bodies: Sequence[TracedBody] = ()
    unread: Sequence[str] = ()  # attributes that may affect its values, and that no step reflects
    is_constant: bool = False

    __repr__ = object.__repr__

    @property
    def lineage(self) -> list[Visit]:
        """This visit, and then each that it lies in."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line

    @property
    def top(self) -> Visit:
        visit = self
        while visit.parent:
            visit = visit.parent
        return visit


class TracedBody(Struct, eq=False):
    """A graph as it was traced at one call site."""

    graph: Graph
    inputs: Sequence[Ref]
    visits: list[Visit]
    outputs: Sequence[Ref] = ()
    runs: Dim | None = 1  # how often; None for one of several arms, of which one runs

    __repr__ = object.__repr__


def visits_of(body: TracedBody) -> Iterator[Visit]:
    """Every visit in the log's order: an op, then the ops of its bodies."""
    for visit in body.visits:
        yield visit
        for inner in visit.bodies:
            yield from visits_of(inner)
