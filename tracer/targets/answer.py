"""The results of the checker, as data. `tracer.render.targets` turns them into text and JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, field

from tracer.steps.record import Visit
from tracer.targets.target import ProblemKind, Release

Verdict: TypeAlias = Literal["runs", "falls-back", "refused", "unknown"]


class Problem(NamedTuple):
    """One op that does not run on the target, or one fault of the file as a whole."""

    visit: Visit | None
    outcome: Verdict  # any but "runs"
    kind: ProblemKind
    reason: str
    cured_in: str | None = None  # the first later version without this problem


class DelegateSplit(NamedTuple):
    """How the top-level graph is divided between a delegate and its host."""

    ops: int
    partitions: int  # of the delegate and of the host together
    delegated: int  # how many of the partitions the delegate runs
    macs_kept: float | None  # the delegate's share of the MACs; None if it is not known
    macs_at: Mapping[str, int]  # the input sizes that were chosen to compute that share


class FixedSizeAnswer(NamedTuple):
    """The answer for a copy of the model that is exported at fixed input sizes."""

    inputs: Mapping[str, Sequence[int]]
    cured: Sequence[Visit]  # ops that had a problem, and then run or are folded away
    answer: TargetAnswer


class TargetAnswer(Struct, eq=False):
    """Whether one model runs on one release of a target."""

    release: Release
    problems: list[Problem] = field(default_factory=list)
    fits_format: bool = True
    least: str | None = None  # the oldest version with no known problem
    split: DelegateSplit | None = None
    fixed_sizes: FixedSizeAnswer | None = None
    registrations: Sequence[str] = ()
    arena_bytes: int | None = None

    @property
    def verdict(self) -> Verdict:
        outcomes = {one.outcome for one in self.problems} if self.fits_format else {"unknown"}
        order: tuple[Verdict, ...] = "refused", "unknown", "falls-back"
        best: Verdict = "runs" if self.release.target.can_confirm else "unknown"
        return next((one for one in order if one in outcomes), best)

    @property
    def ops(self) -> list[Visit]:
        """The top-level ops that cause the verdict."""
        verdict = self.verdict
        visits = [one.visit.top for one in self.problems if one.visit and one.outcome == verdict]
        return list({visit.node: visit for visit in visits}.values())
