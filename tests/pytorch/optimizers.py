"""nntui's optimizers as calls of torch.optim, and the cases of Muon and of AdamW's options."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any
from unittest import mock

import torch
from cases import HEAD, Case, document, small_case
from torch import nn, optim

Settings = dict[str, Any]
Named = dict[str, nn.Parameter]


def groups_by_decay(parameters: Named, train: Settings) -> list[Settings]:
    names = train.get("no_decay", [])
    decaying, spared = [], []
    for name, parameter in parameters.items():
        is_spared = ("vectors" in names and parameter.ndim == 1) or name.split(".")[0] in names
        (spared if is_spared else decaying).append(parameter)
    return [{"params": decaying}, {"params": spared, "weight_decay": 0}]


def options_of(train: Settings, *keys: str) -> Settings:
    return {key.replace("epsilon", "eps"): float(train[key]) for key in keys if key in train}


class MuonAndAdamW(optim.Optimizer):
    """Muon for the weights of every linear layer but the last, and AdamW for the rest."""

    def __init__(self, module: nn.Module, train: Settings) -> None:
        linears = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
        rest = dict(module.named_parameters())
        hidden = {f"{name}.weight": rest.pop(f"{name}.weight") for name in linears[:-1]}
        common = {"weight_decay": 0.1} | options_of(train, "lr", "weight_decay")
        self.muon = optim.Muon(
            groups_by_decay(hidden, train),
            adjust_lr_fn="match_rms_adamw",
            **common | options_of(train, "momentum"),
        )
        self.adamw = optim.AdamW(
            groups_by_decay(rest, train),
            betas=(0.9, train.get("beta2", 0.999)),
            **common | options_of(train, "epsilon"),
        )
        super().__init__(self.muon.param_groups + self.adamw.param_groups, {})

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Muon narrows its direction to bf16, which would hide any error under a few percent."""
        with mock.patch.object(torch, "bfloat16", torch.float64):
            self.muon.step(closure)  # type: ignore[no-untyped-call]
        self.adamw.step(closure)


def make_optimizer(module: nn.Module, train: Settings) -> optim.Optimizer:
    """Whatever the case leaves out is PyTorch's default."""
    if train["optimizer"] == "muon":
        return MuonAndAdamW(module, train)
    kinds: dict[str, Any] = {
        "sgd": optim.SGD,
        "adam": optim.Adam,
        "adamw": optim.AdamW,
        "rmsprop": optim.RMSprop,
    }
    options = options_of(train, "lr", "momentum", "weight_decay", "epsilon")
    if train["optimizer"].startswith("adam"):
        options["betas"] = (options.pop("momentum", 0.9), train.get("beta2", 0.999))
    groups = groups_by_decay(dict(module.named_parameters()), train)
    optimizer: optim.Optimizer = kinds[train["optimizer"]](groups, **options)
    return optimizer


def muon_case(name: str, train: str) -> Case:
    """Its hidden matrices are tall, wide, tall again and square."""
    widths = [5, 9, 5, 9, 9]
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.Tanh()]
    text = "".join(f"{{type: linear, units: {units}}}, tanh, " for units in widths[1:])
    return Case(
        name,
        document(text + HEAD, f"optimizer: muon, lr: 0.03, steps: 5, batch_size: 16, {train}"),
        nn.Sequential(*layers, nn.Linear(widths[-1], 7)),
        inputs=(32, widths[0]),
        targets=(7,),
    )


def update_cases() -> list[Case]:
    settings = [
        "optimizer: adamw, beta2: 0.95, epsilon: 0.0001, weight_decay: 0.3, no_decay: [vectors]",
        "optimizer: adam, beta2: 0.5, epsilon: 0.01, weight_decay: 0.3, no_decay: ['0']",
        "optimizer: rmsprop, epsilon: 0.001",
    ]
    cases = [small_case(text, f"{text}, lr: 0.03, steps: 5") for text in settings]
    return cases + [
        muon_case("muon", ""),
        muon_case(
            "muon with options",
            "momentum: 0.8, beta2: 0.9, epsilon: 0.001, weight_decay: 0.4, "
            "no_decay: [vectors, '2'], clip_norm: 0.1, schedule: cosine",
        ),
        muon_case("muon with accumulation", "accumulate: 2, batch_size: 8, steps: 10"),
    ]
