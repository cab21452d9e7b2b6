"""What is shown until the first trace or comparison is there."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, Label

from tracer.render.style import safe

_TICK = 0.3  # seconds; each frame takes time from the trace


class Loading(Screen[None]):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__()
        self._names = "\n".join(map(safe, paths))
        self._label = Label(id="stage", markup=False)
        self._start, self.stage = monotonic(), ""

    def compose(self) -> ComposeResult:
        yield from (Label(self._names, markup=False), self._label)
        yield Footer(show_command_palette=False)

    def on_mount(self) -> None:
        self._clock = self.set_interval(_TICK, lambda: self.report(self.stage))

    def report(self, stage: str) -> None:
        self.stage = stage
        elapsed = monotonic() - self._start
        spinner = "◐◓◑◒"[int(elapsed / _TICK) % 4]
        self._label.update(f"{spinner} {safe(stage)}  {elapsed:.0f} s", layout=False)

    def finish(self) -> None:
        """Stops the spinner, which would otherwise keep using time behind the next screen."""
        self._clock.stop()
        self.remove_children()
