"""Matrix products and einsum."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dims import Dim, product
from tracer.facts.fact import Fact, Shape
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning

_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"  # `string` would slow start-up


def with_wide_integers(operands: Sequence[Array]) -> list[Array]:
    """Widens integers to int64, since the result's type may be wider than the operands'."""
    return [one.astype("int64") if one.dtype.kind in "iu" else one for one in operands]


class MatMul(Meaning):
    """NumPy's matmul, after swapping the last two axes of a transposed operand."""

    transpose_left: bool = False
    transpose_right: bool = False
    dtype: str | None = None  # the result's type, if it is not the first operand's

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        first, second = operands
        left, right, dtype = first.shape, second.shape, self.dtype or first.dtype or second.dtype
        if left is None or right is None:
            return Fact(dtype, None, None, scope.lost(first if left is None else second))
        if not left or not right:
            scope.fail_rank("operand", (), 1)
        if self.transpose_left:
            left = left[:-2] + left[-2:][::-1]
        if self.transpose_right:
            right = right[:-2] + right[-2:][::-1]
        scope.equal(left[-1], right[-2:][0], "contraction")
        batch = scope.broadcast([left[:-2], right[:-2]])
        return Fact(dtype, batch + left[-2:-1] + (right[-1:] if len(right) > 1 else ()))

    def letters(self, left: int, right: int, result: int) -> tuple[str, ...]:
        """A letter for each axis of the operands and of the result, given their ranks."""
        first = "k" if left == 1 else ".km" if self.transpose_left else ".mk"
        second = "k" if right == 1 else ".nk" if self.transpose_right else ".kn"
        made = "." + "m" * (left > 1) + "n" * (right > 1)
        return _expand_ellipses((first, second, made), (left, right, result))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        left, right = (
            one.swapaxes(-1, -2) if swap and one.ndim > 1 else one
            for one, swap in zip(
                with_wide_integers(operands), (self.transpose_left, self.transpose_right)
            )
        )
        return left @ right

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        left = operands[0].shape or (1,)
        return product(result.shape or ()) * left[-2:][0 if self.transpose_left else -1]


class Einsum(Meaning):
    """NumPy's einsum."""

    equation: str
    broadcasts: bool = True  # a letter may be 1 in one operand and larger in another
    dtype: str | None = None

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        terms, output = self.terms()
        dtype = self.dtype or operands[0].dtype
        if len(terms) != len(operands):
            scope.fail_invalid(f"{self.equation!r} is not for {len(operands)} operands")
        sizes: dict[str, Dim] = {}
        runs: list[Shape] = [()]
        for term, operand in zip(terms, operands):
            if "." in term and operand.shape is None:
                return Fact(dtype, None, None, scope.lost(operand))
            letters, run = _letter_sizes(scope, term, operand)
            runs.append(run)
            for letter, size in letters:
                if letter in sizes and self.broadcasts and term.count(letter) == 1:
                    (size,) = scope.broadcast([(sizes[letter],), (size,)])
                elif letter in sizes:
                    size = scope.equal(sizes[letter], size, "contraction")
                sizes[letter] = size
        if not set(output) <= {*sizes, "."}:
            scope.fail_invalid(f"the result of {self.equation!r} has a new letter")
        batch = scope.broadcast(runs)
        parts = [batch if letter == "." else (sizes[letter],) for letter in output]
        return Fact(dtype, tuple([size for part in parts for size in part]))

    def terms(self) -> tuple[list[str], str]:
        """The operands' letters and the result's, with one dot for an ellipsis."""
        inputs, arrow, output = self.equation.replace(" ", "").replace("...", ".").partition("->")
        if not arrow:
            once = sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1)
            output = "." * ("." in inputs) + "".join(once)
        return inputs.split(","), output

    def letters(self, *ranks: int) -> tuple[str, ...]:
        """A letter for each axis of the operands and of the result, given their ranks."""
        inputs, output = self.terms()
        return _expand_ellipses((*inputs, output), ranks)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        summed: Array = np.einsum(
            self.equation.replace(" ", ""), *with_wide_integers(operands), optimize=True
        )
        return summed

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        terms, output = self.terms()
        summed = {
            letter: size
            for term, operand in zip(terms, operands)
            for letter, size in _letter_sizes(Scope(), term, operand)[0]
            if letter not in output
        }
        return product([*(result.shape or ()), *summed.values()]) if len(operands) > 1 else 0


def _expand_ellipses(terms: Sequence[str], ranks: Sequence[int]) -> tuple[str, ...]:
    """Replaces the ellipsis in each term by letters that no equation uses."""
    batch = "".join(map(chr, range(0x100, 0x100 + max(ranks))))
    return tuple([t.replace(".", batch[: n - len(t) + 1][::-1]) for t, n in zip(terms, ranks)])


def _letter_sizes(
    scope: Scope, term: str, operand: Fact
) -> tuple[Sequence[tuple[str, Dim]], Shape]:
    """Pairs each letter of a term with its size, and gives the sizes under the ellipsis."""
    head, dot, tail = term.partition(".")
    shape = scope.shape(operand, None if dot else len(term), "operand")
    end = len(shape) - len(tail)
    if end < len(head):
        scope.fail_rank("operand", shape, len(head + tail))
    return [*zip(head, shape), *zip(tail, shape[end:])], shape[len(head) : end]


def tensordot_equation(ranks: Sequence[int], left: Sequence[int], right: Sequence[int]) -> str:
    """The einsum equation that sums two operands over pairs of their axes."""
    first, second = _LETTERS[: ranks[0]], list(_LETTERS[ranks[0] : sum(ranks)])
    for own, other in zip(left, right):
        second[other] = first[own]
    letters = first + "".join(second)
    kept = "".join([letter for letter in letters if letters.count(letter) == 1])
    return f"{first},{''.join(second)}->{kept}"
