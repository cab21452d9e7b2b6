"""What became of each weight, as text and as JSON, where a side holds no graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from tracer.compare.tensors.links import WeightLink
from tracer.compare.tensors.outcomes import WeightComparison, WeightOutcome
from tracer.render.diff.result import DiffResult
from tracer.render.diff.storage import percent, storage_name
from tracer.render.log import heading
from tracer.render.style import TextStyle, elided, safe
from tracer.render.tensors import numbered_groups
from tracer.render.words import joined, list_text, plural, shape_text

if TYPE_CHECKING:
    from tracer.render.document import Json

_Item = TypeVar("_Item")

_MOST_NAMES, _MOST_LOST, _MOST_CHANGES, _WIDEST_NAME = 3, 12, 20, 100
_NOTABLE_FACTOR = 0.05
_WAYS = {
    "transposed": "transposed",
    "reshaped": "reshaped",
    "rotary": "in the other order of rotary pairs",
    "reordered": "with their rows in another order",
    "packed": "packed with others",
    "split": "split",
    "batch-norm": "with a batch norm folded",
    "weight-norm": "with a weight norm folded",
    "shift": "with a norm's bias folded into the next layer's",
    "summed": "as the sum of a recurrent layer's two biases",
    "factor": "with a vector folded into a layer's rows",
    "plus-one": "stored plus 1 on one side",
    "codes": "as codes whose scale is applied later, and was not checked",
    "scaled": "scaled by factors that only the graph can make up for",
    "recomputed": "changed in a way that folding constants can explain, which was not checked",
    "shuffled": "as the same numbers in an order that only the graph can explain",
}
_ORDER = (
    "survived",
    "doubtful",
    "cut",
    "idle",
    "unread",
    "unfound",
    "untraced",
    "lost",
    "new",
    "changed",
)
_REMARKS = {
    "cut": "only some of their rows are found",
    "idle": "on one side only: integers such as counters, or all 0 or 1",
    "unread": "their values cannot be read",
    "unfound": "not found, but the other side has weights that cannot be read",
    "untraced": "on one side only, but the model's may be folded from the file's",
    "lost": "only in BEFORE",
    "new": "only in AFTER",
}


class TensorDiffResult(DiffResult):
    def __init__(self, compared: WeightComparison) -> None:
        self._compared = compared

    @property
    def verdict(self) -> str:
        return self._compared.verdict

    def to_json(self) -> Json:
        """The lists of a diff of graphs are there, and empty."""
        lists = "inputs outputs state sizes shrunk conditions matches differences undecided"
        empty: Json = {key: [] for key in lists.split()}
        weights = [_outcome_json(self._compared, outcome) for outcome in self._compared.outcomes]
        return {"schema": 1, "verdict": self.verdict, **empty, "weights": weights}

    def _lines(self, style: TextStyle) -> Iterator[str]:
        return tensor_diff_lines(self._compared, style)


def _kind(compared: WeightComparison, outcome: WeightOutcome) -> str:
    if outcome.kind != "alone":
        return outcome.kind
    return "lost" if outcome.weight.side == compared.source else "new"


def _ways(compared: WeightComparison, outcome: WeightOutcome) -> list[str]:
    ways = {way for link in outcome.links for way in link.ways}
    for link in outcome.links:
        if link.wide and len(link.wide[2]) < link.wide[1] and outcome.kind != "cut":
            ways.add("split" if link.wide[0] == compared.source else "packed")
    return [way for way in _WAYS if way in ways]


def _rounding(outcome: WeightOutcome) -> tuple[str, float] | None:
    """The storage that has moved its numbers, and their RMS error."""
    found = [
        link.relation.closeness for link in outcome.links if link.relation.closeness.is_rounded
    ]
    worst = max(found, key=lambda one: one.error, default=None)
    return (storage_name(*worst.coarsest), worst.error) if worst and worst.coarsest else None


def tensor_diff_lines(compared: WeightComparison, style: TextStyle) -> Iterator[str]:
    for word, trace in zip(("before", "after"), compared.traces):
        yield f"{word:8}{heading(trace, style)}"
        for notice in trace.model.notices:
            yield from [f"{'':8}{safe(notice.message)}"] * (notice.code == "missing-weights")
    groups: defaultdict[tuple[str, bool, str, str], list[WeightOutcome]] = defaultdict(list)
    for outcome in compared.outcomes:
        kind, storage = _kind(compared, outcome), (_rounding(outcome) or ("",))[0]
        how = ", ".join([_WAYS[way] for way in _ways(compared, outcome)])
        key = (kind, True, "", "") if kind == "changed" else (kind, outcome.is_fault, how, storage)
        groups[key].append(outcome)
    yield ""
    for key in sorted(groups, key=lambda key: (_ORDER.index(key[0]), *key[1:])):
        yield from _group_lines(compared, groups[key], *key, style)
    yield from ("", *style.wrapped(_verdict_line(compared, style)))


def _group_lines(
    compared: WeightComparison,
    group: Sequence[WeightOutcome],
    kind: str,
    is_fault: bool,
    how: str,
    storage: str,
    style: TextStyle,
) -> Iterator[str]:
    parts = [_REMARKS.get(kind, ""), how]
    if storage:
        error = max([found[1] for one in group if (found := _rounding(one))])
        parts.append(f"rounded to {storage} (up to {percent(error)} RMS error)")
    is_tuned = not all(
        link.relation.holds or link.is_unexplained for one in group for link in one.links
    )
    if kind == "doubtful" and is_tuned:
        parts.append("further than plain rounding goes, as a quantiser that tunes its codes does")
    if kind in ("lost", "new") and is_fault:
        parts.append("though both have those of like layers")
    text = ", ".join(filter(None, parts)) or ("as they are" if kind == "survived" else "")
    role = "error" if is_fault else "fix" if kind == "survived" else "assumed"
    yield f"{style(role, f'{kind:9}')}{len(group):>6,}  {text}".rstrip()
    if kind == "changed":
        lines = [*_change_lines(compared, group)]
        most, noun = 2 * _MOST_CHANGES, "change"
        left = (len(lines) - most) // 2
    else:
        names = numbered_groups([outcome.weight.name for outcome in group])
        lines = [style("faint", elided(name, _WIDEST_NAME)) for name, _ in names]
        most, noun = _MOST_NAMES if kind in ("survived", "idle") else _MOST_LOST, "tensor"
        left = sum([count for _, count in names[most:]])
    more = [style("faint", f"and {plural(left, f'more {noun}')}")] * (left > 0)
    yield from (f"{'':17}{line}" for line in (*lines[:most], *more))


def _change_lines(compared: WeightComparison, group: Sequence[WeightOutcome]) -> Iterator[str]:
    for link in dict.fromkeys(link for outcome in group for link in outcome.links):
        before, after = (
            elided(safe(one.name), _WIDEST_NAME) for one in _before_first(compared, link.weights)
        )
        yield before if before == after else f"{before}  ->  {after}"
        yield f"  {_change_text(compared, link)}"


def _before_first(compared: WeightComparison, pair: Sequence[_Item]) -> Sequence[_Item]:
    """From the source first, to BEFORE first."""
    return pair[::-1] if compared.source else pair


def _change_text(compared: WeightComparison, link: WeightLink) -> str:
    found, witness = link.relation, link.relation.witness
    if link.fault == "shape":
        shapes = [shape_text(one.shape) for one in _before_first(compared, link.weights)]
        return "it is {} before and {} after".format(*shapes)
    if link.fault == "unrelated":
        return "it has the same name and shape, and other numbers"
    if link.fault == "scaled" and found.scale is not None:
        factors = found.scale[found.wrong_rows] ** (-1 if compared.source else 1)
        span = " to ".join(dict.fromkeys(f"{one:.4g}" for one in (factors.min(), factors.max())))
        if len(factors) == len(found.scale):
            return f"it is scaled by {span}"
        return (
            f"it is scaled by {span} in {plural(len(factors), 'row')} (row {found.wrong_rows[0]})"
        )
    if witness is None:
        return f"its codes have steps of {found.closeness.step:.4g}, which is too coarse for it"
    if link.fault in ("batch-norm", "weight-norm"):
        norm = link.fault.replace("-", " ")
        return (
            f"the factor of its {norm} is not in {plural(found.misfits, 'row')}: "
            f"row {witness.index[0]} needs {witness.before:.6g} and has {witness.after:.6g}"
        )
    before, after = _before_first(compared, (witness.before, witness.after))
    verb = "differs" if found.misfits == 1 else "differ"
    folded = ", with the batch norm folded" * ("batch-norm" in link.ways and not link.rows)
    folded += ", with the two biases added" * ("summed" in link.ways)
    factor = found.witness_scale ** (-1 if compared.source and found.witness_scale else 1)
    scaled = f", in a row that is scaled by {factor:.4g}" * (abs(factor - 1) > _NOTABLE_FACTOR)
    return (
        f"{found.misfits:,} of {plural(link.count, 'number')} {verb}{folded}: "
        f"{list_text(witness.index)} is {before:.6g} before and {after:.6g} after{scaled}"
    )


def _verdict_line(compared: WeightComparison, style: TextStyle) -> str:
    counts = Counter(
        _kind(compared, outcome) for outcome in compared.outcomes if not outcome.weight.side
    )
    total, survived = counts.total(), counts["survived"]
    if compared.verdict == "different":
        faults = Counter(
            _kind(compared, outcome) for outcome in compared.outcomes if outcome.is_fault
        )
        lines = joined([f"{count:,} {kind}" for kind, count in faults.items()])
        kept = f"{survived:,} of {plural(total, 'tensor')} survived"
        return f"{style('error', 'different')}: {lines}; {kept}"
    rest = [f"{counts[kind]:,} {kind}" for kind in _ORDER[1:] if counts[kind]]
    return (
        f"{style('warning', 'undecided')}: {survived:,} of {plural(total, 'tensor')} survived"
        + f" ({', '.join(rest)})" * bool(rest)
        + "; without a graph, how they are used cannot be compared"
    )


def _outcome_json(compared: WeightComparison, outcome: WeightOutcome) -> Json:
    names: list[list[str]] = [[], []]
    names[outcome.weight.side] = [outcome.weight.name]
    names[1 - outcome.weight.side] = [
        *dict.fromkeys(link.weights[1].name for link in outcome.links)
    ]
    before, after = _before_first(compared, names)
    storage, error = _rounding(outcome) or (None, None)
    is_changed = outcome.kind == "changed"
    return {
        "fate": _kind(compared, outcome),
        "before": before,
        "after": after,
        "ways": _ways(compared, outcome),
        "storage": storage,
        "error": error,
        "is_fault": outcome.is_fault,
        "message": _change_text(compared, outcome.links[0]) if is_changed else None,
    }
