"""The steps that mark where branches join, and where loops begin and end.

They have no shape rule of their own: the engine traces the bodies and stores the facts here. The
evaluator uses these steps to decide which parts of the graph to run.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning


class Control(Meaning):
    """A control-flow step, whose results' facts the engine has already worked out."""

    facts: Sequence[Fact]

    @property
    def varies(self) -> bool:
        return True  # so that constants are never folded through a branch or a loop

    def infer(self, scope: Scope, /, *operands: Fact) -> Sequence[Fact]:
        return self.facts


class Choose(Control):
    """Picks the results of one arm of a branch.

    Operands: a condition or an index, and then the results of each arm that can run.
    """

    picks: Sequence[int]  # for each of those arms, the index that picks it; true is 1
    count: int  # how many arms the op has; an index that is out of range takes the last

    def arm(self, chooser: Array) -> int | None:
        """The position in `picks` of the arm that a condition or an index selects, if any."""
        if chooser.size != 1:
            return None
        index = chooser.item() if chooser.dtype.kind in "iu" else int(bool(chooser.item()))
        index = index if 0 <= index < self.count else self.count - 1
        return self.picks.index(index) if index in self.picks else None


class LoopStart(Control):
    """Begins a loop.

    Operands: the carried values on entry. Results: the iteration number, and the carried values at
    the start of that iteration.
    """


class LoopEnd(Control):
    """Ends a loop.

    Operands: the body's results; the iteration number, which links this step to its LoopStart;
    whether that iteration runs; and the maximum number of iterations.

    Results: the final carried values, and then the body's other results, stacked on a new axis.
    """
