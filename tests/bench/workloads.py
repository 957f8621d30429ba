"""The benchmark's models, in a form that each peer builds from.

compare.py checks each against nntui's own batch size and parameter count.
"""

from dataclasses import dataclass, replace
from typing import Any

Layer = tuple[Any, ...]  # a kind, then its sizes

LAYOUTS = ("nhwc", "nchw")  # in which PyTorch may hold images

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Once upon a time"
GENERATED_TOKENS = 128

RELU: Layer = ("relu",)
TANH: Layer = ("tanh",)
POOL: Layer = ("maxpool", 2, 2, 0)
FLATTEN: Layer = ("flatten",)


@dataclass
class Workload:
    layers: list[Layer]
    inputs: tuple[int, ...]  # of one sample; channels last
    targets: tuple[int, ...]
    loss: str
    batch: int
    round_steps: int  # steps that a peer on the CPU takes between looks at the clock
    optimizer: str = "adam"
    rate: float = 1e-3
    generates: bool = False  # a step is then one new token, and nothing trains
    wants_gpu: bool = False  # it is timed only when it is named

    @property
    def kind(self) -> str:
        """Of the first layer, which for some kinds is the whole model."""
        return str(self.layers[0][0])

    @property
    def takes_tokens(self) -> bool:
        return self.kind in ("gpt", "published")

    @property
    def suits_keras(self) -> bool:
        return not self.takes_tokens and self.kind != "torchvision"

    @property
    def takes_images(self) -> bool:
        return len(self.inputs) == 3

    @property
    def classes(self) -> int:
        return int(self.layers[-1][1])


def linear(units: int) -> Layer:
    return ("linear", units)


def conv(channels: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> Layer:
    """Padded by half the kernel."""
    return ("conv", channels, kernel, stride, bias)


def perceptron(*widths: int) -> list[Layer]:
    return [layer for width in widths for layer in (linear(width), RELU)][:-1]


def normalised_conv(channels: int, kernel: int, stride: int = 1) -> list[Layer]:
    return [conv(channels, kernel, stride, bias=False), ("batchnorm", 0.1)]


def resnet50() -> list[Layer]:
    layers = [*normalised_conv(64, 7, 2), RELU, ("maxpool", 3, 2, 1)]
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            stride = first_stride if block == 0 else 1
            body = [*normalised_conv(width, 1), RELU, *normalised_conv(width, 3, stride), RELU]
            body += normalised_conv(4 * width, 1)
            shortcut = normalised_conv(4 * width, 1, stride) if block == 0 else []
            layers += [("residual", body, shortcut), RELU]
    return [*layers, ("global_avgpool",), linear(1000)]


def bn_mlp() -> list[Layer]:
    norm = ("batchnorm", 0.01)
    return [linear(100), TANH, norm, linear(50), TANH, norm, linear(3)]


def cifar_cnn() -> list[Layer]:
    layers: list[Layer] = []
    for channels in (50, 100):
        layers += [conv(channels), RELU, conv(channels), POOL, RELU, ("dropout", 0.25)]
    return [*layers, FLATTEN, linear(512), RELU, ("dropout", 0.5), linear(10)]


def two_convolutions(first: int, second: int, *head: Layer) -> list[Layer]:
    return [conv(first), RELU, POOL, conv(second), RELU, POOL, FLATTEN, *head, linear(10)]


def torchvision(name: str, round_steps: int) -> Workload:
    layers = [("torchvision", 10, name)]
    return Workload(layers, (96, 96, 3), (), "cross_entropy", 32, round_steps, "adam", 1e-4)


def language(model: Layer, batch: int, context: int, round_steps: int = 1) -> Workload:
    """The model's first size is its vocabulary."""
    shape = (context,)
    return Workload([model], shape, shape, "cross_entropy", batch, round_steps, "adamw", 3e-5)


WORKLOADS = {
    "event-mlp": Workload(perceptron(128, 64, 64, 64, 32, 1), (8,), (1,), "bce", 5000, 100),
    "bn-mlp": Workload(bn_mlp(), (300,), (3,), "mse", 512, 100),
    "lstm": Workload(
        [("lstm", 40, 1), linear(2)], (242, 10), (242, 2), "mse", 1, 100, "rmsprop", 1e-2
    ),
    "cifar-cnn": Workload(cifar_cnn(), (32, 32, 3), (), "cross_entropy", 64, 10, "sgd", 0.01),
    "resnet50": Workload(resnet50(), (224, 224, 3), (), "cross_entropy", 32, 1, "adam", 1e-4),
    "small-cnn": Workload(
        two_convolutions(16, 32, linear(128), RELU, ("dropout", 0.25)),
        (28, 28, 1),
        (),
        "cross_entropy",
        64,
        50,
    ),
    "deep-lstm": Workload([("lstm", 512, 3), linear(2)], (48, 10), (48, 2), "mse", 64, 4),
    "odd-mlp": Workload(perceptron(37, 90, 11, 3), (300,), (3,), "mse", 250, 200),
    "odd-cnn": Workload(two_convolutions(24, 24), (32, 32, 3), (), "cross_entropy", 64, 30),
    "mobilenet_v3_small": torchvision("mobilenet_v3_small", 8),
    "convnext_tiny": torchvision("convnext_tiny", 2),
    "tiny-gpt": language(("gpt", 256, 4, 128, 4, "none"), 12, 64, 20),
    "gpt2": replace(language(("gpt", 50257, 12, 768, 12, "tanh"), 4, 1024), wants_gpu=True),
    "distilgpt2": language(("published", 50257, "distilbert/distilgpt2", 0), 4, 128),
    "smollm2-lora": language(("published", 49152, SMOLLM2, 8), 4, 128),
    "generate": replace(language(("published", 49152, SMOLLM2, 0), 1, 1), generates=True),
}
