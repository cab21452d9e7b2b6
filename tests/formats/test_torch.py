"""Real exports: every tensor of a program is traced as PyTorch runs it."""

import contextlib
import dataclasses
import io
import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch._export.serde import schema, serialize
from torch._higher_order_ops import map as mapped
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim
from torch.nn import functional

import tracer
from tracer.dialects.aten import dialect
from tracer.dims.parsing import names_in, parse
from tracer.formats import torch as reader
from tracer.formats.detect import read
from tracer.formats.source import Choices, Source
from tracer.formats.torch import enums, graphs, sizes
from tracer.ir.errors import InputError


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def exported(module, free=None):
    shapes = ({0: Dim.AUTO, 1: Dim.AUTO} if free is None else free,)
    return torch.export.export(module.eval(), (torch.randn(3, 8, 4),), dynamic_shapes=shapes)


def saved(program, folder):
    torch.export.save(program, path := str(folder / "model.pt2"))
    return path


def in_modes(x):
    with torch.no_grad():
        doubled = x * 2
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return doubled @ doubled.mT


def by_sizes(x):
    n = x.shape[1]
    torch._check(n < 100)
    return x[:, : n // 2], x.new_zeros(torch.sym_max(n, 9), int(n * 1.5)), x / n


def routed(x, gate, *experts):
    """A mixture of experts, each of which gets the tokens that chose it."""
    tokens = x.flatten(0, 1)
    weights, chosen = gate(tokens).softmax(-1).topk(2)
    masks = functional.one_hot(chosen, len(experts)).permute(2, 1, 0)
    mixed = torch.zeros_like(tokens)
    for mask, expert in zip(masks, experts):
        rank, token = torch.where(mask)
        mixed.index_add_(0, token, expert(tokens[token]) * weights[token, rank, None])
    return mixed.view_as(x)


MODULES = {
    "experts": lambda: Wrapped(routed, nn.Linear(4, 3), *[nn.Linear(4, 4) for _ in range(3)]),
    "attention": lambda: Wrapped(
        lambda x, layer: layer(x), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    ),
    "convolutions": lambda: Wrapped(
        lambda x, net: functional.interpolate(net(x[:, None]), scale_factor=1.5),
        nn.Sequential(nn.Conv2d(1, 2, 3, 2, 1), nn.BatchNorm2d(2), nn.ReLU(inplace=True)),
    ),
    "sizes": lambda: Wrapped(by_sizes),
    "data": lambda: Wrapped(lambda x: (x[x > 0], torch.zeros((x > 0).sum().item()))),
    "modes": lambda: Wrapped(in_modes),
    "cond": lambda: Wrapped(
        lambda x: torch.cond(x.sum() > 0, lambda y: y.cos()[1:], lambda y: y.sin()[1:], (x,))
    ),
    "while": lambda: Wrapped(
        lambda x: while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x))
    ),
    "map": lambda: Wrapped(lambda x: mapped(lambda row, y: row @ y.T, x, x[0].clone())),
    "scan": lambda: Wrapped(
        lambda x: scan(lambda c, row: (c + row, (c * row).sum(-1)), torch.zeros_like(x[0]), x)
    ),
}


def run(program, x):
    interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=False)
    interpreter.run(*program._graph_module_flat_inputs((x,), {}), enable_io_processing=False)
    return {n.name: v for n, v in interpreter.env.items() if isinstance(v, torch.Tensor)}


@pytest.mark.parametrize(
    ("name", "is_core"),
    [
        *[(name, False) for name in MODULES],
        *[(name, True) for name in ("attention", "convolutions", "experts")],
    ],
)
def test_every_tensor_is_traced_as_it_runs(name, is_core, tmp_path):
    program = exported(MODULES[name]())
    program = program.run_decompositions() if is_core else program
    trace = tracer.trace(saved(program, tmp_path), ignore_declared=True).to_json()
    assert [found for found in trace["diagnostics"] if found["severity"] != "note"] == []
    bound = dict(zip(trace["inputs"][0]["shape"], (2, 11)))
    truths = run(program, torch.randn(2, 11, 4))
    results = [one for op in trace["ops"] for one in op["outputs"] if one["id"] in truths]
    assert {one["id"] for one in trace["outputs"]} <= {one["id"] for one in results}
    for result in results:
        truth = truths[result["id"]]
        assert (f"torch.{result['dtype']}", len(result["shape"])) == (str(truth.dtype), truth.dim())
        for dim, size in zip(result["shape"], truth.shape):
            if name not in ("data", "experts") or {*names_in(str(dim))} <= {*bound}:
                assert parse(str(dim), bound.__getitem__) == size


def test_the_indices_of_a_mask_share_one_size_that_the_data_decides(tmp_path):
    path = saved(exported(Wrapped(lambda x: torch.where(x > 0))), tmp_path)
    trace = tracer.trace(path, ignore_declared=True).to_json()
    (count,), *others = [one["shape"] for one in trace["outputs"]]
    assert others == [[count], [count]]
    assert isinstance(count, str) and count not in [*trace["inputs"][0]["shape"], "?"]


def test_a_result_has_the_type_of_its_out_argument(tmp_path):
    def into_outs(x):
        total = torch.add(x, x, out=torch.empty(3, 8, 4, dtype=torch.float64))
        return total, *torch.max(x, 2, out=(torch.empty(3, 8), torch.empty(3, 8).long()))

    path = saved(exported(Wrapped(into_outs), {}), tmp_path)
    results = tracer.trace(path, ignore_declared=True).to_json()["outputs"]
    truths = [(str(one.dtype)[6:], list(one.shape)) for one in into_outs(torch.ones(3, 8, 4))]
    assert [(one["dtype"], one["shape"]) for one in results] == truths


def test_a_view_of_an_out_argument_is_overwritten(tmp_path):
    def late(x):
        zeros = torch.zeros(3, 8, 4)
        row = zeros[0]
        torch.neg(x, out=zeros)
        return row + 1

    nodes = tracer.load(saved(exported(Wrapped(late), {}), tmp_path)).graph.nodes
    assert [node.rule for node in nodes if "overwritten_by" in node.attributes] == ["select"]


def test_a_derived_dim_keeps_its_formula(tmp_path):
    module = Wrapped(lambda x: x.unflatten(1, (-1, 4)))
    path = saved(exported(module, {1: 4 * Dim("k", min=2, max=20)}), tmp_path)
    trace = tracer.trace(path).to_json()
    (_, length, _), (_, count, _, _) = trace["inputs"][0]["shape"], trace["outputs"][0]["shape"]
    assert length == f"4*{count}"
    refused = tracer.trace(path, inputs={"x": [3, 6, 4]}).to_json()["diagnostics"]
    assert "reshape-size" in [found["code"] for found in refused]


def test_sizes_that_the_modules_guards_refuse_are_a_warning(tmp_path):
    class Pair(nn.Module):
        def forward(self, x, rest):
            return x[:, :5].sum(1) + rest["Scale"].sum(1, keepdim=True), rest["long"] * 2

    def example(x, scale, long):
        return torch.ones(x), {"Scale": torch.ones(scale), "long": torch.ones(long)}

    batch = Dim("batch", min=3, max=9)
    free = {0: batch, 1: Dim.AUTO}, {"Scale": {0: batch, 1: Dim.AUTO}, "long": {0: 2 * batch}}
    program = torch.export.export(Pair(), example((4, 8, 2), (4, 3), (8,)), dynamic_shapes=free)
    path, module, verdicts = saved(program, tmp_path), program.module(), []
    for shapes in [
        [(5, 7, 2), (5, 2), (10,)],
        [(2, 7, 2), (2, 2), (4,)],
        [(10, 7, 2), (10, 2), (20,)],
        [(5, 7, 3), (5, 2), (10,)],
        [(5, 7, 2), (1, 2), (10,)],
        [(5, 7, 2), (5, 2), (12,)],
        [(5, 4, 2), (5, 2), (10,)],
        [(9, 5, 2), (9, 1), (18,)],
    ]:
        try:
            module(*example(*shapes))
            expected = []
        except AssertionError:
            expected = [("export-guard", "warning")]
        inputs = dict(zip(["x", "rest_scale", "rest_long"], shapes))
        found = tracer.trace(path, inputs=inputs).to_json()["diagnostics"]
        assert [(one["code"], one["severity"]) for one in found] == expected, shapes
        verdicts.append(bool(expected))
    assert set(verdicts) == {True, False}


def test_a_failed_assertion_is_an_error(tmp_path):
    def checked(x):
        torch.ops.aten._assert_scalar(x.shape[1] < 9, "too long")
        return x + 1

    path = saved(exported(Wrapped(checked)), tmp_path)
    for length, codes in ((8, []), (9, ["assertion"])):
        found = tracer.trace(path, inputs={"x": [3, length, 4]}).to_json()["diagnostics"]
        assert [one["code"] for one in found if one["severity"] == "error"] == codes


def test_weights_are_read_through_their_strides(tmp_path):
    layer, storage = nn.Linear(4, 3), torch.randn(5, 7)
    layer.weight, layer.bias = nn.Parameter(storage[1:, 2:5].T), nn.Parameter(storage[0, 4:])
    graph = tracer.load(saved(exported(Wrapped(lambda x, f: f(x), layer)), tmp_path)).graph
    found = {value.name: value.constant.read() for value in graph.constants}
    np.testing.assert_array_equal(found["layers.0.weight"], storage[1:, 2:5].T)
    np.testing.assert_array_equal(found["layers.0.bias"], storage[0, 4:])


def test_a_write_through_a_view_hides_the_old_values(tmp_path):
    def written(x):
        counts = torch.zeros(2, dtype=torch.int64)
        counts[0] = 5
        return x.new_ones(counts[0].item())

    trace = tracer.trace(saved(exported(Wrapped(written)), tmp_path)).to_json()
    assert isinstance(trace["outputs"][0]["shape"][0], str)


def test_a_buffer_that_is_written_to_is_an_input(tmp_path):
    norm = nn.BatchNorm1d(8)
    program = exported(Wrapped(lambda x, f: x * f.num_batches_tracked.add_(1), norm), {})
    for form in (program, program.run_decompositions()):
        inputs = tracer.load(saved(form, tmp_path)).graph.inputs
        assert [value.name for value in inputs] == ["layers.0.num_batches_tracked", None]


def repacked(path, change):
    file = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if (member := change(name, old.read(name))) is not None:
                new.writestr(*member)
    return read(Source(file.getvalue()), Choices())


def test_an_older_archive_is_read_without_its_pickled_weights(samples):
    def older(name, data):
        return ("serialized_exported_program.json", data) if "models/" in name else None

    model = repacked(samples / "decoder.pt2", older)
    assert [notice.code for notice in model.notices] == ["missing-weights"]
    assert tracer.trace(model).to_json()["outputs"][0]["shape"][-1] == 32


def test_a_damaged_program_is_refused_or_traced(samples, monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG", raising=False)
    rng = random.Random(0)

    def damaged(name, data):
        if not name.endswith(".json"):
            return name, data
        parent = document = json.loads(data)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or not parent[key] or rng.random() < 0.1:
                parent[key] = rng.choice([None, -1, 1e400, "x", [], {}, 2**70])
                return name, json.dumps(document)
            parent = parent[key]

    traced = 0
    for _ in range(150):
        with contextlib.suppress(InputError):
            traced += bool(str(tracer.trace(repacked(samples / "decoder.pt2", damaged))))
    assert 0 < traced < 150


def test_a_trace_imports_no_framework(samples):
    script = "import sys, tracer; str(tracer.trace(sys.argv[1])); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, samples / "decoder.pt2"], check=True)


@pytest.mark.parametrize(
    ("stored", "size"),
    [
        ("Add(FloorDiv(Add(Symbol('s', positive=True), Integer(-1)), Integer(4)), Integer(1))", 3),
        ("Mul(Integer(-2), Add(Symbol('s'), Integer(-12)), Pow(Symbol('s'), Integer(2)))", 400),
        ("Max(Integer(1), PythonMod(Symbol('s'), Integer(4)))", 2),
        ("2*s + 1", 21),
        ("TruncToInt(Symbol('s'))", None),
        ("__import__('os')", None),
    ],
)
def test_a_stored_size_keeps_its_value(stored, size):
    text = sizes.stored_dim({"as_expr": {"expr_str": stored}})
    assert (text and parse(text, {"s": 10}.__getitem__)) == size


def fields(union):
    return {field.name for field in dataclasses.fields(union)}


def test_the_tables_agree_with_the_official_schema():
    def named(codes):
        return {int(code): str(one).removeprefix("torch.") for one, code in codes.items()}

    assert schema.SCHEMA_VERSION[0] == reader.SCHEMA_MAJOR
    assert named(serialize._TORCH_TO_SERIALIZE_DTYPE) == enums.DTYPES
    assert named(serialize._TORCH_TO_SERIALIZE_LAYOUT) == enums.LAYOUTS
    assert named(serialize._TORCH_TO_SERIALIZE_MEMORY_FORMAT) == enums.MEMORY_FORMATS
    special = {"as_tensor", "as_optional_tensor", "as_graph", "as_custom_obj"}
    kinds = {*graphs.PLAIN, *graphs.LISTS, *graphs.NUMBERS, *special, "as_string_to_argument"}
    assert kinds == fields(schema.Argument)
    assert {*graphs.STORED} <= fields(schema.InputSpec)
    specs = schema.InputToParameterSpec, schema.InputToBufferSpec, schema.InputToTensorConstantSpec
    assert all(name in fields(spec) for name, spec in zip(graphs.STORED.values(), specs))


def test_every_function_on_sizes_has_a_rule():
    names = {f"operator.{function.__name__.strip('_')}" for function in serialize._SYM_OPS}
    assert names <= {*dialect.names()}
