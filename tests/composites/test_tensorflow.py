"""Recurrent cells, Fourier transforms, boxes and training batch norm, against TensorFlow."""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from tests.composites.checking import assert_gives, crowded_boxes, drawn

STEPS, BATCH, WIDTH, UNITS = 4, 3, 2, 5
DISTINCT = np.random.default_rng(0).permutation(180).astype("float32") / 180


@pytest.fixture
def check(tmp_path):
    def run(op, results=None, **arguments):
        """The first argument is fed."""
        name, data = next(iter(arguments.items()))
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            arguments[name] = given = tf.compat.v1.placeholder(data.dtype, data.shape)
            made = tf.nest.flatten(getattr(tf.raw_ops, op)(**arguments))[:results]
            expected = session.run([tf.identity(one) for one in made], {given: data})
        (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        assert_gives(path, [data], expected)

    return run


@pytest.mark.parametrize("op", ["LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"])
@pytest.mark.parametrize(
    "settings", [{}, {"use_peephole": True, "cell_clip": 0.25}, {"cell_clip": -1, "forget_bias": 2}]
)
def test_lstm(check, op, settings):
    given = {"x": drawn(BATCH, WIDTH)}
    if op != "LSTMBlockCell":
        given = {"x": drawn(STEPS, BATCH, WIDTH), "seq_len_max": STEPS}
    given |= {"cs_prev": drawn(BATCH, UNITS) * 8, "h_prev": drawn(BATCH, UNITS, seed=1)}
    given |= {name: drawn(UNITS, seed=seed) for seed, name in enumerate(["wci", "wcf", "wco"])}
    given |= {"w": drawn(WIDTH + UNITS, 4 * UNITS), "b": drawn(4 * UNITS), **settings}
    if op.endswith("V2"):
        given.pop("forget_bias", None)
    check(op, **given)


def test_gru(check):
    weights = {"w_ru": drawn(WIDTH + UNITS, 2 * UNITS), "w_c": drawn(WIDTH + UNITS, UNITS)}
    weights |= {"b_ru": drawn(2 * UNITS), "b_c": drawn(UNITS)}
    check("GRUBlockCell", x=drawn(BATCH, WIDTH), h_prev=drawn(BATCH, UNITS), **weights)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("real", "both"), [("float32", "complex64"), ("float64", "complex128")])
def test_fourier_transforms(check, rank, real, both):
    suffix, data = f"{rank}D" * (rank > 1), drawn(2, 4, 6, 7, dtype=real)
    for op in ("FFT", "IFFT"):
        check(op + suffix, input=data + 1j * data[::-1])
    for lengths in ([4, 6, 7][-rank:], [3, 5, 4][-rank:]):
        check(f"RFFT{suffix}", input=data, fft_length=lengths, Tcomplex=both)
        spectrum = np.fft.rfftn(data, lengths, range(-rank, 0)).astype(both)
        check(f"IRFFT{suffix}", input=spectrum, fft_length=lengths, Treal=real)


@pytest.mark.parametrize(("size", "squared"), product((8, 11), (False, True)))
def test_audio_spectrogram(check, size, squared):
    settings = {"window_size": size, "stride": 3, "magnitude_squared": squared}
    check("AudioSpectrogram", input=drawn(30, 2), **settings)


@pytest.mark.parametrize(
    ("most", "limit", "floor"), [(3, 0.5, 0.0), (40, 0.5, 0.1), (40, 1.0, 0.5)]
)
def test_suppression(check, most, limit, floor):
    boxes = np.where(drawn(30, 1) > 0, crowded_boxes(30), crowded_boxes(30)[:, [2, 1, 0, 3]])
    given = {"scores": drawn(30), "max_output_size": most}
    overlaps = {"overlaps": abs(drawn(30, 30)), "overlap_threshold": limit}
    check("NonMaxSuppressionWithOverlaps", **overlaps, **given, score_threshold=floor)
    given = {"boxes": boxes, **given, "iou_threshold": limit}
    check("NonMaxSuppression", **given)
    check("NonMaxSuppressionV2", **given)
    given["score_threshold"] = floor
    check("NonMaxSuppressionV3", **given)
    for pads, sigma in product((False, True), (0.0, 0.5)):
        check("NonMaxSuppressionV4", **given, pad_to_max_output_size=pads)
        check("NonMaxSuppressionV5", **given, soft_nms_sigma=sigma, pad_to_max_output_size=pads)


@pytest.mark.parametrize(("classes", "pads", "clips"), product((1, 3), *[(False, True)] * 2))
def test_combined_suppression(check, classes, pads, clips):
    given = {"boxes": crowded_boxes(2, 30, classes) / 4, "scores": DISTINCT.reshape(2, 30, 3)}
    given |= {"iou_threshold": 0.5, "score_threshold": 0.25, "pad_per_class": pads}
    for each, total in [(2, 9), (20, 12)]:
        counts = {"max_output_size_per_class": each, "max_total_size": total}
        check("CombinedNonMaxSuppression", **given, **counts, clip_boxes=clips)


@pytest.mark.parametrize("op", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])
@pytest.mark.parametrize(("layout", "share"), [("NHWC", 1.0), ("NCHW", 0.25)])
def test_batch_norm_in_training(check, op, layout, share):
    vectors = {name: drawn(3, seed=n) for n, name in enumerate(["scale", "offset", "mean"])}
    settings = {"epsilon": 0.01, "exponential_avg_factor": share, "data_format": layout}
    check(op, 5, x=drawn(2, 3, 4, 3), **vectors, variance=drawn(3) + 2, **settings)
