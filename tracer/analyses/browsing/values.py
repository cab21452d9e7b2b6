"""A weight's numbers, as the file stores them and as its op applies them."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from tracer.analyses.browsing.weights import Weight, weights_of
from tracer.facts.fact import Fact
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import FLOATS
from tracer.ir.errors import InputError
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.quantization import Dequantize
from tracer.meanings.storage import Densify, Palette
from tracer.steps.record import Ref, Visit

if TYPE_CHECKING:
    from tracer.meanings.meaning import Array

_LONGEST_FILE_NAME = 80


class DecodedWeight(Struct, frozen=True):
    """A weight, and the tensor of real numbers that the model decodes it to."""

    weight: Weight
    decoded: Ref | None = None
    axis: int = 0  # along which its scales lie, if they do

    @property
    def is_coded(self) -> bool:
        coding = self.weight.quantization
        return bool(self.decoded or (coding and len(coding.scale)))

    def read(self, is_decoded: bool) -> Array:
        """The stored numbers, or the decoded ones. Raises InputError if there are none."""
        from tracer.steps.evaluator import Evaluator, computed

        constant, coding = self.weight.constant, self.weight.quantization
        if isinstance(constant.payload, Absent):
            raise InputError(f"its bytes are missing: {constant.payload.where}")
        array: Array | None
        if is_decoded and self.decoded and not coding:
            array = Evaluator().value(self.decoded)
        elif (array := constant.read()) is not None and is_decoded and coding:
            meaning, fact = Dequantize("float32", coding=coding), Fact("float32", array.shape)
            array = next(iter(computed(meaning, [fact], [array])), None)
        if array is None:
            raise InputError(f"its elements cannot be {'dequantised' if is_decoded else 'read'}")
        return array


def tensors_of(visits: Iterable[Visit]) -> list[DecodedWeight]:
    """The constants that some ops read, each once, with the largest first."""
    found: dict[Constant, DecodedWeight] = {}
    for visit in visits:
        decodings = dict(filter(None, map(_decoding, _applied(visit))))
        for weight in weights_of(visit):
            constant, coding = weight.constant, weight.quantization
            decoded, axis = decodings.get(constant, (None, 0))
            if decoded or constant not in found:
                axis = (coding.axis or 0) if coding else axis
                found[constant] = DecodedWeight(weight, decoded, axis)
    return sorted(found.values(), key=lambda tensor: -tensor.weight.constant.size)


def _applied(visit: Visit) -> list[Ref]:
    """The tensors made of constants alone that an op applies to data, or gives as its results."""
    steps = [step for step in visit.steps if any(ref.origin for ref in step.operands)]
    refs = [*[ref for step in steps for ref in step.operands], *filter(None, visit.outputs)]
    return [ref for ref in refs if not ref.origin and ref.fact.dtype in FLOATS]


def _decoding(applied: Ref) -> tuple[Constant, tuple[Ref, int]] | None:
    """If a tensor is decoded from a constant: that constant, the tensor and the scales' axis."""
    ref, axis, is_looked_up, is_scaled = applied, 0, False, False
    while not ref.constant and (step := ref.step) and step.operands:
        meaning, ref = step.meaning, step.operands[0]
        is_looked_up |= isinstance(meaning, Dequantize | Palette | Densify)
        if isinstance(meaning, Dequantize):
            axis = meaning.axis or 0
        elif isinstance(meaning, Pointwise):  # OpenVINO spells it (cast(codes) - zero) * scale
            is_scaled |= meaning.function == "mul"
            ref = max(step.operands, key=lambda one: one.fact.size or 0)
    if ref.constant and (is_looked_up or (is_scaled and _holds_codes(ref.constant))):
        return ref.constant, (applied, axis)
    return None


def _holds_codes(constant: Constant) -> bool:
    """Whether each element takes at most one byte, as quantised ones do."""
    return constant.byte_count <= constant.size


def npy_bytes(array: Array) -> bytes:
    """The array as a .npy file that loads without pickle."""
    import numpy as np

    if array.dtype.hasobject:
        array = np.array(array.tolist())
    file = io.BytesIO()
    try:
        np.save(file, array, allow_pickle=False)
    except ValueError:
        raise InputError("a .npy file cannot hold its elements") from None
    return file.getvalue()


def file_name(name: str, is_decoded: bool) -> str:
    """A plain name in the working folder, whatever the model calls the weight."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[-_LONGEST_FILE_NAME:].strip("_") or "weight"
    return f"{stem}{'.dequantised' * is_decoded}.npy"
