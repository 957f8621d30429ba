"""Times transformers' greedy generation, with its key-value cache. A step is one token."""

import time
from typing import Any

import torch
import transformers
from peer import Task
from peer_torch import configure
from torch_language import load_published
from workloads import GENERATED_TOKENS, PROMPT


class Clock(transformers.generation.BaseStreamer):
    """It is given the prompt, and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _ids: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main() -> None:
    task = Task()
    device = configure(task)
    _, _, name, _ = task.workload.layers[0]
    model = load_published(name).to(device).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    clock = Clock()
    with torch.inference_mode():
        model.generate(
            **prompt.to(device), max_new_tokens=GENERATED_TOKENS, do_sample=False, streamer=clock
        )
    task.round_ends = clock.times[1:]
    gpu_bytes = torch.cuda.max_memory_allocated() if task.on_gpu else 0
    task.report(model.num_parameters(), gpu_bytes, steps=1)


if __name__ == "__main__":
    main()
