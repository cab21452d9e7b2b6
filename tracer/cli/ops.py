"""`trace ops [FORMAT]`: the ops that have a rule."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import Parser
from tracer.dialects.registry import BY_FORMAT, dialect_named
from tracer.render.document import SCHEMA


def main(words: Sequence[str]) -> int:
    parser = Parser("ops", "List the ops that have a shape rule, by dialect.")
    formats = ", ".join(BY_FORMAT)
    parser.add_argument(
        "format", metavar="FORMAT", nargs="?", type=str.lower, choices=BY_FORMAT, help=formats
    )
    arguments = parser.parse_args(words)
    chosen = [arguments.format] if arguments.format else list(BY_FORMAT)
    names = dict.fromkeys(name for format in chosen for name in BY_FORMAT[format])
    ops = {name: dialect.names() for name in names if (dialect := dialect_named(name))}
    ink = terminal.ink()
    if arguments.json:
        terminal.write_json({"schema": SCHEMA, "dialects": ops})
    elif ink.width is None:
        terminal.write(f"{name} {op}" for name in ops for op in ops[name])
    else:
        for name, found in ops.items():
            rows = textwrap.wrap(" ".join(found), ink.width - 2, break_on_hyphens=False)
            terminal.write([ink("strong", f"{name}: {len(found)} ops"), *[f"  {r}" for r in rows]])
    return 0
