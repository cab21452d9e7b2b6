"""Separates the ops that work on the data from the auxiliary ops, and puts those back at the end.

An op is auxiliary if it reads only weights and sizes. In a model with attention, so is one that
reads only integer inputs: it makes a mask or positions. Auxiliary ops are ignored while blocks are
found and folded. Otherwise the first layer would differ from the rest, since an exporter puts there
all that the layers share.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tracer.analyses.outline.block import CONTAINERS, NO_TRAITS, Block
from tracer.analyses.outline.parts import LAYERS, BlockPart, Level, Signatures
from tracer.analyses.outline.roles import is_fixed, role_of, traits_of
from tracer.analyses.outline.weights import given_weights
from tracer.engine.record import Trace
from tracer.facts.fact import Fact
from tracer.ir.constant import Constant
from tracer.ir.graph import Node
from tracer.meanings.attention import Attention
from tracer.meanings.creation import ShapeOf, Sizes
from tracer.meanings.elementwise import Copy
from tracer.meanings.quantization import DynamicQuantize
from tracer.meanings.reduce import Softmax
from tracer.meanings.state import ReadState, WriteState
from tracer.steps.graph import all_read
from tracer.steps.record import Ref, Step, TracedBody, Visit, visits_of

_KINDS = LAYERS | {"norm", "activation", "softmax", "pool", "resize", "add", "concat"}
_WEIGHTED = {"conv", "dense", "lookup", "recurrent"}
_ALWAYS_SHOWN = {"attention", "softmax", "recurrent"}
_MOST_WAITED_FOR = 16  # an op that reads the sizes of more parts than this is not auxiliary


class OpFlow:
    """What is known so far of the ops and tensors of all bodies."""

    def __init__(self, trace: Trace, signatures: Signatures) -> None:
        self.trace, self.signatures = trace, signatures
        self.fixed = given_weights(trace)  # grows by weights that ops compute or read
        self.aside: set[Ref] = set()  # weights, sizes, masks and positions
        self.auxiliary: dict[Visit, Sequence[Visit]] = {}  # each with the others that it reads
        self.tables: set[Constant | Ref] = set()  # of the look-ups so far
        self.inputs = {*trace.main.inputs}
        self.has_state = WriteState in trace.kinds()
        changing = [one for one in trace.graph.state if one.written] if self.has_state else []
        self.state_reads = {step for one in changing for step in one.readers}
        self.has_scales = DynamicQuantize in trace.kinds()
        if {Attention, Softmax} & trace.kinds():
            ids = [ref for ref in trace.main.inputs if ref.fact.dtype in ("int32", "int64", "bool")]
            self.aside.update(ids)
        self._shapes: dict[int, int] = {}

    def shape_signature(self, fact: Fact) -> int:
        """A shape's signature. All symbolic sizes are equal here: each layer's cache may have its
        own.
        """
        if (signature := self._shapes.get(id(fact))) is None:
            sizes = [size if type(size) is int else None for size in fact.shape or ()]
            signature = self._shapes[id(fact)] = self.signatures[*sizes]
        return signature


class BodyFlow:
    """One body with its calls inlined. `level` has a part for each op on the data."""

    def __init__(
        self, flow: OpFlow, body: TracedBody, with_bodies: Callable[[Visit], BlockPart]
    ) -> None:
        self.level = Level([], [], {})
        self._flow, self._with_bodies = flow, with_bodies
        self._parts: dict[Ref | None, int] = {}  # the part that makes each tensor of data
        self._waits: dict[Ref | Visit | None, tuple[int, ...]] = {}  # parts that must run first
        self._auxiliary: dict[Ref | None, Visit] = {}
        self._unplaced: dict[Visit, int] = {}
        self._holders: dict[Visit, BlockPart] = {}
        self._places: dict[Visit, int] = {}
        self._by_node: dict[Node, Visit] = {}
        self._touches: dict[Ref, list[Visit]] = {}
        self._outside = 0
        visits = [*_inlined(body)]
        if any(visit.node.after for visit in visits):
            self._by_node = {visit.node: visit for visit in visits}
        for visit in visits:
            self._add(visit)

    def _add(self, visit: Visit) -> None:
        """Makes a part for one op, or sets it aside as auxiliary. This runs for every op."""
        flow, parts = self._flow, self._parts
        fixed, aside = flow.fixed, flow.aside
        inputs, holder = visit.inputs, None
        if visit.bodies and _is_call(visit):
            inputs = all_read(visit)
        elif visit.bodies:
            holder = self._holders[visit] = self._with_bodies(visit)
            inputs = _read_within(visit)
        elif not inputs and visit.outputs and visit.outputs[0] in flow.inputs:
            self._set_aside(visit, (), ())
            return
        data: list[Ref] = []
        needs: list[Visit] = []
        waits: tuple[int, ...] = ()
        is_constant = True
        for ref in inputs:
            if ref is None:
                continue
            if auxiliary := self._auxiliary.get(ref):
                needs.append(auxiliary)
            if more := self._waits.get(ref):
                waits = more if not waits or waits == more else (*{*waits, *more},)
            if ref in parts:
                data.append(ref)
            elif ref.origin is None or ref.constant or ref in fixed:
                continue
            elif ref not in aside and ref.fact.contents is None:
                data.append(ref)
            is_constant = False
        if self._by_node or flow.has_state:
            waits = self._with_ordering(visit, needs, waits)
            if not flow.state_reads.isdisjoint(visit.steps):
                is_constant = fixed.issuperset(visit.outputs)
        if data and not holder and (unread := _only_measured(visit, data)):
            waits = (*{*waits, *[parts[ref] for ref in unread if parts.get(ref, -1) >= 0]},)
            data = [ref for ref in data if ref not in unread]
        is_shown = data or len(waits) > _MOST_WAITED_FOR or (holder and holder.has_layer)
        if not is_shown and not self._starts_data(visit, is_constant):
            self._set_aside(visit, needs, waits)
            made = [ref for ref in visit.outputs if ref]
            aside.update(made)
            for ref in made if waits else ():
                self._waits[ref] = waits
            if is_constant or (fixed and self._is_of_weights(visit)):
                fixed.update(made)
            return
        part = holder or self._part(visit)
        part.needs, level, place = needs, self.level, len(self.level.parts)
        level.parts.append(part)
        sources = [parts[ref] if ref in parts else self._entering(ref) for ref in data]
        level.sources.append([*dict.fromkeys(sources)] if len(sources) > 1 else sources)
        if waits:
            level.after[place] = [*waits]
        self._places[visit] = place
        for ref in visit.outputs:
            parts[ref] = place
        if flow.has_scales and part.role == "move" and len(visit.outputs) > 1:
            for ref in visit.outputs:  # the scale and the zero point that it chose
                if ref and ref.fact.shape == ():
                    self._waits[ref] = (parts.pop(ref),)
                    fixed.add(ref)

    def _is_of_weights(self, visit: Visit) -> bool:
        """Whether an op only picks from weights, as a loop does for each layer."""
        first, result = (next(iter(refs), None) for refs in (visit.inputs, visit.outputs))
        if first not in self._flow.fixed or not result or result.fact.contents:
            return False
        return role_of(visit.steps, self._flow.fixed)[0] == "move"

    def _entering(self, ref: Ref) -> int:
        """Gives a negative number to a tensor that comes from outside the body."""
        self._outside -= 1
        self._parts[ref] = self._outside
        return self._outside

    def _set_aside(self, visit: Visit, needs: Sequence[Visit], waits: tuple[int, ...]) -> None:
        self._flow.auxiliary[visit], self._unplaced[visit] = needs, len(self._unplaced)
        self._waits[visit] = waits
        for ref in visit.outputs:
            self._auxiliary[ref] = visit

    def _starts_data(self, visit: Visit, is_constant: bool) -> bool:
        """Whether an op that reads no data is a layer all the same, as a look-up of tokens is."""
        if not visit.outputs or not (result := visit.outputs[0]) or result.fact.contents:
            return False
        role, step = role_of(visit.steps, self._flow.fixed)
        if step is None:
            return not visit.bodies and not (is_constant and visit.inputs)
        if role in _ALWAYS_SHOWN:
            return True
        if is_constant:
            return step.meaning.varies and not (result.fact.held or role == "move")
        if role == "dense":  # positions times frequencies is a product too
            return all(
                sum([n != 1 for n in ref.fact.shape or ()]) > 1 for ref in self._weights(step)
            )
        return role in LAYERS

    def _weights(self, step: Step) -> list[Ref]:
        return [ref for ref in step.operands if is_fixed(ref, self._flow.fixed)]

    def _part(self, visit: Visit) -> BlockPart:
        flow, steps = self._flow, visit.steps
        role, main = role_of(steps, flow.fixed)
        if role == "move" or main is None:
            signature = flow.signatures[visit.node.op]
            return BlockPart("op", (), visit, NO_TRAITS, "", None, 0, 0, role, signature, visit)
        traits, has_layer = traits_of(role, main, steps, flow.fixed), role in LAYERS
        weights = [_source(ref) for ref in self._weights(main)] if role in _WEIGHTED else []
        if role == "lookup":
            flow.tables.update(weights[:1])
        elif role == "dense" and not flow.tables.isdisjoint(weights):
            traits = {**traits, "tied": True}
        sized = [*main.results[:1], *(main.operands[:2] if has_layer else ())]
        shapes = [flow.shape_signature(ref.fact) for ref in sized]
        signature = flow.signatures[visit.node.op, *traits.items(), *shapes]
        kind = role if role in _KINDS else "op"
        part = BlockPart(kind, (), visit, traits, "", None, 0, 0, role, signature, visit, has_layer)
        part.weights = weights[0] if weights else None
        return part

    def _with_ordering(
        self, visit: Visit, needs: list[Visit], waits: tuple[int, ...]
    ) -> tuple[int, ...]:
        """Adds the ops that must come first, by a control edge or by using the same variable."""
        earlier = [self._by_node[node] for node in visit.node.after if node in self._by_node]
        for step in visit.steps if self._flow.has_state else ():
            if isinstance(step.meaning, ReadState | WriteState):
                touches = self._touches.setdefault(step.operands[0], [visit])
                if isinstance(step.meaning, WriteState):
                    earlier, touches[:] = earlier + touches, [visit]
                else:
                    earlier.append(touches[0])
                    touches.append(visit)
        for one in earlier:
            if one in self._places:
                waits = (*waits, self._places[one])
            elif one in self._unplaced:
                needs.append(one)
                waits = (*waits, *self._waits[one])
        return (*{*waits},) if earlier else waits

    def with_auxiliary(self, parts: list[BlockPart]) -> list[Block]:
        """The finished blocks, with each auxiliary op put ahead of the first op that needs it."""
        top = Block("body", parts)
        stack: list[tuple[Block, Iterator[Block], list[Block]]] = [(top, iter(parts), [])]
        holders = {*self._holders.values()}
        while stack:
            around, rest, done = stack[-1]
            for block in rest:
                if (
                    isinstance(block, BlockPart)
                    and block.needs
                    and (run := self._place_auxiliary(block.needs))
                ):
                    if block.op and around.kind not in CONTAINERS:
                        done.append(run)
                    else:
                        block.blocks = [run, *(block.blocks or [Block("op", (), block.op)])]
                        block.kind, block.op = "ops" if block.kind == "op" else block.kind, None
                        holders.add(block)
                done.append(block)
                if block.blocks and block not in holders:
                    stack.append((block, iter(block.blocks), []))
                    break
            else:
                around.blocks = stack.pop()[2]
        return [*top.blocks, *filter(None, [self._place_auxiliary([*self._unplaced])])]

    def _place_auxiliary(self, needs: Sequence[Visit]) -> Block | None:
        """A block of the auxiliary ops that `needs` depend on, and that are not placed yet."""
        found, pending = [], [*needs]
        for visit in pending:
            if (place := self._unplaced.pop(visit, None)) is not None:
                found.append((place, visit))
                pending += self._flow.auxiliary[visit]
        leaves = [self._auxiliary_block(visit) for _, visit in sorted(found)]
        if len(leaves) < 2:
            return leaves[0] if leaves else None
        kinds = {leaf.kind for leaf in leaves}
        return Block(kinds.pop() if len(kinds) == 1 else "shapes", leaves)

    def _auxiliary_block(self, visit: Visit) -> Block:
        if not (visit.inputs or visit.steps or visit.bodies) and visit.outputs:
            return Block("input", (), visit)
        kind = "weights" if visit.outputs and visit.outputs[0] in self._flow.fixed else "shapes"
        if holder := self._holders.get(visit):
            return Block(kind, [Block(kind, (), one.op) for one in holder.walk() if one.op])
        return Block(kind, (), visit)


def _source(ref: Ref) -> Constant | Ref:
    """The constant that some weights are computed from. Failing that, their own tensor."""
    first = ref
    while first.step and first.step.operands:
        first = first.step.operands[0]
    return first.constant or ref


def _is_call(visit: Visit) -> bool:
    is_once = len(visit.bodies) == 1 and visit.bodies[0].runs == 1
    return is_once and all(type(step.meaning) is Copy for step in visit.steps)


def _inlined(body: TracedBody) -> Iterator[Visit]:
    """A body's ops with calls inlined. The call itself follows its ops, and passes on their
    results.
    """
    for visit in body.visits:
        if visit.bodies and _is_call(visit):
            yield from _inlined(visit.bodies[0])
        if not visit.is_constant:
            yield visit


def _read_within(visit: Visit) -> list[Ref]:
    """What an op and the ops of its bodies read from outside."""
    visits = [visit, *[one for body in visit.bodies for one in visits_of(body)]]
    inner = {*visits}
    made = {ref for one in visits if not one.is_constant for ref in one.outputs}
    read = dict.fromkeys([ref for one in visits for ref in all_read(one)])
    return [ref for ref in read if ref not in made and not (ref.step and ref.step.site in inner)]


def _only_measured(visit: Visit, data: Sequence[Ref]) -> Sequence[Ref]:
    """The operands of which an op takes only the shape or the type, as an assertion does."""
    steps, result = visit.steps, visit.outputs[0] if visit.outputs else None
    if not steps and not result:
        return data
    if len(steps) == 1 and len(data) == 1 and data[0] in steps[0].operands:
        return data if type(steps[0].meaning) is ShapeOf else ()
    if not result or not (result.step or result.fact.contents):  # its rule gave up
        return ()
    read = {
        ref for one in steps if type(one.meaning) not in (ShapeOf, Sizes) for ref in one.operands
    }
    return [ref for ref in data if ref not in read]
