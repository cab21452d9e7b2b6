"""Finds a target by name. Each module in `tables` is one, so there is no list to keep."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from tracer.ir.errors import InputError
from tracer.targets.target import Release, Target


def names() -> list[str]:
    """The names of all targets. A module that starts with "_" is only a part of a table."""
    modules = Path(__file__).with_name("tables").glob("[a-z]*.py")
    return sorted(path.stem.replace("_", "-") for path in modules)


def target_named(name: str) -> Target:
    if name not in (known := names()):
        raise InputError(f"there is no target named {name!r}; the targets are {', '.join(known)}")
    target: Target = import_module(f"tracer.targets.tables.{name.replace('-', '_')}").TARGET
    return target


def release_named(text: str) -> Release:
    """Parses "NAME" or "NAME@VERSION". A patch release such as 1.17.3 counts as 1.17."""
    name, at, version = text.strip().lower().partition("@")
    target = target_named(name)
    if not at:
        return Release(target, target.releases[-1])
    for known in target.releases:
        if f"{version}.".startswith(f"{known}."):
            return Release(target, known)
    known = ", ".join(target.releases)
    raise InputError(f"the table of {name} has no version {version!r}; it has {known}")
