"""The words for the input on which two models part, where ordinary values do not show it."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.record import RareInput, Reason
from tracer.render.diff.words import number_text
from tracer.render.names import DisplayNames
from tracer.render.words import some

_PHRASES = {
    "scale": "on values near {value}",
    "value": "where {tensor} is {value}",
    "id": "where an id is {value}",
    "position": "at position {value}",
    "onward": "from position {value} on",
    "sizes": "on some values of {tensor} that lie within {value} of 0",
    "mask": "where {tensor} has zeros among its ones",
    "bounds": "where the data is at its largest or least",
    "ties": "where elements are equal",
    "peaks": "where one element outweighs the others",
    "constants": "where the data holds several of the numbers that these ops look for",
}


def input_text(rare: RareInput) -> str:
    tensor = DisplayNames().tensor(rare.tensor) if rare.tensor else "the data"
    return _PHRASES[rare.kind].format(tensor=tensor, value=number_text(rare.value))


def finite_told(conditions: Sequence[Reason]) -> list[str]:
    refs = [one.details["input"] for one in conditions]
    names = [*dict.fromkeys(DisplayNames().tensor(ref) for ref in refs if ref)]
    texts = [f"no NaN or Inf is in {some(names)}"] if names else []
    return texts + ["no layer gives NaN or Inf"] * (not all(refs))
