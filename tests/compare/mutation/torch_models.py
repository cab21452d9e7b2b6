"""Architectures drawn at random from blocks, written in PyTorch and exported to ONNX."""

import random
import warnings

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from tests.compare.mutation.sources import LABELS, LONG, Source, float_runs, token_runs

ACTIVATIONS = [nn.ReLU, nn.ReLU6, nn.SiLU, nn.GELU, nn.Hardswish, nn.LeakyReLU, nn.ELU, nn.Mish]
WORDS = 200


class Block(nn.Module):
    """A function of its parts and then of its inputs."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def chooser(seed):
    torch.manual_seed(seed)
    return random.Random(seed)


def exported(folder, model, blocks, runs, axes, outputs, caches=lambda batch: [], labels=None):
    """`axes` has the dynamic axes of each input, by name."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _unsettle(model.eval())
        state = [*map(torch.from_numpy, caches(len(runs[0][0][0])))]
        for call in runs[0]:
            example = (*map(torch.from_numpy, call), *state)
            found = model(*example)
            found = found if isinstance(found, tuple) else (found,)
            state = found[len(found) - len(state) :]
        names = {"input_names": [*axes], "output_names": outputs, "dynamic_axes": axes}
        path = folder / "before.onnx"
        torch.onnx.export(model, example, path, dynamo=False, opset_version=17, **names)
    if labels:
        proto = onnx.load(path)
        onnx.helper.set_model_props(proto, {"names": repr(dict(enumerate(labels)))})
        onnx.save(proto, path)
    return Source(path, blocks, runs, [one.numpy() for one in found], caches)


def _unsettle(model):
    """Fresh norms are the identity, and fresh layers let the data fade. Both would hide faults."""
    for name, values in model.state_dict().items():
        if values.is_floating_point() and name.endswith(("weight", "running_var", "bias", "mean")):
            if values.ndim > 1:
                values.normal_(0, 1.2 * values[0].numel() ** -0.5)
            elif name.endswith(("bias", "mean")):
                values.normal_(0, 0.3)
            else:
                values.uniform_(0.5, 1.5)


def _image_blocks(rng, c):
    def unit(size=3, into=c, out=c, **settings):
        conv = nn.Conv2d(into, out, size, **{"padding": size // 2} | settings)
        return nn.Sequential(conv, nn.BatchNorm2d(out), rng.choice(ACTIVATIONS)())

    def pyramid(down, mix, x):
        up = functional.interpolate(down(x), size=x.shape[2:], mode=mode)
        return mix(torch.cat([up, x], 1))

    def shuffle(branch, x):
        left, right = x.chunk(2, 1)
        both = torch.stack([left, branch(right)], 2)
        return both.flatten(1, 2)

    mode, gate = rng.choice(["nearest", "bilinear"]), rng.choice([nn.Sigmoid, nn.Hardsigmoid])
    pool = rng.choice([nn.MaxPool2d, nn.AvgPool2d])
    return {
        "strided": unit(stride=2),
        "dilated": unit(dilation=2, padding=2),
        "reflected": unit(padding_mode="reflect"),
        "residual": Block(lambda a, b, x: x + b(a(x)), unit(groups=c), unit(1)),
        "excited": Block(
            lambda a, b, x: x * b(a(x.mean((2, 3), keepdim=True))), nn.Conv2d(c, c, 1), gate()
        ),
        "pooled": nn.Sequential(pool(3, rng.choice([1, 2]), 1), unit(1)),
        "pyramid": Block(pyramid, unit(stride=2), unit(1, 2 * c)),
        "shuffled": Block(shuffle, unit(3, c // 2, c // 2)),
        "subpixel": nn.Sequential(unit(3, c, 4 * c, stride=2), nn.PixelShuffle(2)),
        "transposed": nn.Sequential(unit(stride=2), nn.ConvTranspose2d(c, c, 2, 2)),
        "group-norm": nn.Sequential(nn.Conv2d(c, c, 1), nn.GroupNorm(2, c), nn.SiLU()),
    }


class _Suppression(torch.autograd.Function):
    """ONNX's NMS, which PyTorch lacks. Only its export is used."""

    @staticmethod
    def forward(context, boxes, scores):
        return torch.zeros(1, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = [graph.op("Constant", value_t=torch.tensor([one])) for one in (6, 0.4, 0.55)]
        return graph.op("NonMaxSuppression", boxes, scores, *limits, center_point_box_i=1)


def _boxes(conv, x):
    rows, columns = torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij")
    grid = torch.stack([columns, rows]).float()
    centres, sizes, scores = conv(x).sigmoid().split([2, 2, len(LABELS)], 1)
    boxes = torch.cat([(centres * 2 - 0.5 + grid) * 8, (sizes * 2) ** 2 * 20], 1)
    return boxes.flatten(2).transpose(1, 2), scores.flatten(2)


def _best_boxes(conv, x):
    boxes, scores = _boxes(conv, x)
    best, places = scores.flatten(1).topk(3)
    return boxes.gather(1, (places % boxes.shape[1])[..., None].expand(-1, -1, 4)), best


def _kept_boxes(conv, x):
    boxes, scores = _boxes(conv, x)
    kept = _Suppression.apply(boxes, scores)
    return boxes[kept[:, 0], kept[:, 2]], scores


def _image_model(folder, seed, heads):
    rng = chooser(seed)
    width = rng.choice([8, 12])
    blocks, heads = _image_blocks(rng, width), heads(width)
    names, head = rng.sample([*blocks], 3), rng.choice([*heads])
    model = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), *map(blocks.get, names), heads[head])
    is_dynamic = rng.random() < 0.5
    shapes = [(1, 3, 20, 28), *[(2, 3, 17, 600), (1, 3, 601, 18)] * is_dynamic]
    runs = float_runs(np.random.default_rng(seed), *shapes)
    axes = {"image": {0: "N", 2: "H", 3: "W"} if is_dynamic else {}}
    outputs = ["boxes", "scores"] if "boxes" in head else ["scores"]
    source = exported(folder, model, [*names, head], runs, axes, outputs, labels=LABELS)
    source.expected = source.expected[head == "kept-boxes" :]
    return source


def convolutional(folder, seed):
    def heads(width):
        dense, conv = nn.Linear(width, len(LABELS)), nn.Conv2d(width, len(LABELS), 1)
        return {
            "classes": Block(lambda a, x: a(x.mean((2, 3))).softmax(1), dense),
            "peaks": Block(lambda a, x: a(x.amax((2, 3))), dense),
            "segments": Block(lambda a, x: a(x).log_softmax(1), conv),
        }

    return _image_model(folder, seed, heads)


def detector(folder, seed):
    def heads(width):
        ways = {"boxes": _boxes, "best-boxes": _best_boxes, "kept-boxes": _kept_boxes}
        return {
            name: Block(way, nn.Conv2d(width, 4 + len(LABELS), 1)) for name, way in ways.items()
        }

    return _image_model(folder, seed, heads)


def recurrent(folder, seed):
    """Reads frames in pieces, with the last layer's state as an input and an output."""
    rng, width = chooser(seed), 12
    blocks = {
        "two-way-lstm": Block(
            lambda a, x: a(x)[0], nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        ),
        "gru": Block(lambda a, x: x + a(x)[0], nn.GRU(width, width, batch_first=True)),
        "causal-conv": Block(
            lambda a, x: functional.glu(
                a(functional.pad(x.transpose(1, 2), (2, 0))).transpose(1, 2)
            ),
            nn.Conv1d(width, 2 * width, 3),
        ),
        "norm": nn.LayerNorm(width),
        "running-sum": Block(lambda x: x.cumsum(1).clamp(-4, 4)),
        "last-frames": Block(lambda x: x[:, -40:]),
    }
    names, cell = rng.sample([*blocks], 2), rng.choice([nn.LSTM, nn.GRU, nn.RNN])
    states = ["h", "c"] if cell is nn.LSTM else ["h"]

    def forward(front, last, dense, x, *state):
        y, state = last(front(x), state if cell is nn.LSTM else state[0])
        return dense(y), *(state if cell is nn.LSTM else [state])

    front = nn.Sequential(nn.Linear(6, width), *map(blocks.get, names))
    model = Block(forward, front, cell(width, 8, batch_first=True), nn.Linear(8, 5))
    runs = float_runs(np.random.default_rng(seed), (1, 7, 6), (1, LONG, 6), calls=3)
    axes = {"frames": {1: "T"}} | {f"{name}0": {} for name in states}
    outputs = ["y", *(f"{name}n" for name in states)]

    def caches(batch):
        return [np.zeros((1, batch, 8), np.float32) for _ in states]

    return exported(folder, model, [*names, cell.__name__.lower()], runs, axes, outputs, caches)


def encoder(folder, seed):
    """Attention over ids and a mask, with a table that maps the ids first."""
    rng, width = chooser(seed), 32
    heads, table = rng.choice([2, 4]), torch.randperm(WORDS)
    places, pooling = rng.choice(["learnt", "relative"]), rng.choice(["mean", "first", "end-id"])
    fill = rng.choice([-1e4, torch.finfo().min])

    def forward(words, where, packed, out, norm, mlp, ids, mask):
        count = torch.arange(ids.shape[1])
        x, bias = words(table[ids]), (1 - mask[:, None, None].float()) * fill
        if places == "learnt":
            x = x + where(count)
        else:
            bias = bias + where((count - count[:, None]).clamp(-20, 20) + 20).permute(2, 0, 1)
        q, k, v = packed(x).reshape(*ids.shape, 3, heads, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(2, 3) / (width // heads) ** 0.5 + bias
        x = norm(x + out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2)))
        x = x + mlp(x)
        if pooling == "first":
            return x[:, 0].tanh()
        kept = (mask if pooling == "mean" else ids == WORDS - 3)[..., None].float()
        return (x * kept).sum(1) / kept.sum(1).clamp(min=1e-9) + x[:, -1]

    where = nn.Embedding(*((LONG, width) if places == "learnt" else (41, heads)))
    mlp = nn.Sequential(nn.Linear(width, 64), rng.choice(ACTIVATIONS)(), nn.Linear(64, width))
    layers = nn.Linear(width, 3 * width), nn.Linear(width, width), nn.LayerNorm(width), mlp
    model = Block(forward, nn.Embedding(WORDS, width), where, *layers)
    runs = token_runs(
        np.random.default_rng(seed), WORDS, [(2, [9]), (1, [1]), (2, [LONG]), (LONG, [2])]
    )
    runs = [[call[:2] for call in run] for run in runs]
    axes = {name: {0: "batch", 1: "seq"} for name in ("input_ids", "attention_mask")}
    return exported(folder, model, [places, pooling], runs, axes, ["y"])
