"""Makes the models and the samples of benchmarks/accuracy.py, and quantises the models.

The weights are downloaded by name. The photos are crops of those that come with scikit-image and
scikit-learn, and the sentences are from Python's own documentation.
"""

from __future__ import annotations

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from huggingface_hub import hf_hub_download

MINILM, SMOL = "Xenova/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PHOTOS = {
    "skimage": "data/astronaut.png data/chelsea.png data/coffee.png data/rocket.jpg "
    "data/motorcycle_left.png data/coins.png data/camera.png data/brick.png",
    "sklearn": "datasets/images/china.jpg datasets/images/flower.jpg",
}


def photos(count: int, seed: int) -> dict[str, np.ndarray]:
    from PIL import Image

    paths = [
        Path(find_spec(package).origin).parent / name
        for package, names in PHOTOS.items()
        for name in names.split()
    ]
    random, crops = np.random.default_rng(seed), []
    for at in range(count):
        image = Image.open(paths[at % len(paths)]).convert("RGB")
        side = int(min(image.size) * random.uniform(0.6, 1))
        left, top = (int(random.integers(0, size - side + 1)) for size in image.size)
        crops.append(
            np.asarray(image.crop((left, top, left + side, top + side)).resize((224, 224)))
        )
    pixels = (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": pixels.transpose(0, 3, 1, 2).astype("float32")}


def sentences(model: str, count: int, seed: int, length: int) -> dict[str, np.ndarray]:
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"[A-Z][a-z ,]{50,200}\.", text)))
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    rows = tokenizer.encode_batch(np.random.default_rng(seed).choice(found, count).tolist())
    ids, mask = np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])
    others = {"attention_mask": mask, "token_type_ids": ids * 0} if model == MINILM else {}
    return {"input_ids": ids} | others


def resnet(path: Path) -> None:
    import torch
    from safetensors.torch import load_file
    from torch import nn

    class Block(nn.Module):
        def __init__(self, narrow: int, wide: int) -> None:
            super().__init__()
            stride = wide // narrow
            self.conv1 = nn.Conv2d(narrow, wide, 3, stride, 1, bias=False)
            self.conv2 = nn.Conv2d(wide, wide, 3, 1, 1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(wide), nn.BatchNorm2d(wide)
            shortcut = nn.Conv2d(narrow, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)
            self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

        def forward(self, x):
            inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
            return (inner + self.downsample(x)).relu()

    net = nn.Sequential()
    net.conv1, net.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    net.act1, net.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for at, wide in enumerate((64, 128, 256, 512), 1):
        layer = nn.Sequential(Block(max(wide // 2, 64), wide), Block(wide, wide))
        net.add_module(f"layer{at}", layer)
    net.pool, net.flatten, net.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    names = {"input_names": ["image"], "output_names": ["y"]}
    torch.onnx.export(net.eval(), (torch.zeros(1, 3, 224, 224),), path, dynamo=False, **names)


def minilm(path: Path) -> None:
    import onnx
    from onnx.version_converter import convert_version

    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    onnx.save(convert_version(model, 13), path)  # which a scale for each channel needs


def smol(path: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            settings = {"dtype": torch.float32, "attn_implementation": "eager"}
            self.lm = AutoModelForCausalLM.from_pretrained(SMOL, **settings)

        def forward(self, ids):
            causal = torch.full((1, 1, 8, 8), -torch.inf).triu(1)
            return self.lm(ids, attention_mask=causal, use_cache=False).logits

    names = {"input_names": ["input_ids"], "output_names": ["y"]}
    torch.onnx.export(Logits().eval(), (torch.ones(1, 8).long(),), path, dynamo=False, **names)


def rows_of(data: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    count = len(next(iter(data.values())))
    return [{name: rows[at : at + 1] for name, rows in data.items()} for at in range(count)]


def static(source: Path, path: Path, data: dict[str, np.ndarray], **settings) -> None:
    from onnxruntime.quantization import quantize_static

    rows = iter(rows_of(data))
    quantize_static(source, path, SimpleNamespace(get_next=lambda: next(rows, None)), **settings)


def dynamic(source: Path, path: Path, data: dict[str, np.ndarray], **settings) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, path, **settings)


def halved(source: Path, path: Path, data: dict[str, np.ndarray], **settings) -> None:
    import onnx
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True, **settings)
    model.topological_sort()
    onnx.save(model.model, path)


def by_nncf(source: Path, path: Path, data: dict[str, np.ndarray], **settings) -> None:
    sys.modules["openvino_telemetry"] = None  # so that neither sends a usage event
    import nncf
    import openvino

    nncf.disable_logging()
    if "ignored_scope" in settings:
        settings["ignored_scope"] = nncf.IgnoredScope(names=settings["ignored_scope"])
    if "model_type" in settings:
        settings["model_type"] = nncf.ModelType(settings["model_type"])
    rows, model = rows_of(data), openvino.Core().read_model(source)
    model = nncf.quantize(model, nncf.Dataset(rows), subset_size=len(rows), **settings)
    openvino.save_model(model, path, compress_to_fp16=False)
