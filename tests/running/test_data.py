"""The user's samples reach both models as they are meant, and bad ones are named."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import tracer
from tests.running.here import noise
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.running.data.images import ImageSettings
from tracer.running.data.reading import read_data

ONE = "g (float[{}] x) => (float[{}] y) {{ y = Relu (x) }}"
TWO = """g (float[N,T] x, float[N,T] z, float[3] k) => (float[N,T] y, float[3] j) {
    y = Add (x, z)  j = Abs (k) }"""


@pytest.fixture
def read(model):
    def samples(text, given, metadata=None, **settings):
        path = model(text if "=>" in text else ONE.format(text, text))
        if metadata:
            import onnx

            proto = onnx.load(path)
            onnx.helper.set_model_props(proto, metadata)
            onnx.save(proto, path)
        data = read_data(given, run(tracer.load(path), Options()), ImageSettings(**settings))
        found = list(data)
        assert data.count in (None, len(found))
        return found

    return samples


def joined(samples, name="x"):
    return np.concatenate([one.arrays[name] for one in samples])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("takes", "stored", "calls", "shape"),
    [
        ("1,4,5", (6, 4, 5), 6, (1, 4, 5)),
        ("1,4,5", (6, 1, 4, 5), 6, (1, 4, 5)),
        ("1,4,5", (4, 5), 1, (1, 4, 5)),
        ("N,4,W", (6, 4, 5), 6, (1, 4, 5)),
        ("2,4,5", (6, 4, 5), 3, (2, 4, 5)),
        ("3,H,W", (6, 3, 4, 5), 6, (3, 4, 5)),
        ("H,W,3", (6, 4, 3), 1, (6, 4, 3)),
        ("seq,1,5", (6, 1, 5), 1, (6, 1, 5)),
        ("N", (6,), 1, (6,)),
        ("N", (2, 6), 2, (6,)),
    ],
)
def test_an_array_is_cut_into_calls(read, tmp_path, save, takes, stored, calls, shape):
    save(tmp_path / "data.npz", x=noise(*stored), labels=np.arange(stored[0]))
    samples = read(takes, tmp_path / "data.npz")
    assert [one.arrays["x"].shape for one in samples] == [shape] * calls
    assert (joined(samples).ravel() == noise(*stored).ravel()).all()


@pytest.mark.parametrize("array", [noise(4, 6).T, noise(6, 4).astype(">f8")], ids=["F", "big"])
def test_any_order_of_axes_and_bytes_is_read(read, tmp_path, array):
    np.save(tmp_path / "data.npy", array)
    assert (joined(read("1,4", tmp_path / "data.npy")) == array).all()


def test_a_fixed_batch_is_filled_across_files(read, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for at, row in enumerate(noise(5, 4)):
        np.save(folder / f"{at}.npy", row)
    (folder / "notes.txt").write_text("no sample")
    (folder / "._0.npy").write_text("what macOS leaves")
    samples = read("2,4", folder)
    assert [(one.rows, one.filler) for one in samples] == [(2, 0), (2, 0), (1, 1)]
    assert (joined(samples) == noise(5, 4)[[0, 1, 2, 3, 4, 4]]).all()


def test_inputs_go_by_name_and_a_lone_value_serves_every_sample(read, tmp_path):
    arrays = {"x": noise(4, 2), "z": noise(4, 2, seed=1), "k": noise(3)}
    (folder := tmp_path / "data").mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(tmp_path / "nameless.npz", *arrays.values())
    rows = [(x, z, arrays["k"], "a label") for x, z in zip(arrays["x"], arrays["z"])]
    for given in (folder, tmp_path / "nameless.npz", arrays, iter(rows)):
        samples = read(TWO, given)
        assert (joined(samples, "z") == arrays["z"]).all()
        assert (joined(samples, "k") == np.tile(arrays["k"], 4)).all()


def test_memory_does_not_grow_with_a_file(model, tmp_path):
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros((400, 10_000), "float32"))
    trace = run(tracer.load(model(ONE.format("1,10000", "1,10000"))), Options())
    tracemalloc.start()
    count = sum(1 for _ in read_data(tmp_path / "data.npz", trace, ImageSettings()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 400
    assert peak < 2_000_000  # the array has 16 MB


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": noise(4, 2), "z": noise(3, 2)}, "4 for x, and 3 for z"),
        ({"x": noise(4, 2), "z": noise(4, 5)}, "though T is 2 for x"),
        ({"x": noise(0, 2)}, "no samples for x"),
        ({"k": noise(4)}, r"has \[4\] for k, which takes \[3\]"),
        ({"x": noise(4, 2), "zz": noise(4, 2)}, "no input named 'zz'"),
        ({"x": np.array([{}], object)}, "never unpickled"),
        ({"x": np.zeros((2, 2), "datetime64[s]")}, "neither numbers nor text"),
        ({}, "holds no arrays"),
    ],
)
def test_bad_data_is_named_with_its_cause(read, tmp_path, arrays, cause):
    (folder := tmp_path / "data").mkdir()
    np.savez(folder / "good.npz", x=noise(1, 2))
    np.savez(folder / "later.npz", **arrays)
    with pytest.raises(tracer.InputError, match=f"later.npz.*{cause}"):
        read(TWO, folder)


def test_a_file_that_is_cut_short_or_absent(read, tmp_path):
    np.save(path := tmp_path / "data.npy", noise(9, 4))
    path.write_bytes(path.read_bytes()[:-5])
    (tmp_path / "empty").mkdir()
    for name, cause in [("data.npy", "cut short"), ("no.npz", "No such"), ("empty", "no images")]:
        with pytest.raises(tracer.InputError, match=f"{name}.*{cause}"):
            read("1,4", tmp_path / name)


def picture(tmp_path, image, name="one.png", **options):
    (tmp_path / "photos" / "cats").mkdir(parents=True, exist_ok=True)
    image.save(tmp_path / "photos" / "cats" / name, **options)
    return tmp_path / "photos"


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "options", "colour"),
    [
        (Image.new("RGB", (9, 5), (10, 20, 30)), {}, (10, 20, 30)),
        (Image.new("L", (4, 4), 70), {}, (70, 70, 70)),
        (Image.new("I;16", (4, 4), 70 * 257), {}, (70, 70, 70)),
        (Image.new("RGBA", (4, 4), (0, 0, 255, 51)), {}, (204, 204, 255)),
        (palette(), {}, (10, 20, 30)),
        (palette(), {"transparency": 1}, (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), {"name": "one.TIFF"}, (0, 255, 255)),
    ],
    ids=["RGB", "grey", "16 bits", "alpha", "palette", "clear palette", "CMYK"],
)
def test_every_kind_of_image_gives_its_colour(read, tmp_path, image, options, colour):
    folder = picture(tmp_path, image, **options)
    planar, packed = (joined(read(shape, folder)) for shape in ("1,3,2,6", "1,2,6,3"))
    assert packed == pytest.approx(np.broadcast_to(colour, (1, 2, 6, 3)) / 255)
    assert (planar == packed.transpose(0, 3, 1, 2)).all()


def test_a_photo_is_turned_upright_and_cropped_in_the_middle(read, tmp_path):
    upright = np.arange(12, dtype="uint8").reshape(6, 2)
    (exif := Image.Exif())[0x0112] = 6  # the camera was held on its side
    folder = picture(tmp_path, Image.fromarray(np.rot90(upright)), exif=exif)
    assert (joined(read("1,1,6,2", folder, scale=1))[0, 0] == upright).all()
    assert (joined(read("1,1,2,2", folder, scale=1))[0, 0] == upright[2:4]).all()


@pytest.mark.parametrize(
    ("settings", "metadata", "pixel"),
    [
        ({"mean": [0.5], "std": [0.5]}, None, (-1, -0.6, 1)),
        ({"mean": [0, 1, 5], "std": [1, 50, 250]}, None, (0, 1, 1)),
        ({"scale": 1, "bgr": True}, None, (255, 51, 0)),
        ({}, {"Image.NominalPixelRange": "Normalized_1_1"}, (-1, -0.6, 1)),
        ({}, {"Image.BitmapPixelFormat": "Bgr8"}, (1, 0.2, 0)),
        ({"scale": 2}, {"Image.NominalPixelRange": "Normalized_1_1"}, (0, 102, 510)),
    ],
)
def test_flags_and_then_metadata_say_how_to_normalise(read, tmp_path, settings, metadata, pixel):
    folder = picture(tmp_path, Image.new("RGB", (4, 4), (0, 51, 255)))
    assert joined(read("1,2,2,3", folder, metadata, **settings))[0, 0, 0] == pytest.approx(pixel)


def test_the_size_of_images(read, tmp_path):
    folder = picture(tmp_path, Image.new("RGB", (4, 4)))
    assert joined(read("N,3,H,W", folder, size=[6, 8])).shape == (1, 3, 6, 8)
    assert joined(read("N,3,H,W", folder, {"imgsz": "[5, 7]"})).shape == (1, 3, 5, 7)
    with pytest.raises(tracer.InputError, match="choose one with --size"):
        read("N,3,H,W", folder)


def test_the_command_names_a_bad_image_and_a_bad_flag(trace, model, tmp_path, in_process):
    folder = picture(tmp_path, Image.new("RGB", (4, 4)))
    words = "diff", *[model(ONE.format("1,3,4,4", "1,3,4,4"))] * 2, "--run", "--data", folder
    assert trace(*words, "--mean", "0.5,0.4,0.3", "--scale", "1/255").status == 0
    for flag, text, cause in [
        ("--mean", "1,2", "has 3 channels"),
        ("--std", "0", "above 0"),
        ("--scale", "1/0", "takes numbers"),
        ("--size", "5x5", "takes images of 4 x 4"),
    ]:
        assert trace(*words, flag, text).status == 2
        assert cause in trace.err
    (folder / "cats" / "two.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    assert trace(*words).status == 2
    assert "two.jpg is not an image" in trace.err
