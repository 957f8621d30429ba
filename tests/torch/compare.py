"""Trains models in PyTorch and in nntui, and compares their losses and weights after five steps."""

import argparse
import copy
import json
import pathlib
import subprocess
import sys
import tempfile

import case as cases
import published
import safetensors.torch
import spellings
import tutorials

TOLERANCE = 1e-4


def run_nntui(arguments, case, folder):
    command = [
        *(arguments.nntui, "train", folder / "model.pt2", folder / "data.npz", "--json"),
        *("--run-dir", folder / "run", "--save-weights", folder / "trained.safetensors"),
        *("--device", arguments.device, "--precision", "fp32"),
        *case.flags(),
        *cases.COMMON_FLAGS,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"status {result.returncode}: {result.stderr.strip()}")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    return [event["loss"] for event in events if event["event"] == "step"]


def compare(arguments, case, folder):
    """The largest errors, of a loss and of a weight; each relative where its subject is over 1."""
    model, inputs, targets = case.prepare()
    cases.export(case, copy.deepcopy(model), inputs, folder / "model.pt2")
    cases.save_data(inputs, targets, folder / "data.npz")
    found = run_nntui(arguments, case, folder)
    expected = cases.train(case, model, inputs, targets)
    loss_error = max(abs(a - b) / max(1, abs(b)) for a, b in zip(found, expected, strict=True))

    trained = copy.deepcopy(model.state_dict())
    model.load_state_dict(safetensors.torch.load_file(folder / "trained.safetensors"), strict=True)
    weight_errors = {}
    for name, tensor in model.state_dict().items():
        wanted = trained[name].double().nan_to_num()
        difference = (tensor.double().nan_to_num() - wanted).abs().max()
        weight_errors[name] = float(difference / wanted.abs().max().clamp(min=1))
    worst = max(weight_errors, key=weight_errors.get)
    return loss_error, weight_errors[worst], worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--narrow", action="store_true", help="the sizes that `make test` has")
    parser.add_argument("--keep", type=pathlib.Path, help="a folder to leave the files in")
    arguments = parser.parse_args()

    chosen = published.FULL
    if arguments.narrow:
        chosen = published.NARROW + tutorials.CASES + spellings.CASES
    failures = 0
    print(f"{'model':28}{'loss':>10}{'weights':>10}")
    for case in chosen:
        if arguments.names and case.name not in arguments.names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or pathlib.Path(scratch)) / case.name
            folder.mkdir(parents=True)
            try:
                loss_error, weight_error, worst = compare(arguments, case, folder)
            except RuntimeError as error:
                print(f"{case.name:28}FAILED: {error}", flush=True)
                failures += 1
                continue
        passed = max(loss_error, weight_error) <= TOLERANCE
        remark = "" if passed else f"  FAILED; the worst weight is {worst}"
        print(f"{case.name:28}{loss_error:10.1e}{weight_error:10.1e}{remark}", flush=True)
        failures += not passed
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
