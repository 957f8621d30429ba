"""Times PyTorch's training step of one of speed.py's workloads, and prints it as `nntui bench` would.

It is tuned: tokens are indexed in place, attention and AdamW are fused, there is no key-value cache,
and denormals are flushed. Dropout is as the model has it. tiny-gpt does not import transformers,
which would count in its memory.
"""

import argparse
import itertools
import json
import pathlib
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

WARM_UP_STEPS = 2
LEAST_STEPS = 3


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm = nn.LayerNorm(width)
        self.into_heads = nn.Linear(width, 3 * width)
        self.from_heads = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.into_heads(self.first_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in parts.unbind(2))
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class TinyGpt(nn.Module):
    def __init__(self, context: int, width: int = 128, depth: int = 4, heads: int = 4) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.blocks(self.tokens(ids) + self.positions)
        return functional.linear(self.norm(x), self.tokens.weight)


def open_model(arguments: argparse.Namespace) -> tuple[nn.Module, Callable]:
    """The model, and what gives its logits."""
    if arguments.model == "tiny-gpt":
        model = TinyGpt(arguments.context)
        return model, model

    import reference

    model = reference.load(arguments.model.removeprefix("hf:"))
    if arguments.lora:
        model = reference.add_adapters(model, arguments.lora)
    return model.train(), lambda ids: reference.logits_of(model, ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("ids", type=pathlib.Path, help="as `nntui tokenize` prints them")
    for name in ("--batch-size", "--context", "--lora"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--budget", type=float, required=True)
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)

    ids = torch.tensor([int(word) for word in arguments.ids.read_text().split()])
    samples = ids.unfold(0, arguments.context + 1, arguments.context)
    model, logits_of = open_model(arguments)
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained, 3e-5, fused=True)

    ends = []
    timed = WARM_UP_STEPS - 1
    while len(ends) <= timed + LEAST_STEPS or ends[-1] - ends[timed] < arguments.budget:
        rows = samples[torch.randint(len(samples), (arguments.batch_size,))]
        optimizer.zero_grad()
        functional.cross_entropy(
            logits_of(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten()
        ).backward()
        nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
        optimizer.step()
        ends.append(time.perf_counter())
    seconds = statistics.median(b - a for a, b in itertools.pairwise(ends[timed:]))
    print(json.dumps({"event": "bench", "step_ms": 1000 * seconds}))


if __name__ == "__main__":
    main()
