"""Shows progress on standard error, if that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

_Item = TypeVar("_Item")
_FIRST_DELAY, _INTERVAL = 0.5, 0.1  # seconds; short work shows nothing, and does not import rich


class ProgressMeter:
    """One line that says what the command is doing. It is erased when the `with` block ends."""

    def __init__(self) -> None:
        self._due = monotonic() + _FIRST_DELAY if sys.stderr.isatty() else inf
        self._display: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()

    def show(self, text: str, done: int = 0, total: int | None = None) -> None:
        """Redraws the line if that is due. It is cheap enough to call in a loop."""
        if monotonic() < self._due:
            return
        display = self._display = self._display or _started()
        if [task.total for task in display.tasks] != [total]:  # rich cannot unset a total
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(text, total=total)
        display.update(display.task_ids[0], description=text, completed=done, refresh=True)
        self._due = monotonic() + _INTERVAL

    def track(self, text: str, items: Iterator[_Item], total: int | None) -> Iterator[_Item]:
        """Yields the items, with a bar for the share of them that is done."""
        self.show(text, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.show(text, done, total)


def _started() -> Progress:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    # The text may hold a model's names, so it is no markup. There is no refresh thread, because a
    # process pool may fork while the line is shown.
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    display = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    display.start()
    return display
