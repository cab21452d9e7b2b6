"""Tells a runtime's refusal of a model from a fault in our own code."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from tracer.ir.errors import InputError

# Raised by a line of ours, these mean that we used the framework wrongly.
_MISUSES = (AttributeError, IndexError, KeyError, NameError, TypeError)


class RuntimeRefusal(Exception):
    """The runtime cannot load or run the model. No other exception is reported as that."""


@contextmanager
def runtime_call() -> Iterator[None]:
    """Wraps a call of the runtime, and turns the runtime's exceptions into RuntimeRefusal."""
    try:
        yield
    except (ImportError, InputError, RuntimeRefusal):
        raise
    except Exception as error:  # each runtime has exceptions of its own
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_ours = frame.f_globals.get("__name__", "").startswith("tracer.")
        if is_ours and isinstance(error, _MISUSES):
            raise
        # TensorFlow's errors add a Python stack to their `message`.
        message = getattr(error, "message", None) or error
        raise RuntimeRefusal(str(message).strip() or repr(error)) from error
