"""What a target's table adds to that target's log: what else will fail, and which version works."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from tracer.analyses.explain.failure import LoggedFailure
from tracer.analyses.explain.messages import MessageKind as Logged
from tracer.engine.record import Trace
from tracer.steps.record import Visit
from tracer.targets.answer import Problem
from tracer.targets.checker import failing
from tracer.targets.registry import names, target_named
from tracer.targets.target import ProblemKind, Release, Target

_TARGETS = {
    "onnxruntime": "onnxruntime",
    "LiteRT": "litert",
    "LiteRT Micro": "litert-micro",
    "TensorFlow.js": "tfjs",
    "coremltools": "coreml",
    "TensorRT": "tensorrt",
}
# How a log shows a delegate. XNNPACK is last, since it also gets what the GPU leaves.
_DELEGATES = {
    "litert-gpu": r"(?i)gpu ?delegate|delegate_webgpu|tensors not yet supported"
    r"|static-sized[\s\S]{,2000}compiled_model",
    "litert-xnnpack": r"XNNPackDelegate\) failed to",
}
_OF_DELEGATES = (Logged.DELEGATE, Logged.FALLBACK, Logged.FREE_SIZES, Logged.UNKNOWN)
# For each kind of log, the problems that can be its cause.
_CAUSES = {
    Logged.KERNEL: (ProblemKind.TYPE, ProblemKind.VERSION, ProblemKind.OP, ProblemKind.LIMIT),
    Logged.TYPES: (ProblemKind.TYPE,),
    Logged.OP: (ProblemKind.OP, ProblemKind.CUSTOM),
    Logged.VERSION: (ProblemKind.VERSION, ProblemKind.OP),
    Logged.LIMIT: (ProblemKind.LIMIT,),
    Logged.INVALID: (ProblemKind.LIMIT,),
    Logged.NEWER_FILE: (ProblemKind.FILE, ProblemKind.LIMIT, ProblemKind.OP),
    Logged.UNKNOWN: (ProblemKind.TYPE, ProblemKind.LIMIT),
}


class TargetRefusals(NamedTuple):
    """What one release refuses or leaves to the CPU, apart from the model's own errors."""

    release: Release
    problems: list[Problem]

    @property
    def cured_in(self) -> str | None:
        """A version that is newer than the log's and takes the model, if the table has one."""
        releases = self.release.target.releases
        versions = [one.cured_in for one in self.problems if one.cured_in]
        if len(versions) < len(self.problems) or len(releases) == 1:
            return None
        return max(versions, key=releases.index, default=self.release.version)


class ReleaseFinder:
    """Works out which release of a target wrote a log. Logs seldom say, so the failure must show
    it.
    """

    def __init__(self, trace: Trace, failure: LoggedFailure) -> None:
        self._trace, self._failure = trace, failure
        name = _TARGETS.get(failure.tool) if failure.kind in _CAUSES else None
        name = _delegate_in(failure) or name
        self._target = target_named(name) if name in names() and name else None
        self._newest = self._target and self._at(self._target, self._target.releases[-1])

    def suspects(self) -> dict[Visit, None]:
        """The ops that the newest release refuses in the log's way, in running order."""
        kinds = _CAUSES.get(self._failure.kind, ())
        problems = self._newest.problems if self._newest else ()
        if self._target and self._target.delegate:
            return {one.visit: None for one in problems if one.visit}
        return {one.visit: None for one in problems if one.visit and one.kind in kinds}

    def like_the_log(self, blamed: Collection[Visit]) -> TargetRefusals | None:
        """The refusals of the newest release that refuses these ops, or the file, as in the log."""
        target, newest = self._target, self._newest
        if not target or not newest:
            return None
        if target.delegate:
            return newest if newest.problems else None
        if release := self._by_its_limit(target):
            return self._at(target, release)
        if self._causes(newest, blamed):
            return newest
        if self._failure.kind is Logged.UNKNOWN:  # nothing tells of an older release
            return newest if newest.problems else None
        versions = [
            one.cured_in for one in self._causes(self._at(target, target.releases[0]), blamed)
        ]
        if places := [target.releases.index(one) for one in versions if one]:
            return self._at(target, target.releases[max(places) - 1])
        # The tool is older than the table, or was built with fewer ops.
        is_too_old = self._failure.kind in (Logged.OP, Logged.VERSION, Logged.NEWER_FILE)
        is_clear = is_too_old and not failing(
            self._trace, f"{target.name}@{newest.release.version}"
        )
        return newest if is_clear and (blamed or self._failure.kind is Logged.NEWER_FILE) else None

    def _causes(self, refusals: TargetRefusals, blamed: Collection[Visit]) -> list[Problem]:
        """The problems that could have caused the log's failure."""
        kinds = _CAUSES[self._failure.kind]
        own = [one for one in refusals.problems if one.kind in kinds]
        if blamed:
            return [one for one in own if one.visit in blamed]
        return own if self._failure.kind is Logged.NEWER_FILE else []

    def _by_its_limit(self, target: Target) -> str | None:
        """The newest release whose last IR version or opset is the one that the log gives."""
        number = {"ir": "IR version", "opset": "opset of onnx"}.get(self._failure.topic)
        for limit in target.file_limits:
            if (limit.number, str(limit.most)) == (number, self._failure.fields.get("most")):
                return target.releases[target.bits(limit.releases).bit_length() - 1]
        return None

    def _at(self, target: Target, version: str) -> TargetRefusals:
        problems = failing(self._trace, f"{target.name}@{version}")
        outcome = "falls-back" if self._failure.kind is Logged.FALLBACK else "refused"
        sure = [
            one
            for one in problems
            if one.outcome == outcome and one.kind is not ProblemKind.INVALID
        ]
        return TargetRefusals(Release(target, version), sure)


def _delegate_in(failure: LoggedFailure) -> str | None:
    log = "\n".join(failure.lines) if failure.kind in _OF_DELEGATES else ""
    return next((name for name, sign in _DELEGATES.items() if re.search(sign, log)), None)
