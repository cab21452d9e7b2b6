"""Joins each layer with its bias, norm, activation and reshapes, and dense layers into MLPs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from heapq import heapify, heappop, heappush

from tracer.analyses.outline.parts import BlockPart, Level, Places, Signatures
from tracer.analyses.outline.roles import FoundTraits

# For each role, the roles that join it when they are the only reader of its result.
_FOLLOWERS = {
    "conv": {"affine", "norm", "activation"},
    "dense": {"affine", "norm", "activation"},
    "lookup": {"affine"},
    "norm": {"affine", "activation"},
    "activation": {"affine"},
    "add": {"activation"},
}
_PREPARED_FOR = {"conv", "dense", "pool", "recurrent", "lookup", "norm", "resize"}
_ALONE = {"attention", "loop", "branch", "body"}  # their blocks are made elsewhere
# The roles of the small ops between layers.
# The roles of the cheap ops that lie between layers.
GLUE = frozenset({"move", "affine", "add", "arithmetic", "activation", "concat"})


def with_layers_joined(level: Level, signatures: Signatures) -> Level:
    leaders = _leaders(level)
    _place_moves(level, leaders)

    def make(leader: int, run: Places) -> BlockPart:
        anchor, members = level.parts[leader], [level.parts[one] for one in run]
        traits: FoundTraits = {}
        for one in members:
            traits |= one.traits
            if one.role in ("norm", "activation"):
                traits.setdefault(one.role, "")
        part = signatures.layer(
            "ops" if anchor.kind == "op" else anchor.kind, members, anchor, traits
        )
        if sum([one.role != "move" for one in members]) == 1:
            part.signature = anchor.signature
        return part

    return level.joined(leaders, make)


def _leaders(level: Level) -> list[int]:
    """Each part's leader: a bias, a norm or an activation is led by the layer that it follows."""
    parts, users = level.parts, level.users
    leaders = [*range(len(parts))]
    taken: dict[int, set[str]] = {}
    for place, (part, sources) in enumerate(zip(parts, level.sources)):
        if part.role not in ("affine", "norm", "activation"):
            continue
        chain = [place]
        while len(sources) == 1 and (source := sources[0]) >= 0 and len(users[source]) == 1:
            if parts[source].role == "move":
                chain.append(source)
                sources = level.sources[source]
                continue
            head = parts[leader := leaders[source]]
            had = taken.setdefault(leader, {*head.traits})
            is_late = part.role != "affine" and (part.role in had or "activation" in had)
            # A layer norm after a dense layer belongs to what follows, as it does after a sum.
            is_apart = (head.role, part.role) == ("dense", "norm") and part.traits.get(
                "norm"
            ) != "batch"
            if part.role in _FOLLOWERS.get(head.role, ()) and not (is_late or is_apart):
                had.update((part.role, *part.traits))
                for one in chain:
                    leaders[one] = leader
            break
    return leaders


def _place_moves(level: Level, leaders: list[int]) -> None:
    """Gives each move a leader: the layer that it prepares for, or else the op that it reads."""
    parts = level.parts
    moves = [one for one, part in enumerate(parts) if part.role == "move" and leaders[one] == one]
    for place in reversed(moves):
        users = {leaders[user] for user in level.users[place]}
        if len(users) == 1 and parts[user := users.pop()].role in _PREPARED_FOR:
            leaders[place] = user
    for place in moves:
        if (
            leaders[place] == place
            and len(sources := level.sources[place]) == 1
            and sources[0] >= 0
        ):
            leader = leaders[sources[0]]
            is_shared = len(level.users[sources[0]]) > 1 and len(level.users[place]) == 1
            if parts[leader].role not in _ALONE and not is_shared:
                leaders[place] = leader
    for place in reversed(moves):
        users = {leaders[user] for user in level.users[place]}
        if leaders[place] == place and len(users) == 1:
            user = users.pop()
            if user != place and parts[user].role not in _ALONE:
                leaders[place] = user
    for place in moves:
        while leaders[leaders[place]] != leaders[place]:
            leaders[place] = leaders[leaders[place]]


def sole_feeders(
    level: Level,
    core: Places,
    passes: Collection[str],
    is_end: Callable[[BlockPart], bool],
    taken: Collection[int],
) -> Places:
    """`core`, and the parts that feed nothing else.

    The search goes upstream through the roles in `passes`, and stops at a part that `is_end`.
    """
    inside = {*core}
    pending = [-one for place in core for one in level.sources[place] if one >= 0]
    heapify(pending)
    while pending:  # the latest first, so that all of a part's users are settled
        place = -heappop(pending)
        part = level.parts[place]
        if place in inside or place in taken or not inside.issuperset(level.users[place]):
            continue
        if is_end(part):
            inside.add(place)
        elif part.role in passes:
            inside.add(place)
            for one in level.sources[place]:
                if one >= 0:
                    heappush(pending, -one)
    return sorted(inside)


def find_mlps(level: Level, taken: dict[int, int]) -> dict[int, FoundTraits]:
    """Finds each MLP: one or two dense layers, an activation, and a last dense layer.

    Adds its parts to `taken`, and returns its traits by the place of that last layer.
    """
    parts, found = level.parts, {}
    for end, last in enumerate(parts):
        if last.role != "dense" or end in taken or "activation" in last.traits:
            continue
        run = sole_feeders(level, [end], GLUE, lambda part: part.role == "dense", taken)
        firsts = [one for one in run[:-1] if parts[one].role == "dense"]
        activations = [parts[one] for one in run if _has_activation(parts[one])]
        entering = {one for place in run for one in level.sources[place]}.difference(run)
        if not (0 < len(firsts) < 3 and activations and len(entering) == 1):
            continue
        if any(one not in firsts and not entering.isdisjoint(level.sources[one]) for one in run):
            continue
        if (
            (source := entering.pop()) >= 0
            and parts[source].role == "dense"
            and _has_activation(parts[source])
        ):
            continue  # a longer stack reads better layer by layer
        is_gated = any(
            parts[one].role == "arithmetic" and len(level.sources[one]) > 1 for one in run
        )
        widths = {parts[one].traits.get("width") for one in firsts}
        traits: FoundTraits = {"activation": activations[0].traits.get("activation", "")}
        if len(widths) == 1 and isinstance(width := widths.pop(), int):
            traits["width"] = width // 2 if is_gated and len(firsts) == 1 else width
        found[end] = {"gated": True, **traits} if is_gated else traits
        taken.update(dict.fromkeys(run, end))
    return found


def _has_activation(part: BlockPart) -> bool:
    return part.role == "activation" or "activation" in part.traits
