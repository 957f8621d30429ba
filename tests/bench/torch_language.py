"""The benchmark's language models in PyTorch, with fused attention and no key-value cache.

transformers is imported only for a published model, since it would count in the others' memory.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int, heads: int, gelu: str) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm = nn.LayerNorm(width)
        self.into_heads = nn.Linear(width, 3 * width)
        self.from_heads = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(gelu),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.into_heads(self.first_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in parts.unbind(2))
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class Gpt(nn.Module):
    def __init__(
        self, vocabulary: int, context: int, depth: int, width: int, heads: int, gelu: str
    ) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads, gelu) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(self.tokens(ids) + self.positions)
        return functional.linear(self.norm(x), self.tokens.weight)


def load_published(name: str) -> Any:
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


class Published(nn.Module):
    """With a rank, only adapters on its linear layers train."""

    def __init__(self, name: str, rank: int) -> None:
        super().__init__()
        self.model = load_published(name)
        if rank:
            import peft

            config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            self.model = peft.get_peft_model(self.model, config)

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(input_ids=ids, use_cache=False).logits
