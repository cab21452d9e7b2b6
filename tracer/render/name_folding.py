"""Writes many similar names as one, in the shell's notation: `past.{0..29}.{key,value}`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, partial
from math import prod
from typing import TypeAlias

from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.ir.graph import Value
from tracer.render.style import elided, safe
from tracer.render.words import dim_text, fact_text, tuple_text
from tracer.steps.record import Ref

End: TypeAlias = tuple[Value, Ref]  # an input or an output of the model

_FEWEST_NUMBERED, _FEWEST_UNRELATED = 4, 9  # in a group that shares a line
_WIDEST_NAME = 80
_NUMBERING = r"(?<=[A-Za-z])[\d_]*\d"  # of symbols, as in N2 and D2_3
_MOST_LISTED = 4  # words in one pair of braces
_WORD, _NUMBER = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")
_PARTS = re.compile(r"(\d+|[^\W\d_]+)")


def pattern(name: str) -> str:
    """A name with each word and number replaced by a placeholder.

    Names fold only if these match.
    """
    return _WORD.sub("a", _NUMBER.sub("0", name))


def in_braces(names: Sequence[str]) -> str | None:
    """The names in braces, or None unless they are all combinations of a few words and numbers."""
    if len({*map(pattern, {_NUMBER.sub("0", name) for name in names})}) != 1:
        return None
    columns = [list(dict.fromkeys(parts)) for parts in zip(*map(_PARTS.split, names))]
    texts = [*map(_choices, columns)]
    is_whole = prod(map(len, columns)) == len({*names}) == len(names)
    return "".join(filter(None, texts)) if is_whole and None not in texts else None


def _choices(parts: Sequence[str]) -> str | None:
    if len(parts) == 1:
        return parts[0]
    if parts[0].isdecimal() and len(parts) > 2 and max(map(len, parts)) < 10:
        numbers = sorted(map(int, parts))
        if {*parts} == {str(number) for number in range(numbers[0], numbers[0] + len(parts))}:
            return f"{{{numbers[0]}..{numbers[-1]}}}"
    return f"{{{','.join(parts)}}}" if len(parts) <= _MOST_LISTED else None


def one_name(names: Sequence[str]) -> str:
    """A short text for any names: their form in braces, or else the first one and a count."""
    if len(names) > 2 and (name := in_braces(names)):
        return elided(safe(name), 2 * _WIDEST_NAME)
    first = elided(safe(names[0]), _WIDEST_NAME)
    if len(names) == 2:
        return f"{first} and {elided(safe(names[1]), _WIDEST_NAME)}"
    return f"{first} and {len(names) - 1:,} more" if names[1:] else safe(names[0])


def ends_of(trace: Trace) -> dict[str, list[End]]:
    main = trace.main
    inputs = [(ref.native, ref) for ref in main.inputs]
    return {"input": inputs, "output": list(zip(main.graph.outputs, main.outputs))}


def grouped_ends(
    ends: Sequence[End], notes: Mapping[Value, Hashable] | None = None
) -> list[tuple[str, list[End]]]:
    """Groups the inputs or outputs that can share a line, each group under one name.

    A group has one type, equal `notes`, and one shape except for the numbers in its symbols.
    """
    unnumbered = cache(partial(re.sub, _NUMBERING, ""))
    kinds = [
        (ref.fact.dtype, unnumbered(fact_text(ref.fact)), (notes or {}).get(value))
        for value, ref in ends
    ]
    names = [value_name(value) for value, _ in ends]
    return [
        (one_name([names[at] for at in group]), [ends[at] for at in group])
        for group in _similar_indices(names, kinds)
    ]


def grouped_names(texts: Mapping[str, str]) -> list[tuple[list[str], str]]:
    """Groups the similar names that have the same text, and gives each group with that text."""
    names = [*texts]
    groups = [[names[at] for at in group] for group in _similar_indices(names, [*texts.values()])]
    return [(group, texts[group[0]]) for group in groups]


def _similar_indices(names: Sequence[str], kinds: Sequence[Hashable]) -> list[list[int]]:
    """Groups indices of one kind: those with numbered names, and the rest if they are many."""
    groups: list[list[int]] = []
    for like in _split(range(len(names)), kinds.__getitem__):
        numbered = [at for at in like if _NUMBER.search(names[at])]
        found: list[list[int]] = []
        for family in _split(numbered, lambda at: pattern(names[at])):
            is_one = in_braces([names[at] for at in family])
            found += [family] if is_one else _split(family, lambda at: _NUMBER.sub("", names[at]))
        found = [family for family in found if len(family) >= _FEWEST_NUMBERED]
        rest = sorted({*like}.difference(*found))
        groups += found + ([rest] if len(rest) >= _FEWEST_UNRELATED else [[at] for at in rest])
    return sorted(groups)


def _split(places: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for at in places:
        groups[key(at)].append(at)
    return list(groups.values())


def group_shape_text(like: Sequence[End]) -> str:
    """The shape of a group.

    Where each member has its own symbol, it shows the first and the last.
    """
    facts = [ref.fact for _, ref in like]
    if len({*map(fact_text, facts)}) == 1 or facts[0].held is not None:
        return fact_text(facts[0])
    axes = zip(*[fact.shape or () for fact in facts])
    return tuple_text([_range_text([*dict.fromkeys(map(dim_text, sizes))]) for sizes in axes])


def _range_text(texts: Sequence[str]) -> str:
    return f"{{{texts[0]}{'..' if texts[2:] else ','}{texts[-1]}}}" if texts[1:] else texts[0]
