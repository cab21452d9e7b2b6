"""Lanes beside rows that show which feeds which, as `git log --graph` does for commits.

o       a row's result runs down its lane until the last row that reads it
+-o     this row reads it, and a later one will too
| o
o-'     this row reads both
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

_BOXES = str.maketrans("o|-'`[]+", "●│─╯╰├┤┼")
_PLAIN = str.maketrans("[]", "++")


def lanes(
    sources: Sequence[Sequence[int] | None], most: int = 6, is_ascii: bool = True
) -> list[str]:
    """A text for each row, all of one width, from the earlier rows that it reads.

    A negative source enters from above. Lanes pass by a row that is None. Where more than `most`
    lanes are needed, the longest is given up, and a row that reads it is marked "*".
    """
    last = {source: row for row, some in enumerate(sources) for source in some or ()}
    open_lanes: list[int | None] = [source for source in last if source < 0]
    del open_lanes[most:]
    texts = []
    for row, some in enumerate(sources):
        if (
            some
            and len(some) == 1
            and open_lanes == [some[0]]
            and last[some[0]] == row
            and row in last
        ):
            open_lanes[0] = row  # a plain chain
            texts.append("o")
            continue
        cells = [" " if source is None else "|" for source in open_lanes]
        if some is None:
            texts.append(" ".join(cells))
            continue
        read = [lane for lane, source in enumerate(open_lanes) if source in some]
        ended = [lane for lane in read if last[open_lanes[lane] or 0] == row]
        own = ended[0] if ended else _free_lane(open_lanes, last, most)
        cells += " " * (own + 1 - len(cells))
        open_lanes += [None] * (own + 1 - len(open_lanes))
        low, high = min([own, *read]), max([own, *read])
        for lane in read:
            if lane in ended:
                cells[lane], open_lanes[lane] = "'" if lane > own else "`", None
            else:
                cells[lane] = "[" if lane == low else "]" if lane == high else "+"
        cells[own] = "o" if len(read) == len(some) else "*"
        open_lanes[own] = row if row in last else None
        joined = "-".join(cells[low : high + 1]).replace(" ", "-")
        texts.append(" ".join([*cells[:low], joined, *cells[high + 1 :]]))
        while open_lanes and open_lanes[-1] is None:
            open_lanes.pop()
    width = max(map(len, texts), default=0)
    return [_drawn(text, width, is_ascii) for text in texts]


def _free_lane(open_lanes: Sequence[int | None], last: dict[int, int], most: int) -> int:
    if None in open_lanes:
        return open_lanes.index(None)
    if len(open_lanes) < most:
        return len(open_lanes)
    return max(range(len(open_lanes)), key=lambda lane: last[open_lanes[lane] or 0])


@lru_cache(4096)
def _drawn(text: str, width: int, is_ascii: bool) -> str:
    return text.translate(_PLAIN if is_ascii else _BOXES).ljust(width)
