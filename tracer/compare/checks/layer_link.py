"""How the result of AFTER's layer follows from BEFORE's, so that one probe serves both.

A result is read as (*places, channels), where a place is a pixel, a token or a row of the batch.
"""

from __future__ import annotations

from msgspec import Struct, field

from tracer.compare.arrays.arrangements import as_is, closest
from tracer.compare.pairing.weights import WeightRelation
from tracer.compare.probing.questions import Question, TensorLink
from tracer.compare.record import Arrangement
from tracer.compare.steps.layers import Layer, fixed_shape
from tracer.meanings.meaning import Array


class LayerLink(Struct):
    """Two layers, and the factor, shift and order of channels between their results."""

    before: Layer
    after: Layer
    relation: WeightRelation = field(default_factory=lambda: WeightRelation(True))
    places: Arrangement | None = None  # of (*places, channels), where the places' order differs
    is_fitted: bool = False  # found by running the layers, which may read different data

    @property
    def is_plain(self) -> bool:
        """Whether the results are equal, with no factor, shift or other order of channels."""
        relation = self.relation
        return relation.scale is None and relation.rows is None and relation.shift is None

    @property
    def is_direct(self) -> bool:
        """Whether each element of AFTER's result stands for BEFORE's at that place and channel."""
        return not self.is_fitted and self.places is None and self.relation.rows is None

    @property
    def arrangement(self) -> Arrangement | None:
        """How BEFORE's result is arranged in AFTER's, if the places are in one order."""
        ours, theirs = self.before, self.after
        split, shape = fixed_shape(ours.result), fixed_shape(theirs.result)
        left, right = (
            [a for a in order if size[a] != 1]
            for order, size in ((ours.result_order, split), (theirs.result_order, shape))
        )
        if self.places:
            return None
        if [split[axis] for axis in left] != [shape[axis] for axis in right]:
            return as_is(split, shape) if left == sorted(left) and right == sorted(right) else None
        ones = [axis for axis, size in enumerate(split) if size == 1]
        return Arrangement(split, (*ones, *[axis for _, axis in sorted(zip(right, left))]), shape)

    def arranges_as(self, way: Arrangement | None) -> bool:
        own = self.arrangement
        return own is not None and way is not None and own.is_like(way)

    def placed(self, array: Array) -> Array:
        """BEFORE's (*places, channels) in AFTER's order of places."""
        if way := self.places:
            return array.reshape(*way.split[:-1], -1).transpose(way.order)
        return array

    def _rows(self, result: Array) -> Array:
        array = self.placed(self.before.by_place(result))
        return array if self.relation.rows is None else array[..., self.relation.rows]

    def as_link(self) -> TensorLink:
        scale, doubt = self.relation.scale, self.relation.doubt

        def make(result: Array) -> Array:
            array = self._rows(result) if scale is None else self._rows(result) * scale
            return self.after.native(
                array if self.relation.shift is None else array + self.relation.shift
            )

        def blur(result: Array) -> Array:
            assert doubt is not None
            return self.after.native(abs(self._rows(result)) * doubt + self.relation.shift_doubt)

        return TensorLink(self.before.result, make, None if doubt is None else blur)

    def question(self) -> Question:
        """The question whether both layers read the same data."""
        ours, theirs = self.before, self.after
        is_flat = not ours.taps and not theirs.taps and ours.kind != "backward"

        def level(array: Array) -> Array:
            long = [size for size in array.shape[:-1] if size != 1]
            return array.reshape(*([-1] if is_flat else long), array.shape[-1])

        return Question(
            ours.data,
            theirs.data,
            lambda data: level(self.placed(ours.read(data))),
            lambda data: level(theirs.read(data)),
        )

    def find_places(self, ours: Array, theirs: Array) -> bool:
        """Looks for another order of the places under which two (*places, channels) agree."""
        if ours.size != theirs.size or ours.shape[-1] != theirs.shape[-1]:
            return False
        ((gap, way),) = closest(ours[..., 0], theirs[..., 0])
        if gap < 0.05 and not way.keeps_order:
            self.places = Arrangement((*way.split, 1), (*way.order, len(way.order)), ())
        return self.places is not None


def layer_rewrites(link: LayerLink, weights: WeightRelation) -> list[str]:
    """The names of what a converter did to a layer's weights."""
    ours, theirs = link.before, link.after
    found = []
    if not weights.holds or link.relation.rows is not None:
        found.append("weights-rearranged")
    elif _stored_order(ours) != _stored_order(theirs):
        found.append("kernel-transposed")
    old, new = (
        one.name if one else "float32"
        for one in (ours.first_weights.storage, theirs.first_weights.storage)
    )
    if old != new:
        found.append(f"weights-{new}")
    return found


def _stored_order(layer: Layer) -> list[str]:
    """What the weights' axes are, outermost first."""
    shape, letters = fixed_shape(layer.weights), getattr(layer.op.meaning, "kernel", None)
    if letters is None:
        outputs = layer.weight_order[: len(shape) - max(layer.data_channels, 1)]
        letters = ["O" if axis in outputs else "I" for axis in range(len(shape))]
    roles = [
        {"G": "O", "O": "O", "I": "I"}.get(c, "S") for c, size in zip(letters, shape) if size > 1
    ]
    return list(dict.fromkeys(roles))
