"""Value numbering across two step graphs: finds the tensors that are computed in the same way.

Each tensor of BEFORE gets a *representative*: itself, or an earlier tensor that an equal step makes
from equal operands. A step of AFTER has a *counterpart* if BEFORE has an equal step on operands
with the same representatives, and its results then get those of the counterpart. By induction over
the steps, tensors with one representative are equal on every input.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial
from math import isclose

from msgspec.structs import replace

from tracer.compare.pairing.keys import STATED, hashable, meaning_key
from tracer.compare.proof.constants import ComparisonCache, ConstantComparer
from tracer.compare.steps.constants import ConstantEvaluator
from tracer.compare.steps.op_kinds import COMPARISONS
from tracer.compare.steps.probe_evaluator import largest_probe
from tracer.compare.thresholds import CONSTANT_TOLERANCE, HALF_TOLERANCE
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.ir.dtypes import FLOATS, WIDE_INTEGERS
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Norm
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.evaluator import contents_of
from tracer.steps.graph import StepGraph
from tracer.steps.passes.packing import is_part
from tracer.steps.record import Ref, Step

_COMMUTING = frozenset({"add", "mul", "max", "min", "and", "or", "xor", "equal", "not_equal"})
_LAYERS = Conv | ConvTranspose | MatMul | Gather
_FEW = 4  # up to this many candidates are all tried; of more, only the nearest ones


class ValueNumbering:
    """One round of a proof. `inputs` maps each input of AFTER to that of BEFORE.

    With `crosses_layers`, two layers with equal weights are counterparts even if their inputs are
    not known to be equal. Such layers are listed in `assumed`. What is proved after them holds once
    a test shows that their inputs are equal.
    """

    def __init__(
        self,
        traces: Sequence[Trace],
        graphs: Sequence[StepGraph],
        inputs: Mapping[Ref, Ref],
        crosses_layers: bool,
        compared: ComparisonCache,
    ) -> None:
        self._traces, self.graphs, self._crosses_layers = traces, graphs, crosses_layers
        self.representative = {ref: ref for ref in graphs[0].inputs} | dict(inputs)
        self.steps: dict[Step, Step] = {}  # the counterpart of each step of AFTER
        self.assumed: set[Step] = set()
        before, after = (
            ConstantEvaluator(
                graph.step_of,
                {one.constant for one in trace.assumptions},
                largest_probe(trace.graph),
            )
            for trace, graph in zip(traces, graphs)
        )
        self._constants = ConstantComparer(before, after, compared)
        self.rounded = self._constants.rounded
        self._by_key: defaultdict[Hashable, list[Step]] = defaultdict(list)
        self._signatures: dict[Hashable, list[float]] = {}
        self._taken: set[Step] = set()
        self._shapes = [cache(partial(_comparable_shape, graph)) for graph in graphs]
        for step in graphs[0].steps:
            self._add_before(step)
        for step in graphs[1].steps:
            self._match_after(step)

    def _add_before(self, step: Step) -> None:
        """Enters a step of BEFORE under its key, unless it repeats an earlier step."""
        if self._skip_index_cast(0, step):
            return
        same_key, counterpart = self._by_key[self._key(0, step)], step
        if same_key and not (step.meaning.varies or isinstance(step.meaning, STATED)):
            stored, is_keyed = (
                self._stored_constants(0, step),
                not isinstance(step.meaning, Gather | Norm),
            )
            copies = (
                one
                for one in same_key[-_FEW:]
                if _are_copies(self._stored_constants(0, one), stored)
            )
            counterpart = next(
                (one for one in copies if is_keyed or one.meaning == step.meaning), step
            )
        self.representative.update(zip(step.results, counterpart.results))
        if counterpart is step:
            same_key.append(step)
        if counterpart is step and self._crosses_layers and self.weights(0, step):
            self._by_key[self._key(0, step, sees_data=False)].append(step)

    def _match_after(self, step: Step) -> None:
        """Looks for the counterpart of a step of AFTER."""
        data, known = self.graphs[1].data, self.representative
        counterpart = None
        if all(ref in known for ref in step.operands if ref in data):
            if self._skip_index_cast(1, step):
                return
            counterpart = next(iter(self._equal_steps(self._key(1, step), step, 1)), None)
        weights = self.weights(1, step) if counterpart is None and self._crosses_layers else None
        if weights and weights.origin is None:
            found = self._equal_steps(self._key(1, step, sees_data=False), step, 2)
            if len(found) == 1 and found[0] not in self._taken:
                counterpart = found[0]
                self.assumed.add(step)
        if counterpart:
            self.steps[step] = counterpart
            self._taken.add(counterpart)
            known.update(zip(step.results, counterpart.results))

    def weights(self, side: int, step: Step) -> Ref | None:
        """The weights of a dense layer, a convolution or an embedding table.

        None for other steps.
        """
        if not isinstance(step.meaning, _LAYERS):
            return None
        weights, data = step.operands[0], step.operands[1]
        if not isinstance(step.meaning, Gather):
            weights, data = data, weights
        graph = self.graphs[side]
        is_layer = data in graph.data and weights not in graph.data
        return weights if is_layer and not is_part(graph, weights) else None

    def _skip_index_cast(self, side: int, step: Step) -> bool:
        """Treats a cast between int32 and int64 as a copy, if it loses nothing.

        True if it does so.
        """
        if type(step.meaning) is not Cast:
            return False
        (data,), (result,), graph = step.operands, step.results, self.graphs[side]
        if {data.fact.dtype, result.fact.dtype} != WIDE_INTEGERS or data not in graph.data:
            return False
        if result.fact.dtype == "int32" and not _only_indexes(graph, result):
            return False
        self.representative[result] = self.representative.get(data, data)
        return True

    def _key(self, side: int, step: Step, sees_data: bool = True) -> Hashable:
        """Everything that decides a step's results, except the elements of its stored constants."""
        meaning, graph = step.meaning, self.graphs[side]
        is_pointwise = type(meaning) is Pointwise
        operands: list[Hashable] = []
        for ref in step.operands:
            if ref in graph.data:
                operands.append(self.representative.get(ref, ref) if sees_data else None)
            elif (elements := self._elements(side, ref)) is not None:
                shape = None if is_pointwise and ref.fact.size == 1 else ref.fact.shape
                operands.append((shape, elements))
            else:
                operands.append(is_pointwise or ref.fact.shape)
        shapes = tuple([self._shapes[side](ref.fact.shape) for ref in step.results])
        if type(meaning) is Gather:
            rank = len(step.operands[0].fact.shape or ()) or None
            axis = meaning.axis % rank if rank else meaning.axis
            return "gather", axis, meaning.batch_dims, shapes, *operands
        if type(meaning) is Range and step.results[0].fact.dtype in WIDE_INTEGERS:
            return "range", shapes, *operands
        if type(meaning) is Norm:
            return hashable(replace(meaning, epsilon=0)), shapes, *operands
        if type(meaning) is Cast and meaning.dtype in FLOATS:
            return "float", shapes, *operands  # another check finds types that are too narrow
        if not isinstance(meaning, Pointwise) or not is_pointwise:
            return meaning_key(self._traces[side], step), shapes, tuple(operands)
        commutes = meaning.function in _COMMUTING and len(operands) == 2
        both = frozenset(operands) if commutes else tuple(operands)
        dtype = "float" if meaning.dtype in FLOATS else meaning.dtype
        return meaning.function, hashable(meaning.params), dtype, shapes, both

    def _stored_constants(self, side: int, step: Step) -> list[Ref]:
        """The constants of a step whose elements are not in its key, and must be compared."""
        constants = [ref for ref in step.operands if ref not in self.graphs[side].data]
        return [ref for ref in constants if self._elements(side, ref) is None]

    def _elements(self, side: int, ref: Ref) -> Hashable:
        """The elements of a constant that is a few integers or formulas.

        None for other constants.
        """
        fact = ref.fact
        if ref.value is not None and ref.value.quantization is not None:
            return None
        if fact.contents is not None and None not in fact.contents:
            return None if fact.dtype in FLOATS and fact.is_concrete else hashable(fact.contents)
        if fact.dtype not in ("bool", "int32", "int64") or not fact.is_small or ref.origin:
            return None
        array = self._constants.sides[side][ref].array
        return None if array is None or array.dtype.kind == "f" else contents_of(array)

    def _equal_steps(self, key: Hashable, step: Step, most: int) -> list[Step]:
        """Up to `most` steps of BEFORE with this key and equal constants, unmatched ones first."""
        candidates, stored = self._by_key.get(key, []), self._stored_constants(1, step)
        if not candidates:
            return []
        if stored and len(candidates) > _FEW:
            candidates = self._nearest(key, stored[0])
        is_unique = step.meaning.varies or isinstance(step.meaning, STATED)
        is_exact = bool(stored) and _picks_elements(self.graphs[1], step)
        found: list[Step] = []
        for other in sorted(candidates, key=self._taken.__contains__):
            if len(found) == most or (is_unique and other in self._taken):
                break
            if not self._have_same_settings(other, step):
                continue
            pairs = zip(self._stored_constants(0, other), stored)
            if all(self._constants.are_alike(*pair, is_exact) for pair in pairs):
                found.append(other)
        return found

    def _have_same_settings(self, ours: Step, theirs: Step) -> bool:
        """Compares the settings that a key leaves out, because they need not be exactly equal."""
        old, new = ours.meaning, theirs.meaning
        if isinstance(old, Norm) and isinstance(new, Norm):
            is_half = "float16" in [step.results[0].fact.dtype for step in (ours, theirs)]
            tolerance = HALF_TOLERANCE if is_half else CONSTANT_TOLERANCE
            return isclose(old.epsilon, new.epsilon, rel_tol=tolerance)
        if isinstance(old, Gather) and isinstance(new, Gather):
            # An index that BEFORE refuses, or a negative token id, is no valid input.
            is_kept = old.checked or (old.outside, old.wraps) == (new.outside, new.wraps)
            is_id = self.graphs[0].root(ours.operands[1]) in self.graphs[0].inputs
            return is_id or (is_kept and (new.wraps or not old.wraps))
        return True

    def _nearest(self, key: Hashable, constant: Ref) -> list[Step]:
        """Of many steps with one key, the few whose first constant is nearest to this one."""
        candidates, signature = self._by_key[key], self._constants.signature
        if key not in self._signatures:
            numbers = {
                step: signature(0, self._stored_constants(0, step)[0]) for step in candidates
            }
            candidates.sort(key=numbers.__getitem__)
            self._signatures[key] = sorted(numbers.values())
        ordered, number = self._signatures[key], signature(1, constant)
        at = bisect(ordered, number)
        near = range(max(at - _FEW, 0), min(at + _FEW, len(candidates)))
        return [candidates[i] for i in sorted(near, key=lambda i: abs(ordered[i] - number))]


def _comparable_shape(graph: StepGraph, shape: Shape | None) -> Hashable:
    """A shape without the sizes that data decides, since each trace names those differently.

    They need no comparing: equal steps on equal operands give equal sizes.
    """
    return shape and tuple([n if type(n) is int or graph.fixes(n) else None for n in shape])


def _are_copies(ours: Sequence[Ref], theirs: Sequence[Ref]) -> bool:
    """Whether two steps of one model have the same constants."""
    return all(
        one is other
        or (
            one.fact.is_concrete
            and one.fact == other.fact
            and not any(ref.value and ref.value.quantization for ref in (one, other))
        )
        for one, other in zip(ours, theirs)
    )


def _only_indexes(graph: StepGraph, ref: Ref) -> bool:
    """Whether a tensor is used only as the indices of a Gather."""
    refs = [ref]
    for one in refs:
        for step in graph.users(one):
            if step.is_move:
                refs += step.results
            elif not isinstance(step.meaning, Gather) or step.operands[0] is one:
                return False
    return {*refs}.isdisjoint(graph.outputs)


def _picks_elements(graph: StepGraph, step: Step) -> bool:
    """Whether a constant that is off in its last digit could make the step pick other elements.

    That is so for a resize, a range and a comparison. It is also so for floats that are then cast
    to an index, as a distance is cast to its bucket in T5.
    """
    if isinstance(step.meaning, Resize | Range) or step.function in COMPARISONS:
        return True
    if type(step.meaning) is not Pointwise or step.results[0].fact.dtype not in FLOATS:
        return False
    casts = [one.meaning for one in graph.users(step.results[0]) if type(one.meaning) is Cast]
    return any(cast.dtype in WIDE_INTEGERS for cast in casts)
