"""Times ranks of one thread against one process with as many threads, and against PyTorch's DDP.

The three take turns on the same cores. Each ratio is the median over those rounds.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from process import run_for_event

TIMEOUT_SECONDS = 600


def commands_for(options: argparse.Namespace) -> dict[str, list[str]]:
    count, seconds = str(options.ranks), str(options.seconds)
    bench = [
        options.nntui,
        "bench",
        options.model,
        "--json",
        "--device",
        "cpu",
        "--budget",
        seconds,
    ]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", count]
    torchrun += ["--master-addr", "127.0.0.1", str(Path(__file__).with_name("peer_ddp.py"))]
    return {
        "ranks": ["mpirun", "-np", count, *bench, "--threads", "1"],
        "one process": [*bench, "--threads", count],
        "PyTorch DDP": [*torchrun, options.model, "--threads", "1", "--seconds", seconds],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="cifar-cnn")
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

    commands = commands_for(options)
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(options.rounds):
        for name, command in commands.items():
            times[name].append(run_for_event(command, "bench", TIMEOUT_SECONDS)["step_ms"])
    print(f"{options.model:16}{'ms a step':>12}{'the ranks are':>16}")
    for name, each in times.items():
        ratios = [theirs / ours for theirs, ours in zip(each, times["ranks"], strict=True)]
        print(f"{name:16}{statistics.median(each):12.4g}{statistics.median(ratios):15.2f}x")


if __name__ == "__main__":
    main()
