"""The description of a target that a table fills in. docs/targets.md shows how to write one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, field

from tracer.ir.graph import Node
from tracer.targets.kernels import Kernels, release_bits
from tracer.targets.limits import Limit, every

EVERY_OP = "*"


class ProblemKind(StrEnum):
    """The ways in which a model fails on a target."""

    INVALID = "invalid"  # it cannot run anywhere
    FILE = "file"  # the loader refuses the file as a whole
    OP = "op"
    CUSTOM = "custom"  # an op that the application would have to register
    VERSION = "version"
    TYPE = "type"
    LIMIT = "limit"
    PARTITION = "partition"  # the delegate supports the op, but does not take its partition


class Rule(NamedTuple):
    """A limit that some ops must pass in some releases."""

    ops: Sequence[str]
    limit: Limit
    releases: str


def rule(ops: str, *limits: Limit, releases: str = "-") -> Rule:
    """`ops` has names separated by spaces, or is "*" for every op."""
    return Rule(ops.split(), limits[0] if len(limits) == 1 else every(*limits), releases)


class FileLimit(NamedTuple):
    """A bound on one of the numbers in the model's `Demands`."""

    number: str
    most: int
    releases: str = "-"
    reason: str = ""


class Delegate(Struct, frozen=True):
    """A target that takes the ops that it can, and leaves the rest to another."""

    host: str  # the name of that other target, which also loads the file
    place: str  # where the ops that it takes run: "on the GPU"
    host_place: str  # and where the others go: "the CPU"
    most_partitions: int | None = None  # it keeps the largest
    # Ops that pass these rules unpack weights, so their results count as constants. The delegate
    # takes such an op if it takes all its readers. With `unpacks_only_for_all`, it does so only if
    # it takes the whole graph.
    unpacks: Sequence[Rule] = ()
    unpacks_only_for_all: bool = False
    handles: Collection[str] = ()  # ops that it takes only if it takes one of their readers
    in_order: Collection[str] = ()  # ops with effects, which no partition may reorder
    # If an op fails one of these rules, the whole model is refused and nothing falls back.
    required: Sequence[Rule] = ()
    required_if_taken: Sequence[Rule] = ()  # the same, but only for the ops that it takes


class Target(Struct, frozen=True, eq=False, dict=True):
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
    # The problems that it finds when it loads the file. They count even in a branch that is never
    # taken, and in an op that a delegate would take.
    at_load: Collection[ProblemKind] = (ProblemKind.OP, ProblemKind.VERSION)
    # If an op has no kernel for one of these types, the target casts it to the other type.
    casts: Mapping[str, str] = field(default_factory=dict)
    precomputed: Sequence[Rule] = ()  # it computes ops that pass these before the first run
    skips: Sequence[Rule] = ()  # ops that pass these are removed before it sees them
    unchecked: Sequence[Rule] = ()  # it may run an op that passes these despite a shape error
    prunes: bool = False  # it ignores the ops that no output needs
    has_stored_sizes: bool = False  # it gives a free input dim the size that the file stores
    infers_shapes: bool = True  # otherwise a model with a shape error may well run
    lists_every_op: bool = True  # otherwise an op without a row is unknown
    lists_every_type: bool = True  # otherwise a type that no row has is unknown
    version_word: str = "version"  # what the format calls an op's version
    # False if the table was not tested on ops' arguments. It can then refuse a model, but a model
    # with no problem is "unknown".
    can_confirm: bool = True
    caveat: str = ""  # what the table cannot show; it is printed with the verdict
    registration: Callable[[str], str] | None = None  # the call that registers an op
    arena_alignment: int | None = None  # set if it plans all tensors into one block of memory

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.rows, self.releases)

    @cached_property
    def limits(self) -> Rules:
        return Rules(self.rules, self)

    def bits(self, spans: str = "-") -> int:
        """A bit mask of these releases, or of all."""
        return release_bits(spans, self.releases)

    def first(self, bits: int) -> str | None:
        """The oldest release in a bit mask."""
        return next((one for at, one in enumerate(self.releases) if bits >> at & 1), None)


class Rules:
    """Rules indexed by op. Each limit comes with a bit mask of the releases that have it."""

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
