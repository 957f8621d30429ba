"""Times nntui and its peers in turn, each in a process of its own on the same cores.

Every figure is a median of whole training steps, with shuffling and the optimizer and without
warm-up or compilation. A shared machine's speed drifts, so nntui is timed just before and just
after each peer, and the peer is set against the mean of those two.
"""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ours import prepare, time_nntui
from process import Record, RunFailed, run_for_event
from workloads import LAYOUTS, WORKLOADS, Workload

LABEL = 20
COLUMN = 14
LEAST_SECONDS = 0.01  # these two as for `nntui bench --budget`
MOST_SECONDS = 1_000_000
NO_GRAPHS = "The CPU has no CUDA graphs"


@dataclass
class Peer:
    script: str
    modules: tuple[str, ...]
    compiled: bool
    layouts: tuple[str, ...] = LAYOUTS[:1]
    captured: bool = False  # as a CUDA graph, so that only a GPU has a use for it

    def is_installed(self) -> bool:
        return all(importlib.util.find_spec(module) for module in self.modules)

    def script_for(self, workload: Workload) -> str | None:
        if "keras" in self.modules:
            return self.script if workload.suits_keras else None
        if workload.generates:
            return None if self.compiled or self.captured else "peer_generate.py"
        return self.script


PEERS = {
    "torch": Peer("peer_torch.py", ("torch", "numpy"), compiled=False, layouts=LAYOUTS),
    "torch-graph": Peer("peer_torch.py", ("torch", "numpy"), False, LAYOUTS, captured=True),
    "torch-compile": Peer("peer_torch.py", ("torch", "numpy"), compiled=True, layouts=LAYOUTS),
    "keras": Peer("peer_keras.py", ("keras", "tensorflow"), compiled=False),
    "keras-xla": Peer("peer_keras.py", ("keras", "tensorflow"), compiled=True),
}


def time_peer(peer: Peer, model: str, ours: Record, options: argparse.Namespace) -> Record:
    """On the device, in the precision and with the threads that nntui took; in its best layout."""
    if peer.captured and ours["device"] == "cpu":
        raise RunFailed(NO_GRAPHS)
    script = Path(__file__).with_name(str(peer.script_for(WORKLOADS[model])))
    command = [sys.executable, "-B", str(script), model]
    command += ["--device", ours["device"], "--precision", ours["precision"]]
    command += ["--threads", str(ours["settings"]["threads"]), "--seconds", str(options.seconds)]
    command += ["--compiled"] if peer.compiled else []
    command += ["--captured"] if peer.captured else []
    layouts = peer.layouts if WORKLOADS[model].takes_images else LAYOUTS[:1]
    tries = [
        run_for_event([*command, "--layout", layout], "bench", options.timeout)
        for layout in layouts
    ]
    theirs = min(tries, key=lambda record: record["step_ms"])
    for key in ("params", "batch_size"):
        if key in ours and theirs[key] != ours[key]:
            raise RunFailed(f"not the same workload: {key} is {theirs[key]}, not {ours[key]}")
    return theirs


def peers_of(model: str, options: argparse.Namespace) -> list[str]:
    return [name for name in options.peers if PEERS[name].script_for(WORKLOADS[model])]


def take_turns(model: str, words: list[str], options: argparse.Namespace) -> dict[str, Record]:
    runs = {"nntui": [time_nntui(model, words, options)]}
    for name in peers_of(model, options) * options.rounds:
        before = runs["nntui"][-1]
        try:
            theirs = time_peer(PEERS[name], model, before, options)
        except RunFailed as failure:
            print(f"{model}, {name}: {failure}", file=sys.stderr)
            continue
        after = time_nntui(model, words, options)
        theirs["ratio"] = 2 * theirs["step_ms"] / (before["step_ms"] + after["step_ms"])
        runs.setdefault(name, []).append(theirs)
        runs["nntui"].append(after)
    return {name: summarise(records) for name, records in runs.items()}


def time_model(model: str, options: argparse.Namespace) -> dict[str, Record]:
    """By contender, with medians over the rounds. One that fails is reported and left out."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            return take_turns(model, prepare(model, Path(folder), options.timeout), options)
    except RunFailed as failure:
        print(f"{model}, nntui: {failure}", file=sys.stderr)
        return {}


@contextmanager
def steady_load(loops: int) -> Iterator[None]:
    """Other programs that each keep a core busy, wherever the system puts them."""
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(loops)]
    try:
        yield
    finally:
        for loop in busy:
            loop.kill()
            loop.wait()


def summarise(records: list[Record]) -> Record:
    measured = ("step_ms", "ratio", "flops_per_s", "ceiling_flops_per_s")
    keys = [key for key in measured if key in records[0]]
    return records[0] | {key: statistics.median(record[key] for record in records) for key in keys}


def print_row(label: str, cells: list[str]) -> None:
    print(label.ljust(LABEL) + "".join(cell.rjust(COLUMN) for cell in cells), flush=True)


def speed_cells(results: dict[str, Record], names: list[str]) -> list[str]:
    cells = [f"{results[name]['step_ms']:.4g}" if name in results else "-" for name in names]
    ours = results.get("nntui", {})
    ratios = [result["ratio"] for result in results.values() if "ratio" in result]
    ceiling = ours.get("ceiling_flops_per_s")
    cells.append(f"{min(ratios):.2f}x" if ratios else "-")
    cells.append(f"{ours['flops_per_s'] / ceiling:.0%}" if ceiling else "-")
    return cells


def memory_cell(result: Record | None, on_cpu: bool) -> str:
    held = result and result.get("peak_bytes" if on_cpu else "memory_bytes")
    return f"{(held - result['data_bytes']) / 1e6:,.0f}" if result and held else "-"


def seconds(text: str) -> float:
    if not LEAST_SECONDS <= float(text) <= MOST_SECONDS:
        raise argparse.ArgumentTypeError(f"give {LEAST_SECONDS} to {MOST_SECONDS:,}, not {text}")
    return float(text)


def rounds(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"give at least 1, not {text}")
    return int(text)


def leave_out(peers: list[str], why: str, options: argparse.Namespace) -> None:
    if peers:
        print(f"{why}, so left out: {', '.join(peers)}", file=sys.stderr)
    options.peers = [name for name in options.peers if name not in peers]


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    models = [name for name, workload in WORKLOADS.items() if not workload.wants_gpu]
    peers = [name for name, peer in PEERS.items() if not peer.captured]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nntui", default="build/nntui", help="the program")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--precision", choices=("fp32", "tf32", "bf16", "fp16"), help="default: nntui's"
    )
    parser.add_argument("--models", type=names, default=models, help=",".join(WORKLOADS))
    parser.add_argument("--peers", type=names, default=peers, help=",".join(PEERS))
    parser.add_argument("--seconds", type=seconds, default=5, help="to time each run for")
    parser.add_argument("--rounds", type=rounds, default=1, help="times to run each peer")
    parser.add_argument("--load", type=int, default=0, help="busy loops to run beside them all")
    parser.add_argument("--timeout", type=seconds, default=1200, help="seconds to allow each run")
    options = parser.parse_args()
    for chosen, known in ((options.models, WORKLOADS), (options.peers, PEERS)):
        for name in chosen:
            if name not in known:
                parser.error(f"'{name}' is not one of {', '.join(known)}")
    if options.device == "cpu":
        leave_out([name for name in options.peers if PEERS[name].captured], NO_GRAPHS, options)
    missing = [name for name in options.peers if not PEERS[name].is_installed()]
    leave_out(missing, "Not installed", options)
    return options


def main() -> int:
    options = parse_options()
    names = ["nntui", *options.peers]
    print("Milliseconds a step; nntui's speed over the fastest peer's; its share of the ceiling")
    print_row("model", [*names, "ratio", "ceiling"])
    table = {}
    with steady_load(options.load):
        for model in options.models:
            table[model] = time_model(model, options)
            print_row(model, speed_cells(table[model], names))

    print("\nPeak memory in MB, dataset aside")
    print_row("model", names)
    for model, results in table.items():
        on_cpu = results.get("nntui", {}).get("device") == "cpu"
        print_row(model, [memory_cell(results.get(name), on_cpu) for name in names])

    timed = [results["nntui"] for results in table.values() if results]
    timed = [ours for ours in timed if "environment" in ours]
    if timed:
        ours = timed[0]
        print(
            f"\nOn {ours['device']} in {ours['precision']}, with {ours['settings']['threads']} "
            f"threads of {ours['environment']['processor']}"
        )
    compared = all(len(table[model]) > bool(peers_of(model, options)) for model in table)
    return 0 if compared else 1


if __name__ == "__main__":
    sys.exit(main())
