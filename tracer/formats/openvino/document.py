"""Parses the XML of an IR file, and the numbers, types and shapes in it."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tracer.formats.faults import truncated_text
from tracer.formats.limits import check_tree_size
from tracer.formats.openvino.repeats import shortened
from tracer.formats.source import Bytes
from tracer.ir.errors import InputError
from tracer.ir.types import Declared, DeclaredDim, Interval

# Attributes say "f32" and ports say "FP32".
_DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (1, 2, 3, 4, 6, 8, 16, 32, 64)},
    **{f"{head}{bits}": f"float{bits}" for head in ("f", "fp") for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "bin": "uint1",
    "bool": "bool",
    "boolean": "bool",
    "f4e2m1": "float4_e2m1fn",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "nf4": "nf4",
    "q78": "int16",
    "string": "string",
}
_TEXT_ATTRIBUTES = frozenset({"variable_id", "equation", "id"})
_MOST_DIGITS = 20
_INTEGER = re.compile(rf"\s*[-+]?\d{{1,{_MOST_DIGITS}}}\s*")
_FLOAT = re.compile(r"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)\s*", re.IGNORECASE)
_LAYER = rb'<layer\s(?=[^<>]*?\btype="(?P<type>[^"<]*)")(?:[^<>]*?\bname="(?P<name>[^"<]*)")?'
_NAME_SEPARATOR = re.compile(r"(?<!\\),")


def parse(data: Bytes) -> Element:
    """The <net> element, in which layers may be shortened as in the module `repeats`."""
    check_tree_size(len(data), "the OpenVINO XML")
    if short := shortened(data):
        with suppress(InputError):  # the message must give a line of the file itself
            return _net(short)
    return _net(data)


def _net(data: Bytes) -> Element:
    """A file that declares entities is refused before any is expanded."""
    builder = TreeBuilder()
    holder = builder.start("document", {})
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        # Converters copied command lines into the trailing metadata without escaping them.
        if not _graph_is_whole(holder, data, parser.ErrorByteIndex):
            if data.rfind(b"</net>") < 0:
                raise truncated_text("the OpenVINO XML", data, _LAYER) from error
            raise InputError(f"the OpenVINO XML is malformed: {error}") from error
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"the OpenVINO XML has an unusable encoding: {error}") from error
    net = holder[0]
    if net.tag.lower() != "net" or net.find("layers") is None:
        raise InputError("not an OpenVINO IR: the XML has no <net> element with <layers>")
    return net


def _refuse_entity(name: str, *_: object) -> None:
    raise InputError(f"the XML declares the entity '{name}', which no OpenVINO IR does")


def _graph_is_whole(holder: Element, data: Bytes, error_at: int) -> bool:
    tags = [child.tag for child in holder.iterfind("*/*")]
    return "edges" in tags[:-1] and 0 <= data.rfind(b"</edges>") < error_at


def integer(element: Element, name: str, default: int | None = None) -> int:
    text = element.get(name)
    if text is None and default is not None:
        return default
    if text is None or not _INTEGER.fullmatch(text):
        found = "is missing" if text is None else f"is '{text[:40]}'"
        raise InputError(f"the '{name}' of a <{element.tag}> must be an integer, and {found}")
    return int(text)


def integers(elements: list[Element], name: str) -> list[int]:
    """The `integer` of each element. Plain digits, as nearly all files have, are read at once."""
    texts = [element.get(name) or "?" for element in elements]
    if "".join(texts).isdecimal() and max(map(len, texts)) <= _MOST_DIGITS:
        return list(map(int, texts))
    return [integer(element, name) for element in elements]


def dtype(text: str | None) -> str | None:
    """Our name for an element type. None for "dynamic", "UNSPECIFIED" and "MIXED"."""
    return _DTYPES.get((text or "").strip().lower())


def shape(text: str) -> tuple[DeclaredDim, ...] | None:
    """Reads a partial shape such as "1..4,3,?,32..", or "..." for one with no rank."""
    text = text.strip().strip("[]{}")
    if text == "...":
        return None
    return tuple(_dim(part) for part in text.split(",")) if text else ()


def _dim(text: str | None) -> DeclaredDim:
    text = (text or "").strip()
    if text.isdecimal() and len(text) < 20:
        return int(text)
    if text in ("?", "-1"):
        return None
    bounds = re.fullmatch(r"(\d{0,19})\.\.(\d{0,19}|-1|\?)", text)
    if bounds is None:
        raise InputError(f"'{text[:40]}' is not a dim")
    low, high = int(bounds[1] or 0), int(bounds[2]) if bounds[2].isdecimal() else None
    if high is not None and high < low:
        raise InputError(f"the dim '{text}' allows no size")
    return low if low == high else Interval(low, high)


def port_dims(port: Element) -> tuple[DeclaredDim, ...]:
    return tuple([_dim(dim.text) for dim in port.findall("dim")])


def port_type(port: Element, precision: str | None) -> Declared:
    # A scalar and a tensor of unknown rank are both written as a port with no dims.
    return Declared(dtype(port.get("precision", precision)), port_dims(port) or None)


def tensor_names(text: str | None) -> tuple[str, ...]:
    if not text:
        return ()
    if "," not in text:
        return (text,)
    return tuple(name.replace("\\,", ",") for name in _NAME_SEPARATOR.split(text) if name)


def attribute(name: str, text: str) -> Any:
    """An attribute's value. The file states no types, so a list of one number is that number."""
    if name in _TEXT_ATTRIBUTES:
        return text
    if name == "variable_shape":
        return Declared(None, shape(text))
    if name.endswith(("type", "precision", "promotion_target")) and (named := dtype(text)):
        return named
    if "," not in text:
        return _scalar(text)
    items = [_scalar(part) for part in text.split(",") if part.strip()]
    return [item.strip() if isinstance(item, str) else item for item in items]


def _scalar(text: str) -> bool | int | float | str:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.strip().lower(), text)
