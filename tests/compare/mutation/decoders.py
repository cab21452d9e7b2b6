"""Small decoders drawn at random, with dynamic sizes, a mask, positions and a KV cache."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tests.compare.mutation.sources import LONG, token_runs
from tests.compare.mutation.torch_models import WORDS, Block, chooser, exported

WIDTH, HEADS, HEAD = 32, 4, 8
# A prompt and then single tokens, with padding; one token; a long prompt; a long cache; a
# large batch.
SCHEDULES = [(2, [5, 1, 3]), (1, [1, 1]), (1, [LONG]), (1, [200, 60, 2]), (LONG, [1])]
CHOICES = {
    "places": ["rope", "interleaved-rope", "rope-table", "learnt"],
    "groups": [1, 2, 4],
    "window": [None, 16, 48],
    "norm": ["rms", "layer"],
    "mask": ["added", "filled", "boolean"],
    "cap": [None, None, 5.0],
    "layers": [1, 2],
}


def _rms_norm():
    norm = Block(lambda x: x * (x.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt() * norm.weight)
    norm.weight = nn.Parameter(torch.ones(WIDTH))
    return norm


class Layer(nn.Module):
    def __init__(self, chosen):
        super().__init__()
        self.chosen, norm = chosen, _rms_norm if chosen["norm"] == "rms" else self._layer_norm
        self.first, self.second = norm(), norm()
        widths = [WIDTH, *[chosen["groups"] * HEAD] * 2, WIDTH, 64, 64]
        self.q, self.k, self.v, self.out, self.gate, self.up = (
            nn.Linear(WIDTH, width, bias=False) for width in widths
        )
        self.down = nn.Linear(64, WIDTH)

    def _layer_norm(self):
        return nn.LayerNorm(WIDTH)

    def forward(self, x, seen, turns, keys, values):
        normal = self.first(x)
        q, k, v = (
            dense(normal).reshape(*x.shape[:2], -1, HEAD).transpose(1, 2)
            for dense in (self.q, self.k, self.v)
        )
        keys, values = torch.cat([keys, self._turned(k, turns)], 2), torch.cat([values, v], 2)
        mixed = self._attended(self._turned(q, turns), *map(self._repeated, (keys, values)), seen)
        x = x + self.out(mixed.transpose(1, 2).reshape(*x.shape[:2], WIDTH))
        normal = self.second(x)
        return x + self.down(functional.silu(self.gate(normal)) * self.up(normal)), keys, values

    def _turned(self, x, turns):
        if not turns:
            return x
        cos, sin = turns
        if self.chosen["places"] == "interleaved-rope":
            even, odd = x[..., ::2], x[..., 1::2]
            return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(3)
        halves = torch.cat([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], -1)
        return x * torch.cat([cos, cos], -1) + halves * torch.cat([sin, sin], -1)

    def _repeated(self, x):
        if (times := HEADS // self.chosen["groups"]) == 1:
            return x
        return x[:, :, None].expand(-1, -1, times, -1, -1).reshape(x.shape[0], HEADS, -1, HEAD)

    def _attended(self, q, k, v, seen):
        if self.chosen["mask"] == "boolean":
            return functional.scaled_dot_product_attention(q, k, v, seen)
        scores = q @ k.transpose(2, 3) * HEAD**-0.5
        if cap := self.chosen["cap"]:
            scores = (scores / cap).tanh() * cap
        if self.chosen["mask"] == "filled":
            return scores.masked_fill(~seen, torch.finfo().min).softmax(-1) @ v
        return (scores + (1 - seen.float()) * -1e9).softmax(-1) @ v


class Decoder(nn.Module):
    def __init__(self, chosen):
        super().__init__()
        self.chosen = chosen
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LONG, WIDTH)
        self.layers = nn.ModuleList(Layer(chosen) for _ in range(chosen["layers"]))
        self.head = nn.Linear(WIDTH, 48, bias=False)
        self.rates = 1000 ** -(torch.arange(0, HEAD, 2) / HEAD)
        angles = torch.arange(LONG)[:, None] * self.rates
        self.tables = angles.cos(), angles.sin()

    def forward(self, ids, mask, positions, *caches):
        x, turns, past = self.words(ids), None, caches[0].shape[2]
        if self.chosen["places"] == "learnt":
            x = x + self.places(positions)
        elif self.chosen["places"] == "rope-table":
            turns = [table[positions][:, None] for table in self.tables]
        else:
            angles = positions[:, None, :, None].float() * self.rates
            turns = angles.cos(), angles.sin()
        keys = torch.arange(past + ids.shape[1])
        queries = torch.arange(past, past + ids.shape[1])[:, None]
        seen = (keys <= queries) & mask[:, None, None].bool()
        if window := self.chosen["window"]:
            seen = seen & (keys > queries - window)
        presents = []
        for index, layer in enumerate(self.layers):
            x, *present = layer(x, seen, turns, *caches[2 * index : 2 * index + 2])
            presents += present
        return self.head(x), *presents


def decoder(folder, seed):
    rng = chooser(seed)
    chosen = {name: rng.choice(values) for name, values in CHOICES.items()}
    names = [f"{layer}.{part}" for layer in range(chosen["layers"]) for part in ("key", "value")]
    new = {0: "batch", 1: "seq"}
    axes = {"input_ids": new, "attention_mask": {0: "batch", 1: "total"}, "position_ids": new}
    axes |= {f"past.{name}": {0: "batch", 2: "past"} for name in names}

    def caches(batch):
        return [np.zeros((batch, chosen["groups"], 0, HEAD), np.float32) for _ in names]

    blocks = [f"{name}={value}" for name, value in chosen.items() if value]
    runs = token_runs(np.random.default_rng(seed), WORDS, SCHEDULES)
    outputs = ["logits", *(f"present.{name}" for name in names)]
    return exported(folder, Decoder(chosen), blocks, runs, axes, outputs, caches)
