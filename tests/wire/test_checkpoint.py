import pytest

from tracer.wire.checkpoint import read_table
from tracer.wire.protobuf_skim import WireError, varint_bytes


def block(*entries):
    """An entry is how much of the key before it shares, the rest of its key, and its value."""
    parts = [numbers(shared, len(key), len(value)) + key + value for shared, key, value in entries]
    return b"".join(parts) + bytes(4)


def numbers(*values):
    return b"".join(map(varint_bytes, values))


def table(data):
    index = block((0, b"", numbers(0, len(data))))
    footer = numbers(0, 0, len(data) + 1, len(index)).ljust(40, b"\0")
    return b"\0".join([data, index, footer]) + bytes.fromhex("57fb808b247547db")


def test_a_key_shares_its_start_with_the_one_before():
    data = block((0, b"dense/bias", b"1"), (6, b"kernel", b"2"))
    assert read_table(table(data)) == {b"dense/bias": b"1", b"dense/kernel": b"2"}


def test_keys_that_unfold_to_far_more_than_the_file_are_refused():
    data = block((0, bytes(20_000), b""), *[(20_000, b"%d" % n, b"") for n in range(2000)])
    with pytest.raises(WireError, match="over and over"):
        read_table(table(data))
