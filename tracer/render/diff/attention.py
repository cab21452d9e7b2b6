"""The sentences about attention: the conditions of a "same", and what differs in it."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.conditions import PositionLimit, UsualMask
from tracer.compare.details import ChangedAttention
from tracer.render.diff.words import Explanation, number_text
from tracer.render.style import safe
from tracer.steps.record import Ref


def _name(ref: Ref) -> str:
    return safe(ref.native.name or str(ref.native.id))


def mask_conditions(usual: UsualMask) -> list[str]:
    mask, op = _name(usual.mask), safe(usual.op.node.op)
    if not usual.has_cache:
        return [f"each row of {mask} is ones and then zeros ({op} takes only their count)"]
    counting = [f"{_name(ref)} counts on from the length of the cache" for ref in usual.positions]
    return [f"{mask} is all ones ({op} takes only their count)", *counting]


def position_conditions(limits: Sequence[PositionLimit]) -> list[str]:
    if rows := [one.rows for one in limits if one.rows]:
        return [f"positions stay below {min(rows):,}, where after's RoPE table ends"]
    names = [_name(one.input) for one in limits if one.input]
    return [f"{name} stays within the table in which after looks it up" for name in names]


def attention_text(changed: ChangedAttention) -> Explanation:
    what, old, new, _ = changed
    match what:
        case "base":
            message = f"RoPE's base is {new:,.0f} and was {old:,.0f}"
            return message, f"export with a base (rope_theta) of {old:,.0f}"
        case "frequency":
            pair = f"RoPE's frequency {changed.pair}"
            message = f"{pair} is {number_text(new)} and was {number_text(old)}"
            return message, "export with the same base and scaling of RoPE"
        case "positions":
            message = f"RoPE's table ends after {new:,} positions, and had {old:,}"
            return message, f"export with a table of {old:,} positions"
        case "table":
            return "one model's RoPE table does not hold the angles that the other computes", None
        case "interleaved":
            ways = "the two halves of a head", "neighbouring elements"
            message = f"RoPE pairs {ways[bool(new)]}, and paired {ways[bool(old)]}"
            return message, f"pair {ways[bool(old)]}"
        case "turned":
            return f"RoPE rotates {new} elements of each head, and rotated {old}", None
        case "scale" | "cap":
            old, new = (number_text(one) if one else "none" for one in (old, new))
            return f"the {what} of attention's scores is {new} and was {old}", f"make it {old}"
        case "mask" if old:
            return "attention has lost its mask, so it also reads the padding", "give it the mask"
        case "mask":
            return "attention has a mask that it did not have", None
        case "causal" if old:
            return "attention is no longer causal: a query also sees later keys", "make it causal"
        case "causal":
            return "attention is causal, and was not", None
        case "ahead":
            return f"the last key that query i sees is i + {new}, and was i + {old}", None
        case "window":
            new, old = (f"{one:,} keys" if one else "unlimited" for one in (new, old))
            return f"attention's window is {new} and was {old}", None
        case "head size":
            return f"attention's heads have {new} elements, and had {old}", None
        case "grouping":
            ways = "in runs (0, 0, 1, 1)", "in turn (0, 1, 0, 1)"
            message = f"query heads take their key heads {ways[bool(new)]}"
            fix = "repeat each key and value head in place" if new else None
            return f"{message}, and took them {ways[bool(old)]}", fix
