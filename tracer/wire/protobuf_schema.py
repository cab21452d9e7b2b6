"""A compact declaration of the protobuf fields that a reader uses, built in a private pool.

One entry per message or enum; an indented line continues the entry above it:

    Graph: 1 Node* node, 2 string name, 3 map<string/Tensor> weights
    Node: 1 string* input, 5 raw<Attribute>* attribute
    Tensor: 1 Type type, 4 float* floats bulk, 9 bytes data bulk
    Dim: 1 int64 size oneof=value, 2 string name oneof=value
    enum Type: 0 INVALID, 1 FLOAT

`*` repeats a field. `bulk` marks weights, which a skim leaves in the file. `raw<M>` is a message
that is skimmed but handed over as bytes, to be decoded on demand or used as a key. Every single
field has presence, enums are open, and repeated numbers may be packed or not.
"""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from msgspec import Struct, field

_Field = descriptor_pb2.FieldDescriptorProto

# A message with bulk fields gets this one too. Once it is skimmed, it holds the message's start and
# end in the file, and the number and the length of each bulk field.
SKIMMED_FIELD = 2**29 - 1


class MessageLayout(Struct):
    """What a skim must know of one message, by field number."""

    names: dict[int, str] = field(default_factory=dict)
    messages: dict[int, str] = field(default_factory=dict)
    strings: set[int] = field(default_factory=set)
    bulk: set[int] = field(default_factory=set)

    def without_bulk(self) -> MessageLayout:
        return MessageLayout(self.names, self.messages, self.strings)


class ProtoSchema:
    """The message classes of a declaration, and their layouts for a skim."""

    def __init__(self, declaration: str) -> None:
        self.layouts: dict[str, MessageLayout] = {}
        entries = [
            (head.split(), [member.split() for member in members.split(",") if member.strip()])
            for line in re.split(r"\n+(?=\S)", declaration.strip())
            for head, _, members in [line.partition(":")]
        ]
        self._enums = {head[1] for head, _ in entries if head[0] == "enum"}
        file = descriptor_pb2.FileDescriptorProto(
            name="schema.proto", syntax="editions", edition=descriptor_pb2.EDITION_2023
        )
        for head, members in entries:
            if head[0] == "enum":
                values = file.enum_type.add(name=head[1]).value
                for number, name in members:
                    values.add(name=name, number=int(number))
            else:
                self._declare(file.message_type.add(name=head[0]), head[0], members)
        self.pool = descriptor_pool.DescriptorPool()
        self.pool.AddSerializedFile(file.SerializeToString())
        self._classes: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        """The class of a message."""
        if name not in self._classes:
            descriptor = self.pool.FindMessageTypeByName(name)
            self._classes[name] = message_factory.GetMessageClass(descriptor)
        return self._classes[name]

    def _declare(
        self, message: descriptor_pb2.DescriptorProto, path: str, members: list[list[str]]
    ) -> None:
        layout = self.layouts[path] = MessageLayout()
        oneofs: dict[str, int] = {}
        for digits, spelled, name, *flags in members:
            number, kind = int(digits), spelled.rstrip("*")
            layout.names[number] = name
            declared = message.field.add(name=name, number=number)
            if spelled.endswith("*") or kind.startswith("map<"):
                declared.label = _Field.LABEL_REPEATED
            if kind.startswith("map<"):
                kind = f"{path}.{self._map_entry(message, path, name, kind)}"
            if kind.startswith("raw<"):
                declared.type, layout.messages[number] = _Field.TYPE_BYTES, kind[4:-1]
            elif kind.islower():
                declared.type = getattr(_Field, f"TYPE_{kind.upper()}")
            elif kind in self._enums:
                declared.type, declared.type_name = _Field.TYPE_ENUM, f".{kind}"
            else:
                declared.type, declared.type_name = _Field.TYPE_MESSAGE, f".{kind}"
                layout.messages[number] = kind
            if kind == "string":
                layout.strings.add(number)
            for flag in flags:
                if flag == "bulk":
                    layout.bulk.add(number)
                else:
                    group = flag.removeprefix("oneof=")
                    declared.oneof_index = oneofs.setdefault(group, len(oneofs))
        for group in oneofs:
            message.oneof_decl.add(name=group)
        if layout.bulk:
            message.field.add(
                name="skimmed",
                number=SKIMMED_FIELD,
                type=_Field.TYPE_UINT64,
                label=_Field.LABEL_REPEATED,
            )

    def _map_entry(
        self, message: descriptor_pb2.DescriptorProto, path: str, name: str, kind: str
    ) -> str:
        key, value = kind[4:-1].split("/")
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        self._declare(entry, f"{path}.{entry.name}", [["1", key, "key"], ["2", value, "value"]])
        return entry.name
