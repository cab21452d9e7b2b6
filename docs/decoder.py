"""A Llama-style decoder with random weights, for the manual's pictures."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

WORDS, WIDTH, HIDDEN, LAYERS = 16_000, 384, 1024, 8
HEADS, KEY_HEADS, HEAD = 6, 2, 64


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj = nn.Linear(WIDTH, HEADS * HEAD, bias=False)
        self.k_proj = nn.Linear(WIDTH, KEY_HEADS * HEAD, bias=False)
        self.v_proj = nn.Linear(WIDTH, KEY_HEADS * HEAD, bias=False)
        self.o_proj = nn.Linear(HEADS * HEAD, WIDTH, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        layers = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (layer(x).unflatten(2, (-1, HEAD)).transpose(1, 2) for layer in layers)
        half = HEAD // 2
        q, k = (y * cos + torch.cat([-y[..., half:], y[..., :half]], -1) * sin for y in (q, k))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down_proj = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attn_norm, self.attn = nn.RMSNorm(WIDTH, 1e-5), Attention()
        self.mlp_norm, self.mlp = nn.RMSNorm(WIDTH, 1e-5), MLP()

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.attn(self.attn_norm(x), cos, sin)
        return x + self.mlp(self.mlp_norm(x))


class Rotary(nn.Module):
    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        rates = 10_000 ** -(torch.arange(0, HEAD, 2) / HEAD)
        angles = torch.arange(tokens.shape[1])[:, None] * torch.cat([rates, rates])
        return angles.cos(), angles.sin()


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.rotary = nn.Embedding(WORDS, WIDTH), Rotary()
        self.layers = nn.ModuleList([Layer() for _ in range(LAYERS)])
        self.norm, self.lm_head = nn.RMSNorm(WIDTH, 1e-5), nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x, (cos, sin) = self.embed(tokens), self.rotary(tokens)
        for layer in self.layers:
            x = layer(x, cos, sin)
        return self.lm_head(self.norm(x))


def export_decoder(path: str) -> None:
    torch.manual_seed(0)
    model = Decoder().eval()
    for weight in model.parameters():
        if weight.ndim == 1:  # the exporter would merge norms whose weights are all ones
            nn.init.normal_(weight, 1, 0.1)
    torch.onnx.export(
        model,
        (torch.zeros(2, 7, dtype=torch.int64),),
        path,
        output_names=["logits"],
        dynamic_shapes=[{0: "batch", 1: "seq"}],
        external_data=False,
        verbose=False,
    )
