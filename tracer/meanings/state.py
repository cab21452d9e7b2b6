"""Variables: tensors that last from one run of a model to the next.

A read or a write names its variable by a handle, which is the result of a Variable or an input of
the model. tracer.steps.state links each read to the write that it sees.
"""

from __future__ import annotations

from dataclasses import dataclass

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Meaning


@dataclass(slots=True, eq=False, repr=False)
class Variable(Meaning):
    """Gives a handle. Operand: the value before the first run, if the file has one.

    A handle that is no `resource` can also be read as a tensor, as in TensorFlow 1.
    """

    name: str  # handles with one name are of one variable
    handle: Fact

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.handle


@dataclass(slots=True, eq=False, repr=False)
class ReadState(Meaning):
    """Operands: a handle, and the value before the first run if the handle does not give it."""

    held: Fact
    at_start: bool = False  # it sees no write of its own run, wherever that stands in the file
    is_incidental: bool = False  # the op always has state, whether or not its source had any

    @property
    def varies(self) -> bool:
        return True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.held


@dataclass(slots=True, eq=False, repr=False)
class WriteState(Meaning):
    """Operands: a handle and its variable's new value. It has no result."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        return []


@dataclass(slots=True, eq=False, repr=False)
class Initialize(Meaning):
    """Marks an op whose body runs once, so that what this writes is the state's first value."""

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        return []
