"""What one model requires of its input sizes, by its ops and by its file's declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from tracer import dims
from tracer.analyses.sizes import input_symbols
from tracer.dims import Dim
from tracer.dims.parsing import parse
from tracer.engine.input_guards import guarded_sizes
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.facts.scope import Relation
from tracer.ir.graph import Guard
from tracer.ir.types import DeclaredDim, Interval
from tracer.steps.finding import Requirement

# The codes of requirements that come from the file's declarations, and not from an op.
DECLARED, LISTED = "declared-range", "listed-shapes"


def size_requirements(trace: Trace) -> list[Requirement]:
    """The requirements that depend only on input sizes. One that the file declares has no site."""
    firm = [one for one in trace.requirements if not one.conditional]
    return distinct([*firm, *_ranges(trace), *_guards(trace)])


def distinct(needs: Iterable[Requirement]) -> list[Requirement]:
    """The requirements on input sizes, each only once."""
    firsts: dict[object, Requirement] = {}
    for one in needs:
        firsts.setdefault(statement(one), one)
    return [one for one in firsts.values() if input_symbols(one.left, one.right)]


def statement(need: Requirement) -> tuple[Relation, Dim, Dim]:
    """What a requirement says, without where it comes from."""
    return need.relation, need.left, need.right


def names_in(*sizes: Dim) -> list[str]:
    return list(dict.fromkeys(str(symbol) for size in sizes for symbol in dims.symbols(size)))


def substituted(need: Requirement, values: Mapping[str, Dim]) -> Requirement:
    left, right = (dims.substitute(side, values) for side in (need.left, need.right))
    return replace(need, left=left, right=right)


def _at_most(small: Dim, large: Dim, code: str = DECLARED) -> Requirement:
    return Requirement(Relation.AT_MOST, small, large, code, None)


def _ranges(trace: Trace) -> Iterator[Requirement]:
    for ref in trace.main.inputs:
        declared, shape = ref.native.declared, ref.fact.shape
        if declared is None or shape is None or len(declared.shape or ()) != len(shape):
            continue
        for size, stated in zip(shape, declared.shape or ()):
            if isinstance(stated, Interval) and stated.low > 1:
                yield _at_most(stated.low, size)
            if isinstance(stated, Interval) and stated.high:
                yield _at_most(size, stated.high)
        if declared.accepted:
            yield _at_most(1, sum(_fits(shape, one) for one in declared.accepted), LISTED)


def _fits(shape: Shape, accepted: Sequence[DeclaredDim]) -> Dim:
    """A formula that is 1 if a shape is the accepted one, and 0 if not."""
    tests: list[Dim] = [int(len(shape) == len(accepted))]
    for size, stated in zip(shape, accepted):
        if isinstance(stated, int):
            tests.append(dims.is_equal(size, stated))
        elif isinstance(stated, Interval):
            tests.append(dims.is_less(stated.low - 1, size))
            tests.append(dims.is_less(size, stated.high + 1) if stated.high else 1)
    return dims.product(tests)


def _guards(trace: Trace) -> Iterator[Requirement]:
    sizes = guarded_sizes(trace) if trace.model.guards else {}
    return filter(None, (_guard(one, sizes) for one in trace.model.guards))


def _guard(guard: Guard, sizes: Mapping[str, Dim]) -> Requirement | None:
    relation = guard[1]
    try:
        left, right = (parse(side, sizes.__getitem__) for side in guard[::2])
    except (KeyError, ValueError):
        return None
    if relation == "==":
        return Requirement(Relation.EQUAL, left, right, DECLARED, None)
    if relation == "!=":
        return _at_most(1, dims.absolute(left - right))
    small, large = (left, right) if "<" in relation else (right, left)
    return _at_most(small + ("=" not in relation), large)
