"""Checks against the executorch package, which `make test-executorch` installs."""

import re
from importlib.resources import files

import pytest
import torch
from torch._higher_order_ops import map as mapped

import tracer
from tracer.formats.executorch import schema
from tracer.formats.executorch.kernels import argument_names
from tracer.formats.executorch.xnnpack import schema as xnnpack

exir = pytest.importorskip("executorch.exir")


def definitions(*sources):
    """The members of each table, union and enum. A union field counts with its type before it."""
    text = "".join((files("executorch") / name).read_text() for name in sources)
    found = {}
    for kind, name, body in re.findall(
        r"(table|union|enum) (\w+)[^{]*\{([^}]*)\}", re.sub(r"//.*|\(.*\)", "", text)
    ):
        body = re.sub(
            r"(\w+): ?(KernelTypes|InstructionArguments|\w+Union|XNNQuantParams)",
            r"\1_type: _; \1: _",
            body,
        )
        found.setdefault(name, re.findall(r"(\w+):" if kind == "table" else r"\w[^,\n]*", body))
    return found


def test_the_tables_agree_with_the_official_schema():
    official = definitions(
        "exir/_serialize/program.fbs",
        "exir/_serialize/scalar_type.fbs",
        "extension/flat_tensor/serialize/flat_tensor.fbs",
    )
    for table, fields in schema.TABLES.items():
        assert official[table][: len(fields.split())] == fields.split()
    assert official["KernelTypes"] == schema.VALUE_KINDS
    assert official["InstructionArguments"] == schema.INSTRUCTION_KINDS
    for member in official["ScalarType"]:
        name, code = member.lower().split(" = ")
        dtype = {"byte": torch.uint8, "char": torch.int8}.get(name) or getattr(torch, name, name)
        assert str(dtype).removeprefix("torch.") == schema.DTYPES[int(code)].replace("_", "")


def test_the_delegate_tables_agree_with_the_official_schema():
    official = definitions("backends/xnnpack/serialization/schema.fbs")
    for table, fields in xnnpack.TABLES.items():
        assert official[table] == fields.split()
    assert official["XNNQuantParams"] == xnnpack.QUANTIZATIONS
    members = [one.split(": ") for one in official["XNodeUnion"]]
    stated = [(names[0], official[names[-1]]) for names in members]
    assert stated == [(f"XNN{op}", xnnpack.FIELDS[op]) for op in xnnpack.OPS]


def test_every_portable_kernel_has_its_arguments_named():
    listing = (files("executorch") / "kernels/portable/functions.yaml").read_text()
    for name, overload in re.findall(r"(?m)^- op: (\w+)\.?(\w*)", listing):
        op = getattr(getattr(torch.ops.aten, name), overload or "default")
        names = [one.name for one in op._schema.arguments if not one.is_out]
        assert argument_names(f"aten.{name}", overload) == names, op


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        x = torch.cond(x.sum() > 0, torch.cos, torch.sin, (self.layer(x),))
        return mapped(lambda row: row @ row.T, x).split(3, -1)[1].topk(2)[1]


def test_an_exported_program_is_traced_as_it_states(tmp_path):
    module, x = Mixed().eval(), torch.randn(3, 5, 4)
    data = exir.to_edge(torch.export.export(module, (x,))).to_executorch().buffer
    (tmp_path / "model.pte").write_bytes(data)
    trace = tracer.trace(str(tmp_path / "model.pte")).to_json()
    assert trace["diagnostics"] == []
    assert [one["shape"] for one in trace["outputs"]] == [list(module(x).shape)]


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.zeros(1, 3))

    def forward(self, x):
        before = self.state.view(3).sum()
        self.state.copy_(torch.tanh(self.state + x))
        return before + self.state


@pytest.mark.filterwarnings("ignore:Mutation on a buffer")
def test_a_mutable_buffer_is_no_cycle(tmp_path):
    program = torch.export.export(Recurrent(), (torch.ones(1, 3),))
    (tmp_path / "model.pte").write_bytes(exir.to_edge(program).to_executorch().buffer)
    assert tracer.trace(str(tmp_path / "model.pte")).to_json()["diagnostics"] == []
