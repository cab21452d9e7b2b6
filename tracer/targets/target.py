"""What a table states about a target. docs/targets.md shows how to write one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from tracer.ir.graph import Node
from tracer.targets.kernels import Kernels, release_bits
from tracer.targets.limits import Limit, every

EVERY_OP = "*"


class ProblemKind(StrEnum):
    """The ways in which a model fails on a target."""

    INVALID = "invalid"  # it cannot run anywhere
    FILE = "file"  # the loader refuses it, for no one op
    OP = "op"
    CUSTOM = "custom"  # an op that the application would have to bring
    VERSION = "version"
    TYPE = "type"
    LIMIT = "limit"
    PARTITION = "partition"  # the delegate has the op, and leaves it for the sake of others


class Rule(NamedTuple):
    ops: Sequence[str]
    limit: Limit
    releases: str


def rule(ops: str, *limits: Limit, releases: str = "-") -> Rule:
    """Limits for the ops of these names, or with "*" for every op."""
    return Rule(ops.split(), limits[0] if len(limits) == 1 else every(*limits), releases)


class FileLimit(NamedTuple):
    """A bound on one of the numbers in the model's `Demands`."""

    number: str
    most: int
    releases: str = "-"
    reason: str = ""


@dataclass(frozen=True)
class Delegate:
    """A target that takes the ops that it can, and leaves the rest to another."""

    host: str  # that other target, which loads the file
    place: str  # where the ops that it takes run: "on the GPU"
    host_place: str  # and where the others go: "the CPU"
    most_partitions: int | None = None  # it keeps the largest
    # Ops within these rules unpack weights, so their results count as constants. Each is taken if
    # all its readers are or, with `unpacks_only_for_all`, if the whole graph is.
    unpacks: Sequence[Rule] = ()
    unpacks_only_for_all: bool = False
    handles: Collection[str] = ()  # ops that are taken if one of their readers is
    in_order: Collection[str] = ()  # ops with effects, which no partition may reorder
    vetoes: Sequence[Rule] = ()  # any op outside these makes it refuse the whole model
    late_vetoes: Sequence[Rule] = ()  # the same, for the ops that it has taken


@dataclass(frozen=True, eq=False)
class Target:
    """A runtime, a delegate or a converter."""

    name: str
    formats: Sequence[str]  # as `Model.format` has them
    releases: Sequence[str]  # oldest first; the last is the default
    source: str  # where the table comes from
    rows: str  # see `tracer.targets.kernels`
    rules: Sequence[Rule] = ()
    file_limits: Sequence[FileLimit] = ()
    delegate: Delegate | None = None
    # An op's name in the table; None for one that the target never sees, such as an inlined call.
    key: Callable[[Node], str | None] = lambda node: node.op
    # What it refuses at load: also in a branch that is never taken, and ahead of any delegate.
    at_load: Collection[ProblemKind] = (ProblemKind.OP, ProblemKind.VERSION)
    casts: Mapping[str, str] = field(default_factory=dict)  # for an op that has no kernel for one
    early: Sequence[Rule] = ()  # ops within these are worked out before the first run
    skips: Sequence[Rule] = ()  # ops within these are gone before the target looks at them
    overlooks: Sequence[Rule] = ()  # it may run an op within these although that has an error
    prunes: bool = False  # it ignores the ops that no output needs
    has_stored_sizes: bool = False  # it gives an open input dim the size that the file stores
    infers_shapes: bool = True  # otherwise a model with a shape error may well run
    lists_every_op: bool = True  # otherwise an op without a row is unknown
    lists_every_type: bool = True  # otherwise a type that no row has is unknown
    version_word: str = "version"  # what the format calls an op's version
    # False if the table was not tested on ops' arguments. It can then refuse a model, but a model
    # with no problem is "unknown".
    can_confirm: bool = True
    caveat: str = ""  # what the table cannot show; it is printed with the verdict
    registration: Callable[[str], str] | None = None  # the call by which an application adds an op
    arena_alignment: int | None = None  # it plans all tensors into one block, aligned so

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.rows, self.releases)

    @cached_property
    def limits(self) -> Rules:
        return Rules(self.rules, self)

    def bits(self, spans: str = "-") -> int:
        return release_bits(spans, self.releases)

    def first(self, bits: int) -> str | None:
        """The oldest of some releases."""
        return next((one for at, one in enumerate(self.releases) if bits >> at & 1), None)


class Rules:
    """Limits by op, each with the bits of the releases that have it."""

    def __init__(self, rules: Sequence[Rule], target: Target) -> None:
        self._by_op: defaultdict[str, list[tuple[Limit, int]]] = defaultdict(list)
        for one in rules:
            for name in one.ops:
                self._by_op[name].append((one.limit, target.bits(one.releases)))
        self._general = self._by_op.pop(EVERY_OP, [])
        for own in self._by_op.values():
            own += self._general

    def of(self, name: str) -> list[tuple[Limit, int]]:
        return self._by_op.get(name, self._general)


class Release(NamedTuple):
    """A target at one version."""

    target: Target
    version: str

    @property
    def bit(self) -> int:
        return 1 << self.target.releases.index(self.version)

    def __str__(self) -> str:
        return f"{self.target.name} {self.version}"
