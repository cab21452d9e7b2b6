import random

import pytest
from google.protobuf.text_encoding import CEscape

from tracer.wire import paging
from tracer.wire.textproto_strings import string_spans, unescaped, unescaped_length


@pytest.mark.parametrize("window", [1, 2, 3, 5, 7, 4096])
def test_a_string_ends_and_counts_the_same_wherever_windows_cut_it(window, monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", window)
    draw = random.Random(window)
    for _ in range(200):
        data = bytes(draw.choices(b"\\\\\"'\n\0\xff07u", k=draw.randrange(30)))
        escaped = CEscape(data, False).encode()
        text = b'"%b" "" next: "x"' % escaped
        spans = string_spans(text, 0, paging.Pages(text))
        assert [text[start:end] for start, end in spans] == [escaped, b""]
        assert (unescaped(escaped), unescaped_length(text, spans)) == (data, len(data))


@pytest.mark.parametrize("escaped", [rb"\?", rb"\x7", rb"\u00e9", rb"\u4e00", rb"\777"])
def test_a_rare_escape_is_not_miscounted(escaped):
    assert unescaped_length(escaped, [(0, len(escaped))]) in (None, len(unescaped(escaped)))
