"""Finds the norms, activations and softmaxes that an exporter wrote as several ops.

Each is a few ops without weights that fork from one tensor and meet again. They are found by those
edges alone, so also in a model with errors. The passes then say which function it is.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.outline.block import Traits
from tracer.analyses.outline.layers import GLUE
from tracer.analyses.outline.normal import Recogniser
from tracer.analyses.outline.parts import BlockPart, Level, Places, Signatures
from tracer.analyses.outline.roles import ACTIVATIONS, LINEAR, is_fixed, norm_name
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Norm, Reduce
from tracer.steps.graph import StepGraph
from tracer.steps.record import Step

_PIECES = GLUE | {"reduce"}
_SHIFTED = {"norm", "softmax"}
_MOST_OPS = 40


def with_pieces_joined(level: Level, signatures: Signatures, recogniser: Recogniser) -> Level:
    leaders, kinds = [*range(len(level.parts))], {}
    forks = _forks(level)
    for end, fork in forks.items():
        run = _between(level, fork, end)
        if not run or any(leaders[one] in kinds for one in run):
            continue
        if kind := _kind(level, run, fork):
            kinds[end] = kind
            for one in run + (_shift(level, forks, run, fork) if kind in _SHIFTED else []):
                leaders[one] = end if leaders[one] not in kinds else leaders[one]
    for part in level.parts:
        if part.role == "activation" and part.traits.get("activation", "clip") == "clip":
            part.traits = _function_trait([part], "activation", recogniser)
            part.signature = signatures[part.signature, *part.traits.items()]
            if not part.traits:
                part.kind, part.role = "op", "arithmetic"

    def make(end: int, run: Places) -> BlockPart:
        members, kind = [level.parts[one] for one in run], kinds[end]
        if kind != "move":
            return signatures.layer(
                kind, members, level.parts[end], _function_trait(members, kind, recogniser)
            )
        part = signatures.layer("ops", members, level.parts[end])
        part.role = kind
        return part

    return level.joined(leaders, make) if kinds else level


def _forks(level: Level) -> dict[int, int]:
    """For each small op at which paths meet, the last part that they all pass: its dominator."""
    above: dict[int, int] = {}
    forks = {}
    for place, (part, sources) in enumerate(zip(level.parts, level.sources)):
        if part.role not in _PIECES or not sources:
            continue
        heads = {*sources}
        for _ in range(_MOST_OPS):
            if len(heads) == 1 or (last := max(heads)) not in above:
                break
            heads.remove(last)
            heads.add(above[last])
        if len(heads) == 1:
            above[place] = heads.pop()
            if len(sources) > 1:
                forks[place] = above[place]
    return forks


def _between(level: Level, fork: int, end: int) -> Places:
    """The ops from a fork to where its paths meet, if no other op reads any but the last."""
    run = [end]
    for place in run:
        run += [one for one in level.sources[place] if one != fork and one not in run]
        if len(run) > _MOST_OPS:
            return []
    return run if all(user in run for one in run[1:] for user in level.users[one]) else []


def _steps(level: Level, run: Places) -> list[Step]:
    return [step for one in run if (op := level.parts[one].anchor) for step in op.steps]


def _kind(level: Level, run: Places, fork: int) -> str:
    """What the ops from a fork to its join are: "norm", "softmax", "activation", "move" or ""."""
    if level.parts[run[0]].role == "concat":  # a roll, say
        return "move" if all(level.parts[one].role == "move" for one in run[1:]) else ""
    steps = _steps(level, run)
    functions = {step.meaning.function for step in steps if type(step.meaning) is Pointwise}
    reductions = {step.meaning.function for step in steps if type(step.meaning) is Reduce}
    if reductions - {"max"} and functions & {"sqrt", "rsqrt", "pow"} and functions & {"mul", "div"}:
        return "norm"
    if "sum" in reductions and fork >= 0 and _functions(level, fork) == {"exp"}:
        return "softmax" if functions <= {"div", "mul", "reciprocal"} else ""
    operands = [ref for step in steps if type(step.meaning) is Pointwise for ref in step.operands]
    is_on_elements = len({ref.fact.shape for ref in operands if not is_fixed(ref, ())}) < 2
    is_whole = not any(
        type(step.meaning).__name__ in ("Slice", "Split", "Concat") for step in steps
    )
    curves = functions & (ACTIVATIONS | {"erf", "erfc", "exp", "sin", "max", "min"})
    return "activation" if curves and is_on_elements and is_whole and not reductions else ""


def _functions(level: Level, place: int) -> set[str]:
    return {getattr(step.meaning, "function", "") for step in _steps(level, [place])}


def _shift(level: Level, forks: dict[int, int], run: Places, fork: int) -> Places:
    """The ops just before a fork that subtract the mean, or subtract the maximum and take exp."""
    ahead: Places = []
    while fork >= 0 and all(user in run or user in ahead for user in level.users[fork]):
        if fork in forks:
            more = _between(level, forks[fork], fork)
            functions = {one for place in more for one in _functions(level, place)}
            is_shift = functions & {"mean", "sum", "max"} and functions & {"sub", "add"}
            is_plain = functions <= {*LINEAR, "mean", "sum", "max", ""}
            return ahead + more if is_shift and is_plain else ahead
        is_passed = level.parts[fork].role == "move" or _functions(level, fork) == {"exp"}
        if not is_passed or len(level.sources[fork]) != 1 or len(ahead) > 2:
            break
        ahead.append(fork)
        fork = level.sources[fork][0]
    return ahead


def _function_trait(members: Sequence[BlockPart], kind: str, recogniser: Recogniser) -> Traits:
    """The trait that says which norm or activation the parts compute."""
    if kind == "softmax":
        return {}
    ops = [one.op for one in members if one.op]
    spelling = [recogniser.spelling(step) for op in ops for step in op.steps if not step.is_move]
    shapes = [one.signature for one in members if kind == "norm"]
    read = _norm if kind == "norm" else _activation
    return recogniser.traits((*spelling, *shapes), ops, read, with_masks=False)


def _norm(normal: StepGraph) -> Traits:
    steps = normal.steps
    norms = [step for step in steps if type(step.meaning) is Norm]
    is_all = not any(type(step.meaning) is Reduce for step in steps)
    return {"norm": norm_name(norms[0])} if len(norms) == 1 and is_all else {}


def _activation(normal: StepGraph) -> Traits:
    """Names the activation, if there is one nonlinear step and the others only scale its result."""
    pointwise = [(step, step.meaning) for step in normal.steps if type(step.meaning) is Pointwise]
    curves = [(step, meaning.function) for step, meaning in pointwise if meaning.function != "mul"]
    if len(curves) != 1 or curves[0][1] not in ACTIVATIONS:
        return {}
    made = {ref for step, _ in pointwise for ref in step.results}
    is_bare = curves[0][0].operands[0] not in made
    is_scaled = all(
        step.operands[-1].origin is None for step, one in pointwise if one.function == "mul"
    )
    return {"activation": curves[0][1]} if is_bare and is_scaled else {}
