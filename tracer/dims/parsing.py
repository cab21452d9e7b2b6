"""Reads a dim from text: integers, names, + - * // %, min and max. Nothing is ever evaluated."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from tracer.dims.expr import Dim, formula_length
from tracer.dims.extrema import maximum, minimum

_TOKEN = re.compile(r"\d+|\w+|//|\S")
_LONGEST = 400  # characters; this also bounds the parser's depth
_HEAVIEST = 2000  # stops a product of sums from expanding without end

# A number, a name, or an operator with its operands.
_Tree: TypeAlias = "int | str | tuple[str, list[_Tree]]"


def is_name(text: str) -> bool:
    """Whether `text` can stand for a symbol in a printed dim."""
    return text.isidentifier() and not keyword.iskeyword(text) and text not in ("min", "max")


def parse(text: str, lookup: Callable[[str], Dim]) -> Dim:
    """The dim that `text` spells, with `lookup` giving each name's value. Raises ValueError."""
    try:
        return _value(_tree(text), lookup)
    except ZeroDivisionError:
        raise ValueError(f"{text!r} divides by zero") from None


def names_in(text: str) -> list[str]:
    """The names that `text` uses, in order. Raises ValueError if it is no dim."""
    _tree(text)
    return [token for token in _TOKEN.findall(text) if is_name(token)]


@lru_cache(maxsize=4096)
def _tree(text: str) -> _Tree:
    tokens = ["", *reversed(_TOKEN.findall(text))]

    def expect(token: str) -> None:
        if tokens.pop() != token:
            raise ValueError(f"{text!r} is not a size")

    def chain(operators: tuple[str, ...], operand: Callable[[], _Tree]) -> _Tree:
        tree = operand()
        while tokens[-1] in operators:
            tree = (tokens.pop(), [tree, operand()])
        return tree

    def total() -> _Tree:
        return chain(("+", "-"), lambda: chain(("*", "//", "%"), factor))

    def factor() -> _Tree:
        token = tokens.pop()
        if token == "-":
            return ("-", [0, factor()])
        if token.isdecimal():
            return int(token)
        if is_name(token):
            return token
        if token in ("min", "max"):
            expect("(")
        elif token != "(":
            raise ValueError(f"{text!r} is not a size")
        args = [total()]
        while token != "(" and tokens[-1] == ",":
            tokens.pop()
            args.append(total())
        expect(")")
        return args[0] if token == "(" else (token, args)

    if len(text) > _LONGEST or text.count("(") > _LONGEST // 8:
        raise ValueError(f"{text[:20]!r}... is too long for a size")
    tree = total()
    expect("")
    return tree


def _value(tree: _Tree, lookup: Callable[[str], Dim]) -> Dim:
    if isinstance(tree, int):
        return tree
    if isinstance(tree, str):
        return lookup(tree)
    operator, args = tree[0], [_value(arg, lookup) for arg in tree[1]]
    if any(formula_length(arg) > _HEAVIEST for arg in args):
        raise ValueError("the expression is too large for a size")
    return _OPERATORS[operator](*args)


_OPERATORS: dict[str, Callable[..., Dim]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "//": lambda a, b: a // b,
    "%": lambda a, b: a % b,
    "min": minimum,
    "max": maximum,
}


def shape_words(text: str) -> list[int | str | None]:
    """Reads "1,3,H,W", also in brackets, and "1x3x224x224". A ? or -1 is a new symbol."""
    text = text.strip()
    if re.fullmatch(r"\[.*\]|\([^()]*\)", text):
        text = text[1:-1]
    if _is_crossed(text):
        text = text.replace("x", ",")
    text = text.strip().removesuffix(",")
    words = split_dims(text) if text else []
    return [None if word in ("?", "-1", "None") else word for word in words]


def _is_crossed(text: str) -> bool:
    """Whether x stands between dims, as in 1x3 and Nx3xHxW, and not in a name like max_context."""
    words = text.split("x")
    names = [word for word in words if not re.fullmatch(r"-1|\d+|\?", word)]
    if not names:
        return True
    return len(words) > max(len(names), 2) and all(map(str.isalpha, names))


def split_dims(text: str) -> list[str]:
    """Cuts at the commas between dims, and not at those inside min(...) or max(...)."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
