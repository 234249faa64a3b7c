"""The peer: a GPT in PyTorch with fused attention, autocast and a fused optimizer."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Recipe:
    vocabulary: int
    context: int
    width: int
    layers: int
    heads: int
    batch: int
    biases: bool
    gelu: str


RECIPES = {
    "char-tiny": Recipe(65, 64, 128, 4, 4, 12, biases=False, gelu="none"),
    "char-10m": Recipe(65, 256, 384, 6, 6, 64, biases=False, gelu="none"),
    # The vocabulary is padded to a multiple of 64, which PyTorch needs to be fast.
    "gpt2-124m": Recipe(50304, 1024, 768, 12, 12, 32, biases=True, gelu="tanh"),
}


class Block(nn.Module):
    def __init__(self, recipe: Recipe, dropout: float) -> None:
        super().__init__()
        width, bias = recipe.width, recipe.biases
        self.heads = recipe.heads
        self.dropout = dropout
        self.project = nn.Sequential(
            nn.LayerNorm(width, bias=bias), nn.Linear(width, 3 * width, bias=bias)
        )
        self.merge = nn.Sequential(nn.Linear(width, width, bias=bias), nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width, bias=bias),
            nn.Linear(width, 4 * width, bias=bias),
            nn.GELU(recipe.gelu),
            nn.Linear(4 * width, width, bias=bias),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).chunk(3, dim=-1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(
            query, key, value, dropout_p=self.dropout, is_causal=True
        )
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self, recipe: Recipe, dropout: float) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(recipe.vocabulary, recipe.width))
        self.positions = nn.Parameter(0.02 * torch.randn(recipe.context, recipe.width))
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            *(Block(recipe, dropout) for _ in range(recipe.layers)),
            nn.LayerNorm(recipe.width, bias=recipe.biases),
        )

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        hidden = self.layers(functional.embedding(inputs, self.tokens) + self.positions)
        logits = functional.linear(hidden, self.tokens)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def make_step(
    recipe: Recipe, device: str, dtype: str, dropout: float, mode: str
) -> Callable[[], None]:
    """`mode` is "eager" or a mode of torch.compile. The batch is already on the device."""
    model = Gpt(recipe, dropout).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.1, fused=True)
    forward = model if mode == "eager" else torch.compile(model, mode=mode)
    inputs, targets = torch.randint(recipe.vocabulary, (2, recipe.batch, recipe.context)).to(device)

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bf16"):
            loss = forward(inputs, targets)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step
