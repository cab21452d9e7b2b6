"""Slow work beside the event loop."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from textual.worker import WorkerFailed

from tracer.engine.run import collector_paused
from tracer.ir.errors import InputError
from tracer.render.error_messages import error_message

T = TypeVar("T")
STALE = "the file has changed since it was read; r reads it again"


def run_and_freeze(job: Callable[[], T], replaces: bool = True) -> T:
    """Runs a job that builds a graph, and hides the graph from the garbage collector.

    A collection that walked it would make a key wait.
    """
    if replaces and gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()  # the graph before the last
    with collector_paused():
        result = job()
        gc.freeze()
    return result


async def in_background(job: Callable[[], T]) -> T:
    """Runs a job in a thread. Any failure is an InputError with the command line's message.

    The thread is a daemon, unlike Textual's own workers, so quitting never waits for it.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            # Wrapped, since asyncio drops a StopIteration and would then wait for ever.
            future.set_exception(WorkerFailed(error))

    Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except WorkerFailed as failure:
        raise InputError(message_of(failure)) from failure


def message_of(error: Exception) -> str:
    cause = error.error if isinstance(error, WorkerFailed) else error
    return error_message(cause if isinstance(cause, Exception) else error)
