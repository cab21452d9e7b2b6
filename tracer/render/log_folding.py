"""`--fold`: which ops the log hides, and the lines that say so. It follows the outline's blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from tracer.analyses.outline.block import Block
from tracer.analyses.outline.building import outline_of
from tracer.engine.record import Trace
from tracer.render.outline.words import label
from tracer.render.words import fact_text, joined, plural
from tracer.steps.record import Visit

_REASONS = {"repeat": "in repeats", "shapes": "on shapes and masks", "weights": "on constants"}


class LogFolding:
    """The hidden ops of one trace. The ops in `kept` are never hidden."""

    def __init__(self, trace: Trace, kept: Container[Visit | None]) -> None:
        self._outline, self._kept = outline_of(trace), kept
        self._hidden: dict[Visit, str] = {}  # with the kind of block that hides each
        # The lines ahead of an op, and those that follow it and its bodies.
        self.before: defaultdict[Visit, list[str]] = defaultdict(list)
        self.after: defaultdict[Visit, list[str]] = defaultdict(list)
        repeats, pending = [], [self._outline.root]
        for block in pending:
            if block.op and block.kind in _REASONS:
                self._hide(block, block.kind)
            elif block.kind == "repeat":
                repeats.append(block)
                pending.append(block.blocks[0])
                for copy in block.blocks[1:]:
                    self._hide(copy, "repeat")
            else:
                pending += block.blocks
        places = {visit: place for place, visit in enumerate(trace.visits())}
        for block in repeats:
            if shown := [op for op in self._outline.ops_in(block.blocks[0]) if not self.hides(op)]:
                self._frame(block, sorted(shown, key=places.__getitem__))

    def hides(self, visit: Visit) -> bool:
        return visit.is_constant or visit in self._hidden

    def footer(self) -> Iterator[str]:
        counts = Counter(self._hidden.values())
        parts = [(counts[kind], text) for kind, text in _REASONS.items() if counts[kind]]
        if texts := [f"{plural(count, 'op')} {text}" for count, text in parts]:
            yield f"--fold hides {joined(texts)}"

    def _hide(self, block: Block, kind: str) -> None:
        self._hidden |= {op: kind for op in self._outline.ops_in(block) if op not in self._kept}

    def _frame(self, repeat: Block, shown: list[Visit]) -> None:
        """Adds the lines before and after a repeat's first copy.

        Call it for outer repeats first.
        """
        ends = self._outline.leaving(repeat.blocks[-1])
        last = f"; the last gives {fact_text(ends[0].fact)}" if ends else ""
        self.before[shown[0]].append(f"-- {label(repeat)}; the first:")
        self.after[shown[-1]].insert(0, f"-- and {repeat.repeat - 1:,} more like it{last}")
