"""Damages a file in ways that often get past its parser, to reach the code behind."""

import re

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tracer.wire.protobuf_skim import DELIMITED, varint_bytes

EDGE_BYTES = (0, 1, 2, 3, 4, 8, 0x7F, 0x80, 0xFF)
EDGE_WORDS = (
    *(b"0", b"1", b"-1", b"2", b"7", b"-9", b"65535", b"2147483647", b"9" * 19, b"9" * 40),
    *(b"1e999", b"0.5", b"null", b"true", b'""', b"[]", b"{}", b"[[]]", b"?"),
)
EDGE_INTEGERS = (0, 1, 2, 3, -1, -2, 1 << 12, 1 << 16, 1 << 20, 1 << 24, (1 << 31) - 1)
_NAME = re.compile(rb"(?<=[\n\x12\x22])[\x01-\x7f](?=([\w./:]+))")
_NUMBER = re.compile(rb"-?\d+")
_WORD = re.compile(rb'"[^"\n]*"|[\w.%#@]+|\[[^\[\]]*\]')


def mutated(data, generator):
    is_text = data[:200].isascii() and b"\0" not in data[:200] and b"\x12" not in data[:200]
    for _ in range(generator.choice((1, 1, 1, 2, 4))):
        change = generator.choice(_OF_TEXT if is_text else _OF_BYTES)
        data = change(data, generator) if data else data
    return data


def _set_byte(data, generator):
    at = generator.randrange(len(data))
    byte = generator.choice((*EDGE_BYTES, generator.randrange(256), (data[at] + 1) % 256))
    return data[:at] + bytes([byte]) + data[at + 1 :]


def _splice(data, generator):
    at, source = generator.randrange(len(data)), generator.randrange(len(data))
    piece = data[source : source + generator.randrange(40)]
    return data[:at] + piece + data[at + generator.choice((0, len(piece), 20, len(data))) :]


def _set_integer(data, generator):
    """In a FlatBuffer, a small aligned number is a size, an option, or the index of an operand."""
    places = [at for at in range(0, len(data), 4) if data[at + 1 : at + 4] == bytes(3)]
    if not places:
        return _set_byte(data, generator)
    at = generator.choice(places)
    number = generator.choice((*EDGE_INTEGERS, data[at] + 1, data[at] - 1, data[at] + 2))
    return data[:at] + number.to_bytes(4, "little", signed=True) + data[at + 4 :]


def _rename(data, generator):
    """In a protobuf, another name of the same length rewires an op, often into a cycle."""
    names = [(one.end(), one[1][: one[0][0]]) for one in _NAME.finditer(data)]
    names = [(at, name) for at, name in names if len(name) == data[at - 1]]
    if not names:
        return _set_byte(data, generator)
    at, old = generator.choice(names)
    new = generator.choice([name for _, name in names if len(name) == len(old)])
    return data[:at] + new + data[at + len(old) :]


def _set_field(data, generator):
    """In a protobuf, changes, drops or repeats one field, and keeps the lengths round it right."""
    try:
        fields = [
            (f.field_number, f.wire_type, f.data) for f in UnknownFieldSet(Empty.FromString(data))
        ]
    except DecodeError:
        fields = []
    if not fields or any(kind not in _ENCODERS for _, kind, _ in fields):
        return generator.choice((_set_byte, _set_integer))(data, generator) if data else data
    weights = [len(held) ** 0.5 + 1 if kind == DELIMITED else 4 for _, kind, held in fields]
    [at] = generator.choices(range(len(fields)), weights)
    number, kind, held = fields[at]
    if generator.random() < 0.06:
        fields[at : at + 1] = [fields[at]] * generator.choice((0, 2))
    elif kind == DELIMITED:
        fields[at] = number, kind, _set_field(held, generator)
    else:
        fields[at] = number, kind, generator.choice((*EDGE_INTEGERS, held + 1))
    return b"".join(varint_bytes(n << 3 | kind) + _ENCODERS[kind](held) for n, kind, held in fields)


_ENCODERS = {
    0: lambda number: varint_bytes(number % 2**64),
    1: lambda number: (number % 2**64).to_bytes(8, "little"),
    DELIMITED: lambda data: varint_bytes(len(data)) + data,
    5: lambda number: (number % 2**32).to_bytes(4, "little"),
}


def _swapped(pattern):
    def swap(data, generator):
        words = list(pattern.finditer(data))
        if not words:
            return data
        old = generator.choice(words)
        new = generator.choice((generator.choice(EDGE_WORDS), generator.choice(words)[0]))
        return data[: old.start()] + new + data[old.end() :]

    return swap


_OF_BYTES = (*[_set_byte] * 4, _splice, *[_set_integer, _rename] * 2, *[_set_field] * 6)
_OF_TEXT = (*[_swapped(_NUMBER), _swapped(_WORD)] * 4, _set_byte, _splice)
