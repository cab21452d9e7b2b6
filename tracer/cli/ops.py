"""`trace ops [FORMAT]`: the ops that have a rule, or with --target those that a target has."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser
from tracer.dialects.registry import BY_FORMAT, dialect_named
from tracer.ir.errors import InputError
from tracer.render.document import SCHEMA


def main(words: Sequence[str]) -> int:
    parser = CommandParser("ops", "List the ops whose output shapes trace knows.")
    formats = ", ".join(BY_FORMAT)
    parser.add_argument(
        "format", metavar="FORMAT", nargs="?", type=str.lower, choices=BY_FORMAT, help=formats
    )
    parser.add_argument(
        "--target", metavar="NAME[@VERSION]", help="list the ops of a target of `check` instead"
    )
    arguments = parser.parse_args(words)
    if arguments.target is not None:
        return _list_target(arguments.target, arguments.format, arguments.json)
    chosen = [arguments.format] if arguments.format else list(BY_FORMAT)
    names = dict.fromkeys(name for format in chosen for name in BY_FORMAT[format])
    ops = {name: dialect.names() for name in names if (dialect := dialect_named(name))}
    style = terminal.style()
    if arguments.json:
        terminal.write_json({"schema": SCHEMA, "dialects": ops})
    elif style.width is None:
        terminal.write(f"{name} {op}" for name in ops for op in ops[name])
    else:
        for name, found in ops.items():
            rows = textwrap.wrap(" ".join(found), style.width - 2, break_on_hyphens=False)
            terminal.write(
                [style("strong", f"{name}: {len(found)} ops"), *[f"  {r}" for r in rows]]
            )
    return 0


def _list_target(name: str, format: str | None, as_json: bool) -> int:
    from tracer.render.targets import table_json, table_lines, wrong_format_text
    from tracer.targets.registry import release_named

    release = release_named(name)
    if format and format not in release.target.formats:
        raise InputError(f"{release.target.name}: {wrong_format_text(release, [format])}")
    if as_json:
        terminal.write_json({"schema": SCHEMA, "target": table_json(release)})
    else:
        terminal.write(table_lines(release, terminal.style()))
    return 0
