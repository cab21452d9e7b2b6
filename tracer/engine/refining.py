"""Improves an op's result before later ops read it.

Sizes that constants fix are worked out, formulas that grow too long become new symbols, and
what is still unknown is taken from the shape that the file stores.
"""

from __future__ import annotations

from math import inf

from tracer.dims import Cause, CauseKind, Dim, Expr, formula_length, symbols, unknown_cause
from tracer.engine.given import GivenFacts
from tracer.engine.limits import LARGEST_SIZE, bounded
from tracer.facts.fact import Element, Fact, Items
from tracer.facts.joining import VARIES
from tracer.ir.dtypes import WIDE_INTEGERS
from tracer.ir.types import MOST_RANK, Declared, DeclaredDim, Interval
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope

_MOST_SYMBOLS = 16  # the pads of a rank-8 tensor
_LONGEST_FORMULA = 1500  # past this an expression costs more to carry than it tells


def lacks_symbols(fact: Fact) -> bool:
    """Whether it is a small index tensor with elements that are not known."""
    if fact.dtype not in WIDE_INTEGERS or (fact.contents and None not in fact.contents):
        return False
    size = fact.size
    return size is not None and size <= _MOST_SYMBOLS


def add_symbols(scope: TraceScope, ref: Ref) -> None:
    """Names the unknown elements of a small index tensor, so that all its uses agree."""
    fact = ref.fact
    if not lacks_symbols(fact):
        return
    if (
        ref.origin is None
        and ref.step is not None
        and (known := _fact_from_values(ref)) is not None
    ):
        ref.fact = known
        return
    elements: tuple[Element, ...] = fact.contents or (None,) * (fact.size or 0)
    scope.origin = ref.origin
    contents = [scope.unknown(low=-inf) if element is None else element for element in elements]
    ref.fact = Fact(fact.dtype, fact.shape, tuple(contents))


def _fact_from_values(ref: Ref) -> Fact | None:
    """The fact of a tensor that constants alone fix, from its values."""
    from tracer.steps.evaluator import fact_of
    from tracer.steps.folding import constant_value

    array = constant_value(ref)
    return None if array is None else fact_of(array, ref.fact.dtype)


def refine(scope: TraceScope, ref: Ref) -> None:
    """Keeps a result within the limits, and folds it if constants alone fix its sizes."""
    fact = ref.fact = bounded(scope, ref.fact)
    if Expr in map(type, fact.shape or ()) and ref.origin is None and ref.step:
        fact = _fact_from_values(ref) or fact
    ref.fact = _with_short_formulas(scope, fact)


def is_refined(ref: Ref) -> bool:
    """Whether `refine` and `add_symbols` have nothing to do, as for nearly every result."""
    fact = ref.fact
    if fact.dtype is None or fact.shape is None or len(fact.shape) > MOST_RANK:
        return False
    for dim in fact.shape:
        if type(dim) is int:
            if dim > LARGEST_SIZE:
                return False
        elif ref.origin is None or type(dim) is not Expr or not _is_short(dim):
            return False
    for element in fact.contents or ():
        if type(element) is Expr and not _is_short(element):
            return False
    return not lacks_symbols(fact)


def _is_short(dim: Expr) -> bool:
    return len(dim.terms) < 3 and formula_length(dim) <= _LONGEST_FORMULA


def _with_short_formulas(scope: TraceScope, fact: Fact) -> Fact:
    """The fact with a new symbol in the place of each formula that has grown too long."""
    sizes = (*(fact.shape or ()), *(fact.contents or ()))
    if all(type(one) is not Expr or _is_short(one) for one in sizes):
        return fact
    if fact.contents:
        contents = tuple([_with_sum_named(scope, one) for one in fact.contents])
        fact = Fact(fact.dtype, fact.shape, contents, fact.cause, fact.held)

    def capped(dim: Expr) -> Dim:
        if formula_length(dim) <= _LONGEST_FORMULA:
            return dim
        by_data = [one.cause for one in symbols(dim) if one.cause.kind is not CauseKind.INPUT]
        long = scope.cause(CauseKind.UNTRACKED, "its formula grew too long")
        cause = unknown_cause(dim) or next(iter(by_data), long)
        return scope.unknown(cause, 0 if dim in (fact.shape or ()) else -inf)

    return fact.mapped(capped)


def _is_sum_of_data(dim: Expr) -> bool:
    """Whether it adds up three or more values that depend on data, such as predicted durations.

    One new symbol is easier to read than such a sum.
    """
    if len(dim.terms) < 3:
        return False
    return len({one for one in symbols(dim) if one.cause.named and one.low < 0}) >= 3


def _with_sum_named(scope: TraceScope, element: Element) -> Element:
    if type(element) is Expr and _is_sum_of_data(element):
        return scope.unknown(scope.cause(CauseKind.DATA), -inf)
    return element


def from_declared(scope: TraceScope, declared: Declared | None, cause: Cause) -> Fact:
    """A stated type as a fact. Each dynamic dim is a fresh symbol with `cause`."""
    if declared is None:
        return Fact(None, None, None, cause)
    members = tuple([from_declared(scope, member, cause) for member in declared.held])
    held: Items | tuple[Fact, ...] | None = members or None
    if declared.dtype in ("sequence", "variant") and members:
        held = Items(scope.unknown(cause), members[0].mapped(lambda dim: VARIES))
    if declared.shape is None:
        return Fact(declared.dtype, None, None, None if held else cause, held)
    shape = [
        dim
        if isinstance(dim, int)
        else scope.unknown(cause, 0, (dim.high or inf) if isinstance(dim, Interval) else inf)
        for dim in declared.shape
    ]
    return Fact(declared.dtype, tuple(shape), None, None, held)


def with_claims(scope: TraceScope, given: GivenFacts, fact: Fact, declared: Declared) -> Fact:
    """Fills in unknown sizes from the shape that the file stores, unless that is visibly false."""
    claims = declared.shape
    if claims is None or fact.held is not None or len(claims) > MOST_RANK:
        return fact
    if fact.shape is None:
        if not _may_adopt(fact.cause):
            return fact
        fact = Fact(fact.dtype, scope.unknown_shape(len(claims), fact.cause))
    elif len(claims) != len(fact.shape) or not any(map(unknown_cause, fact.shape)):
        return fact
    shape = []
    for dim, claim in zip(fact.shape or (), claims):
        cause = unknown_cause(dim)
        if cause is None and isinstance(claim, int) and claim != dim:
            is_by_data = any(one.cause.kind is not CauseKind.INPUT for one in symbols(dim))
            if not is_by_data:
                return fact
        size = _claimed(given, claim) if cause and _may_adopt(cause) else None
        shape.append(dim if size is None else size)
    return fact if tuple(shape) == fact.shape else Fact(fact.dtype, tuple(shape))


def _may_adopt(cause: Cause | None) -> bool:
    """Whether a size that is unknown for this cause may be taken from the file."""
    return cause is not None and cause.kind is not CauseKind.ERROR and not cause.named


def _claimed(given: GivenFacts, claim: DeclaredDim) -> Dim | None:
    if isinstance(claim, str):
        return given.known(claim)
    return claim if isinstance(claim, int) and claim >= 0 else None
