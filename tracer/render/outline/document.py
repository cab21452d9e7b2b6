"""The outline as JSON."""

from __future__ import annotations

from tracer.analyses.outline.block import CONTAINERS, Block
from tracer.analyses.outline.record import Outline
from tracer.render.document import Json
from tracer.render.outline.words import description
from tracer.render.words import dim_json
from tracer.steps.record import Ref


def blocks_json(outline: Outline) -> list[Json]:
    """The blocks down to the layers. One that repeats is listed once, with one copy's figures."""
    return [_block_json(outline, block) for block in outline.root.blocks]


def _block_json(outline: Outline, block: Block) -> Json:
    copy = block.blocks[0] if block.kind == "repeat" else block
    held = copy.blocks if copy.kind in CONTAINERS else ()
    inner = [copy] if copy.kind == "repeat" else held
    share = outline.share(copy)
    return {
        "name": block.name,
        "kind": "scope" if copy.kind == "repeat" else copy.kind,
        "repeat": block.repeat,
        "description": description(copy),
        "traits": {
            name: [*value] if isinstance(value, tuple) else value
            for name, value in {**copy.traits, **block.traits}.items()
        },
        "first_op": outline.ops[copy.start].node.name,
        "ops": copy.size,
        "inputs": [*map(_shape_json, outline.entering(copy))],
        "outputs": [*map(_shape_json, outline.leaving(copy))],
        "parameters": share.parameters,
        "macs": dim_json(share.macs),
        "uncounted_ops": share.uncounted,
        "macs_share": round(outline.fraction(copy), 6),
        "blocks": [_block_json(outline, one) for one in inner],
    }


def _shape_json(ref: Ref) -> list[int | str | None] | None:
    return None if ref.fact.shape is None else [*map(dim_json, ref.fact.shape)]
