"""Says in which blocks of a model some ops lie, where their names do not say it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tracer.engine.record import Trace
from tracer.render.name_folding import in_braces
from tracer.render.style import elided, safe
from tracer.render.words import first_few
from tracer.steps.record import Visit

if TYPE_CHECKING:
    from tracer.analyses.outline.block import Block

_COUNTED = {"attention": "attention", "mlp": "MLP"}


class BlockLocator:
    """The outline is made only when a difference asks for it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def folded(self, ops: Sequence[Visit]) -> str:
        """Such as "layers.{1..29}.self_attn". It is empty unless one phrase covers them all."""
        paths = [
            *dict.fromkeys([block.path if block else "" for block in map(self._layers.get, ops)])
        ]
        name = in_braces(paths) if len(paths) > 1 and all(paths) else None
        return elided(safe(name), 80) if name else self.counted(ops)

    def counted(self, ops: Sequence[Visit]) -> str:
        """Such as "attention 2 to 12 of 12", if all lie in attentions or all in MLPs."""
        blocks = {self._layers.get(op) for op in ops}
        kind, *others = {block.kind if block else "" for block in blocks}
        if others or kind not in _COUNTED:
            return ""
        alike = [block for block in dict.fromkeys(self._layers.values()) if block.kind == kind]
        numbers = [number for number, block in enumerate(alike, 1) if block in blocks]
        is_run = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
        text = f"{numbers[0]} to {numbers[-1]}" if is_run else first_few([*map(str, numbers)], 6)
        return f"{_COUNTED[kind]} {text} of {len(alike)}" if len(alike) > 1 else ""

    @cached_property
    def _layers(self) -> dict[Visit, Block]:
        """The outermost layer around each op, but for the tucked ones, which layers share."""
        from tracer.analyses.outline.block import AUXILIARY, CONTAINERS
        from tracer.analyses.outline.building import outline_of

        layers = {}
        for op, leaf in outline_of(self._trace).leaf.items():
            if leaf.kind not in AUXILIARY:
                layers[op] = [
                    one for one in (leaf, *leaf.ancestors()) if one.kind not in CONTAINERS
                ][-1]
        return layers
