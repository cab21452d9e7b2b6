"""Turns an exception into the message that the user sees."""

from __future__ import annotations

import os

from tracer.ir.errors import InputError
from tracer.render.style import safe


def error_message(error: Exception) -> str:
    """The message for an exception. With TRACE_DEBUG set, an unexpected one is raised again."""
    if isinstance(error, InputError | OSError):
        return "\n".join(map(safe, str(error).split("\n")))
    if os.environ.get("TRACE_DEBUG"):
        raise error
    if isinstance(error, MemoryError | RecursionError):
        return "the model is too large or too deeply nested for this machine"
    return f"this is a bug in trace ({safe(repr(error))}); TRACE_DEBUG=1 shows where"
