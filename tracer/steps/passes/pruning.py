"""Passes that remove the steps which do not change the data."""

from __future__ import annotations

from msgspec.structs import replace

from tracer.meanings.elementwise import Cast, Copy
from tracer.meanings.meaning import Meaning
from tracer.steps.applying import literal
from tracer.steps.graph import StepGraph
from tracer.steps.passes.rewriting import Pass, Rewriter, swept
from tracer.steps.record import Ref, Step


def unused(graph: StepGraph) -> StepGraph:
    """Removes the steps that no output, state or effect needs."""
    return swept(graph, graph, graph.maker.get, "unused")


def constants(graph: StepGraph) -> StepGraph:
    """Sets the steps on constants aside as `folded`. Their values are computed only on demand."""
    data = graph.data
    if graph.folded is not None and data.issuperset(graph.maker):
        return graph
    folded = {ref: step for ref, step in graph.maker.items() if ref not in data}
    draft = replace(graph, folded={**(graph.folded or {}), **folded})
    return swept(
        graph, draft, lambda ref: graph.maker.get(ref) if ref in data else None, "constants"
    )


def _formulas(graph: Rewriter, step: Step) -> list[Ref] | None:
    is_known = step.results and all(map(graph.formulas, step.results))
    return [literal(ref.fact) for ref in step.results] if is_known else None


# Shape arithmetic becomes formulas in the inputs' sizes.
sizes = Pass("sizes", [(Meaning, _formulas)])


def _copy(graph: Rewriter, step: Step) -> Ref:
    return step.operands[0]


def _idle_cast(graph: Rewriter, step: Step) -> Ref | None:
    (data,), (result,) = step.operands, step.results
    return data if data.fact.dtype == result.fact.dtype else None


identities = Pass("identities", [(Copy, _copy), (Cast, _idle_cast)])
