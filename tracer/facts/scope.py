"""The checks on sizes that a shape rule can make, and the new symbols that it can ask for.

A check is proved, refuted (an error), or kept as a requirement on the input sizes. A refuted check
still returns, so that the rule can go on with the intended shape. Only `fail` ends a rule.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf
from typing import NoReturn

from tracer import dims
from tracer.dims import Cause, CauseKind, Dim, Expr, greatest, least, unknown_cause
from tracer.facts.details import ClashContext, Details, SizeClash, WrongAxis, WrongRank
from tracer.facts.details import Relation as Relation
from tracer.facts.fact import Fact, Limit, Shape
from tracer.facts.knowledge import Knowledge

MOST_AXES = 256  # a list of sizes that is longer is not expanded


class Unknowable(Exception):
    """A rule or a lowering needs something that is not known. Its results are unknown too."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


class Broken(Unknowable):
    """An error was recorded, and leaves no intended shape to go on with."""


class Scope:
    """It drops findings and requirements. A trace uses a TraceScope, which keeps them."""

    def __init__(self) -> None:
        self.knowledge = Knowledge()
        self.origin: Cause | None = None  # why the contents of the operands are unknown

    def cause(self, kind: CauseKind, detail: str = "") -> Cause:
        return Cause(kind, detail)

    def unknown(self, cause: Cause | None = None, low: float = 0, high: float | Expr = inf) -> Dim:
        """A fresh symbol. By default it has the cause of the operands' unknown contents."""
        cause = cause or self.origin or self.cause(CauseKind.UNTRACKED)
        if cause.named:
            cause = self.cause(CauseKind.JOIN if cause.kind is CauseKind.JOIN else CauseKind.DATA)
        elif cause.site is None:
            cause = self.cause(cause.kind, cause.detail)
        return self.knowledge.new("n" if cause.named else "?", cause, low, high)

    def data_size(self, stem: str, high: float | Expr = inf, low: int = 0) -> Dim:
        """A named symbol for a size that depends on data, such as the boxes that NMS keeps."""
        return self.knowledge.new(stem, self.cause(CauseKind.DATA), low, high)

    def lost(self, fact: Fact) -> Cause:
        """Why a fact has no rank."""
        return fact.cause or self.cause(CauseKind.UNSTATED)

    def shape(self, fact: Fact, rank: int | None = None, what: str = "input") -> Shape:
        """The shape, which must have `rank` if that is given. It then need not be known."""
        shape = fact.shape
        if shape is None:
            if rank is None:
                raise Unknowable(self.lost(fact))
            return self.unknown_shape(rank, self.lost(fact))
        if rank is not None and len(shape) != rank:
            self.fail_rank(what, shape, rank)
        return shape

    def unknown_shape(self, rank: int, cause: Cause | None = None) -> Shape:
        """A shape of this rank, with a new symbol for each size."""
        if rank > MOST_AXES:
            raise Unknowable(self.cause(CauseKind.UNTRACKED, f"it would have {rank:,} axes"))
        return tuple([self.unknown(cause) for _ in range(rank)])

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            self.fail("axis", WrongAxis(axis=axis, rank=rank))
        return axis + rank if axis < 0 else axis

    def axes(self, axes: Iterable[int], rank: int) -> list[int]:
        return [self.axis(axis, rank) for axis in axes]

    def sizes(self, fact: Fact, count: int | None = None, what: str = "sizes") -> Shape:
        """The elements of a small integer tensor, of any sign; a symbol for each unknown one."""
        elements = fact.contents
        if elements is None:
            size = count if fact.size is None else fact.size
            if size is None or size > MOST_AXES:
                unsized = [unknown_cause(dim) for dim in fact.shape or ()]
                cause = fact.cause or next(filter(None, unsized), None) or self.origin
                raise Unknowable(cause or self.cause(CauseKind.UNTRACKED))
            elements = (None,) * size
        if count is not None and len(elements) != count:
            self.fail_invalid(f"it needs {count} {what} and has {len(elements)}")
        return tuple([self._size(element) for element in elements])

    def _size(self, element: object) -> Dim:
        if isinstance(element, int | Expr):
            return element
        if isinstance(element, float) and element.is_integer():
            return int(element)
        return self.unknown(low=-inf)

    def equal(
        self,
        left: Dim,
        right: Dim,
        code: str = "size-mismatch",
        *,
        what: str = "",
        axis: int | None = None,
        operand: int | None = None,
        context: ClashContext | None = None,
    ) -> Dim:
        """Requires two sizes to agree, and returns the plainer way to say them."""
        if left == right:
            return left
        left, right = self.knowledge.resolve(left), self.knowledge.resolve(right)
        gap = left - right
        low, high = least(gap), greatest(gap)
        if low > 0 or high < 0 or dims.is_never_zero(gap):
            self._refute(Relation.EQUAL, left, right, code, what, axis, operand, context)
            return self.unknown(self.cause(CauseKind.ERROR))
        if low != high:
            self._keep(Relation.EQUAL, left, right, code)
            self.knowledge.learn_zero(gap)
        return self.knowledge.resolve(min(left, right, key=_plainest_first))

    def at_most(
        self,
        left: Dim,
        right: Dim,
        code: str = "size-mismatch",
        *,
        what: str = "",
        axis: int | None = None,
        operand: int | None = None,
        context: ClashContext | None = None,
    ) -> bool:
        """Requires left <= right. False if that is refuted."""
        slack = right - left
        if least(slack) >= 0:
            return True
        slack = self.knowledge.resolve(slack)
        if greatest(slack) < 0:
            self._refute(Relation.AT_MOST, left, right, code, what, axis, operand, context)
            return False
        if least(slack) < 0:
            self._keep(Relation.AT_MOST, left, right, code)
            self.knowledge.learn_nonnegative(slack)
        return True

    def rely_on(self, limits: Sequence[Limit]) -> bool:
        """Notes the sizes up to which a formula holds. False if one is certainly passed."""
        if any(least(size) > most for size, most in limits):
            return False
        listed = self.knowledge.limits
        for size, most in limits:
            listed[size] = min(most, listed.get(size, most))
        return True

    def divide(
        self,
        total: Dim,
        parts: Dim,
        code: str = "divisibility",
        *,
        what: str = "",
        axis: int | None = None,
        operand: int | None = None,
        context: ClashContext | None = None,
    ) -> Dim:
        """total // parts, which must leave nothing over."""
        if (exact := dims.exact_div(total, parts)) is not None:
            return exact
        left_over = 1 if parts == 0 else total % parts
        if least(left_over) > 0 or greatest(left_over) < 0 or dims.is_never_zero(left_over):
            self._refute(Relation.DIVIDES, parts, total, code, what, axis, operand, context)
            return self.unknown(self.cause(CauseKind.ERROR))
        self._keep(Relation.DIVIDES, parts, total, code)
        if isinstance(parts, int) and least(total) >= 1:
            self.knowledge.learn_nonnegative(total - parts)
        return self.knowledge.resolve(total // parts)

    def count(self, size: Dim, what: str = "size") -> Dim:
        """Requires a computed size not to be negative, and returns it."""
        if self.at_most(0, size, "negative-size", what=what):
            return self.knowledge.resolve(size)
        return self.unknown(self.cause(CauseKind.ERROR))

    def same_shape(self, first: Shape, second: Shape, what: str = "operands") -> Shape:
        if first == second:
            return first
        if len(first) != len(second):
            self.fail_rank(what, second, len(first))
        pairs = enumerate(zip(first, second))
        return tuple([self.equal(a, b, what=what, axis=axis) for axis, (a, b) in pairs])

    def broadcast(self, shapes: Sequence[Shape]) -> Shape:
        result = shapes[0]
        for shape in shapes[1:]:
            if shape == result[len(result) - len(shape) :] or shape == (1,) * len(
                shape[: len(result)]
            ):
                continue
            rank = max(len(result), len(shape))
            columns = zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape)
            result = tuple(
                [
                    a if b == 1 or a == b else b if a == 1 else self._broadcast_pair(a, b, axis)
                    for axis, (a, b) in enumerate(columns)
                ]
            )
        return result

    def broadcast_to(self, shape: Shape, target: Shape, what: str = "input") -> Shape:
        """Requires `shape` to broadcast to `target` without changing it."""
        if len(shape) > len(target):
            self.fail_rank(what, shape, len(target))
        result = list(target)
        for axis, size in enumerate(shape, len(target) - len(shape)):
            if dims.is_never_one(size):
                result[axis] = self.equal(size, target[axis], "broadcast", axis=axis)
            elif size != 1 and size != target[axis]:
                self._keep(Relation.BROADCASTS, size, target[axis], "broadcast")
        return tuple(result)

    def _broadcast_pair(self, left: Dim, right: Dim, axis: int) -> Dim:
        if dims.is_never_one(left) and dims.is_never_one(right):
            return self.equal(left, right, "broadcast", axis=axis)
        gap = left - right
        if least(gap) or greatest(gap):
            self._keep(Relation.BROADCASTS, left, right, "broadcast")
        return dims.broadcast(left, right)

    def report(self, code: str, severity: str, details: Details | str = "") -> None:
        """Records a finding about the op at work. `details` may be just a sentence."""

    def fail(self, code: str, details: Details | str) -> NoReturn:
        """Records an error, and ends the rule."""
        self.report(code, "error", details)
        raise Broken(self.cause(CauseKind.ERROR))

    def fail_invalid(self, what: str) -> NoReturn:
        """The op is malformed. `what` is a clause, such as "its step is 0"."""
        self.fail("invalid-op", what)

    def fail_rank(self, what: str, shape: Shape, rank: int) -> NoReturn:
        """The operand `what` has `shape`, and must have `rank`."""
        self.fail("rank", WrongRank(what=what, shape=shape, rank=rank))

    def _refute(
        self,
        relation: Relation,
        left: Dim,
        right: Dim,
        code: str,
        what: str,
        axis: int | None,
        operand: int | None,
        context: ClashContext | None,
    ) -> None:
        clash = SizeClash(
            relation=relation,
            left=left,
            right=right,
            what=what,
            axis=axis,
            operand=operand,
            context=context,
        )
        self.report(code, "error", clash)

    def _keep(self, relation: Relation, left: Dim, right: Dim, code: str) -> None:
        pass


def _plainest_first(dim: Dim) -> tuple[bool, bool, int]:
    """A sort key, by which the easiest way to say a size comes first."""
    if isinstance(dim, int):
        return False, False, 0
    by_data = any(one.cause.kind is not CauseKind.INPUT for one in dims.symbols(dim))
    return unknown_cause(dim) is not None, by_data, dims.formula_length(dim)
