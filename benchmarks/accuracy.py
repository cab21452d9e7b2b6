"""Holds `trace diff --run` against real models, quantised well and badly by real quantisers.

    pip install '.[onnx,openvino,torch]' transformers nncf scikit-image scikit-learn pillow
    python benchmarks/accuracy.py FOLDER [CASE...]

Each bad copy is quantised again with the layers that trace offered, and must then agree. The
folder keeps the models (2 GB) for the next run. The exit status is 1 if anything is wrong.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
from pathlib import Path

import accuracy_models as models
import numpy as np
from onnxruntime.quantization import QuantType

SAMPLES = 100
# Processors without VNNI saturate on products of 8 bits, which `reduce_range` avoids.
SAFE = {"activation_type": QuantType.QUInt8, "reduce_range": True}
MODELS = {
    "resnet": (models.resnet, models.photos),
    "minilm": (models.minilm, lambda count, seed: models.sentences(models.MINILM, count, seed, 32)),
    "smol": (models.smol, lambda count, seed: models.sentences(models.SMOL, 4, seed, 8)),
}


def too_dark(quantise):
    """Calibrates on photos that have an eighth of the contrast."""
    return lambda source, path, data, **settings: quantise(
        source, path, {"image": data["image"] / 8}, **settings
    )


# The quantiser, its settings, and the right verdict.
CASES = {
    "resnet-per-channel.onnx": (models.static, SAFE | {"per_channel": True}, "same"),
    "resnet-per-tensor.onnx": (models.static, SAFE, "different"),
    "resnet-nncf.xml": (models.by_nncf, {}, "same"),
    "resnet-nncf-clipped.xml": (too_dark(models.by_nncf), {}, "different"),
    "minilm-dynamic.onnx": (models.dynamic, {"per_channel": True, "reduce_range": True}, "same"),
    "minilm-static.onnx": (models.static, SAFE | {"per_channel": True}, "different"),
    "minilm-nncf-transformer.xml": (models.by_nncf, {"model_type": "transformer"}, "same"),
    "minilm-nncf.xml": (models.by_nncf, {}, "different"),
    "smol-float16.onnx": (models.halved, {}, "different"),
}


def diff(before: Path, after: Path, data: Path) -> dict:
    command = [sys.executable, "-m", "tracer", "diff", before, after, "--run", "--data", data]
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    document = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE).stdout)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
    measured = document["measured"]
    figures = {key: measured["outputs"][0][key] for key in ("top1", "kl", "row_cosine", "sqnr")}
    print(f"{after.name}: {document['verdict']} in {seconds:.0f} s of CPU, {figures}")
    for layer in measured["layers"][:1]:
        print(f"  worst: {layer['before'][0]}, {layer['why'] and layer['why']['message']}")
    return document


def is_right(folder: Path, case: str) -> bool:
    name, (quantise, settings, verdict) = case.partition("-")[0], CASES[case]
    (export, samples), before = MODELS[name], folder / f"{name}.onnx"
    after, data, calibration = folder / case, folder / f"{name}.npz", samples(10, 1)
    if not before.exists():
        export(before)
    if not data.exists():
        np.savez(data, **samples(SAMPLES, 0))
    if not after.exists():
        quantise(before, after, calibration, **settings)
    document = diff(before, after, data)
    if document["verdict"] != verdict or verdict == "same":
        return document["verdict"] == verdict
    keep = document["measured"]["keep"]
    print(f"  {keep['outcome']}: {len(keep['layers'])} of {len(document['measured']['layers'])}")
    if not keep["exclusion"]:
        return keep["outcome"] == "no-list" and "clipped" in case  # there every range is wrong
    again, option = after.with_stem(f"{after.stem}-again"), keep["exclusion"]["option"]
    quantise(before, again, calibration, **settings, **{option: keep["exclusion"]["names"]})
    return diff(before, again, data)["verdict"] == "same"


def main(folder: str, *cases: str) -> int:
    Path(folder).mkdir(exist_ok=True)
    wrong = [case for case in cases or CASES if not is_right(Path(folder), case)]
    print("wrong:", ", ".join(wrong) or "none")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
