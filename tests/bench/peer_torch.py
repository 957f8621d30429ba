"""Times PyTorch, tuned: data on the device, index batching, a fused optimizer, channels-last,
denormals flushed and no wait for the loss. On a GPU, --captured records the whole step as a CUDA
graph. --compiled does so too, and adds torch.compile."""

from collections.abc import Callable
from typing import Any

import torch
from peer import Task
from torch import Tensor, nn
from torch.nn import functional
from torch_language import Gpt, Published
from workloads import Layer

Step = Callable[[Tensor], None]


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), classes.flatten())


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": cross_entropy,
    "bce": functional.binary_cross_entropy_with_logits,
    "mse": functional.mse_loss,
}
STEPS_BEFORE_CAPTURE = 3
LANGUAGE_CLIP_NORM = 1.0


class Lstm(nn.Module):
    def __init__(self, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, layers, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x))


def build_layer(layer: Layer, example: Tensor) -> nn.Module:
    is_image = example.dim() == 4
    width = example.shape[1 if is_image else -1]
    match layer:
        case ("linear", units):
            return nn.Linear(width, units)
        case ("conv", channels, kernel, stride, bias):
            return nn.Conv2d(width, channels, kernel, stride, kernel // 2, bias=bias)
        case ("batchnorm", momentum):
            return (nn.BatchNorm2d if is_image else nn.BatchNorm1d)(width, momentum=momentum)
        case ("lstm", hidden, levels):
            return Lstm(width, hidden, levels)
        case ("residual", body, shortcut):
            return Residual(build(body, example), build(shortcut, example))
        case ("maxpool", kernel, stride, padding):
            return nn.MaxPool2d(kernel, stride, padding)
        case ("global_avgpool",):
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case ("dropout", rate):
            return nn.Dropout(rate)
    return {"relu": nn.ReLU(inplace=True), "tanh": nn.Tanh(), "flatten": nn.Flatten()}[layer[0]]


@torch.no_grad()
def build(layers: list[Layer], example: Tensor) -> nn.Module:
    match layers:
        case [("gpt", vocabulary, *sizes)]:
            return Gpt(vocabulary, example.shape[1], *sizes)
        case [("published", _, name, rank)]:
            return Published(name, rank).train()
        case [("torchvision", classes, name)]:
            from torchvision import models

            return models.get_model(name, num_classes=classes)
    model = nn.Sequential()
    for layer in layers:
        model.append(build_layer(layer, example))
        example = model[-1].eval()(example)
    return model.train()


def make_optimizer(task: Task, trained: list[nn.Parameter]) -> torch.optim.Optimizer:
    rate = task.workload.rate
    captured = task.is_captured
    if task.workload.optimizer == "sgd":
        return torch.optim.SGD(trained, rate, momentum=0.9, fused=True)
    if task.workload.optimizer == "rmsprop":
        return torch.optim.RMSprop(trained, rate, foreach=True, capturable=captured)
    adam = torch.optim.AdamW if task.workload.optimizer == "adamw" else torch.optim.Adam
    return adam(trained, rate, fused=True, capturable=captured)


def channels_first(batch: Tensor) -> Tensor:
    """A view, so that images stay channels-last in memory."""
    return batch.movedim(-1, 1) if batch.dim() == 4 else batch


def make_step(task: Task, model: nn.Module, device: torch.device) -> Step:
    inputs = torch.from_numpy(task.inputs).to(device)
    targets = torch.from_numpy(task.targets).to(device)
    is_planar = task.options.layout == "nchw"
    if is_planar:
        inputs = channels_first(inputs).contiguous()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = make_optimizer(task, trained)
    narrow = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(task.options.precision)
    scaler = torch.GradScaler(device.type, enabled=narrow is torch.float16)

    def batch_loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device.type, narrow, narrow is not None, cache_enabled=False):
            return LOSSES[task.workload.loss](model(x if is_planar else channels_first(x)), y)

    loss: Any = torch.compile(batch_loss) if task.options.compiled else batch_loss

    def step(indices: Tensor) -> None:
        optimizer.zero_grad()
        mean = loss(inputs.index_select(0, indices), targets.index_select(0, indices))
        scaler.scale(mean).backward()
        if task.workload.takes_tokens:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(trained, LANGUAGE_CLIP_NORM, foreach=True)
        scaler.step(optimizer)
        scaler.update()

    return step


def as_cuda_graph(step: Step, indices: Tensor) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(STEPS_BEFORE_CAPTURE):
            step(indices)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(indices)

    def replay(chosen: Tensor) -> None:
        indices.copy_(chosen)
        graph.replay()

    return replay


def configure(task: Task) -> torch.device:
    torch.set_flush_denormal(True)
    torch.set_num_threads(task.options.threads)
    device = torch.device(task.options.device)
    if task.on_gpu:
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = task.options.precision != "fp32"
        torch.backends.cuda.matmul.allow_tf32 = task.options.precision != "fp32"
    return device


def main() -> None:
    task = Task()
    device = configure(task)
    model: Any = build(task.workload.layers, channels_first(torch.zeros(1, *task.workload.inputs)))
    layouts = {"nhwc": torch.channels_last, "nchw": torch.contiguous_format}
    model.to(device, memory_format=layouts[task.options.layout])
    step = make_step(task, model, device)
    # Around an optimizer that is not fused, GradScaler waits for the GPU, which no graph can.
    waits = task.options.precision == "fp16" and task.workload.optimizer == "rmsprop"
    if task.is_captured and not waits:
        step = as_cuda_graph(step, torch.arange(task.workload.batch, device=device))

    done = False
    while not done:
        for indices in torch.randperm(len(task.inputs), device=device).split(task.workload.batch):
            step(indices)
        if task.on_gpu:
            torch.cuda.synchronize()
        done = task.end_round()
    gpu_bytes = torch.cuda.max_memory_allocated() if task.on_gpu else 0
    task.report(sum(parameter.numel() for parameter in model.parameters()), gpu_bytes)


if __name__ == "__main__":
    main()
