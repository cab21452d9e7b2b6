"""The view of a traced op and its tensors that limits are tested on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from msgspec import Struct, field

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.ir.constant import Quantization
from tracer.ir.graph import Demands, Node, Value
from tracer.steps.record import Ref, Visit

# Names some tensors of an op: an input's index, an output as "out0", or one of the groups below.
Place: TypeAlias = int | str
INPUTS, OUTPUTS, OPERANDS = "inputs", "outputs", "operands"
COMPUTED = "computed"  # the inputs that are not constant

_QUANTIZABLE = frozenset({"int8", "uint8", "int16"})


class TargetContext(Struct):
    """What all the ops of one model share when they are checked against one target."""

    demands: Demands
    sizes: Mapping[str, int] = field(default_factory=dict)  # the target's sizes for free input dims
    outputs: Collection[Value] = ()  # of the model
    read: set[Value | None] = field(default_factory=set)  # the values that some op reads
    constants: set[Value] = field(default_factory=set)  # results that count as constants
    precomputed: set[Value] = field(default_factory=set)  # computed before the first run
    producers: dict[Value, TargetOp] = field(default_factory=dict)


class TargetTensor(Struct, eq=False):
    """An operand or a result of one op."""

    side: str  # "input" or "output"
    index: int | None  # None for the only one on its side
    value: Value
    ref: Ref
    context: TargetContext

    @property
    def label(self) -> str:
        return f"the {self.side}" if self.index is None else f"{self.side} {self.index}"

    @property
    def dtype(self) -> str | None:
        """NumPy's name, with the prefix "q" if the tensor is quantised."""
        declared = self.value.declared
        dtype = self.ref.fact.dtype or (declared.dtype if declared else None)
        return f"q{dtype}" if self.value.quantization and dtype in _QUANTIZABLE else dtype

    @property
    def shape(self) -> Shape | None:
        shape, sizes = self.ref.fact.shape, self.context.sizes
        return tuple([dims.substitute(dim, sizes) for dim in shape]) if shape and sizes else shape

    @property
    def rank(self) -> int | None:
        fact = self.ref.fact
        if fact.shape is None:
            return 0 if fact.held is not None or fact.dtype == "resource" else None
        return len(fact.shape)

    @property
    def elements(self) -> tuple[Dim | float | None, ...] | None:
        """The elements of a small tensor, with None for each that is not known."""
        contents = self.ref.fact.contents
        if contents is None:
            return None
        return tuple([self._element(one) for one in contents])

    def all_elements(self) -> Sequence[object]:
        """Like `elements`, but it also decodes a large constant. Empty if nothing is known."""
        stored = self.value.constant
        return self.elements or (stored and stored.elements()) or ()

    def _element(self, element: object) -> Dim | float | None:
        if isinstance(element, dims.Expr):
            return dims.substitute(element, self.context.sizes)
        return element if isinstance(element, int | float) else None

    @property
    def quantization(self) -> Quantization | None:
        return self.value.quantization

    @property
    def is_constant(self) -> bool:
        return self.value.constant is not None or self.value in self.context.constants

    @property
    def is_precomputed(self) -> bool:
        return self.is_constant or self.value in self.context.precomputed

    @property
    def producer(self) -> TargetOp | None:
        return self.context.producers.get(self.value)


class TargetOp(Struct, eq=False):
    """A native op at one call site."""

    visit: Visit
    key: str  # its name in the target's table
    context: TargetContext
    runs: Dim | None = 1  # how often it runs; None in a branch that may not be taken
    _sides: tuple[list[TargetTensor], list[TargetTensor]] | None = None

    @property
    def node(self) -> Node:
        return self.visit.node

    def tensors(self, place: Place) -> list[TargetTensor]:
        """The tensors at a place. An optional one that the op leaves out is not listed."""
        if self._sides is None:
            node, visit = self.node, self.visit
            inputs = self._side("input", node.inputs, visit.inputs)
            self._sides = inputs, self._side("output", node.outputs, visit.outputs)
        inputs, outputs = self._sides
        if isinstance(place, int):
            return [one for one in inputs if (one.index or 0) == place]
        if place == OPERANDS:
            return inputs + outputs
        if place == COMPUTED:
            return [one for one in inputs if not one.is_constant]
        if place in (INPUTS, OUTPUTS):
            return inputs if place == INPUTS else outputs
        return [one for one in outputs if f"out{one.index or 0}" == place]

    def tensor(self, place: Place) -> TargetTensor | None:
        return next(iter(self.tensors(place)), None)

    def _side(
        self, side: str, values: Sequence[Value | None], refs: Sequence[Ref | None]
    ) -> list[TargetTensor]:
        return [
            TargetTensor(side, index if len(values) > 1 else None, value, ref, self.context)
            for index, (value, ref) in enumerate(zip(values, refs))
            if value and ref
        ]
