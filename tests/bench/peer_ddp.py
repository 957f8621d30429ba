"""One rank of PyTorch's DistributedDataParallel on the CPU, over Gloo. torchrun starts it."""

from typing import Any

import torch
from peer import Task
from peer_torch import build, channels_first, configure, make_step
from torch import distributed


def main() -> None:
    task = Task()
    device = configure(task)
    distributed.init_process_group("gloo")
    rank, count = distributed.get_rank(), distributed.get_world_size()
    model: Any = build(task.workload.layers, channels_first(torch.zeros(1, *task.workload.inputs)))
    model.to(memory_format=torch.channels_last)
    shared = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    step = make_step(task, shared, device)

    torch.manual_seed(0)
    done = [False]
    while not done[0]:
        for indices in torch.randperm(len(task.inputs)).split(task.workload.batch):
            step(indices.tensor_split(count)[rank])
        done = [task.end_round()]
        distributed.broadcast_object_list(done)
    if rank == 0:
        task.report(sum(parameter.numel() for parameter in model.parameters()), 0)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
