"""Writes attention.ort from attention.onnx, and classifier.pte, which needs ExecuTorch."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent


def attention() -> None:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(HERE / "attention.ort")
    ort.InferenceSession(HERE / "attention.onnx", options)


def classifier() -> None:
    """A small image classifier, quantised to int8 and lowered to XNNPACK."""
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from executorch.exir import to_edge_transform_and_lower
    from torch import nn
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.ReLU()]
    model = nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 10), nn.Softmax(1))
    images = (torch.rand(1, 3, 32, 32),)
    scheme = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    exported = torch.export.export(model.eval(), images).module()
    observed = prepare_pt2e(exported, xnnpack.XNNPACKQuantizer().set_global(scheme))
    observed(*images)
    program = torch.export.export(convert_pt2e(observed), images)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    (HERE / "classifier.pte").write_bytes(lowered.to_executorch().buffer)


if __name__ == "__main__":
    attention()
    if find_spec("executorch"):
        classifier()
    else:
        print("classifier.pte is left as it is: pip install executorch")
