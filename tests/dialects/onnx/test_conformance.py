"""ONNX's own node tests and op registry. `pytest -s` prints the figures."""

import re
import warnings
import zlib
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.dialects.onnx.oracle import evaluated, findings, traced
from tests.values import evaluator_of, plain, sized_trace
from tracer.dialects.onnx import dialect

LARGEST_CONSTANT = 64
FLOAT16 = onnx.TensorProto.FLOAT16
FLOAT_STEPS = {FLOAT16: 2.0**-10, onnx.TensorProto.BFLOAT16: 2.0**-7}


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def prepared(case, as_constants):
    """The model, its input sizes, and its true tensor outputs by name."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, (inputs, results) = model.graph, case.data_sets[0]
    sizes = {}
    for info, value in zip(graph.input, inputs):
        if info.type.HasField("tensor_type"):
            array = as_array(value)
            sizes[info.name] = array.shape
            if array.size <= LARGEST_CONSTANT and array.dtype.kind in as_constants:
                graph.initializer.append(numpy_helper.from_array(array, info.name))
    tensors = [pair for pair in zip(graph.output, results) if pair[0].type.HasField("tensor_type")]
    return model, sizes, {info.name: as_array(value) for info, value in tensors}


def verdict(document, sizes, truth):
    """Whether the outputs of a JSON document are "exact", "vague" or "wrong"."""
    if findings(document, "error"):
        return "wrong"
    exact = True
    for output, shape in zip(document["outputs"], evaluated(document, sizes)):
        if output["name"] not in truth:
            continue
        array = truth[output["name"]]
        dtype = "string" if array.dtype.kind in "OUS" else array.dtype.name
        if output["dtype"] not in (dtype, None):
            return "wrong"
        if shape is not None and (
            len(shape) != array.ndim
            or any(dim not in (None, size) for dim, size in zip(shape, array.shape))
        ):
            return "wrong"
        exact &= shape == list(array.shape)
    return "exact" if exact else "vague"


def name_the_dims(info):
    for axis, dim in enumerate(info.type.tensor_type.shape.dim):
        if dim.dim_value > 0:  # a symbol stands for at least 1
            dim.dim_param = f"d{zlib.crc32(info.name.encode())}_{axis}"


def drop_the_rank(info):
    info.type.tensor_type.ClearField("shape")


def all_node_tests():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases()


node_tests = pytest.fixture(all_node_tests, scope="module", name="node_tests")


def names_by_verdict(node_tests, as_constants, loosen, infer=traced):
    """The tests' names, by the verdict on the JSON document that `infer` makes of each model."""
    names = defaultdict(list)
    for case in node_tests:
        model, sizes, truth = prepared(case, as_constants)
        for info in model.graph.input if loosen else ():
            if info.name in sizes:
                loosen(info)
        if truth:
            names[verdict(infer(model), sizes, truth)].append(case.name)
    return names


@pytest.mark.parametrize(
    ("as_constants", "loosen", "exact_share"),
    [
        pytest.param("biufcV", None, 0.98, id="small inputs as constants"),
        pytest.param("i", name_the_dims, 0.9, id="symbolic dims"),
        pytest.param("", drop_the_rank, 0, id="unknown ranks"),
    ],
)
def test_node_tests_are_never_wrong(node_tests, as_constants, loosen, exact_share):
    names = names_by_verdict(node_tests, as_constants, loosen)
    print({kind: len(found) for kind, found in names.items()})
    assert not names["wrong"]
    assert len(names["exact"]) >= exact_share * (len(names["exact"]) + len(names["vague"]))


def is_about_values(case):
    """Not about randomness, strings, image files or training."""
    nodes = case.model.graph.node
    ops = " ".join(f"{node.domain}.{node.op_type}" for node in nodes)
    tensors = [np.asarray(one) for side in case.data_sets[0] for one in side if is_array(one)]
    has_strings = any(array.dtype.kind in "OUS" for array in tensors)
    trains = any(one.name == "training_mode" and one.i for node in nodes for one in node.attribute)
    trains |= any(node.op_type == "Dropout" and len(node.input) == 3 for node in nodes)
    return not (has_strings or trains or re.search("Random|Bernoulli|ImageDecoder|training", ops))


def is_array(value):
    return isinstance(value, np.ndarray | np.generic)


def held(value, type):
    """A value as the evaluator holds it: a sequence or an optional is a tuple."""
    if type.HasField("optional_type"):
        return () if value is None else (held(value, type.optional_type.elem_type),)
    if type.HasField("sequence_type"):
        return tuple(held(item, type.sequence_type.elem_type) for item in value)
    return plain(as_array(value))


def element_types(case):
    graph = case.model.graph
    return {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)}


def tolerances(case):
    """The test's own, or two steps of the coarsest float, since each op rounds to that."""
    step = max(FLOAT_STEPS.get(one, 0) for one in element_types(case))
    return {"rtol": max(case.rtol, 2 * step), "atol": max(case.atol, 1e-6)}


def is_close(ours, truth, **tolerances):
    if isinstance(truth, tuple):
        pairs = zip(ours, truth)
        return len(ours) == len(truth) and all(is_close(*pair, **tolerances) for pair in pairs)
    if ours.shape != truth.shape or truth.dtype.kind != "f":
        return np.array_equal(ours, truth)
    return np.allclose(ours, truth, equal_nan=True, **tolerances)


def value_verdict(case, path):
    """Every input is fed at run time, even axes and sizes."""
    graph, (given, expected) = case.model.graph, case.data_sets[0]
    path.write_bytes(case.model.SerializeToString())
    feeds = [held(value, info.type) for value, info in zip(given, graph.input)]
    truths = [held(value, info.type) for value, info in zip(expected, graph.output)]
    trace = sized_trace(path, feeds)
    # Some tests expect float32's precision between float16 ops, which onnxruntime keeps too.
    for rounds in (True, False) if FLOAT16 in element_types(case) else (True,):
        evaluator = evaluator_of(trace, feeds)
        evaluator.rounds = rounds
        pairs = list(zip(map(evaluator.value, trace.graph.outputs), truths, strict=True))
        if all(is_close(*pair, **tolerances(case)) for pair in pairs if pair[0] is not None):
            return "none" if any(ours is None for ours, _ in pairs) else "right"
    return "wrong"


def test_node_tests_get_their_values(node_tests, tmp_path):
    names = defaultdict(list)
    for index, case in enumerate(node_tests):
        found = value_verdict(case, tmp_path / f"{index}.onnx")
        names[found if found == "wrong" or is_about_values(case) else "left out"].append(case.name)
    print({kind: len(found) for kind, found in names.items()}, "without values:", *names["none"])
    assert not names["wrong"]
    assert len(names["right"]) >= 0.95 * (len(names["right"]) + len(names["none"]))


def test_every_op_of_the_registry_has_a_rule():
    official = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = sorted(official - set(dialect.names()))
    print(f"{len(official) - len(missing)} of {len(official)} ops have a rule")
    assert missing == []
