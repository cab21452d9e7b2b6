"""Finds why one op does not run on a target. It checks all the target's releases at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from tracer.targets import limits, measures
from tracer.targets.kernels import Kernel
from tracer.targets.limits import Limit, Violation, alternatives, worst_violation
from tracer.targets.ops import INPUTS, OPERANDS, Place, TargetOp
from tracer.targets.target import ProblemKind, Release, Rules

_MOST_TYPES = 6  # that a reason lists
_BROADCASTS = {
    "broadcast": (limits.none_of(measures.broadcast_form(), "none"), "it broadcasts"),
    "scattered": (
        limits.within(measures.broadcast_runs(), 2),
        "it broadcasts along scattered axes",
    ),
}


class TargetFault(NamedTuple):
    """One reason why an op or a file fails, in some releases."""

    kind: ProblemKind
    reason: str
    releases: int  # a bit mask
    is_certain: bool = True


class OpChecker:
    """Checks ops against a table. If `release` has a fault, the reason describes that release."""

    def __init__(self, release: Release) -> None:
        self.release, self.target = release, release.target
        self._all = self.target.bits()
        self._known: dict[tuple[object, ...], list[TargetFault]] = {}

    def faults(self, op: TargetOp) -> list[TargetFault]:
        return [*self._cached_row_faults(op), *rule_faults(self.target.limits, op)]

    def worst_fault(self, op: TargetOp) -> TargetFault | None:
        """The worst fault in this checker's release. It stops at the first certain one."""
        return worst_fault(
            chain(self._cached_row_faults(op), rule_faults(self.target.limits, op)),
            self.release.bit,
        )

    def _cached_row_faults(self, op: TargetOp) -> list[TargetFault]:
        """The faults that come from the rows, cached for ops with the same name and types."""
        kernels = self.target.kernels.of(op.key)
        tensors = op.tensors(OPERANDS)
        signature: list[object] = [
            op.key,
            op.node.version,
            *[(t.side, t.index, t.dtype) for t in tensors],
        ]
        if any(one.bounds for one in kernels):
            signature += [tensor.shape for tensor in tensors]
        if (found := self._known.get(key := tuple(signature))) is None:
            found = self._known[key] = [
                one for one in self._row_faults(op, kernels) if one.releases
            ]
        return found

    def name_and_version_faults(
        self, name: str, version: int, is_custom: bool = False
    ) -> Iterator[TargetFault]:
        """The faults that depend only on an op's name and version."""
        kernels = self.target.kernels.of(name)
        listed = _bits(kernels)
        if not self.target.lists_every_op:
            yield TargetFault(
                ProblemKind.OP, "the table does not list it", self._all & ~listed, False
            )
        elif is_custom:
            yield TargetFault(
                ProblemKind.CUSTOM, "a custom op, which is not built in", self._all & ~listed
            )
        else:
            yield TargetFault(ProblemKind.OP, "it has no such op", self._all & ~listed)
        if lacking := listed & ~_bits(one for one in kernels if version in one.versions):
            spans = [one.versions for one in self._kernels_to_describe(kernels, lacking)]
            low, high = min(one.start for one in spans), max(one.stop for one in spans) - 1
            has = f"; it has up to {high}" if version > high else ""
            has = f"; it has them from {low} on" if version < low else has
            reason = f"no kernel for {self.target.version_word} {version}{has}"
            yield TargetFault(ProblemKind.VERSION, reason, lacking)

    def _row_faults(self, op: TargetOp, kernels: Sequence[Kernel]) -> Iterator[TargetFault]:
        node = op.node
        for fault in self.name_and_version_faults(op.key, node.version, node.extension is not None):
            is_flex = fault.kind is ProblemKind.CUSTOM and node.extension == "flex"
            yield fault._replace(reason="a Flex op, which needs TensorFlow") if is_flex else fault
        kernels = [one for one in kernels if node.version in one.versions]
        casts = self.target.casts
        cast_options = (
            [{}, casts] if any(one.dtype in casts for one in op.tensors(INPUTS)) else [{}]
        )
        fits = [(one, {_fits(one, op, cast) for cast in cast_options}) for one in kernels]
        sure = [one for one, results in fits if True in results]
        possible = [one for one, results in fits if results != {False}]
        if lacking := _bits(kernels) & ~_bits(possible):
            reason = _type_reason(self._kernels_to_describe(kernels, lacking), op)
            if not self.target.lists_every_type:
                reason = f"the table lists {reason}"
            yield TargetFault(ProblemKind.TYPE, reason, lacking, self.target.lists_every_type)
        uncertain = _bits(possible) & ~_bits(sure)
        yield TargetFault(ProblemKind.TYPE, "the type of an operand is not known", uncertain, False)
        ranks = [(one, _too_many_axes(one, op)) for one in sure]
        allowed = _bits(one for one, violation in ranks if violation is None)
        for kernel, violation in ranks:
            if violation:
                releases = kernel.releases & ~allowed
                yield TargetFault(
                    ProblemKind.LIMIT, violation.reason, releases, violation.is_certain
                )

    def _kernels_to_describe(self, kernels: Sequence[Kernel], releases: int) -> list[Kernel]:
        """The kernels of our release if it is among these releases, or else of the newest."""
        bit = self.release.bit & releases or 1 << releases.bit_length() - 1
        return [one for one in kernels if one.releases & bit]


def rule_faults(rules: Rules, op: TargetOp) -> Iterator[TargetFault]:
    for limit, releases in rules.of(op.key):
        if violation := limit(op):
            yield TargetFault(ProblemKind.LIMIT, violation.reason, releases, violation.is_certain)


def worst_fault(faults: Iterable[TargetFault], bit: int) -> TargetFault | None:
    """The first certain fault in one release. If none is certain, the first uncertain one."""
    uncertain = None
    for fault in faults:
        if fault.releases & bit:
            if fault.is_certain:
                return fault
            uncertain = uncertain or fault
    return uncertain


def _bits(kernels: Iterable[Kernel]) -> int:
    return reduce(or_, [one.releases for one in kernels], 0)


def _fits(kernel: Kernel, op: TargetOp, casts: Mapping[str, str]) -> bool | None:
    result: bool | None = True
    for place, allowed in kernel.types.items():
        for tensor in op.tensors(place):
            if (dtype := tensor.dtype) is None:
                result = None
            elif casts.get(dtype, dtype) not in allowed:
                return False
    return result


def _type_reason(kernels: list[Kernel], op: TargetOp) -> str:
    """The reason why no kernel fits. It names the first tensor whose type rules out the last."""
    places: dict[Place, None] = {place: None for one in kernels for place in one.types}
    ahead: list[str] = []
    for place, tensor in [(at, one) for at in places for one in op.tensors(at)]:
        if (dtype := tensor.dtype) is None:
            continue
        left = [one for one in kernels if dtype in one.types.get(place, (dtype,))]
        if not left:
            taken = list(dict.fromkeys(name for one in kernels for name in one.types[place]))
            where = f" as {tensor.label}" if place != 0 else ""
            beside = f" with {ahead[0]}" if ahead else ""
            takes = f"; it takes {alternatives(taken)}" if len(taken) <= _MOST_TYPES else ""
            return f"no kernel for {dtype}{where}{beside}{takes}"
        if len(left) < len(kernels):
            ahead.append(f"{dtype} as {tensor.label}")
        kernels = left
    return "no kernel for these types"


def _too_many_axes(kernel: Kernel, op: TargetOp) -> Violation | None:
    return worst_violation(_bounded(key, most)(op) for key, most in kernel.bounds.items())


@cache
def _bounded(key: str, most: int) -> Limit:
    if key == "rank":
        return limits.rank(most)
    condition, words = _BROADCASTS[key]
    return limits.when(
        condition, limits.because(f"{words} only up to rank {most}", limits.rank(most))
    )
