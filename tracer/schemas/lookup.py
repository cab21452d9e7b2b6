"""Finds an op's schema. A table is searched as text, and only the lines asked for are parsed.

`python -m tests.schemas.make` writes the tables from the installed frameworks.
"""

from __future__ import annotations

import os
from functools import cache, lru_cache

from tracer.schemas.record import Schema

FOLDER = os.path.join(os.path.dirname(__file__), "tables")
DIALECTS = frozenset(name.removesuffix(".txt") for name in os.listdir(FOLDER))


@cache
def table(dialect: str) -> str:
    """A table's text: a comment that names its source, then a line for each version of each op."""
    with open(os.path.join(FOLDER, f"{dialect}.txt"), encoding="utf-8") as file:
        return file.read()


@lru_cache(maxsize=4096)
def _lines(dialect: str, op: str) -> list[str]:
    if dialect not in DIALECTS or op.split() != [op] or op == "#":
        return []
    text, head, lines = table(dialect), f"\n{op} ", []
    start = text.find(head)
    while start >= 0 and text.startswith(head, start):
        end = text.index("\n", start + 1)
        lines.append(text[start + 1 : end])
        start = end
    return lines


@lru_cache(maxsize=4096)
def schema_of(dialect: str, op: str, version: int) -> Schema | None:
    """The schema in force at a version: None if the op comes later, or is not in the table."""
    for line in reversed(_lines(dialect, op)):
        if int(line.split(" ", 2)[1]) <= version:
            return Schema(line)
    return None


def overloads(dialect: str, op: str, version: int) -> list[Schema]:
    """The overloads of an op at a version; most ops have one. Empty if the table cannot tell."""
    schema = schema_of(dialect, op, version)
    if schema is None or "removed" in schema.flags or _is_too_new(dialect, version):
        return []
    *others, _ = [one for one in _lines(dialect, op) if one.startswith(f"{op} {schema.since} ")]
    return [*map(Schema, others), schema]


def history(dialect: str, op: str) -> list[Schema]:
    """Each version of an op, the oldest first."""
    return list(map(Schema, _lines(dialect, op)))


def op_names(dialect: str) -> list[str]:
    lines = table(dialect).splitlines()[1:] if dialect in DIALECTS else []
    return [*dict.fromkeys(line.partition(" ")[0] for line in lines)]


@cache
def newest_version(dialect: str) -> int:
    """The last version of a dialect that its table knows. What later ones allow is unknown."""
    text = table(dialect)
    return int(text[: text.index("\n")].rpartition(" ")[2])


def _is_too_new(dialect: str, version: int) -> bool:
    """Whether the table is older than this version. TensorFlow's types do not change with it."""
    return dialect != "tensorflow" and version > newest_version(dialect)
