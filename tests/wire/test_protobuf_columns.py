"""Messages that are read by columns have what each has when it is parsed alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracer.wire.protobuf import Document, ProtoSchema, WireError
from tracer.wire.protobuf_columns import columns

SCHEMA = ProtoSchema("""
File: 1 raw<Item>* items
Item: 1 string* words, 2 string name, 3 int64 other
Columns: 1 string* words, 2 string* name
""")
TEXTS = st.sampled_from([b"", b"a", b"\0", b"\xff", "é".encode()])
FIELDS = st.builds(
    lambda tag, text: bytes([tag, len(text)]) + text, st.sampled_from(b"\n\x12"), TEXTS
)
MESSAGES = st.lists(FIELDS | st.just(b"\x18\x07"), max_size=4).map(b"".join)


def read(raws):
    document = Document(SCHEMA, SCHEMA["File"](items=raws).SerializeToString())
    words, names = [[]], []
    for batch in columns(document, "Columns", document.parse("File").items):
        names += batch["name"].lasts()
        for item in batch["words"].items:
            words.append([]) if item == batch["words"].end else words[-1].append(item)
    return document, words[:-1], names


@given(st.lists(MESSAGES, max_size=6), st.sampled_from([0, 510]))
def test_columns_agree_with_single_messages(raws, ahead):
    raws = [b"\x12\x01n"] * ahead + raws
    document, words, names = read(raws)
    alone = [document.decode("Item", raw) for raw in raws]
    assert (words, names) == ([one.words[:] for one in alone], [one.name for one in alone])


@pytest.mark.parametrize("length", range(2, 12))
def test_a_field_that_reaches_into_the_next_message_is_damage(length):
    with pytest.raises(WireError, match="damaged at byte 2"):
        read([bytes([0x12, length]) + b"a", b"\x12\x01b", b"\x12\x01c"])
