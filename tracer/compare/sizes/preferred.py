"""The input sizes to try first: small, all different, and large enough for the strides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from tracer import dims
from tracer.analyses.sizes import dim_period
from tracer.compare.sizes.requirements import names_in
from tracer.compare.sizes.space import SymbolSizes
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.ir.dtypes import FLOATS

_LEAST = {"batch": 2, "side": 16, "samples": 6, "tokens": 6}
_MOST_STRIDE = {"batch": 1, "side": 64, "samples": 1024, "tokens": 8}  # a larger one is a chunk
# Sizes that models are often made for, as (side of an image, any other size but the batch).
_USUAL = ((64, 12), (128, 64), (224, 1), (320, 1024), (512, 16000), (1, 3))


def preferred_sizes(trace: Trace, links: Mapping[str, Dim]) -> Iterator[SymbolSizes]:
    """Sizes for the free symbols, the best first. The later ones are for models that refuse it."""
    roles = roles_of(trace, links)
    yield _best_sizes(trace, roles, links) if roles else {}
    for side, other in _USUAL:
        usual = {"batch": 1, "side": side}
        yield {name: usual.get(role, other) for name, role in roles.items()}


def roles_of(trace: Trace, links: Mapping[str, Dim]) -> dict[str, str]:
    """What each free symbol counts: "batch", "side" of an image, "samples" or "tokens"."""
    roles: dict[str, str] = {}
    for ref in trace.main.inputs:
        shape = [dims.substitute(size, links) for size in ref.fact.shape or ()]
        is_lone_image = len(shape) == 3 and shape[-1] == 3
        is_image = sum(isinstance(size, dims.Expr) for size in shape[1:]) > 1 and len(shape) > 3
        role = "samples" if ref.fact.dtype in FLOATS else "tokens"
        role = "side" if (is_image or is_lone_image) and ref.fact.dtype != "int64" else role
        for axis, size in enumerate(shape):
            is_batch = axis == 0 and len(shape) > 1 and not is_lone_image
            for name in names_in(size):
                roles.setdefault(name, "batch" if is_batch else role)
    return roles


def _best_sizes(trace: Trace, roles: Mapping[str, str], links: Mapping[str, Dim]) -> SymbolSizes:
    """The sizes that show the most mistakes.

    Each is an even multiple of the model's total stride, and differs from every other size in the
    model: equal sizes would hide swapped axes.
    """
    met = {n for step in trace.steps() for ref in step.results for n in ref.fact.shape or ()}
    taken = {size for size in met if isinstance(size, int)}
    formulas = [dims.substitute(size, links) for size in met - taken]
    strides = _strides(formulas)
    sizes: SymbolSizes = {}
    for name, role in roles.items():
        stride = min(strides.get(name, 1), _MOST_STRIDE[role])
        step = max(stride + stride % 2, 2)
        start = -(-max(_LEAST[role], 2 * stride) // step) * step
        if stride > 1:  # windows without padding shrink a size further
            start = _first_large_enough(name, range(start, start + 8 * step, step), formulas)
        # Two batch sizes are most likely meant to be equal. A size with a large stride need only
        # differ from the other symbols, since each further step makes the test much larger.
        avoided = set() if role == "batch" else {*sizes.values()} if stride > 2 else taken
        tried = count(start, step) if len(sizes) < 8 else iter(())
        sizes[name] = next((size for size in tried if size not in avoided), start)
        taken.add(sizes[name])
    return sizes


def _strides(formulas: Sequence[Dim]) -> dict[str, int]:
    strides: dict[str, int] = {}
    for formula in formulas:
        for name in names_in(formula):
            strides[name] = max(strides.get(name, 1), dim_period(formula))
    return strides


def _first_large_enough(name: str, sizes: range, formulas: Sequence[Dim]) -> int:
    """The first size at which no dim that depends only on this symbol has shrunk to 1."""
    own = [one for one in formulas if names_in(one) == [name]]
    try:
        own = [one for one in own if dims.evaluate(one, {name: sizes[-1]}) > 1]
        return next(n for n in sizes if all(dims.evaluate(one, {name: n}) > 1 for one in own))
    except ZeroDivisionError:
        return sizes[0]
