"""Times a training step of each language model, and its peak memory, against tuned PyTorch.

Each runs in a process of its own, on the same cores, and nntui is timed just before and just after
PyTorch. Memory is the most that the process held. A ratio above 1 is in nntui's favour. The last
column is the peak of a whole short run, which also holds its snapshots and writes a checkpoint.
"""

import argparse
import dataclasses
import json
import os
import pathlib
import subprocess
import sys
import tempfile

PEER = pathlib.Path(__file__).parent / "peer.py"
RUN_STEPS = 3


@dataclasses.dataclass(frozen=True)
class Workload:
    model: str
    batch: int
    context: int
    rank: int = 0

    def flags(self) -> list[str]:
        return [f"--batch-size={self.batch}", f"--context={self.context}", f"--lora={self.rank}"]


WORKLOADS = {
    "tiny-gpt": Workload("tiny-gpt", 12, 64),
    "distilgpt2": Workload("hf:distilbert/distilgpt2", 4, 128),
    "smollm2-lora": Workload("hf:HuggingFaceTB/SmolLM2-135M-Instruct", 4, 128, rank=8),
}


@dataclasses.dataclass(frozen=True)
class Finished:
    output: str
    peak_gigabytes: float

    def step_ms(self) -> float:
        events = [json.loads(line) for line in self.output.splitlines()]
        return next(event["step_ms"] for event in events if event["event"] == "bench")


def run(*command: str | pathlib.Path) -> Finished:
    """A child's peak starts from its parent's size, so this script imports nothing large."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return Finished(output, usage.ru_maxrss * 1024 / 1e9)


def measure(arguments: argparse.Namespace, workload: Workload, folder: pathlib.Path) -> str:
    text, ids = folder / "genesis.txt", folder / "ids.txt"
    text.write_text(run("bible", "-f", "gen1:1-50:26").output)
    ids.write_text(run(arguments.nntui, "tokenize", workload.model, text).output)
    job = [workload.model, text, *workload.flags(), "--device=cpu", "--val-split=0", "--json"]
    budget = f"--budget={arguments.seconds}"

    whole = run(arguments.nntui, "train", *job, f"--steps={RUN_STEPS}", "--run-dir", folder / "run")
    before = run(arguments.nntui, "bench", *job, budget)
    theirs = run(sys.executable, "-B", PEER, workload.model, ids, *workload.flags(), budget)
    after = run(arguments.nntui, "bench", *job, budget)

    step = (before.step_ms() + after.step_ms()) / 2
    peak = max(before.peak_gigabytes, after.peak_gigabytes)
    return (
        f"{step:9.1f}{theirs.step_ms():9.1f}{theirs.step_ms() / step:7.2f}x"
        f"{peak:9.2f}{theirs.peak_gigabytes:9.2f}{theirs.peak_gigabytes / peak:7.2f}x"
        f"{whole.peak_gigabytes:9.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these, of {', '.join(WORKLOADS)}")
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--seconds", type=float, default=10, help="to time each run for")
    arguments = parser.parse_args()

    pair = f"{'nntui':>9}{'PyTorch':>9}{'ratio':>8}"
    print(f"{'':14}{'ms a step':^26}{'peak GB':^26}\n{'':14}{pair}{pair}{'a run':>9}")
    for name in arguments.names or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_STATE_HOME"] = scratch
            row = measure(arguments, WORKLOADS[name], pathlib.Path(scratch))
        print(f"{name:14}{row}", flush=True)


if __name__ == "__main__":
    main()
