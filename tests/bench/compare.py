"""Times nntui and its peers in turn, each in a process of its own on the same cores.

Every figure is a median of whole training steps, with shuffling and the optimizer and without
warm-up or compilation. A shared machine's speed drifts, so nntui is timed just before and just
after each peer, and the peer is set against the mean of those two.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import LAYOUTS, WORKLOADS, nntui_model

Record = dict[str, Any]
COLUMN = 14


@dataclass
class Peer:
    script: str
    modules: tuple[str, ...]
    compiled: bool
    layouts: tuple[str, ...] = LAYOUTS[:1]

    def is_installed(self) -> bool:
        return all(importlib.util.find_spec(module) for module in self.modules)


PEERS = {
    "torch": Peer("peer_torch.py", ("torch", "numpy"), compiled=False, layouts=LAYOUTS),
    "torch-compile": Peer("peer_torch.py", ("torch", "numpy"), compiled=True, layouts=LAYOUTS),
    "keras": Peer("peer_keras.py", ("keras", "tensorflow"), compiled=False),
    "keras-xla": Peer("peer_keras.py", ("keras", "tensorflow"), compiled=True),
}


class RunFailed(Exception):
    pass


def run_for_event(command: list[str], event: str, timeout: float) -> Record:
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=timeout, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunFailed(str(error)) from error
    records = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
    wanted = [record for record in records if record.get("event") == event]
    if done.returncode != 0 or not wanted:
        last_words = done.stderr.strip().splitlines()[-1:]
        raise RunFailed(f"exit status {done.returncode}: {''.join(last_words)}")
    return wanted[0]


def time_nntui(model: str, options: argparse.Namespace) -> Record:
    source = nntui_model(model)
    command = [options.nntui, "bench", source, "--json", "--budget", str(options.seconds)]
    command += ["--device", options.device]
    command += ["--precision", options.precision] if options.precision else []
    shown = run_for_event([options.nntui, "show", source, "--json"], "model", options.timeout)
    return run_for_event(command, "bench", options.timeout) | {"params": shown["params"]}


def time_peer(peer: Peer, model: str, ours: Record, options: argparse.Namespace) -> Record:
    """On the device, in the precision and with the threads that nntui took; in its best layout."""
    command = [sys.executable, str(Path(__file__).with_name(peer.script)), model]
    command += ["--device", ours["device"], "--precision", ours["precision"]]
    command += ["--threads", str(ours["settings"]["threads"]), "--seconds", str(options.seconds)]
    command += ["--compiled"] if peer.compiled else []
    layouts = peer.layouts if WORKLOADS[model].takes_images else LAYOUTS[:1]
    tries = [
        run_for_event([*command, "--layout", layout], "bench", options.timeout)
        for layout in layouts
    ]
    theirs = min(tries, key=lambda record: record["step_ms"])
    for key in ("params", "batch_size"):
        if theirs[key] != ours[key]:
            raise RunFailed(f"not the same workload: {key} is {theirs[key]}, not {ours[key]}")
    return theirs


def time_model(model: str, options: argparse.Namespace) -> dict[str, Record]:
    """By contender, with medians over the rounds. One that fails is reported and left out."""
    runs: dict[str, list[Record]] = {}
    try:
        runs["nntui"] = [time_nntui(model, options)]
    except RunFailed as failure:
        print(f"{model}, nntui: {failure}", file=sys.stderr)
        return {}

    for name in options.peers * options.rounds:
        before = runs["nntui"][-1]
        try:
            theirs = time_peer(PEERS[name], model, before, options)
            after = time_nntui(model, options)
        except RunFailed as failure:
            print(f"{model}, {name}: {failure}", file=sys.stderr)
            continue
        theirs["ratio"] = 2 * theirs["step_ms"] / (before["step_ms"] + after["step_ms"])
        runs.setdefault(name, []).append(theirs)
        runs["nntui"].append(after)
    return {name: summarise(records) for name, records in runs.items()}


def summarise(records: list[Record]) -> Record:
    measured = ("step_ms", "ratio", "flops_per_s", "ceiling_flops_per_s")
    keys = [key for key in measured if key in records[0]]
    return records[0] | {key: statistics.median(record[key] for record in records) for key in keys}


def print_row(label: str, cells: list[str]) -> None:
    print(label.ljust(10) + "".join(cell.rjust(COLUMN) for cell in cells), flush=True)


def speed_cells(results: dict[str, Record], names: list[str]) -> list[str]:
    cells = [f"{results[name]['step_ms']:.4g}" if name in results else "-" for name in names]
    ours = results.get("nntui", {})
    ratios = [result["ratio"] for result in results.values() if "ratio" in result]
    ceiling = ours.get("ceiling_flops_per_s")
    cells.append(f"{min(ratios):.2f}x" if ratios else "-")
    cells.append(f"{ours['flops_per_s'] / ceiling:.0%}" if ceiling else "-")
    return cells


def memory_cell(result: Record | None) -> str:
    return f"{(result['memory_bytes'] - result['data_bytes']) / 1e6:,.0f}" if result else "-"


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nntui", default="build/nntui", help="the program")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--precision", choices=("fp32", "tf32", "bf16"), help="default: nntui's")
    parser.add_argument("--models", type=names, default=list(WORKLOADS), help=",".join(WORKLOADS))
    parser.add_argument("--peers", type=names, default=list(PEERS), help=",".join(PEERS))
    parser.add_argument("--seconds", type=float, default=5, help="to time each run for")
    parser.add_argument("--rounds", type=int, default=1, help="times to run each peer")
    parser.add_argument("--timeout", type=float, default=1200, help="seconds to allow each run")
    options = parser.parse_args()
    for chosen, known in ((options.models, WORKLOADS), (options.peers, PEERS)):
        for name in chosen:
            if name not in known:
                parser.error(f"'{name}' is not one of {', '.join(known)}")
    missing = [name for name in options.peers if not PEERS[name].is_installed()]
    if missing:
        print(f"Not installed, so left out: {', '.join(missing)}", file=sys.stderr)
    options.peers = [name for name in options.peers if name not in missing]
    return options


def main() -> int:
    options = parse_options()
    names = ["nntui", *options.peers]
    print("Milliseconds a step; nntui's speed over the fastest peer's; its share of the ceiling")
    print_row("model", [*names, "ratio", "ceiling"])
    table = {}
    for model in options.models:
        table[model] = time_model(model, options)
        print_row(model, speed_cells(table[model], names))

    print("\nPeak memory in MB, dataset aside")
    print_row("model", names)
    for model, results in table.items():
        print_row(model, [memory_cell(results.get(name)) for name in names])

    timed = [results["nntui"] for results in table.values() if results]
    if timed:
        ours = timed[0]
        print(
            f"\nOn {ours['device']} in {ours['precision']}, with {ours['settings']['threads']} "
            f"threads of {ours['environment']['processor']}"
        )
    compared = all(len(results) > bool(options.peers) for results in table.values())
    return 0 if compared else 1


if __name__ == "__main__":
    sys.exit(main())
