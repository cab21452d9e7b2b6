"""Why a size or a rank is not a plain number."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct


class CauseKind(Enum):
    """The reasons for which a size is not a number."""

    INPUT = "input"  # an axis of a model input
    DATA = "data"  # depends on the values that flow through the model
    JOIN = "join"  # differs between branches or between iterations
    UNKNOWN_OP = "unknown-op"
    ABSENT = "absent"  # rests on bytes that the file does not have
    UNSTATED = "unstated"  # the file does not say, as for an input without a rank
    UNTRACKED = "untracked"  # fixed by the input sizes, by a calculation that is not followed
    KERNEL = "kernel"  # each device shapes it its own way, as it does scratch space
    ERROR = "error"


class Cause(Struct, frozen=True, eq=False):
    """Why something is not known, and where that began."""

    kind: CauseKind
    detail: str = ""  # the op type, the missing file, or the input's name
    site: object = None  # where it arose: the engine's Visit, or the Value of an input or constant

    @property
    def named(self) -> bool:
        """Whether a symbol with this cause is shown by name, and not as an unknown."""
        return self.kind in (CauseKind.INPUT, CauseKind.DATA, CauseKind.JOIN)
