"""Builds small ONNX models, and holds their traces against what onnxruntime does with them."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tracer
from tests import values
from tests.dialects.onnx.fed import numbers as halves

onnxruntime.set_default_logger_severity(4)


@dataclass
class Case:
    """One node, whose op may start with its domain.

    An operand is a constant array, None, or the shape of a float input.
    """

    op: str
    operands: list
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    results: int = 1
    unknown_dims: int = 0  # how many a symbolic trace may leave open

    def model(self):
        names = ["" if given is None else f"x{i}" for i, given in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.results)]
        domain, _, op = self.op.rpartition(".")
        node = helper.make_node(op, names, results, domain=domain)
        node.attribute.extend(
            helper.make_attribute(name, value)
            for name, value in self.attributes.items()
            if value or value == 0
        )
        graph = helper.make_graph(
            [node], "g", [], map(helper.make_empty_tensor_value_info, results)
        )
        for name, given in zip(names, self.operands):
            if isinstance(given, tuple):
                symbols = [f"{name}_{axis}" for axis in range(len(given))]
                graph.input.append(helper.make_tensor_value_info(name, 1, symbols))
            elif given is not None:
                graph.initializer.append(numpy_helper.from_array(np.asarray(given), name))
        opsets = [helper.make_opsetid(*one) for one in ({domain: 1} | {"": self.opset}).items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def is_disputed(self):
        """ONNX's tests and onnxruntime part on this mean, so it has no values."""
        return all(map(self.attributes.get, ("count_include_pad", "ceil_mode", "dilations")))

    def sizes(self):
        return {f"x{i}": s for i, s in enumerate(self.operands) if isinstance(s, tuple)}


def parsed(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "f": 1]>{text}')


def traced(model, sizes=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model.SerializeToString())
        return tracer.trace(path, inputs=sizes, ignore_declared=True, **options).to_json()


def findings(document, severity):
    return [found for found in document["diagnostics"] if found["severity"] == severity]


def output_shapes(document):
    return [output["shape"] for output in document["outputs"]]


def feeds_of(model, sizes):
    """Halves for floats, any value for bytes, and 0 or 1 for what may be an index or a mask."""
    feeds = {}
    for seed, info in enumerate(model.graph.input):
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        shape, top = sizes[info.name], 256 if dtype.name.endswith("int8") else 2
        whole = np.random.default_rng(seed).integers(0, top, shape)
        drawn = halves(*shape, seed=seed) if dtype.kind == "f" else whole
        feeds[info.name] = np.asarray(drawn).astype(dtype)
    return feeds


def run(model, sizes):
    """The outputs, or the exception. Inputs lose their ranks, so only the kernels can object."""
    model, feeds = onnx.ModelProto.FromString(model.SerializeToString()), feeds_of(model, sizes)
    for info in model.graph.input:
        info.type.tensor_type.ClearField("shape")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception as refusal:
        return refusal


def evaluated(document, sizes):
    """The output shapes at these input sizes, with None for a dim that they do not decide."""
    symbols = {
        dim: size
        for tensor in document["inputs"]
        for dim, size in zip(tensor["shape"] or (), sizes.get(tensor["name"], ()))
    }

    def value(dim):
        try:
            return eval(dim, {}, symbols) if isinstance(dim, str) else dim
        except NameError:
            return None

    return [shape and [value(dim) for dim in shape] for shape in output_shapes(document)]


def computed(model, sizes):
    """The outputs by the evaluator. None stands for one that it makes no claim about."""
    feeds = list(feeds_of(model, sizes).values())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model.SerializeToString())
        trace = values.sized_trace(path, feeds)
        if any(visit.unread for visit in trace.visits()):
            return [None] * len(trace.graph.outputs)
        evaluator = values.evaluator_of(trace, feeds)
        return [evaluator.value(ref) for ref in trace.graph.outputs]


def assert_same_values(model, sizes, real, may_lack=False, tolerance=1e-4):
    """`real` has onnxruntime's outputs."""
    for ours, theirs in zip(computed(model, sizes), real, strict=True):
        assert may_lack or ours is not None, "no values"
        if ours is not None and ours.dtype.kind in "biuf":
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours * 1.0, theirs * 1.0, 1e-4, tolerance)
        elif ours is not None:
            assert ours.tolist() == theirs.tolist()


def assert_agrees(model, sizes, unknown_dims=0):
    """Compares shapes and refusals both ways. Returns the outputs, if the model ran."""
    real, sized = run(model, sizes), traced(model, sizes)
    if isinstance(real, Exception):
        assert findings(sized, "error"), f"no error, but onnxruntime says: {real}"
        return None
    for document in (sized, traced(model)):
        assert not findings(document, "error")
        assert not [
            f for f in document["diagnostics"] if f["code"] in ("unknown-op", "rule-failed")
        ]
        unknown = 0
        for shape, output, array in zip(evaluated(document, sizes), document["outputs"], real):
            assert shape is not None and len(shape) == array.ndim, (output, array.shape)
            assert all(dim in (None, size) for dim, size in zip(shape, array.shape)), (
                output,
                array.shape,
            )
            assert output["dtype"] == array.dtype.name.replace("object", "string")
            unknown += shape.count(None)
        assert unknown <= unknown_dims, document["outputs"]
    return real
