"""A lint as a finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tracer.steps.finding import Finding
from tracer.steps.record import Visit


def lint(code: str, visits: Iterable[Visit], **details: Any) -> Iterator[Finding]:
    """One finding for all the ops of a kind; none if there are none."""
    if ops := list(dict.fromkeys(visits)):
        yield Finding(code, "warning", ops[0], {"lint": True, "ops": ops} | details)
