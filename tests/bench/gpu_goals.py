"""Sets nntui's speed on a GPU, over tuned PyTorch's on the same card, beside its goals.

The method is compare.py's, and nothing is downloaded. A goal that is missed is shown, and is no
failure.
"""

import argparse
import sys
from dataclasses import dataclass

from compare import print_row, rounds, seconds, time_model
from process import Record


@dataclass
class Goals:
    ratios: dict[str, float]  # by peer
    precision: str | None = None  # nntui's default


GOALS = {
    "event-mlp": Goals({"torch": 10, "torch-graph": 1}),
    "bn-mlp": Goals({"torch": 10, "torch-graph": 1}),
    "lstm": Goals({"torch": 10, "torch-graph": 1}),
    "cifar-cnn": Goals({"torch": 3}),
    "resnet50": Goals({"torch": 1.3}),
    "tiny-gpt": Goals({"torch": 5}),
    "gpt2": Goals({"torch-compile": 1}, "bf16"),
}


def cells(ours: Record, theirs: Record | None, goal: float) -> list[str]:
    known = [ours["precision"], f"{ours['step_ms']:.4g}"]
    if not theirs:
        return [*known, "-", "-", f"{goal:g}x", "not measured"]
    verdict = "met" if theirs["ratio"] >= goal else "MISSED"
    return [*known, f"{theirs['step_ms']:.4g}", f"{theirs['ratio']:.2f}x", f"{goal:g}x", verdict]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nntui", default="build/nntui", help="the program")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N")
    parser.add_argument("--models", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--seconds", type=seconds, default=5, help="to time each run for")
    parser.add_argument("--rounds", type=rounds, default=1, help="times to run each peer")
    parser.add_argument("--timeout", type=seconds, default=1200, help="seconds to allow each run")
    return parser.parse_args()


def main() -> int:
    """Fails if nntui did not run a model, or if no peer ran any."""
    options = parse_options()
    print("Milliseconds a step, and nntui's speed over the peer's")
    print_row("model", ["peer", "precision", "nntui", "the peer", "ratio", "goal", ""])
    table = []
    has_bf16 = True
    for model in options.models:
        goals = GOALS[model]
        if goals.precision == "bf16" and not has_bf16:
            print_row(model, ["the card has no bf16"])
            continue
        options.peers, options.precision = list(goals.ratios), goals.precision
        results = time_model(model, options)
        table.append(results)
        if not results:
            continue
        for peer, goal in goals.ratios.items():
            print_row(model, [peer, *cells(results["nntui"], results.get(peer), goal)])
        has_bf16 = results["nntui"]["precision"] != "fp32"  # tf32 came with it
    return 0 if all(table) and any(len(results) > 1 for results in table) else 1


if __name__ == "__main__":
    sys.exit(main())
