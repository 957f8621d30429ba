"""Writes losses.json: PyTorch's losses and gradients for test_losses.c. Run it by hand."""

import json
from pathlib import Path

import torch
from torch.nn import functional

ROWS, COLUMNS, MEMBERS = 4, 3, 2
LABELS = torch.tensor([2, -100, 0, 1])
WEIGHTS = torch.tensor([0.5, 3, 1.25])
SMOOTHING = 0.25


def random(*shape):
    return (2 * torch.randn(*shape)).round(decimals=2).requires_grad_()


def record(name, outputs, targets, value, **options):
    (gradient,) = torch.autograd.grad(value, outputs)
    arrays = {"outputs": outputs, "targets": targets, "gradient": gradient}
    lists = {key: [round(x, 12) for x in each.flatten().tolist()] for key, each in arrays.items()}
    return {"name": name, "value": value.item(), **options, **lists}


def cross_entropy(name, members, weights):
    outputs = random(ROWS, members, COLUMNS)
    losses = [
        functional.cross_entropy(each, LABELS, weights, label_smoothing=SMOOTHING)
        for each in outputs.unbind(1)
    ]
    options = {"loss": "cross_entropy", "members": members, "smoothing": SMOOTHING}
    options |= {} if weights is None else {"weights": weights.tolist()}
    return record(name, outputs, LABELS, sum(losses) / members, **options)


def smooth_l1(name, members, beta):
    outputs, targets = random(ROWS, members, COLUMNS), random(ROWS, COLUMNS)
    losses = [functional.smooth_l1_loss(each, targets, beta=beta) for each in outputs.unbind(1)]
    options = {"loss": "smooth_l1", "members": members, "beta": beta}
    return record(name, outputs, targets, sum(losses) / members, **options)


def smoothed_bce():
    """It is the smoothed cross-entropy of two classes, the first of which has the logit 0."""
    outputs, labels = random(ROWS * COLUMNS), torch.randint(2, (ROWS * COLUMNS,))
    logits = torch.stack([torch.zeros_like(outputs), outputs], 1)
    loss = functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING)
    return record("smoothed bce", outputs, labels, loss, loss="bce", members=1, smoothing=SMOOTHING)


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
cases = [
    cross_entropy("smoothed", 1, None),
    cross_entropy("smoothed and weighted", 1, WEIGHTS.double()),
    cross_entropy("members' classes", MEMBERS, WEIGHTS.double()),
    smooth_l1("smooth L1", 1, 1),
    smooth_l1("members' values", MEMBERS, 0.75),
    smoothed_bce(),
]
lines = ",\n".join(map(json.dumps, cases))
Path(__file__).with_suffix(".json").write_text(f"[{lines}]\n")
