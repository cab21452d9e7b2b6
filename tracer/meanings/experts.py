"""A mixture of experts: each token goes through the few feed-forward layers that score best."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning

BIASES = ("first_bias", "second_bias")


class Experts(Meaning):
    """The sum of each token's `chosen` best experts, each weighted by its share.

    Operands: data (..., width), scores (tokens, experts), the first layers (experts, rows, width),
    the second layers (experts, width, inner), and then those that `extras` names:

        first_bias   (experts, rows)
        second_bias  (experts, width)
        shares       (tokens, experts), in place of the softmax of the scores

    With "swiglu", rows come in pairs of a gate and a factor, and a pair gives
    swish(min(gate, limit), alpha) * (clip(factor, -limit, limit) + beta).
    """

    chosen: int
    activation: str  # "swiglu", "identity" or a pointwise function
    normalises: bool = False  # the shares of the chosen experts are scaled to add up to 1
    alpha: float = 1.0
    beta: float = 0.0
    limit: float | None = None
    extras: Sequence[str] = ()

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, scores, first, second, *rest = operands
        shape = scope.shape(data)
        width = shape[scope.axis(-1, len(shape))]
        experts, _, inner = scope.shape(second, 3)
        rows, tokens = inner * (2 if self.activation == "swiglu" else 1), dims.product(shape[:-1])
        wanted = {
            "scores": (tokens, experts),
            "first layers": (experts, rows, width),
            "second layers": (experts, width, inner),
            "first_bias": (experts, rows),
            "second_bias": (experts, width),
            "shares": (tokens, experts),
        }
        for name, fact in zip([*list(wanted)[:3], *self.extras], [scores, first, second, *rest]):
            if fact.shape is not None:
                scope.same_shape(wanted[name], fact.shape, f"input and {name.replace('_', ' ')}")
        scope.at_most(self.chosen, experts, what="k and the experts")
        return Fact(data.dtype, shape)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        """Ties between experts go to the later one, as in onnxruntime."""
        import numpy as np

        data, scores, first, second, *rest = operands
        extras, tokens = dict(zip(self.extras, rest)), data.reshape(len(scores), data.shape[-1])
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        shares = extras.get("shares", powers / powers.sum(-1, keepdims=True))
        picks = np.argsort(scores, -1, "stable")[:, ::-1][:, : self.chosen]
        shares = np.take_along_axis(shares, picks, -1)
        if self.normalises:
            shares = shares / shares.sum(-1, keepdims=True)
        shares = np.where(shares > 0, shares, 0)
        mixed = np.zeros_like(tokens)
        for expert in np.unique(picks):
            served, place = np.nonzero(picks == expert)
            biases = [extras[name][expert] if name in extras else 0 for name in BIASES]
            inner = self._activated(tokens[served] @ first[expert].T + biases[0])
            mixed[served] += shares[served, place, None] * (inner @ second[expert].T + biases[1])
        return mixed.reshape(data.shape)

    def _activated(self, rows: Array) -> Array:
        from tracer.meanings.functions import FUNCTIONS

        if self.activation != "swiglu":
            return rows if self.activation == "identity" else FUNCTIONS[self.activation](rows)
        gate, factor = rows[:, 0::2], rows[:, 1::2]
        if self.limit is not None:
            gate, factor = gate.clip(None, self.limit), factor.clip(-self.limit, self.limit)
        gated: Array = FUNCTIONS["swish"](gate, self.alpha) * (factor + self.beta)
        return gated

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        each = sum([dims.product((layers.shape or (0,))[1:]) for layers in operands[2:4]])
        return dims.product((result.shape or (0,))[:-1]) * self.chosen * each


class GroupedMatMul(Meaning):
    """Multiplies each group of rows by its own expert's matrix.

    Operands: the rows, sorted by expert; a matrix for each expert; and where each group ends. Not
    every runtime writes the rows past the last end, so there are no values if any are left.
    """

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, matrices, ends = operands
        (rows, width), (groups, inner, columns) = scope.shape(data, 2), scope.shape(matrices, 3)
        scope.equal(width, inner, what="rows and matrices", axis=1)
        scope.equal(scope.shape(ends, 1)[0], groups, what="offsets and matrices", axis=0)
        return Fact(data.dtype, (rows, columns))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, matrices, ends = operands
        if ends[-1] != len(data):
            raise ValueError("the groups are not all of the rows")
        parts = zip(np.split(data, ends[:-1]), matrices)
        return np.concatenate([rows @ matrix for rows, matrix in parts])

    def macs(self, result: Fact, /, *operands: Fact) -> Dim:
        return dims.product(result.shape or (0,)) * (operands[0].shape or (0,))[-1]
