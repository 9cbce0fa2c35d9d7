"""Sums that are wrong unless every rank goes through a set in the same order."""

import inspect

import torch
import torch.distributed as dist

NAMES = ["loss", "accuracy", "tokens", "grad_norm", "lr", "steps", "recall", "precision"]
# These hash by addresses that PyTorch's import chose, which all forks of one server share.
OBJECTS = [(each,) for each in vars(torch.nn.functional).values() if inspect.isfunction(each)]


def reduce_in_order_of(keys, values):
    for key in set(keys):
        dist.all_reduce(values[key])
    assert [each.item() for each in values.values()] == [2.0 * i for i in range(len(keys))], "order"


def run(rank, path, keys):
    dist.init_process_group("gloo", f"file://{path}", rank=rank, world_size=2)
    keys = NAMES if keys == "names" else OBJECTS
    # They outlive the group: PyTorch 2.4 deadlocks if Gloo's thread frees one as the group ends.
    values = {key: torch.tensor(float(index)) for index, key in enumerate(keys)}
    try:
        reduce_in_order_of(keys, values)
    finally:
        dist.destroy_process_group()
