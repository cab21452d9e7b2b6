"""What keeps one op from running on a target, in all of the target's releases at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from tracer.targets import limits, measures
from tracer.targets.kernels import Kernel
from tracer.targets.limits import Breach, Limit, alternatives, worst
from tracer.targets.ops import INPUTS, OPERANDS, Place, TargetOp
from tracer.targets.target import ProblemKind, Release, Rules

_MOST_TYPES = 6  # that a reason lists
_BROADCASTS = {
    "broadcast": (limits.none_of(measures.broadcast_form(), "none"), "it broadcasts"),
    "scattered": (limits.within(measures.stretches(), 2), "it broadcasts along scattered axes"),
}


class TargetFault(NamedTuple):
    kind: ProblemKind
    reason: str
    releases: int  # the bits of those that have it
    is_certain: bool = True


class OpChecker:
    """Reasons are worded for one release, wherever that release has the fault."""

    def __init__(self, release: Release) -> None:
        self.release, self.target = release, release.target
        self._all = self.target.bits()
        self._known: dict[tuple[object, ...], list[TargetFault]] = {}

    def faults(self, op: TargetOp) -> list[TargetFault]:
        return [*self._of_likeness(op), *breaches(self.target.limits, op)]

    def gravest(self, op: TargetOp) -> TargetFault | None:
        """In the judge's own release. It tries no limit past the first fault that is certain."""
        return gravest(
            chain(self._of_likeness(op), breaches(self.target.limits, op)), self.release.bit
        )

    def _of_likeness(self, op: TargetOp) -> list[TargetFault]:
        """The faults that the rows decide, which like ops share."""
        kernels = self.target.kernels.of(op.key)
        tensors = op.tensors(OPERANDS)
        likeness: list[object] = [
            op.key,
            op.node.version,
            *[(t.side, t.index, t.dtype) for t in tensors],
        ]
        if any(one.bounds for one in kernels):
            likeness += [tensor.shape for tensor in tensors]
        if (found := self._known.get(key := tuple(likeness))) is None:
            found = self._known[key] = [one for one in self._of_rows(op, kernels) if one.releases]
        return found

    def of_listing(self, name: str, version: int, is_custom: bool = False) -> Iterator[TargetFault]:
        """The faults that an op's name and version decide."""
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
            spans = [one.versions for one in self._shown(kernels, lacking)]
            low, high = min(one.start for one in spans), max(one.stop for one in spans) - 1
            has = f"; it has up to {high}" if version > high else ""
            has = f"; it has them from {low} on" if version < low else has
            reason = f"no kernel for {self.target.version_word} {version}{has}"
            yield TargetFault(ProblemKind.VERSION, reason, lacking)

    def _of_rows(self, op: TargetOp, kernels: Sequence[Kernel]) -> Iterator[TargetFault]:
        node = op.node
        for fault in self.of_listing(op.key, node.version, node.extension is not None):
            is_flex = fault.kind is ProblemKind.CUSTOM and node.extension == "flex"
            yield fault._replace(reason="a Flex op, which needs TensorFlow") if is_flex else fault
        kernels = [one for one in kernels if node.version in one.versions]
        casts = self.target.casts
        trials = [{}, casts] if any(one.dtype in casts for one in op.tensors(INPUTS)) else [{}]
        fits = [(one, {_fits(one, op, trial) for trial in trials}) for one in kernels]
        sure = [one for one, results in fits if True in results]
        possible = [one for one, results in fits if results != {False}]
        if lacking := _bits(kernels) & ~_bits(possible):
            reason = _lacking_types(self._shown(kernels, lacking), op)
            if not self.target.lists_every_type:
                reason = f"the table lists {reason}"
            yield TargetFault(ProblemKind.TYPE, reason, lacking, self.target.lists_every_type)
        doubted = _bits(possible) & ~_bits(sure)
        yield TargetFault(ProblemKind.TYPE, "the type of an operand is not known", doubted, False)
        ranks = [(one, _too_many_axes(one, op)) for one in sure]
        allowed = _bits(one for one, breach in ranks if breach is None)
        for kernel, breach in ranks:
            if breach:
                releases = kernel.releases & ~allowed
                yield TargetFault(ProblemKind.LIMIT, breach.reason, releases, breach.is_certain)

    def _shown(self, kernels: Sequence[Kernel], releases: int) -> list[Kernel]:
        bit = self.release.bit & releases or 1 << releases.bit_length() - 1
        return [one for one in kernels if one.releases & bit]


def breaches(rules: Rules, op: TargetOp) -> Iterator[TargetFault]:
    for limit, releases in rules.of(op.key):
        if breach := limit(op):
            yield TargetFault(ProblemKind.LIMIT, breach.reason, releases, breach.is_certain)


def gravest(faults: Iterable[TargetFault], bit: int) -> TargetFault | None:
    """Of the faults in one release, the first that is certain, or else the first."""
    doubt = None
    for fault in faults:
        if fault.releases & bit:
            if fault.is_certain:
                return fault
            doubt = doubt or fault
    return doubt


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


def _lacking_types(kernels: list[Kernel], op: TargetOp) -> str:
    """Names the first tensor at which no kernel is left."""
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


def _too_many_axes(kernel: Kernel, op: TargetOp) -> Breach | None:
    return worst(_bounded(key, most)(op) for key, most in kernel.bounds.items())


@cache
def _bounded(key: str, most: int) -> Limit:
    if key == "rank":
        return limits.rank(most)
    condition, words = _BROADCASTS[key]
    return limits.when(
        condition, limits.because(f"{words} only up to rank {most}", limits.rank(most))
    )
