"""A progress bar on standard error, if that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def with_progress(items: Iterator[_Item], doing: str, total: int | None) -> Iterator[_Item]:
    if (total is not None and total < 2) or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    # No refresh thread: a pool may fork while the bar is up.
    console = Console(stderr=True)
    yield from track(items, doing, total, auto_refresh=False, console=console, transient=True)
