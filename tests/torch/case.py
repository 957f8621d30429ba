"""A model and its data, exported for nntui and trained for five steps by PyTorch."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from unittest import mock

import numpy as np
import torch
from torch import nn

STEPS = 5
MOMENTUM = 0.9
LOSSES = {
    "cross_entropy": nn.functional.cross_entropy,
    "mse": nn.functional.mse_loss,
    "bce": nn.functional.binary_cross_entropy_with_logits,
}


def real(*shape):
    """Numbers that float16 holds, which halves the stored data."""
    return lambda batch: torch.randn(batch, *shape).half().float()


def whole(limit, *shape, least=0):
    return lambda batch: torch.randint(least, limit, (batch, *shape))


def classes(count, *shape):
    """The first label is the largest, so that the data has them all."""

    def make(batch):
        labels = whole(count, *shape)(batch)
        labels.view(-1)[:2] = torch.tensor([count - 1, 0])
        return labels

    return make


def padded(limit, length):
    """Ids, each row of which ends in zeros."""

    def make(batch):
        ids = whole(limit, length, least=1)(batch)
        return ids * (torch.arange(length) < torch.randint(2, length + 1, (batch, 1)))

    return make


@dataclasses.dataclass
class Case:
    name: str
    make_model: Callable
    inputs: dict
    targets: Callable
    loss: str = "cross_entropy"
    batch: int = 6
    rate: float = 0.01
    fixed_batch: int = 0  # that it is exported with; 0 for a free one
    free_axes: tuple = (0,)
    gives_probabilities: bool = False
    classes_first: bool = False  # in a sequence
    trains: bool = True  # the mode that it is in

    def prepare(self):
        torch.manual_seed(1)
        model = self.make_model().train(self.trains)
        inputs = {name: make(self.batch) for name, make in self.inputs.items()}
        return model, inputs, self.targets(self.batch)

    def flags(self):
        return [
            *("--loss", self.loss, "--optimizer", "sgd", "--lr", str(self.rate)),
            *("--batch-size", str(self.batch)),
        ]


COMMON_FLAGS = [
    *("--epochs", str(STEPS), "--momentum", str(MOMENTUM), "--val-split", "0"),
    *("--no-shuffle", "--dropout-scale", "0"),
]


def export(case, model, inputs, path):
    example = tuple(tensor[: case.fixed_batch or 3].clone() for tensor in inputs.values())
    axes = dict.fromkeys(case.free_axes, torch.export.Dim.AUTO)
    free = None if case.fixed_batch else tuple(axes for _ in example)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.export.save(torch.export.export(model, example, dynamic_shapes=free), path)


def save_data(inputs, targets, path):
    arrays = {name: tensor.numpy() for name, tensor in {**inputs, "y": targets}.items()}
    np.savez_compressed(path, **arrays)


@contextlib.contextmanager
def without_dropout(model):
    """nntui's random numbers are its own, so both sides train with none."""
    for module in model.modules():
        for name in ("p", "dropout", "drop_prob", "attention_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    with mock.patch.object(nn.functional, "dropout", lambda input, *_, **__: input):
        yield


def first_tensor(output):
    output = next(iter(output.values())) if isinstance(output, dict) else output
    return output[0] if isinstance(output, tuple) else output


def loss_of(case, output, targets):
    if case.gives_probabilities:
        return nn.functional.binary_cross_entropy(output, targets.float().view_as(output))
    if case.loss != "cross_entropy":
        return LOSSES[case.loss](output, targets.to(output.dtype).view_as(output))
    return LOSSES[case.loss](
        output.transpose(1, 2) if output.dim() == 3 and not case.classes_first else output, targets
    )


def train(case, model, inputs, targets):
    """Returns the losses, and leaves the model trained."""
    optimizer = torch.optim.SGD(model.parameters(), lr=case.rate, momentum=MOMENTUM)
    losses = []
    with without_dropout(model):
        for _ in range(STEPS):
            optimizer.zero_grad()
            output = first_tensor(model(*(tensor.clone() for tensor in inputs.values())))
            loss = loss_of(case, output, targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses
