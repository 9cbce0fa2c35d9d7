"""Rank 0 writes a file, and rank 1 reads it."""

import os
import time

import pytest
import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
RUNS = []


def hand_over(solo, device, tmp_path, has_barrier):
    paths = [tmp_path / "checkpoint"]
    dist.broadcast_object_list(paths)
    if RANK == 0:
        # Delays add up here, to far more than a busy machine could cause or make up for.
        for _ in range(3):
            dist.all_reduce(torch.ones(1, device=device), group=solo)
            dist.broadcast(torch.ones(1, device=device), 0, group=solo)
        paths[0].write_text("weights")
    if has_barrier:
        dist.barrier()
    deadline = time.monotonic() + 0.5
    while not paths[0].exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert paths[0].exists()


def test_has_no_barrier(solo, device, tmp_path):
    hand_over(solo, device, tmp_path, False)


@pytest.mark.timeout(1, func_only=True)
def test_has_a_barrier(solo, device, tmp_path):
    hand_over(solo, device, tmp_path, True)


@pytest.mark.nccl(races=False)
def test_is_exempt(world):
    RUNS.append("exempt")
    assert RUNS.count("exempt") == 1


def test_cannot_run_twice(world):
    RUNS.append("once")
    assert RUNS.count("once") == 1
