"""nntui's side of the benchmark: the files that a workload needs, and the commands that time it."""

import argparse
import itertools
import json
import os
import random
import statistics
import sys
from pathlib import Path

from process import Record, run, run_for_event
from workloads import GENERATED_TOKENS, PROMPT, WORKLOADS

HERE = Path(__file__).resolve().parent
TEXT_NUMBERS = 100_000
BYTES = 256


def write_text(path: Path) -> Path:
    """What it says makes no difference to a step's time."""
    numbers = random.Random(0).choices(range(1000), k=TEXT_NUMBERS)
    path.write_text(" ".join(map(str, numbers)))
    return path


def write_tokenizer(path: Path, vocabulary: int) -> Path:
    """It spells a text in bytes, and has a published tokenizer's size with no download."""
    printable = [*range(ord("!"), ord("~") + 1), *range(0xA1, 0xAD), *range(0xAE, BYTES)]
    tokens = [chr(code) for code in (*printable, *range(BYTES, 2 * BYTES - len(printable)))]
    tokens += [f"unused{number}" for number in range(BYTES, vocabulary)]
    in_bytes = {"type": "ByteLevel", "add_prefix_space": False}
    model = {"type": "BPE", "vocab": {token: at for at, token in enumerate(tokens)}, "merges": []}
    path.write_text(json.dumps({"pre_tokenizer": in_bytes, "decoder": in_bytes, "model": model}))
    return path


def prepare(model: str, folder: Path, timeout: float) -> list[str]:
    """Returns the words that name the workload to nntui."""
    workload = WORKLOADS[model]
    flags = [f"--batch-size={workload.batch}", "--val-split=0"]
    if workload.kind == "torchvision":
        run([sys.executable, "-B", str(HERE / "export_model.py"), model], timeout, folder)
        flags += [f"--optimizer={workload.optimizer}", f"--lr={workload.rate}"]
        return [str(folder / "model.pt2"), str(folder / "data.npz"), *flags]
    if not workload.takes_tokens:
        own = HERE / f"{model}.yaml"
        return [str(own) if own.exists() else model]

    if workload.kind == "published":
        _, _, name, rank = workload.layers[0]
        model = f"hf:{name}"
        flags.append(f"--lora={rank}")
    elif workload.classes > BYTES:
        flags.append(f"--tokenizer={write_tokenizer(folder / 'tokenizer.json', workload.classes)}")
    if workload.generates:
        return [model]
    text = write_text(folder / "numbers.txt")
    return [model, str(text), f"--context={workload.inputs[0]}", *flags]


def time_training(words: list[str], options: argparse.Namespace) -> Record:
    command = [options.nntui, "bench", *words, "--json", "--budget", str(options.seconds)]
    command += ["--device", options.device]
    command += ["--precision", options.precision] if options.precision else []
    shown = run_for_event([options.nntui, "show", *words, "--json"], "model", options.timeout)
    timed = run_for_event(command, "bench", options.timeout)
    return timed | {"params": shown["params"]}


def time_generation(words: list[str], options: argparse.Namespace) -> Record:
    """A step is the time between two tokens. It is always in fp32."""
    device = "cpu" if options.device == "auto" else options.device
    threads = len(os.sched_getaffinity(0))
    command = [options.nntui, "generate", *words, "--json", "--temperature=0", "--prompt", PROMPT]
    command += [f"--tokens={GENERATED_TOKENS}", f"--device={device}", f"--threads={threads}"]
    finished = run(command, options.timeout)
    times = [token["arrived"] for token in finished.all_of("token")]
    return {
        "step_ms": 1000 * statistics.median(b - a for a, b in itertools.pairwise(times)),
        "peak_bytes": finished.peak_bytes,
        "data_bytes": 0,
        "device": device,
        "precision": "fp32",
        "settings": {"threads": threads},
    }


def time_nntui(model: str, words: list[str], options: argparse.Namespace) -> Record:
    return (time_generation if WORKLOADS[model].generates else time_training)(words, options)
