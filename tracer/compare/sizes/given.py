"""Gives a number to each size that depends on data, so that the ops after it can be tested.

The steps that decide such a size stay in the graph, as further outputs. Once a test shows that they
agree, the size is the same in both models. Then any number that it can take is a fair test.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from tracer import dims
from tracer.compare.record import Comparison, Match
from tracer.dims import CauseKind, Dim, Expr, Symbol
from tracer.dims.expr import as_expr
from tracer.engine.record import Trace
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.meanings.control import Choose, Control
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.shape_only import Opaque, Stated
from tracer.steps.evaluator import Evaluator, SilentScope, fact_of
from tracer.steps.passes.pruning import unused
from tracer.steps.record import Ref, Step

_MOST_WORK = 1 << 28  # for computing the constants that follow from the numbers
_MOST_REPORTED = 3  # the most sizes that a report names


class GivenSizes:
    """Both traces with numbers for the sizes that data decides, and where those were put."""

    def __init__(self, size: int) -> None:
        self.size = size  # each symbol gets this, or the nearest that its bounds allow
        self.traces: list[Trace] = []
        self.numbers: dict[str, int] = {}  # for the symbols that were free
        self.resized: set[Ref] = set()
        self.shaped: list[Ref] = []  # the first tensor of each size
        self.held: dict[Ref, Ref] = {}  # for the first tensor that holds a size, its numbers

    def add_to(self, found: Comparison) -> None:
        """Adds the numbers to a comparison's tested sizes, and drops layouts that hold only at
        them.
        """
        if not all(region.is_proved for region in found.regions):
            sizes = found.sizes[0] if found.sizes else {}
            found.sizes = [{**sizes, **dict(islice(self.numbers.items(), _MOST_REPORTED))}]
        for port in found.outputs:
            port.arrangement = None if port.before in self.resized else port.arrangement
        found.matches = [
            Match(one.before, one.after, None) if one.before in self.resized else one
            for one in found.matches
            if one.before not in self.resized or one.before.fact.shape == one.after.fact.shape
        ]


def open_sizes(trace: Trace) -> set[Expr]:
    """The dims of a trace's tensors that are not numbers, if data decides any of them."""
    if all(
        one.cause.kind not in (CauseKind.DATA, CauseKind.JOIN) for one in trace.knowledge.made()
    ):
        return set()
    shapes = {ref.fact.shape for step in unused(trace.graph).steps for ref in step.results}
    found = {size for shape in shapes for size in shape or () if isinstance(size, Expr)}
    return (
        found if any(is_from_data(one) for size in found for one in dims.symbols(size)) else set()
    )


def counts(trace: Trace) -> set[Expr]:
    """How many boxes each non-maximum suppression keeps.

    If it pads its result, no shape has that.
    """
    steps = [step for step in trace.steps() if type(step.meaning) is NonMaxSuppression]
    counts = [size for step in steps for size in step.results[2].fact.contents or ()]
    return {size for size in counts if isinstance(size, Expr)}


def is_from_data(symbol: Symbol) -> bool:
    """Whether data decides a symbol.

    A size that a loop carries does not count: it changes each time.
    """
    steps: Sequence[Step] = getattr(symbol.cause.site, "steps", ())
    is_branch = any(type(step.meaning) is Choose for step in steps)
    return symbol.cause.kind is CauseKind.DATA or (
        symbol.cause.kind is CauseKind.JOIN and is_branch
    )


def nearest_allowed(symbol: Symbol, size: int) -> int:
    """The number nearest to `size` that a symbol's bounds allow."""
    return int(max(min(size, symbol.high), symbol.low))


class SizeSubstitution:
    """Walks a trace's steps, and replaces the sizes that data decides by numbers, in place."""

    def __init__(self, trace: Trace, size: int, given: GivenSizes) -> None:
        self._trace, self._size, self._given = trace, size, given
        self._numbers: dict[str, Dim] = {}
        self._constants = Evaluator(None, trace.graph.step_of, budget=_MOST_WORK)
        sizes = open_sizes(trace) | counts(trace)
        sizes |= {one for size in sizes if isinstance(one := trace.knowledge.resolve(size), Expr)}
        # The symbols that are part of some shape, and that no step has brought in so far.
        self._wanted = {name for size in sizes for name in dims.symbols(size)}

    def succeeds(self) -> bool:
        """Does the walk. False if the model does not run at this size."""
        graph = self._trace.graph
        for ref in graph.inputs:
            self._take_held(ref)
        if not all(map(self._substitute, unused(graph).steps)):
            return False
        outputs = [self._given.held.get(ref, ref) for ref in graph.outputs]
        self._trace.graph = replace(graph, outputs=outputs)
        return True

    def _substitute(self, step: Step) -> bool:
        """Puts numbers in one step's facts. False if its shape rule refuses them."""
        step.operands = [self._given.held.get(ref, ref) for ref in step.operands]
        is_open = any(type(dim) is Expr for ref in step.results for dim in ref.fact.dims())
        if is_open and not isinstance(step.meaning, Control | Opaque | Stated):
            scope = SilentScope()
            with suppress(Unknowable):
                made = step.meaning.infer(scope, *[ref.fact for ref in step.operands])
                for ref, fact in zip(step.results, [made] if isinstance(made, Fact) else made):
                    self._learn(ref, fact)
            if scope.has_failed:
                return False
        elif type(step.meaning) is Choose:  # the sizes of the first arm
            for ref, arm in zip(step.results, step.operands[1:]):
                self._learn(ref, Fact(None, arm.fact.shape))
        is_fixed = not step.meaning.varies and all(ref.origin is None for ref in step.operands)
        for ref in step.results:
            if is_fixed and self._is_new(ref) and (array := self._constants.value(ref)) is not None:
                self._learn(ref, fact_of(array, ref.fact.dtype))  # only the numbers decide it
            self._take_shape(ref)
            if not self._take_held(ref):
                is_formula = is_open and not step.meaning.varies and ref.fact.is_concrete
                if is_fixed or is_formula:
                    ref.origin = None
        return True

    def _is_new(self, ref: Ref) -> bool:
        names = (name for size in ref.fact.dims() for name in dims.symbols(size))
        return ref.fact.held is None and not self._wanted.isdisjoint(names)

    def _learn(self, ref: Ref, inferred: Fact) -> None:
        """Takes over the sizes that the trace could not follow, and that the numbers now fix."""
        fact = ref.fact
        pairs = [*zip(fact.shape or (), inferred.shape or ())]
        for old, new in (*pairs, *zip(fact.contents or (), inferred.contents or ())):
            if isinstance(old, Expr) and isinstance(old.atom, Symbol) and type(new) is int:
                self._numbers.setdefault(old.atom, new)
                self._wanted.discard(old.atom)
                self._given.resized.add(ref)
        if inferred.is_concrete and inferred.size == fact.size:
            ref.fact = replace(fact, contents=inferred.contents)

    def _take_shape(self, ref: Ref) -> None:
        if ref.fact.size is None and ref.fact.shape:
            self._given.resized.add(ref)
            if self._assign([(self._size, size) for size in ref.fact.shape]):
                self._given.shaped.append(ref)

    def _take_held(self, ref: Ref) -> bool:
        """Puts numbers in a tensor's fact. True if it is the first whose elements hold such a size.

        That tensor stays data, so that it is compared. Its readers get the number instead.
        """
        elements = enumerate(ref.fact.contents or (), self._size)  # lengths in a batch should vary
        is_first = self._assign([(n, one) for n, one in elements if isinstance(one, Expr)])
        fact = ref.fact.mapped(lambda size: dims.substitute(size, self._numbers))
        if is_first:
            self._given.held[ref] = Ref(fact) if fact.is_concrete else ref
            fact = replace(fact, contents=None)
        ref.fact = fact
        return is_first

    def _assign(self, sizes_with_numbers: Sequence[tuple[int, Dim]]) -> bool:
        """Gives each new symbol in some sizes the number that comes with it.

        False if none is new.
        """
        news = [
            (number, name)
            for number, size in sizes_with_numbers
            for name in dims.symbols(size)
            if name in self._wanted and is_from_data(name)
        ]
        for number, name in news:
            self._wanted.discard(name)
            known = self._trace.knowledge.resolve(as_expr(name))
            for one in dims.symbols(known):
                if one not in self._numbers:
                    self._numbers[one] = self._given.numbers[str(one)] = nearest_allowed(
                        one, number
                    )
            self._numbers[name] = dims.substitute(known, self._numbers)
        return bool(news)
