"""What the peers share: their command line, their data, their clock and their report."""

import argparse
import json
import os
import statistics
import time

import numpy as np
from workloads import LAYOUTS, WORKLOADS

GPU_ROUND_FACTOR = 10
WARM_UP_ROUNDS = 1
MIN_TIMED_ROUNDS = 2


def cores_allowed() -> int:
    return len(os.sched_getaffinity(0))


class Task:
    """One model on random data. A round is a shuffled pass over it, in full batches."""

    def __init__(self) -> None:
        parser = argparse.ArgumentParser()
        parser.add_argument("model", choices=WORKLOADS)
        parser.add_argument("--compiled", action="store_true")
        parser.add_argument("--captured", action="store_true")
        parser.add_argument("--layout", choices=LAYOUTS, default=LAYOUTS[0], help="of images")
        parser.add_argument("--device", default="cpu")
        parser.add_argument("--precision", default="fp32")
        parser.add_argument("--threads", type=int, default=cores_allowed())
        parser.add_argument("--seconds", type=float, default=1)
        self.options = parser.parse_args()
        self.workload = workload = WORKLOADS[self.options.model]
        self.on_gpu = self.options.device != "cpu"
        self.is_captured = self.on_gpu and (self.options.compiled or self.options.captured)
        self.steps = workload.round_steps * (GPU_ROUND_FACTOR if self.on_gpu else 1)
        self.round_ends: list[float] = []

        random = np.random.default_rng(0)
        samples = self.steps * workload.batch
        self.inputs = (
            random.integers(workload.classes, size=(samples, *workload.inputs))
            if workload.takes_tokens
            else random.standard_normal((samples, *workload.inputs), dtype=np.float32)
        )
        self.targets = (
            random.integers(workload.classes, size=(samples, *workload.targets))
            if workload.loss == "cross_entropy"
            else random.random((samples, *workload.targets), dtype=np.float32).round()
        )

    def end_round(self) -> bool:
        """Notes that a round has finished on the device, and says whether that was the last."""
        self.round_ends.append(time.perf_counter())
        timed = self.round_ends[WARM_UP_ROUNDS - 1 :]
        return len(timed) > MIN_TIMED_ROUNDS and timed[-1] - timed[0] >= self.options.seconds

    def report(self, parameters: int, gpu_bytes: int, steps: int | None = None) -> None:
        """Prints the fields that nntui's `bench` event has, and the parameter count."""
        step_seconds = np.diff(self.round_ends[WARM_UP_ROUNDS - 1 :]) / (steps or self.steps)
        record = {
            "event": "bench",
            "step_ms": 1000 * statistics.median(step_seconds.tolist()),
            "batch_size": self.workload.batch,
            "memory_bytes": gpu_bytes,
            "data_bytes": self.inputs.nbytes + self.targets.nbytes,
            "params": parameters,
        }
        print(json.dumps(record))
