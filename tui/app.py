"""The app: it reads the models, shows their screen, and reads them again when a file changes."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar

from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from tracer.formats.stamps import Stamps, files_under, stamps_of
from tracer.ir.errors import InputError
from tracer.render.browser.model_rows import ModelRows

from .background import in_background, message_of, run_and_freeze
from .screens.browsing import BrowserScreen
from .screens.help import Help, commands_of
from .screens.loading import Loading
from .screens.model import ModelScreen
from .screens.values import ValuesScreen
from .subjects import OneModel, TwoModels
from .themes import DARK, LIGHT

if TYPE_CHECKING:
    from tracer.render.diff.alignment import Alignment

_WATCH_EVERY, _REPORT_EVERY = 0.5, 0.2  # seconds


class Browser(App[str]):
    """The app. Its result is an error message, if the models could not be opened."""

    TITLE = "trace"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "reload", "Reload", show=False, tooltip="Read the files again"),
        Binding("t", "switch_theme", "Theme", show=False, tooltip="Light or dark"),
        Binding(
            "colon,ctrl+p", "command_palette", "Palette", show=False, tooltip="The command palette"
        ),
        Binding("question_mark", "help", "Help", tooltip="The keys"),
        Binding("q", "quit", "Quit", tooltip="Leave"),
        Binding("ctrl+c", "quit", show=False, system=True),
    ]

    def __init__(self, subject: OneModel | TwoModels) -> None:
        super().__init__()
        self.subject = subject
        self.view: BrowserScreen | None = None
        self._loading = Loading(subject.paths)
        self._shown: Stamps = {}  # of the files as they were when what is shown was read
        self._tried: Stamps = {}
        self._seen: Stamps = {}
        self._reported = "", 0.0
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name

    def get_default_screen(self) -> Screen[Any]:
        return self._loading

    def on_mount(self) -> None:
        self.read()
        self.set_interval(_WATCH_EVERY, self.check_files)

    def on_unmount(self) -> None:
        gc.unfreeze()

    def is_stale(self) -> bool:
        """Whether a file has changed since it was read.

        A large file is mapped and not copied, and reading past its new end would kill the process.
        """
        return stamps_of(list(self._shown)) != self._shown

    def check_files(self) -> None:
        """Reloads once the files have changed and then held still, since a writer takes time."""
        before, self._seen = self._seen, stamps_of(list(self._tried))
        if self.view and self._seen == before and self._seen != self._tried:
            self.read()

    @work(exclusive=True, group="read")
    async def read(self) -> None:
        async with self.view.tracing if self.view else nullcontext():
            await self._read()

    async def _read(self) -> None:
        subject, view = self.subject, self.view
        stamps = self._tried = stamps_of([*self._tried, *files_under(subject.paths)])
        job: Callable[[], ModelRows | Alignment] = partial(subject.opened, self._progress)
        if isinstance(subject, OneModel) and isinstance(view, ModelScreen):
            job = partial(subject.opened, self._progress, view.edits)
        try:
            opened = await in_background(partial(run_and_freeze, job))
        except InputError as error:
            if view is None:
                self.exit(str(error))
            else:
                view.show_error(f"Not reloaded: {error}")
            return
        files = files_under(subject.paths, opened.models)
        self._shown = self._tried = stamps_of(files) | stamps
        if view:
            view.show(opened)
            view.notify("Reloaded", timeout=2)
        else:
            self.view = self._screen_for(opened)
            await self.push_screen(self.view)
            self._loading.finish()

    def _screen_for(self, opened: ModelRows | Alignment) -> BrowserScreen:
        if isinstance(opened, ModelRows):
            return ModelScreen(opened, self.is_stale)
        from .screens.pair import PairScreen

        return PairScreen(opened, self.is_stale)

    def _progress(self, text: str) -> None:
        """Shows progress.

        The worker thread calls this often, so a mere new count may be skipped.
        """
        stage = text.rstrip("0123456789,/ ")
        if stage != self._reported[0] or monotonic() > self._reported[1] + _REPORT_EVERY:
            self._reported = stage, monotonic()
            with suppress(RuntimeError):  # the user has quit
                self.call_from_thread((self.view or self._loading).report, text)

    def _handle_exception(self, error: Exception) -> None:
        """Exits with a short message.

        Textual would print every local variable, even whole graphs.
        """
        if self.return_code is not None:  # on leaving, a screen that is opening loses its widgets
            return
        if os.environ.get("TRACE_DEBUG"):
            super()._handle_exception(error)
        else:
            self.exit(message_of(error))

    def action_reload(self) -> None:
        if self.view:
            self.read()

    def action_switch_theme(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    def action_help(self) -> None:
        if isinstance(self.screen, BrowserScreen | ValuesScreen):
            self.push_screen(Help(commands_of(self.screen)))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in (
            commands_of(screen) if isinstance(screen, BrowserScreen | ValuesScreen) else ()
        ):
            run = partial(self.run_action, command.action, command.owner)
            if command.action != "command_palette":
                yield SystemCommand(command.name, f"{command.text}  ({command.keys})", run)


def run(subject: OneModel | TwoModels) -> None:
    """Opens the browser, and returns when the user leaves it. Raises InputError."""
    if "-" in subject.paths:
        raise InputError("the browser reads its keys from standard input, so a model cannot be -")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the browser needs a terminal; trace MODEL and trace draw do not")
    was_collecting = gc.isenabled()
    gc.enable()  # a session can be long
    browser = Browser(subject)
    try:
        failure = browser.run()
    finally:
        if not was_collecting:
            gc.disable()
    if failure or browser.return_code:
        raise InputError(failure or "this is a bug in trace: the browser stopped, as shown above")
