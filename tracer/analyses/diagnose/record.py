"""The records that a diagnosis is made of."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from tracer.analyses.diagnose.edits import Edit
from tracer.analyses.provenance import SizePlace
from tracer.dims import Dim
from tracer.engine.retyping import Retyping
from tracer.ir.graph import Node
from tracer.steps.record import Ref, Visit


class LayoutMismatch(Struct, frozen=True):
    """A tensor in one layout, where another is wanted."""

    tensor: Ref
    has: str
    wanted: str

    @property
    def is_channels_last(self) -> bool:
        return self.has.endswith("C")


def layout_mismatch(
    tensor: Ref, is_channels_last: bool, *, has_batch: bool = True
) -> LayoutMismatch:
    """The mismatch for an image whose channels are at one end, and are wanted at the other."""
    batch = "N" if has_batch else ""
    space = {1: "W", 3: "DHW"}.get(len(tensor.fact.shape or ()) - len(batch) - 1, "HW")
    first, last = f"{batch}C{space}", f"{batch}{space}C"
    return (
        LayoutMismatch(tensor, last, first)
        if is_channels_last
        else LayoutMismatch(tensor, first, last)
    )


class Fix(Struct):
    """A change that removes a shape error."""

    cause: str  # such as "layout"; render/findings/fixes.py has a sentence for each
    edits: Sequence[Edit]
    layout_mismatch: LayoutMismatch | None = None
    errors_left: int = 0  # other errors, which the trace with this fix still has
    scrambles: bool = False  # the counts fit, but axes are cut where they were whole
    easy_target: Sequence[Dim] | None = None  # a simpler change that fits and scrambles the data


class NumberSource(Struct):
    """Where one of the clashing numbers comes from."""

    size: Dim
    made_at: SizePlace
    formula: Dim | None = None  # in the input's sizes, which `Resizing.sizes` has
    set_at: Visit | None = None  # the earlier op that takes it from a list of sizes


class Resizing(Struct):
    """The nearest input sizes at which the model runs."""

    sizes: Mapping[str, int]  # of the failing run, by symbol
    options: Sequence[Mapping[str, int]]  # each has only the sizes that change
    inputs: Sequence[Mapping[str, Sequence[Dim]]]  # the same, as whole shapes
    has_known_names: bool  # the user knows the symbols from the log, or they are H and W
    recurs: bool  # twice the nearest sizes work too


class TypeFix(Struct):
    """A change that removes an error in element types."""

    kind: str  # "origin", "cast", "cast-and-back", "attribute", "declared" or "version"
    old: str  # the wrong type
    new: str
    retyping: Retyping
    tensors: Sequence[Ref] = ()  # those that it converts or casts
    fixed_ops: Collection[Node] = ()  # the ops that no longer fail
    errors_left: int = 0

    @property
    def size(self) -> int:
        """How much a user must edit. A new op counts double."""
        return max(len(self.tensors), 1) * (2 if self.kind.startswith("cast") else 1)


class Diagnosis(Struct):
    """What is known of one error. The last two fields are for errors in element types."""

    sources: Sequence[NumberSource] = ()
    cause: str | None = None
    fix: Fix | None = None
    resizing: Resizing | None = None
    type_path: Sequence[Ref] = ()  # from the tensor of the wrong type to the one that sets it
    type_fix: TypeFix | None = None
