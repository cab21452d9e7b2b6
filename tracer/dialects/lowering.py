"""The builder that a dialect's rule is given: one native node at one call site.

Each `emit` applies the meaning's rule at once, so a rule can ask about what it has built. A
question that has no answer raises Unknowable, which makes the node's results unknown with that
cause; so rules do not check for missing ranks or contents, unless they can do better.

A rule must be pure: the engine may run it again on other facts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

from tracer.dialects.control import BodyTracer
from tracer.dims import Cause, Dim, unknown_cause
from tracer.facts.fact import Element, Fact, Shape
from tracer.facts.scope import Unknowable
from tracer.ir.constant import Constant
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Node
from tracer.meanings import arithmetic
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.shape_only import ShapeOnly, Stated
from tracer.steps.applying import FROM_SIZES, apply, constant_ref, literal
from tracer.steps.record import Ref, Step
from tracer.steps.scope import TraceScope

_REQUIRED: Any = object()
_Answer = TypeVar("_Answer")

# Changes a step before it is made. A fix is tried in this way, whatever the format.
Rewrite: TypeAlias = Callable[[TraceScope, Meaning, Sequence[Ref]], tuple[Meaning, Sequence[Ref]]]


class Lowering:
    __slots__ = ("control", "irrelevant", "node", "operands", "read", "rewrite", "scope", "steps")

    def __init__(
        self,
        node: Node,
        operands: Sequence[Ref | None],
        scope: TraceScope,
        control: BodyTracer,
        irrelevant: frozenset[str],
    ) -> None:
        self.node = node
        self.operands = operands
        self.scope = scope
        self.control = control
        self.irrelevant = irrelevant
        self.steps: list[Step] = []
        self.read: tuple[str, ...] = ()
        self.rewrite: Rewrite | None = None

    # The node

    @property
    def name(self) -> str:
        """The op's name in its dialect, which a Flex or MHLO op spells otherwise."""
        return self.node.rule or self.node.op

    def inputs(self, count: int | None = None) -> list[Ref]:
        """The first `count` operands, which must be there; by default all that are."""
        given = list(filter(None, self.operands[:count]))
        if len(given) < (count or 0) or (count is None and not given):
            self.invalid(f"it needs {count or 1} inputs and has {len(given)}")
        return given

    def input(self, index: int) -> Ref:
        return self.optional(index) or self.invalid(f"its input {index} is missing")

    def optional(self, index: int) -> Ref | None:
        return self.operands[index] if index < len(self.operands) else None

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute, which now counts as accounted for."""
        attributes = self.node.attributes
        if name in attributes:
            self.read += (name,)
            return attributes[name]
        return self.invalid(f"its attribute {name} is missing") if default is _REQUIRED else default

    def ignore(self, *names: str) -> None:
        """Accounts for attributes that do not affect this op's values."""
        self.read += names

    def unread(self) -> tuple[str, ...]:
        """The attributes that may affect the values, and that no step reflects."""
        left = self.node.attributes.keys() - self.read
        return tuple(sorted([n for n in left - self.irrelevant if n[:1] != "_"])) if left else ()

    def ask(self, question: Callable[..., _Answer], *arguments: object) -> _Answer:
        """`question(node, *arguments)`, for a question about the scales of the node's tensors.

        Scales differ from layer to layer. A rule that reads them must run for every node, but one
        that only asks shares its steps with the nodes that give the same answer.
        """
        return question(self.node, *arguments)

    def invalid(self, what: str) -> NoReturn:
        """The op is malformed. `what` is a clause, such as "its step is 0"."""
        self.scope.fail_invalid(what)

    # Questions about a tensor

    def fact(self, ref: Ref) -> Fact:
        return self.scope.knowledge.refresh(ref.fact)

    def shape(self, ref: Ref, rank: int | None = None) -> Shape:
        """The shape. With `rank`, another rank is an error and an unknown one is no obstacle."""
        return self.scope.shape(self.fact(ref), rank)

    def rank(self, ref: Ref) -> int:
        return len(self.scope.shape(ref.fact))

    def sizes(self, ref: Ref, count: int | None = None) -> Shape:
        """An integer tensor's elements as dims, with a symbol for each that is unknown."""
        self.scope.origin = ref.origin
        return self.scope.sizes(self.fact(ref), count)

    def is_known(self, ref: Ref) -> bool:
        """Whether `ints` and `numbers` would answer at once."""
        return self.fact(ref).is_concrete

    def numbers(self, ref: Ref) -> list[Any]:
        """The elements, in row-major order, all of which must be known numbers."""
        fact = self.fact(ref)
        if fact.is_concrete or fact.size == 0:
            return list(fact.contents or ())
        if (array := self.array(ref)) is None:
            raise Unknowable(self.why_unknown(ref))
        return list(array.ravel().tolist())

    def ints(self, ref: Ref) -> list[int]:
        return [int(number) for number in self.numbers(ref)]

    def integer(self, ref: Ref) -> int:
        values = self.ints(ref)
        return values[0] if len(values) == 1 else self.invalid(f"{values} is not one number")

    def array(self, ref: Ref) -> Array | None:
        """The whole tensor, if constants alone fix it. This imports NumPy."""
        if ref.origin is not None:
            return None
        from tracer.steps.folding import constant_value

        return constant_value(ref)

    def why_unknown(self, ref: Ref) -> Cause:
        causes = [ref.fact.cause, *map(unknown_cause, ref.fact.dims()), ref.origin]
        cause = next(filter(None, causes), FROM_SIZES)
        return self.scope.cause(cause.kind) if cause.site is None or cause.named else cause

    # Building

    def emit(self, meaning: Meaning, *operands: Ref) -> Ref:
        return self._step(meaning, operands).results[0]

    def emit_all(self, meaning: Meaning, *operands: Ref) -> list[Ref]:
        return list(self._step(meaning, operands).results)

    def _step(self, meaning: Meaning, operands: Sequence[Ref]) -> Step:
        if self.rewrite:
            meaning, operands = self.rewrite(self.scope, meaning, operands)
        step = apply(self.scope, meaning, operands)
        self.steps.append(step)
        return step

    def inner(
        self, node: Node, operands: Sequence[Ref | None], irrelevant: frozenset[str] | None = None
    ) -> Lowering:
        """A builder for another op's rule, whose steps count as this op's."""
        irrelevant = self.irrelevant if irrelevant is None else irrelevant
        inner = Lowering(node, operands, self.scope, self.control, irrelevant)
        inner.steps, inner.rewrite = self.steps, self.rewrite
        return inner

    def literal(
        self,
        value: Element | Sequence[Element],
        dtype: str | None = "int64",
        shape: Shape | None = None,
    ) -> Ref:
        """A scalar or a vector, or a tensor of `shape`, of numbers or dims."""
        if isinstance(value, Sequence):
            contents = tuple(value)
            shape = (len(contents),) if shape is None else shape
        else:
            contents, shape = (value,), shape or ()
        if dtype in FLOATS:
            contents = tuple([arithmetic.cast(self.scope, one, "int64", dtype) for one in contents])
        return literal(Fact(dtype, shape, contents))

    def constant(self, constant: Constant) -> Ref:
        """A constant that an attribute holds."""
        return constant_ref(constant)

    def shaped(
        self,
        name: str,
        signature: str,
        *operands: Ref | None,
        dtypes: Sequence[str | int | None] = (0,),
        sizes: Mapping[str, Dim | Shape] | None = None,
        **options: Any,
    ) -> list[Ref]:
        """Emits a ShapeOnly on `operands` (by default the node's), with all of the attributes."""
        placed = operands or self.operands
        left_out = [place for place, ref in enumerate(placed) if ref is None]
        relevant = {*self.unread(), *self.read}
        attributes = {key: self.attr(key) for key in self.node.attributes if key in relevant}
        meaning = ShapeOnly(name, signature, dtypes, sizes or {}, left_out, attributes, **options)
        return self.emit_all(meaning, *filter(None, placed))

    def stated(
        self, *facts: Fact, name: str = "", values: Callable[..., Any] | None = None
    ) -> list[Ref]:
        """Results whose facts the rule has worked out, and whose values depend on the operands."""
        return self.emit_all(
            Stated(name or self.node.op, facts, values), *filter(None, self.operands)
        )

    def hidden(self, *facts: Fact, name: str = "") -> list[Ref]:
        """As `stated`, for an op that runs a program of its own, such as a delegate."""
        meaning = Stated(name or self.node.op, facts, hides_work=True)
        return self.emit_all(meaning, *filter(None, self.operands))

    def vague(
        self,
        because: Ref,
        dtype: str | None,
        rank: int | None,
        values: Callable[..., Any] | None = None,
    ) -> Ref:
        """A result that only the unknown contents of `because` keep from having sizes."""
        cause = self.why_unknown(because)
        shape = None if rank is None else self.scope.unknown_shape(rank, cause)
        (result,) = self.stated(
            Fact(dtype, shape, None, cause if shape is None else None), values=values
        )
        if not any(ref and ref.origin and ref.origin.named for ref in self.operands):
            result.origin = cause
        return result

    def declared(self, index: int = 0) -> Fact:
        """The type that the file gives a result, for an op whose own argument that type is."""
        value = self.node.outputs[index]
        return self.control.declared(value.declared if value else None)
