"""ONNX Runtime's table, held against ONNX Runtime."""

import re
from contextlib import suppress
from functools import cache

import onnx
import pytest

from tests.formats.ort.models import converted
from tests.targets import onnx_cases
from tests.targets.onnx_mutations import mutated_cases
from tests.targets.runtimes import PACKAGES, at_hand, compared, heavy, traced
from tracer.targets.checker import check
from tracer.targets.registry import release_named, target_named

RELEASES = list(PACKAGES["onnxruntime"])
TYPES = ["float16", "float64", "int8", "uint8", "int16", "int32", "int64", "uint32", "bool"]
# Failures that are not the model's: of the Python binding, or of the machine's locales.
_NOT_THE_MODEL = re.compile("No corresponding Numpy type|the ORT tensor|locale|input data type")

special_cases = cache(lambda: list(onnx_cases.special_cases()))


def test_the_table_has_the_releases_that_are_tested():
    assert target_named("onnxruntime").releases == RELEASES


def test_the_limits_in_the_release_at_hand():
    release = at_hand("onnxruntime", "onnxruntime")
    wrong, unknown = compared("onnxruntime", release, special_cases(), "onnx_run", is_at_hand=True)
    assert (wrong, unknown) == ([], [])


@pytest.mark.parametrize("hide", ["sizes", "ranks"])
def test_no_limit_refuses_an_op_for_what_is_not_known(hide):
    release = release_named("onnxruntime")
    for name, data, _ in special_cases():
        if check(traced(data), release).verdict == "runs":
            model = onnx.load_from_string(data)
            for info in model.graph.input:
                for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                    dim.dim_param = f"{info.name}{axis}"
                if hide == "ranks":
                    info.type.tensor_type.ClearField("shape")
            assert check(traced(model.SerializeToString()), release).verdict != "refused", name


@heavy
@pytest.mark.parametrize("release", RELEASES)
def test_the_limits_in_every_release(release):
    wrong, unknown = compared("onnxruntime", release, special_cases(), "onnx_run")
    assert wrong == []
    assert len(unknown) <= 2


@heavy
@pytest.mark.parametrize(("release", "opset"), [("1.17", 20), ("1.23", 23), ("1.32", 28)])
def test_onnx_node_tests_in_every_type(release, opset):
    """A few fail for what a table cannot say, such as a reduction over no elements."""
    cases = [*onnx_cases.plain_cases(opset), *onnx_cases.retyped_cases(opset, TYPES)]
    wrong, unknown = compared("onnxruntime", release, cases, "onnx_run")
    wrong = [one for one in wrong if not _NOT_THE_MODEL.search(one)]
    print(len(cases), len(unknown), *wrong, sep="\n")
    assert len(cases) > 1500
    assert len(wrong) + len(unknown) <= len(cases) / 200, wrong


@heavy
@pytest.mark.parametrize("opset", [17, 28])
def test_onnx_node_tests_with_one_change(opset):
    """Most misses are empty tensors, text ops, and attribute values that no converter writes."""
    cases = list(mutated_cases(opset))
    wrong, _ = compared("onnxruntime", "1.32", cases, "onnx_run")
    print(len(cases), len(wrong), *wrong, sep="\n")
    assert len(cases) > 3000
    assert len(wrong) <= len(cases) / 25, wrong


@heavy
@pytest.mark.parametrize("release", ["1.17", "1.23", "1.32"])
def test_ort_files_in_old_and_new_releases(release, tmp_path):
    cases, path = [], tmp_path / "model.ort"
    for name, model, feeds in special_cases():
        with suppress(Exception):  # the converter refuses what its own release cannot load
            converted(onnx.load_from_string(model), path, "extended")
            cases.append((name, path.read_bytes(), feeds))
    wrong, unknown = compared("onnxruntime", release, cases, "onnx_run")
    assert len(cases) > 50 and wrong == [] and len(unknown) <= 2
