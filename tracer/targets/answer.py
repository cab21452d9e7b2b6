"""What the checker finds. Only `tracer.render` makes sentences of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tracer.steps.record import Visit
from tracer.targets.target import ProblemKind, Release

Verdict: TypeAlias = Literal["runs", "falls-back", "refused", "unknown"]


class Problem(NamedTuple):
    """One op that does not run on the target, or one thing about the file."""

    visit: Visit | None
    outcome: Verdict  # any but "runs"
    kind: ProblemKind
    reason: str
    cured_in: str | None = None  # the first later version that does not have it


class DelegateSplit(NamedTuple):
    """How a delegate shares the top-level graph with its host."""

    ops: int
    partitions: int  # on both sides
    delegated: int  # of those partitions
    macs_kept: float | None  # as a share; None if there are none, or they are not known
    macs_at: Mapping[str, int]  # the sizes at which the share was taken, if it depends on any


class FixedSizeAnswer(NamedTuple):
    """The answer for a copy of the model that is exported at fixed input sizes."""

    inputs: Mapping[str, Sequence[int]]
    cured: Sequence[Visit]  # ops with a problem that are then folded away or run
    answer: TargetAnswer


@dataclass(slots=True, eq=False)
class TargetAnswer:
    release: Release
    problems: list[Problem] = field(default_factory=list)
    fits_format: bool = True
    least: str | None = None  # the oldest version that nothing is known to keep from running it
    split: DelegateSplit | None = None
    trial: FixedSizeAnswer | None = None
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
        """The top-level ops that the verdict rests on."""
        verdict = self.verdict
        visits = [one.visit.top for one in self.problems if one.visit and one.outcome == verdict]
        return list({visit.node: visit for visit in visits}.values())
