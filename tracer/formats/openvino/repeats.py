"""Shortens the XML before it is parsed, since a large model repeats a few hundred kinds of layer.

Layers are of one kind if their text differs only in their own values: the id, the name, the first
output's tensor names, the fused names, and a constant's offset. Each kind is written once, in a
<layer-kind> element, with OWN in the place of those values. Each layer becomes an empty element
that has its own values, and the number of its kind, as attributes. The XML parser still reads and
checks every distinct piece of text. A layer that does not fit this scheme is left as it is.
"""

from __future__ import annotations

import re

from tracer.formats.source import Bytes

KIND = "layer-kind"  # the name of the element, and of the attribute that points to it
OWN = "\ue000"  # a character for private use

_KIND, _OWN = KIND.encode(), b"&#xE000;"
_LAYER = re.compile(rb'<layer (id="\d+" name="[^"]*")')
# A comment, CDATA, a DOCTYPE or an instruction, in which a tag need not be one; or our own name.
_ODD = (b"<!", b"<?", _KIND)
_OTHERS = rb'(?: [\w-]+="[^"<]*")*?'
# The text before an own value, its attribute in the short layer, and the one place where it counts.
_OWN_VALUES = [
    (b' names="', b' names="', rb"<port%s names=" % _OTHERS),
    (b' offset="', b' offset="', rb'\A type="Const"[^<]*<data%s offset=' % _OTHERS),
    (b'fused_names" version="0" value="', b' value="', rb"<attribute%s value=" % _OTHERS),
]


def shortened(data: Bytes) -> bytes | None:
    """None if the text cannot be shortened safely."""
    pieces = _LAYER.split(data)
    present = [row[:2] for row in _OWN_VALUES if data.find(row[0]) >= 0]
    endings: dict[bytes, bytes | None] = {}  # by kind: what ends a short layer
    parts = [pieces[0]]
    for head, rest in zip(pieces[1::2], pieces[2::2]):
        own, kind = head, rest
        for opening, attribute in present:
            before, found, after = kind.partition(opening)
            if found:
                value, quote, after = after.partition(b'"')
                own, kind = own + attribute + value + quote, before + found + _OWN + quote + after
        if ending := endings.get(kind):
            parts += b"<layer ", own, ending
        elif kind not in endings and _is_whole_layer(kind):
            ending = endings[kind] = b' %s="%d"/>' % (_KIND, len(endings))
            number = len(endings) - 1
            parts.append(b'<%s id="%d"><layer id="" name=""%s</%s>' % (_KIND, number, kind, _KIND))
            parts += b"<layer ", own, ending
        else:
            endings[kind] = None
            parts += b"<layer ", head, rest
    distinct = [pieces[0].removeprefix(b"<?xml"), *endings]
    return None if any(mark in text for text in distinct for mark in _ODD) else b"".join(parts)


def _is_whole_layer(kind: bytes) -> bool:
    """Whether the text ends one layer and holds no other, and each own value is in its place."""
    if not kind.rstrip().endswith(b"</layer>") or kind.count(b"layer>") > 1 or b"<layer" in kind:
        return False
    placed = [re.search(rb'%s"%s"' % (place, _OWN), kind) for *_, place in _OWN_VALUES]
    return kind.count(_OWN) == sum(map(bool, placed))
