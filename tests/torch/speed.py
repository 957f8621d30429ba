"""Times a step of each full-size model from its .pt2 file, against tuned PyTorch on the same cores.

PyTorch has a fused Adam, flushes denormals, and takes the faster of its two layouts for images.
nntui is timed just before and just after it. With --yaml, a reference workload is set against
nntui's own built-in model instead, on that model's data and settings.
"""

import argparse
import copy
import dataclasses
import itertools
import json
import pathlib
import statistics
import subprocess
import tempfile
import time

import case as cases
import published
import torch
from torchvision import models

BATCHES = 2
BATCH_SIZES = {
    "unet": 4,
    "vit_b_16": 8,
    "event_mlp": 5000,
    "bn_mlp": 512,
    "lstm": 1,
    "cifar_cnn": 64,
}
USUAL_BATCH = 32
BUILT_IN = {
    "event_mlp": ("event-mlp", "events", ["--loss", "bce"]),
    "bn_mlp": ("bn-mlp", "quadratic", []),
    "lstm": ("lstm", "sequences", ["--optimizer", "rmsprop"]),
    "cifar_cnn": ("cifar-cnn", "shapes", ["--optimizer", "sgd", "--momentum", "0.9"]),
    "resnet50": ("resnet50", "imagenet-noise", []),
}


def time_nntui(arguments, *words):
    command = [arguments.nntui, "bench", *words, "--json", "--device", "cpu"]
    command += ["--budget", str(arguments.seconds)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    return next(event["step_ms"] for event in events if event["event"] == "bench")


def time_pytorch(arguments, case, model, data, layout):
    def laid_out(tensor):
        return tensor.contiguous(memory_format=layout) if tensor.dim() == 4 else tensor

    *inputs, targets = (laid_out(tensor[: case.batch]) for tensor in data)
    model = copy.deepcopy(model).to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    ends = []
    while len(ends) < 4 or ends[-1] - ends[0] < arguments.seconds:
        optimizer.zero_grad()
        cases.loss_of(case, model(*inputs), targets).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    return 1000 * statistics.median(later - earlier for earlier, later in itertools.pairwise(ends))


def against_pytorch(arguments, case, folder):
    model, inputs, targets = dataclasses.replace(
        case, batch=max(BATCHES * case.batch, 16)
    ).prepare()
    cases.export(case, copy.deepcopy(model), inputs, folder / "model.pt2")
    cases.save_data(inputs, targets, folder / "data.npz")
    words = [folder / "model.pt2", folder / "data.npz", "--batch-size", str(case.batch)]
    words += ["--loss", case.loss, "--optimizer", "adam", "--lr", "1e-4", "--val-split", "0"]
    data = [*inputs.values(), targets]
    layouts = [torch.contiguous_format] + [torch.channels_last] * (data[0].dim() == 4)
    before = time_nntui(arguments, *words)
    theirs = min(time_pytorch(arguments, case, model, data, layout) for layout in layouts)
    return (before + time_nntui(arguments, *words)) / 2, theirs


def against_yaml(arguments, case, folder):
    name, dataset, flags = BUILT_IN[case.name]
    if case.name == "resnet50":
        case = published.images(case.name, models.resnet50, 224, batch=case.batch)
    model, inputs, _ = dataclasses.replace(case, batch=16).prepare()
    cases.export(case, model, inputs, folder / "model.pt2")
    flags = [dataset, "--batch-size", str(case.batch), *flags]
    pairs = [
        (time_nntui(arguments, folder / "model.pt2", *flags), time_nntui(arguments, name, *flags))
        for _ in range(arguments.pairs)
    ]
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--seconds", type=float, default=3, help="to time each run for")
    parser.add_argument("--yaml", action="store_true")
    parser.add_argument("--pairs", type=int, default=7, help="with --yaml; the median one counts")
    parser.add_argument("--keep", type=pathlib.Path, help="a folder to leave the files in")
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)

    print(
        f"{'ms a step':22}{'batch':>6}{'.pt2':>10}{'YAML' if arguments.yaml else 'PyTorch':>10}{'ratio':>8}"
    )
    for case in published.FULL:
        if case.name not in (arguments.names or (BUILT_IN if arguments.yaml else [case.name])):
            continue
        sized = dataclasses.replace(case, batch=BATCH_SIZES.get(case.name, USUAL_BATCH))
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or pathlib.Path(scratch)) / case.name
            folder.mkdir(parents=True, exist_ok=True)
            ours, theirs = (against_yaml if arguments.yaml else against_pytorch)(
                arguments, sized, folder
            )
        print(
            f"{case.name:22}{sized.batch:6}{ours:10.4g}{theirs:10.4g}{theirs / ours:7.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
