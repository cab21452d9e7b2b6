"""Spells a dim as a short Python expression, with its factors and remainders restored."""

from __future__ import annotations

from math import gcd

from tracer.dims.expr import (
    Atom,
    Broadcast,
    Dim,
    Expr,
    FloorDiv,
    Max,
    Monomial,
    Positive,
    all_terms,
    as_expr,
    exact_div,
    linear_in,
)

# How tightly a piece of text binds.
_SUM, _QUOTIENT, _PRODUCT, _WORD = range(4)
_Text = tuple[str, int]


def spell(dim: Dim) -> str:
    return _dim(dim)[0]


def factored(dim: Dim) -> list[Dim]:
    """Factors whose product is `dim`: 4*H*W - 8*H gives 4, H and W - 2."""
    if isinstance(dim, int):
        return [dim]
    common = gcd(dim.const, *[k for _, k in dim.terms])
    found: list[Dim] = [common] if common > 1 else []
    rest = dim // common
    for atom in dict.fromkeys(dim.atoms()):
        while (smaller := exact_div(rest, as_expr(atom))) is not None:
            found.append(as_expr(atom))
            rest = smaller
    for atom in dict.fromkeys(dim.atoms()):
        parts = linear_in(rest, atom) if isinstance(rest, Expr) else None
        if parts is not None and isinstance(slope := parts[0], Expr):
            cofactor = slope // gcd(slope.const, *[k for _, k in slope.terms])
            if (factor := exact_div(rest, cofactor)) is not None:
                found.append(factor)
                rest = cofactor
    return found if rest == 1 else [*found, rest]


def _dim(dim: Dim) -> _Text:
    if isinstance(dim, int):
        return str(dim), _WORD if dim >= 0 else _SUM
    forms = [_sum([(_monomial(factors), k) for factors, k in all_terms(dim)])]
    if len(all_terms(dim)) > 1:
        forms += _with_floor_restored(dim)
        has_products = any(len(monomial) > 1 for monomial, _ in dim.terms)
        if has_products and len(factors := factored(dim)) > 1:
            return _product([_dim(factor) for factor in factors])
    # On a tie the later form wins: (H - 1)//2 reads better than (H + 1)//2 - 1.
    return min(reversed(forms), key=lambda form: len(form[0]))


def _with_floor_restored(dim: Expr) -> list[_Text]:
    forms = []
    for factors, k in dim.terms:
        atom = factors[0]
        if len(factors) > 1 or type(atom) is not FloorDiv:
            continue
        top, bottom = atom.args
        if not isinstance(bottom, int):
            continue
        if len(dim.terms) == 1 and dim.const % k == 0:
            forms.append(_sum([(_binary(top + dim.const // k * bottom, "//", bottom), k)]))
        if k % bottom == 0:
            times = -k // bottom
            rest = dim - times * (top - bottom * as_expr(atom))
            if isinstance(rest, int) or len(rest.terms) < len(dim.terms) - 1:
                others = [(_monomial(f), j) for f, j in all_terms(rest)]
                forms.append(_sum([(_binary(top, " % ", bottom), times), *others]))
    return forms


def _sum(terms: list[tuple[_Text | None, int]]) -> _Text:
    pieces = []
    for text, k in sorted(terms, key=lambda term: term[1] < 0):
        scale = (str(abs(k)), _WORD)
        piece = scale if text is None else text if abs(k) == 1 else _product([scale, text])
        pieces.append((k < 0, piece))
    (negative, first), *others = pieces
    if not others and not negative:
        return first
    head = "-" + _within(first, _PRODUCT) if negative else first[0]
    return head + "".join(f" {'-' if minus else '+'} {text[0]}" for minus, text in others), _SUM


def _monomial(factors: Monomial) -> _Text | None:
    return _product([_atom(atom) for atom in factors]) if factors else None


def _product(factors: list[_Text]) -> _Text:
    if len(factors) == 1:
        return factors[0]
    return "*".join(_within(factor, _PRODUCT) for factor in factors), _PRODUCT


def _atom(atom: Atom) -> _Text:
    if not atom.args:
        return str(atom), _WORD
    if type(atom) is FloorDiv:
        return _binary(atom.args[0], "//", atom.args[1])
    args = ", ".join(map(spell, atom.args))
    if type(atom) is Positive:
        return f"min(max({args}, 0), 1)", _WORD
    if type(atom) is Broadcast:
        return f"max({args})*min({args}, 1)", _PRODUCT
    return f"{'max' if type(atom) is Max else 'min'}({args})", _WORD


def _binary(left: Dim, operator: str, right: Dim) -> _Text:
    return _within(_dim(left), _PRODUCT) + operator + _within(_dim(right), _WORD), _QUOTIENT


def _within(text: _Text, strength: int) -> str:
    return text[0] if text[1] >= strength else f"({text[0]})"
