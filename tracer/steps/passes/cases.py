"""Describes a mask, or masked scores, in one way, however the steps spell it.

A tensor that counts positions is described as a Line. Any other is described as Cases: a truth
table with a number for each outcome of a few tests, plus some scaled tensors. A tensor that cannot
be taken apart becomes one such test or scaled tensor itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracer import dims
from tracer.facts.fact import Fact, Shape
from tracer.ir.dtypes import FLOATS, WIDE_INTEGERS
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.indexing import Gather, GatherND
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import BroadcastTo, Concat, Tile
from tracer.meanings.slicing import Slice
from tracer.steps.graph import in_order
from tracer.steps.passes.coordinates import ElementAt, Line, coordinates, through, whole
from tracer.steps.passes.rewriting import Rewriter
from tracer.steps.passes.thresholds import HIDING
from tracer.steps.passes.views import digits_of, source_of
from tracer.steps.record import Ref, Step

_MOST_TESTS = 6
_MOST_WORK = 1 << 25  # for a stored triangle of 2048 positions
_ORDERS = {"greater_equal": (1, 0), "greater": (1, -1), "less_equal": (-1, 0), "less": (-1, -1)}
_FUNCTIONS = {*_ORDERS, "equal", "not_equal", "add", "sub", "mul", "neg", "min", "max", "where"}
_FUNCTIONS |= {"and", "or", "not", "bit_and", "bit_or", "bit_not", "clip"}
_READ = Cast | BroadcastTo | Tile | Slice | Range | Gather | GatherND | Concat

# A test holds where its Line is not negative, or where its element is not 0.
Test: TypeAlias = Line | ElementAt


class Cases(Struct, frozen=True):
    """Each element is a number from a truth table, plus the terms."""

    table: Array  # it has an axis of 2 for each test: fails, holds
    tests: tuple[Test, ...] = ()
    terms: tuple[tuple[ElementAt, float], ...] = ()  # each is added, times its factor
    # Whether this holds for any inputs, or takes one that is not boolean to be only 0 or 1.
    inputs: Literal["exact", "as given", "assumed"] = "exact"

    def at(self, places: Mapping[int, Line]) -> Cases | None:
        """The same, read through a change of coordinates."""
        tests: Any = tuple([test.at(places) for test in self.tests])
        terms: Any = tuple([(read.at(places), factor) for read, factor in self.terms])
        is_lost = None in tests or any(read is None for read, _ in terms)
        return None if is_lost else replace(self, tests=tests, terms=terms)


Description: TypeAlias = Line | Cases | list[Line] | None  # a list lies along the last axis


def cases_of(graph: Rewriter, goal: Ref) -> Cases | None:
    found = graph.remembered(description_of, goal)  # each layer reads the same mask
    return found if isinstance(found, Cases) else None


def description_of(graph: Rewriter, goal: Ref) -> Description:
    """Describes a tensor. None if that cannot be done."""

    def step_of(ref: Ref) -> Step | None:
        step = graph.maker(ref)
        if step is None or graph.shape(ref) is None:
            return None
        if any(graph.shape(one) is None and one.fact.contents != () for one in step.operands):
            return None
        is_simple = type(step.meaning) is Pointwise and step.meaning.function in _FUNCTIONS
        return step if is_simple or step.is_move or isinstance(step.meaning, _READ) else None

    known: dict[Ref, Description] = {}
    for step in in_order([goal], step_of):
        known.update({ref: _leaf(graph, ref) for ref in step.operands if ref not in known})
        with np.errstate(all="ignore"):
            known[step.results[0]] = _of_step(graph, step, known) or _leaf(graph, step.results[0])
    return known[goal] if goal in known else _leaf(graph, goal)


def _leaf(graph: Rewriter, ref: Ref) -> Description:
    dtype, formulas = ref.fact.dtype, graph.formulas(ref)
    if graph.shape(ref) is None:
        return None
    if formulas and len(formulas) == 1 and dtype in WIDE_INTEGERS:
        return Line((), formulas[0])
    if ref not in graph.data and (found := graph.remembered(_of_constant, ref)):
        return found
    if dtype in FLOATS:
        return Cases(np.zeros((), "float32"), (), ((whole(ref), 1.0),))
    if dtype == "bool":
        return Cases(np.array([False, True]), (whole(ref),))
    return Cases(np.arange(2), (whole(ref),), (), "as given") if graph.is_input(ref) else None


def _of_constant(graph: Rewriter, ref: Ref) -> Description:
    """Describes a constant that counts, has one value, or differs on a band of diagonals."""
    if (array := graph.array(ref, _MOST_WORK)) is None:
        return None
    first = array.flat[0]
    if array.dtype.kind == "i" and array.dtype.itemsize >= 4:
        ends = {at: np.take(array, -1, at).flat[0] for at in range(-array.ndim, 0)}
        slopes = [(at, int(end - first) // max(array.shape[at] - 1, 1)) for at, end in ends.items()]
        grids = np.indices(array.shape, sparse=True)
        if (array == first + sum(grids[at] * slope for at, slope in slopes)).all():
            return Line(tuple([one for one in slopes if one[1]]), int(first))
    if array.dtype.kind not in "biuf" or (array == first).all():
        return Cases(np.array(first)) if array.dtype.kind in "biuf" else None
    array = np.atleast_2d(array)
    plane = array[(0,) * (array.ndim - 2)]
    diagonals = np.concatenate([plane[:0:-1, 0], plane[0]])
    (edges,) = np.nonzero(diagonals[1:] != diagonals[:-1])
    if not 0 < len(edges) < 3 or (plane[1:, 1:] != plane[:-1, :-1]).any() or (array != plane).any():
        return None
    places = coordinates(plane.shape)
    ahead = places[-1].plus(places[-2], -1)
    tests = [Line(ahead.slopes, len(plane) - 2 - int(edge)) for edge in edges]
    values = diagonals[[0, *(edges + 1)]]
    return Cases(values if len(edges) == 1 else values[[[0, 0], [1, 2]]], tuple(tests))


def _of_step(graph: Rewriter, step: Step, known: Mapping[Ref, Description]) -> Description:
    """Describes a step's result from the descriptions of its operands."""
    meaning, shape = step.meaning, step.results[0].fact.shape or ()
    first, *_ = given = [known[ref] for ref in step.operands]
    source, lines = step.operands[0].fact.shape or (), [x for x in given if isinstance(x, Line)]
    if isinstance(meaning, Range):
        is_counter = len(lines) == 3 and step.results[0].fact.dtype in WIDE_INTEGERS
        return lines[0].plus(coordinates(shape)[-1], lines[2].offset) if is_counter else None
    if isinstance(meaning, Concat):
        is_list = meaning.axis == len(shape) - 1 and len(lines) == len(given) == shape[-1]
        return lines if is_list else None
    if isinstance(meaning, Gather | GatherND):
        return _of_gather(graph, step, known)
    if step.is_move:
        view = digits_of(graph, step)
        return view and _moved(first, through(view, source))
    if isinstance(meaning, Slice):
        places, starts = coordinates(shape), graph.formulas(step.operands[1])
        if starts is None or min(meaning.steps) < 1 or min(map(dims.least, starts)) < 0:
            return None
        for axis, start, gap in zip(meaning.axes, starts, meaning.steps):
            at = axis % len(shape) - len(shape)
            places[at] = Line((), start).plus(places[at], gap)
        return _moved(first, places)
    stretched = step.operands if isinstance(meaning, Pointwise) else step.operands[:1]
    pairs = [pair for ref in stretched for pair in zip((ref.fact.shape or ())[::-1], shape[::-1])]
    if any(own not in (1, size) for own, size in pairs) or isinstance(first, list):
        return None
    if isinstance(meaning, BroadcastTo | Tile):
        return first
    if len(lines) == len(given) and (made := _of_counters(step, lines, shape)):
        return made
    operands = [cases for one in given if (cases := _as_cases(one))]
    if len(operands) < len(given):
        return None
    return _with_terms(step, operands) or _of_tables(graph, step, operands)


def _as_cases(description: Description) -> Cases | None:
    if (
        isinstance(description, Line)
        and not description.slopes
        and isinstance(description.offset, int)
    ):
        return Cases(np.array(description.offset))
    return description if isinstance(description, Cases) else None


def _moved(description: Description, places: Mapping[int, Line]) -> Description:
    return description.at(places) if isinstance(description, Line | Cases) else None


def _of_gather(graph: Rewriter, step: Step, known: Mapping[Ref, Description]) -> Description:
    """Describes a tensor that is indexed by counters, as a mask is by batch and key."""
    meaning: Any = step.meaning
    (data, indices), shape = step.operands, step.results[0].fact.shape or ()
    index, source = known[indices], data.fact.shape or ()
    lines = [index] if isinstance(index, Line) else index
    if not isinstance(lines, list) or meaning.batch_dims:
        return None
    is_pointed = isinstance(meaning, GatherND)
    axis, own = 0 if is_pointed else meaning.axis % len(source), indices.fact.shape or ()
    if len(lines) != (own[-1] if is_pointed else 1) or min(x.least(own) for x in lines) < 0:
        return None
    result, behind = coordinates(shape), len(source) - axis - len(lines)
    shifted = {at: result[at - behind + is_pointed] for at in range(-len(own), -is_pointed)}
    lines = [moved for line in lines if (moved := line.at(shifted))]
    kept = [*result.values()]
    places = [*kept[:axis], *lines, *kept[len(kept) - behind :]]
    if len(places) != len(source):
        return None
    root, view = source_of(graph, data)
    if root is not data and view.keeps_order and dims.product(source) == source[axis]:
        return _moved(known.get(root), _unflattened(lines[0], root.fact.shape or (), shape))
    return _moved(known[data], dict(enumerate(places, -len(source))))


def _unflattened(index: Line, source: Shape, shape: Shape) -> dict[int, Line]:
    """The coordinates that a flat index stands for, if it is the sum of each times its stride."""
    places, left = dict.fromkeys(range(-len(source), 0), Line()), dict(index.slopes)
    for at in places:
        stride = dims.product(source[at:][1:])
        found = [axis for axis in left if left[axis] == stride and source[at] != 1]
        if found and dims.greatest(source[at] - shape[found[0]]) >= 0:
            places[at] = Line(((found[0], 1),))
            del left[found[0]]
    return {} if left or index.offset != 0 else places


def _of_counters(step: Step, lines: Sequence[Line], shape: Shape) -> Description:
    """Describes arithmetic on counters, or a comparison of two."""
    function, first, last = step.function or "cast", lines[0], lines[-1]
    if function in _ORDERS:
        sign, margin = _ORDERS[function]
        test = Line((), margin).plus(first, sign).plus(last, -sign)
        for is_met, line in ((True, test), (False, Line((), -1).plus(test, -1))):
            if line.least(shape) >= 0:
                return Cases(np.array(is_met))
        return Cases(np.array([False, True]), (test,))
    if step.results[0].fact.dtype not in WIDE_INTEGERS or len(lines) > 2:
        return None
    if function == "mul" and not (first.slopes and last.slopes):
        return Line().plus(first, last.offset) if first.slopes else Line().plus(last, first.offset)
    sums = {"add": first.plus(last), "sub": first.plus(last, -1), "neg": Line().plus(first, -1)}
    return first if function == "cast" else sums.get(function)


def _with_terms(step: Step, operands: Sequence[Cases]) -> Cases | None:
    """Describes a sum, a product with a number, or a choice between scores and a masking number."""
    function, having = step.function, [x for x in operands if x.terms]
    if not having or not (joint := _on_tables(step.meaning, step.results[0].fact, operands)):
        return None
    others = [one for one in operands if one is not having[0]]
    if function == "add":
        return replace(joint, terms=tuple([term for one in having for term in one.terms]))
    if function == "mul" and len(others) == len(having) == 1 and not others[0].tests:
        terms = [(read, factor * float(others[0].table)) for read, factor in having[0].terms]
        is_moderate = all(abs(factor) < -HIDING for _, factor in terms)
        return replace(joint, terms=tuple(terms)) if is_moderate else None
    if function == "where" and len(others) == 2 and len(having) == 1:
        return replace(joint, terms=having[0].terms) if (others[1].table <= HIDING).all() else None
    return None


def _of_tables(graph: Rewriter, step: Step, operands: Sequence[Cases]) -> Cases | None:
    """Describes any other function of truth tables. A model input counts as a test for 0 or 1."""
    function = step.function or "cast"
    plain = []
    for one in operands:
        if one.terms:
            (read, factor), *more = one.terms
            if more or one.tests or not graph.is_input(read.ref):
                return None
            is_given = factor == 1 and not one.table
            table = one.table + np.array([0, factor], "float32")
            one = Cases(table, (read,), (), "as given" if is_given else "assumed")
        plain.append(one)
    if not (joint := _on_tables(step.meaning, step.results[0].fact, plain)) or all(
        one.inputs != "as given" for one in plain
    ):
        return joint
    is_flag = step.results[0].fact.dtype == "bool"
    if function == "cast":
        return replace(joint, inputs="exact" if is_flag else "as given")
    if not is_flag:
        return joint if function in ("add", "sub", "mul", "bit_and") else None
    # Token ids are compared too, with numbers that no mask holds.
    if plain[-1].tests or plain[-1].table or function not in ("equal", "not_equal", "greater"):
        return None
    return joint if function == "greater" else replace(joint, inputs="exact")


def summed(first: Cases, second: Cases) -> Cases | None:
    joint = _on_tables(Pointwise("add"), Fact("float32", None), (first, second))
    return joint and replace(joint, terms=first.terms + second.terms)


def _on_tables(meaning: Meaning, fact: Fact, operands: Sequence[Cases]) -> Cases | None:
    """Applies a step to the truth tables alone, over the tests of all operands."""
    tests = tuple(dict.fromkeys([test for one in operands for test in one.tests]))
    if len(tests) > _MOST_TESTS:
        return None
    outcomes = np.indices((2,) * len(tests))
    tables = [one.table[tuple([outcomes[tests.index(x)] for x in one.tests])] for one in operands]
    made = tables[0] if isinstance(meaning, Cast) else meaning.compute(fact, *tables)
    dtype = "float32" if fact.dtype in FLOATS else "bool" if fact.dtype == "bool" else "int64"
    table = np.broadcast_to(np.asarray(made).astype(dtype), (2,) * len(tests))
    is_exact = all(one.inputs == "exact" for one in operands)
    return Cases(table, tests, (), "exact" if is_exact else "assumed")
