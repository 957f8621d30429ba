"""Writes and spoils .pt2 and .npz files for test_bad_input.sh, with no package but Python's own."""

import json
import math
import struct
import zipfile

MODEL = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"
INT64, FLOAT32 = 5, 7
BATCH = {"as_expr": {"expr_str": "Symbol('s0')", "hint": {"as_int": 2}}}


def write_zip(path, entries, folder="model/", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, content in entries.items():
            file.writestr(
                folder + name, json.dumps(content) if isinstance(content, dict) else content
            )


def read_zip(path):
    """The entries below the top folder, with the documents parsed."""
    with zipfile.ZipFile(path) as file:
        entries = {name.split("/", 1)[1]: file.read(name) for name in file.namelist()}
    return {
        name: json.loads(data) if name.endswith(".json") else data for name, data in entries.items()
    }


def write_npz(path, **arrays):
    """Each array is a list of numbers, or of rows of them."""
    entries = {}
    for name, rows in arrays.items():
        nested = isinstance(rows[0], list)
        values = [value for row in rows for value in row] if nested else rows
        kind, code = ("<i8", "q") if isinstance(values[0], int) else ("<f4", "f")
        shape = (len(rows), len(rows[0])) if nested else (len(rows),)
        header = repr({"descr": kind, "fortran_order": False, "shape": shape}).ljust(117) + "\n"
        data = struct.pack(f"<{len(values)}{code}", *values)
        entries[name + ".npy"] = b"\x93NUMPY\1\0\x76\0" + header.encode() + data
    write_zip(path, entries, folder="")


def integers(numbers):
    return [{"as_int": number} for number in numbers]


def argument(value):
    if isinstance(value, str):
        return {"as_tensor": {"name": value}}
    if isinstance(value, list) and isinstance(value[0], str):
        return {"as_tensors": [{"name": name} for name in value]}
    return {"as_ints" if isinstance(value, list) else "as_int": value}


class Program:
    """A model of one input, "x", whose tensors are known by their names."""

    def __init__(self, features, dtype=FLOAT32):
        self.nodes = []
        self.tensors = {"x": {"dtype": dtype, "sizes": [BATCH, *integers([features])]}}
        self.specs = [{"user_input": {"arg": argument("x")}}]
        self.weights = {}
        self.entries = {}

    def store(self, name, sizes, values=None, kind="parameter"):
        """With `values` it holds those integers, and does not train."""
        count = math.prod(sizes)
        data = struct.pack(f"<{count}q", *values) if values else struct.pack("<f", 0.1) * count
        self.entries[f"data/weights/{name}"] = data
        meta = {
            "dtype": INT64 if values else FLOAT32,
            "sizes": integers(sizes),
            "strides": integers(math.prod(sizes[i + 1 :]) for i in range(len(sizes))),
            "storage_offset": {"as_int": 0},
            "requires_grad": kind == "parameter" and not values,
        }
        self.weights[name] = {
            "path_name": name,
            "is_param": kind == "parameter",
            "tensor_meta": meta,
        }
        self.specs.append({kind: {"arg": {"name": name}, f"{kind}_name": name}})
        return name

    def call(self, op, module="", class_name="net.Net", line=1, **arguments):
        name = f"result_{len(self.nodes)}"
        metadata = {
            "stack_trace": f'File "/home/me/net.py", line {line}, in forward\n    x = {op}(x)',
            "nn_module_stack": f"L__self__,,net.Net;L__self__{module},{module},{class_name}",
        }
        inputs = [{"name": key, "arg": argument(value)} for key, value in arguments.items()]
        target = f"torch.ops.aten.{op}.default"
        self.nodes.append(
            {"target": target, "inputs": inputs, "outputs": [argument(name)], "metadata": metadata}
        )
        return name

    def embed(self, module, rows, ids):
        table = self.store(f"{module}.weight", [rows, 2])
        found = self.call(
            "embedding", module, "torch.nn.modules.sparse.Embedding", weight=table, indices=ids
        )
        return self.call("flatten", input=found, start_dim=1)

    def linear(self, x, features):
        weight = self.store("head.weight", [2, features])
        return self.call("linear", "head", "torch.nn.modules.linear.Linear", input=x, weight=weight)

    def save(self, path, output):
        graph = {"nodes": self.nodes, "tensor_values": self.tensors, "outputs": [argument(output)]}
        signature = {
            "input_specs": self.specs,
            "output_specs": [{"user_output": {"arg": argument(output)}}],
        }
        model = {
            "schema_version": {"major": 8, "minor": 0},
            "graph_module": {"graph": graph, "signature": signature},
        }
        write_zip(path, {MODEL: model, WEIGHTS: {"config": self.weights}, **self.entries})
