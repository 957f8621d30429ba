"""The cases of norms, softmax and resampling."""

from collections.abc import Callable

import torch
from cases import HEAD, SEED, Case, document
from torch import Tensor, nn
from torch.nn import functional

IMAGES = (5, 2, 5, 7)
SEQUENCES = (5, 7, 2)
CHANNELS = 6


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class PixelNorm(nn.LayerNorm):
    """ConvNeXt's LayerNorm2d."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class TimeGroupNorm(nn.GroupNorm):
    """For [time, features]."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mT).mT


class FrozenBatchNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        self.training = False
        return super().forward(x)


def along_time(module: Callable[[Tensor], Tensor]) -> nn.Module:
    return Apply(lambda x: module(x.mT).mT)


def padded(amounts: list[int], mode: str, value: float | None = None) -> tuple[str, nn.Module]:
    def pad(x: Tensor) -> Tensor:
        return functional.pad(x, amounts, mode, value)

    layer = f"{{type: pad, padding: {amounts}, mode: {mode}, value: {value or 0}}}"
    return layer, along_time(pad) if len(amounts) == 2 else Apply(pad)


def stack(name: str, inputs: tuple[int, ...], *steps: tuple[str, nn.Module]) -> Case:
    """The steps, each as YAML and as a module, between a first layer that trains and a head."""
    first = (
        (f"{{type: conv, channels: {CHANNELS}, kernel: 1}}", nn.Conv2d(inputs[1], CHANNELS, 1))
        if len(inputs) == 4
        else (f"{{type: linear, units: {CHANNELS}}}", nn.Linear(inputs[-1], CHANNELS))
    )
    layers, modules = zip(first, *steps, ("flatten", nn.Flatten()), strict=True)
    module = nn.Sequential(*modules)
    with torch.no_grad():
        for layer in module:
            if isinstance(layer, nn.GroupNorm | nn.RMSNorm | nn.InstanceNorm2d):
                for tensor in layer.parameters():
                    tensor += torch.rand_like(tensor) * 0.6 - 0.3
        features = module.eval()(torch.zeros(inputs)).shape[1]
    module.append(nn.Linear(features, 2)).train()
    model = document(", ".join([*layers, HEAD]), "batch_size: 3, lr: 0.2")
    return Case(name, model, module, inputs, (2,))


def norms() -> list[Case]:
    tanh = ("tanh", nn.Tanh())
    return [
        stack(
            "norms of pixels",
            IMAGES,
            ("layernorm", PixelNorm(CHANNELS)),
            ("{type: layernorm, affine: false}", PixelNorm(CHANNELS, elementwise_affine=False)),
        ),
        stack(
            "norms of sequences",
            SEQUENCES,
            ("{type: rmsnorm, eps: 0.01}", nn.RMSNorm(CHANNELS, 0.01)),
            ("{type: groupnorm, groups: 2}", TimeGroupNorm(2, CHANNELS)),
            tanh,
            ("{type: rmsnorm, affine: false}", nn.RMSNorm(CHANNELS, 2**-23, False)),
        ),
        stack(
            "groups of images",
            IMAGES,
            ("{type: groupnorm, groups: 3, eps: 0.1}", nn.GroupNorm(3, CHANNELS, 0.1)),
            tanh,
            ("{type: instancenorm, affine: true}", nn.InstanceNorm2d(CHANNELS, affine=True)),
            tanh,
            ("instancenorm", nn.InstanceNorm2d(CHANNELS)),
        ),
        stack(
            "groups of vectors", (5, 4), ("{type: groupnorm, groups: 1}", nn.GroupNorm(1, CHANNELS))
        ),
        stack(
            "kinds of batchnorm",
            IMAGES,
            ("{type: batchnorm, statistics: frozen}", FrozenBatchNorm(CHANNELS)),
            tanh,
            ("{type: batchnorm, affine: false}", nn.BatchNorm2d(CHANNELS, affine=False)),
        ),
        stack(
            "batchnorm without statistics",
            (3, 4),
            tanh,
            ("{type: batchnorm, statistics: none}", nn.BatchNorm1d(CHANNELS, 1e-5, 0.1, True, False)),
        ),
        stack(
            "norms and activations",
            IMAGES,
            ("{type: groupnorm, groups: 2}", nn.GroupNorm(2, CHANNELS)),
            ("silu", nn.SiLU()),
            ("batchnorm", nn.BatchNorm2d(CHANNELS)),
            ("hardswish", nn.Hardswish()),
            ("batchnorm", nn.BatchNorm2d(CHANNELS)),
            ("hardtanh", nn.Hardtanh()),
            ("batchnorm", nn.BatchNorm2d(CHANNELS)),
            tanh,
        ),
        stack("softmax", SEQUENCES, ("softmax", nn.Softmax(-1))),
        stack("log-softmax of pixels", IMAGES, ("log_softmax", nn.LogSoftmax(1))),
    ]


def upsampled(mode: str, aligned: bool = False) -> Case:
    """Up by a factor that is not the ratio of the sizes, and then down to a size."""
    options = f"type: upsample, mode: {mode}, align_corners: {aligned}"
    return stack(
        f"upsample {mode}{', aligned' * aligned}",
        IMAGES,
        (f"{{{options}, scale: [1.7, 2]}}", nn.Upsample(None, (1.7, 2), mode, aligned or None)),
        (f"{{{options}, size: [5, 3]}}", nn.Upsample((5, 3), None, mode, aligned or None)),
    )


def resamplings() -> list[Case]:
    return [
        *(upsampled(mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")),
        *(upsampled(mode, True) for mode in ("bilinear", "bicubic")),
        stack(
            "padding",
            IMAGES,
            padded([2, -3, -1, 1], "reflect"),
            padded([-2, 1, 2, -1], "circular"),
            padded([1, -2, -3, 1], "replicate"),
            padded([-1, 2, 1, 0], "constant", 0.5),
        ),
        stack(
            "adaptive pooling",
            IMAGES,
            ("{type: adaptive_maxpool, size: [3, 9]}", nn.AdaptiveMaxPool2d((3, 9))),
            ("{type: adaptive_avgpool, size: 4}", nn.AdaptiveAvgPool2d(4)),
        ),
        stack(
            "resampled sequences",
            SEQUENCES,
            ("{type: adaptive_maxpool, size: 5}", along_time(nn.AdaptiveMaxPool1d(5))),
            padded([3, 1], "reflect"),
            (
                "{type: upsample, scale: 1.5, mode: linear}",
                along_time(nn.Upsample(None, 1.5, "linear")),
            ),
            ("{type: adaptive_avgpool, size: 4}", along_time(nn.AdaptiveAvgPool1d(4))),
        ),
    ]


def norm_cases() -> list[Case]:
    torch.manual_seed(SEED)  # whatever groups came before
    return norms() + resamplings()
