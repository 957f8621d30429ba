"""The cases of attention and of matrix products."""

from typing import Any

import torch
from cases import Case, document
from graph_cases import NAMED_HEAD, Graph
from torch import Tensor, nn
from torch.nn import functional

TRAIN = "batch_size: 3, lr: 0.5"


def multihead(width: int, heads: int, **options: Any) -> nn.Module:
    layer = nn.MultiheadAttention(width, heads, batch_first=True, **options)
    for tensor in layer.parameters():
        tensor.data += torch.rand_like(tensor) * 0.2 - 0.1
    return layer


def self_attention() -> Case:
    layers = (
        "{type: attention, name: one, heads: 2},"
        f"{{type: attention, name: two, heads: 3, causal: true, bias: false}}, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        y = m.one(x, x, x)[0]
        return m.head(m.two(y, y, y, attn_mask=torch.ones(5, 5).triu(1).bool())[0])

    module = Graph(
        run, one=multihead(6, 2), two=multihead(6, 3, bias=False), head=nn.Linear(6, 2)
    )
    return Case("self-attention", document(layers, TRAIN), module, (4, 5, 6), (5, 2))


def cross_attention() -> Case:
    layers = (
        "{type: matmul, name: memory, rows: 7}, {type: tanh, name: bent},"
        "{type: attention, name: one, heads: 2, from: [input, memory]},"
        "{type: attention, name: two, heads: 1, from: [one, memory, bent]},"
        "{type: concat, name: wide, from: [memory, bent]},"
        "{type: attention, name: three, heads: 2, from: [two, wide, bent]},"
        f"{{type: add, from: [one, two, three]}}, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        memory = m.memory.weight @ x
        bent = memory.tanh()
        one = m.one(x, memory, memory)[0]
        two = m.two(one, memory, bent)[0]
        return m.head(one + two + m.three(two, torch.cat([memory, bent], -1), bent)[0])

    module = Graph(
        run,
        memory=nn.Linear(3, 7, bias=False),
        one=multihead(4, 2),
        two=multihead(4, 1),
        three=multihead(4, 2, kdim=8),
        head=nn.Linear(4, 2),
    )
    return Case("cross-attention", document(layers, TRAIN), module, (4, 3, 4), (3, 2))


def shared_key_heads() -> Case:
    layers = (
        "{type: linear, name: packed, units: 24}, {type: dot_product_attention, heads: 4,"
        f"kv_heads: 2, groups: 2, causal: true, scale: 0.9}}, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        heads = m.packed(x).view(-1, 2, 3, 8, 3).transpose(2, 3)
        query, key, value = heads.split([4, 2, 2], 2)
        mixed = functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=0.9, enable_gqa=True
        )
        return m.head(mixed.transpose(2, 3).reshape(-1, 6, 12))

    module = Graph(run, packed=nn.Linear(5, 24), head=nn.Linear(12, 2))
    return Case("shared key heads", document(layers, TRAIN), module, (4, 6, 5), (6, 2))


def masked_keys() -> Case:
    """Keys and values differ in width. The input is the mask."""
    layers = (
        "{type: linear, name: query, units: 4}, {type: matmul, name: memory, rows: 3, from: input},"
        "{type: linear, name: key, units: 4, bias: false},"
        "{type: linear, name: value, units: 6, from: memory},"
        "{type: dot_product_attention, heads: 2, from: [query, key, value, input]},"
        f"{NAMED_HEAD}"
    )

    def split(rows: Tensor) -> Tensor:
        return rows.unflatten(2, (2, -1)).transpose(1, 2)

    def run(m: Any, x: Tensor) -> Any:
        memory = m.memory.weight @ x
        mixed = functional.scaled_dot_product_attention(
            split(m.query(x)), split(m.key(memory)), split(m.value(memory)), x[:, None]
        )
        return m.head(mixed.transpose(1, 2).flatten(2))

    module = Graph(
        run,
        query=nn.Linear(3, 4),
        memory=nn.Linear(5, 3, bias=False),
        key=nn.Linear(3, 4, bias=False),
        value=nn.Linear(3, 6),
        head=nn.Linear(6, 2),
    )
    return Case("masked keys", document(layers, TRAIN), module, (4, 5, 3), (5, 2))


def products() -> Case:
    layers = (
        "{type: linear, name: wide, units: 4},"
        "{type: matmul, name: scores, groups: 2, transpose: second, from: [wide, input]},"
        "{type: matmul, name: mixed, groups: 2, transpose: first, from: [scores, input]},"
        "{type: matmul, name: one, rows: 4},"
        "{type: matmul, groups: 2, broadcast: second, from: [mixed, one]},"
        f"tanh, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        groups = x.view(-1, 2, 3, 4)
        mixed = (m.wide(groups) @ groups.mT).mT @ groups
        one = m.one.weight @ mixed.flatten(1, 2)
        return m.head((mixed @ one[:, None]).flatten(1, 2).tanh())

    wide = nn.Linear(4, 4)
    wide.weight.data *= 0.3
    module = Graph(
        run, wide=wide, one=nn.Linear(6, 4, bias=False), head=nn.Linear(4, 2)
    )
    return Case(
        "products", document(layers, "batch_size: 3"), module, (4, 6, 4), (6, 2)
    )


def attention_cases() -> list[Case]:
    return [
        self_attention(),
        cross_attention(),
        shared_key_heads(),
        masked_keys(),
        products(),
    ]
