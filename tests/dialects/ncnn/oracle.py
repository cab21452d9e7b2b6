"""Writes one-layer ncnn models, runs them in ncnn, and evaluates their steps for comparison."""

import re
import struct
from dataclasses import dataclass

import ncnn
import numpy as np

import tracer
from tests.dialects.awkward import awkward
from tests.values import evaluator_of
from tracer.engine.record import Options
from tracer.engine.walk import trace_once
from tracer.formats.ncnn.slots import slots_of
from tracer.formats.ncnn.text import parse


@dataclass
class Case:
    layer: str  # a type and its parameters
    shapes: list
    outputs: int = 1
    storage: str = "float32"

    def write(self, folder):
        kind, _, parameters = self.layer.partition(" ")
        tops = [f"y{i}" for i in range(self.outputs)]
        names = list(self.inputs)
        lines = [f"Input {name} 0 1 {name}" for name in names]
        lines.append(f"{kind} it {len(names)} {len(tops)} {' '.join(names + tops)} {parameters}")
        text = "\n".join(["7767517", f"{len(lines)} {len(names + tops)}", *lines, ""])
        layer, random = parse(text, [])[-1], np.random.default_rng(1)
        slots = slots_of(layer.type, layer.parameters)
        (folder / "m.param").write_text(text)
        (folder / "m.bin").write_bytes(b"".join(stored(s, self.storage, random) for s in slots))
        return folder / "m.param"

    @property
    def inputs(self):
        return {f"x{i}": list(shape) for i, shape in enumerate(self.shapes)}

    def feeds(self):
        random = np.random.default_rng(2)
        if self.layer.startswith("Embed"):
            return {"x0": random.integers(0, 3, self.shapes[0], np.int32)}
        feeds = {n: awkward(random, s, "float32") / 2 for n, s in self.inputs.items()}
        if re.match(r"BinaryOp 0=(1[235-8])\b", self.layer):
            # Its vector forms divide roughly, so a whole quotient may fall on either side.
            return {n: random.normal(size=one.shape).astype("float32") for n, one in feeds.items()}
        if re.match(r"BinaryOp 0=[69]\b|Proposal", self.layer):  # pow goes by the logarithm
            return {name: abs(one) + 0.25 for name, one in feeds.items()}
        return feeds


def stored(slot, storage, random):
    values = random.uniform(-1, 1, slot.shape).astype("<f4")
    if slot.name.endswith(("scale", "scales", "var")):
        values = (values + 2) * (10 if storage == "int8" else 1)
    if slot.bits:
        size = slot.shape[0] * ((slot.shape[1] * slot.bits + 7) // 8)
        return random.bytes(size) + bytes(-size % 4)
    if not slot.is_tagged:
        return values.tobytes()
    if storage == "int8" and slot.name not in ("C", "bias_c"):
        tag, data = 0x000D4B38, (values * 20).astype(np.int8).tobytes()
    elif storage == "float16":
        tag, data = 0x01306B47, values.astype("<f2").tobytes()
    elif storage == "bfloat16":
        tag, data = 0x01348B83, (values.view("<u4") >> 16).astype("<u2").tobytes()
    elif storage == "table":
        tag, data = 1, np.linspace(-1, 1, 256, dtype="<f4").tobytes() + random.bytes(values.size)
    else:
        tag, data = 0, values.tobytes()
    return struct.pack("<I", tag) + data + bytes(-len(data) % 4)


def run(path, feeds, tops):
    """The blobs that ncnn computes, or None if it refuses."""
    with ncnn.Net() as net:
        for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
            setattr(net.opt, f"use_{option}", False)
        net.opt.use_packing_layout = net.opt.use_vulkan_compute = net.opt.lightmode = False
        net.opt.num_threads = 1
        if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
            return None
        with net.create_extractor() as extractor:
            for name, array in feeds.items():
                extractor.input(name, ncnn.Mat(array).clone())
            results = []
            for name in tops:
                status, mat = extractor.extract(name)
                results.append(None if status or mat.empty() else np.array(mat))
                mat.release()
            return None if any(result is None for result in results) else results


def computed(path, feeds):
    """The last layer's results by its steps. None if one of them has no values."""
    inputs = {name: array.shape for name, array in feeds.items()}
    trace = trace_once(tracer.load(path), Options(inputs))
    visit, evaluator = trace.main.visits[-1], evaluator_of(trace, list(feeds.values()))
    assert not visit.unread
    results = [evaluator.value(ref) for ref in visit.outputs]
    return None if any(result is None for result in results) else results
