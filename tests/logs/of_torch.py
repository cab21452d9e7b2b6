"""Failures of PyTorch's exporters, and of the converters and runtimes that follow them."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from tests.logs.provoke import failing, without_folders


class Dense(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(4, 2)

    def forward(self, features):
        return self.fc(features)


class Rare(torch.nn.Module):
    def forward(self, x):
        return torch.digamma(torch.digamma(x)) + torch.cummax(x, 1)[0]


class Deep(torch.nn.Module):
    def forward(self, x):
        return x.reshape(1, 2, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4).relu().reshape(1, 32)


def saved(name, module, *inputs, is_training=False):
    program = torch.export.export(module.train(is_training), inputs)
    for node in program.graph.nodes:
        node.meta["stack_trace"] = without_folders(node.meta.get("stack_trace", ""))
    torch.export.save(program, f"{name}.pt2")
    return program


def in_torch():
    torch.manual_seed(0)
    dense = saved("linear", Dense(), torch.ones(1, 4)).module()
    feeds = {"size": torch.ones(3, 4), "type": torch.ones(1, 4, dtype=torch.float64)}
    for case, feed in feeds.items():
        with failing(f"linear.torch-{case}"):
            dense(feed)
    rare = saved("rare", Rare(), torch.ones(1, 4))
    with failing("rare.dynamo"):
        torch.onnx.export(rare)
    with failing("rare.torchscript"), tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(Rare(), (torch.ones(1, 4),), f"{folder}/m.onnx", dynamo=False)


def in_coremltools():
    import coremltools

    saved("deep", Deep(), torch.ones(1, 32))
    for name in ("rare", "deep"):
        with failing(f"{name}.coremltools"):
            coremltools.convert(torch.export.load(f"{name}.pt2").run_decompositions({}))
    with failing("rare.coremltools-script"):
        script = torch.jit.trace(Rare().eval(), torch.ones(1, 4))
        coremltools.convert(script, inputs=[coremltools.TensorType(shape=(1, 4))])


def in_training():
    import coremltools

    image = torch.ones(1, 2, 2, 2)
    saved("dropping", torch.nn.Dropout2d(), image, is_training=True)
    saved("learning", torch.nn.BatchNorm2d(2), image, is_training=True)
    saved("brain", torch.nn.ReLU(), image.bfloat16())
    for name in ("dropping", "learning", "brain"):
        with failing(f"{name}.coremltools"):
            coremltools.convert(torch.export.load(f"{name}.pt2").run_decompositions({}))
    with failing("dropping.torchscript"), tempfile.TemporaryDirectory() as folder:
        mode = {"dynamo": False, "training": torch.onnx.TrainingMode.PRESERVE}
        torch.onnx.export(torch.nn.Dropout2d(), (image,), f"{folder}/m.onnx", **mode)


def in_executorch():
    from executorch.exir import to_edge
    from executorch.runtime import Runtime

    with failing("rare.executorch"):
        to_edge(torch.export.load("rare.pt2")).to_executorch()
    program = to_edge(torch.export.load("linear.pt2")).to_executorch()
    Path("edge.pte").write_bytes(program.buffer)
    for case, feed in {
        "size": torch.ones(3, 4),
        "rank": torch.ones(4),
        "type": torch.ones(1, 4, dtype=torch.int64),
    }.items():
        with failing(f"edge.executorch-{case}"):
            Runtime.get().load_program("edge.pte").load_method("forward").execute([feed])
    Path("lacking.pte").write_bytes(program.buffer.replace(b"aten::addmm", b"acme::addmm"))
    with failing("lacking.executorch"):
        Runtime.get().load_program("lacking.pte").load_method("forward")


def in_pnnx():
    import ncnn

    with tempfile.TemporaryDirectory() as folder:
        torch.jit.trace(Rare(), torch.ones(1, 4)).save(f"{folder}/rare.pt")
        command = [Path(sys.executable).with_name("pnnx"), "rare.pt", "inputshape=[1,4]"]
        with failing("converted.pnnx"):
            subprocess.run(command, cwd=folder)
            shutil.copy(f"{folder}/rare.ncnn.param", "converted.param")
            ncnn.Net().load_param("converted.param")
