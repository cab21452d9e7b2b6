"""The details of the findings that only `trace check` looks for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from tracer.dims import Dim
from tracer.facts.details import Details
from tracer.ir.graph import Value
from tracer.steps.finding import Finding
from tracer.steps.record import Visit

# A constant is cast to a narrow type, is a factor that is stored as Inf, or was clipped to fit.
OverflowKind = Literal["cast", "factor", "clipped"]


class UnusedInputs(Details):
    inputs: Sequence[Value]


class OutsideEffect(Details):
    op: str
    effect: str  # "writes files"
    names: Sequence[str]  # of the nodes


class OpsLint(Details, kw_only=True):
    """One finding for all the ops that have the same fault."""

    ops: Sequence[Visit] = ()  # `lint` fills it in


class DeadOps(OpsLint):
    pass


class ExtensionOps(OpsLint):
    """Flex ops or custom ops."""


class NeedlessTransposes(OpsLint):
    cancelling: int  # how many cancel in pairs
    idle: int  # how many move only axes of size 1


class HighRanks(OpsLint):
    rank: int  # the highest


class TrainingMode(OpsLint):
    layer: Literal["batch norm", "dropout"]


class UnrolledLoop(OpsLint):
    dim: Dim
    size: int  # that the loop is written out for


class ConstantOverflow(OpsLint):
    how: OverflowKind
    dtype: str | None
    number: float


class ZeroTail(OpsLint):
    """A weight file ends in zeros."""

    file: str | None
    zeros: int  # bytes
    size: int


class NonFiniteWeights(OpsLint):
    nans: int
    infinities: int


def lint(code: str, visits: Iterable[Visit], details: OpsLint) -> Iterator[Finding]:
    """One warning for all these ops; none if there are none."""
    details.ops = list(dict.fromkeys(visits))
    if details.ops:
        yield Finding(code, "warning", details.ops[0], details)
