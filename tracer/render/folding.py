"""Many like names as one, in the shell's notation: `past.{0..29}.{key,value}`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod

_MOST_LISTED = 4  # words in one pair of braces


def pattern(name: str) -> str:
    """Names that can fold into one have the same pattern."""
    return re.sub(r"[^\W\d_]+", "a", re.sub(r"\d+", "0", name))


def folded(names: Sequence[str]) -> str | None:
    """None unless the names are every combination of a few words and of runs of numbers."""
    if len({*map(pattern, names)}) != 1:
        return None
    columns = [
        list(dict.fromkeys(parts))
        for parts in zip(*[re.split(r"(\d+|[^\W\d_]+)", name) for name in names])
    ]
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
