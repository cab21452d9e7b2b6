"""Prints coremltools 3.x's log while a later coremltools converts a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from tracer.frameworks.converter_hooks import Shape, watching
from tracer.render.coremltools import function_line, op_line


@contextmanager
def conversion_log() -> Iterator[None]:
    with watching(_Printer()):
        yield


class _Printer:
    """Prints the log.

    It starts an op's line before the op is converted, so that the log names the op even after a
    hang or a crash.
    """

    def __init__(self) -> None:
        self._open: tuple[int, int, str, str] | None = None
        self._tuples = count(1)

    def function(self, name: str) -> None:
        self.ended(())
        print(function_line(name), flush=True)

    def started(self, number: int, total: int, op: str, name: str) -> None:
        self._open = number, total, op, name
        print(op_line(*self._open, None).removesuffix("."), end="", flush=True)

    def ended(self, shapes: Sequence[Shape]) -> None:
        if self._open is None:  # a body's lines have closed it
            return
        op, self._open = self._open, None
        written = len(op_line(*op, None)) - 1
        print(op_line(*op, _ranked(shapes[0]) if len(shapes) == 1 else None)[written:], flush=True)
        for shape in shapes if len(shapes) > 1 else ():
            name = f"gto_{next(self._tuples)}"
            print(op_line(*op[:2], "get_tuple", name, _ranked(shape)), flush=True)


def _ranked(shape: Shape) -> Shape:
    """The shape in plain ints, with None for a symbol. MIL's *is0 stands for an unknown rank."""
    texts = [str(size) for size in shape or ()]
    if any(text.startswith("*") for text in texts):
        return None
    return [int(text) if text.isdecimal() else None for text in texts]
