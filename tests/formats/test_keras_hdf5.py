"""HDF5 files that today's Keras does not write: older ones, broken ones, and hostile ones."""

import gzip
import json
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

import tracer
from tests.formats.hdf5_writer import dense, keras_1, sequential, write_h5
from tests.values import outputs
from tracer.formats.detect import find_models
from tracer.ir.errors import InputError

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.normal(size=(4, 4)).astype("f4")
KERNEL_PATH = "model_weights/d/d/kernel:0"


def one_layer(path, **options):
    return write_h5(path, sequential(dense("d")), {"d": {"d/kernel:0": KERNEL}}, **options)


def kernel_of(path):
    (value,) = tracer.load(path).graph.constants
    return value.constant.read()


@pytest.mark.parametrize("backend", ["theano", "tensorflow"])
def test_keras_1_is_the_same_as_its_weights_converted(backend, tmp_path):
    import keras

    config, stored = keras_1(":0" if backend == "tensorflow" else "")
    path = write_h5(tmp_path / "old.h5", config, stored, keras_version="1.2.2")
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((1, 5, 4)),
            layers.Permute((2, 3, 1)),
            layers.Conv2D(2, (3, 2)),
            layers.Permute((3, 1, 2)),
            layers.Reshape((6, 3)),
            layers.LSTM(2, recurrent_activation=lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)),
        ]
    )
    (kernel, bias), gates = stored["conv"].values(), list(stored["lstm"].values())
    kernel = kernel[..., ::-1, ::-1] if backend == "theano" else kernel
    joined = [np.concatenate([gates[at + part] for at in (0, 6, 3, 9)], -1) for part in range(3)]
    model.set_weights([kernel.transpose(2, 3, 1, 0), bias, *joined])
    feed = RANDOM.normal(size=(2, 1, 5, 4)).astype("f4")
    np.testing.assert_allclose(outputs(path, [feed])[0], model(feed), atol=1e-5)


def test_theanos_own_padding_leaves_the_diff_undecided(tmp_path):
    settings = {"filters": 1, "kernel_size": [2], "padding": "same", "use_bias": False}
    settings |= {"name": "c", "batch_input_shape": [None, 6, 1]}
    config = sequential({"class_name": "Conv1D", "config": settings})
    kernel = KERNEL[0, :2].reshape(2, 1, 1)
    theano = write_h5(tmp_path / "a.h5", config, {"c": {"k": kernel}}, backend="theano")
    other = write_h5(tmp_path / "b.h5", config, {"c": {"k": kernel[::-1]}}, backend="tensorflow")
    assert tracer.diff(theano, other).verdict == "undecided"


def test_a_nested_model_whose_names_tell_nothing_is_loaded_in_order(tmp_path):
    inner = sequential(dense("frozen", trainable=False), dense("free"), name="inner")
    stored = {"inner": {"free_1/kernel:0": KERNEL, "frozen_1/kernel:0": KERNEL.T}}
    path = write_h5(tmp_path / "m.h5", sequential(inner), stored)
    np.testing.assert_allclose(outputs(path, [np.eye(4)])[0], KERNEL.T @ KERNEL, 1e-5)


def test_weights_and_json_find_each_other_whatever_the_layers_are_called(tmp_path):
    weights = write_h5(tmp_path / "net_weights.h5", None, {"dense_7": {"kernel": KERNEL}})
    assert tracer.trace(weights).format == "hdf5"
    (tmp_path / "net_arch.json").write_text(json.dumps(sequential(dense("d"))))
    assert find_models(str(tmp_path)) == [str(tmp_path / "net_arch.json")]
    for path in (weights, tmp_path):
        np.testing.assert_array_equal(kernel_of(path), KERNEL)
    (tmp_path / "net_arch.json").write_text(json.dumps(sequential(dense("d"), dense("e"))))
    assert "no weights were found for the layer d, nor for 1 more" in str(tracer.trace(weights))


def test_other_data_is_no_model(tmp_path):
    with h5py.File(tmp_path / "images.h5", "w") as file:
        file["x"] = KERNEL
    assert find_models(str(tmp_path)) == []
    with pytest.raises(InputError, match="no Keras model in it"):
        tracer.load(tmp_path / "images.h5")


def test_a_conversion_stands_for_its_folder_beside_its_source(samples, tmp_path):
    shutil.copy(samples / "mobilenet.h5", tmp_path)
    assert tracer.load(tmp_path).description.startswith("Keras HDF5 model")
    shutil.copy(samples / "mobilenet.tflite", tmp_path)
    assert tracer.load(tmp_path).format == "tflite"
    assert tracer.diff(tmp_path / "mobilenet.h5", tmp_path).verdict == "same"


@pytest.mark.parametrize("storage", [{"compression": "gzip", "shuffle": True}, {"dtype": ">f4"}])
def test_repacked_weights_are_read(storage, tmp_path):
    path = one_layer(tmp_path / "m.h5", storage=storage)
    np.testing.assert_array_equal(kernel_of(path), KERNEL)


def test_a_user_block_and_gzip_move_nothing(tmp_path):
    path = one_layer(tmp_path / "m.h5", userblock_size=512)
    (tmp_path / "m.gz").write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(kernel_of(tmp_path / "m.gz"), KERNEL)


def virtual(file, other):
    layout = h5py.VirtualLayout((4, 4), "f4")
    layout[:] = h5py.VirtualSource(other, KERNEL_PATH, (4, 4))
    file.create_virtual_dataset(KERNEL_PATH, layout)


def placed(make):
    return lambda file, other: file.__setitem__(KERNEL_PATH, make(file, other))


def created(shape=(4, 4), **options):
    return lambda file, _: file.create_dataset(KERNEL_PATH, shape, "f4", **options)


HOSTILE = {
    "link to another file": placed(lambda _, other: h5py.ExternalLink(other, KERNEL_PATH)),
    "soft link": placed(lambda *_: h5py.SoftLink(f"/{KERNEL_PATH}")),
    "group in two places": placed(lambda file, _: file["model_weights"]),
    "virtual dataset": virtual,
    "data in another file": lambda file, other: created(external=[(other, 0, 64)])(file, other),
    "filter 32001": created(compression=32001, allow_unknown_filter=True),
    "limit of 64 MB": created((10**5, 10**5), chunks=True),
    "but lacks it": lambda *_: None,
}


@pytest.mark.parametrize("words", HOSTILE)
def test_what_leads_out_of_the_file_or_past_a_limit_is_refused(words, tmp_path):
    other, path = one_layer(tmp_path / "other.h5"), one_layer(tmp_path / "m.h5")
    with h5py.File(path, "a") as file:
        del file[KERNEL_PATH]
        HOSTILE[words](file, str(other))
    with pytest.raises(InputError, match=words):
        tracer.load(path)


def test_an_archive_with_broken_weights_is_traced_with_a_warning(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("metadata.json", "{}")
        archive.writestr("config.json", json.dumps(sequential(dense("d"))))
        archive.writestr("model.weights.h5", one_layer(tmp_path / "m.h5").read_bytes()[:-9])
    (found,) = tracer.trace(tmp_path / "m.keras").to_json()["diagnostics"]
    assert found["code"] == "missing-weights"
    assert "model.weights.h5 is truncated" in found["message"]


def test_truncation_is_named_with_what_is_missing(samples, tmp_path):
    (tmp_path / "m.h5").write_bytes((samples / "mobilenet.h5").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"100 or more are missing.*the last being Dense 'scores'"):
        tracer.load(tmp_path / "m.h5")


def test_a_file_on_which_the_library_loops_is_called_damaged(tmp_path):
    """A heap's object of no size, where the next one is looked for."""
    data = bytearray(one_layer(tmp_path / "m.h5").read_bytes())
    first = data.index(b"GCOL") + 16
    data[first : first + 16] = bytes(16)
    (tmp_path / "m.h5").write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        tracer.load(tmp_path / "m.h5")


def test_a_lambda_is_not_run_and_the_trace_imports_no_hdf5(tmp_path):
    import codecs
    import marshal

    code = compile(f"open({str(tmp_path / 'ran')!r}, 'w')", "", "eval")
    function = [codecs.encode(marshal.dumps(code), "base64").decode(), None, None]
    layer = {"class_name": "Lambda", "config": {"name": "code", "function": function}}
    path = write_h5(tmp_path / "m.h5", sequential(dense("d"), layer), {"d": {"k": KERNEL}})
    script = "import sys, tracer; print(tracer.trace(sys.argv[1]), 'h5py' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "no rule for Lambda" in done.stdout
    assert done.stdout.endswith("False\n")
    assert not (tmp_path / "ran").exists()


def test_weights_without_their_json_are_a_file_of_tensors(trace, tmp_path):
    weights = write_h5(tmp_path / "net.h5", None, {"dense": {"kernel": KERNEL}})
    assert trace("summary", weights).status == 0
    assert "dense/kernel" in trace.out and "to_json()" in trace.out
    assert trace("check", weights).status == 2
    assert "weights and no graph" in trace.out
    whole = write_h5(tmp_path / "whole.h5", sequential(dense("d")), {"d": {"kernel": KERNEL}})
    assert [one["fate"] for one in tracer.diff(weights, whole).to_json()["weights"]] == ["survived"]
