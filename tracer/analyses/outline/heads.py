"""The traits of one attention: its heads, its mask, its positions and its cache."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from tracer.analyses.outline.block import Traits
from tracer.analyses.outline.flow import OpFlow
from tracer.analyses.outline.normal import Recogniser
from tracer.analyses.outline.parts import BlockPart
from tracer.analyses.outline.roles import FoundTraits, contracted, is_fixed, known
from tracer.dims import Dim, product, unknown_cause
from tracer.ir.order import reach
from tracer.meanings.attention import Attention, Rotary
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.reduce import Softmax
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.views import quotient
from tracer.meanings.window import Conv
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step, Visit

_WRITES = {"Concat", "WriteCache", "Paste", "ScatterND", "ScatterElements", "ScatterSlabs"}
_CARRIES = {"Copy", "Cast", "Gather", "Slice", "Split", "Unstack", "Dequantize", "Choose"}
_FURTHEST = 20  # steps of a convolution and a norm
# These may be pieces of a rotary embedding or of shared heads, which only the passes recognise.
_FOR_THE_PASSES = {"Concat", "BroadcastTo", "Tile", "Einsum"}


def attention_traits(
    members: Sequence[BlockPart],
    core: Sequence[BlockPart],
    signature: int,
    flow: OpFlow,
    recogniser: Recogniser,
) -> Traits:
    """`core` has the parts from product to product. Attentions with one `signature` are alike."""
    steps, middle = _steps(members), _steps(core)
    masks = [
        ref
        for step in steps
        if type(step.meaning) is Pointwise or type(step.meaning) is Attention
        for ref in step.operands
        if _is_table(ref, flow, recogniser)
    ]
    names = {type(step.meaning).__name__ for step in steps}
    found = _head_sizes(steps, middle, flow.fixed) | _stated_traits(steps)
    if masks or names & _FOR_THE_PASSES:
        fused = [repr(step.meaning) for step in middle if type(step.meaning) is Attention]
        key = signature, *fused, *map(recogniser.signature, masks)
        found |= recogniser.traits(key, _ops(members), _normal_form_traits)
    heads, sharing = found.get("heads"), found.pop("sharing", 1)
    if isinstance(heads, int) and isinstance(sharing, int):
        sharing = max([sharing, *[_copies(step, heads) for step in steps]])
        if sharing > 1 and heads % sharing == 0:
            found["kv_heads"] = heads // sharing
    if names & _WRITES and any(_writes_cache(step, flow) for step in steps):
        found["cache"] = True
    elif _is_cross(steps, middle, flow):
        found["cross"] = True
    return found


def _ops(parts: Sequence[BlockPart]) -> list[Visit]:
    return [one.op for part in parts for one in part.walk() if one.op]


def _steps(parts: Sequence[BlockPart]) -> list[Step]:
    return [step for op in _ops(parts) for step in op.steps]


def _is_table(ref: Ref, flow: OpFlow, recogniser: Recogniser) -> bool:
    """Whether a tensor may be a mask or a table of angles: a matrix not made from data."""
    if len(shape := ref.fact.shape or ()) < 2 or 1 in shape[-2:]:
        return False
    return ref in flow.aside or is_fixed(ref, flow.fixed) or ref.visit in recogniser.early


def _products(steps: Sequence[Step], fixed: Collection[Ref]) -> tuple[list[Step], list[Step]]:
    """The products of data with data, and the products of data with weights."""
    products = [one for one in steps if isinstance(one.meaning, MatMul | Einsum | Conv)]
    products = [one for one in products if len(one.operands) > 1 and one.results]
    dense = [one for one in products if any(is_fixed(ref, fixed) for ref in one.operands[:2])]
    return [one for one in products if one not in dense], dense


def _core_products(middle: Sequence[Step], fixed: Collection[Ref]) -> list[Step]:
    """The products that give and apply the scores. With learned queries the first has weights."""
    products, dense = _products(middle, fixed)
    return products if len(products) > 1 else dense[:1] + products


def _head_sizes(
    steps: Sequence[Step], middle: Sequence[Step], fixed: Collection[Ref]
) -> FoundTraits:
    """The number of heads and their size.

    The heads are counted from the width that the output projection takes. Without one, they are
    axis 1 of a tensor of rank 4.
    """
    size: Dim | None
    width: Dim | None = None
    if last := next((one for one in middle if type(one.meaning) is Attention), None):
        rows, value = (last.operands[at].fact.shape or () for at in (0, 2))
        size, width = rows[-1] if rows else None, value[-1] if value else None
    elif len(products := _core_products(middle, fixed)) > 1:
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


def _stated_traits(steps: Sequence[Step]) -> FoundTraits:
    """The traits that the steps' meanings state directly."""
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


def _copies(step: Step, heads: int) -> int:
    """n, if a step repeats (batch, heads/n, 1, keys, size) n times to make the heads; else 1."""
    if type(step.meaning).__name__ not in ("BroadcastTo", "Tile") or not step.results:
        return 1
    old, new = (ref.fact.shape or () for ref in (step.operands[0], step.results[0]))
    for axis in (2, 3) if len(old) == len(new) == 5 else ():
        if old[axis] == 1 and type(count := new[axis]) is int and new[axis - 1] * count == heads:
            return count
    return 1


def _mask_traits(normal: StepGraph) -> FoundTraits:
    """Reads "causal" and "window" from the mask, where the passes could not form one attention."""
    from tracer.steps.passes.cases import cases_of
    from tracer.steps.passes.idioms import operands_of
    from tracer.steps.passes.masks import hidden_where_false, mask_of
    from tracer.steps.passes.rewriting import Pass, Rewriter

    graph, masks = Rewriter(normal, Pass("", ())), []
    products = [one for one in normal.steps if isinstance(one.meaning, MatMul | Einsum)]
    scored = reach([ref for one in products for ref in one.results], normal.followers)
    for step in normal.steps:
        if type(step.meaning) is Attention and "mask" in step.meaning.extras:
            masks.append(step.operands[3])
        elif type(step.meaning) is Softmax:
            scores = normal.root(step.operands[0])
            masks += [scores, *operands_of(graph, scores, "add")]
        elif step.results and scored.intersection(operands_of(graph, step.results[0], "where")):
            masks.append(step.results[0])
    for ref in masks:
        shape, cases = graph.shape(ref) or (), cases_of(graph, ref)
        mask = mask_of(hidden_where_false(cases), shape) if cases and len(shape) > 1 else None
        if mask and mask.high is not None and mask.high in (0, shape[-1] - shape[-2]):
            return known(
                {"causal": True, "window": mask.low is not None and mask.high - mask.low + 1}
            )
    return {}


def _normal_form_traits(normal: StepGraph) -> FoundTraits:
    found = _stated_traits(normal.steps)
    return found if "causal" in found else found | _mask_traits(normal)


def _ends_at_query(step: Step) -> bool:
    """Whether each query sees the keys up to its own position.

    The normal form writes every band of keys as one that ends `start` places after the query.
    """
    assert isinstance(step.meaning, Attention)
    start = dict(zip(step.meaning.extras, step.operands[3:])).get("start")
    queries, keys = ((ref.fact.shape or (0, 0))[-2] for ref in step.operands[:2])
    return start is None or start.fact.contents == (keys - queries,)


def _writes_cache(step: Step, flow: OpFlow) -> bool:
    """Whether it adds rows to a tensor that the caller hands over, or that a variable keeps."""
    if type(step.meaning).__name__ not in _WRITES or len(step.operands) < 2:
        return False
    ref = step.operands[0]
    if len(ref.fact.shape or ()) < 3:
        return False
    while (maker := ref.step) and (maker.is_move or _carries(maker)):
        ref = maker.operands[type(maker.meaning).__name__ == "Choose"]
    if maker:
        return maker in flow.state_reads
    return ref in flow.inputs


def _carries(step: Step) -> bool:
    name = type(step.meaning).__name__
    return name in _CARRIES or (name == "Concat" and len(step.operands) == 1)


def _is_cross(steps: Sequence[Step], middle: Sequence[Step], flow: OpFlow) -> bool:
    """Whether it is cross-attention: the projections read sequences of two lengths and origins."""
    fixed = flow.fixed
    mixing = [one for one in middle if type(one.meaning) is Attention] or _products(middle, fixed)[
        0
    ]
    ahead = _products(steps[: steps.index(mixing[-1])], fixed)[1] if mixing else []
    by_length: dict[Dim | None, list[Ref]] = {}
    for step in ahead if len(ahead) < 4 else ():
        data, summed = step.operands[is_fixed(step.operands[0], fixed)], contracted(step)
        is_positions = is_fixed(data, fixed) or data in flow.aside
        if is_positions or not data.fact.shape or not isinstance(summed, int) or not summed:
            return False
        by_length.setdefault(quotient(product(data.fact.shape), summed), []).append(data)
    if len(by_length) != 2 or any(one is None or unknown_cause(one) for one in by_length):
        return False
    first, second = ({*_near_sources(refs[0])} for refs in by_length.values())
    return first.isdisjoint(second)


def _near_sources(ref: Ref) -> Iterator[Ref]:
    """A tensor and its nearest sources. Keys may be the queries' own tensor, made shorter."""
    for _ in range(_FURTHEST):
        yield ref
        sources = [one for one in ref.step.operands if one.origin] if ref.step else []
        sources = [one for one in sources if not (one.constant or one.fact.contents)]
        if not sources:
            return
        ref = sources[0]
