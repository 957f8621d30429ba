"""Writes files/, which test_models.c trains from: for each narrow case its .pt2, its data, and the
losses and weights that PyTorch reaches. With --as NAME, the named cases are written as NAME-CASE,
which is how the files of another version of PyTorch are made."""

import argparse
import copy
import json
import pathlib
import re
import tempfile
import zipfile

import case as cases
import published
import safetensors.torch
import spellings
import torch
import tutorials

FOLDER = pathlib.Path(__file__).parent / "files"
DIRECTORIES = re.compile(rb'File \\"[^"]*?/((?:torch/|torchvision/)[^"]*|[^/"]*)\\"')


def repack(source, target):
    """Compressed, with neither the example's pickle nor the paths of this machine."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("model.json"):
                content = DIRECTORIES.sub(rb'File \\"\1\\"', content)
            if "sample_inputs" not in name and "serialization_id" not in name:
                new.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def write(case, name):
    model, inputs, targets = case.prepare()
    with tempfile.TemporaryDirectory() as scratch:
        exported = pathlib.Path(scratch) / "model.pt2"
        cases.export(case, copy.deepcopy(model), inputs, exported)
        repack(exported, FOLDER / f"{name}.pt2")
    narrowed = {key: x.half() if x.is_floating_point() else x for key, x in inputs.items()}
    cases.save_data(narrowed, targets, FOLDER / f"{name}.npz")
    record = {
        "losses": cases.train(case, model, inputs, targets),
        "settings": {"loss": case.loss, "lr": case.rate, "batch_size": case.batch},
        "torch": torch.__version__.partition("+")[0],
    }
    trained = {key: x.clone().contiguous() for key, x in model.state_dict().items()}
    metadata = {"case": json.dumps(record)}
    safetensors.torch.save_file(trained, FOLDER / f"{name}.safetensors", metadata)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--as", dest="prefix")
    arguments = parser.parse_args()
    FOLDER.mkdir(exist_ok=True)
    for case in published.NARROW + tutorials.CASES + spellings.CASES:
        if not arguments.names or case.name in arguments.names:
            write(case, f"{arguments.prefix}-{case.name}" if arguments.prefix else case.name)


if __name__ == "__main__":
    main()
