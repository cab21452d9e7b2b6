"""The text parser's short cuts give what protobuf's own parser gives."""

import pytest
from google.protobuf import text_format

from tracer.wire.protobuf import ProtoSchema
from tracer.wire.textproto import TextDocument

SCHEMA = ProtoSchema("Tree: 1 string* label, 2 Tree* child, 3 int64* size")
TEXTS = [
    'child { label: "}" size: 1 } child { label: "}" size: 2 }',
    'child { label: "{" } child { label: "}" } child { label: "{" } child { label: "}" }',
    "child { # }\n size: 1 } child { # }\n size: 2 }",
    'label: "a"\n "b" label: "a" \'c\' label: "a\\"\\303\\251" label: "a"',
    'label: "a"' + " " * 2000 + '"b"',
    " " * 1015 + "size: 123456789 size: 12",
    "child {" * 20 + "size: 1" + "}" * 20,
]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_braces_and_quotes_in_odd_places(text):
    assert TextDocument(SCHEMA, text.encode()).parse("Tree") == text_format.Parse(
        text, SCHEMA["Tree"]()
    )
