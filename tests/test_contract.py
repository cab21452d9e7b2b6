"""What programs rely on. Add to these tables; never rename or remove an entry."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import tracer
from tracer.cli.main import COMMANDS, main

ROOT = Path(__file__).parent.parent
SCHEMA = json.loads((ROOT / "docs/schema.json").read_text())

OPTIONS = "inputs constants ignore_declared dims shapes assume rules"
FUNCTIONS = {
    "load": "model * signature module",
    "trace": f"model * {OPTIONS}",
    "diff": f"before after * map run data images tolerance seed timeout {OPTIONS}",
    "browse": f"model after * {OPTIONS}",
    "coremltools_log": "",
}
TYPES = {
    "Result": "producer versions metadata "
    "format inputs outputs ops walk op tensor findings errors check summary to_json",
    "TargetResult": "verdict ops to_json",
    "DiffResult": "verdict to_json",
    "Op": "module module_class source source_names "
    "name type attributes inputs outputs bodies parent",
    "Body": "name inputs ops outputs",
    "Tensor": "id name dtype shape unknown producer users value contents quantization",
    "Quantization": "scale zero_point axis",
    "Shape": "evaluate",
    "Dim": "symbols evaluate",
    "Finding": "code severity op message cause fix",
}

TRACING = "--input --dim --const --shape --rule --ignore-declared --no-assume --signature --module"
WRITING = "-o --output --force"
RUNNING = "--data --seed --timeout --verbose --size --scale --mean --std --bgr"
COMPARING = f"--map --run --tolerance {RUNNING} {TRACING}"
FLAGS = {
    "": f"--json --version --all --op --name --layout --cost --fold --style --simplify {TRACING}",
    "why": f"--json {TRACING}",
    "explain": f"--json {TRACING}",
    "check": f"--json --strict --ignore --weights --jobs --target {TRACING}",
    "summary": f"--json --depth {TRACING}",
    "ops": "--json --target",
    "completion": "",
    "help": "",
    "diff": f"--json --side-by-side --rewrites -i --interactive {COMPARING}",
    "browse": f"--target {COMPARING}",
    "draw": f"--map {WRITING} --around --depth --unfold {TRACING}",
    "verify": f"--json {RUNNING} {TRACING}",
    "extract": f"--json {WRITING} --random-weights --around --depth --from --to --error {TRACING}",
    "annotate": f"--json {WRITING} {TRACING}",
}


def test_the_public_names():
    assert sorted(tracer.__all__) == sorted([*FUNCTIONS, *TYPES, "InputError"])
    assert issubclass(tracer.InputError, ValueError)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_arguments_of_a_function(name):
    positional, _, keywords = FUNCTIONS[name].partition("*")
    parameters = inspect.signature(getattr(tracer, name)).parameters.values()
    by_keyword = {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
    assert [one.name for one in parameters if one.name not in by_keyword] == positional.split()
    assert by_keyword == set(keywords.split())


@pytest.mark.parametrize("name", TYPES)
def test_the_members_of_a_type(name):
    members = {one for one in vars(getattr(tracer, name)) if not one.startswith("_")}
    assert members == set(TYPES[name].split())


def test_the_commands():
    assert {"", *COMMANDS} == set(FLAGS)


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags_of_a_command(command, capsys):
    with pytest.raises(SystemExit) as leaving:
        main([*command.split(), "--help"])
    described = re.findall(r"^  (-\S+(?: \S+)*)", capsys.readouterr().out, re.M)
    flags = {flag for text in described for flag in re.findall(r"(?<!\S)--?[a-z][a-z-]*", text)}
    assert flags - {"-h", "--help"} == set(FLAGS[command].split())
    assert leaving.value.code == 0


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("attention.onnx --cost --layout", 0),
        ("broken_head.onnx", 1),
        ("mobilenet.tflite", 0),
        ("mobilenet_saved_model", 0),
        ("troubles/no_shards", 0),
        ("troubles/no_shards --no-assume", 0),
        ("why attention.onnx logits", 0),
        ("explain mobilenet.xml troubles/converter.log", 0),
        ("check broken_head.onnx", 1),
        ("summary unet.pb", 0),
        ("ops ncnn", 0),
        ("verify attention.onnx", 0),
        ("diff mobilenet.tflite mobilenet.xml", 0),
        ("diff mobilenet.tflite unet.pb", 1),
        ("diff troubles/no_shards troubles/no_shards", 3),
    ],
)
def test_documents_follow_the_published_schema(trace, samples, monkeypatch, words, status):
    if words.startswith("verify"):
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(samples)
    command = words.split()[0] if words.split()[0] in COMMANDS else "trace"
    jsonschema.validate(trace.json(*words.split()), SCHEMA | {"$ref": f"#/$defs/{command}"})
    assert trace.status == status


def test_the_version(trace):
    assert re.fullmatch(r"trace \d+\.\d+\.\d+\n", trace("--version").out)


@pytest.mark.parametrize(
    ("typed", "offered"), [("trace su", "summary"), ("trace check --st", "--strict")]
)
def test_bash_completes(trace, typed, offered):
    script = f"""{trace("completion", "bash").out}
        trace() {{ "{sys.executable}" -m tracer "$@"; }}
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _shape_tracer; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered
