"""Finds attention: one op, or a softmax between two products, with the projections around it.

Only edges are followed, so it is found whatever the mask and the scores are made of, and also where
shapes are unknown or wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from tracer.analyses.outline.layers import GLUE, sole_feeders
from tracer.analyses.outline.parts import BlockPart, Level, Places
from tracer.meanings.products import Einsum, MatMul

_ON_SCORES = GLUE | {"reduce", "unknown", "op"}
_ON_HEADS = _ON_SCORES | {"norm", "product"}
_FURTHEST = 24  # parts between a product and the softmax


def find_attention(level: Level, taken: dict[int, int]) -> dict[int, Places]:
    """Finds each attention, and adds its parts to `taken`, which maps a part to its leader.

    Returns the core of each by its leader: the parts from the first product to the second.
    """
    cores = {}
    for place, part in enumerate(level.parts):
        if part.role in ("attention", "softmax"):
            core = [place] if part.role == "attention" else _around_softmax(level, place, taken)
            if core:
                cores[place] = core
                taken.update(dict.fromkeys(core, place))
    joins = _joined_heads(level, cores, taken)
    for place, core in cores.items():
        projects, is_projected = _own_projections(level.parts[place])
        run = joins.get(place, core)
        run = run + ([] if is_projected else _output(level, run[-1], taken))
        is_end = (lambda part: False) if projects else _is_projection
        run = sole_feeders(level, run, {"move"} if projects else _ON_HEADS, is_end, taken)
        run += _enclosed(level, run, taken)
        taken.update(dict.fromkeys(run + _dead_ends(level, run, taken), place))
    return cores


def _joined_heads(
    level: Level, cores: dict[int, Places], taken: dict[int, int]
) -> dict[int, Places]:
    """Merges heads that are computed one by one and then concatenated. The last head leads."""
    heads: dict[int, list[int]] = {}
    for place, core in cores.items():
        users = level.users[core[-1]]
        if len(users) == 1 and level.parts[users[0]].role == "concat" and len(core) > 1:
            heads.setdefault(users[0], []).append(place)
    joins = {}
    for concat, places in heads.items():
        if len(places) == len(level.sources[concat]) > 1 and concat not in taken:
            joins[places[-1]] = sorted([concat, *[one for at in places for one in cores[at]]])
            taken.update(dict.fromkeys(joins[places[-1]], places[-1]))
            for place in places[:-1]:
                del cores[place]
    return joins


def _around_softmax(level: Level, softmax: int, taken: dict[int, int]) -> Places:
    """The parts from the product before a softmax to the product after it; else nothing."""

    def is_scores(part: BlockPart) -> bool:
        # Learned queries are weights, with a matrix for each head.
        return part.role == "product" or (part.role == "dense" and _is_batched(part))

    before = _path(level, softmax, level.sources, is_scores, taken)
    after = _path(level, softmax, level.users, lambda part: part.role == "product", taken)
    return sorted({*before, *after}) if before and after else []


def _path(
    level: Level,
    start: int,
    edges: Sequence[Sequence[int]],
    is_goal: Callable[[BlockPart], bool],
    taken: dict[int, int],
) -> Places:
    """The shortest path along `edges` to a goal, through parts that may work on the scores."""
    paths, pending = {start: [start]}, [start]
    for place in pending:
        for one in edges[place]:
            if one < 0 or one in paths or one in taken or len(paths) > _FURTHEST:
                continue
            paths[one] = [*paths[place], one]
            if is_goal(level.parts[one]):
                return paths[one]
            if level.parts[one].role in _ON_SCORES:
                pending.append(one)
    return []


def _is_batched(part: BlockPart) -> bool:
    steps = part.anchor.steps if part.anchor else ()
    products = [step for step in steps if isinstance(step.meaning, MatMul | Einsum)]
    return any(all(len(ref.fact.shape or ()) > 2 for ref in one.operands) for one in products)


def _is_projection(part: BlockPart) -> bool:
    kernel = part.traits.get("kernel")
    return part.role == "dense" or (part.role == "conv" and kernel in ((1,), (1, 1)))


def _own_projections(part: BlockPart) -> tuple[bool, bool]:
    """Whether a fused op has a dense layer ahead of its attention, and one after it."""
    steps = part.op.steps if part.op and part.role == "attention" else ()
    names = [type(step.meaning).__name__ for step in steps]
    middle = next((at for at, name in enumerate(names) if name in ("Attention", "Softmax")), 0)
    products = [at for at, name in enumerate(names) if name in ("MatMul", "Einsum")]
    own = "Softmax" in names
    return sum([at < middle for at in products]) > own, sum([at > middle for at in products]) > own


def _output(level: Level, place: int, taken: dict[int, int]) -> Places:
    """The parts up to the output projection. If there is none, the moves that join the heads."""
    run = []
    while len(users := [one for one in level.users[place] if not _is_dead_end(level, one)]) == 1:
        part = level.parts[place := users[0]]
        if place in taken or len(level.sources[place]) > 1:
            break
        run.append(place)
        if _is_projection(part):
            return run
        if part.role not in ("move", "affine"):
            break
    return [*takewhile(lambda one: level.parts[one].role == "move", run)]


def _enclosed(level: Level, run: Places, taken: dict[int, int]) -> Places:
    """The parts that both depend on the attention and feed it.

    T5's position bias is one: it takes the length of the queries, and is added to the scores.
    """

    def earlier(place: int) -> list[int]:
        return [*level.sources[place], *level.after.get(place, ())]

    inside, pending = {*run}, [*run]
    for place in pending:
        if len(pending) < len(run) + _FURTHEST:
            pending += [one for one in earlier(place) if one > run[0] and one not in pending]
    for place in sorted(pending[len(run) :]):
        if place not in taken and not inside.isdisjoint(earlier(place)):
            inside.add(place)
    return [*inside.difference(run)]


def _is_dead_end(level: Level, place: int) -> bool:
    return level.parts[place].role == "move" and not level.users[place]


def _dead_ends(level: Level, run: Places, taken: dict[int, int]) -> Places:
    """The moves that only hand on a cache."""
    users = [one for place in run for one in level.users[place] if one not in taken]
    return [one for one in users if _is_dead_end(level, one) and len(level.sources[one]) == 1]
