import copy
import json
import zipfile

import pytest

from tracer.formats import keras as reader
from tracer.formats.detect import load
from tracer.formats.source import Choices, Source
from tracer.ir.errors import InputError


def layer(class_name, name, *calls, **config):
    config["name"] = name
    return {"class_name": class_name, "name": name, "config": config, "inbound_nodes": [*calls]}


def network(name, layers, outputs, *calls):
    source = layer("InputLayer", "x", batch_input_shape=[None, 4], dtype="float32")
    wiring = {"input_layers": [["x", 0, 0]], "output_layers": outputs}
    return layer("Functional", name, *calls, layers=[source, *layers], **wiring)


def read(document):
    return reader.read(Source(json.dumps(document).encode()), Choices())


def wiring(graph):
    return [
        ([value.id for value in node.inputs], [value.id for value in node.outputs])
        for node in graph.nodes
    ]


def with_weights(topology, *names):
    entries = [{"name": name, "shape": [4], "dtype": "float32"} for name in names]
    return {"modelTopology": topology, "weightsManifest": [{"paths": ["a"], "weights": entries}]}


INNER = network("inner", [layer("Dense", "d", [["x", 0, 0, {}]], units=4)], [["d", 0, 0]])
NESTED = network(
    "outer",
    [{**INNER, "inbound_nodes": [[["x", 0, 0, {}]], [["inner", 1, 0, {}]]]}],
    [["inner", 2, 0]],
)


def test_a_shared_layer_has_a_node_per_call_in_running_order():
    shared = layer("Dense", "shared", [["x", 0, 0, {}]], [["relu", 0, 0, {}]], units=4)
    relu = layer("ReLU", "relu", [["shared", 0, 0, {}]])
    model = read(with_weights(network("m", [shared, relu], [["shared", 1, 0]]), "shared/bias"))
    assert wiring(model.graph) == [
        ([], ["x:0"]),
        (["x:0", "shared/bias"], ["shared:0"]),
        (["shared:0"], ["relu:0"]),
        (["relu:0", "shared/bias"], ["shared@1:0"]),
    ]
    assert (model.format, model.missing_files) == ("tfjs", ["a"])


def test_keras_2_counts_a_nested_models_calls_from_one():
    model = read(NESTED)
    assert wiring(model.graph)[1:] == [(["x:0"], ["inner:0"]), (["inner:0"], ["inner@1:0"])]
    assert [value.id for value in model.graph.outputs] == ["inner@1:0"]
    assert wiring(model.functions["inner"])[1] == (["x:0"], ["d:0"])


def test_the_oldest_sequential_form_implies_its_input():
    first = layer("Dense", "d", units=2, batch_input_shape=[None, 3], dtype="float32")
    (source,) = read({"class_name": "Sequential", "config": [first]}).graph.inputs
    assert (source.name, source.declared.shape) == ("d_input", (None, 3))


def test_a_weight_goes_to_the_layer_with_the_longest_name():
    layers = [layer("Dense", "a", units=4), layer("BatchNormalization", "a/bn")]
    model = read(with_weights(layer("Sequential", "s", layers=layers), "s/a/bias", "a/bn/beta"))
    assert [node.attributes.get("weights") for node in model.graph.nodes] == [
        None,
        {"bias": 1},
        {"beta": 1},
    ]


def test_unused_states_are_results_too():
    lstm = layer("LSTM", "lstm", units=2, return_state=True)
    both = layer("Bidirectional", "both", [["x", 0, 0, {}]], layer=lstm, merge_mode=None)
    assert len(read(network("m", [both], [["both", 0, 0]])).graph.nodes[1].outputs) == 6


def test_an_archive_holds_the_same_json(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.3.0"}')
        archive.writestr("config.json", json.dumps(NESTED))
    model = load(str(tmp_path / "m.keras"), Choices())
    assert model.description == ".keras archive, Keras 3.3.0"
    assert wiring(model.graph) == wiring(read(NESTED).graph)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"class_name": "MyModel", "config": {}}, "subclassed"),
        ({"modelTopology": None}, "weights only"),
        (network("m", [], [["gone", 0, 0]]), "the layer gone"),
        (network("m", [], [["x", 3, 0]]), "call 3 of the layer x"),
        (network("m", [], [["x", 0, 10**9]]), "result 1000000000"),
        (network("m", [layer("ReLU", "x")], [["x", 0, 0]]), "two layers"),
    ],
)
def test_a_faulty_model_is_refused_with_the_cause(document, words):
    with pytest.raises(InputError, match=words):
        read(document)


def test_json_that_was_dumped_twice_is_read():
    assert wiring(read(json.dumps(NESTED)).graph) == wiring(read(NESTED).graph)


def test_truncation_is_named():
    text = json.dumps(NESTED).encode()
    for end in range(1, len(text)):
        with pytest.raises(InputError, match="truncated"):
            reader.read(Source(text[:end]), Choices())


def test_a_stray_comma_is_not_called_truncation():
    with pytest.raises(InputError, match="not valid JSON"):
        reader.read(Source(b'{"class_name": "Sequential",}'), Choices())


def test_sizes_written_as_floats_are_integers():
    model = read(json.loads(json.dumps(NESTED), parse_int=float))
    assert wiring(model.graph) == wiring(read(NESTED).graph)
    assert type(model.functions["inner"].nodes[1].attributes["units"]) is int


def test_numbers_in_quotes_are_refused():
    with pytest.raises(InputError, match='such as "4" in the batch_input_shape of x'):
        read(json.loads(json.dumps(NESTED), parse_int=str))


@pytest.mark.parametrize(
    ("constants", "words"),
    [({-1: 2}, "no input -1"), ({10**40: 2}, "no input 100"), ({1: 10**40}, "no float32 array")],
)
def test_a_wrapped_op_with_an_impossible_constant_is_refused(constants, words):
    config = {"node_def": {"op": "Mul"}, "constants": constants}
    wrapper = layer("TensorFlowOpLayer", "mul", [["x", 0, 0, {}]], **config)
    with pytest.raises(InputError, match=words):
        read(network("m", [wrapper], [["mul", 0, 0]]))


def test_an_empty_version_is_no_version():
    assert read({**NESTED, "keras_version": ""}).description == "Keras JSON"


def places(item):
    for key in item if isinstance(item, dict) else range(len(item)):
        yield item, key
        if isinstance(item[key], dict | list):
            yield from places(item[key])


def test_no_damaged_field_raises_anything_but_input_error():
    document, refused = copy.deepcopy(with_weights(NESTED, "d/bias")), 0
    for holder, key in list(places(document)):
        sound = holder[key]
        for holder[key] in (None, -1, 2.5, "", [], {}, [[]], [None], {"class_name": []}):
            try:
                read(document)
            except InputError:
                refused += 1
        holder[key] = sound
    assert refused
