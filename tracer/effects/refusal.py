"""The error for a model that is not run because of an op's effect."""

from __future__ import annotations

from tracer.ir.errors import InputError


def refusal(op: str, name: str, effect: str) -> InputError:
    place = f" (at {name})" if name and name != op else ""
    return InputError(f"the model is not run, since its op {op}{place} {effect}")
