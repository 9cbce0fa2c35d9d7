"""Every session opens PyTorch's store on one fixed port, as Megatron's do."""

import os
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])
PORT = int(os.environ["FIXED_PORT"])


@pytest.fixture(scope="session", autouse=True)
def store():
    own = dist.TCPStore("localhost", PORT, 2, RANK == 0, timedelta(seconds=60))
    dist.init_process_group("gloo", store=own, rank=RANK, world_size=2)
    return own


@pytest.mark.parametrize("number", range(6))
def test_own_store(store, number):
    if RANK == 0:
        store.set("number", str(number))
    dist.barrier()
    assert store.get("number") == str(number).encode()
    dist.barrier()


def test_fails():
    assert RANK == 0


def test_skips():
    pytest.skip("no")


def test_crashes():
    if RANK == 1:
        os.abort()


def test_mismatches():
    dist.all_reduce(torch.ones(4, dtype=torch.int32 if RANK else torch.float32))


@pytest.mark.timeout(3, func_only=True)
def test_hangs():
    if RANK == 1:
        time.sleep(600)
