"""Ranks that wait outside any call, or in a child."""

import fcntl
import os
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])


@pytest.fixture
def store(world):
    return dist.distributed_c10d._get_default_store()


class Blocking(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        if RANK == 1:
            time.sleep(600)
        return index


@pytest.mark.timeout(3)
def test_loader_blocks(world):
    list(torch.utils.data.DataLoader(Blocking(), num_workers=1, multiprocessing_context="fork"))
    dist.barrier()


def test_key_is_never_set(store):
    if RANK == 0:
        store.wait(["turn 2"])


@pytest.mark.timeout(2)
def test_key_of_a_sleeping_rank(store):
    if RANK == 0:
        store.get("turn 3")
    time.sleep(600)


def test_key_comes_from_a_thread(store):
    if RANK == 1:
        threading.Timer(2, store.set, ("late", "")).start()
    else:
        store.wait(["late"])


def test_key_of_a_second_client(world):
    if RANK == 0:
        dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])).wait(["turn 4"])


def test_key_has_its_own_timeout(store):
    if RANK == 0:
        with pytest.raises(RuntimeError):
            store.wait(["never"], timedelta(seconds=2))


@pytest.fixture
def lock(world):
    with open("cache.lock", "w") as lock:
        if RANK == 1:
            fcntl.flock(lock, fcntl.LOCK_EX)
        dist.barrier()
        yield lock


def test_lock_is_held_across_a_call(lock):
    fcntl.flock(lock, fcntl.LOCK_EX)
    dist.barrier()


@pytest.mark.timeout(3 if os.environ["VITEST_NCCL_BACKEND"] == "nccl" else 300, func_only=True)
def test_lock_is_held_across_a_read(lock, device):
    fcntl.flock(lock, fcntl.LOCK_EX)
    dist.all_reduce(x := torch.ones(4, device=device))
    x.tolist()


class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.first(x) if RANK == 1 else self.second(self.first(x))


def test_layer_is_unused(world, device):
    model = torch.nn.parallel.DistributedDataParallel(Branching().to(device))
    loss = model(torch.ones(4, device=device)).sum()
    loss.backward()
    dist.all_reduce(loss.detach())
