"""What can be said of one attention: its heads, its mask, its positions and its cache."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tracer.analyses.outline.block import Traits
from tracer.analyses.outline.flow import Flow
from tracer.analyses.outline.normal import Recogniser
from tracer.analyses.outline.parts import Part
from tracer.analyses.outline.roles import Found, contracted, is_fixed, known
from tracer.dims import Dim, product, unknown_cause
from tracer.meanings.attention import Attention, Rotary
from tracer.meanings.contract import Einsum, MatMul
from tracer.meanings.reduce import Softmax
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.state import ReadState
from tracer.meanings.views import quotient
from tracer.meanings.window import Conv
from tracer.steps.record import Ref, Step, Visit

_WRITES = {"Concat", "WriteCache", "Paste", "ScatterND", "ScatterElements", "ScatterSlabs"}
_CARRIES = {"Copy", "Cast", "Gather", "Slice", "Split", "Unstack", "Dequantize", "Choose"}
_FOR_THE_PASSES = {"Concat", "BroadcastTo", "Tile", "Einsum"}


def attention_traits(
    members: Sequence[Part], core: Sequence[Part], sign: int, flow: Flow, recogniser: Recogniser
) -> Traits:
    """`sign` is equal for attentions of like ops on like shapes."""
    steps, middle = _steps(members), _steps(core)
    extras = [
        ref
        for step in middle
        if not step.is_move and not isinstance(step.meaning, MatMul | Einsum)
        for ref in (step.operands[3:] if type(step.meaning) is Attention else step.operands)
        if ref.fact.size != 1 and ref.fact.contents is None and _is_mask(ref, flow, recogniser)
    ]
    names = {type(step.meaning).__name__ for step in steps}
    found = _sizes(steps, middle, flow.fixed) | _read(steps)
    if extras or names & _FOR_THE_PASSES:
        found |= recogniser.traits((sign, *map(recogniser.sign, extras)), _ops(members), _read)
    heads, sharing = found.get("heads"), found.pop("sharing", 1)
    if isinstance(heads, int) and isinstance(sharing, int) and sharing > 1 and heads % sharing == 0:
        found["kv_heads"] = heads // sharing
    if names & _WRITES and any(_writes_cache(step, flow) for step in steps):
        found["cache"] = True
    elif _is_across(steps, middle, flow.fixed):
        found["cross"] = True
    return found


def _ops(parts: Sequence[Part]) -> list[Visit]:
    return [one.op for part in parts for one in part.walk() if one.op]


def _steps(parts: Sequence[Part]) -> list[Step]:
    return [step for op in _ops(parts) for step in op.steps]


def _is_mask(ref: Ref, flow: Flow, recogniser: Recogniser) -> bool:
    return ref in flow.aside or is_fixed(ref, flow.fixed) or ref.visit in recogniser.early


def _products(steps: Sequence[Step], fixed: Collection[Ref]) -> tuple[list[Step], list[Step]]:
    """Those of data with data, and the projections."""
    products = [one for one in steps if isinstance(one.meaning, MatMul | Einsum | Conv)]
    products = [one for one in products if len(one.operands) > 1 and one.results]
    dense = [one for one in products if any(is_fixed(ref, fixed) for ref in one.operands[:2])]
    return [one for one in products if one not in dense], dense


def _sizes(steps: Sequence[Step], middle: Sequence[Step], fixed: Collection[Ref]) -> Found:
    """The heads are as many as the layer after them takes in, or else those of four axes."""
    size: Dim | None
    width: Dim | None = None
    if last := next((one for one in middle if type(one.meaning) is Attention), None):
        rows, value = (last.operands[at].fact.shape or () for at in (0, 2))
        size, width = rows[-1] if rows else None, value[-1] if value else None
    elif len(products := _products(middle, fixed)[0]) > 1:
        first, last = products[0], products[-1]
        size, rows = contracted(first), first.results[0].fact.shape or ()
        mixed, keys = last.results[0].fact.shape, contracted(last)
        if mixed and rows and keys is not None and product(rows) != 0:
            width = quotient(product(mixed) * keys, product(rows))
        rows = rows if type(first.meaning) is MatMul else ()
    else:
        return {}
    heads = rows[1] if len(rows) == 4 else None
    after = _products(steps[steps.index(last) :], fixed)[1]
    if (
        after
        and isinstance(width, int)
        and width
        and isinstance(whole := contracted(after[0]), int)
    ):
        counted = quotient(whole, width)
        heads = counted if heads is None or counted != 1 else heads if heads == 1 else None
    return known({"heads": heads, "head_size": size})


def _read(steps: Sequence[Step]) -> Found:
    """What the steps say as they are."""
    found: dict[str, object] = {}
    for step in steps:
        meaning = step.meaning
        if type(meaning) is Rotary or (type(meaning) is ShapeOnly and "rotary" in meaning.name):
            found["rotary"] = True
        elif type(meaning).__name__ == "LinearAttention":
            found["linear"] = True
        elif isinstance(meaning, Attention):
            query, key = (ref.fact.shape or () for ref in step.operands[:2])
            if meaning.grouped and len(query) > 2 and len(key) > 2 and key[-3] != 0:
                found["sharing"] = quotient(query[-3], key[-3])
            if meaning.ahead == 0 and (type(meaning) is Attention or _ends_at_query(step)):
                found["causal"] = True
                found["window"] = meaning.behind is not None and meaning.behind + 1
    return known(found)


def _ends_at_query(step: Step) -> bool:
    """The normal form writes any band of keys as one that ends at `start` past the query."""
    assert isinstance(step.meaning, Attention)
    start = dict(zip(step.meaning.extras, step.operands[3:])).get("start")
    queries, keys = ((ref.fact.shape or (0, 0))[-2] for ref in step.operands[:2])
    return start is None or start.fact.contents == (keys - queries,)


def _writes_cache(step: Step, flow: Flow) -> bool:
    """Whether it adds rows to a tensor that the caller hands over, or that a variable keeps."""
    if type(step.meaning).__name__ not in _WRITES or len(step.operands) < 2:
        return False
    ref = step.operands[0]
    if len(ref.fact.shape or ()) < 3:
        return False
    while (maker := ref.step) and (maker.is_move or type(maker.meaning).__name__ in _CARRIES):
        ref = maker.operands[type(maker.meaning).__name__ == "Choose"]
    if maker:
        return type(maker.meaning) is ReadState and flow.has_state
    return ref in flow.inputs


def _is_across(steps: Sequence[Step], middle: Sequence[Step], fixed: Collection[Ref]) -> bool:
    """Whether the projections read sequences of different lengths."""
    anchor = next((one for one in middle if isinstance(one.meaning, Attention | Softmax)), None)
    ahead = _products(steps[: steps.index(anchor)], fixed)[1] if anchor else []
    lengths = set()
    for step in ahead:
        data = step.operands[is_fixed(step.operands[0], fixed)].fact.shape
        summed = contracted(step)
        if not data or not isinstance(summed, int) or not summed:
            return False
        length = quotient(product(data), summed)
        lengths.add(0 if length is None else length)
    return len(lengths) == 2 and 0 not in lengths and not any(map(unknown_cause, lengths))
