"""The conditions on the input sizes, as a person would say them. JSON has them as Python.

Each clause allows exactly the sizes that its condition does.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracer import dims
from tracer.analyses.sizes import AllowedSizes, Conditions
from tracer.dims import Dim, Expr
from tracer.dims.expr import Min
from tracer.facts.scope import Relation
from tracer.render.words import count_text, dim_text, joined, plural
from tracer.steps.finding import Requirement

_LONGEST_CLAUSE, _MOST_NAMED = 160, 6


def conditions_line(conditions: Conditions, most: int = 8) -> str | None:
    every = clauses(conditions)
    shown = [text for text in every if len(text) <= _LONGEST_CLAUSE][:most]
    if left := len(every) - len(shown):
        count = plural(left, f"{'more' if shown else 'long'} condition")
        shown.append(f"{count} hold{'s' * (left == 1)} (see --json)")
    if not shown:
        return None
    return f"runs {'when' if conditions.are_complete else 'only if'} {_all_of(shown)}"


def _all_of(texts: Sequence[str]) -> str:
    """Joins clauses into one sentence, with semicolons if they contain lists."""
    if len(texts) > 1 and any(re.search(", | and | or ", text) for text in texts):
        return f"{'; '.join(texts[:-1])}; and {texts[-1]}"
    return joined(texts)


def clauses(conditions: Conditions) -> list[str]:
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for allowed in conditions.allowed:
        alike[_sizes_text(allowed, False), _sizes_text(allowed, True)].append(allowed.name)
    texts = [
        f"{_listed(names)} are {many}" if names[1:] else f"{names[0]} is {one}"
        for (one, many), names in alike.items()
    ]
    texts += _relation_texts(conditions.relations)
    return [*dict.fromkeys([*texts, *map(_broadcast_text, conditions.broadcasts)])]


def _listed(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMED:
        return joined(names)
    return f"{names[0]}, {names[1]}, ..., {names[-1]} ({len(names):,} sizes)"


def _sizes_text(allowed: AllowedSizes, is_plural: bool) -> str:
    """The words that follow "H is" or "H and W are"."""
    low, high, period = allowed.low, allowed.high, allowed.period
    if allowed.only is not None or low == high:
        return _choice([low] if allowed.only is None else allowed.only) or "none of its sizes"
    pattern, first = _pattern(period, allowed.residues, is_plural) if period > 1 else ("", 1)
    also = [*allowed.also]
    if low < first:  # the pattern counts from the first multiple, and not from 0
        early = range(low, min(first, (high or first) + 1))
        also += [size for size in early if size % period in allowed.residues]
    if high is not None and high < first:
        return _choice(also)
    if high is None:
        bounds = f"at least {low:,}" if low > first else ""
    else:
        bounds = f"from {low:,} to {high:,}" if low > first else f"at most {high:,}"
    text = " and ".join(filter(None, (pattern, bounds))) or "at least 1"
    return f"{text}, or else {_choice(also)}" if also else text


def _choice(sizes: Sequence[int]) -> str:
    if len(sizes) > 2 and sizes[-1] - sizes[0] == len(sizes) - 1:
        return f"at most {sizes[-1]:,}" if sizes[0] == 1 else f"from {sizes[0]:,} to {sizes[-1]:,}"
    return joined([str(size) for size in sizes], "or")


def _pattern(period: int, residues: Sequence[int], is_plural: bool) -> tuple[str, int]:
    """The words for a set of remainders, and the least size that those words include."""
    multiple = f"multiples of {period}" if is_plural else f"a multiple of {period}"
    count, least = len(residues), min(residue or period for residue in residues)
    if period == 2:
        return ("odd" if residues[0] else "even"), least
    if count == 1:
        return (f"{least} more than {multiple}" if residues[0] else multiple), least
    if count == period - 1 and 0 not in residues:
        return f"not {multiple}", least
    if 0 not in residues:
        return f"{_choice_of_offsets(residues)} more than {multiple}", least
    ahead = [period - residue for residue in reversed(residues[1:])]
    if max(ahead) < residues[-1]:
        return f"{multiple} (or {_choice_of_offsets(ahead)} less)", least
    return f"{multiple} (or {_choice_of_offsets(residues[1:])} more)", period


def _choice_of_offsets(offsets: Sequence[int]) -> str:
    return _choice(offsets).replace("at most", "up to").removeprefix("from ")


def _relation_texts(relations: Sequence[Requirement]) -> Iterator[str]:
    equal: dict[Dim, list[Dim]] = {}  # the sizes that equal one, after itself
    for one in relations:
        left, right = count_text(one.left), count_text(one.right)
        if one.relation is Relation.EQUAL and not isinstance(one.left, int):
            equal.setdefault(one.right, []).append(one.left)
        elif one.relation is Relation.EQUAL:
            equal.setdefault(one.left, []).append(one.right)
        elif one.relation is Relation.DIVIDES:
            yield f"{right} is a multiple of {left}"
        elif isinstance(one.left, int):
            yield f"{right} is at least {left}"
        else:
            yield f"{left} is at most {right}"
    for size, others in equal.items():
        names = sorted({*map(dim_text, others)}, key=lambda text: (len(text), text))
        if isinstance(size, int):
            yield f"{_listed(names)} {'are' if names[1:] else 'is'} {size:,}"
        elif names[1:]:
            yield f"{_listed([dim_text(size), *names])} are equal"
        else:
            yield f"{names[0]} equals {dim_text(size)}"


def _broadcast_text(sizes: Sequence[Dim]) -> str:
    if len(sizes) > 2:
        return f"{_listed([*map(dim_text, sizes)])} are equal, but for any that is 1"
    for size, other in (sizes, sizes[::-1]):
        if isinstance(other, int):
            return f"{dim_text(size)} is {other:,} or 1"
        if (cap := _cap(other, size)) is not None and dims.least(cap) >= 1:
            alone = "" if dims.is_never_one(cap) else f", unless {dim_text(cap)} is 1"
            return f"{dim_text(size)} is at most {count_text(cap)}{alone}"
    return f"{dim_text(sizes[0])} equals {dim_text(sizes[1])}, unless one is 1"


def _cap(capped: Dim, size: Dim) -> Dim | None:
    """Returns b if `capped` is min(size, b)."""
    atom = capped.atom if isinstance(capped, Expr) else None
    if atom is None or type(atom) is not Min or len(atom.args) != 2 or size not in atom.args:
        return None
    return atom.args[atom.args[0] == size]
