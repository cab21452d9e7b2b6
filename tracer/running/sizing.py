"""Picks input sizes at which a model runs: small, unequal, and meeting its requirements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product

from msgspec.structs import replace

from tracer import dims
from tracer.analyses.sizes import input_symbols
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.facts.scope import Relation
from tracer.ir.dtypes import FLOATS
from tracer.ir.errors import InputError
from tracer.meanings.indexing import Gather, GatherND
from tracer.render.quoting import shell_word
from tracer.running.addresses import is_tensor
from tracer.steps.finding import Requirement

# For a batch, the sides of an image, a waveform, and the rest. Unequal sizes expose a swapped
# axis, and odd ones a wrong rounding.
_PREFERENCES = (
    (2, (37, 46, 29), 403, (7, 5, 11, 13)),
    (1, (64, 96, 32), 512, (16, 12, 8, 20)),
    (1, (224,), 16000, (128,)),
)
_MOST_REQUIREMENTS = 400
_UNBOUNDED = 1 << 62
_CANDIDATES = (*range(1, 321), *range(352, 2049, 32), 4096, 8192, 16000, 16384, 44100)


def size_choices(trace: Trace) -> Iterator[dict[str, int]]:
    """Up to three different choices of sizes for the input symbols.

    Each meets as many of the model's requirements as the search can.
    """
    for ref in trace.main.inputs:
        name = value_name(ref.native)
        if not is_tensor(ref):
            raise InputError(f"the input {name} is a {ref.fact.dtype}, and only tensors can be fed")
        if ref.fact.shape is None or input_symbols(*ref.fact.shape) is None:
            flag = f"--input {shell_word(f'{name}=DIMS')}"
            raise InputError(f"the file gives {name} no shape; give it with {flag}")
    requirements, made = _requirements(trace), []
    for preference in _PREFERENCES:
        sizes = _repaired(_preferred(trace, *preference), requirements)
        if sizes not in made:
            made.append(sizes)
            yield sizes


def at_sizes(trace: Trace, sizes: Mapping[str, int]) -> Trace:
    """The model traced again, with numbers for its input symbols."""
    return run(trace.model, replace(trace.options, dims={**trace.options.dims, **sizes}))


def _preferred(
    trace: Trace, batch: int, sides: Sequence[int], samples: int, others: Sequence[int]
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    next_side, next_other = cycle(sides), cycle(others)
    for ref in trace.main.inputs:
        shape = ref.fact.shape or ()
        is_image = _is_image(shape)
        is_signal = len(shape) == 2 and ref.fact.dtype in FLOATS
        is_signal &= "mask" not in value_name(ref.native).lower()
        for axis, dim in enumerate(shape):
            is_batch = axis == 0 and len(shape) > 1 and not (is_image and len(shape) == 3)
            for name in dims.symbols(dim):
                if name not in sizes:
                    liked = batch if is_batch else next(next_side if is_image else next_other)
                    liked = samples if is_signal and axis == 1 else liked
                    sizes[str(name)] = int(min(max(liked, name.low), name.high))
    return sizes


def _is_image(shape: Sequence[dims.Dim]) -> bool:
    """Whether it is an image, or a batch of them, with more than one free side."""
    if len(shape) > 3:
        sides = shape[1:]
    elif len(shape) == 3 and 3 in (shape[0], shape[2]):
        sides = shape
    else:
        return False
    return sum(not isinstance(dim, int) for dim in sides) > 1


def _requirements(trace: Trace) -> list[Requirement]:
    requirements = [*_lookups(trace), *trace.requirements]
    for symbol in trace.knowledge.made():
        made = trace.knowledge.symbols[symbol]
        now = trace.knowledge.resolve(made)
        pairs: list[tuple[Relation, dims.Dim, dims.Dim]]
        pairs = [(Relation.EQUAL, made, now), (Relation.AT_MOST, _clamped(dims.least(now)), made)]
        pairs.append((Relation.AT_MOST, made, _clamped(dims.greatest(now))))
        requirements = [Requirement(*pair, "size-mismatch", None) for pair in pairs] + requirements
    distinct = {
        (one.relation, one.left, one.right): one
        for one in requirements
        if one.left != one.right and input_symbols(one.left, one.right)
    }
    return list(distinct.values())[:_MOST_REQUIREMENTS]


def _lookups(trace: Trace) -> Iterator[Requirement]:
    """Extra requirements: an axis that is read at computed positions should be long enough."""
    for step in trace.graph.steps:
        if isinstance(meaning := step.meaning, Gather | GatherND):
            data, places = (ref.fact.shape or () for ref in step.operands[:2])
            depth = places[-1] if places and isinstance(places[-1], int) else 1
            axis = meaning.axis if isinstance(meaning, Gather) else meaning.batch_dims + depth - 1
            origin = step.operands[1].origin
            if origin and origin.kind is not dims.CauseKind.DATA:
                for length, count in product(data[axis:][:1], places):
                    if isinstance(length, dims.Expr):
                        yield Requirement(Relation.AT_MOST, count, length, "index", None, True)


def _clamped(bound: float) -> int:
    return int(min(max(bound, -_UNBOUNDED), _UNBOUNDED))


def _repaired(preferred: dict[str, int], requirements: Sequence[Requirement]) -> dict[str, int]:
    """Changes one size at a time, always the one that meets the most further requirements."""
    about: dict[str, list[Requirement]] = {name: [] for name in preferred}
    for one in requirements:
        names = input_symbols(one.left, one.right) or []
        for symbol in names if preferred.keys() >= set(names) else ():
            about[symbol].append(one)
    sizes = dict(preferred)
    while True:
        moves = [_best_move(name, sizes, preferred[name], about[name]) for name in sizes]
        change, _, name, size = min(moves, default=(0, False, "", 0))
        if change >= 0:
            return sizes
        sizes[name] = size


def _best_move(
    name: str, sizes: dict[str, int], liked: int, requirements: Sequence[Requirement]
) -> tuple[int, bool, str, int]:
    """The best new size for one symbol, in a tuple that sorts the best move first.

    A size of 1 comes last, since it broadcasts and so can hide a wrong shape.
    """

    def unmet(size: int) -> int:
        tried = sizes | {name: size}
        return sum(1 if one.conditional else 10 for one in requirements if not one.holds_at(tried))

    now = unmet(sizes[name])
    best = (now, sizes[name])
    stated = [
        side for one in requirements for side in (one.left, one.right) if isinstance(side, int)
    ]
    candidates = {*_CANDIDATES, *[size for size in stated if 0 < size < 1 << 24]} if now else ()
    for size in sorted(candidates, key=lambda size: (size == 1, abs(size - liked), size)):
        if (count := unmet(size)) < best[0]:
            best = (count, size)
        if not count:
            break
    return best[0] - now, best[1] == 1, name, best[1]
