"""A user's rule that is a signature, in the notation of `tracer.meanings.signature`.

A result may end in `as DTYPE`, and a name that no operand binds is an attribute of the op.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.dims.parsing import is_name, names_in
from tracer.facts.fact import Fact, Shape
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.ir.errors import InputError
from tracer.meanings.shape_only import ShapeOnly
from tracer.meanings.signature import ShapePattern, patterns

_EXAMPLE = "a signature is like 'N,C,H,W; C -> N,C,2*H,2*W'"
_OTHER_DTYPES = r"bool|string|complex(64|128)|float[468]_e\dm\d[a-z0-9]*"


class SignatureRule:
    def __init__(self, name: str, text: str) -> None:
        """Raises InputError unless `text` is a signature."""
        operands, _, results = text.partition("->")
        typed = [re.split(r"\s+as\s+", part.strip(), maxsplit=1) for part in results.split(";")]
        self._signature = f"{operands}->{';'.join(part[0] for part in typed)}"
        try:
            if text.count("->") != 1 or not results.strip():
                raise ValueError("it needs one -> with the results after it")
            self._dtypes = [checked_dtype(part[1]) if part[1:] else None for part in typed]
            self._optional, self._needed = _unbound(*patterns(self._signature))
        except ValueError as error:
            raise InputError(f"the rule for {name} cannot be read: {error}; {_EXAMPLE}") from None

    def __call__(self, op: Lowering) -> Sequence[Fact]:
        if (count := len(patterns(self._signature)[0])) > len(op.operands):
            has = f"{len(op.operands)} input{'s' * (len(op.operands) != 1)}"
            raise InputError(f"the op has {has}, and the rule names {count}")
        sizes: dict[str, Dim | Shape] = {}
        for name in (*self._optional, *self._needed):
            key, is_run = name.lstrip("*"), name.startswith("*")
            if (size := _sizes_in(op.node.attributes.get(key), is_run)) is not None:
                sizes[key] = size
            elif name in self._needed:
                kind = "a list of integers" if is_run else "an integer"
                raise InputError(f"no input binds {name}, and no attribute of that name is {kind}")
        left_out = [place for place, ref in enumerate(op.operands) if ref is None]
        meaning = ShapeOnly(op.name, self._signature, self._dtypes, sizes, left_out)
        refs = [ref for ref in op.operands if ref]
        # Contents that are not known are unknown for the reason that their tensor has.
        held = zip(patterns(self._signature)[0], op.operands)
        origins = [ref.origin for pattern, ref in held if ref and pattern.of_contents]
        op.scope.origin = next(filter(None, origins), None)
        try:
            return meaning.infer(op.scope, *map(op.fact, refs))
        except ValueError as error:
            raise InputError(str(error)) from None


def checked_dtype(name: str) -> str:
    if name in INTEGERS | FLOATS or re.fullmatch(_OTHER_DTYPES, name):
        return name
    raise ValueError(f"{name!r} is no dtype, as float32 and int64 are")


def _unbound(
    operands: Sequence[ShapePattern], results: Sequence[ShapePattern]
) -> tuple[list[str], list[str]]:
    """The names that attributes may bind, and those that they must. A run's keeps its star.

    The first kind stand in an operand's formula, which may be solved for them.
    """
    texts = [text for pattern in operands for text in pattern.dims or ()]
    if any(sum(text[:1] == "*" for text in one.dims or ()) > 1 for one in operands):
        raise ValueError("an input can have only one run of axes")
    used = [name for text in texts for name in _names(text)]
    bound = {text for text in texts if text in used}
    bound |= {text[1:] for text in bound if text.startswith("*")}
    optional, needed = [name for name in used if name not in bound], []
    for pattern in results:
        if pattern.of_contents:
            raise ValueError("a result is a shape, so it has no brackets")
        for text in pattern.dims or ():
            name, is_bounded, limit = (part.strip() for part in text.partition("<="))
            is_new = bool(is_bounded) or name.endswith("?")
            if is_new and not is_name(name := name.rstrip(" ?")):
                raise ValueError(f"{text!r} is neither 'name?' nor 'name <= size'")
            names = _names(limit) if is_bounded else [] if is_new else _names(text)
            needed += [one for one in names if one not in bound and one not in optional]
            bound |= {name} if is_new else set()
            if "_" in (name, *names):
                raise ValueError("_ is for inputs; in a result, n? is a size that depends on data")
    return optional, needed


def _names(text: str) -> list[str]:
    """Raises ValueError unless the text is a dim or a run."""
    return [text] if text.startswith("*") and is_name(text[1:]) else names_in(text)


def _sizes_in(attribute: object, is_run: bool) -> Dim | Shape | None:
    """OpenVINO's attributes are text, and a TFLite op's integers may be stored as floats."""
    if isinstance(attribute, str):
        attribute = attribute.split(",")
    items = attribute if isinstance(attribute, list | tuple) else [attribute]
    numbers = tuple(_integers(items))
    if len(numbers) < len(items):
        return None
    return numbers if is_run else numbers[0] if len(numbers) == 1 else None


def _integers(items: Sequence[object]) -> Iterator[int]:
    for item in items:
        if isinstance(item, int | float | str) and (
            whole := re.fullmatch(r"\s*(-?\d{1,18})(\.0*)?\s*", str(item))
        ):
            yield int(whole[1])
