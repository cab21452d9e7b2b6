"""Fresh exports to XNNPACK, against their sources and against ExecuTorch's runtime."""

import copy
from collections import OrderedDict
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import tracer
from tests.formats.executorch.writer import program, tensor
from tests.running.here import in_process  # noqa: F401
from tests.values import outputs
from tracer.dialects.xnnpack import dialect
from tracer.effects.known import all_nodes

exir = pytest.importorskip("executorch.exir")
pytestmark = pytest.mark.filterwarnings("ignore")


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        norm = nn.BatchNorm2d(8)
        for one in (norm.running_var, norm.running_mean, norm.weight.data):
            one.uniform_(0.5, 2)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), norm, nn.ReLU6())
        self.each, self.mix = nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.Conv2d(8, 8, 1)
        self.last = nn.Conv2d(16, 12, (3, 2), groups=2, dilation=(1, 2))
        self.head = nn.Linear(12, 5)

    def forward(self, x):
        x = fn.relu(self.each(self.stem(x)))
        x = fn.max_pool2d(torch.cat([fn.relu(x + self.mix(x)), x], 1), 3, 2, 1)
        return self.head(fn.adaptive_avg_pool2d(fn.hardswish(self.last(x)), 1).flatten(1))


class Text(nn.Module):
    def __init__(self, scale=None):
        super().__init__()
        self.embed, self.norm, self.scale = nn.Embedding(50, 32), nn.LayerNorm(32), scale
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32, bias=False)

    def forward(self, ids):
        x = self.embed(ids)
        heads = [
            one.unflatten(2, (4, 8)).transpose(1, 2) for one in self.qkv(self.norm(x)).chunk(3, 2)
        ]
        mixed = fn.scaled_dot_product_attention(*heads, scale=self.scale)
        return x + fn.gelu(self.out(mixed.transpose(1, 2).flatten(2)))


class Others(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.wide = nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), nn.Conv2d(4, 8, 3, groups=4)
        self.slopes, self.matrix = nn.Parameter(torch.randn(4)), nn.Parameter(torch.randn(10, 3))

    def forward(self, x, y):
        return (
            *(self.up(x), self.wide(x), fn.prelu(x, self.slopes), y[0] @ self.matrix),
            *[
                fn.interpolate(x, (9, 13), mode="bilinear", align_corners=one)
                for one in (False, True)
            ],
            fn.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            *(fn.pad(x, (1, 2, 0, 3), value=0.5), x[:, 1:3, :, 2:], x.amax(2, keepdim=True)),
            *(
                y.sigmoid().clamp(0.3, 0.6),
                fn.leaky_relu(y, 0.2),
                y.floor() - y.ceil(),
                y.tanh() ** 2,
                y.sum() * y,
            ),
            torch.maximum(y, -y) / (y.abs() + 1).sqrt(),
            torch.minimum(y.sin(), y.cos()) + (y.exp() + 1).log().rsqrt(),
            *[torch.cat([y.sigmoid() * (n + 2) for n in range(count)], 1) for count in (3, 4, 5)],
        )


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 64).requires_grad_(False)
        self.register_buffer("state", torch.zeros(3, 64))

    def forward(self, x):
        return self.state.copy_(torch.tanh(self.layer(x) + self.state)) * 2


def stem():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU())


def layers():
    return nn.Sequential(OrderedDict(a=nn.Linear(64, 32), b=nn.ReLU(), c=nn.Linear(32, 7)))


def quantised(module, inputs, **scheme):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = xnnpack.get_symmetric_quantization_config(**scheme)
    exported = torch.export.export(module, inputs).module()
    observed = prepare_pt2e(exported, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*inputs)
    return convert_pt2e(observed)


def in_blocks(module, inputs):
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
    from torchao.utils import unwrap_tensor_subclass

    quantize_(module, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
    return unwrap_tensor_subclass(module)  # or the weights would be pickled


def scheme(**settings):
    return lambda module, inputs: quantised(module, inputs, **settings)


def apart(module, inputs):
    from executorch.exir.passes import external_constants_pass as passes

    module = torch.export.export(module, inputs).module()
    passes.delegate_external_constants_pass_unlifted(module, lambda _: "model")
    return module


def mispadded(module, inputs):
    module.each.padding, module.each.dilation = (2, 2), (2, 2)
    return quantised(module, inputs, is_per_channel=True)


def unscaled(module, inputs):
    module.scale = 1.0
    return module


RANDOM = torch.Generator().manual_seed(0)
PICTURES, ROWS, X, Y = (
    torch.randn(shape, generator=RANDOM)
    for shape in [(2, 3, 20, 24), (3, 64), (1, 4, 6, 8), (2, 4, 10)]
)
IDS = torch.randint(50, (2, 7), generator=RANDOM)
FOUR_BITS = {"is_per_channel": True, "is_dynamic": True, "weight_qmin": -8, "weight_qmax": 7}
# The source, its inputs, what is done to it, and the share of its range by which values may miss.
SOUND = {
    "images": (Images, (PICTURES,), None, 1e-5),
    "int8 by channel": (Images, (PICTURES,), scheme(is_per_channel=True), 0.02),
    "int8": (Images, (PICTURES,), scheme(), 0.02),
    "text": (Text, (IDS,), None, 1e-5),
    "channels last": (stem, (PICTURES.to(memory_format=torch.channels_last),), None, 1e-5),
    "others": (Others, (X, Y), None, 1e-5),
    "dynamic int4": (layers, (ROWS,), scheme(**FOUR_BITS), 1e-3),
    "int4 blocks": (layers, (ROWS,), in_blocks, 1e-3),
    "weights apart": (layers, (ROWS,), apart, 1e-5),
}
FAULTY = {"mispadded": (Images, (PICTURES,), mispadded, 0), "unscaled": (Text, (IDS,), unscaled, 0)}


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    """The paths of a case's source, of that after the change, and of its program."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    @cache
    def paths(name):
        make, inputs, change, _ = (SOUND | FAULTY | {"state": (Running, (ROWS,), None, 0)})[name]
        folder = tmp_path_factory.mktemp("lowered")
        torch.manual_seed(0)
        source = make().eval()
        sizes = ({1: torch.export.Dim("T", max=64)},) if make is Text else None
        changed = change(copy.deepcopy(source), inputs) if change else source
        for stem, module in (("source", source), ("changed", changed)):
            exported = torch.export.export(module, inputs, dynamic_shapes=sizes)
            torch.export.save(exported, folder / f"{stem}.pt2")
        edge = exir.to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
        (folder / "model.pte").write_bytes((made := edge.to_executorch()).buffer)
        made.write_tensor_data_to_file(str(folder))
        return [str(folder / one) for one in ("source.pt2", "changed.pt2", "model.pte")]

    return paths


@pytest.mark.parametrize("name", SOUND)
def test_the_values_are_the_runtime_s(lowered, name):
    from executorch.extension.pybindings.portable_lib import _load_for_executorch

    (_, inputs, change, share), path = SOUND[name], lowered(name)[2]
    module = _load_for_executorch(path, path[:-1] + "d" if change is apart else None)
    ours = outputs(path, [one.numpy() for one in inputs])
    for found, real in zip(ours, module.forward(inputs), strict=True):
        np.testing.assert_allclose(found, real, rtol=0, atol=share * float(real.abs().max()))


@pytest.mark.parametrize("name", ["dynamic int4", "int4 blocks"])
def test_a_source_finds_its_scales_as_pytorch_does(lowered, name):
    path = lowered(name)[1]
    real = torch.export.load(path).module()(ROWS).detach()
    np.testing.assert_allclose(outputs(path, [ROWS.numpy()])[0], real, atol=1e-5)


def test_the_cases_have_every_op_that_the_exporter_writes(lowered):
    unwritten = {"XNNArgMaxPooling2d", "XNNELU", "XNNScaledDotProductAttention"}
    seen = {node.op for name in SOUND for node in all_nodes(tracer.load(lowered(name)[2]))}
    assert set(dialect.names()) - seen == unwritten


@pytest.mark.parametrize("name", SOUND)
def test_a_program_is_the_same_as_its_sources(lowered, name):
    *sources, path = lowered(name)
    assert [tracer.diff(one, path).to_json()["verdict"] for one in sources] == ["same", "same"]


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_in_the_delegate_is_found(lowered, name):
    source, _, path = lowered(name)
    assert tracer.diff(source, path).to_json()["verdict"] == "different"


@pytest.mark.usefixtures("in_process")
class TestRuns:
    @pytest.mark.parametrize("name", ["text", "int8", "weights apart", "channels last", "state"])
    def test_verify(self, lowered, trace, name):
        assert trace("verify", lowered(name)[2]).status == 0
        assert "verified: ExecuTorch" in trace.out

    @pytest.mark.parametrize(
        ("name", "status"), [("text", 0), ("channels last", 0), ("state", 0), ("unscaled", 1)]
    )
    def test_a_diff_that_runs(self, lowered, trace, name, status):
        source, _, path = lowered(name)
        assert trace("diff", source, path, "--run").status == status
        assert "ExecuTorch" in trace.out

    @pytest.mark.parametrize(
        ("call", "words"),
        [
            (("DelegateCall", 0, 1), "runs code"),
            (("aten::from_file.out", 0, 1, 1), "reads files"),
            (("mine::op.out", 0, 1, 1), "not known"),
        ],
    )
    def test_a_program_that_could_reach_out_is_refused(self, tmp_path, trace, call, words):
        backend = "Backend" if call[0] == "DelegateCall" else "XnnpackBackend"
        data = program([tensor([4], 0), tensor([4], 64)], [0], [1], [call], backend=backend)
        (tmp_path / "a.pte").write_bytes(data)
        assert trace("verify", str(tmp_path / "a.pte")).status == 2
        assert words in trace.err
