import mmap
import random

import pytest

from tracer.wire.protobuf import Document, ProtoSchema, TruncatedError, WireError

SCHEMA = ProtoSchema("""
Graph: 1 Node* node, 2 string name,
    3 map<string/Tensor> weights

Node: 1 string* input, 2 Graph body, 5 raw<Tensor>* attribute
Tensor: 1 Type type, 2 int64 size oneof=dim, 3 string name oneof=dim,
    4 float* floats bulk, 9 bytes data bulk
enum Type: 0 INVALID, 1 FLOAT
""")
WEIGHTS = bytes(range(256)) * 40


def graph_bytes():
    graph = SCHEMA["Graph"](name="g")
    graph.weights["w"].data = WEIGHTS
    graph.weights["w"].type = 77
    graph.weights["f"].floats.extend(range(1000))
    graph.weights["small"].data = b"abc"
    attribute = SCHEMA["Tensor"](data=WEIGHTS, size=0).SerializeToString()
    graph.node.add(input=["a", "b"]).body.node.add(attribute=[attribute])
    return graph.SerializeToString(deterministic=True)


@pytest.mark.parametrize("skim_above", [0, 1 << 20])
def test_skimmed_and_whole_files_read_alike(skim_above):
    document = Document(SCHEMA, graph_bytes(), skim_above)
    graph = document.parse("Graph")
    assert (graph.name, list(graph.node[0].input), graph.weights["w"].type) == ("g", ["a", "b"], 77)
    assert document.payload(graph.weights["w"], "data") == WEIGHTS
    assert document.payload(graph.weights["small"], "data") == b"abc"
    assert document.payload(graph.weights["f"], "data") == b""
    assert list(document.whole(graph.weights["f"]).floats) == list(range(1000))
    attribute = document.decode("Tensor", graph.node[0].body.node[0].attribute[0])
    assert attribute.WhichOneof("dim") == "size"
    assert document.payload(attribute, "data") == WEIGHTS
    assert (graph.ByteSize() < 200) == (skim_above == 0)


def test_a_file_past_2_gb_is_read_in_place(tmp_path):
    def header(tag, length):
        digits = [length >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)]
        return bytes([tag, *digits, length >> 28])

    size = 2**31 + 5
    path = tmp_path / "sparse.pb"
    with path.open("wb") as file:
        file.write(header(0x0A, size + 12) + header(0x2A, size + 6) + header(0x4A, size))
        file.seek(size, 1)
        file.write(b"\x12\x03end")
    with path.open("rb") as file:
        document = Document(SCHEMA, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    graph = document.parse("Graph")
    tensor = document.decode("Tensor", graph.node[0].attribute[0])
    assert (graph.name, len(document.payload(tensor, "data"))) == ("end", size)
    path.unlink()


@pytest.mark.parametrize("skim_above", [0, 1 << 20])
@pytest.mark.parametrize("kept", [1, 2, 500, -1])
def test_truncation_is_named(kept, skim_above):
    with pytest.raises(TruncatedError, match="is truncated"):
        Document(SCHEMA, graph_bytes()[:kept], skim_above).parse("Graph")


def test_names_that_are_not_utf8_are_escaped():
    document = Document(SCHEMA, b"\x12\x02a\xff")
    assert document.parse("Graph").name == "a\\xff"
    tensor = document.decode("Tensor", b"\x1a\x01\xff\x4a\x02hi")
    assert (tensor.name, document.payload(tensor, "data")) == ("\\xff", b"hi")


def test_damage_raises_only_wire_errors():
    rng, refused = random.Random(0), 0
    for _ in range(300):
        data = bytearray(graph_bytes())
        data[rng.randrange(24)] = rng.randrange(256)
        try:
            Document(SCHEMA, bytes(data), rng.choice([0, 1 << 20])).parse("Graph")
        except WireError:
            refused += 1
    assert refused > 50
