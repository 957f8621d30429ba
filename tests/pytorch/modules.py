"""PyTorch modules for what nntui has and torch.nn lacks as a single layer."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck

Bits = NDArray[np.uint32]
STREAM_DROPOUT = 2


def bits(value: int) -> Bits:
    return np.array([value], dtype=np.uint32)


def random_mix(value: Bits) -> Bits:
    value = (value ^ (value >> 16)) * bits(0x7FEB352D)
    value = (value ^ (value >> 15)) * bits(0x846CA68B)
    return value ^ (value >> 16)


def random_bits(key: Bits, counter: Bits) -> Bits:
    return random_mix(random_mix(counter + key) ^ (key * bits(0x9E3779B9)))


class Dropout(nn.Module):
    """Dropout with the masks of src/base/random.h. `layer` is its position in the model."""

    def __init__(self, rate: float, layer: int, seed: int) -> None:
        super().__init__()
        self.rate = rate
        self.layer = layer
        self.key = random_bits(random_mix(bits(seed + 0x632BE5AB)), bits(STREAM_DROPOUT))
        self.step = 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        key = self.key
        for counter in (0, self.step, self.layer):
            key = random_bits(key, bits(counter))
        self.step += 1
        uniform = (random_bits(key, np.arange(x.numel(), dtype=np.uint32)) >> 8) / 2**24
        kept = torch.from_numpy(uniform >= np.float32(self.rate))
        if x.dim() == 4:
            kept = kept.view(x.movedim(1, -1).shape).movedim(-1, 1)
        return x * kept.reshape(x.shape) / (1 - self.rate)


class Lstm(nn.LSTM):
    def __init__(self, inputs: int, hidden: int, layers: int = 1, last: bool = False) -> None:
        super().__init__(inputs, hidden, layers, batch_first=True)  # type: ignore[no-untyped-call]
        self.last = last

    def forward(self, x: Any, state: Any = None) -> Any:
        sequence = super().forward(x, state)[0]
        return sequence[:, -1] if self.last else sequence


class Residual(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Any:
        return self.body(x) + self.shortcut(x)


def narrow_resnet(widths: list[int], repeats: list[int], classes: int) -> nn.Module:
    """torchvision's ResNet of bottlenecks, which itself has no way to narrow the stages."""
    channels = widths[0]
    model = nn.Sequential()
    model.add_module("conv1", nn.Conv2d(3, channels, 7, 2, 3, bias=False))
    # Unless some maxima are cut to zero, the next batchnorm cancels this bias. Its gradient is then
    # pure rounding, which Adam would scale up to a whole step.
    stem_norm = nn.BatchNorm2d(channels)
    nn.init.constant_(stem_norm.bias, -1)
    model.add_module("bn1", stem_norm)
    model.add_module("relu", nn.ReLU())
    model.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
    for stage, (width, repeat) in enumerate(zip(widths, repeats, strict=True), 1):
        stride = 1 if stage == 1 else 2
        projection = nn.Sequential(
            nn.Conv2d(channels, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)
        )
        blocks = [Bottleneck(channels, width, stride, projection)]
        blocks += [Bottleneck(4 * width, width) for _ in range(repeat - 1)]
        model.add_module(f"layer{stage}", nn.Sequential(*blocks))
        channels = 4 * width
    model.add_module("avgpool", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model.add_module("fc", nn.Linear(channels, classes))
    return model
