"""Writes one-layer ncnn models, runs them in ncnn, and evaluates their steps for comparison."""

import struct
from dataclasses import dataclass

import ncnn
import numpy as np
import torch
from torch.nn import functional

import tracer
from tracer.engine.record import Options
from tracer.engine.walk import trace_once
from tracer.formats.ncnn.slots import slots_of
from tracer.formats.ncnn.text import parse
from tracer.meanings.elementwise import Dequantize, Quantize
from tracer.meanings.resize import Resize
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps import folding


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
        return {n: random.normal(size=s).astype(np.float32) for n, s in self.inputs.items()}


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
    arrays = dict(zip(trace.main.inputs, feeds.values()))
    visit = trace.main.visits[-1]
    assert not visit.unread
    for step in visit.steps:
        operands = [arrays[r] if r in arrays else folding.evaluate(r) for r in step.operands]
        if own := _BY_TORCH.get(type(step.meaning)):
            made = own(step.meaning, step.results[0].fact, *map(torch.tensor, operands))
            results = [] if made is None else [made.numpy()]
        else:
            results = folding.run(step, operands)
        if not results:
            return None
        arrays.update(zip(step.results, results))
    return [arrays[ref] for ref in visit.outputs]


def _pads(window, data, taps):
    pairs = [window.pads(i, size, tap) for i, (size, tap) in enumerate(zip(data.shape[2:], taps))]
    return [amount for pair in pairs[::-1] for amount in pair]


def _conv(meaning, result, data, kernel):
    window = meaning.window
    padded = functional.pad(data, _pads(window, data, kernel.shape[2:]))
    convolve = getattr(functional, f"conv{data.ndim - 2}d")
    return convolve(padded, kernel, None, window.strides, 0, window.dilations, meaning.groups)


def _conv_transpose(meaning, result, data, kernel):
    window = meaning.window
    if meaning.kernel[0] != "I":
        kernel = (
            (kernel if meaning.kernel[0] == "G" else kernel[None]).transpose(1, 2).flatten(0, 1)
        )
    convolve = getattr(functional, f"conv_transpose{data.ndim - 2}d")
    full = convolve(data, kernel, None, window.strides, 0, 0, meaning.groups, window.dilations)
    grown = functional.pad(full, [n for extra in meaning.output_padding[::-1] for n in (0, extra)])
    return functional.pad(grown, [-n for n in _pads(window, data, kernel.shape[2:])])


def _pool(meaning, result, data):
    if meaning.function not in ("max", "mean"):
        return None

    def windows(tensor, fill):
        tensor = functional.pad(tensor, _pads(meaning.window, data, meaning.size), value=fill)
        tensor = functional.pad(tensor, [0, 9] * count, value=torch.nan)
        for axis, tap in enumerate(meaning.size, 2):
            tensor = tensor.unfold(axis, tap, meaning.window.stride(axis - 2))
            tensor = tensor.narrow(axis, 0, result.shape[axis])
        return tensor.flatten(-count)

    count = len(meaning.size)
    if meaning.function == "max":
        return windows(data, torch.nan).nan_to_num(torch.finfo(data.dtype).min).amax(-1)
    return windows(data, 0.0 if meaning.counts_pads else torch.nan).nanmean(-1)


def _resize(meaning, result, data, given):
    if meaning.options:
        return None
    image = data[None] if data.ndim == 3 else data[None, :, None]
    sizes = [1, *result.shape[1:]][-2:]
    if meaning.mode != "nearest":
        corners = meaning.coordinates == "align_corners"
        amounts = (None, [1, *given.tolist()][-2:]) if meaning.by_scale else (sizes, None)
        made = functional.interpolate(image, *amounts, f"bi{meaning.mode}", corners)
        return made.reshape(result.shape)
    for axis, amount in zip(meaning.axes, given):
        step = 1 / amount if meaning.by_scale else data.shape[axis] / amount
        places = (torch.arange(result.shape[axis]) * step).long().clamp(max=data.shape[axis] - 1)
        data = data.index_select(axis, places)
    return data


def _steps(meaning, data, steps):
    if meaning.block:
        return steps.repeat_interleave(meaning.block, 1)[:, : data.shape[1]]
    return steps.reshape([-1 if axis == meaning.axis else 1 for axis in range(data.ndim)])


_BY_TORCH = {
    Conv: _conv,
    ConvTranspose: _conv_transpose,
    Pool: _pool,
    Resize: _resize,
    Quantize: lambda m, _, x, s: (x / _steps(m, x, s)).round().clamp(-127, 127).to(torch.int8),
    Dequantize: lambda m, _, x, s: x * _steps(m, x, s),
}
