"""What a block is called, and what it is in a line."""

from __future__ import annotations

from tracer.analyses.outline.block import Block
from tracer.render.ink import safe
from tracer.render.words import plural


def label(block: Block) -> str:
    """Its name, with the count of a repeat. It is empty where the file has no names."""
    name = safe(block.name)
    return f"{block.repeat} x {name}".rstrip() if block.kind == "repeat" else name


def description(block: Block) -> str:
    """Such as "attention, 9 heads (3 kv) of 64, rotary, causal, cache"."""
    return safe(block.op.node.op) if block.op else f"{block.kind}, {plural(block.size, 'op')}"
