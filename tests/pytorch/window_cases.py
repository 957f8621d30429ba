"""The cases of convolutions and pools: groups, dilation, unlike axes, transposes and sequences."""

import torch
from cases import HEAD, Case, document
from torch import nn


def stack(name: str, inputs: tuple[int, ...], *layers: tuple[str, nn.Module]) -> Case:
    """Each layer in YAML and in PyTorch, and then a linear one."""
    body = nn.Sequential(*(module for _, module in layers), nn.Flatten())
    features = body(torch.zeros(inputs)).shape[1]
    text = ", ".join(entry for entry, _ in layers)
    model = document(f"{text}, flatten, {HEAD}", "batch_size: 2")
    return Case(name, model, body.append(nn.Linear(features, 2)), inputs, (2,))


def grouped_convolutions() -> Case:
    return stack(
        "grouped convolutions",
        (3, 3, 9, 8),
        (
            "{type: conv, channels: 6, kernel: [2, 4], dilation: [3, 1], padding: same}",
            nn.Conv2d(3, 6, (2, 4), dilation=(3, 1), padding="same"),
        ),
        (
            "{type: conv, channels: 12, kernel: 3, stride: [2, 1], padding: 1, groups: depthwise}",
            nn.Conv2d(6, 12, 3, (2, 1), 1, groups=6),
        ),
        (
            "{type: conv, channels: 9, kernel: [3, 2], stride: 2, dilation: [1, 2], groups: 3}",
            nn.Conv2d(12, 9, (3, 2), 2, dilation=(1, 2), groups=3),
        ),
    )


def transposed_convolutions() -> Case:
    return stack(
        "transposed convolutions",
        (3, 2, 3, 4),
        ("{type: conv, channels: 4, kernel: 2}", nn.Conv2d(2, 4, 2)),
        (
            ("{type: conv_transpose, channels: 6, kernel: 3, stride: 2, padding: 1,"
            " output_padding: [1, 0], groups: 2}"),
            nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), groups=2),
        ),
        ("relu", nn.ReLU()),
        (
            ("{type: conv_transpose, channels: 2, kernel: [2, 3], dilation: [1, 2], padding: [0, 2],"
            " output_padding: [0, 1], bias: false}"),
            nn.ConvTranspose2d(6, 2, (2, 3), 1, (0, 2), (0, 1), bias=False, dilation=(1, 2)),
        ),
    )


def pools() -> Case:
    return stack(
        "pools",
        (3, 2, 20, 17),
        ("{type: conv, channels: 3, kernel: 1}", nn.Conv2d(2, 3, 1)),
        (
            ("{type: maxpool, kernel: [3, 2], stride: [2, 1], dilation: [2, 3], padding: [1, 0],"
            " ceil_mode: true}"),
            nn.MaxPool2d((3, 2), (2, 1), (1, 0), (2, 3), ceil_mode=True),
        ),
        (
            "{type: avgpool, kernel: 3, stride: 2, padding: 1, ceil_mode: true}",
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        ),
        (
            "{type: avgpool, kernel: [2, 3], stride: 1, padding: 1, count_include_pad: false}",
            nn.AvgPool2d((2, 3), 1, 1, count_include_pad=False),
        ),
        (
            "{type: avgpool, kernel: 2, padding: 1, ceil_mode: true, divisor_override: 3}",
            nn.AvgPool2d(2, 2, 1, ceil_mode=True, divisor_override=3),
        ),
    )


def in_time(layer: nn.Module) -> nn.Module:
    """PyTorch's one-dimensional layers take [channels, time], and nntui's [time, channels]."""
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0].transpose(1, 2))
    layer.register_forward_hook(lambda _, __, output: output.transpose(1, 2))
    return layer


def windows_in_time() -> Case:
    return stack(
        "windows in time",
        (3, 19, 3),
        (
            "{type: conv, channels: 6, kernel: 4, padding: same}",
            in_time(nn.Conv1d(3, 6, 4, padding="same")),
        ),
        (
            "{type: maxpool, kernel: 2, ceil_mode: true}",
            in_time(nn.MaxPool1d(2, ceil_mode=True)),
        ),
        (
            "{type: conv, channels: 4, kernel: 3, dilation: 2, groups: 2}",
            in_time(nn.Conv1d(6, 4, 3, dilation=2, groups=2)),
        ),
        (
            "{type: conv_transpose, channels: 5, kernel: 4, stride: 2, padding: 1}",
            in_time(nn.ConvTranspose1d(4, 5, 4, 2, 1)),
        ),
        ("{type: avgpool, kernel: 3, padding: 1}", in_time(nn.AvgPool1d(3, padding=1))),
    )


def window_cases() -> list[Case]:
    return [grouped_convolutions(), transposed_convolutions(), pools(), windows_in_time()]
