"""Writes the references that test_pytorch.c compares with. Needs torch, torchvision, safetensors
and PyYAML; run it after changing a case or a built-in model.

Weights and data are fp32, and PyTorch computes in fp64, so that a difference is nntui's alone.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
from attention_cases import attention_cases
from cases import SEED, Case, all_cases
from graph_cases import graph_cases
from map_cases import map_cases
from norm_cases import norm_cases
from optimizers import Settings, make_optimizer, update_cases
from recurrent_cases import recurrent_cases
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler
from window_cases import window_cases

FOLDER = Path(__file__).parent


def make_schedule(optimizer: optim.Optimizer, train: Settings) -> lr_scheduler.LRScheduler:
    steps = train["steps"]
    warmup = round(train.get("warmup", 0) * steps)
    kind = train.get("schedule", "constant")
    if kind == "one_cycle":
        return lr_scheduler.OneCycleLR(optimizer, train["lr"], steps, cycle_momentum=False)
    if kind == "step":
        return lr_scheduler.MultiStepLR(optimizer, [steps // 2, 3 * steps // 4])
    main: lr_scheduler.LRScheduler = (
        lr_scheduler.CosineAnnealingLR(optimizer, steps - warmup)
        if kind == "cosine"
        else lr_scheduler.ConstantLR(optimizer, 1)
    )
    if not warmup:
        return main
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, main], [warmup])


def loss_of(train: Settings, outputs: Tensor, targets: Tensor) -> Tensor:
    weights = train.get("class_weights") and torch.tensor(train["class_weights"]).double()
    if train["loss"] == "cross_entropy":
        return functional.cross_entropy(outputs.flatten(0, -2), targets.long().flatten(), weights)
    targets = targets.view_as(outputs)
    if train["loss"] == "bce":
        each = None if weights is None else weights[targets.long()]
        return functional.binary_cross_entropy_with_logits(outputs, targets, each)
    return (functional.mse_loss if train["loss"] == "mse" else functional.l1_loss)(outputs, targets)


def prepare(case: Case) -> tuple[Tensor, Tensor]:
    """Readies the module, and returns inputs and targets."""
    for layer in case.module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                if tensor is not None:
                    tensor.data += torch.rand_like(tensor) * 0.6 - 0.3
        if isinstance(layer, nn.LayerNorm):
            for tensor in layer.parameters():
                tensor.data += torch.rand_like(tensor) * 0.6 - 0.3
    for name in case.document["train"].get("freeze", []):
        case.module.get_submodule(name).requires_grad_(False)
    case.module.double()
    samples = case.inputs[0]
    if case.classes:
        targets = torch.randint(case.classes, (samples, *case.targets))
    else:
        targets = torch.rand(samples, *case.targets)
    inputs = torch.randint(case.ids, case.inputs) if case.ids else torch.randn(case.inputs).double()
    return inputs, targets.double()


def give_gradients(module: nn.Module) -> None:
    """Of all sizes, down to where epsilon matters."""
    for parameter in module.parameters():
        sizes = 10 ** -(9 * torch.rand(parameter.shape))
        parameter.grad = (sizes * torch.randn(parameter.shape)).double()


def train_case(case: Case, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    module, train = case.module, case.document["train"]
    optimizer = make_optimizer(module, train)
    schedule = make_schedule(optimizer, train)
    batches = torch.arange(len(inputs)).split(train["batch_size"])
    group = train.get("accumulate", 1)
    results: dict[str, Tensor] = {}
    losses, rates = [], []

    for step in range(train["steps"]):
        index = step % len(batches)
        batch, peers = batches[index], batches[index - index % group :][:group]
        loss = loss_of(train, module(inputs[batch]), targets[batch])
        (loss * len(batch) / sum(map(len, peers))).backward()  # type: ignore[no-untyped-call]
        losses.append(loss.item())
        rates.append(optimizer.param_groups[0]["lr"])
        if case.given_gradients:
            give_gradients(module)
        if case.given_gradients or (group == 1 and step in (0, train["steps"] - 1)):
            for name, parameter in module.named_parameters():
                if parameter.grad is not None:
                    results[f"gradient {step}/{name}"] = parameter.grad.clone()
        if batch is peers[-1]:
            nn.utils.clip_grad_norm_(module.parameters(), train.get("clip_norm", float("inf")))
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    return results | {"losses": torch.tensor(losses), "rates": torch.tensor(rates)}


def run_case(case: Case) -> dict[str, Tensor]:
    inputs, targets = prepare(case)
    start = {name: value.clone() for name, value in case.module.state_dict().items()}
    results = train_case(case, inputs, targets) | {"inputs": inputs, "targets": targets}
    for name, value in case.module.state_dict().items():
        results[f"start/{name}"] = start[name]
        results[f"change/{name}"] = value - start[name]
    results["outputs"] = case.module.eval()(inputs)
    results["final loss"] = loss_of(case.document["train"], results["outputs"], targets)
    return results


def cases_in_turn() -> Iterator[Case]:
    """A group is made only after the one before has run, so a new one changes no earlier number."""
    yield from all_cases()
    yield from graph_cases()
    yield from recurrent_cases()
    yield from attention_cases()
    yield from norm_cases()
    yield from window_cases()
    yield from map_cases()
    yield from update_cases()


def main() -> None:
    torch.manual_seed(SEED)
    tensors: dict[str, Tensor] = {}
    lines = []
    for case in cases_in_turn():
        case.document["train"] |= {"seed": SEED, "shuffle": False}
        for name, value in run_case(case).items():
            tensors[f"{case.name}/{name}"] = value.detach().float().contiguous()
        record = {"name": case.name, "classes": case.classes, "model": case.document}
        record |= {"ids": case.ids} if case.ids else {}
        lines.append(json.dumps(record | {"given_gradients": case.given_gradients}))
    (FOLDER / "references.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    save_file(tensors, FOLDER / "references.safetensors", {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
