"""The short report of a diff."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tracer.compare.details import LoneOps
from tracer.compare.record import Comparison, PortPair, Reason, Region
from tracer.facts.fact import Shape
from tracer.render.diff.conditions import condition_texts
from tracer.render.diff.document import Owners, culprits, permutation
from tracer.render.diff.places import BlockLocator
from tracer.render.diff.reasons import explained, witness_text
from tracer.render.diff.sizes import sizes_text
from tracer.render.diff.words import op_text, port_name
from tracer.render.name_folding import in_braces, pattern
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle, elided
from tracer.render.words import (
    dim_text,
    first_few,
    joined,
    list_text,
    plural,
    shape_text,
    tuple_text,
)
from tracer.steps.record import Ref, Visit

_MOST_OF_A_KIND = 3  # differences shown in full; the rest of that kind share a line
_WIDEST_ORIGIN = 100
_MOST_PORTS = 12
_FEWEST_FOLDED = 4
_NAME_WIDTH = 48
_MOVES = {
    (0, 2, 3, 1): "NCHW to NHWC",
    (0, 3, 1, 2): "NHWC to NCHW",
    (0, 2, 3, 4, 1): "NCDHW to NDHWC",
    (0, 4, 1, 2, 3): "NDHWC to NCDHW",
}
# The noun, and what was done to it.
_REWRITES = {
    "activation-in-range": ("activation", "left to a quantised range"),
    "weights-rearranged": ("layer", "with the weights rearranged to match"),
    "scale-folded": ("scale", "folded"),
}


class RegionNames:
    """Names the ops and the regions of one comparison."""

    def __init__(self, comparison: Comparison) -> None:
        self.owners = Owners(comparison.before, comparison.after)
        self.names = DisplayNames(comparison.before), DisplayNames(comparison.after)
        self.places = BlockLocator(comparison.after)

    def many(self, visits: Sequence[Visit]) -> str:
        """AFTER's ops, or the blocks that hold them if those fold into less."""
        ops = self.owners.of(visits)
        return (len(ops) >= _FEWEST_FOLDED and self.places.folded(ops)) or self.ops(1, visits)

    def ops(self, side: int, visits: Sequence[Visit], most: int = 3) -> str:
        texts = [op_text(visit, self.names[side]) for visit in self.owners.of(visits)]
        return first_few([elided(text, 60) for text in texts], most) or "nothing"

    def region(self, region: Region, reason: Reason | None = None) -> str:
        """Both sides' ops; of many, those most to blame."""
        blamed = (reason.before, reason.after) if reason else (None, None)
        sides = zip((region.before, region.after), blamed)
        shown = [[culprit] if culprit and len(ops) > 3 else ops for ops, culprit in sides]
        ours, theirs = (self.ops(side, visits) for side, visits in enumerate(shown))
        pairs = zip(self.names, culprits(region, reason))
        old, new = (op and elided(names.origin(op.node), _WIDEST_ORIGIN) for names, op in pairs)
        if old and old == new:
            return f"{ours} -> {theirs}, both at {old}"
        return f"{ours}{f' at {old}' if old else ''} -> {theirs}{f' at {new}' if new else ''}"


def diff_lines(
    comparison: Comparison, style: TextStyle, lists_rewrites: bool = False, closes: bool = True
) -> Iterator[str]:
    naming = RegionNames(comparison)
    yield from port_lines(comparison, style)
    yield from _summary(comparison)
    if lists_rewrites:
        yield from _rewrite_lines(comparison, naming, style)
    yield from _differences(comparison, naming, style)
    yield from _doubts(comparison, naming, style)
    if closes and comparison.verdict == "same":
        yield ""
        yield style("fix", "same") + _same(condition_texts(comparison))


def _same(conditions: Sequence[str]) -> str:
    if conditions:
        return ", if " + "; and if ".join(conditions)
    return ": every region computes the same, up to layout, fusion and rounding"


def port_lines(comparison: Comparison, style: TextStyle) -> Iterator[str]:
    rows: list[tuple[str, ...]] = []
    more = {}
    for kind, ports in comparison.listed_ports().items():
        told = [(kind, *_ends(like), _changes(like[0])) for like in _like_ports(ports)]
        if len(told) > _MOST_PORTS:
            kept = [row for row in told if row[1] != row[2] or row[3]][:_MOST_PORTS] or told[:3]
            told, more[len(rows) + len(kept)] = kept, f"{kind:7} and {len(told) - len(kept)} more"
        rows += told
    widths = [max([len(row[column]) for row in rows], default=0) for column in (1, 2)]
    for count, (kind, before, after, changes) in enumerate(rows, 1):
        line = f"{kind:7} {before:{widths[0]}}  ->  {after:{widths[1]}}    {style('note', changes)}"
        yield line.rstrip()
        yield from [more[count]] if count in more else []


def _like_ports(ports: Sequence[PortPair]) -> Iterator[list[PortPair]]:
    """The ports that can share a line, such as the caches of all layers."""
    groups: dict[object, list[PortPair]] = {}
    for port in ports:
        names = [ref and pattern(port_name(ref)) for ref in (port.before, port.after)]
        names = [None if _is_kept(port, side) else name for side, name in enumerate(names)]
        numbers = [shape and (*[isinstance(n, int) and n for n in shape],) for shape in port.shapes]
        groups.setdefault((*names, *numbers, _changes(port)), []).append(port)
    for like in groups.values():
        yield from [like] if len(like) >= _FEWEST_FOLDED else ([port] for port in like)


def _is_kept(port: PortPair, side: int) -> bool:
    """Whether a side keeps as state what the other's caller hands over."""
    return port.is_state[side] and not port.is_variable


def _ends(like: Sequence[PortPair]) -> Iterator[str]:
    for side, refs in enumerate(([port.before for port in like], [port.after for port in like])):
        if _is_kept(like[0], side):
            yield "state"
        elif names := [port_name(ref) for ref in refs if ref]:
            name = in_braces(names) or f"{names[0]} and {len(names) - 1} more"
            shape = _common_shape([port.shapes[side] for port in like])
            yield f"{elided(name, _NAME_WIDTH)} {shape}"
        else:
            yield "(none)"


def _common_shape(shapes: Sequence[Shape | None]) -> str:
    """With a question mark for an axis whose symbols differ."""
    if len({*shapes}) == 1:
        return shape_text(shapes[0])
    axes = zip(*[shape or () for shape in shapes])
    return tuple_text([dim_text(sizes[0]) if len({*sizes}) == 1 else "?" for sizes in axes])


def _changes(port: PortPair) -> str:
    before, after = port.before, port.after
    if before is None or after is None:
        return ""
    changes = []
    if order := permutation(port):
        changes.append(_MOVES.get(tuple(order), f"transposed by {list_text(order)}"))
    if _type(before) != _type(after):
        changes.append(f"{_type(before)} to {_type(after)}")
    if port.frozen and port.shapes[0]:
        changes.append(f"{joined([dim_text(port.shapes[0][axis]) for axis in port.frozen])} frozen")
    if (old := port.positions[0]) != (new := port.positions[1]) and not any(port.is_state):
        changes.append(f"position {old} to {new}")
    return "; ".join(changes)


def _type(ref: Ref) -> str:
    held = ref.native.quantization
    if held is None or len(held.scale) != 1:
        return ref.fact.dtype or "?"
    return f"{ref.fact.dtype} (scale {held.scale[0]:.4g}, zero point {[*held.zero_point, 0][0]})"


def _summary(comparison: Comparison) -> Iterator[str]:
    if comparison.sizes:
        yield f"tested at {' and at '.join(map(sizes_text, comparison.sizes))}"
    if comparison.shrunk:
        sides = [f"{small} for {large}" for large, small in comparison.shrunk.items()]
        yield f"tested on a smaller input, with {joined(sides)}"
    regions = comparison.regions
    counts = Counter([name for region in regions for name in region.rewrites])
    seen = ", ".join(rewrite_text(name, count) for name, count in counts.most_common())
    same = len(comparison.having("same"))
    verb = "is" if 1 in (same, len(regions)) else "are"
    line = f"{same:,} of {plural(len(regions), 'region')} {verb} the same"
    proved = sum(region.is_proved for region in regions)
    bases = {"proved at every size": proved, "tested": same - proved}
    told = [f"{count:,} {basis}" for basis, count in bases.items() if count]
    line += f": {', '.join(told)}" if told else ""
    yield line + (f" ({seen})" if seen else "")
    inputs = comparison.listed_ports()["input"]
    guessed = [port_name(p.before) for p in inputs if p.basis == "position" and p.before]
    if len(guessed) > 1 and comparison.verdict == "different":
        ports = first_few(guessed)
        yield f"{ports} were paired by position; if that is wrong, use --map BEFORE=AFTER"


def rewrite_text(name: str, count: int) -> str:
    if name in _REWRITES:
        noun, done = _REWRITES[name]
    elif name.startswith("weights-"):
        noun, done = "weight tensor", f"stored as {name.removeprefix('weights-')}"
    else:
        noun, _, done = name.replace("split-off", "split off").rpartition("-")
    noun = noun.replace("-", " ")
    if count != 1 and noun.endswith(("s", "sh", "x")):  # biases, swishes, softmaxes
        noun += "e"
    return f"{plural(count, noun)} {done}"


def _rewrite_lines(comparison: Comparison, naming: RegionNames, style: TextStyle) -> Iterator[str]:
    places: defaultdict[str, list[Region]] = defaultdict(list)
    for region in comparison.regions:
        for name in region.rewrites:
            places[name].append(region)
    for name, regions in sorted(places.items(), key=lambda item: -len(item[1])):
        yield ""
        yield style("strong", rewrite_text(name, len(regions)))
        yield from (f"  {naming.region(region)}" for region in dict.fromkeys(regions))


def _differences(comparison: Comparison, naming: RegionNames, style: TextStyle) -> Iterator[str]:
    """A difference that recurs, as in every layer of a decoder, is shown once."""
    groups: dict[tuple[str, str], list[tuple[Region, Reason]]] = {}
    told: Counter[str] = Counter()
    for region in comparison.having("different"):
        for reason in region.reasons:
            # The sentence for a missing or an extra op names it, and so never recurs.
            is_lone = reason.kind in ("added", "removed") and isinstance(reason.detail, LoneOps)
            key = reason.kind, str(reason.detail) if is_lone else explained(reason, region)[0]
            told[reason.kind] += key not in groups
            if key not in groups and told[reason.kind] > _MOST_OF_A_KIND:
                key = reason.kind, ""
            groups.setdefault(key, []).append((region, reason))
    for (kind, message), members in groups.items():
        yield ""
        others = members[1:] if message else members
        visits = [one for region, why in others for one in _blamed(region, why)]
        places = f"in {plural(len(others), 'more place')}"
        if not message:
            yield f"{style('error', 'different')} {places} ({kind}): {naming.many(visits)}"
            continue
        yield from _difference(*members[0], naming, style)
        if others:
            yield f"  likewise {places}" + f": {naming.many(visits)}" * bool(visits)
    if any(not message for _, message in groups):
        yield "--side-by-side and --json show them all"


def _blamed(region: Region, reason: Reason) -> Sequence[Visit]:
    return [reason.after] if reason.after else region.after[:1]


def _difference(
    region: Region, reason: Reason, naming: RegionNames, style: TextStyle
) -> Iterator[str]:
    where = naming.region(region, reason) if region.before or region.after else ""
    message, fix = explained(reason, region)
    yield f"{style('error', 'different')}{':' * bool(where)} {where}".rstrip()
    yield f"  {message}"
    for op in naming.owners.of(_blamed(region, reason))[:1]:
        if not op.node.origin.modules and (place := naming.places.counted([op])):
            yield f"  in after's {place}"
    if witness := witness_text(reason):
        yield style("faint", f"  {witness}")
    if fix:
        yield f"  {style('fix', 'fix:')} {fix}"


def _doubts(comparison: Comparison, naming: RegionNames, style: TextStyle) -> Iterator[str]:
    groups: defaultdict[str, list[tuple[Region, Reason]]] = defaultdict(list)
    for region in comparison.having("undecided"):
        reason = min(region.reasons, key=lambda one: one.kind == "absent")
        groups[explained(reason, region)[0]].append((region, reason))
    for message, members in groups.items():
        more = f", and {plural(len(members) - 1, 'more region')}" * (len(members) > 1)
        yield ""
        yield f"{style('warning', 'undecided')}: {naming.region(*members[0])}{more}"
        yield f"  {message}"
