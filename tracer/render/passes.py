"""What `--simplify` removed, pass by pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tracer.render.words import plural

# Each pass as the log has it, and in the format and the order of coremltools 3.x.
_WORDS = {
    "calls": ("call", "inlined", "[Op Removal] Inlined {} call ops."),
    "constants": ("op", "on constants folded", "{} nodes deleted"),
    "sizes": ("op", "of shape arithmetic dropped", "[Op Removal] Deleted {} shape ops."),
    "biases": ("bias op", "fused", "[Op Fusion] fuse_bias_add() deleted {} nodes."),
    "identities": ("op", "that only copy or round dropped", "{} identity nodes deleted"),
    "unused": ("unused op", "dropped", "{} disconnected nodes deleted"),
    "scales": ("op", "of batch norms folded", "[Op Fusion] Fused {} nodes into BatchNorms."),
    "pads": ("pad", "absorbed by a convolution", "[Op Fusion] Fused {} Pad nodes into Conv2D."),
    "transposes": ("transpose", "cancelled", "[Op Removal] Deleted {} transpose ops."),
}
_ALWAYS = ("constants", "identities", "unused")  # the old log prints these even at 0


def pass_lines(counts: Mapping[str, int]) -> Iterator[str]:
    yield f"simplified: {plural(sum(counts.values()), 'op')} removed"
    for name, count in counts.items():
        noun, done, _ = _WORDS[name]
        if count:
            yield f"  {plural(count, noun)} {done}"


def coremltools_pass_lines(counts: Mapping[str, int]) -> Iterator[str]:
    for name, (_, _, line) in _WORDS.items():
        if counts[name] or name in _ALWAYS:
            yield line.format(counts[name])
