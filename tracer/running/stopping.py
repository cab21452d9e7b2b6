"""Leaves no worker and no temporary file behind, however a command is ended."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

_ENDINGS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]


def unwind_on_signals() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack, as Ctrl-C does. An ignored one stays ignored."""
    for ending in _ENDINGS:
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, _unwind)


def _unwind(number: int, _: object) -> NoReturn:
    for ending in _ENDINGS:  # a second signal must not cut the cleaning short
        signal.signal(ending, signal.SIG_IGN)
    raise SystemExit(128 + number)


def exit_with_parent(wait_for_parent: Callable[[], object]) -> None:
    """Sets up a worker process: it ignores Ctrl-C, and the command ends it.

    If the command is killed, `wait_for_parent` returns, and the worker exits by itself.
    """

    def watch() -> None:
        wait_for_parent()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for ending in _ENDINGS:
        if signal.getsignal(ending) is _unwind:  # inherited by a fork
            signal.signal(ending, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
