"""Where branches meet, and where loops begin and end.

The engine works out their facts, and the evaluator follows them. Neither is a rule on operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


@dataclass(slots=True, eq=False, repr=False)
class Control(Meaning):
    facts: Sequence[Fact]

    @property
    def varies(self) -> bool:
        return True  # so that nothing is folded through a body

    def infer(self, scope: Scope, /, *operands: Fact) -> Sequence[Fact]:
        return self.facts


@dataclass(slots=True, eq=False, repr=False)
class Choose(Control):
    """Operands: a condition or an index, and then the results of each arm that can run."""

    picks: Sequence[int]  # for each of those arms, the index that picks it; true is 1
    count: int  # of all the arms; an index that is out of range takes the last

    def arm(self, chooser: Array) -> int | None:
        """Which of the arms that can run a condition or an index picks, if any."""
        if chooser.size != 1:
            return None
        index = chooser.item() if chooser.dtype.kind in "iu" else int(bool(chooser.item()))
        index = index if 0 <= index < self.count else self.count - 1
        return self.picks.index(index) if index in self.picks else None


@dataclass(slots=True, eq=False, repr=False)
class LoopStart(Control):
    """Operands: the carried values on entry. Results: an iteration's number, and its values."""


@dataclass(slots=True, eq=False, repr=False)
class LoopEnd(Control):
    """Results: the last carried values, and then the body's others, stacked on a new axis.

    Operands: the body's results; then the iteration's number, which leads back to the LoopStart;
    whether that iteration runs; and the most iterations.
    """
