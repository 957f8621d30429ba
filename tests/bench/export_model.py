"""Writes a workload as model.pt2 and data.npz in the working folder, for nntui to import."""

import numpy as np
import torch
from peer import Task
from peer_torch import build, channels_first


def main() -> None:
    task = Task()
    inputs = channels_first(torch.from_numpy(task.inputs)).contiguous()
    example = inputs[:2].clone()
    model = build(task.workload.layers, example)
    program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    torch.export.save(program, "model.pt2")
    np.savez("data.npz", x=inputs.numpy(), y=task.targets)


if __name__ == "__main__":
    main()
