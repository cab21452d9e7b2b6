"""Finds ops by what the browser shows of them: `type:Conv shape:*,64,*,*`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import cache

from tracer.analyses.browsing.wiring import shown_refs
from tracer.analyses.outline.record import Outline
from tracer.engine.naming import value_name
from tracer.ir.errors import InputError
from tracer.render.browser.attributes import attribute_text
from tracer.render.words import dim_text
from tracer.steps.record import Visit

# Spaces within brackets or quotes, or after a comma, do not end a term: a shape can be pasted.
_TERM = re.compile(r'(?:"[^"]*"?|[(\[][^)\]]*[)\]]?|,\s*|\S)+')


def _names(visit: Visit) -> str:
    node = visit.node
    names = [*node.spellings(), f"#{node.name}"] if node.name.isdecimal() else node.spellings()
    names += [value_name(value) for value in node.outputs if value]
    names += [value_name(value) for value in node.inputs if value and value.constant]
    return "\n".join(filter(None, names))


def _modules(visit: Visit) -> str:
    return "\n".join([text for module in visit.node.origin.modules for text in module if text])


def _shapes(visit: Visit) -> str:
    shapes = [ref.fact.shape for ref in shown_refs(visit) if ref.fact.shape is not None]
    return "".join([f"{';'.join(map(dim_text, shape))}\n" for shape in shapes])


def _attributes(visit: Visit) -> str:
    return "\n".join([f"{k}={attribute_text(v)}" for k, v in visit.node.attributes.items()])


# Each gives an op's texts of one kind, a line for each.
_FIELDS: dict[str, Callable[[Visit], str]] = {
    "": lambda visit: f"{visit.node.op}\n{_names(visit)}",
    "name": _names,
    "module": _modules,
    "source": lambda visit: visit.node.origin.source,
    "type": lambda visit: visit.node.op,
    "dtype": lambda visit: "\n".join([ref.fact.dtype or "?" for ref in shown_refs(visit)]),
    "attr": _attributes,
    "shape": _shapes,
}


class RowSearch:
    def __init__(self, visits: Sequence[Visit], outline: Outline | None = None) -> None:
        self._visits, self._outline = visits, outline
        self._fields = _FIELDS | {"block": self._blocks}
        self._columns: dict[str, list[str]] = {}

    def matches(self, query: str) -> list[Visit]:
        """The ops that fit every term, in their order. Case and spaces are ignored."""
        places: Sequence[int] = range(len(self._visits))
        for term in _TERM.findall(query.lower()):
            field, colon, wanted = term.partition(":")
            if not colon or field not in self._fields:  # a colon is common in names
                field, wanted = "", term
            if not (wanted := wanted.replace('"', "").replace(" ", "")):
                continue
            column = self._column(field)
            if field == "shape" or "*" in wanted or "?" in wanted:
                fits = cache(_shape_test(wanted) if field == "shape" else _wildcard_test(wanted))
                places = [place for place in places if fits(column[place])]
            else:
                places = [place for place in places if wanted in column[place]]
        return [self._visits[place] for place in places]

    def _blocks(self, visit: Visit) -> str:
        leaf = self._outline.leaf.get(visit) if self._outline else None
        around = (leaf, *leaf.ancestors())[:-1] if leaf else ()
        return "\n".join([f"{block.kind}\n{block.name}" for block in around])

    def _column(self, field: str) -> list[str]:
        if field not in self._columns:
            texts = map(self._fields[field], self._visits)
            self._columns[field] = [text.lower().replace(" ", "") for text in texts]
        return self._columns[field]


def _wildcard_test(pattern: str) -> Callable[[str], bool]:
    # Only * and ? are wildcards: brackets are common in names.
    match = re.compile(translate(pattern.replace("[", "[[]"))).match
    return lambda texts: any(map(match, texts.split("\n")))


def _shape_test(pattern: str) -> Callable[[str], bool]:
    from tracer.dims.parsing import shape_words

    wanted = [str(word or "?") for word in shape_words(pattern)]
    if wanted.count("...") > 1:
        raise InputError("a shape can have ... once")
    cut = wanted.index("...") if "..." in wanted else None

    def fits(text: str) -> bool:
        sizes = text.split(";") if text else []
        whole = wanted
        if cut is not None:
            whole = [*wanted[:cut], *["*"] * (len(sizes) + 1 - len(wanted)), *wanted[cut + 1 :]]
        return len(whole) == len(sizes) and all(w in ("*", size) for w, size in zip(whole, sizes))

    return lambda texts: any(map(fits, texts.split("\n")[:-1]))
