"""Keeps a small file from asking for endless work. docs/limits.md lists every limit."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.dims import CauseKind
from tracer.engine.naming import value_name
from tracer.facts.fact import Fact, Items
from tracer.facts.scope import Unknowable
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Value
from tracer.ir.types import MOST_RANK
from tracer.steps.scope import TraceScope

LARGEST_SIZE = 1 << 64
MOST_MEMBERS = 10_000  # of a tuple, with those of the tuples in it
MOST_BODY_OPS = 5_000_000  # over all call sites and passes

_MALFORMED = frozenset({float, str, list, dict})  # what a damaged attribute can put in a shape
_FREE_OPS = 50_000  # in bodies, before anything is counted
_MOST_PASSES = 200  # over each op: enough to follow one loop iteration by iteration


def excess(fact: Fact) -> str | None:
    """What is wrong with a fact that no runtime could hold."""
    if fact.shape is None:
        is_vast = fact.held is not None and _has_too_many_members(fact)
        return f"more than {MOST_MEMBERS:,} members" if is_vast else None
    if len(fact.shape) > MOST_RANK:
        return f"more than {MOST_RANK} axes"
    for dim in fact.shape:
        if type(dim) is int:
            if dim > LARGEST_SIZE:
                return "a size beyond 64 bits"
        elif type(dim) in _MALFORMED:
            return "a size that is no whole number"
    return None


def bounded(scope: TraceScope, fact: Fact) -> Fact:
    """An op's result, or an unknown one if it is past a limit. One op can square a size."""
    if (what := excess(fact)) is None:
        return fact
    return Fact(fact.dtype, None, None, scope.cause(CauseKind.UNTRACKED, f"its result has {what}"))


def check_source(value: Value, fact: Fact) -> None:
    """Refuses an input or a constant that is past a limit."""
    if what := excess(fact):
        raise InputError(f"{value_name(value)} has {what}, which is past the limit")


def _has_too_many_members(fact: Fact) -> bool:
    pending = [fact]
    for one in pending:
        if isinstance(one.held, Items):
            pending += filter(None, [one.held.element])
        else:
            pending += one.held or ()
        if len(pending) > MOST_MEMBERS:
            return True
    return False


class InlinedOps:
    """Counts the ops that bodies add. Calls multiply them, and so do the passes of nested loops."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._ops = 0
        self._inlined: int | None = None

    def add(self, ops: int, scope: TraceScope) -> None:
        self._ops += ops
        if self._ops <= _FREE_OPS:
            return
        if self._inlined is None:
            self._inlined = _inlined_size(self._model)
        if max(self._ops, self._inlined) > MOST_BODY_OPS:
            raise InputError(f"the model's calls and loops expand to over {MOST_BODY_OPS:,} ops")
        if self._ops > _FREE_OPS + _MOST_PASSES * self._inlined:
            raise Unknowable(
                scope.cause(CauseKind.UNTRACKED, "its loops nest too deeply to follow")
            )


def _inlined_size(model: Model) -> int:
    """The ops there would be with each body written out where it is used. Recursion adds none."""
    sizes = {model.graph: len(model.graph.nodes)}
    done: set[Graph] = set()
    stack = [(model.graph, _bodies(model.graph, model))]
    while stack:
        graph, bodies = stack[-1]
        body = next(bodies, None)
        if body is None:
            done.add(stack.pop()[0])
            if stack:
                sizes[stack[-1][0]] += sizes[graph]
        elif body in done:
            sizes[graph] += sizes[body]
        elif body not in sizes:
            sizes[body] = len(body.nodes) + 1
            stack.append((body, _bodies(body, model)))
    return sizes[model.graph]


def _bodies(graph: Graph, model: Model) -> Iterator[Graph]:
    known: dict[int, list[Graph]] = {}  # by the attribute object, which like nodes share
    for node in graph.nodes:
        if (bodies := known.get(id(node.attributes))) is None:
            bodies = known[id(node.attributes)] = node.bodies()
            for key, attribute in node.attributes.items():
                for name in attribute if type(attribute) is list else (attribute,):
                    if type(name) is str and name in model.functions and not key.startswith("_"):
                        bodies.append(model.functions[name])
        if bodies:
            yield from bodies
