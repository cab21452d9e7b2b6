"""Files that onnxruntime itself has written, against their sources."""

import re
from importlib.resources import files
from pathlib import Path

import onnx
import pytest

import tracer
from tests.formats.ort import models
from tests.formats.ort.models import LEVELS, converted
from tests.running.here import in_process  # noqa: F401
from tracer.formats.detect import load
from tracer.formats.ort.schema import TABLES
from tracer.formats.source import Choices
from tracer.ir.errors import InputError

FAULTS = {
    models.convolutional: "0, 0, 1, 1",
    models.quantised: "0, 0, 1, 1",
    models.transformer: 1,
    models.branching: "Sub",
}


def verdict(folder, source, copy, level, **options):
    onnx.save(source, before := str(folder / "source.onnx"))
    after = converted(copy, folder / "copy.ort", level, **options)
    assert not [
        one for one in tracer.trace(after).to_json()["diagnostics"] if one["severity"] != "note"
    ]
    return tracer.diff(before, after).to_json()["verdict"]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("make", FAULTS)
def test_a_conversion_is_the_same_as_its_source(tmp_path, make, level):
    assert verdict(tmp_path, make(), make(), level) == "same"


@pytest.mark.parametrize("make", FAULTS)
def test_a_fault_shows_through_the_fused_ops(tmp_path, make):
    assert verdict(tmp_path, make(), make(FAULTS[make]), "all") == "different"


@pytest.mark.parametrize(
    ("make", "op"),
    [
        (models.convolutional, "FusedConv"),
        (models.quantised, "NhwcMaxPool"),
        (models.transformer, "BiasGelu"),
    ],
)
def test_the_optimiser_writes_ops_of_its_own(tmp_path, make, op):
    model = load(converted(make(), tmp_path / "a.ort"), Choices())
    assert op in [node.op for node in model.graph.nodes]


def test_the_rarer_types_and_tensors(tmp_path):
    graph = load(converted(models.rarities(), tmp_path / "a.ort", "none"), Choices()).graph
    held = {value.id: value.constant.elements() for value in graph.constants}
    assert (held["thin"], held["words"]) == ((0, 5, 0, 0, 0, 6), ("a", "b"))
    assert graph.inputs[0].declared.held[0].shape == (2,)
    stated = {key: value for node in graph.nodes for key, value in node.attributes.items()}
    assert (stated["value"].elements(), stated["keys_strings"]) == ((7,), ["c"])


def test_what_the_file_says_of_itself(tmp_path):
    source = models.convolutional()
    source.producer_name, source.producer_version = "maker", "2"
    onnx.helper.set_model_props(source, {"labels": "a,b,c,d,e"})
    model = load(converted(source, tmp_path / "a.ort"), Choices())
    assert model.about().producer == "maker 2"
    assert model.about().versions.keys() == {"ORT format", "IR", "opset", "com.microsoft opset"}
    assert model.usage()[model.graph.outputs[0]] == {"labels": tuple("abcde")}


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9, 0.999])
def test_a_cut_file_is_called_truncated(tmp_path, share):
    path = Path(converted(models.convolutional(), tmp_path / "a.ort"))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=r"\.ort model is truncated"):
        tracer.trace(str(path))


@pytest.mark.parametrize("table", TABLES)
def test_the_tables_agree_with_the_official_schema(table):
    folder = files("onnxruntime") / "tools/ort_format_model/ort_flatbuffers_py/fbs"
    found = re.findall(
        rf"def {table}Add(\w+)\(.*\n.*Slot\((\d+)", (folder / f"{table}.py").read_text()
    )
    official = {int(slot): name.lower() for name, slot in found}
    for slot, field in enumerate(TABLES[table].split()):
        assert official[slot] == field.replace("_", "")


@pytest.mark.usefixtures("in_process")
def test_it_runs_in_onnxruntime(samples, trace):
    source, copy = (str(samples / f"attention.{ending}") for ending in ("onnx", "ort"))
    assert trace("verify", copy).status == 0
    assert trace("diff", source, copy, "--run").status == 0


@pytest.mark.usefixtures("in_process")
def test_an_op_that_could_reach_out_is_refused(tmp_path, trace):
    path = Path(converted(models.convolutional(), tmp_path / "a.ort"))
    path.write_bytes(path.read_bytes().replace(b"FusedConv", b"EPContext"))
    assert trace("verify", str(path)).status == 2
    assert "EPContext" in trace.err


def test_a_target_takes_the_file_if_it_has_its_opset(tmp_path, trace):
    model = models.convolutional()
    for opset, verdict in ((18, "runs"), (22, "refused")):  # 1.17 ends at opset 20
        model.opset_import[0].version, model.ir_version = opset, 10
        result = tracer.trace(converted(model, tmp_path / f"{opset}.ort"))
        assert result.check("onnxruntime").verdict == "runs"
        assert result.check("onnxruntime@1.17").verdict == verdict
    assert trace("check", tmp_path / "18.ort", "--target", "tensorrt").status == 2
