"""Measures how good the built-in models are as they come, and prints tables in Markdown.

tables: `tabular` and `mlp` against scikit-learn's HistGradientBoosting, on held-out test rows.
search: `search` on `mlp` against `mlp` as it comes, on the same rows.
images: `fast-cnn` on Fashion-MNIST, and its time against that of 50 epochs of `small-cnn`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from contenders import try_nntui, try_trees
from program import Program
from tables import LISTS, REGRESSION, Split, write_split

FIGURES = ["tables", "search", "images"]
ALLOWED_EPOCHS = 50  # of small-cnn
TIMED_EPOCHS = 3


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def describe(split: Split) -> list[str]:
    rows = sum(len(path.read_text().splitlines()) - 1 for path in (split.train, split.test))
    error = "MAE" if split.table.task == REGRESSION else "1 − AUC"
    return [split.table.name, f"{rows:,}", error]


def summarise(ratios: list[float]) -> str:
    return (
        f"geometric mean {statistics.geometric_mean(ratios):.3f}, at worst {max(ratios):.3f}, "
        f"below 1 on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
    )


def measure_tables(program: Program, splits: list[Split], runs: Path, seed: int) -> None:
    names = ["Trees", "`mlp`", "`tabular`", "`mlp` / trees", "`tabular` / trees"]
    print_header("Table", "Rows", "Error", *names, "Seconds: trees", "`mlp`", "`tabular`")
    ratios: dict[str, list[float]] = {"mlp": [], "tabular": []}
    for split in splits:
        results = [try_trees(split, seed)]
        for model, so_far in ratios.items():
            run = runs / f"{model}-{split.table.name}"
            results.append(try_nntui(program, split, run, ["train", model]))
            so_far.append(results[-1].error / results[0].error)
        print_row(
            *describe(split),
            *(f"{result.error:.5g}" for result in results),
            *(f"{so_far[-1]:.3f}" for so_far in ratios.values()),
            *(f"{result.seconds:.1f}" for result in results),
        )
    for model, so_far in ratios.items():
        print(f"\n`{model}` / trees: {summarise(so_far)}")


def measure_search(program: Program, splits: list[Split], runs: Path, budget: float) -> None:
    print_header("Table", "Rows", "Error", "`mlp`", "Searched", "Searched / `mlp`", "Seconds")
    search = ["search", "mlp", "--budget", f"{budget:g}"]
    ratios = []
    for split in splits:
        plain = try_nntui(program, split, runs / f"plain-{split.table.name}", ["train", "mlp"])
        best = try_nntui(program, split, runs / f"searched-{split.table.name}", search)
        ratios.append(best.error / plain.error)
        errors = f"{plain.error:.5g}", f"{best.error:.5g}"
        print_row(*describe(split), *errors, f"{ratios[-1]:.3f}", f"{best.seconds:.1f}")
    print(f"\nSearched / `mlp`: {summarise(ratios)}")


def time_small_cnn(program: Program, run: Path) -> list[float]:
    words = "train", "small-cnn", "fashion-mnist", "--epochs", str(TIMED_EPOCHS)
    return [epoch["seconds"] for epoch in program.make_run(run, *words).all_of("epoch")]


def measure_images(program: Program, runs: Path) -> None:
    """A machine's speed drifts, so small-cnn is timed both before and after."""
    small = time_small_cnn(program, runs / "small-before")
    epochs = program.make_run(runs / "fast", "train", "fast-cnn", "fashion-mnist").all_of("epoch")
    small += time_small_cnn(program, runs / "small-after")

    seconds = sum(epoch["seconds"] for epoch in epochs)
    allowed = ALLOWED_EPOCHS * statistics.mean(small)
    yardstick = f"{ALLOWED_EPOCHS} epochs of `small-cnn`"
    print_header("Model", "Epochs", "Last test accuracy", "Seconds", yardstick, "Ratio")
    accuracy = f"{epochs[-1]['val_accuracy']:.2%}"
    times = f"{seconds:.0f}", f"{allowed:.0f}", f"{seconds / allowed:.2f}"
    print_row("`fast-cnn`", str(len(epochs)), accuracy, *times)


def read_options() -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--figures", nargs="+", choices=FIGURES, default=FIGURES)
    parser.add_argument("--list", choices=LISTS, default="reported", help="which tables")
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="only these of them")
    parser.add_argument("--seed", type=int, default=0, help="for the test rows, and the trees")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each search")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", default="2")
    options = parser.parse_args()
    unknown = set(options.only or []) - {table.name for table in LISTS[options.list]}
    if unknown:
        parser.error(f"the {options.list} list has no {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = read_options()
    program = Program(options.nntui, ["--device", options.device, "--threads", options.threads])
    tables = [each for each in LISTS[options.list] if not options.only or each.name in options.only]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        splits = [write_split(table, folder, options.seed) for table in tables]
        if "tables" in options.figures:
            measure_tables(program, splits, folder, options.seed)
        if "search" in options.figures:
            measure_search(program, splits, folder, options.budget)
        if "images" in options.figures:
            measure_images(program, folder)


if __name__ == "__main__":
    main()
