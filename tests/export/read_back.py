"""Reads nntui's exports with the tools that they are for.

read_back.py cases FOLDER                      what write_cases wrote, against the reference
read_back.py predictions MODEL DATA SHEET...   a table or an .npz, against predict's CSV
read_back.py describe MODEL                    its inputs, output, initialisers and metadata, as JSON
read_back.py curves FOLDER                     a TensorBoard log, as JSON
read_back.py serve                             any of those, each a line of standard input
"""

import csv
import json
import os
import sys
import traceback
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path

import numpy as np

TOLERANCE = 1e-4
ELEMENTS = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(string)": object}


def open_model(path):
    import onnx
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def shaped(values, port):
    return np.array(values, ELEMENTS[port.type]).reshape(-1, *port.shape[1:])


def expect_close(found, wanted):
    """Each value may be off by a share of its own size plus the typical one. NaN stands for
    whatever is not finite."""
    found = np.where(np.isfinite(found), found, np.nan)
    sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
    typical = np.median(sizes) if sizes.size else 0
    assert found.shape == wanted.shape, (found.shape, wanted.shape)
    np.testing.assert_allclose(found, wanted, rtol=TOLERANCE, atol=TOLERANCE * typical)


def check_case(path):
    case = json.loads(path.read_text())
    try:
        session = open_model(path.with_suffix(".onnx"))
        ports = zip(session.get_inputs(), case["inputs"], strict=True)
        feeds = {port.name: shaped(values, port) for port, values in ports}
        (found,) = session.run(["output"], feeds)
        wanted = shaped(case["output"], session.get_outputs()[0])
        if not case["is_random"]:
            expect_close(found, wanted)
        elif wanted.size > 1000:
            moments = [[each.mean(), each.std()] for each in (found, wanted)]
            np.testing.assert_allclose(*moments, atol=0.1)
        assert found.shape == wanted.shape
    except Exception as error:  # noqa: BLE001
        print(f"{path.stem}, {case['name']}: {error}"[:600])
        return False
    return True


def cases(folder):
    results = [check_case(path) for path in sorted(Path(folder).glob("*.json"))]
    print(f"measured: {sum(results)} of {len(results)} ONNX files agree with the reference")
    sys.exit(not results or not all(results))


def number(cell):
    try:
        return float(cell)
    except ValueError:
        return np.nan


def date_part(cell, part):
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return np.nan
    return moment.weekday() if part == "weekday" else getattr(moment, part)


def cell_for(row, name):
    """An input is a column, a column whose name was taken, or a part of a column's date."""
    if name in row:
        return row[name]
    column, _, suffix = name.rpartition("_")
    return row[column] if suffix.isdigit() else date_part(row[column], suffix)


def read_feeds(session, path):
    ports = session.get_inputs()
    if path.endswith(".npz"):
        arrays = np.load(path)
        names = [port.name for port in ports] if len(ports) > 1 else ["x"]
        return {port.name: shaped(arrays[name], port) for port, name in zip(ports, names)}
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    feeds = {}
    for port in ports:
        cells = [cell_for(row, port.name) for row in rows]
        is_text = port.type == "tensor(string)"
        feeds[port.name] = shaped(cells if is_text else [number(cell) for cell in cells], port)
    return feeds


def as_predict_writes(output, metadata):
    if metadata["loss"] == "cross_entropy":
        powers = np.exp(output - output.max(-1, keepdims=True))
        output = powers / powers.sum(-1, keepdims=True)
    elif metadata["loss"] == "bce":
        output = 1 / (1 + np.exp(-output))
        if "classes" in metadata and output.shape[-1] == 1:
            output = np.concatenate([1 - output, output], -1)
    return output.reshape(len(output), -1)


def check_predictions(model, data, sheet):
    session = open_model(model)
    metadata = session.get_modelmeta().custom_metadata_map
    (output,) = session.run(["output"], read_feeds(session, data))
    with open(sheet, newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    if output.ndim == 4 and "classes" in metadata:
        masks = output.argmax(1) if output.shape[1] > 1 else output[:, 0] > 0
        expect_close(masks.reshape(len(masks), -1), np.array(rows, float))
        return
    skipped = ("file", "prediction") if "classes" in metadata else ("file",)
    columns = [i for i, name in enumerate(header) if not name.endswith(skipped)]
    if "yes" in metadata:
        columns = columns[1::2]
    wanted = np.array([[number(row[i]) for i in columns] for row in rows])
    assert np.nanstd(wanted, axis=0).max() > 0, "the predictions are all alike"
    expect_close(as_predict_writes(output.astype(np.float64), metadata), wanted)


def predictions(*paths):
    failures = 0
    for first in range(0, len(paths), 3):
        try:
            check_predictions(*paths[first : first + 3])
        except Exception as error:  # noqa: BLE001
            print(f"{paths[first]}: {error!r}"[:600])
            failures += 1
    sys.exit(failures > 0)


def describe(path):
    import onnx

    session = open_model(path)
    model = onnx.load(path)
    description = {
        "inputs": [[port.name, port.type, port.shape] for port in session.get_inputs()],
        "outputs": [[port.name, port.type, port.shape] for port in session.get_outputs()],
        "opsets": {each.domain: each.version for each in model.opset_import},
        "weights": {
            each.name: list(each.dims) for each in model.graph.initializer if each.name[0] != "/"
        },
        "metadata": session.get_modelmeta().custom_metadata_map,
    }
    print(json.dumps(description))


def curves(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    log = EventAccumulator(folder, size_guidance={"scalars": 0, "tensors": 0}).Reload()
    found = {
        tag: [[point.step, point.value] for point in log.Scalars(tag)]
        for tag in log.Tags()["scalars"]
    }
    for tag in log.Tags()["tensors"]:
        assert log.SummaryMetadata(tag).plugin_data.plugin_name == "text"
        found[tag] = [
            [each.step, each.tensor_proto.string_val[0].decode()] for each in log.Tensors(tag)
        ]
    print(json.dumps(found))


def status_of(command, *arguments):
    try:
        COMMANDS[command](*arguments)
    except SystemExit as ending:
        return int(ending.code)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        return 1
    return 0


def serve():
    """Importing onnx takes far longer than any command. A line holds a folder to work in, a file
    for the output, and a command's words, with tabs between them. It is answered with a status."""
    for line in sys.stdin:
        folder, output, *words = line.rstrip("\t\n").split("\t")
        os.chdir(folder)
        with open(output, "w", encoding="utf-8") as file, redirect_stdout(file):
            status = status_of(*words)
        print(status, flush=True)


COMMANDS = {each.__name__: each for each in (cases, predictions, describe, curves, serve)}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
