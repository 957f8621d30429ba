"""The cases of activations, broadcast arithmetic, rearrangements and reductions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from cases import SEED, Case, document
from graph_cases import NAMED_HEAD, Graph
from modules import Dropout
from torch import Tensor, nn
from torch.nn import functional

Function = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Function] = {
    "gelu, approximate: tanh": nn.GELU("tanh"),
    "silu": nn.SiLU(),
    "mish": nn.Mish(),
    "hardswish": nn.Hardswish(),
    "hardsigmoid": nn.Hardsigmoid(),
    "hardtanh": nn.Hardtanh(),
    "hardtanh, min_val: -0.3, max_val: 2.1": nn.Hardtanh(-0.3, 2.1),
    "relu6": nn.ReLU6(),
    "clamp, min: -2": lambda x: x.clamp(min=-2),
    "leaky_relu": nn.LeakyReLU(),
    "leaky_relu, negative_slope: -0.5": nn.LeakyReLU(-0.5),
    "elu, alpha: 0.7": nn.ELU(0.7),
    "selu": nn.SELU(),
    "celu, alpha: 2": nn.CELU(2),
    "softplus": nn.Softplus(),
    "softplus, beta: 2, threshold: 3": nn.Softplus(2, 3),
    "softsign": nn.Softsign(),
    "log_sigmoid": nn.LogSigmoid(),
    "hardshrink": nn.Hardshrink(),
    "softshrink, lambd: 1.5": nn.Softshrink(1.5),
    "tanhshrink": nn.Tanhshrink(),
    "threshold, threshold: 1, value: -2": nn.Threshold(1, -2),
}

# These have a corner at 0.
AT_CORNERS: dict[str, Function] = {
    "clamp, min: 0, max: 1": lambda x: x.clamp(0, 1),
    "hardtanh, min_val: 0": nn.Hardtanh(0),
    "abs": torch.abs,
    "elu, alpha: 0.5": nn.ELU(0.5),
    "leaky_relu, negative_slope: 0.3": nn.LeakyReLU(0.3),
    "threshold, threshold: 0, value: 1": nn.Threshold(0, 1),
}

PLAIN_NAMES = "abs sign sin cos atan erf floor ceil round trunc"
POSITIVE_NAMES = "exp expm1 log log1p sqrt rsqrt reciprocal tan"
PLAIN: dict[str, Function] = {
    name: getattr(torch, name) for name in PLAIN_NAMES.split()
}
OF_POSITIVES: dict[str, Function] = {
    name: getattr(torch, name) for name in POSITIVE_NAMES.split()
}
OF_POSITIVES |= {
    f"power, exponent: {n}": partial(torch.pow, exponent=n) for n in (3, -0.5, 1.7)
}


class Learned(nn.Module):
    """A `parameter` layer."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.2 * torch.randn(1, *shape))


def side_by_side(
    name: str,
    functions: dict[str, Function],
    before: str,
    prepare: Callable[[Tensor], Tensor],
) -> Case:
    """Applies each function to the output of `before`, whose last layer is called x."""
    layers = f"{{type: linear, name: first, units: 5}}, {before}, "
    layers += "".join(
        f"{{type: {kind}, name: f{i}, from: x}}, " for i, kind in enumerate(functions)
    )
    names = ", ".join(f"f{i}" for i in range(len(functions)))
    layers += f"{{type: concat, from: [{names}]}}, {NAMED_HEAD}"

    def run(m: Any, x: Tensor) -> Any:
        x = prepare(m.first(x))
        return m.head(torch.cat([function(x) for function in functions.values()], 1))

    module = Graph(run, first=nn.Linear(4, 5), head=nn.Linear(5 * len(functions), 2))
    return Case(
        name, document(layers, "batch_size: 9, lr: 0.001"), module, (18, 4), (2,)
    )


def at_corners() -> Case:
    """In its one step, every function is at exactly 0."""
    case = side_by_side("corners", AT_CORNERS, "{type: affine, name: x}", lambda x: x)
    for tensor in case.module.get_submodule("first").parameters():
        nn.init.zeros_(tensor)
    case.document["train"]["steps"] = 1
    return case


def function_cases() -> list[Case]:
    widen = "{type: affine, name: x, scale: 5, shift: 0.5}"
    narrow = "sigmoid, {type: affine, name: x, shift: 0.25}"
    return [
        side_by_side("more activations", ACTIVATIONS, widen, lambda x: 5 * x + 0.5),
        side_by_side("plain functions", PLAIN, widen, lambda x: 5 * x + 0.5),
        side_by_side(
            "functions of positives", OF_POSITIVES, narrow, lambda x: x.sigmoid() + 0.25
        ),
        at_corners(),
    ]


def excited_channels() -> Case:
    layers = (
        "{type: conv, name: conv, channels: 6, kernel: 1},"
        "{type: prelu, name: bend, num_parameters: auto}, {type: mean, axis: [2, 3]},"
        "{type: linear, name: gate, units: 6}, {type: sigmoid, name: open},"
        "{type: multiply, name: excited, from: [bend, open]},"
        "{type: max, name: peak, axis: 1, keepdim: true},"
        "{type: parameter, name: scale, shape: [6, 4, 1]},"
        "{type: subtract, name: low, from: [excited, peak]}, {type: divide, from: [low, scale]},"
        "{type: dropout, by: channel, rate: 0.3}, {type: dropout, by: sample, rate: 0.2},"
        "{type: reshape, shape: [2, 3, -1]}, {type: permute, axes: [0, 2, 1, 3]},"
        f"{{type: reshape, shape: [6, 4, 5]}}, {{type: sum, axis: -1}}, flatten, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        x = m.bend(m.conv(x))
        x = x * m.gate(x.mean((2, 3))).sigmoid()[..., None, None]
        x = (x - x.amax(1, keepdim=True)) / m.scale.weight
        x = (
            x
            * m.channels(x.new_ones(len(x), 6, 1, 1))
            * m.samples(x.new_ones(len(x), 1, 1, 1))
        )
        return m.head(functional.channel_shuffle(x, 2).sum(-1).flatten(1))

    module = Graph(
        run,
        conv=nn.Conv2d(3, 6, 1),
        bend=nn.PReLU(6),
        gate=nn.Linear(6, 6),
        scale=Learned(6, 4, 1),
        channels=Dropout(0.3, 10, SEED),
        samples=Dropout(0.2, 11, SEED),
        head=nn.Linear(24, 2),
    )
    train = "batch_size: 5, lr: 0.01"
    return Case(
        "excited channels", document(layers, train), module, (10, 3, 4, 5), (2,)
    )


def class_token() -> Case:
    layers = (
        "{type: embedding, name: words, units: 6, padding_idx: 1},"
        "{type: parameter, name: token, shape: [1, 6]},"
        "{type: concat, name: all, axis: 1, from: [token, words]},"
        "{type: parameter, name: places, shape: auto}, {type: add, name: x, from: [all, places]},"
        "{type: slice, name: a, axis: 2, parts: 2, part: 0},"
        "{type: slice, name: b, axis: 2, start: 1, step: 2, from: x},"
        "{type: maximum, from: [a, b]}, {type: min, name: least, axis: 1},"
        "{type: slice, name: first, axis: 1, index: 0, from: a},"
        "{type: slice, name: last, axis: 1, index: -1, from: b},"
        f"{{type: stack, axis: 2, from: [first, least, last]}}, {{type: prelu, name: bend}},"
        f"flatten, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        x = (
            torch.cat([m.token.weight.expand(len(x), 1, 6), m.words(x)], 1)
            + m.places.weight
        )
        a, b = x.chunk(2, 2)[0], x[..., 1::2]
        stacked = torch.stack([a[:, 0], torch.maximum(a, b).amin(1), b[:, -1]], 2)
        return m.head(m.bend(stacked).flatten(1))

    module = Graph(
        run,
        words=nn.Embedding(4, 6, padding_idx=1),
        token=Learned(1, 6),
        places=Learned(6, 6),
        bend=nn.PReLU(),
        head=nn.Linear(9, 2),
    )
    return Case(
        "class token", document(layers, "batch_size: 4"), module, (8, 5), (2,), ids=4
    )


def map_cases() -> list[Case]:
    torch.manual_seed(SEED)  # so that cases added before these change none of their numbers
    return [*function_cases(), excited_channels(), class_token()]
