"""Findings and requirements are data. Only `tracer.render` makes sentences of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from tracer.dims import Cause, Dim, evaluate
from tracer.facts.details import Details, ReshapeSizes, SizeClash
from tracer.facts.fact import Shape
from tracer.facts.scope import Relation
from tracer.ir.graph import Node, Value
from tracer.ir.types import DeclaredDim
from tracer.steps.record import Ref, Step, Visit

if TYPE_CHECKING:
    from tracer.schemas.type_groups import TypeGroup


class Requirement(Struct, eq=False):
    """A condition on sizes that an op needs, and that was neither proved nor refuted."""

    relation: Relation
    left: Dim
    right: Dim
    code: str  # of the error that breaking it would be
    site: Visit | None  # None where no one op asks for it
    conditional: bool = False  # it lies in a branch or a loop body that may not run

    def holds_at(self, sizes: dict[str, int]) -> bool:
        """Raises KeyError if it has a symbol that `sizes` lacks."""
        try:
            left, right = evaluate(self.left, sizes), evaluate(self.right, sizes)
            if self.relation is Relation.DIVIDES:
                return right % left == 0
        except ZeroDivisionError:
            return False
        if self.relation is Relation.AT_MOST:
            return left <= right
        return left == right or (self.relation is Relation.BROADCASTS and 1 in (left, right))


class Finding(Struct, eq=False):
    """An error, a warning or a note."""

    code: str  # docs/findings.md lists them
    severity: str  # "error", "warning" or "note"
    site: Visit | None = None  # if the finding is about an op
    details: Details | str = ""  # a string is the sentence itself
    step: Step | None = None  # the one whose rule raised it
    advice: str = ""  # what to do about it
    is_refusal: bool = False  # a loader refuses the file, at any input sizes
    skips_rule: bool = False  # the op's rule would misread the node, so its results are unknown
    in_branch: bool = False  # an error made a warning, since its branch or loop need not run
    repeats: list[Visit] = field(default_factory=list)  # the other ops that have the same fault

    def __repr__(self) -> str:
        return f"<{self.severity} {self.code}: {self.details!r}>"

    @property
    def clash(self) -> SizeClash | None:
        return self.details if isinstance(self.details, SizeClash) else None

    @property
    def reshape(self) -> ReshapeSizes | None:
        """The shapes of a reshape whose element counts differ."""
        context = self.clash and self.clash.context
        return context if isinstance(context, ReshapeSizes) else None

    @property
    def visit(self) -> Visit:
        """The site of a finding that is known to be about an op."""
        assert self.site is not None
        return self.site

    @property
    def failed_step(self) -> Step:
        """The step of a finding that is known to come from a shape rule."""
        assert self.step is not None
        return self.step


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


class TypeClash(Details):
    """An element type that a loader refuses. At most one of the last four fields is set."""

    found: str
    wanted: str | None = None  # None if the op takes several other types
    tensors: Sequence[Ref] = ()
    port: str = ""  # the schema's name for the first of the tensors
    place: int = 0  # its place among the op's inputs
    tie: TypeGroup | None = None  # the operands that must share a type
    declared: Value | None = None  # the value that the file declares as `wanted`
    among: Literal["arms", "iterations"] | None = None  # the bodies whose results differ
    within: TypeFinding | None = None  # the fault itself, at an op in a body that is not shown

    def key(self) -> object:
        said = self.found, self.wanted, self.port, self.place
        return said, self.declared, self.among, self.within


class TypeFinding(Finding):
    """A finding about element types."""

    if TYPE_CHECKING:
        details: TypeClash  # type: ignore[misc]  # only its type is narrowed


class UnmadeInput(Details):
    value: Value


class MissingFunction(Details):
    name: str


class RuleCrash(Details):
    error: str


class OpCycle(Details):
    ops: Sequence[Node]  # in the direction in which the data flows


class InputRange(Details):
    """An input is given a shape that the model does not list."""

    value: Value
    shape: Shape
    accepted: Sequence[tuple[DeclaredDim, ...]]


class PinnedDim(Details):
    """A dim that is declared free works at one size only."""

    name: str
    size: int


class UnknownShapes(Details):
    cause: Cause
    tensors: int  # how many shapes are unknown for this cause


class StaleShape(Details):
    """The file stores a wrong shape for a tensor."""

    tensor: Ref
    stored: tuple[DeclaredDim, ...]
    others: int  # how many later shapes are wrong too


class LostShape(Details):
    """The file stores less of a tensor's shape than can be known."""

    tensor: Ref
    stored: tuple[DeclaredDim, ...]
    dims: int  # how many of this tensor's dims are lost
    tensors: int  # how many tensors have lost some
    unconverted: Sequence[Visit]  # the ops that a converter gave up on, for lack of those dims
    at_risk: Sequence[Visit]  # the ops that a converter may give up on
    fixed_inputs: Mapping[str, Sequence[int]]  # input shapes that make every shape constant


class MixedLayout(Details):
    """A reshape or a reduction treats NCHW as NHWC, or the other way round."""

    layout: str
    shape: Shape
    result: Shape
    order: Sequence[int] = ()  # the transpose that a reshape lacks
    axes: Sequence[int] = ()  # those of a reduction
