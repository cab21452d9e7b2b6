"""A block's name, and its description in one line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tracer.analyses.outline.block import AUXILIARY, CONTAINERS, Block, Traits
from tracer.render.style import elided, safe
from tracer.render.words import plural

_WORDS = {
    "relu": "ReLU",
    "relu6": "ReLU6",
    "leaky_relu": "leaky ReLU",
    "prelu": "PReLU",
    "gelu": "GELU",
    "gelu_tanh": "GELU (tanh)",
    "swish": "SiLU",
    "elu": "ELU",
    "selu": "SELU",
    "rms": "RMS",
    "l2": "L2",
    "l1": "L1",
    "lstm": "LSTM",
    "gru": "GRU",
    "rnn": "RNN",
    "mlp": "MLP",
    "skip": "skip and concat",
    "shapes": "sizes and masks",
    "weights": "prepares weights",
    "body": "",
    "scope": "",
    "model": "",
}
_MOST_LISTED = 4
_MOST_LOOKED_AT = 2000  # blocks, to say what one holds


def label(block: Block) -> str:
    """Its name, with the count of a repeat. It is empty where the file has no names."""
    name = safe(block.name)
    if not name and block.kind == "scope" and block.blocks[0].name and block.blocks[-1].name:
        return safe(f"{block.blocks[0].name} .. {block.blocks[-1].name}")
    return f"{block.repeat} x {name}".rstrip() if block.kind == "repeat" else name


def description(block: Block, is_open: bool = False) -> str:
    """Such as "attention, 9 heads (3 kv) of 64, rotary, causal, cache".

    For a closed block that contains layers, it lists them.
    """
    kind, traits = block.kind, block.traits
    if kind == "repeat":
        text = description(block.blocks[0], is_open)
        return ", ".join(filter(None, [text, "side by side" * ("parallel" in traits)]))
    if kind in CONTAINERS:
        word = f"loop of {traits['runs']:,}" if "runs" in traits else _word(kind)
        word = "projected residual" if "projection" in traits else word
        return ": ".join(filter(None, [word, "" if is_open else _contents(block)]))
    if kind in ("op", "ops") or (kind in AUXILIARY and block.op):
        return _ops_text(block)
    if kind in AUXILIARY:
        return f"{_word(kind)}, {plural(block.size, 'op')}"
    return ", ".join(filter(None, _phrases(kind, traits)))


def _word(word: object) -> str:
    return _WORDS.get(str(word), safe(str(word)).replace("_", " "))


def _sizes(sizes: object) -> str:
    return "x".join(map(str, sizes)) if isinstance(sizes, tuple) else ""


def _each(word: str, sizes: object) -> str:
    if not isinstance(sizes, tuple):
        return ""
    return f"{word} {sizes[0] if len({*sizes}) == 1 else _sizes(sizes)}"


def _short_text(kind: str, traits: Traits) -> str:
    """The first words of a description, such as "conv 3x3". They are used alone in a list."""
    function, kernel = _word(traits.get("function", "")), _sizes(traits.get("kernel"))
    if kind == "conv":
        flags = [flag for flag in ("depthwise", "transposed") if flag in traits]
        words = [*flags, "conv", f"{kernel}-tap" if kernel.isdecimal() else kernel]
    elif kind == "attention":
        words = [*[flag for flag in ("linear", "cross") if flag in traits], kind]
    elif kind == "norm":
        words = [_word(traits.get("norm", "")), kind]
    elif kind == "activation":
        words = [_word(traits.get(kind) or kind)]
    elif kind == "recurrent":
        words = ["bidirectional" * (traits.get("directions") == 2), function or kind]
    else:
        flags = [flag for flag in ("gated", "log") if flag in traits]
        words = [*flags, function, _word(kind), kernel]
    return " ".join(filter(None, words))


def _phrases(kind: str, traits: Traits) -> Iterator[str]:
    yield _short_text(kind, traits)
    if kind == "attention":
        yield _heads(traits)
        yield from [flag for flag in ("rotary", "causal", "cache") if flag in traits]
        yield f"window {traits['window']}" if "window" in traits else ""
    yield _sizes(traits.get("table")).replace("x", " x ")
    yield _each("stride", traits.get("stride"))
    yield _each("dilation", traits.get("dilation"))
    yield f"{traits['channels']} out" if "channels" in traits else str(traits.get("width", ""))
    yield f"{traits['groups']} groups" if "groups" in traits else ""
    yield "tied to the lookup" * ("tied" in traits)
    for role in ("norm", "activation"):
        yield _short_text(role, traits) if role in traits and role != kind else ""


def _heads(traits: Traits) -> str:
    heads, size = traits.get("heads"), traits.get("head_size")
    if not isinstance(heads, int):
        return f"head size {size}" if size else ""
    shared = f" ({traits['kv_heads']} kv)" if "kv_heads" in traits else ""
    return plural(heads, "head") + shared + (f" of {size}" if size else "")


def _ops_text(block: Block) -> str:
    """The native ops, the commonest first."""
    if block.op:
        return elided(safe(block.op.node.op), 48)
    leaves = [one for _, one in zip(range(_MOST_LOOKED_AT), block.walk()) if one.op]
    shown = [one for one in leaves if one.kind not in AUXILIARY] or leaves
    counts = Counter([elided(safe(one.op.node.op), 48) for one in shown if one.op])
    text = ", ".join([name for name, _ in counts.most_common(_MOST_LISTED)])
    if len(shown) <= _MOST_LISTED:
        return text
    return f"{plural(block.size, 'op')}: {text}{', ...' * (len(counts) > _MOST_LISTED)}"


def _contents(block: Block) -> str:
    """Its layers in order if they are few; otherwise how many there are of each kind."""
    layers: list[tuple[Block, int]] = []
    pending = [(block, 1)]
    while pending:
        one, times = pending.pop()
        if one.kind == "repeat":
            pending.append((one.blocks[0], times * one.repeat))
        elif one.kind in CONTAINERS:
            pending += [(inner, times) for inner in reversed(one.blocks)]
        elif one.kind not in AUXILIARY:
            layers.append((one, times))
    if block.kind in ("residual", "skip") and layers and layers[-1][0].kind in ("add", "concat"):
        layers.pop()
    named = [(one, times) for one, times in layers if one.kind not in ("op", "ops")]
    if not named:
        return _ops_text(block)
    if "projection" in block.traits and len(named) > 1 and named[-1][1] == 1:
        named.pop()  # the shortcut, as the shorter way, comes last
    if sum([times for _, times in named]) <= _MOST_LISTED:
        heads = [_short_text(one.kind, one.traits) for one, times in named for _ in range(times)]
        is_all_conv = all(head.startswith("conv ") for head in heads)
        return ", ".join(heads).replace(", conv ", ", " if is_all_conv else ", conv ")
    counts: Counter[str] = Counter()
    for one, times in named:
        counts[
            _word(
                one.traits["function"]
                if one.kind == "recurrent" and "function" in one.traits
                else one.kind
            )
        ] += times
    minor = ("norm", "activation", "add", "concat")
    ranked = sorted(counts.items(), key=lambda pair: (pair[0] in minor, pair[0] != "attention"))
    return ", ".join([f"{count:,} {kind}" for kind, count in ranked[:_MOST_LISTED]])
