"""safetensors and GGUF, against what their makers' packages write and decode."""

import json
import struct

import gguf
import ml_dtypes
import numpy as np
import pytest

import tracer
from tests.tensor_files import gguf_file, safetensors_file
from tests.tui.driving import browsing, piloted
from tracer.formats.tensor_files import blocks

MATRIX = np.random.default_rng(0).normal(size=(4, 64)).astype("float32")
LAYERS = {f"layers.{n}.weight": MATRIX + n for n in range(12)}


def constants(path):
    return {value.id: value.constant for value in tracer.load(path).graph.constants}


def sharded(folder):
    places = {name: f"m-0000{n // 6 + 1}-of-00002.safetensors" for n, name in enumerate(LAYERS)}
    for file in {*places.values()}:
        safetensors_file(folder / file, {k: v for k, v in LAYERS.items() if places[k] == file})
    (folder / "index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", ml_dtypes.bfloat16])
def test_safetensors_values(tmp_path, dtype):
    arrays = {"w": abs(MATRIX).astype(dtype), "empty": MATRIX[:0], "one": MATRIX[0, 0]}
    found = constants(safetensors_file(tmp_path / "any name", arrays))
    assert found["w"].dtype == np.dtype(dtype).name
    for name, array in arrays.items():
        assert np.array_equal(found[name].read(), array.astype("float64"))


def test_the_table_of_types_is_the_makers():
    ours = {code: row[:3] for code, row in blocks.BLOCKED.items()}
    theirs = {k.value: (k.name, *n) for k, n in gguf.GGML_QUANT_SIZES.items() if n[0] > 1}
    assert ours == theirs
    assert {*blocks.PLAIN} == {k.value for k, n in gguf.GGML_QUANT_SIZES.items() if n[0] == 1}


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_1", "Q8_0", "BF16", "F16", "MXFP4"])
def test_gguf_values(tmp_path, kind):
    path = gguf_file(tmp_path / "m", {"b": MATRIX[0, :3], "w": MATRIX}, kind, ["a"] * 999)
    found, theirs = constants(path), gguf.GGUFReader(path).tensors[1]
    assert np.array_equal(found["w"].read(), gguf.dequantize(theirs.data, theirs.tensor_type))
    assert np.array_equal(found["b"].read(), MATRIX[0, :3])


def test_the_summary_folds_like_names_and_has_the_metadata(trace, tmp_path):
    path = gguf_file(tmp_path / "m.gguf", LAYERS, "Q8_0", ["a"] * 999)
    assert trace("summary", path).status == 0
    assert "layers.{0..11}.weight x12 Q8_0 (4, 64) 3.3 kB" in " ".join(trace.out.split())
    assert "parameters   3,072 (3.3 kB Q8_0)" in trace.out
    found = json.loads(trace("summary", path, "--json").out)
    assert found["versions"] == {"GGUF": "3"}
    assert found["metadata"]["tokenizer.ggml.tokens"] == "999 texts"
    assert found["metadata"]["llama.attention.layer_norm_rms_epsilon"] == "1e-05"
    first = {"name": "layers.0.weight", "type": "Q8_0", "shape": [4, 64], "bytes": 272}
    assert found["tensors"][0] == first


def test_the_log_lists_each_tensor_and_other_commands_say_what_does(trace, samples, tmp_path):
    path = samples / "decoder.safetensors"
    assert trace(path, "--name", "mlp").out.count("mlp.") == 4
    for words in (["check"], ["verify"], ["diff", "--run", samples / "decoder.pt2"]):
        assert trace(*words, path).status == 2
        assert "`trace summary`" in trace.out + trace.err
    with pytest.raises(tracer.InputError, match="no graph"):
        tracer.diff(path, samples / "decoder.pt2", run=True)


def test_shards_by_their_folder_or_index(trace, tmp_path):
    folder = sharded(tmp_path)
    assert {*constants(folder)} == {*constants(folder / "index.json")} == {*LAYERS}
    assert "shard 1 of 2" in trace(folder / "m-00001-of-00002.safetensors").out
    (folder / "m-00002-of-00002.safetensors").unlink()
    assert "the shard m-00002-of-00002.safetensors is missing" in trace(folder).out


def test_an_index_leads_to_no_other_folder(trace, tmp_path):
    safetensors_file(tmp_path / "secret.safetensors", LAYERS)
    (index := tmp_path / "inner" / "index.json").parent.mkdir()
    index.write_text(json.dumps({"weight_map": {"w": "../secret.safetensors"}}))
    assert "outside the model's folder" in trace(index).out
    assert "layers" not in trace.out


def test_a_split_gguf_by_any_part_or_its_folder(trace, tmp_path):
    gguf_file(tmp_path / "m.gguf", LAYERS, split_max_tensors=5)
    part = tmp_path / "m-00002-of-00003.gguf"
    assert [*constants(part)] == [*constants(tmp_path)] == [*LAYERS]
    part.unlink()
    assert "the part m-00002-of-00003.gguf is missing" in trace(tmp_path).out


@pytest.mark.parametrize("name", ["decoder.safetensors", "decoder.gguf"])
def test_every_truncation_is_named(samples, tmp_path, name):
    data = (samples / name).read_bytes()
    for size in range(10, len(data) - 32, 61):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(tracer.InputError, match=r"truncated.*(header|tensors are whole)"):
            tracer.load(tmp_path / "cut")


def raw_safetensors(size, **entries):
    tensors = {k: dict(zip(("dtype", "shape", "data_offsets"), v)) for k, v in entries.items()}
    header = json.dumps(tensors).encode()
    return struct.pack("<Q", len(header)) + header + bytes([1]) * size


def raw_gguf(*fields, code="", version=3, count=1):
    return b"GGUF" + struct.pack(f"<IQQQc{code}", version, count, 0, 1, b"w", *fields)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (raw_safetensors(4, w=("F32", [2], [0, 4])), "has 4 bytes, and float32 .2. needs 8"),
        (raw_safetensors(4, w=("F32", [-1], [0, 4])), "impossible shape"),
        (raw_safetensors(4, w=("F32", [1])), "lacks its"),
        (raw_safetensors(4, w=("F32", [1], [0, 4]), v=("F32", [1], [0, 4])), "overlaps"),
        (raw_safetensors(9, w=("F32", [1], [0, 4])), "5 bytes follow"),
        (b'\xff\xff\xff\xff\0\0\0\0{"', "limit is 100,000,000"),
        (raw_gguf(version=1), "version 1"),
        (raw_gguf(version=3 << 24), "big-endian"),
        (raw_gguf(count=1 << 60), "limit is 500,000"),
        (raw_gguf(9, code="I"), "9 axes"),
        (raw_gguf(1, 33, 8, 0, code="IQIQ"), "no whole blocks of Q8_0"),
        (raw_gguf(1, 32, 8, 7, code="IQIQ"), "not aligned"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_damage_is_named(tmp_path, data, cause):
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(tracer.InputError, match=cause):
        tracer.load(tmp_path / "m")


def test_without_the_package_a_gguf_is_still_listed(trace, tmp_path, monkeypatch):
    path = gguf_file(tmp_path / "m.gguf", LAYERS, "Q4_0")
    monkeypatch.setattr(blocks, "_has_decoder", lambda: False)
    assert "Q4_0" in trace("summary", path).out
    assert "pip install gguf" in trace.out
    assert trace("diff", safetensors_file(tmp_path / "m", LAYERS), path).status == 3
    assert "pip install gguf" in trace.out


@piloted
async def test_the_browser_folds_like_names_and_shows_real_numbers(tmp_path):
    path = gguf_file(tmp_path / "m.gguf", LAYERS, "Q8_0")
    first = constants(path)["layers.0.weight"].read()[0, 0]
    async with browsing(path) as user:
        assert user.rows[1].startswith("▸ Q8_0 layers.{0..11}.weight (4, 64)")
        await user.press("down", "v")
        assert f"{first:.3f}"[:-1] in user.screen
