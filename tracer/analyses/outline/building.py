"""Makes the outline of a trace: ops become layers, layers fill scopes, and scopes fold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tracer.analyses.outline.attention import find_attention
from tracer.analyses.outline.block import AUXILIARY, Block
from tracer.analyses.outline.flow import BodyFlow, OpFlow
from tracer.analyses.outline.folding import shortened
from tracer.analyses.outline.heads import attention_traits
from tracer.analyses.outline.layers import GLUE, find_mlps, with_layers_joined
from tracer.analyses.outline.normal import Recogniser
from tracer.analyses.outline.parts import BlockPart, Level, Places, Signatures
from tracer.analyses.outline.pieces import with_pieces_joined
from tracer.analyses.outline.record import Outline
from tracer.analyses.outline.roles import known
from tracer.analyses.outline.scopes import ScopePath, Scopes, common_prefix, scope_name
from tracer.analyses.outline.skips import nested
from tracer.engine.record import Trace
from tracer.steps.record import TracedBody, Visit


def outline_of(trace: Trace) -> Outline:
    return Outline(trace, Block("model", _OutlineBuilder(trace).blocks(trace.main, None)))


class _OutlineBuilder:
    """Runs the stages on each body of one trace."""

    def __init__(self, trace: Trace) -> None:
        self._signatures, self._scopes = Signatures(), Scopes()
        self._flow = OpFlow(trace, self._signatures)
        self._recogniser = Recogniser(self._flow)

    def blocks(self, body: TracedBody, outer: Visit | None) -> list[Block]:
        flow = BodyFlow(self._flow, body, self._with_bodies)
        self._note_early(flow.level)
        level = with_pieces_joined(flow.level, self._signatures, self._recogniser)
        level = self._with_attention_and_mlps(with_layers_joined(level, self._signatures))
        scopes = self._scopes.of_level(level, outer)
        common = _common_tables(level)
        named = [scope for place, scope in enumerate(scopes) if scope and place not in common]
        start = common_prefix(named) if len(named) > 1 else ()
        scopes = [() if at in common else scope[len(start) :] for at, scope in enumerate(scopes)]
        if not named:
            _name_by_ops(level.parts)
        return flow.with_auxiliary(self._scoped(level, scopes, common).parts)

    def _with_bodies(self, visit: Visit) -> BlockPart:
        """A loop or a branch: the blocks of its bodies, and then the op."""
        arms = [(body, self.blocks(body, visit)) for body in visit.bodies]
        inner = [one for _, blocks in arms for one in blocks if isinstance(one, BlockPart)]
        blocks = arms[0][1]
        runs = visit.bodies[-1].runs
        if len(arms) > 1:
            blocks = [_arm(body, some) for body, some in arms if some]
        kind = "branch" if runs is None else "body" if runs == 1 else "loop"
        traits = known({"runs": runs if kind == "loop" else None})
        signature = self._signatures[
            visit.node.op, *traits.items(), *[one.signature for one in inner]
        ]
        part = BlockPart(
            kind, [*blocks, Block("op", (), visit)], None, traits, signature=signature, anchor=visit
        )
        part.has_layer = any(one.has_layer for one in inner)
        part.role = kind if part.has_layer or kind == "loop" else "op"
        part.kind = "ops" if part.role == "op" else kind
        return part

    def _note_early(self, level: Level) -> None:
        """Notes the glue ops between the inputs and the first layer, which may make a mask."""
        early = self._recogniser.early
        for part, sources in zip(level.parts, level.sources):
            is_light = part.op and part.role in GLUE
            if is_light and all(one < 0 or level.parts[one].op in early for one in sources):
                early.update(filter(None, [part.op]))

    def _with_attention_and_mlps(self, level: Level) -> Level:
        taken: dict[int, int] = {}
        cores = find_attention(level, taken)
        mlps = find_mlps(level, taken)

        def make(leader: int, run: Places) -> BlockPart:
            anchor, members = level.parts[leader], [level.parts[one] for one in run]
            if leader in mlps:
                return self._signatures.layer("mlp", members, anchor, mlps[leader])
            part = self._signatures.layer("attention", members, anchor)
            anchor.kind = "op" if anchor.kind == "attention" else anchor.kind
            return part

        joined = level.joined([taken.get(one, one) for one in range(len(level.parts))], make)
        by_op = {level.parts[at].anchor: [level.parts[one] for one in cores[at]] for at in cores}
        for part in joined.parts:
            if part.kind == "attention":
                members = [one for one in part.blocks if isinstance(one, BlockPart)] or [part]
                core = [one for one in by_op[part.anchor] if one in members]
                part.traits = attention_traits(
                    members, core, part.signature, self._flow, self._recogniser
                )
                part.signature = self._signatures[part.signature, *sorted(part.traits.items())]
        return joined if taken else level

    def _scoped(
        self, level: Level, scopes: Sequence[ScopePath], first: Sequence[int] = ()
    ) -> Level:
        """Joins the parts of each call of a scope, unless other parts must run between them."""
        groups: defaultdict[str | int, Places] = defaultdict(list)
        for place, scope in enumerate(scopes):
            groups[scope[0] if scope else place].append(place)
        for key, run in [*groups.items()]:  # a sum and its norm are not worth a block
            if len(run) == 2 and not any(level.parts[one].has_layer for one in run):
                groups[key], groups[run[1]] = run[:1], run[1:]
        calls = [run for run in groups.values() if len(run) == 1]
        calls += [one for run in groups.values() if len(run) > 1 for one in level.calls(run)]
        ordered = sorted(calls, key=lambda run: run[-1])
        early = [at for at, run in enumerate(ordered) if run[0] in first] if first else ()
        runs, parts = level.runs(ordered, early), []
        for run in runs:
            own = common_prefix([scopes[one] for one in run])
            if len(run) == 1:
                part = level.parts[run[0]]
            else:
                inner = self._scoped(level.within(run), [scopes[one][len(own) :] for one in run])
                is_whole = len(inner.parts) == 1
                part = inner.parts[0] if is_whole else self._signatures.holder("scope", inner)
            part.name = ".".join(filter(None, [scope_name(own), part.name]))
            parts.append(part)
        level = nested(level.merged(runs, parts), self._span)
        return shortened(level, self._signatures)

    def _span(self, kind: str, level: Level) -> BlockPart:
        """One part for a residual block, a skip or a set of branches."""
        traits = known({"projection": kind == "projected"})
        kind = "residual" if traits else kind
        return self._signatures.holder(kind, shortened(level, self._signatures), traits)


def _arm(body: TracedBody, blocks: list[Block]) -> Block:
    is_auxiliary = all(one.kind in AUXILIARY for one in blocks)  # as a loop's condition may be
    return Block("shapes" if is_auxiliary else "body", blocks, name=body.graph.name)


def _common_tables(level: Level) -> list[int]:
    """The parts that make a mask, a bias or positions for several attentions, from the inputs."""
    early: set[int] = set()
    for place, (part, sources) in enumerate(zip(level.parts, level.sources)):
        if part.role in (*GLUE, "lookup") and all(one < 0 or one in early for one in sources):
            early.add(place)
    found: set[int] = set()
    for place in sorted(early, reverse=True):
        users = level.users[place]
        if users and all(one in found or level.parts[one].role == "attention" for one in users):
            found.add(place)
    return sorted(found)


def _name_by_ops(parts: Sequence[BlockPart]) -> None:
    """In a file without scopes, names each layer after its op, unless that name is generated."""
    for part in parts:
        if part.has_layer and part.anchor and (node := part.anchor.node).name[:1].isalpha():
            is_made_up = node.name.startswith((node.op, "node_"))
            part.name = "" if is_made_up else node.name
