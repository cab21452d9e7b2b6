"""Shapes, values and refusals, against the ncnn runtime."""

import random
import re

import numpy as np
import pytest

import tracer
from tests.dialects.ncnn.cases import DRAWN, LISTED, REFUSED
from tests.dialects.ncnn.oracle import Case, computed, run
from tracer.dialects.ncnn import dialect
from tracer.dims.parsing import parse
from tracer.formats.ncnn.fields import LAYER_TYPES

CASES = [*LISTED, *[draw(random.Random(seed)) for draw in DRAWN for seed in range(60)]]
# Two read int32 accumulators, and one a window's overhang from beyond the blob.
UNCOMPARED = ("Dequantize", "Requantize", "1=7 2=2 5=1")
WITHOUT_VALUES = "PriorBox|PSROIPooling|ROIAlign|Proposal|.*DetectionOutput|GridSample 0=3 1=3 2=1"
COUNTED = ("Proposal", "DetectionOutput")


def errors(document):
    return [one for one in document["diagnostics"] if one["severity"] == "error"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.layer} {case.shapes}")
def test_a_layer_that_runs_has_its_shapes_and_values(case, tmp_path):
    path, feeds = case.write(tmp_path), case.feeds()
    real = run(path, feeds, [f"y{index}" for index in range(case.outputs)])
    document = tracer.trace(path, inputs=case.inputs).to_json()
    assert not errors(document)
    for traced, array in zip(document["ops"][-1]["outputs"], real, strict=True):
        first = int(case.layer.split()[0].endswith(COUNTED))
        assert traced["shape"][first:] == list(array.shape[first:])
        assert traced["dtype"] in (array.dtype.name, "int8")  # extracting an int8 blob widens it
    if not any(mark in case.layer for mark in UNCOMPARED):
        results = computed(path, feeds)
        assert results or re.match(WITHOUT_VALUES, case.layer)
        for ours, array in zip(results or (), real):
            sound = np.isfinite(ours)  # outside a function's domain, its vector forms differ
            step = 1 if ours.dtype == np.int8 else 2e-3
            if re.search(r"18=(2|802)$", case.layer):  # activations are rounded at run time
                step = 0.05 * np.abs(array).max()
            np.testing.assert_allclose(ours[sound], array[sound], rtol=2e-3, atol=step)
    symbols = {f"{name}_{i}": n for name, dims in case.inputs.items() for i, n in enumerate(dims)}
    free = {name: [f"{name}_{i}" for i in range(len(dims))] for name, dims in case.inputs.items()}
    document = tracer.trace(path, inputs=free).to_json()
    assert not errors(document)
    if "1=7 2=2" not in case.layer:  # a symbolic trace requires a pool's window to fit
        for traced, array in zip(document["ops"][-1]["outputs"], real):
            for dim, size in list(zip(traced["shape"] or (), array.shape))[first:]:
                assert dim is None or parse(str(dim), symbols.__getitem__) == size


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.layer)
def test_a_layer_that_ncnn_refuses_is_an_error(case, tmp_path):
    path = case.write(tmp_path)
    assert run(path, case.feeds(), ["y0"]) is None
    assert [one["op"] for one in errors(tracer.trace(path, inputs=case.inputs).to_json())] == ["it"]


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (Case("Reshape 0=5 1=3", [[4, 6, 7]]), "dropped-elements"),
        (Case("Reshape 0=-1 1=5", [[4, 6, 7]]), "dropped-elements"),
        (Case("Reshape 0=5 1=3 2=4", [[4, 6, 7]]), "dropped-elements"),
        (Case("Reshape 0=2 1=-1 11=3 2=5", [[4, 42]]), "dropped-elements"),
        (Case("Reshape 0=9 1=4", [[4, 6]]), "runtime-differs"),
        (Case("InnerProduct 0=3 1=1 2=90", [[2, 3, 4]]), "dropped-elements"),
        (Case("Interp 6=0", [[2, 3, 4, 5]]), "no-effect"),
        (Case("Interp 0=1 1=2.0 2=2.0", [[2, 3, 4, 5]]), "dropped-elements"),
    ],
    ids=lambda one: getattr(one, "layer", None),
)
def test_a_misfit_that_ncnn_goes_on_with_is_a_warning(case, code, tmp_path):
    path = case.write(tmp_path)
    (real,) = run(path, case.feeds(), ["y0"])
    document = tracer.trace(path, inputs=case.inputs).to_json()
    assert document["ops"][-1]["outputs"][0]["shape"] == list(real.shape)
    assert [(one["code"], one["severity"]) for one in document["diagnostics"]] == [
        (code, "warning")
    ]


@pytest.mark.parametrize("layer", ["Reshape 0=50 1=3", "InnerProduct 0=3 2=30"])
def test_a_count_that_would_read_past_the_memory_is_an_error(layer, tmp_path):
    case = Case(layer, [[2, 3, 4]])
    assert errors(tracer.trace(case.write(tmp_path), inputs=case.inputs).to_json())


def test_every_layer_type_has_a_rule():
    assert sorted(LAYER_TYPES.keys() - dialect.names()) == []


def test_every_layer_type_that_ncnn_builds_is_run():
    import ncnn

    untested = LAYER_TYPES.keys() - {case.layer.split()[0] for case in CASES} - {"Input"}
    assert [name for name in untested if ncnn.create_layer(name) is not None] == []


def test_the_table_has_every_layer_type_of_the_runtime():
    import ncnn

    indices = sorted(ncnn.layer_to_index(name) for name in LAYER_TYPES)
    assert indices == list(range(len(indices)))
    assert ncnn.create_layer(len(indices)) is None
