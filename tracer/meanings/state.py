"""Variables: tensors that last from one run of a model to the next.

A read or a write names its variable by a handle, which is the result of a Variable or an input of
the model. tracer.steps.state links each read to the write that it sees.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Meaning


class Variable(Meaning):
    """Gives a variable's handle. Operand: its initial value, if the file has one.

    A handle whose dtype is not `resource` can also be read as a tensor, as in TensorFlow 1.
    """

    name: str  # handles with the same name refer to the same variable
    handle: Fact

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.handle


class ReadState(Meaning):
    """Reads a variable. Operands: its handle, and its initial value if the handle has none."""

    held: Fact
    at_start: bool = False  # it reads the value from before this run, even if a write comes first
    # the format always gives this op state, even for a stateless source
    is_incidental: bool = False

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.held


class WriteState(Meaning):
    """Writes a variable. Operands: its handle and the new value. It has no result."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        return []


class Initialize(Meaning):
    """Marks an op whose body runs only once. What the body writes is the initial state."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        return []
